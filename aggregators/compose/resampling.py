"""What `Bootstrap` and `Compare` share: their options, their nesting, and their replicates' results."""

from __future__ import annotations

import math
import reprlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import KW_ONLY
from typing import Any

import numpy as np

from aggregators.base import Aggregator
from aggregators.common import Array
from aggregators.compose.collection import Collection
from aggregators.compose.wrapper import Slices, Wrapper
from aggregators.inputs.labels import Id
from aggregators.metrics import spread
from aggregators.options import require_count
from aggregators.plan import Scope
from aggregators.results import BOUNDS, VALUE, Ask, Table
from aggregators.states.base import Bank, State
from aggregators.states.resampled import Resampled, is_approximate

MAX_REPLICATES = 10_000
MAX_ARRAY_CELLS = 10_000  # a larger confusion matrix gets no interval

Path = tuple[Any, ...]


def leaves(result: Any, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    """Each number, array or curve in a result, with the keys that lead to it."""
    if isinstance(result, dict):
        for key, value in result.items():
            yield from leaves(value, (*path, key))
    else:
        yield path, result


class Numbering:
    """Gives each number in the results of all slots a position, so that replicates form a matrix."""

    def __init__(self, results: list[Any]) -> None:
        self.places: list[dict[Path, tuple[int, tuple[int, ...]]]] = [{} for _ in results]
        self.size = self.cells = 0  # `cells` also counts what has no position
        sizes = []
        for places, result in zip(self.places, results, strict=True):
            first = self.size
            for path, leaf in leaves(result):
                self.cells += sum(map(np.size, leaf)) if isinstance(leaf, tuple) else np.size(leaf)
                if not isinstance(leaf, tuple) and np.size(leaf) <= MAX_ARRAY_CELLS:
                    places[path] = self.size, np.shape(leaf)
                    self.size += np.size(leaf)
            sizes.append(self.size - first)
        self._lone_floats = all(isinstance(result, float) for result in results)
        self.slot = np.arange(len(results)).repeat(sizes)

    def flat(self, results: list[Any]) -> Array:
        """The numbers of like results; NaN for those that they lack, such as an absent class's."""
        if self._lone_floats:
            return np.array(results, np.float64)
        numbers = np.full(self.size, np.nan)
        for places, result in zip(self.places, results, strict=True):
            for path, leaf in leaves(result):
                start, shape = places.get(path, (0, None))
                if shape == ():
                    numbers[start] = leaf
                elif shape and shape == leaf.shape:
                    numbers[start : start + leaf.size] = leaf.ravel()
        return numbers

    def pick(self, numbers: Array, slot: int, path: Path) -> Any:
        """One float or array from flat numbers; NaN if it has no position."""
        if path not in self.places[slot]:
            return math.nan
        start, shape = self.places[slot][path]
        return numbers[start : start + math.prod(shape)].reshape(shape) if shape else numbers.item(start)


def one_end(pairs: Any, side: int) -> Any:
    """The low (0) or the high (1) ends of a result that has pairs for values."""
    if isinstance(pairs, dict):
        return {key: one_end(pair, side) for key, pair in pairs.items()}
    return pairs[side]


def _must_split(agg: Aggregator) -> bool:
    """Whether a collection's members need a resampling each: some are sliced, or their buffers differ."""
    if not isinstance(agg, Collection):
        return False
    buffers = {type(getattr(state, "buffer", None)) for state in agg._tally.blank.layout} - {type(None)}
    return len(buffers) > 1 or any(isinstance(m, Wrapper) or _must_split(m) for m in agg.metrics.values())


class Resampling(Wrapper):
    """A wrapper that resamples rows. Around a wrapper of groups or time, it moves inside that one."""

    _: KW_ONLY
    replicates: int = 200
    seed: int | None = None
    unit: str | None = None

    def _inside(self, on: Scope) -> tuple[tuple[State, ...], Any]:
        """The layout and wiring of what is resampled."""
        return on.inside(self.agg)

    def _results(self, wiring: Any, bank: Bank, ask: Ask) -> list[Any]:
        """The answers of what is resampled."""
        return self.agg._evaluate(wiring, bank, ask)

    def _conclude(self, wiring: Any, state: Resampled, ask: Ask) -> list[Any]:
        """Our own answer for each slot."""
        raise NotImplementedError

    def _lines(self, answers: list[Any], rows: list[int], ask: Ask) -> Table:
        return Table(list(range(len(answers))), [("rows", rows)], answers)

    def _check_options(self) -> None:
        super()._check_options()
        require_count("replicates", self.replicates, 2, MAX_REPLICATES)
        if self.seed is not None:
            require_count("seed", self.seed, 0, 2**128)
        if not isinstance(self.unit, str | None):
            raise TypeError(
                f"unit must be one column's name, not {reprlib.repr(self.unit)}; "
                "the ids themselves go to update()"
            )
        agg = self.agg
        if isinstance(agg, Resampling):
            raise TypeError(
                f"{type(agg).__name__} already resamples, so it cannot go inside {type(self).__name__}; "
                "give it the plain metric, and replicates=, seed= and unit= itself"
            )
        if isinstance(agg, Wrapper):
            self._turned = agg._but(agg=self._around(agg.agg))
        elif isinstance(agg, Collection) and _must_split(agg):
            members = {name: self._around(member) for name, member in agg.metrics.items()}
            self._turned = agg._but(metrics=members)

    def _around(self, agg: Aggregator) -> Aggregator:
        return self._but(agg=agg, columns=None)

    def _wrap(self, on: Scope) -> tuple[State, Any]:
        layout, wiring = self._inside(on)
        unit = None if self.unit is None else on.read(self.unit, Id())
        row_cells = max(1, *on.plan.widths)
        return Resampled(layout, on.weights, self.replicates, self.seed, unit, row_cells), wiring

    def _slices(self, state: Resampled) -> Slices:
        return Slices.unkeyed(state.whole)

    def _evaluate(self, wiring: Any, bank: Bank, ask: Ask) -> list[Any]:
        if self._turned:
            return super()._evaluate(wiring, bank, ask)
        return self._conclude(wiring[1], bank.states[wiring[0]], ask) if bank.slots else []

    def _tabulate(self, wiring: Any, bank: Bank, ask: Ask) -> Table:
        if self._turned:
            return super()._tabulate(wiring, bank, ask)
        return self._lines(self._evaluate(wiring, bank, ask), bank.counts.tolist(), ask)

    def _replicates(self, wiring: Any, state: Resampled, numbering: Numbering, values: Array) -> Array:
        """A row of flat numbers for each replicate."""
        if state.answers is None:
            if state.may_split_queries:
                again = numbering.flat(self._results(wiring, state.reassembled(), VALUE))
                if not np.allclose(again, values, 1e-9, 1e-9, equal_nan=True):
                    raise ValueError(
                        f"a query has rows of several values of {self.unit!r}, so resampling would split it; "
                        "give each unit's queries their own ids, or drop unit="
                    )
            rows = []
            for bank in state.resamples(numbering.cells) if numbering.size else ():
                results = self._results(wiring, bank, VALUE)
                firsts = range(0, bank.slots, state.slots)
                rows += [numbering.flat(results[at : at + state.slots]) for at in firsts]
            state.answers = np.reshape(rows, (self.replicates, numbering.size))
        replicates: Array = state.answers
        return replicates

    def _doubt(self, wiring: Any, state: Resampled, numbering: Numbering, values: Array) -> Array:
        """How far below, and how far above, each value a sketch leaves the exact one possible."""
        doubt = np.zeros((2, numbering.size))
        if any(map(is_approximate, state.layout)):
            with suppress(TypeError):  # a reservoir has no bounds; its error shows in the replicates
                bounds = self._results(wiring, state.whole, BOUNDS)
                for side in 0, 1:
                    doubt[side] = np.abs(numbering.flat([one_end(pair, side) for pair in bounds]) - values)
        return np.nan_to_num(doubt, posinf=np.inf)

    def _ends(
        self, level: float, wiring: Any, state: Resampled, numbering: Numbering, values: Array
    ) -> Array:
        """The low and the high end of each value's interval."""
        replicates = self._replicates(wiring, state, numbering, values)
        # A reservoir's value lies off the replicates' centre by its own chance, which is no bias.
        exact = not any(map(is_approximate, state.layout))
        draws = state.effective_draws()[numbering.slot]
        low, high = spread.percentiles(level, values, replicates, draws, correct_bias=exact)
        below, above = self._doubt(wiring, state, numbering, values)
        return np.array([spread.widened(low, -below), spread.widened(high, above)])

"""What `Bootstrap` and `Compare` share: their options, their nesting, and their replicates' results."""

from __future__ import annotations

import math
import reprlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

import numpy as np

from aggregators._util.arrays import Array
from aggregators._util.options import require_count
from aggregators.compose.bootstrap.resampled import Resampled, is_approximate
from aggregators.compose.collection import Collection
from aggregators.compose.wrapper import Wrapper
from aggregators.core.aggregator import Aggregator
from aggregators.core.nodes import Node
from aggregators.core.plan import Scope
from aggregators.core.questions import BOUNDS, VALUE, Question
from aggregators.inputs.labels import Id
from aggregators.states.base import State
from aggregators.states.state_set import StateSet
from aggregators.stats import replicates as spread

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
    buffers = {type(getattr(state, "buffer", None)) for state in agg._plan.layout} - {type(None)}
    return len(buffers) > 1 or any(isinstance(m, Wrapper) or _must_split(m) for m in agg.metrics.values())


@dataclass(frozen=True, eq=False)
class ResampledNode(Node):
    """A resampling wrapper, its state at `index`, and the node of what it resamples for each model."""

    aggregator: Resampling
    index: int
    models: tuple[Node, ...]

    @property
    def positions(self) -> list[int]:
        return [self.index]

    @property
    def children(self) -> list[Node]:
        return list(self.models)

    @property
    def members(self) -> Mapping[str, Node]:
        return {
            name: replace(self, models=tuple(model.members[name] for model in self.models))
            for name in self.models[0].members
        }

    def only(self, paths: Iterable[Path]) -> Node:
        return replace(self, models=tuple(model.only(list(paths)) for model in self.models))

    def answers(self, states: StateSet, question: Question) -> list[Any]:
        return (
            self.aggregator._conclude(self.models, states.states[self.index], question)
            if states.slots
            else []
        )

    def table_lines(self, answer: Any, question: Question) -> list[tuple[str | None, Any]]:
        return self.aggregator._table_lines(answer, question)


class Resampling(Wrapper):
    """A wrapper that resamples rows. Around a wrapper of groups or time, it moves inside that one."""

    _: KW_ONLY
    replicates: int = 200
    seed: int | None = None
    unit: str | None = None

    def _inside(self, on: Scope) -> tuple[tuple[State, ...], tuple[Node, ...]]:
        """The layout of what is resampled, and its node for each model."""
        layout, node = on.inside(self.agg)
        return layout, (node,)

    def _results(self, models: Sequence[Node], states: StateSet, question: Question) -> list[Any]:
        """The answers of what is resampled."""
        return models[0].answers(states, question)

    def _conclude(self, models: Sequence[Node], state: Resampled, question: Question) -> list[Any]:
        """Our own answer for each slot."""
        raise NotImplementedError

    def _table_lines(self, answer: Any, question: Question) -> list[tuple[str | None, Any]]:
        return [(None, answer)]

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

    def _real_nesting(self) -> Aggregator | None:
        agg = self.agg
        if isinstance(agg, Wrapper):
            return agg._but(agg=self._around(agg.agg))
        if isinstance(agg, Collection) and _must_split(agg):
            return agg._but(metrics={name: self._around(member) for name, member in agg.metrics.items()})
        return None

    def _around(self, agg: Aggregator) -> Aggregator:
        return self._but(agg=agg, columns=None)

    def _declare(self, on: Scope) -> Node:
        if nesting := self._real_nesting():
            return on.declare(nesting)
        layout, models = self._inside(on)
        unit = None if self.unit is None else on.read(self.unit, Id())
        row_cells = max(1, *on.plan.widths)
        state = Resampled(layout, on.weights, self.replicates, self.seed, unit, row_cells)
        return ResampledNode(self, on.keep(state), models)

    def _replicates(
        self, models: Sequence[Node], state: Resampled, numbering: Numbering, values: Array
    ) -> Array:
        """A row of flat numbers for each replicate."""
        if state.answers is None or state.answers[0] != models:
            if state.may_split_queries:
                again = numbering.flat(self._results(models, state.reassembled(), VALUE))
                if not np.allclose(again, values, 1e-9, 1e-9, equal_nan=True):
                    raise ValueError(
                        f"a query has rows of several values of {self.unit!r}, so resampling would split it; "
                        "give each unit's queries their own ids, or drop unit="
                    )
            rows = []
            for states in state.replicate_states(numbering.cells) if numbering.size else ():
                results = self._results(models, states, VALUE)
                firsts = range(0, states.slots, state.slots)
                rows += [numbering.flat(results[at : at + state.slots]) for at in firsts]
            state.answers = models, np.reshape(rows, (self.replicates, numbering.size))
        replicates: Array = state.answers[1]
        return replicates

    def _doubt(self, models: Sequence[Node], state: Resampled, numbering: Numbering, values: Array) -> Array:
        """How far below, and how far above, each value a sketch leaves the exact one possible."""
        doubt = np.zeros((2, numbering.size))
        if any(map(is_approximate, state.layout)):
            with suppress(TypeError):  # a reservoir has no bounds; its error shows in the replicates
                bounds = self._results(models, state.whole, BOUNDS)
                for side in 0, 1:
                    doubt[side] = np.abs(numbering.flat([one_end(pair, side) for pair in bounds]) - values)
        return np.nan_to_num(doubt, posinf=np.inf)

    def _ends(
        self, level: float, models: Sequence[Node], state: Resampled, numbering: Numbering, values: Array
    ) -> Array:
        """The low and the high end of each value's interval."""
        replicates = self._replicates(models, state, numbering, values)
        # A reservoir's value lies off the replicates' centre by its own chance, which is no bias.
        exact = not any(map(is_approximate, state.layout))
        draws = state.effective_draws()[numbering.slot]
        low, high = spread.percentiles(level, values, replicates, draws, correct_bias=exact)
        below, above = self._doubt(models, state, numbering, values)
        return np.array([spread.widened(low, -below), spread.widened(high, above)])

"""One reading of a bootstrap: the results on all rows, and how they spread over the replicates."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from aggregators._util import signals
from aggregators._util.arrays import Array
from aggregators.compose.bootstrap.resampled import Resampled
from aggregators.core.nodes import Node, by_slot
from aggregators.core.questions import BOUNDS_IF_ANY, VALUE, Formulas, Question, events_of
from aggregators.states.state_set import StateSet
from aggregators.stats import replicates
from aggregators.stats.levels import Level, normal_quantile
from aggregators.stats.numbering import Numbering, filled, one_end

Answers = Callable[[Sequence[Node], StateSet, Question], list[Any]]


def _if_resamplable(formulas: Formulas, states: Sequence[Any]) -> Any:
    """The metric's value, or NaN if resampling says nothing true of it."""
    fair = formulas._bootstrap != "invalid" and all(state.resamples for state in states)
    return VALUE(formulas, states) if fair else [math.nan] * states[0].slots


def _is_biased(formulas: Formulas, states: Sequence[Any]) -> Any:
    return _each_value(formulas, states, formulas._bootstrap == "biased")


def _is_loss(formulas: Formulas, states: Sequence[Any]) -> Any:
    return _each_value(formulas, states, getattr(formulas, "lower_is_better", None) is True)


def _events(formulas: Formulas, states: Sequence[Any]) -> Any:
    return _each_value(formulas, states, events_of(formulas, states))


def _each_value(formulas: Formulas, states: Sequence[Any], numbers: Array | bool) -> list[Any]:
    """The metric's results, with the number of their slot in place of each value."""
    of_slots = np.broadcast_to(numbers, states[0].slots).astype(np.float64).tolist()
    return list(map(filled, by_slot(VALUE(formulas, states)), of_slots))


class Spread:
    """The `results` of each slot. Every array has an entry for each of their numbers, as `numbering` says."""

    def __init__(self, answers: Answers, models: Sequence[Node], state: Resampled) -> None:
        self._answers, self._models, self._state = answers, models, state
        self._positions = {position for model in models for position in model.positions}
        self._approximate = any(state.layout[position].approximate for position in self._positions)
        self.results = answers(models, state.whole, VALUE)
        self.numbering = Numbering(self.results)
        self.values = self.numbering.values
        self.rows = state.whole.counts[self.numbering.slot]
        self.draws = state.effective_draws()[self.numbering.slot]

    def _numbers(self, states: StateSet, question: Question) -> Array:
        return self.numbering.flat(self._answers(self._models, states, question))

    @cached_property
    def replicates(self) -> Array:
        """A row for each replicate. A value that cannot be resampled has NaN in all of them."""
        return self._remembered(self._resample)

    @cached_property
    def contributions(self) -> Array:
        """A row for each fold of the rows: what it adds to each value, exactly so for a mean.

        They are NaN where a value cannot be taken apart, as one from a sketch.
        """
        return self._remembered(self._jackknife)

    def _remembered(self, make: Callable[[], Array]) -> Array:
        state = self._state
        if state.answers is None or state.answers[0] != self._models:
            state.answers = self._models, {}
        made: dict[str, Array] = state.answers[1]
        if make.__name__ not in made:
            made[make.__name__] = make()
        return made[make.__name__]

    def _jackknife(self) -> Array:
        shares = self._state.fold_shares()[:, self.numbering.slot]
        without = self._read(self._state.jackknife_states(self._positions, self.numbering.cells), len(shares))
        return np.where((without == self.values).all(axis=0), np.nan, self.values - (1 - shares) * without)

    def _resample(self) -> Array:
        state = self._state
        if state.may_split_queries:
            again = self._numbers(state.reassembled(self._positions), _if_resamplable)
            if not np.allclose(
                again, self._numbers(state.whole, _if_resamplable), 1e-9, 1e-9, equal_nan=True
            ):
                raise ValueError(
                    "a query has rows of several units, so resampling would split it; "
                    "give each unit's queries their own ids, or drop unit="
                )
        return self._read(state.replicate_states(self._positions, self.numbering.cells), state.replicates)

    def _read(self, resamples: Iterator[StateSet], count: int) -> Array:
        state, rows = self._state, []
        slots, version = state.slots, state.version
        for states in resamples if len(self.values) else ():
            results = self._answers(self._models, states, _if_resamplable)
            rows += [self.numbering.flat(results[at : at + slots]) for at in range(0, states.slots, slots)]
            signals.deliver()
            if state.version != version:
                raise RuntimeError("a signal handler added rows while an interval was being read")
        return np.reshape(rows, (count, len(self.values)))

    @cached_property
    def bias(self) -> Array:
        """How far off each value of a biased metric may be; NaN if the bias is too large to measure."""
        biased = self._numbers(self._state.whole, _is_biased) == 1
        return np.where(biased, replicates.uncorrected_bias(self.values, self.replicates, self.draws), 0)

    @cached_property
    def sketch_error(self) -> Array:
        """How far the exact value may lie below, and above, each value that comes from a sketch."""
        if not self._approximate:
            return np.zeros((2, len(self.values)))
        bounds = self._answers(self._models, self._state.whole, BOUNDS_IF_ANY)
        ends = np.array([self.numbering.flat([one_end(pair, side) for pair in bounds]) for side in (0, 1)])
        error: Array = np.nan_to_num(np.abs(ends - self.values), posinf=np.inf)
        return error

    @cached_property
    def declared_events(self) -> Array:
        """The rows of the rare outcome that each value's metric says it rests on."""
        return self._numbers(self._state.whole, _events)

    @cached_property
    def events(self) -> Array:
        """How many rare outcomes each value rests on: the fewest that the metric or replicates suggest."""
        seen = replicates.events(self.values, self.replicates, self.is_loss)
        return np.asarray(np.fmin(self.declared_events, 1 / (1 / self.draws + 1 / seen)))

    @cached_property
    def is_loss(self) -> Array:
        return np.asarray(self._numbers(self._state.whole, _is_loss) == 1)

    def ends(self, level: Level) -> Array:
        """The low and the high end of each value's interval."""
        if level.sequential:  # its ends lie far beyond the last replicate, where percentiles fail
            reach = level.reach(self.rows, self.events)
            low, high = replicates.around(self.values, self.replicates, self.events, reach)
        else:
            draws = np.where(
                level.can_hold(self.declared_events), np.fmin(self.draws, self.declared_events), np.nan
            )
            # A reservoir's value lies off the replicates' centre by its own chance, which is no bias.
            low, high = replicates.percentiles(
                self.values,
                self.replicates,
                draws,
                normal_quantile(level.level),
                correct_bias=not self._approximate,
            )
        below, above = self.sketch_error + self.bias
        least, most = self.value_range
        return np.array([np.maximum(low - below, least), np.minimum(high + above, most)])

    @cached_property
    def value_range(self) -> tuple[Array, Array]:
        """The least and the most that each value can be."""
        possible = self.values - self.sketch_error[0], self.values + self.sketch_error[1]
        return replicates.value_range(np.vstack([self.replicates, *possible]), self.is_loss)

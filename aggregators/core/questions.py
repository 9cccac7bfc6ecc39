"""What can be asked of each metric: its value, its certain bounds, a confidence interval, or its noise."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Protocol

import numpy as np

from aggregators._util.arrays import Array
from aggregators.stats.intervals import UNKNOWN
from aggregators.stats.levels import Level
from aggregators.stats.numbering import filled


class NoClosedForm(TypeError):
    """A metric has no formula for its interval."""


class Formulas(Protocol):
    """Each method takes a metric's states, and gives an answer for each of their slots."""

    _bootstrap: ClassVar[str]  # whether replicates are "valid", "biased" or "invalid"

    def _formula(self, *states: Any, **_: Any) -> Any: ...
    def _bounds(self, *states: Any, **_: Any) -> Any: ...
    def _interval(self, /, *level_and_states: Any, **_: Any) -> Any: ...
    def _estimates(self, *states: Any, **_: Any) -> Any: ...
    def _events(self, *states: Any, **_: Any) -> Any: ...


Question = Callable[[Any, Sequence[Any]], Any]  # of a metric's formulas, and its states


def value(formulas: Formulas, states: Sequence[Any]) -> Any:
    return formulas._formula(*states)


def sequential_value(formulas: Formulas, states: Sequence[Any]) -> Any:
    return value(formulas, states)


def bounds(formulas: Formulas, states: Sequence[Any]) -> Any:
    return formulas._bounds(*states)


def bounds_if_any(formulas: Formulas, states: Sequence[Any]) -> Any:
    try:
        return formulas._bounds(*states)
    except TypeError:  # a reservoir has none; its error is part of the variance
        return [UNKNOWN] * states[0].slots


def estimates(formulas: Formulas, states: Sequence[Any]) -> Any:
    return formulas._estimates(*states)


def events_of(formulas: Formulas, states: Sequence[Any]) -> Array:
    """For each slot, the rows of the rare outcome that the metric rests on; infinite if it names none."""
    return np.broadcast_to(formulas._events(*states), states[0].slots)


class Interval(Level):
    """The confidence interval at a level."""

    def __call__(self, formulas: Formulas, states: Sequence[Any]) -> Any:
        ends = formulas._interval(self, *states)
        for slot in np.flatnonzero(~self.can_hold(events_of(formulas, states))).tolist():
            ends[slot] = filled(ends[slot], math.nan)
        return ends


VALUE: Question = value
SEQUENTIAL_VALUE: Question = sequential_value  # the same, but a comparison's own test is sequential
BOUNDS: Question = bounds
BOUNDS_IF_ANY: Question = bounds_if_any
ESTIMATES: Question = estimates  # see `stats.estimates`


def table_interval(level: float | None, sequential: bool) -> Interval | None:
    """The interval that a table's arguments ask for, if any."""
    if sequential and level is None:
        raise ValueError("sequential=True needs a level, such as 0.95")
    return None if level is None else Interval(level, sequential)


def value_beside(interval: Interval | None) -> Question:
    """The question for the values that are shown beside `interval`."""
    return SEQUENTIAL_VALUE if interval and interval.sequential else VALUE


def paired(low: Any, high: Any) -> Any:
    """Two results of one shape, as one result with (low, high) pairs for values."""
    return {key: paired(low[key], high[key]) for key in low} if isinstance(low, dict) else (low, high)

"""A metric is some states and a formula; the commonest is the mean of a value per row."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np

from aggregators._util.arrays import Array
from aggregators._util.errors import InputError
from aggregators.core.aggregator import Aggregator, Value
from aggregators.core.nodes import Leaf, by_slot
from aggregators.core.plan import Scope
from aggregators.core.questions import NoClosedForm, paired
from aggregators.inputs.column_types import FINITE, as_floats, refuse_first
from aggregators.inputs.labels import Label
from aggregators.states.base import State
from aggregators.states.scores.buffers import Exact
from aggregators.states.sums import Sums
from aggregators.stats import intervals

Samples = tuple[tuple[str, dict[str, Any]], ...]
_UNSET = {"pos_label": 1, "buffer": Exact()}  # what these options mean when they are None


def pairs(low: Any, high: Any) -> list[Any]:
    """The ends of each slot's interval, side by side."""
    return list(map(paired, by_slot(low), by_slot(high)))


class Metric(Aggregator[Value]):
    """Subclasses declare `_states`, and compute a value for every slot of them in `_formula`."""

    # The kinds of sample data, with options, on which `aggregators.testing` checks this metric.
    _samples: ClassVar[Samples] = ()

    def _states(self, on: Scope) -> tuple[State, ...]:
        raise NotImplementedError

    def _formula(self, *states: Any, **_: Any) -> Any:
        raise NotImplementedError

    def _bounds(self, *states: Any, **_: Any) -> Any:
        values = self._formula(*states)
        return pairs(values, values)

    def _interval(self, /, *level_and_states: Any, **_: Any) -> Any:
        raise NoClosedForm(f"{self!r} has no closed-form interval; use Bootstrap({self!r}).interval()")

    def _formulas(self, states: tuple[State, ...]) -> Any:
        """What has the formulas for these states, where the input's shape decides among several sets."""
        return self

    def _declare(self, on: Scope) -> Leaf:
        states = self._states(on)
        return Leaf(self, self._formulas(states), tuple(map(on.keep, states)))

    def _meaning(self) -> dict[str, Any]:
        meaning = super()._meaning()
        return meaning | {name: usual for name, usual in _UNSET.items() if meaning.get(name, usual) is None}


class Mean(Metric):
    """The weighted mean of the column that `_values` declares."""

    _is_share: ClassVar[bool] = False  # whether each value is 0 or 1

    def _values(self, on: Scope) -> int:
        raise NotImplementedError

    def _states(self, on: Scope) -> tuple[State, ...]:
        return (Sums(self._values(on), on.weights),)

    def _finish(self, means: Array) -> Any:
        """The results, from means of shape (slots, width). It must not fall as a mean rises."""
        return means[:, 0]

    def _formula(self, sums: Sums) -> Any:
        return self._finish(sums.mean)

    def _interval(self, level: float, sums: Sums) -> Any:
        ends = intervals.share(level, *sums.sums[:4]) if self._is_share else intervals.mean(level, sums)
        return pairs(*map(self._finish, ends))


class RowMean(Mean):
    """The base of your own metric: the weighted mean of `per_row`. Annotated attributes become options.

    `y_true` and `y_pred` arrive as read-only float64 arrays; with `takes_labels = True`, as labels.

    >>> class Within(ag.RowMean):
    ...     tolerance: float = 1.0
    ...     def per_row(self, y_true, y_pred):
    ...         return abs(y_true - y_pred) <= self.tolerance
    >>> close = Within(tolerance=0.5)
    >>> close.update([1, 2], [1.2, 4])
    >>> close.compute()
    0.5
    """

    takes_labels: ClassVar[bool] = False

    def per_row(self, y_true: Array, y_pred: Array) -> Any:
        """A number for each row. Several for each row are averaged."""
        raise NotImplementedError(f"{type(self).__name__} must define per_row(self, y_true, y_pred)")

    def _values(self, on: Scope) -> int:
        if self.takes_labels:
            inputs = [on.read(role, Label(), memory_of="y_true") for role in ("y_true", "y_pred")]
        else:
            inputs = [on.derive(widen, on.read(role, FINITE, matrix=True)) for role in ("y_true", "y_pred")]
            for role in "y_true", "y_pred":
                on.width(role)
        return on.derive_at_once(_call_per_row, *inputs, function_of=self.per_row)


def widen(values: Array) -> Array:
    return values.astype(np.float64, copy=False)


def _read_only(values: Array) -> Array:
    view = values.view()
    view.flags.writeable = False
    return view


def _call_per_row(y_true: Array, y_pred: Array, function_of: Callable[[Array, Array], Any]) -> Array:
    values = np.asarray(function_of(_read_only(y_true), _read_only(y_pred)))
    if values.ndim not in (1, 2) or len(values) != len(y_true) or not values.size:
        raise InputError(
            f"the function gave shape {values.shape} for {len(y_true)} rows; return a number per row"
        )
    values = widen(as_floats(values))
    if not (finite := np.isfinite(values)).all():
        refuse_first(~finite, values, "is what the function gave for this row; return finite numbers")
    return values if values.ndim == 1 else values.mean(axis=1)

"""A metric is some states and a formula; the commonest is the mean of a value per row."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable
from dataclasses import KW_ONLY
from typing import Any, ClassVar, Literal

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
from aggregators.states.scores.buffers import Buffer, Exact
from aggregators.states.sums import Sums
from aggregators.stats import estimates, intervals
from aggregators.stats.levels import Level

Samples = tuple[tuple[str, dict[str, Any]], ...]
Bootstrapping = Literal["valid", "biased", "invalid"]
_UNSET = {"pos_label": 1, "logits": False, "buffer": Exact()}  # what None equals in a merge


def pairs(low: Any, high: Any) -> list[Any]:
    """The ends of each slot's interval, side by side."""
    return list(map(paired, by_slot(low), by_slot(high)))


class Formulas:
    """What can be asked of a metric. Each method takes its states, and answers for each of their slots."""

    # Whether resampling gives an interval. If "biased", noise alone lifts the value above 0, so it has one
    # only well clear of that.
    _bootstrap: ClassVar[Bootstrapping] = "valid"

    def _formula(self, *states: Any, **_: Any) -> Any:
        raise NotImplementedError

    def _bounds(self, *states: Any, **_: Any) -> Any:
        values = self._formula(*states)
        return pairs(values, values)

    def _interval(self, /, *level_and_states: Any, **_: Any) -> Any:
        raise NoClosedForm(f"{self!r} has no closed-form interval; use Bootstrap({self!r}).interval()")

    def _estimates(self, *states: Any, **_: Any) -> Any:
        """The value with its noise, as `diff` needs it."""
        raise NoClosedForm(f"{self!r} has no formula for its noise")

    def _events(self, *states: Any, **_: Any) -> Array | float:
        """For each slot, the rows of the rare outcome that the value rests on. Too few give no interval."""
        return math.inf


class Metric(Aggregator[Value], Formulas):
    """Subclasses declare `_states`, and compute a value for every slot of them in `_formula`."""

    lower_is_better: ClassVar[bool | None] = None
    ideal_value: ClassVar[float | None] = None  # for a metric that is best near a value, such as a bias

    _tasks: ClassVar[tuple[str, ...]] = ()  # the reports that can take it as a further member
    _needs_scores: ClassVar[bool] = True  # False if predicted labels will do
    # The sample data, with options, on which `aggregators.testing` checks this metric.
    _samples: ClassVar[Samples] = ()

    def _states(self, on: Scope) -> tuple[State, ...]:
        raise NotImplementedError

    def _formulas(self, on: Scope) -> Formulas:
        """Its own, unless the shape of the input calls for others."""
        return self

    def _declare(self, on: Scope) -> Leaf:
        states = self._states(on)
        return Leaf(self, self._formulas(on), tuple(map(on.keep, states)))

    def _meaning(self) -> dict[str, Any]:
        meaning = super()._meaning()
        return meaning | {name: usual for name, usual in _UNSET.items() if meaning.get(name, usual) is None}


class Buffered(Metric[Value]):
    """A metric whose values a `buffer` keeps: all of them, unless it or a wrapper says otherwise."""

    _: KW_ONLY
    buffer: Buffer | None = None

    def _check_options(self) -> None:
        super()._check_options()
        if not isinstance(self.buffer, Buffer | None):
            raise TypeError(f"buffer must be Exact(), Reservoir(size) or Sketch(), not {self.buffer!r}")

    def _buffer(self, on: Scope) -> Buffer:
        return self.buffer or on.buffer


class FromMean(Metric[Value]):
    """A metric whose first state is the `Sums` of a loss, which carry its noise."""

    def _estimates(self, *states: Any, **_: Any) -> Any:
        return estimates.of_mean(self._formula, *states)


class WeightedMean(FromMean[float]):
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

    def _interval(self, level: Level, sums: Sums) -> Any:
        if self._is_share:
            ends = intervals.share(level, *sums.sums[:4])
        else:
            ends = intervals.mean(level, sums, signed=self.lower_is_better is None)
        return pairs(*map(self._finish, ends))


class RowMean(WeightedMean):
    """The base of your own metric: the weighted mean of `per_row`. Annotated attributes become options.

    `y_true` and `y_pred` arrive as read-only float64 arrays; with `takes_labels = True`, as labels.
    If `per_row` requires more than two arguments, each is the column of its name, as numbers.

    >>> class Within(ag.RowMean):
    ...     tolerance: float = 1.0
    ...     def per_row(self, y_true, y_pred):
    ...         return abs(y_true - y_pred) <= self.tolerance
    >>> Within(tolerance=0.5).evaluate([1, 2], [1.2, 4])
    0.5
    >>> class Coverage(ag.RowMean):
    ...     def per_row(self, y_true, low, high):
    ...         return (low <= y_true) & (y_true <= high)
    >>> Coverage().evaluate([1, 5], low=[0, 0], high=[2, 2])
    0.5
    """

    takes_labels: ClassVar[bool] = False

    def per_row(self, *columns: Any, **_: Any) -> Any:
        """A number for each row, from `y_true`, `y_pred` and any more columns. Several are averaged."""
        raise NotImplementedError(f"{type(self).__name__} must define per_row(self, y_true, y_pred)")

    def _roles(self) -> tuple[tuple[str, ...], bool]:
        """The columns that `per_row` takes, and whether it takes them by name."""
        names = tuple(
            each.name
            for each in inspect.signature(self.per_row).parameters.values()
            if each.default is each.empty and each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
        )
        by_name = len(names) > 2 or names == ("y_pred", "y_true")
        return names if by_name else ("y_true", "y_pred"), by_name

    def _column(self, on: Scope, role: str) -> int:
        if self.takes_labels and role in ("y_true", "y_pred"):
            return on.read(role, Label(), memory_of="y_true")
        on.width(role)
        return on.derive(widen, on.read(role, FINITE, matrix=True))

    def _values(self, on: Scope) -> int:
        roles, by_name = self._roles()
        inputs = [self._column(on, role) for role in roles]
        return on.derive_at_once(_call_per_row, *inputs, per_row=self.per_row, names=roles if by_name else ())


def widen(values: Array) -> Array:
    return values.astype(np.float64, copy=False)


def _read_only(values: Array) -> Array:
    view = values.view()
    view.flags.writeable = False
    return view


def _call_per_row(*columns: Array, per_row: Callable[..., Any], names: tuple[str, ...]) -> Array:
    views, rows = map(_read_only, columns), len(columns[0])
    if rows > 1 and {(rows,), (rows, rows)} <= {column.shape for column in columns}:
        # NumPy would match such a vector to the matrix's columns, where any other batch size is an error.
        first = _call_per_row(*(column[:1] for column in columns), per_row=per_row, names=names)
        try:
            rest = _call_per_row(*(column[1:] for column in columns), per_row=per_row, names=names)
        except InputError as error:
            error.row = None if error.row is None else error.row + 1
            raise
        return np.concatenate([first, rest])
    values = np.asarray(per_row(**dict(zip(names, views, strict=True))) if names else per_row(*views))
    if values.ndim not in (1, 2) or len(values) != rows or not values.size:
        raise InputError(f"the function gave shape {values.shape} for {rows} rows; return a number per row")
    values = widen(as_floats(values))
    if not (finite := np.isfinite(values)).all():
        refuse_first(~finite, values, "is what the function gave for this row; return finite numbers")
    return values if values.ndim == 1 else values.mean(axis=1)

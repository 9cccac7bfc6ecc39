"""The base of every metric, report and wrapper."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import KW_ONLY
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Literal, Self, cast

import numpy as np

from aggregators._util.options import Configurable
from aggregators.core.accumulator import Accumulator
from aggregators.core.buffers import MAX_VALUES
from aggregators.core.nodes import Node
from aggregators.core.plan import Plan, Scope
from aggregators.core.questions import BOUNDS, VALUE, Interval, Question, table_interval
from aggregators.core.results import Result, small_copy
from aggregators.core.scalars import scalars
from aggregators.core.tables import Table, tidy
from aggregators.inputs.binding import ABSENT
from aggregators.states.base import Transaction
from aggregators.states.dump_reader import DumpReader
from aggregators.states.state_set import StateSet

if TYPE_CHECKING:
    from typing_extensions import TypeVar

    Value = TypeVar("Value", covariant=True, default=Any)  # what `compute` returns
else:
    from typing import TypeVar  # which takes no default before Python 3.13

    Value = TypeVar("Value", covariant=True)


NanPolicy = Literal["raise", "omit"]


class Aggregator(Configurable, Generic[Value]):
    """Counts batches of rows, merges with others of its kind, and computes a result at any time.

    Args:
        columns: Which of a table's columns play which role, as in `{"y_true": "label"}`.
        nan_policy: "raise" refuses a batch with a missing value, and "omit" skips those rows.
    """

    _: KW_ONLY
    columns: Mapping[str, Any] | None = None
    nan_policy: NanPolicy = "raise"

    _gains_members: ClassVar[bool] = False  # whether a later release may add metrics under the same options

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.columns, dict | None):
            raise TypeError(f'columns must be a mapping, such as {{"y_true": "label"}}, not {self.columns!r}')
        if () in (self.columns or {}).values():
            raise ValueError(f"columns has an empty list of names: {self.columns!r}")
        # All our copies share the plan, so it refers to an empty copy, which keeps nobody's rows alive.
        template = self._without_data()
        template._accumulator = Accumulator(Plan(template))
        self._accumulator: Accumulator = Accumulator(template._plan)
        roles = self._plan.binder.roles
        if unread := [role for role in self.columns or () if role not in roles]:
            remedy = f"it reads {', '.join(roles)}; name a wrapper's key or time on the wrapper"
            raise ValueError(
                f"columns has {unread[0]!r}, which {type(self).__name__} does not read: {remedy}"
            )

    def _declare(self, on: Scope) -> Node:
        """Declare columns and states, and return the node that reads them."""
        raise NotImplementedError

    def _omits(self) -> bool:
        return self.nan_policy == "omit"

    @property
    def _plan(self) -> Plan:
        """The plan before any batch has shown its shapes."""
        return self._accumulator.blank

    def update(
        self, y_true: Any = ABSENT, y_pred: Any = ABSENT, sample_weight: Any = None, **columns: Any
    ) -> None:
        """Count arrays, one row of scalars, a table, or a lazy frame. If it raises, nothing is counted."""
        # The commonest call is checked here, since one more method call would cost as much as all of this.
        true_type, true_low, true_high, pred_type, pred_low, pred_high, waiting = (
            self._accumulator.buffers.pair
        )
        if (
            type(y_pred) is pred_type
            and type(y_true) is true_type
            and pred_low <= y_pred
            and y_pred <= pred_high
            and true_low <= y_true
            and y_true <= true_high
            and sample_weight is None
            and not columns
            and len(waiting) < MAX_VALUES
        ):
            waiting += y_true, y_pred
        else:
            self._accumulator.update(y_true, y_pred, sample_weight, columns)

    def evaluate(
        self, y_true: Any = ABSENT, y_pred: Any = ABSENT, sample_weight: Any = None, **columns: Any
    ) -> Value:
        """The value on these rows alone, which are given as to `update`. This aggregator is unchanged."""
        alone = self.fresh()
        alone.update(y_true, y_pred, sample_weight, **columns)
        return alone.compute()

    def advance(self, time: Any) -> None:
        """Say that the stream has reached this time: windows close, ids expire and weights fade."""
        self._accumulator.advance(time)

    def merge(self, other: Self) -> Self:
        """Add the rows of another aggregator with the same options, which keeps its value. Returns self."""
        self._require_mergeable(other)
        self._accumulator.merge((other.copy() if other is self else other)._accumulator)
        return self

    def _require_mergeable(self, other: Self) -> None:
        if type(other) is not type(self):
            raise TypeError(f"cannot merge {type(other).__name__} into {type(self).__name__}")
        if problem := self._plan.conflict(other._plan):
            raise ValueError(f"cannot merge: {problem}")

    def __add__(self, other: Self) -> Self:
        return self.copy().merge(other)

    def __iadd__(self, other: Self) -> Self:
        return self.merge(other)

    def __radd__(self, other: Any) -> Self:
        return self.copy() if isinstance(other, int) and other == 0 else NotImplemented  # for sum()

    @property
    def rows(self) -> int:
        """How many rows were counted, including those of weight 0."""
        return self._accumulator.rows

    @property
    def skipped(self) -> int:
        """How many rows were omitted for a missing value."""
        return self._accumulator.skipped

    def status(self) -> dict[str, int]:
        """How many rows are not in the value, by reason: skipped, and where that applies late or waiting."""
        return {"skipped": self.skipped}

    @property
    def lower_is_better(self) -> bool | None:
        """True for a loss, False for a score, and None where neither holds."""
        return None

    @property
    def ideal_value(self) -> float | None:
        """For a metric that is best in the middle of its range, such as `Bias`: that best value."""
        return None

    @property
    def _best_value(self) -> float | None:
        """The two attributes above as one number, which is infinite where more or less is always better."""
        return (
            self.ideal_value if self.lower_is_better is None else -np.inf if self.lower_is_better else np.inf
        )

    def needed_columns(self, available: Iterable[Any]) -> list[Any]:
        """Those of a table's column names that `update` would read."""
        return self._plan.binder.needed(available)

    def _without_data(self) -> Self:
        empty = object.__new__(type(self))
        vars(empty).update(vars(self), _frozen=True)
        return empty

    def fresh(self) -> Self:
        """A new aggregator with the same options and no rows."""
        empty = self._without_data()
        empty._accumulator = Accumulator(self._plan)
        return empty

    def copy(self) -> Self:
        """An independent aggregator with the same options and rows."""
        copy = self.fresh()
        copy._accumulator.merge(self._accumulator)
        return copy

    def reset(self) -> None:
        """Forget all rows."""
        self._accumulator.clear()

    @contextmanager
    def _reading(self) -> Iterator[Result]:
        """The result for all rows so far. Updates and signal handlers wait until the block ends."""
        with self._accumulator.lock, np.errstate(all="ignore"):
            states = self._accumulator.flush()
            yield Result(self._accumulator.plan.tree, states, np.arange(1))

    def _changing(self) -> AbstractContextManager[tuple[StateSet, Transaction]]:
        """The states, to be changed other than by rows: whole or not at all."""
        return self._accumulator.changing()

    def _fresh_like(self, other: Aggregator, skipped: bool = True) -> Self:
        """An empty copy with the shapes and labels that `other` has seen, ready for its states."""
        empty = self.fresh()
        empty._accumulator.follow(other._accumulator)
        empty._accumulator.skipped = other.skipped if skipped else 0
        return empty

    def _view_of(self, other: Aggregator) -> Self:
        """An aggregator with our options that shares the data of `other`, which must have our states."""
        view = self._without_data()
        view._accumulator = other._accumulator
        return view

    def _excluding_threads(self) -> AbstractContextManager[Any]:
        """Keeps other threads out across several steps. Signal handlers may still run between those."""
        return self._accumulator.lock.threads

    def _answer(self, question: Question) -> Any:
        accumulator = self._accumulator
        with accumulator.lock.threads:
            if (
                question is VALUE
                and (last := accumulator.last_value) is not None
                and accumulator.buffers.are_empty
                and not accumulator.lock.damage
            ):
                return small_copy(last)
            with accumulator.lock, np.errstate(all="ignore"):
                states = accumulator.flush()
                answer = accumulator.plan.tree.answers(states, question)[0]
                if question is VALUE:
                    accumulator.last_value = small_copy(answer)
            return answer

    def compute(self) -> Value:
        """The result for all rows so far: a float, or a dict for collections, groups and per-class values."""
        value: Value = self._answer(VALUE)
        return value

    def bounds(self) -> Any:
        """(low, high), certain to hold the exact value. They differ only for a full `Sketch`."""
        return self._answer(BOUNDS)

    def interval(self, level: float = 0.95, sequential: bool = False) -> Any:
        """(low, high), a confidence interval for the value on the rows' whole population.

        A `sequential` one is wider, and holds its level however often it is read as rows arrive.
        """
        return self._answer(Interval(level, sequential))

    def table(self, level: float | None = None, sequential: bool = False) -> Table:
        """Columns for pandas or polars, with a line per group and window; with `level`, intervals too."""
        interval = table_interval(level, sequential)
        with self._reading() as result:
            return tidy(result, interval)

    def scalars(self, prefix: str = "") -> dict[str, float]:
        """Every single number of the result, under flat names that loggers take, such as "val/ndcg_at_10"."""
        with self._reading() as result:
            return scalars(result, prefix)

    def select(self, start: Any = None, end: Any = None, **keys: Any) -> Self:
        """A copy with only the windows that start in `[start, end)`, and these keys: each one, or a list."""
        from aggregators.compose import history

        return cast(Self, history.select(self, start, end, keys))

    def resample(self, size: Any, tz: str | None = None) -> Self:
        """A copy with coarser windows. It raises if a held window straddles a new edge."""
        from aggregators.compose import history

        return cast(Self, history.resample(self, size, tz))

    def total(self) -> Aggregator:
        """All groups and windows merged, each row once, as an aggregator of the inner kind."""
        from aggregators.compose import history

        return history.total(self)

    def read_as(self, metric: Aggregator) -> Aggregator:
        """The same rows, groups and windows under another metric, if the states that are held suffice."""
        from aggregators.compose import history

        return history.read_as(self, metric)

    def __getitem__(self, name: str) -> Aggregator:
        """One member of a report or collection, as an aggregator with a copy of the rows so far."""
        node = self._plan.tree.unwrapped
        if not (members := node.members and node.aggregator._members()):
            raise TypeError(f"{self._call()} has one metric, and no members")
        if name not in members:
            raise KeyError(f"there is no member {name!r}, only {', '.join(map(repr, members))}")
        from aggregators.compose import history

        is_wrapped = type(node.aggregator) is not type(self)
        return self.read_as(members[name]) if is_wrapped else history.member(cast(Any, self), name)

    __iter__ = None  # without this, Python would take `__getitem__` for a sequence's

    def to_bytes(self) -> bytes:
        """The options and state, in a safe format that `aggregators.from_bytes` reads."""
        from aggregators import storage

        return storage.to_bytes(self)

    def save(self, path: str | os.PathLike[str], metadata: Any = None) -> None:
        """Write the state, and any JSON `metadata`, to a file for `aggregators.load`: whole or not at all."""
        from aggregators import storage

        storage.save(self, path, metadata)

    def plot(self, ax: Any = None, level: float | None = None, *, metric: str | None = None) -> Any:
        """Draw the natural picture, or a report's `metric`, with intervals at `level`. Returns the axes."""
        from aggregators.display import plots

        return plots.plot(self, ax, level, metric=metric)

    def _repr_html_(self) -> str | None:
        from aggregators.display import tables

        return tables.notebook(self)

    def _dump(self) -> dict[str, Any]:
        return self._accumulator.dump()

    def _restore(self, tree: Any) -> None:
        self._accumulator.restore(DumpReader(tree))

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle, (type(self), self.options(), self._dump())

    def __repr__(self) -> str:
        rows = self.rows if hasattr(self, "_accumulator") else 0
        return f"<{self._call()}: {rows:,} row{'s' * (rows > 1)}>" if rows else self._call()


def _unpickle(cls: type[Aggregator], options: dict[str, Any], tree: dict[str, Any]) -> Aggregator:
    aggregator = cls(**options)
    aggregator._restore(tree)
    return aggregator

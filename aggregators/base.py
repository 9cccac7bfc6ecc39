"""The interface that every metric, report and wrapper shares."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from dataclasses import KW_ONLY
from typing import Any, Self

import numpy as np

from aggregators.inputs.batch import ABSENT, STANDARD_ROLES
from aggregators.options import Configurable, difference, require_choice
from aggregators.plan import Plan, Scope
from aggregators.results import BOUNDS, VALUE, Ask, Table, interval_at, tidy
from aggregators.states.base import Bank
from aggregators.states.saved import Saved
from aggregators.tally import LANE_VALUES, Tally

__all__ = ["Aggregator"]


class Aggregator(Configurable):
    """Counts batches of rows, merges with others of its kind, and computes a result at any time.

    `columns` says which of a table's columns play which role, as in `{"y_true": "label"}`.
    `nan_policy="omit"` skips rows with a missing value, where the default refuses the batch.
    """

    _: KW_ONLY
    columns: Mapping[str, Any] | None = None
    nan_policy: str = "raise"

    def __post_init__(self) -> None:
        super().__post_init__()
        require_choice("nan_policy", self.nan_policy, ("raise", "omit"))
        if not isinstance(self.columns, dict | None):
            raise TypeError(f'columns must be a mapping, such as {{"y_true": "label"}}, not {self.columns!r}')
        if () in (self.columns or {}).values():
            raise ValueError(f"columns has an empty list of names: {self.columns!r}")
        self._tally: Tally = Tally(
            Plan(self._twin())
        )  # plans outlive us in copies, so they get a twin without data
        for role in self.columns or ():
            require_choice("each key of columns", role, {*STANDARD_ROLES, *self._tally.blank.binder.by_role})

    def _declare(self, on: Scope) -> Any:
        """Declare columns and states, and return the wiring that `_evaluate` needs to find them."""
        raise NotImplementedError

    def _evaluate(self, wiring: Any, bank: Bank, ask: Ask) -> list[Any]:
        """The answer for each of the bank's slots."""
        raise NotImplementedError

    def _tabulate(self, wiring: Any, bank: Bank, ask: Ask) -> Table:
        return Table(
            list(range(bank.slots)), [("rows", bank.counts.tolist())], self._evaluate(wiring, bank, ask)
        )

    def _omits(self) -> bool:
        return self.nan_policy == "omit"

    def update(
        self, y_true: Any = ABSENT, y_pred: Any = ABSENT, sample_weight: Any = None, **columns: Any
    ) -> None:
        """Count arrays, one row of scalars, or a table. Bad input raises, and then nothing is counted."""
        true, predicted, waiting = self._tally.pair
        # `Gate.passes`, inlined for the commonest call: one method call would cost as much as all of this.
        if (
            type(y_pred) in predicted.types
            and type(y_true) in true.types
            and sample_weight is None
            and not columns
            and (true.low <= y_true <= true.high if true.known is None else y_true in true.known)
            and (
                predicted.low <= y_pred <= predicted.high
                if predicted.known is None
                else y_pred in predicted.known
            )
        ):
            waiting += y_true, y_pred
            if len(waiting) > LANE_VALUES:
                self._tally.drain()
        else:
            self._tally.update(y_true, y_pred, sample_weight, columns)

    def merge(self, other: Self) -> Self:
        """Add the rows of another aggregator with the same options, which keeps its value. Returns self."""
        if type(other) is not type(self):
            raise TypeError(f"cannot merge {type(other).__name__} into {type(self).__name__}")
        if problem := self._tally.blank.why_unmergeable or difference(self, other):
            raise ValueError(f"cannot merge: {problem}")
        self._tally.merge((other.copy() if other is self else other)._tally)
        return self

    def __add__(self, other: Self) -> Self:
        return self.copy().merge(other)

    def __iadd__(self, other: Self) -> Self:
        return self.merge(other)

    def __radd__(self, other: Any) -> Self:
        return self.copy() if isinstance(other, int) and other == 0 else NotImplemented  # for sum()

    def _answer(self, ask: Ask, how: str = "_evaluate") -> Any:
        with self._tally.lock, np.errstate(all="ignore"):
            bank = self._tally.flush()
            plan = self._tally.plan
            return getattr(plan.template, how)(plan.wiring, bank, ask)

    def compute(self) -> Any:
        """The result for all rows so far: a float, or a dict for collections, groups and per-class values."""
        return self._answer(VALUE)[0]

    def bounds(self) -> Any:
        """(low, high), certain to hold the exact value. They differ only for a full `Sketch`."""
        return self._answer(BOUNDS)[0]

    def interval(self, level: float = 0.95) -> Any:
        """(low, high), a confidence interval for the value on the rows' whole population."""
        return self._answer(interval_at(level))[0]

    def table(self, level: float | None = None) -> dict[str, list[Any]]:
        """Columns for pandas or polars, with a line per group and window; with `level`, intervals too."""
        with self._tally.lock:
            intervals = None if level is None else self._answer(interval_at(level), "_tabulate")
            return tidy(self._answer(VALUE, "_tabulate"), intervals)

    @property
    def rows(self) -> int:
        """How many rows were counted, including those of weight 0."""
        return self._tally.rows

    @property
    def skipped(self) -> int:
        """How many rows were omitted for a missing value."""
        return self._tally.skipped

    def needed_columns(self, available: Iterable[Any]) -> list[Any]:
        """Those of a table's column names that `update` would read."""
        names = {name for source in self._tally.blank.sources for name in source.names}
        return [name for name in available if name in names]

    def _twin(self) -> Self:
        twin = object.__new__(type(self))
        vars(twin).update({name: value for name, value in vars(self).items() if name != "_tally"})
        return twin

    def fresh(self) -> Self:
        """A new aggregator with the same options and no rows."""
        twin = self._twin()
        twin._tally = Tally(self._tally.blank)
        return twin

    def copy(self) -> Self:
        """An independent aggregator with the same options and rows."""
        twin = self.fresh()
        twin._tally.merge(self._tally)
        return twin

    def reset(self) -> None:
        """Forget all rows."""
        self._tally.clear()

    def _dump(self) -> dict[str, Any]:
        return self._tally.dump()

    def _restore(self, tree: Any) -> None:
        self._tally.restore(Saved(tree))

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle, (type(self), self.options(), self._dump())

    def to_bytes(self) -> bytes:
        """The options and state, in a safe format that `aggregators.from_bytes` reads."""
        from aggregators import storage

        return storage.to_bytes(self)

    def save(self, path: str | os.PathLike[str], metadata: Any = None) -> None:
        """Write the state, and any JSON `metadata`, to a file for `aggregators.load`: whole or not at all."""
        from aggregators import storage

        storage.save(self, path, metadata)

    def plot(self, ax: Any = None, level: float | None = None) -> Any:
        """Draw the natural picture with matplotlib, with intervals if `level` is given. Returns the axes."""
        from aggregators.display import plots

        return plots.plot(self, ax, level)

    def _repr_html_(self) -> str | None:
        from aggregators.display import tables

        return tables.notebook(self)

    def __repr__(self) -> str:
        rows = self.rows if hasattr(self, "_tally") else 0
        return f"<{self._call()}: {rows:,} row{'s' * (rows > 1)}>" if rows else self._call()


def _unpickle(cls: type[Aggregator], options: dict[str, Any], tree: dict[str, Any]) -> Aggregator:
    aggregator = cls(**options)
    aggregator._restore(tree)
    return aggregator

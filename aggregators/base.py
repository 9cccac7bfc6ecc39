"""The base of every metric, report and wrapper, and the ways to read one."""

from __future__ import annotations

import os
from typing import Any

import numpy as np

from aggregators.counting import Counting
from aggregators.results import BOUNDS, VALUE, Ask, Table, interval_at, tidy
from aggregators.states.base import Bank

__all__ = ["Aggregator"]


class Aggregator(Counting):
    """Counts batches of rows, merges with others of its kind, and computes a result at any time.

    `columns` says which of a table's columns play which role, as in `{"y_true": "label"}`.
    `nan_policy="omit"` skips rows with a missing value, where the default refuses the batch.
    """

    def _evaluate(self, wiring: Any, bank: Bank, ask: Ask) -> list[Any]:
        """The answer for each of the bank's slots."""
        raise NotImplementedError

    def _tabulate(self, wiring: Any, bank: Bank, ask: Ask) -> Table:
        return Table(
            list(range(bank.slots)), [("rows", bank.counts.tolist())], self._evaluate(wiring, bank, ask)
        )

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

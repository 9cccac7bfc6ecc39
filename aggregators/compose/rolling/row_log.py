"""Rows that are kept as they came, in arrays with room to grow."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from aggregators._util.arrays import Array
from aggregators.states.column_store import Columns, lengthened, rows_at


class RowLog(NamedTuple):
    """The first `size` rows of some columns. Appending never changes those, so it can be undone.

    The first column numbers the rows in order of arrival, and the second has their slots, if any.
    """

    columns: Columns
    size: int

    @classmethod
    def like(cls, columns: Columns) -> RowLog:
        """An empty log for columns of these types and widths."""
        return cls([None if values is None else values[:0].copy() for values in columns], 0)

    @property
    def filled(self) -> Columns:
        return rows_at(self.columns, slice(self.size))

    @property
    def serials(self) -> Array:
        assert self.columns[0] is not None
        return self.columns[0][: self.size]

    @property
    def slots(self) -> Array:
        return np.zeros(self.size, np.intp) if self.columns[1] is None else self.columns[1][: self.size]

    def plus(self, columns: Columns) -> RowLog:
        assert columns[0] is not None
        end, longer = self.size + len(columns[0]), []
        for old, new in zip(self.columns, columns, strict=True):
            if old is not None:
                old = lengthened(old, end)
                old[self.size : end] = new
            longer.append(old)
        return RowLog(longer, end)

    def only(self, rows: Array) -> RowLog:
        """The rows for which a flag is set."""
        return self if rows.all() else RowLog(rows_at(self.filled, np.flatnonzero(rows)), int(rows.sum()))

    def between(self, start: int, end: int) -> RowLog:
        """The rows with a range of numbers, which must be in order."""
        first, last = self.serials.searchsorted((start, end)).tolist()
        return RowLog(rows_at(self.columns, slice(first, None)), last - first)

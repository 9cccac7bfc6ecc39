"""The greatest value so far."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from aggregators._util.arrays import Array
from aggregators._util.grouping import grown
from aggregators.states.base import Moves, Plain
from aggregators.states.dump_reader import DumpReader
from aggregators.states.rows import Rows


@dataclass(eq=False)
class Maximum(Plain):
    """The greatest value in each of `width` columns, among the rows whose weight is above 0."""

    values: int  # the numbers of the columns that it reads
    weights: int
    width: int = 1

    # It does not declare `fades` or `resamples`: no weight lowers a maximum, and no resample exceeds it.
    fixed_size = True

    def __post_init__(self) -> None:
        self._cells = np.zeros(0)  # `width` for each slot, and then some to spare

    def resize(self, slots: int) -> None:
        old = len(self._cells)
        self.slots, self._cells = slots, grown(self._cells, slots * self.width)
        self._cells[old:] = -np.inf

    def add(self, rows: Rows) -> None:
        rows, _ = rows.weighted(self.weights)  # without the rows of weight 0
        values, cells = rows[self.values].ravel(), rows.cells(self.width)
        if cells is None:  # there is only one
            self._cells[0] = max(self._cells[0], values.max(initial=-np.inf))
        else:
            np.maximum.at(self._cells, cells, values)

    def merge(self, other: Self, moves: Moves) -> None:
        source, target, factor = moves.widened(self.width)
        kept = slice(None) if factor is None else factor > 0
        np.maximum.at(self._cells, target[kept], other._cells[source[kept]])

    @property
    def greatest(self) -> Array:
        """In shape (slots, width), with NaN where there are no rows."""
        cells = self._cells[: self.slots * self.width].reshape(-1, self.width)
        return np.where(cells > -np.inf, cells, np.nan)

    def dump(self) -> dict[str, Any]:
        return {"greatest": self._cells[: self.slots * self.width].copy()}

    def restore(self, saved: DumpReader) -> None:
        self._cells = saved.array("greatest", "d", (self.slots * self.width,), low=-np.inf).copy()

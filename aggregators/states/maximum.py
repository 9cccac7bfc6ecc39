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

    values: int
    weights: int
    width: int = 1

    fixed_size = True  # it neither fades nor resamples: no resample exceeds the maximum

    def __post_init__(self) -> None:
        self._greatest = np.zeros(0)

    def resize(self, slots: int) -> None:
        old = len(self._greatest)
        self.slots, self._greatest = slots, grown(self._greatest, slots * self.width)
        self._greatest[old:] = -np.inf

    @property
    def greatest(self) -> Array:
        """In shape (slots, width), with NaN where there are no rows."""
        values = self._greatest[: self.slots * self.width].reshape(-1, self.width)
        return np.where(values > -np.inf, values, np.nan)

    def add(self, rows: Rows) -> None:
        rows = rows.weighted(self.weights)[0]
        if rows.size and (cells := rows.cells(self.width)) is not None:
            np.maximum.at(self._greatest, cells, rows[self.values].ravel())
        elif rows.size:
            self._greatest[0] = max(self._greatest[0], rows[self.values].max())

    def merge(self, other: Self, moves: Moves) -> None:
        source, target, factor = moves.widened(self.width)
        kept = slice(None) if factor is None else factor > 0
        np.maximum.at(self._greatest, target[kept], other._greatest[source[kept]])

    def dump(self) -> dict[str, Any]:
        return {"greatest": self._greatest[: self.slots * self.width].copy()}

    def restore(self, saved: DumpReader) -> None:
        self._greatest = saved.array("greatest", "d", (self.slots * self.width,), -np.inf).copy()

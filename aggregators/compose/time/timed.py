"""What windows and decay share: a state set of states for each stretch of time."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from aggregators._util.arrays import Array
from aggregators.states.base import Guarded, State, Transaction
from aggregators.states.dump_reader import DumpReader, require
from aggregators.states.keys.keyed import Keyed
from aggregators.states.rows import Rows


def add_keyed(cells: Keyed, rows: Rows, keys: Sequence[Array], transaction: Transaction) -> None:
    """Count rows under keys that are not among their columns."""
    slots = cells.index.encode(rows.slots, keys, transaction)
    cells.inner.add(rows.in_slots(slots), len(cells.index), transaction)


@dataclass(eq=False)
class Timed(Guarded):
    """Keeps the states of `layout` in `cells`, under whole numbers worked out from the column `time`."""

    time: int
    layout: tuple[State, ...]

    @property
    def children(self) -> tuple[State, ...]:
        return self.layout

    def __post_init__(self) -> None:
        self.cells = self._no_cells()
        self.dated = False  # whether the times are datetimes; the column's kind refuses a mix

    def _no_cells(self, keys: int = 1) -> Keyed:
        return Keyed((self.time,) * keys, self.layout)

    def room(self, weighted: bool) -> int:
        return self.cells.inner.room(weighted)

    def dump(self) -> dict[str, Any]:
        return {"cells": self.cells.dump(), "dated": self.dated}

    def restore(self, saved: DumpReader) -> None:
        self.dated, self.cells.slots = saved.value("dated", bool), self.slots
        self.cells.restore(saved.part("cells"))

    def _require_keys(self, low: int, high: int) -> None:
        for keys in self.cells.index.decode()[1]:
            fits = keys.dtype == np.int64 and ((low <= keys) & (keys <= high)).all()
            require(fits, "a time is out of range")

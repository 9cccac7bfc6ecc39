"""Rows by event time: the state behind tumbling and sliding windows."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from aggregators._util.arrays import Array
from aggregators._util.grouping import grown
from aggregators.compose.time.sliding import add_to_windows
from aggregators.compose.time.timed import Timed, add_keyed
from aggregators.compose.time.watermark import NEVER, Clock
from aggregators.inputs import times
from aggregators.states.base import Moves, Transaction
from aggregators.states.dump_reader import DumpReader, require
from aggregators.states.keys.keyed import Keyed
from aggregators.states.rows import Rows


@dataclass(eq=False)
class Windows(Timed):
    """Window w is the microseconds from w * `step`, for `size`. All outer slots share one clock.

    A row is kept once, in the cell for the range of windows that it counts in: (first, last), or the
    window alone if they tumble. Sliding windows are put together from the cells when they are read.
    """

    size: int
    step: int
    lateness: int | None
    max_jump: int

    def __post_init__(self) -> None:
        super().__post_init__()
        self._keys = 1 if self.size == self.step else 2
        self.cells = self._no_cells(self._keys)
        self.clock = Clock(self.max_jump)
        self.first_kept = NEVER  # the windows before this one were handed out
        self._late = np.zeros(0, np.int64)
        self._view: tuple[Keyed, Keyed] | None = None  # sliding windows as last read, and the cells since
        # A query's weights can clash between cells. Updates must refuse that, so they cannot wait for a read.
        inner = self.cells.inner
        self._eager = self._keys == 2 and inner.room(weighted=True) < inner.room(weighted=False)

    def resize(self, slots: int) -> None:
        self.slots, self._late = slots, grown(self._late, slots)

    @property
    def late(self) -> Array:
        """For each outer slot, how many rows came too late for all their windows."""
        return self._late[: self.slots]

    def _first_after(self, time: Any) -> Any:
        """The first window that ends after a time."""
        return (time - (self.size - self.step)) // self.step

    def _ranges(self) -> tuple[Array, Array, Array]:
        """The outer slot, the first window and the last window of each cell."""
        outer, keys = self.cells.index.decode()
        return outer, keys[0], keys[-1]

    def add(self, rows: Rows, transaction: Transaction) -> None:
        dated, ticks = times.is_dated(rows[self.time]), times.microseconds(rows[self.time])
        first = last = ticks // self.step
        if self._keys == 2:
            first = self._first_after(ticks)
            if dated:  # windows that start before the year 1 have no datetime, and show as one
                first = np.maximum(first, times.FIRST_DATETIME // self.step)
        if self.lateness is not None:
            clock, shown = self.clock.after(ticks)
            transaction.later(setattr, self, "clock", clock)
            first = np.maximum(first, self._first_after(shown - self.lateness))
            if (late := first > last).any():
                slots = np.zeros(rows.size, np.intp) if rows.slots is None else rows.slots
                transaction.later(self._count_late, slots[late], 1)
                kept = np.flatnonzero(~late)
                rows, first, last = rows.take(kept), first[kept], last[kept]
        transaction.later(setattr, self, "dated", dated)
        keys = [first, last][: self._keys]
        if self._eager:
            with Transaction() as trial:
                add_keyed(batch := self._no_cells(2), rows, keys, trial)
            add_to_windows(self.read(), batch, transaction)
        elif self._view:
            add_keyed(self._view[1], rows, keys, transaction)
        add_keyed(self.cells, rows, keys, transaction)

    def _count_late(self, slots: Array, rows: Array | int) -> None:
        np.add.at(self._late, slots, rows)

    def merge(self, other: Self, moves: Moves, transaction: Transaction) -> None:
        if self._eager:
            self.read().merge(other.read(), moves, transaction)
        self.cells.merge(other.cells, moves, transaction)
        transaction.later(self._join, other, moves)

    def _join(self, other: Self, moves: Moves) -> None:
        self.dated, self.clock = self.dated or other.dated, self.clock.joined(other.clock)
        self._view = self._view if self._eager else None
        self._count_late(moves.target, other.late[moves.source])
        if self.first_kept != other.first_kept:
            self.first_kept = max(self.first_kept, other.first_kept)
            outer, _, last = self._ranges()
            gone = last < self.first_kept
            self._count_late(outer[gone], self.cells.inner.counts[gone])
            self._trim()

    @property
    def _first_open(self) -> int:
        if self.lateness is None or self.clock.now == NEVER:
            return NEVER
        return int(self._first_after(self.clock.now - self.lateness))

    def closed_cells(self) -> Moves:
        """The cells that count in closed windows, each with its outer slot as the target."""
        outer, first, _ = self._ranges()
        cells = np.flatnonzero(first < self._first_open)
        return Moves(cells, outer[cells])

    def take_closed(self, other: Self, cells: Moves, transaction: Transaction) -> None:
        """Add the closed windows of another state's `closed_cells`; the targets are outer slots."""
        _, first, last = other._ranges()
        keys = [first[cells.source], np.minimum(last[cells.source], other._first_open - 1)]
        self.cells.take(other.cells.inner, cells, keys[: self._keys], transaction)
        self.dated = other.dated

    def drop_closed(self) -> None:
        """Free the closed windows, for good."""
        self.first_kept = self._first_open
        self._trim()

    def _trim(self) -> None:
        outer, first, last = self._ranges()
        if (first < self.first_kept).any():
            kept, cells = np.flatnonzero(last >= self.first_kept), self._no_cells(self._keys)
            keys = [np.maximum(first[kept], self.first_kept), last[kept]]
            with Transaction() as transaction:
                cells.take(self.cells.inner, Moves(kept, outer[kept]), keys[: self._keys], transaction)
            self.cells, self._view = cells, None

    def read(self) -> Keyed:
        """A cell for each window. A second read works only on the rows since the first."""
        if self._keys == 1:
            return self.cells
        windows, unread = self._view or (self._no_cells(), self.cells)
        if len(unread.index) or not self._view:
            with Transaction() as transaction:
                add_to_windows(windows, unread, transaction)
            self._view = windows, self._no_cells(2)
        return windows

    def dump(self) -> dict[str, Any]:
        closing = {"clock": self.clock.dump(), "first_kept": self.first_kept, "late": self.late.copy()}
        return super().dump() | closing

    def restore(self, saved: DumpReader) -> None:
        super().restore(saved)
        self.clock = self.clock.restored(saved.part("clock"))
        self.first_kept = saved.value("first_kept", int)
        require(NEVER <= self.first_kept <= self._first_open, "an open window was handed out")
        self._late = saved.array("late", "i", (self.slots,), 0).copy()
        lowest = times.FIRST_DATETIME // self.step if self.dated else self._first_after(times.EARLIEST)
        self._require_keys(max(lowest, self.first_kept), times.LATEST // self.step)
        _, first, last = self._ranges()
        fits = (first <= last) & (last - first <= self.size // self.step)
        require(fits.all(), "a row has too many windows")

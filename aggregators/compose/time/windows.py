"""Rows by event time: the state behind tumbling and sliding windows."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from aggregators._util.arrays import Array
from aggregators._util.grouping import grown
from aggregators.compose.time.grid import Grid
from aggregators.compose.time.query_windows import QueryWindows
from aggregators.compose.time.ranges import NOTHING, Ranges
from aggregators.compose.time.sliding import add_to_windows
from aggregators.compose.time.watermark import FOREVER, NEVER, Watermark
from aggregators.inputs import times
from aggregators.states.base import Guarded, Moves, State, Transaction, nested_states
from aggregators.states.dump_reader import DumpReader, require
from aggregators.states.keys.keyed import Keyed
from aggregators.states.rows import Rows
from aggregators.states.state_set import StateSet


@dataclass(eq=False)
class Windows(Guarded):
    """The states of `layout` for each window of `grid`, by the column `time`. All slots share a watermark.

    A row is kept once, in the cell for the range of windows that it counts in: (first, last), or the
    window alone if they tumble. Sliding windows are put together from the cells when they are read.
    """

    time: int
    layout: tuple[State, ...]
    grid: Grid
    lateness: int | None
    max_jump: int | None
    inner_keys: tuple[int, ...]  # the columns of the groups inside, each of which has its own query ids

    fades = True

    @property
    def children(self) -> tuple[State, ...]:
        return self.layout

    def __post_init__(self) -> None:
        self.cells = self._no_cells()
        self.dated = False  # whether the times are datetimes; the column type refuses a mix
        self.watermark = Watermark(self.lateness or 0, self.max_jump)
        self.awaited = FOREVER  # rows as old as this are still to come, whatever the watermark says
        self.handed_out = NOTHING  # the numbers of the windows that were popped
        self.elsewhere: Ranges | None = None  # times whose rows are in other aggregators; None before any row
        self.late_by_window = Keyed((self.time,), ())  # these counts go out with the next closed windows
        self._late = np.zeros(0, np.int64)
        self._view: tuple[Keyed, Keyed] | None = None  # sliding windows as last read, and the cells since
        ranked = [state for state in nested_states(self.layout) if state.query_column is not None]
        columns: list[Any] = [state.query_column for state in ranked if not state.queries_recur]
        self._queries = {column: QueryWindows(len(self.inner_keys)) for column in columns}
        self._whole_queries = all(state.fixed_size for state in ranked)
        # Cells that share a query may refuse to merge. An update must find that out, and not a later read.
        self._is_eager = self.grid.slides and any(state.queries_recur or state.fixed_size for state in ranked)

    def _no_cells(self) -> Keyed:
        return Keyed((self.time,) * (1 + self.grid.slides), self.layout)

    def cell_keys(self, first: Array, last: Array) -> Sequence[Array]:
        return [first, last] if self.grid.slides else [last]

    def cell_ranges(self) -> tuple[Array, Array, Array]:
        """The slot, the first window and the last window of each cell."""
        slots, keys = self.cells.decoded()
        return slots, keys[0], keys[-1]

    @property
    def inner(self) -> StateSet:
        return self.cells.inner

    @property
    def late(self) -> Array:
        """For each slot, how many rows came too late for all their windows."""
        return self._late[: self.slots]

    def resize(self, slots: int) -> None:
        self.slots, self._late = slots, grown(self._late, slots)

    def room(self, weighted: bool) -> int:
        return 0 if self._queries or self._is_eager else self.inner.room(weighted)

    def add(self, rows: Rows, transaction: Transaction) -> None:
        dated, ticks = times.is_dated(rows[self.time]), times.microseconds(rows[self.time])
        first = last = self.grid.last(ticks)
        if self.grid.slides:
            first = self.grid.first(ticks)
            if dated:  # windows that start before the year 1 have no datetime, and show as one
                first = np.maximum(first, _at(self.grid.last, times.FIRST_DATETIME))
        for column, queries in self._queries.items():
            ids = [rows[each] for each in (column, *self.inner_keys)]
            queries.add(rows.slots, ids, first + last, transaction)
            if self._whole_queries:  # only the batch's last query can go on, and memory must stay fixed
                transaction.later(queries.keep, slice(-1, None))
        if self.lateness is not None:
            rows, first, last = self._in_time(rows, ticks, first, last, transaction)
        transaction.later(self._note_rows, dated)
        keys = self.cell_keys(first, last)
        if self._is_eager:
            with Transaction() as trial:
                (batch := self._no_cells()).add_under(keys, rows, trial)
            add_to_windows(self.read(), batch, transaction)
        elif self._view:
            self._view[1].add_under(keys, rows, transaction)
        self.cells.add_under(keys, rows, transaction)

    def _note_rows(self, dated: bool) -> None:
        self.dated, self.elsewhere = dated, self.elsewhere or NOTHING

    def _in_time(
        self, rows: Rows, ticks: Array, first: Array, last: Array, transaction: Transaction
    ) -> tuple[Rows, Array, Array]:
        """The rows that have an open window, and the ranges of those. The other rows count as late."""
        watermark, stood = self.watermark.after(ticks)
        transaction.later(setattr, self, "watermark", watermark)
        closed_until = np.minimum(stood - watermark.lateness, self.awaited)
        if (ticks < closed_until).any():
            first = np.maximum(first, self.grid.first(closed_until))
        handed_out = self.handed_out
        if handed_out and last.min() < handed_out.edges[-1] and watermark.has_settled:
            handed_out = self._without_early_windows(watermark)
            transaction.later(setattr, self, "handed_out", handed_out)
        open_first, open_last = handed_out.removed_from(first, last)
        if not (is_late := open_first > open_last).any():
            return rows, open_first, open_last
        late, kept = np.flatnonzero(is_late), np.flatnonzero(~is_late)
        slots = np.zeros(len(late), np.intp) if rows.slots is None else rows.slots[late]
        self.count_late(slots, last[late], np.ones(len(late), np.int64), transaction)
        return rows.take(kept), open_first[kept], open_last[kept]

    def _without_early_windows(self, watermark: Watermark) -> Ranges:
        """The windows handed out, less any that a burst of wrong times closed while the stream was in them.

        That shows as a stream that has settled in the last of a run of popped windows. Its rows would
        otherwise be late until that window ends, which may take a day or a month.
        """
        stop = _at(self.grid.last, watermark.now) + 1
        if stop not in self.handed_out.edges[1::2]:
            return self.handed_out
        return self.handed_out & Ranges.outside(_at(self.grid.first, watermark.now), stop)

    def count_late(self, slots: Array, windows: Array, rows: Array, transaction: Transaction) -> None:
        """Note so many late `rows` for each of these slots and windows."""
        counts = StateSet((), len(rows))
        counts.counts[:] = rows
        self.late_by_window.take(counts, Moves(np.arange(len(rows)), slots), [windows], transaction)
        transaction.later(self._add_late, slots, rows)

    def _add_late(self, slots: Array, rows: Array) -> None:
        np.add.at(self._late, slots, rows)

    def advance(self, time: Array, transaction: Transaction) -> None:
        watermark = self.watermark.advanced(times.microseconds(time).item())
        transaction.later(setattr, self, "watermark", watermark)
        transaction.later(setattr, self, "_view", None)
        self.inner.advance(time, transaction)

    def hold(self, time: int) -> None:
        """From now on close no window that ends after this time, since rows so old are still to come."""
        self.awaited = max(time, self.complete_until)

    @property
    def complete_until(self) -> int:
        """The time before which no more rows are expected. With `lateness`, windows close there."""
        if self.watermark.now == NEVER:
            return self.awaited if self.lateness is None else NEVER
        return min(self.watermark.now - self.watermark.lateness, self.awaited)

    @property
    def first_open(self) -> int:
        until = self.complete_until
        return until if until in (NEVER, FOREVER) else _at(self.grid.first, until)

    def is_partial(self, windows: Array) -> Array:
        """Whether each window may still get rows, or covers times whose rows are elsewhere."""
        partial: Array = windows >= self.first_open
        if self.elsewhere:
            partial |= self.elsewhere.overlaps(self.grid.start(windows), self.grid.start(windows + 1))
        return partial

    def merge(self, other: Self, moves: Moves, transaction: Transaction) -> None:
        for ours, theirs in zip(self._queries.values(), other._queries.values(), strict=True):
            ours.merge(theirs, moves, transaction)
        if self._is_eager:
            self.read().merge(other.read(), moves, transaction)
        self.cells.merge(other.cells, moves, transaction)
        self.late_by_window.merge(other.late_by_window, moves, transaction)
        transaction.later(self._add_late, moves.target, other.late[moves.source])
        transaction.later(self._merge_progress, other)

    def _merge_progress(self, other: Self) -> None:
        self.dated, self._view = self.dated or other.dated, self._view if self._is_eager else None
        self.watermark = self.watermark.merged(other.watermark)
        self.awaited = min(self.awaited, other.awaited)
        if other.elsewhere is not None:
            self.elsewhere = other.elsewhere if self.elsewhere is None else self.elsewhere & other.elsewhere
        if self.handed_out or other.handed_out:
            self.handed_out |= other.handed_out
            self._drop_handed_out(NEVER)

    def drop_closed(self) -> None:
        """Free the closed windows, and the counts of late rows that went with them.

        It replaces attributes and changes none in place, so putting the old ones back undoes it.
        """
        self.late_by_window = copy(self.late_by_window)
        self._queries = {column: copy(queries) for column, queries in self._queries.items()}
        (slots, first, last), first_open = self.cell_ranges(), self.first_open
        self.handed_out |= Ranges.of(first, np.minimum(last + 1, first_open))
        late_slots, (windows,) = self.late_by_window.index.decode()
        went = (windows < first_open) & np.isin(late_slots, slots[first < first_open])
        self.late_by_window.keep(np.flatnonzero(~went))
        for queries in self._queries.values():  # those of the last closed window could still cross its end
            queries.keep(queries.windows >= 2 * (first_open - 1) - self.grid.size // self.grid.step)
        self._drop_handed_out(first_open)

    def _drop_handed_out(self, late_from: int) -> None:
        """Rows that this leaves without a window count as late, if their last was `late_from` or later."""
        slots, first, last = self.cell_ranges()
        if self.handed_out.overlaps(first, last + 1).any():
            left_first, left_last = self.handed_out.removed_from(first, last)
            kept, cells = np.flatnonzero(left_first <= left_last), self._no_cells()
            lost = np.flatnonzero((left_first > left_last) & (last >= late_from))
            with Transaction() as transaction:
                keys = self.cell_keys(left_first[kept], left_last[kept])
                cells.take(self.inner, Moves(kept, slots[kept]), keys, transaction)
                if len(lost):
                    self.count_late(slots[lost], last[lost], self.inner.counts[lost], transaction)
            self.cells, self._view = cells, None

    def read(self) -> Keyed:
        """A cell for each window. A second read works only on the rows since the first."""
        if not self.grid.slides:
            return self.cells
        windows, unread = self._view or (Keyed((self.time,), self.layout), self.cells)
        if len(unread.index) or not self._view:
            with Transaction() as transaction:
                add_to_windows(windows, unread, transaction)
            self._view = windows, self._no_cells()
        return windows

    def dump(self) -> dict[str, Any]:
        return {
            "cells": self.cells.dump(),
            "dated": self.dated,
            "watermark": self.watermark.dump(),
            "awaited": self.awaited,
            "handed_out": self.handed_out.edges,
            "elsewhere": None if self.elsewhere is None else self.elsewhere.edges,
            "late": self.late.copy(),
            "late_by_window": self.late_by_window.dump(),
            "queries": [queries.dump() for queries in self._queries.values()] or None,
        }

    def restore(self, saved: DumpReader) -> None:
        self.dated, self.awaited = saved.value("dated", bool), saved.value("awaited", int)
        in_range = self.awaited in (NEVER, FOREVER) or 2 * times.EARLIEST <= self.awaited <= times.LATEST
        require(in_range, "a time is out of range")
        self.watermark = self.watermark.restored(saved.part("watermark"))
        low, high = window_limits(self.grid)
        self.handed_out = Ranges.restored(saved, "handed_out", low, high + 1)
        self.elsewhere = Ranges.restored(saved, "elsewhere") if saved.has("elsewhere") else None
        self._late = saved.array("late", "i", (self.slots,), 0).copy()
        for name, cells in ("cells", self.cells), ("late_by_window", self.late_by_window):
            cells.slots = self.slots
            cells.restore(saved.part(name))
            for keys in cells.index.decode()[1]:
                fits = keys.dtype == np.int64 and ((low <= keys) & (keys <= high)).all()
                require(fits, "a time is out of range")
        _, first, last = self.cell_ranges()
        overlap = self.grid.size // self.grid.step
        require(((first <= last) & (last - first <= overlap)).all(), "a row has too many windows")
        require(not self.handed_out.overlaps(first, last + 1).any(), "a held window was handed out")
        parts = saved.parts("queries") if saved.has("queries") else []
        if len(parts) == len(self._queries):  # otherwise it was saved for other metrics, or kept no ids
            for queries, part in zip(self._queries.values(), parts, strict=True):
                queries.restore(part, self.slots)


def window_limits(grid: Grid) -> tuple[int, int]:
    """The first and the last window that any time can have."""
    return _at(grid.first, times.EARLIEST), _at(grid.last, times.LATEST)


def _at(function: Callable[[Array], Array], value: int) -> int:
    return int(function(np.array([value])).item())

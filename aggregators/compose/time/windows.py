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

    A row is kept once, in a cell: a slot of the inner states. Its key is the row's window, or the first and
    the last of its windows if they slide.
    Sliding windows are put together from the cells when they are read.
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
        self.open_from = FOREVER  # windows stay open from this time on, whatever the watermark says
        self.popped = NOTHING  # the numbers of the windows that `pop_closed` took
        # The times whose rows a selection left out, which make windows partial. None before the first row.
        self.left_out: Ranges | None = None
        self.late_by_window = Keyed((self.time,), ())  # these counts leave with the next closed windows
        self._late = np.zeros(0, np.int64)
        # For sliding windows: a cell for each as of the last read, and the cells of the rows since then.
        self._view: tuple[Keyed, Keyed] | None = None
        ranked = [state for state in nested_states(self.layout) if state.query_column is not None]
        columns: list[Any] = [state.query_column for state in ranked if not state.queries_recur]
        self._queries = {column: QueryWindows(len(self.inner_keys)) for column in columns}
        self._whole_queries = all(state.fixed_size for state in ranked)
        # Merging cells into sliding windows may be refused if they share a query. Then `update` must raise,
        # and not a later read, so it does that merge at once.
        self._merges_at_once = self.grid.slides and any(
            state.queries_recur or state.fixed_size for state in ranked
        )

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
        return 0 if self._queries or self._merges_at_once else self.inner.room(weighted)

    def add(self, rows: Rows, transaction: Transaction) -> None:
        dated, ticks = times.is_dated(rows[self.time]), times.microseconds(rows[self.time])
        first = last = self.grid.last(ticks)
        if self.grid.slides:
            first = self.grid.first(ticks)
            if dated:  # a start before the year 1 has no datetime, so such windows are shown as one
                first = np.maximum(first, _at(self.grid.last, times.FIRST_DATETIME))
        for column, queries in self._queries.items():
            ids = [rows[each] for each in (column, *self.inner_keys)]
            queries.add(rows.slots, ids, first + last, transaction)
            if self._whole_queries:  # only the batch's last query can go on, and memory must stay fixed
                transaction.later(queries.keep, slice(-1, None))
        if self.lateness is not None:
            rows, first, last = self._drop_late_rows(rows, ticks, first, last, transaction)
        transaction.later(self._note_first_rows, dated)
        keys = self.cell_keys(first, last)
        if self._merges_at_once:
            with Transaction() as trial:
                (batch := self._no_cells()).add_under(keys, rows, trial)
            add_to_windows(self.read(), batch, transaction)
        elif self._view:
            self._view[1].add_under(keys, rows, transaction)
        self.cells.add_under(keys, rows, transaction)

    def _note_first_rows(self, dated: bool) -> None:
        self.dated, self.left_out = dated, self.left_out or NOTHING

    def _drop_late_rows(
        self, rows: Rows, ticks: Array, first: Array, last: Array, transaction: Transaction
    ) -> tuple[Rows, Array, Array]:
        """The rows that have an open window, with the first and last such. The other rows count as late."""
        watermark, at_arrival = self.watermark.after(ticks)
        transaction.later(setattr, self, "watermark", watermark)
        closed_until = np.minimum(at_arrival - watermark.lateness, self.open_from)
        if (ticks < closed_until).any():
            first = np.maximum(first, self.grid.first(closed_until))
        popped = self.popped
        if popped and last.min() < popped.edges[-1] and watermark.has_settled:
            popped = self._rightly_popped(watermark)
            transaction.later(setattr, self, "handed_out", popped)
        open_first, open_last = popped.removed_from(first, last)
        if not (is_late := open_first > open_last).any():
            return rows, open_first, open_last
        late, kept = np.flatnonzero(is_late), np.flatnonzero(~is_late)
        slots = np.zeros(len(late), np.intp) if rows.slots is None else rows.slots[late]
        self.count_late(slots, last[late], np.ones(len(late), np.int64), transaction)
        return rows.take(kept), open_first[kept], open_last[kept]

    def _rightly_popped(self, watermark: Watermark) -> Ranges:
        """The popped windows, without any that a burst of wrong timestamps closed too early.

        The sign of that is a watermark that has gone back into the last of a series of popped windows.
        Unless it reopens, all rows are late until it ends, which may take a day or a month.
        """
        stop = _at(self.grid.last, watermark.now) + 1
        if stop not in self.popped.edges[1::2]:
            return self.popped
        return self.popped & Ranges.outside(_at(self.grid.first, watermark.now), stop)

    def count_late(self, slots: Array, windows: Array, rows: Array, transaction: Transaction) -> None:
        """Add these numbers of late `rows` to these slots and windows."""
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
        self.open_from = max(time, self.complete_until)

    @property
    def complete_until(self) -> int:
        """The time before which no more rows are expected. With `lateness`, windows close there."""
        if self.watermark.now == NEVER:
            return self.open_from if self.lateness is None else NEVER
        return min(self.watermark.now - self.watermark.lateness, self.open_from)

    @property
    def first_open(self) -> int:
        until = self.complete_until
        return until if until in (NEVER, FOREVER) else _at(self.grid.first, until)

    def is_partial(self, windows: Array) -> Array:
        """Whether each window may still get rows, or covers times that a selection left out."""
        partial: Array = windows >= self.first_open
        if self.left_out:
            partial |= self.left_out.overlaps(self.grid.start(windows), self.grid.start(windows + 1))
        return partial

    def merge(self, other: Self, moves: Moves, transaction: Transaction) -> None:
        for ours, theirs in zip(self._queries.values(), other._queries.values(), strict=True):
            ours.merge(theirs, moves, transaction)
        if self._merges_at_once:
            self.read().merge(other.read(), moves, transaction)
        self.cells.merge(other.cells, moves, transaction)
        self.late_by_window.merge(other.late_by_window, moves, transaction)
        transaction.later(self._add_late, moves.target, other.late[moves.source])
        transaction.later(self._merge_progress, other)

    def _merge_progress(self, other: Self) -> None:
        self.dated, self._view = self.dated or other.dated, self._view if self._merges_at_once else None
        self.watermark = self.watermark.merged(other.watermark)
        self.open_from = min(self.open_from, other.open_from)
        if other.left_out is not None:
            self.left_out = other.left_out if self.left_out is None else self.left_out & other.left_out
        if self.popped or other.popped:
            self.popped |= other.popped
            self._drop_popped(NEVER)

    def drop_closed(self) -> None:
        """Free the closed windows, and the counts of late rows that `pop_closed` has copied with them.

        It replaces attributes and changes none in place, so putting the old ones back undoes it.
        """
        self.late_by_window = copy(self.late_by_window)
        self._queries = {column: copy(queries) for column, queries in self._queries.items()}
        (slots, first, last), first_open = self.cell_ranges(), self.first_open
        self.popped |= Ranges.of(first, np.minimum(last + 1, first_open))
        late_slots, (windows,) = self.late_by_window.index.decode()
        copied = (windows < first_open) & np.isin(late_slots, slots[first < first_open])
        self.late_by_window.keep(np.flatnonzero(~copied))
        # Keep the queries of the last closed window too, since they may still get a row beyond its end.
        # `queries.windows` holds the sum of each one's first and last window.
        for queries in self._queries.values():
            queries.keep(queries.windows >= 2 * (first_open - 1) - self.grid.size // self.grid.step)
        self._drop_popped(first_open)

    def _drop_popped(self, late_from: int) -> None:
        """Take the popped windows out of each cell's range, and free the cells that have none left.

        The rows of those count as late, unless their windows are all before `late_from`.
        """
        slots, first, last = self.cell_ranges()
        if self.popped.overlaps(first, last + 1).any():
            left_first, left_last = self.popped.removed_from(first, last)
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
            "awaited": self.open_from,
            "handed_out": self.popped.edges,
            "elsewhere": None if self.left_out is None else self.left_out.edges,
            "late": self.late.copy(),
            "late_by_window": self.late_by_window.dump(),
            "queries": [queries.dump() for queries in self._queries.values()] or None,
        }

    def restore(self, saved: DumpReader) -> None:
        self.dated, self.open_from = saved.value("dated", bool), saved.value("awaited", int)
        in_range = self.open_from in (NEVER, FOREVER) or 2 * times.EARLIEST <= self.open_from <= times.LATEST
        require(in_range, "a time is out of range")
        self.watermark = self.watermark.restored(saved.part("watermark"))
        low, high = window_limits(self.grid)
        self.popped = Ranges.restored(saved, "handed_out", low, high + 1)
        self.left_out = Ranges.restored(saved, "elsewhere") if saved.has("elsewhere") else None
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
        require(not self.popped.overlaps(first, last + 1).any(), "a held window was handed out")
        parts = saved.parts("queries") if saved.has("queries") else []
        if len(parts) == len(self._queries):  # otherwise it was saved for other metrics, or kept no ids
            for queries, part in zip(self._queries.values(), parts, strict=True):
                queries.restore(part, self.slots)


def window_limits(grid: Grid) -> tuple[int, int]:
    """The first and the last window that any time can have."""
    return _at(grid.first, times.EARLIEST), _at(grid.last, times.LATEST)


def _at(function: Callable[[Array], Array], value: int) -> int:
    return int(function(np.array([value])).item())

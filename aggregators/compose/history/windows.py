"""How a `Selection` applies to windows: which cells it keeps, and what the copy knows to be incomplete."""

from __future__ import annotations

from typing import Any

import numpy as np

from aggregators._util.arrays import Array
from aggregators._util.grouping import totals
from aggregators.compose.history.selection import Cells, Selection
from aggregators.compose.time.grid import Grid
from aggregators.compose.time.ranges import Ranges
from aggregators.compose.time.watermark import FOREVER, NEVER
from aggregators.compose.time.windows import Windows
from aggregators.inputs.times import bound
from aggregators.states.base import Transaction


def _period(state: Windows, selection: Selection) -> tuple[int, int]:
    """The first selected window, and the one after the last."""

    def first_from(name: str, time: Any) -> int:
        """The first window that starts at this time or later."""
        return int(state.grid.last(np.array([bound(name, time, state.grid.tz) - 1])).item()) + 1

    low = NEVER if selection.start is None else first_from("start", selection.start)
    high = FOREVER if selection.end is None else first_from("end", selection.end)
    if high < low:
        raise ValueError(f"end={selection.end!r} lies before start={selection.start!r}")
    return low, min(high, state.first_open) if selection.closed else high


def _late_rows(state: Windows, selection: Selection, low: int, high: int) -> tuple[Array, Array, Array]:
    """The slot, the window and the number of the late rows that go with a selection."""
    slots, (windows,) = state.late_by_window.decoded()
    # Late rows are not counted by the groups inside a window, and a total has no windows to count them in.
    known = not (selection.keys or selection.merges_windows)
    kept = np.flatnonzero((low <= windows) & (windows < high) & known)
    return slots[kept], windows[kept], state.late_by_window.inner.counts[kept]


def cells(state: Windows, wanted: Array, selection: Selection) -> Cells:
    """The cells that count in a selected window, with their ranges cut to those windows."""
    (outer, first, last), (low, high) = state.cell_ranges(), _period(state, selection)
    slots = np.flatnonzero((last >= low) & (first < high) & (low < high))
    slots = slots[wanted[outer[slots]]]
    late_slots, _, late = _late_rows(state, selection, low, high)
    ranges = [np.maximum(first[slots], low), np.minimum(last[slots], high - 1)]
    late = totals(late_slots, late, len(wanted)).astype(np.int64)
    left_out = tuple(state.left_out.edges.tolist()) if state.left_out else ()
    return Cells(slots, outer[slots], ranges, (low, high), late, left_out)


def place(
    state: Windows, cells: Cells, selection: Selection, target: Windows, targets: Array, change: Transaction
) -> Array:
    """Give the cells their slots in `target`, whose windows may be coarser."""
    (first, last), period = cells.keys, cells.period
    slots, windows, late = _late_rows(state, selection, *period)
    if target.grid != state.grid:
        first = last = _enclosing(state, first, last, target.grid)
        windows = target.grid.last(state.grid.start(windows))
    if len(late):
        kept = np.isin(slots, cells.outer)
        target.count_late(targets[slots[kept]], windows[kept], late[kept], change)
    _copy_progress(state, period, target)
    if selection.closed:
        target.open_from = FOREVER
    return target.cells.index.encode(targets[cells.outer], target.cell_keys(first, last), change)


def _enclosing(state: Windows, first: Array, last: Array, coarser: Grid) -> Array:
    """The one new window that holds all of each range of windows."""
    windows = coarser.last(state.grid.start(first))
    edges = coarser.end(windows)
    if (straddles := state.grid.end(last) > edges).any():
        cell = [np.where(straddles, first, FOREVER).argmin()]
        (start,) = state.grid.labels(np.maximum(first[cell], state.grid.first(edges[cell])), state.dated)
        (edge,) = coarser.labels(windows[cell] + 1, state.dated)
        raise ValueError(
            f"cannot resample: the window that starts at {start} straddles the new edge at {edge}; "
            "choose a size, and a zone, whose edges the held windows share"
        )
    return windows


def _copy_progress(state: Windows, period: tuple[int, int], target: Windows) -> None:
    """Tell the copy how far the stream had got, and which times' rows it was not given."""
    target.dated = state.dated
    if state.left_out is None:
        return
    low, high = (
        edge if edge in (NEVER, FOREVER) else state.grid.start(np.array([edge])).item() for edge in period
    )
    target.left_out = state.left_out | Ranges.outside(low, high)
    if target.lateness == state.lateness:
        target.watermark, target.open_from, target.popped = state.watermark, state.open_from, state.popped
    else:
        target.left_out |= Ranges(state.grid.start(state.popped.edges))
        target.open_from = state.complete_until

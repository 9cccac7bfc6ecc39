"""Putting sliding windows together from cells that each count in a range of them."""

from __future__ import annotations

import numpy as np

from aggregators._util.arrays import Array
from aggregators._util.grouping import spans
from aggregators.states.base import Moves, Transaction
from aggregators.states.keys.keyed import Keyed
from aggregators.states.state_set import StateSet


def add_to_windows(windows: Keyed, cells: Keyed, transaction: Transaction) -> None:
    """Add each cell to every window in its range."""
    if len(cells.index):
        outer, (first, last) = cells.index.decode()
        slots, numbers, begins = _covered(outer, first, last)
        state_set = _spread(cells.inner, begins, begins + last - first + 1, len(slots))
        windows.take(state_set, Moves(np.arange(len(slots)), slots), [numbers], transaction)


def _covered(outer: Array, first: Array, last: Array) -> tuple[Array, Array, Array]:
    """The outer slot and number of each window in some range, in order; and where each range begins."""
    edges, slots = np.concatenate([first, last + 1]), np.tile(outer, 2)
    order = np.lexsort([edges, slots])
    edges, slots = edges[order], slots[order]
    ranges_open = np.where(order < len(first), 1, -1).cumsum()
    lengths = np.diff(edges, append=edges[-1]) * (ranges_open > 0)
    stretch, offset = spans(lengths)
    positions = np.empty_like(order)
    positions[order] = lengths.cumsum() - lengths
    return slots[stretch], edges[stretch] + offset, positions[: len(first)]


def _spread(state_set: StateSet, begins: Array, ends: Array, slots: int) -> StateSet:
    """A new state set in which each slot of `state_set` is added to all slots from its begin up to its end.

    As in a segment tree, the middle of a range goes to pairs of slots, then to pairs of pairs, and so on.
    So the work grows with the logarithm of a range's length, not with the length.
    """
    levels, cells = [], np.arange(len(begins))
    while len(cells):
        left, right = begins % 2 == 1, ends % 2 == 1
        targets = np.concatenate([begins[left], ends[right] - 1])
        levels.append(Moves(np.concatenate([cells[left], cells[right]]), targets))
        begins, ends = (begins + 1) // 2, ends // 2
        cells, begins, ends = (each[begins < ends] for each in (cells, begins, ends))
    coarser = None
    for level in reversed(range(len(levels))):
        nodes = np.arange(-(-slots >> level))
        finer = state_set.moved(levels[level], len(nodes))
        if coarser:
            with Transaction() as transaction:
                finer.merge(coarser, Moves(nodes // 2, nodes), len(nodes), transaction)
        coarser = finer
    assert coarser
    return coarser

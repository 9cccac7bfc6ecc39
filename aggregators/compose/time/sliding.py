"""Putting sliding windows together from cells that each count in a range of them."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from aggregators._util.arrays import Array
from aggregators._util.grouping import spans, starts
from aggregators.core.nodes import Nested, Node, Path, Slices
from aggregators.core.questions import Question
from aggregators.states.base import Moves, Transaction, nested_states
from aggregators.states.keys.keyed import Keyed
from aggregators.states.state_set import StateSet

ROWS_AT_ONCE = 1 << 21  # of all the sliding windows that are read together


def add_to_windows(windows: Keyed, cells: Keyed, transaction: Transaction) -> None:
    """Add each cell to every window in its range."""
    if len(cells.index):
        outer, (first, last) = cells.index.decode()
        slots, numbers, begins = _covered(outer, first, last)
        state_set = _spread(cells.inner, begins, begins + last - first + 1, len(slots))
        windows.take(state_set, Moves(np.arange(len(slots)), slots), [numbers], transaction)


def _covered(outer: Array, first: Array, last: Array) -> tuple[Array, Array, Array]:
    """The outer slot and number of each window that a range covers, and each range's first position."""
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


class SlidingNode(Nested):
    """Reads many sliding windows a few at a time, since a read gives each its own copy of the scores."""

    def opened(self, states: StateSet, each_row_once: bool) -> tuple[Node, Slices]:
        inner, slices = super().opened(states, each_row_once)
        grows = any(not (state.fixed_size or state.children) for state in nested_states(slices.states.states))
        is_large = grows and not each_row_once and slices.states.counts.sum() > 4 * ROWS_AT_ONCE
        return _InParts(inner) if is_large else inner, slices


@dataclass(frozen=True, eq=False)
class _InParts(Node):
    """The same as `node`, but it answers from a copy of a few slots at a time, which it then frees."""

    node: Node

    def answers(self, states: StateSet, question: Question) -> list[Any]:
        answers = []
        for slots in np.split(np.arange(states.slots), starts(states.counts.cumsum() // ROWS_AT_ONCE)[1:]):
            part = states.moved(Moves(slots, np.arange(len(slots))), len(slots), self.positions)
            answers += self.node.answers(part, question)
        return answers

    def opened(self, states: StateSet, each_row_once: bool) -> tuple[Node, Slices] | None:
        inside = self.node.opened(states, each_row_once)
        return inside and (_InParts(inside[0]), inside[1])

    def only(self, paths: Collection[Path]) -> Node:
        return _InParts(self.node.only(paths))

    def table_lines(self, answer: Any, question: Question) -> list[tuple[str | None, Any]]:
        return self.node.table_lines(answer, question)

    @property
    def members(self) -> Mapping[str, Node]:
        return {name: _InParts(member) for name, member in self.node.members.items()}

    aggregator = property(lambda self: self.node.aggregator)
    positions = property(lambda self: self.node.positions)
    children = property(lambda self: self.node.children)
    unwrapped = property(lambda self: self.node.unwrapped)
    is_keyed = property(lambda self: self.node.is_keyed)

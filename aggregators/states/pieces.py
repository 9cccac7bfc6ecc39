"""Adds a batch to states: block by block, and a large one in pieces, on several cores."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from aggregators._util.threads import map_in_threads, pieces
from aggregators.states.base import Moves, Plain
from aggregators.states.rows import Rows

PIECE_CELLS = 1 << 19  # with fewer values, a piece does not repay its thread and its merge
_MAX_SLOTS = 64  # each piece has its own copy of every slot


def add_rows(states: Sequence[Plain], rows: Rows) -> None:
    """The pieces depend on the batch's size alone, and merge in order, so no value depends on the cores."""
    if rows.cell_count < 2 * PIECE_CELLS or not all(map(_merges_cheaply, states)):
        _add_blocks(states, rows)
        return
    parts = [rows.take(piece) for piece in pieces(rows.size, rows.cell_count // PIECE_CELLS)]
    for counted in map_in_threads(partial(_counted_apart, states), parts):
        for state, part in zip(states, counted, strict=True):
            state.merge(part, Moves.identity(state.slots))


def _merges_cheaply(state: Plain) -> bool:
    return state.fixed_size and not state.approximate and state.slots <= _MAX_SLOTS


def _add_blocks(states: Sequence[Plain], rows: Rows) -> None:
    for block in rows.blocks():
        for state in states:
            state.add(block)


def _counted_apart(states: Sequence[Plain], rows: Rows) -> list[Plain]:
    copies = [state.empty() for state in states]
    for copy, state in zip(copies, states, strict=True):
        copy.resize(state.slots)
    _add_blocks(copies, rows)
    return copies

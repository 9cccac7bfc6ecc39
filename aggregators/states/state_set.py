"""The states of one aggregator, which share their slots."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from aggregators._util.arrays import Array
from aggregators._util.grouping import grown
from aggregators.states.base import UNLIMITED, Guarded, Moves, Plain, State, Transaction
from aggregators.states.dump_reader import DumpReader
from aggregators.states.rows import Rows


class StateSet:
    """States with the same slots, and the number of rows in each slot."""

    def __init__(self, layout: Sequence[State], slots: int = 0) -> None:
        self.states: list[Any] = [state.empty() for state in layout]
        self._plain = [at for at, state in enumerate(layout) if isinstance(state, Plain)]
        self._guarded = [at for at, state in enumerate(layout) if isinstance(state, Guarded)]
        self._counts = np.zeros(0, np.int64)
        self.slots = -1
        self.resize(slots)

    @property
    def counts(self) -> Array:
        return self._counts[: self.slots]

    def resize(self, slots: int) -> None:
        if slots > self.slots:
            self.slots, self._counts = slots, grown(self._counts, slots)
            for state in self.states:
                state.resize(slots)

    def room(self, weighted: bool) -> int:
        return min([UNLIMITED, *(self.states[at].room(weighted) for at in self._guarded)])

    def add(self, rows: Rows, slots: int, transaction: Transaction) -> None:
        """Count rows, growing to `slots` slots."""
        transaction.later(self.resize, slots)
        if rows.size:
            for at in self._guarded:
                self.states[at].add(rows, transaction)
            transaction.later(self._add_plain, rows)

    def _add_plain(self, rows: Rows) -> None:
        if rows.slots is None:
            self._counts[0] += rows.size
        else:
            np.add.at(self._counts, rows.slots, 1)
        if self._plain:
            for block in rows.blocks():
                for at in self._plain:
                    self.states[at].add(block)

    def merge(self, other: StateSet, moves: Moves, slots: int, transaction: Transaction) -> None:
        """Add another state set's slots, growing to `slots` slots."""
        transaction.later(self.resize, slots)
        if len(moves.source):
            for at in self._guarded:
                self.states[at].merge(other.states[at], moves, transaction)
            transaction.later(self._merge_plain, other, moves)

    def _merge_plain(self, other: StateSet, moves: Moves) -> None:
        np.add.at(self._counts, moves.target, other._counts[moves.source])
        for at in self._plain:
            self.states[at].merge(other.states[at], moves)

    def moved(self, moves: Moves, slots: int, positions: Iterable[int] | None = None) -> StateSet:
        """A new set of `slots` slots, filled from this one. With `positions`, the other states stay empty."""
        moved = StateSet(self.states)
        if positions is not None:
            wanted = set(positions)
            moved._plain, moved._guarded = (
                [at for at in some if at in wanted] for some in (self._plain, self._guarded)
            )
        with Transaction() as transaction:
            moved.merge(self, moves, slots, transaction)
        return moved

    def dump(self) -> dict[str, Any]:
        return {"rows": self.counts.copy(), "states": [state.dump() for state in self.states]}

    def restore(self, saved: DumpReader, slots: int) -> None:
        self._counts, self.slots = saved.array("rows", "i", (slots,), low=0).copy(), slots
        for state, part in zip(self.states, saved.parts("states", len(self.states)), strict=True):
            state.slots = slots
            state.restore(part)

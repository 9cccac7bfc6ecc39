"""The states of one aggregator, which share their slots."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from aggregators._util.arrays import Array
from aggregators._util.grouping import grown
from aggregators.states.base import UNLIMITED, Guarded, Moves, Plain, State, Transaction
from aggregators.states.dump_reader import DumpReader, require
from aggregators.states.pieces import add_rows
from aggregators.states.rows import Rows


class StateSet:
    """States with the same slots, and the number of rows in each slot."""

    def __init__(self, layout: Sequence[State], slots: int = 0) -> None:
        self.states: list[Any] = [state.empty() for state in layout]
        self._plain = [at for at, state in enumerate(layout) if isinstance(state, Plain)]
        self._guarded = [at for at, state in enumerate(layout) if isinstance(state, Guarded)]
        self.takes_any_rows = not self._guarded
        self._counts = np.zeros(0, np.int64)
        # For a state that an older file lacked: the slots with rows that it has not counted.
        self._uncounted: dict[int, Array] = {}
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

    def incomplete_slots(self, positions: Iterable[int]) -> list[int]:
        """The slots with rows that one of these states has not counted."""
        if not self._uncounted:
            return []
        return [slot for at in positions if at in self._uncounted for slot in self._uncounted[at].tolist()]

    def advance(self, time: Array, transaction: Transaction) -> None:
        for state in self.states:
            state.advance(time, transaction)

    def room(self, weighted: bool) -> int:
        return min(self.states[at].room(weighted) for at in self._guarded) if self._guarded else UNLIMITED

    def add(self, rows: Rows, slots: int, transaction: Transaction) -> None:
        """Count rows, growing to `slots` slots."""
        if slots > self.slots:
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
            add_rows([self.states[at] for at in self._plain], rows)

    def merge(
        self,
        other: StateSet,
        moves: Moves,
        slots: int,
        transaction: Transaction,
        positions: Iterable[int] | None = None,
    ) -> None:
        """Add another set's slots, growing to `slots` slots. With `positions`, merge only those states."""
        transaction.later(self.resize, slots)
        transaction.later(self._merge_counts, other, moves)
        chosen = range(len(self.states)) if positions is None else positions
        self.merge_states(other, {at: at for at in chosen}, moves, transaction)

    def _merge_counts(self, other: StateSet, moves: Moves) -> None:
        np.add.at(self._counts, moves.target, other._counts[moves.source])

    def merge_states(
        self, other: StateSet, pairs: Mapping[int, int], moves: Moves, transaction: Transaction
    ) -> None:
        """Merge into each of some states the one that `pairs` names in a set of another layout."""
        for ours, theirs in pairs.items():
            if not (
                len(moves.source) or self.states[ours].children
            ):  # a wrapper also keeps the stream's time
                continue
            if ours in self._guarded:
                self.states[ours].merge(other.states[theirs], moves, transaction)
            else:
                transaction.later(self.states[ours].merge, other.states[theirs], moves)
            if theirs in other._uncounted:
                reached = moves.target[np.isin(moves.source, other._uncounted[theirs])]
                transaction.later(self._note_uncounted, ours, reached)

    def _note_uncounted(self, position: int, slots: Array) -> None:
        self._uncounted[position] = np.union1d(self._uncounted.get(position, slots), slots)

    def moved(self, moves: Moves, slots: int, positions: Iterable[int] | None = None) -> StateSet:
        """A new set of `slots` slots, filled from this one. With `positions`, the other states stay empty."""
        moved = StateSet(self.states)
        with Transaction() as transaction:
            moved.merge(self, moves, slots, transaction, positions)
        return moved

    def dump(self) -> dict[str, Any]:
        states = [
            {"class": type(state).__name__, "serves": list(state.serves), "data": state.dump()}
            for state in self.states
        ]
        for at, slots in self._uncounted.items():
            states[at]["uncounted"] = slots.astype(np.int64)
        return {"rows": self.counts.copy(), "states": states}

    def restore(self, saved: DumpReader, slots: int) -> None:
        """Give each state the saved one that served any of the same metrics."""
        self._counts, self.slots = saved.array("rows", "i", (slots,), low=0).copy(), slots
        parts = saved.parts("states")
        by_metric = {name: part for at, part in enumerate(parts) for name in part.labels("serves") or [at]}
        unclaimed = set(parts)
        for at, state in enumerate(self.states):
            names: Sequence[Any] = state.serves or [at]  # one inside a metric's own state has a fixed place
            part = next((by_metric[name] for name in names if name in by_metric), None)
            if part is None:
                require(state.may_be_missing, f"it has no state for {names[0]}")
                state.resize(slots)
                self._uncounted[at] = np.flatnonzero(self._counts)
                continue
            name = type(state).__name__
            require(part.entries.get("class", name) == name, f"the state of {names[0]} is not a {name}")
            unclaimed.discard(part)
            state.slots = slots
            state.restore(part.part("data"))
            if part.has("uncounted"):
                self._uncounted[at] = part.array("uncounted", "i", low=0, high=slots - 1)
        require(not unclaimed, "it has a state that no metric reads")

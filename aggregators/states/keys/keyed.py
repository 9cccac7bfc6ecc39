"""A slot of inner states for each key: the state behind groups and windows."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from aggregators._util.arrays import Array
from aggregators._util.errors import InputError
from aggregators._util.grouping import totals
from aggregators.states.base import UNLIMITED, Guarded, Moves, State, Transaction
from aggregators.states.dump_reader import DumpReader, require
from aggregators.states.keys.codebook import KeyIndex
from aggregators.states.rows import Rows
from aggregators.states.state_set import StateSet


@dataclass(eq=False)
class Keyed(Guarded):
    """Gives each (outer slot, key) a slot of the inner state set, whose states are made from `layout`."""

    columns: tuple[int, ...]
    layout: tuple[State, ...]
    max_groups: int = UNLIMITED

    fades = True

    @property
    def children(self) -> tuple[State, ...]:
        return self.layout

    @property
    def resamples(self) -> bool:
        return all(state.resamples for state in self.layout)

    @property
    def fades_away(self) -> bool:
        return self._keys_fade

    def __post_init__(self) -> None:
        self.index = KeyIndex(len(self.columns))
        self.inner = StateSet(self.layout)
        self._keys_fade = bool(self.layout) and all(state.fades_away for state in self.layout)
        self._drop_at = 0  # the number of cells at which to look for faded ones again
        self._decoded: tuple[Array, list[Array]] | None = None

    def decoded(self) -> tuple[Array, list[Array]]:
        """The outer slot and the keys of each cell, kept for the next read. Not for use during a change."""
        if self._decoded is None or len(self._decoded[0]) != len(self.index):
            self._decoded = self.index.decode()
        return self._decoded

    def room(self, weighted: bool) -> int:
        return min(self.max_groups - self.index.distinct_keys, self.inner.room(weighted))

    def _slots(self, outer: Array | None, keys: Sequence[Array], transaction: Transaction) -> Array:
        if len(self.index) > min(self._drop_at, self.max_groups - len(keys[0])):
            self.drop_faded()
        slots, self._decoded = self.index.encode(outer, keys, transaction), None
        if self.index.distinct_keys > self.max_groups:
            remedy = "group by a coarser key, or merge this into a GroupBy with a higher max_groups"
            raise InputError(f"this would make more than {self.max_groups:,} groups; {remedy}")
        return slots

    def add(self, rows: Rows, transaction: Transaction) -> None:
        self.add_under([rows[column] for column in self.columns], rows, transaction)

    def add_under(self, keys: Sequence[Array], rows: Rows, transaction: Transaction) -> None:
        """Count rows under keys that need not be among their columns."""
        slots = self._slots(rows.slots, keys, transaction)
        self.inner.add(rows.in_slots(slots), len(self.index), transaction)

    def merge(self, other: Self, moves: Moves, transaction: Transaction) -> None:
        outer, keys = other.index.decode()
        cells = moves.of_entries(outer)
        self.take(other.inner, cells, [key[cells.source] for key in keys], transaction)

    def take(
        self, state_set: StateSet, cells: Moves, keys: Sequence[Array], transaction: Transaction
    ) -> None:
        """Add slots of another inner state set under these keys; the targets of `cells` are outer slots."""
        slots = self._slots(cells.target, keys, transaction)
        self.inner.merge(state_set, cells._replace(target=slots), len(self.index), transaction)

    def advance(self, time: Array, transaction: Transaction) -> None:
        self.inner.advance(time, transaction)

    def rows_under(self, outer: Array, keys: Sequence[Array]) -> Array:
        """How many rows each of these keys has in its outer slot."""
        if not (known := len(self.index)):
            return np.zeros(len(outer), np.int64)
        index = KeyIndex(len(self.columns))
        held = index.encode(*self.index.decode(), None)
        rows = np.zeros(known + len(outer), np.int64)
        rows[held] = self.inner.counts
        return rows.take(index.encode(outer, keys, None))

    def keep(self, cells: Array) -> None:
        """Free all other cells."""
        if len(cells) < len(self.index):
            outer, keys = self.index.decode()
            self.index, self._decoded = KeyIndex(len(self.columns)), None
            slots = self.index.encode(outer[cells], [key[cells] for key in keys], None)
            self.inner = self.inner.moved(Moves(cells, slots), len(self.index))

    def _unfaded_cells(self) -> Array:
        return np.flatnonzero(~np.logical_and.reduce([state.faded_slots() for state in self.inner.states]))

    def faded_slots(self) -> Array:
        outer = self.index.decode()[0]
        unfaded = totals(outer[self._unfaded_cells()], None, self.slots)
        return np.asarray((totals(outer, None, self.slots) > 0) & (unfaded == 0))

    def drop_faded(self) -> None:
        """Free the keys whose rows no longer weigh anything."""
        if self._keys_fade:
            self.keep(self._unfaded_cells())
            self._drop_at = 2 * len(self.index) + 64

    def dump(self) -> dict[str, Any]:
        return {"keys": self.index.dump(), "inner": self.inner.dump()}

    def restore(self, saved: DumpReader) -> None:
        self.index.restore(saved.part("keys"), self.slots)
        require(self.index.distinct_keys <= self.max_groups, "there are too many groups")
        self.inner.restore(saved.part("inner"), len(self.index))

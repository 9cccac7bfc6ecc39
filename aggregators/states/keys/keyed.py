"""A state set of states for each key: the state behind groups and windows."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

from aggregators._util.arrays import Array
from aggregators._util.errors import InputError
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

    @property
    def children(self) -> tuple[State, ...]:
        return self.layout

    def __post_init__(self) -> None:
        self.index = KeyIndex(len(self.columns))
        self.inner = StateSet(self.layout)

    def room(self, weighted: bool) -> int:
        return min(self.max_groups - self.index.distinct_keys, self.inner.room(weighted))

    def _slots(self, outer: Array | None, keys: Sequence[Array], transaction: Transaction) -> Array:
        slots = self.index.encode(outer, keys, transaction)
        if self.index.distinct_keys > self.max_groups:
            remedy = "group by a coarser key, or raise max_groups"
            raise InputError(f"this would make more than {self.max_groups:,} groups; {remedy}")
        return slots

    def add(self, rows: Rows, transaction: Transaction) -> None:
        slots = self._slots(rows.slots, [rows[column] for column in self.columns], transaction)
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

    def dump(self) -> dict[str, Any]:
        return {"keys": self.index.dump(), "inner": self.inner.dump()}

    def restore(self, saved: DumpReader) -> None:
        self.index.restore(saved.part("keys"), self.slots)
        require(self.index.distinct_keys <= self.max_groups, "there are too many groups")
        self.inner.restore(saved.part("inner"), len(self.index))

"""The entry that each id has in a join table."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from itertools import count
from typing import Any

import numpy as np

from aggregators._util.arrays import Array
from aggregators.inputs.keys import Id
from aggregators.states.dump_reader import DumpReader, require
from aggregators.states.keys.codebook import dump_values, restore_values
from aggregators.states.keys.integer_table import IntegerTable

_INT64 = range(-(2**63), 2**63)


def combined_ids(columns: Sequence[Array]) -> Array:
    """One id for each row: a tuple, if there are several columns."""
    if len(columns) == 1:
        return columns[0]
    return np.fromiter(zip(*(column.tolist() for column in columns), strict=True), object, len(columns[0]))


def dump_ids(ids: Array, columns: int) -> list[dict[str, Any]]:
    parts = (
        [ids] if columns == 1 else [np.fromiter((each[at] for each in ids), object) for at in range(columns)]
    )
    return [{"values": dump_values(_checked(part))} for part in parts]


def restore_ids(saved: list[DumpReader], length: int) -> Array:
    columns = [_checked(restore_values(part, "values")) for part in saved]
    require(all(len(column) == length for column in columns), "the ids have the wrong length")
    return combined_ids(columns)


def _checked(ids: Array) -> Array:
    return Id().read(ids) if len(ids) else ids


class IdIndex:
    """Gives each new id the next entry number.

    Integers are kept in NumPy, where they take a fifth of the memory. Those that come one at a time are
    first collected in a dict. After the first id of another type, that dict holds all ids.
    """

    MAX_WAITING = 1 << 12

    def __init__(self) -> None:
        self._integers: IntegerTable | None = IntegerTable()
        self._greatest = _INT64.start  # no integer in the table is greater
        self._entries: dict[Any, int] = {}

    def __len__(self) -> int:
        return len(self._entries) + (self._integers.size if self._integers else 0)

    def ids(self) -> Array:
        """The id of each entry."""
        if self._integers is None:
            return np.fromiter(self._entries, object, len(self._entries))
        return np.concatenate([self._integers.keys, np.fromiter(self._entries, np.int64)])

    def entries_of(self, ids: Array) -> Array:
        if not len(ids):
            return np.zeros(0, np.intp)
        if self._integers and ids.dtype.kind in "bi":
            self._store_waiting(self._integers)
            self._greatest = max(self._greatest, int(ids.max()))
            return self._integers.encode(ids.astype(np.int64, copy=False))
        if self._integers:
            self._entries = defaultdict(count(len(self)).__next__, zip(self.ids().tolist(), count()))
            self._integers = None
        return np.fromiter(map(self._entries.__getitem__, ids.tolist()), np.intp, len(ids))

    def entry_of(self, one: Any) -> int:
        if self._integers is None or one in self._entries:
            return self._entries[one]
        if type(one) is not int or one not in _INT64:
            return int(self.entries_of(np.fromiter([one], object))[0])
        entry: int = -1 if one > self._greatest else self._integers.find(np.array([one])).item()
        if entry < 0:
            entry = self._entries[one] = len(self)
            if len(self._entries) >= self.MAX_WAITING:
                self._store_waiting(self._integers)
        return entry

    def _store_waiting(self, integers: IntegerTable) -> None:
        if self._entries:
            integers.encode(
                np.fromiter(self._entries, np.int64)
            )  # it too numbers them in the order they came
            self._greatest, self._entries = max(self._greatest, *self._entries), {}

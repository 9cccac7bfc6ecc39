"""The check that a window's edge cuts no query in two."""

from __future__ import annotations

from typing import Any

import numpy as np

from aggregators._util.arrays import Array
from aggregators._util.errors import InputError
from aggregators._util.grouping import grown
from aggregators.states.base import Moves, Transaction
from aggregators.states.dump_reader import DumpReader
from aggregators.states.keys.codebook import KeyIndex


class QueryWindows:
    """The windows of each query in each slot, as the sum of the first and the last one's numbers.

    A query's `ids` are a column of its own, followed by `keys` columns of the groups that it is in.
    """

    def __init__(self, keys: int) -> None:
        self._queries, self._windows = KeyIndex(1 + keys), np.zeros(0, np.int64)

    @property
    def windows(self) -> Array:
        return self._windows[: len(self._queries)]

    def add(
        self, slots: Array | None, ids: list[Array], windows: Array, transaction: Transaction | None
    ) -> None:
        """Note the windows of some rows, or refuse them if a query had others."""
        known = len(self._queries)
        queries = self._queries.encode(slots, ids, transaction)
        self._windows = grown(self._windows, len(self._queries))
        new = np.flatnonzero(queries >= known)[::-1]  # backwards, so that a query's first row is written last
        self._windows[queries[new]] = windows[new]
        if (differs := self._windows[queries] != windows).any():
            row = int(differs.argmax())
            raise InputError(
                f"the query {ids[0].item(row)!r:.60} has rows in different windows; give all rows of a query "
                "one time, or the query a new id each time that it is asked",
                row,
            )

    def merge(self, other: QueryWindows, moves: Moves, transaction: Transaction) -> None:
        slots, ids = other._queries.decode()
        source, target, _ = moves.of_entries(slots)
        try:
            self.add(target, [column[source] for column in ids], other.windows[source], transaction)
        except InputError as error:
            raise ValueError(f"cannot merge: {error.problem}") from None

    def keep(self, queries: Array | slice) -> None:
        """Forget all other queries."""
        (slots, ids), windows = self._queries.decode(), self.windows[queries]
        self._queries, self._windows = KeyIndex(len(ids)), np.zeros(0, np.int64)
        self.add(slots[queries], [column[queries] for column in ids], windows, None)

    def dump(self) -> dict[str, Any]:
        return {"queries": self._queries.dump(), "windows": self.windows.copy()}

    def restore(self, saved: DumpReader, slots: int) -> None:
        self._queries.restore(saved.part("queries"), slots)
        self._windows = saved.array("windows", "i", (len(self._queries),)).copy()

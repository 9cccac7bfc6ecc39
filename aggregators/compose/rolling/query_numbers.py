"""Numbering the queries of a stream in order, for a window that counts queries."""

from __future__ import annotations

from typing import Any

import numpy as np

from aggregators._util.arrays import Array
from aggregators._util.grouping import grown
from aggregators.states.base import Moves, Transaction
from aggregators.states.dump_reader import DumpReader
from aggregators.states.keys.codebook import KeyIndex
from aggregators.states.ranking.seen_ids import Ranges, SeenIds, id_codes
from aggregators.states.ranking.whole_queries import came_back


class QueryNumbers:
    """A batch may continue each slot's latest query. Any other id that comes back is refused."""

    def __init__(self) -> None:
        self._seen = SeenIds()
        self._latest = np.zeros((2, 0), np.int64)  # for each slot: its number plus 1, or 0; and its id's code

    def of(self, slots: Array | None, ids: Array, first_free: int, transaction: Transaction) -> Array:
        """The number of each row's query. New ones are numbered in the order of their last rows."""
        query = KeyIndex(1).encode(slots, [ids], None)
        last_rows = np.zeros(int(query.max()) + 1, np.intp)
        np.maximum.at(last_rows, query, np.arange(len(query)))
        last_rows.sort()
        slot = np.zeros(len(last_rows), np.intp) if slots is None else slots[last_rows]
        self._latest = grown(self._latest, int(slot.max()) + 1)
        codes, (latest, latest_code) = id_codes(ids[last_rows]), self._latest[:, slot]
        new = np.flatnonzero((latest == 0) | (codes != latest_code))
        slot, codes = slot[new], codes[new]
        if (repeated := self._seen.holds(Ranges.single(slot, codes))).any():
            row = int(np.isin(query, query[last_rows[new[repeated]]]).argmax())
            raise came_back(ids.item(row), row)
        latest[new] = first_free + 1 + np.arange(len(new))
        transaction.later(self._note, slot, np.stack([latest[new], codes]), Ranges.single(slot, codes))
        numbers = np.empty(len(latest), np.int64)
        numbers[query[last_rows]] = latest - 1
        return numbers[query]

    def _note(self, slots: Array, latest: Array, ids: Ranges) -> None:
        self._latest = grown(self._latest, int(slots.max(initial=-1)) + 1)
        self._latest[:, slots] = latest  # of several values for one slot, the last is assigned
        self._seen = self._seen.plus(ids)

    def merge(self, other: QueryNumbers, moves: Moves, transaction: Transaction) -> None:
        latest = grown(other._latest, int(moves.source.max()) + 1)[:, moves.source]
        transaction.later(self._note, moves.target, latest, other._seen.moved(moves))

    def dump(self, slots: int) -> dict[str, Any]:
        number, code = grown(self._latest, slots)[:, :slots].copy()
        return {"number": number, "code": code, "seen": self._seen.dump()}

    def restore(self, saved: DumpReader, slots: int, arrived: int) -> None:
        self._latest = np.stack(
            [saved.array("number", "i", (slots,), 0, arrived), saved.array("code", "i", (slots,))]
        )
        self._seen = SeenIds.restored(saved.part("seen"), slots)

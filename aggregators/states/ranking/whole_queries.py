"""Queries whose rows come together, so that each can be measured and forgotten."""

from __future__ import annotations

import copy
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from aggregators._util.arrays import Array
from aggregators._util.chunks import joined
from aggregators._util.errors import InputError
from aggregators._util.grouping import grown, starts
from aggregators.states.base import Moves, Transaction
from aggregators.states.dump_reader import DumpReader, require
from aggregators.states.ranking.means import QueryMeans, new_sums
from aggregators.states.ranking.queries import Queries
from aggregators.states.ranking.seen_ids import Ranges, SeenIds, id_codes
from aggregators.states.rows import Rows
from aggregators.states.sums import Sums

_FIRST, _LAST = 1, 2  # flags: the query began a part of the stream, or ended one that has since been merged


def came_back(query_id: Any, row: int) -> InputError:
    return InputError(
        f"query {query_id!r} came before, and other queries since, but whole_queries=True needs its rows "
        "together; sort the rows by query, give each query an id of its own, or leave that option out",
        row,
        "query",
    )


@dataclass(eq=False)
class WholeQueries(Queries):
    """Keeps open only the queries at the edges of the stream, where a cut may have split one.

    Those are each slot's latest query, which the next batch may continue, and the first and last of each
    merged part, which another part may continue. Any other is finished: it is added to the sums, and its id
    goes to `SeenIds`, so that more rows of it are refused.
    """

    fades = fixed_size = True

    MAX_EDGES = 2048  # besides two for each slot
    SLACK = 1024  # queries that may wait to be finished

    def __post_init__(self) -> None:
        super().__post_init__()
        self._seen = SeenIds()
        self._latest = np.zeros(0, np.int64)  # for each slot, its latest query's number plus 1, or else 0

    def _forget_queries(self) -> None:
        super()._forget_queries()
        self._edge, self._code = np.zeros(0, np.int64), np.zeros(0, np.int64)
        self._stay_open = self._new_rows = 0  # the queries that the last `_finish` left; and the rows since

    def resize(self, slots: int) -> None:
        super().resize(slots)
        self._latest = grown(self._latest, slots)

    def room(self, weighted: bool) -> int:
        return 0

    def _open_sums(self) -> Sums:
        sums = new_sums(len(self.measures), self.slots)
        sums.sums[:] = self._sums.sums + super()._open_sums().sums
        return sums

    def _admit(self, rows: Rows, query: Array, transaction: Transaction) -> None:
        count, ids = self._kept.count, rows[self.query]
        runs = starts(query)
        old = runs[query[runs] < count]
        is_latest = self._latest[self._slot[query[old]]] == query[old] + 1
        ended = old[~is_latest & (self._edge[query[old]] & _LAST == 0)]
        new = runs[query[runs] >= count][::-1]
        first_rows = np.empty(len(self._index) - count, np.intp)
        first_rows[query[new] - count] = new
        slots = np.zeros(rows.size, np.intp) if rows.slots is None else rows.slots
        codes = id_codes(ids[first_rows])
        ended = np.append(ended, first_rows[self._seen.holds(Ranges.single(slots[first_rows], codes))])
        if len(ended):
            raise came_back(ids.item(row := int(ended.min())), row)
        transaction.later(self._note_edges, query[runs], slots[runs], codes)

    def _note_edges(self, query: Array, slots: Array, new_codes: Array) -> None:
        old, count = self._kept.count, len(self._index)
        self._edge, self._code = grown(self._edge, count), grown(self._code, count)
        self._code[old:count] = new_codes
        unstarted = slots[self._latest[slots] == 0]
        self._latest[slots[::-1]] = query[::-1] + 1  # of several values for one slot, the last is assigned
        self._edge[self._latest[unstarted] - 1] |= _FIRST
        self._latest[slots] = query + 1

    def _add(self, rows: Rows, query: Array, weights: Array | None) -> None:
        super()._add(rows, query, weights)
        self._new_rows += rows.size
        allowed = 2 * self._stay_open + self.SLACK
        if self._kept.count > allowed or self._new_rows > 128 * allowed:
            self._finish()

    def _edges(self) -> Array:
        """The flags of each query, with `_LAST` for the latest too."""
        edge = self._edge[: self._kept.count].copy()
        edge[self._latest[self._latest > 0] - 1] |= _LAST
        return edge

    def _staying(self) -> Array:
        """Whether each query must stay open."""
        count = self._kept.count
        stays = self._edge[:count] > 0
        stays[np.flatnonzero(stays)[1 : -self.MAX_EDGES - 2 * self.slots]] = False
        stays[self._latest[self._latest > 0] - 1] = True
        if self.slots > 1 and (self._factor[:count] != 1).any():
            # Decay may send a query's rows to several slots, which it merges later.
            _, same_id, pieces = np.unique(self._code[:count], return_inverse=True, return_counts=True)
            stays[np.flatnonzero(pieces[same_id] > 1)[-self.MAX_EDGES :]] = True
        return stays

    def _finish(self) -> None:
        """Measure and forget the queries that take no more rows. No value changes."""
        stays, self._new_rows = self._staying(), 0
        if stays.all():
            return
        done, kept, before = np.flatnonzero(~stays), np.flatnonzero(stays), copy.copy(self)
        self._count(self._sums, ~stays)
        self._kept.abandon(~stays)
        self._seen = self._seen.plus(Ranges.single(self._slot[done], self._code[done]))
        self._forget_queries()
        with Transaction() as transaction:
            query = self._join(before, Moves(kept, before._slot[kept]), transaction)
        self._take_edges(query, before._edge[kept], before._code[kept])
        renumbered = np.zeros(len(stays) + 1, np.int64)
        renumbered[kept + 1] = query + 1
        self._latest, self._stay_open = renumbered[self._latest], len(kept)

    def _take_edges(self, query: Array, edge: Array, codes: Array) -> None:
        self._edge, self._code = grown(self._edge, len(self._index)), grown(self._code, len(self._index))
        np.bitwise_or.at(self._edge, query, edge)
        self._code[query] = codes

    def merge(self, other: Self, moves: Moves, transaction: Transaction) -> None:
        self._finish()
        other._finish()
        queries, finished = moves.of_entries(other._slot[: other._kept.count]), other._seen.moved(moves)
        codes, edges = other._code[queries.source], other._edges()[queries.source]
        arriving = Ranges.single(queries.target, codes)
        self._require_no_repeats(finished, arriving)
        transaction.later(self._flag_latest)
        transaction.later(self._take_edges, self._join(other, queries, transaction), edges, codes)
        transaction.later(self._remember, finished)
        QueryMeans.merge(self, other, moves, transaction)
        if len(np.unique(moves.target)) < len(moves.target):
            # Slots are being pooled. Parts of a query that were measured apart cannot be made one again.
            # This may be a read, as for a page's overall line, so it gives NaN and does not fail.
            pooled = np.append(finished.overlapping(), arriving.slot[SeenIds(finished).holds(arriving)])
            transaction.later(self._make_undefined, pooled)

    def _make_undefined(self, slots: Array) -> None:
        self._sums.sums[:, slots] = np.nan

    def _require_no_repeats(self, finished: Ranges, arriving: Ranges) -> None:
        ours = Ranges.single(self._slot[: self._kept.count], self._code[: self._kept.count])
        if self._seen.holds(joined([finished, arriving])).any() or SeenIds(finished).holds(ours).any():
            raise ValueError(
                "cannot merge: a query has rows in two parts, and not just where a sorted stream was cut, "
                "but whole_queries=True needs them together; split the rows by query, give each query an id "
                "of its own, or leave that option out"
            )

    def _flag_latest(self) -> None:
        self._edge[: self._kept.count] = self._edges()

    def _remember(self, finished: Ranges) -> None:
        self._seen, self._read = self._seen.plus(finished), None

    def dump(self) -> dict[str, Any]:
        self._finish()
        edges = {"edge": self._edge[: self._kept.count].copy(), "latest": self._latest[: self.slots].copy()}
        return QueryMeans.dump(self) | super().dump() | edges | {"seen": self._seen.dump()}

    def restore(self, saved: DumpReader) -> None:
        QueryMeans.restore(self, saved)
        super().restore(saved)
        count, self._seen = self._kept.count, SeenIds.restored(saved.part("seen"), self.slots)
        self._edge = saved.array("edge", "i", (count,), 0, _FIRST | _LAST).copy()
        self._latest = saved.array("latest", "i", (self.slots,), 0, count).copy()
        self._code, started = id_codes(self._ids()), np.flatnonzero(self._latest)
        require((self._slot[self._latest[started] - 1] == started).all(), "a query is in another slot")

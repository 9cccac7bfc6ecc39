"""The best entries of each of many queries, at a cost in proportion to what is new."""

from __future__ import annotations

from collections.abc import Callable
from typing import Generic

import numpy as np

from aggregators._util.arrays import Array, extremes
from aggregators._util.chunks import joined
from aggregators._util.grouping import distinct, grown, stable_order, starts
from aggregators.states.base import UNLIMITED
from aggregators.states.ranking.top_rows import Entries, taken

BLOCK_BITS = 13  # queries are ranked in blocks of 2**13 numbers, whose rows fit the processor's cache


def by_block(query: Array) -> Array | None:
    """An order that sorts rows by their query's block; None if they are so already."""
    block = query >> BLOCK_BITS
    if (block[1:] >= block[:-1]).all():
        return None
    bound = int(block.max()) + 1
    return block.astype(np.uint8).argsort(kind="stable") if bound <= 256 else stable_order(block, bound)


class BestEntries(Generic[Entries]):
    """Each query's entries, as `best` ranks them by their second column and cuts them near `k`.

    New entries wait. Then the queries that they belong to are ranked again, and written after all others.
    """

    PIECE_COST = 32  # a waiting piece's own memory, in entries
    SMALL_PIECE = 1 << 14

    def __init__(self, nothing: Entries, k: int, best: Callable[[Entries], Entries]) -> None:
        self._k = k
        self._nothing: Entries = nothing
        self._columns: Entries = nothing
        self._best: Callable[[Entries], Entries] = best
        self._small: list[Entries] = []  # waiting, in any order
        self._large: list[Entries] = []  # waiting, each sorted by block
        self._start = self._length = np.zeros(0, np.int64)  # of each query's entries in the columns
        self._end = self._live = self._waiting = 0

    def add(self, entries: Entries, room: int) -> None:
        """Take over the arrays. About `room` entries may wait, however few are ranked."""
        if self._live and len(entries.query) >= self.SMALL_PIECE:
            entries = self._hopeful(entries)
        if size := len(entries.query):
            if size < self.SMALL_PIECE:
                self._small.append(entries)
            else:
                self._add_large(entries)
            self._waiting += size + self.PIECE_COST
            if self._waiting > max(room, 2 * self._live):
                self.settle()

    def _hopeful(self, entries: Entries) -> Entries:
        """Those that are no worse than their query's k-th so far."""
        least, greatest = extremes(entries.query)
        self._grow(greatest + 1)
        if greatest - least > len(entries.query):
            return entries
        full = np.flatnonzero(self._length[least : greatest + 1] >= self._k)
        if not len(full):
            return entries
        floor = np.full(greatest + 1 - least, -np.inf)
        floor[full] = self._columns[1][self._start[full + least] + self._k - 1]
        return taken(entries, np.flatnonzero(entries[1] >= floor.take(entries.query - least)))

    def _add_large(self, entries: Entries) -> None:
        self._large.append(entries if (order := by_block(entries.query)) is None else taken(entries, order))

    def join_small(self) -> None:
        """Make ready for `of_block`."""
        if self._small:
            self._add_large(joined(self._small))
            self._small = []

    def drop_waiting(self, wanted: Array) -> None:
        """Spare the ranking of all queries but those that are flagged as `wanted`."""
        self.join_small()
        pieces, self._large, self._waiting = self._large, [], 0
        for piece in pieces:
            self.add(taken(piece, np.flatnonzero(wanted.take(piece.query))), UNLIMITED)

    def _waiting_in(self, start: int, end: int) -> Entries:
        pieces = [self._nothing]  # which also widens the types
        for piece in self._large:
            rows = slice(
                *piece.query.searchsorted(np.minimum([start, end], 2**31 - 1).astype(piece.query.dtype))
            )
            pieces.append(type(piece)(*(column[rows] for column in piece)))
        return joined(pieces)

    def _ranked(self, entries: Entries, first: int) -> Entries:
        with np.errstate(all="ignore"):
            return self._best(entries._replace(query=entries.query - first))

    def of_block(self, start: int, end: int) -> Entries:
        """The ranked entries of one block's queries, numbered afresh from 0. This only reads."""
        new = self._waiting_in(start, start + (1 << BLOCK_BITS))
        if not self._live:
            return self._ranked(new, start)
        old = self._stored(np.arange(start, min(end, len(self._start))))
        return (
            self._ranked(joined([old._replace(query=old.query + start), new]), start)
            if len(new.query)
            else old
        )

    def of(self, queries: Array) -> Entries:
        """The ranked entries of some queries, numbered afresh from 0."""
        self.settle()
        self._grow(int(queries.max(initial=0)) + 1)
        return self._stored(queries)

    def _stored(self, queries: Array) -> Entries:
        lengths = self._length.take(queries)
        owner = np.arange(len(queries)).repeat(lengths)
        positions = (self._start.take(queries) - (lengths.cumsum() - lengths)).take(owner)
        positions += np.arange(len(owner))
        return type(self._columns)(owner, *(column.take(positions) for column in self._columns[1:]))

    def _grow(self, count: int) -> None:
        self._start, self._length = grown(self._start, count), grown(self._length, count)

    def settle(self) -> None:
        """Rank what is waiting."""
        if not self._waiting:
            return
        self.join_small()
        ends = [extremes(piece.query) for piece in self._large]
        least, greatest = min(ends)[0], max(high for _, high in ends)
        self._grow(greatest + 1)
        first, step = least >> BLOCK_BITS << BLOCK_BITS, 1 << BLOCK_BITS
        step *= max(1, (greatest - first) // self._waiting * 8)  # few entries over many blocks go together
        for start in range(first, greatest + 1, step):
            if len((new := self._waiting_in(start, start + step)).query):
                self._replace(new, start)
        self._large, self._waiting = [], 0
        if self._end > 2 * self._live:
            live, self._columns = self._stored(np.arange(len(self._start))), self._nothing
            self._end = self._live = 0
            self._write(live, np.arange(len(self._start)))

    def _replace(self, new: Entries, start: int) -> None:
        local = new.query - start
        touched, local = distinct(local, int(local.max()) + 1)
        old = self._stored(touched + start)
        self._live -= len(old.query)
        self._write(self._ranked(joined([old, new._replace(query=local)]), 0), touched + start)

    def _write(self, ranked: Entries, numbers: Array) -> None:
        """Append the entries of some queries, which are numbered by their positions in `numbers`."""
        size, firsts = len(ranked.query), starts(ranked.query)
        columns = [grown(column, self._end + size) for column in self._columns[1:]]
        for column, values in zip(columns, ranked[1:], strict=True):
            column[self._end : self._end + size] = values
        self._columns = type(ranked)(self._nothing.query, *columns)
        query = numbers[ranked.query[firsts]]
        self._start[query], self._length[query] = firsts + self._end, np.diff(firsts, append=size)
        self._end, self._live = self._end + size, self._live + size

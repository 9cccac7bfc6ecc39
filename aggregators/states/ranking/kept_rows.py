"""The rows of each query that can still reach its top k."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, Generic

import numpy as np

from aggregators._util.arrays import Array
from aggregators._util.chunks import joined
from aggregators._util.grouping import grown, starts
from aggregators.states.dump_reader import DumpReader, require
from aggregators.states.ranking.measures import Rankings
from aggregators.states.ranking.top_rows import (
    Entries,
    Gains,
    Scored,
    best_gains,
    best_rows,
    contenders,
    numbered_locally,
    taken,
    top_gains,
)

_WHOLE, _REAL = np.zeros(0, np.int64), np.zeros(0)


class _BestEntries(Generic[Entries]):
    """Each query's entries, as `best` ranks and cuts them. The work is in proportion to what is new.

    New entries wait. Then the queries that they belong to are ranked again, and written after all others.
    """

    PIECE_COST = 32  # a waiting piece's own memory, in entries

    def __init__(self, nothing: Entries, best: Callable[[Entries], Entries]) -> None:
        self._columns: Entries = nothing
        self._best: Callable[[Entries], Entries] = best
        self._waiting: list[Entries] = []
        self._start = self._length = _WHOLE  # of each query's entries in the columns
        self._end = self._live = self._waiting_size = 0
        self._is_in_order = True  # whether the columns hold the queries in turn, and nothing else

    def add(self, entries: Entries, room: int) -> None:
        """Take over the arrays. About `room` entries may wait, however few are ranked."""
        if len(entries.query):
            self._waiting.append(entries)
            self._waiting_size += len(entries.query) + self.PIECE_COST
            if self._waiting_size > max(room, 2 * self._live):
                self._settle()

    def _settle(self) -> None:
        if not self._waiting:
            return
        new, self._waiting, self._waiting_size = joined(self._waiting), [], 0
        if self._live:
            touched, local = numbered_locally(new.query)
            touched = touched[(np.bincount(local) > 0) & (touched < len(self._start))]
            old = taken(self._columns, self._positions(touched)[1])
            new, self._live = joined([old, new]), self._live - len(old.query)
        with np.errstate(all="ignore"):
            self._write(self._best(new))
        if self._end > 2 * self._live:
            self._compact()

    def _write(self, ranked: Entries) -> None:
        size, firsts = len(ranked.query), starts(ranked.query)
        if self._live:
            self._is_in_order = False
            self._columns = type(ranked)(*(grown(column, self._end + size) for column in self._columns))
            for column, values in zip(self._columns, ranked, strict=True):
                column[self._end : self._end + size] = values
        else:
            self._columns, self._end, self._is_in_order = ranked, 0, True
        query = ranked.query[firsts]
        self._start, self._length = (grown(each, query[-1] + 1) for each in (self._start, self._length))
        self._start[query], self._length[query] = firsts + self._end, np.diff(firsts, append=size)
        self._end, self._live = self._end + size, self._live + size

    def _compact(self) -> None:
        entries, self._live = taken(self._columns, self._positions(np.arange(len(self._start)))[1]), 0
        self._write(entries)

    def _positions(self, queries: Array) -> tuple[Array, Array]:
        """Where these queries' entries are, each with its query's position in `queries`."""
        lengths = self._length.take(queries)
        owner = np.arange(len(queries)).repeat(lengths)
        shift = self._start.take(queries) - (lengths.cumsum() - lengths)
        return owner, np.arange(len(owner)) + shift.take(owner)

    def of(self, queries: Array | slice, count: int) -> Entries:
        """The ranked entries of some of `count` queries, which are numbered afresh from 0."""
        self._settle()
        if isinstance(queries, slice):
            if not self._is_in_order:
                self._compact()
            rows = slice(*self._columns.query.searchsorted([queries.start, queries.stop]))
            query, *others = (column[rows] for column in self._columns)
            return type(self._columns)(query - queries.start, *others)
        self._start, self._length = grown(self._start, count), grown(self._length, count)
        owner, positions = self._positions(queries)
        return type(self._columns)(owner, *(column.take(positions) for column in self._columns[1:]))


class KeptRows:
    """For `count` queries: the best `k` rows, the `k` highest gains, and how many are above 0."""

    SLACK = 1 << 13

    def __init__(self, k: int, worst_first: bool) -> None:
        self.k, self.worst_first, self.count = k, worst_first, 0
        self._relevant = _WHOLE
        best = partial(best_rows, k=k, worst_first=worst_first)
        self._scored = _BestEntries(Scored(_WHOLE, _REAL, _REAL, _WHOLE), best)
        self._gains = _BestEntries(Gains(_WHOLE, _REAL), partial(best_gains, k=k))

    def _keep(self, scored: Scored, gains: Gains) -> None:
        # Ranking pays only once it drops rows, which short queries never have to spare.
        room = self.SLACK + 2 * min(self.k, 32) * self.count
        self._scored.add(scored, room)
        self._gains.add(gains, room)

    def grow(self, count: int) -> None:
        self.count, self._relevant = count, grown(self._relevant, count)

    def add(self, query: Array, scores: Array, gains: Array) -> None:
        """Count rows of queries below `count`. A row that is scored -inf was not retrieved."""
        gains = gains.astype(np.float64, copy=False)
        numbers, local = numbered_locally(query)
        if len(query) > 2 * self.k * len(numbers):
            top, relevant = top_gains(local, len(numbers), gains, self.k)
            best = Gains(numbers.take(top.query), top.gain)
            self._relevant[numbers] += relevant
            rows = contenders(local, len(numbers), scores, self.k)
            query, scores, gains = query.take(rows), scores.take(rows), gains.take(rows)
        else:
            best = taken(Gains(query, gains), np.flatnonzero(gains > 0))
            np.add.at(self._relevant, best.query, 1)
        scored = Scored(query.copy(), scores.astype(np.float64), gains.copy(), np.ones(len(query), np.int64))
        if scores.min() == -math.inf:
            scored = taken(scored, np.flatnonzero(scores > -math.inf))
        self._keep(scored, best)

    def merge(self, other: KeptRows, source: Array, target: Array) -> None:
        """Add each `source` query of the other to its `target`."""
        np.add.at(self._relevant, target, other._relevant[source])
        scored, gains = other._scored.of(source, other.count), other._gains.of(source, other.count)
        self._keep(scored._replace(query=target[scored.query]), gains._replace(query=target[gains.query]))

    def rankings(self, queries: Array | slice) -> Rankings:
        scored, gains = self._scored.of(queries, self.count), self._gains.of(queries, self.count)
        return Rankings(scored, gains, self._relevant[queries], self.k, self.worst_first)

    def in_blocks(self, queries: Array | None, size: int) -> Iterator[tuple[int, Rankings]]:
        """The rankings of `size` queries at a time, which fit the processor's cache; each with its start."""
        for start in range(0, self.count if queries is None else len(queries), size):
            block = slice(start, min(start + size, self.count))
            yield start, self.rankings(block if queries is None else queries[block])

    def dump(self) -> dict[str, Any]:
        return {
            "k": self.k,
            "relevant": self._relevant[: self.count].copy(),
            "scored": self._scored.of(slice(0, self.count), self.count)._asdict(),
            "gains": self._gains.of(slice(0, self.count), self.count)._asdict(),
        }

    def restore(self, saved: DumpReader, count: int) -> None:
        require(saved.count("k") >= self.k, "too few rows of each query were kept")
        self.count, self._relevant = count, saved.array("relevant", "i", (count,), 0).copy()
        part = saved.part("scored")
        query = part.array("query", "i", low=0, high=count - 1)
        score, gain = (part.array(name, "d", query.shape, -math.inf) for name in ("score", "gain"))
        rows = part.array("rows", "i", query.shape, 1, 1 if self.worst_first else 2**40)
        part = saved.part("gains")
        owner = part.array("query", "i", low=0, high=count - 1)
        gains = Gains(owner, part.array("gain", "d", owner.shape, math.ulp(0)))
        self._keep(Scored(query, score, gain, rows), gains)

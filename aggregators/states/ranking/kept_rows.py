"""The rows of each query that can still reach its top k."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from aggregators._util.arrays import Array, extremes
from aggregators._util.grouping import grown
from aggregators._util.threads import map_in_threads
from aggregators.states.dump_reader import DumpReader
from aggregators.states.ranking.best_entries import BLOCK_BITS, BestEntries, by_block
from aggregators.states.ranking.measures import Measure, Rankings, measured
from aggregators.states.ranking.top_rows import (
    Gains,
    Scored,
    best_gains,
    best_rows,
    contenders,
    taken,
    top_gains,
)

_BLOCKS_AT_ONCE = 16
_WHOLE, _REAL = np.zeros(0, np.int64), np.zeros(0)


class KeptRows:
    """For `count` queries: the best `k` rows, the `k` highest gains, and how many are above 0."""

    SLACK = 1 << 13

    def __init__(self, k: int, worst_first: bool) -> None:
        self.k, self.worst_first, self.count = k, worst_first, 0
        self.known_depth = k  # less if a file, from before a report gained a member, kept fewer rows
        self._relevant = _WHOLE
        best = partial(best_rows, k=k, worst_first=worst_first)
        self._scored = BestEntries(Scored(_WHOLE, _REAL, _REAL, _WHOLE), k, best)
        self._gains = BestEntries(Gains(_WHOLE, _REAL), k, partial(best_gains, k=k))

    def _keep(self, scored: Scored, gains: Gains) -> None:
        # Ranking pays only once it drops rows, which short queries never have to spare.
        room = self.SLACK + 2 * min(self.k, 32) * self.count
        self._scored.add(scored, room)
        self._gains.add(gains, room)

    def grow(self, count: int) -> None:
        self.count, self._relevant = count, grown(self._relevant, count)

    def add(self, query: Array, scores: Array, gains: Array) -> None:
        """Count rows of queries below `count`. A row that is scored -inf was not retrieved."""
        least, greatest = extremes(query)
        count = greatest + 1 - least
        if len(query) > 1.5 * self.k * count:  # long queries, most of whose rows can go at once
            local = query - least
            top, relevant = top_gains(local, count, gains, self.k)
            self._relevant[least : least + count] += relevant
            scored = _single_rows(query, scores, gains, contenders(local, count, scores, self.k))
            best = Gains(top.query + least, top.gain)
        else:
            scored = _single_rows(query, scores, gains, by_block(query))
            best = taken(Gains(scored.query, scored.gain), np.flatnonzero(scored.gain > 0))
            np.add.at(self._relevant, best.query, 1)
        if scored.score.min() == -math.inf:
            scored = taken(scored, np.flatnonzero(scored.score > -math.inf))
        self._keep(scored, best)

    def merge(self, other: KeptRows, source: Array, target: Array) -> None:
        """Add each `source` query of the other to its `target`."""
        np.add.at(self._relevant, target, other._relevant[source])
        self.known_depth = min(self.known_depth, other.known_depth)
        scored, gains = other._scored.of(source), other._gains.of(source)
        self._keep(scored._replace(query=target[scored.query]), gains._replace(query=target[gains.query]))

    def abandon(self, queries: Array) -> None:
        """The flagged queries will not be read again."""
        self._scored.drop_waiting(~queries)
        self._gains.drop_waiting(~queries)

    def rankings(self, queries: Array) -> Rankings:
        scored, gains = self._scored.of(queries), self._gains.of(queries)
        return Rankings(scored, gains, self._relevant[queries], self.k, self.worst_first)

    def values(self, measures: Sequence[Measure]) -> Iterator[tuple[slice, Array]]:
        """Of all queries, a range at a time. It keeps no ranking, which is quickest for a single read."""

        def measure(block: slice) -> Array:
            ends = block.start, block.stop
            scored, gains = self._scored.of_block(*ends), self._gains.of_block(*ends)
            rankings = Rankings(scored, gains, self._relevant[block], self.k, self.worst_first)
            return measured(rankings, measures)

        self._scored.join_small()
        self._gains.join_small()
        size = 1 << BLOCK_BITS
        blocks = [slice(start, min(start + size, self.count)) for start in range(0, self.count, size)]
        for first in range(0, len(blocks), _BLOCKS_AT_ONCE):
            some = blocks[first : first + _BLOCKS_AT_ONCE]
            yield from zip(some, map_in_threads(measure, some), strict=True)

    def dump(self) -> dict[str, Any]:
        return {
            "k": self.known_depth,
            "relevant": self._relevant[: self.count].copy(),
            "scored": self._scored.of(np.arange(self.count))._asdict(),
            "gains": self._gains.of(np.arange(self.count))._asdict(),
        }

    def restore(self, saved: DumpReader, count: int) -> None:
        self.known_depth = min(self.k, saved.count("k"))
        self.count, self._relevant = count, saved.array("relevant", "i", (count,), 0).copy()
        part = saved.part("scored")
        query = part.array("query", "i", low=0, high=count - 1)
        score, gain = (part.array(name, "d", query.shape, -math.inf) for name in ("score", "gain"))
        rows = part.array("rows", "i", query.shape, 1, 1 if self.worst_first else 2**40)
        part = saved.part("gains")
        owner = part.array("query", "i", low=0, high=count - 1)
        gains = Gains(owner, part.array("gain", "d", owner.shape, math.ulp(0)))
        self._keep(Scored(query, score, gain, rows), gains)


def _single_rows(query: Array, scores: Array, gains: Array, rows: Array | None) -> Scored:
    """A copy of some rows (None: all), in the narrowest types that hold them, since they may wait long."""
    query, scores, gains = (
        each.copy() if rows is None else each.take(rows) for each in (query, scores, gains)
    )
    narrow = gains.astype(np.float32)
    ones = np.broadcast_to(np.int64(1), len(query))
    return Scored(query.astype(np.int32), scores, narrow if (narrow == gains).all() else gains, ones)

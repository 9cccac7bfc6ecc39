"""The best rows of each query: the state behind ranking metrics."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np

from aggregators._util.arrays import Array
from aggregators._util.chunks import ChunkBuffer
from aggregators._util.errors import InputError
from aggregators._util.grouping import grown, spans, totals
from aggregators.states.base import UNLIMITED, Guarded, Moves, Transaction
from aggregators.states.dump_reader import DumpReader
from aggregators.states.keys.codebook import KeyIndex
from aggregators.states.ranking.tie_groups import (
    Gains,
    TieGroups,
    best_gains,
    best_tiers,
    contenders,
    places,
    top_gains,
)
from aggregators.states.rows import Rows
from aggregators.states.sums import Sums


class Ranking(NamedTuple):
    """The top places of many queries, flat: an entry for each query and position from 0.

    Tied rows share a tier, and each of its places has the tier's mean gain and share of relevant rows.
    """

    queries: int
    query: Array
    position: Array
    gain: Array
    relevance: Array
    tier_start: Array
    tier_size: Array

    def total(self, values: Array, k: int) -> Array:
        """For each query, the sum of the values at its first k places."""
        return totals(self.query, values * (self.position < k), self.queries)


class Results(NamedTuple):
    """What a measure sees: the ranking, the best possible one, and each query's number of relevant rows."""

    actual: Ranking
    ideal: Ranking
    relevant: Array


class Measure(NamedTuple):
    """A value for each query, `function(results, k, *arguments)`; NaN leaves a query out."""

    function: Callable[..., Array]
    k: int
    arguments: tuple[Any, ...] = ()


class _OpenQueries:
    """Numbered queries that may get more rows. Only what can still reach the top k is kept."""

    def __init__(self, k: int, worst_first: bool) -> None:
        self.k, self.count = k, 0
        whole, real = np.zeros(0, np.int64), np.zeros(0)
        self.weight, self.relevant = real, whole
        self.tiers = ChunkBuffer(
            TieGroups(whole, real, whole, real, whole),
            partial(best_tiers, k=k, worst_first=worst_first),
            growth=3,
        )
        self.gains = ChunkBuffer(Gains(whole, real), partial(best_gains, k=k), growth=3)

    def clash(self, query: Array, weights: Array) -> int | None:
        """The first of these rows whose weight differs from that of an earlier row of its query."""
        _, firsts, inverse = np.unique(query, return_index=True, return_inverse=True)
        expected, known = weights[firsts][inverse], query < self.count
        expected[known] = self.weight[query[known]]
        return int(differs.argmax()) if (differs := expected != weights).any() else None

    def _open(self, query: Array, weights: Array | None) -> None:
        old, self.count = self.count, max(self.count, int(query.max(initial=-1)) + 1)
        self.weight, self.relevant = grown(self.weight, self.count), grown(self.relevant, self.count)
        self.weight[old : self.count] = 1
        if weights is not None:
            self.weight[query] = weights

    def add(self, query: Array, scores: Array, gains: Array, weights: Array | None) -> None:
        self._open(query, weights)
        best, numbers, relevant = top_gains(query, gains, self.k)
        self.gains.add(best)
        self.relevant[numbers] += relevant
        top = contenders(query, scores, self.k)
        gains, ones = gains[top], np.ones(len(top), np.int64)
        self.tiers.add(TieGroups(query[top], scores[top], ones, gains, ones * (gains > 0)))

    def merge(self, other: _OpenQueries, moves: Moves, weights: Array) -> None:
        self._open(moves.target, weights)
        np.add.at(self.relevant, moves.target, other.relevant[moves.source])
        piles: list[tuple[ChunkBuffer[Any], Any]] = [
            (self.tiers, other.tiers.whole()),
            (self.gains, other.gains.whole()),
        ]
        for pile, theirs in piles:
            entries, query, _ = moves.of_entries(theirs.query)
            pile.add(type(theirs)(query, *(column[entries] for column in theirs[1:])))

    def results(self) -> Results:
        tiers, gains = self.tiers.whole(), self.gains.whole()
        start = places(tiers.query, tiers.rows)
        tier, offset = spans(np.minimum(tiers.rows, self.k - start))
        start, size = start[tier], tiers.rows[tier]
        shares = tiers.gain[tier] / size, tiers.relevant[tier] / size
        actual = Ranking(self.count, tiers.query[tier], start + offset, *shares, start, size)
        position, ones = places(gains.query), np.ones(len(gains.query), np.int64)
        ideal = Ranking(self.count, gains.query, position, gains.gain, ones, position, ones)
        return Results(actual, ideal, self.relevant[: self.count])

    def dump(self) -> dict[str, Any]:
        per_query = {
            "weight": self.weight[: self.count].copy(),
            "relevant": self.relevant[: self.count].copy(),
        }
        return per_query | {"tiers": self.tiers.whole()._asdict(), "gains": self.gains.whole()._asdict()}

    def restore(self, saved: DumpReader, count: int) -> None:
        self.count, self.weight = count, saved.array("weight", "d", (count,), 0).copy()
        self.relevant = saved.array("relevant", "i", (count,), 0).copy()
        part = saved.part("tiers")
        query = part.array("query", "i", low=0, high=count - 1)
        score, gain = (part.array(name, "d", query.shape, -math.inf) for name in ("score", "gain"))
        rows, relevant = (
            part.array("rows", "i", query.shape, 1, 2**40),
            part.array("relevant", "i", query.shape, 0),
        )
        self.tiers.add(TieGroups(query, score, rows, gain, relevant))
        part = saved.part("gains")
        query = part.array("query", "i", low=0, high=count - 1)
        self.gains.add(Gains(query, part.array("gain", "d", query.shape, 0)))


_ONE_WEIGHT = "a weight belongs to the query, so give all rows of a query the same one"


@dataclass(eq=False)
class Queries(Guarded):
    """The mean over queries of each of `measures`.

    Rows name their query in the column `query`; without it, each row of a matrix is a query. Queries
    known to be `whole` are measured at once, and only the sums remain.
    """

    gains: int
    scores: int
    weights: int
    query: int | None
    whole: bool
    worst_first: bool
    measures: tuple[Measure, ...]

    resamples = True

    @property
    def weight_column(self) -> int:
        return self.weights

    @property
    def query_column(self) -> int | None:
        return self.query

    @property
    def fades(self) -> bool:
        return self.whole

    @property
    def fixed_size(self) -> bool:
        return self.whole

    def __post_init__(self) -> None:
        self._index, self._open = KeyIndex(1), self._new_queries()
        self._sums = [Sums(0, 0) for _ in self.measures]
        self._measured: list[Sums] | None = None
        self._weighted = False

    def key(self) -> tuple[Any, ...]:
        return type(self), self.gains, self.scores, self.weights, self.query, self.whole, self.worst_first

    def include(self, twin: Self) -> None:
        self.measures = tuple(dict.fromkeys(self.measures + twin.measures))

    def _new_queries(self) -> _OpenQueries:
        return _OpenQueries(max(measure.k for measure in self.measures), self.worst_first)

    def resize(self, slots: int) -> None:
        self.slots, self._measured = slots, None
        for sums in self._sums:
            sums.resize(slots)

    def room(self, weighted: bool) -> int:
        if self.query is None:
            return UNLIMITED
        return 0 if self.whole or weighted or self._weighted else UNLIMITED

    def sums(self, measure: Measure) -> Sums:
        """The sums of one measure over all queries."""
        if not self.whole and self._measured is None:
            self._measured = [sums.empty() for sums in self._sums]
            self._measure(self._open, self._index.decode()[0], self._measured)
        return (self._measured or self._sums)[self.measures.index(measure)]

    def _measure(self, queries: _OpenQueries, slots: Array, into: list[Sums]) -> None:
        results, weight = queries.results(), queries.weight[: queries.count]
        for (function, k, arguments), sums in zip(self.measures, into, strict=True):
            values = function(results, k, *arguments)
            counted = np.flatnonzero((weight > 0) & (values == values))
            sums.resize(self.slots)
            sums.count(slots[counted] if self.slots != 1 else None, values[counted], weight[counted])

    def add(self, rows: Rows, transaction: Transaction) -> None:
        weights = rows.get(self.weights)
        index, queries = (KeyIndex(1), self._new_queries()) if self.whole else (self._index, self._open)
        query = np.arange(rows.size)
        if self.query is not None:
            query = index.encode(rows.slots, [rows[self.query]], transaction)
        if weights is not None or rows.factor is not None or self._weighted:
            weights = np.ones(rows.size) if weights is None else weights.astype(np.float64)
            scaled = weights if rows.factor is None else weights * rows.factor
            if (row := queries.clash(query, weights if self.whole else scaled)) is not None:
                raise InputError(
                    f"this differs from the query's earlier weight; {_ONE_WEIGHT}", row, "sample_weight"
                )
            weights = scaled
            if self.whole and rows.factor is not None:  # under decay, a query is as old as its newest row
                newest = np.zeros(rows.size)
                np.maximum.at(newest, query, scaled)
                weights = newest[query]
        transaction.later(self._add, rows, queries, query, weights)

    def _add(self, rows: Rows, queries: _OpenQueries, query: Array, weights: Array | None) -> None:
        scores, gains = (
            rows[column].astype(np.float64, copy=False).ravel() for column in (self.scores, self.gains)
        )
        if (width := len(scores) // rows.size) > 1:
            queries.add(
                query.repeat(width), scores, gains, None if weights is None else weights.repeat(width)
            )
        else:
            queries.add(query, scores, gains, weights)
        if self.whole:
            slots = np.zeros(queries.count, np.intp)
            if rows.slots is not None:
                slots[query] = rows.slots
            self._measure(queries, slots, self._sums)
        else:
            self._measured = None
            self._weighted |= weights is not None and bool((weights != 1).any())

    def merge(self, other: Self, moves: Moves, transaction: Transaction) -> None:
        if self.whole:
            for ours, theirs in zip(self._sums, other._sums, strict=True):
                transaction.later(ours.merge, theirs, moves)
            return
        slots, (ids,) = other._index.decode()
        source, target, factor = moves.of_entries(slots)
        query = self._index.encode(target, [ids[source]], transaction)
        weights = other._open.weight[source] * (1 if factor is None else factor)
        if (self._weighted or other._weighted) and (row := self._open.clash(query, weights)) is not None:
            raise ValueError(f"query {ids.item(source[row])!r} has two different weights; {_ONE_WEIGHT}")
        transaction.later(self._merge, other, Moves(source, query), weights)

    def _merge(self, other: Self, moves: Moves, weights: Array) -> None:
        self._open.merge(other._open, moves, weights)
        self._measured = None
        self._weighted |= bool((weights != 1).any())

    def dump(self) -> dict[str, Any]:
        if self.whole:
            return {"measures": [sums.dump() for sums in self._sums]}
        return {"ids": self._index.dump(), "queries": self._open.dump()}

    def restore(self, saved: DumpReader) -> None:
        if self.whole:
            for sums, part in zip(self._sums, saved.parts("measures", len(self._sums)), strict=True):
                sums.slots = self.slots
                sums.restore(part)
            return
        self._index.restore(saved.part("ids"), self.slots)
        self._open.restore(saved.part("queries"), len(self._index))
        self._weighted = bool((self._open.weight != 1).any())

"""What a ranking metric sees of its queries, and how it names the value that it wants of each."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import numpy as np

from aggregators._util.arrays import Array
from aggregators._util.chunks import joined
from aggregators._util.grouping import spans, starts, totals
from aggregators.states.ranking.top_rows import Gains, Scored, is_tied, places, taken

ALL_ROWS = 2**62  # as k

T = TypeVar("T")


class Places(NamedTuple):
    """The places, from 0, that may hold a row with a gain. Those of all queries are listed together.

    Over all orders of tied rows, a place has a mean `gain` from relevant rows, a mean `penalty` from rows of
    negative gain, and a chance to hold a relevant row.
    """

    query: Array
    position: Array
    gain: Array
    penalty: Array
    relevance: Array
    tie_start: Array
    tie_size: Array


class Rankings:
    """The top `k` of some queries, numbered from 0; and each query's number of relevant rows."""

    def __init__(self, ranked: Scored, ideal: Gains, relevant: Array, k: int, worst_first: bool) -> None:
        self.ideal, self.relevant = ideal, relevant
        self._ranked, self._k, self._worst_first = ranked, k, worst_first
        self._shared: dict[Any, Any] = {}

    @cached_property
    def retrieved(self) -> Array:
        """How many rows each query retrieved, if `k` is ALL_ROWS."""
        return totals(self._ranked.query, self._ranked.rows, len(self.relevant))

    @cached_property
    def actual(self) -> Places:
        """In no particular order."""
        ranked = self._ranked
        position = places(ranked.query, None if ranked.rows.max(initial=1) == 1 else ranked.rows)
        tied = np.zeros(len(position), bool) if self._worst_first else is_tied(ranked)
        alone = np.flatnonzero((ranked.gain != 0) & ~tied)
        query, gain, at = ranked.query.take(alone), ranked.gain.take(alone), position.take(alone)
        positive = np.maximum(gain, 0)
        single = Places(query, at, positive, gain - positive, gain > 0, at, np.ones(len(at), np.int8))
        if not len(rest := np.flatnonzero(tied)):
            return single
        return joined([single, _shared_places(taken(ranked, rest), position[rest], self._k)])

    def total(self, query: Array, position: Array, values: Array, k: int) -> Array:
        """For each query, the sum of the values at its first k places."""
        if position.max(initial=0) >= k:
            values = values * (position < k)
        return totals(query, values, len(self.relevant))

    def shared(self, function: Callable[..., T], *arguments: Any) -> T:
        """`function(self, *arguments)`, computed once for all the measures that need it."""
        if (function, arguments) not in self._shared:
            self._shared[function, arguments] = function(self, *arguments)
        result: T = self._shared[function, arguments]
        return result


def _shared_places(tied: Scored, position: Array, k: int) -> Places:
    """Each tie group's places in the top k, with the group's means."""
    firsts = starts(tied.query, tied.score)
    per_row = 1, tied.gain.clip(0), tied.gain.clip(None, 0), tied.gain > 0
    size, gain, penalty, relevant = (np.add.reduceat(tied.rows * each, firsts) for each in per_row)
    start = position[firsts]
    group, offset = spans(np.minimum(size, k - start).clip(0) * ((gain != 0) | (penalty != 0)))
    groups = Places(tied.query[firsts], start, gain / size, penalty / size, relevant / size, start, size)
    return Places(*(column[group] for column in groups))._replace(position=start[group] + offset)


class Measure(NamedTuple):
    """A value for each query, `function(rankings, k, *arguments)`; NaN leaves a query out."""

    name: str
    function: Callable[..., Array]
    k: int
    arguments: tuple[Any, ...] = ()
    skips_empty: bool = False  # whether a query with nothing relevant is left out
    reads_gains: bool = False  # and not only whether they are above 0

    @property
    def saved_name(self) -> str:
        """Such as "ndcg@10", "dcg 2.0" or "recall@5 skip"."""
        name = self.name if self.k == ALL_ROWS else f"{self.name}@{self.k}"
        return " ".join([name, *map(str, self.arguments), *["skip"] * self.skips_empty])


def measured(rankings: Rankings, measures: Sequence[Measure]) -> Array:
    """A row of values for each measure, with a column for each query."""
    values = np.empty((len(measures), len(rankings.relevant)))
    with np.errstate(all="ignore"):
        for row, measure in zip(values, measures, strict=True):
            row[:] = measure.function(rankings, measure.k, *measure.arguments)
            if measure.skips_empty:
                row[rankings.relevant == 0] = np.nan
    return values

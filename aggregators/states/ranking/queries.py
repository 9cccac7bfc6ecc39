"""Queries whose rows may come in any batch, on any worker."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from aggregators._util.arrays import Array
from aggregators._util.errors import InputError
from aggregators._util.grouping import grown
from aggregators.states.base import UNLIMITED, Moves, Transaction
from aggregators.states.dump_reader import DumpReader
from aggregators.states.keys.codebook import KeyIndex
from aggregators.states.ranking.means import QueryMeans, RevisedSums, count_queries, new_sums
from aggregators.states.ranking.measures import Measure, measured
from aggregators.states.rows import BLOCK_ROWS, Rows
from aggregators.states.sums import Sums

_ONE_WEIGHT = "a weight belongs to the query, so give all rows of a query the same one"


@dataclass(eq=False)
class Queries(QueryMeans):
    """Rows name their query in the column `query`. Each (slot, id) has a number, and keeps its best rows.

    A query's weight is the one that its rows share, times the greatest factor by which any of them decayed.
    """

    query: int
    recurring: bool

    fades = fixed_size = False

    @property
    def query_column(self) -> int:
        return self.query

    @property
    def queries_recur(self) -> bool:
        return self.recurring

    def __post_init__(self) -> None:
        super().__post_init__()
        self._forget_queries()

    def _forget_queries(self) -> None:
        self._index, self._kept = KeyIndex(1), self._no_rows()
        self._slot, self._weight, self._factor = np.zeros(0, np.int64), np.zeros(0), np.zeros(0)
        self._is_weighted = False
        self._read: Sums | None = None  # the last read's sums, until there is a change
        self._revised: RevisedSums | None = None  # only from the second read on, as it costs memory
        self._was_read = False

    def key(self) -> tuple[Any, ...]:
        return self.query, *super().key()

    def include(self, twin: Self) -> None:
        super().include(twin)
        self.recurring &= twin.recurring

    def resize(self, slots: int) -> None:
        super().resize(slots)
        self._read = None

    def room(self, weighted: bool) -> int:
        return 0 if weighted or self._is_weighted else UNLIMITED

    def sums(self, measure: Measure) -> Sums:
        sums = super().sums(measure)
        if measure.k > self._kept.known_depth:
            sums.sums[:] = np.nan
        return sums

    def _all_sums(self) -> Sums:
        if self._read is None:
            self._read = self._open_sums()
        return self._read

    def _open_sums(self) -> Sums:
        count = self._kept.count
        if not self._was_read:
            self._was_read, sums = True, new_sums(len(self.measures), self.slots)
            self._count(sums, None)
            return sums
        revised = self._revised = self._revised or RevisedSums(len(self.measures))
        revised.sums.resize(self.slots)
        queries = revised.outdated(count)
        values = measured(self._kept.rankings(queries), self.measures)
        revised.revise(queries, values, self._weight[queries] * self._factor[queries], self._slot[:count])
        return revised.sums

    def _count(self, sums: Sums, chosen: Array | None) -> None:
        """Measure the queries, and add the values of those that are `chosen` (None: all) to `sums`."""
        for block, values in self._kept.values(self.measures):
            weights = self._weight[block] * self._factor[block] * (1 if chosen is None else chosen[block])
            count_queries(sums, self._slot[block], values, None if (weights == 1).all() else weights)

    def add(self, rows: Rows, transaction: Transaction) -> None:
        query = self._index.encode(rows.slots, [rows[self.query]], transaction)
        self._admit(rows, query, transaction)
        weights = rows.get(self.weights)
        if weights is not None or self._is_weighted:
            weights = np.ones(rows.size) if weights is None else weights.astype(np.float64)
            if (row := self._other_weight(query, weights)) is not None:
                problem = f"this differs from the query's earlier weight; {_ONE_WEIGHT}"
                raise InputError(problem, row, "sample_weight")
        transaction.later(self._add, rows, query, weights)

    def _admit(self, rows: Rows, query: Array, transaction: Transaction) -> None:
        """Refuse rows of queries that take no more."""

    def _other_weight(self, query: Array, weights: Array) -> int | None:
        """The first of these rows whose weight differs from that of an earlier row of its query."""
        self._weight = grown(self._weight, len(self._index))
        new = np.flatnonzero(query >= self._kept.count)[::-1]
        self._weight[query[new]] = weights[new]  # beyond the queries that count, so it needs no undoing
        return int(differs.argmax()) if (differs := self._weight[query] != weights).any() else None

    def _open(self, query: Array, slots: Array | None, weights: Array | None, factor: Array | None) -> None:
        """Note that these queries get rows. The index has numbered any new ones."""
        old, count = self._kept.count, len(self._index)
        self._kept.grow(count)
        self._slot, self._weight = grown(self._slot, count), grown(self._weight, count)
        self._factor, self._read = grown(self._factor, count), None
        if slots is not None:
            self._slot[query] = slots
        if weights is None:
            self._weight[old:count] = 1
        else:
            self._weight[query] = weights
            self._is_weighted |= bool((weights != 1).any())
        if factor is None:
            self._factor[old:count] = 1
        else:
            np.maximum.at(self._factor, query, factor)
        if self._revised:
            self._revised.outdate(query, count)

    def _add(self, rows: Rows, query: Array, weights: Array | None) -> None:
        self._open(query, rows.slots, weights, rows.factor)
        scores, gains = rows[self.scores], rows[self.gains]
        for start in range(0, rows.size, BLOCK_ROWS):
            self._kept.add(*(column[start : start + BLOCK_ROWS] for column in (query, scores, gains)))

    def merge(self, other: Self, moves: Moves, transaction: Transaction) -> None:
        self._join(other, moves.of_entries(other._slot[: other._kept.count]), transaction)

    def _join(self, other: Self, queries: Moves, transaction: Transaction) -> Array:
        """Add the other's `source` queries to our `target` slots. Returns their numbers here."""
        source, slots, factor = queries
        ids = other._ids()[source]
        query, weights = self._index.encode(slots, [ids], transaction), other._weight[source]
        if (self._is_weighted or other._is_weighted) and (
            row := self._other_weight(query, weights)
        ) is not None:
            raise ValueError(f"query {ids.item(row)!r} has two different weights; {_ONE_WEIGHT}")
        factor = other._factor[source] * (1 if factor is None else factor)
        transaction.later(self._open, query, slots, weights, factor)
        transaction.later(self._kept.merge, other._kept, source, query)
        return query

    def _ids(self) -> Array:
        return self._index.decode()[1][0]

    def dump(self) -> dict[str, Any]:
        count = self._kept.count
        weights = {"weight": self._weight[:count].copy(), "factor": self._factor[:count].copy()}
        return {"ids": self._index.dump(), "rows": self._kept.dump()} | weights

    def restore(self, saved: DumpReader) -> None:
        self._index.restore(saved.part("ids"), self.slots)
        count = len(self._index)
        weights, factor = (saved.array(name, "d", (count,), 0) for name in ("weight", "factor"))
        self._open(np.arange(count), self._index.decode()[0], weights, factor)
        self._kept.restore(saved.part("rows"), count)

"""Sums over queries, from which come the means of all the measures that share a state."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from aggregators._util.arrays import Array
from aggregators._util.grouping import grown
from aggregators.states.base import Guarded, Moves, State, Transaction
from aggregators.states.dump_reader import DumpReader
from aggregators.states.ranking.kept_rows import KeptRows
from aggregators.states.ranking.measures import Measure
from aggregators.states.rows import Rows
from aggregators.states.sums import Sums


def new_sums(measures: int, slots: int) -> Sums:
    sums = Sums(0, 0, measures)
    sums.resize(slots)
    return sums


def count_queries(sums: Sums, slots: Array | None, values: Array, weights: Array | None) -> None:
    """Add a row of values for each measure. A value of NaN, or a weight of 0, leaves a query out."""
    for at, row in enumerate(values):
        cells = None if slots is None or sums.slots == 1 else slots * sums.width + at
        counted = row == row if weights is None else (row == row) & (weights > 0)
        if counted.all():
            sums.count(cells, row, weights, at)
        else:
            cells, kept = (None if each is None else each[counted] for each in (cells, weights))
            sums.count(cells, row[counted], kept, at)


@dataclass(eq=False)
class QueryMeans(Guarded):
    """The mean over queries of each of `measures`, where each row of two matrices is a query.

    `labels` numbers the source of the gains, if it is above 0 just where they are.
    """

    gains: int
    labels: int | None
    scores: int
    weights: int
    worst_first: bool
    measures: tuple[Measure, ...]

    fades = resamples = fixed_size = True

    def __post_init__(self) -> None:
        self._sums = new_sums(len(self.measures), 0)

    def key(self) -> tuple[Any, ...]:
        return type(self), self.labels, self.scores, self.weights, self.worst_first, self.gains

    def covers(self, other: State) -> bool:
        # A report's recall, MRR and MAP read its DCG's state, whatever the gains, so saved rows serve them.
        if isinstance(other, QueryMeans) and other.may_be_missing and not other._reads_gains():
            return other.key()[:-1] == self.key()[:-1]
        return super().covers(other)

    def _reads_gains(self) -> bool:
        return any(measure.reads_gains for measure in self.measures)

    def include(self, twin: Self) -> None:
        self.measures = tuple(dict.fromkeys(self.measures + twin.measures))

    def resize(self, slots: int) -> None:
        self.slots = slots
        self._sums.resize(slots)

    def _all_sums(self) -> Sums:
        """Of all queries so far, with a column for each measure."""
        return self._sums

    def sums(self, measure: Measure) -> Sums:
        """The sums of one measure over all queries."""
        sums = new_sums(1, self.slots)
        sums.sums[:, :, 0] = self._all_sums().sums[:, :, self.measures.index(measure)]
        return sums

    def _no_rows(self) -> KeptRows:
        return KeptRows(max(measure.k for measure in self.measures), self.worst_first)

    def add(self, rows: Rows, transaction: Transaction) -> None:
        transaction.later(self._add_matrices, rows)

    def _add_matrices(self, rows: Rows) -> None:
        for block in rows.blocks():
            block, weights = block.weighted(self.weights)
            if block.size:
                kept, scores = self._no_rows(), block[self.scores]
                kept.grow(block.size)
                kept.add(
                    np.arange(block.size).repeat(scores.shape[1]), scores.ravel(), block[self.gains].ravel()
                )
                values = np.concatenate([values for _, values in kept.values(self.measures)], axis=1)
                count_queries(self._sums, block.slots, values, weights)

    def merge(self, other: Self, moves: Moves, transaction: Transaction) -> None:
        transaction.later(self._sums.merge, other._sums, moves)

    def resampler(self, outer: Array, slots: int) -> Callable[[Array], State]:
        """Each query lies in one part, so it is measured once, and only its values are resampled."""
        resample_sums = self._all_sums().resampler(outer, slots)

        def resample(counts: Array) -> State:
            columns = self.gains, self.labels, self.scores, self.weights
            replicates = QueryMeans(*columns, self.worst_first, self.measures)
            replicates.slots, replicates._sums = len(counts) * slots, resample_sums(counts)
            return replicates

        return resample

    def dump(self) -> dict[str, Any]:
        return {"measures": [measure.saved_name for measure in self.measures], "sums": self._sums.sums.copy()}

    def restore(self, saved: DumpReader) -> None:
        """A measure that a report has gained since is NaN in each slot that has counted a query."""
        names = saved.labels("measures")
        sums = saved.array("sums", "d", (5, self.slots, len(names)))
        unknown = np.where(sums[0].any(axis=1), np.nan, 0)
        self._sums.resize(self.slots)
        for at, measure in enumerate(self.measures):
            name = measure.saved_name
            self._sums.sums[:, :, at] = sums[:, :, names.index(name)] if name in names else unknown


class RevisedSums:
    """The sums of queries whose values may yet change. A read measures only those that have new rows."""

    def __init__(self, measures: int) -> None:
        self.sums = new_sums(measures, 0)
        self._values, self._weights = np.zeros((measures, 0)), np.zeros(0)  # what the sums hold of each query
        self._is_counted = np.zeros(0, bool)
        self._subtracted = np.zeros((5, measures, 0))

    def outdate(self, queries: Array, count: int) -> None:
        self._is_counted = grown(self._is_counted, count)
        self._is_counted[queries] = False

    def outdated(self, count: int) -> Array:
        return np.flatnonzero(~grown(self._is_counted, count)[:count])

    def revise(self, queries: Array, values: Array, weights: Array, slot_of: Array) -> None:
        """Replace some queries' values and weights. `slot_of` has the slot of every query."""
        count, sums = len(slot_of), self.sums
        self._values, self._weights = grown(self._values, count), grown(self._weights, count)
        self._is_counted, self._subtracted = (
            grown(self._is_counted, count),
            grown(self._subtracted, sums.slots),
        )
        old = new_sums(sums.width, sums.slots)
        self._count(old, queries[self._weights[queries] > 0], slot_of)
        self._values[:, queries], self._weights[queries], self._is_counted[queries] = values, weights, True
        self._count(sums, queries, slot_of)
        sums.sums[:] -= old.sums
        # Where far more has been subtracted than is left, rounding would show: add those slots up afresh.
        subtracted = self._subtracted[:, :, : sums.slots].transpose(0, 2, 1)
        subtracted += np.abs(old.sums)
        doubtful = ~np.asarray((subtracted <= 64 * np.abs(sums.sums)).all(axis=(0, 2)))
        if doubtful.any():
            sums.sums[:, doubtful] = subtracted[:, doubtful] = 0
            self._count(sums, np.flatnonzero(doubtful[slot_of]), slot_of)

    def _count(self, sums: Sums, queries: Array, slot_of: Array) -> None:
        if len(queries):
            count_queries(sums, slot_of[queries], self._values[:, queries], self._weights[queries])

"""States of all rows, and of random buckets of them: the state behind `Bootstrap` and `Compare`.

A row falls in one bucket, and a replicate takes each bucket a Poisson number of times. So an update costs
the same for any number of replicates, and a replicate of any state is a merge of its buckets, made when read.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from aggregators._util.arrays import Array
from aggregators._util.grouping import grown, totals
from aggregators.compose.bootstrap.draws import bucket_count, buckets_of, count_table
from aggregators.states.base import Guarded, Moves, State, Transaction
from aggregators.states.dump_reader import DumpReader, require
from aggregators.states.keys.codebook import KeyIndex
from aggregators.states.rows import Rows
from aggregators.states.scores.reservoir import generator
from aggregators.states.state_set import StateSet

_CHUNK_CELLS = 1 << 19  # replicates are made a few at a time, with about this many values in all
_CHECKSUM_CELLS = 1024
_FOLDS = 64  # sets of buckets that a jackknife leaves out in turn


@dataclass(eq=False)
class Resampled(Guarded):
    """The state set `whole` of all rows, and what it takes to make `replicates` resamples of it.

    Rows that share a value in the column `unit`, or else a query, share a bucket. Approximate states cannot
    be split into buckets within their memory, so each replicate has its own copy of those.
    """

    layout: tuple[State, ...]
    weights: int
    replicates: int
    seed: int | None
    unit: int | None
    row_cells: int  # the values in the widest column's row

    @property
    def fades(self) -> bool:
        return True

    @property
    def children(self) -> tuple[State, ...]:
        return self.layout

    def __post_init__(self) -> None:
        self.whole = StateSet(self.layout)
        self.answers: Any = None  # the replicates' results, which a reader may keep here until a change
        self.version = 0  # rises with every change
        self._buckets, self._draws = bucket_count(self.replicates), 0
        self._index, self._weight = KeyIndex(1), np.zeros(0)  # for each (slot, bucket) that has rows
        exact = [state for state in self.layout if not state.approximate]
        self._parts = StateSet([state.for_resampling() for state in exact])
        approximate = [state for state in self.layout if state.approximate]
        self._copies = [StateSet(approximate) for _ in range(self.replicates if approximate else 0)]
        self._queries = {state.query_column for state in self.layout} - {None}
        if self.unit is None and len(self._queries) > 1:
            raise ValueError("the metrics group rows by different columns; say which to resample with unit=")
        # The column of ids whose rows share a bucket, if any.
        self._ids = next(iter(self._queries), None) if self.unit is None else self.unit

    @property
    def may_split_queries(self) -> bool:
        return self.unit is not None and not self._queries <= {self.unit}

    def resize(self, slots: int) -> None:
        self.slots, self.answers = slots, None
        for state_set in self.whole, *self._copies:
            state_set.resize(slots)

    def room(self, weighted: bool) -> int:
        return self.whole.room(weighted)

    def _buckets_of(self, rows: Rows) -> Array:
        """The bucket of each row."""
        if self._ids is not None:
            return buckets_of(rows[self._ids], self._buckets)
        numbers = (each for each in rows.columns if each is not None and each.dtype.kind in "biuf")
        random = generator(self.seed, self._draws, *(each.flat[:_CHECKSUM_CELLS] for each in numbers))
        return random.integers(self._buckets, size=rows.size)

    def add(self, rows: Rows, transaction: Transaction) -> None:
        self.whole.add(rows, 0, transaction)
        rows, weights = rows.weighted(self.weights)
        if rows.size:
            buckets = self._buckets_of(rows)
            parts = self._index.encode(rows.slots, [buckets], transaction)
            self._parts.add(rows.in_slots(parts), len(self._index), transaction)
            transaction.later(self._count_weight, parts, 1.0 if weights is None else weights, rows.size)
            transaction.later(self._add_to_copies, rows, buckets)

    def _count_weight(self, parts: Array, weights: Array | float, draws: int) -> None:
        self._weight = grown(self._weight, len(self._index))
        np.add.at(self._weight, parts, weights)
        self._draws, self.answers, self.version = self._draws + draws, None, self.version + 1

    def _table(self) -> Array:
        # The replicates' copies are merged pairwise, so all workers must fill them from the same table.
        return count_table(self.replicates, self._buckets, 0 if self._copies else self.seed or 0)

    def _add_to_copies(self, rows: Rows, buckets: Array) -> None:
        for number, state_set in enumerate(self._copies):
            with Transaction() as transaction:
                taken = np.arange(rows.size).repeat(self._table()[number].take(buckets))
                state_set.add(rows.take(taken), 0, transaction)

    def merge(self, other: Self, moves: Moves, transaction: Transaction) -> None:
        if (self._ids is None) != (other._ids is None):
            raise ValueError("cannot merge: one side resamples rows, and the other resamples ids")
        for ours, theirs in zip([self.whole, *self._copies], [other.whole, *other._copies], strict=True):
            ours.merge(theirs, moves, 0, transaction)
        outer, (buckets,) = other._index.decode()
        source, target, factor = moves.of_entries(outer)
        buckets = buckets[source].astype(np.int64)
        if self._draws and self._ids is None and not self._copies:
            # Workers with one seed draw the same buckets for equal batches, so shift the other's at random.
            buckets = (buckets + generator(other._draws, self._draws).integers(self._buckets)) % self._buckets
        parts = self._index.encode(target, [buckets], transaction)
        self._parts.merge(other._parts, Moves(source, parts, factor), len(self._index), transaction)
        weights = other._weight[source] * (1 if factor is None else factor)
        transaction.later(self._count_weight, parts, weights, other._draws)

    def effective_draws(self) -> Array:
        """For each slot, how many equal buckets its weight amounts to. Few mean a doubtful spread."""
        outer, weight = self._index.decode()[0], self._weight[: len(self._index)]
        shares = np.nan_to_num(weight / totals(outer, weight, self.slots)[outer])
        concentration = totals(outer, shares * shares, self.slots)
        return np.where(concentration > 0, 1 / concentration, 0)

    def replicate_states(self, positions: Collection[int], result_cells: int) -> Iterator[StateSet]:
        """The replicates, a few in each state set: all slots of the first, then all of the next.

        Only the states at `positions` are filled.
        """
        return self._assembled(self._table(), [each.states for each in self._copies], positions, result_cells)

    def jackknife_states(self, positions: Collection[int], result_cells: int) -> Iterator[StateSet]:
        """Like the replicates, but each leaves out one fold of the buckets. Approximate states stay whole."""
        table = np.arange(self._buckets) % _FOLDS != np.arange(_FOLDS)[:, None]
        copies = (
            [[state for state in self.whole.states if state.approximate]] * _FOLDS if self._copies else []
        )
        return self._assembled(table.astype(np.uint8), copies, positions, result_cells)

    def fold_shares(self) -> Array:
        """For each fold of the jackknife, its share of each slot's weight."""
        outer, (buckets,) = self._index.decode()
        cells = buckets.astype(np.intp) % _FOLDS * self.slots + outer
        weight = totals(cells, self._weight[: len(outer)], _FOLDS * self.slots).reshape(_FOLDS, -1)
        return np.asarray(weight / weight.sum(axis=0))

    def _assembled(
        self, table: Array, copies: Sequence[Sequence[State]], positions: Collection[int], result_cells: int
    ) -> Iterator[StateSet]:
        cells = max(1, result_cells, int(self._parts.counts.sum()) * self.row_cells)
        step, assemble = 1 if copies else max(1, _CHUNK_CELLS // cells), self._assembler(positions)
        for first in range(0, len(table), step):
            yield assemble(table[first : first + step], copies[first] if copies else ())

    def reassembled(self, positions: Collection[int]) -> StateSet:
        """Each bucket once. This equals `whole`, unless buckets have split a query."""
        approximate = [state for state in self.whole.states if state.approximate]
        return self._assembler(positions)(np.ones((1, self._buckets), np.uint8), approximate)

    def _assembler(self, positions: Collection[int]) -> Callable[[Array, Sequence[State]], StateSet]:
        outer, (buckets,) = self._index.decode()
        exact = [at for at, state in enumerate(self.layout) if not state.approximate]
        approximate = [at for at, state in enumerate(self.layout) if state.approximate]
        resamplers = {
            at: part.resampler(outer, self.slots)
            for at, part in zip(exact, self._parts.states, strict=True)
            if at in positions and self.layout[at].resamples
        }

        def assemble(table: Array, copies: Sequence[State]) -> StateSet:
            counts, state_set = table.take(buckets, axis=1), StateSet(self.layout, len(table) * self.slots)
            for at, resample in resamplers.items():
                state_set.states[at] = resample(counts)
            for at, copy in zip(approximate, copies, strict=True):
                state_set.states[at] = copy
            return state_set

        return assemble

    def dump(self) -> dict[str, Any]:
        return {
            "whole": self.whole.dump(),
            "buckets": self._index.dump(),
            "parts": self._parts.dump(),
            "weight": self._weight[: len(self._index)].copy(),
            "copies": [state_set.dump() for state_set in self._copies],
            "draws": self._draws,
        }

    def restore(self, saved: DumpReader) -> None:
        self.whole.restore(saved.part("whole"), self.slots)
        self._index.restore(saved.part("buckets"), self.slots)
        buckets = self._index.decode()[1][0]
        known = buckets.dtype.kind == "i" and ((buckets >= 0) & (buckets < self._buckets)).all()
        require(known, "a bucket is out of range")
        self._parts.restore(saved.part("parts"), len(buckets))
        self._weight = saved.array("weight", "d", buckets.shape, 0).copy()
        for state_set, part in zip(self._copies, saved.parts("copies", len(self._copies)), strict=True):
            state_set.restore(part, self.slots)
        self._draws = saved.count("draws")

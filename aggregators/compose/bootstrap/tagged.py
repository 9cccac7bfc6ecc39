"""Exact scores for a bootstrap: each kept once, tagged with its bucket, and resampled when read."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from aggregators._util.arrays import Array
from aggregators._util.grouping import cells_of, stable_order, starts
from aggregators.states.base import Moves, Plain, State
from aggregators.states.dump_reader import DumpReader, require
from aggregators.states.rows import Rows
from aggregators.states.scores import runs
from aggregators.states.scores.buffers import ExactStore, Store
from aggregators.states.scores.by_class import Scores
from aggregators.states.scores.runs import EMPTY, Run
from aggregators.states.scores.values import Values

_SHORT_PIECE = 1024  # a shorter one costs too much in Python objects


class _Piece(NamedTuple):
    tags: Array
    run: Run


@dataclass(eq=False)
class Tagged(Plain):
    """What the exact stores of `state` would keep, flat: a store for each bucket would be far slower.

    A score's tag is the number of its store, counting through each slot's stores in turn.
    """

    state: Any

    def __post_init__(self) -> None:
        self._pieces = [_Piece(np.zeros(0, np.int64), EMPTY)]

    @property
    def _stores_per_slot(self) -> int:
        raise NotImplementedError

    def _entries(self, rows: Rows) -> tuple[Array, Array]:
        """The tags and the scores of some rows."""
        raise NotImplementedError

    def _store(self, state: Any, tag: int) -> Store:
        raise NotImplementedError

    def _join(self, first: int = 0) -> _Piece:
        if len(self._pieces[first:]) > 1:
            tags, parts = zip(*self._pieces[first:], strict=True)
            self._pieces[first:] = [_Piece(np.concatenate(tags), runs.concatenate(parts))]
        return self._pieces[-1]

    def _keep(self, tags: Array, run: Run) -> None:
        self._pieces.append(_Piece(tags, run))
        if self._pieces[-2].run.size < _SHORT_PIECE:
            self._join(-2)

    def add(self, rows: Rows) -> None:
        rows, weights = rows.weighted(self.state.weights)
        if rows.size:
            tags, scores = self._entries(rows)
            weights = None if weights is None else weights.repeat(scores.size // rows.size)
            self._keep(tags, Run(scores.flatten(), weights))

    def merge(self, other: Self, moves: Moves) -> None:
        tags, run = other._join()
        slots, places = np.divmod(tags, self._stores_per_slot)
        entries, slots, factor = moves.of_entries(slots)
        tags, run = slots * self._stores_per_slot + places[entries], run.take(entries)
        if factor is not None:
            weights = run.each_weight() * factor
            tags, run = tags[weights > 0], Run(run.scores, weights).take(weights > 0)
        self._keep(tags, run)

    def resampler(self, outer: Array, slots: int) -> Callable[[Array], State]:
        """Sort once. The result makes replicates from how often each takes each of our slots.

        `outer` says which of a replicate's `slots` slots each of ours belongs to.
        """
        (tags, run), per_slot = self._join(), self._stores_per_slot
        order = run.scores.argsort()
        owners, places = np.divmod(tags.take(order), per_slot)
        tags = outer.take(owners) * per_slot + places
        by_store = stable_order(tags, per_slot * slots)
        run, owners, tags = run.take(order.take(by_store)), owners.take(by_store), tags.take(by_store)
        edges = [*starts(tags).tolist(), len(tags)]
        stores = [(tags.item(at.start), run.take(at), owners[at]) for at in map(slice, edges, edges[1:])]

        def resample(counts: Array) -> State:
            state: State = self.state.empty()
            state.resize(len(counts) * slots)
            for replicate, times in enumerate(counts.astype(np.float64)):
                for tag, scores, owners in stores:
                    store = self._store(state, replicate * slots * per_slot + tag)
                    assert isinstance(store, ExactStore)
                    store.push(_reweighted(scores, times.take(owners)))
            return state

        return resample

    def dump(self) -> dict[str, Any]:
        tags, run = self._join()
        return {"tags": tags, "run": run.dump()}

    def restore(self, saved: DumpReader) -> None:
        run = Run.restore(saved.part("run"))
        require(run.squares is None, "resampled scores are not single rows")
        tags = saved.array("tags", "i", (run.size,), 0, self.slots * self._stores_per_slot - 1)
        self._pieces = [_Piece(tags, run)]


def _reweighted(run: Run, times: Array) -> Run:
    taken = (times > 0).nonzero()[0]
    weights = times.take(taken)
    return Run(run.scores.take(taken), weights if run.weights is None else weights * run.weights.take(taken))


class _TaggedScores(Tagged):
    state: Scores

    @property
    def _stores_per_slot(self) -> int:
        return 2 * self.state.width

    def _entries(self, rows: Rows) -> tuple[Array, Array]:
        scores, cells = rows[self.state.scores], rows.cells(self.state.width)
        assert cells is not None
        return cells.repeat(scores.size // len(cells)) * 2 + rows[self.state.positive].ravel(), scores

    def _store(self, state: Scores, tag: int) -> Store:
        cell = state.cell(tag >> 1)
        return cell.positives if tag & 1 else cell.negatives


class _TaggedValues(Tagged):
    state: Values

    @property
    def _stores_per_slot(self) -> int:
        return self.state.per_slot

    def _entries(self, rows: Rows) -> tuple[Array, Array]:
        assert rows.slots is not None
        owners = rows.slots if self.state.by is None else rows.slots * self.state.groups + rows[self.state.by]
        return cells_of(owners, self.state.width), rows[self.state.values]

    def _store(self, state: Values, tag: int) -> Store:
        return state.cell(tag)


def for_buckets(state: State) -> State:
    """The state that keeps an exact one's rows by bucket: itself, unless it has a store for each slot."""
    stand_in = {Scores: _TaggedScores, Values: _TaggedValues}.get(type(state))
    if not stand_in:
        return state
    tagged = stand_in(state)
    tagged.serves, tagged.may_be_missing = state.serves, state.may_be_missing
    return tagged

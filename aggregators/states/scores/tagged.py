"""Exact scores for a bootstrap: each kept once, tagged with its bucket, and resampled when read."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self, cast

import numpy as np

from aggregators._util.arrays import Array
from aggregators._util.chunks import ChunkBuffer
from aggregators._util.grouping import stable_order, starts
from aggregators.states.base import Moves, Plain, State
from aggregators.states.dump_reader import DumpReader, require
from aggregators.states.rows import Rows
from aggregators.states.scores import runs
from aggregators.states.scores.runs import EMPTY, Run


class _Piece(NamedTuple):
    tags: Array
    run: Run


def _joined(pieces: Sequence[_Piece]) -> _Piece:
    tags, parts = zip(*pieces, strict=True)
    return _Piece(np.concatenate(tags), runs.concatenate(parts))


def _as_it_is(piece: _Piece) -> _Piece:
    return piece


@dataclass(eq=False)
class Tagged(Plain):
    """What the exact stores of `state` would keep, flat: a store for each bucket would be far slower.

    A score's tag is the number of its store, counting through each slot's stores in turn.
    """

    state: Any  # a `PerCell`

    def __post_init__(self) -> None:
        self.serves, self.may_be_missing = self.state.serves, self.state.may_be_missing
        self._chunks = ChunkBuffer(_Piece(np.zeros(0, np.int64), EMPTY), _as_it_is, growth=3, join=_joined)

    def add(self, rows: Rows) -> None:
        rows, weights = rows.weighted(self.state.weights)
        if rows.size:
            tags, scores = self.state.tagged(rows)
            weights = None if weights is None else weights.repeat(scores.size // rows.size)
            self._chunks.add(_Piece(tags, Run(scores.flatten(), weights)))

    def merge(self, other: Self, moves: Moves) -> None:
        tags, run = other._chunks.whole()
        slots, places = np.divmod(tags, self.state.stores_per_slot)
        entries, slots, factor = moves.of_entries(slots)
        tags, run = slots * self.state.stores_per_slot + places[entries], run.take(entries)
        if factor is not None:
            weights = run.each_weight() * factor
            tags, run = tags[weights > 0], Run(run.scores, weights).take(weights > 0)
        self._chunks.add(_Piece(tags, run))

    def resampler(self, outer: Array, slots: int) -> Callable[[Array], State]:
        """Sort once. The result makes replicates from how often each takes each of our slots.

        `outer` says which of a replicate's `slots` slots each of ours belongs to.
        """
        (tags, run), per_slot = self._chunks.whole(), self.state.stores_per_slot
        order = run.scores.argsort()
        owners, places = np.divmod(tags.take(order), per_slot)
        tags = outer.take(owners) * per_slot + places
        by_store = stable_order(tags, per_slot * slots)
        run, owners, tags = run.take(order.take(by_store)), owners.take(by_store), tags.take(by_store)
        edges = [*starts(tags).tolist(), len(tags)]
        stores = [(tags.item(at.start), run.take(at), owners[at]) for at in map(slice, edges, edges[1:])]

        def resample(counts: Array) -> State:
            state = self.state.empty()
            state.resize(len(counts) * slots)
            for replicate, times in enumerate(counts.astype(np.float64)):
                for tag, scores, owners in stores:
                    store = state.store(replicate * slots * per_slot + tag)
                    store.push(_reweighted(scores, times.take(owners)))
            return cast(State, state)

        return resample

    def dump(self) -> dict[str, Any]:
        tags, run = self._chunks.whole()
        return {"tags": tags, "run": run.dump()}

    def restore(self, saved: DumpReader) -> None:
        run = Run.restore(saved.part("run"))
        require(run.squares is None, "resampled scores are not single rows")
        tags = saved.array("tags", "i", (run.size,), 0, self.slots * self.state.stores_per_slot - 1)
        self._chunks.add(_Piece(tags, run))


def _reweighted(run: Run, times: Array) -> Run:
    taken = (times > 0).nonzero()[0]
    weights = times.take(taken)
    return Run(run.scores.take(taken), weights if run.weights is None else weights * run.weights.take(taken))

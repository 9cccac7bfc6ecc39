"""Rows whose weight halves as they age: the state behind `Decayed`.

Fading every stored weight at each update would be slow, and weighting rows as of one fixed time would
overflow. So time is cut into periods of 16 half-lives. A cell, which is a slot of the inner states, keeps
rows weighted as of the end of one period. A read scales the cells to the present and adds them up.

A cell's key is a step, a quarter of a half-life: the first step of its period. Rows that may be strays (see
`decay_timeline`) are kept under their own step, so that a read can leave them out.

A slot's older cells are merged into its latest one, unless there are groups inside. Then each period keeps
its cell until that has faded, so that a group which gets no more rows is freed with its last cell.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from aggregators._util.arrays import Array
from aggregators._util.grouping import distinct, totals
from aggregators.compose.time.decay_timeline import STEPS_PER_HALF_LIFE, Timeline
from aggregators.inputs.times import is_dated
from aggregators.states.base import Guarded, Moves, State, Transaction
from aggregators.states.dump_reader import DumpReader, require
from aggregators.states.keys.codebook import Codebook
from aggregators.states.keys.keyed import Keyed
from aggregators.states.rows import Rows
from aggregators.states.state_set import StateSet

PERIOD = 16 * STEPS_PER_HALF_LIFE
FADED = 100 * STEPS_PER_HALF_LIFE  # a quiet slot stops fading at this age, or its ratios would be 0 / 0
FULL = 1 << 16  # a cell with more rows takes little more memory, since its sketch has filled


@dataclass(eq=False)
class Decay(Guarded):
    """The states of `layout`, over rows that are weighted by their age in the column `time`."""

    time: int
    layout: tuple[State, ...]
    half_life: float  # in microseconds
    max_strays: int
    weights: int | None  # the column of weights, if all inner states read the same one
    query: int | None  # likewise, the column of query ids
    frees_keys: bool  # whether the groups around it are to be dropped once they have faded
    holds_groups: bool  # whether there are groups inside it that are to be dropped

    @property
    def children(self) -> tuple[State, ...]:
        return self.layout

    @property
    def fades_away(self) -> bool:
        return self.frees_keys

    @property
    def inner(self) -> StateSet:
        return self.cells.inner

    def __post_init__(self) -> None:
        self.cells = Keyed((self.time,), self.layout)
        self.timeline = Timeline(self.half_life, self.max_strays)
        self._present: StateSet | None = None  # the last read, until something changes
        self._extra_when_measured = self._cells_when_compacted = 0

    def resize(self, slots: int) -> None:
        self.slots, self._present = slots, None

    def room(self, weighted: bool) -> int:
        return self.inner.room(weighted)

    def add(self, rows: Rows, transaction: Transaction) -> None:
        timeline = replace(self.timeline, dated=is_dated(rows[self.time]))
        moments = counted = _as_floats(rows[self.time])
        weights = None if self.weights is None else rows.get(self.weights)
        if weights is not None and not weights.all():  # the time of a row of weight 0 must have no effect
            counted, moments = moments[weights > 0], np.where(weights > 0, moments, timeline.earliest)
        timeline = timeline.with_rows(counted)
        steps = timeline.step(moments)
        if self.query is not None and (queries := rows.get(self.query)) is not None:
            steps = _latest_of_each(_query_numbers(queries, rows.slots), steps)  # a query needs one cell
        keys = self._cell_keys(rows.slots, steps, timeline.safe_step)
        weighted = rows.scaled(_fading(timeline, moments, _period_end(timeline, keys)))
        cells = self.cells.index.encode(rows.slots, [keys], transaction)
        self.inner.add(weighted.in_slots(cells), len(self.cells.index), transaction)
        transaction.later(self._move_to, timeline)

    def _cell_keys(self, slots: Array | None, steps: Array, safe_step: int) -> Array:
        """The key of the cell for each step. Steps after `safe_step` may hold strays, and keep their own."""
        if len(steps) and steps.max() > safe_step:
            keys, safe = steps.copy(), steps <= safe_step
            keys[safe] = self._cell_keys(None if slots is None else slots[safe], steps[safe], safe_step)
            return keys
        periods: Array = _period_start(steps)
        return periods if self.holds_groups else _latest_of_each(slots, periods)

    def merge(self, other: Self, moves: Moves, transaction: Transaction) -> None:
        self.cells.merge(other.cells, moves, transaction)
        transaction.later(self._move_to, self.timeline.joined(other.timeline))

    def advance(self, time: Array, transaction: Transaction) -> None:
        self.inner.advance(time, transaction)
        reached = max(self.timeline.reached, _as_floats(time).item())
        transaction.later(self._move_to, replace(self.timeline, dated=is_dated(time), reached=reached))

    def _move_to(self, timeline: Timeline) -> None:
        before, self.timeline, self._present = self.timeline, timeline, None
        if self.holds_groups:
            is_new_period = _period_start(timeline.safe_step) != _period_start(before.safe_step)
            if is_new_period or len(self.cells.index) > 2 * self._cells_when_compacted:
                self._compact()
        elif self._is_worth_compacting():
            self._compact()

    def _is_worth_compacting(self) -> bool:
        """Whether compacting would halve the cells, or the rows in them, since one slot may have most."""
        extra = len(self.cells.index) - self.slots  # cells beyond one for each slot
        if extra >= self.slots:
            return True
        if extra <= self._extra_when_measured * 9 // 8:  # measuring takes a pass over all cells
            return False
        self._extra_when_measured, rows = extra, self.inner.counts
        compacted = totals(self.cells.index.decode()[0], rows, self.slots)
        return bool(rows.clip(max=FULL).sum() >= 2 * compacted.clip(max=FULL).sum())

    def _compact(self) -> None:
        """Merge the cells that can now share a key, and free those that have faded."""
        timeline, (slots, (keys,)) = self.timeline, self.cells.index.decode()
        new_keys, kept = self._cell_keys(slots, keys, timeline.safe_step), self._kept_cells(slots, keys)
        if (new_keys != keys).any() or len(kept) < len(keys):
            factor = _fading(timeline, _period_end(timeline, keys), _period_end(timeline, new_keys))
            cells = Keyed((self.time,), self.layout)
            with Transaction() as transaction:
                cells.take(self.inner, Moves(kept, slots[kept], factor[kept]), [new_keys[kept]], transaction)
            self.cells, self._extra_when_measured = cells, 0
        self._cells_when_compacted = len(self.cells.index)

    def _kept_cells(self, slots: Array, keys: Array) -> Array:
        """All cells; or with groups inside, those that have not faded beside their slot's latest."""
        if not self.holds_groups:
            return np.arange(len(keys))
        latest = _latest_of_each(slots, _period_start(np.minimum(keys, self.timeline.safe_step)))
        return np.flatnonzero(~_has_faded(keys, latest) | self._is_weightless(keys))

    def _is_weightless(self, keys: Array) -> Array:
        """Whether each cell is for rows of weight 0, which are kept at the earliest time."""
        return np.asarray(keys <= self.timeline.step(self.timeline.earliest))

    def read(self) -> StateSet:
        """The inner states with this state's slots, weighted as of the present. Strays have weight 0."""
        if self._present is None:
            timeline, (slots, (keys,)) = self.timeline, self.cells.index.decode()
            counted = keys <= timeline.step(timeline.now)
            ends = _period_end(timeline, keys[counted])
            as_of = _latest_of_each(slots[counted], ends) + FADED * timeline.step_length
            factor, kept = np.zeros(len(keys)), self._kept_cells(slots, keys)
            factor[counted] = _fading(timeline, ends, np.minimum(as_of, timeline.now))
            self._present = self.inner.moved(Moves(kept, slots[kept], factor[kept]), self.slots)
        return self._present

    def stray_rows(self) -> Array:
        """How many rows of each slot a read leaves out."""
        slots, (keys,) = self.cells.index.decode()
        ahead = keys > self.timeline.step(self.timeline.now)
        return totals(slots[ahead], self.inner.counts[ahead], self.slots).astype(np.int64)

    def faded_slots(self) -> Array:
        slots, (keys,) = self.cells.index.decode()
        weighted, recent = ~self._is_weightless(keys), ~_has_faded(keys, self.timeline.safe_step)
        has_weight, has_recent = (totals(slots[some], None, self.slots) > 0 for some in (weighted, recent))
        return np.asarray(has_weight & ~has_recent)

    def dump(self) -> dict[str, Any]:
        return {"cells": self.cells.dump(), "timeline": self.timeline.dump()}

    def restore(self, saved: DumpReader) -> None:
        timeline = self.timeline = self.timeline.restored(saved.part("timeline"))
        self.cells.slots = self.slots
        self.cells.restore(saved.part("cells"))
        (keys,) = self.cells.index.decode()[1]
        first, last = timeline.step([timeline.earliest, timeline.rows.real.max(initial=timeline.earliest)])
        fits = keys.dtype == np.int64 and ((_period_start(first) <= keys) & (keys <= last)).all()
        require(fits, "a time is out of range")


def _as_floats(times: Array) -> Array:
    return times.view(np.int64).astype(np.float64) if is_dated(times) else times


def _period_start(steps: Any) -> Any:
    return steps // PERIOD * PERIOD


def _has_faded(keys: Array, step: Array | int) -> Array:
    """Whether all rows of each cell count for next to nothing at this step."""
    return np.asarray(_period_start(keys) + PERIOD + FADED <= step)


def _period_end(timeline: Timeline, steps: Array) -> Array:
    """The time at which each step's period ends."""
    ends: Array = (steps // PERIOD + 1) * (PERIOD * timeline.step_length)
    return ends


def _fading(timeline: Timeline, moments: Array, as_of: Array) -> Array:
    """What a weight of 1 at each moment comes to at another time."""
    factors: Array = np.exp2((moments - as_of) / (STEPS_PER_HALF_LIFE * timeline.step_length))
    return factors


def _latest_of_each(groups: Array | None, values: Array) -> Array:
    """For each value, the greatest in its group. None is a single group."""
    if not len(values) or (least := values.min()) == values.max():
        return values
    if groups is None:
        return np.full_like(values, values.max())
    present, positions = distinct(groups, int(groups.max()) + 1)
    latest = np.full(len(present), least)
    np.maximum.at(latest, positions, values)
    return np.asarray(latest[positions])


def _query_numbers(queries: Array, slots: Array | None) -> Array:
    numbers = Codebook().encode(queries)
    return numbers if slots is None else Codebook().encode(slots << 32 | numbers)

"""Rows whose weight halves as they age: the state behind exponential forgetting."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from aggregators._util.arrays import Array
from aggregators._util.grouping import distinct, totals
from aggregators.compose.time.timed import Timed, add_keyed
from aggregators.inputs import times
from aggregators.states.base import Moves, Transaction
from aggregators.states.dump_reader import DumpReader, require
from aggregators.states.rows import Rows
from aggregators.states.state_set import StateSet

ERA = 16  # half-lives
FADED = 100  # half-lives after which a quiet slot stops fading, so that its ratios never become 0 / 0
STEADY = 20  # the times that it takes to doubt one far ahead of them
FULL = 1 << 16  # rows beyond which a cell takes little more memory, as its sketch has filled


@dataclass(eq=False)
class Decay(Timed):
    """Time is cut into eras. A cell holds one slot's rows, weighted as of the end of the cell's era.

    So no weight overflows, and an update touches only its own slots. Once cells pile up, each slot's are
    folded into its latest one. An era that may hold a stray time takes in no others, so nothing is lost.
    """

    half_life: float  # in microseconds
    max_strays: int
    weights: int | None  # the column, if all inner states read the same one

    def __post_init__(self) -> None:
        super().__post_init__()
        self._newest = np.zeros(0)  # the latest distinct times of all slots, descending, as in `_Scale`
        self._kept = self.max_strays + STEADY
        self._view: StateSet | None = None
        self._spare_weighed = 0  # how many cells were spare when their rows were last added up

    def resize(self, slots: int) -> None:
        self.slots, self._view = slots, None

    def _scale(self, dated: bool) -> _Scale:
        return _Scale(self.half_life if dated else self.half_life / times.SECOND)

    def add(self, rows: Rows, transaction: Transaction) -> None:
        dated = times.is_dated(rows[self.time])
        scale = self._scale(dated)
        moments = rows[self.time].view(np.int64).astype(np.float64) if dated else rows[self.time]
        weights, seen = None if self.weights is None else rows.get(self.weights), moments
        if weights is not None and not weights.all():  # a row of weight 0 is no row, and moves no clock
            seen = moments[weights > 0]
            moments = np.where(weights > 0, moments, _earliest(dated))
        newest = self._newest_with(seen)
        eras = _homes(rows.slots, scale.era(moments), self._last_safe_era(newest, scale))
        add_keyed(self.cells, rows.scaled(scale.fading(moments, scale.end(eras))), [eras], transaction)
        transaction.later(self._settle, newest, dated)

    def merge(self, other: Self, moves: Moves, transaction: Transaction) -> None:
        self.cells.merge(other.cells, moves, transaction)
        transaction.later(self._settle, self._newest_with(other._newest), self.dated or other.dated)

    def _settle(self, newest: Array, dated: bool) -> None:
        self._newest, self.dated, self._view = newest, dated, None
        if not self._is_cluttered():
            return
        scale, (slots, (eras,)) = self._scale(dated), self.cells.index.decode()
        homes = _homes(slots, eras, self._last_safe_era(newest, scale))
        if (homes != eras).any():
            moves = Moves(np.arange(len(slots)), slots, scale.fading(scale.end(eras), scale.end(homes)))
            folded = self._no_cells()
            with Transaction() as transaction:
                folded.take(self.cells.inner, moves, [homes], transaction)
            self.cells, self._spare_weighed = folded, 0

    def _is_cluttered(self) -> bool:
        """Whether folding would halve the cells, or their contents: one busy slot may outweigh all others."""
        spare = len(self.cells.index) - self.slots
        if spare >= self.slots:
            return True
        if spare <= self._spare_weighed * 9 // 8:
            return False
        self._spare_weighed, rows = spare, self.cells.inner.counts
        folded = totals(self.cells.index.decode()[0], rows, self.slots)
        return bool(rows.clip(max=FULL).sum() >= 2 * folded.clip(max=FULL).sum())

    def read(self) -> StateSet:
        """A state set with this state's slots, weighted as of the latest time that is not a stray."""
        if self._view is None:
            scale, (slots, (eras,)) = self._scale(self.dated), self.cells.index.decode()
            now = self._newest[len(self.strays)] if len(self._newest) else _earliest(self.dated)
            counted = eras <= scale.era(now)
            as_of = np.minimum(now, scale.end(_homes(slots, eras, scale.era(now))) + FADED * scale.half_life)
            factor = np.zeros(len(slots))
            factor[counted] = scale.fading(scale.end(eras[counted]), as_of[counted])
            self._view = self.cells.inner.moved(Moves(np.arange(len(slots)), slots, factor), self.slots)
        return self._view

    def _newest_with(self, more: Array) -> Array:
        return np.unique(np.concatenate([self._newest, more]))[: -self._kept - 1 : -1].copy()

    @property
    def strays(self) -> Array:
        """The few newest times beyond a gap that is longer than an era, and than `STEADY` times took."""
        newest, era = self._newest, ERA * self._scale(self.dated).half_life
        for count in range(min(self.max_strays, len(newest) - STEADY), 0, -1):
            if newest[count - 1] - newest[count] > max(era, newest[count] - newest[count + STEADY - 1]):
                return newest[:count]
        return newest[:0]

    def _last_safe_era(self, newest: Array, scale: _Scale) -> Any:
        """The era of the latest time that no further rows could show to be a stray."""
        if not len(newest):
            return np.iinfo(np.int64).max
        safe = min(self.max_strays, len(newest) - 1)
        while safe and newest[safe - 1] - newest[safe] <= ERA * scale.half_life:
            safe -= 1
        return scale.era(newest[safe])

    def dump(self) -> dict[str, Any]:
        return super().dump() | {"newest": self._newest}

    def restore(self, saved: DumpReader) -> None:
        super().restore(saved)
        scale = self._scale(self.dated)
        limits = _earliest(self.dated), float(times.LATEST if self.dated else times.MAX_SECONDS)
        newest = self._newest = saved.array("newest", "d", (None,), *limits)
        require(len(newest) <= self._kept and (newest[1:] < newest[:-1]).all(), "times are out of order")
        self._require_keys(scale.era(limits[0]), scale.era(newest[0] if len(newest) else limits[0]))


@dataclass(frozen=True)
class _Scale:
    """Arithmetic on times in the unit of their column: microseconds for datetimes, or else seconds."""

    half_life: float

    def era(self, moments: Any) -> Any:
        return np.floor(moments / (ERA * self.half_life)).astype(np.int64)

    def end(self, eras: Array) -> Array:
        ends: Array = (eras + 1) * (ERA * self.half_life)
        return ends

    def fading(self, moments: Array, as_of: Array) -> Array:
        factors: Array = np.exp2((moments - as_of) / self.half_life)
        return factors


def _earliest(dated: bool) -> np.float64:
    return np.float64(times.EARLIEST if dated else -times.MAX_SECONDS)


def _homes(slots: Array | None, eras: Array, last_safe: int) -> Array:
    """Each era, or if it is later, the latest safe era in the same slot."""
    if not len(eras) or (earliest := eras.min()) == eras.max():
        return eras
    safe = np.where(eras <= last_safe, eras, earliest)
    if slots is None:
        return np.asarray(np.maximum(eras, safe.max()))
    present, positions = distinct(slots, int(slots.max()) + 1)
    latest = np.full(len(present), earliest)
    np.maximum.at(latest, positions, safe)
    return np.asarray(np.maximum(eras, latest[positions]))

"""Where windows begin and end. Times are microseconds since the epoch, and windows are numbered in order."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import lru_cache
from typing import Any

import numpy as np

from aggregators._util.arrays import Array
from aggregators._util.grouping import starts
from aggregators.inputs.durations import Duration, months_in, whole_length
from aggregators.inputs.times import (
    FIRST_DATETIME,
    LAST_DATETIME,
    SECOND,
    as_local_times,
    as_times,
    from_wall_clock,
)

MAX_OVERLAP = 100_000  # size / step: the windows that one row counts in

HOUR, DAY = 3600 * SECOND, 86400 * SECOND
MEAN_MONTH = 2_629_746 * SECOND
_FIRST_MONDAY = 4 * DAY
_RECENTLY = 1_735_689_600 * SECOND  # 2025, whose offsets from UTC place windows of an hour or less


@dataclass(frozen=True)
class Grid:
    """Windows of a fixed length: number n starts at `origin + n * step`, and lasts `size`."""

    size: int
    step: int
    origin: int = 0
    tz: str | None = None

    @property
    def slides(self) -> bool:
        return self.size != self.step

    def last(self, ticks: Array) -> Array:
        """The last window that holds each time."""
        return np.asarray((ticks - self.origin if self.origin else ticks) // self.step)

    def first(self, ticks: Array) -> Array:
        """The first window that holds each time. All before it have ended."""
        return self.last(ticks - (self.size - self.step))

    def start(self, numbers: Array) -> Array:
        return np.asarray(numbers * self.step + self.origin)

    def end(self, numbers: Array) -> Array:
        return self.start(numbers) + self.size

    def labels(self, numbers: Array, dated: bool) -> list[Any]:
        """The starts as users see them: datetimes, or seconds if the rows had those and there is no zone."""
        distinct, positions = np.unique(numbers, return_inverse=True)
        ticks = self.start(distinct)
        labels = as_times(ticks, dated) if self.tz is None else as_local_times(ticks, self.tz)
        return list(map(labels.__getitem__, positions.tolist()))


class WallClockGrid(Grid):
    """Windows whose edges lie at fixed times on the zone's clocks, so that a day may last 23 or 25 hours."""

    def last(self, ticks: Array) -> Array:
        if not len(ticks):
            return ticks
        ticks = ticks.clip(FIRST_DATETIME + DAY, LAST_DATETIME - DAY)
        # Offsets from UTC and the months' lengths put no edge more than three days from its even place.
        guesses, reach = super().last(ticks), 3 * DAY // self.step + 1
        guesses = np.unique(guesses[starts(guesses)])
        near = np.unique(guesses[:, np.newaxis] + np.arange(-reach, reach + 1))
        edges = np.maximum.accumulate(self.start(near))
        return near.take(edges.searchsorted(ticks, "right") - 1)

    def first(self, ticks: Array) -> Array:
        return self.last(ticks) - (self.size // self.step - 1)

    def start(self, numbers: Array) -> Array:
        distinct, positions = np.unique(numbers, return_inverse=True)
        wall_times = self._wall_times(distinct).clip(FIRST_DATETIME, LAST_DATETIME).tolist()
        return np.array([_edge(time, self.tz) for time in wall_times], np.int64).take(positions)

    def end(self, numbers: Array) -> Array:
        return self.start(numbers + self.size // self.step)

    def _wall_times(self, numbers: Array) -> Array:
        return super().start(numbers)


class MonthGrid(WallClockGrid):
    """Calendar months. `size` and `step` count them in units of `MEAN_MONTH`."""

    def _wall_times(self, numbers: Array) -> Array:
        return (numbers * (self.step // MEAN_MONTH)).astype("M8[M]").astype("M8[us]").view(np.int64)


@lru_cache(maxsize=1 << 14)
def _edge(wall_time: int, tz: str) -> int:
    return from_wall_clock(datetime(1970, 1, 1) + timedelta(microseconds=wall_time), tz)


def grid_for(size: Duration, step: Duration | None, tz: str | None) -> Grid:
    """The grid that these options of `Windowed` describe."""
    given = {"size": size, "step": size if step is None else step}
    months = [months_in(name, value) for name, value in given.items()]
    if any(months) and not all(months):
        raise ValueError(f"size and step must both be months, or neither; not {size!r} and {step!r}")
    length, stride = (
        count * MEAN_MONTH or whole_length(name, value)
        for count, (name, value) in zip(months, given.items(), strict=True)
    )
    if stride > length:
        raise ValueError(f"step={step!r} is longer than size={size!r}, and would skip rows")
    if length > MAX_OVERLAP * stride:
        raise ValueError(f"size can be at most {MAX_OVERLAP:,} times step; choose a longer step")
    if tz is None and not any(months):
        return Grid(length, stride)
    if tz is not None and stride <= HOUR:  # clocks change by an hour, which leaves such edges where they were
        return Grid(length, stride, (_edge(_RECENTLY, tz) - _RECENTLY) % stride, tz)
    if length % stride:
        raise ValueError(f"windows that follow the calendar need a step that divides size={size!r}")
    if any(months):
        return MonthGrid(length, stride, 0, tz or "UTC")
    return WallClockGrid(length, stride, 0 if stride % (7 * DAY) else _FIRST_MONDAY, tz)

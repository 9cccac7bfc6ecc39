"""The present time of a decay, from which ages are counted. It does not depend on the order of rows.

The present is the latest time that is not a stray's. Strays are the last few rows, if they lie beyond a gap
that is far longer than is usual for the stream, and so probably have wrong timestamps.
"""

from __future__ import annotations

import itertools
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from aggregators._util.arrays import Array
from aggregators._util.grouping import starts
from aggregators.inputs import times
from aggregators.states.dump_reader import DumpReader, require

STEPS_PER_HALF_LIFE = 4  # gaps in the stream are measured in whole steps
GAP_RATIO = 8  # the gap before strays is over this many times the usual gap, and over this many steps
STEADY_ROWS = 20  # it is also longer than the time that this many rows before it took
YOUNG_RATIO = 1000  # in a stream with fewer rows than that, it is this many times longer still
EARLY_ROWS = 10  # this many rows may be wrongly far in the past, so gaps among the first ones are ignored
KEPT_STEPS = 256  # the usual gap is found among this many of the latest steps that have rows

_serial_numbers = itertools.count()


def _numbered(moments: Array) -> Array:
    """Each row's time, with a serial number as its imaginary part, so that rows of one time stay distinct.

    Sliding windows and roll-ups merge one state many times. A union of numbered rows counts each only once.
    """
    numbered: Array = moments + 1j * np.fromiter(_serial_numbers, np.float64, len(moments))
    return numbered


@dataclass(frozen=True, eq=False)
class Timeline:
    """A mergeable summary of a stream's times, which is enough to find its strays.

    Times are floats in their column's unit, which is microseconds if they are `dated` and otherwise seconds.
    """

    half_life: float  # in microseconds
    max_strays: int
    dated: bool = False
    reached: float = -np.inf  # the latest time given to `advance`
    rows: Array = field(default_factory=lambda: np.zeros(0, complex))  # the first and the last few, ascending
    steps: Array = field(default_factory=lambda: np.zeros(0, np.int64))  # the latest with rows, ascending

    @property
    def step_length(self) -> float:
        return self.half_life / (1 if self.dated else times.SECOND) / STEPS_PER_HALF_LIFE

    @property
    def earliest(self) -> float:
        """A time that no row is older than."""
        return float(times.EARLIEST if self.dated else -times.MAX_SECONDS)

    def step(self, moments: Any) -> Any:
        return np.floor(np.divide(moments, self.step_length)).astype(np.int64)

    def with_rows(self, moments: Array) -> Timeline:
        moments = np.sort(moments)
        steps = self.step(moments)
        return self._including(_numbered(self._first_and_last(moments)), steps[starts(steps)])

    def joined(self, other: Timeline) -> Timeline:
        both = replace(self, dated=self.dated or other.dated, reached=max(self.reached, other.reached))
        return both._including(other.rows, other.steps)

    def _including(self, rows: Array, steps: Array) -> Timeline:
        latest = np.union1d(self.steps, steps)[-KEPT_STEPS - self.max_strays :].copy()
        return replace(self, rows=self._first_and_last(np.union1d(self.rows, rows)), steps=latest)

    def _first_and_last(self, ascending: Array) -> Array:
        first, last = EARLY_ROWS + 1, self.max_strays + STEADY_ROWS
        return np.concatenate([ascending[:first], ascending[first:][-last:]])

    @cached_property
    def _row_steps(self) -> Array:
        """The step of each row in `rows`, or the one that `advance` has reached if that is later."""
        steps: Array = self.step(np.maximum(self.rows.real, self.reached))
        return steps

    @cached_property
    def strays(self) -> Array:
        """The times of the last few rows, if the gap before them is unusually long."""
        moments, steps = self.rows.real, self._row_steps
        firsts = np.arange(max(EARLY_ROWS + 1, len(steps) - self.max_strays), len(steps))
        gaps = steps[firsts] - steps[firsts - 1]
        spans = np.maximum(steps[firsts - 1] - steps[np.maximum(firsts - STEADY_ROWS, 0)], GAP_RATIO)
        for first in firsts[gaps / spans > np.where(firsts < STEADY_ROWS, YOUNG_RATIO, 1)].tolist():
            if steps[first] - steps[first - 1] > GAP_RATIO * self._usual_gap(moments[first - 1]):
                return moments[first:]
        return moments[:0]

    def _usual_gap(self, until: float) -> int:
        """The second longest gap before this time: nights and bursts recur, but one outage is no pattern."""
        since = self.rows.real[EARLY_ROWS]
        gaps = np.diff(self.steps[(self.step(since) <= self.steps) & (self.steps <= self.step(until))])
        return int(np.sort(gaps)[-2:][0]) if len(gaps) else 1

    @property
    def now(self) -> float:
        """The latest time that is not a stray's."""
        trusted = self.rows.real[: len(self.rows) - len(self.strays)]
        return float(trusted.max(initial=max(self.reached, self.earliest)))

    @cached_property
    def safe_step(self) -> int:
        """The latest step whose rows cannot turn out to be strays, whatever rows are still to come."""
        steps, trusted = self._row_steps, max(0, len(self.rows) - self.max_strays)
        safe = int(steps[trusted - 1] if trusted else self.step(max(self.reached, self.earliest)))
        for step in steps[trusted:].tolist():
            if step - safe > GAP_RATIO:
                break
            safe = step
        return safe

    def dump(self) -> dict[str, Any]:
        reached = self.reached if self.reached > -np.inf else None
        return {"dated": self.dated, "reached": reached, "times": self.rows.real.copy(), "steps": self.steps}

    def restored(self, saved: DumpReader) -> Timeline:
        empty = Timeline(self.half_life, self.max_strays, saved.value("dated", bool))
        limits = empty.earliest, float(times.LATEST if empty.dated else times.MAX_SECONDS)
        reached = saved.number("reached", *limits) if saved.has("reached") else -np.inf
        moments = saved.array("times", "d", (None,), *limits)
        require((np.diff(moments) >= 0).all(), "times are out of order")
        steps = saved.array("steps", "i", (None,), *empty.step(limits).tolist())
        return replace(empty, reached=reached)._including(_numbered(moments), steps)

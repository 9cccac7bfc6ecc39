"""How far a stream's time has got, told in a way that a stray timestamp cannot upset."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from aggregators._util.arrays import Array
from aggregators.inputs.times import EARLIEST, LATEST
from aggregators.states.dump_reader import DumpReader, require

NEVER = -(2**62)  # before any time or window, with room left to subtract durations
WITNESSES = 3  # distinct times in a row that prove a leap to be real
SCAN_ROWS = 1 << 10  # a leap sends only so many rows through the loop in Python


class Clock(NamedTuple):
    """The latest trusted time, in microseconds.

    A time up to `max_jump` ahead of `now` moves it at once. One further ahead waits in `leaps`, until a
    time near `now` shows that the stream is still there, or `WITNESSES` show that it has moved on.
    """

    max_jump: int
    now: int = NEVER
    leaps: tuple[int, ...] = ()  # ascending

    def after(self, times: Array) -> tuple[Clock, Array]:
        """The clock after these rows, and what it showed as each arrived."""
        shown = np.maximum.accumulate(np.concatenate([[self.now], times]))
        if not self.leaps and np.diff(shown).max(initial=0) <= self.max_jump:
            return Clock(self.max_jump, int(shown[-1])), shown[:-1]
        if len(times) <= SCAN_ROWS:
            clock, each = self.row_by_row(times.tolist())
            return clock, np.array(each, np.int64)
        clock = self
        for start in range(0, len(times), SCAN_ROWS):
            block = slice(start, min(start + SCAN_ROWS, len(times)))
            clock, shown[block] = clock.after(times[block])
        return clock, shown[:-1]

    def row_by_row(self, times: list[int]) -> tuple[Clock, list[int]]:
        """Like `after`, for a few rows."""
        max_jump, now, leaps = self
        shown = []
        for time in times:
            shown.append(now)
            if time > now + max_jump:
                leaps = tuple(sorted({*leaps, time}))
                while len(leaps) >= WITNESSES or (leaps and leaps[0] <= now + max_jump):
                    now, leaps = leaps[0], leaps[1:]
            elif time >= now - max_jump:
                now, leaps = max(now, time), ()
        return Clock(max_jump, now, leaps), shown

    def joined(self, other: Clock) -> Clock:
        """The later of two workers' clocks, having heard the other's leaps."""
        ours = self.row_by_row([other.now] if other.now > NEVER else [])[0]
        if other.now > ours.now:
            ours = Clock(self.max_jump, other.now)
        return ours.row_by_row(list(other.leaps))[0]

    def dump(self) -> dict[str, Any]:
        return {"now": self.now, "leaps": np.array(self.leaps, np.int64)}

    def restored(self, saved: DumpReader) -> Clock:
        now, leaps = saved.value("now", int), saved.array("leaps", "i", low=EARLIEST, high=LATEST)
        require(now == NEVER or EARLIEST <= now <= LATEST, "the clock is out of range")
        in_order = (np.diff(leaps, prepend=now + self.max_jump) > 0).all()
        require(len(leaps) < WITNESSES and in_order, "the clock's leaps are out of order")
        return Clock(self.max_jump, now, tuple(leaps.tolist()))

"""How far a stream has got in event time, judged so that wrong timestamps cannot push it ahead.

Rows are taken in blocks, counted from the start of the stream, so batch boundaries make no difference.
After each block the watermark rises to the later of two times:

- the earliest time of the last 256 rows. Only a longer burst of wrong times can fool this one;
- the median time of the last 2,048 rows, which rises even if some old rows keep the first one down.

If most of the last 256 rows lie far behind the watermark, wrong times have moved it, and it goes back.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from aggregators._util.arrays import Array
from aggregators.inputs.times import EARLIEST, LATEST
from aggregators.states.dump_reader import DumpReader, require

NEVER = -(2**62)  # before any time or window, with room left to subtract durations
FOREVER = 2**62
BLOCK = 64  # rows
SHORT, LONG = 4, 32  # the blocks that the two rules look back over
FIRST_TIMES = 3  # with `max_jump`, the watermark starts after this many distinct times
PIECE = 1 << 14  # rows worked on at once, which bounds the work that is redone after going back
_HISTORY = {"pending": None, "minima": SHORT, "medians": LONG, "marks": SHORT}  # and their lengths


class Watermark(NamedTuple):
    """The time `now` that a stream has reached, in microseconds. Each change returns a new watermark.

    It goes back if most recent rows are more than `lateness` behind it, since they would all be dropped.
    With `max_jump`, a time no further ahead than that is trusted, and raises it at once.
    """

    lateness: int = 0
    max_jump: int | None = None
    now: int = NEVER
    promised: int = NEVER  # the latest time given to `advance`; it never goes back before this
    pending: tuple[int, ...] = ()  # the times of the unfinished block
    minima: tuple[int, ...] = (NEVER,) * SHORT  # of the last blocks, oldest first
    medians: tuple[int, ...] = (NEVER,) * LONG
    marks: tuple[int, ...] = (NEVER,) * SHORT  # its time after each of the last blocks

    @property
    def is_blank(self) -> bool:
        """Whether it has been given no time at all."""
        return self.now == NEVER and not self.pending and self.medians[-1] == NEVER

    @property
    def has_settled(self) -> bool:
        """Whether 2,048 rows have come since it started, or since it last went back."""
        return self.medians[0] != NEVER

    @property
    def recent(self) -> int:
        """A guess at the present that lags less than `now`, which needs two more blocks to pass it."""
        return max(self.now, min(self.minima[-2:]))

    def after(self, times: Array) -> tuple[Watermark, Array]:
        """The watermark after these rows, and its time as each of them arrived."""
        if self.max_jump is None and len(self.pending) + len(times) < BLOCK:
            return self._replace(pending=(*self.pending, *times.tolist())), np.full(len(times), self.now)
        watermark, at_arrival, done = self, np.empty(len(times), np.int64), 0
        while done < len(times):
            watermark, piece = watermark._until_going_back(times[done : done + PIECE])
            at_arrival[done : done + len(piece)] = piece
            done += len(piece)
        return watermark, at_arrival

    def after_one(self, time: int) -> Watermark | None:
        """A short cut for one row that cannot move the watermark. None if it might."""
        if len(self.pending) == BLOCK - 1 or self.max_jump is not None:
            return None
        history = (*self.pending, time), self.minima, self.medians, self.marks
        return Watermark(self.lateness, None, self.now, self.promised, *history)

    def advanced(self, time: int) -> Watermark:
        """The watermark once the caller has said that the stream has reached this time."""
        return self._replace(now=max(self.now, time), promised=max(self.promised, time))

    def merged(self, other: Watermark) -> Watermark:
        """The watermark of two workers together, which is that of the one behind."""
        behind = min(self, other, key=lambda each: (each.is_blank, each.now, each.medians, each.pending))
        return behind._replace(lateness=self.lateness, max_jump=self.max_jump)

    def _until_going_back(self, times: Array) -> tuple[Watermark, Array]:
        """Like `after`, but it stops at the end of a block at which the watermark goes back."""
        rows = np.concatenate([np.array(self.pending, np.int64), times])
        blocks = np.sort(rows[: len(rows) // BLOCK * BLOCK].reshape(-1, BLOCK))
        minima = np.concatenate([self.minima, blocks[:, 0]])
        medians = np.concatenate([self.medians, blocks[:, BLOCK // 2 - 1]])
        ends = np.arange(1, len(blocks) + 1) * BLOCK - len(self.pending)

        reached = np.full(len(times) + 1, self.now)  # before the first row, and after each
        long_median = np.sort(_trailing(medians, LONG))[:, LONG // 2 - 1]
        reached[ends] = np.maximum(_trailing(minima, SHORT).min(axis=1), long_median)
        if self.max_jump is None:
            reached = np.maximum.accumulate(reached)
        else:
            reached = _running_maximum(self._with_start(reached, rows), times, self.max_jump)

        recent = _trailing(medians[-SHORT - len(blocks) :], SHORT)
        marks = np.concatenate([self.marks, reached[ends]])
        before = marks[: len(blocks)]  # its time before each series of recent blocks
        fooled = (recent.max(axis=1) < before - self.lateness) & (before > self.promised)
        if fooled.any():
            block = fooled.argmax()
            now = max(int(recent[block].min()), self.promised)
            return Watermark(self.lateness, self.max_jump, now, self.promised), reached[: ends[block]]
        history = rows[blocks.size :], minima[-SHORT:], medians[-LONG:], marks[-SHORT:]
        kept = (tuple(each.tolist()) for each in history)
        return Watermark(self.lateness, self.max_jump, int(reached[-1]), self.promised, *kept), reached[:-1]

    def _with_start(self, reached: Array, rows: Array) -> Array:
        """With `max_jump`, a stream starts at the earliest of the first few distinct times of a block."""
        assert self.max_jump is not None
        for start in range(0, len(rows), BLOCK) if self.now == NEVER else ():
            firsts = np.sort(np.unique(rows[start : start + BLOCK], return_index=True)[1])[:FIRST_TIMES]
            if len(firsts) == FIRST_TIMES:
                times = np.sort(rows[start + firsts])
                now = _running_maximum(np.full(FIRST_TIMES + 1, times[0]), times, self.max_jump)[-1]
                after = max(0, start + firsts[-1] + 1 - len(self.pending))
                if reached[:after].max(initial=NEVER) == NEVER:
                    reached[after] = max(reached[after], now)
                break
        return reached

    def dump(self) -> dict[str, Any]:
        history = {name: np.array(getattr(self, name), np.int64) for name in _HISTORY}
        return {"now": self.now, "promised": self.promised} | history

    def restored(self, saved: DumpReader) -> Watermark:
        now, promised = saved.value("now", int), saved.value("promised", int)
        history = [tuple(saved.array(name, "i", (length,)).tolist()) for name, length in _HISTORY.items()]
        in_range = all(EARLIEST <= time <= LATEST for time in {now, promised}.union(*history) - {NEVER})
        require(in_range and promised <= now and len(history[0]) < BLOCK, "the watermark is out of range")
        return Watermark(self.lateness, self.max_jump, now, promised, *history)


def _trailing(values: Array, count: int) -> Array:
    """For each value after the first `count`: a row of the `count` values that end with it."""
    return values.take(np.arange(1, len(values) - count + 1)[:, np.newaxis] + np.arange(count))


def _running_maximum(reached: Array, times: Array, max_jump: int) -> Array:
    """The running maximum of `reached`, and of each time that is at most `max_jump` ahead of that maximum."""
    if_all_trusted = np.maximum.accumulate(np.maximum(reached, np.concatenate([reached[:1], times])))
    if (times <= if_all_trusted[:-1] + max_jump).all():
        return if_all_trusted
    running = [now := int(reached[0])]
    for time, least in zip(times.tolist(), reached[1:].tolist(), strict=True):
        running.append(now := max(time if now < time <= now + max_jump else now, least))
    return np.array(running, np.int64)

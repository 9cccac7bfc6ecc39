"""The AUC of a window that is read after every row or few."""

from __future__ import annotations

import math
from bisect import bisect_left, bisect_right, insort
from collections import deque
from collections.abc import Generator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from aggregators._util.arrays import Array
from aggregators.core.buffers import PairFeed
from aggregators.states.scores.runs import CumulativeWeights, Run, pairs_above

# Its negatives and its positives, sorted; where its field of bits begins; and a 1 in each later field.
_Bucket = tuple[list[float], list[float], int, int]


@dataclass(slots=True)
class _Reader:
    """A place in a feed."""

    feed: PairFeed
    pos_label: Any = True
    at: int = 0


class PairCount:
    """The last `size` unweighted rows, and their pairs in order: an integer, so subtracting is exact.

    Each class's scores are in short sorted lists, one for each bucket of scores. How many lie in lower
    buckets is kept for all buckets in one long integer, a field of bits each, so one addition updates all.

    `next(readings, None)` counts the feed's new rows and gives the AUC, or None if rows may have come by
    another way. It does not hold signals back, which would cost more than a row does. Instead an
    interruption ends the generator, and the count is made again from the window, which has every row.
    """

    def __init__(self, size: int, positive: Array, scores: Array, arrived: int) -> None:
        edges = np.unique(np.sort(scores)[:: math.isqrt(len(scores)) + 1])
        width = size.bit_length() + 1
        shifts = range(0, width * (len(edges) + 1), width)
        ones = sum(1 << shift for shift in shifts)
        later = (ones >> (shift + width) << (shift + width) for shift in shifts)
        negatives, positives = np.sort(scores[~positive]), np.sort(scores[positive])
        self._buckets = list(zip(_cut(negatives, edges), _cut(positives, edges), shifts, later, strict=True))
        self._too_long = self._longest() + 32 * math.isqrt(size)
        homes = map(self._buckets.__getitem__, edges.searchsorted(scores).tolist())
        rows = deque(zip(positive.tolist(), scores.tolist(), homes, strict=True))
        doubled = int(pairs_above(CumulativeWeights(Run(positives)), Run(negatives)))
        self._before, self._reader = arrived, _Reader(PairFeed([], live=False))
        self.readings = _readings(
            self._reader, size, rows, edges.tolist(), self._buckets, 2**width - 1, doubled
        )

    @property
    def arrived(self) -> int:
        return self._before + self._reader.at // 2

    def _longest(self) -> int:
        return max(len(negatives) + len(positives) for negatives, positives, _, _ in self._buckets)

    @property
    def is_worn_out(self) -> bool:
        """Whether it was interrupted, or the scores have drifted so far that new buckets would pay."""
        readings: Any = self.readings
        return bool(readings.gi_running or not readings.gi_frame or self._longest() > self._too_long)

    def follow(self, feed: PairFeed, pos_label: Any) -> None:
        """Take the next rows from this feed."""
        self._before = self.arrived
        self._reader.feed, self._reader.pos_label, self._reader.at = feed, pos_label, 0

    def take(self, positive: Array, scores: Array) -> float | None:
        """The AUC, after counting these rows."""
        self.follow(feed := PairFeed(np.column_stack([positive, scores]).ravel().tolist()), True)
        auc, feed.live = next(self.readings), False
        return auc


def _readings(
    reader: _Reader,
    size: int,
    rows: deque[tuple[bool, float, _Bucket]],
    edges: list[float],
    buckets: list[_Bucket],
    mask: int,
    doubled: int,
) -> Generator[float | None, None, None]:
    """Everything is a local variable and inline, since a call costs a tenth of a row.

    `doubled` is twice the pairs in order, and `below` twice a bucket's lower scores, as a tie counts half.
    """
    lower_negatives = sum(len(negatives) * later for negatives, _, _, later in buckets)
    lower_positives = sum(len(positives) * later for _, positives, _, later in buckets)
    all_positives, room = sum(len(each[1]) for each in buckets), size - len(rows)
    while True:
        feed, start = reader.feed, reader.at
        new = feed.values[start:]  # a copy, since a signal handler may empty the list
        if not feed.live:
            yield None
            continue
        reader.at = start + len(new)
        new.reverse()
        while new:
            positive, score = new.pop() == reader.pos_label, float(new.pop())
            negatives, positives, shift, later = bucket = buckets[bisect_left(edges, score)]
            rows.append((positive, score, bucket))
            others = negatives if positive else positives
            at = bisect_left(others, score)
            below = at + (bisect_right(others, score) if at < len(others) and others[at] == score else at)
            if positive:
                insort(positives, score)
                lower_positives, all_positives = lower_positives + later, all_positives + 1
                doubled += below + 2 * (lower_negatives >> shift & mask)
            else:
                insort(negatives, score)
                lower_negatives += later
                doubled += 2 * (all_positives - (lower_positives >> shift & mask)) - below
            if room:
                room -= 1
                continue
            positive, score, (negatives, positives, shift, later) = rows.popleft()
            others = negatives if positive else positives
            at = bisect_left(others, score)
            below = at + (bisect_right(others, score) if at < len(others) and others[at] == score else at)
            if positive:
                del positives[bisect_left(positives, score)]
                lower_positives, all_positives = lower_positives - later, all_positives - 1
                doubled -= below + 2 * (lower_negatives >> shift & mask)
            else:
                del negatives[bisect_left(negatives, score)]
                lower_negatives -= later
                doubled -= 2 * (all_positives - (lower_positives >> shift & mask)) - below
        pairs = all_positives * (size - room - all_positives)
        yield doubled / (2 * pairs) if pairs else math.nan


def _cut(scores: Array, edges: Array) -> list[list[float]]:
    """Sorted scores, in a list for each bucket. A bucket ends with its edge."""
    ends, values = [0, *scores.searchsorted(edges, "right").tolist(), len(scores)], scores.tolist()
    return [values[start:end] for start, end in pairwise(ends)]

"""The AUC of a window that is read often, without sorting the whole window for each read."""

from __future__ import annotations

import bisect
import math
from collections import deque
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import numpy as np

from aggregators._util.arrays import Array
from aggregators.core.buffers import PairFeed
from aggregators.states.rows import Rows
from aggregators.states.scores import runs
from aggregators.states.scores.by_class import Scores
from aggregators.states.scores.runs import CumulativeWeights, Run, pairs_above

if TYPE_CHECKING:
    from aggregators.compose.rolling.recent import Recent


def _insert(scores: list[float], score: float) -> None:
    at = bisect.bisect_left(scores, score)
    scores[at:at] = (score,)  # moves the tail in one piece, where `insort` moves it item by item


class PairCount:
    """The last `size` unweighted rows, and their pairs in order: an integer, so subtracting is exact.

    It takes rows without holding signals back, which would cost more than a row does. If it is interrupted,
    it stays `in_use`, and is thrown away: the window itself still has every row.
    """

    LONG = 50_000  # in a shorter window, shifting a plain list beats a SortedList's bookkeeping

    def __init__(self, size: int, positive: Array, scores: Array, arrived: int) -> None:
        self.in_use = False
        self._room = size - len(scores)
        self._labels, self._scores = deque(positive.tolist()), deque(scores.tolist())
        negatives, positives = (runs.sort([Run(scores[side])]) for side in (~positive, positive))
        self._doubled = int(pairs_above(CumulativeWeights(positives), negatives))  # a tie counts half
        container: Any = list
        operations: tuple[Callable[..., Any], ...] = _insert, bisect.bisect_left, bisect.bisect_right
        if size > self.LONG:
            from sortedcontainers import SortedList

            container = SortedList
            operations = SortedList.add, SortedList.bisect_left, SortedList.bisect_right
        lists = (container(run.scores.tolist()) for run in (negatives, positives))
        self._sorted: tuple[Any, ...] = *lists, *operations
        self._before, self._read = arrived, 0
        self.follow(PairFeed([], live=False), True)

    @property
    def arrived(self) -> int:
        return self._before + self._read // 2

    def follow(self, feed: PairFeed, pos_label: Any) -> None:
        """Take the next rows from this feed."""
        self._before, self._read = self.arrived, 0
        self._feed, self._pos_label = feed, pos_label

    def take(self, positive: Array, scores: Array) -> float | None:
        """The AUC, after counting these rows."""
        self.follow(feed := PairFeed(np.column_stack([positive, scores]).ravel().tolist()), True)
        auc, feed.live = self.catch_up(), False
        return auc

    def catch_up(self) -> float | None:
        """The AUC, after counting the feed's new rows; None if rows may have come by another way.

        Everything is inline, since a call costs a tenth of a row.
        """
        if self.in_use:
            return None
        self.in_use = True
        new = self._feed.values[self._read :]
        if not self._feed.live:
            self.in_use = False
            return None
        negatives, positives, insert, below, up_to = self._sorted
        doubled, labels, scores = self._doubled, self._labels, self._scores
        self._read += len(new)
        for label in (values := iter(new)):
            score = float(next(values))
            scores.append(score)
            if label == self._pos_label:
                labels.append(True)
                insert(positives, score)
                lower = below(negatives, score)
                doubled += lower + up_to(negatives, score)
            else:
                labels.append(False)
                insert(negatives, score)
                lower = below(positives, score)
                doubled += 2 * len(positives) - lower - up_to(positives, score)
            if self._room:
                self._room -= 1
                continue
            score = scores.popleft()
            if labels.popleft():
                del positives[below(positives, score)]
                doubled -= below(negatives, score) + up_to(negatives, score)
            else:
                del negatives[below(negatives, score)]
                doubled -= 2 * len(positives) - below(positives, score) - up_to(positives, score)
        self._doubled, pairs = doubled, len(negatives) * len(positives)
        self.in_use = False
        return doubled / (2 * pairs) if pairs else math.nan


class _Sides(NamedTuple):
    """Some rows, sorted by class; each class's weight; and twice the weight of their pairs in order."""

    negatives: CumulativeWeights
    positives: CumulativeWeights
    negative: float
    positive: float
    doubled: float

    @classmethod
    def of(cls, batches: list[Rows], state: Scores) -> _Sides:
        pieces: tuple[list[Run], list[Run]] = [], []
        for batch in batches:
            rows, weights = batch.weighted(state.weights)
            positive, scores = rows[state.positive], rows[state.scores].astype(np.float64, copy=False)
            for side, chosen in zip(pieces, (~positive, positive), strict=True):
                kept = None if weights is None else weights.compress(chosen)
                side.append(Run(scores.compress(chosen), kept))
        negatives, positives = (CumulativeWeights(runs.sort(side)) for side in pieces)
        negative, positive_weight = negatives.run.total, positives.run.total
        # Positives are usually the fewer, so they are the ones searched for.
        doubled = 2 * negative * positive_weight - pairs_above(negatives, positives.run)
        return cls(negatives, positives, negative, positive_weight, doubled)


class RollingAUC:
    """Reads the AUC of a lone window in the way that suits how many rows come between reads.

    After a few rows, a `PairCount` takes them one by one. After more, or with weights, the rows at the
    window's two ends are counted against its sorted middle, which serves until the window's start reaches it.
    """

    FEW_ROWS = 32  # taking so many rows one by one costs about as much as any other read
    ROWS_PER_READ = 500  # and so does building a `PairCount` of so many

    def __init__(self) -> None:
        self.pairs: PairCount | None = None
        self._middle: tuple[int, int, _Sides] | None = None
        self._last_read = self._margin = 0
        self._credit = 0.0  # the reads that a `PairCount` has saved, or would have

    def value(self, window: Recent) -> float | None:
        """The AUC of the window's one state, or None if it is best computed from all the rows."""
        state = cast(Scores, window.layout[0])
        if self.pairs and self.pairs.in_use:
            self.pairs = None
        new = window.arrived - (self.pairs.arrived if self.pairs else self._last_read)
        self._last_read, price = window.arrived, 4 + min(window.size, window.arrived) / self.ROWS_PER_READ
        if new:
            self._credit = min(max(self._credit + 1 - new / self.FEW_ROWS, 0), price)
        if self.pairs and self._credit and new <= window.size and (rows := _unweighted(window, state, new)):
            return self.pairs.take(*rows)
        if self._credit == price and (rows := _unweighted(window, state, window.size)):
            self.pairs, self._middle = PairCount(window.size, *rows, window.arrived), None
            return self.pairs.take(*(column[:0] for column in rows))
        self.pairs = None
        return self._from_middle(window, state, new)

    def _from_middle(self, window: Recent, state: Scores, new: int) -> float | None:
        start, end = max(0, window.arrived - window.size), window.arrived
        margin = math.isqrt((end - start) * max(new, 1)) // 2  # evens the costs of the middle and the ends
        if not self._middle or start > self._middle[0] or end - self._middle[1] > self._margin:
            self._middle, self._margin = None, margin
            if 3 * margin >= end - start:
                return None
            self._middle = start + margin, end, _Sides.of(window.rows(start + margin, end), state)
        first, last, middle = self._middle
        ends = _Sides.of(window.rows(start, first) + window.rows(last, end), state)
        pairs = (middle.negative + ends.negative) * (middle.positive + ends.positive)
        if not 1e-200 < pairs < 1e200:  # a class is missing, or the weights need scaling
            return None
        doubled = middle.doubled + ends.doubled + pairs_above(middle.positives, ends.negatives.run)
        doubled += 2 * middle.negative * ends.positive - pairs_above(middle.negatives, ends.positives.run)
        return min(1.0, max(0.0, doubled / (2 * pairs)))


def _unweighted(window: Recent, state: Scores, count: int) -> tuple[Array, Array] | None:
    """The labels and scores of the last rows, in order, unless some have weights."""
    batches = list(window.numbered(window.arrived - count, window.arrived))
    if any(rows.get(state.weights) is not None for _, rows in batches):
        return None
    if not batches:
        return np.zeros(0, bool), np.zeros(0)
    order = np.concatenate([serials for serials, _ in batches]).argsort(kind="stable")
    positive = np.concatenate([rows[state.positive] for _, rows in batches])
    scores = np.concatenate([rows[state.scores] for _, rows in batches])
    return positive[order], scores[order]

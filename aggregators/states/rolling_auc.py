"""The AUC of a window that is read often, without sorting the whole window for each read."""

from __future__ import annotations

import bisect
import math
from collections import deque
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import numpy as np

from aggregators.common import Array
from aggregators.states import runs
from aggregators.states.rows import Rows
from aggregators.states.runs import Ladder, Run, pairs_above
from aggregators.states.scores import Scores

if TYPE_CHECKING:
    from aggregators.states.recent import Recent


class _Sorted(NamedTuple):
    """One class's scores in ascending order, and the operations on them."""

    scores: Any
    add: Callable[[float], None]
    below: Callable[[float], int]
    up_to: Callable[[float], int]


class PairCount:
    """The last `size` unweighted rows, and their pairs in order: an integer, so subtracting is exact."""

    LONG = 50_000  # in a shorter window, shifting a plain list beats a SortedList's bookkeeping

    def __init__(self, size: int, positive: Array, scores: Array, arrived: int) -> None:
        self.size, self.arrived = size, arrived
        self._rows = deque(zip(positive.tolist(), scores.tolist(), strict=True))
        negatives, positives = (runs.sort([Run(scores[side])]) for side in (~positive, positive))
        self._doubled = int(pairs_above(Ladder(positives), negatives))
        self._sides = self._sorted(negatives.scores.tolist()), self._sorted(positives.scores.tolist())
        # A lane of labels and scores that is followed in place, for as long as its tally keeps this version.
        self.version, self._lane, self._read, self._pos_label = -1, list[Any](), 0, None

    def _sorted(self, scores: list[float]) -> _Sorted:
        if self.size <= self.LONG:
            operations = bisect.insort, bisect.bisect_left, bisect.bisect_right
            return _Sorted(scores, *(partial(each, scores) for each in operations))
        from sortedcontainers import SortedList

        tree = SortedList(scores)
        return _Sorted(tree, tree.add, tree.bisect_left, tree.bisect_right)

    def push(self, positive: bool, score: float) -> None:
        """Count a row, and forget the oldest if the window is full."""
        rows, sides = self._rows, self._sides
        rows.append((positive, score))
        sides[positive][1](score)
        self.arrived += 1
        self._doubled += self._pairs(positive, score)
        if len(rows) > self.size:
            positive, score = rows.popleft()
            scores, _, below, _ = sides[positive]
            del scores[below(score)]
            self._doubled -= self._pairs(positive, score)

    def _pairs(self, positive: bool, score: float) -> int:
        """Twice the pairs in order that a row makes with the other class, a tie counting half."""
        others, _, below, up_to = self._sides[not positive]
        lower, count = below(score), len(others)
        doubled = lower + up_to(score) if lower < count and others[lower] == score else 2 * lower
        return doubled if positive else 2 * count - doubled

    def follow(self, lane: list[Any], version: int, pos_label: Any) -> None:
        self.version, self._lane, self._read, self._pos_label = version, lane, 0, pos_label

    def catch_up(self) -> float:
        """The value, after counting whatever is new in the lane."""
        lane, at = self._lane, self._read
        while at < len(lane):
            self.push(bool(lane[at] == self._pos_label), float(lane[at + 1]))
            at += 2
        self._read = at
        return self.value()

    def value(self) -> float:
        pairs = len(self._sides[0][0]) * len(self._sides[1][0])
        return self._doubled / (2 * pairs) if pairs else math.nan


class _Sides(NamedTuple):
    """Some rows, sorted by class; each class's weight; and twice the weight of their pairs in order."""

    negatives: Ladder
    positives: Ladder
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
                side.append(
                    Run(scores.compress(chosen), None if weights is None else weights.compress(chosen))
                )
        negatives, positives = (Ladder(runs.sort(side)) for side in pieces)
        negative, weight = negatives.run.total, positives.run.total
        # Positives are usually the fewer, so they are the ones searched for.
        return cls(
            negatives,
            positives,
            negative,
            weight,
            2 * negative * weight - pairs_above(negatives, positives.run),
        )


class RollingAUC:
    """Reads the AUC of a lone window in the way that suits how many rows come between reads.

    After a few rows, a `PairCount` takes them one by one. After more, or with weights, the rows at the
    window's two ends are counted against its sorted middle, which serves until the window's start reaches it.
    """

    FEW_ROWS = 32  # so many through a `PairCount` cost about as much as any other read
    ROWS_PER_READ = 500  # and so does building one for so many

    def __init__(self) -> None:
        self.pairs: PairCount | None = None
        self._middle: tuple[int, int, _Sides] | None = None
        self._last_read = self._margin = 0
        self._credit = 0.0  # the reads that a `PairCount` has saved, or would have

    def value(self, window: Recent) -> float | None:
        """The AUC of the window's one state, or None if it is best computed from all the rows."""
        state = cast(Scores, window.layout[0])
        new = window.arrived - (self.pairs.arrived if self.pairs else self._last_read)
        self._last_read, price = window.arrived, 4 + min(window.size, window.arrived) / self.ROWS_PER_READ
        if new:
            self._credit = min(max(self._credit + 1 - new / self.FEW_ROWS, 0), price)
        if self.pairs and self._credit and new <= window.size and (rows := _unweighted(window, state, new)):
            for positive, score in zip(rows[0].tolist(), rows[1].tolist(), strict=True):
                self.pairs.push(positive, score)
        elif self._credit == price and (rows := _unweighted(window, state, window.size)):
            self.pairs, self._middle = PairCount(window.size, *rows, window.arrived), None
        else:
            self.pairs = None
            return self._from_middle(window, state, new)
        return self.pairs.value()

    def _from_middle(self, window: Recent, state: Scores, new: int) -> float | None:
        start, end = max(0, window.arrived - window.size), window.arrived
        margin = math.isqrt((end - start) * max(new, 1))  # evens the cost of sorting the middle and the ends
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
    positive, scores = (
        np.concatenate([rows[column] for _, rows in batches]) for column in (state.positive, state.scores)
    )
    return positive[order], scores[order]

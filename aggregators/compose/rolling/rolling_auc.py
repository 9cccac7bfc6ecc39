"""The AUC of a window that is read often, without sorting the whole window for each read."""

from __future__ import annotations

import bisect
import math
from collections import deque
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import numpy as np

from aggregators._util.arrays import Array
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
    """The last `size` unweighted rows, and their pairs in order: an integer, so subtracting is exact."""

    LONG = 50_000  # in a shorter window, shifting a plain list beats a SortedList's bookkeeping

    def __init__(self, size: int, positive: Array, scores: Array, arrived: int) -> None:
        self._room = size - len(scores)
        self._labels, self._scores = deque(positive.tolist()), deque(scores.tolist())
        negatives, positives = (runs.sort([Run(scores[side])]) for side in (~positive, positive))
        self._doubled = int(
            pairs_above(CumulativeWeights(positives), negatives)
        )  # twice, as a tie counts half
        container: Any = list
        operations: tuple[Callable[..., Any], ...] = _insert, bisect.bisect_left, bisect.bisect_right
        if size > self.LONG:
            from sortedcontainers import SortedList

            container = SortedList
            operations = SortedList.add, SortedList.bisect_left, SortedList.bisect_right
        lists = (container(run.scores.tolist()) for run in (negatives, positives))
        self._sorted: tuple[Any, ...] = *lists, *operations
        self._before, self._read = arrived, 0
        self.follow([], True)

    @property
    def arrived(self) -> int:
        return self._before + self._read // 2

    def follow(self, lane: list[Any], pos_label: Any) -> None:
        """Take the next rows from a list of labels and scores in turn."""
        self._before, self._read = self.arrived, 0
        self._lane, self._pos_label = lane, pos_label

    def catch_up(self) -> float:
        """The AUC, after counting what is new in the lane. All inline: a call costs a tenth of a row."""
        negatives, positives, insert, below, up_to = self._sorted
        lane, at, doubled = self._lane, self._read, self._doubled
        while at < len(lane):
            positive, score = lane[at] == self._pos_label, float(lane[at + 1])
            self._labels.append(positive)
            self._scores.append(score)
            insert(positives if positive else negatives, score)
            at, sign = at + 2, 1
            while True:  # once for the row that comes, and again for the one that leaves
                others = negatives if positive else positives
                lower, count = below(others, score), len(others)
                lower += up_to(others, score) if lower < count and others[lower] == score else lower
                doubled += sign * (lower if positive else 2 * count - lower)
                if sign < 0:
                    break
                if self._room:
                    self._room -= 1
                    break
                positive, score, sign = self._labels.popleft(), self._scores.popleft(), -1
                own = positives if positive else negatives
                del own[below(own, score)]
        self._read, self._doubled = at, doubled
        pairs = len(negatives) * len(positives)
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
            self.pairs.follow(np.column_stack(rows).ravel().tolist(), True)
        elif self._credit == price and (rows := _unweighted(window, state, window.size)):
            self.pairs, self._middle = PairCount(window.size, *rows, window.arrived), None
        else:
            self.pairs = None
            return self._from_middle(window, state, new)
        return self.pairs.catch_up()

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

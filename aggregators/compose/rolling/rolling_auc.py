"""The AUC of a window that is read often, without sorting the whole window for each read."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, NamedTuple, cast

import numpy as np

from aggregators._util.arrays import Array
from aggregators.compose.rolling.pair_count import PairCount
from aggregators.states.rows import Rows
from aggregators.states.scores import runs
from aggregators.states.scores.by_class import Scores
from aggregators.states.scores.runs import CumulativeWeights, Run, pairs_above

if TYPE_CHECKING:
    from aggregators.compose.rolling.recent import Recent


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
        if self.pairs and self.pairs.is_worn_out:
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
    scores = np.concatenate([rows[state.scores] for _, rows in batches], dtype=np.float64)
    return positive[order], scores[order]

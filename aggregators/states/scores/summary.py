"""A summary of one class's scores whose error is known: weighted Greenwald-Khanna, on whole arrays.

A few scores, the points, are kept. Any other row is known only to lie between two of them, and its weight is
recorded at both. Weights are only ever added, so a tiny one is not lost beside a huge one elsewhere.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from aggregators._util.arrays import Array
from aggregators._util.grouping import spans, starts
from aggregators.states.scores.runs import Run

BYTES_PER_POINT = 48
_ESTIMATE_SIZE, _MAX_PIECES = 1 << 15, 16  # the scores that an estimate aims at, and the most in one gap
_LARGEST, _TINY = np.finfo(np.float64).max, 5e-324


class SummaryPoints(NamedTuple):
    """Distinct ascending scores, and the weight at and around each. Never changed in place."""

    scores: Array
    at: Array  # weight known to be at this score
    down: Array  # weight of the rows that are this low at the least
    up: Array  # weight of the same rows, by how high they are at the most
    between: Array  # weight of the same rows, by the gap above this score being the best guess of their place
    squares: Array  # sum of the squared weights of the rows in `at` and `between`

    @property
    def total(self) -> float:
        return float(self.at.sum() + self.down.sum())

    @property
    def balanced(self) -> bool:
        """Whether the total is finite, and `down`, `up` and `between` hold the same weight."""
        same = np.isclose(self.down.sum(), [self.up.sum(), self.between.sum()], rtol=1e-6, atol=1e-300).all()
        return bool(same and self.total < np.inf)

    def envelope(self) -> tuple[Run, Run]:
        """Every row as low, and as high, as it may be."""
        return _with_weight(self.scores, self.at + self.down), _with_weight(self.scores, self.at + self.up)

    def _split_squares(self) -> tuple[Array, Array]:
        """The parts of `squares` that belong to `at`, and to `between`."""
        known = self.at + self.between
        of_at, of_between = (
            np.multiply(self.squares, part / known, out=np.zeros_like(part), where=part > 0)
            for part in (self.at, self.between)
        )
        return of_at, of_between

    @np.errstate(all="ignore")
    def estimate(self) -> Run:
        """The uncertain rows spread evenly over their gaps. Tied on one score, they would lift precision."""
        of_at, of_between = self._split_squares()
        most = min(_MAX_PIECES, math.ceil(_ESTIMATE_SIZE / len(of_at)))
        pieces = np.fmax(np.fmin(self.between / of_between * self.between, most), 1).astype(np.intp)
        point, piece = spans(pieces + 1)  # piece 0 is the point itself
        probabilities = _are_probabilities(self.scores)
        evened = _evened(self.scores, probabilities)
        step = np.diff(evened, append=evened[-1]) / pieces
        scores = _unevened(evened.take(point) + step.take(point) * (piece - 0.5), probabilities)
        # Rounding must not carry a score out of its gap, or out of order.
        scores = np.maximum.accumulate(
            scores.clip(self.scores.take(point), self.scores.take(point + 1, mode="clip"))
        )
        weights, squares = ((each / pieces).take(point) for each in (self.between, of_between))
        own = np.flatnonzero(piece == 0)
        scores[own], weights[own], squares[own] = self.scores, self.at, of_at
        return _with_weight(scores, weights, squares)

    def scaled(self, factor: float) -> SummaryPoints:
        """Every weight times `factor`, without the points that it leaves weightless."""
        if factor == 1:
            return self
        weights = [column * factor for column in (self.at, self.down, self.up, self.between)]
        left = sum(weights) > 0
        return SummaryPoints(
            *(each[left] for each in (self.scores, *weights, self.squares * factor * factor))
        )

    @np.errstate(all="ignore")
    def _refined(self, scores: Array) -> Array:
        """All columns but `scores`, on these points, which include ours. A gap is shared out by length."""
        columns = np.zeros((5, len(scores)))
        if not len(self.scores):
            return columns
        places = scores.searchsorted(self.scores)
        inside = slice(places[0], places[-1])
        gap = np.arange(len(places) - 1).repeat(np.diff(places))
        lengths = np.diff(_evened(scores, _are_probabilities(scores)))[inside] + _TINY
        shares = lengths / np.bincount(gap, lengths).take(gap)
        of_at, of_between = self._split_squares()
        columns[3, inside] = self.between.take(gap) * shares
        np.multiply(of_between.take(gap), shares, out=columns[4, inside], where=shares > 0)
        columns[:3, places] = self.at, self.down, self.up
        columns[4, places] += of_at
        return columns

    def plus(self, other: SummaryPoints) -> SummaryPoints:
        """The rows of both, on the points of both. The bounds lose nothing."""
        scores = _union(self.scores, other.scores)
        return SummaryPoints(scores, *(self._refined(scores) + other._refined(scores)))

    def plus_rows(self, run: Run, size: int) -> SummaryPoints:
        """Add a sorted run, with only those of its scores as new points that `thinned(size)` might keep."""
        run = run._replace(scores=run.scores.astype(np.float64, copy=False))
        scores = _union(self.scores, self._candidates(run, size))
        return SummaryPoints(scores, *(self._refined(scores) + _binned(run, scores)))

    def _candidates(self, run: Run, size: int) -> Array:
        tail = tail_size(size)
        floor = self.scores[-tail] if len(self.scores) >= tail else -np.inf
        highest = _distinct(run.scores[run.scores.searchsorted(floor) :])[-tail:]
        running = None if run.weights is None else run.weights.cumsum()
        weight = len(run.scores) if running is None else running[-1]
        # The root gives enough points even if the whole run lies at one end, as sorted input does.
        count = int(size / 2 * np.sqrt(np.fmin(weight / (weight + self.total), 1))) + 2
        ranks = _unstretched(np.linspace(-1, 1, count)) * weight
        rows = ranks.astype(np.intp) if running is None else running.searchsorted(ranks)
        spread = run.scores.take(rows, mode="clip")
        return _distinct(np.sort(np.concatenate([spread, run.scores[[0, -1]], highest])))

    def thinned(self, size: int) -> SummaryPoints:
        """At most `size` points. Those go whose loss leaves the least weight in doubt; the tail stays."""
        if len(self.scores) <= size:
            return self
        total = self.total
        surely_up_to = _stretched((self.at + self.up).cumsum() / total)
        maybe_up_to = _stretched((self.at + self.down).cumsum() / total)
        kept = np.arange(len(self.scores))
        while len(kept) > size:
            body = kept[: len(kept) - tail_size(size) + 1]
            doubt = maybe_up_to[body[2:] - 1] - surely_up_to[body[:-2]]
            # Dropping more than needed leaves room for the next few runs.
            count = min(len(kept) - size + size // 8, (len(doubt) + 1) // 2)
            cheap = np.sort(doubt.argpartition(count - 1)[:count])
            kept = np.delete(kept, _without_neighbours(cheap) + 1)
        dropped = np.ones(len(self.scores), bool)
        dropped[kept] = False
        below = (~dropped).cumsum() - 1
        loose = self.at * dropped
        return SummaryPoints(
            self.scores[kept],
            self.at[kept],
            np.bincount(below, self.down + loose),
            np.bincount(below + dropped, self.up + loose),
            np.bincount(below, self.between + loose),
            np.bincount(below, self.squares),
        )


NO_POINTS = SummaryPoints(*np.empty((6, 0)))


def tail_size(size: int) -> int:
    """How many of the highest distinct scores are kept exactly, out of `size` points."""
    return max(1, size // 8)


def _binned(run: Run, points: Array) -> tuple[Array, ...]:
    """All columns but `scores` for a sorted run, on points that span it."""
    scores = run.scores
    first = scores.searchsorted(points)
    hit = np.flatnonzero(scores.take(first, mode="clip") == points)
    past = first.copy()
    past[hit] = scores.searchsorted(points[hit], "right")
    at: Array
    down: Array
    at, down = past - first, np.append(first[1:], len(scores)) - past
    if run.weights is None:
        at, down = at.astype(np.float64), down.astype(np.float64)
        squares = at + down
    else:
        bins = np.arange(2 * len(points)).repeat(np.column_stack([at, down]).ravel())
        sums = np.bincount(bins, run.weights, 2 * len(points))
        at, down = sums[::2].copy(), sums[1::2].copy()
        squares = np.bincount(bins >> 1, run.each_square(), len(points))
    return at, down, np.append(0.0, down[:-1]), down, squares


def _are_probabilities(scores: Array) -> bool:
    return bool(scores[0] >= 0 and scores[-1] <= 1)


def _evened(scores: Array, probabilities: bool) -> Array:
    """Scores on a scale where their density changes slowly, and where no difference overflows."""
    if not probabilities:
        return np.asarray(scores.clip(-_LARGEST, _LARGEST) / 4)
    inside = scores.clip(1e-300, 1 - 2**-53)
    log_odds: Array = np.log(inside / (1 - inside))
    return log_odds


def _unevened(evened: Array, probabilities: bool) -> Array:
    scores: Array = 1 / (1 + np.exp(-evened)) if probabilities else evened * 4
    return scores


def _stretched(share: Array) -> Array:
    """Ranks from [0, 1] to [-1, 1], magnifying both ends, and most the top, which decides precision."""
    share = np.minimum(share, 1)
    stretched: Array = np.sqrt(share) - np.cbrt(1 - share)
    return stretched


_RANKS = 1 - (1 - np.linspace(0, 1, 257) ** 2) ** 3


def _unstretched(stretched: Array) -> Array:
    return np.asarray(np.interp(stretched, _stretched(_RANKS), _RANKS))


def _without_neighbours(places: Array) -> Array:
    """Every other one of each stretch of consecutive places: a drop changes what its neighbours cost."""
    firsts = np.maximum.accumulate(places * (np.diff(places, prepend=-2) > 1))
    return places.compress((places - firsts) & 1 == 0)


def _distinct(scores: Array) -> Array:
    return scores.take(starts(scores))


def _union(ours: Array, theirs: Array) -> Array:
    return _distinct(np.sort(np.concatenate([ours, theirs]), kind="stable"))  # a linear merge


def _with_weight(scores: Array, weights: Array, squares: Array | None = None) -> Run:
    some = weights > 0
    return Run(scores[some], weights[some], None if squares is None else squares[some])

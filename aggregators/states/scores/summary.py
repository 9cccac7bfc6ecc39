"""A summary of one class's scores whose error is known: weighted Greenwald-Khanna, on whole arrays.

A few scores, the knots, are kept. Any other row is known only to lie between two of them, and its weight is
recorded at both. Weights are only ever added, so a tiny one is not lost beside a huge one elsewhere.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from aggregators._util.arrays import Array
from aggregators.states.scores.runs import Run

BYTES_PER_KNOT = 40
_LARGEST = np.finfo(np.float64).max


class SummaryPoints(NamedTuple):
    """Distinct ascending scores, and the weight at and around each. Never changed in place."""

    scores: Array
    at: Array  # weight known to be at this score
    down: Array  # weight of the rows that are this low at the least
    up: Array  # weight of the same rows, by how high they are at the most
    squares: Array  # sum of the squared weights of the rows in `at` and `down`

    @property
    def total(self) -> float:
        return float(self.at.sum() + self.down.sum())

    @property
    def balanced(self) -> bool:
        """Whether the total is finite, and `down` and `up` hold the same weight, as they must."""
        same = np.isclose(self.down.sum(), self.up.sum(), rtol=1e-6, atol=1e-300)
        return bool(same and self.total < np.inf)

    def envelope(self) -> tuple[Run, Run]:
        """Every row as low, and as high, as it may be."""
        return _with_weight(self.scores, self.at + self.down), _with_weight(self.scores, self.at + self.up)

    def estimate(self) -> Run:
        """The mean of both envelopes, with uncertain rows between knots, where they tie with nothing."""
        scores, weights, squares = np.zeros((3, 2 * len(self.scores)))
        halves = self.scores.clip(-_LARGEST, _LARGEST) / 2
        scores[::2] = self.scores
        scores[1:-1:2] = (halves[:-1] + halves[1:]).clip(self.scores[:-1], self.scores[1:])
        weights[::2] = self.at
        weights[1:-1:2] = (self.down[:-1] + self.up[1:]) / 2
        for place, part in enumerate([self.at, self.down]):
            share = np.divide(part, self.at + self.down, out=np.zeros_like(part), where=part > 0)
            np.multiply(self.squares, share, out=squares[place::2], where=share > 0)
        return _with_weight(scores, weights, squares)

    def scaled(self, factor: float) -> SummaryPoints:
        """Every weight times `factor`, without the knots that it leaves weightless."""
        if factor == 1:
            return self
        at, down, up = self.at * factor, self.down * factor, self.up * factor
        squares, left = self.squares * factor * factor, at + down + up > 0
        return SummaryPoints(*(column[left] for column in (self.scores, at, down, up, squares)))

    def plus(self, other: SummaryPoints) -> SummaryPoints:
        """The rows of both, on the knots of both. Nothing is lost."""
        scores = np.concatenate([self.scores, other.scores])
        order = scores.argsort(kind="stable")  # a linear merge, as both halves are sorted
        first = _starts_of_ties(scores[order])
        place = np.empty_like(order)
        place[order] = first.cumsum() - 1
        sums = (np.bincount(place, np.concatenate(pair)) for pair in zip(self[1:], other[1:], strict=True))
        return SummaryPoints(scores[order[first]], *sums)

    def plus_rows(self, run: Run, size: int) -> SummaryPoints:
        """Add a sorted run, with only those of its scores as new knots that `thinned(size)` might keep."""
        run = run._replace(scores=run.scores.astype(np.float64, copy=False))
        fresh = self._candidates(run, size)
        before = self.scores.searchsorted(fresh)
        unseen = np.append(self.scores, np.nan)[before] != fresh
        fresh = fresh[unseen]
        old = np.ones(len(self.scores) + len(fresh), bool)
        old[before[unseen] + np.arange(len(fresh))] = False
        scores = np.empty(len(old))
        scores[old], scores[~old] = self.scores, fresh
        columns = _binned(run, scores)
        places = np.flatnonzero(old)
        for column, earlier in zip(columns, self[1:], strict=True):
            np.add.at(column, places, earlier)
        return SummaryPoints(scores, *columns)

    def _candidates(self, run: Run, size: int) -> Array:
        tail = tail_size(size)
        floor = self.scores[-tail] if len(self.scores) >= tail else -np.inf
        highest = _distinct(run.scores[run.scores.searchsorted(floor) :])[-tail:]
        running = None if run.weights is None else run.weights.cumsum()
        weight = len(run.scores) if running is None else running[-1]
        # The root gives enough knots even if the whole run lies at one end, as sorted input does.
        count = int(size / 2 * np.sqrt(np.fmin(weight / (weight + self.total), 1))) + 2
        ranks = _unstretched(np.linspace(-1, 1, count)) * weight
        rows = ranks.astype(np.intp) if running is None else running.searchsorted(ranks)
        spread = run.scores.take(rows, mode="clip")
        return _distinct(np.sort(np.concatenate([spread, run.scores[[0, -1]], highest])))

    def thinned(self, size: int) -> SummaryPoints:
        """At most `size` knots. Those go whose loss leaves the least weight in doubt; the tail stays."""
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
            np.bincount(below, self.squares),
        )


NO_KNOTS = SummaryPoints(*np.empty((5, 0)))


def tail_size(size: int) -> int:
    """How many of the highest distinct scores are kept exactly, out of `size` knots."""
    return max(1, size // 8)


def _binned(run: Run, knots: Array) -> tuple[Array, Array, Array, Array]:
    """The `at`, `down`, `up` and `squares` of a sorted run, on knots that span it."""
    scores = run.scores
    first = scores.searchsorted(knots)
    hit = np.flatnonzero(scores.take(first, mode="clip") == knots)
    past = first.copy()
    past[hit] = scores.searchsorted(knots[hit], "right")
    at, down = past - first, np.append(first[1:], len(scores)) - past
    if run.weights is None:
        at, down = at.astype(np.float64), down.astype(np.float64)
        squares = at + down
    else:
        bins = np.arange(2 * len(knots)).repeat(np.column_stack([at, down]).ravel())
        sums = np.bincount(bins, run.weights, 2 * len(knots))
        at, down = sums[::2].copy(), sums[1::2].copy()
        squares = np.bincount(bins >> 1, run.each_square(), len(knots))
    return at, down, np.append(0.0, down[:-1]), squares


def _stretched(share: Array) -> Array:
    """Ranks from [0, 1] to [-1, 1], magnifying the ends, where rare classes and good models are judged."""
    share = np.minimum(share, 1)
    stretched: Array = np.sqrt(share) - np.sqrt(1 - share)
    return stretched


def _unstretched(stretched: Array) -> Array:
    share: Array = (1 + stretched * np.sqrt(2 - stretched**2)) / 2
    return share


def _without_neighbours(places: Array) -> Array:
    """Every other one of each stretch of consecutive places: dropping a knot changes its neighbours' cost."""
    starts = np.maximum.accumulate(places * (np.diff(places, prepend=-2) > 1))
    return places.compress((places - starts) & 1 == 0)


def _starts_of_ties(scores: Array) -> Array:
    first = np.ones(len(scores), bool)
    np.not_equal(scores[1:], scores[:-1], out=first[1:])
    return first


def _distinct(scores: Array) -> Array:
    return scores.compress(_starts_of_ties(scores))


def _with_weight(scores: Array, weights: Array, squares: Array | None = None) -> Run:
    some = weights > 0
    return Run(scores[some], weights[some], None if squares is None else squares[some])

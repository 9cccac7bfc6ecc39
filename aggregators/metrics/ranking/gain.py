"""Metrics of ranked results that have grades."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import KW_ONLY
from typing import Literal

import numpy as np

from aggregators._util.arrays import Array
from aggregators._util.options import require_base, require_number
from aggregators.core.plan import Scope
from aggregators.inputs.column_types import LARGEST, Whole
from aggregators.inputs.domains import EXPONENT
from aggregators.metrics.ranking.base import RankingMetric, read_grades
from aggregators.states.ranking.measures import Measure, Rankings
from aggregators.states.ranking.top_rows import places

Gains = Literal["linear", "exponential"] | Sequence[float]
Terms = tuple[Array, Array, Array]  # the query, the position and a value, for each of some places


def _exponential(labels: Array) -> Array:
    gains: Array = np.exp2(labels, dtype=np.float64) - 1
    return gains


def _looked_up(labels: Array, table: tuple[float, ...]) -> Array:
    return np.array(table, np.float64).take(labels)


def _discounted(query: Array, position: Array, gain: Array) -> Terms:
    discounts = 1 / np.log(np.arange(2, position.max(initial=0) + 3))
    return query, position, gain * discounts.take(position)


def _actual(rankings: Rankings, with_penalties: bool) -> Terms:
    actual = rankings.actual
    gain = actual.gain + actual.penalty if with_penalties else actual.gain
    return _discounted(actual.query, actual.position, gain)


def _ideal(rankings: Rankings) -> Terms:
    return _discounted(rankings.ideal.query, places(rankings.ideal.query), rankings.ideal.gain)


def _dcg(rankings: Rankings, k: int, base: float) -> Array:
    return rankings.total(*rankings.shared(_actual, True), k) * math.log(base)


def _ndcg(rankings: Rankings, k: int) -> Array:
    actual = rankings.total(*rankings.shared(_actual, False), k)
    return np.where(rankings.relevant > 0, actual / rankings.total(*rankings.shared(_ideal), k), 0)


class DCG(RankingMetric):
    """The sum of the top `k` rows' gains, each divided by the logarithm of its place plus 1.

    Args:
        k: How many rows of each query count, from the top. None is all of them.
        ties: "average" is the mean over all orders of tied rows, and "worst" puts the lower label first.
        empty: Whether a query with nothing relevant counts as "zero", or is one to "skip".
        gains: "linear" is the label itself, "exponential" is 2 ** label - 1, and a list has each label's.
        base: The base of the logarithm.
        whole_queries: Whether each query's rows come together, so that they need not be kept. It is checked.

    >>> dcg = ag.DCG(k=3)
    >>> dcg.update([2, 0, 1], [0.9, 0.5, 0.1], query=["q", "q", "q"])
    >>> round(dcg.compute(), 4)
    2.5
    """

    _: KW_ONLY
    gains: Gains = "linear"
    base: float = 2

    _range = (-math.inf, math.inf)

    def _check_options(self) -> None:
        super()._check_options()
        require_base(self.base)
        if not self.gains:
            raise ValueError("gains is an empty list; give each label a gain")
        for gain in () if isinstance(self.gains, str) else self.gains:
            require_number("each of gains", gain, 0, LARGEST)

    def _gains(self, on: Scope) -> int:
        if self.gains == "linear":
            return read_grades(on)
        if self.gains == "exponential":
            return on.derive(_exponential, read_grades(on, EXPONENT))
        last = len(self.gains) - 1
        grades = Whole(last, f"has no gain; pass whole numbers from 0 to {last}, or more gains=")
        return on.derive(_looked_up, read_grades(on, grades), table=tuple(self.gains))

    def _gain_means_relevant(self) -> bool:
        return isinstance(self.gains, str) or (not self.gains[0] and all(self.gains[1:]))

    def _measure(self, k: int) -> Measure:
        return Measure("dcg", _dcg, k, (float(self.base),), reads_gains=True)


class NDCG(DCG):
    """DCG over that of the best possible order. A negative grade counts as 0.

    Args:
        k: How many rows of each query count, from the top. None is all of them.
        ties: "average" is the mean over all orders of tied rows, and "worst" puts the lower label first.
        empty: Whether a query with nothing relevant counts as "zero", or is one to "skip".
        gains: "linear" is the label itself, "exponential" is 2 ** label - 1, and a list has each label's.
        base: The base of the logarithm.
        whole_queries: Whether each query's rows come together, so that they need not be kept. It is checked.

    >>> ndcg = ag.NDCG(k=2)
    >>> ndcg.update([[1, 0, 0], [0, 0, 1]], [[0.9, 0.5, 0.1], [0.9, 0.5, 0.1]])
    >>> ndcg.compute()
    0.5
    """

    _range = (0, 1)

    def _measure(self, k: int) -> Measure:
        return Measure("ndcg", _ndcg, k, reads_gains=True)

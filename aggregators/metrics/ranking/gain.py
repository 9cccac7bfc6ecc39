"""Metrics of ranked results, as means over queries."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import KW_ONLY
from typing import Any, ClassVar

import numpy as np

from aggregators._util.arrays import Array
from aggregators._util.options import require_base, require_choice, require_count, require_number
from aggregators.core.plan import Scope
from aggregators.inputs.column_types import FINITE, LARGEST, RANKED, Whole
from aggregators.inputs.domains import EXPONENT, RELEVANCE, shaped_like
from aggregators.inputs.labels import Id
from aggregators.metrics.base import Metric, Samples, pairs
from aggregators.states.base import State
from aggregators.states.ranking.queries import Measure, Queries, Ranking, Results
from aggregators.states.sums import Sums
from aggregators.stats import intervals

ALL_ROWS = 2**62


def _exponential(labels: Array) -> Array:
    gains: Array = np.exp2(labels, dtype=np.float64) - 1
    return gains


def _looked_up(labels: Array, table: tuple[float, ...]) -> Array:
    return np.array(table, np.float64).take(labels)


class QueryMetric(Metric):
    """The mean of a value for each query.

    Rows name their query in a column `query`, or each row of two matrices is a query.
    `whole_queries=True` promises that no query spans batches, so that nothing is kept per query.
    """

    _: KW_ONLY
    whole_queries: bool = False

    _range: ClassVar[tuple[float, float]] = (0, 1)

    def _check_options(self) -> None:
        require_choice("whole_queries", self.whole_queries, (False, True))

    def _measures(self) -> tuple[Measure, ...]:
        raise NotImplementedError

    def _worst_first(self) -> bool:
        return False

    def _gains(self, on: Scope, matrix: bool) -> int:
        return on.read("y_true", FINITE, matrix=matrix)

    def _states(self, on: Scope) -> tuple[State, ...]:
        if (wrapper := on.needs_whole_queries) and not self.whole_queries:
            raise ValueError(f"{wrapper} needs each query in one batch; pass whole_queries=True")
        matrix = on.is_matrix("y_true")
        gains, scores = self._gains(on, matrix), on.read("y_pred", RANKED, matrix=matrix)
        query = None
        if matrix:
            scores = on.derive_at_once(shaped_like, scores, on.read("y_true", FINITE, matrix=True))
        else:
            query = on.read("query", Id(), optional=on.plan.is_blank)
        whole = matrix or self.whole_queries
        return (Queries(gains, scores, on.weights, query, whole, self._worst_first(), self._measures()),)

    def _formula(self, queries: Queries) -> Array:
        return queries.sums(self._measures()[0]).mean[:, 0]

    def _ends(self, level: float, sums: Sums) -> tuple[Array, Array]:
        return intervals.mean(level, sums)

    def _interval(self, level: float, queries: Queries) -> Any:
        ends = self._ends(level, queries.sums(self._measures()[0]))
        return pairs(*(end[:, 0].clip(*self._range) for end in ends))


class RankingMetric(QueryMetric):
    """A metric of each query's top `k` rows (None: all of them).

    `ties` is "average" (over all their orders) or "worst". `empty` says whether a query with nothing
    relevant counts as "zero" or is a "skip".
    """

    k: int | None = 10
    _: KW_ONLY
    ties: str = "average"
    empty: str = "zero"

    _samples: ClassVar[Samples] = (
        ("ranking", {"k": 3}),
        ("ranking", {"ties": "worst"}),
        ("ranking_matrix", {"k": 2}),
    )

    def _measure(self) -> Measure:
        raise NotImplementedError

    def _check_options(self) -> None:
        super()._check_options()
        require_count("k", ALL_ROWS if self.k is None else self.k)
        require_choice("ties", self.ties, ("average", "worst"))
        require_choice("empty", self.empty, ("zero", "skip"))

    def _worst_first(self) -> bool:
        return self.ties == "worst"

    def _measures(self) -> tuple[Measure, ...]:
        measure = self._measure()
        return (Measure(_unless_empty, measure.k, (measure,)) if self.empty == "skip" else measure,)


def _unless_empty(results: Results, k: int, measure: Measure) -> Array:
    return np.where(results.relevant > 0, measure.function(results, k, *measure.arguments), np.nan)


def _discounted(ranking: Ranking, k: int) -> Array:
    discounts = 1 / np.log(np.arange(2, ranking.position.max(initial=0) + 3))
    return ranking.total(ranking.gain * discounts.take(ranking.position), k)


def _dcg(results: Results, k: int, base: float) -> Array:
    return _discounted(results.actual, k) * math.log(base)


def _ndcg(results: Results, k: int) -> Array:
    return np.where(results.relevant > 0, _discounted(results.actual, k) / _discounted(results.ideal, k), 0)


class DCG(RankingMetric):
    """The sum of the top `k` rows' gains, each divided by the logarithm, in `base`, of its position plus 1.

    `gains` is "linear" (the label itself), "exponential" (2 ** label - 1), or a list indexed by label.

    >>> dcg = ag.DCG(k=3)
    >>> dcg.update([2, 0, 1], [0.9, 0.5, 0.1], query=["q", "q", "q"])
    >>> round(dcg.compute(), 4)
    2.5
    """

    _: KW_ONLY
    gains: str | Sequence[float] = "linear"
    base: float = 2

    _range = (-math.inf, math.inf)

    def _check_options(self) -> None:
        super()._check_options()
        require_base(self.base)
        if not isinstance(self.gains, tuple) or not self.gains:
            require_choice("gains, if not a list,", self.gains, ("linear", "exponential"))
        for gain in self.gains if isinstance(self.gains, tuple) else ():
            require_number("each of gains", gain, 0, LARGEST)

    def _gains(self, on: Scope, matrix: bool) -> int:
        if self.gains == "linear":
            return super()._gains(on, matrix)
        if self.gains == "exponential":
            return on.derive(_exponential, on.read("y_true", EXPONENT, matrix=matrix))
        last = len(self.gains) - 1
        grades = Whole(last, f"has no gain; pass whole numbers from 0 to {last}, or more gains=")
        return on.derive(_looked_up, on.read("y_true", grades, matrix=matrix), table=tuple(self.gains))

    def _measure(self) -> Measure:
        return Measure(_dcg, self.k or ALL_ROWS, (self.base,))


class NDCG(DCG):
    """DCG over that of the best possible order.

    >>> ndcg = ag.NDCG(k=2)
    >>> ndcg.update([[1, 0, 0], [0, 0, 1]], [[0.9, 0.5, 0.1], [0.9, 0.5, 0.1]])
    >>> ndcg.compute()
    0.5
    """

    _range = (0, 1)

    def _gains(self, on: Scope, matrix: bool) -> int:
        gains = super()._gains(on, matrix)
        on.read("y_true", RELEVANCE, matrix=matrix)
        return gains

    def _measure(self) -> Measure:
        return Measure(_ndcg, self.k or ALL_ROWS)

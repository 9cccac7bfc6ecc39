"""What all metrics of ranked results share: each is a mean over queries."""

from __future__ import annotations

from dataclasses import KW_ONLY
from typing import Any, ClassVar, Literal

from aggregators._util.arrays import Array
from aggregators._util.options import require_count
from aggregators.core.plan import Scope
from aggregators.inputs.column_types import FINITE, RANKED, ColumnType
from aggregators.inputs.domains import shaped_like
from aggregators.inputs.keys import Id
from aggregators.metrics.base import Metric, Samples, pairs
from aggregators.states.base import State
from aggregators.states.ranking.means import QueryMeans
from aggregators.states.ranking.measures import ALL_ROWS, Measure
from aggregators.states.ranking.queries import Queries
from aggregators.states.ranking.whole_queries import WholeQueries
from aggregators.states.sums import Sums
from aggregators.stats import estimates, intervals
from aggregators.stats.levels import Level

Ties = Literal["average", "worst"]
Empty = Literal["zero", "skip"]


def read_grades(on: Scope, column_type: ColumnType = FINITE) -> int:
    return on.read("y_true", column_type, matrix=on.is_matrix("y_true"), id_lists="relevant")


class QueryMetric(Metric[float]):
    """The mean of a value for each query.

    Rows name their query in a column `query`; or each row of two matrices is a query; or `update` gets the
    `relevant` and the `retrieved` ids of each query.

    Args:
        whole_queries: Whether each query's rows come together, so that they need not be kept. It is checked.
    """

    _: KW_ONLY
    whole_queries: bool = False

    lower_is_better = False
    _tasks = ("ranking",)
    _range: ClassVar[tuple[float, float]] = (0, 1)
    _queries_recur: ClassVar[bool] = False  # whether part of a query's rows is a fair query by itself

    def _measures(self) -> tuple[Measure, ...]:
        raise NotImplementedError

    def _worst_first(self) -> bool:
        return False

    def _gains(self, on: Scope) -> int:
        return read_grades(on)

    def _gain_means_relevant(self) -> bool:
        """Whether a row's gain is above 0 just when its label is."""
        return True

    def _states(self, on: Scope) -> tuple[State, ...]:
        if (wrapper := on.needs_whole_queries) and not self.whole_queries:
            raise ValueError(f"{wrapper} needs the rows of each query together; pass whole_queries=True")
        matrix = on.is_matrix("y_true")
        gains, scores = self._gains(on), on.read("y_pred", RANKED, matrix=matrix, id_lists="retrieved")
        labels = on._source("y_true") if self._gain_means_relevant() else None
        if matrix:
            scores = on.derive_at_once(shaped_like, scores, read_grades(on))
            return (QueryMeans(gains, labels, scores, on.weights, self._worst_first(), self._measures()),)
        query = on.read("query", Id(), optional=on.plan.is_blank)
        shared = gains, labels, scores, on.weights, self._worst_first(), self._measures(), query
        return (
            WholeQueries(*shared, False) if self.whole_queries else Queries(*shared, self._queries_recur),
        )

    def _formula(self, queries: QueryMeans) -> Array:
        return _mean(queries.sums(self._measures()[0])).clip(*self._range)

    def _ends(self, level: Level, sums: Sums) -> tuple[Array, Array]:
        return intervals.mean(level, sums)

    def _interval(self, level: Level, queries: QueryMeans) -> Any:
        ends = self._ends(level, queries.sums(self._measures()[0]))
        return pairs(*(end[:, 0].clip(*self._range) for end in ends))

    def _estimates(self, queries: QueryMeans) -> Any:
        return estimates.of_mean(_mean, queries.sums(self._measures()[0]))


def _mean(sums: Sums) -> Array:
    return sums.mean[:, 0]


class RankingMetric(QueryMetric):
    """A metric of each query's top rows.

    Args:
        k: How many rows of each query count, from the top. None is all of them.
        ties: "average" is the mean over all orders of tied rows, and "worst" puts the lower label first.
        empty: Whether a query with nothing relevant counts as "zero", or is one to "skip".
    """

    k: int | None = 10
    _: KW_ONLY
    ties: Ties = "average"
    empty: Empty = "zero"

    _samples: ClassVar[Samples] = (
        ("ranking", {"k": 3}),
        ("ranking", {"ties": "worst"}),
        ("ranking_matrix", {"k": 2}),
    )

    def _measure(self, k: int) -> Measure:
        raise NotImplementedError

    def _check_options(self) -> None:
        super()._check_options()
        require_count("k", ALL_ROWS if self.k is None else self.k)

    def _worst_first(self) -> bool:
        return self.ties == "worst"

    def _measures(self) -> tuple[Measure, ...]:
        return (self._measure(self.k or ALL_ROWS)._replace(skips_empty=self.empty == "skip"),)

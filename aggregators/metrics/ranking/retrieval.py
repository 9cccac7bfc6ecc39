"""Metrics of ranked results that are relevant (a label above 0) or not."""

from __future__ import annotations

from dataclasses import KW_ONLY
from typing import Any, ClassVar, Literal

import numpy as np

from aggregators._util.arrays import Array
from aggregators._util.grouping import totals
from aggregators.metrics.base import Metric, Samples
from aggregators.metrics.ranking import scans
from aggregators.metrics.ranking.base import QueryMetric, RankingMetric
from aggregators.metrics.ranking.gain import Terms
from aggregators.states.ranking.means import QueryMeans
from aggregators.states.ranking.measures import ALL_ROWS, Measure, Places, Rankings
from aggregators.states.ranking.top_rows import places
from aggregators.states.sums import Sums
from aggregators.stats import intervals
from aggregators.stats.levels import Level

Denominator = Literal["relevant", "min"]


def _found(rankings: Rankings, k: int) -> Array:
    """How many relevant rows each query has in its top k."""
    actual = rankings.actual
    return rankings.total(actual.query, actual.position, actual.relevance, k)


def _precision(rankings: Rankings, k: int) -> Array:
    return _found(rankings, k) / (np.maximum(rankings.retrieved, 1) if k == ALL_ROWS else k)


def _recall(rankings: Rankings, k: int) -> Array:
    return _found(rankings, k) / np.maximum(rankings.relevant, 1)


def _hits(rankings: Rankings) -> tuple[Places, Array, Array]:
    """The places that may hold a relevant row, in order; how many their ties hold; and their count from 0."""
    actual = rankings.actual
    kept = np.flatnonzero(actual.relevance)
    kept = kept[(actual.query[kept] << 32 | actual.position[kept]).argsort(kind="stable")]
    hits = Places(*(column[kept] for column in actual))
    return hits, np.rint(hits.relevance * hits.tie_size.astype(np.float64)), places(hits.query)


def _first_hit_terms(rankings: Rankings, power: int) -> Terms:
    """The chance that a place holds the first relevant row, times its rank to a power."""
    hits, relevant, count = rankings.shared(_hits)
    undrawn = hits.tie_size - (hits.position - hits.tie_start)
    hit = np.minimum(relevant / undrawn, 1)  # given that all earlier places missed
    missed = scans.before(scans.running(np.multiply, 1 - hit, count), count, 1)
    return hits.query, hits.position, missed * hit * (hits.position + 1.0) ** power


def _first_hit(rankings: Rankings, k: int, power: int) -> Array:
    return np.minimum(rankings.total(*rankings.shared(_first_hit_terms, power), k), 1)


def _precision_terms(rankings: Rankings) -> Terms:
    """The precision down to a place if it holds a relevant row, times the chance of that."""
    hits, relevant, count = rankings.shared(_hits)
    tied_above = hits.position - hits.tie_start
    so_far = (relevant * (tied_above == 0)).cumsum()  # whole numbers, so subtracting is exact
    first = np.arange(len(count)) - count
    before_tie = so_far - relevant - (so_far - relevant)[first]
    found = before_tie + 1 + tied_above * (relevant - 1) / np.maximum(hits.tie_size - 1, 1)
    return hits.query, hits.position, hits.relevance * found / (hits.position + 1)


def _average_precision(rankings: Rankings, k: int, denominator: Denominator) -> Array:
    most = rankings.relevant.clip(1, k if denominator == "min" else None)
    return np.asarray(rankings.total(*rankings.shared(_precision_terms), k) / most)


class PrecisionAtK(RankingMetric):
    """The relevant rows in the top `k`, over `k`, even for a query that has fewer rows.

    Args:
        k: How many rows of each query count, from the top. None is all of them.
        ties: "average" is the mean over all orders of tied rows, and "worst" puts the lower label first.
        empty: Whether a query with nothing relevant counts as "zero", or is one to "skip".
        whole_queries: Whether each query's rows come together, so that they need not be kept. It is checked.

    >>> precision = ag.PrecisionAtK(2)
    >>> precision.update([[0, 1, 1]], [[0.9, 0.5, 0.1]])
    >>> precision.compute()
    0.5
    """

    def _measure(self, k: int) -> Measure:
        return Measure("precision", _precision, k)


class RecallAtK(RankingMetric):
    """The share of a query's relevant rows that are in its top `k`.

    Args:
        k: How many rows of each query count, from the top. None is all of them.
        ties: "average" is the mean over all orders of tied rows, and "worst" puts the lower label first.
        empty: Whether a query with nothing relevant counts as "zero", or is one to "skip".
        whole_queries: Whether each query's rows come together, so that they need not be kept. It is checked.

    >>> recall = ag.RecallAtK(2)
    >>> recall.update([[0, 1, 0]], [[0.9, 0.5, 0.1]])
    >>> recall.compute()
    1.0
    """

    def _measure(self, k: int) -> Measure:
        return Measure("recall", _recall, k)


class HitRateAtK(RankingMetric):
    """The share of queries that have a relevant row in their top `k`.

    Args:
        k: How many rows of each query count, from the top. None is all of them.
        ties: "average" is the mean over all orders of tied rows, and "worst" puts the lower label first.
        empty: Whether a query with nothing relevant counts as "zero", or is one to "skip".
        whole_queries: Whether each query's rows come together, so that they need not be kept. It is checked.

    >>> hits = ag.HitRateAtK(1)
    >>> hits.update([1, 0, 0, 1], [0.9, 0.5, 0.9, 0.5], query=["a", "a", "b", "b"])
    >>> hits.compute()
    0.5
    """

    def _measure(self, k: int) -> Measure:
        return Measure("first hit", _first_hit, k, (0,))

    def _ends(self, level: Level, sums: Sums) -> tuple[Array, Array]:
        return intervals.share(level, *sums.sums[:4])


class MRR(RankingMetric):
    """The mean reciprocal rank: 1 over the place of the first relevant row, or 0 if it is below `k`.

    Args:
        k: How many rows of each query count, from the top. None is all of them.
        ties: "average" is the mean over all orders of tied rows, and "worst" puts the lower label first.
        empty: Whether a query with nothing relevant counts as "zero", or is one to "skip".
        whole_queries: Whether each query's rows come together, so that they need not be kept. It is checked.

    >>> mrr = ag.MRR()
    >>> mrr.update([1, 0, 0, 1], [0.9, 0.5, 0.9, 0.5], query=["a", "a", "b", "b"])
    >>> mrr.compute()
    0.75
    """

    def _measure(self, k: int) -> Measure:
        return Measure("first hit", _first_hit, k, (-1,))


class MAP(RankingMetric):
    """Mean average precision: the sum of the precisions at the relevant rows of the top `k`, over a count.

    Args:
        k: How many rows of each query count, from the top. None is all of them.
        ties: "average" is the mean over all orders of tied rows, and "worst" puts the lower label first.
        empty: Whether a query with nothing relevant counts as "zero", or is one to "skip".
        denominator: The count: all "relevant" rows, as in trec_eval, or the "min" of that and `k`.
        whole_queries: Whether each query's rows come together, so that they need not be kept. It is checked.

    >>> precision = ag.MAP(k=None)
    >>> precision.update([[1, 0, 0, 1]], [[0.9, 0.7, 0.5, 0.3]])
    >>> precision.compute()
    0.75
    """

    _: KW_ONLY
    denominator: Denominator = "relevant"

    def _measure(self, k: int) -> Measure:
        return Measure("map", _average_precision, k, (self.denominator,))


def _class_sizes(rankings: Rankings) -> tuple[Array, Array]:
    """Each query's retrieved rows that are relevant, and those that are not."""
    found = np.rint(_found(rankings, ALL_ROWS))
    return found, rankings.retrieved - found


def _query_weight(rankings: Rankings, k: int, weighting: str) -> Array:
    """NaN for a query that lacks relevant rows or others, and so has no AUC."""
    positives, negatives = rankings.relevant, rankings.shared(_class_sizes)[1]
    weights: dict[str, Any] = {"rows": positives + negatives, "positives": positives, "uniform": 1}
    return np.where((positives > 0) & (negatives > 0), weights[weighting], np.nan)


def _weighted_auc(rankings: Rankings, k: int, weighting: str) -> Array:
    """A relevant row that was not retrieved is below every other row."""
    actual, (found, negatives) = rankings.actual, rankings.shared(_class_sizes)
    rows_above = totals(actual.query, actual.relevance * actual.position, len(found))
    in_order = found * negatives - (rows_above - found * (found - 1) / 2)
    auc = in_order / (rankings.relevant * negatives)
    return np.asarray(auc.clip(0, 1) * _query_weight(rankings, k, weighting))


class GAUC(QueryMetric):
    """The mean AUC within each query or user. Those that have only one class are left out.

    Args:
        weighting: Whether a query weighs as much as its "rows" or its "positives", or all are "uniform".
        whole_queries: Whether each query's rows come together, so that they need not be kept. It is checked.

    >>> gauc = ag.GAUC(columns={"query": "user"})
    >>> gauc.update([0, 1, 0, 1], [0.1, 0.2, 0.8, 0.9], user=["a", "a", "b", "b"])
    >>> gauc.compute()
    1.0
    """

    _: KW_ONLY
    weighting: Literal["rows", "positives", "uniform"] = "rows"

    _samples: ClassVar[Samples] = (("ranking", {}), ("ranking_matrix", {"weighting": "uniform"}))
    _queries_recur = True

    def _measures(self) -> tuple[Measure, ...]:
        return (
            Measure("weighted auc", _weighted_auc, ALL_ROWS, (self.weighting,)),
            Measure("auc weight", _query_weight, ALL_ROWS, (self.weighting,)),
        )

    def _formula(self, queries: QueryMeans) -> Array:
        weighted, weights = (queries.sums(measure).total[:, 0] for measure in self._measures())
        return np.asarray(weighted / weights).clip(0, 1)

    def _interval(self, level: Level, queries: QueryMeans) -> Any:
        return super()._interval(level, queries) if self.weighting == "uniform" else Metric._interval(self)

    def _estimates(self, queries: QueryMeans) -> Any:
        return super()._estimates(queries) if self.weighting == "uniform" else Metric._estimates(self)

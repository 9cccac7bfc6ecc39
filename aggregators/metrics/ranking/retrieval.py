"""Metrics of ranked results that are relevant (a label above 0) or not."""

from __future__ import annotations

from dataclasses import KW_ONLY
from typing import Any, ClassVar

import numpy as np

from aggregators._util.arrays import Array
from aggregators._util.grouping import totals
from aggregators._util.options import require_choice
from aggregators.metrics.base import Metric, Samples
from aggregators.metrics.ranking.gain import ALL_ROWS, QueryMetric, RankingMetric
from aggregators.metrics.scores import scans
from aggregators.states.ranking.queries import Measure, Queries, Ranking, Results
from aggregators.states.ranking.tie_groups import places
from aggregators.states.sums import Sums
from aggregators.stats import intervals


def _rows(results: Results) -> Array:
    return totals(results.actual.query, None, results.actual.queries)


def _precision(results: Results, k: int) -> Array:
    return results.actual.total(results.actual.relevance, k) / (_rows(results) if k == ALL_ROWS else k)


def _recall(results: Results, k: int) -> Array:
    return results.actual.total(results.actual.relevance, k) / np.maximum(results.relevant, 1)


def _hopeful(ranking: Ranking, k: int) -> tuple[Ranking, Array, Array]:
    """The places in the top k that may hold a relevant row, their tiers' relevant rows, and their order."""
    kept = np.flatnonzero((ranking.relevance > 0) & (ranking.position < k))
    ranking = Ranking(ranking.queries, *(column[kept] for column in ranking[1:]))
    return ranking, np.rint(ranking.relevance * ranking.tier_size), places(ranking.query)


def _first_hits(results: Results, k: int, power: int) -> Array:
    """Over all orders of tied rows, the mean of the first relevant row's rank to a power, or else of 0."""
    ranking, relevant, place = _hopeful(results.actual, k)
    undrawn = ranking.tier_size - (ranking.position - ranking.tier_start)
    hit = np.minimum(relevant / undrawn, 1)  # given that all earlier places missed
    missed = scans.before(scans.running(np.multiply, 1 - hit, place), place, 1)
    return np.minimum(ranking.total(missed * hit * (ranking.position + 1.0) ** power, k), 1)


def _average_precision(results: Results, k: int) -> Array:
    ranking, relevant, place = _hopeful(results.actual, k)
    tied_above = ranking.position - ranking.tier_start
    new = relevant * (tied_above == 0)
    in_earlier_tiers = scans.running(np.add, new, place) - relevant
    # The relevant rows down to a place, on average, given that the place holds one.
    found = in_earlier_tiers + 1 + tied_above * (relevant - 1) / np.maximum(ranking.tier_size - 1, 1)
    precisions = ranking.total(ranking.relevance * found / (ranking.position + 1), k)
    return precisions / np.maximum(results.relevant, 1)


class PrecisionAtK(RankingMetric):
    """The relevant rows in the top `k`, over `k`, even for a query that has fewer rows.

    >>> precision = ag.PrecisionAtK(2)
    >>> precision.update([[0, 1, 1]], [[0.9, 0.5, 0.1]])
    >>> precision.compute()
    0.5
    """

    def _measure(self) -> Measure:
        return Measure(_precision, self.k or ALL_ROWS)


class RecallAtK(RankingMetric):
    """The share of a query's relevant rows that are in its top `k`.

    >>> recall = ag.RecallAtK(2)
    >>> recall.update([[0, 1, 0]], [[0.9, 0.5, 0.1]])
    >>> recall.compute()
    1.0
    """

    def _measure(self) -> Measure:
        return Measure(_recall, self.k or ALL_ROWS)


class HitRateAtK(RankingMetric):
    """The share of queries that have a relevant row in their top `k`.

    >>> hits = ag.HitRateAtK(1)
    >>> hits.update([1, 0, 0, 1], [0.9, 0.5, 0.9, 0.5], query=["a", "a", "b", "b"])
    >>> hits.compute()
    0.5
    """

    def _measure(self) -> Measure:
        return Measure(_first_hits, self.k or ALL_ROWS, (0,))

    def _ends(self, level: float, sums: Sums) -> tuple[Array, Array]:
        return intervals.share(level, *sums.sums[:4])


class MRR(RankingMetric):
    """The mean reciprocal rank: 1 over the place of the first relevant row, or 0 if it is below `k`.

    >>> mrr = ag.MRR()
    >>> mrr.update([1, 0, 0, 1], [0.9, 0.5, 0.9, 0.5], query=["a", "a", "b", "b"])
    >>> mrr.compute()
    0.75
    """

    def _measure(self) -> Measure:
        return Measure(_first_hits, self.k or ALL_ROWS, (-1,))


class MAP(RankingMetric):
    """Mean average precision: of the precision at each relevant row, with 0 for one below `k`.

    >>> precision = ag.MAP(k=None)
    >>> precision.update([[1, 0, 0, 1]], [[0.9, 0.7, 0.5, 0.3]])
    >>> precision.compute()
    0.75
    """

    def _measure(self) -> Measure:
        return Measure(_average_precision, self.k or ALL_ROWS)


def _query_weight(results: Results, k: int, weighting: str) -> Array:
    """NaN for a query that lacks relevant rows or others, and so has no AUC."""
    rows = _rows(results)
    weight = {"rows": rows, "positives": results.relevant, "uniform": np.ones(len(rows))}[weighting]
    return np.where((results.relevant > 0) & (results.relevant < rows), weight, np.nan)


def _weighted_auc(results: Results, k: int, weighting: str) -> Array:
    ranking, positives = results.actual, results.relevant.astype(np.float64)
    misordered = ranking.total(ranking.relevance * ranking.position, k) - positives * (positives - 1) / 2
    auc = 1 - misordered / (positives * (_rows(results) - positives))
    return np.asarray(auc.clip(0, 1) * _query_weight(results, k, weighting))


class GAUC(QueryMetric):
    """The mean AUC within each query or user, weighted by its "rows", its "positives", or "uniform".

    Queries that have only one class are left out.

    >>> gauc = ag.GAUC(columns={"query": "user"})
    >>> gauc.update([0, 1, 0, 1], [0.1, 0.2, 0.8, 0.9], user=["a", "a", "b", "b"])
    >>> gauc.compute()
    1.0
    """

    _: KW_ONLY
    weighting: str = "rows"

    _samples: ClassVar[Samples] = (("ranking", {}), ("ranking_matrix", {"weighting": "uniform"}))

    def _check_options(self) -> None:
        super()._check_options()
        require_choice("weighting", self.weighting, ("rows", "positives", "uniform"))

    def _measures(self) -> tuple[Measure, ...]:
        return tuple(Measure(each, ALL_ROWS, (self.weighting,)) for each in (_weighted_auc, _query_weight))

    def _formula(self, queries: Queries) -> Array:
        weighted, weights = (queries.sums(measure).total[:, 0] for measure in self._measures())
        return np.asarray(weighted / weights)

    def _interval(self, level: float, queries: Queries) -> Any:
        return super()._interval(level, queries) if self.weighting == "uniform" else Metric._interval(self)

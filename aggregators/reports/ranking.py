"""The members of the ranking report, in both conventions."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING

import aggregators as ag
from aggregators._util.options import require_count
from aggregators.core.aggregator import Aggregator

if TYPE_CHECKING:
    from aggregators.metrics.ranking.base import Empty, Ties
    from aggregators.metrics.ranking.gain import Gains
    from aggregators.metrics.ranking.retrieval import Denominator

MAX_REPORTED_K = 1000


def _at_each_depth(
    k: int, metrics: Mapping[str, Callable[..., Aggregator]], **options: object
) -> dict[str, Aggregator]:
    require_count("k", k, high=MAX_REPORTED_K)
    depths = range(1, k + 1)
    return {
        f"{name}@{depth}": metric(depth, **options) for name, metric in metrics.items() for depth in depths
    }


def ranking(
    k: int = 10,
    gains: Gains = "linear",
    base: float = 2,
    ties: Ties = "average",
    empty: Empty = "zero",
    whole_queries: bool = False,
    denominator: Denominator = "relevant",
) -> dict[str, Aggregator]:
    metrics: dict[str, Callable[..., Aggregator]] = {
        "ndcg": partial(ag.NDCG, gains=gains, base=base),
        "dcg": partial(ag.DCG, gains=gains, base=base),
        "recall": ag.RecallAtK,
        "mrr": ag.MRR,
        "map": partial(ag.MAP, denominator=denominator),
    }
    return _at_each_depth(k, metrics, ties=ties, empty=empty, whole_queries=whole_queries)


def mlnet_ranking(
    k: int = 10, gains: Gains = (0, 3, 7, 15, 31), whole_queries: bool = False
) -> dict[str, Aggregator]:
    metrics = {"NDCG": ag.NDCG, "DCG": ag.DCG}
    return _at_each_depth(k, metrics, gains=gains, base=math.e, ties="worst", whole_queries=whole_queries)

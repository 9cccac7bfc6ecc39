"""The members of the ranking report, in both conventions."""

from __future__ import annotations

import math
from typing import Any

from aggregators._util.options import require_count
from aggregators.core.aggregator import Aggregator
from aggregators.metrics.ranking.gain import DCG, NDCG

MAX_REPORTED_K = 1000


def ranking(
    k: int = 10,
    gains: Any = "linear",
    base: float = 2,
    ties: str = "average",
    empty: str = "zero",
    whole_queries: bool = False,
) -> dict[str, Aggregator]:
    require_count("k", k, high=MAX_REPORTED_K)
    return {
        f"{name}@{depth}": metric(
            depth, gains=gains, base=base, ties=ties, empty=empty, whole_queries=whole_queries
        )
        for name, metric in (("ndcg", NDCG), ("dcg", DCG))
        for depth in range(1, k + 1)
    }


def mlnet_ranking(
    k: int = 10, gains: Any = (0, 3, 7, 15, 31), whole_queries: bool = False
) -> dict[str, Aggregator]:
    members = ranking(k, gains, math.e, "worst", whole_queries=whole_queries)
    return {name.upper(): member for name, member in members.items()}

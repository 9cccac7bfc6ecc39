"""Which way is better, for each metric."""

from __future__ import annotations

from typing import Any, Literal

from aggregators.metrics.regression.errors import ErrorQuantile

Direction = Literal["higher", "lower", "nearer zero"]

# A metric has the direction of the nearest class in its ancestry that is named here. None: it is no grade.
_NAMES: dict[Direction | None, str] = {
    "higher": """
        AUC AUPRC AveragePrecision Detection Accuracy BalancedAccuracy ClassRatio TopKAccuracy MCC CohenKappa
        PositiveLikelihoodRatio LogLossReduction D2Brier R2 D2AbsoluteError D2Tweedie PearsonCorrelation
        RankingMetric GAUC LabelRankingAveragePrecision Agreement CalinskiHarabasz KS OperatingPoint
    """,
    "lower": """
        MeanError MeanLoss WAPE MaxError MedianAE LogLoss ClassLogLoss BrierScore CalibrationError HammingLoss
        HingeLoss ZeroOneLoss NegativeLikelihoodRatio AvgMinScore DaviesBouldin CoverageError LabelRankingLoss
    """,
    "nearer zero": "Bias",
    None: "Threshold BestThreshold NumAnomalies Entropy Support",
}
DIRECTIONS = {name: direction for direction, names in _NAMES.items() for name in names.split()}


def direction(metric: Any) -> Direction | None:
    """Your own metric says it with a class attribute, `lower_is_better`."""
    if (lower := getattr(metric, "lower_is_better", None)) is not None:
        return "lower" if lower else "higher"
    if isinstance(metric, ErrorQuantile) and not metric.absolute:
        return "nearer zero"
    ours = (each.__name__ for each in type(metric).__mro__ if each.__module__.startswith("aggregators."))
    return next((DIRECTIONS[name] for name in ours if name in DIRECTIONS), None)

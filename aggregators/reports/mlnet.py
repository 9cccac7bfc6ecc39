"""The same metrics, with the names and options that give ML.NET's numbers."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import aggregators as ag
from aggregators._util.options import require_number
from aggregators.metrics.base import Metric
from aggregators.reports import default
from aggregators.reports.default import Members
from aggregators.reports.ranking import mlnet_ranking
from aggregators.states.scores.buffers import Buffer

COLUMNS = {"y_true": "Label", "y_pred": "Score", "sample_weight": "Weight", "query": "GroupId"}
PER_CLASS = "(class N)"  # a member whose dict is spread over the report's own keys
_PROBABILITY = {"y_pred": "Probability"}
_FLOOR = 1.0000000036274937e-15  # 1e-15 as a float32


def binary(
    threshold: float = 0.0, use_raw_score: bool = True, calibrated: bool = True, buffer: Buffer | None = None
) -> Members:
    cut: dict[str, Any] = {"threshold": threshold, "columns": None if use_raw_score else _PROBABILITY}
    members: Members = {
        "AUC": ag.AUC(buffer=buffer),
        "Accuracy": ag.Accuracy(**cut),
        "Positive precision": ag.Precision(zero_division=0, **cut),
        "Positive recall": ag.Recall(zero_division=0, **cut),
        "Negative precision": ag.NegativePrecision(zero_division=0, **cut),
        "Negative recall": ag.NegativeRecall(zero_division=0, **cut),
    }
    if calibrated:
        members["Log-loss"] = ag.LogLoss(base=2, eps=0, columns=_PROBABILITY)
        members["Log-loss reduction"] = ag.LogLossReduction(percent=False, eps=0, columns=_PROBABILITY)
    return members | {
        "Test-set entropy (prior Log-Loss/instance)": ag.Entropy(base=2, binary=True),
        "F1 Score": ag.F1(zero_division=0, **cut),
        "AUPRC": ag.AUPRC(buffer=buffer),
    }


def with_binary_columns(metric: Metric, use_raw_score: bool) -> Metric:
    """A further metric for the binary report, reading the column that the usual ones of its family read."""
    from aggregators.metrics.classification.probabilities import ProbabilityMetric

    cuts_probability = "threshold" in metric.options() and not use_raw_score
    reads_probability = cuts_probability or isinstance(metric, ProbabilityMetric)
    return metric._but(columns=_PROBABILITY) if reads_probability else metric


def multiclass(classes: Sequence[Any] | None = None, top_k: int | None = None) -> Members:
    from aggregators.metrics.classification.probabilities import ClassLogLoss

    clamped: dict[str, Any] = {"classes": classes, "eps": _FLOOR, "check_probabilities": False}
    members: Members = {
        "Accuracy(micro-avg)": ag.Accuracy(classes=classes),
        "Accuracy(macro-avg)": ag.BalancedAccuracy(classes=classes),
        "Log-loss": ag.LogLoss(**clamped),
        "Log-loss reduction": ag.LogLossReduction(percent=False, **clamped),
    }
    if top_k is not None:
        members["Top K accuracy"] = ag.TopKAccuracy(top_k, classes=classes)
    return members | {PER_CLASS: ClassLogLoss(**clamped)}


def spread_classes(answer: dict[str, Any]) -> dict[str, Any]:
    """ML.NET gives each class's log-loss a name of its own."""
    per_class = answer.pop(PER_CLASS)
    return answer | {f"(class {label})": value for label, value in per_class.items()}


def _renamed(members: Members, *names: str) -> Members:
    return dict(zip(names, members.values(), strict=True))


def regression(loss: Any = "squared") -> Members:
    return _renamed(default.regression(loss), "L1(avg)", "L2(avg)", "RMS(avg)", "R Squared", "Loss-fn(avg)")


def cluster() -> Members:
    return _renamed(default.cluster("labels"), "NMI", "AvgMinScore")


def anomaly(k: float = 10, p: float = 0.01, buffer: Buffer | None = None) -> Members:
    require_number("k", k, 0)
    members = default.anomaly(k + 1, p, buffer=buffer)
    members["dr_at_k"] = ag.DetectionRateAtK(k + 1, unreached=1, buffer=buffer)
    members["dr_at_fpr"] = ag.DetectionRateAtFPR(p, unreached=1, buffer=buffer)
    cuts = "@K FP", "@P FPR", "@NumPos"
    return _renamed(
        members, "AUC", *(f"{what} {cut}" for what in ("DR", "Threshold") for cut in cuts), "NumAnomalies"
    )


TASKS: dict[str, Callable[..., Members]] = {
    task.__name__: task for task in (binary, multiclass, regression, cluster, anomaly)
} | {"ranking": mlnet_ranking}

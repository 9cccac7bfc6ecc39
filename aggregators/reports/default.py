"""The members of each task's report. A function's parameters are the report's options."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

from aggregators._util.options import require_number
from aggregators.core.aggregator import Aggregator
from aggregators.metrics.classification import labels, probabilities
from aggregators.metrics.clustering.information import NMI, AvgMinScore
from aggregators.metrics.regression.basic import MAE, MSE, R2, RMSE, MeanLoss
from aggregators.metrics.scores import anomaly as detection
from aggregators.metrics.scores.areas import AUC, AUPRC, AveragePrecision
from aggregators.reports.ranking import ranking
from aggregators.states.scores.buffers import Buffer

Members = dict[str, Aggregator]


def _cut(threshold: float | None, logits: bool, calibrated: bool) -> float:
    """The threshold on the scale of the scores."""
    if not calibrated:
        if threshold is None or logits:
            raise ValueError(
                "calibrated=False takes scores of any range, so it needs threshold=, and not logits="
            )
        return threshold
    chance = 0.5 if threshold is None else threshold
    require_number("threshold, a probability unless calibrated=False,", chance, 0, 1)
    if not logits:
        return chance
    return math.log(chance / (1 - chance)) if 0 < chance < 1 else math.copysign(math.inf, chance - 0.5)


def binary(
    threshold: float | None = None,
    pos_label: Any = None,
    logits: bool = False,
    calibrated: bool = True,
    buffer: Buffer | None = None,
) -> Members:
    scored: dict[str, Any] = {"pos_label": pos_label, "buffer": buffer}
    cut: dict[str, Any] = {"pos_label": pos_label, "threshold": _cut(threshold, logits, calibrated)}
    members: Members = {
        "auc": AUC(**scored),
        "auprc": AUPRC(**scored),
        "average_precision": AveragePrecision(**scored),
        "accuracy": labels.Accuracy(**cut),
        "precision": labels.Precision(**cut),
        "recall": labels.Recall(**cut),
        "negative_precision": labels.NegativePrecision(**cut),
        "negative_recall": labels.NegativeRecall(**cut),
        "f1": labels.F1(**cut),
        "confusion_matrix": labels.ConfusionMatrix(**cut),
    }
    if calibrated:
        members["log_loss"] = probabilities.LogLoss(pos_label=pos_label, logits=logits)
        members["log_loss_reduction"] = probabilities.LogLossReduction(pos_label=pos_label, logits=logits)
    return members | {"entropy": probabilities.Entropy(pos_label=pos_label, binary=True)}


def multiclass(
    classes: Sequence[Any] | None = None, top_k: int | None = None, logits: bool = False
) -> Members:
    members: Members = {
        "accuracy": labels.Accuracy(classes=classes),
        "macro_accuracy": labels.BalancedAccuracy(classes=classes),
        "class_accuracy": labels.Recall(classes=classes, average=None),
        "log_loss": probabilities.LogLoss(classes=classes, logits=logits),
        "log_loss_reduction": probabilities.LogLossReduction(classes=classes, logits=logits),
    }
    if top_k is not None:
        members["top_k_accuracy"] = probabilities.TopKAccuracy(top_k, classes=classes)
    return members | {
        "f1_micro": labels.F1(classes=classes, average="micro"),
        "f1_macro": labels.F1(classes=classes, average="macro"),
        "confusion_matrix": labels.ConfusionMatrix(classes=classes),
    }


def multilabel(threshold: float = 0.5, logits: bool = False) -> Members:
    cut = _cut(threshold, logits, calibrated=logits)
    scores: Members = {
        f"f1_{mean}": labels.F1(threshold=cut, average=mean) for mean in ("samples", "micro", "macro")
    }
    return {"accuracy": labels.Accuracy(threshold=cut), **scores}


def regression(loss: Any = "squared", multioutput: Any = "uniform_average") -> Members:
    each = {"mae": MAE, "mse": MSE, "rmse": RMSE, "r2": R2}
    return {
        **{name: metric(multioutput=multioutput) for name, metric in each.items()},
        "loss": MeanLoss(loss),
    }


def cluster(normalization: str = "arithmetic") -> Members:
    return {"nmi": NMI(normalization), "avg_min_score": AvgMinScore()}


def anomaly(k: float = 10, p: float = 0.01, pos_label: Any = None, buffer: Buffer | None = None) -> Members:
    scored: dict[str, Any] = {"pos_label": pos_label, "buffer": buffer}
    return {
        "auc": AUC(**scored),
        "dr_at_k": detection.DetectionRateAtK(k, **scored),
        "dr_at_fpr": detection.DetectionRateAtFPR(p, **scored),
        "dr_at_num_anomalies": detection.DetectionRateAtNumAnomalies(**scored),
        "threshold_at_k": detection.ThresholdAtK(k, **scored),
        "threshold_at_fpr": detection.ThresholdAtFPR(p, **scored),
        "threshold_at_num_anomalies": detection.ThresholdAtNumAnomalies(**scored),
        "num_anomalies": detection.NumAnomalies(pos_label=pos_label),
    }


TASKS: dict[str, Callable[..., Members]] = {
    task.__name__: task for task in (binary, multiclass, multilabel, regression, cluster, ranking, anomaly)
}

"""The members of each task's report. A function's parameters are the report's options.

With `predicted_labels`, `Report` leaves out the members that need scores.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import aggregators as ag  # which imports each metric on first use, so that a report pays only for its own
from aggregators._util.options import require_number
from aggregators.reports.ranking import ranking
from aggregators.states.scores.buffers import Buffer

if TYPE_CHECKING:
    from aggregators.metrics.clustering.information import Normalization

Members = dict[str, Any]  # metrics, by name


def _binary_threshold(threshold: float | None, logits: bool | None, calibrated: bool) -> float:
    if calibrated:
        threshold = 0.5 if threshold is None else threshold
        require_number("threshold, a probability unless calibrated=False,", threshold, 0, 1)
    elif threshold is None or logits:
        raise ValueError(
            "calibrated=False takes scores of any range, so it needs threshold=, and not logits="
        )
    return threshold


def binary(
    threshold: float | None = None,
    pos_label: Any = None,
    logits: bool | None = None,
    calibrated: bool = True,
    buffer: Buffer | None = None,
    classes: Sequence[Any] | None = None,
    predicted_labels: bool = False,
) -> Members:
    cut: dict[str, Any] = {"pos_label": pos_label, "classes": classes}
    entropy = ag.Entropy(binary=True, **cut)
    if not predicted_labels:
        cut["threshold"] = _binary_threshold(threshold, logits, calibrated)
        cut["logits"] = logits
    elif threshold is not None:
        raise ValueError("threshold= cuts scores, but predicted_labels=True says there are none; drop one")
    read = {name: value for name, value in cut.items() if name != "threshold"}
    # Given a positive label and no classes, a matrix of predicted labels is always [[TN, FP], [FN, TP]].
    two_by_two = {"pos_label": 1 if pos_label is None else pos_label} if predicted_labels else cut
    members: Members = {
        "auc": ag.AUC(buffer=buffer, **read),
        "auprc": ag.AUPRC(buffer=buffer, **read),
        "average_precision": ag.AveragePrecision(buffer=buffer, **read),
        "accuracy": ag.Accuracy(**cut),
        "precision": ag.Precision(**cut),
        "recall": ag.Recall(**cut),
        "negative_precision": ag.NegativePrecision(**cut),
        "negative_recall": ag.NegativeRecall(**cut),
        "f1": ag.F1(**cut),
        "confusion_matrix": ag.ConfusionMatrix(**two_by_two),
    }
    if calibrated:
        calibration: dict[str, Any] = read | {"logits": bool(logits)}
        members["log_loss"] = ag.LogLoss(**calibration)
        members["log_loss_reduction"] = ag.LogLossReduction(**calibration)
    return members | {"entropy": entropy}


def multiclass(
    classes: Sequence[Any] | None = None,
    top_k: int | None = None,
    logits: bool | None = None,
    calibrated: bool = True,
    predicted_labels: bool = False,
) -> Members:
    members: Members = {
        "accuracy": ag.Accuracy(classes=classes),
        "macro_accuracy": ag.BalancedAccuracy(classes=classes),
        "class_accuracy": ag.Recall(classes=classes, average=None),
    }
    if calibrated:
        members["log_loss"] = ag.LogLoss(classes=classes, logits=bool(logits))
        members["log_loss_reduction"] = ag.LogLossReduction(classes=classes, logits=bool(logits))
    if top_k is not None:
        members["top_k_accuracy"] = ag.TopKAccuracy(top_k, classes=classes)
    return members | {
        "f1_micro": ag.F1(classes=classes, average="micro"),
        "f1_macro": ag.F1(classes=classes, average="macro"),
        "confusion_matrix": ag.ConfusionMatrix(classes=classes),
    }


def multilabel(threshold: float = 0.5, logits: bool | None = None) -> Members:
    cut: dict[str, Any] = {"threshold": threshold, "logits": logits}
    return {
        "accuracy": ag.Accuracy(**cut),
        "f1_samples": ag.F1(average="samples", **cut),
        "f1_micro": ag.F1(average="micro", **cut),
        "f1_macro": ag.F1(average="macro", **cut),
    }


def regression(loss: Any = "squared", multioutput: Any = "uniform_average") -> Members:
    each = {"mae": ag.MAE, "mse": ag.MSE, "rmse": ag.RMSE, "r2": ag.R2}
    return {
        **{name: metric(multioutput=multioutput) for name, metric in each.items()},
        "loss": ag.MeanLoss(loss),
    }


def cluster(normalization: Normalization = "arithmetic", predicted_labels: bool = False) -> Members:
    return {"nmi": ag.NMI(normalization), "avg_min_score": ag.AvgMinScore()}


def anomaly(
    k: float = 10,
    p: float = 0.01,
    pos_label: Any = None,
    buffer: Buffer | None = None,
    logits: bool | None = None,
) -> Members:
    scored: dict[str, Any] = {"pos_label": pos_label, "buffer": buffer, "logits": logits}
    return {
        "auc": ag.AUC(**scored),
        "dr_at_k": ag.DetectionRateAtK(k, **scored),
        "dr_at_fpr": ag.DetectionRateAtFPR(p, **scored),
        "dr_at_num_anomalies": ag.DetectionRateAtNumAnomalies(**scored),
        "threshold_at_k": ag.ThresholdAtK(k, **scored),
        "threshold_at_fpr": ag.ThresholdAtFPR(p, **scored),
        "threshold_at_num_anomalies": ag.ThresholdAtNumAnomalies(**scored),
        "num_anomalies": ag.NumAnomalies(pos_label=pos_label),
    }


TASKS: dict[str, Callable[..., Members]] = {
    task.__name__: task for task in (binary, multiclass, multilabel, regression, cluster, ranking, anomaly)
}

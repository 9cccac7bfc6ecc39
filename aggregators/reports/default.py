"""The members of each task's report. A function's parameters are the report's options.

With `predicted_labels`, `Report` leaves out the members that need scores.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from aggregators._util.options import require_number
from aggregators.metrics.classification import labels, probabilities, ratios
from aggregators.metrics.clustering.information import NMI, AvgMinScore, Normalization
from aggregators.metrics.regression.basic import MAE, MSE, RMSE, MeanLoss
from aggregators.metrics.regression.variance import R2
from aggregators.metrics.scores import anomaly as detection
from aggregators.metrics.scores.areas import AUC, AUPRC, AveragePrecision
from aggregators.reports.ranking import ranking
from aggregators.states.scores.buffers import Buffer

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
    entropy = probabilities.Entropy(binary=True, **cut)
    if not predicted_labels:
        cut["threshold"] = _binary_threshold(threshold, logits, calibrated)
        cut["logits"] = logits
    elif threshold is not None:
        raise ValueError("threshold= cuts scores, but predicted_labels=True says there are none; drop one")
    read = {name: value for name, value in cut.items() if name != "threshold"}
    # Given a positive label and no classes, a matrix of predicted labels is always [[TN, FP], [FN, TP]].
    two_by_two = {"pos_label": 1 if pos_label is None else pos_label} if predicted_labels else cut
    members: Members = {
        "auc": AUC(buffer=buffer, **read),
        "auprc": AUPRC(buffer=buffer, **read),
        "average_precision": AveragePrecision(buffer=buffer, **read),
        "accuracy": labels.Accuracy(**cut),
        "precision": ratios.Precision(**cut),
        "recall": ratios.Recall(**cut),
        "negative_precision": ratios.NegativePrecision(**cut),
        "negative_recall": ratios.NegativeRecall(**cut),
        "f1": ratios.F1(**cut),
        "confusion_matrix": labels.ConfusionMatrix(**two_by_two),
    }
    if calibrated:
        calibration = read | {"logits": bool(logits)}
        members["log_loss"] = probabilities.LogLoss(**calibration)
        members["log_loss_reduction"] = probabilities.LogLossReduction(**calibration)
    return members | {"entropy": entropy}


def multiclass(
    classes: Sequence[Any] | None = None,
    top_k: int | None = None,
    logits: bool | None = None,
    calibrated: bool = True,
    predicted_labels: bool = False,
) -> Members:
    members: Members = {
        "accuracy": labels.Accuracy(classes=classes),
        "macro_accuracy": labels.BalancedAccuracy(classes=classes),
        "class_accuracy": ratios.Recall(classes=classes, average=None),
    }
    if calibrated:
        members["log_loss"] = probabilities.LogLoss(classes=classes, logits=bool(logits))
        members["log_loss_reduction"] = probabilities.LogLossReduction(classes=classes, logits=bool(logits))
    if top_k is not None:
        members["top_k_accuracy"] = labels.TopKAccuracy(top_k, classes=classes)
    return members | {
        "f1_micro": ratios.F1(classes=classes, average="micro"),
        "f1_macro": ratios.F1(classes=classes, average="macro"),
        "confusion_matrix": labels.ConfusionMatrix(classes=classes),
    }


def multilabel(threshold: float = 0.5, logits: bool | None = None) -> Members:
    cut: dict[str, Any] = {"threshold": threshold, "logits": logits}
    return {
        "accuracy": labels.Accuracy(**cut),
        "f1_samples": ratios.F1(average="samples", **cut),
        "f1_micro": ratios.F1(average="micro", **cut),
        "f1_macro": ratios.F1(average="macro", **cut),
    }


def regression(loss: Any = "squared", multioutput: Any = "uniform_average") -> Members:
    each = {"mae": MAE, "mse": MSE, "rmse": RMSE, "r2": R2}
    return {
        **{name: metric(multioutput=multioutput) for name, metric in each.items()},
        "loss": MeanLoss(loss),
    }


def cluster(normalization: Normalization = "arithmetic", predicted_labels: bool = False) -> Members:
    return {"nmi": NMI(normalization), "avg_min_score": AvgMinScore()}


def anomaly(
    k: float = 10,
    p: float = 0.01,
    pos_label: Any = None,
    buffer: Buffer | None = None,
    logits: bool | None = None,
) -> Members:
    scored: dict[str, Any] = {"pos_label": pos_label, "buffer": buffer, "logits": logits}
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

"""The usual metrics of each task, as tables of the same metrics under two conventions."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from aggregators.base import Aggregator
from aggregators.compose.collection import Several
from aggregators.metrics import anomaly as detection
from aggregators.metrics import labels, probabilities
from aggregators.metrics.clustering import NMI, AvgMinScore
from aggregators.metrics.columns import class_list
from aggregators.metrics.ranking import DCG, NDCG
from aggregators.metrics.regression import MAE, MSE, R2, RMSE, MeanLoss
from aggregators.metrics.scores import AUC, AUPRC, AveragePrecision
from aggregators.options import require_choice, require_count, require_number
from aggregators.plan import Scope
from aggregators.results import Ask
from aggregators.states.base import Bank
from aggregators.states.stores import Buffer

__all__ = ["Report", "report"]

Members = dict[str, Aggregator]
MAX_REPORTED_K = 1000
_MLNET_COLUMNS = {"y_true": "Label", "y_pred": "Score", "sample_weight": "Weight", "query": "GroupId"}
_MLNET_FLOOR = 1.0000000036274937e-15  # 1e-15 as a float32
_PER_CLASS = "(class N)"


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


def _binary(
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


def _multiclass(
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


def _multilabel(threshold: float = 0.5, logits: bool = False) -> Members:
    cut = _cut(threshold, logits, calibrated=logits)
    scores: Members = {
        f"f1_{mean}": labels.F1(threshold=cut, average=mean) for mean in ("samples", "micro", "macro")
    }
    return {"accuracy": labels.Accuracy(threshold=cut), **scores}


def _regression(loss: Any = "squared", multioutput: Any = "uniform_average") -> Members:
    each = {"mae": MAE, "mse": MSE, "rmse": RMSE, "r2": R2}
    return {
        **{name: metric(multioutput=multioutput) for name, metric in each.items()},
        "loss": MeanLoss(loss),
    }


def _cluster(normalization: str = "arithmetic") -> Members:
    return {"nmi": NMI(normalization), "avg_min_score": AvgMinScore()}


def _ranking(
    k: int = 10,
    gains: Any = "linear",
    base: float = 2,
    ties: str = "average",
    empty: str = "zero",
    whole_queries: bool = False,
) -> Members:
    require_count("k", k, high=MAX_REPORTED_K)
    return {
        f"{name}@{depth}": metric(
            depth, gains=gains, base=base, ties=ties, empty=empty, whole_queries=whole_queries
        )
        for name, metric in (("ndcg", NDCG), ("dcg", DCG))
        for depth in range(1, k + 1)
    }


def _anomaly(k: float = 10, p: float = 0.01, pos_label: Any = None, buffer: Buffer | None = None) -> Members:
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


def _mlnet_binary(
    threshold: float = 0.0, use_raw_score: bool = True, calibrated: bool = True, buffer: Buffer | None = None
) -> Members:
    chances = {"y_pred": "Probability"}
    cut: dict[str, Any] = {"threshold": threshold, "columns": None if use_raw_score else chances}
    members: Members = {
        "AUC": AUC(buffer=buffer),
        "Accuracy": labels.Accuracy(**cut),
        "Positive precision": labels.Precision(zero_division=0, **cut),
        "Positive recall": labels.Recall(zero_division=0, **cut),
        "Negative precision": labels.NegativePrecision(zero_division=0, **cut),
        "Negative recall": labels.NegativeRecall(zero_division=0, **cut),
    }
    if calibrated:
        members["Log-loss"] = probabilities.LogLoss(base=2, eps=0, columns=chances)
        members["Log-loss reduction"] = probabilities.LogLossReduction(percent=False, eps=0, columns=chances)
    return members | {
        "Test-set entropy (prior Log-Loss/instance)": probabilities.Entropy(base=2, binary=True),
        "F1 Score": labels.F1(zero_division=0, **cut),
        "AUPRC": AUPRC(buffer=buffer),
    }


def _mlnet_multiclass(classes: Sequence[Any] | None = None, top_k: int | None = None) -> Members:
    clamped: dict[str, Any] = {"classes": classes, "eps": _MLNET_FLOOR, "check_probabilities": False}
    members: Members = {
        "Accuracy(micro-avg)": labels.Accuracy(classes=classes),
        "Accuracy(macro-avg)": labels.BalancedAccuracy(classes=classes),
        "Log-loss": probabilities.LogLoss(**clamped),
        "Log-loss reduction": probabilities.LogLossReduction(percent=False, **clamped),
    }
    if top_k is not None:
        members["Top K accuracy"] = probabilities.TopKAccuracy(top_k, classes=classes)
    return members | {_PER_CLASS: probabilities.ClassLogLoss(**clamped)}


def _renamed(members: Members, *names: str) -> Members:
    return dict(zip(names, members.values(), strict=True))


def _mlnet_regression(loss: Any = "squared") -> Members:
    return _renamed(_regression(loss), "L1(avg)", "L2(avg)", "RMS(avg)", "R Squared", "Loss-fn(avg)")


def _mlnet_cluster() -> Members:
    return _renamed(_cluster("labels"), "NMI", "AvgMinScore")


def _mlnet_ranking(k: int = 10, gains: Any = (0, 3, 7, 15, 31), whole_queries: bool = False) -> Members:
    members = _ranking(k, gains, math.e, "worst", whole_queries=whole_queries)
    return _renamed(members, *map(str.upper, members))


def _mlnet_anomaly(k: float = 10, p: float = 0.01, buffer: Buffer | None = None) -> Members:
    require_number("k", k, 0)
    members = _anomaly(k + 1, p, buffer=buffer)
    members["dr_at_k"] = detection.DetectionRateAtK(k + 1, unreached=1, buffer=buffer)
    members["dr_at_fpr"] = detection.DetectionRateAtFPR(p, unreached=1, buffer=buffer)
    cuts = "@K FP", "@P FPR", "@NumPos"
    return _renamed(
        members, "AUC", *(f"{what} {cut}" for what in ("DR", "Threshold") for cut in cuts), "NumAnomalies"
    )


class _Task(NamedTuple):
    default: Callable[..., Members]
    mlnet: Callable[..., Members] | None


_TASKS = {
    "binary": _Task(_binary, _mlnet_binary),
    "multiclass": _Task(_multiclass, _mlnet_multiclass),
    "multilabel": _Task(_multilabel, None),
    "regression": _Task(_regression, _mlnet_regression),
    "cluster": _Task(_cluster, _mlnet_cluster),
    "ranking": _Task(_ranking, _mlnet_ranking),
    "anomaly": _Task(_anomaly, _mlnet_anomaly),
}


class Report(Several):
    """The metrics of one task, with the `settings` that shape them. `report` builds it."""

    task: str
    convention: str = "default"
    settings: Mapping[str, Any] | None = None

    def _check_options(self) -> None:
        require_choice("task", self.task, _TASKS)
        conventions = {name: table for name, table in _TASKS[self.task]._asdict().items() if table}
        require_choice(f"the convention of a {self.task} report", self.convention, conventions)
        table = conventions[self.convention]
        known = inspect.signature(table).parameters
        if unknown := [name for name in self.settings or () if name not in known]:
            takes = ", ".join([*known, "columns", "nan_policy"])
            raise TypeError(f"this {self.task} report has no option {unknown[0]!r}; it takes {takes}")
        self._metrics: Members = table(**self.settings or {})

    def _members(self) -> Members:
        return self._metrics

    def _meaning(self) -> dict[str, Any]:
        return {"task": self.task, "convention": self.convention, "report": self._metrics}

    def _declare(self, on: Scope) -> Any:
        if self.convention == "mlnet":
            on = on.but(usual_names=_MLNET_COLUMNS, above_zero=True)
        if self.task == "binary" and on.is_matrix("y_pred"):
            on.refuse("y_pred", "is a matrix; pass the positive class's score alone, such as y_pred[:, 1]")
        if self.task == "multiclass":
            class_list(on, (self.settings or {}).get("classes"))
        if self.task == "multilabel":
            on.matrix("y_true", "a column for each label")
        return super()._declare(
            on.but(one_hot=self.task == "multiclass", labels_optional=self.task == "cluster")
        )

    def _evaluate(self, wiring: Any, bank: Bank, ask: Ask) -> list[Any]:
        answers = super()._evaluate(wiring, bank, ask)
        for answer in answers if _PER_CLASS in self._metrics else ():
            per_class = answer.pop(_PER_CLASS)
            answer |= {f"(class {label})": value for label, value in per_class.items()}
        return answers

    def _call(self) -> str:
        shown = {"convention": self.convention} if self.convention != "default" else {}
        shown |= {**(self.settings or {}), **({"columns": self.columns} if self.columns else {})}
        call = ", ".join([repr(self.task), *(f"{name}={value!r}" for name, value in shown.items())])
        return f"report({call})"


def report(
    task: str,
    convention: str = "default",
    *,
    columns: Mapping[str, Any] | None = None,
    nan_policy: str | None = None,
    **options: Any,
) -> Report:
    """The usual metrics of a task: binary, multiclass, multilabel, regression, cluster, ranking or anomaly.

    `convention="mlnet"` gives ML.NET's names and numbers, reads its column names, and omits incomplete rows.

    >>> errors = ag.report("regression")
    >>> errors.update([1, 2, 3, 4], [1, 2, 3, 6])
    >>> {name: round(value, 2) for name, value in errors.compute().items()}
    {'mae': 0.5, 'mse': 1.0, 'rmse': 1.0, 'r2': 0.2, 'loss': 1.0}
    """
    policy = nan_policy or ("omit" if convention == "mlnet" else "raise")
    return Report(task, convention, options, columns=columns, nan_policy=policy)

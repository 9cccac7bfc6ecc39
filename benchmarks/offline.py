"""Workloads whose value is read once, at the end.

We get NumPy batches of 50,000 rows unless the title says otherwise, with our checks on. Peers get all rows at
once, already in their own containers. A report computes all its metrics, and is compared on those that the
peers have.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

import aggregators as ag
from benchmarks import data
from benchmarks.harness import Race, workload
from benchmarks.peers import first_row, polars_engines, unchecked_sklearn

# For peers that add up in float32: torcheval's MSE, and torch when given float32.
FLOAT32_TOLERANCE = 1e-5


def pick(values: Mapping[str, Any], *names: str) -> dict[str, Any]:
    return {name: values[name] for name in names}


def auc_race(rows: int, weighted: bool) -> Race:
    import polars as pl
    import polars_ds as pds
    import rapidstats.metrics
    import scors
    import torch
    from sklearn.metrics import roc_auc_score
    from torcheval.metrics.functional import binary_auroc

    labels, scores = data.binary(rows)
    weights = data.weights(rows) if weighted else None
    columns = {"y_true": labels, "y_pred": scores} | ({"sample_weight": weights} if weighted else {})
    batches = data.batches(**columns)
    frame = pl.DataFrame(columns)
    series = frame.get_columns()
    tensors = {name: torch.from_numpy(column) for name, column in columns.items()}

    def with_torcheval() -> float:
        return binary_auroc(tensors["y_pred"], tensors["y_true"], weight=tensors.get("sample_weight")).item()

    peers = {
        "rapidstats": lambda: rapidstats.metrics.roc_auc(*series),
        "scors": lambda: scors.roc_auc(labels, scores, weights),
        "torcheval": torch.inference_mode()(with_torcheval),
        "scikit-learn": unchecked_sklearn(roc_auc_score, labels, scores, sample_weight=weights),
    }
    if not weighted:  # polars-ds takes no weights.
        query = frame.lazy().select(pds.query_roc_auc("y_true", "y_pred"))
        peers |= polars_engines("polars-ds", query, pl.DataFrame.item)
    # torcheval counts pairs in float32, so this is as close as all the peers come.
    return Race(lambda: data.evaluate(ag.AUC(), batches), peers, tolerance=1e-6)


@workload("Exact AUC", rows=3_000_000, floor=3, goal=5)
def exact_auc(rows: int) -> Race:
    return auc_race(rows, weighted=False)


@workload("Exact AUC with weights", rows=3_000_000, floor=1, goal=2)
def weighted_auc(rows: int) -> Race:
    return auc_race(rows, weighted=True)


@workload("Whole binary report", rows=2_000_000, floor=2, goal=4)
def binary_report(rows: int) -> Race:
    import polars as pl
    import polars_ds as pds

    labels, scores = data.binary(rows)
    batches = data.batches(y_true=labels, y_pred=scores)
    query = (
        pl.LazyFrame({"label": labels, "score": scores})
        .select(all=pds.query_binary_metrics("label", "score"), log_loss=pds.query_log_loss("label", "score"))
        .unnest("all")
        .rename({"f": "f1", "avg_precision": "average_precision", "roc_auc": "auc"})
    )

    def ours() -> dict[str, float]:
        values = data.evaluate(ag.report("binary"), batches)
        return pick(values, "precision", "recall", "f1", "average_precision", "auc", "log_loss")

    return Race(ours, polars_engines("polars-ds", query, first_row))


@workload("Regression report", rows=4_000_000, floor=1.5, goal=2)
def regression_report(rows: int) -> Race:
    import polars as pl
    import polars_ds as pds
    import torch
    from torchmetrics.functional import mean_absolute_error, mean_squared_error, r2_score

    targets, predictions = data.regression(rows)
    batches = data.batches(y_true=targets, y_pred=predictions)
    query = pl.LazyFrame({"y": targets, "p": predictions}).select(
        mae=pds.query_l1("y", "p"), mse=pds.query_l2("y", "p"), r2=pds.query_r2("y", "p")
    )
    tensors = torch.from_numpy(predictions), torch.from_numpy(targets)

    @torch.inference_mode()
    def with_torchmetrics() -> dict[str, float]:
        return {
            "mae": mean_absolute_error(*tensors).item(),
            "mse": mean_squared_error(*tensors).item(),
            "r2": r2_score(*tensors).item(),
        }

    return Race(
        lambda: pick(data.evaluate(ag.report("regression"), batches), "mae", "mse", "r2"),
        {"torchmetrics": with_torchmetrics, **polars_engines("polars-ds", query, first_row)},
    )


@workload("Multiclass report, 10 classes, float32", rows=1_000_000, floor=1, goal=2)
def multiclass_report(rows: int) -> Race:
    import torch
    from torchmetrics.functional.classification import multiclass_confusion_matrix

    classes = 10
    labels, probabilities = data.multiclass(rows, classes)
    batches = data.batches(y_true=labels, y_pred=probabilities)
    target, scores = torch.from_numpy(labels), torch.from_numpy(probabilities)

    @torch.inference_mode()
    def with_torchmetrics() -> dict[str, Any]:
        matrix = multiclass_confusion_matrix(scores, target, classes, validate_args=False)
        # Taking the logarithm of the true class alone is several times faster than nll_loss.
        log_loss = -scores.gather(1, target[:, None]).log_().mean()
        return {"confusion_matrix": matrix.numpy(), "log_loss": log_loss.item()}

    return Race(
        lambda: pick(data.evaluate(ag.report("multiclass"), batches), "confusion_matrix", "log_loss"),
        {"torchmetrics": with_torchmetrics},
        FLOAT32_TOLERANCE,
    )


@workload("NDCG@10 by query id, 101 rows a query", rows=1_000_000, floor=1.5, goal=3)
def ndcg(rows: int) -> Race:
    from sklearn.metrics import ndcg_score

    # Equal lengths spare scikit-learn any padding; an odd one makes queries straddle our batches.
    length = 101
    relevance, scores = data.ranking(round(rows / length), length)
    query = np.repeat(np.arange(len(scores)), length)
    batches = data.batches(y_true=relevance.ravel(), y_pred=scores.ravel(), query=query)
    return Race(
        lambda: data.evaluate(ag.NDCG(k=10), batches),
        {"scikit-learn": unchecked_sklearn(ndcg_score, relevance, scores, k=10, ignore_ties=True)},
    )


@workload("MSE in batches of 32", rows=640_000, floor=5, goal=10)
def small_batches(rows: int) -> Race:
    import torch
    from torcheval.metrics import MeanSquaredError

    targets, predictions = data.regression(rows)
    arrays = [tuple(batch.values()) for batch in data.batches(32, y_true=targets, y_pred=predictions)]
    tensors = [tuple(map(torch.from_numpy, batch)) for batch in arrays]

    def ours() -> float:
        mse = ag.MSE()
        for target, prediction in arrays:
            mse.update(target, prediction)
        return mse.compute()

    def with_torcheval() -> float:
        mse = MeanSquaredError()
        for target, prediction in tensors:
            mse.update(prediction, target)
        return mse.compute().item()

    return Race(ours, {"torcheval": with_torcheval}, FLOAT32_TOLERANCE)


@workload("MAE, a row at a time", rows=1_000_000, floor=0.5, goal=1)
def scalar_mae(rows: int) -> Race:
    from river import metrics

    targets, predictions = (column.tolist() for column in data.regression(rows))

    def fed(metric: Any) -> Any:
        for target, prediction in zip(targets, predictions, strict=True):
            metric.update(target, prediction)
        return metric

    return Race(lambda: fed(ag.MAE()).compute(), {"river": lambda: fed(metrics.MAE()).get()})


@workload("Binary report, a row at a time", rows=300_000, floor=3, goal=6)
def scalar_binary_report(rows: int) -> Race:
    from river import metrics

    labels, scores = (column.tolist() for column in data.binary(rows))
    booleans = list(map(bool, labels))

    def ours() -> dict[str, Any]:
        report = ag.report("binary")
        for label, score in zip(labels, scores, strict=True):
            report.update(label, score)
        return pick(report.compute(), "auc", "log_loss", "confusion_matrix")

    def with_river() -> dict[str, Any]:
        # ROCAUC is exact unless given `n_thresholds` or `decimals`.
        auc, log_loss, matrix = metrics.ROCAUC(), metrics.LogLoss(), metrics.ConfusionMatrix()
        for label, score in zip(booleans, scores, strict=True):
            auc.update(label, score)
            log_loss.update(label, score)
            matrix.update(label, score > 0.5)
        counts = [[matrix[actual][predicted] for predicted in (False, True)] for actual in (False, True)]
        return {"auc": auc.get(), "log_loss": log_loss.get(), "confusion_matrix": counts}

    return Race(ours, {"river": with_river})

"""Workloads whose value is read once, at the end.

We get NumPy batches of 50,000 rows, or one call if the title says "whole", with our checks on. Peers get all
rows at once, already in their own containers. A report computes all its metrics, and is compared on those
that the peers have.
"""

from collections.abc import Mapping
from typing import Any

import aggregators as ag
from benchmarks import data
from benchmarks.harness import Race, workload
from benchmarks.peers import first_row, polars_engines, torcheval, unchecked_sklearn

FLOAT32_TOLERANCE = 1e-5  # torch adds up float32 in float32


def pick(values: Mapping[str, Any], *names: str) -> dict[str, Any]:
    return {name: values[name] for name in names}


def auc_race(rows: int, weighted: bool) -> Race:
    import polars as pl
    import polars_ds as pds
    import rapidstats.metrics
    import scors
    import torch
    from sklearn.metrics import roc_auc_score

    binary_auroc = torcheval().functional.binary_auroc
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


@workload("Exact AUC", rows=3_000_000, floor=1, goal=5)
def exact_auc(rows: int) -> Race:
    return auc_race(rows, weighted=False)


@workload("Weighted exact AUC", rows=3_000_000, floor=1, goal=3)
def weighted_auc(rows: int) -> Race:
    return auc_race(rows, weighted=True)


@workload("Binary report", rows=2_000_000, floor=1, goal=6)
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


@workload("Regression report, whole", rows=4_000_000, floor=1, goal=1)
def regression_report(rows: int) -> Race:
    import polars as pl
    import polars_ds as pds
    import torch
    from torchmetrics.functional import mean_absolute_error, mean_squared_error, r2_score

    targets, predictions = data.regression(rows)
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
        lambda: pick(ag.report("regression").evaluate(targets, predictions), "mae", "mse", "r2"),
        {"torchmetrics": with_torchmetrics, **polars_engines("polars-ds", query, first_row)},
    )


def multiclass_race(rows: int, lead: float) -> Race:
    import torch
    from torchmetrics.functional.classification import multiclass_confusion_matrix

    classes = 12
    labels, probabilities = data.multiclass(rows, classes, lead)
    target, scores = torch.from_numpy(labels), torch.from_numpy(probabilities)

    @torch.inference_mode()
    def with_torchmetrics() -> dict[str, Any]:
        matrix = multiclass_confusion_matrix(scores, target, classes, validate_args=False)
        # Taking the logarithm of the true class alone is several times faster than nll_loss.
        log_loss = -scores.gather(1, target[:, None]).log_().mean()
        return {"confusion_matrix": matrix.numpy(), "log_loss": log_loss.item()}

    return Race(
        lambda: pick(ag.report("multiclass").evaluate(labels, probabilities), "confusion_matrix", "log_loss"),
        {"torchmetrics": with_torchmetrics},
        FLOAT32_TOLERANCE,
    )


@workload(
    "Multiclass report, 12 classes, float32, whole, right nine times in ten", rows=1_000_000, floor=1, goal=2
)
def good_multiclass_report(rows: int) -> Race:
    return multiclass_race(rows, lead=22)


@workload("The same, for random predictions", rows=1_000_000, floor=1, goal=1)
def random_multiclass_report(rows: int) -> Race:
    return multiclass_race(rows, lead=1)

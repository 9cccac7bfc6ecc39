"""Workloads of many small calls, and the fixed cost of one call."""

import timeit
from collections import defaultdict
from datetime import UTC, datetime, timedelta
from typing import Any

import numpy as np

import aggregators as ag
from benchmarks import data
from benchmarks.harness import Race, print_table, section, workload
from benchmarks.peers import torcheval

FLOAT32_TOLERANCE = 1e-4


class RiverReport:
    """The three river metrics from which a binary report follows. ROCAUC is exact with no options."""

    def __init__(self) -> None:
        from river import metrics

        self.auc, self.log_loss, self.matrix = metrics.ROCAUC(), metrics.LogLoss(), metrics.ConfusionMatrix()

    def get(self) -> list[float]:
        counts = [self.matrix[actual][predicted] for actual in (False, True) for predicted in (False, True)]
        return [self.auc.get(), self.log_loss.get(), *counts]


def as_rivers(report: dict[str, Any]) -> list[float]:
    return [report["auc"], report["log_loss"], *report["confusion_matrix"].ravel()]


@workload(
    "One event at a time, with an ISO time, into a binary report by key and hour",
    rows=200_000,
    floor=1,
    goal=1,
)
def events(rows: int) -> Race:
    labels, scores = (column.tolist() for column in data.binary(rows))
    start, countries = (
        datetime(2025, 3, 1, tzinfo=UTC),
        np.array(["DE", "FR", "JP", "US"])[data.keys(rows, 4)],
    )
    stream = [
        {"y_true": bool(label), "y_pred": score, "country": country, "time": time.isoformat()}
        for label, score, country, time in zip(
            labels,
            scores,
            countries.tolist(),
            (start + timedelta(seconds=row / 4) for row in range(rows)),
            strict=True,
        )
    ]

    def ours() -> dict[Any, list[float]]:
        monitor = ag.GroupBy(ag.Windowed(ag.report("binary"), "1h"), by="country")
        for event in stream:
            monitor.update(event)
        results = monitor.compute().items()
        return {
            (key, hour.timestamp()): as_rivers(each) for key, hours in results for hour, each in hours.items()
        }

    def with_river() -> dict[Any, list[float]]:
        reports: dict[Any, RiverReport] = defaultdict(RiverReport)
        for event in stream:
            report = reports[event["country"], datetime.fromisoformat(event["time"]).timestamp() // 3600]
            label, score = event["y_true"], event["y_pred"]
            report.auc.update(label, score)
            report.log_loss.update(label, score)
            report.matrix.update(label, score > 0.5)
        return {(key, hour * 3600): report.get() for (key, hour), report in reports.items()}

    return Race(ours, {"river": with_river})


@workload("Accuracy of 64 x 10 torch logits, read after each batch", rows=320_000, floor=1, goal=1)
def training_steps(rows: int) -> Race:
    import torch

    metrics = torcheval()
    labels, probabilities = data.multiclass(rows, 10)
    columns = torch.from_numpy(labels), torch.from_numpy(np.log(probabilities))
    steps = list(zip(*(column.split(64) for column in columns), strict=True))

    def ours() -> list[float]:
        accuracy, readings = ag.Accuracy(), []
        for target, logits in steps:
            accuracy.update(target, logits)
            readings.append(accuracy.compute())
        return readings

    def with_torcheval() -> list[float]:
        accuracy, readings = metrics.MulticlassAccuracy(), []
        for target, logits in steps:
            accuracy.update(logits, target)
            readings.append(accuracy.compute().item())
        return readings

    return Race(ours, {"torcheval": with_torcheval}, FLOAT32_TOLERANCE)


@workload("MAE, a row at a time", rows=1_000_000, floor=1, goal=1)
def scalar_mae(rows: int) -> Race:
    from river import metrics

    targets, predictions = (column.tolist() for column in data.regression(rows))

    # Each side has a loop of its own, since Python specialises a call for the one class that it sees.
    def ours() -> float:
        mae = ag.MAE()
        for target, prediction in zip(targets, predictions, strict=True):
            mae.update(target, prediction)
        return mae.compute()

    def with_river() -> float:
        mae = metrics.MAE()
        for target, prediction in zip(targets, predictions, strict=True):
            mae.update(target, prediction)
        return mae.get()

    return Race(ours, {"river": with_river})


@workload("MSE in batches of 32", rows=640_000, floor=1, goal=6)
def small_batches(rows: int) -> Race:
    import torch

    metrics = torcheval()
    targets, predictions = data.regression(rows)
    arrays = [tuple(batch.values()) for batch in data.batches(32, y_true=targets, y_pred=predictions)]
    tensors = [tuple(map(torch.from_numpy, batch)) for batch in arrays]

    def ours() -> float:
        mse = ag.MSE()
        for target, prediction in arrays:
            mse.update(target, prediction)
        return mse.compute()

    def with_torcheval() -> float:
        mse = metrics.MeanSquaredError()
        for target, prediction in tensors:
            mse.update(prediction, target)
        return mse.compute().item()

    return Race(ours, {"torcheval": with_torcheval}, FLOAT32_TOLERANCE)


@workload("Binary report, a row at a time", rows=300_000, floor=1, goal=6)
def scalar_binary_report(rows: int) -> Race:
    labels, scores = (column.tolist() for column in data.binary(rows))
    booleans = list(map(bool, labels))

    def ours() -> list[float]:
        report = ag.report("binary")
        for label, score in zip(labels, scores, strict=True):
            report.update(label, score)
        return as_rivers(report.compute())

    def with_river() -> list[float]:
        report = RiverReport()
        auc, log_loss, matrix = report.auc, report.log_loss, report.matrix
        for label, score in zip(booleans, scores, strict=True):
            auc.update(label, score)
            log_loss.update(label, score)
            matrix.update(label, score > 0.5)
        return report.get()

    return Race(ours, {"river": with_river})


@section("The fixed cost of a call")
def fixed_costs(scale: float) -> None:
    import pandas as pd

    labels, scores = data.binary(32)
    names = {
        "ag": ag,
        "labels": labels,
        "scores": scores,
        "frame": pd.DataFrame({"y_true": labels, "y_pred": scores}),
    }
    mae, report = (
        "agg = ag.MAE(); agg.update(labels, scores)",
        "agg = ag.report('binary'); agg.update(labels, scores)",
    )
    cases = {
        "Read MAE": (mae, "agg.compute()"),
        "Add a row to MAE and read it": (mae, "agg.update(1.0, 0.5); agg.compute()"),
        "Read a binary report of 32 rows": (report, "agg.compute()"),
        "Make a binary report": ("", "ag.report('binary')"),
        "Add a row with a text time": (
            "agg = ag.Windowed(ag.MAE(), '1h')",
            "agg.update(1.0, 0.5, time='2025-03-01T09:10:00Z')",
        ),
        "Add a row of three class probabilities": (
            "agg = ag.report('multiclass')",
            "agg.update(1, [0.2, 0.7, 0.1])",
        ),
        "Add a pandas frame of 32 rows": (mae, "agg.update(frame)"),
        "Take its two columns, in pandas alone": (
            "",
            "frame['y_true'].to_numpy(), frame['y_pred'].to_numpy()",
        ),
        "Save a small AUC to bytes": ("agg = ag.AUC(); agg.update(labels, scores)", "agg.to_bytes()"),
        "Load it": (
            "agg = ag.AUC(); agg.update(labels, scores); data = agg.to_bytes()",
            "ag.from_bytes(data)",
        ),
    }
    calls = max(1, round(5000 * scale))
    lines = (
        [
            title,
            f"{min(timeit.repeat(call, setup, repeat=3, number=calls, globals=names)) / calls * 1e6:,.1f}",
        ]
        for title, (setup, call) in cases.items()
    )
    print_table(["Call", "Microseconds"], lines)

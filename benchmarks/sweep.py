"""Every public metric, alone and in each wrapper, through each way in, and on awkward data.

It looks for slow spots, and prints the worst first. It takes some minutes, so it runs only when named.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

import aggregators as ag
from aggregators.testing import REGISTRY, sample_batch
from benchmarks import data
from benchmarks.harness import Race, best_times, print_table, section, timed
from benchmarks.peers import unchecked_sklearn

ONLY_WHEN_NAMED = True

# Batch size: how many rows to feed in batches of it.
BATCHES = {1: 2_000, 32: 16_000, 1_000: 100_000, 1_000_000: 1_000_000}
WRAPPERS: dict[str, Callable[[ag.Aggregator], ag.Aggregator]] = {
    "GroupBy": partial(ag.GroupBy, by="key"),
    "Windowed": partial(ag.Windowed, size="1h"),
    "Decayed": partial(ag.Decayed, half_life="1h"),
    "Rolling": partial(ag.Rolling, rows=10_000),
    "Bootstrap": partial(ag.Bootstrap, seed=0),
}


def split(columns: dict[str, Any], size: int) -> list[dict[str, Any]]:
    """Batches of `size` rows; for 1, rows of Python scalars."""
    if size > 1:
        return data.batches(size, **columns)
    rows = zip(*(column.tolist() for column in columns.values()), strict=True)
    return [dict(zip(columns, row, strict=True)) for row in rows]


def nanoseconds(template: ag.Aggregator, batches: list[Any], rows: int) -> float:
    return min(timed(lambda: data.evaluate(template.fresh(), batches))[0] for _ in range(2)) / rows * 1e9


def one_example_each() -> list[Any]:
    firsts = {}
    for example in REGISTRY:
        firsts.setdefault(getattr(example.aggregator, "task", type(example.aggregator)), example)
    return list(firsts.values())


def print_worst_first(header: list[str], lines: list[list[Any]]) -> None:
    """Print lines of a name and times, ordered by how far each is above its column's median."""
    times = np.array([line[1:] for line in lines], float)
    medians = np.nanmedian(times, axis=0)
    worst = [lines[at] for at in np.nanmax(times / medians, axis=1).argsort()[::-1]]
    shown = [["(median)", *medians], *worst]
    print_table(header, ([name, *(f"{t:,.0f}" if t == t else "" for t in rest)] for name, *rest in shown))


@section("Each metric by batch size, ns/row")
def by_batch_size(scale: float) -> None:
    lines = []
    for template, sample in one_example_each():
        line: list[Any] = [repr(template)]
        for size, rows in BATCHES.items():
            columns = sample_batch(sample, rows := max(2, round(rows * scale)))
            takes_scalars = columns["y_true"].ndim == 1 and template.needed_columns(["y_true"])
            batches = split(columns, size) if takes_scalars else data.batches(size, **columns)
            line.append(nanoseconds(template, batches, rows))
        lines.append(line)
    print_worst_first(["Metric", *(f"{size:,}" for size in BATCHES)], lines)


@section("Each metric by wrapper, ns/row")
def by_wrapper(scale: float) -> None:
    rows, lines = round(200_000 * scale), []
    extras = {"key": data.keys(rows, 100), "time": np.linspace(0, 86_400, rows)}
    for template, sample in one_example_each():
        columns = sample_batch(sample, rows) | extras
        if "query" in columns:  # a query's rows must share a window
            columns["time"] = columns["query"] / columns["query"].max() * 86_400
        batches = data.batches(10_000, **columns)
        line: list[Any] = [repr(template)]
        for wrap in WRAPPERS.values():
            try:
                wrapped = wrap(template)
            except ValueError:  # a nesting that is refused, such as a rolling ranking of split queries
                line.append(np.nan)
            else:
                line.append(nanoseconds(wrapped, batches, rows))
        lines.append(line)
    print_worst_first(["Metric", *WRAPPERS], lines)


def containers() -> dict[str, Callable[[dict[str, np.ndarray]], Any]]:
    import pandas as pd
    import polars as pl
    import pyarrow as pa
    import torch

    def tensors(batch: dict[str, np.ndarray]) -> dict[str, Any]:
        return {n: c if c.dtype.kind == "U" else torch.from_numpy(c) for n, c in batch.items()}

    return {
        "NumPy": dict,
        "lists": lambda batch: {name: column.tolist() for name, column in batch.items()},
        "pandas": pd.DataFrame,
        "polars": pl.DataFrame,
        "Arrow": pa.table,
        "torch": tensors,
    }


@section("Each way in, ns/row")
def by_container(scale: float) -> None:
    names = np.array([f"country {number}" for number in range(200)])
    jobs = {
        "MAE": (ag.MAE(), "regression"),
        "Binary report": (ag.report("binary"), "binary"),
        "Macro F1, string labels": (ag.F1(average="macro"), "labels"),
        "MAE by string key": (ag.GroupBy(ag.MAE(), "key"), "regression"),
    }
    lines, ways = [], containers()
    for title, (template, sample) in jobs.items():
        for size, rows in list(BATCHES.items())[1:]:
            columns = sample_batch(sample, rows := round(rows * scale))
            columns |= {"key": names[data.keys(rows, len(names))]} if "key" in title else {}
            times = (
                nanoseconds(template, list(map(way, split(columns, size))), rows) for way in ways.values()
            )
            lines.append([f"{title}, batches of {size:,}", *(f"{each:,.0f}" for each in times)])
    print_table(["Job", *ways], lines)


def awkward_races(
    rows: int,
) -> Iterator[tuple[str, ag.Aggregator, Callable[..., Any], Any, Any, dict[str, Any]]]:
    from sklearn import metrics

    random = np.random.default_rng(0)
    labels, scores = data.binary(rows)
    order, words = scores.argsort(), np.array([f"class {number}" for number in range(1000)], object)
    for title, truth, predicted in [
        ("float32", labels, scores.astype(np.float32)),
        ("heavy ties", labels, scores.round(2)),
        ("rare positives", random.random(rows) < scores / 300, scores),
        ("sorted scores", labels[order], scores[order]),
    ]:
        yield f"AUC, {title}", ag.AUC(), metrics.roc_auc_score, truth, predicted, {}
        yield f"AP, {title}", ag.AveragePrecision(), metrics.average_precision_score, truth, predicted, {}
    truth, guess = random.integers(0, 1000, (2, rows))
    guess = np.where(random.random(rows) < 0.6, truth, guess)
    macro = {"average": "macro"}
    yield "Macro F1, 1,000 classes", ag.F1(**macro), metrics.f1_score, truth, guess, macro
    yield "Macro F1, 1,000 strings", ag.F1(**macro), metrics.f1_score, words[truth], words[guess], macro
    yield "Accuracy, 1,000 classes", ag.Accuracy(), metrics.accuracy_score, truth, guess, {}
    yield "Confusion, 1,000 classes", ag.ConfusionMatrix(), metrics.confusion_matrix, truth, guess, {}
    yield "NMI, 1,000 clusters", ag.NMI(), metrics.normalized_mutual_info_score, truth, guess, {}
    truth, chances = np.arange(rows // 100) % 1000, random.dirichlet(np.ones(1000), rows // 100)
    everyone = {"labels": np.arange(1000)}
    yield "Log-loss, 1,000 classes", ag.LogLoss(), metrics.log_loss, truth, chances, everyone
    yield "Top-2, 1,000 classes", ag.TopKAccuracy(), metrics.top_k_accuracy_score, truth, chances, everyone
    targets, predictions = data.regression(rows)
    yield "MAE", ag.MAE(), metrics.mean_absolute_error, targets, predictions, {}
    yield "R²", ag.R2(), metrics.r2_score, targets, predictions, {}


@section("Awkward data, against scikit-learn")
def awkward(scale: float) -> None:
    lines = []
    for title, template, function, truth, predicted, options in awkward_races(round(1_000_000 * scale)):
        batches = data.batches(y_true=truth, y_pred=predicted)
        peer = {"scikit-learn": unchecked_sklearn(function, truth, predicted, **options)}
        ours, theirs = best_times(Race(lambda t=template, b=batches: data.evaluate(t.fresh(), b), peer))
        lines.append((theirs["scikit-learn"] / ours, title))
    print_table(["Workload", "Ratio"], ([title, f"{ratio:.1f}x"] for ratio, title in sorted(lines)))

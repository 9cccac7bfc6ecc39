"""The accuracy of `Sketch()`, against the exact value on the same rows."""

from __future__ import annotations

from collections.abc import Iterator
from functools import reduce

import numpy as np

import aggregators as ag
from benchmarks.data import BATCH_ROWS, Batch
from benchmarks.harness import print_table, section

MAX_BYTES = 1 << 18
MAX_AUC_ERROR, MAX_AP_ERROR = 1e-5, 5e-5
SHAPES = ["overconfident", "heavy-tailed", "heavily tied", "sorted", "weighted", "one in a thousand"]

# Each of a class's `size` places takes 8 bytes in the tail, 16 in the sample and 8 among the waiting rows.
RESERVOIR_SIZE = MAX_BYTES // 2 // 32
BINS = MAX_BYTES // 2 // 8


def stream(shape: str, rows: int) -> Iterator[Batch]:
    """Yield the same batches on every call."""
    rng = np.random.default_rng(SHAPES.index(shape))
    for start in range(0, rows, BATCH_ROWS):
        size = min(BATCH_ROWS, rows - start)
        labels = rng.random(size) < (0.001 if shape == "one in a thousand" else 0.3)
        margins = rng.normal(size=size) + 1.5 * labels - 0.75
        scores = 1 / (1 + np.exp(-margins * (20 if shape == "overconfident" else 1)))
        if shape == "heavy-tailed":
            scores = rng.standard_cauchy(size) + labels
        elif shape == "heavily tied":  # half the rows share 11 scores, among more than the sketch can list
            scores = np.where(rng.random(size) < 0.5, scores.round(1), scores.round(5))
        elif shape == "sorted":
            scores = (start + np.sort(rng.random(size)) * size) / rows
            labels = rng.random(size) < scores
        weights = {"sample_weight": rng.lognormal(0, 2, size)} if shape == "weighted" else {}
        yield {"y_true": labels, "y_pred": scores, **weights}


def metrics(buffer: ag.Exact | ag.Sketch) -> ag.Collection:
    kinds = {"AUC": ag.AUC, "AP": ag.AveragePrecision, "DR": ag.DetectionRateAtFPR}
    return ag.Collection({name: kind(buffer=buffer) for name, kind in kinds.items()})


def fed(template, shape: str, rows: int, workers: int = 1) -> list:
    """Return a copy of the template for each worker, fed a stretch of the stream."""
    parts = [template.copy() for _ in range(workers)]
    for number, batch in enumerate(stream(shape, rows)):
        parts[number * BATCH_ROWS * workers // rows].update(batch)
    return parts


def merged_in_pairs(parts: list):
    while len(parts) > 1:
        parts = [left + right for left, right in zip(parts[::2], parts[1::2], strict=True)]
    return parts[0]


def error_and_width(sketched: ag.Collection, exact: dict[str, float]) -> dict[str, tuple[float, float]]:
    values, measured = sketched.compute(), {}
    for name, (low, high) in sketched.bounds().items():
        if not low - 1e-12 <= exact[name] <= high + 1e-12:
            raise AssertionError(f"{name} is {exact[name]}, outside its bounds {low} and {high}")
        measured[name] = abs(values[name] - exact[name]), high - low
    return measured


def even_bins_auc(shape: str, rows: int) -> float:
    """Return the AUC of a histogram of each class, which is told the range of the scores beforehand."""
    ends = [(batch["y_pred"].min(), batch["y_pred"].max()) for batch in stream(shape, rows)]
    low, high = np.min(ends), np.max(ends)
    counts = np.zeros(2 * BINS)
    for batch in stream(shape, rows):
        bins = np.minimum((batch["y_pred"] - low) / (high - low) * BINS, BINS - 1).astype(np.intp)
        counts += np.bincount(bins + BINS * batch["y_true"], batch.get("sample_weight"), 2 * BINS)
    negatives, positives = counts.reshape(2, BINS)
    return positives @ (negatives.cumsum() - negatives / 2) / (negatives.sum() * positives.sum())


@section("Sketch accuracy over merged workers")
def over_workers(scale: float) -> None:
    rows = round(10_000_000 * scale)

    def results() -> Iterator[list[str]]:
        for shape in SHAPES:
            exact = fed(metrics(ag.Exact()), shape, rows)[0].compute()
            template = metrics(ag.Sketch(MAX_BYTES))
            parts = fed(template, shape, rows, 64)
            for workers, sketched in {
                "1": fed(template, shape, rows)[0],
                "64, in turn": reduce(ag.Collection.merge, parts, template.copy()),
                "64, in pairs": merged_in_pairs(parts),
            }.items():
                measured = error_and_width(sketched, exact)
                met = measured["AUC"][0] <= MAX_AUC_ERROR and measured["AP"][0] <= MAX_AP_ERROR
                figures = [f"{figure:.1e}" for pair in measured.values() for figure in pair]
                yield [shape, workers, *figures, "yes" if met else "no"]

    print(
        f"{rows:,} rows in 256 KiB. The target errors are {MAX_AUC_ERROR:g} (AUC) and {MAX_AP_ERROR:g} (AP)."
    )
    print("AP is average precision, and DR the detection rate at 1% false positives.\n")
    columns = [f"{name} {what}" for name in ("AUC", "AP", "DR") for what in ("error", "width")]
    print_table(["Scores", "Workers", *columns, "Met"], results())


@section("Sketch beside a reservoir and even bins")
def beside_others(scale: float) -> None:
    rows = round(100_000_000 * scale)

    def results() -> Iterator[list[str]]:
        for shape in SHAPES:
            exact = fed(ag.AUC(), shape, rows)[0].compute()
            [sketched] = fed(ag.Collection({"AUC": ag.AUC(buffer=ag.Sketch(MAX_BYTES))}), shape, rows)
            [reservoir] = fed(ag.AUC(buffer=ag.Reservoir(RESERVOIR_SIZE, seed=0)), shape, rows)
            error, width = error_and_width(sketched, {"AUC": exact})["AUC"]
            others = abs(reservoir.compute() - exact), abs(even_bins_auc(shape, rows) - exact)
            yield [shape, *(f"{figure:.1e}" for figure in (error, width, *others))]

    print(f"The AUC of {rows:,} rows, in 256 KiB each.\n")
    print_table(["Scores", "Sketch error", "Sketch width", "Reservoir error", "Even bins error"], results())

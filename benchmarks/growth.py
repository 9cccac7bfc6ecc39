"""How time and memory grow with ten times as much of each thing. For n log n, by about 12."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import aggregators as ag
from benchmarks import data
from benchmarks.harness import REPEATS, Side, peak_memory, print_table, section, timed


def streamed(template: ag.Aggregator, size: int = 10_000, **columns: np.ndarray) -> Side:
    batches = data.batches(size, **columns)
    return lambda: data.evaluate(template.fresh(), batches)


def scored(rows: int) -> dict[str, np.ndarray]:
    return dict(zip(("y_true", "y_pred"), data.binary(rows), strict=True))


def rows(count: int) -> Side:
    return streamed(ag.report("binary"), **scored(count))


def classes(count: int) -> Side:
    return streamed(
        ag.F1(average="macro"), y_true=data.keys(10 * count, count), y_pred=np.arange(10 * count) // 10
    )


def groups(template: ag.Aggregator, count: int) -> Side:
    return streamed(ag.GroupBy(template, "key"), **scored(10 * count), key=data.keys(10 * count, count) * 977)


def windows(count: int) -> Side:
    return streamed(ag.Windowed(ag.MAE(), 40, step=10), **scored(10 * count), time=np.arange(10.0 * count))


def queries(count: int) -> Side:
    lengths = np.minimum(np.random.default_rng(0).zipf(1.7, count), 1000)
    query = np.random.default_rng(0).permutation(np.arange(count).repeat(lengths))
    return streamed(ag.NDCG(), **scored(len(query)), query=query)


def reads(count: int) -> Side:
    batches = data.batches(100, **scored(100 * count))

    def run() -> None:
        auc = ag.AUC()
        for batch in batches:
            auc.update(batch)
            auc.compute()

    return run


def merged(template: ag.Aggregator, combine: Callable[..., Any], count: int) -> Side:
    parts = [template.fresh() for _ in range(count)]
    batches = data.batches(100, **scored(100 * count), key=np.arange(100 * count) // 10)
    for part, batch in zip(parts, batches, strict=True):
        part.update(batch)
    return lambda: combine(parts).compute()


def merge_in_place(parts: list[ag.Aggregator]) -> ag.Aggregator:
    total = parts[0].fresh()
    for part in parts:
        total.merge(part)
    return total


CASES: dict[str, tuple[Callable[[int], Side], int]] = {
    "Rows, binary report": (rows, 500_000),
    "Classes, macro F1": (classes, 10_000),
    "Groups, regression report": (partial(groups, ag.report("regression")), 20_000),
    "Groups, AUC": (partial(groups, ag.AUC()), 1_000),
    "Sliding windows, MAE": (windows, 10_000),
    "Queries of very uneven length, shuffled": (queries, 10_000),
    "Live reads, AUC": (reads, 500),
    "Parts merged, binary report": (partial(merged, ag.report("binary"), merge_in_place), 300),
    "Parts merged, each with new groups": (partial(merged, ag.GroupBy(ag.R2(), "key"), merge_in_place), 300),
    "Parts added by sum(), binary report": (partial(merged, ag.report("binary"), sum), 300),
    "Parts added by sum(), new groups": (partial(merged, ag.GroupBy(ag.R2(), "key"), sum), 100),
}


@section("Growth")
def growth(scale: float) -> None:
    def line(title: str, prepare: Callable[[int], Side], count: int) -> list[str]:
        count = max(2, round(count * scale))
        small, large = prepare(count), prepare(10 * count)
        seconds = [min(timed(side)[0] for _ in range(REPEATS)) for side in (small, large)]
        memory = peak_memory(large) / peak_memory(small)
        return [title, f"{count:,} to {10 * count:,}", f"{seconds[1] / seconds[0]:.1f}x", f"{memory:.1f}x"]

    print_table(
        ["What grows", "From", "Time", "Peak memory"], (line(name, *case) for name, case in CASES.items())
    )

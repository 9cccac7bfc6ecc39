"""How time and memory grow with ten times as much of each thing. For n log n, by about 12."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, Literal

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


def ndcg_reads(count: int) -> Side:
    batches = data.batches(100, **scored(100 * count), query=np.arange(100 * count) // 8)

    def run() -> None:
        ndcg = ag.NDCG()
        for batch in batches:
            ndcg.update(batch)
            ndcg.compute()

    return run


def weights_in_turn(count: int) -> Side:
    """Batches with weights and without, each into groups of its own."""
    batches = data.batches(100, **scored(100 * count), key=np.arange(100 * count))
    for batch in batches[::2]:
        batch["sample_weight"] = data.weights(100)
    return lambda: data.evaluate(ag.GroupBy(ag.MAE(), "key"), batches)


def sliding_auc(rows: int) -> Side:
    """Ten times the rows over the same two days, so that each row lies in 1,440 windows."""
    return streamed(
        ag.Windowed(ag.AUC(), "1d", step="1m"), **scored(rows), time=np.linspace(0, 2 * 86_400, rows)
    )


def popped_windows(count: int) -> Side:
    batches = data.batches(400, **scored(400 * count), time=np.arange(400.0 * count))

    def run() -> None:
        live = ag.Windowed(ag.MAE(), 100, lateness=10)
        archive = live.pop_closed()
        for batch in batches:
            live.update(batch)
            archive.merge(live.pop_closed())

    return run


def fading_keys(count: int) -> Side:
    """Ten new keys in each half-life. Memory should not grow at all."""
    keys = np.arange(10 * count) // 10
    return streamed(ag.Decayed(ag.GroupBy(ag.MAE(), "key"), 10), **scored(10 * count), key=keys, time=keys)


def id_batches(count: int) -> list[np.ndarray]:
    return np.split(np.arange(1000 * count), count)


def join_without_labels(count: int) -> Side:
    scores, batches = np.r_[np.nan, np.full(999, 0.5)], id_batches(count)

    def run() -> None:
        join = ag.LabelJoin(ag.AUC(), on="id", nan_policy="omit")
        for ids in batches:
            join.update_predictions(scores, id=ids)

    return run


def join_conflicts(on_conflict: Literal["raise", "first"], count: int) -> Side:
    scores, batches = np.full(1000, 0.5), id_batches(count)

    def run() -> None:
        join = ag.LabelJoin(ag.AUC(), on="id", on_conflict=on_conflict)
        for ids in batches:
            join.update_predictions(scores, id=ids)
            with suppress(ag.InputError):
                join.update_predictions(scores[:2] / 2, id=ids[:2])

    return run


def join_maturing(count: int) -> Side:
    """Half of all predictions wait at any time, and the value is read after each batch."""
    scores, batches = np.full(1000, 0.5), id_batches(count)

    def run() -> None:
        join = ag.LabelJoin(ag.MAE(), on="id", expire_after=500 * count, default_label=0)
        for ids in batches:
            join.update_predictions(scores, id=ids, time=ids)
            join.compute()

    return run


def join_parts(count: int) -> Side:
    template = ag.LabelJoin(ag.AUC(), on="id")
    parts = [template.fresh() for _ in range(count)]
    for part, ids in zip(parts, id_batches(count), strict=True):
        part.update_predictions(np.full(1000, 0.5), id=ids)
    return lambda: merge_in_place(parts).status()


def merged(template: ag.Aggregator, combine: Callable[..., Any], count: int) -> Side:
    parts = [template.fresh() for _ in range(count)]
    batches = data.batches(100, **scored(100 * count), key=np.arange(100 * count) // 10)
    for part, batch in zip(parts, batches, strict=True):
        part.update(batch)
    return lambda: combine(parts).compute()


def merge_in_place(parts: Sequence[ag.Aggregator]) -> ag.Aggregator:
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
    "Live reads, NDCG": (ndcg_reads, 200),
    "Groups, weighted and unweighted batches in turn": (weights_in_turn, 300),
    "Rows, AUC of a day sliding by the minute": (sliding_auc, 4_000),
    "Windows popped into an archive": (popped_windows, 200),
    "Keys that fade, Decayed(GroupBy(MAE))": (fading_keys, 20_000),
    "Join, omitted rows and no labels yet": (join_without_labels, 100),
    "Join, a conflict refused in each batch": (partial(join_conflicts, "raise"), 100),
    "Join, a conflict counted in each batch": (partial(join_conflicts, "first"), 100),
    "Join, live reads with a default label": (join_maturing, 100),
    "Join, parts merged": (join_parts, 100),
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

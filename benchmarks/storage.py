"""Saved state: the cost of merging, saving and loading it, and its size."""

import os
import tempfile
from pathlib import Path

import numpy as np

import aggregators as ag
from benchmarks import data
from benchmarks.harness import REPEATS, Race, print_table, section, timed, workload

PARTS = 1000


def merge_race(make, rows):
    y_true, y_pred = data.binary(rows)
    saved = []
    for batch in data.batches(-(-rows // PARTS), y_true=y_true, y_pred=y_pred):
        part = make()
        part.update(batch)
        saved.append(part.to_bytes())

    def merge():
        total = make()
        for state in saved:
            total.merge(ag.from_bytes(state))
        return total.compute()

    batches = data.batches(y_true=y_true, y_pred=y_pred)
    return Race(merge, {"one pass over the rows": lambda: data.evaluate(make(), batches)})


@workload("Load and merge 1,000 saved exact AUCs", rows=10_000_000, floor=0.5, goal=0.5)
def merge_auc(rows):
    return merge_race(ag.AUC, rows)


@workload("Load and merge 1,000 saved binary reports", rows=10_000_000, floor=0.5, goal=0.5)
def merge_reports(rows):
    return merge_race(lambda: ag.report("binary"), rows)


def numpy_save(path, array, sync):
    with open(path, "wb") as file:
        np.save(file, array)
        if sync:
            file.flush()
            os.fsync(file.fileno())


@section("Saving and loading a large state")
def save_and_load(scale):
    y_true, y_pred = data.binary(round(20_000_000 * scale))
    auc = ag.AUC()
    for batch in data.batches(y_true=y_true, y_pred=y_pred):
        auc.update(batch)
    with tempfile.TemporaryDirectory() as directory:
        ours, theirs = Path(directory, "auc.npz"), Path(directory, "scores.npy")
        races = [
            ("save", lambda: auc.save(ours), "np.save and fsync", lambda: numpy_save(theirs, y_pred, True)),
            (
                "save",
                lambda: auc.save(ours),
                "np.save, not durable",
                lambda: numpy_save(theirs, y_pred, False),
            ),
            ("load", lambda: ag.load(ours), "np.load", lambda: np.load(theirs)),
        ]
        lines = []
        for name, our_side, peer, peer_side in races:
            turns = [(timed(our_side)[0], timed(peer_side)[0]) for _ in range(REPEATS)]
            our_ms, peer_ms = np.min(turns, axis=0) * 1e3
            ratio = our_ms / peer_ms
            lines.append(
                [
                    name,
                    f"{our_ms:.0f}",
                    peer,
                    f"{peer_ms:.0f}",
                    f"{ratio:.2f}x",
                    "yes" if ratio <= 3 else "no",
                ]
            )
        assert ag.load(ours).compute() == auc.compute()
    print(f"Exact AUC of {len(y_pred):,} float64 scores.\n")
    print_table(["Call", "Ours, ms", "Peer", "Its ms", "Ours over peer", "Within 3x"], lines)


@section("Size of saved state")
def saved_size(scale):
    sizes = [round(100_000 * scale), round(2_000_000 * scale)]
    y_true, y_pred = data.binary(sizes[-1])
    binary = {"y_true": y_true, "y_pred": y_pred}
    labels, probabilities = data.multiclass(sizes[-1], 10)
    kinds = {
        "Regression report": (ag.report("regression"), binary),
        "Multiclass report, 10 classes": (
            ag.report("multiclass"),
            {"y_true": labels, "y_pred": probabilities},
        ),
        "AUC, float64": (ag.AUC(), binary),
        "AUC, float32": (ag.AUC(), binary | {"y_pred": y_pred.astype(np.float32)}),
        "AUC, float64 with weights": (ag.AUC(), binary | {"sample_weight": data.weights(len(y_true))}),
        "AUC, scores of three decimals": (ag.AUC(), binary | {"y_pred": y_pred.round(3)}),
        "AUC, Sketch()": (ag.AUC(buffer=ag.Sketch()), binary),
        "AUC, Reservoir(10_000)": (ag.AUC(buffer=ag.Reservoir(10_000, seed=0)), binary),
        "NDCG@10, 100 rows a query": (ag.NDCG(), binary | {"query": np.arange(len(y_true)) // 100}),
        "MAE by 1,000 groups": (
            ag.GroupBy(ag.MAE(), by="key"),
            binary | {"key": data.keys(len(y_true), 1000)},
        ),
    }

    def saved_bytes(template, columns, rows):
        agg = template.fresh()
        for batch in data.batches(**{name: column[:rows] for name, column in columns.items()}):
            agg.update(batch)
        return f"{len(agg.to_bytes()):,}"

    print_table(
        ["Aggregator", *(f"Bytes after {rows:,} rows" for rows in sizes)],
        ([name, *(saved_bytes(*kind, rows) for rows in sizes)] for name, kind in kinds.items()),
    )

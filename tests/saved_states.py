"""A small aggregator for each kind of state, and tools to look inside saved data.

`python tests/saved_states.py` writes the fixtures that are missing. It never rewrites one: they stand
for the files that users have.
"""

import io
import json
import zipfile
from pathlib import Path

import numpy as np

import aggregators as ag
from aggregators.testing import sample_batch

FIXTURES = Path(__file__).parent / "fixtures" / "format-1"

KINDS = {
    "sums": (ag.MAE(), "regression"),
    "moments": (ag.R2(), "multioutput"),
    "label-table": (ag.ConfusionMatrix(), "labels"),
    "exact-scores": (ag.AUC(), "binary"),
    "scores-by-class": (ag.AUC(), "multiclass"),
    "reservoir": (ag.AUC(buffer=ag.Reservoir(10, seed=1)), "binary"),
    "sketch": (ag.AUC(buffer=ag.Sketch()), "binary"),
    "queries": (ag.NDCG(k=3), "ranking"),
    "collection": (ag.Collection({"mae": ag.MAE(), "r2": ag.R2()}), "regression"),
    "binary-report": (ag.report("binary"), "binary"),
    "multiclass-report": (ag.report("multiclass"), "multiclass"),
    "multilabel-report": (ag.report("multilabel"), "multilabel"),
    "cluster-report": (ag.report("cluster"), "cluster"),
    "groups": (ag.GroupBy(ag.report("binary"), by=["country", "shop"]), "binary"),
    "full-sketch": (
        ag.AUC(average="micro", buffer=ag.Sketch(4096), columns={"y_pred": "fine"}),
        "multilabel",
    ),
    "whole-queries": (ag.NDCG(k=3), "ranking_matrix"),
    "values": (ag.MedianAE(), "regression"),
    "maximum": (ag.MaxError(), "regression"),
    "comoments": (ag.PearsonCorrelation(), "regression"),
    "clusters": (ag.CalinskiHarabasz(), "features"),
    "windows": (ag.Windowed(ag.AUC(), "1m", step="30s"), "binary"),
    "closing-windows": (ag.GroupBy(ag.Windowed(ag.MAE(), 40, lateness=5), by="country"), "regression"),
    "decay": (ag.Decayed(ag.report("binary"), "1m"), "binary"),
    "rolling": (ag.Rolling(ag.report("binary"), 50), "binary"),
    "rolling-groups": (ag.GroupBy(ag.Rolling(ag.MAE(), 5), by="country"), "regression"),
    "label-join": (ag.LabelJoin(ag.GroupBy(ag.AUC(), by="country"), on="id", expire_after="2m"), "binary"),
    "bootstrap": (ag.Bootstrap(ag.report("binary"), replicates=5, seed=0), "binary"),
    "bootstrap-units": (ag.Bootstrap(ag.MedianAE(), replicates=5, seed=0, unit="id"), "regression"),
    "bootstrap-sketch": (ag.Bootstrap(ag.AUC(buffer=ag.Sketch(4096)), replicates=3, seed=0), "binary"),
    "comparison": (ag.Compare(ag.AUC(), "y_pred", "other", replicates=5), "binary"),
}


def rows_for(data, rows=60, seed=0):
    """Sample rows, with the further columns that wrappers read."""
    if data == "whole_queries":  # five rows each, which share their keys and time
        batch, firsts = rows_for("ranking", rows, seed), np.arange(rows) // 5 * 5
        shared = {name: batch[name][firsts] for name in ("country", "shop", "time")}
        return batch | shared | {"query": firsts + seed * rows}
    rng = np.random.default_rng(seed)
    batch = sample_batch(data, rows, seed)
    return batch | {
        "country": rng.choice(np.array(["fr", "$jp", None]), rows),
        "shop": rng.integers(2, size=rows) + 2**60,
        "time": seed * 100 + np.sort(rng.uniform(0, 100, rows)),
        "id": np.arange(rows) + seed * rows,
        "other": batch["y_pred"][::-1],
        "Probability": batch["y_pred"],
        "fine": rng.random(batch["y_pred"].shape),
    }


def feed(agg, batch):
    """Update any aggregator. A join is left with some predictions, and some labels, still waiting."""
    if isinstance(agg, ag.LabelJoin):
        agg.update_predictions({name: column[5:] for name, column in batch.items()})
        agg.update_labels({name: batch[name][:-5] for name in ("y_true", "id")})
    else:
        agg.update(batch)


def filled(template, data):
    """A copy of `template` that has seen a batch without weights and one with."""
    agg, second = template.fresh(), rows_for(data, seed=1)
    feed(agg, rows_for(data))
    feed(agg, second | {"sample_weight": np.full(60, 1) if "query" in second else np.arange(60) % 3 + 1})
    return agg


def plain(value):
    """A result as the dicts and numbers that metadata can hold."""
    if isinstance(value, dict):
        return {str(key): plain(item) for key, item in value.items()}
    return tuple(map(plain, value)) if isinstance(value, tuple) else np.asarray(value).tolist()


def unpack(data):
    """The header and the arrays, read as any other program would."""
    with np.load(io.BytesIO(data)) as members:
        arrays = dict(members)
    return json.loads(arrays.pop("header.json")), arrays


def pack(header, arrays, compression=zipfile.ZIP_STORED):
    """An archive with valid checksums, whatever it holds. Bytes are written as they are."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", compression) as archive:
        archive.writestr("header.json", header if isinstance(header, bytes) else json.dumps(header))
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w") as member:
                member.write(array) if isinstance(array, bytes) else np.save(member, array)
    return buffer.getvalue()


if __name__ == "__main__":
    FIXTURES.mkdir(parents=True, exist_ok=True)
    for kind, example in KINDS.items():
        if not (path := FIXTURES / f"{kind}.npz").exists():
            agg = filled(*example)
            agg.save(path, metadata={"rows": agg.rows, "value": plain(agg.compute())})
            print("wrote", path)

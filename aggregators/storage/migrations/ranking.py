"""Steps from format 1 for the states of ranking metrics."""

import math
from typing import Any

import numpy as np

from aggregators.states.dump_reader import DumpReader, require
from aggregators.storage.tree import Dump


def upgraded_queries(dump: Dump, state: Any) -> Dump:
    saved = DumpReader(dump)
    if saved.has("queries"):
        return {"ids": dump.get("ids")} | _open_queries(saved.part("queries"), state)
    # The sums were listed in the order of the measures, and no query was ever left open.
    sums = [part.array("sums", "d", (5, None, 1)) for part in saved.parts("measures", len(state.measures))]
    require(len({each.shape for each in sums}) == 1, "the sums differ in size")
    empty = state.empty()
    empty.resize(sums[0].shape[1])
    return dict(empty.dump(), sums=np.concatenate(sums, axis=2))


def _open_queries(saved: DumpReader, state: Any) -> Dump:
    """Tied rows were one entry, with their total gain. Now the relevant ones are an entry of their own."""
    ties, weight = saved.part("tiers"), saved.array("weight", "d")
    query = ties.array("query", "i")
    score, total = (ties.array(name, "d", query.shape, -math.inf) for name in ("score", "gain"))
    rows, relevant = (ties.array(name, "i", query.shape, 0) for name in ("rows", "relevant"))
    # A total below 0 was DCG's alone, for which any split of it will do.
    positive = np.where(total > 0, total, relevant)
    counts = np.concatenate([relevant, rows - relevant])
    kept = np.flatnonzero((counts != 0) & np.tile(score > -math.inf, 2))
    scored = {
        "query": np.tile(query, 2)[kept],
        "score": np.tile(score, 2)[kept],
        "gain": np.concatenate([positive, total - positive])[kept] / counts[kept],
        "rows": counts[kept],
    }
    kept_rows = {name: saved.entries.get(name) for name in ("relevant", "gains")}
    kept_rows |= {"k": max(measure.k for measure in state.measures), "scored": scored}
    return {"weight": weight, "factor": np.ones(len(weight)), "rows": kept_rows}

"""Writes a saved file for every metric, report and wrapper: run it once, on the commit of a release.

The files stand for those that users have, so an archive that exists is never rewritten. Each file's metadata
holds its rows and value, and its value after it has counted one more batch.
"""

import itertools
import re
import zipfile

from saved_states import FIXTURES, feed, filled, plain, rows_for

import aggregators as ag
from aggregators.storage import archive, to_bytes
from aggregators.testing import REGISTRY

TASKS = {"anomaly": "binary"} | {
    task: task for task in ("binary", "multiclass", "multilabel", "regression", "cluster", "ranking")
}
WRAPPERS = [
    lambda agg: ag.GroupBy(agg, by="country"),
    lambda agg: ag.Windowed(agg, "1m"),
    lambda agg: ag.Windowed(agg, "1m", step="20s", lateness="10s"),
    lambda agg: ag.Decayed(agg, "1m"),
    lambda agg: ag.Decayed(ag.GroupBy(agg, by="country"), "1m", max_strays=2),
    lambda agg: ag.Rolling(agg, 30),
    lambda agg: ag.LabelJoin(agg, on="id", keep_last=500),
    lambda agg: ag.LabelJoin(ag.Windowed(agg, "1m"), on="id", expire_after="1h"),
    lambda agg: ag.Bootstrap(agg, replicates=3, seed=0),
    lambda agg: ag.Compare(ag.GroupBy(agg, by="shop"), "y_pred", "other", replicates=3),
]


def reports():
    named = {role: role for role in ("y_true", "y_pred")}
    for task, data in TASKS.items():
        yield ag.report(task), data
        if task != "multilabel":
            columns = named | ({"query": "query"} if task == "ranking" else {})
            yield ag.report(task, "mlnet", columns=columns), data
    yield ag.report("multiclass", top_k=2), "multiclass"
    yield ag.report("multiclass", "mlnet", top_k=2, columns=named), "multiclass"
    yield ag.report("multiclass", logits=True), "multiclass"
    yield ag.report("binary", logits=True, buffer=ag.Sketch(4096)), "binary"
    yield ag.report("binary", calibrated=False, threshold=0.4), "binary"
    yield ag.report("regression", loss="absolute"), "multioutput"
    yield ag.report("ranking", k=3), "ranking_matrix"
    yield ag.report("ranking", k=3, whole_queries=True), "whole_queries"


def collections():
    """All the metrics of each kind of data together, which records the states that they share."""
    for data, examples in itertools.groupby(sorted(REGISTRY, key=lambda e: e.data), lambda e: e.data):
        metrics = [each.aggregator for each in examples if not isinstance(each.aggregator, ag.Report)]
        yield ag.Collection({f"{at * 7 % 11}-{at}": each for at, each in enumerate(metrics)}), data


def wrapped():
    inner = [(ag.report(task), task) for task in ("binary", "multiclass", "regression")]
    inner += [
        (ag.report("ranking", k=2, whole_queries=True), "whole_queries"),
        (ag.MedianAE(), "multioutput"),
    ]
    return ((wrap(agg), data) for wrap in WRAPPERS for agg, data in inner)


def saved(template, data):
    agg = filled(template, data)
    later = agg.copy()
    feed(later, rows_for(data, seed=2))
    values = {"value": plain(agg.compute()), "later_value": plain(later.compute())}
    return to_bytes(agg, {"data": data, "rows": agg.rows} | values)


if __name__ == "__main__":
    groups = {"metrics": REGISTRY, "reports": reports(), "collections": collections(), "wrappers": wrapped()}
    for group, examples in groups.items():
        path = FIXTURES.with_name(f"format-{archive.VERSION}") / f"{group}.zip"
        with zipfile.ZipFile(path, "x", zipfile.ZIP_DEFLATED) as bundle:
            for number, (template, data) in enumerate(examples):
                name = re.sub(r"\W+", "-", repr(template))[:70].strip("-")
                bundle.writestr(
                    zipfile.ZipInfo(f"{number}-{name}.npz"), saved(template, data), bundle.compression
                )

"""Workloads that read a value while rows arrive, or keep one for each group.

Every reading is compared, not only the last. river's ROCAUC is exact unless given `n_thresholds` or
`decimals`, and gets neither, so both sides compute the same number. river takes only single rows, which
it gets as Python booleans and floats.
"""

from collections.abc import Callable
from typing import Any

import aggregators as ag
from benchmarks import data
from benchmarks.harness import Race, workload
from benchmarks.peers import as_dict, polars_engines

READ_EVERY = 1_000


def periodic_race(rows: int, make_ours: Callable[[], Any], make_rivers: Callable[[], Any]) -> Race:
    """Read both metrics after every `READ_EVERY` rows, which reach us as one batch."""
    labels, scores = data.binary(rows)
    batches = data.batches(READ_EVERY, y_true=labels, y_pred=scores)
    lists = [(batch["y_true"].astype(bool).tolist(), batch["y_pred"].tolist()) for batch in batches]

    def ours() -> list[float]:
        auc, readings = make_ours(), []
        for batch in batches:
            auc.update(batch)
            readings.append(auc.compute())
        return readings

    def with_river() -> list[float]:
        auc, readings = make_rivers(), []
        for batch in lists:
            for label, score in zip(*batch, strict=True):
                auc.update(label, score)
            readings.append(auc.get())
        return readings

    return Race(ours, {"river": with_river})


@workload("Exact AUC read after every 1,000 rows", rows=600_000, floor=1, goal=8)
def live_auc(rows: int) -> Race:
    from river import metrics

    return periodic_race(rows, ag.AUC, metrics.ROCAUC)


@workload("AUC of the last 20,000 rows, read after every 1,000", rows=600_000, floor=1, goal=8)
def rolling_auc(rows: int) -> Race:
    from river import metrics, utils

    window = 20_000
    return periodic_race(
        rows, lambda: ag.Rolling(ag.AUC(), window), lambda: utils.Rolling(metrics.ROCAUC, window)
    )


@workload("AUC of the last 10,000 rows, read after every row", rows=240_000, floor=1, goal=1)
def rolling_auc_by_row(rows: int) -> Race:
    from river import metrics, utils

    window = 10_000
    labels, scores = (column.tolist() for column in data.binary(rows))
    booleans = list(map(bool, labels))
    # Until both classes have come, AUC is undefined: we say NaN and river says 0.
    first_defined = labels.index(1 - labels[0])

    def readings(update: Callable[..., Any], read: Callable[[], float], labels: list[Any]) -> list[float]:
        values = []
        for label, score in zip(labels, scores, strict=True):
            update(label, score)
            values.append(read())
        return values[first_defined:]

    def ours() -> list[float]:
        auc = ag.Rolling(ag.AUC(), window)
        return readings(auc.update, auc.compute, labels)

    def with_river() -> list[float]:
        auc = utils.Rolling(metrics.ROCAUC, window)
        return readings(auc.update, auc.get, booleans)

    return Race(ours, {"river": with_river})


@workload("AUC by 800 groups", rows=2_000_000, floor=1, goal=7)
def grouped_auc(rows: int) -> Race:
    import polars as pl
    import polars_ds as pds

    labels, scores = data.binary(rows)
    columns = {"y_true": labels, "y_pred": scores, "group": data.keys(rows, 800)}
    batches = data.batches(**columns)
    query = pl.LazyFrame(columns).group_by("group").agg(pds.query_roc_auc("y_true", "y_pred"))
    return Race(
        lambda: data.evaluate(ag.GroupBy(ag.AUC(), by="group"), batches),
        polars_engines("polars-ds", query, as_dict),
    )


@workload("MAE by 80,000 groups, as a dict", rows=3_000_000, floor=1, goal=2)
def grouped_mae(rows: int) -> Race:
    import polars as pl

    targets, predictions = data.regression(rows)
    columns = {"y_true": targets, "y_pred": predictions, "group": data.keys(rows, 80_000)}
    batches = data.batches(**columns)
    frame = pl.LazyFrame(columns)
    error = (pl.col("y_true") - pl.col("y_pred")).abs()
    # The two spellings of the query are close, and take turns at being faster.
    errors_inside = frame.group_by("group").agg(error.mean())
    errors_first = frame.select("group", error).group_by("group").mean()
    return Race(
        lambda: data.evaluate(ag.GroupBy(ag.MAE(), by="group"), batches),
        polars_engines("polars", errors_inside, as_dict)
        | polars_engines("polars, errors first", errors_first, as_dict),
    )

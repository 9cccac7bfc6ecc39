"""Rows, nestings and checks for the tests of `select`, `resample`, `total` and `read_as`."""

import numpy as np

import aggregators as ag
from aggregators.testing import assert_same, sample_batch

ROWS = 120


def rows_for(data="binary", rows=ROWS):
    batch, random = sample_batch(data, rows, 0), np.random.default_rng(0)
    numbers = batch.get("query", np.arange(rows))
    return batch | {
        "time": random.uniform(0, 120, rows)[numbers % rows],
        "country": random.choice(["DE", "FR", "US"], rows)[numbers % rows],
        "app": random.integers(0, 2, rows)[numbers % rows],
        "other": batch["y_pred"][::-1],
    }


BATCH = rows_for()


def fed(agg, batch=BATCH, rows=slice(None)):
    agg = agg.fresh()
    agg.update({name: column[rows] for name, column in batch.items()})
    return agg


def assert_like(answer, expected):
    """It has the value and the rows of the expected one, survives saving, and merges with it."""
    answer = ag.from_bytes(answer.to_bytes())
    assert_same(answer.compute(), expected.compute())
    assert (answer.rows, (answer + expected).rows) == (expected.rows, 2 * expected.rows)


def windows_outside(metric, size=10):
    return ag.Windowed(ag.GroupBy(metric, ["country", "app"]), size)


def groups_outside(metric, size=10):
    return ag.GroupBy(ag.GroupBy(ag.Windowed(metric, size), "app"), "country")


def members(metric, size=10):
    return ag.Collection({"a": groups_outside(metric, size), "b": windows_outside(metric, size)})


def as_it_is(agg):
    return agg


def decayed(agg):
    return ag.Decayed(agg, 500)


def bootstrapped(agg):
    return ag.Bootstrap(agg, 5, 0)


def check_every_question(outer, nesting, inner):
    both = ag.Collection({"auc": ag.AUC(), "mae": ag.MAE()})
    held = fed(outer(nesting(inner(both))))
    chosen = (BATCH["time"] >= 20) & (BATCH["time"] < 70) & (BATCH["country"] != "FR") & (BATCH["app"] == 1)
    assert_like(held.select(15, 70, country=["DE", "US"], app=1), fed(held, rows=chosen))
    assert_like(held.resample(30), fed(outer(nesting(inner(both), 30))))
    assert_like(held.read_as(ag.KS()), fed(outer(nesting(inner(ag.KS())))))
    total = ag.Collection({"a": inner(both), "b": inner(both)}) if nesting is members else inner(both)
    assert_like(held.total(), fed(outer(total)))
    assert_like(held, fed(held))

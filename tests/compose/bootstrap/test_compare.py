"""Compare: its test against SciPy's paired one and DeLong's, and the shapes of its results."""

import math

import numpy as np
import pytest
from scipy import stats

import aggregators as ag
from aggregators.testing import assert_same, sample_batch

FIELDS = ["a", "b", "difference", "low", "high", "p_value"]


def fed(template, *columns, **keywords):
    aggregator = template.fresh()
    aggregator.update(*columns, **keywords)
    return aggregator


def duel(rows, seed=0):
    """Two models that differ far less than the rows do, so that only a paired test tells them apart."""
    random = np.random.default_rng(seed)
    labels = random.random(rows) < 0.4
    log_odds = labels + random.normal(size=rows) + random.normal(size=(2, rows)) * [[0.1], [0.25]]
    new, old = 1 / (1 + np.exp(0.5 - log_odds))
    return {"y_true": labels, "new": new, "old": old}


def error_of(result):
    return (result["high"] - result["low"]) / 3.92


def test_a_mean_agrees_with_the_paired_t_test_across_workers():
    batch, template = duel(3000), ag.Compare(ag.MSE(), "new", "old", replicates=2000)
    parts = [fed(template, {name: column[at::3] for name, column in batch.items()}) for at in range(3)]
    result = ag.from_bytes(sum(parts).to_bytes()).compute()
    new, old = ((batch[name] - batch["y_true"]) ** 2 for name in ("new", "old"))
    test = stats.ttest_rel(new, old)
    assert list(result) == FIELDS
    assert [result[name] for name in FIELDS[:3]] == pytest.approx(
        [new.mean(), old.mean(), (new - old).mean()]
    )
    assert (result["low"], result["high"]) == pytest.approx(
        tuple(test.confidence_interval()), abs=0.15 * error_of(result)
    )
    assert stats.norm.isf(result["p_value"] / 2) == pytest.approx(abs(test.statistic), rel=0.06)


def test_auc_agrees_with_delongs_paired_error():
    batch = duel(600)
    labels = batch["y_true"]
    new, old = (batch[name][labels, None] > batch[name][~labels] for name in ("new", "old"))
    gains = new.astype(float) - old
    error = math.hypot(stats.sem(gains.mean(axis=0)), stats.sem(gains.mean(axis=1)))
    result = fed(ag.Compare(ag.AUC(), "new", "old", replicates=1000), batch).compute()
    assert result["difference"] == pytest.approx(gains.mean())
    assert error_of(result) == pytest.approx(error, rel=0.08)


def test_the_interval_and_the_p_value_agree():
    compare = fed(ag.Compare(ag.MAE(), "new", "old"), duel(12))
    result = compare.compute()
    assert compare.interval()["difference"] == (result["low"], result["high"])
    assert min(map(abs, compare.interval(1 - result["p_value"])["difference"])) < 1e-12
    assert compare.interval()["a"][0] < result["a"] < compare.interval()["a"][1]


def test_repeated_rows_of_a_unit_add_no_evidence():
    template, batch = ag.Compare(ag.MSE(), "new", "old", unit="user"), duel(200) | {"user": np.arange(200)}
    assert_same(sum(fed(template, batch) for _ in range(4)).compute(), fed(template, batch).compute())


def test_no_spread_gives_no_interval():
    same = fed(ag.Compare(ag.MAE(), "a", "b"), np.zeros(50), a=range(50), b=range(50)).compute()
    assert_same(same, dict(zip(FIELDS, [24.5, 24.5, 0, math.nan, math.nan, 1], strict=True)))
    for rows in 0, 1, 50:
        shifted = fed(ag.Compare(ag.MAE(), "a", "b"), np.zeros(rows), a=range(rows), b=np.arange(rows) + 0.1)
        assert np.isnan([shifted.compute()[name] for name in FIELDS[3:]]).all()


def test_a_sketchs_doubt_is_no_evidence():
    batch = duel(20_000)
    compare = fed(ag.Compare(ag.AUC(buffer=ag.Sketch(1024)), "new", "old", replicates=10), batch)
    result, (least, most) = compare.compute(), compare.bounds()["difference"]
    exact = (
        fed(ag.AUC(), batch["y_true"], batch["new"]).compute()
        - fed(ag.AUC(), batch["y_true"], batch["old"]).compute()
    )
    assert result["low"] < least < min(0, exact) < max(0, exact) < most < result["high"]
    assert result["p_value"] == 1


def test_a_missing_prediction_drops_the_row_from_both():
    compare = fed(ag.Compare(ag.MAE(nan_policy="omit"), "a", "b"), [0, 0], a=[1, 9], b=[2, None])
    assert (compare.compute()["difference"], compare.rows, compare.skipped) == (-1, 1, 1)


@pytest.mark.parametrize("task", ["binary", "multiclass", "multilabel", "regression", "cluster", "ranking"])
def test_a_report_compares_each_scalar(task):
    batch = sample_batch(task)
    rival = batch["y_pred"][::-1]
    compare = fed(ag.Compare(ag.report(task), "y_pred", "rival", replicates=5), batch, rival=rival)
    a, b = (fed(ag.report(task), batch | {"y_pred": each}).table() for each in (batch["y_pred"], rival))
    scalars = [name for name, (value,) in a.items() if isinstance(value, float)]
    table = compare.table()
    assert list(table) == ["metric", "rows", *FIELDS]
    assert table["metric"] == scalars
    assert table["difference"] == pytest.approx([a[name][0] - b[name][0] for name in scalars])
    assert list(compare.compute()[scalars[0]]) == FIELDS


def test_a_class_that_one_model_alone_predicts():
    result = fed(
        ag.Compare(ag.Precision(average=None), "a", "b"), ["x", "y"], a=["x", "y"], b=["x", "z"]
    ).compute()
    assert list(result) == ["x", "y", "z"]
    assert_same((result["z"]["a"], result["z"]["b"]), (math.nan, 0))


def test_lists_of_columns_are_matrices():
    compare = ag.Compare(ag.MAE(multioutput="raw_values"), ["a0", "a1"], ["b0", "b1"])
    compare.update([[0, 0], [0, 0]], a0=[1, 1], a1=[2, 2], b0=[4, 4], b1=[8, 8])
    assert {output: each["difference"] for output, each in compare.compute().items()} == {0: -3, 1: -6}


def test_groups_and_windows_nest_in_either_order():
    batch = duel(400) | {"key": np.arange(400) % 2, "time": np.arange(400) // 200}
    inner = fed(ag.GroupBy(ag.Windowed(ag.Compare(ag.MAE(), "new", "old"), 1), by="key"), batch)
    outer = fed(ag.Compare(ag.GroupBy(ag.Windowed(ag.MAE(), 1), by="key"), "new", "old"), batch)
    assert list(inner.table()) == ["key", "window", "rows", *FIELDS]
    assert inner.table() == outer.table()
    rows = (batch["key"] == 1) & (batch["time"] == 0)
    assert outer.compute()[1][0]["b"] == pytest.approx(abs(batch["old"] - batch["y_true"])[rows].mean())
    ends = [name for name in inner.table(0.9) if name not in inner.table()]
    assert ends == ["a_low", "a_high", "b_low", "b_high", "difference_low", "difference_high"]


@pytest.mark.parametrize(
    ("metric", "message"),
    [
        (ag.ROCCurve(), "no single number"),
        (ag.ConfusionMatrix(), "no single number"),
        (ag.Entropy(), "no predictions"),
        (ag.report("binary", "mlnet"), "Probability"),
        (ag.Bootstrap(ag.MAE()), "already resamples"),
    ],
    ids=repr,
)
def test_what_cannot_be_compared_is_refused(metric, message):
    with pytest.raises((TypeError, ValueError), match=message):
        ag.Compare(metric, "a", "b")


def test_columns_must_be_named_and_present():
    with pytest.raises(TypeError, match="column's name"):
        ag.Compare(ag.MAE(), [0.1, 0.2], "b")
    with pytest.raises(ValueError, match="'older'"):
        ag.Compare(ag.MAE(), "new", "older").update(duel(5))
    with pytest.raises(ValueError, match="cannot merge"):
        ag.Compare(ag.MAE(), "a", "b").merge(ag.Compare(ag.MAE(), "b", "a"))


def test_data_in_place_of_a_columns_name_gets_a_short_message():
    data = np.arange(100_000)
    for build in lambda: ag.Compare(ag.MAE(), data, data), lambda: ag.Bootstrap(ag.MAE(), unit=data):
        with pytest.raises(TypeError, match=r"^.{,150} themselves go to update\(\)$"):
            build()


def test_the_highest_level_has_an_interval():
    batch = duel(300)
    batch["y_pred"] = batch["new"]
    for template in ag.MAE(), ag.AUC(), ag.Bootstrap(ag.MAE(), seed=0):
        agg = fed(template, batch)
        (lowest, highest), (low, high) = agg.interval(math.nextafter(1, 0)), agg.interval()
        assert lowest < low < high < highest


@pytest.mark.parametrize("sides", [("good", "broken"), ("broken", "good")])
def test_a_sequential_test_tells_a_nearly_perfect_model_from_a_broken_one(sides):
    duel, row = ag.Compare(ag.Accuracy(), *sides, sequential=True), np.arange(1000)
    duel.update(np.ones(1000, bool), good=row >= 5, broken=row % 2 == 0)
    assert duel.compute()["p_value"] < 1e-6
    duel.reset()
    duel.update(np.ones(1000, bool), good=row >= 5, broken=row >= 15)
    assert np.isnan(duel.compute()["p_value"])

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


@pytest.mark.parametrize("metric", [ag.Accuracy(), ag.F1(), ag.MAE()], ids=repr)
@pytest.mark.parametrize(("wins", "losses"), [(4, 0), (5, 0), (7, 1), (9, 2), (12, 4), (10, 0), (20, 6)])
def test_few_differing_rows_agree_with_mcnemars_exact_test(metric, wins, losses):
    row = np.arange(1000)
    a, b = (row < wins) | (row >= wins + losses), row >= wins
    result = fed(
        ag.Compare(metric, "a", "b", replicates=2000), np.ones(1000, int), a=a * 1, b=b * 1
    ).compute()
    exact = stats.binomtest(wins, wins + losses).pvalue
    assert 0.75 * exact < result["p_value"] < 1.5 * exact + 0.005
    assert (result["low"] <= 0 <= result["high"]) == (exact > 0.05)


@pytest.mark.parametrize(("rows", "differing"), [(3, 3), (6, 5), (12, 5), (20, 4), (60, 8), (60, 16)])
def test_equal_models_that_differ_on_few_rows_raise_few_false_alarms(rows, differing):
    trial, row = np.divmod(np.arange(400 * rows), rows)
    a_wins, agree = np.random.default_rng(0).random(len(row)) < 0.5, row >= differing
    template = ag.GroupBy(ag.Compare(ag.Accuracy(), "a", "b"), "trial")
    table = fed(template, row >= 0, a=agree | a_wins, b=agree | ~a_wins, trial=trial).table()
    assert np.mean(np.less(table["p_value"], 0.05)) <= 0.05


def test_few_rows_give_no_interval_or_one_that_is_possible():
    template = ag.Compare(ag.Accuracy(), "a", "b")
    three = fed(template, [1, 1, 1], a=[1, 1, 1], b=[0, 0, 1]).compute()
    assert np.isnan([three[name] for name in FIELDS[3:]]).all()
    assert fed(template, [1] * 15, a=[1] * 15, b=[0] * 14 + [1]).compute()["high"] == 1


def test_an_auc_of_few_positives_has_as_few_degrees_of_freedom():
    random, labels = np.random.default_rng(0), np.arange(1000) < 5
    a, b = labels + random.normal(size=(2, 1000))
    gains = (a[labels, None] > a[~labels]).mean(axis=1) - (b[labels, None] > b[~labels]).mean(axis=1)
    result = fed(ag.Compare(ag.AUC(), "a", "b", replicates=1000), labels, a=a, b=b).compute()
    low, high = stats.ttest_1samp(gains, 0).confidence_interval()
    assert result["low"] < low < high < result["high"] < high + (high - low) / 2


def test_a_sequential_page_has_the_sequential_p_value():
    pytest.importorskip("matplotlib")
    from aggregators.display import text
    from aggregators.display.html import page

    batch = duel(600) | {"old": duel(600, seed=1)["old"] * 0.3 + duel(600)["old"] * 0.7}
    once, watched = (fed(ag.Compare(ag.MSE(), "new", "old", sequential=s), batch) for s in (False, True))
    fixed, sequential = (text.p_value(each.compute()["p_value"]).lstrip("p= ") for each in (once, watched))
    assert fixed != sequential
    assert f"<td>{sequential}</td>" in page(once, level=0.95, sequential=True)


@pytest.mark.parametrize("wrap", [lambda agg: agg, lambda agg: ag.Collection({"duel": agg})])
def test_a_sequential_table_has_sequential_verdicts(wrap):
    once, watched = (
        fed(wrap(ag.Compare(ag.MAE(), "new", "old", sequential=s)), duel(500)) for s in (False, True)
    )
    assert_same(once.table(0.95, sequential=True), watched.table(0.95))
    assert once.table() != watched.table()
    with pytest.raises(ValueError, match="needs a level"):
        once.table(sequential=True)

"""diff: its p-values against SciPy and exact tails, its lines on every nesting, and what it refuses."""

import warnings
from datetime import date

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import aggregators as ag
from aggregators.testing import REGISTRY, sample_batch

COLUMNS = ["metric", "rows", "before", "after", "difference", "low", "high", "p_value", "worse"]


def fed(template, *columns, **keywords):
    aggregator = template.fresh()
    aggregator.update(*columns, **keywords)
    return aggregator


def lines(table):
    return [dict(zip(table, line, strict=True)) for line in zip(*table.values(), strict=True)]


def scored(rows, seed, broken=False, start=0):
    """Two shops over four hours. If broken, shop "b" has no signal in the last hour."""
    random = np.random.default_rng(seed)
    labels, shop, time = random.random(rows) < 0.3, random.choice(["a", "b"], rows), random.random(rows) * 4
    signal = np.where(broken & (shop == "b") & (time >= 3), 0, 2)
    chances = 1 / (1 + np.exp(2 - random.normal(size=rows) - signal * labels))
    return {"y_true": labels, "y_pred": chances, "shop": shop, "time": (start + time) * 3600}


def hits(right, rows):
    return fed(ag.Accuracy(), np.ones(rows, bool), np.arange(rows) < right)


def test_large_samples_agree_with_welchs_test():
    before, after = np.random.default_rng(0).exponential([[1], [1.03]], (2, 20_000))
    [line] = lines(ag.diff(fed(ag.MAE(), before, 0 * before), fed(ag.MAE(), after, 0 * after)))
    welch = stats.ttest_ind(after, before, equal_var=False)
    assert list(line) == COLUMNS
    assert (line["metric"], line["rows"], line["worse"]) == ("mae", 20_000, True)
    assert line["p_value"] == pytest.approx(welch.pvalue, rel=0.25)
    assert (line["low"], line["high"]) == pytest.approx(tuple(welch.confidence_interval()), abs=3e-4)


@pytest.mark.parametrize(("usual", "baseline"), [(0.999, 100_000), (0.9, 10_000), (0.9, 40), (0.5, 1000)])
@pytest.mark.parametrize("rows", [1, 3, 10, 60])
def test_a_share_is_never_surer_than_fishers_exact_test(usual, baseline, rows):
    right = round(usual * baseline)
    before = hits(right, baseline)
    for count in range(0, int(usual * rows), max(1, rows // 6)):
        exact = stats.fisher_exact([[count, rows - count], [right, baseline - right]], "less").pvalue
        [ours] = ag.diff(before, hits(count, rows))["p_value"]
        assert ours >= exact or exact > 0.05


def test_a_handful_of_rows_can_still_be_convicted():
    assert ag.diff(hits(9900, 10_000), hits(0, 5), level=0.9999)["worse"] == [True]
    errors = np.random.default_rng(0).normal(size=10_000)
    assert ag.diff(fed(ag.MAE(), errors, 0 * errors), fed(ag.MAE(), [500, 900], [0, 0]))["worse"] == [True]


def test_one_heavy_row_is_one_row():
    weights = np.r_[110, np.ones(1000)]
    current = fed(ag.Accuracy(), np.ones(1001, bool), np.arange(1001) > 0, weights)
    assert ag.diff(hits(9990, 10_000), current)["p_value"][0] > 0.001  # the chance that this row is wrong


@pytest.mark.parametrize(
    "metric",
    [
        ag.AUC(),
        ag.AUC(max_fpr=0.3),
        ag.AveragePrecision(),
        ag.F1(threshold=0.3),
        ag.MCC(threshold=0.3),
        ag.RMSE(),
        ag.MedianAE(),
    ],
    ids=repr,
)
def test_the_interval_is_as_wide_as_samples_vary(metric):
    batch, weights = scored(60_000, 0), np.random.default_rng(1).uniform(0.2, 3, 60_000)
    samples = fed(ag.GroupBy(metric, "sample"), batch, sample_weight=weights, sample=np.arange(60_000) % 100)
    spread = np.std(list(samples.compute().values()))
    table = ag.diff(fed(metric, scored(60_000, 1)), samples.select(sample=list(range(10))))
    error = np.median(np.subtract(table["high"], table["low"])) / 2 / 1.96
    assert 0.85 < error / spread < 1.5


@pytest.mark.parametrize("example", REGISTRY, ids=str)
def test_rows_of_one_kind_are_not_worse(example):
    before, after = (fed(example.aggregator, sample_batch(example.data, 80, seed)) for seed in (0, 1))
    with warnings.catch_warnings(record=True) as notes:
        warnings.simplefilter("always")
        table = ag.diff(before, after, level=0.999)
    assert list(table) == COLUMNS
    assert not any(table["worse"])
    expected = "never reported as worse" if table["worse"] else "no line could be compared"
    assert all(expected in str(note.message) for note in notes)
    defined = np.isfinite(table["difference"])
    assert notes or not defined.any() or np.isfinite(table["p_value"]).any()


@pytest.mark.parametrize("task", ["binary", "multiclass", "regression", "ranking"])
def test_every_grade_of_the_usual_reports_is_tested(task):
    table = ag.diff(*(fed(ag.report(task), sample_batch(task, 300, seed)) for seed in (0, 1)))
    assert {line["metric"] for line in lines(table) if np.isnan(line["p_value"])} <= {"entropy"}


NESTINGS = {
    "plain": lambda agg: agg,
    "sketch": lambda agg: ag.AUC(buffer=ag.Sketch(1 << 13)),
    "reservoir": lambda agg: ag.AUC(buffer=ag.Reservoir(200, 0)),
    "bootstrap": lambda agg: ag.Bootstrap(agg, 30, 0),
    "units": lambda agg: ag.Bootstrap(agg, 30, 0, unit="user"),
    "decayed": lambda agg: ag.Decayed(agg, "2h"),
    "rolling": lambda agg: ag.Rolling(agg, 800),
    "report": lambda agg: ag.report("binary"),
}


@pytest.mark.parametrize("nesting", NESTINGS)
def test_the_broken_group_and_hour_comes_first(nesting):
    grouped, users = ag.GroupBy(NESTINGS[nesting](ag.AUC()), "shop"), {"user": np.arange(6000) // 3}
    baseline = fed(grouped, scored(6000, 0) | users)
    current = fed(ag.Windowed(grouped, "1h"), scored(6000, 1, broken=True) | users)
    found = lines(ag.diff(baseline, current, "auc"))
    assert [(line["shop"], line["window"]) for line in found if line["worse"]] == [("b", 10_800)]
    assert found[0]["worse"]
    assert found[0]["low"] < found[0]["difference"] < found[0]["high"] < 0
    assert len(found) == 8


def test_a_label_join_is_read_by_its_matched_rows():
    batch, join = scored(2000, 1, broken=True), ag.LabelJoin(ag.GroupBy(ag.AUC(), "shop"), on="id")
    join.update_predictions(batch["y_pred"], id=np.arange(2000), shop=batch["shop"])
    join.update_labels(batch["y_true"], id=np.arange(2000))
    baseline = fed(join.agg, scored(2000, 0))
    assert ag.diff(baseline, join) == ag.diff(baseline, fed(join.agg, batch))


def test_lines_meet_their_own_group_and_window_or_else_the_merged_ones():
    hourly = ag.Windowed(ag.GroupBy(ag.LogLoss(), "shop"), "1h")
    old, current = scored(400, 0), fed(hourly, scored(400, 1, start=2))
    by_shop, by_hour = fed(hourly.agg, old).compute(), fed(hourly, old).compute()
    for line in lines(ag.diff(fed(hourly, old), current)):
        assert line["before"] == pytest.approx(by_hour.get(line["window"], by_shop)[line["shop"]])
    sliding = ag.GroupBy(ag.Windowed(ag.LogLoss(), "2h", step="30m"), "shop")
    for line in lines(ag.diff(fed(sliding, old), current)):
        assert line["before"] == pytest.approx(by_shop[line["shop"]])
    overall = fed(ag.LogLoss(), old)
    assert ag.diff(overall, current)["before"] == pytest.approx([overall.compute()] * 8)
    assert ag.diff(fed(hourly, old), overall)["difference"] == pytest.approx([0], abs=1e-12)


def test_a_new_group_is_listed_last_and_small_lines_are_left_out():
    template = ag.GroupBy(ag.MAE(), "shop")
    baseline = fed(template, [1, 2, 3], [0, 0, 0], shop=["a"] * 3)
    current = fed(template, [9, 1, 2], [0, 0, 0], shop=["new", "a", "a"])
    table = ag.diff(baseline, current)
    assert (table["shop"], table["worse"], np.isnan(table["p_value"][1])) == (["a", "new"], [False] * 2, True)
    assert ag.diff(baseline, current, min_rows=2)["shop"] == ["a"]
    with pytest.warns(UserWarning, match="no line could be compared"):
        assert ag.diff(baseline, template) == {name: [] for name in ["shop", *COLUMNS]}


@pytest.mark.parametrize("rows", [1, 2, 3, 4, 5, 9])
def test_a_few_rows_have_no_interval_and_no_p_value_below_the_exact_one(rows):
    for before in hits(rows, rows), hits(5000, 10_000):
        [line] = lines(ag.diff(before, hits(0, rows)))
        right = round(before.compute() * before.rows)
        exact = stats.fisher_exact([[0, rows], [right, before.rows - right]]).pvalue
        assert line["p_value"] >= min(exact, 0.5) - 1e-9
        assert np.isnan([line["low"], line["high"]]).all()


@pytest.mark.parametrize(("old", "new"), [(7, "7"), ("true", True), (date(2025, 3, 1), "2025-03-01")])
def test_a_group_meets_another_spelling_of_its_key(old, new):
    template = ag.GroupBy(ag.Accuracy(), "key")
    table = ag.diff(fed(template, [1] * 50, [1] * 50, key=old), fed(template, [1] * 50, [0] * 50, key=new))
    assert (table["key"], table["before"], table["worse"]) == ([new], [1], [True])


def test_outputs_counted_in_another_order_are_refused():
    errors = pd.DataFrame({"small": np.arange(50), "large": 100 * np.arange(50)})
    each, swapped = ag.MAE(multioutput="raw_values"), errors[["large", "small"]]
    with pytest.raises(ValueError, match="counted in the order"):
        ag.diff(fed(each, 0 * errors, errors), fed(each, 0 * swapped, swapped))
    assert ag.diff(fed(each, 0 * errors, errors), fed(each, 0 * errors, errors))["difference"] == [0, 0]
    assert ag.diff(fed(ag.MAE(), 0 * errors, errors), fed(ag.MAE(), 0 * swapped, swapped))["worse"] == [False]


def test_a_group_that_vanishes_is_named_unless_it_was_rare():
    template, batch = ag.GroupBy(ag.AUC(), "shop"), scored(400, 0)
    baseline = fed(template, batch | {"shop": np.r_[["rare"] * 2, batch["shop"][2:]]})
    current = fed(ag.Windowed(template, "1h"), scored(400, 1) | {"shop": "a"})
    with pytest.warns(UserWarning, match="now have no rows: shop='b'$"):
        ag.diff(baseline, current)
    with warnings.catch_warnings(action="error"):
        ag.diff(baseline, fed(template, scored(400, 1)))


def test_a_value_that_becomes_undefined_is_named_unless_its_rows_are_few():
    template, batch = ag.GroupBy(ag.Precision(threshold=0.3), "shop"), scored(1000, 1)
    baseline, silent = fed(template, scored(1000, 0)), batch["y_pred"] * (batch["shop"] == "a")
    with pytest.warns(UserWarning, match=r"become undefined.*: precision \(shop='b'\)$"):
        ag.diff(baseline, fed(template, batch | {"y_pred": silent}))
    with warnings.catch_warnings(action="error"):
        ag.diff(baseline, fed(template, [1, 1, 0], [0.9, 0.1, 0.1], shop=["a", "b", "b"]))


@pytest.mark.parametrize("metric", [ag.MSE(), ag.RMSE(), ag.R2()], ids=repr)
@pytest.mark.parametrize(("usual", "broken"), [(1, 1e100), (1, 1e200), (0, 1)])
def test_a_model_that_diverges_or_stops_being_perfect_is_worse(metric, usual, broken):
    targets, noise = np.random.default_rng(0).normal(size=(2, 200))
    before, after = (fed(metric, targets, targets + by * noise) for by in (usual, broken))
    assert ag.diff(before, after)["worse"] == [True]


def test_a_bias_that_only_changes_sign_has_changed_but_is_not_worse():
    old, new = np.random.default_rng(0).normal(size=(2, 2000))
    before = fed(ag.Bias(), 0 * old, old - old.mean() + 1)
    same, further = (ag.diff(before, fed(before, 0 * new, new - new.mean() - by)) for by in (1.01, 1.5))
    assert (same["p_value"][0] < 1e-9, same["worse"], further["worse"]) == (True, [False], [True])


def test_r2_is_not_worse_where_the_loss_fell():
    targets, noise = np.random.default_rng(0).normal(size=(2, 5000))
    before, after = (
        fed(ag.R2(), 10 * targets, 10 * targets + noise),
        fed(ag.R2(), targets, targets + noise / 2),
    )
    table = ag.diff(before, after)
    assert (table["difference"][0] < 0, table["p_value"], table["worse"]) == (True, [1], [False])


def test_a_baseline_with_none_of_the_groups_is_not_good_news():
    template = ag.GroupBy(ag.MAE(), "shop")
    with pytest.warns(UserWarning, match="no line could be compared"):
        ag.diff(fed(template, [1, 2], [0, 0], shop=["a"] * 2), fed(template, [8, 9], [0, 0], shop=["A"] * 2))


def test_a_lone_metric_meets_the_member_of_its_name():
    baseline, current = fed(ag.AUC(), scored(300, 0)), fed(ag.report("binary"), scored(300, 1))
    assert ag.diff(baseline, current, "auc")["before"] == [baseline.compute()]


def test_direction():
    noise = np.random.default_rng(0).normal(size=500)
    for metric in ag.MAE(), ag.Bias(), ag.R2():
        for offset in -2, 2:
            good, bad = (fed(metric, 3 * noise[::-1], 3 * noise[::-1] + noise + by) for by in (0, offset))
            assert (ag.diff(good, bad)["worse"], ag.diff(bad, good)["worse"]) == ([True], [False])


def test_r2_is_not_worse_because_the_window_lacks_the_largest_targets():
    random = np.random.default_rng(0)
    targets = random.lognormal(0, 2, 50_000)
    batch = {
        "y_true": targets,
        "y_pred": targets + random.normal(size=50_000),
        "part": np.arange(50_000) % 50,
    }
    assert not any(ag.diff(fed(ag.R2(), batch), fed(ag.GroupBy(ag.R2(), "part"), batch))["worse"])


@pytest.mark.parametrize(
    "metric",
    [ag.F1(average="macro", labels=range(8)), ag.Recall(average=None, classes=range(8), zero_division=0)],
    ids=repr,
)
def test_a_class_that_is_absent_by_chance_is_no_fall(metric):
    random = np.random.default_rng(0)
    labels, others = np.minimum(random.geometric(0.5, (2, 20_000)) - 1, 7)
    batch = {"y_true": labels, "y_pred": np.where(random.random(20_000) < 0.9, labels, others)}
    parts = fed(ag.GroupBy(metric, "part"), batch, part=np.arange(20_000) // 50)
    assert not any(ag.diff(fed(metric, batch), parts)["worse"])


@pytest.mark.parametrize(
    "wrap", [lambda agg: agg, lambda agg: ag.Bootstrap(agg, 50, 0)], ids=["plain", "bootstrap"]
)
def test_calibration_is_worse_where_it_broke_and_not_where_rows_are_few(wrap):
    random = np.random.default_rng(0)
    chances, part = random.random(30_000), np.r_[np.arange(3000) // 60 + 1, np.zeros(27_000, int)]
    labels = random.random(30_000) < chances
    baseline = fed(wrap(ag.CalibrationError()), labels, chances)
    current = fed(ag.GroupBy(baseline, "part"), labels, np.where(part == 0, chances**2, chances), part=part)
    table = ag.diff(baseline, current)
    assert (table["part"][0], sum(table["worse"])) == (0, 1)


def test_a_calibration_ratio_is_worse_when_only_the_predictions_move():
    random = np.random.default_rng(0)
    chances = random.random(20_000) / 4
    labels = random.random(20_000) < chances
    before = fed(ag.CalibrationRatio(), labels[::2], chances[::2])
    found = [ag.diff(before, fed(before, labels[1::2], chances[1::2] * by))["worse"] for by in (0.7, 1, 1.3)]
    assert found == [[True], [False], [True]]


def test_units_that_repeat_their_rows_add_no_certainty():
    template, random = ag.Bootstrap(ag.MAE(), seed=0, unit="user"), np.random.default_rng(0)
    errors = (random.exponential(size=100) * [[1], [1.1]]).repeat(100, axis=1)
    rows = [{"y_true": each, "y_pred": 0 * each, "user": np.arange(100).repeat(100)} for each in errors]
    by_user, by_row = (ag.diff(*(fed(each, side) for side in rows)) for each in (template, ag.MAE()))
    assert by_row["p_value"][0] < 1e-6 < 0.05 < by_user["p_value"][0]


@pytest.mark.parametrize(
    ("metric", "note"),
    [
        (ag.MaxError(), "no valid test of max_error"),
        (ag.Accuracy(normalize=False, threshold=0.5), "no valid test of accuracy"),
        (ag.PearsonCorrelation(), "Bootstrap"),
        (ag.Bootstrap(ag.DetectionRateAtK(3)), "no valid test"),
        (ag.Entropy(), "neither direction of entropy"),
    ],
    ids=repr,
)
def test_what_cannot_be_judged_is_named(metric, note):
    with pytest.warns(UserWarning, match=note):
        assert ag.diff(fed(metric, scored(200, 0)), fed(metric, scored(200, 1)))["worse"] == [False]


def test_a_bootstrap_gives_a_test_to_a_metric_without_one():
    template = ag.Bootstrap(ag.PearsonCorrelation(), seed=0)
    batch = scored(8000, 1, broken=True)
    assert ag.diff(fed(template, scored(8000, 0)), fed(template, batch))["worse"] == [True]


@pytest.mark.parametrize(
    ("baseline", "current", "options", "error", "message"),
    [
        (ag.MAE(), ag.MSE(), {}, ValueError, "the baseline has no mse"),
        (ag.Recall(threshold=0.1), ag.Recall(threshold=0.2), {}, ValueError, "cannot compare"),
        (ag.AUC(), ag.report("binary"), {}, ValueError, "the baseline has no"),
        (ag.report("binary"), ag.report("binary"), {"metric": "aux"}, ValueError, "'auc'"),
        (ag.MAE(), ag.MAE(), {"level": 95}, ValueError, "level"),
        (ag.MAE(), ag.MAE(), {"min_rows": -1}, ValueError, "min_rows"),
        (ag.MAE(), {"mae": 1.0}, {}, TypeError, "two aggregators"),
        (ag.MAE(), ag.Compare(ag.MAE(), "a", "b"), {}, TypeError, "same rows"),
        (ag.MAE(), ag.GroupBy(ag.MAE(), "before"), {}, ValueError, "two columns"),
    ],
)
def test_refusals(baseline, current, options, error, message):
    with pytest.raises(error, match=message):
        ag.diff(baseline, current, **options)


@pytest.mark.parametrize("wrap", [lambda agg: agg, lambda agg: ag.GroupBy(ag.Collection({"x": agg}), "shop")])
def test_windows_of_two_sizes_are_not_paired(wrap):
    hours, days = wrap(ag.Windowed(ag.AUC(), 3600)), wrap(ag.Windowed(ag.AUC(), 86_400, 3600))
    baseline = fed(hours, scored(400, 0))
    with pytest.raises(ValueError, match="size 3600 in the baseline with those of size 86400"):
        ag.diff(baseline, fed(days, scored(400, 1)))
    later = ag.diff(baseline, fed(days, scored(400, 1, start=100)))
    assert len(set(later["before"])) == len(set(later.get("shop", "a")))  # all the baseline's hours, merged

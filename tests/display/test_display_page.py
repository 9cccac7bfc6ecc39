"""The HTML page and notebook tables hold the aggregator's own numbers, in the right order."""

import numpy as np
import pytest
from display_cases import AWKWARD, WRAPPERS, Document, fed, filled

import aggregators as ag
from aggregators.display import html
from aggregators.display.html import page
from aggregators.testing import REGISTRY, sample_batch

BATCH = sample_batch("binary", 300)


@pytest.fixture
def charts(monkeypatch):
    """The page's charts, collected in place of drawing them, which is slow."""
    found = []
    monkeypatch.setattr(html, "svg", lambda chart: found.append(chart) or "")
    return found


def test_every_metric_has_a_direction_or_is_no_grade():
    numbers = (each.aggregator for each in REGISTRY if isinstance(each.aggregator.compute(), float))
    ungraded = {
        type(metric).__name__ for metric in numbers if metric.lower_is_better is None is metric.ideal_value
    }
    assert {name for name in ungraded if "Threshold" not in name} <= {
        "Entropy",
        "Mean",
        "NumAnomalies",
        "Sum",
        "Support",
    }


def test_better_predictions_are_better_by_each_metrics_direction():
    checked = 0
    for metric, data in REGISTRY:
        batch = sample_batch(data, 400)
        if metric.lower_is_better is None or data in ("cluster", "features") or "Calibration" in repr(metric):
            continue  # shuffling does not make these worse
        shuffled = batch | {"y_pred": np.random.default_rng(0).permutation(batch["y_pred"])}
        good, bad = (fed(metric.fresh(), each).compute() for each in (batch, shuffled))
        if isinstance(good, float) and good != bad:
            assert (good < bad) == metric.lower_is_better, metric
            checked += 1
    assert checked > 100


@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_the_headline_is_the_value_over_all_rows(wrapper, charts):
    agg = filled(WRAPPERS[wrapper](ag.report("regression")), "regression")
    whole = {"decayed": ag.Decayed(ag.MAE(), 100), "rolling": ag.Rolling(ag.MAE(), 50)}.get(wrapper, ag.MAE())
    assert f"MAE{filled(whole, 'regression').compute():.3f}" in Document(page(agg, level=0.9)).text.replace(
        "mae", "MAE"
    )
    assert Document(agg._repr_html_()).tables
    assert "No rows" in page(agg.fresh())
    assert agg.fresh()._repr_html_() is None


def test_slices_come_worst_first_with_their_rows_and_intervals(charts):
    keys = np.where(
        BATCH["y_true"] & (np.arange(300) < 9), "only positives", np.array(list("abc"))[np.arange(300) % 3]
    )
    agg = fed(ag.GroupBy(ag.report("binary"), "key"), BATCH, key=keys)
    values, ends = agg.compute(), agg.interval(0.9)
    order = sorted("abc", key=lambda key: values[key]["auc"])
    shown = Document(page(agg, level=0.9))
    assert shown.column("key") == [*order, "only positives"]
    assert shown.column("rows") == [str(agg.counts()[key]) for key in shown.column("key")]
    cells = ["{:.3f} {:.3f} to {:.3f}".format(values[key]["auc"], *ends[key]["auc"]) for key in order]
    assert shown.column("AUC") == [*cells, "n/a"]
    by_loss = Document(page(agg, metric="log_loss")).column("key")
    assert by_loss == sorted(values, key=lambda key: -values[key]["log_loss"])


def test_overlapping_windows_count_each_row_once_in_a_groups_total(charts):
    agg = filled(WRAPPERS["sliding groups"](ag.MAE()), "regression")
    plain = filled(ag.GroupBy(ag.MAE(), "key"), "regression")
    assert Document(page(agg)).tables[0] == Document(page(plain)).tables[0]


def test_a_comparison_names_the_better_model(charts):
    agg = fed(
        ag.Compare(ag.report("binary"), "old", "y_pred", replicates=40), BATCH, old=BATCH["y_pred"][::-1]
    )
    shown, results = Document(page(agg)), agg.compute()
    better = dict(zip(shown.column("Metric"), shown.column("Better"), strict=True))
    assert (better["AUC"], better["Log loss"], better["Entropy"]) == ("y_pred", "y_pred", "")
    assert shown.column("Difference")[0] == "{difference:+.3f} {low:+.3f} to {high:+.3f}".format(
        **results["auc"]
    )


def test_compared_slices_come_worst_for_the_first_model_first(charts):
    agg = ag.Compare(ag.GroupBy(ag.MAE(), "key"), "new", "old", replicates=5)
    fed(agg, [0] * 6, new=[9, 9, 2, 2, 3, 3], old=[10, 10, 2, 2, 1, 1], key=list("aabbcc"))
    assert Document(page(agg)).column("key", table=1) == list("cba")


def test_the_reliability_of_a_binary_report_is_its_calibration_curve(charts):
    page(fed(ag.report("binary"), BATCH))
    (trace,) = next(chart for chart in charts if chart.title == "Reliability").traces
    np.testing.assert_allclose(
        [trace.y, trace.x], fed(ag.CalibrationCurve(10, strategy="quantile"), BATCH).compute()
    )
    charts.clear()
    page(fed(ag.report("binary", logits=True), BATCH))
    assert [chart.title for chart in charts] == [
        "ROC curve",
        "Precision-recall curve",
        "DET curve",
        "Confusion matrix",
    ]


def test_many_groups_make_a_small_page_that_says_what_it_left_out():
    keys = np.r_[np.arange(100_000), [-1] * 40]
    agg = fed(ag.GroupBy(ag.MAE(), "key"), 0 * keys, np.abs(keys), key=keys)
    text = page(agg)
    shown = Document(text)
    assert len(text) < 100_000
    assert shown.column("key")[:2] == ["99999", "99998"]
    assert "The first 25 are shown, and 99,976 left out" in shown.text
    assert shown.column("key", table=1) == ["-1"]  # the only one with enough rows to trust
    assert "99,961 lines after the first 20" in agg._repr_html_()


def test_users_text_stays_text():
    keys = [*AWKWARD, "\ud800", "", None]
    labels = [*AWKWARD, *AWKWARD[:3]]
    agg = ag.GroupBy(ag.Collection({AWKWARD[0]: ag.Accuracy(), "<i>": ag.ConfusionMatrix()}), "<u>")
    fed(agg, labels, labels, **{"<u>": np.array(keys, object)})
    for text in page(agg, title=AWKWARD[0] + "</title>"), agg._repr_html_():
        shown = Document(text.encode().decode())
        assert not shown.tags & {"script", "img", "i", "u"}
        assert "\0" not in text
        spelled_out = {"nul\\x00 bell\\x07\\nline", "\\ud800", '""', "(missing)"}
        assert set(shown.column("<u>")) == set(AWKWARD) - {AWKWARD[4]} | spelled_out


def test_the_summary_accounts_for_every_row(charts):
    live = ag.GroupBy(ag.Windowed(ag.MAE(nan_policy="omit"), 60, lateness=0, max_jump=100), "key")
    fed(live, [1, 2, 3, 4], [1, None, 3, 4], time=[0, 1, 30, 70], key=[0] * 4).pop_closed()
    live.update([4], [4], time=[5], key=[0])
    assert "3 rows · 1 of them in these values · 1 dropped as late · 1 skipped" in page(live)


def test_notebook_tables():
    assert fed(ag.MAE(), [1], [2])._repr_html_() is None
    shown = Document(fed(ag.report("binary"), BATCH)._repr_html_())
    assert shown.tables[0][1] == ["auc", f"{fed(ag.AUC(), BATCH).compute():.3f}"]
    assert "Not shown: confusion_matrix" in shown.text
    by_class = fed(ag.GroupBy(ag.Recall(average=None), "key"), ["a", "b"], ["a", "a"], key=[1, 2])
    assert Document(by_class._repr_html_()).tables == [
        [["key", "rows", "a", "b"], ["1", "1", "1.000", "n/a"], ["2", "1", "n/a", "0.000"]]
    ]


def test_the_page_gives_the_true_cause_of_a_missing_interval(charts):
    for agg, cause in (
        (ag.MAE(), "could not be estimated"),
        (ag.Bootstrap(ag.F1()), "could not be estimated"),
        (ag.F1(), "needs a bootstrap"),
    ):
        agg.update([0, 1, 1], [0, 1, 1])
        assert f"No interval is shown: it {cause}." in page(agg, level=0.95)


def test_the_page_refuses_misplaced_arguments():
    with pytest.raises(TypeError, match="pass level="):
        page(ag.MAE(), 0.95)
    with pytest.raises(TypeError, match="expected an aggregator"):
        page(ag.MAE().compute())


def monitor(days, broken_from):
    """Twelve shops, of which the smallest gets worse."""
    random = np.random.default_rng(days[0])
    shop = random.choice(12, 6000, p=np.arange(1, 13) / 78)
    day = random.choice(days, 6000)
    errors = random.normal(0, 1, 6000) * np.where((shop == 0) & (day >= broken_from), 4, 1)
    by_day = ag.GroupBy(ag.Windowed(ag.MAE(), "1d", lateness="1h", tz="Asia/Tokyo"), by="shop")
    order = day.argsort()
    time = np.datetime64("2025-03-01") + day[order].astype("timedelta64[D]")
    by_day.update(0 * errors, errors[order], shop=shop[order], time=time)
    return by_day


def test_the_groups_that_got_worse_are_charted_and_not_the_largest(charts):
    html.page(monitor(range(6), broken_from=4))
    chart = next(chart for chart in charts if chart.title == "MAE over time, by shop")
    assert "0" in [trace.name for trace in chart.traces]
    assert ("got worse most" in chart.note, chart.x_name) == (True, "Window start (Asia/Tokyo)")


def test_a_page_leads_with_what_a_diff_flagged(charts):
    baseline, current = monitor(range(3), broken_from=99), monitor(range(3, 6), broken_from=0)
    found = ag.diff(baseline, current)
    text = html.page(current, diff=found)
    assert f"{sum(found['worse'])} of 36 tested lines got worse" in text
    assert set(np.compress(found["worse"], found["shop"])) == {0}
    assert "0" in [
        trace.name for trace in next(c for c in charts if c.title.endswith("time, by shop")).traces
    ]


def test_a_page_and_a_notebook_say_what_is_incomplete(charts):
    join = ag.LabelJoin(ag.Windowed(ag.MAE(), 10, lateness=0), on="id", nan_policy="omit")
    join.update_predictions([1, 2, 3, None], id=range(4), time=[1, 11, 12, 13])
    join.update_labels([1, 1], id=[0, 1])
    for text in html.page(join), join._repr_html_():
        assert all(words in text for words in ("1 waiting prediction", "1 skipped", ">partial<"))

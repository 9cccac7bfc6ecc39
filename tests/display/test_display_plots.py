"""What `plot` draws is what scikit-learn, or the aggregator itself, computes."""

import io
import subprocess
import sys
from datetime import UTC, datetime

import numpy as np
import pytest
from display_cases import AWKWARD, fed
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.figure import Figure
from scipy.integrate import trapezoid
from scipy.stats import norm
from sklearn import metrics

import aggregators as ag
from aggregators.display import text, thinning
from aggregators.display.plots import plot
from aggregators.states.scores.runs import Run
from aggregators.testing import sample_batch

BATCH = sample_batch("binary", 300)
TRUTH, SCORES = BATCH["y_true"], BATCH["y_pred"]
WEIGHTS = np.random.default_rng(0).uniform(0.1, 3, 300)


def drawn(agg, **options):
    ax = Figure().add_subplot()
    assert plot(agg, ax, **options) is ax
    return ax


def names(ax):
    return [label.get_text() for label in ax.get_yticklabels()]


def legend(ax):
    return [entry.get_text() for entry in ax.get_legend().get_texts()]


def notes(ax):
    return " ".join(each.get_text() for each in ax.texts)


def spans(ax):
    return np.array([segment[:, 0] for segment in ax.collections[0].get_segments()])


@pytest.mark.parametrize(
    "template", [ag.AUC(), ag.ROCCurve(), ag.report("binary"), ag.report("anomaly")], ids=repr
)
def test_roc_curve(template):
    ax = drawn(fed(template.fresh(), TRUTH, SCORES, WEIGHTS), level=0.9)
    expected = metrics.roc_curve(TRUTH, SCORES, sample_weight=WEIGHTS, drop_intermediate=False)[:2]
    np.testing.assert_allclose(ax.lines[0].get_data(), expected, atol=1e-12)
    auc = fed(ag.AUC(), TRUTH, SCORES, WEIGHTS)
    assert legend(ax) == ["AUC {:.3f} ({:.3f} to {:.3f})".format(auc.compute(), *auc.interval(0.9))]


def test_the_area_under_the_drawn_steps_is_average_precision():
    line = drawn(fed(ag.report("binary"), TRUTH, SCORES), metric="average_precision").lines[0]
    corners = line.get_path().vertices.T
    assert trapezoid(corners[1], corners[0]) == pytest.approx(metrics.average_precision_score(TRUTH, SCORES))


def test_det_curve_has_normal_scales():
    points = norm.cdf(drawn(fed(ag.DETCurve(), TRUTH, SCORES)).lines[0].get_xydata())
    for point in np.transpose(metrics.det_curve(TRUTH, SCORES)[:2]):
        assert np.abs(points - point).max(axis=1).min() < 1e-8


@given(st.integers(0, 2**32), st.sampled_from([1, 3, 9]), st.booleans())
def test_thinned_points_lie_on_the_full_curve_and_close_together(seed, decimals, weighted):
    random = np.random.default_rng(seed)
    truth = np.r_[True, False, random.random(5000) < random.uniform(0.001, 0.9)]
    scores = np.sort((random.normal(size=len(truth))).round(decimals))
    weights = random.integers(1, 50, len(truth)).astype(float) if weighted else None
    runs = [Run(scores[side], weights[side] if weighted else None) for side in (~truth, truth)]
    fp, tp = thinning.operating_points(*runs)
    full = metrics.roc_curve(truth, scores, sample_weight=weights, drop_intermediate=False)[:2]
    exact = zip(*((rates * run.total).round() for rates, run in zip(full, runs, strict=True)), strict=True)
    assert set(zip(fp, tp, strict=True)) <= set(exact)
    assert trapezoid(tp / tp[-1], fp / fp[-1]) == pytest.approx(metrics.auc(*full), abs=1 / thinning.STEPS)
    assert len(fp) < 2000


@pytest.mark.parametrize("strategy", ["uniform", "quantile"])
def test_reliability(strategy):
    error = fed(ag.CalibrationError(7, strategy=strategy), TRUTH, SCORES, WEIGHTS)
    ax, (observed, predicted) = drawn(error, level=0.95), error.curve()
    np.testing.assert_allclose(ax.lines[0].get_data(), [predicted, observed])
    low, high = np.array([segment[:, 1] for segment in ax.collections[0].get_segments()]).T
    assert ((low <= observed) & (observed <= high) & (low < high)).all()


def test_confusion_matrix():
    batch = sample_batch("labels")
    ax = drawn(fed(ag.ConfusionMatrix(), batch))
    expected = metrics.confusion_matrix(batch["y_true"], batch["y_pred"])
    assert [each.get_text() for each in ax.texts[:16]] == list(map(str, expected.ravel()))
    assert names(ax) == ["ant", "bee", "cow", "doe"]


def test_of_many_classes_the_most_confused_are_shown():
    truth = np.arange(50_000)
    ax = drawn(fed(ag.ConfusionMatrix(), truth, np.where(truth == 777, 40_000, truth)))
    assert {"777", "40000", "(others)"} <= set(names(ax))
    assert "19 of 50,000 classes" in notes(ax)


@pytest.mark.parametrize("metric", [ag.MAE(), ag.R2(), ag.Bias(), ag.ErrorQuantile(absolute=False)], ids=repr)
def test_groups_come_worst_first(metric):
    order = "cab"
    agg = fed(ag.GroupBy(metric, "key"), [0, 9] * 3, [2, 11, 1, 10, -3, 6], key=list("aabbcc"))
    ax = drawn(agg)
    assert names(ax) == [f"{key} (2)" for key in order]
    assert ax.lines[0].get_xdata().tolist() == [agg.compute()[key] for key in order]


def test_a_metric_of_ones_own_is_ranked_only_if_it_says_how():
    class Gap(ag.RowMean):
        def per_row(self, y_true, y_pred):
            return y_pred - y_true

    class Loss(Gap):
        lower_is_better = True

    gap, loss = (
        fed(ag.GroupBy(each(), "key"), [0, 0, 0], [1, 1, 5], key=list("aab")) for each in (Gap, Loss)
    )
    assert (names(drawn(gap)), names(drawn(loss))) == (["a (2)", "b (1)"], ["b (1)", "a (2)"])
    assert "largest first" in notes(drawn(gap))


def test_resampled_groups_show_their_own_intervals_and_keep_them():
    agg = fed(ag.Bootstrap(ag.GroupBy(ag.report("binary"), "key"), 30, 0), BATCH, key=np.arange(300) % 3)
    untouched = agg.copy()
    ax = drawn(agg, level=0.8, metric="f1")
    expected = [untouched.interval(0.8)[int(name[0])]["f1"] for name in names(ax)]
    np.testing.assert_allclose(spans(ax), expected)
    assert agg.interval(0.8)[0]["auc"] == untouched.interval(0.8)[0]["auc"]


def test_says_when_intervals_need_a_bootstrap():
    assert "Bootstrap" in notes(drawn(fed(ag.F1(threshold=0.5), BATCH), level=0.95))
    assert "Bootstrap" not in notes(drawn(fed(ag.MAE(), [1], [2]), level=0.95))


def test_comparison():
    agg = fed(ag.Compare(ag.AUC(), "y_pred", "old", replicates=30), BATCH, old=SCORES[::-1])
    ax, result = drawn(agg), agg.compute()
    assert ax.lines[0].get_xdata().tolist() == [result["difference"]]
    np.testing.assert_allclose(spans(ax), [[result["low"], result["high"]]])


def test_a_line_breaks_where_windows_are_missing():
    times = np.array([0, 61, 300, 361], "M8[s]")
    x, y = drawn(fed(ag.Windowed(ag.MAE(), "1m"), [0] * 4, [1, 2, 3, 4], time=times)).lines[0].get_data()
    np.testing.assert_equal(y, [1, 2, np.nan, 3, 4])
    assert x[-1] == datetime(1970, 1, 1, 0, 6, tzinfo=UTC)


def test_a_long_series_keeps_its_spikes():
    errors = np.ones(20_000)
    errors[[4321, 15_000]] = 9, 0
    ax = drawn(fed(ag.Windowed(ag.MAE(), 1), 0 * errors, errors, time=np.arange(20_000)))
    points = ax.lines[0].get_xydata().tolist()
    assert len(points) < 500
    assert [4321, 9] in points
    assert [15_000, 0] in points


@pytest.mark.parametrize(
    "template", [ag.GroupBy(ag.Windowed(ag.MAE(), 1), "key"), ag.Windowed(ag.GroupBy(ag.MAE(), "key"), 1)]
)
def test_a_line_for_each_group_over_time(template):
    ax = drawn(fed(template, [0] * 4, [1, 2, 3, 4], time=[0, 1, 0, 1], key=["_a", "_a", "b", "b"]))
    assert legend(ax) == ["_a", "b"]
    assert [line.get_ydata().tolist() for line in ax.lines] == [[1, 2], [3, 4]]


def test_two_plots_share_a_legend():
    ax = drawn(fed(ag.AUC(), [0, 1], [0, 1]))
    fed(ag.AUC(), [0, 1], [1, 0]).plot(ax)
    assert legend(ax) == ["AUC 1.000", "AUC 0.000"]


@pytest.mark.filterwarnings("ignore:Glyph")  # whether a font has Japanese depends on the machine
def test_labels_stay_text():
    keys = AWKWARD[2:]
    over_time = ag.GroupBy(ag.Windowed(ag.Collection({"$x_$": ag.MAE()}), 1), "$by_$")
    matrix = drawn(fed(ag.ConfusionMatrix(), keys, keys))
    lines = drawn(fed(over_time, [0] * 6, [1] * 6, time=[0] * 6, **{"$by_$": keys}))
    for ax, shown in (matrix, names(matrix)), (lines, legend(lines)):
        ax.figure.savefig(io.BytesIO(), format="png", dpi=30)  # these are not valid maths, and would raise
        assert {"$a_$ and $\\b$", "_hidden", "日本語"} <= set(shown)
        assert all(name.removesuffix("\u200e").isprintable() for name in shown)


@pytest.mark.parametrize(
    ("value", "shown"),
    [(0.83849, "0.838"), (0.0123, "0.0123"), (28.644, "28.64"), (1234567.8, "1,234,568"), (-0.0, "0.000"),
     (2e-9, "2e-09"), (np.inf, "inf"), (np.nan, "n/a")],
)  # fmt: skip
def test_numbers(value, shown):
    assert text.number(value) == shown


def test_clear_errors():
    with pytest.raises(TypeError, match="no single number to draw for each group"):
        drawn(fed(ag.GroupBy(ag.ConfusionMatrix(), "key"), [1], [1], key=[1]))
    with pytest.raises(ValueError, match=r"one of 'mae', .* not 'auc'"):
        drawn(ag.report("regression"), metric="auc")
    with pytest.raises(ValueError, match="level must lie between 0 and 1"):
        drawn(ag.ROCCurve(), level=95)
    assert "No rows" in notes(drawn(ag.AUC()))
    assert "both positive and negative" in notes(drawn(fed(ag.AUC(), [1], [0.5])))


def test_without_matplotlib_tables_work_and_plots_name_the_extra():
    script = """
import sys; sys.modules["matplotlib"] = None
import aggregators as ag
report = ag.report("regression"); report.update([1], [2])
print(report._repr_html_()); report.plot()
"""
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "<table>" in run.stdout
    assert ".[plot]" in run.stderr.splitlines()[-1]


def test_a_level_in_place_of_the_axes_names_the_keyword():
    with pytest.raises(TypeError, match=r"not 0\.95; pass level="):
        ag.AUC().plot(0.95)


def test_keys_that_differ_by_outer_spaces_look_different():
    assert list(map(text.label, ["a", "a ", " a", "", " "])) == ["a", '"a "', '" a"', '""', '" "']

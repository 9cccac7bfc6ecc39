"""Closed-form intervals, against SciPy and against their definitions."""

import math

import numpy as np
import pytest
from scipy import special, stats
from sharding import scored, width

import aggregators as ag
from aggregators.stats import levels
from aggregators.testing import assert_same, sample_batch

CLOSED = [
    (ag.AUC(), "binary"),
    (ag.AUC(buffer=ag.Sketch(1024)), "binary"),
    (ag.AUC(average=None), "multiclass"),
    (ag.Accuracy(), "labels"),
    (ag.Precision(threshold=0.5), "binary"),
    (ag.Recall(average=None), "labels"),
    (ag.LogLoss(), "binary"),
    (ag.RMSE(), "regression"),
    (ag.NDCG(2), "ranking_matrix"),
]


def fed(template, *columns, **keywords):
    aggregator = template.fresh()
    aggregator.update(*columns, **keywords)
    return aggregator


def test_student_quantile_is_close_to_scipy_and_has_an_inverse():
    freedom, normal = np.array([3, 4.5, 10, 100, 1e9]), levels.normal_quantile(0.95)
    ours = levels.student_quantile(normal, freedom)
    assert ours == pytest.approx(stats.t.ppf(0.975, freedom), rel=4e-3)
    assert levels.normal_equivalent(ours, freedom) == pytest.approx(normal)
    few = np.array([0.5, 1, 2])
    assert (levels.student_quantile(normal, few) > stats.t.ppf(0.975, few)).all()


@pytest.mark.parametrize("level", [0.8, 0.95, 0.99])
def test_a_mean_has_students_interval(level):
    errors = np.random.default_rng(0).uniform(5, 9, 30)
    expected = stats.ttest_1samp(errors, 0).confidence_interval(level)
    assert fed(ag.MAE(), errors, 0 * errors).interval(level) == pytest.approx(tuple(expected), rel=1e-5)


def test_a_weighted_mean_has_the_sandwich_error():
    errors, weights = np.random.default_rng(0).uniform(0.1, 9, (2, 300))
    centre, draws = np.average(errors, weights=weights), weights.sum() ** 2 / (weights**2).sum()
    error = np.linalg.norm(weights * (errors - centre)) / weights.sum() * math.sqrt(draws / (draws - 1))
    expected = stats.t.interval(0.95, draws - 1, centre, error)
    assert fed(ag.MAE(), errors, 0 * errors, weights).interval() == pytest.approx(expected, rel=1e-7)


def test_a_ranking_counts_queries_not_rows():
    batch = sample_batch("ranking", 240)
    each = list(fed(ag.GroupBy(ag.DCG(3), by="query"), batch).compute().values())
    expected = stats.ttest_1samp(each, 0).confidence_interval()
    assert fed(ag.DCG(3), batch).interval() == pytest.approx(tuple(expected), rel=1e-5)


@pytest.mark.parametrize(("hits", "rows"), [(0, 1), (0, 12), (1, 12), (7, 12), (12, 12), (333, 1000)])
@pytest.mark.parametrize("metric", [ag.Accuracy(), ag.Recall()], ids=repr)
def test_a_share_has_wilsons_interval(metric, hits, rows):
    expected = stats.binomtest(hits, rows).proportion_ci(0.9, method="wilson")
    share = fed(metric, np.ones(rows, bool), np.arange(rows) < hits)
    assert share.interval(0.9) == pytest.approx(tuple(expected), abs=1e-12)


def test_a_share_follows_weights_that_depend_on_the_outcome():
    right = np.arange(20_000) < 18_000
    weights = np.where(right, 1, 10)
    rate = np.average(right, weights=weights)
    error = np.linalg.norm(weights * (right - rate)) / weights.sum()
    assert width(fed(ag.Accuracy(), right | True, right, weights)) == pytest.approx(
        2 * 1.96 * error, rel=0.01
    )


def test_a_row_of_slight_weight_brings_no_certainty():
    weights = [1] * 20 + [1e-7]
    with_miss = fed(ag.Accuracy(), [1] * 21, [1] * 20 + [0], weights)
    assert with_miss.interval() == pytest.approx(fed(ag.Accuracy(), [1] * 20, [1] * 20).interval(), abs=1e-6)
    assert np.isnan(fed(ag.AUC(), [0] * 10 + [1] * 10 + [0], range(21), weights).interval()).all()


@pytest.mark.parametrize("decimals", [0, 8])
@pytest.mark.parametrize("weighted", [False, True])
def test_auc_has_delongs_interval(decimals, weighted):
    labels, scores = scored(150)
    scores, weights = scores.round(decimals), np.random.default_rng(1).uniform(0.2, 3, 150) ** weighted
    wins = (1 + np.sign(scores[labels, None] - scores[~labels])) / 2
    up, down = (weights[side] / weights[side].sum() for side in (labels, ~labels))
    auc = up @ wins @ down
    variance = sum(
        (own**2 * (placements - auc) ** 2).sum() / (1 - own @ own)
        for own, placements in ((up, wins @ down), (down, up @ wins))
    )
    ends = stats.norm.interval(0.95, special.logit(auc), math.sqrt(variance) / (auc * (1 - auc)))
    actual = fed(ag.AUC(), labels, scores, weights if weighted else None).interval()
    assert actual == pytest.approx(tuple(special.expit(ends)), rel=1e-10)


@pytest.mark.parametrize(("metric", "data"), CLOSED, ids=repr)
def test_a_constant_factor_in_the_weights_changes_nothing(metric, data):
    batch, weights = sample_batch(data), np.random.default_rng(0).uniform(0.5, 2, 200)
    for factor in 2.0**-40, 1024, 2.0**200:
        scaled = fed(metric, batch, sample_weight=weights * factor)
        assert_same(scaled.interval(), fed(metric, batch, sample_weight=weights).interval(), 1e-9)
        if "Sketch" not in repr(metric):  # which holds fewer rows once they have weights
            assert_same(
                fed(metric, batch, sample_weight=factor).interval(), fed(metric, batch).interval(), 1e-9
            )


@pytest.mark.parametrize("factor", [1e-300, 3e-162, 1e160, 1e250])
@pytest.mark.parametrize(
    "metric", [ag.AUC(), ag.Accuracy(threshold=0.5), ag.Recall(threshold=0.5), ag.MAE()], ids=repr
)
def test_weights_whose_squares_do_not_fit_give_nan(metric, factor):
    assert np.isnan(fed(metric, sample_batch("binary"), sample_weight=factor).interval()).all()


@pytest.mark.parametrize(
    ("metric", "data"), [each for each in CLOSED if "Sketch" not in repr(each)], ids=repr
)
def test_merged_parts_give_the_same_interval(metric, data):
    batch = sample_batch(data)
    parts = [fed(metric, {name: column[start::3] for name, column in batch.items()}) for start in range(3)]
    assert_same(sum(parts).interval(), fed(metric, batch).interval(), 1e-10)


def test_a_buffers_own_error_widens_the_interval():
    rows = scored(30_000)
    low, high = fed(ag.AUC(), *rows).interval()
    assert fed(ag.AUC(buffer=ag.Reservoir(30_000)), *rows).interval() == pytest.approx((low, high))
    assert width(fed(ag.AUC(buffer=ag.Reservoir(200, seed=0)), *rows)) > 4 * (high - low)
    sketch = fed(ag.AUC(buffer=ag.Sketch(4096)), *rows)
    assert (
        sketch.interval()[0]
        < min(low, sketch.bounds()[0])
        < max(high, sketch.bounds()[1])
        < sketch.interval()[1]
    )


@pytest.mark.parametrize(
    ("metric", "y_true", "y_pred"),
    [
        (ag.MAE(), [], []),
        (ag.MAE(), [1], [3]),
        (ag.MAE(), [1, 2, 3], [2, 3, 4]),
        (ag.AUC(), [0, 0, 1, 1], [1, 2, 3, 4]),
        (ag.AUC(), [0, 0, 1, 1], [1, 1, 1, 1]),
        (ag.AUC(), [0, 0, 1, 0], [1, 2, 3, 4]),
        (ag.Precision(zero_division=0), [0, 1], [0, 0]),
    ],
)
def test_an_interval_that_cannot_be_estimated_is_nan(metric, y_true, y_pred):
    assert np.isnan(fed(metric, y_true, y_pred).interval()).all()


def test_rounding_in_long_sums_is_no_spread():
    errors = np.repeat([0.1, 0.3, 0.7, 1.1], 100_000)
    grouped = fed(ag.GroupBy(ag.MAE(), by="key"), errors, 0 * errors, key=np.arange(4).repeat(100_000))
    assert np.isnan(list(grouped.interval().values())).all()


def test_an_absent_class_has_no_interval():
    recall = fed(ag.Recall(average=None, classes=["a", "b"], zero_division=0), ["a", "a"], ["a", "a"])
    assert np.isnan(recall.interval()["b"]).all()


def test_other_metrics_name_the_bootstrap():
    with pytest.raises(TypeError, match=r"Bootstrap\(F1\(\)\)"):
        ag.F1().interval()
    with pytest.raises(ValueError, match="level"):
        ag.MAE().interval(95)

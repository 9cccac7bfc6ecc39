"""No metric of the catalogue claims bounds or an interval that it does not have."""

import numpy as np
import pytest
from sharding import sharded, value

import aggregators as ag
from aggregators.testing import REGISTRY, assert_same, sample_batch

BUFFERED = [
    example
    for example in REGISTRY
    if "buffer" in example.aggregator.options() and isinstance(example.aggregator.compute(), float)
]


def with_buffer(aggregator, buffer):
    return type(aggregator)(**aggregator.options() | {"buffer": buffer})


@pytest.mark.parametrize("example", BUFFERED, ids=str)
def test_a_sketch_gives_certain_bounds_or_nan(example):
    batch = sample_batch(example.data, 3000)
    for name in ["y_pred", "y_true"] if example.data in ("regression", "multioutput") else ["y_pred"]:
        batch[name] = batch[name] * np.random.default_rng(len(batch)).uniform(0.999, 1, batch[name].shape)
    exact = value(example.aggregator.fresh(), batch)
    roomy = sharded(with_buffer(example.aggregator, ag.Sketch(1 << 22)), **batch)
    full = sharded(with_buffer(example.aggregator, ag.Sketch(1 << 13)), **batch)
    if isinstance(exact, dict):
        exact, roomy, full = exact[0], roomy.bounds()[0], full.bounds()[0]
    else:
        roomy, full = roomy.bounds(), full.bounds()
    assert_same(roomy, (exact, exact))
    assert np.isnan(full).all() or np.all((full[0] <= exact + 1e-12) & (exact - 1e-12 <= full[1]))


@pytest.mark.parametrize(
    ("metric", "data"),
    [
        (ag.KS(), "binary"),
        (ag.AUC(max_fpr=0.2), "binary"),
        (ag.RecallAtPrecision(0.8), "binary"),
        (ag.PrecisionAtRecall(0.8), "binary"),
        (ag.AUC(multi_class="ovo", logits=False), "multiclass"),
        (ag.ErrorQuantile(0.9), "regression"),
    ],
    ids=str,
)
def test_bounds_from_a_full_sketch_are_narrow(metric, data):
    batch = sample_batch(data, 30_000)
    batch["y_pred"] = batch["y_pred"] + np.random.default_rng(1).normal(0, 0.05, batch["y_pred"].shape)
    exact = value(metric.fresh(), batch)
    low, high = sharded(with_buffer(metric, ag.Sketch(1 << 17)), **batch).bounds()
    assert low <= exact <= high
    assert 0 < high - low < 0.1 * exact


def test_one_class_without_bounds_leaves_the_average_without():
    random = np.random.default_rng(0)
    scores = np.column_stack([random.random(5000), random.integers(0, 2, 5000)])
    area = sharded(
        ag.AUPRC(buffer=ag.Sketch(1 << 14), logits=False, both_classes=True),
        y_true=random.integers(0, 2, 5000),
        y_pred=scores,
    )
    assert np.isnan(area.bounds()).all()


@pytest.mark.parametrize(
    ("metric", "data"),
    [
        (ag.Jaccard(threshold=0.5), "binary"),
        (ag.ZeroOneLoss(), "labels"),
        (ag.HammingLoss(), "labels"),
        (ag.HammingLoss(threshold=0.5), "multilabel"),
        (ag.F1(threshold=0.5, average="samples"), "multilabel"),
        (ag.AUC(average="samples"), "multilabel"),
        (ag.LabelRankingLoss(), "multilabel"),
        (ag.BrierScore(), "multiclass"),
        (ag.HingeLoss(), "binary"),
        (ag.Bias(), "regression"),
        (ag.SMAPE(), "regression"),
        (ag.PinballLoss(0.9), "regression"),
        (ag.MAP(), "ranking_matrix"),
        (ag.HitRateAtK(1, ties="worst"), "ranking_matrix"),
        (ag.GAUC(weighting="uniform"), "ranking_matrix"),
    ],
    ids=str,
)
def test_intervals_cover_the_truth(metric, data):
    samples, rows = 400, 200  # so the share that covers has a standard error of 1.1 points
    grouped = ag.GroupBy(metric, by="sample")
    grouped.update(sample_batch(data, samples * rows), sample=np.arange(samples).repeat(rows))
    truth, (low, high) = grouped.rollup().compute(), np.transpose(list(grouped.interval().values()))
    assert 0.92 <= np.mean((low <= truth) & (truth <= high)) <= 0.98


@pytest.mark.parametrize(
    ("metric", "data"),
    [
        (ag.AUC(max_fpr=0.5), "binary"),
        (ag.AUC(multi_class="ovo", logits=False), "multiclass"),
        (ag.Accuracy(normalize=False), "labels"),
        (ag.Support(), "labels"),
        (ag.CalibrationError(), "binary"),
        (ag.WAPE(), "regression"),
        (ag.MAPE(), "multioutput"),
        (ag.MedianAE(), "regression"),
        (ag.GAUC(), "ranking"),
    ],
    ids=str,
)
def test_a_metric_with_no_formula_for_its_interval_names_bootstrap(metric, data):
    metric.update(sample_batch(data))
    with pytest.raises(TypeError, match="Bootstrap"):
        metric.interval()


@pytest.mark.parametrize(
    "metric", [ag.MSE(), ag.MeanLoss(), ag.MeanLoss("absolute"), ag.HingeLoss()], ids=str
)
def test_the_interval_of_a_loss_stops_at_zero(metric):
    metric.update([1] * 20, [1] * 19 + [-30])
    assert metric.interval()[0] == 0

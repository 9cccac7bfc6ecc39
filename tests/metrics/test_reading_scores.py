"""Logits, two columns, and scores at the threshold."""

import math

import numpy as np
import pytest
from scipy import special
from sharding import sharded
from sklearn import metrics

import aggregators as ag
from aggregators.reports.catalogue import metrics_for, public_metrics
from aggregators.testing import assert_same, sample_batch

RANDOM = np.random.default_rng(0)
CLASSES = RANDOM.integers(0, 3, 90)
# Softmax removes an offset in each row, which raw columns would rank by.
LOGITS = RANDOM.normal(size=(90, 3)) + 2 * np.eye(3)[CLASSES] + RANDOM.normal(0, 5, (90, 1))
CHANCES = special.softmax(LOGITS, axis=1)
LABELS, HEAD = CLASSES // 2, LOGITS[:, 1:]
TWO = special.softmax(HEAD, axis=1)

ACROSS_ROWS = [ag.AUC, ag.AUPRC, ag.AveragePrecision, ag.ROCCurve, ag.PRCurve, ag.ConfusionAtThresholds]
BINARY = [*metrics_for("binary").values(), ag.ROCCurve, ag.PRCurve, ag.DETCurve, ag.CalibrationCurve]
BINARY = [metric for metric in BINARY if metric not in (ag.Entropy, ag.NumAnomalies, ag.HingeLoss)]


def cut_at(metric, threshold):
    return {"threshold": threshold} if "threshold" in metric().options() else {}


@pytest.mark.parametrize("metric", [*ACROSS_ROWS, lambda **options: ag.AUC(multi_class="ovo", **options)])
def test_columns_that_are_not_probabilities_wait_for_logits(metric):
    with pytest.raises(ag.InputError, match=r"row 0.*logits=True.*logits=False"):
        metric().update(CLASSES, LOGITS)
    merged = sharded(metric(logits=True), y_true=CLASSES, y_pred=LOGITS)
    assert_same(merged.compute(), metric().evaluate(CLASSES, CHANCES))


def test_logits_true_is_softmax_and_false_is_as_they_stand():
    expected = metrics.roc_auc_score(CLASSES, CHANCES, multi_class="ovr")
    assert_same(ag.AUC(logits=True).evaluate(CLASSES, LOGITS), expected)
    raw = metrics.roc_auc_score(np.eye(3)[CLASSES], LOGITS)
    assert_same(ag.AUC(logits=False).evaluate(CLASSES, LOGITS), raw)
    assert_same(ag.AUC().evaluate(np.eye(3)[CLASSES], LOGITS), raw)  # labels of their own have no softmax
    assert raw < expected - 0.2


def test_a_later_row_that_is_no_distribution_is_refused_too():
    auc = ag.AUC()
    for label, row in zip(CLASSES.tolist(), CHANCES.tolist(), strict=True):
        auc.update(label, row)
    with pytest.raises(ag.InputError, match="logits="):
        auc.update(0, [0.9, 0.9, 0.9])
    assert auc.rows == len(CLASSES)


@pytest.mark.parametrize("logits", [None, False, True])
@pytest.mark.parametrize(
    "metric",
    [ag.Accuracy, ag.MCC, ag.TopKAccuracy, lambda **options: ag.AUC(average="samples", **options)],
)
def test_an_order_within_each_row_needs_no_word_on_logits(metric, logits):
    assert metric(logits=logits).evaluate(CLASSES, LOGITS) == metric().evaluate(CLASSES, CHANCES)


def test_every_classifier_metric_that_reads_scores_takes_logits():
    tasks = "binary", "multiclass", "multilabel", "anomaly"
    lacking = {
        each for task in tasks for each in metrics_for(task).values() if "logits" not in each().options()
    }
    assert lacking == {ag.Entropy, ag.NumAnomalies}


@pytest.mark.parametrize("metric", BINARY)
def test_two_columns_and_logits_all_mean_the_positive_class(metric):
    options = cut_at(metric, 0.3)
    expected = metric(**options).evaluate(LABELS, TWO[:, 1])
    names = np.array(["ok", "bad"])[LABELS]
    results = [
        metric(**options).evaluate(LABELS, TWO),
        metric(**options, logits=True).evaluate(LABELS, HEAD),
        metric(**options, logits=True).evaluate(LABELS, HEAD[:, 1] - HEAD[:, 0]),
        metric(**options, pos_label=0).evaluate(1 - LABELS, TWO[:, ::-1]),
        metric(**options, pos_label="bad", classes=["bad", "ok"]).evaluate(names, TWO[:, ::-1]),
    ]
    for result in results:
        if isinstance(expected, dict):  # the classes have other names
            assert sorted(result.values()) == sorted(expected.values())
        else:  # a threshold lies halfway between two logits, or two probabilities
            assert_same(result, expected, 0.05 if "Threshold" in metric.__name__ else 1e-12)


def test_two_columns_agree_with_scikit_learn_and_can_count_as_two_classes():
    each = [metrics.average_precision_score(label == LABELS, TWO[:, label]) for label in (0, 1)]
    assert_same(ag.AveragePrecision().evaluate(LABELS, TWO), each[1])
    assert_same(ag.AveragePrecision(both_classes=True).evaluate(LABELS, TWO), np.mean(each))
    assert_same(ag.AveragePrecision(average=None).evaluate(LABELS, TWO), dict(enumerate(each)))
    raw = metrics.roc_auc_score(LABELS, HEAD[:, 1])
    assert_same(ag.AUC(logits=False).evaluate(LABELS, HEAD), raw)
    top = ag.CalibrationError().evaluate(TWO.argmax(axis=1) == LABELS, TWO.max(axis=1))
    assert_same(ag.CalibrationError(both_classes=True).evaluate(LABELS, TWO), top)


@pytest.mark.parametrize(
    "metric",
    [
        ag.AveragePrecision(classes=["a", "b"]),
        ag.AveragePrecision(pos_label="b"),
        ag.AUC(classes=["a", "b"], max_fpr=0.1),
        ag.CalibrationError(classes=["a", "b"]),
        ag.KS(pos_label="a"),
        ag.report("binary", pos_label="b"),
    ],
    ids=str,
)
def test_two_columns_are_refused_while_either_may_be_the_positive_one(metric):
    with pytest.raises(ag.InputError, match="either may be the positive"):
        metric.update(np.array(["a", "b"])[LABELS], TWO)


def test_the_auc_of_two_named_classes_needs_no_positive_one():
    auc = ag.AUC(classes=["a", "b"]).evaluate(np.array(["a", "b"])[LABELS], TWO)
    assert_same(auc, metrics.roc_auc_score(LABELS, TWO[:, 1]))


def test_the_binary_report_takes_two_columns():
    expected = ag.report("binary", threshold=0.3).evaluate(LABELS, TWO[:, 1])
    assert_same(ag.report("binary", threshold=0.3).evaluate(LABELS, TWO), expected)
    head = sharded(ag.report("binary", threshold=0.3, logits=True), y_true=LABELS, y_pred=HEAD)
    assert_same(ag.from_bytes(head.to_bytes()).compute(), expected)
    with pytest.raises(ag.InputError, match="logits=True"):
        ag.report("binary").update(LABELS, HEAD)
    with pytest.raises(ag.InputError, match="is a matrix"):
        ag.report("binary").update(CLASSES, CHANCES)


def test_logits_too_large_for_a_sigmoid_keep_their_order():
    assert ag.AUC(logits=True).evaluate([0, 1], [50, 60]) == 1
    assert ag.AUC(logits=True).evaluate([0, 1], [[0, 50], [0, 60]]) == 1


def test_logits_are_cut_at_one_half_unless_told_otherwise():
    assert ag.Accuracy(logits=True).evaluate([0, 1, 1], [-2, 1, 3]) == 1
    assert ag.Recall(logits=True, threshold=0.9).evaluate([1, 1], [1, 3]) == 0.5
    assert ag.F1(logits=True, average="micro").evaluate([[1, 0], [0, 1]], [[2, -1], [-3, 0.1]]) == 1
    with pytest.raises(ValueError, match="a probability with logits=True"):
        ag.Recall(logits=True, threshold=-1)


@pytest.mark.parametrize(
    ("label", "logits", "loss"),
    [
        (1, [100, 0], 100),
        (1, [5000, 0, -math.inf], 5000),
        (0, [100, 0], math.exp(-100)),
        (0, [1, 1, -math.inf], math.log(2)),
        (2, [1, 1, -math.inf], math.inf),
        (2, [-math.inf, 1, -math.inf], math.inf),
        (0, 800, 800),
        (1, 50, math.exp(-50)),
    ],
)
def test_log_loss_of_logits_is_exact(label, logits, loss):
    assert ag.LogLoss(logits=True).evaluate([label], [logits]) == pytest.approx(loss, rel=1e-15, abs=0)


def test_an_eps_of_your_own_still_clips_logits():
    assert_same(ag.LogLoss(logits=True, eps=1e-3).evaluate([1], [[100, 0]]), math.log(1000))


@pytest.mark.parametrize("row", [[math.inf, 0], [-math.inf, -math.inf], [math.nan, 0]])
def test_logits_without_a_softmax_are_refused(row):
    for metric in ag.LogLoss(logits=True), ag.AUC(logits=True), ag.report("multiclass", logits=True):
        with pytest.raises(ag.InputError, match="row 1"):
            metric.update([0, 1], [[0, 1], row])


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize("size", [None, 1, 50, 9000])
@pytest.mark.parametrize(
    "wrap", [lambda agg: agg, lambda agg: ag.Rolling(agg, 10**5)], ids=["alone", "rolling"]
)
def test_a_score_at_the_threshold_is_negative_in_any_type(dtype, size, wrap):
    report = wrap(ag.report("binary", threshold=0.3))
    for score in [dtype(0.3)] * 3 + [np.nextafter(dtype(0.3), dtype(1))]:
        report.update(*((1, score) if size is None else (np.ones(size, int), np.full(size, score))))
    assert ag.from_bytes(report.to_bytes()).compute()["recall"] == 0.25


def test_each_score_meets_the_threshold_in_its_own_type():
    recall = ag.Recall(threshold=0.3)
    for _ in range(5):
        recall.update(1, np.float32(0.3))
        recall.update(1, float(np.float32(0.3)))
    assert recall.compute() == 0.5
    assert ag.Recall(threshold=1e6).evaluate([1, 1], np.float16([np.inf, 6e4])) == 0.5


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize(
    "finder", [ag.BestThreshold(), ag.ThresholdAtRecall(1), ag.ThresholdAtPrecision(1)], ids=str
)
def test_a_threshold_between_neighbouring_floats_parts_them(finder, dtype):
    low = dtype(0.3)
    for _ in range(2):  # halfway rounds up from one of them, and down from the other
        scores = np.array([low, np.nextafter(low, dtype(1))])
        assert ag.Accuracy(threshold=finder.evaluate([0, 1], scores)).evaluate([0, 1], scores) == 1
        low = scores[1]


@pytest.mark.parametrize("logits", [None, True])
@pytest.mark.parametrize("least", [0.1, 0.7, 1])
def test_a_threshold_at_a_precision_or_recall_achieves_it(least, logits):
    rows = sample_batch("binary") | {"sample_weight": np.arange(200) % 3}
    rows["y_pred"] = special.logit(rows["y_pred"]) if logits else rows["y_pred"]
    for best, finder, held, achieved in (
        (ag.RecallAtPrecision, ag.ThresholdAtPrecision, ag.Precision, ag.Recall),
        (ag.PrecisionAtRecall, ag.ThresholdAtRecall, ag.Recall, ag.Precision),
    ):
        point = sharded(best(least, logits=logits), **rows)
        cut = {"threshold": point.threshold(), "logits": logits}
        assert cut["threshold"] == finder(least, logits=logits).evaluate(rows)
        assert held(**cut).evaluate(rows) >= least
        assert_same(achieved(**cut).evaluate(rows), point.compute())


def test_a_cut_at_a_logit_leaves_its_own_row_negative():
    for logit in RANDOM.normal(0, 8, 40).tolist():
        threshold = ag.ThresholdAtK(1, logits=True).evaluate([0], [logit])
        assert threshold == pytest.approx(special.expit(logit), rel=1e-13)
        assert ag.Accuracy(threshold=threshold, logits=True).evaluate([0], [logit]) == 1


def test_no_threshold_reaches_an_impossible_precision():
    assert ag.ThresholdAtPrecision(0.9).evaluate([1, 0], [0.2, 0.8]) == math.inf


def test_weighted_kappa_takes_text_only_in_a_stated_order():
    order = ["low", "mid", "high"]
    true, predicted = CLASSES, CHANCES.argmax(axis=1)
    text = np.array(order)[true], np.array(order)[predicted]
    with pytest.raises(ag.InputError, match="classes="):
        ag.CohenKappa(weights="quadratic").update(*text)
    expected = metrics.cohen_kappa_score(true, predicted, weights="quadratic")
    assert_same(ag.CohenKappa(weights="quadratic", classes=order).evaluate(*text), expected)
    expected = metrics.cohen_kappa_score(*text, weights="linear")
    assert_same(ag.CohenKappa(weights="linear", alphabetical=True).evaluate(*text), expected)


def test_each_direction_points_to_the_better_model():
    """Informative predictions must beat shuffled ones."""
    for name, metric in public_metrics().items():
        data, options = metric._samples[0]
        made = metric(**options)
        if made.lower_is_better is None or data in ("features", "cluster") or "ranking" in metric._tasks:
            continue
        rows = sample_batch(data, 400)
        shuffled = rows | {"y_pred": np.roll(rows["y_pred"], 1, axis=0)}
        if isinstance(good := made.evaluate(rows), float) and metric is not ag.CalibrationError:
            assert (good < made.evaluate(shuffled)) == made.lower_is_better, name


def test_only_what_is_no_grade_has_no_direction():
    graded = [each(**each._samples[0][1]) for each in public_metrics().values()]
    neither = {type(each).__name__ for each in graded if each.lower_is_better is None}
    counts = {"Mean", "Sum", "Support", "Entropy", "NumAnomalies", "Bias", "CalibrationRatio"}
    assert {
        name for name in neither if not any(map(name.__contains__, ("Threshold", "Curve", "Matrix")))
    } == counts
    signed = ag.ErrorQuantile(absolute=False)
    assert (signed.lower_is_better, signed.fresh().ideal_value, ag.CalibrationRatio().ideal_value) == (
        None,
        0,
        1,
    )

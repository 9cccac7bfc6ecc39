"""Which members a report has: for predicted labels, for many classes, and with `also`."""

import tracemalloc
from typing import get_args

import numpy as np
import pytest
from sharding import sharded
from sklearn import metrics

import aggregators as ag
from aggregators.reports import Task
from aggregators.reports.catalogue import metrics_for, public_metrics
from aggregators.testing import assert_same, sample_batch

NAMES = np.array(["ant", "bee", "cow", "doe"])
TRUE, CHANCES = sample_batch("multiclass").values()
OF_LABELS = ["accuracy", "macro_accuracy", "class_accuracy", "f1_micro", "f1_macro", "confusion_matrix"]


@pytest.mark.parametrize("options", [{}, {"predicted_labels": True}, {"classes": range(4)}], ids=str)
def test_predicted_labels_give_what_the_scores_they_came_from_give(options):
    expected = ag.report("multiclass").evaluate(TRUE, CHANCES)
    report = sharded(ag.report("multiclass", **options), y_true=TRUE, y_pred=CHANCES.argmax(axis=1))
    assert_same(ag.from_bytes(report.to_bytes()).compute(), {name: expected[name] for name in OF_LABELS})
    with pytest.raises(KeyError, match="log_loss"):
        report["log_loss"]


def test_predicted_names_are_listed_in_the_order_of_the_matrix():
    true, predicted = ["doe", "bee", "bee"], ["cow", "bee", "ant"]
    result = ag.report("multiclass").evaluate(true, predicted)
    assert list(result["class_accuracy"]) == list(NAMES)
    assert_same(result["confusion_matrix"], metrics.confusion_matrix(true, predicted))


@pytest.mark.parametrize(("labels", "pos_label"), [([0, 1], None), ([-1, 1], None), (["ok", "bad"], "bad")])
def test_the_binary_report_takes_predicted_labels(labels, pos_label):
    true, chances = sample_batch("binary").values()
    expected = ag.report("binary").evaluate(true, chances)
    report = ag.report("binary", predicted_labels=True, pos_label=pos_label)
    result = report.evaluate(np.take(labels, true), np.take(labels, chances > 0.5))
    of_scores = {"auc", "auprc", "average_precision", "log_loss", "log_loss_reduction"}
    assert_same(result, {name: value for name, value in expected.items() if name not in of_scores})
    assert report.evaluate(labels[:1], labels[:1])["confusion_matrix"].tolist() == [[1, 0], [0, 0]]


def test_the_cluster_report_takes_ids():
    expected = {"nmi": metrics.normalized_mutual_info_score(TRUE, CHANCES.argmin(axis=1))}
    for options in {}, {"predicted_labels": True}:
        assert_same(ag.report("cluster", **options).evaluate(TRUE, NAMES[CHANCES.argmin(axis=1)]), expected)


@pytest.mark.parametrize(
    "options", [{"top_k": 2}, {"logits": True}, {"also": ["auc"]}, {"also": ["log_loss"]}]
)
def test_what_was_asked_for_by_name_is_not_dropped_in_silence(options):
    with pytest.raises(ag.InputError, match="needs a column for each class"):
        ag.report("multiclass", **options).update([0, 1], [1, 1])
    with pytest.raises(ValueError, match="needs scores"):
        ag.report("multiclass", predicted_labels=True, **options)


@pytest.mark.parametrize("scores", [False, True])
def test_fifty_thousand_classes_need_no_dense_matrix(scores):
    random = np.random.default_rng(0)
    true = random.integers(50_000, size=8) if scores else np.arange(50_000)
    logits = random.normal(size=(8, 50_000)).astype(np.float32)
    predicted = logits.argmax(axis=1) if scores else true // 2 * 2
    report = ag.report("multiclass", logits=scores)
    report.update(true, logits if scores else predicted)
    tracemalloc.start()
    result, peak = report.compute(), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    order = true.argsort()
    assert_same(result["confusion_matrix"], (true[order], predicted[order], np.ones(len(true), int)))
    assert peak < 50e6


@pytest.mark.parametrize("normalize", [None, "true", "pred", "all"])
def test_a_sparse_matrix_lists_the_cells_of_the_dense_one(normalize):
    rows = NAMES[TRUE[:12]], NAMES[CHANCES.argmin(axis=1)[:12]], np.arange(1, 13) / 4
    dense = metrics.confusion_matrix(*rows[:2], sample_weight=rows[2], normalize=normalize, labels=NAMES)
    true, predicted, weights = ag.ConfusionMatrix(normalize=normalize, sparse=True).evaluate(*rows)
    assert [true.tolist(), predicted.tolist()] == NAMES[np.array(dense.nonzero())].tolist()
    assert_same(weights, dense[dense.nonzero()])


@pytest.mark.parametrize("task", get_args(Task))
def test_every_listed_metric_can_join_its_report(task):
    names = list(metrics_for(task))
    result = ag.report(task, also=names).evaluate(sample_batch("binary" if task == "anomaly" else task))
    assert len(names) > 3
    assert set(names) <= result.keys()


def test_only_curves_and_metrics_of_features_have_no_task():
    unlisted = {name for name, metric in public_metrics().items() if not metric._tasks}
    others = {"calinski_harabasz", "davies_bouldin", "confusion_at_thresholds", "metric_at_thresholds"}
    assert {name for name in unlisted if not name.endswith("curve")} == others


def test_further_metrics_follow_the_options_of_the_report():
    true, logits = ["b", "a", "b", "a"], np.array([2.0, 0.5, 0.7, -1])
    chances, options = 1 / (1 + np.exp(-logits)), {"pos_label": "b", "logits": True, "threshold": 0.7}
    report = ag.report("binary", also=["mcc", "brier_score"], **options)
    report += ag.report("binary", also=["brier_score", "auc", "mcc"], **options)
    result, positive = report.evaluate(true, logits), np.array(true) == "b"
    assert_same(result["mcc"], metrics.matthews_corrcoef(positive, chances > 0.7))
    assert_same(result["brier_score"], metrics.brier_score_loss(positive, chances))
    columns = {"Label": 2 * positive, "Score": logits, "Probability": chances}
    theirs = ag.report("binary", "mlnet", also=["mcc", "brier_score"]).evaluate(columns)
    assert_same(theirs["mcc"], metrics.matthews_corrcoef(positive, logits > 0))
    assert_same(theirs["brier_score"], result["brier_score"])
    macro = metrics.precision_score(TRUE, CHANCES.argmax(axis=1), average="macro")
    assert_same(ag.report("multiclass", also=["precision"]).evaluate(TRUE, CHANCES)["precision"], macro)


def test_a_metric_of_another_task_is_refused():
    with pytest.raises(ValueError, match=r"no metric 'mape'.*mcc"):
        ag.report("binary", also=["mape"])
    with pytest.raises(TypeError, match="a list of names"):
        ag.report("binary", also="mcc")


def test_reports_made_alike_share_no_rows():
    first, second = ag.report("regression"), ag.report("regression")
    first.update([1], [2])
    assert (first.rows, second.rows, ag.report("regression").rows) == (1, 0, 0)


def test_an_uncalibrated_multiclass_report_takes_raw_scores():
    raw = CHANCES * np.arange(1, 201)[:, np.newaxis]
    result = ag.report("multiclass", calibrated=False, logits=False, also=["auc"]).evaluate(TRUE, raw)
    assert list(result) == [*OF_LABELS, "auc"]
    assert_same(result["auc"], metrics.roc_auc_score(np.eye(4)[TRUE], raw))


def test_any_report_passes_a_buffer_to_further_metrics():
    report = ag.report("regression", also=["median_ae"], buffer=ag.Sketch())
    assert ag.from_bytes(report.to_bytes())["median_ae"].buffer == ag.Sketch()
    with pytest.raises(TypeError, match="no option 'buffer'"):
        ag.report("regression", buffer=ag.Sketch())

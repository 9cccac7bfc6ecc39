"""Each pair in docs/scikit-learn.md agrees, and the page accounts for all of `sklearn.metrics`."""

import inspect
import re
from contextlib import nullcontext
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from sharding import sharded
from sklearn import calibration, metrics

import aggregators as ag
from aggregators.testing import REGISTRY, assert_same, sample_batch

DOCS = Path(__file__).parents[2] / "docs"
PAGE = (DOCS / "scikit-learn.md").read_text(encoding="utf-8")
PAIRS = re.findall(r"^\| `(\w+\(.*?\))` \| `(.*?)` \| (.*?) \|$", PAGE, re.MULTILINE)
THEIRS = vars(metrics) | {"calibration_curve": calibration.calibration_curve}
OURS = {name: getattr(ag, name) for name in ag.__all__}
ROWS, FEW_ROWS = 120, 30
SLOW = re.compile("samples|metric_at_thresholds|label_ranking")  # scikit-learn loops over rows in these

# Options that the page leaves to the reader, spelled alike on both sides.
MORE_OPTIONS = [
    ("zero_one_loss", "ZeroOneLoss", "normalize=False", "multilabel"),
    ("jaccard_score", "Jaccard", "average='macro', labels=[2, 9, 0]", "labels"),
    ("recall_score", "Recall", "average=None, labels=[2, 9, 0], zero_division=1", "labels"),
    ("precision_score", "Precision", "average='weighted', labels=[3, 0]", "labels, multilabel"),
    ("f1_score", "F1", "average='samples', labels=[3, 0], zero_division=1", "multilabel"),
    ("cohen_kappa_score", "CohenKappa", "weights='linear'", "binary, labels"),
    ("brier_score_loss", "BrierScore", "scale_by_half=True", "scores, class scores"),
    ("brier_score_loss", "BrierScore", "pos_label=0", "scores"),
    ("top_k_accuracy_score", "TopKAccuracy", "k=3, normalize=False", "class scores"),
    ("roc_auc_score", "AUC", "multi_class='ovo', average='weighted'", "class scores"),
    ("roc_auc_score", "AUC", "multi_class='ovr', average=None", "class scores"),
    ("roc_auc_score", "AUC", "max_fpr=0.01", "scores"),
    ("roc_auc_score", "AUC", "average='samples'", "mixed label scores"),
    ("roc_auc_score", "AUC", "average='samples', max_fpr=0.4", "mixed label scores"),
    ("average_precision_score", "AveragePrecision", "average='samples'", "mixed label scores"),
    ("roc_curve", "ROCCurve", "drop_intermediate=False", "scores"),
    ("precision_recall_curve", "PRCurve", "drop_intermediate=True", "scores"),
    ("det_curve", "DETCurve", "drop_intermediate=True", "scores"),
    ("det_curve", "DETCurve", "pos_label=0", "scores"),
    ("median_absolute_error", "MedianAE", "multioutput='raw_values'", "outputs"),
    ("mean_pinball_loss", "PinballLoss", "alpha=0, multioutput=[1, 0, 3]", "outputs"),
    ("explained_variance_score", "ExplainedVariance", "multioutput='variance_weighted'", "outputs"),
    *(("mean_tweedie_deviance", "TweedieDeviance", f"power={p}", "numbers") for p in (-1.5, 0, 1, 2, 3)),
    *(("d2_tweedie_score", "D2Tweedie", f"power={p}", "numbers") for p in (-1, 0, 1.5, 2, 3)),
]
MORE_PAIRS = [(f"{f}({options})", f"{m}({options})", data) for f, m, options, data in MORE_OPTIONS] + [
    (f"adjusted_mutual_info_score(average_method='{mean}')", f"AMI(normalization='{mean}')", "labels")
    for mean in ("min", "geometric")
]
CASES = [(theirs, ours, data) for theirs, ours, inputs in PAIRS + MORE_PAIRS for data in inputs.split(", ")]


def make(data, size, seed):
    """`y_true` and `y_pred` for one of the page's inputs."""
    sample = {
        "binary": "binary",
        "scores": "binary",
        "labels": "multiclass",
        "class scores": "multiclass",
        "numbers": "regression",
        "outputs": "multioutput",
        "grades": "ranking_matrix",
        "features": "features",
    }.get(data, "multilabel")
    true, predicted = sample_batch(sample, size, seed).values()
    if data in ("binary", "multilabel"):
        predicted = (predicted > 0.5).astype(int)
    elif data == "labels":
        predicted = predicted.argmax(axis=1)
    elif data.endswith("label scores"):
        predicted = predicted.round(1)  # so that a row's own scores tie
    if data == "mixed label scores":
        true[:, 1] = 1 - true[:, 0]
    return true, predicted


def computed(template, **columns):
    value = sharded(template, **columns).compute()
    return list(value.values()) if isinstance(value, dict) else value


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.UndefinedMetricWarning")
@pytest.mark.parametrize(("theirs", "ours", "data"), CASES)
def test_pair_agrees(theirs, ours, data):
    name, size = theirs.partition("(")[0], FEW_ROWS if SLOW.search(theirs) else ROWS
    function = eval(theirs, THEIRS | {name: partial(partial, THEIRS[name])})
    takes_weights = "sample_weight" in inspect.signature(function).parameters and "ovo" not in theirs
    for seed, weighted in enumerate((False, True)):
        random, (true, predicted) = np.random.default_rng(seed + 2), make(data, size, seed)
        if name == "top_k_accuracy_score":  # ties are a listed difference
            predicted = predicted + random.random(predicted.shape) * 1e-6
        # Eighths add up without rounding, which would decide which of scikit-learn's ROC points are in line.
        weights = random.integers(0, 17, size) / 8 if takes_weights else random.integers(0, 4, size)
        if weighted and takes_weights:
            rows = np.flatnonzero(weights)
            expected = function(true[rows], predicted[rows], sample_weight=weights[rows])
        else:
            rows = np.arange(size).repeat(weights if weighted else 1)
            expected = function(true[rows], predicted[rows])
        if name == "classification_report":
            columns = "precision", "recall", "f1-score", "support"
            expected = tuple([expected[label][column] for label in "0123"] for column in columns)
        centroids = [true[rows][predicted[rows] == c].mean(axis=0) for c in range(4) if data == "features"]
        built = eval(ours, OURS | {"centroids": centroids})
        feed = partial(
            computed, seed=seed, y_true=true, y_pred=predicted, sample_weight=weights if weighted else None
        )
        assert_same(tuple(map(feed, built)) if isinstance(built, tuple) else feed(built), expected)


def test_every_name_of_scikit_learn_is_mapped_or_explained():
    mapped = {theirs.partition("(")[0] for theirs, _, _ in PAIRS}
    unmapped = PAGE.partition("## Without a counterpart")[2].partition("\n## ")[0]
    explained = set(
        re.findall(r"`(\w+)`", "".join(re.findall(r"^\| (.*?) \| .+ \|$", unmapped, re.MULTILINE)))
    )
    public = {name for name in metrics.__all__ if not inspect.ismodule(THEIRS[name])}
    assert public - mapped - explained == set()
    assert not mapped & explained


def test_the_reference_lists_every_metric_with_its_options():
    reference = "".join((DOCS / page).read_text(encoding="utf-8") for page in ("metrics.md", "ranking.md"))
    words = set(re.findall(r"\w+", " ".join(re.findall(r"`([^`\n]+)`", reference))))
    for aggregator, _ in REGISTRY:
        names = {type(aggregator).__name__, *aggregator.options()}
        if isinstance(aggregator, ag.Report):
            names = {name.partition("@")[0] for name in aggregator.compute()}
        assert names - words == set()


def test_the_reference_ticks_just_the_metrics_that_have_an_interval():
    reference = (DOCS / "metrics.md").read_text(encoding="utf-8")
    lines = "".join(re.findall(r"\| CI \|\n((?:\|.*\n)+)", reference)).splitlines()
    ticks = {name: "✓" in line for line in lines for name in re.findall(r"`(\w+)`", line.split("|")[1])}
    usual = {type(each.aggregator).__name__: each for each in reversed(REGISTRY)}
    assert len(ticks) > 50
    for name, ticked in ticks.items():
        metric = usual[name].aggregator.fresh()
        metric.update(sample_batch(usual[name].data, 20))
        with nullcontext() if ticked else pytest.raises(TypeError, match="Bootstrap"):
            metric.interval()

"""The reports against scikit-learn or brute force, under random sharding, ties, types and weights."""

import itertools
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, special, stats
from sharding import sharded, value
from sklearn import metrics

import aggregators as ag
from aggregators.testing import assert_same

pytestmark = [pytest.mark.filterwarnings("ignore::UserWarning"), pytest.mark.usefixtures("tiny_blocks")]


class Data:
    """A source of random columns, all with one length, coarseness and float type."""

    def __init__(self, seed, rows, levels, dtype, weighted):
        self.seed, self.rows, self.levels, self.dtype = seed, rows, levels, dtype
        self.random = np.random.default_rng(seed)
        self.weights = self.random.choice([0, 0.5, 1, 2.25], rows) if weighted else np.ones(rows)
        self.weights[:4] = 1
        self.given_weights, self.counted = self.weights if weighted else None, self.weights > 0

    def labels(self, classes):
        return np.r_[np.arange(classes), self.random.integers(0, classes, self.rows - classes)]

    def scores(self, *width):
        return (self.random.integers(0, self.levels + 1, (self.rows, *width)) / self.levels).astype(
            self.dtype
        )

    def ours(self, template, y_true, y_pred, **more):
        columns = {"y_true": y_true, "y_pred": y_pred, "sample_weight": self.given_weights} | more
        return sharded(template, self.seed, **columns).compute()

    def theirs(self, function, y_true, y_pred, **options):
        y_pred = y_pred.astype(float) if y_pred.dtype.kind == "f" else y_pred
        rows = self.counted
        return function(y_true[rows], y_pred[rows], sample_weight=self.weights[rows], **options)


random_data = given(
    st.builds(
        Data,
        st.integers(0, 2**32),
        st.integers(4, 150),
        st.sampled_from([2, 10, 10**6]),
        st.sampled_from([np.float64, np.float32, np.float16]),
        st.booleans(),
    )
)


def assert_holds(result, expected):
    assert_same({name: result[name] for name in expected}, expected, 1e-11)


def brute_auprc(truth, scores, weights):
    area = tp = fp = 0
    for score in np.unique(scores[weights > 0])[::-1]:
        more_tp, more_fp = (weights[(scores == score) & (truth == label)].sum() for label in (1, 0))

        def precision(t, tp=tp, fp=fp, more_tp=more_tp, more_fp=more_fp):
            return (tp + t * more_tp) / (tp + fp + t * (more_tp + more_fp)) if t or tp + fp else 1

        mean = (
            integrate.quad(precision, 0, 1)[0] if more_tp and more_fp else (precision(0) + precision(1)) / 2
        )
        area, tp, fp = area + more_tp * mean, tp + more_tp, fp + more_fp
    return area / tp


@random_data
def test_binary(data):
    truth, scores = data.labels(2), data.scores()
    called = (scores.astype(float) > 0.5).astype(int)
    loss, entropy = (
        data.theirs(metrics.log_loss, truth, scores),
        stats.entropy(np.bincount(truth, data.weights)),
    )
    expected = {
        "auc": data.theirs(metrics.roc_auc_score, truth, scores),
        "auprc": brute_auprc(truth, scores, data.weights),
        "average_precision": data.theirs(metrics.average_precision_score, truth, scores),
        "accuracy": data.theirs(metrics.accuracy_score, truth, called),
        "f1": data.theirs(metrics.f1_score, truth, called),
        "confusion_matrix": data.theirs(metrics.confusion_matrix, truth, called),
        "log_loss": loss,
        "entropy": entropy,
        "log_loss_reduction": 100 * (entropy - loss) / entropy,
    }
    precision, recall, *_ = data.theirs(
        metrics.precision_recall_fscore_support, truth, called, average=None, zero_division=np.nan
    )
    expected |= dict(
        zip(
            ["negative_precision", "precision", "negative_recall", "recall"],
            [*precision, *recall],
            strict=True,
        )
    )
    assert_holds(data.ours(ag.report("binary", pos_label="a"), np.array(["b", "a"])[truth], scores), expected)
    assert_same(data.ours(ag.ROCCurve(), truth, scores), data.theirs(metrics.roc_curve, truth, scores))
    assert_same(
        data.ours(ag.PRCurve(), 2 * truth - 1, scores),
        data.theirs(metrics.precision_recall_curve, truth, scores),
    )


@random_data
def test_multiclass(data):
    truth, logits = data.labels(4), data.scores(4)
    chances, best = special.softmax(logits.astype(float), axis=1), logits.argmax(axis=1)
    top_two = np.argsort(-logits, axis=1, kind="stable")[:, :2]
    expected = {
        "accuracy": data.theirs(metrics.accuracy_score, truth, best),
        "macro_accuracy": data.theirs(metrics.balanced_accuracy_score, truth, best),
        "class_accuracy": dict(
            zip("zyxw", data.theirs(metrics.recall_score, truth, best, average=None), strict=True)
        ),
        "log_loss": data.theirs(metrics.log_loss, truth, chances),
        "top_k_accuracy": np.average((top_two == truth[:, None]).any(axis=1), weights=data.weights),
        "f1_macro": data.theirs(metrics.f1_score, truth, best, average="macro"),
        "confusion_matrix": data.theirs(metrics.confusion_matrix, truth, best),
    }
    template = ag.report("multiclass", classes=list("zyxw"), top_k=2, logits=True)
    assert_holds(data.ours(template, np.array(list("zyxw"))[truth], logits), expected)
    assert_holds(data.ours(template, np.eye(4)[truth], logits), expected)
    for average in "macro", "weighted", "micro":
        auc = data.theirs(metrics.roc_auc_score, truth, chances, multi_class="ovr", average=average)
        assert_same(data.ours(ag.AUC(average=average), truth, chances), auc)


@random_data
def test_averages_over_labels_that_come_and_go(data):
    truth, called = data.random.choice(
        ["a", "bb", "c", "d", "e"], (2, data.rows), p=[0.6, 0.3, 0.06, 0.03, 0.01]
    )
    average, zero = data.random.choice(["micro", "macro", "weighted"]), data.random.choice([0, 1, np.nan])
    for ours, theirs in (ag.Precision, metrics.precision_score), (ag.F1, metrics.f1_score):
        expected = data.theirs(theirs, truth, called, average=str(average), zero_division=zero)
        assert_same(data.ours(ours(average=average, zero_division=zero), truth, called), expected)
    assert_same(
        data.ours(ag.ConfusionMatrix(), truth, called), data.theirs(metrics.confusion_matrix, truth, called)
    )


@random_data
def test_multilabel(data):
    truth, scores = data.random.integers(0, 2, (data.rows, 3)), data.scores(3)
    called = scores.astype(float) > 0.5
    expected = {
        f"f1_{a}": data.theirs(metrics.f1_score, truth, called, average=a)
        for a in ("samples", "micro", "macro")
    }
    expected["accuracy"] = data.theirs(metrics.accuracy_score, truth, called)
    assert_holds(data.ours(ag.report("multilabel"), truth, scores), expected)


@random_data
def test_regression(data):
    truth, predicted = data.random.gamma(2, size=(data.rows, 2)), data.scores(2)
    functions = {
        "mae": metrics.mean_absolute_error,
        "mse": metrics.mean_squared_error,
        "rmse": metrics.root_mean_squared_error,
        "r2": metrics.r2_score,
        "loss": metrics.mean_squared_error,
    }
    for columns in 0, slice(None):
        pair = truth[:, columns], predicted[:, columns]
        assert_holds(
            data.ours(ag.report("regression"), *pair),
            {n: data.theirs(f, *pair) for n, f in functions.items()},
        )
        assert_same(data.ours(ag.RMSLE(), *pair), data.theirs(metrics.root_mean_squared_log_error, *pair))
    for choice in "raw_values", "variance_weighted", [1, 3]:
        expected = data.theirs(metrics.r2_score, truth, predicted, multioutput=choice)
        assert_same(data.ours(ag.R2(multioutput=choice), truth, predicted), expected)


@random_data
def test_cluster(data):
    truth, distances = data.labels(3), data.scores(4)
    times, method = (
        (data.weights * 4).astype(int),
        str(data.random.choice(["min", "max", "geometric", "arithmetic"])),
    )
    repeated = truth.repeat(times), distances.argmin(axis=1).repeat(times)
    expected = {
        "nmi": metrics.normalized_mutual_info_score(*repeated, average_method=method),
        "avg_min_score": np.average(distances.min(axis=1).astype(float), weights=data.weights),
    }
    assert_holds(data.ours(ag.report("cluster", normalization=method), truth, distances), expected)


@random_data
def test_ranking(data):
    grades, scores = np.maximum(data.random.integers(-3, 4, data.rows), 0), data.scores() - 0.5
    query = data.random.integers(0, data.rows // 20 + 1, data.rows)
    data.given_weights = None if data.given_weights is None else data.weights[query]
    ids = np.unique(query)
    weights = np.ones(len(ids)) if data.given_weights is None else data.weights[ids]
    for ties, nudge in ("average", 0), ("worst", 1e-9):
        # scikit-learn wants two rows or more; a last one without gain changes nothing.
        padded = [
            ([[*(2.0 ** grades[rows] - 1), 0]], [[*(scores[rows].astype(float) - nudge * grades[rows]), -9]])
            for rows in (query == each for each in ids)
        ]
        expected = {
            f"{name}@{k}": (
                weights @ [function(*pair, k=k) for pair in padded] / weights.sum()
                if weights.any()
                else math.nan
            )
            for name, function, k in (("ndcg", metrics.ndcg_score, 4), ("dcg", metrics.dcg_score, 2))
        }
        template = ag.report("ranking", k=4, gains="exponential", ties=ties)
        assert_holds(data.ours(template, grades, scores, query=query * 2**40), expected)


@random_data
def test_anomaly(data):
    truth, scores = data.labels(2), data.scores().astype(float)
    times = (data.weights * 4).astype(int)  # quarters of a row
    normal, anomalies = (np.sort(scores.repeat(times * (truth == label)))[::-1] for label in (0, 1))
    expected = {"num_anomalies": len(anomalies) / 4}
    for name, place in ("k", 4 * 3 - 1), ("fpr", len(normal) * 29 // 100):
        cut = normal[place] if place < len(normal) else math.nan
        expected |= {f"threshold_at_{name}": cut, f"dr_at_{name}": (anomalies > cut).mean() + 0 * cut}
    everything = np.sort(np.r_[normal, anomalies])[::-1]
    cut = expected["threshold_at_num_anomalies"] = everything[len(anomalies) - 1]
    share = (len(anomalies) - (everything > cut).sum()) / (everything == cut).sum()
    expected["dr_at_num_anomalies"] = (anomalies > cut).mean() + share * (anomalies == cut).mean()
    assert_holds(data.ours(ag.report("anomaly", k=3, p=0.29), truth, scores), expected)


@random_data
def test_auc_read_after_every_batch(data):
    truth, scores, live = (
        data.labels(2),
        data.scores(),
        ag.Collection({"auc": ag.AUC(), "ap": ag.AveragePrecision()}),
    )
    alone, edges = ag.AUC(), [0, *np.unique(data.random.integers(2, data.rows + 1, 6))]
    for start, end in itertools.pairwise(edges):
        for each in live, alone:
            each.update(
                truth[start:end],
                scores[start:end],
                data.weights[start:end] if data.given_weights is not None else None,
            )
        expected = metrics.roc_auc_score(truth[:end], scores[:end], sample_weight=data.weights[:end])
        assert_same((alone.compute(), live.compute()["auc"]), (expected, expected))


def test_large_batches_take_the_same_values():
    random = np.random.default_rng(0)
    truth, chances = random.integers(0, 5, 3000), random.multinomial(16, [0.2] * 5, 3000) / np.float32(16)
    for layout in chances, np.asfortranarray(chances):
        report = ag.report("multiclass")
        report.update(truth, layout)
        assert_same(
            report.compute()["confusion_matrix"], metrics.confusion_matrix(truth, chances.argmax(axis=1))
        )


@pytest.mark.parametrize("spread", [1e-13, 1e-9, 1])
def test_long_weighted_runs_of_close_scores(spread):
    random = np.random.default_rng(0)
    truth, weights = random.integers(0, 2, 20_000), random.random(20_000)
    scores = random.choice([-1, 0, 1], 20_000) * (1 + spread * random.normal(truth))
    expected = metrics.roc_auc_score(truth, scores, sample_weight=weights)
    assert_same(value(ag.AUC(), truth, scores, weights), expected)


@pytest.mark.parametrize("grades", [lambda r: r.integers(0, 4, (300, 30)), lambda r: r.random((300, 30))])
def test_many_queries_with_scores_that_float32_confuses(grades):
    random = np.random.default_rng(0)
    truth, scores = grades(random), 1e9 + random.integers(0, 40, (300, 30))
    rows = {"y_true": truth.ravel(), "y_pred": scores.ravel(), "query": np.arange(9000) // 30}
    for result in (
        value(ag.NDCG(5), rows),
        sharded(ag.NDCG(5), **rows).compute(),
        value(ag.NDCG(5), truth, scores),
    ):
        assert_same(result, metrics.ndcg_score(truth, scores, k=5))

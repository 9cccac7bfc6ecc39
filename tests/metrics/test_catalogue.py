"""The metrics that scikit-learn lacks, against SciPy and brute force; and the catalogue's edge cases."""

import itertools
import math
import pickle
from fractions import Fraction
from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sharding import sharded, value
from sklearn import calibration, metrics

import aggregators as ag
from aggregators.testing import REGISTRY, assert_same, sample_batch

scored_rows = st.lists(
    st.tuples(st.booleans(), st.integers(0, 6), st.integers(1, 3)), min_size=1, max_size=25
)


def quantile(values, q):
    """NumPy 1.26.0 gives the greatest value for q = 0."""
    return values.min() if q == 0 else np.quantile(values, q, method="averaged_inverted_cdf")


def test_errors_agree_with_their_definitions():
    random = np.random.default_rng(0)
    true, predicted = random.normal(1, 2, (2, 200)).round(1)
    true[0] = predicted[0] = 0
    weights = random.integers(1, 4, 200)
    t, p = true.repeat(weights), predicted.repeat(weights)
    expected = {
        ag.SMAPE(): np.mean([abs(a - b) / ((abs(a) + abs(b)) / 2 or 1) for a, b in zip(t, p, strict=True)]),
        ag.WAPE(): abs(p - t).sum() / abs(t).sum(),
        ag.Bias(): (p - t).mean(),
        ag.PearsonCorrelation(): stats.pearsonr(t, p).statistic,
    }
    for q in 0, 0.25, 0.9, 1:
        expected[ag.ErrorQuantile(q)] = quantile(abs(p - t), q)
        expected[ag.ErrorQuantile(q, absolute=False)] = quantile(p - t, q)
    for metric, number in expected.items():
        assert_same(sharded(metric, y_true=true, y_pred=predicted, sample_weight=weights).compute(), number)


@pytest.mark.parametrize("q", [0, 0.02, 0.5, 0.99, 1])
@pytest.mark.parametrize("weighting", ["none", "even", "one huge"])
def test_a_first_read_of_many_errors_selects_what_sorting_finds(q, weighting):
    random = np.random.default_rng(1)
    errors = random.normal(size=20_000)
    weights = np.ones(len(errors), int) if weighting == "none" else random.integers(1, 3, len(errors))
    weights[1] += 30_000 * (weighting == "one huge")  # which a sample of the rows misses
    metric = ag.ErrorQuantile(q, absolute=False)
    first = value(metric, 0 * errors, errors, None if weighting == "none" else weights)
    expected = quantile(errors.repeat(weights), q)
    assert_same((first, metric.compute()), (expected, expected))
    if 0 < q < 1:
        expected = metrics.d2_pinball_score(errors, errors / 2, sample_weight=weights, alpha=q)
        assert_same(value(ag.D2Pinball(q), errors, errors / 2, weights), expected)


def test_an_offset_or_a_scale_costs_no_digits():
    true, predicted = np.random.default_rng(2).integers(0, 64, (2, 300)) / 8
    for metric in ag.PearsonCorrelation(), ag.ExplainedVariance(), ag.D2Pinball(0.3):
        moved = sharded(metric, y_true=true + 1e9, y_pred=predicted + 1e9)
        assert_same(moved.compute(), value(metric, true, predicted))
    scaled = sharded(ag.PearsonCorrelation(), y_true=true * 1e9, y_pred=predicted * 1e-9)
    assert_same(scaled.compute(), stats.pearsonr(true, predicted).statistic)
    assert value(ag.MSLE(), [1e17, 1e-20], [0, 3e-20]) == pytest.approx(math.log(1e17) ** 2 / 2, rel=1e-14)
    assert value(ag.RMSLE(), [1e-20], [3e-20]) == pytest.approx(2e-20, rel=1e-14, abs=0)


@pytest.mark.parametrize("power", [1, 1.5])
def test_deviances_take_targets_of_zero(power):
    rows = [0, 0, 3, 1], [0.5, 2, 2, 1]
    assert_same(value(ag.TweedieDeviance(power), *rows), metrics.mean_tweedie_deviance(*rows, power=power))
    assert_same(value(ag.D2Tweedie(power), *rows), metrics.d2_tweedie_score(*rows, power=power))


@given(scored_rows)
def test_operating_points_agree_with_trying_every_threshold(rows):
    true, scores, weights = map(np.array, zip(*[(True, 3, 1), (False, 3, 1), *rows], strict=True))
    positive = int(weights[true].sum())
    cuts = np.unique(scores)
    counts = [
        (int(weights[true & (scores >= c)].sum()), int(weights[~true & (scores >= c)].sum())) for c in cuts
    ]
    points = [(Fraction(tp, tp + fp), Fraction(tp, positive)) for tp, fp in counts]
    between = [-math.inf, *(cuts[1:] + cuts[:-1]) / 2, math.inf]
    f2 = [Fraction(5 * tp, 4 * positive + tp + fp) for tp, fp in counts]
    saved = [2 * tp - 3 * fp for tp, fp in [*counts, (0, 0)]]
    samples = (scores[side].repeat(weights[side]) for side in (true, ~true))
    expected = {
        ag.KS(): stats.ks_2samp(*samples, method="asymp").statistic,
        ag.RecallAtPrecision(0.6): max([r for p, r in points if p >= Fraction(3, 5)], default=0),
        ag.PrecisionAtRecall(0.6): max(p for p, r in points if r >= Fraction(3, 5)),
        ag.BestThreshold(beta=2): max(zip(f2, between, strict=False))[1],
        ag.BestThreshold(fp_cost=3, fn_cost=2): max(zip(saved, between, strict=True))[1],
    }
    for metric, number in expected.items():
        fed = sharded(metric, y_true=true, y_pred=scores, sample_weight=weights / 10)
        assert_same(fed.compute(), float(number), what=repr(metric))


@pytest.mark.parametrize(
    "scores", [[1, math.nextafter(1, 2)], [-math.inf, 0], [0, math.inf], [-math.inf, math.inf]]
)
def test_the_best_threshold_parts_any_two_scores(scores):
    assert value(ag.F1(threshold=value(ag.BestThreshold(), [0, 1], scores)), [0, 1], scores) == 1


def of_one_order(relevant, k):
    top, total = relevant[:k], max(1, sum(relevant))
    ranks = [rank for rank, hit in enumerate(top, 1) if hit]
    return {
        ag.PrecisionAtK: sum(top) / (k or len(top)),
        ag.RecallAtK: sum(top) / total,
        ag.HitRateAtK: any(top),
        ag.MRR: 1 / ranks[0] if ranks else 0,
        ag.MAP: sum(found / rank for found, rank in enumerate(ranks, 1)) / total,
    }


@given(
    st.lists(
        st.lists(st.tuples(st.integers(0, 2), st.integers(0, 2)), min_size=1, max_size=6),
        min_size=1,
        max_size=3,
    ),
    st.sampled_from([1, 2, 4, None]),
)
def test_tied_rows_give_the_mean_over_all_their_orders(queries, k):
    orders = [
        [
            of_one_order([label > 0 for _, label in sorted(order, key=lambda row: -row[0])], k)
            for order in set(itertools.permutations(rows))
        ]
        for rows in queries
    ]
    query, scores, labels = zip(*[(q, *row) for q, rows in enumerate(queries) for row in rows], strict=True)
    members = {
        (metric, ties): metric(k, ties=ties) for metric in orders[0][0] for ties in ("average", "worst")
    }
    together = ag.Collection({str(key): member for key, member in members.items()})
    results = sharded(together, y_true=labels, y_pred=scores, query=query).compute()
    for metric, ties in members:
        summary = np.mean if ties == "average" else min
        expected = np.mean([summary([order[metric] for order in each]) for each in orders])
        assert_same(results[str((metric, ties))], expected)


@pytest.mark.parametrize("weighting", ["rows", "positives", "uniform"])
def test_gauc_is_the_weighted_mean_of_each_groups_auc(weighting):
    batch = sample_batch("ranking", 150)
    values, weights = [], []
    for query in np.unique(batch["query"]):
        true, scores = (batch[name][batch["query"] == query] for name in ("y_true", "y_pred"))
        if 0 < (positives := np.count_nonzero(true)) < len(true):
            values.append(metrics.roc_auc_score(true > 0, scores))
            weights.append(query % 3 * {"rows": len(true), "positives": positives, "uniform": 1}[weighting])
    fed = sharded(ag.GAUC(weighting=weighting), **batch, sample_weight=batch["query"] % 3)
    assert_same(fed.compute(), np.average(values, weights=weights))


@pytest.mark.parametrize("data", ["binary", "multiclass"])
def test_calibration_error_agrees_with_binning_by_hand(data):
    batch, weights = sample_batch(data), np.random.default_rng(3).random(200)
    came_true, chances = batch.values()
    if data == "multiclass":
        came_true, chances = came_true == chances.argmax(axis=1), chances.max(axis=1)
    bins = np.digitize(chances, np.linspace(0, 1, 11)[1:-1], right=True)
    masks = [bins == each for each in np.unique(bins)]
    gaps = np.abs([np.average((came_true - chances)[mask], weights=weights[mask]) for mask in masks])
    shares = np.array([weights[mask].sum() for mask in masks]) / weights.sum()
    for norm, expected in {"l1": gaps @ shares, "l2": np.sqrt(gaps**2 @ shares), "max": gaps.max()}.items():
        fed = sharded(ag.CalibrationError(norm=norm), **batch, sample_weight=weights)
        assert_same(fed.compute(), expected)


@pytest.mark.parametrize("strategy", ["uniform", "quantile"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_calibration_bins_have_scikit_learns_edges(strategy, dtype):
    chances = (np.arange(101) / 100).astype(dtype)[np.r_[0:101, 0:19]]
    true = np.random.default_rng(4).random(120) < chances
    expected = calibration.calibration_curve(true, chances.astype(float), n_bins=10, strategy=strategy)
    fed = sharded(ag.CalibrationError(strategy=strategy), y_true=true, y_pred=chances)
    assert_same(fed.curve(), expected)


def test_weighted_kappa_measures_distance_in_the_listed_classes():
    rows = ["low", "top", "mid", "top"], ["mid", "top", "low", "low"]
    classes = ["low", "mid", "high", "top"]
    for weights in "linear", "quadratic":
        expected = metrics.cohen_kappa_score(*rows, labels=classes, weights=weights)
        assert_same(value(ag.CohenKappa(classes=classes, weights=weights), *rows), expected)


def test_pairs_are_counted_exactly_past_two_to_the_53():
    n = 10**9 + 1
    matrix = value(ag.PairConfusionMatrix(), [0, 1], [0, 1], [n, n])
    assert matrix.tolist() == [[2 * n * n, 0], [0, 2 * n * (n - 1)]]


def test_ami_visits_enough_counts_of_large_clusters():
    random = np.random.default_rng(5)
    rows = random.choice(3, 6000, p=[0.9, 0.09, 0.01]), random.choice(3, 6000, p=[0.6, 0.3, 0.1])
    assert_same(value(ag.AMI(), *rows), metrics.adjusted_mutual_info_score(*rows))


@pytest.mark.parametrize("rows", [([0], [0]), ([0, 0], [0, 1]), ([0, 1], [5, 5]), ([0, 1, 2], [2, 0, 1])])
def test_trivial_clusterings_score_as_in_scikit_learn(rows):
    for ours, theirs in {
        ag.AMI: metrics.adjusted_mutual_info_score,
        ag.RandIndex: metrics.rand_score,
        ag.AdjustedRandIndex: metrics.adjusted_rand_score,
        ag.FowlkesMallows: metrics.fowlkes_mallows_score,
        ag.Homogeneity: metrics.homogeneity_score,
        ag.VMeasure: metrics.v_measure_score,
    }.items():
        assert_same(value(ours(), *rows), theirs(*rows), what=ours.__name__)


CONSTANT, ONE_CLASS = ([0.1, 0.1, 0.1], [0.2, 0.1, 0.3]), ([1, 1, 1], [0.2, 0.1, 0.3])
UNDEFINED = [
    *((metric, CONSTANT) for metric in (ag.ExplainedVariance, ag.PearsonCorrelation, ag.D2AbsoluteError)),
    *((metric, ONE_CLASS) for metric in (ag.D2Brier, ag.D2LogLoss, ag.KS)),
    (lambda: ag.D2Tweedie(1.5), CONSTANT),
    (lambda: ag.AUC(max_fpr=0.5), ONE_CLASS),
    (ag.WAPE, ([0, 0], [1, 2])),
    (ag.MCC, ([0, 1, 2], [1, 1, 1])),
    (ag.CohenKappa, ([1, 1], [1, 1])),
    (ag.PositiveLikelihoodRatio, ([0, 1], [0, 1])),
    (ag.NegativeLikelihoodRatio, ([0, 1], [1, 0])),
    (ag.RecallAtPrecision, ([0, 0], [0.1, 0.2])),
    (ag.BestThreshold, ([0, 0], [0.1, 0.2])),
    (ag.GAUC, ([[1, 1], [0, 0]], [[1, 2], [3, 4]])),
    (ag.CalinskiHarabasz, ([[0, 1], [2, 3]], [7, 7])),
    (lambda: ag.DaviesBouldin([[0], [1]]), ([0.1, 0.2], [0, 0])),
]


@pytest.mark.parametrize(("metric", "rows"), UNDEFINED)
def test_undefined_is_nan(metric, rows):
    assert math.isnan(value(metric(), *rows))


def test_no_rows_give_nan_unless_the_metric_is_a_total():
    for aggregator, _ in REGISTRY:
        result = aggregator.compute()
        if isinstance(result, float):
            total = (
                isinstance(aggregator, ag.NumAnomalies | ag.Sum)
                or aggregator.options().get("normalize") is False
            )
            assert result == 0 if total else math.isnan(result), aggregator


@pytest.mark.parametrize("metric", [ag.R2, ag.ExplainedVariance])
@pytest.mark.parametrize("multioutput", ["raw_values", "variance_weighted"])
def test_force_finite_gives_scikit_learns_value(metric, multioutput):
    rows = [[1, 2], [1, 2]], [[1, 2], [1, 3]]
    expected = metrics.r2_score(*rows, multioutput=multioutput)
    assert_same(value(metric(force_finite=True, multioutput=multioutput), *rows), expected)


@pytest.mark.parametrize(
    ("metric", "rows", "message"),
    [
        (ag.PoissonDeviance(), ([1, 2], [1, 0]), "'y_pred', row 1: 0.0 is not above 0"),
        (ag.PoissonDeviance(), ([1, -2], [1, 1]), "'y_true', row 1: -2.0 is negative"),
        (ag.GammaDeviance(), ([0], [1]), "'y_true', row 0"),
        (ag.RandIndex(), ([0, 1], [0, 1], [1, 0.5]), "row 1: 0.5 is not a whole number"),
        (ag.DaviesBouldin([[0, 0], [1, 1]]), ([[0, 0]], [2]), "not a row of centroids"),
        (ag.DaviesBouldin([[0, 0], [1, 1]]), ([[0, 0, 0]], [1]), "needs 2 features"),
        (ag.CoverageError(), ([0, 1], [0.1, 0.2]), "pass a matrix"),
        (ag.F1(average="macro", labels=[5]), ([[0, 1]], [[0, 1]]), "no column for 5"),
        (ag.F1(average="macro", labels=["1"]), ([0, 1], [0, 1]), "labels= holds text"),
        (ag.CalibrationError(), ([0, 1], [0.5, 1.5]), "logits=True"),
        (ag.CalibrationError(pos_label=0), ([0], [[0.5, 0.25, 0.25]]), "drop pos_label="),
        (ag.AUC(multi_class="ovo", pos_label=0), ([0], [[0.5, 0.25, 0.25]]), "drop pos_label="),
        (ag.F1(classes=[1, 2]), ([1, 1], [1, 0]), "'y_pred', row 1: 0 is not among"),
        (ag.Entropy(classes=[0, 1]), ([[0, 0, 1]],), "3 columns for 2 classes"),
    ],
    ids=str,
)
def test_bad_rows_are_refused_with_their_cause(metric, rows, message):
    with pytest.raises(ValueError, match=message):
        metric.update(*rows)
    assert metric.rows == 0


@pytest.mark.parametrize(
    ("metric", "options", "message"),
    [
        (ag.TweedieDeviance, {"power": 0.5}, "power must be"),
        (ag.AUC, {"max_fpr": 0}, "max_fpr must be"),
        (ag.AUC, {"multi_class": "ovo", "average": None}, "average, with"),
        (ag.BestThreshold, {"fp_cost": 1}, "both fp_cost= and fn_cost="),
        (ag.F1, {"labels": [1]}, "other than 'binary'"),
        (ag.MetricAtThresholds, {"metric": metrics.f1_score}, "must be a label metric"),
        (ag.MetricAtThresholds, {"metric": ag.F1(average="samples")}, "pass a matrix"),
        (ag.F1, {"average": "macro", "labels": [1, "a"]}, "all text or all numbers"),
        (ag.DetectionRateAtK, {"unreached": "one"}, "unreached must be"),
        (ag.ThresholdAtK, {"unreached": 1}, "has no option"),
        (ag.D2LogLoss, {"percent": True}, "has no option"),
        (ag.Support, {"zero_division": 1}, "has no option"),
        (ag.DaviesBouldin, {"centroids": [[0, 1], [2]]}, "must be a matrix"),
        (ag.DaviesBouldin, {"centroids": [[0], [math.inf]]}, "not finite"),
    ],
)
def test_bad_options_are_refused(metric, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        metric(**options)


def test_every_switch_refuses_text():
    for aggregator, _ in REGISTRY:
        for name, setting in aggregator.options().items():
            if isinstance(setting, bool):
                with pytest.raises(ValueError, match=name):
                    type(aggregator)(**aggregator.options() | {name: "false"})


@pytest.mark.parametrize("metric", [ag.PearsonCorrelation(), ag.MedianAE()], ids=str)
def test_co_moments_and_sorted_values_decay_like_weights(metric):
    batch, time = sample_batch("multioutput", 100), np.arange(100.0)
    decayed = sharded(ag.Decayed(metric, half_life=20), **batch, time=time)
    expected = value(metric.fresh(), batch, sample_weight=0.5 ** ((99 - time) / 20))
    assert_same(pickle.loads(pickle.dumps(decayed)).compute(), expected)


OF_ONE_SCORE = [ag.AUC, ag.ROCCurve, ag.LogLoss, ag.D2Brier, ag.HingeLoss, ag.CalibrationError]


@pytest.mark.parametrize("metric", [*OF_ONE_SCORE, partial(ag.MCC, threshold=0.5)])
def test_classes_are_not_ignored_beside_one_score_a_row(metric):
    scores = [0.2, 0.9, 0.4]
    named = value(metric(classes=["no", "yes"], pos_label="yes"), ["no", "yes", "yes"], scores)
    assert_same(named, value(metric(), [0, 1, 1], scores))
    for classes, message in ([1, 0], "then pos_label"), ([0, 1, 2], "then pos_label"), ([-1, 1], "not among"):
        with pytest.raises(ValueError, match=message):
            metric(classes=classes).update([0, 1, 1], scores)


@pytest.mark.parametrize(
    ("options", "true", "expected"),
    [
        ({"pos_label": "y", "classes": ["n", "y"]}, ["y", "y"], {"n": 0.0, "y": 1.0}),
        ({"pos_label": "y", "labels": ["n"]}, ["y", "y"], {"n": 0.0}),
        ({"classes": [-1, 1]}, [1, 1], {-1: 0.0, 1: 1.0}),
        ({"pos_label": 0}, [0, 0], {1: 0.0, 0: 1.0}),
        ({}, [False, True], {False: 1.0, True: 1.0}),
    ],
)
def test_both_sides_of_a_threshold_have_their_labels_names(options, true, expected):
    by_class = value(ag.Precision(average=None, threshold=0.5, **options), true, [0.2, 0.9])
    assert repr(by_class) == repr(expected)


def test_f_beta_is_defined_for_a_tiny_beta():
    assert value(ag.FBeta(1e-9), [0, 1], [0, 0]) == metrics.fbeta_score([0, 1], [0, 0], beta=1e-9) == 0


@pytest.mark.parametrize("labels", [[0, 1], [0, 1, 1], [0, 1, 2, 2, 2, 3, 3]])
def test_perfect_labels_have_a_correlation_of_exactly_one(labels):
    assert value(ag.MCC(), labels, labels) == 1


@pytest.mark.parametrize("power", [-1, 1, 1.5, 2, 3])
def test_d2_tweedie_is_nan_once_rounding_would_decide_it(power):
    true, predicted = np.random.default_rng(6).normal(size=(2, 50))
    limit = metrics.r2_score(true, predicted)  # which every power nears as the offset grows
    assert value(ag.D2Tweedie(power), true + 1e5, predicted + 1e5) == pytest.approx(limit, rel=1e-3)
    assert math.isnan(value(ag.D2Tweedie(power), true + 1e9, predicted + 1e9))


@pytest.mark.parametrize(
    ("metric", "theirs"),
    [
        (ag.Accuracy(normalize=False), partial(metrics.accuracy_score, normalize=False)),
        (ag.HammingLoss(), metrics.hamming_loss),
        (ag.F1(average="macro"), partial(metrics.f1_score, average="macro")),
        (ag.CohenKappa(), metrics.cohen_kappa_score),
    ],
    ids=lambda each: repr(each) if isinstance(each, ag.Aggregator) else "",
)
def test_any_label_metric_can_be_swept(metric, theirs):
    true, scores, weights = [0, 1, 0, 1, 1], np.array([1, 2, 3, 3, 4]), [1, 0.5, 2, 1, 3]
    expected = [theirs(true, scores >= cut, sample_weight=weights) for cut in (4, 3, 2, 1)]
    assert value(ag.MetricAtThresholds(metric), true, scores, weights)[0] == pytest.approx(expected)

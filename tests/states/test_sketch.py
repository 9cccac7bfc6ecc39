import math
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import average_precision_score, roc_auc_score

import aggregators as ag
from aggregators.states.dump_reader import DumpReader
from aggregators.states.scores.runs import Run


def report(buffer=None):
    return ag.Collection(
        {
            "auc": ag.AUC(buffer=buffer),
            "ap": ag.AveragePrecision(buffer=buffer),
            "at_k": ag.DetectionRateAtK(k=3, buffer=buffer),
            "at_fpr": ag.DetectionRateAtFPR(p=0.3, buffer=buffer),
            "at_d": ag.DetectionRateAtNumAnomalies(buffer=buffer),
            "threshold": ag.ThresholdAtFPR(p=0.3, buffer=buffer),
        }
    )


def assert_bounds_hold(sketched, exact):
    values = sketched.compute()
    for name, (low, high) in sketched.bounds().items():
        if math.isnan(exact[name]):
            assert np.isnan([low, high, values[name]]).all(), name
        else:
            assert low - 1e-13 <= exact[name] <= high + 1e-13, name
            assert low <= values[name] <= high, name


def binormal(rows, seed=0, rate=0.3):
    rng = np.random.default_rng(seed)
    labels = rng.random(rows) < rate
    return labels, rng.normal(size=rows) + labels


def feed(aggregator, *columns, size=10_000):
    for start in range(0, len(columns[0]), size):
        labels, scores, *weights = (column[start : start + size] for column in columns)
        aggregator.update(labels, scores, sample_weight=weights[0] if weights else None)
    return aggregator


ODD_SCORES = [-np.inf, -1.7e308, -1.0, -0.0, 0.0, 5e-324, 1e-323, 1.0, np.nextafter(1, 2), 1.7e308, np.inf]
SCORES = {
    "smooth": lambda rng, n: rng.normal(size=n),
    "float32": lambda rng, n: rng.normal(size=n).astype(np.float32),
    "tied": lambda rng, n: rng.integers(-6, 6, n) / 2,
    "one heavy tie": lambda rng, n: rng.normal(size=n) * rng.integers(2, size=n),
    "odd": lambda rng, n: rng.choice(ODD_SCORES, n),
}
WEIGHTS = {
    "none": lambda rng, n: None,
    "whole": lambda rng, n: rng.integers(4, size=n),
    "uneven": lambda rng, n: rng.lognormal(0, 2, n),
    "extreme": lambda rng, n: 10 ** rng.uniform(-140, 140, n),
}
tiny_sizes = st.sampled_from([256, 400, 700, 1500, 4000])


@st.composite
def batches(draw):
    rng, size = np.random.default_rng(draw(st.integers(0, 2**32))), draw(st.integers(1, 150))
    scores, weights = (kinds[draw(st.sampled_from(list(kinds)))](rng, size) for kinds in (SCORES, WEIGHTS))
    rate = draw(st.sampled_from([0.05, 0.5, 0.95])) + draw(st.sampled_from([-0.4, 0, 0.4])) * np.sign(scores)
    return rng.random(size) < rate, scores, weights


@settings(max_examples=120, deadline=None, derandomize=True)
@given(tiny_sizes, st.lists(st.tuples(batches(), st.integers(0, 2), st.booleans()), min_size=1, max_size=6))
def test_bounds_hold_for_any_rows_split_and_size(max_bytes, steps):
    exact, workers = report(), [report(ag.Sketch(max_bytes)) for _ in range(3)]
    for (labels, scores, weights), worker, read in steps:
        exact.update(labels, scores, sample_weight=weights)
        workers[worker].update(labels, scores, sample_weight=weights)
        if read:
            workers[worker].compute()
    assert_bounds_hold(sum(workers), exact.compute())


@settings(max_examples=60, deadline=None, derandomize=True)
@given(tiny_sizes, st.lists(st.tuples(batches(), st.sampled_from([1, 0.5, 1e-30])), min_size=1, max_size=5))
def test_a_store_keeps_its_size_its_totals_and_its_envelope(max_bytes, steps):
    store, scores, weights = ag.Sketch(max_bytes).store(2), np.zeros(0), np.zeros(0)
    for (_, new_scores, new_weights), factor in steps:
        older, store = store, ag.Sketch(max_bytes).store(2)
        store.add(run := Run(new_scores, None if new_weights is None else new_weights + 1e-100))
        store.merge(older, factor)
        scores, weights = np.r_[scores, run.scores], np.r_[weights * factor, run.each_weight()]

    saved = store.dump()
    arrays = [each for each in [*saved.values(), *saved["rows"].values()] if isinstance(each, np.ndarray)]
    assert sum(each.nbytes for each in arrays) <= max_bytes // 2
    estimate, (low, high) = store.run(), store.envelope()
    assert estimate.each_square().sum() == pytest.approx((weights**2).sum(), rel=1e-12, abs=0)
    for run in low, estimate, high:
        assert (run.scores[1:] >= run.scores[:-1]).all()
        assert run.total == pytest.approx(weights.sum(), rel=1e-12, abs=0)
    cuts = np.unique(scores)[:, np.newaxis]
    exact = Run(scores, weights)
    least, true, most = ((run.scores >= cuts) @ run.each_weight() for run in (low, exact, high))
    assert (least <= true * (1 + 1e-12)).all()
    assert (true <= most * (1 + 1e-12)).all()


def test_average_precision_is_bounded_where_both_envelopes_overstate_it():
    # Positives that are moved onto one score, up or down, all get the precision of the last of them.
    labels, scores = [1, 1, 1, 1, 1, 0, 1, 1, 1, 1, 1], [1, 1, 5, 2, 6, 6, 2, 5, 3, 1, 0]
    weights = [10, 1, 1, 10, 1, 10, 10, 10, 1, 10, 10]
    sketched = ag.AveragePrecision(buffer=ag.Sketch(256))
    sketched.update(labels, scores, sample_weight=weights)
    low, high = sketched.bounds()
    assert low < average_precision_score(labels, scores, sample_weight=weights) < high


def test_it_is_exact_until_it_fills():
    labels, scores = binormal(100_000, rate=0.5)
    sketched, exact = feed(report(ag.Sketch()), labels, scores), feed(report(), labels, scores).compute()
    assert sketched.compute() == pytest.approx(exact, rel=1e-14)
    assert sketched.bounds() == {name: (value, value) for name, value in sketched.compute().items()}


def test_scores_of_four_decimals_never_fill_it():
    labels, scores = binormal(400_000)
    scores = (1 / (1 + np.exp(-scores))).round(4)
    low, high = feed(ag.AUC(buffer=ag.Sketch()), labels, scores).bounds()
    assert low == high == pytest.approx(roc_auc_score(labels, scores), rel=1e-12)


@pytest.mark.parametrize("shape", ["overconfident", "sorted", "weighted"])
def test_accuracy_over_merged_workers(shape):
    labels, scores = binormal(500_000)
    weights = [np.random.default_rng(1).lognormal(0, 2, len(labels))] if shape == "weighted" else []
    if shape == "overconfident":
        scores = (1 / (1 + np.exp(-20 * scores))).astype(np.float32).astype(np.float64)
    if shape == "sorted":
        labels, scores = labels[scores.argsort()], np.sort(scores)
    shards = zip(*(np.array_split(column, 4) for column in (labels, scores, *weights)), strict=True)
    sketched = sum(feed(report(ag.Sketch()), *shard) for shard in shards)
    exact = feed(report(), labels, scores, *weights).compute()
    assert_bounds_hold(sketched, exact)
    assert sketched.compute()["auc"] == pytest.approx(exact["auc"], abs=2e-6)
    assert sketched.compute()["ap"] == pytest.approx(exact["ap"], abs=2e-5)
    for name in "auc", "ap":
        low, high = sketched.bounds()[name]
        assert 0 < high - low <= 2e-3


def test_a_detection_rate_is_exact_while_its_cut_lies_in_the_tail():
    labels, scores = binormal(400_000)
    shards = zip(np.array_split(labels, 2), np.array_split(scores, 2), strict=True)
    sketched = sum(feed(ag.DetectionRateAtK(k=20, buffer=ag.Sketch()), *shard) for shard in shards)
    cut = np.sort(scores[~labels])[-20]
    exact = (scores[labels] > cut).mean()
    assert sketched.bounds() == (exact, exact)
    assert sketched.compute() == exact


def test_memory_is_taken_as_needed_and_stays_under_the_limit():
    scores, limit = np.random.default_rng(0).normal(size=30_000), 1 << 15
    ag.Sketch(limit).store(1).add(Run(scores))  # NumPy's own first allocations
    tracemalloc.start()
    try:
        store, held = ag.Sketch(limit).store(1), np.zeros(1000, np.int32)
        for step, piece in enumerate(scores.reshape(1000, -1)):
            store.add(Run(piece.copy()))
            held[step] = tracemalloc.get_traced_memory()[0] - held.nbytes
    finally:
        tracemalloc.stop()
    assert held[0] < limit / 8
    assert limit / 2 < held.max() < limit * 1.25  # with Python's own objects and free lists


def test_classes_share_the_bytes():
    rng = np.random.default_rng(0)
    labels, scores = rng.integers(5, size=20_000), rng.dirichlet(np.ones(5), 20_000)
    sketched = feed(ag.AUC(buffer=ag.Sketch(1 << 16)), labels, scores)
    low, high = sketched.bounds()
    assert low < roc_auc_score(labels, scores, multi_class="ovr") < high
    assert len(sketched.to_bytes()) < 1 << 16


def test_without_a_size_it_grows_with_the_classes():
    rng, classes = np.random.default_rng(0), 150
    labels = rng.integers(classes, size=12_000)
    scores = np.exp(rng.normal(size=(12_000, classes)) + 2.5 * np.eye(classes)[labels])
    scores /= scores.sum(axis=1, keepdims=True)
    sketched, exact = (
        feed(ag.AveragePrecision(average=None, buffer=each), labels, scores, size=4000)
        for each in (ag.Sketch(), None)
    )
    assert sketched.compute() == pytest.approx(exact.compute(), abs=1e-3)
    assert sketched.bounds() != exact.bounds()


def test_too_many_classes_for_the_bytes_are_refused():
    auc = ag.AUC(buffer=ag.Sketch(1000))
    with pytest.raises(ValueError, match="too little for 5 classes"):
        auc.update(np.arange(5), np.eye(5))
    assert auc.rows == 0


def test_a_saved_sketch_goes_on_as_the_original():
    labels, scores = binormal(6000)
    original = feed(report(ag.Sketch(8000)), labels[:3050], scores[:3050], size=500)
    loaded = ag.from_bytes(original.to_bytes())
    for each in original, loaded:
        feed(each, labels[3050:], scores[3050:], size=500)
    assert loaded.bounds() == original.bounds()


@pytest.mark.parametrize(
    "damage",
    [
        lambda saved: {"scores": saved["scores"][::-1]},
        lambda saved: {"at": -saved["at"]},
        lambda saved: {"up": saved["up"][1:]},
        lambda saved: {"up": saved["up"] * 2},
        lambda saved: {"between": saved["between"] * 2},
        lambda saved: {"down": saved["down"] + np.inf},
        lambda saved: {"rows": Run(np.zeros(1000)).dump()},
    ],
)
def test_a_damaged_dump_is_refused(damage):
    store = ag.Sketch(2000).store(1)
    store.add(Run(np.arange(1000.0)))
    with pytest.raises(ValueError, match="damaged"):
        ag.Sketch(2000).store(1).restore(DumpReader(store.dump() | damage(store.dump())))


@pytest.mark.parametrize(("max_bytes", "error"), [(255, ValueError), (1e6, TypeError), ("1MB", TypeError)])
def test_a_bad_size_is_refused(max_bytes, error):
    with pytest.raises(error, match="max_bytes"):
        ag.Sketch(max_bytes)


def test_bounds_of_the_other_buffers():
    exact = feed(report(), *binormal(100))
    assert exact.bounds() == {name: (value, value) for name, value in exact.compute().items()}
    with pytest.raises(TypeError, match="no certain bounds"):
        feed(ag.AveragePrecision(buffer=ag.Reservoir(10)), *binormal(100)).bounds()

"""A reservoir is a fair sample of the union, and exact at the top."""

import math

import numpy as np
import pytest
from sharding import sharded, value
from sklearn import metrics

import aggregators as ag
from aggregators.testing import assert_same, check_aggregator, sample_batch


def test_it_is_exact_until_it_fills():
    batch = sample_batch("binary")
    sampled = ag.report("anomaly", buffer=ag.Reservoir(200))
    check_aggregator(sampled, batch)
    assert_same(sharded(sampled, **batch).compute(), value(ag.report("anomaly"), batch))


@pytest.mark.parametrize("weighted", [False, True])
def test_unequal_shards_merge_without_bias(weighted):
    random = np.random.default_rng(0)
    truth = random.integers(0, 2, 6000)
    scores = random.normal(truth * np.where(np.arange(6000) < 600, -2, 1))  # the small shards disagree
    weights = np.exp(scores * truth) if weighted else np.ones(6000)
    estimates = []
    for seed in range(40):
        workers = [ag.AUC(buffer=ag.Reservoir(100, seed)) for _ in range(3)]
        for worker, rows in zip(workers, np.split(np.arange(6000), [100, 600]), strict=True):
            worker.update(truth[rows], scores[rows], weights[rows])
        estimates.append(sum(workers).compute())
    exact = metrics.roc_auc_score(truth, scores, sample_weight=weights)
    assert abs(np.mean(estimates) - exact) < 3 * np.std(estimates) / math.sqrt(40) < 0.02


def test_copies_of_a_seeded_template_draw_independently_and_repeatably():
    def run():
        template = ag.ROCCurve(buffer=ag.Reservoir(50, seed=1), drop_intermediate=False)
        workers = [template.copy() for _ in range(25)]
        for number, worker in enumerate(workers):
            worker.update(np.zeros(1000), np.arange(1000) + number / 100)
        return sum(workers).compute()[2]

    sampled_rows = run()[51:].astype(int)
    assert len(set(sampled_rows)) > 40  # the same draws everywhere would keep two rows of each worker
    assert_same(run(), run(), 0)


def test_rare_positives_keep_their_precision_and_detection_rates():
    random = np.random.default_rng(0)
    truth = random.random(300_000) < 0.002
    scores = random.normal(truth * 3.5)

    def members(buffer):
        report = ag.report("anomaly", p=0.001, buffer=buffer)
        return ag.Collection({"ap": ag.AveragePrecision(buffer=buffer), "report": report})

    exact, sampled = (
        sharded(members(b), y_true=truth, y_pred=scores).compute() for b in (None, ag.Reservoir(1000, 0))
    )
    assert sampled.pop("ap") == pytest.approx(exact["ap"], abs=0.01)
    assert sampled["report"].pop("auc") == pytest.approx(exact["report"].pop("auc"), abs=0.005)
    assert_same(sampled["report"], exact["report"])


def test_a_cut_between_the_tail_and_the_sample_is_nan():
    batch = {"y_true": np.arange(100_000) % 100 == 0, "y_pred": np.random.default_rng(0).random(100_000)}
    rates = [value(ag.DetectionRateAtK(k, buffer=ag.Reservoir(500, 0)), batch) for k in (600, 50_000)]
    assert rates == pytest.approx([math.nan, 0.5], abs=0.08, nan_ok=True)


def test_it_has_no_certain_bounds():
    with pytest.raises(TypeError, match="Sketch"):
        ag.AUC(buffer=ag.Reservoir(10)).bounds()

"""Seeded simulations: 95% intervals hold the truth 93-97% of the time, and 3-7% of tests are false alarms."""

import math
from functools import partial
from statistics import NormalDist

import numpy as np
import pytest

import aggregators as ag
from benchmarks import alerts
from benchmarks.coverage import POPULATIONS, binary, coverage, false_alarms, regression, value_of, watched

TRIALS = 2000  # a share near 95% then has a standard error of half a point


def assert_rates(outcomes, low, high):
    # A trial without an answer makes its rate NaN, which fails.
    rates = {name: float(each.mean()) for name, each in outcomes.items()}
    print(rates)
    assert all(low <= rate <= high for rate in rates.values()), rates


@pytest.mark.parametrize("data", [name for name, population in POPULATIONS.items() if population.closed])
def test_closed_forms_cover(data):
    assert_rates(coverage(POPULATIONS[data], 200, TRIALS, bootstrap=False), 0.93, 0.97)


@pytest.mark.parametrize("data", POPULATIONS)
def test_bootstrap_covers(data):
    assert_rates(coverage(POPULATIONS[data], 200, TRIALS, bootstrap=True), 0.93, 0.97)


@pytest.mark.parametrize("data", POPULATIONS)
def test_compare_raises_few_false_alarms(data):
    assert_rates(false_alarms(POPULATIONS[data], 200, TRIALS // 2), 0.03, 0.07)


def test_a_full_reservoir_covers():
    random, truth, held = np.random.default_rng(1), NormalDist().cdf(1.5 / math.sqrt(2)), []
    for _ in range(TRIALS):
        auc = ag.AUC(buffer=ag.Reservoir(200, seed=0))
        auc.update(binary(random, 10_000, prevalence=0.5))
        low, high = auc.interval()
        held.append(low <= truth <= high)
    assert 0.93 <= np.mean(held) <= 0.97


@pytest.mark.parametrize(
    ("metric", "draw", "rows"),
    [
        (ag.Accuracy(threshold=0.5), partial(binary, prevalence=0.5), 10),
        (ag.Accuracy(threshold=0.5), partial(binary, prevalence=0.01), 20),
        (ag.LogLoss(), partial(binary, prevalence=0.01), 20),
    ],
    ids=["balanced", "rare errors", "rare losses"],
)
def test_a_sequential_interval_may_be_read_500_times(metric, draw, rows):
    found = watched(metric, draw, value_of(metric, draw), rows, runs=400)
    assert found["sequential"] <= 0.05 < 0.3 < found["ordinary"]
    assert found["given"] > 0.6
    assert found["width"] < 2


def test_a_sequential_comparison_may_be_read_again_and_again():
    duel = ag.Compare(ag.MAE(), "y_pred", "rival", replicates=50)
    found = watched(duel, regression, 0, rows=10, runs=100, looks=40)
    assert found["sequential"] <= 0.05 < 0.15 < found["ordinary"]
    assert found["given"] > 0.6


def test_steady_hours_raise_no_alarm_and_a_broken_day_comes_first():
    metrics = alerts.METRICS["Six metrics"]
    for run in alerts.steady_runs(2):
        assert not alerts.by_diff(metrics, alerts.HOUR, *run)
    for run in alerts.broken_runs(3):
        found = alerts.by_diff(metrics, alerts.DAY, *run)
        assert set(found) == {(alerts.BROKEN_GROUP, alerts.BROKEN_DAY * alerts.DAY)}

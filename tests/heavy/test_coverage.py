"""Seeded simulations: 95% intervals hold the truth 93-97% of the time, and 3-7% of tests are false alarms."""

import math
from statistics import NormalDist

import numpy as np
import pytest

import aggregators as ag
from benchmarks.coverage import POPULATIONS, binary, coverage, false_alarms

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

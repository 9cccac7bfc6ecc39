"""Intervals that may be watched, and intervals that are withheld because they would not hold."""

from dataclasses import dataclass

import numpy as np
import pytest
from scipy import integrate, stats

import aggregators as ag
from aggregators.states.sums import Sums
from aggregators.stats.levels import Level


def fed(template, *columns, **keywords):
    aggregator = template.fresh()
    aggregator.update(*columns, **keywords)
    return aggregator


def calibrated(rows, seed=0, shift=0):
    random = np.random.default_rng(seed)
    chances = 1 / (1 + np.exp(shift - 1.5 * random.normal(size=rows)))
    return random.random(rows) < chances, chances


@pytest.mark.parametrize("draws", [50, 500, 10**6])
def test_the_sequence_ends_where_the_mixture_of_likelihood_ratios_reaches_one_over_alpha(draws):
    level, deviation = Level(0.9, sequential=True), np.sqrt(8 / 500)
    normal = float(level.reach(draws, draws))

    def ratio(drift):  # in standard errors
        return np.exp(drift * normal - drift**2 / 2) * stats.norm.pdf(drift, scale=deviation * np.sqrt(draws))

    assert integrate.quad(ratio, -15, 20)[0] == pytest.approx(10)
    assert level.p_value(np.array(normal), draws, draws) == pytest.approx(0.1)


@pytest.mark.parametrize(
    "metric",
    [ag.AUC(), ag.Recall(threshold=0.5), ag.LogLoss(), ag.Bias(), ag.Bootstrap(ag.F1(threshold=0.5), seed=0)],
    ids=repr,
)
def test_a_sequential_interval_is_wider_and_waits_for_events(metric):
    full = fed(metric, *calibrated(3000))
    (low, high), (least, most) = full.interval(), full.interval(sequential=True)
    assert least < low < high < most
    assert 1.4 < (most - least) / (high - low) < 2
    table = full.table(0.95, sequential=True)
    assert (*table["value_low"], *table["value_high"]) == (least, most)
    early = fed(metric, *calibrated(28))
    assert np.isfinite(early.interval()).all()
    assert np.isnan(early.interval(sequential=True)).all()


@pytest.mark.parametrize(
    "metric", [ag.AUC(), ag.Accuracy(threshold=0.5), ag.LogLoss(), ag.BrierScore()], ids=repr
)
def test_many_rows_with_few_positives_are_few_events(metric):
    rows = calibrated(3000, shift=7)
    assert 3 < rows[0].sum() < 15
    for each in metric, ag.Bootstrap(metric, 50, 0):
        assert np.isnan(fed(each, *rows).interval(sequential=True)).all()


def test_a_sequential_comparison_agrees_with_its_p_value_and_merges_with_a_plain_one():
    labels, chances = calibrated(2000)
    noise = np.random.default_rng(1).normal(size=2000)
    plain, watched = (ag.Compare(ag.MAE(), "a", "b", sequential=each) for each in (False, True))
    verdicts = set()
    for blur in 0.02, 0.2, 0.3, 0.6:
        once = fed(plain, labels, a=chances + blur * noise, b=chances)
        ordinary, result = once.compute(), (watched + once).compute()
        assert result["low"] < ordinary["low"] < ordinary["high"] < result["high"]
        assert (result["p_value"] < 0.05) == (result["low"] > 0)
        assert (result["low"], result["high"]) == once.interval(sequential=True)["difference"]
        verdicts.add(result["low"] > 0)
    assert verdicts == {False, True}


@pytest.mark.parametrize(
    "metric", [ag.KS(), ag.CalibrationError(), ag.NMI(), ag.AdjustedRandIndex()], ids=repr
)
def test_a_value_that_is_only_noise_has_no_interval_and_a_real_one_has(metric):
    labels, chances = calibrated(20_000)
    unrelated = chances[::-1]
    if isinstance(metric, ag.CalibrationError):
        noise, real = chances, unrelated
    else:
        noise, real = (each if isinstance(metric, ag.KS) else each > 0.5 for each in (unrelated, chances))
    runs = np.arange(20_000) % 20
    found = fed(ag.GroupBy(ag.Bootstrap(metric, 50, 0), "run"), labels, noise, run=runs).interval()
    assert np.isnan(list(found.values())).all()
    duel = fed(ag.Compare(metric, "a", "b", replicates=50), labels, a=noise, b=np.roll(noise, 0)).compute()
    assert np.isnan([duel["low"], duel["p_value"]]).all()
    bootstrap = fed(ag.Bootstrap(metric, 50, 0), labels[:4000], real[:4000])
    low, high = bootstrap.interval()
    assert low < fed(metric, labels, real).compute() < high


@pytest.mark.parametrize(
    ("metric", "rows"),
    [
        (ag.LogLoss(), (np.zeros(100), np.linspace(0.001, 0.02, 100))),
        (ag.Bootstrap(ag.LogLoss()), (np.zeros(100), np.linspace(0.001, 0.02, 100))),
        (ag.MSE(), calibrated(10)),
        (ag.Bootstrap(ag.ThresholdAtK(1), seed=0), calibrated(500)),
        (ag.Bootstrap(ag.ErrorQuantile(0.999), seed=0), calibrated(500)),
        (ag.Bootstrap(ag.DetectionRateAtFPR(0.01), seed=0), calibrated(100)),
    ],
    ids=lambda each: repr(each) if isinstance(each, ag.Aggregator) else "",
)
def test_a_value_that_rests_on_a_row_or_two_has_no_interval(metric, rows):
    assert np.isnan(fed(metric, *rows).interval()).all()


def test_a_state_that_does_not_say_it_resamples_gets_no_interval():
    @dataclass(eq=False)
    class Undeclared(Sums):
        resamples = False

    class Mine(ag.MAE):
        def _states(self, on):
            return (Undeclared(self._values(on), on.weights),)

    found = fed(ag.Bootstrap(ag.Collection({"mine": Mine(), "mae": ag.MAE()})), *calibrated(200)).interval()
    assert np.isnan(found["mine"]).all()
    assert np.isfinite(found["mae"]).all()


def test_a_saved_bootstrap_opens_whatever_the_order_of_its_members():
    members = {"a": ag.AUC(), "b": ag.LogLoss(), "c": ag.MedianAE(), "d": ag.MAE()}
    saved = fed(ag.Bootstrap(ag.Collection(members), 20, 0), *calibrated(300))
    renamed = ag.Bootstrap(ag.Collection(dict(zip("dcba", members.values(), strict=True))), 20, 0)
    renamed._restore(saved._dump())
    assert list(renamed.interval().values()) == list(saved.interval().values())

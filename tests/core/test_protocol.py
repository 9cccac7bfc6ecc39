"""A user's own state gets what it declares, and the checker catches a wrong declaration."""

import math
from dataclasses import dataclass

import numpy as np
import pytest

import aggregators as ag
from aggregators import extend
from aggregators.testing import check_aggregator, sample_batch

BATCH = sample_batch("regression") | {"y_pred": np.random.default_rng(0).random(200)}


@dataclass(eq=False)
class Top(extend.Plain):
    """The `k` highest values, a row of weight 2 counting twice."""

    values: int
    weights: int
    k: int

    def __post_init__(self):
        self.kept = {}

    def keep(self, slot, values):
        self.kept[slot] = np.sort(np.append(self.kept.get(slot, []), values))[-self.k :]

    def add(self, rows):
        rows, weights = rows.weighted(self.weights)
        slots = np.zeros(rows.size, int) if rows.slots is None else rows.slots
        times = np.ones(rows.size, int) if weights is None else np.ceil(weights).astype(int)
        for slot in set(slots.tolist()):
            self.keep(slot, rows[self.values][slots == slot].repeat(times[slots == slot]))

    def merge(self, other, moves):
        times = np.ones(len(moves.source)) if moves.factor is None else np.ceil(moves.factor)
        for source, target, count in zip(moves.source.tolist(), moves.target.tolist(), times, strict=True):
            self.keep(target, np.repeat(other.kept.get(source, []), int(count)))

    def dump(self):
        return {"kept": self.kept}

    def restore(self, saved):
        self.kept = dict(saved.value("kept", dict))


def top_mean(k=3, **declared):
    state = dataclass(eq=False)(type("Top", (Top,), declared))

    class TopMean(extend.Metric):
        def _states(self, on):
            return (state(on.read("y_pred", extend.FINITE), on.weights, k),)

        def _formula(self, top):
            kept = (top.kept.get(slot, ()) for slot in range(top.slots))
            return [float(np.mean(values)) if len(values) else math.nan for values in kept]

    return TopMean()


def test_a_state_that_declares_nothing_works_wherever_that_is_safe():
    check_aggregator(metric := top_mean(), BATCH)
    assert ag.Rolling(metric, 2).evaluate(y_pred=[9, 1, 2]) == 1.5
    assert ag.Windowed(metric, 10).evaluate(y_pred=[1, 3], time=[0, 10]) == {0: 1, 10: 3}
    with pytest.raises(ValueError, match="fade"):
        ag.Decayed(metric, "1m")
    resampled = ag.Bootstrap(metric)
    resampled.update(BATCH)
    assert np.isnan(resampled.interval()).all()


def test_a_true_declaration_passes():
    check_aggregator(top_mean(fixed_size=True), BATCH)
    check_aggregator(top_mean(k=2000, fixed_size=True), BATCH)


@pytest.mark.parametrize("ability", ["fades", "resamples"])
def test_a_state_that_never_forgets_is_caught(ability):
    with pytest.raises(AssertionError, match=f"declares `{ability}` must let a row count for less"):
        check_aggregator(top_mean(**{ability: True}), BATCH)


def test_a_state_that_keeps_growing_is_caught():
    with pytest.raises(AssertionError, match="declares `fixed_size`"):
        check_aggregator(top_mean(k=10**9, fixed_size=True), BATCH)


def test_a_state_that_ignores_slots_is_caught():
    def add(self, rows):
        Top.add(self, rows.in_slots(None))

    with pytest.raises(AssertionError, match="each slot must count its own rows"):
        check_aggregator(top_mean(add=add), BATCH)

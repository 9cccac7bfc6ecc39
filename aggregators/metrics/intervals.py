"""Closed-form confidence intervals. Each row is one draw, and its weight says only how much it counts."""

from __future__ import annotations

import math

import numpy as np

from aggregators.common import Array
from aggregators.results import UNKNOWN
from aggregators.states import runs
from aggregators.states.grouping import dot
from aggregators.states.runs import Ladder, Run
from aggregators.states.sums import Sums


def normal_quantile(level: float) -> float:
    """How many standard errors either side make a two-sided interval."""
    from statistics import NormalDist

    return NormalDist().inv_cdf(0.5 + level / 2)


def mean(level: float, sums: Sums) -> tuple[Array, Array]:
    """The mean, give or take its standard error. NaN for one row, or for values that never vary."""
    weight, total, squares, cross, second = sums.sums
    centre, draws = total / weight, weight * weight / squares
    scatter = second - 2 * centre * cross + centre * centre * squares
    measurable = (scatter > 1e-13 * second) & (draws > 1 + 1e-9)
    margin = (
        normal_quantile(level) * np.sqrt(np.where(measurable, scatter * draws / (draws - 1), np.nan)) / weight
    )
    return centre - margin, centre + margin


def share(
    level: float, weight: Array, hits: Array, squares: Array, hit_squares: Array
) -> tuple[Array, Array]:
    """Wilson's interval, with as many draws as unweighted rows would need for the same variance."""
    rate = hits / weight
    spread = hit_squares * (1 - rate) ** 2 + (squares - hit_squares) * rate**2
    draws = weight * weight * np.where((rate > 0) & (rate < 1), rate * (1 - rate) / spread, 1 / squares)
    pull = normal_quantile(level) ** 2 / draws
    margin = np.sqrt(pull * rate * (1 - rate) + pull * pull / 4)
    low, high = (np.clip((rate + pull / 2 + side * margin) / (1 + pull), 0, 1) for side in (-1, 1))
    return np.minimum(low, rate), np.maximum(high, rate)


def _placement_variance(run: Run, others: Run, mean_placement: float) -> float:
    """One class's part of the variance of AUC, from the share of the other class above each row."""
    ladder, scale, scatter, squares = Ladder(others), 0.5 / others.total, 0.0, 0.0
    for block in runs.blocks(run):
        above, at_or_above = ladder.above(block.scores)
        scatter += dot(((above + at_or_above) * scale - mean_placement) ** 2, block.each_square())
        squares += block.each_square().sum()
    spare = run.total * run.total - squares
    return scatter / spare if spare > 1e-9 * squares else math.nan


def auc(level: float, value: float, negatives: Run, positives: Run) -> tuple[float, float]:
    """DeLong's interval, on the logit scale."""
    if not 0 < value < 1:
        return UNKNOWN
    variance = _placement_variance(negatives, positives, value) + _placement_variance(
        positives, negatives, 1 - value
    )
    if not variance > 1e-28:
        return UNKNOWN
    odds = np.exp(normal_quantile(level) * math.sqrt(variance) / (value * (1 - value)))
    return float(value / (value + (1 - value) * odds)), float(value / (value + (1 - value) / odds))

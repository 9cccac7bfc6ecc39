"""Closed-form confidence intervals. Each row is one draw, and its weight says only how much it counts."""

from __future__ import annotations

import math

import numpy as np

from aggregators._util.arrays import Array, dot
from aggregators.states.scores import runs
from aggregators.states.scores.runs import CumulativeWeights, Run
from aggregators.states.sums import Sums

UNKNOWN = math.nan, math.nan  # an interval that cannot be given
_LEAST_FREEDOM = 0.5  # with less, nearly all the weight is on one draw
_LEAST_SQUARES = 1e-290  # smaller squares have lost digits to underflow


def normal_quantile(level: float) -> float:
    """How many standard errors either side make a two-sided interval."""
    from statistics import NormalDist

    return -NormalDist().inv_cdf((1 - float(level)) / 2)  # the upper tail could round to 1


def student_quantile(normal: Array | float, freedom: Array) -> Array:
    """The point of Student's t that is as far out as this one of the normal.

    An approximation. At the 95% level it is within 0.4% from 3 degrees of freedom, and too far out below.
    """
    shrunk = normal * (8 * freedom + 9) / (8 * freedom + 1)
    squared = (freedom + 1 / 12) * np.expm1(shrunk * shrunk / (freedom + 19 / 12))
    return np.where(freedom >= _LEAST_FREEDOM, np.sign(normal) * np.sqrt(squared), np.nan)


def normal_equivalent(student: Array, freedom: Array) -> Array:
    """The inverse of `student_quantile`, for points above 0."""
    shrunk = np.sqrt((freedom + 19 / 12) * np.log1p(student * student / (freedom + 1 / 12)))
    return np.where(freedom >= _LEAST_FREEDOM, shrunk * (8 * freedom + 1) / (8 * freedom + 9), np.nan)


def mean(level: float, sums: Sums) -> tuple[Array, Array]:
    """Student's interval. NaN for one row, or for values that vary by no more than rounding."""
    weight, total, squares, cross, second = sums.sums
    centre, draws = total / weight, weight * weight / squares
    scatter = second - 2 * centre * cross + centre * centre * squares
    # Rounding in the sums, and so in this difference of them, grows with the number of rows.
    measurable = (scatter > (1e-13 + 2e-16 * draws) * second) & (np.minimum(squares, second) > _LEAST_SQUARES)
    error = np.sqrt(np.where(measurable, scatter * draws / (draws - 1), np.nan)) / weight
    margin = student_quantile(normal_quantile(level), draws - 1) * error
    return centre - margin, centre + margin


def share(
    level: float, weight: Array, hits: Array, squares: Array, hit_squares: Array
) -> tuple[Array, Array]:
    """Wilson's interval, with as many draws as unweighted rows would need for the same variance."""
    rate, normal = np.clip(hits / weight, 0, 1), normal_quantile(level)
    typical = np.where(squares > _LEAST_SQUARES, squares / weight, np.nan)
    # Each side gets two imagined rows of typical weight, or a lone light miss would pass for certainty.
    of_hit, of_miss = (
        (own_squares / typical + 2 * typical) / (own / typical + 2)
        for own, own_squares in ((hits, hit_squares), (weight - hits, squares - hit_squares))
    )
    pull = normal * normal * ((1 - rate) * of_hit + rate * of_miss) / weight
    margin = np.sqrt(pull * rate * (1 - rate) + pull * pull / 4)
    low, high = (np.clip((rate + pull / 2 + side * margin) / (1 + pull), 0, 1) for side in (-1, 1))
    return np.minimum(low, rate), np.maximum(high, rate)


def _placement_variance(run: Run, others: Run, mean_placement: float) -> tuple[float, float]:
    """One class's part of the variance of AUC, from the share of the other class above each row.

    Also returns the share of the class that one typical row has.
    """
    ladder, scale, scatter, squares = CumulativeWeights(others), 0.5 / others.total, 0.0, 0.0
    for block in runs.blocks(run):
        above, at_or_above = ladder.above(block.scores)
        scatter += dot(((above + at_or_above) * scale - mean_placement) ** 2, block.each_square())
        squares += block.each_square().sum()
    spare = run.total * run.total - squares
    if not (math.inf > spare > 1e-9 * squares and squares > _LEAST_SQUARES):
        return math.nan, math.nan
    return scatter / spare, squares / (spare + squares)


def auc(level: float, value: float, negatives: Run, positives: Run) -> tuple[float, float]:
    """DeLong's interval, on the logit scale. NaN if the classes are apart, but for rows of slight weight."""
    if not 0 < value < 1:
        return UNKNOWN
    of_negatives, one_negative = _placement_variance(negatives, positives, value)
    of_positives, one_positive = _placement_variance(positives, negatives, 1 - value)
    variance = of_negatives + of_positives
    if not (variance > 1e-28 and min(value, 1 - value) > one_negative * one_positive / 4):
        return UNKNOWN
    odds = np.exp(normal_quantile(level) * math.sqrt(variance) / (value * (1 - value)))
    return float(value / (value + (1 - value) * odds)), float(value / (value + (1 - value) / odds))

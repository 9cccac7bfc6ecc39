"""Closed-form confidence intervals. Each row is one draw, and its weight says only how much it counts."""

from __future__ import annotations

import math

import numpy as np

from aggregators._util.arrays import Array
from aggregators.states.scores import runs
from aggregators.states.scores.by_class import Scores
from aggregators.states.scores.runs import CumulativeWeights, Run
from aggregators.states.sums import Sums
from aggregators.stats.levels import Level, student_quantile

UNKNOWN = math.nan, math.nan  # an interval that cannot be given
_FEW_OF_A_CLASS = 20  # with fewer rows, AUC's variance is itself too unsure for the normal's quantiles
_LEAST_SQUARES = 1e-290  # smaller squares have lost digits to underflow


def mean_variance(sums: Sums) -> tuple[Array, Array]:
    """The variance of each mean, and how many equal draws its weights amount to.

    The variance is 0 for values that vary by no more than rounding, and NaN if squares have underflowed.
    """
    weight, total, squares, cross, second = sums.sums
    centre, draws = total / weight, weight * weight / squares
    scatter = second - 2 * centre * cross + centre * centre * squares
    # Rounding in the sums, and so in this difference of them, grows with the number of rows.
    varies = (scatter > (1e-13 + 2e-16 * draws) * second) & (second > _LEAST_SQUARES)
    return np.where(squares > _LEAST_SQUARES, varies * scatter / weight / weight, np.nan), draws


def mean(level: Level, sums: Sums, signed: bool = False) -> tuple[Array, Array]:
    """Student's interval. NaN for one row, or for values that vary by no more than rounding.

    Unless the values are `signed`, a mean within a few standard errors of 0 rests on a few large ones.
    """
    (variance, draws), centre = mean_variance(sums), sums.mean
    events = draws if signed else 1 / (1 / draws + variance / (centre * centre))
    error = np.sqrt(np.where(variance > 0, variance * draws / (draws - 1), np.nan))
    margin = student_quantile(level.reach(draws, events), draws - 1) * error
    return centre - margin, centre + margin


def row_draws(sums: Sums) -> Array:
    """For each slot, how many equal rows its weights amount to."""
    weight, _, squares = sums.sums[:3].sum(axis=2)
    count: Array = weight * weight / squares / (1 if sums.by is not None else sums.width)
    return count


def mistakes(sums: Sums, loss: float) -> Array:
    """For each slot, how many confident mistakes, each of this `loss`, its total loss amounts to.

    Until a few rare positives have come, a loss of probabilities looks small and steady, and is neither.
    """
    count: Array = row_draws(sums) * sums.mean[:, 0] / loss
    return count


def class_draws(scores: Scores) -> Array:
    """How many equal rows the negatives, and the positives, of each slot amount to: shape (2, slots)."""
    each = [run.draws for cell in scores.read() for run in cell.runs()]
    counts: Array = np.reshape(each, (-1, scores.width, 2)).sum(axis=1).T
    return counts


def share(
    level: Level, weight: Array, hits: Array, squares: Array, hit_squares: Array
) -> tuple[Array, Array]:
    """Wilson's interval, with as many draws as unweighted rows would need for the same variance."""
    rate, typical = np.clip(hits / weight, 0, 1), np.where(squares > _LEAST_SQUARES, squares / weight, np.nan)
    # Each side gets two imagined rows of typical weight, or a lone light miss would pass for certainty.
    of_hit, of_miss = (
        (own_squares / typical + 2 * typical) / (own / typical + 2)
        for own, own_squares in ((hits, hit_squares), (weight - hits, squares - hit_squares))
    )
    normal = level.reach(weight / typical, np.minimum(hits / of_hit, (weight - hits) / of_miss))
    pull = normal * normal * ((1 - rate) * of_hit + rate * of_miss) / weight
    margin = np.sqrt(pull * rate * (1 - rate) + pull * pull / 4)
    low, high = (np.clip((rate + pull / 2 + side * margin) / (1 + pull), 0, 1) for side in (-1, 1))
    return np.minimum(low, rate), np.maximum(high, rate)


def placement_scatter(run: Run, others: Run, mean_placement: float) -> float:
    """How much the share of the other class above a row varies: its squares, summed with squared weights."""
    cumulative, scale, scatter = CumulativeWeights(others), 0.5 / others.total, 0.0
    for block in runs.blocks(run):
        above, at_or_above = cumulative.above(block.scores)
        scatter += block.sum_by_squares(((above + at_or_above) * scale - mean_placement) ** 2)
    return scatter


def _placement_variance(run: Run, others: Run, mean_placement: float) -> tuple[float, float]:
    """One class's part of the variance of AUC, and the share of the class that one typical row has."""
    squares = run.total_squares
    spare = run.total * run.total - squares
    if not (math.inf > spare > 1e-9 * squares and squares > _LEAST_SQUARES):
        return math.nan, math.nan
    return placement_scatter(run, others, mean_placement) / spare, squares / (spare + squares)


def auc(level: Level, value: float, negatives: Run, positives: Run) -> tuple[float, float]:
    """DeLong's interval, on the logit scale. NaN if the classes are apart, but for rows of slight weight."""
    if not 0 < value < 1:
        return UNKNOWN
    of_negatives, one_negative = _placement_variance(negatives, positives, value)
    of_positives, one_positive = _placement_variance(positives, negatives, 1 - value)
    variance, nearer_end = of_negatives + of_positives, min(value, 1 - value)
    if not (variance > 1e-28 and nearer_end > one_negative * one_positive / 4):
        return UNKNOWN
    draws = 1 / max(one_negative, one_positive)
    reach = level.reach(draws, min(draws, nearer_end * nearer_end / variance))
    if draws < _FEW_OF_A_CLASS:
        reach = student_quantile(reach, np.array(draws - 1))
    odds = np.exp(reach * math.sqrt(variance) / (value * (1 - value)))
    return float(value / (value + (1 - value) * odds)), float(value / (value + (1 - value) / odds))

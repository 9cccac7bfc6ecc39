"""Certain bounds on score metrics, from the envelopes of the two classes' scores."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from aggregators._util.arrays import Array, dot
from aggregators.metrics.scores import cuts
from aggregators.states.scores.by_class import ClassScores
from aggregators.states.scores.runs import CumulativeWeights, Run, running_total

Envelope = tuple[Run, Run]

_ROUNDING = 1e-12


def monotone(formula: Callable[[Run, Run], float], scores: ClassScores) -> tuple[float, float]:
    """Bounds on a share that never falls when a positive rises or a negative falls."""
    value = formula(*scores.runs())
    (negatives_low, negatives_high), (positives_low, positives_high) = _envelopes(scores)
    return around(value, formula(negatives_high, positives_low), formula(negatives_low, positives_high))


def average_precision(scores: ClassScores) -> tuple[float, float]:
    """Bounds on average precision, which is not monotone: a positive that rises out of a tie may lower it.

    Going down the positives' weight, the score at any depth lies between the two envelopes' scores at that
    depth. So the true and false positives at or above it, and hence its precision, have bounds too.
    """
    value = scores.shared(cuts.precision_areas)[1]
    (negatives_low, negatives_high), (positives_low, positives_high) = _envelopes(scores)
    if math.isnan(value) or (negatives_low is negatives_high and positives_low is positives_high):
        return value, value
    depths, lowest, highest = _slices(positives_low, positives_high)
    shares = (depths[:-1] - depths[1:]) / depths[0]

    most_false, fewest_true = _at_or_above(negatives_high, lowest), _at_or_above(positives_low, highest)
    # The positives above a depth count too. Precision is concave in them, so a trapezoid lies below it.
    ends = (_precision(np.maximum(depth, fewest_true), most_false) for depth in (depths[:-1], depths[1:]))
    low = sum(dot(shares, end) for end in ends) / 2
    high = dot(shares, _precision(_at_or_above(positives_high, lowest), _at_or_above(negatives_low, highest)))
    return around(value, low, high)


def _envelopes(scores: ClassScores) -> tuple[Envelope, Envelope]:
    return scores.negatives.envelope(), scores.positives.envelope()


def _slices(low: Run, high: Run) -> tuple[Array, Array, Array]:
    """Cut the weight wherever either envelope's score changes.

    Returns the weight above each cut, from the bottom up, and both envelopes' scores between the cuts.
    """
    low_depths, high_depths = (running_total(run.each_weight()[::-1]) for run in (low, high))
    depths = np.sort(np.concatenate([low_depths, high_depths[1:]]), kind="stable")[::-1]
    lowest, highest = (
        run.scores.take(run.size - above.searchsorted(depths[1:], "right"), mode="clip")
        for run, above in ((low, low_depths), (high, high_depths))
    )
    return depths, lowest, highest


def _at_or_above(run: Run, scores: Array) -> Array:
    return CumulativeWeights(run).above(scores)[1]


def _precision(true: Array, false: Array) -> Array:
    precision: Array = np.divide(true, true + false, out=np.ones(len(true)), where=false > 0)
    return precision


def around(value: float, low: float, high: float) -> tuple[float, float]:
    """The ends, widened for rounding; or the value twice, if only rounding parts them."""
    if math.isnan(value) or high - low < _ROUNDING / 100:
        return value, value
    return max(0.0, min(low, value) - _ROUNDING), min(1.0, max(high, value) + _ROUNDING)

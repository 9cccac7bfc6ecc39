"""Intervals and tests from a matrix of bootstrap replicates, with a column for each value.

`draws` is how many independent rows or units stand behind each value. Replicates of few draws spread too
little, so the normal's quantiles give way to Student's.
"""

from __future__ import annotations

import math
from statistics import NormalDist

import numpy as np

from aggregators._util.arrays import Array
from aggregators.stats.levels import share_below, student_quantile

_LEAST_DEFINED = 0.9  # if more replicates are undefined, the value rests on a row or two
_ROUNDING = 1e-12
_MOST_BIAS, _LEAST_SIGNAL = 1, 7  # in standard errors
_LEAST_DRAWS = 80  # on fewer, a biased metric may be so inflated that resampling adds nothing
_PILED_UP = 0.12  # a share of the replicates; a sample's second highest row tops about a quarter of them
_NEGLIGIBLE = 0.1  # a share of the variance

_probit = np.vectorize(NormalDist().inv_cdf, otypes=[np.float64])


def value_range(known: Array, is_loss: Array) -> tuple[Array, Array]:
    """The least and the most that each column can be, as far as its `known` values show.

    Most metrics stop at 0, and scores also at 1. Where a value lies beyond those, there is no such limit.
    """
    least = np.where((known < 0).any(axis=0), -np.inf, 0)
    return least, np.where(is_loss | (known > 1).any(axis=0), np.inf, 1)


def _at_rank(ordered: Array, ranks: Array) -> Array:
    """Each column's value at a fractional position."""
    columns = np.arange(ordered.shape[1])
    below, above = (ordered[rounded(ranks).astype(np.intp), columns] for rounded in (np.floor, np.ceil))
    return np.where((below == above) | np.isinf(below), below, below + (above - below) * (ranks % 1))


def _quantile(ordered: Array, count: Array, normal: Array) -> Array:
    """The quantile as far out as `normal`. Past the last replicate, it goes on as a normal tail would."""
    last = count - 1
    within = _at_rank(ordered, np.clip(share_below(np.nan_to_num(normal)) * (count + 1) - 1, 0, last))
    beyond = np.abs(normal) / _probit(count / (count + 1)) - 1
    from_median = np.nan_to_num(within - _at_rank(ordered, last / 2))
    return np.asarray(within + np.where(beyond > 0, from_median * beyond, 0))


def percentiles(
    values: Array, replicates: Array, draws: Array, normal: Array | float, *, correct_bias: bool
) -> tuple[Array, Array]:
    """The bias-corrected percentile interval, as wide as `normal` standard errors, and holding the value."""
    ordered, defined = np.sort(replicates, axis=0), np.count_nonzero(replicates == replicates, axis=0)
    count, slack = np.maximum(defined, 2), _ROUNDING * np.abs(values)
    reach = student_quantile(normal, draws - 1) * np.sqrt(draws / (draws - 1))
    known = (defined >= _LEAST_DEFINED * len(replicates)) & np.isfinite(values) & np.isfinite(reach)
    bias = np.zeros(len(values))
    if correct_bias:
        lower, higher = (replicates < values - slack).sum(axis=0), (replicates > values + slack).sum(axis=0)
        bias = _probit(0.5 + (lower - higher) / (2 * count + 2))
        # Shrunk by its own noise, so that an unbiased metric is mostly left alone.
        bias *= np.fmax(0, 1 - math.pi / (count * bias * bias))
        known &= np.maximum(lower, higher) < max(len(replicates), 20)  # else all lie on one side
    low, high = (_quantile(ordered, count, 2 * bias + side * reach) for side in (-1, 1))
    known &= high - low > slack
    # Replicates that pile up on their highest or lowest value have run out of rows, as at a far quantile.
    for end in ordered[0], _at_rank(ordered, count - 1):
        piled_up = np.count_nonzero(replicates == end, axis=0) > max(_PILED_UP * len(replicates), 5)
        known &= ~piled_up | (end == 0) | (end == 1)
    return np.where(known, np.minimum(low, values), np.nan), np.where(known, np.maximum(high, values), np.nan)


def standard_error(replicates: Array, draws: Array, scale: Array) -> tuple[Array, Array]:
    """The standard error, and its degrees of freedom. A spread that is only rounding of `scale` is 0."""
    count = np.count_nonzero(replicates == replicates, axis=0)
    error = _mean_and_deviation(replicates)[1] * np.sqrt(draws / (draws - 1))
    error = np.where(error <= _ROUNDING * scale, 0, error)
    known = (count >= _LEAST_DEFINED * len(replicates)) & (draws > 1 + 1e-9)
    return np.where(known, error, np.nan), 1 / (1 / (draws - 1) + 1 / (count - 1))


def continuity_correction(terms: Array) -> Array:
    """The size of the steps in which each column's sum moves, as in McNemar's corrected test.

    It is the widest gap between negligible terms and all others: one row's worth for a difference of counts,
    and next to nothing where the terms come in all sizes. Undefined terms count as 0.
    """
    sizes = np.sort(np.abs(np.where(np.isfinite(terms), terms, 0)), axis=0)
    squares = np.square(sizes).cumsum(axis=0)
    negligible = squares[:-1] <= _NEGLIGIBLE * squares[-1]
    return np.asarray(np.diff(sizes, axis=0).max(axis=0, where=negligible, initial=0))


def around(values: Array, replicates: Array, draws: Array, normal: Array | float) -> tuple[Array, Array]:
    """The interval of `normal` standard errors on either side."""
    error, freedom = standard_error(replicates, draws, np.abs(values))
    margin = np.where(error > 0, student_quantile(normal, freedom) * error, np.nan)
    return values - margin, values + margin


def _mean_and_deviation(replicates: Array) -> tuple[Array, Array]:
    defined = ~np.isnan(replicates)
    count = defined.sum(axis=0)
    mean = replicates.sum(axis=0, where=defined) / count
    return mean, np.sqrt(np.square(replicates - mean).sum(axis=0, where=defined) / (count - 1))


def events(values: Array, replicates: Array, is_loss: Array) -> Array:
    """How many rare outcomes each value rests on, at most.

    A value that rests on k of them lies about √k standard errors from the nearer end of its range.
    """
    least, most = value_range(replicates, is_loss)
    distance: Array = np.minimum(values - least, most - values) / _mean_and_deviation(replicates)[1]
    return distance * distance


def uncorrected_bias(values: Array, replicates: Array, draws: Array) -> Array:
    """For a metric that noise alone lifts above 0: how far off it may be. The replicates show only a part.

    It is NaN where the value is so near 0, or so biased, that it may be mostly noise.
    """
    mean, deviation = _mean_and_deviation(replicates)
    bias = np.abs(mean - values)
    clear = (bias < _MOST_BIAS * deviation) & (values > _LEAST_SIGNAL * deviation) & (draws >= _LEAST_DRAWS)
    return np.where(clear, 2 * bias, np.nan)

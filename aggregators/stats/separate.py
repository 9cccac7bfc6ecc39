"""Tests of one metric on two separate sets of rows, which hold far into the tails and for a few rows."""

from __future__ import annotations

import numpy as np

from aggregators._util.arrays import Array
from aggregators.stats.estimates import Estimate
from aggregators.stats.levels import normal_quantile, share_below

_LEAST_FOR_NORMAL = 10  # with fewer draws on a side, the normal distribution is too coarse a guide


def compare(
    before: Estimate, after: Estimate, difference: Array, discount: Array, level: float
) -> tuple[Array, Array, Array, Array]:
    """Test each `difference` of a metric, of which `discount` does not count, such as a sketch's error.

    Returns the ends of its interval, its two-sided p-value, and its size in standard errors.

    The statistic is a self-normalised sum. Each side's rows are measured from the mean of both sides, and
    its spread is the greater of its own and that of both together. Its own spread grows with a rare, large
    loss as soon as that occurs, and the common spread stands in where a few rows happen to agree. So the
    tails are no thicker than the normal's, and n rows are never more than √n standard errors away.
    """
    draws = before.draws + after.draws
    gap, weight = after.value - before.value, after.draws / draws
    earlier = before.variance * before.draws + np.square(gap * weight)
    later = after.variance * after.draws + np.square(gap * (1 - weight))
    common = (1 - weight) * earlier + weight * later
    error = np.sqrt(np.maximum(earlier, common) / before.draws + np.maximum(later, common) / after.draws)

    # The harmonic mean is exact for a root, as of RMSE. A side without any loss may have no slope to measure.
    slope = 2 / (1 / before.slope + 1 / after.slope)
    slope = np.where(slope == 0, before.slope + after.slope, slope)
    # Where the tested quantity is only part of the metric, as R²'s loss is, both must have moved.
    moved = np.minimum(gap * np.sign(slope * difference), (np.abs(difference) - discount) / np.abs(slope))
    distance = np.where(moved <= 0, 0 * error, moved / error)
    is_normal = np.minimum(before.draws, after.draws) >= _LEAST_FOR_NORMAL - 1e-6
    normal = 2 * share_below(-distance * is_normal)

    # Chebyshev's and Hoeffding's bounds hold for any number of rows, so a few extreme rows can suffice.
    variance = common * draws / (draws - 1) * (1 / before.draws + 1 / after.draws)
    rate = _share_rate(before, moved * weight, common) + _share_rate(after, moved * (1 - weight), common)
    max_deviation = np.maximum(before.max_deviation, after.max_deviation)
    chebyshev = np.where((max_deviation >= 1) & (distance > 0) & (draws > 1), variance / np.square(moved), 1)
    rate = np.where((max_deviation == 1) & (distance > 0), rate, 0)
    p_value = np.minimum(normal, np.fmin(chebyshev, 2 * np.exp(-rate)))

    margin = normal_quantile(level) * error * np.abs(slope) + discount
    margin = np.where(p_value <= 1 - level, np.minimum(margin, np.abs(difference)), margin)
    margin = np.where(is_normal & (before.complete * after.complete > 0) & (error > 0), margin, np.nan)
    return difference - margin, difference + margin, p_value, np.fmax(distance, np.sqrt(2 * rate))


def _share_rate(side: Estimate, deviation: Array, spread: Array) -> Array:
    """Minus the log of Hoeffding's bound on such a deviation of a mean, of draws that stray by at most 1.

    The worst case is a draw with two outcomes and the same `spread`, so the bound is that of a binomial.
    """
    # One heavy row counts for more than 1 / count. It shows as more variance than a share would have.
    count = np.fmin(
        side.draws, np.where(side.variance > 0, side.value * (1 - side.value) / side.variance, np.nan)
    )
    usual, seen = spread / (spread + 1), np.minimum((spread + deviation) / (spread + 1), 1 - 1e-12)
    rate: Array = count * (seen * np.log(seen / usual) + (1 - seen) * (np.log1p(-seen) - np.log1p(-usual)))
    return rate


def rejected(p_values: Array, level: float) -> Array:
    """Holm's procedure: the chance that any true hypothesis is rejected is at most 1 - `level`."""
    order = p_values.argsort()
    passes = p_values[order] * np.arange(len(order), 0, -1) <= 1 - level
    found = np.empty(len(order), bool)
    found[order] = np.logical_and.accumulate(passes)
    return found

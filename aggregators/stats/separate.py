"""Tests of one metric on two separate sets of rows, which hold far into the tails and for a few rows."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from aggregators._util.arrays import Array
from aggregators.stats.estimates import Estimate
from aggregators.stats.levels import normal_quantile, share_below


class Verdict(NamedTuple):
    """For each difference: its interval, its two-sided p-value, and how many standard errors it is."""

    low: Array
    high: Array
    p_value: Array
    distance: Array


def compare(before: Estimate, after: Estimate, difference: Array, doubt: Array, level: float) -> Verdict:
    """Test each `difference` of a metric, of which up to `doubt` may be the error of a sketch.

    The statistic is a self-normalised sum. Each side's rows are measured from the mean of both sides, and
    its spread is the greater of its own and that of both together. One's own spread takes in a rare, large
    loss at the moment that it occurs, and the common spread stands in where a few rows happen to agree. So
    the tails are no thicker than the normal's, and n rows are never more than root n errors away.
    """
    gap, weight = after.value - before.value, after.count / (before.count + after.count)
    earlier = before.variance * before.count + np.square(gap * weight)
    later = after.variance * after.count + np.square(gap * (1 - weight))
    common = (1 - weight) * earlier + weight * later
    error = np.sqrt(np.maximum(earlier, common) / before.count + np.maximum(later, common) / after.count)

    slope = 2 / (1 / before.slope + 1 / after.slope)  # exact for a root, as of RMSE
    # Where the tested quantity is only part of the metric, as R²'s loss is, both must have moved.
    moved = np.minimum(gap * np.sign(slope * difference), (np.abs(difference) - doubt) / np.abs(slope))
    distance = np.where(moved <= 0, 0 * error, moved / error)
    # Few rows cannot be many errors away, however wild they are. Chebyshev's bound still applies to them.
    chebyshev = common * (1 / before.count + 1 / after.count) / np.square(moved)
    p_value = np.fmin(2 * share_below(-distance), np.where(distance > 0, chebyshev, np.nan))

    margin = normal_quantile(level) * error * np.abs(slope) + doubt
    margin = np.where((before.complete * after.complete > 0) & (error > 0), margin, np.nan)
    return Verdict(difference - margin, difference + margin, p_value, distance)


def rejected(p_values: Array, level: float) -> Array:
    """Holm's procedure: the chance that any true hypothesis is rejected is at most 1 - `level`."""
    order = p_values.argsort()
    passes = p_values[order] * np.arange(len(order), 0, -1) <= 1 - level
    found = np.empty(len(order), bool)
    found[order] = np.logical_and.accumulate(passes)
    return found

"""Which groups got worse over their windows."""

from __future__ import annotations

import numpy as np

from aggregators._util.arrays import Array


def worsening(badness: Array, rows: Array) -> float:
    """How clearly a series of windows, in order of time, ends worse than it began.

    It is the CUSUM statistic: the rise in the mean at the best point of change, over its standard error if
    every row varied alike. So a small group needs a larger rise than a large one.
    """
    known = np.isfinite(badness) & (rows > 0)
    if np.count_nonzero(known) < 2:
        return -np.inf
    rows_before, sum_before = rows[known].cumsum(), (badness[known] * rows[known]).cumsum()
    rows_after, sum_after = rows_before[-1] - rows_before[:-1], sum_before[-1] - sum_before[:-1]
    rise = sum_after / rows_after - sum_before[:-1] / rows_before[:-1]
    return float(np.max(rise / np.sqrt(1 / rows_after + 1 / rows_before[:-1])))

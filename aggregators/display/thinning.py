"""A few points that look like the whole of a long line."""

from __future__ import annotations

import numpy as np

from aggregators._util.arrays import Array
from aggregators._util.grouping import starts
from aggregators.states.scores.runs import CumulativeWeights, Run, running_total

STEPS = 250
# Even steps through a class's weight, and ever finer ones towards each end, which PR and DET curves magnify.
_TAIL = np.geomspace(1e-7, 0.05, 100)
_SHARES = np.concatenate([np.linspace(0, 1, STEPS + 1), _TAIL, 1 - _TAIL])


def _quantile_scores(run: Run) -> Array:
    if run.size <= len(_SHARES):
        return run.scores
    if run.weights is None:
        places = (_SHARES * run.size).astype(np.intp)
    else:
        below = running_total(run.weights)
        places = below.searchsorted(_SHARES * below[-1], "right") - 1
    return run.scores.take(places, mode="clip")


def operating_points(negatives: Run, positives: Run) -> tuple[Array, Array]:
    """The false and true positives as the threshold falls. Each point lies exactly on the full curve.

    Between neighbours neither rate moves by more than 1 / `STEPS`, except across a tie, which is kept whole.
    """
    thresholds = np.unique(np.concatenate([_quantile_scores(negatives), _quantile_scores(positives)]))
    fp, tp = (
        np.column_stack(CumulativeWeights(run).above(thresholds))[::-1].ravel()
        for run in (negatives, positives)
    )
    moved = np.r_[True, (np.diff(fp) > 0) | (np.diff(tp) > 0)]
    return fp[moved].astype(np.float64), tp[moved].astype(np.float64)


def peaks(x: Array, y: Array, stretches: int) -> Array:
    """Where `y` is lowest and highest in each equal stretch of ascending `x`, and both ends."""
    if len(x) <= 2 * stretches:
        return np.arange(len(x))
    stretch = np.minimum((x - x[0]) / (x[-1] - x[0]) * stretches, stretches - 1).astype(np.intp)
    lowest, highest = (np.lexsort([side * y, stretch])[starts(stretch)] for side in (1, -1))
    return np.unique(np.r_[0, lowest, highest, len(x) - 1])

"""Walks down the distinct scores of two classes."""

from __future__ import annotations

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from aggregators._util.arrays import Array, dot
from aggregators._util.grouping import starts
from aggregators._util.threads import helper_thread
from aggregators.states.scores import runs
from aggregators.states.scores.runs import CumulativeWeights, Run


class Cuts(NamedTuple):
    """Each distinct score, falling, with the weight of the positives and negatives at or above it."""

    thresholds: Array
    tp: Array
    fp: Array


def cuts(negatives: Run, positives: Run) -> Cuts:
    scores = np.concatenate([negatives.scores, positives.scores])
    order = scores.argsort(kind="stable")  # a linear merge, as both halves are sorted
    scores, positive = scores.take(order), order >= negatives.size
    firsts = starts(scores)[::-1]
    lower = (positive.cumsum() - positive).take(firsts)  # how many of the positives' entries lie below
    tp, fp = (
        CumulativeWeights(positives).from_position(lower),
        CumulativeWeights(negatives).from_position(firsts - lower),
    )
    return Cuts(*(column.astype(np.float64, copy=False) for column in (scores.take(firsts), tp, fp)))


def precision_areas(negatives: Run, positives: Run) -> tuple[float, float]:
    """AUPRC and average precision. Recall moves only at positives, so only their scores are visited."""
    if not positives.size:
        return math.nan, math.nan
    areas = partial(
        _areas_between,
        CumulativeWeights(negatives).ready(),
        CumulativeWeights(positives).ready(),
        positives.total,
    )
    if positives.size <= runs.IN_PARALLEL:
        found = areas(0, positives.size)
    else:
        middle = int(positives.scores.searchsorted(positives.scores[positives.size // 2]))
        with helper_thread() as beside:
            upper = beside(areas, [middle], [positives.size])
            found = areas(0, middle) + next(upper)
    area, steps = np.minimum(found, 1).tolist()
    return area, steps


def _areas_between(
    false: CumulativeWeights, true: CumulativeWeights, total: float, start: int, stop: int
) -> Array:
    """What the positives from `start` to `stop`, which split no tie, add to the two areas."""
    positives, area, steps = true.run, 0.0, 0.0
    while start < stop:
        last = positives.scores[min(start + runs.SCAN_BLOCK, stop) - 1]
        end = int(positives.scores.searchsorted(last, "right"))
        edges = np.append(starts(positives.scores[start : min(end, start + runs.SCAN_BLOCK)]) + start, end)
        tp = true.from_position(edges) / total
        fp_before, fp_after = (each / total for each in false.above(positives.scores[edges[:-1]]))
        tp_before, tp_after = tp[1:], tp[:-1]
        gain, called_before = tp_after - tp_before, tp_before + fp_before
        after = np.where(gain > 0, tp_after / (tp_after + fp_after), 0)
        mean = (np.where(called_before > 0, tp_before / called_before, 1) + after) / 2
        if len(tied := np.flatnonzero((fp_after > fp_before) & (gain > 0))):
            called = gain[tied] + (fp_after[tied] - fp_before[tied])
            mean[tied] = _mean_precision_on_line(tp_before[tied], called_before[tied], gain[tied], called)
        area, steps, start = area + dot(gain, mean), steps + dot(gain, after), end
    return np.array([area, steps])


def _mean_precision_on_line(tp: Array, called: Array, more_tp: Array, more_called: Array) -> Array:
    """The mean of (tp + t * more_tp) / (called + t * more_called) for t from 0 to 1."""
    growth = more_called / called
    kept = np.where(np.isfinite(growth), np.log1p(growth) / growth, 0)  # the share that the start still has
    mean: Array = np.where(kept > 0, tp / called, 0) * kept + more_tp / more_called * (1 - kept)
    return mean

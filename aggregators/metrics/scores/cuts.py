"""Walks down the distinct scores of two classes."""

from __future__ import annotations

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from aggregators._util.arrays import Array, dot
from aggregators._util.grouping import starts
from aggregators._util.threads import map_in_threads
from aggregators.states.scores import runs
from aggregators.states.scores.runs import CumulativeWeights, Run


class Cuts(NamedTuple):
    """Each distinct score, falling, with the weight of the positives and negatives at or above it."""

    thresholds: Array
    tp: Array
    fp: Array


def cuts(negatives: Run, positives: Run) -> Cuts:
    scores = np.concatenate([negatives.scores, positives.scores])
    order = scores.argsort(kind="stable")  # a linear merge, as both runs are sorted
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
        area, steps = areas((0, positives.size))
    else:
        middle = int(positives.scores.searchsorted(positives.scores[positives.size // 2]))
        lower, upper = map_in_threads(areas, [(0, middle), (middle, positives.size)])
        area, steps = lower[0] + upper[0], lower[1] + upper[1]
    return min(area, 1.0), min(steps, 1.0)


def _areas_between(
    false: CumulativeWeights, true: CumulativeWeights, total: float, span: tuple[int, int]
) -> tuple[float, float]:
    """What the positives in a span, which splits no tie, add to the two areas."""
    positives, (start, stop), area, steps = true.run, span, 0.0, 0.0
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
    return area, steps


def _mean_precision_on_line(tp: Array, called: Array, more_tp: Array, more_called: Array) -> Array:
    """The mean of (tp + t * more_tp) / (called + t * more_called) for t from 0 to 1."""
    growth = more_called / called
    kept = np.where(np.isfinite(growth), np.log1p(growth) / growth, 0)  # the share that the start still has
    mean: Array = np.where(kept > 0, tp / called, 0) * kept + more_tp / more_called * (1 - kept)
    return mean

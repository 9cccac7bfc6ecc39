"""The two classes' counts around each positive score, and the formulas that need no other cut."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from aggregators._util.arrays import Array, dot
from aggregators._util.grouping import starts
from aggregators.metrics.rowwise import row_counts
from aggregators.states.scores.runs import CumulativeWeights, Run


class Steps(NamedTuple):
    """Scores, with the weight of the positives and negatives strictly above each, and at or above it."""

    scores: Array
    tp_above: Array
    tp: Array
    fp_above: Array
    fp: Array


def steps(negatives: Run, positives: Run) -> Steps:
    """At each distinct score of the positives, ascending. There must be one."""
    firsts = starts(positives.scores)
    tp, scores = (
        CumulativeWeights(positives).from_position(np.append(firsts, positives.size)),
        positives.scores[firsts],
    )
    return Steps(scores, tp[1:], tp[:-1], *CumulativeWeights(negatives).above(scores))


def _found_within(fpr_above: Array, fpr: Array, max_fpr: float) -> Array:
    """The share of the false positive rates up to `max_fpr` at which a positive is found; a tie slopes."""
    end = np.minimum(fpr, max_fpr)
    reached = np.where(fpr > fpr_above, (end - fpr_above) / (fpr - fpr_above), 1)
    return np.where(fpr_above < max_fpr, reached * (1 - (fpr_above + end) / (2 * max_fpr)), 0)


def _standardised(mean_tpr: Array | float, max_fpr: float) -> Array:
    """McClish's correction, which makes chance 0.5 again."""
    return np.minimum(0.5 + (mean_tpr - max_fpr / 2) / (2 - max_fpr), 1)


def partial_auc(negatives: Run, positives: Run, max_fpr: float) -> float:
    if not (negatives.size and positives.size):
        return math.nan
    at = steps(negatives, positives)
    found = _found_within(at.fp_above / negatives.total, at.fp / negatives.total, max_fpr)
    return float(_standardised(dot(found, (at.tp - at.tp_above) / positives.total), max_fpr))


class RowSteps(NamedTuple):
    """For each true label of a matrix: its row, and that row's counts around its score, as in `Steps`."""

    row: Array
    tp: Array
    fp_above: Array
    fp: Array
    positives: Array  # of each row
    negatives: Array

    @classmethod
    def of(cls, true: Array, scores: Array) -> RowSteps:
        width, order = scores.shape[1], scores.argsort(axis=1)[:, ::-1]
        order = (order + np.arange(0, scores.size, width)[:, np.newaxis]).ravel()
        scores, marks = scores.take(order), true.take(order)
        new = np.append(True, scores[1:] != scores[:-1])
        new[::width] = True
        cells, edges = np.flatnonzero(marks), np.append(np.flatnonzero(new), len(new))
        tie, row = new.cumsum()[cells], cells // width
        seen = np.append(0, marks.cumsum())
        first, last, start = edges[tie - 1], edges[tie], row * width
        tp_above, tp, positives = seen[first] - seen[start], seen[last] - seen[start], row_counts(true)
        return cls(row, tp, first - start - tp_above, last - start - tp, positives, width - positives)

    def mean(self, values: Array) -> Array:
        """Over each row's true labels; NaN where there is none."""
        means: Array = np.bincount(self.row, values, len(self.positives)) / self.positives
        return means


def row_auc(true: Array, scores: Array, max_fpr: float) -> Array:
    at = RowSteps.of(true, scores)
    negatives = at.negatives[at.row]
    found = at.mean(_found_within(at.fp_above / negatives, at.fp / negatives, max_fpr))
    return np.where(at.negatives > 0, _standardised(found, max_fpr), np.nan)


def row_average_precision(true: Array, scores: Array) -> Array:
    at = RowSteps.of(true, scores)
    return at.mean(at.tp / (at.tp + at.fp))

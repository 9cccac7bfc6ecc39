"""What the best threshold achieves, and where it lies."""

from __future__ import annotations

import math
from dataclasses import KW_ONLY
from typing import ClassVar

import numpy as np

from aggregators._util.arrays import Array
from aggregators._util.options import require_number
from aggregators.inputs.column_types import LARGEST
from aggregators.metrics.base import Samples
from aggregators.metrics.classification.counts import Counts
from aggregators.metrics.classification.labels import f_ratio
from aggregators.metrics.scores import bounds
from aggregators.metrics.scores.areas import ScoreMetric
from aggregators.metrics.scores.steps import steps
from aggregators.states.scores.by_class import ClassScores
from aggregators.states.scores.runs import Run

_NEARLY = 1 - 1e-13  # rounding, which depends on how rows were split, must not decide between cuts


def _gaps(negatives: Run, positives: Run) -> tuple[float, float]:
    """The most by which the true positive rate leads the false positive rate, and by which it lags."""
    if not (negatives.size and positives.size):
        return math.nan, math.nan
    at, positive, negative = steps(negatives, positives), positives.total, negatives.total
    lead, lag = at.tp / positive - at.fp / negative, at.fp_above / negative - at.tp_above / positive
    return float(lead.max().clip(0, 1)), float(lag.max().clip(0, 1))


class KS(ScoreMetric):
    """The Kolmogorov-Smirnov statistic: the widest gap between the two classes' distributions of scores.

    >>> ks = ag.KS()
    >>> ks.update([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8])
    >>> ks.compute()
    0.5
    """

    def _value(self, scores: ClassScores) -> float:
        return max(scores.shared(_gaps))

    def _limits(self, scores: ClassScores) -> tuple[float, float]:
        lead = bounds.monotone(lambda *runs: _gaps(*runs)[0], scores)
        rest = bounds.monotone(lambda *runs: 1 - _gaps(*runs)[1], scores)
        return max(lead[0], 1 - rest[1]), max(lead[1], 1 - rest[0])


class OperatingPoint(ScoreMetric):
    """The best that any threshold achieves under a condition on precision and recall."""

    def _best(self, precision: Array, recall: Array) -> float:
        raise NotImplementedError

    def _of_runs(self, negatives: Run, positives: Run) -> float:
        if not positives.size:
            return math.nan
        at = steps(negatives, positives)
        return self._best(at.tp / (at.tp + at.fp), at.tp / at.tp[0])

    def _value(self, scores: ClassScores) -> float:
        return self._of_runs(*scores.runs())

    def _limits(self, scores: ClassScores) -> tuple[float, float]:
        return bounds.monotone(self._of_runs, scores)


class RecallAtPrecision(OperatingPoint):
    """The highest recall of any threshold whose precision is at least `precision`; 0 if there is none.

    >>> recall = ag.RecallAtPrecision(0.9)
    >>> recall.update([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8])
    >>> recall.compute()
    0.5
    """

    precision: float = 0.9

    _samples: ClassVar[Samples] = (("binary", {"precision": 0.75}),)

    def _check_options(self) -> None:
        super()._check_options()
        require_number("precision", self.precision, 0, 1)

    def _best(self, precision: Array, recall: Array) -> float:
        return float(recall[precision >= self.precision * _NEARLY].max(initial=0))


class PrecisionAtRecall(OperatingPoint):
    """The highest precision of any threshold whose recall is at least `recall`.

    >>> precision = ag.PrecisionAtRecall(0.9)
    >>> precision.update([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8])
    >>> round(precision.compute(), 4)
    0.6667
    """

    recall: float = 0.9

    def _check_options(self) -> None:
        super()._check_options()
        require_number("recall", self.recall, 0, 1)

    def _best(self, precision: Array, recall: Array) -> float:
        return float(precision[recall >= self.recall * _NEARLY].max())


def _just_below(score: float, *runs: Run) -> float:
    """Halfway to the next lower score, so that `>` and `>=` cut the rows alike."""
    lower = -math.inf
    for run in runs:
        if below := int(run.scores.searchsorted(np.float64(score))):
            lower = max(lower, run.scores.item(below - 1))
    return min(min(score, LARGEST) / 2 + lower / 2, math.nextafter(score, -math.inf))


class BestThreshold(ScoreMetric):
    """The threshold with the best F-beta; or, given `fp_cost` and `fn_cost`, with the least total cost.

    It lies halfway between two scores, and is the highest of equally good ones. It is -inf if every row
    is best called positive, and inf if none is.

    >>> best = ag.BestThreshold(fp_cost=5, fn_cost=1)
    >>> best.update([0, 1, 0, 1], [0.125, 0.25, 0.5, 1.0])
    >>> best.compute()
    0.75
    """

    beta: float = 1.0
    _: KW_ONLY
    fp_cost: float | None = None
    fn_cost: float | None = None

    _samples: ClassVar[Samples] = (("binary", {"beta": 0.5}), ("binary", {"fp_cost": 1, "fn_cost": 3}))

    def _check_options(self) -> None:
        super()._check_options()
        require_number("beta", self.beta, 0)
        if self.fp_cost is not None or self.fn_cost is not None:
            if self.fp_cost is None or self.fn_cost is None or self.beta != 1:
                raise ValueError("pass either beta=, or both fp_cost= and fn_cost=")
            require_number("fp_cost", self.fp_cost, 0, 1e150)
            require_number("fn_cost", self.fn_cost, 0, 1e150)

    def _value(self, scores: ClassScores) -> float:
        negatives, positives = scores.runs()
        if not positives.size:
            return math.inf if negatives.size and self.fp_cost is not None else math.nan
        at = steps(negatives, positives)
        counts = Counts(at.tp, at.fp, at.tp[0] - at.tp, at.fp[0] - at.fp)
        if self.fp_cost is None or self.fn_cost is None:
            merit, scale = np.divide(*f_ratio(counts, self.beta)), 0.0
        else:  # what is saved over calling no row positive, which is the last choice
            merit, scale = np.append(self.fn_cost * at.tp - self.fp_cost * at.fp, 0), self.fn_cost * at.tp[0]
        best = np.flatnonzero(merit >= (merit.max() + scale) * _NEARLY - scale)[-1]
        return _just_below(at.scores.item(best), negatives, positives) if best < len(at.scores) else math.inf

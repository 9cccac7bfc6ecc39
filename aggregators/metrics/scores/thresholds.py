"""What the best threshold achieves, and where it lies."""

from __future__ import annotations

import math
from dataclasses import KW_ONLY
from typing import ClassVar

import numpy as np

from aggregators._util.arrays import Array
from aggregators._util.options import require_number
from aggregators.inputs.column_types import LARGEST
from aggregators.metrics.base import Bootstrapping, Samples
from aggregators.metrics.classification.counts import Counts
from aggregators.metrics.classification.ratios import f_ratio
from aggregators.metrics.scores import bounds
from aggregators.metrics.scores.base import ScoreMetric
from aggregators.metrics.scores.steps import steps
from aggregators.states.scores.by_class import ClassScores
from aggregators.states.scores.runs import Run

_NEARLY = 1 - 1e-13  # rounding, which depends on how rows were split, must not decide between cuts
_NARROW_FLOATS = np.float16, np.float32


def _gaps(negatives: Run, positives: Run) -> tuple[float, float]:
    """The most by which the true positive rate leads the false positive rate, and by which it lags."""
    if not (negatives.size and positives.size):
        return math.nan, math.nan
    at, positive, negative = steps(negatives, positives), positives.total, negatives.total
    lead, lag = at.tp / positive - at.fp / negative, at.fp_above / negative - at.tp_above / positive
    return float(lead.max().clip(0, 1)), float(lag.max().clip(0, 1))


class KS(ScoreMetric[float]):
    """The Kolmogorov-Smirnov statistic: the widest gap between the two classes' distributions of scores.

    Args:
        pos_label: The positive label, unless it is 1 or True.
        classes: Every label that may occur, in the order of the columns of scores.
        logits: For columns that are not probabilities: True applies softmax, and False nothing.
        buffer: How values are kept: `Exact()`, the default, or a `Sketch` or `Reservoir`.

    >>> ag.KS().evaluate([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8])
    0.5
    """

    _bootstrap = "biased"

    def _value(self, scores: ClassScores) -> float:
        return max(scores.shared(_gaps))

    def _limits(self, scores: ClassScores) -> tuple[float, float]:
        lead = bounds.monotone(lambda *runs: _gaps(*runs)[0], scores)
        rest = bounds.monotone(lambda *runs: 1 - _gaps(*runs)[1], scores)
        return max(lead[0], 1 - rest[1]), max(lead[1], 1 - rest[0])


def _just_below(score: float, *runs: Run) -> float:
    """Halfway to the next lower score, so that `>` and `>=` cut the rows alike."""
    lower = -math.inf
    for run in runs:
        if below := int(run.scores.searchsorted(np.float64(score))):
            lower = max(lower, run.scores.item(below - 1))
    halfway = min(min(score, LARGEST) / 2 + lower / 2, math.nextafter(score, -math.inf))
    # Narrow scores meet the threshold in their own type, where halfway to a neighbour may round up.
    rounds_up = any(
        float(narrow(halfway)) == score and float(narrow(lower)) == lower for narrow in _NARROW_FLOATS
    )
    return lower if rounds_up else halfway


class OperatingPoint(ScoreMetric[float]):
    """The best that any threshold achieves under a condition on precision and recall."""

    def _merits(self, precision: Array, recall: Array) -> Array:
        """What each threshold achieves; 0 if it fails the condition."""
        raise NotImplementedError

    def _best(self, negatives: Run, positives: Run) -> tuple[float, float]:
        """The best value, and the highest threshold that achieves it."""
        if not positives.size:
            return math.nan, math.nan
        at = steps(negatives, positives)
        merits = self._merits(at.tp / (at.tp + at.fp), at.tp / at.tp[0])
        best = float(merits.max())
        score = at.scores.item(np.flatnonzero(merits >= best * _NEARLY)[-1])
        return best, _just_below(score, negatives, positives) if best else math.inf

    def _value(self, scores: ClassScores) -> float:
        return self._best(*scores.runs())[0]

    def _limits(self, scores: ClassScores) -> tuple[float, float]:
        return bounds.monotone(lambda *runs: self._best(*runs)[0], scores)

    def _threshold(self, scores: ClassScores) -> float:
        return float(self._as_thresholds(self._best(*scores.runs())[1]))

    def threshold(self) -> float:
        """The highest threshold that achieves the value, for `threshold=`; inf if there is none."""
        found: float = self._answer(lambda metric, states: list(map(metric._threshold, states[0].read())))
        return found


class OperatingThreshold(OperatingPoint):
    """The threshold in place of what it achieves."""

    lower_is_better = None
    _bootstrap: ClassVar[Bootstrapping] = "invalid"

    def _value(self, scores: ClassScores) -> float:
        return self._threshold(scores)

    def _limits(self, scores: ClassScores) -> tuple[float, float]:
        return ScoreMetric._limits(self, scores)


class RecallAtPrecision(OperatingPoint):
    """The highest recall of any threshold whose precision is at least `precision`; 0 if there is none.

    Args:
        precision: The least precision that a threshold must have.
        pos_label: The positive label, unless it is 1 or True.
        classes: Every label that may occur, in the order of the columns of scores.
        logits: For columns that are not probabilities: True applies softmax, and False nothing.
        buffer: How values are kept: `Exact()`, the default, or a `Sketch` or `Reservoir`.

    >>> ag.RecallAtPrecision(0.9).evaluate([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8])
    0.5
    """

    precision: float = 0.9

    _samples: ClassVar[Samples] = (("binary", {"precision": 0.75}),)

    def _check_options(self) -> None:
        super()._check_options()
        require_number("precision", self.precision, 0, 1)

    def _merits(self, precision: Array, recall: Array) -> Array:
        return np.where(precision >= self.precision * _NEARLY, recall, 0)


class PrecisionAtRecall(OperatingPoint):
    """The highest precision of any threshold whose recall is at least `recall`.

    Args:
        recall: The least recall that a threshold must have.
        pos_label: The positive label, unless it is 1 or True.
        classes: Every label that may occur, in the order of the columns of scores.
        logits: For columns that are not probabilities: True applies softmax, and False nothing.
        buffer: How values are kept: `Exact()`, the default, or a `Sketch` or `Reservoir`.

    >>> round(ag.PrecisionAtRecall(0.9).evaluate([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8]), 4)
    0.6667
    """

    recall: float = 0.9

    _bootstrap: ClassVar[Bootstrapping] = "biased"

    def _check_options(self) -> None:
        super()._check_options()
        require_number("recall", self.recall, 0, 1)

    def _merits(self, precision: Array, recall: Array) -> Array:
        return np.where(recall >= self.recall * _NEARLY, precision, 0)


class ThresholdAtPrecision(OperatingThreshold, RecallAtPrecision):
    """The threshold that achieves `RecallAtPrecision`; inf if none has that precision.

    Args:
        precision: The least precision that a threshold must have.
        pos_label: The positive label, unless it is 1 or True.
        classes: Every label that may occur, in the order of the columns of scores.
        logits: True for logits, with thresholds as probabilities; False for columns of raw scores.
        buffer: How values are kept: `Exact()`, the default, or a `Sketch` or `Reservoir`.

    >>> ag.ThresholdAtPrecision(0.9).evaluate([0, 1, 0, 1], [0.125, 0.25, 0.5, 1.0])
    0.75
    """


class ThresholdAtRecall(OperatingThreshold, PrecisionAtRecall):
    """The threshold that achieves `PrecisionAtRecall`.

    Args:
        recall: The least recall that a threshold must have.
        pos_label: The positive label, unless it is 1 or True.
        classes: Every label that may occur, in the order of the columns of scores.
        logits: True for logits, with thresholds as probabilities; False for columns of raw scores.
        buffer: How values are kept: `Exact()`, the default, or a `Sketch` or `Reservoir`.

    >>> ag.ThresholdAtRecall(0.9).evaluate([0, 1, 0, 1], [0.125, 0.25, 0.5, 1.0])
    0.1875
    """


class BestThreshold(ScoreMetric[float]):
    """The threshold with the best F-beta; or, given `fp_cost` and `fn_cost`, with the least total cost.

    It lies halfway between two scores, and is the highest of equally good ones. It is -inf if every row
    is best called positive, and inf if none is.

    Args:
        beta: How many times as much recall counts as precision.
        fp_cost: The cost of a false positive.
        fn_cost: The cost of a false negative.
        pos_label: The positive label, unless it is 1 or True.
        classes: Every label that may occur, in the order of the columns of scores.
        logits: True for logits, with thresholds as probabilities; False for columns of raw scores.
        buffer: How values are kept: `Exact()`, the default, or a `Sketch` or `Reservoir`.

    >>> ag.BestThreshold(fp_cost=5, fn_cost=1).evaluate([0, 1, 0, 1], [0.125, 0.25, 0.5, 1.0])
    0.75
    """

    beta: float = 1.0
    _: KW_ONLY
    fp_cost: float | None = None
    fn_cost: float | None = None

    lower_is_better = None
    _bootstrap = "invalid"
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
        return float(self._as_thresholds(self._cut(*scores.runs())))

    def _cut(self, negatives: Run, positives: Run) -> float:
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

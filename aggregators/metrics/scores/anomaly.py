"""Detection rates: how many anomalies a threshold catches, where higher scores are more anomalous."""

from __future__ import annotations

import math
from dataclasses import KW_ONLY, field
from typing import Any, ClassVar

import numpy as np

from aggregators._util.arrays import Array
from aggregators._util.options import require_number
from aggregators.core.plan import Scope
from aggregators.metrics.base import Metric, Samples
from aggregators.metrics.classes import check_labels, positives
from aggregators.metrics.score_columns import logit
from aggregators.metrics.scores import bounds
from aggregators.metrics.scores.base import ScoreMetric
from aggregators.states.base import State
from aggregators.states.scores import runs
from aggregators.states.scores.by_class import ClassScores, Scores
from aggregators.states.scores.runs import CumulativeWeights, Run
from aggregators.states.sums import Sums
from aggregators.stats import intervals

_ROUNDING = 1e-13  # 0.29 * 100 must count as 29, and ten weights of 0.1 as 1


def score_at(run: Run, weight: float, *, exceed: bool = False) -> float:
    """Going down, the score at which the running weight reaches (or exceeds) `weight`, or else NaN."""
    target = weight * (1 + _ROUNDING if exceed else 1 - _ROUNDING)
    if run.weights is None:
        entries = math.floor(target) + 1 if exceed else math.ceil(target)
    else:
        through = runs.running_total(run.weights[::-1])
        entries = int(through.searchsorted(target, "right" if exceed else "left"))
    return float(run.scores[-entries]) if 0 < entries <= run.size else math.nan


def _weight_above(run: Run, score: float) -> tuple[float, float]:
    """The weight strictly above a score, and at it."""
    above, at_or_above = CumulativeWeights(run).above(np.array([score]))
    return float(above[0]), float(at_or_above[0] - above[0])


class Detection(ScoreMetric[float]):
    """A value at a cut through the scores. NaN if the buffer cannot place that cut."""

    unreached = math.nan  # the rate if there are too few rows for the cut; an option where there may be

    def _check_options(self) -> None:
        super()._check_options()
        if self.unreached == self.unreached:  # NaN is allowed too
            require_number("unreached", self.unreached, 0, 1)

    def _positive_rows(self, on: Scope, signed: bool = False) -> int:
        return super()._positive_rows(on, signed)  # scikit-learn marks outliers with -1

    def _cut(self, normal: Run, anomalies: Run) -> float:
        raise NotImplementedError

    def _at_cut(self, normal: Run, anomalies: Run) -> float:
        """The detection rate: the share of the anomalies strictly above the cut."""
        cut = self._cut(normal, anomalies)
        if not anomalies.size or math.isnan(cut):
            return float(self.unreached) if anomalies.size else math.nan
        return min(1.0, _weight_above(anomalies, cut)[0] / anomalies.total)

    def _value(self, scores: ClassScores) -> float:
        cut = self._cut(*scores.runs())
        return self._at_cut(*scores.runs()) if math.isnan(cut) or scores.negatives.resolves(cut) else math.nan

    def _limits(self, scores: ClassScores) -> tuple[float, float]:
        return bounds.monotone(self._at_cut, scores)


class Threshold(Detection):
    """The score at the cut, in place of the rate."""

    unreached: float = field(default=math.nan, init=False)

    lower_is_better = None

    def _at_cut(self, normal: Run, anomalies: Run) -> float:
        cut = self._cut(normal, anomalies)
        threshold = float(self._as_thresholds(cut))
        while self.logits and logit(threshold) < cut:  # rounding must not put the cut's own row above it
            threshold = math.nextafter(threshold, 1)
        return threshold

    def _limits(self, scores: ClassScores) -> tuple[float, float]:
        lows, highs = zip(scores.negatives.envelope(), scores.positives.envelope(), strict=True)
        return self._at_cut(*lows), self._at_cut(*highs)


class DetectionRateAtK(Detection):
    """The share of anomalies above the `k`-th highest normal row; `unreached` if there are too few of those.

    Args:
        k: The number of the normal row, from the top, at which the cut lies.
        unreached: The rate if there are too few normal rows for the cut.
        pos_label: The positive label, unless it is 1 or True.
        classes: Every label that may occur, in the order of the columns of scores.
        logits: For columns that are not probabilities: True applies softmax, and False nothing.
        buffer: How values are kept: `Exact()`, the default, or a `Sketch` or `Reservoir`.

    >>> ag.DetectionRateAtK(k=1).evaluate([0, 1, 0, 1], [0.1, 0.3, 0.5, 0.9])
    0.5
    """

    k: float = 10
    _: KW_ONLY
    unreached: float = math.nan

    def _check_options(self) -> None:
        super()._check_options()
        require_number("k", self.k, 1e-300, 1e300)

    def _cut(self, normal: Run, anomalies: Run) -> float:
        return score_at(normal, self.k)


class DetectionRateAtFPR(Detection):
    """The share of anomalies caught when at most the share `p` of normal rows raise an alarm.

    Args:
        p: The share of normal rows that may raise an alarm.
        unreached: The rate if there are too few normal rows for the cut.
        pos_label: The positive label, unless it is 1 or True.
        classes: Every label that may occur, in the order of the columns of scores.
        logits: For columns that are not probabilities: True applies softmax, and False nothing.
        buffer: How values are kept: `Exact()`, the default, or a `Sketch` or `Reservoir`.

    >>> ag.DetectionRateAtFPR(p=0.5).evaluate([0, 1, 0, 1], [0.1, 0.3, 0.5, 0.9])
    1.0
    """

    p: float = 0.01
    _: KW_ONLY
    unreached: float = math.nan

    def _check_options(self) -> None:
        super()._check_options()
        require_number("p", self.p, 0, 1)

    def _cut(self, normal: Run, anomalies: Run) -> float:
        return score_at(normal, self.p * normal.total, exceed=True)

    def _events(self, state: Scores) -> Array | float:
        negatives, positives = intervals.class_draws(state)
        return np.asarray(np.minimum(negatives * min(self.p, 1 - self.p), positives))


class DetectionRateAtNumAnomalies(Detection):
    """With D anomalies, their share of the D highest rows. A tie across the cut counts in proportion.

    Args:
        pos_label: The positive label, unless it is 1 or True.
        classes: Every label that may occur, in the order of the columns of scores.
        logits: For columns that are not probabilities: True applies softmax, and False nothing.
        buffer: How values are kept: `Exact()`, the default, or a `Sketch` or `Reservoir`.

    >>> ag.DetectionRateAtNumAnomalies().evaluate([0, 1, 0, 1], [0.1, 0.3, 0.5, 0.9])
    0.5
    """

    def _cut(self, normal: Run, anomalies: Run) -> float:
        if not anomalies.size:
            return math.nan
        lowest = anomalies.scores[0].astype(normal.scores.dtype)
        reachable = normal.take(slice(int(normal.scores.searchsorted(lowest)), None))
        return score_at(runs.merge_sorted(reachable, anomalies), anomalies.total)

    def _at_cut(self, normal: Run, anomalies: Run) -> float:
        cut = self._cut(normal, anomalies)
        if math.isnan(cut):
            return math.nan
        (caught, tied), (alarms, tied_normal) = _weight_above(anomalies, cut), _weight_above(normal, cut)
        room = max(0.0, anomalies.total - caught - alarms)
        return min(1.0, (caught + (room * (tied / (tied + tied_normal)) if tied else 0)) / anomalies.total)


class ThresholdAtK(Threshold, DetectionRateAtK):
    """The score of the `k`-th highest normal row.

    Args:
        k: The number of the normal row, from the top, at which the cut lies.
        pos_label: The positive label, unless it is 1 or True.
        classes: Every label that may occur, in the order of the columns of scores.
        logits: True for logits, with thresholds as probabilities; False for columns of raw scores.
        buffer: How values are kept: `Exact()`, the default, or a `Sketch` or `Reservoir`.

    >>> ag.ThresholdAtK(k=1).evaluate([0, 1, 0, 1], [0.1, 0.3, 0.5, 0.9])
    0.5
    """


class ThresholdAtFPR(Threshold, DetectionRateAtFPR):
    """The lowest threshold above which lies at most the share `p` of normal rows.

    Args:
        p: The share of normal rows that may raise an alarm.
        pos_label: The positive label, unless it is 1 or True.
        classes: Every label that may occur, in the order of the columns of scores.
        logits: True for logits, with thresholds as probabilities; False for columns of raw scores.
        buffer: How values are kept: `Exact()`, the default, or a `Sketch` or `Reservoir`.

    >>> ag.ThresholdAtFPR(p=0.5).evaluate([0, 1, 0, 1], [0.1, 0.3, 0.5, 0.9])
    0.1
    """


class ThresholdAtNumAnomalies(Threshold, DetectionRateAtNumAnomalies):
    """With D anomalies, the score of the D-th highest row.

    Args:
        pos_label: The positive label, unless it is 1 or True.
        classes: Every label that may occur, in the order of the columns of scores.
        logits: True for logits, with thresholds as probabilities; False for columns of raw scores.
        buffer: How values are kept: `Exact()`, the default, or a `Sketch` or `Reservoir`.

    >>> ag.ThresholdAtNumAnomalies().evaluate([0, 1, 0, 1], [0.1, 0.3, 0.5, 0.9])
    0.5
    """


class NumAnomalies(Metric[float]):
    """The number of anomalies, or their total weight.

    Args:
        pos_label: The positive label, unless it is 1 or True.

    >>> ag.NumAnomalies().evaluate([0, 1, 1])
    2.0
    """

    _: KW_ONLY
    pos_label: Any = None

    _tasks = ("binary", "anomaly")
    _needs_scores = False
    _samples: ClassVar[Samples] = (("binary", {}),)

    def _check_options(self) -> None:
        check_labels(None, self.pos_label)

    def _states(self, on: Scope) -> tuple[State, ...]:
        return (Sums(positives(on, self.pos_label, signed=False), on.weights),)

    def _formula(self, sums: Sums) -> Array:
        return sums.total[:, 0]

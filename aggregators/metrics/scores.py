"""Metrics of how scores order the rows."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import KW_ONLY
from typing import Any, ClassVar

import numpy as np

from aggregators.common import Array
from aggregators.inputs.kinds import INDICATOR, RANKED
from aggregators.metrics import bounds, columns, curves, intervals
from aggregators.metrics.base import Metric, Samples, pairs
from aggregators.options import require_choice
from aggregators.plan import Scope
from aggregators.results import UNKNOWN
from aggregators.states.base import State
from aggregators.states.scores import ClassScores, Scores, ordered_share
from aggregators.states.stores import Buffer, ExactStore

__all__ = ["AUC", "AUPRC", "AveragePrecision", "PRCurve", "ROCCurve"]


def _one_against_rest(positions: Array, width: int) -> Array:
    marks: Array = positions[:, np.newaxis] == np.arange(width)
    return marks


class ScoreMetric(Metric):
    """A function of the negatives' and the positives' scores, which `buffer` keeps."""

    _: KW_ONLY
    pos_label: Any = None
    buffer: Buffer | None = None

    _samples: ClassVar[Samples] = (("binary", {}),)
    _signed_labels: ClassVar[bool] = True

    def _value(self, scores: ClassScores) -> Any:
        raise NotImplementedError

    def _limits(self, scores: ClassScores) -> tuple[Any, Any]:
        """Certain bounds on the value, for scores that are not all known."""
        scores.negatives.envelope()
        return UNKNOWN

    def _check_options(self) -> None:
        columns.check_labels(None, self.pos_label)
        if not isinstance(self.buffer, Buffer | None):
            raise TypeError(f"buffer must be Exact(), Reservoir(size) or Sketch(), not {self.buffer!r}")

    def _states(self, on: Scope) -> tuple[State, ...]:
        if on.is_matrix("y_pred"):
            on.refuse("y_pred", "is a matrix; pass the positive class's score alone, such as y_pred[:, 1]")
        positive = columns.positives(on, self.pos_label, signed=self._signed_labels)
        return (Scores(positive, on.read("y_pred", RANKED), on.weights, self.buffer or on.buffer),)

    def _combine(self, values: list[Any], state: Scores) -> Any:
        """The result for each slot, from a value for each of the state's cells."""
        return values

    def _formula(self, state: Scores) -> Any:
        return self._combine([self._value(scores) for scores in state.read()], state)

    def _bounds_of(self, scores: ClassScores) -> tuple[Any, Any]:
        return (
            (self._value(scores),) * 2 if isinstance(scores.negatives, ExactStore) else self._limits(scores)
        )

    def _paired(self, ends: list[tuple[Any, Any]], state: Scores) -> Any:
        return pairs(*(self._combine([pair[side] for pair in ends], state) for side in (0, 1)))

    def _bounds(self, state: Scores) -> Any:
        return self._paired(list(map(self._bounds_of, state.read())), state)


class OneVsRest(ScoreMetric):
    """A score metric that also takes a score for each class or label, and sets each against the rest."""

    _: KW_ONLY
    average: str | None = "macro"
    classes: Sequence[Any] | None = None

    _samples: ClassVar[Samples] = (
        ("binary", {}),
        ("multiclass", {"average": "weighted"}),
        ("multilabel", {"average": None}),
        ("multilabel", {"average": "micro"}),
    )
    _averages: ClassVar[tuple[str | None, ...]] = ("macro", "weighted", "micro", None)

    def _check_options(self) -> None:
        super()._check_options()
        columns.check_labels(self.classes)
        require_choice("average", self.average, self._averages)

    def _states(self, on: Scope) -> tuple[State, ...]:
        if not on.width("y_pred"):
            return super()._states(on)
        classes = columns.class_list(on, self.classes)
        if on.width("y_true"):
            on.same_width()
            positive = on.read("y_true", INDICATOR, matrix=True)
        else:
            positive = on.derive(_one_against_rest, columns.class_positions(on, classes), width=len(classes))
        scores, kept_apart = (
            on.read("y_pred", RANKED, matrix=True),
            None if self.average == "micro" else classes,
        )
        return (Scores(positive, scores, on.weights, self.buffer or on.buffer, kept_apart),)

    def _combine(self, values: list[Any], state: Scores) -> Any:
        if state.classes is None:
            return values
        if self.average is None:
            slots = range(0, len(values), state.width)
            return [dict(zip(state.classes, values[at : at + state.width], strict=True)) for at in slots]
        weights = [scores.runs()[1].total if self.average == "weighted" else 1 for scores in state.read()]
        matrix = np.reshape(values, (-1, state.width))
        counted = np.reshape(weights, matrix.shape) * ~np.isnan(matrix)
        return np.nansum(matrix * counted, axis=1) / counted.sum(axis=1)


class AUC(OneVsRest):
    """The area under the ROC curve: the share of positive-negative pairs in order, a tie counting half.

    >>> auc = ag.AUC()
    >>> auc.update([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8])
    >>> auc.compute()
    0.75
    """

    def _value(self, scores: ClassScores) -> float:
        return scores.auc()

    def _limits(self, scores: ClassScores) -> tuple[float, float]:
        return bounds.monotone(ordered_share, scores)

    def _delong(self, level: float, scores: ClassScores) -> tuple[float, float]:
        value = self._value(scores)
        low, high = intervals.auc(level, value, *scores.runs())
        least, most = self._bounds_of(scores) if scores.negatives.certain else (value, value)
        return UNKNOWN if math.isnan(low) else (max(0.0, low + least - value), min(1.0, high + most - value))

    def _interval(self, level: float, state: Scores) -> Any:
        if self.average == "micro" or (state.classes and self.average):  # a row's classes are not independent
            return super()._interval()
        return self._paired([self._delong(level, scores) for scores in state.read()], state)


class AUPRC(OneVsRest):
    """The area under the precision-recall curve, by trapezoids from precision 1, as in ML.NET.

    >>> area = ag.AUPRC()
    >>> area.update([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8])
    >>> round(area.compute(), 4)
    0.7917
    """

    def _value(self, scores: ClassScores) -> float:
        return scores.shared(curves.precision_areas)[0]


class AveragePrecision(OneVsRest):
    """The mean, over the positives, of the precision at their scores.

    >>> precision = ag.AveragePrecision()
    >>> precision.update([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8])
    >>> round(precision.compute(), 4)
    0.8333
    """

    def _value(self, scores: ClassScores) -> float:
        return scores.shared(curves.precision_areas)[1]

    def _limits(self, scores: ClassScores) -> tuple[float, float]:
        return bounds.average_precision(scores)


class Curve(OneVsRest):
    """A tuple of arrays; for a matrix of scores, a dict of them by class, or one with `average="micro"`."""

    _: KW_ONLY
    average: str | None = None

    _samples: ClassVar[Samples] = (("binary", {}), ("multiclass", {}))
    _averages = ("micro", None)


class ROCCurve(Curve):
    """False positive rates, true positive rates and thresholds, as from scikit-learn's `roc_curve`.

    >>> curve = ag.ROCCurve()
    >>> curve.update([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8])
    >>> curve.compute()[1].tolist()
    [0.0, 0.5, 0.5, 1.0, 1.0]
    """

    _: KW_ONLY
    drop_intermediate: bool = True

    def _value(self, scores: ClassScores) -> tuple[Array, Array, Array]:
        thresholds, tp, fp = curves.cuts(*scores.runs())
        if self.drop_intermediate and len(tp) > 2:
            # A bend smaller than rounding must not count, or the points would depend on how rows were split.
            bends = (np.abs(np.diff(tp, 2)) > 1e-14 * tp[2:]) | (np.abs(np.diff(fp, 2)) > 1e-14 * fp[2:])
            kept = np.flatnonzero(np.r_[True, bends, True])
            thresholds, tp, fp = thresholds[kept], tp[kept], fp[kept]
        fp, tp = np.r_[0, fp], np.r_[0, tp]
        return fp / fp[-1], tp / tp[-1], np.r_[np.inf, thresholds]


class PRCurve(Curve):
    """Precisions, recalls and thresholds, as from scikit-learn's `precision_recall_curve`.

    >>> curve = ag.PRCurve()
    >>> curve.update([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8])
    >>> curve.compute()[1].tolist()
    [1.0, 1.0, 0.5, 0.5, 0.0]
    """

    def _value(self, scores: ClassScores) -> tuple[Array, Array, Array]:
        thresholds, tp, fp = (column[::-1] for column in curves.cuts(*scores.runs()))
        recall = tp / tp[0] if len(tp) and tp[0] else np.ones(len(tp))
        return np.r_[tp / (tp + fp), 1], np.r_[recall, 0], thresholds.copy()

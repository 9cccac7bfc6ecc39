"""Metrics of how scores order the rows."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import KW_ONLY
from typing import Any, ClassVar

import numpy as np

from aggregators._util.arrays import Array
from aggregators._util.options import require_choice, require_number
from aggregators.core.plan import Scope
from aggregators.inputs.column_types import INDICATOR, RANKED
from aggregators.metrics import columns
from aggregators.metrics.base import Samples, pairs
from aggregators.metrics.buffered import Buffered
from aggregators.metrics.classes import positive_rows, refuse_pos_label
from aggregators.metrics.means import sums_without_nan
from aggregators.metrics.scores import bounds, cuts, steps
from aggregators.metrics.scores.matrices import ByRow, OneVsOne
from aggregators.states.base import State
from aggregators.states.scores.buffers import ExactStore
from aggregators.states.scores.by_class import ClassScores, Scores, ordered_share
from aggregators.states.scores.runs import Run
from aggregators.states.scores.values import Values, is_exact
from aggregators.states.sums import Sums
from aggregators.stats import intervals
from aggregators.stats.intervals import UNKNOWN


def _one_against_rest(positions: Array, width: int) -> Array:
    marks: Array = positions[:, np.newaxis] == np.arange(width)
    return marks


class ScoreMetric(Buffered):
    """A function of the negatives' and the positives' scores, which `buffer` keeps."""

    _: KW_ONLY
    pos_label: Any = None

    _samples: ClassVar[Samples] = (("binary", {}),)

    def _value(self, scores: ClassScores) -> Any:
        raise NotImplementedError

    def _limits(self, scores: ClassScores) -> tuple[Any, Any]:
        """Certain bounds on the value, for scores that are not all known."""
        exact = is_exact(scores.negatives) and is_exact(scores.positives)
        return (self._value(scores),) * 2 if exact else UNKNOWN

    def _check_options(self) -> None:
        super()._check_options()
        columns.check_labels(None, self.pos_label)

    def _positives(self, on: Scope) -> int:
        return columns.positives(on, self.pos_label)

    def _states(self, on: Scope) -> tuple[State, ...]:
        if on.is_matrix("y_pred"):
            on.refuse("y_pred", "is a matrix; pass the positive class's score alone, such as y_pred[:, 1]")
        return (Scores(self._positives(on), on.read("y_pred", RANKED), on.weights, self._buffer(on)),)

    def _combine(self, values: list[Any], state: Scores) -> Any:
        """The result for each slot, from a value for each of the state's cells."""
        return values

    def _formula(self, state: Scores) -> Any:
        return self._combine([self._value(scores) for scores in state.read()], state)

    def _bounds_of(self, scores: ClassScores) -> tuple[Any, Any]:
        exact = isinstance(scores.negatives, ExactStore)
        return (self._value(scores),) * 2 if exact else self._limits(scores)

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

    def _of_rows(self, true: Array, scores: Array) -> Array:
        """For `average="samples"`: the value for each row's own labels, or NaN."""
        raise NotImplementedError

    def _check_options(self) -> None:
        super()._check_options()
        columns.check_labels(self.classes)
        require_choice("average", self.average, self._averages)

    def _positives(self, on: Scope) -> int:
        return positive_rows(on, self.pos_label, self.classes)

    def _states(self, on: Scope) -> tuple[State, ...]:
        if not on.width("y_pred"):
            return super()._states(on)
        if self.pos_label not in (None, 1) or (self.pos_label is not None and not on.width("y_true")):
            refuse_pos_label(on)
        return (self._matrix_state(on, columns.class_list(on, self.classes)),)

    def _matrix_state(self, on: Scope, classes: columns.Classes) -> State:
        if on.width("y_true"):
            on.same_width()
            positive = on.read("y_true", INDICATOR, matrix=True)
        else:
            positive = on.derive(_one_against_rest, columns.class_positions(on, classes), width=len(classes))
        scores = on.read("y_pred", RANKED, matrix=True)
        if self.average == "samples":
            return sums_without_nan(on, on.derive(self._of_rows, positive, scores))
        kept_apart = None if self.average == "micro" else classes
        return Scores(positive, scores, on.weights, self._buffer(on), kept_apart)

    def _formulas(self, states: tuple[State, ...]) -> Any:
        others = {Sums: ByRow(), Values: OneVsOne(self, self.average == "weighted")}
        return others.get(type(states[0]), self)

    def _combine(self, values: list[Any], state: Scores) -> Any:
        if state.classes is None:
            return values
        if self.average is None:
            slots = range(0, len(values), state.width)
            return [dict(zip(state.classes, values[at : at + state.width], strict=True)) for at in slots]
        weights = list(map(self._class_weight, values, state.read()))
        matrix, counted = (np.reshape(each, (-1, state.width)) for each in (values, weights))
        return np.where(counted > 0, matrix * counted, 0).sum(axis=1) / counted.sum(axis=1)

    def _class_weight(self, value: float, scores: ClassScores) -> float:
        """0 for an undefined class. One whose bounds alone are unknown makes the average's unknown."""
        if math.isnan(value) and math.isnan(self._value(scores)):
            return 0
        return scores.runs()[1].total if self.average == "weighted" else 1


class AUC(OneVsRest):
    """The area under the ROC curve: the share of positive-negative pairs in order, a tie counting half.

    With `max_fpr`, only the area up to that false positive rate, rescaled so that chance is still 0.5.
    `multi_class="ovo"` sets each class against each other one, and not against the rest.

    >>> auc = ag.AUC()
    >>> auc.update([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8])
    >>> auc.compute()
    0.75
    """

    _: KW_ONLY
    max_fpr: float | None = None
    multi_class: str = "ovr"

    _samples = (
        *OneVsRest._samples,
        ("binary", {"max_fpr": 0.3}),
        ("multiclass", {"multi_class": "ovo"}),
        ("multilabel", {"average": "samples"}),
    )
    _averages = (*OneVsRest._averages, "samples")

    def _check_options(self) -> None:
        super()._check_options()
        require_choice("multi_class", self.multi_class, ("ovr", "ovo"))
        if self.max_fpr is not None:
            require_number("max_fpr", self.max_fpr, 1e-300, 1)
        if self.multi_class == "ovo":
            require_choice("average, with multi_class='ovo',", self.average, ("macro", "weighted"))
            require_choice("max_fpr, with multi_class='ovo',", self.max_fpr, (None, 1))

    @property
    def _partial(self) -> bool:
        return self.max_fpr not in (None, 1)

    def _matrix_state(self, on: Scope, classes: columns.Classes) -> State:
        if self.multi_class == "ovr":
            return super()._matrix_state(on, classes)
        scores, width = on.read("y_pred", RANKED, matrix=True), len(classes)
        truth = columns.class_positions(on, classes)
        return Values(scores, on.weights, self._buffer(on), width, by=truth, groups=width)

    def _of_rows(self, true: Array, scores: Array) -> Array:
        return steps.row_auc(true, scores, self.max_fpr or 1)

    def _of_runs(self, negatives: Run, positives: Run) -> float:
        return steps.partial_auc(negatives, positives, self.max_fpr or 1)

    def _value(self, scores: ClassScores) -> float:
        return self._of_runs(*scores.runs()) if self._partial else scores.auc()

    def _limits(self, scores: ClassScores) -> tuple[float, float]:
        return bounds.monotone(self._of_runs if self._partial else ordered_share, scores)

    def _delong(self, level: float, scores: ClassScores) -> tuple[float, float]:
        value = self._value(scores)
        low, high = intervals.auc(level, value, *scores.runs())
        least, most = self._bounds_of(scores) if scores.negatives.certain else (value, value)
        return UNKNOWN if math.isnan(low) else (max(0.0, low + least - value), min(1.0, high + most - value))

    def _interval(self, level: float, state: Scores) -> Any:
        # DeLong's variance is of one whole area, and a row's classes are not independent.
        if self._partial or self.average == "micro" or (state.classes and self.average):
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
        return scores.shared(cuts.precision_areas)[0]


class AveragePrecision(OneVsRest):
    """The mean, over the positives, of the precision at their scores.

    >>> precision = ag.AveragePrecision()
    >>> precision.update([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8])
    >>> round(precision.compute(), 4)
    0.8333
    """

    _samples = (*OneVsRest._samples, ("multilabel", {"average": "samples"}))
    _averages = AUC._averages

    def _of_rows(self, true: Array, scores: Array) -> Array:
        return steps.row_average_precision(true, scores)

    def _value(self, scores: ClassScores) -> float:
        return scores.shared(cuts.precision_areas)[1]

    def _limits(self, scores: ClassScores) -> tuple[float, float]:
        return bounds.average_precision(scores)

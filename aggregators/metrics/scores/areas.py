"""Areas under the ROC and precision-recall curves."""

from __future__ import annotations

import math
from dataclasses import KW_ONLY
from typing import Any, ClassVar, Literal

from aggregators._util.arrays import Array
from aggregators._util.options import require_choice, require_number
from aggregators.core.plan import Scope
from aggregators.metrics.base import Formulas, Samples
from aggregators.metrics.choices import AreaAverage, AreaOrRowAverage, FloatUnless
from aggregators.metrics.classes import Classes, class_positions
from aggregators.metrics.means import sums_without_nan
from aggregators.metrics.rowwise import few_rows_at_a_time
from aggregators.metrics.score_columns import class_scores, raw_scores
from aggregators.metrics.scores import bounds, cuts, steps
from aggregators.metrics.scores.base import OneVsRest
from aggregators.metrics.scores.matrices import ByRow, OneVsOne
from aggregators.states.base import State
from aggregators.states.scores.by_class import ClassScores, Scores, ordered_share
from aggregators.states.scores.runs import Run
from aggregators.states.scores.values import Values
from aggregators.stats import intervals, score_errors
from aggregators.stats.intervals import UNKNOWN
from aggregators.stats.levels import Level

_SAMPLES: Samples = (
    ("binary", {}),
    ("multiclass", {"average": "weighted"}),
    ("multilabel", {"average": None}),
    ("multilabel", {"average": "micro"}),
)


class Area(FloatUnless[AreaOrRowAverage], OneVsRest[float]):
    """An area that, with `average="samples"`, is taken within each row, over its labels."""

    _: KW_ONLY
    average: AreaOrRowAverage = "macro"  # type: ignore[assignment]

    _samples: ClassVar[Samples] = (*_SAMPLES, ("multilabel", {"average": "samples"}))

    def _of_rows(self, true: Array, scores: Array) -> Array:
        """The value for each row's own labels, or NaN."""
        raise NotImplementedError

    def _matrix_state(self, on: Scope, classes: Classes) -> State:
        if self.average != "samples":
            return super()._matrix_state(on, classes)
        cells = self._positive_cells(on, classes), raw_scores(on)
        return sums_without_nan(on, on.derive(few_rows_at_a_time, *cells, of_rows=self._of_rows))

    def _formulas(self, on: Scope) -> Formulas:
        return ByRow() if self.average == "samples" and not self._is_binary(on) else self


class AUC(Area[AreaOrRowAverage]):
    """The area under the ROC curve: the share of positive-negative pairs in order, a tie counting half.

    Args:
        average: Over classes: "macro", "weighted", "micro", "samples", or None for a dict.
        max_fpr: Only the area up to this false positive rate, rescaled so that chance is still 0.5.
        multi_class: "ovr" sets each class against the rest, and "ovo" against each other class.
        pos_label: The positive label, unless it is 1 or True.
        classes: Every label that may occur, in the order of the columns of scores.
        logits: For columns that are not probabilities: True applies softmax, and False nothing.
        both_classes: Whether two columns count as two classes, not as the positive one alone.
        buffer: How values are kept: `Exact()`, the default, or a `Sketch` or `Reservoir`.

    >>> ag.AUC().evaluate([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8])
    0.75
    """

    _: KW_ONLY
    max_fpr: float | None = None
    multi_class: Literal["ovr", "ovo"] = "ovr"

    _samples = (
        *Area._samples,
        ("binary", {"max_fpr": 0.3}),
        ("multiclass", {"multi_class": "ovo"}),
        ("multiclass", {"logits": True}),
        ("two_columns", {"logits": True}),
    )

    def _check_options(self) -> None:
        super()._check_options()
        if self.max_fpr is not None:
            require_number("max_fpr", self.max_fpr, 1e-300, 1)
        if self.multi_class == "ovo":
            require_choice("average, with multi_class='ovo',", self.average, ("macro", "weighted"))
            require_choice("max_fpr, with multi_class='ovo',", self.max_fpr, (None, 1))

    @property
    def _partial(self) -> bool:
        return self.max_fpr not in (None, 1)

    def _is_binary(self, on: Scope) -> bool:
        return super()._is_binary(on) if self.multi_class == "ovr" else not on.width("y_pred")

    def _needs_positive(self) -> bool:
        return self._partial or self.logits is False  # otherwise both classes have the same AUC

    def _matrix_state(self, on: Scope, classes: Classes) -> State:
        if self.multi_class == "ovr":
            return super()._matrix_state(on, classes)
        scores, width = class_scores(on, self.logits), len(classes)
        truth = class_positions(on, classes)
        return Values(scores, on.weights, self._buffer(on), width, by=truth, groups=width)

    def _formulas(self, on: Scope) -> Formulas:
        if self.multi_class == "ovo" and on.width("y_pred"):
            return OneVsOne(self, self.average == "weighted")
        return super()._formulas(on)

    def _of_rows(self, true: Array, scores: Array) -> Array:
        return steps.row_auc(true, scores, self.max_fpr or 1)

    def _of_runs(self, negatives: Run, positives: Run) -> float:
        return steps.partial_auc(negatives, positives, self.max_fpr or 1)

    def _value(self, scores: ClassScores) -> float:
        return self._of_runs(*scores.runs()) if self._partial else scores.auc()

    def _limits(self, scores: ClassScores) -> tuple[float, float]:
        return bounds.monotone(self._of_runs if self._partial else ordered_share, scores)

    def _error(self, scores: ClassScores) -> float:
        return super()._error(scores) if self._partial else score_errors.auc(scores)

    def _delong(self, level: Level, scores: ClassScores, approximate: bool = False) -> tuple[float, float]:
        value = self._value(scores)
        low, high = intervals.auc(level, value, *scores.runs())
        least, most = self._limits(scores) if approximate and scores.negatives.certain else (value, value)
        return UNKNOWN if math.isnan(low) else (max(0.0, low + least - value), min(1.0, high + most - value))

    def _interval(self, level: Level, state: Scores) -> Any:
        # DeLong's variance is of one whole area, and a row's classes are not independent.
        if self._partial or self.average == "micro" or (state.classes and self.average):
            return super()._interval()
        return self._paired(
            [self._delong(level, scores, state.approximate) for scores in state.read()], state
        )


class AUPRC(FloatUnless[AreaAverage], OneVsRest[float]):
    """The area under the precision-recall curve, by trapezoids from precision 1, as in ML.NET.

    Args:
        average: Over classes: "macro", "weighted", "micro", or None for a dict.
        pos_label: The positive label, unless it is 1 or True.
        classes: Every label that may occur, in the order of the columns of scores.
        logits: For columns that are not probabilities: True applies softmax, and False nothing.
        both_classes: Whether two columns count as two classes, not as the positive one alone.
        buffer: How values are kept: `Exact()`, the default, or a `Sketch` or `Reservoir`.

    >>> round(ag.AUPRC().evaluate([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8]), 4)
    0.7917
    """

    _: KW_ONLY
    average: AreaAverage = "macro"  # type: ignore[assignment]

    _samples = _SAMPLES

    def _value(self, scores: ClassScores) -> float:
        return scores.shared(cuts.precision_areas)[0]

    def _error(self, scores: ClassScores) -> float:
        return score_errors.average_precision(scores)


class AveragePrecision(Area[AreaOrRowAverage]):
    """The mean, over the positives, of the precision at their scores.

    Args:
        average: Over classes: "macro", "weighted", "micro", "samples", or None for a dict.
        pos_label: The positive label, unless it is 1 or True.
        classes: Every label that may occur, in the order of the columns of scores.
        logits: For columns that are not probabilities: True applies softmax, and False nothing.
        both_classes: Whether two columns count as two classes, not as the positive one alone.
        buffer: How values are kept: `Exact()`, the default, or a `Sketch` or `Reservoir`.

    >>> round(ag.AveragePrecision().evaluate([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8]), 4)
    0.8333
    """

    def _of_rows(self, true: Array, scores: Array) -> Array:
        return steps.row_average_precision(true, scores)

    def _value(self, scores: ClassScores) -> float:
        return scores.shared(cuts.precision_areas)[1]

    def _error(self, scores: ClassScores) -> float:
        return score_errors.average_precision(scores)

    def _limits(self, scores: ClassScores) -> tuple[float, float]:
        return bounds.average_precision(scores)

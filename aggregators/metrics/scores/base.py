"""What metrics of ordered scores have in common: for two classes, and for each class against the rest."""

from __future__ import annotations

import math
from dataclasses import KW_ONLY
from typing import Any, ClassVar

import numpy as np

from aggregators._util.arrays import Array
from aggregators.core.aggregator import Value
from aggregators.core.plan import Scope
from aggregators.inputs.column_types import INDICATOR
from aggregators.metrics.base import Buffered, Formulas, Metric, Samples, pairs
from aggregators.metrics.classes import Classes, ClassifierMetric, class_list, class_positions, is_multilabel
from aggregators.metrics.rowwise import sigmoid
from aggregators.metrics.score_columns import class_scores, raw_scores, sortable
from aggregators.states.base import State
from aggregators.states.scores.by_class import ClassScores, Scores
from aggregators.states.scores.values import is_exact
from aggregators.stats import intervals, score_errors
from aggregators.stats.intervals import UNKNOWN


class ScoreMetric(Buffered[Value], ClassifierMetric[Value]):
    """A function of the negatives' and the positives' scores, which `buffer` keeps."""

    lower_is_better: ClassVar[bool | None] = False
    _tasks: ClassVar[tuple[str, ...]] = ("binary", "anomaly")
    _samples: ClassVar[Samples] = (("binary", {}),)

    def _value(self, scores: ClassScores) -> Any:
        raise NotImplementedError

    def _limits(self, scores: ClassScores) -> tuple[Any, Any]:
        """Certain bounds on the value, for scores that are not all known."""
        exact = is_exact(scores.negatives) and is_exact(scores.positives)
        return (self._value(scores),) * 2 if exact else UNKNOWN

    def _as_thresholds(self, scores: Any) -> Any:
        """Kept scores as `threshold=` takes them. Logits are kept as they are, since large ones would tie."""
        return sigmoid(np.asarray(scores)) if self.logits else scores

    def _states(self, on: Scope) -> tuple[State, ...]:
        positive, scores = self._positive_rows(on), sortable(on, self._positive_scores(on))
        return (Scores(positive, scores, on.weights, self._buffer(on)),)

    def _combine(self, values: list[Any], state: Scores) -> Any:
        """The result for each slot, from a value for each of the state's cells."""
        return values

    def _formula(self, state: Scores) -> Any:
        return self._combine([self._value(scores) for scores in state.read()], state)

    def _paired(self, ends: list[tuple[Any, Any]], state: Scores) -> Any:
        return pairs(*(self._combine([pair[side] for pair in ends], state) for side in (0, 1)))

    def _bounds(self, state: Scores) -> Any:
        if not state.approximate:
            return super()._bounds(state)
        return self._paired(list(map(self._limits, state.read())), state)

    def _error(self, scores: ClassScores) -> float:
        """The standard error of the value."""
        return score_errors.resampled(self._value, scores)

    def _estimates(self, state: Scores) -> Any:
        if self._bootstrap == "invalid":
            return super()._estimates()
        return score_errors.estimates(self._formula, self._combine, self._error, state)

    def _events(self, state: Scores) -> Array | float:
        return np.asarray(intervals.class_draws(state).min(axis=0))


def _one_against_rest(positions: Array, width: int) -> Array:
    marks: Array = positions[:, np.newaxis] == np.arange(width)
    return marks


class OneVsRest(ScoreMetric[Value]):
    """A score metric that also takes a score for each class or label, and sets each against the rest."""

    _: KW_ONLY
    average: Any = "macro"
    both_classes: bool = False

    _tasks: ClassVar[tuple[str, ...]] = ("binary", "multiclass", "multilabel", "anomaly")

    def _is_binary(self, on: Scope) -> bool:
        """Whether only the positive class counts. Of two columns, another `average` asks for both."""
        if on.width("y_pred") != 2 or is_multilabel(on):
            return not on.width("y_pred")
        wants_both = self.both_classes or self.average != type(self).average
        return not wants_both and (self._has_positive() or self._needs_positive())

    def _has_positive(self) -> bool:
        return self.pos_label is not None or 1 in (self.classes or (1,))

    def _needs_positive(self) -> bool:
        """Whether a result for both of two classes could be mistaken for the positive one's."""
        return True

    def _states(self, on: Scope) -> tuple[State, ...]:
        if self._is_binary(on):
            return super()._states(on)
        if self.pos_label not in (None, 1) or (self.pos_label is not None and not on.width("y_true")):
            on.refuse("y_pred", "has a column for each class, and all of them count; drop pos_label=")
        return (self._matrix_state(on, class_list(on, self.classes)),)

    def _positive_cells(self, on: Scope, classes: Classes) -> int:
        if on.width("y_true"):
            on.same_width()
            return on.read("y_true", INDICATOR, matrix=True)
        return on.derive(_one_against_rest, class_positions(on, classes), width=len(classes))

    def _matrix_state(self, on: Scope, classes: Classes) -> State:
        positive = self._positive_cells(on, classes)
        scores = raw_scores(on) if is_multilabel(on) else class_scores(on, self.logits)
        kept_apart = None if self.average == "micro" else classes
        return Scores(positive, scores, on.weights, self._buffer(on), kept_apart)

    def _formulas(self, on: Scope) -> Formulas:
        keeps_softmax = self.logits and not self._is_binary(on) and not is_multilabel(on)
        return self._but(logits=False) if keeps_softmax else self

    def _combine(self, values: list[Any], state: Scores) -> Any:
        if state.classes is None:
            return values
        if self.average is None:
            slots = range(0, len(values), state.width)
            return [dict(zip(state.classes, values[at : at + state.width], strict=True)) for at in slots]
        weights = list(map(self._class_weight, values, state.read()))
        matrix, counted = (np.reshape(each, (-1, state.width)) for each in (values, weights))
        return np.where(counted > 0, matrix * counted, 0).sum(axis=1) / counted.sum(axis=1)

    def _estimates(self, state: Scores) -> Any:
        # "micro" pools a row's cells, which are not independent.
        return Metric._estimates(self) if self.average == "micro" else super()._estimates(state)

    def _class_weight(self, value: float, scores: ClassScores) -> float:
        """0 for an undefined class. One whose bounds alone are unknown makes the average's unknown."""
        if math.isnan(value) and math.isnan(self._value(scores)):
            return 0
        return scores.runs()[1].total if self.average == "weighted" else 1

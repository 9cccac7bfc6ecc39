"""How label metrics read predictions: labels, scores cut at a threshold, or a score for each class."""

from __future__ import annotations

from dataclasses import KW_ONLY
from typing import Any, ClassVar, NamedTuple

from aggregators._util.options import require_number
from aggregators.core.aggregator import Value
from aggregators.core.plan import Scope
from aggregators.inputs.column_types import INDICATOR
from aggregators.inputs.labels import Binary, Class, Label
from aggregators.metrics.base import Samples
from aggregators.metrics.classes import (
    BINARY,
    Classes,
    ClassifierMetric,
    class_list,
    class_positions,
    equals,
    is_multilabel,
    require_listed,
)
from aggregators.metrics.rowwise import first_best
from aggregators.metrics.score_columns import SCORE, exceeds, logit, raw_scores
from aggregators.states.base import State
from aggregators.states.label_table import LabelTable
from aggregators.stats import estimates


class Predictions(NamedTuple):
    """The columns of true and predicted labels, in the terms of `LabelTable`."""

    true: int
    predicted: int
    classes: Classes | None = None
    outputs: int = 0


class LabelMetric(ClassifierMetric[Value]):
    """A metric of predicted labels, of scores cut at `threshold`, or of a score for each of `classes`."""

    _: KW_ONLY
    threshold: float | None = None

    lower_is_better: ClassVar[bool | None] = False
    _tasks: ClassVar[tuple[str, ...]] = ("binary", "multiclass")
    _needs_scores = False
    _samples: ClassVar[Samples] = (("binary", {"threshold": 0.5}), ("labels", {}), ("multiclass", {}))

    def _check_options(self) -> None:
        super()._check_options()
        if self.threshold is not None and self.logits:
            require_number("threshold, a probability with logits=True,", self.threshold, 0, 1)
        elif self.threshold is not None:
            require_number("threshold", self.threshold)

    def _is_binary(self) -> bool:
        """Whether the formula singles out the positive class."""
        return False

    def _why_binary(self) -> str:
        if self.threshold is not None:
            return "threshold= is for two classes; drop it, and the best score wins"
        return "only the positive class counts here; for more classes, choose an average= or another metric"

    @property
    def _cut(self) -> float | None:
        """The threshold on the scale of the scores, or None if a vector holds labels."""
        return logit(0.5 if self.threshold is None else self.threshold) if self.logits else self.threshold

    def _listed(self, on: Scope) -> Classes | None:
        """The classes of predicted labels, if they are known in advance."""
        return tuple(self.classes) if self.classes else None

    def _predictions(self, on: Scope) -> Predictions:
        if is_multilabel(on):
            return self._multilabel(on)
        if on.width("y_pred") and self.threshold is None:
            return self._best_of_classes(on)
        if self._cut is not None:
            true = self._positive_rows(on)
            return Predictions(
                true, on.derive(exceeds, self._positive_scores(on), threshold=self._cut), BINARY
            )
        if self._is_binary():
            require_listed(on, self.classes, "y_true", "y_pred")
            two = Binary(self.pos_label)
            return Predictions(on.read("y_true", two), on.read("y_pred", two, memory_of="y_true"), BINARY)
        listed = self._listed(on)
        either = Class(listed) if listed else Label()
        return Predictions(on.read("y_true", either), on.read("y_pred", either, memory_of="y_true"), listed)

    def _multilabel(self, on: Scope) -> Predictions:
        if "multilabel" not in self._tasks:
            on.refuse("y_true", f"is a matrix, but {type(self).__name__} takes one label a row")
        if self._is_binary():
            on.refuse("y_true", "is a matrix, so choose an average= other than 'binary'")
        outputs, true = on.same_width(), on.read("y_true", INDICATOR, matrix=True)
        class_list(on, self.classes)
        if self._cut is None:
            return Predictions(true, on.read("y_pred", INDICATOR, matrix=True), BINARY, outputs)
        predicted = on.derive(exceeds, on.read("y_pred", SCORE, matrix=True), threshold=self._cut)
        return Predictions(true, predicted, BINARY, outputs)

    def _best_of_classes(self, on: Scope) -> Predictions:
        classes = class_list(on, self.classes)
        true, predicted = class_positions(on, classes), on.derive(first_best, raw_scores(on))
        if not self._is_binary():
            return Predictions(true, predicted, classes)
        position = self._positive_position(on)
        return Predictions(self._positive_rows(on), on.derive(equals, predicted, value=position), BINARY)

    def _table(self, on: Scope) -> LabelTable:
        true, predicted, classes, outputs = self._predictions(on)
        return LabelTable(true, predicted, on.weights, classes, outputs)

    def _states(self, on: Scope) -> tuple[State, ...]:
        return (self._table(on),)

    def _estimates(self, *states: Any, **_: Any) -> Any:
        return estimates.of_table(self._formula, *states)

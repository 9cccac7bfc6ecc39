"""The options `pos_label`, `classes` and `logits`, and the column of true classes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import KW_ONLY
from typing import Any

from aggregators._util.arrays import Array
from aggregators.core.aggregator import Value
from aggregators.core.plan import Scope
from aggregators.inputs.column_types import FINITE
from aggregators.inputs.labels import Binary, Class, OneHot
from aggregators.metrics.base import Metric
from aggregators.metrics.score_columns import SCORE, exceeds, score_of_two

Classes = tuple[Any, ...]
BINARY = False, True


def _is_label(value: Any) -> bool:
    return isinstance(value, str | int) or (isinstance(value, float) and value.is_integer())


def check_labels(classes: Any, pos_label: Any = None) -> None:
    """Refuse a `classes` or `pos_label` that no column of labels could match."""
    if not (pos_label is None or _is_label(pos_label)):
        raise TypeError(f"pos_label must be a whole number, string or boolean, not {pos_label!r}")
    if classes is None:
        return
    if not isinstance(classes, tuple) or not all(map(_is_label, classes)):
        raise TypeError(f"classes must be a list of whole numbers, strings or booleans, not {classes!r}")
    if len(classes) < 2 or len(set(classes)) < len(classes):
        raise ValueError(f"classes must list two or more labels, each once, not {list(classes)}")


def class_list(on: Scope, classes: Sequence[Any] | None) -> Classes:
    """The class of each column of `y_pred`, which must be a matrix."""
    width = on.matrix("y_pred", "a column for each class", len(classes) if classes else 2)
    if classes and len(classes) != width:
        on.refuse("y_pred", f"has {width} columns for {len(classes)} classes; give each class a column")
    return tuple(classes or range(width))


def class_positions(on: Scope, classes: Classes) -> int:
    """The position in `classes` of each row's label, which may be one-hot."""
    if on.width("y_true"):
        on.same_width()
        return on.read("y_true", OneHot(), matrix=True)
    return on.read("y_true", Class(classes))


def is_multilabel(on: Scope) -> bool:
    return bool(on.width("y_true")) and not on.one_hot


def require_listed(on: Scope, classes: Sequence[Any] | None, *roles: str) -> None:
    """Refuse labels outside `classes`, in columns that are read as positive or not."""
    for role in roles if classes else ():
        on.read(role, Class(tuple(classes or ())))


def positives(on: Scope, pos_label: Any, *, signed: bool = True) -> int:
    """Whether each row's label is the positive one. Unless `signed`, labels -1 and 1 need `pos_label`."""
    if on.above_zero:
        return on.derive(exceeds, on.read("y_true", FINITE), threshold=0)
    if not signed and pos_label is None:  # only a check, so that the states stay shared with other metrics
        on.read("y_true", Binary(None, signed=False))
    return on.read("y_true", Binary(pos_label))


def equals(values: Array, value: int) -> Array:
    equal: Array = values == value
    return equal


class ClassifierMetric(Metric[Value]):
    """A metric of true classes, and of predictions that may be a score for each class."""

    _: KW_ONLY
    pos_label: Any = None
    classes: Sequence[Any] | None = None
    logits: bool | None = None

    def _check_options(self) -> None:
        super()._check_options()
        check_labels(self.classes, self.pos_label)

    @property
    def _positive_label(self) -> Any:
        return 1 if self.pos_label is None else self.pos_label

    def _positive_position(self, on: Scope) -> int:
        """Which of the two columns of `y_pred` is the positive class's."""
        classes = class_list(on, self.classes)
        if len(classes) != 2:
            on.refuse("y_pred", f"has {len(classes)} columns, but {self._why_binary()}")
        elif self._positive_label not in classes:
            remedy = "name both in order with classes=, and the positive one with pos_label="
            on.refuse("y_pred", f"has two columns, and either may be the positive class's; {remedy}")
        return int(classes[1] == self._positive_label)

    def _why_binary(self) -> str:
        return f"this {type(self).__name__} is for two classes; pass one score a row, or two"

    def _positive_rows(self, on: Scope, signed: bool = True) -> int:
        """Whether each row is positive, beside one score a row or two."""
        if on.width("y_pred"):
            position = self._positive_position(on)
            return on.derive(equals, class_positions(on, class_list(on, self.classes)), value=position)
        if self.classes and self.classes[1:] != (self._positive_label,):
            on.refuse("y_pred", "has one score a row, so classes= must be the negative label, then pos_label")
        require_listed(on, self.classes, "y_true")
        return positives(on, self.pos_label, signed=signed)

    def _positive_scores(self, on: Scope) -> int:
        """The positive class's score, from one a row or two. With `logits`, its log-odds."""
        if on.width("y_pred"):
            return score_of_two(on, self._positive_position(on), self.logits)
        return on.read("y_pred", SCORE)

    def _truth(self, on: Scope) -> tuple[int, Classes]:
        """Each row's position among the classes, and those: False and True beside one score a row."""
        if not on.width("y_pred"):
            return self._positive_rows(on), BINARY
        classes = class_list(on, self.classes)
        return class_positions(on, classes), classes

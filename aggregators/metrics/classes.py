"""The options `pos_label`, `classes` and `labels`, and the column of true classes that they describe."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from aggregators.core.plan import Scope
from aggregators.inputs.labels import Class
from aggregators.metrics import columns

BINARY = False, True


def positive_label(pos_label: Any) -> Any:
    return 1 if pos_label is None else pos_label


def check_subset(labels: Any) -> None:
    """Refuse a `labels` that is not a list of distinct labels of one type."""
    if not isinstance(labels, tuple) or not all(isinstance(label, str | int) for label in labels):
        raise TypeError(f"labels must be a list of integers, strings or booleans, not {labels!r}")
    if not 0 < len(labels) == len(set(labels)):
        raise ValueError(f"labels must list one or more labels, each once, not {list(labels)}")
    if len({isinstance(label, str) for label in labels}) > 1:
        raise ValueError(f"labels must be all text or all numbers, not {list(labels)}")


def require_listed(on: Scope, classes: Sequence[Any] | None, *roles: str) -> None:
    """Refuse labels outside `classes`, in columns that are read as positive or not."""
    for role in roles if classes else ():
        on.read(role, Class(tuple(classes or ())))


def positive_rows(on: Scope, pos_label: Any, classes: Sequence[Any] | None) -> int:
    """Whether each row is positive, beside one score a row."""
    if classes and classes[1:] != (positive_label(pos_label),):
        on.refuse("y_pred", "has one score a row, so classes= must be the negative label, then pos_label")
    require_listed(on, classes, "y_true")
    return columns.positives(on, pos_label)


def true_classes(on: Scope, pos_label: Any, classes: Sequence[Any] | None) -> tuple[int, columns.Classes]:
    """The column of each row's position among the classes, and those; False and True for one score a row."""
    if not on.width("y_pred"):
        return positive_rows(on, pos_label, classes), BINARY
    listed = columns.class_list(on, classes)
    return columns.class_positions(on, listed), listed


def refuse_pos_label(on: Scope) -> None:
    """Refuse a matrix of scores, from a metric whose `pos_label` would then be ignored."""
    on.refuse("y_pred", "is a matrix, but pos_label= is for one score a row, such as y_pred[:, 1]")

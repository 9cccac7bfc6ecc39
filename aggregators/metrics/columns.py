"""Columns that several families of metrics declare."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from aggregators._util.arrays import Array
from aggregators.core.plan import Scope
from aggregators.inputs.column_types import FINITE
from aggregators.inputs.labels import Binary, Class, OneHot

Classes = tuple[Any, ...]
_TILE = 1000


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


def _is_label(value: Any) -> bool:
    return isinstance(value, str | int) or (isinstance(value, float) and value.is_integer())


def exceeds(scores: Array, threshold: float) -> Array:
    return scores > np.float64(threshold)


def positives(on: Scope, pos_label: Any, *, signed: bool = True) -> int:
    """Whether each row's label is the positive one."""
    if on.above_zero:
        return on.derive(exceeds, on.read("y_true", FINITE), threshold=0)
    if not signed and pos_label is None:  # only a check, so that the states stay shared with other metrics
        on.read("y_true", Binary(None, signed=False))
    return on.read("y_true", Binary(pos_label))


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


def first_best(scores: Array, lowest: bool = False) -> Array:
    """The column of each row's highest (or lowest) score; the first wins a tie."""
    width = scores.shape[1]
    if width > 24 or len(scores) < _TILE:
        best: Array = scores.argmin(axis=1) if lowest else scores.argmax(axis=1)
        return best
    # argmax pays a call for each row; on short rows it is faster to work a column at a time, in tiles.
    whole = len(scores) - len(scores) % _TILE
    columns = np.ascontiguousarray(scores[:whole].reshape(-1, _TILE, width).transpose(0, 2, 1))
    top = (np.min if lowest else np.max)(columns, axis=1, keepdims=True)
    marks = (columns == top).view(np.uint8)
    marks *= np.arange(width, 0, -1, dtype=np.uint8)[:, np.newaxis]
    best = np.empty(len(scores), np.intp)
    best[:whole], best[whole:] = width - marks.max(axis=1).ravel(), first_best(scores[whole:], lowest)
    return best


def pick(scores: Array, positions: Array) -> Array:
    """One cell from each row."""
    if not scores.flags.c_contiguous:
        return np.asarray(scores[np.arange(len(scores)), positions])
    return np.asarray(scores.take(np.arange(0, scores.size, scores.shape[1]) + positions))

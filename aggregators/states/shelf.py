"""Columns of rows that a state keeps as they came: growing, picking and saving them."""

from __future__ import annotations

from typing import Any, TypeAlias

import numpy as np

from aggregators.common import Array
from aggregators.states.saved import Saved, require

Columns: TypeAlias = "list[Array | None]"

_PLAIN_OBJECTS = str, int, bool, type(None)


def lengthened(values: Array, rows: int) -> Array:
    """The array, or a copy padded with zeros that holds this many rows, with room to spare."""
    if rows <= len(values):
        return values
    longer = np.zeros((max(rows, len(values) * 3 // 2), *values.shape[1:]), values.dtype)
    longer[: len(values)] = values
    return longer


def rows_at(columns: Columns, index: Array | slice) -> Columns:
    return [None if values is None else values[index] for values in columns]


def storable(values: Array) -> Array:
    """Text as objects, so that a longer string may follow; integers as int64."""
    if values.dtype.kind == "U":
        return values.astype(object)
    return values.astype(np.int64, copy=False) if values.dtype.kind in "iu" else values


def put(values: Array, row: int, value: Any) -> bool:
    """Write a Python scalar, and say whether the column's type holds it exactly."""
    if values.dtype.kind == "O" and type(value) not in _PLAIN_OBJECTS:
        return False
    try:
        values[row] = value
    except (TypeError, ValueError, OverflowError):
        return False
    return bool(values.item(row) == value)


def dump_column(values: Array | None) -> dict[str, Any]:
    if values is not None and values.dtype.kind == "O":
        return {"labels": values.tolist()}
    if values is not None and values.dtype.kind == "M":
        return {"microseconds": values.view(np.int64)}
    return {"values": values}


def restore_column(saved: Saved, rows: int) -> Array | None:
    if saved.has("labels"):
        labels = saved.labels("labels")
        require(len(labels) == rows, "a column has the wrong length")
        return np.fromiter(labels, object, rows)
    if saved.has("microseconds"):
        return saved.array("microseconds", "i", (rows,)).view("M8[us]")
    if not saved.has("values"):
        return None
    shape = (rows, None) if saved.value("values", np.ndarray).ndim > 1 else (rows,)
    return saved.array("values", "bidf", shape)

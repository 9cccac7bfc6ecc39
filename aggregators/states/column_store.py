"""Columns of rows that a state keeps as they came: growing, writing, comparing and saving them."""

from __future__ import annotations

from typing import Any, TypeAlias

import numpy as np

from aggregators._util.arrays import Array
from aggregators._util.errors import InputError
from aggregators.inputs.binding import ABSENT
from aggregators.inputs.reader import shape_name, width_of
from aggregators.inputs.times import MIXED_TIMES, is_dated
from aggregators.states.dump_reader import DumpReader, require

Columns: TypeAlias = "list[Array | None]"
Row = list[Any]  # a Python scalar for each column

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


def row_at(columns: Columns, at: int) -> Row:
    """One row, with NaN for the columns that are not kept."""
    return [np.nan if values is None else values.item(at) for values in columns]


def put_row(columns: Columns, at: int, row: Row) -> bool:
    """Write a row, with NaN for what is `ABSENT`. Says whether the columns, as they are, hold it exactly."""
    for number, (values, value) in enumerate(zip(columns, row, strict=True)):
        if values is not None:
            values = columns[number] = lengthened(values, at + 1)
            if not _put(values, at, value):
                return False
        elif value is not ABSENT:
            return False
    return True


def _put(values: Array, row: int, value: Any) -> bool:
    if value is ABSENT and values.dtype.kind == "f":
        values[row] = np.nan
        return True
    if values.dtype.kind == "O" and type(value) not in _PLAIN_OBJECTS:
        return False
    try:
        values[row] = value
    except (TypeError, ValueError, OverflowError):
        return False
    return bool(values.item(row) == value)


def differing(ours: Array, theirs: Array) -> Array:
    """Which rows differ, taking NaN as equal to NaN."""
    differs = (ours != theirs) & ((ours == ours) | (theirs == theirs))
    return np.asarray(differs if differs.ndim == 1 else differs.any(axis=1))


def require_same_form(kept: Array, values: Array, name: Any) -> None:
    if kept.shape[1:] != values.shape[1:]:
        shapes = f"{shape_name(width_of(values))} where {shape_name(width_of(kept))} is expected"
        raise InputError(f"has {shapes}; keep one shape", column=name)
    if is_dated(kept) != is_dated(values):
        raise InputError(MIXED_TIMES, column=name)


def dump_column(values: Array | None) -> dict[str, Any]:
    if values is not None and values.dtype.kind == "O":
        return {"labels": values.tolist()}
    if values is not None and values.dtype.kind == "M":
        return {"microseconds": values.view(np.int64)}
    return {"values": values}


def restore_column(saved: DumpReader, rows: int) -> Array | None:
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

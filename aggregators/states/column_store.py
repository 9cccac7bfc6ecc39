"""Columns of rows that a state keeps as they came: growing, writing, comparing and saving them."""

from __future__ import annotations

from typing import Any, TypeAlias

import numpy as np

from aggregators._util.arrays import Array
from aggregators._util.errors import InputError
from aggregators.inputs.binding import ABSENT
from aggregators.inputs.reader import shape_name, width_of
from aggregators.inputs.times import MIXED_TIMES, is_dated
from aggregators.states.base import Transaction
from aggregators.states.dump_reader import DumpReader, require
from aggregators.states.keys.codebook import dump_values, restore_values

Columns: TypeAlias = "list[Array | None]"

_PLAIN_OBJECTS = str, int, bool, type(None)
_NARROW_FLOATS: dict[Any, Any] = {2: np.float16, 4: np.float32}  # by size in bytes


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


def dump_column(values: Array | None) -> dict[str, Any]:
    if values is not None and values.dtype.kind == "O":
        return {"labels": dump_values(values)}
    if values is not None and values.dtype.kind == "M":
        return {"microseconds": values.view(np.int64)}
    if values is not None and values.dtype == np.float16:  # which saved files do not hold
        return {"values": values.astype(np.float32), "is_float16": True}
    return {"values": values}


def restore_column(saved: DumpReader, rows: int) -> Array | None:
    if saved.has("labels"):
        labels = restore_values(saved, "labels")
        require(len(labels) == rows, "a column has the wrong length")
        return labels.astype(object, copy=False)
    if saved.has("microseconds"):
        return saved.array("microseconds", "i", (rows,)).view("M8[us]")
    if not saved.has("values"):
        return None
    shape = (rows, None) if saved.value("values", np.ndarray).ndim > 1 else (rows,)
    values = saved.array("values", "bidf", shape)
    return values.astype(np.float16) if saved.has("is_float16") else values


class ColumnStore:
    """One column, whose rows are written in any order. A row that was given no value holds NaN.

    Its type widens to hold whatever comes. Floats also remember their own size, since a threshold is
    compared with a score in that score's precision.
    """

    def __init__(self, name: Any) -> None:
        self.name = name  # for messages
        self.values: Array | None = None
        self._sizes: Array = np.zeros(0, np.uint8)  # in bytes

    def take(self, rows: Array) -> Array | None:
        """These rows. Floats that all came in one size have it again."""
        if self.values is None:
            return None
        values = self.values[rows]
        if values.dtype.kind == "f" and len(rows):
            return values.astype(_NARROW_FLOATS.get(self.float_sizes(rows).max(), np.float64), copy=False)
        return values

    def float_sizes(self, rows: Array) -> Array:
        return self._sizes[rows] if len(self._sizes) else np.full(len(rows), 8, np.uint8)

    def take_one(self, row: int) -> Any:
        if self.values is None:
            return np.nan
        narrow = _NARROW_FLOATS.get(self._sizes.item(row)) if len(self._sizes) else None
        return narrow(self.values.item(row)) if narrow else self.values.item(row)

    def prepare(self, values: Array | None, length: int, transaction: Transaction, has_rows: bool) -> None:
        """Make the column this long, and wide enough for these values. None stands for NaN."""
        if values is None and self.values is None:
            return
        transaction.if_refused(vars(self).update, dict(vars(self)))
        values = np.zeros(0) if values is None else values
        if self.values is None:
            self.values = np.full(length, np.nan) if has_rows else np.zeros_like(values[:0])
        self._require_same_form(self.values, values)
        self.values = self.values.astype(np.result_type(self.values, values), copy=False)
        self.lengthen(length)

    def lengthen(self, length: int) -> None:
        if self.values is not None:
            self.values = lengthened(self.values, length)
            if self.values.dtype.kind == "f" and len(self._sizes) < len(self.values):
                added = np.full(len(self.values) - len(self._sizes), 8, np.uint8)
                self._sizes = np.concatenate([self._sizes, added])

    def _require_same_form(self, kept: Array, values: Array) -> None:
        if kept.shape[1:] != values.shape[1:]:
            shapes = f"{shape_name(width_of(values))} where {shape_name(width_of(kept))} is expected"
            raise InputError(f"has {shapes}; keep one shape", column=self.name)
        if is_dated(kept) != is_dated(values):
            raise InputError(MIXED_TIMES, column=self.name)

    def put(self, rows: Array, values: Array | None, sizes: Array | None = None) -> None:
        """Write rows that `prepare` has made room for. `sizes` are for floats from another store."""
        if self.values is not None:
            self.values[rows] = np.nan if values is None else values
        if len(self._sizes):
            self._sizes[rows] = 8
            if values is not None and values.dtype.kind == "f":
                self._sizes[rows] = values.itemsize if sizes is None else sizes

    def put_one(self, row: int, value: Any) -> bool:
        """Write a scalar, or NaN if it is `ABSENT`. Says whether the column, as it is, holds it exactly."""
        if (values := self.values) is None:
            return value is ABSENT
        if len(self._sizes):
            self._sizes[row] = value.itemsize if type(value) in (np.float32, np.float16) else 8
            if value is ABSENT:
                values[row] = np.nan
                return True
        value = value.item() if isinstance(value, np.generic) else value
        if values.dtype.kind == "O" and type(value) not in _PLAIN_OBJECTS:
            return False
        try:
            values[row] = value
        except (TypeError, ValueError, OverflowError):
            return False
        return bool(values.item(row) == value)

    def part(self, rows: Array) -> ColumnStore:
        """A new store of these rows."""
        part = ColumnStore(self.name)
        part.values = None if self.values is None else self.values[rows]
        part._sizes = self._sizes[rows] if len(self._sizes) else part._sizes
        return part

    def dump(self) -> dict[str, Any]:
        if self.values is None or self.values.dtype.kind != "f":
            return dump_column(self.values)
        values = self.values.astype(np.float64 if (self._sizes == 8).any() else np.float32, copy=False)
        narrower = {
            f"float{8 * size}": self._sizes == size for size in _NARROW_FLOATS if size < values.itemsize
        }
        return dump_column(values) | {name: rows for name, rows in narrower.items() if rows.any()}

    def restore(self, saved: DumpReader, length: int) -> None:
        self.values = restore_column(saved, length)
        if self.values is not None and self.values.dtype.kind == "f":
            self._sizes = np.full(length, self.values.itemsize, np.uint8)
            for size in _NARROW_FLOATS:
                if saved.has(name := f"float{8 * size}"):
                    self._sizes[saved.array(name, "b", (length,))] = size

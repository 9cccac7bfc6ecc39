"""Columns of rows that a state keeps as they came: growing, picking and saving them."""

from __future__ import annotations

from typing import Any, NamedTuple, TypeAlias

import numpy as np

from aggregators.common import Array, InputError
from aggregators.inputs.kinds import Kind
from aggregators.inputs.labels import Binary, Class, Label, OneHot
from aggregators.inputs.times import Time
from aggregators.states.saved import Saved, require

Columns: TypeAlias = "list[Array | None]"


class Rule(NamedTuple):
    """How a kept column came about: read as `kind` from a source of `width`, or without a kind, derived."""

    column: int
    kind: Kind | None = None
    width: int = 0
    optional: bool = False

    def require(self, values: Array | None) -> None:
        """Refuse saved values that reading could not have given."""
        if values is None:
            return require(self.optional, "a column is missing")
        try:
            require(self._allows(values), "a column holds something that it cannot")
        except InputError as error:
            require(False, error.problem)

    def _allows(self, values: Array) -> bool:
        kind, dtype = self.kind, values.dtype.kind
        if kind is None:
            return dtype in "bif"
        if isinstance(kind, Class | OneHot):
            classes = len(kind.classes) if isinstance(kind, Class) else self.width
            return dtype == "i" and values.ndim == 1 and values.min() >= 0 and values.max() < classes
        if (values.ndim > 1) != bool(self.width):
            return False
        if isinstance(kind, Binary):
            return dtype == "b"
        again = (
            kind.read_after(values, frozenset())[0] if isinstance(kind, Label | Time) else kind.read(values)
        )
        return dtype in (again.dtype.kind, "O" if again.dtype.kind != "f" else "f")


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
    kind = values.dtype.kind
    return (
        values.astype(object)
        if kind == "U"
        else values.astype(np.int64, copy=False)
        if kind in "iu"
        else values
    )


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
    return saved.array(
        "values", "bidf", (rows, None) if saved.value("values", np.ndarray).ndim > 1 else (rows,)
    )

"""Columns and tables of other libraries as NumPy arrays, without importing those libraries."""

from __future__ import annotations

import sys
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from aggregators._util.arrays import Array
from aggregators._util.errors import InputError

EXACT_INTEGERS = 2**53  # float64 holds every integer up to here
_WORTH_ENCODING = 4096  # rows of text from which it pays to let their library find the distinct ones


def column_names(table: Any) -> Collection[Any] | None:
    """The names in a mapping or a pandas, polars, Arrow or structured NumPy table; None for anything else."""
    if isinstance(table, np.ndarray):
        return tuple(table.dtype.names or ()) or None
    if isinstance(table, dict | Mapping):
        return table.keys()
    for attribute in "column_names", "columns":
        if hasattr(type(table), attribute):  # on the type, as pandas would also find a column of that name
            names: Collection[Any] = getattr(table, attribute)
            return names
    return None


def as_array(values: Any) -> Array:
    """A scalar, column or matrix as an array that may share the caller's memory. Nulls become None or NaN."""
    if type(values) is np.ndarray and values.dtype.kind != "O":
        return values
    array = _convert(values)
    return _stack_rows(array) if array.dtype.kind == "O" and array.ndim == 1 else array


def side_by_side(columns: Sequence[Any]) -> Array:
    """Several columns as one matrix."""
    arrays = [as_array(column) for column in columns]
    if len({array.shape for array in arrays}) > 1:
        raise InputError("the columns differ in length; give each one value per row")
    if any(array.dtype.kind not in "biuf" for array in arrays):
        arrays = [array.astype(object) for array in arrays]
    return np.stack(arrays).T


def is_missing(value: Any) -> bool:
    """Whether a Python object stands for no value."""
    return value is None or type(value).__name__ == "NAType" or (value != value) is True or _is_nan(value)


def _is_nan(value: Any) -> bool:
    return isinstance(value, np.generic) and bool(value != value)


def missing_rows(values: Array) -> Array:
    """Which rows hold a NaN, None or null."""
    if values.dtype.kind in "OT":
        gaps = np.fromiter(map(is_missing, values.flat), bool, values.size)
    else:
        gaps = values != values
    rows: Array = np.asarray(gaps.reshape(len(values), -1).any(axis=1))
    return rows


def _convert(values: Any) -> Array:
    if isinstance(values, list | tuple):
        return _from_list(values)
    library = type(values).__module__.partition(".")[0]
    if library in _CONVERTERS:
        names = column_names(values)
        if names is None:
            return _CONVERTERS[library](values)
        return side_by_side(
            [column for _, column in values.items()] if library == "pandas" else [values[n] for n in names]
        )
    if hasattr(values, "detach"):
        tensor = values.detach().cpu()
        narrow = tensor.is_floating_point() and tensor.element_size() < 4  # NumPy has no bfloat16
        return np.asarray((tensor.float() if narrow else tensor).numpy())
    if hasattr(values, "toarray"):
        return np.asarray(values.toarray())
    if isinstance(values, np.ndarray) and hasattr(values, "mask") and values.mask.any():
        return np.array(values.tolist(), object)
    if isinstance(values, Iterator | set | frozenset | Mapping):
        raise TypeError(f"a {type(values).__name__} is not a column; pass a list or an array")
    return np.asarray(values, object if isinstance(values, str) else None)


def _objects(values: Sequence[Any]) -> Array:
    return np.fromiter(values, object, len(values))


def _from_list(values: Sequence[Any]) -> Array:
    if values and hasattr(values[0], "detach"):
        values = [as_array(value) for value in values]
    elif values and hasattr(values[0], "as_py"):
        values = [value.as_py() for value in values]
    if values and isinstance(values[0], str):
        return _objects(values)
    try:
        array = np.array(values)
    except ValueError:  # rows of unequal length, or missing rows
        return _objects(values)
    # NumPy would turn [1, "a"] into text, and round a large id that stands beside a NaN.
    kind = array.dtype.kind
    if kind in "US" or (
        kind == "f" and array.size and float(np.fmax.reduce(np.abs(array), None)) >= EXACT_INTEGERS
    ):
        return np.array(values, object)
    return array


def _decoded(distinct: Sequence[Any], codes: Any) -> Array:
    """A column from its distinct values, where code -1 is a null. Equal strings then share one object."""
    return np.asarray(_objects([*distinct, None]).take(codes))


def _from_pandas(series: Any) -> Array:
    dtype = getattr(series, "dtype", None)
    if dtype is None or isinstance(dtype, np.dtype):
        return np.asarray(getattr(series, "values", series))
    array = getattr(series, "array", series)
    if getattr(dtype, "storage", None) == "pyarrow":
        return _from_arrow(array.__arrow_array__())
    if dtype.kind == "M":
        return np.asarray(array.to_numpy(f"datetime64[{dtype.unit}]"))
    if dtype.kind != "f" and array.isna().any():
        return np.asarray(array.astype(object))
    return np.asarray(array)


def _from_polars(series: Any) -> Array:
    kind = type(series.dtype).__name__
    if kind == "List" and len(series) and not series.null_count():
        lengths = series.list.len()
        if lengths.min() == lengths.max() > 0:
            return _from_polars(series.explode()).reshape(len(series), -1)
    if kind in ("String", "Categorical", "Enum") and len(series) > _WORTH_ENCODING:
        text = series.cast(str)
        distinct = text.drop_nulls().unique()
        codes = text.cast(sys.modules["polars"].Enum(distinct)).to_physical().cast(int).fill_null(-1)
        return _decoded(distinct.to_list(), codes.to_numpy())
    if "Int" in kind and (series.null_count() or kind.endswith("128")):
        return _objects(series.to_list())
    return np.asarray(series.to_numpy())


def _from_arrow(column: Any) -> Array:
    if hasattr(column, "as_py"):
        return _convert(column.as_py())
    if hasattr(column, "combine_chunks"):
        column = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    if len(column) > _WORTH_ENCODING and str(column.type).endswith("string"):
        column = column.dictionary_encode()
    if hasattr(column, "dictionary_decode"):
        if "string" in str(column.type.value_type) and len(column.dictionary) <= len(column):
            return _decoded(column.dictionary.to_pylist(), column.indices.cast("int64").fill_null(-1))
        column = column.dictionary_decode()
    if hasattr(column, "value_lengths") and len(column) and not column.null_count:
        lengths = np.asarray(column.value_lengths())
        if lengths.min() == lengths.max() > 0:
            return _from_arrow(column.flatten()).reshape(len(column), -1)
    if column.null_count and str(column.type).startswith(("int", "uint")):
        return _objects(column.to_pylist())
    return np.asarray(column.to_numpy(zero_copy_only=False))


_CONVERTERS = {"pandas": _from_pandas, "polars": _from_polars, "pyarrow": _from_arrow}


def _stack_rows(cells: Array) -> Array:
    """A column whose cells are lists, as a matrix; any other column as it is."""
    first = next((cell for cell in cells if not is_missing(cell)), None)
    if not isinstance(first, list | tuple | np.ndarray):
        return cells
    width = len(first)
    rows = [[np.nan] * width if is_missing(cell) else cell for cell in cells]
    for number, row in enumerate(rows):
        if not isinstance(row, list | tuple | np.ndarray) or len(row) != width:
            raise InputError(f"the rows differ in length; give each {width} values", number)
    return _from_list(rows)

"""Columns and tables of other libraries as NumPy arrays, without importing those libraries."""

from __future__ import annotations

import sys
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from operator import attrgetter, methodcaller
from typing import Any

import numpy as np

from aggregators._util.arrays import Array
from aggregators._util.errors import InputError
from aggregators.inputs.streams import is_lazy

EXACT_INTEGERS = 2**53  # float64 holds every integer up to here
_WORTH_ENCODING = 4096  # rows of text from which it pays to let their library find the distinct ones


@dataclass(frozen=True)
class Columns:
    """The columns that a list in `columns=` picks from a table, to be read as one matrix."""

    names: tuple[Any, ...]
    values: list[Any]


def too_large_for(float_type: str) -> str:
    return f"is too large for {float_type} to hold exactly, so it may be rounded; read the column as integers"


def column_names(table: Any) -> Collection[Any] | None:
    """The names in a mapping or a pandas, polars, Arrow or structured NumPy table; None for anything else."""
    find = _name_finder(table.__class__)
    return None if find is None else find(table)


@cache
def _name_finder(cls: type) -> Callable[[Any], Collection[Any] | None] | None:
    if issubclass(cls, np.ndarray):
        return lambda array: array.dtype.names or None
    if issubclass(cls, Mapping):
        return methodcaller("keys")
    if is_lazy(cls):
        return None
    # On the class, since a pandas frame would also offer a column of that name.
    return next((attrgetter(each) for each in ("column_names", "columns") if hasattr(cls, each)), None)


def pandas_column(frame: Any, name: Any) -> Any:
    """A column of a pandas frame without its index. Making a Series would take ten times as long."""
    position = frame.columns.get_loc(name)
    return frame._get_column_array(position) if type(position) is int else frame[name]


def library_of(values: Any) -> str:
    return type(values).__module__.partition(".")[0]


def as_array(values: Any) -> Array:
    """A scalar, column or matrix as an array that may share the caller's memory. Nulls become None or NaN."""
    array = values if type(values) is np.ndarray else _converter(values.__class__)(values)
    return _stack_rows(array) if array.dtype.kind == "O" and array.ndim == 1 else array


def as_keys(values: Any) -> Array:
    """Like `as_array`, for keys and ids, which keep their time zone and must not have been rounded."""
    if type(values) is np.ndarray:
        return as_array(values)
    if isinstance(values, list | tuple):
        if values and hasattr(values[0], "detach"):
            return as_array(list(map(as_keys, values)))
        array = as_array(values)
        # Each number is judged by its own type, which NumPy widens to that of the widest.
        is_mixed = array.dtype.kind == "f" and array.ndim == 1 and len(set(map(type, values))) > 1
        return _objects(values) if is_mixed else array
    dtype = getattr(values, "dtype", getattr(values, "type", None))
    if getattr(getattr(dtype, "pyarrow_dtype", dtype), "tz", None) or getattr(dtype, "time_zone", None):
        distinct, positions = np.unique(as_array(values), return_index=True, return_inverse=True)[1:]
        if library_of(values) == "pyarrow":
            return _decoded(values.take(distinct).to_pylist(), positions)
        return _decoded(list(getattr(values, "iloc", values)[distinct]), positions)
    array = as_array(values)
    if array.dtype == np.float32 and "bfloat16" in str(dtype) and (rounded := np.abs(array) >= 256).any():
        raise InputError(f"{array.item(rounded.argmax())} {too_large_for('bfloat16')}", int(rounded.argmax()))
    return array


def side_by_side(columns: Sequence[Any]) -> Array:
    """Several columns as one matrix."""
    arrays = [as_array(column) for column in columns]
    if len({array.shape for array in arrays}) > 1:
        raise InputError("the columns differ in length; give each one value per row")
    if any(array.dtype.kind not in "biuf" for array in arrays):
        arrays = [array.astype(object) for array in arrays]
    return np.moveaxis(np.stack(arrays), 0, -1)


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


@cache
def _converter(cls: type) -> Callable[[Any], Array]:
    """The function that turns values of this class into an array."""
    library = cls.__module__.partition(".")[0]
    if issubclass(cls, list | tuple):
        return _from_list
    if hasattr(cls, "detach"):
        return _from_tensor
    if cls is Columns:
        return lambda columns: side_by_side(columns.values)
    if is_lazy(cls):
        raise TypeError(f"a {cls.__name__} can only be the one table of update(); here, collect it first")
    if library in _COLUMN_CONVERTERS:
        is_table = hasattr(cls, "columns") or hasattr(cls, "column_names")
        return _from_table if is_table else _COLUMN_CONVERTERS[library]
    if hasattr(cls, "toarray"):
        return lambda sparse: np.asarray(sparse.toarray())
    if _is_masked(cls):
        return _from_masked
    if issubclass(cls, Iterator | set | frozenset | Mapping):
        raise TypeError(f"a {cls.__name__} is not a column; pass a list or an array")
    return partial(np.asarray, dtype=object) if issubclass(cls, str | bytes) else np.asarray


def _from_table(table: Any) -> Array:
    if library_of(table) == "pandas":
        return side_by_side([table._get_column_array(position) for position in range(table.shape[1])])
    return side_by_side([table[name] for name in column_names(table) or ()])


def _from_masked(values: Any) -> Array:
    if not values.mask.any():
        return np.asarray(values)
    if values.dtype.kind in "fmM":
        return np.asarray(values.filled(np.array(None).astype(values.dtype)))  # NaN or NaT
    return np.array(values.tolist(), object)


def _is_masked(cls: type) -> bool:
    return issubclass(cls, np.ndarray) and hasattr(cls, "mask")


def _from_tensor(tensor: Any) -> Array:
    if tensor.requires_grad or not tensor.is_cpu:
        tensor = tensor.detach().cpu()
    array: Array = (tensor.float() if _numpy_lacks(tensor.dtype) else tensor).numpy()
    return array


@cache
def _numpy_lacks(torch_type: Any) -> bool:
    return str(torch_type).startswith(("torch.bfloat16", "torch.float8"))


def _objects(values: Sequence[Any]) -> Array:
    return np.fromiter(values, object, len(values))


def _from_list(values: Sequence[Any]) -> Array:
    if values and hasattr(values[0], "detach"):
        values = [as_array(value)[()] for value in values]
    elif values and hasattr(values[0], "as_py"):
        values = [value.as_py() for value in values]
    if values and isinstance(values[0], str | bytes):
        return _objects(values)
    if any(map(_is_masked, types := set(map(type, values)))):  # NumPy would read what is under the mask
        rows = [as_array(value) if _is_masked(type(value)) else value for value in values]
        return _from_list([row[()] if isinstance(row, np.ndarray) else row for row in rows])
    if len(types) > 1 and not types.isdisjoint((np.datetime64, np.timedelta64)):
        return _objects(values)
    for narrow in types & {np.float32, np.float16} if len(types) > 1 else ():
        if all(type(value) is narrow or is_missing(value) for value in values):
            # A gap must not widen the others, since a threshold is compared in their own type.
            return np.array([value if type(value) is narrow else np.nan for value in values], narrow)
    try:
        array = np.array(values)
    except ValueError:  # rows of unequal length, or missing rows
        return _objects(values)
    # NumPy would turn [1, "a"] into text, and round a large id that stands beside a NaN.
    code = array.dtype.kind
    may_be_rounded = code == "f" and types != {float} and array.size
    if code in "US" or (may_be_rounded and float(np.fmax.reduce(np.abs(array), None)) >= EXACT_INTEGERS):
        return np.array(values, object)
    return array


def _decoded(distinct: Sequence[Any], codes: Any) -> Array:
    """A column from its distinct values, where code -1 is a null. Equal strings then share one object."""
    return np.asarray(_objects([*distinct, None]).take(codes))


def _in_rows(items: Array, rows: int) -> Array:
    return items.reshape(rows, -1, *items.shape[1:])


def _from_pandas(series: Any) -> Array:
    dtype = getattr(series, "dtype", None)
    if dtype is None or isinstance(dtype, np.dtype):
        return np.asarray(getattr(series, "_values", series))
    array = getattr(series, "array", series)
    if getattr(dtype, "storage", None) == "pyarrow":
        return _from_arrow(array.__arrow_array__())
    if dtype.name == "category" and (categories := as_keys(dtype.categories)).dtype.kind == "O":
        return _decoded(categories.tolist(), array.codes)
    if dtype.name.startswith(("period", "interval")):
        codes, distinct = array.factorize()
        return _decoded(list(distinct), codes)
    if dtype.kind == "M":
        return np.asarray(array.to_numpy(f"datetime64[{dtype.unit}]"))
    if dtype.kind != "f" and array.isna().any():
        return np.asarray(array.astype(object))
    return np.asarray(array)


def _from_polars(series: Any) -> Array:
    name = type(series.dtype).__name__
    if name == "List" and len(series) and not series.null_count():
        lengths = series.list.len()
        if lengths.min() == lengths.max() > 0:
            return _in_rows(_from_polars(series.explode()), len(series))
    if name in ("String", "Categorical", "Enum") and len(series) > _WORTH_ENCODING:
        text = series.cast(str)
        distinct = text.drop_nulls().unique()
        codes = text.cast(sys.modules["polars"].Enum(distinct)).to_physical().cast(int).fill_null(-1)
        return _decoded(distinct.to_list(), codes.to_numpy())
    if "Int" in name and (series.null_count() or name.endswith("128")):
        return _objects(series.to_list())
    return np.asarray(series.to_numpy())


def _from_arrow(column: Any) -> Array:
    if hasattr(column, "as_py"):
        return as_array(column.as_py())
    if hasattr(column, "combine_chunks"):
        column = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    if len(column) > _WORTH_ENCODING and str(column.type).endswith("string"):
        column = column.dictionary_encode()
    if hasattr(column, "dictionary_decode"):
        if "string" in str(column.type.value_type) and len(column.dictionary) <= len(column):
            return _decoded(column.dictionary.to_pylist(), column.indices.cast("int64").fill_null(-1))
        column = column.dictionary_decode()
    if getattr(column.type, "extension_name", "").startswith("pandas."):  # periods and bins
        present = ~np.asarray(column.is_null())  # pandas would make a bin of a null's edges
        return _decoded(list(column.drop_null().to_pandas()), np.where(present, present.cumsum() - 1, -1))
    if hasattr(column, "value_lengths") and len(column) and not column.null_count:
        lengths = np.asarray(column.value_lengths())
        if lengths.min() == lengths.max() > 0:
            return _in_rows(_from_arrow(column.flatten()), len(column))
    if column.null_count and str(column.type).startswith(("int", "uint")):
        return _objects(column.to_pylist())
    return np.asarray(column.to_numpy(zero_copy_only=False))


_COLUMN_CONVERTERS = {"pandas": _from_pandas, "polars": _from_polars, "pyarrow": _from_arrow}


def _stack_rows(cells: Array) -> Array:
    """A column whose cells are lists, as a matrix; any other column as it is."""
    if not len(cells) or type(cells[0]) is str:
        return cells
    first = next((cell for cell in cells if not is_missing(cell)), None)
    if not isinstance(first, list | tuple | np.ndarray):
        return cells
    width = len(first)
    is_float = isinstance(first, np.ndarray) and first.dtype.kind == "f"
    gap = np.full_like(first, np.nan) if is_float else [np.nan] * width
    rows = [gap if is_missing(cell) else cell for cell in cells]
    for number, row in enumerate(rows):
        if not isinstance(row, list | tuple | np.ndarray) or len(row) != width:
            raise InputError(f"the rows differ in length; give each {width} values", number)
    return _from_list(rows)

"""A batch of arrays, with what the caller's data frames and series said beyond their values."""

from __future__ import annotations

import sys
from collections.abc import Mapping, Sequence
from enum import Enum
from functools import cache
from itertools import combinations
from types import MappingProxyType
from typing import Any, Self

from aggregators._util.arrays import Array
from aggregators._util.errors import InputError
from aggregators.inputs.arrays import Columns, column_names, library_of
from aggregators.inputs.pairing import Names, unnamed


class Batch(list["Array | None"]):
    """An array for each source, or None. `names` and `categories` are by source too."""

    names: Mapping[int, Names] = MappingProxyType({})  # of a matrix's columns, or a vector's own
    categories: Mapping[int, tuple[Any, ...]] = MappingProxyType({})  # of ordered labels

    def holding(self, arrays: Sequence[Array | None]) -> Self:
        """Other arrays, of which the same is known."""
        batch = type(self)(arrays)
        vars(batch).update(vars(self))
        return batch

    def located(self, error: InputError) -> InputError:
        """An error about one of these rows, with the place that the row had in the caller's input."""
        return error


@cache
def may_have_names(cls: type) -> bool:
    """Whether this is a table, or a series of pandas or polars."""
    return cls is Columns or any(hasattr(cls, each) for each in ("columns", "column_names", "iloc", "alias"))


@cache
def may_hold_records(cls: type) -> bool:
    return issubclass(cls, list | tuple) or hasattr(cls, "struct")


def as_table(values: Any) -> Any:
    """A column of records as the table of their fields, whose names then count. Anything else as it is."""
    if isinstance(values, list | tuple):
        is_rows = bool(values) and hasattr(type(values[0]), "iloc")
        return sys.modules["pandas"].DataFrame(list(values)) if is_rows else values
    is_struct = library_of(values) == "polars" and type(getattr(values, "dtype", None)).__name__ == "Struct"
    return values.struct.unnest() if is_struct else values


def names_of(value: Any, is_one_row: bool) -> Names:
    """The names of a matrix's columns, or the name of a series; () if it has none."""
    if isinstance(value, Columns):
        return tuple(map(str, value.names))
    if not may_have_names(value.__class__):
        return ()
    names: Any = column_names(value)
    if names is None and is_one_row and hasattr(value, "iloc") and len(value) > 1:
        names = value.index  # a series that is one row of a frame
    if names is None:
        return (value.name,) if isinstance(value.name, str) else ()
    if type(names).__name__ == "RangeIndex" and (names.start, names.step) == (0, 1):
        return unnamed(len(names))
    return tuple(map(str, names.tolist() if hasattr(names, "tolist") else names))


def require_same_row_order(columns: Sequence[tuple[Any, Any]]) -> None:
    """Refuse named pandas columns whose indexes list the same rows in different orders."""
    indexes: list[tuple[Any, Any]] = []
    for name, column in columns:
        for part in column.values if isinstance(column, Columns) else [column]:
            if hasattr(type(part), "iloc") and not any(part.index.equals(other) for _, other in indexes):
                indexes.append((name, part.index))
    for (first, ours), (second, theirs) in combinations(indexes, 2):
        is_comparable = (len(ours), ours.nlevels) == (len(theirs), theirs.nlevels)
        if is_comparable and ours.isin(theirs).all() and theirs.isin(ours).all():
            raise InputError(
                f"has the same index as {first!r} in another order, so its rows could pair by label or by "
                "position; align them with .reindex(), or pass .to_numpy() to pair them by position",
                column=second,
            )


def category_order(values: Any) -> tuple[Any, ...]:
    """The categories of an ordered column, or the values of an `Enum`; () for anything else."""
    dtype: Any = getattr(values, "dtype", None)
    if getattr(dtype, "ordered", False):
        return tuple(dtype.categories.tolist())
    if type(dtype).__name__ == "Enum":
        return tuple(dtype.categories.to_list())
    if library_of(values) == "pyarrow" and getattr(values.type, "ordered", False):
        column = values.combine_chunks() if hasattr(values, "combine_chunks") else values
        return tuple(column.dictionary.to_pylist())
    first = values[0] if isinstance(values, list | tuple) and values else values
    return tuple(each.value for each in type(first)) if isinstance(first, Enum) else ()


def own_order(arrays: Sequence[Array | None]) -> tuple[Any, ...]:
    """The order of a batch's ordered categories, unless it has none, or they are sorted numbers."""
    orders = arrays.categories.values() if isinstance(arrays, Batch) else ()
    longest: tuple[Any, ...] = max(orders, key=len, default=())
    return () if _are_sorted_numbers(longest) else longest


def _are_sorted_numbers(labels: tuple[Any, ...]) -> bool:
    return all(isinstance(label, int | float) for label in labels) and list(labels) == sorted(labels)


def require_category_order(categories: tuple[Any, ...], expected: tuple[Any, ...], column: Any) -> None:
    """Refuse ordered categories unless they follow the `own_order` of the first batch."""
    in_order = tuple(filter(set(categories).__contains__, expected))
    if not (categories == in_order if expected else _are_sorted_numbers(categories)):
        problem = f"has the ordered categories {list(categories[:12])}, unlike the other labels"
        raise InputError(f"{problem}; give the order with classes=", column=column)

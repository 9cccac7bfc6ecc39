"""From the arguments of `update` to one array for each column that an aggregator reads."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import combinations, count
from types import MappingProxyType
from typing import Any, Self

import numpy as np

from aggregators._util.arrays import Array
from aggregators._util.errors import InputError
from aggregators.inputs.arrays import (
    Columns,
    as_array,
    as_keys,
    category_order,
    column_names,
    library_of,
    pandas_column,
)
from aggregators.inputs.pairing import Names, unnamed

MAX_WIDTH = 1 << 20  # columns in a matrix
STANDARD_ROLES = ("y_true", "y_pred", "sample_weight")

_LEAD_ORDER = {"y_true": 0, "y_pred": 1}  # the first of these that is given says how many rows there are
_ELEMENTWISE_HINT = ". To count each element of a tensor as a row, wrap the metric in Elementwise"


class _Absent:
    """An argument or column that was not given. None will not do: it is a missing value."""

    def __repr__(self) -> str:
        return "..."


ABSENT: Any = _Absent()


@dataclass
class Source:
    """A column that is read: its `role`, and its `name` in a table (several names for a matrix)."""

    role: str
    name: Any
    required: bool = False
    required_in_tables: bool = False
    omits: bool = True  # whether a missing value drops the row, rather than raising
    holds_keys: bool = False
    is_ordinal: bool = False  # whether the order of its categories matters

    @property
    def names(self) -> tuple[Any, ...]:
        return self.name if isinstance(self.name, tuple) else (self.name,)


class Batch(list["Array | None"]):
    """An array for each source, or None; with what the caller's containers said of them, by source."""

    names: Mapping[int, Names] = MappingProxyType({})  # of a matrix's columns, or a vector's own
    categories: Mapping[int, tuple[Any, ...]] = MappingProxyType({})

    def holding(self, arrays: Sequence[Array | None]) -> Self:
        """Other arrays, of which the same is known."""
        batch = type(self)(arrays)
        vars(batch).update(vars(self))
        return batch

    def located(self, error: InputError) -> InputError:
        """An error about one of these rows, with the place that the row had in the caller's input."""
        return error


def flat_call(
    y_true: Any, y_pred: Any, sample_weight: Any, keywords: dict[str, Any]
) -> tuple[tuple[Any, ...], tuple[Any, ...]]:
    """The form of a call to `update`, and its values. Calls of one form have the sources in one order."""
    form: tuple[Any, ...] = y_true is ABSENT, y_pred is ABSENT, sample_weight is None
    values: tuple[Any, ...] = y_true, y_pred, sample_weight
    if keywords:
        form, values = (*form, *keywords), (*values, *keywords.values())
    if type(y_true) is dict:
        form, values = (*form, ABSENT, *y_true), (*values, *y_true.values())
    return form, values


class Binder:
    """Finds each source among the arguments of `update`."""

    def __init__(self, sources: Sequence[Source]) -> None:
        self.sources = sources
        self.by_role: dict[str, list[int]] = {role: [] for role in STANDARD_ROLES}
        for number, source in enumerate(sources):
            self.by_role.setdefault(source.role, []).append(number)
        self._names = {name for source in sources for name in source.names}
        self._keywords = {*self.by_role, *self._names}

    def bind(self, y_true: Any, y_pred: Any, sample_weight: Any, keywords: dict[str, Any]) -> list[Any]:
        """What the caller gave for each source, as it was given, or `ABSENT`."""
        for keyword in keywords:
            if keyword not in self._keywords:
                known = ", ".join(sorted(map(str, self._keywords)))
                raise TypeError(f"nothing reads the keyword {keyword!r}; update() takes {known}")
        table = names = None
        if y_pred is ABSENT and (names := column_names(y_true)) is not None:
            table, y_true = y_true, ABSENT
            if library_of(table) == "pandas" and sample_weight is None and not keywords:
                table = {name: pandas_column(table, name) for name in self._names if name in names}
        elif y_pred is ABSENT and not self.by_role["y_true"]:
            y_pred = y_true  # a lone array, for a metric that needs no labels
        elif not self.by_role["y_true"] and np.isscalar(y_true) and np.ndim(y_pred) == 1:
            y_pred = [y_pred]  # a single label, though unread, still says that this is one row
        weights = ABSENT if sample_weight is None else sample_weight
        by_role = {"y_true": y_true, "y_pred": y_pred, "sample_weight": weights, **keywords}
        given = []
        for source in self.sources:
            value = by_role.get(source.role, ABSENT)
            if value is ABSENT:
                if keywords or names is not None or source.required:
                    value = self._by_name(source, keywords, table, names)
            elif len(self.by_role[source.role]) > 1:
                shown = [self.sources[number].name for number in self.by_role[source.role]]
                raise TypeError(f"{source.role} could be any of {shown}; pass a table, or each as a keyword")
            given.append(value)
        return given

    def places(
        self, y_true: Any, y_pred: Any, sample_weight: Any, keywords: dict[str, Any]
    ) -> dict[int, int]:
        """Where each given source is among the values of `flat_call`; nothing, if inside some other table."""
        if any(isinstance(source.name, tuple) for source in self.sources):
            return {}
        first: Any = y_true if y_true is ABSENT else 0
        if type(y_true) is dict:
            first = dict(zip(y_true, count(3 + len(keywords))))
        elif column_names(y_true) is not None:
            return {}
        second, third = y_pred if y_pred is ABSENT else 1, None if sample_weight is None else 2
        found = self.bind(first, second, third, dict(zip(keywords, count(3))))
        return {s: found[s] for sources in self.by_role.values() for s in sources if found[s] is not ABSENT}

    def _by_name(
        self, source: Source, keywords: dict[str, Any], table: Any, names: Collection[Any] | None
    ) -> Any:
        found = []
        for name in source.names:
            if name in keywords:
                found.append(keywords[name])
            elif names is not None and name in names:
                found.append(table[name])
                if getattr(found[-1], "ndim", 0) == 2 and list(names).count(name) > 1:
                    raise InputError("the table has several columns of this name; keep one", column=name)
            elif names is not None and (source.required or source.required_in_tables):
                has = ", ".join(map(repr, list(names)[:30]))
                remedy = f"add it, or name another with columns={{{source.role!r}: ...}}"
                raise InputError(f"the table has no such column, only {has}; {remedy}", column=name)
            elif source.required:
                raise TypeError(
                    f"update() needs {name!r}; pass it as an argument, or in a dict or data frame"
                )
            else:
                return ABSENT
        if isinstance(source.name, tuple):
            return Columns(source.name, found)
        return found[0]

    def converted(self, given: Sequence[Any]) -> Batch:
        """An array of any shape for each source that was given."""
        batch, has_containers = Batch(), False
        for source, value in zip(self.sources, given):  # noqa: B905 (strict= is slow)
            try:
                array = None if value is ABSENT else as_keys(value) if source.holds_keys else as_array(value)
            except InputError as error:
                error.column = source.name
                raise
            batch.append(array)
            if array is not None and array is not value:
                has_containers |= source.is_ordinal or _may_have_names(type(value))
        if has_containers:
            self._note_containers(given, batch)
        return batch

    def _note_containers(self, given: Sequence[Any], batch: Batch) -> None:
        """Keep the names and category orders that plain arrays lack, and compare pandas indexes."""
        names, categories, indexes = {}, {}, []
        is_one_row = any(array is not None and not array.ndim for array in self._labels(batch))
        for number, (source, value) in enumerate(zip(self.sources, given, strict=True)):
            if source.role in _LEAD_ORDER and (found := _names_of(value, is_one_row)):
                names[number] = found
            if source.is_ordinal and (order := category_order(value)):
                categories[number] = order
            parts = value.values if isinstance(value, Columns) else [value]
            indexes += [(source.name, part.index) for part in parts if hasattr(type(part), "iloc")]
        if not is_one_row:
            _require_same_row_order(indexes)
        batch.names, batch.categories = names, categories

    def _labels(self, batch: Batch) -> list[Array | None]:
        return [batch[number] for number in self.by_role["y_true"]]

    def arrays(self, given: Sequence[Any]) -> tuple[Batch, int]:
        """A vector or matrix for each source that was given, all of one length; and that length."""
        batch, size = self.converted(given), -1
        for array in batch:
            if array is not None:
                if array.ndim != 1 or (size != len(array) and size >= 0):
                    return self._align(batch)
                size = len(array)
        return batch, max(size, 0)

    def _align(self, arrays: Batch) -> tuple[Batch, int]:
        present = [(number, array) for number, array in enumerate(arrays) if array is not None]
        # The labels say how many rows there are; a scalar key, time or weight applies to all of them.
        lead, labels = min(present, key=lambda item: _LEAD_ORDER.get(self.sources[item[0]].role, 2))
        size = len(labels) if labels.ndim else 1
        for number, array in present:
            source = self.sources[number]
            if source.role == "sample_weight" and labels.ndim and not array.ndim and array.item() is None:
                arrays[number] = None  # beside columns, None means no weights; in a single row, a missing one
                continue
            if not labels.ndim and not (array.ndim and len(array) == 1):
                array = array[np.newaxis]
            elif not array.ndim and source.role not in _LEAD_ORDER:
                array = np.broadcast_to(array, size)
            if not array.ndim or len(array) != size:
                has = f"{len(array)} rows" if array.ndim else "a single value"
                problem = (
                    f"has {has}, but {self.sources[lead].name!r} has {size}; give both one value per row"
                )
                raise InputError(problem, column=source.name)
            if size and (array.ndim > 2 or not 0 < array.size <= size * MAX_WIDTH):
                problem = f"has shape {array.shape}; pass a vector, or a matrix of 1 to {MAX_WIDTH:,} columns"
                problem += _ELEMENTWISE_HINT if array.ndim > 2 else ""
                raise InputError(problem, column=source.name)
            arrays[number] = array[:, 0] if array.shape[1:] == (1,) else array
        return arrays, size


@cache
def _may_have_names(cls: type) -> bool:
    return cls is Columns or any(hasattr(cls, each) for each in ("columns", "column_names", "iloc", "alias"))


def _names_of(value: Any, is_one_row: bool) -> Names:
    """The names of a matrix's columns, or the name of a series; () if it has none."""
    if isinstance(value, Columns):
        return tuple(map(str, value.names))
    if not _may_have_names(type(value)):
        return ()
    names: Any = column_names(value)
    if names is None and is_one_row and hasattr(value, "iloc") and len(value) > 1:
        names = value.index  # a series that is one row of a frame
    if names is None:
        return (value.name,) if isinstance(value.name, str) else ()
    if type(names).__name__ == "RangeIndex" and (names.start, names.step) == (0, 1):
        return unnamed(len(names))
    return tuple(map(str, names.tolist() if hasattr(names, "tolist") else names))


def _require_same_row_order(indexes: list[tuple[Any, Any]]) -> None:
    """Refuse pandas indexes that list the same rows in different orders: either order could be meant."""
    distinct: list[tuple[Any, Any]] = []
    for name, index in indexes:
        if not any(index.equals(other) for _, other in distinct):
            distinct.append((name, index))
    for (first, ours), (second, theirs) in combinations(distinct, 2):
        if len(ours) == len(theirs) and ours.isin(theirs).all() and theirs.isin(ours).all():
            raise InputError(
                f"has the same index as {first!r} in another order, so its rows could pair by label or by "
                "position; align them with .reindex(), or pass .to_numpy() to pair them by position",
                column=second,
            )

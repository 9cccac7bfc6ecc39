"""From the arguments of `update` to one array for each column that an aggregator reads."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import Any

import numpy as np

from aggregators._util.errors import InputError
from aggregators.inputs.arrays import (
    Columns,
    as_array,
    as_keys,
    column_names,
    library_of,
    pandas_column,
)
from aggregators.inputs.batch import (
    Batch,
    as_table,
    category_order,
    may_have_names,
    may_hold_records,
    names_of,
    require_same_row_order,
)
from aggregators.inputs.id_lists import bind_id_lists, list_names

MAX_WIDTH = 1 << 20  # columns in a matrix
STANDARD_ROLES = ("y_true", "y_pred", "sample_weight")

_LEAD_ORDER = {"y_true": 0, "y_pred": 1}  # the first of these that is given says how many rows there are
ELEMENTWISE_HINT = ". To count each element of a tensor as a row, wrap the metric in Elementwise"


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
    stands_alone: bool = False  # whether it is a plain value, such as a loss, that has no labels beside it
    # For each metric that reads it, the column of id lists that may take its place; None if there is none.
    id_lists: set[Any] = field(default_factory=set)

    @property
    def names(self) -> tuple[Any, ...]:
        return self.name if isinstance(self.name, tuple) else (self.name,)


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
        self.list_names = list_names(sources)
        self.names = {name for source in sources for name in source.names}.union(self.list_names)
        self._list_keywords = {*self.list_names, "relevant", "retrieved"} if self.list_names else set()
        self.roles = [*self.by_role, *(("relevant", "retrieved") if self.list_names else ())]  # for columns=
        self._keywords = {*self.by_role, *self.names, *self._list_keywords}
        # Whether labels, predictions and weights, passed in that order, are all that is needed.
        self._is_positional = (
            len(self.by_role) == len(STANDARD_ROLES)
            and len(self.by_role["y_true"]) == len(self.by_role["y_pred"]) == 1
            and [source.required for source in sources if source.role == "sample_weight"] == [False]
        )
        self._source_roles = [source.role for source in sources]

    def needed(self, available: Iterable[Any]) -> list[Any]:
        """Those of a table's column names that `bind` would read."""
        return [name for name in available if name in self.names]

    def bind(self, y_true: Any, y_pred: Any, sample_weight: Any, keywords: dict[str, Any]) -> list[Any]:
        """What the caller gave for each source, as it was given, or `ABSENT`."""
        weights = ABSENT if sample_weight is None else sample_weight
        arguments = {"y_true": y_true, "y_pred": y_pred, "sample_weight": weights}
        if self._is_positional and y_true is not ABSENT and y_pred is not ABSENT and not keywords:
            return list(map(arguments.__getitem__, self._source_roles))
        if not self._keywords.issuperset(keywords):
            unknown = next(keyword for keyword in keywords if keyword not in self._keywords)
            known = ", ".join(sorted(map(str, self._keywords)))
            raise TypeError(f"nothing reads the keyword {unknown!r}; update() takes {known}")

        table = names = None
        if y_pred is ABSENT and (names := column_names(y_true)) is not None:
            table, arguments["y_true"] = y_true, ABSENT
            # Alone in a call, a pandas frame has no other index to be compared with.
            if library_of(table) == "pandas" and sample_weight is None and not keywords:
                table = {
                    name: table[name] if name in self.list_names else pandas_column(table, name)
                    for name in self.names
                    if name in names
                }
        elif not self.by_role["y_true"]:
            if y_pred is ABSENT:
                arguments["y_pred"] = y_true  # a lone array or number, for a metric that needs no labels
            elif y_true is not ABSENT and any(source.stands_alone for source in self.sources):
                raise TypeError("a mean or sum takes one value; for a weight, pass sample_weight=")
            elif np.isscalar(y_true) and np.ndim(y_pred) == 1:
                arguments["y_pred"] = [y_pred]  # a single label, though unread, says that this is one row
        arguments.update(keywords)

        lists = bind_id_lists(self.sources, arguments, table, ABSENT) if self.list_names else {}
        given = []
        for number, source in enumerate(self.sources):
            value = arguments.get(source.role, ABSENT)
            if number in lists:
                value = lists[number]
            elif value is ABSENT:
                if keywords or names is not None or source.required:
                    value = self._by_name(source, keywords, table, names)
            elif len(self.by_role[source.role]) > 1:
                shown = [self.sources[each].name for each in self.by_role[source.role]]
                if source.role not in shown or any(name not in (source.role, *keywords) for name in shown):
                    remedy = "pass a table, or each as a keyword"
                    raise TypeError(f"{source.role} could be any of {shown}; {remedy}")
                value = arguments[source.name]
            given.append(value)
        return given

    def places(
        self, y_true: Any, y_pred: Any, sample_weight: Any, keywords: dict[str, Any]
    ) -> dict[int, int]:
        """Where each given source is among the values of `flat_call`; nothing, if inside some other table."""
        if any(isinstance(source.name, tuple) for source in self.sources):
            return {}
        if not self._list_keywords.isdisjoint([*keywords, *(y_true if type(y_true) is dict else ())]):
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
        given = list(given)
        for number, source in enumerate(self.sources):
            if (value := given[number]) is ABSENT:
                batch.append(None)
                continue
            if may_hold_records(value.__class__):
                value = given[number] = as_table(value)
            try:
                batch.append(as_keys(value) if source.holds_keys else as_array(value))
            except InputError as error:
                error.column = source.name
                raise
            has_containers = has_containers or source.is_ordinal or may_have_names(value.__class__)
        if has_containers:
            self._note_containers(given, batch)
        return batch

    def _note_containers(self, given: Sequence[Any], batch: Batch) -> None:
        """Keep the names and category orders that plain arrays lack, and compare pandas indexes."""
        names, categories = {}, {}
        is_one_row = any(getattr(batch[number], "ndim", None) == 0 for number in self.by_role["y_true"])
        for number, (source, value) in enumerate(zip(self.sources, given, strict=True)):
            has_columns = source.role in _LEAD_ORDER or getattr(batch[number], "ndim", 0) == 2
            if has_columns and (found := names_of(value, is_one_row)) not in (
                (),
                (source.role,),
            ):
                names[number] = found
            if source.is_ordinal and (order := category_order(value)):
                categories[number] = order
        batch.names, batch.categories = names, categories
        if not is_one_row:
            require_same_row_order([(source.name, given[at]) for at, source in enumerate(self.sources)])

    def arrays(self, given: Sequence[Any]) -> tuple[Batch, int]:
        """A vector or matrix for each source that was given, all of one length; and that length."""
        batch, size = self.converted(given), -1
        for array in batch:
            if array is not None:
                shape = array.shape
                is_column = len(shape) == 1 or (len(shape) == 2 and 1 < shape[1] <= MAX_WIDTH)
                if not is_column or (size != shape[0] and size >= 0):
                    return self._align(batch)
                size = shape[0]
        return batch, max(size, 0)

    def _align(self, arrays: Batch) -> tuple[Batch, int]:
        """For single rows, scalars beside columns, and shapes that must be refused."""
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
            elif not array.ndim and (size == 1 or source.role not in _LEAD_ORDER):  # as squeeze() leaves one
                array = np.broadcast_to(array, size)
            if not array.ndim or len(array) != size:
                has = f"{len(array)} rows" if array.ndim else "a single value"
                problem = (
                    f"has {has}, but {self.sources[lead].name!r} has {size}; give both one value per row"
                )
                raise InputError(problem, column=source.name)
            if size and (array.ndim > 2 or not 0 < array.size <= size * MAX_WIDTH):
                problem = f"has shape {array.shape}; pass a vector, or a matrix of 1 to {MAX_WIDTH:,} columns"
                problem += ELEMENTWISE_HINT if array.ndim > 2 else ""
                raise InputError(problem, column=source.name)
            arrays[number] = array[:, 0] if array.shape[1:] == (1,) else array
        return arrays, size

"""The columns that a window keeps: what saved files call them, and what they may hold."""

from __future__ import annotations

import dataclasses
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from aggregators._util.arrays import Array
from aggregators._util.errors import InputError
from aggregators.core.plan import Plan
from aggregators.inputs.column_types import ColumnType, Distribution, Number, Whole
from aggregators.inputs.labels import Binary, Class, Label, OneHot
from aggregators.inputs.times import Time
from aggregators.states.dump_reader import require


class KeptColumn(NamedTuple):
    """A column that was read as `column_type` from a source of `width`, or, without a type, derived."""

    column: int
    name: str
    column_type: ColumnType | None = None
    width: int = 0
    optional: bool = False

    def restored(self, values: Array | None) -> Array | None:
        """Saved values, unless reading could not have given them."""
        if values is None:
            require(self.optional, f"the column {self.name} is missing")
            return None
        try:
            if isinstance(self.column_type, _NUMBERS) and (values.ndim > 1) == bool(self.width):
                return self.column_type.read(values)
            require(self._allows(values), f"the column {self.name} holds something that it cannot")
        except InputError as error:
            require(False, error.problem)
        return values

    def _allows(self, values: Array) -> bool:
        column_type, dtype = self.column_type, values.dtype.kind
        if column_type is None:
            return dtype in "bif"
        if isinstance(column_type, Class | OneHot):
            classes = len(column_type.classes) if isinstance(column_type, Class) else self.width
            return dtype == "i" and values.ndim == 1 and values.min() >= 0 and values.max() < classes
        if (values.ndim > 1) != bool(self.width):
            return False
        if isinstance(column_type, Binary):
            return dtype == "b"
        if isinstance(column_type, Label | Time):
            again = column_type.read_after(values, frozenset())[0]
        else:
            again = column_type.read(values)
        return dtype in (again.dtype.kind, "O" if again.dtype.kind != "f" else "f")


_NUMBERS = Number, Whole, Distribution  # these only check, so any one's values serve the others


def kept_columns(plan: Plan, columns: Iterable[int]) -> tuple[KeptColumn, ...]:
    """Describe some columns of a plan. Two have the same name only if they have the same values."""
    fields = {field.column: field for field in plan.reader.fields}

    def name_of(column: int) -> str:
        if step := plan.steps[column]:
            function = getattr(step.function, "func", step.function)
            return f"{function.__name__.strip('_')}({', '.join(map(name_of, step.inputs))})"
        source, column_type = plan.sources[fields[column].source], fields[column].column_type
        name = source.role if source.name == source.role else f"{source.role} {source.name!r}"
        if isinstance(column_type, _NUMBERS):
            return name
        settings = dataclasses.astuple(column_type) if dataclasses.is_dataclass(column_type) else ()
        return f"{name} as {type(column_type).__name__}{list(settings) or ''}"

    kept, derived = [], Counter[str]()
    for column in dict.fromkeys(columns):
        name = name_of(column)
        if field := fields.get(column):
            optional = field.source not in plan.reader.needed
            kept.append(KeptColumn(column, name, field.column_type, plan.widths[field.source], optional))
        else:  # users' functions look alike, so they are numbered, in the order of their metrics' names
            derived[name] += 1
            kept.append(KeptColumn(column, f"{name} {derived[name]}"))
    return tuple(kept)


def by_name(kept: Iterable[KeptColumn], columns: Iterable[Array | None]) -> dict[str, Array]:
    """The columns to save. Of equal ones it is the narrowest, since reading may widen but never narrows."""
    named: dict[str, Array] = {}
    for each, values in zip(kept, columns, strict=True):
        if values is not None and values.itemsize <= named.get(each.name, values).itemsize:
            named[each.name] = values
    return named

"""What a saved column of checked rows may hold."""

from __future__ import annotations

from typing import NamedTuple

from aggregators._util.arrays import Array
from aggregators._util.errors import InputError
from aggregators.inputs.column_types import ColumnType
from aggregators.inputs.labels import Binary, Class, Label, OneHot
from aggregators.inputs.times import Time
from aggregators.states.dump_reader import require


class Rule(NamedTuple):
    """How a kept column came about: read as `kind` from a source of `width`, or without a kind, derived."""

    column: int
    kind: ColumnType | None = None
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
        if isinstance(kind, Label | Time):
            again = kind.read_after(values, frozenset())[0]
        else:
            again = kind.read(values)
        return dtype in (again.dtype.kind, "O" if again.dtype.kind != "f" else "f")

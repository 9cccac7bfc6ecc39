"""Checks each column of a batch against its kinds, and applies the policy for missing values."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from aggregators._util.arrays import Array
from aggregators._util.errors import InputError
from aggregators.inputs.arrays import missing_rows
from aggregators.inputs.binding import Source
from aggregators.inputs.column_types import SCORES_HINT, ColumnType, Remembering, Seen

Arrays = Sequence["Array | None"]

_MISSING = 'the value is missing (NaN, None or null); fill it in, or pass nan_policy="omit" to skip such rows'


class Field(NamedTuple):
    """A source, read as a kind, into a numbered column. `memory` numbers what the kind remembers."""

    column: int
    source: int
    kind: ColumnType
    memory: int | None


def width_of(array: Array | None) -> int:
    """The columns of a matrix; 0 for a vector."""
    return array.shape[1] if array is not None and array.ndim == 2 else 0


def shape_name(width: int) -> str:
    return f"{width} values a row" if width else "one value a row"


def _explained(error: InputError, source: Source, values: Array) -> InputError:
    problem = error.problem
    if error.row is not None and missing_rows(values[error.row : error.row + 1])[0]:
        problem = _MISSING
    elif source.role == "y_true":
        problem = problem.replace(SCORES_HINT, "the true labels come first, and the predictions second")
    return InputError(problem, error.row, source.name)


class Reader:
    """Reads batches whose sources have the given `widths`. A `flexible` source takes any matrix."""

    def __init__(self, sources: Sequence[Source], widths: Sequence[int]) -> None:
        self.sources, self.widths = sources, widths
        self.fields: list[Field] = []
        self.memories: list[Remembering] = []
        self.flexible: set[int] = set()
        self.needed: set[int] = set()  # a ranking's `query` is needed only for some widths

    def fits(self, source: int, width: int) -> bool:
        expected = self.widths[source]
        return width == expected or bool(width and expected and source in self.flexible)

    def read(self, arrays: Arrays, seen: list[Seen], columns: list[Array | None]) -> list[Seen]:
        """Fill in the fields' columns, and return what the kinds now remember."""
        for column, source, kind, memory in self.fields:
            values = arrays[source]
            if values is None:
                if source in self.needed:
                    raise InputError(
                        "is needed; add it to the table, or pass it as a keyword",
                        None,
                        self.sources[source].name,
                    )
                continue
            try:
                if (values.ndim > 1 or self.widths[source]) and not self.fits(source, width_of(values)):
                    had = shape_name(self.widths[source])
                    raise InputError(
                        f"has {shape_name(width_of(values))} where {had} is expected; keep one shape"
                    )
                if memory is None:
                    columns[column] = kind.read(values)
                else:
                    seen = seen.copy()
                    columns[column], seen[memory] = self.memories[memory].read_after(values, seen[memory])
            except InputError as error:
                raise _explained(error, self.sources[source], values) from None
        return seen

    def complete_rows(self, arrays: Arrays, size: int) -> Array:
        """The positions of the rows that no missing value drops."""
        dropped = np.zeros(size, bool)
        for source in {field.source for field in self.fields if not field.kind.keeps_missing}:
            if self.sources[source].omits and (values := arrays[source]) is not None:
                dropped |= missing_rows(values)
        return np.flatnonzero(~dropped)

    def omitting(self, take: Callable[[Arrays, int], None], arrays: Arrays, size: int) -> int:
        """Call `take`; if it refuses, again without the rows to be omitted. Returns how many those are.

        Every kind refuses a missing value anyway, so clean batches never pay for a search.
        """
        try:
            take(arrays, size)
            return 0
        except InputError:
            kept = self.complete_rows(arrays, size)
            if len(kept) == size:
                raise
        try:
            if len(kept):
                take([None if values is None else values[kept] for values in arrays], len(kept))
        except InputError as error:
            raise InputError(
                error.problem, None if error.row is None else int(kept[error.row]), error.column
            ) from None
        return size - len(kept)

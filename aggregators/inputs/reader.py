"""Checks each column of a batch against its column types, and applies the policy for missing values."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from itertools import permutations
from typing import Any, NamedTuple

import numpy as np

from aggregators._util.arrays import Array
from aggregators._util.errors import InputError
from aggregators.inputs.arrays import missing_rows
from aggregators.inputs.batch import Batch, require_category_order
from aggregators.inputs.binding import ELEMENTWISE_HINT, Source
from aggregators.inputs.column_types import INDICATOR, SCORES_HINT, ColumnType, Remembering, Seen
from aggregators.inputs.labels import PADDING
from aggregators.inputs.named_columns import NameRules
from aggregators.inputs.pairing import Names

Arrays = Sequence["Array | None"]

_NO_NAMES: Mapping[int, Names] = {}
_NEEDED = "is needed; add it to the table, or pass it as a keyword"
_MISSING = 'the value is missing (NaN, None or null); fill it in, or pass nan_policy="omit" to skip such rows'


class Field(NamedTuple):
    """A source, read as a column type into a numbered column. `memory` numbers what that type remembers."""

    column: int
    source: int
    column_type: ColumnType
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
        if error.row is not None and values.dtype.kind in "if" and (values[error.row] == PADDING).any():
            problem += ". To leave out padding, wrap the metric in Elementwise(..., ignore_index=-100)"
        elif error.problem.endswith(INDICATOR.problem) and values.dtype.kind in "iu":
            problem = error.problem.removesuffix(f"; {SCORES_HINT}") + ELEMENTWISE_HINT
    return InputError(problem, error.row, source.name)


class Reader:
    """Reads batches whose sources have the given `widths`. A `flexible` source takes any matrix."""

    def __init__(
        self, sources: Sequence[Source], widths: Sequence[int], categories: tuple[Any, ...] = ()
    ) -> None:
        self.sources, self.widths, self.categories = sources, widths, categories
        self.fields: list[Field] = []
        self.memories: list[Remembering] = []
        self.flexible: set[int] = set()
        self.needed: set[int] = set()  # a ranking's `query` is needed only for some widths
        self.name_rules = NameRules(sources)
        self._implied: set[int] = set()  # columns whose check is part of a stricter one

    def skip_implied_checks(self) -> None:
        """Once all fields are declared, note which checks another one makes needless."""
        self._implied = {
            field.column
            for field, other in permutations(self.fields, 2)
            if field.source == other.source and other.column_type.implies(field.column_type)
        }

    def fits(self, source: int, width: int) -> bool:
        expected = self.widths[source]
        return width == expected or bool(width and expected and source in self.flexible)

    def read(self, arrays: Arrays, seen: list[Seen], columns: list[Array | None]) -> list[Seen]:
        """Fill in the fields' columns, and return what the column types now remember."""
        names: Mapping[int, Names] = _NO_NAMES
        if isinstance(arrays, Batch) and (arrays.names or arrays.categories):
            names, (arrays, seen) = arrays.names, self.paired(arrays, seen)
        for column, source, column_type, memory in self.fields:
            values = arrays[source]
            if values is None:
                if source in self.needed:
                    raise InputError(_NEEDED, column=self.sources[source].name)
                continue
            try:
                if values.ndim > 1 or self.widths[source]:
                    self._require_fit(source, width_of(values))
                if memory is not None:
                    seen = seen.copy()
                    columns[column], seen[memory] = self.memories[memory].read_after(values, seen[memory])
                elif column in self._implied:
                    columns[column] = column_type.converted(values)
                else:
                    columns[column] = column_type.read(values)
            except InputError as error:
                raise _explained(error, self.sources[source], values) from None
        if names or self.name_rules.has_named_scores:
            self.name_rules.require_positive_scores(names, seen)
        return seen

    def _require_fit(self, source: int, width: int) -> None:
        if not self.fits(source, width):
            expected = shape_name(self.widths[source])
            raise InputError(f"has {shape_name(width)} where {expected} is expected; keep one shape")

    def paired(self, arrays: Arrays, seen: list[Seen]) -> tuple[Arrays, list[Seen]]:
        """The batch with named columns in the order of their classes or outputs, and what is then seen."""
        if not isinstance(arrays, Batch):
            return arrays, seen
        for source, categories in arrays.categories.items():
            require_category_order(categories, self.categories, self.sources[source].name)
        return self.name_rules.arranged(arrays, seen, self.flexible) if arrays.names else (arrays, seen)

    def complete_rows(self, arrays: Arrays, size: int) -> Array:
        """The positions of the rows that no missing value drops."""
        dropped = np.zeros(size, bool)
        for source in {field.source for field in self.fields if not field.column_type.keeps_missing}:
            if self.sources[source].omits and (values := arrays[source]) is not None:
                dropped |= missing_rows(values)
        return np.flatnonzero(~dropped)

    def omitting(self, take: Callable[[Arrays, int], None], arrays: Arrays, size: int) -> int:
        """Call `take`; if it refuses, again without the rows to be omitted. Returns how many those are.

        Every column type refuses a missing value anyway, so clean batches never pay for a search.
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
                rest = [None if values is None else values[kept] for values in arrays]
                take(arrays.holding(rest) if isinstance(arrays, Batch) else rest, len(kept))
        except InputError as error:
            raise InputError(
                error.problem, None if error.row is None else int(kept[error.row]), error.column
            ) from None
        return size - len(kept)

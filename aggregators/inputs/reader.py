"""Checks each column of a batch against its column types, and applies the policy for missing values."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import permutations
from typing import Any, NamedTuple

import numpy as np

from aggregators._util.arrays import Array
from aggregators._util.errors import InputError
from aggregators.inputs.arrays import missing_rows
from aggregators.inputs.batch import Batch
from aggregators.inputs.binding import Source
from aggregators.inputs.column_types import SCORES_HINT, ColumnType, Remembering, Seen
from aggregators.inputs.labels import PADDING, Binary
from aggregators.inputs.named_columns import NamedMatrix
from aggregators.inputs.pairing import require_positive

Arrays = Sequence["Array | None"]

_MISSING = 'the value is missing (NaN, None or null); fill it in, or pass nan_policy="omit" to skip such rows'


class Field(NamedTuple):
    """A source, read as a column type into a numbered column. `memory` numbers what that type remembers."""

    column: int
    source: int
    column_type: ColumnType
    memory: int | None

    @property
    def kind(self) -> ColumnType:
        return self.column_type


class PositiveScore(NamedTuple):
    """A source with the score of `pos_label`, and the source of the labels beside it."""

    source: int
    pos_label: Any
    labels: int


def width_of(array: Array | None) -> int:
    """The columns of a matrix; 0 for a vector."""
    return array.shape[1] if array is not None and array.ndim == 2 else 0


def shape_name(width: int) -> str:
    return f"{width} values a row" if width else "one value a row"


def _rank(label: Any) -> tuple[bool, Any]:
    return isinstance(label, str), label


def own_order(arrays: Arrays) -> tuple[Any, ...]:
    """The order of a batch's ordered categories, unless it has none, or they are sorted numbers."""
    orders = arrays.categories.values() if isinstance(arrays, Batch) else ()
    longest: tuple[Any, ...] = max(orders, key=len, default=())
    is_text = any(isinstance(label, str) for label in longest)
    return longest if is_text or list(longest) != sorted(longest) else ()


def _explained(error: InputError, source: Source, values: Array) -> InputError:
    problem = error.problem
    if error.row is not None and missing_rows(values[error.row : error.row + 1])[0]:
        problem = _MISSING
    elif source.role == "y_true":
        problem = problem.replace(SCORES_HINT, "the true labels come first, and the predictions second")
        if error.row is not None and values.dtype.kind in "if" and (values[error.row] == PADDING).any():
            problem += ". To leave out padding, wrap the metric in Elementwise(..., ignore_index=-100)"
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
        self.matrices: dict[int, NamedMatrix] = {}  # by source, labels first
        self.positive_scores: set[PositiveScore] = set()
        self._has_named_scores = False
        self._implied: set[int] = set()  # columns whose check is part of a stricter one

    def finish(self) -> None:
        """Prepare for batches, once all fields are declared."""
        self.matrices = dict(
            sorted(self.matrices.items(), key=lambda item: self.sources[item[0]].role != "y_true")
        )
        self._has_named_scores = any(
            self.sources[each.source].name != "y_pred" for each in self.positive_scores
        )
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
        if is_named := isinstance(arrays, Batch) and bool(arrays.names or arrays.categories):
            arrays, seen = self.paired(arrays, seen)
        for column, source, column_type, memory in self.fields:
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
                    columns[column] = (
                        column_type.converted(values) if column in self._implied else column_type.read(values)
                    )
                else:
                    seen = seen.copy()
                    columns[column], seen[memory] = self.memories[memory].read_after(values, seen[memory])
            except InputError as error:
                raise _explained(error, self.sources[source], values) from None
        if is_named or self._has_named_scores:
            self._require_positive_scores(arrays, seen)
        return seen

    def _require_positive_scores(self, arrays: Arrays, seen: list[Seen]) -> None:
        for source, pos_label, labels in self.positive_scores:
            memories = [
                each.memory
                for each in self.fields
                if each.source == labels and isinstance(each.column_type, Binary)
            ]
            known = frozenset().union(*(seen[memory] for memory in memories if memory is not None))
            names = arrays.names.get(source, ()) if isinstance(arrays, Batch) else ()
            for name in names or self.sources[source].names:
                require_positive(str(name), pos_label, known)

    def paired(
        self, arrays: Arrays, seen: list[Seen], sources: Sequence[int] | None = None
    ) -> tuple[Arrays, list[Seen]]:
        """The batch with named columns in the order of their classes or outputs, and what is then seen.

        `sources` says which source each array is, for a batch that has only some of them.
        """
        if not isinstance(arrays, Batch) or not (arrays.names or arrays.categories):
            return arrays, seen
        places = {source: place for place, source in enumerate(sources or range(len(arrays)))}
        for source, place in places.items():
            if place in arrays.categories:
                self._require_order(arrays.categories[place], source)
        batch, names, now_seen = arrays.holding(arrays), dict(arrays.names), seen.copy()
        for source, matrix in self.matrices.items():
            place = places.get(source, -1)
            if place not in names or (values := batch[place]) is None or values.ndim != 2:
                continue
            try:
                order, now_seen[matrix.memory] = matrix.arranged(names.pop(place), now_seen[matrix.memory])
            except InputError as error:
                raise InputError(error.problem, column=self.sources[source].role) from None
            batch[place] = values if order is None else values[:, order]
        for source in self.flexible & self.matrices.keys():  # such columns mean nothing beyond their batch
            now_seen[self.matrices[source].memory] = seen[self.matrices[source].memory]
        batch.names = names
        return batch, now_seen

    def _require_order(self, categories: tuple[Any, ...], source: int) -> None:
        expected = [each for each in self.categories if each in categories] or sorted(categories, key=_rank)
        if list(categories) != expected:
            raise InputError(
                f"has the ordered categories {list(categories[:12])}, unlike the labels read before it; "
                "give the order with classes=",
                column=self.sources[source].name,
            )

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

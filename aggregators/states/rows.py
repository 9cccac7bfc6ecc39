"""A block of checked rows, as states see it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from aggregators._util.arrays import Array
from aggregators._util.grouping import cells_of
from aggregators._util.scratch import computed

BLOCK_ROWS = 1 << 17  # temporaries of this length stay in the processor's cache
BLOCK_CELLS = 1 << 19


def column_forms(columns: list[Array | None]) -> tuple[Any, ...]:
    """Batches whose columns have the same forms join end to end without changing a value."""
    return tuple([None if values is None else (values.dtype.char, values.shape[1:]) for values in columns])


class Step(NamedTuple):
    """How a derived column is computed from other columns."""

    function: Callable[..., Array]
    inputs: tuple[int, ...]


class Rows:
    """Columns by number; a derived one is computed when first asked for, and then shared.

    `slots` says which slot each row belongs to (None: all to slot 0), and `factor` multiplies the
    rows' weights. The arrays may be the caller's own, so a state must copy whatever it keeps.
    """

    __slots__ = ("_weighted", "columns", "factor", "size", "slots", "steps")

    def __init__(
        self,
        steps: Sequence[Step | None],
        columns: list[Array | None],
        size: int,
        slots: Array | None = None,
        factor: Array | None = None,
    ) -> None:
        self.steps, self.columns, self.size, self.slots, self.factor = steps, columns, size, slots, factor
        self._weighted: dict[int, tuple[Rows | None, Array | None]] = {}

    def __getitem__(self, column: int) -> Array:
        values = self.columns[column]
        if values is None:
            step = self.steps[column]
            assert step, "an optional column is read with `get`"
            values = self.columns[column] = step.function(*map(self.__getitem__, step.inputs))
        return values

    def get(self, column: int) -> Array | None:
        """A column, or None if it is optional and was not given."""
        return self[column] if self.steps[column] else self.columns[column]

    def once(self, column: int) -> Array:
        """A column that is not kept, so that the next one reuses memory that is still in the cache."""
        known = self.columns[column]
        values, self.columns[column] = self[column], known
        return values

    def take(self, index: Array | slice) -> Rows:
        """Some of the rows, by position; they may repeat."""
        size = len(range(self.size)[index]) if isinstance(index, slice) else len(index)
        parts = [None if each is None else each[index] for each in (self.slots, self.factor, *self.columns)]
        return Rows(self.steps, parts[2:], size, parts[0], parts[1])

    def in_slots(self, slots: Array | None) -> Rows:
        """The same rows, sent to other slots."""
        return Rows(self.steps, self.columns, self.size, slots, self.factor)

    def scaled(self, factor: Array) -> Rows:
        """The same rows, with their weights multiplied."""
        combined = factor if self.factor is None else factor * self.factor
        return Rows(self.steps, self.columns, self.size, self.slots, combined)

    @property
    def cell_count(self) -> int:
        """The number of values in the widest column."""
        return max([values.size for values in self.columns if values is not None])

    def blocks(self) -> Iterable[Rows]:
        """The rows in parts that fit the cache."""
        if self.size <= BLOCK_ROWS and self.cell_count <= BLOCK_CELLS:
            return [self]
        length = max(1, min(BLOCK_ROWS, BLOCK_CELLS * self.size // self.cell_count))
        return (self.take(slice(start, start + length)) for start in range(0, self.size, length))

    def weighted(self, column: int) -> tuple[Rows, Array | None]:
        """The rows whose weight is not 0, and their float64 weights (None: each is 1)."""
        if column not in self._weighted:
            weights, kept = self.get(column), None
            if weights is None:
                weights = self.factor
            elif self.factor is not None:
                weights = computed(np.multiply, weights, self.factor)
            if weights is not None:
                weights = weights.astype(np.float64, copy=False)
                if not weights.min() > 0:
                    index = np.flatnonzero(weights)
                    kept, weights = self.take(index), weights[index]
            self._weighted[column] = kept, weights
        kept, weights = self._weighted[column]
        return kept or self, weights

    def cells(self, width: int) -> Array | None:
        """A slot for each cell of a matrix, for states that give each of `width` columns its own."""
        if width <= 1:
            return self.slots
        if self.slots is None:
            return np.tile(np.arange(width), self.size)
        return cells_of(self.slots, width)

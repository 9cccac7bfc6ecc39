"""A short cut for single rows and tiny batches: a quick test now, and the full check later in bulk."""

from __future__ import annotations

import struct
from collections.abc import Sequence
from typing import Any

import numpy as np

from aggregators.inputs.arrays import as_array
from aggregators.inputs.binding import ABSENT
from aggregators.inputs.fast_check import FastCheck

TINY_BATCH = 128


class RowBuffer:
    """Waiting rows that have the same sources, listed in `order`, and for arrays the same types."""

    def __init__(self, gates: Sequence[FastCheck], order: Sequence[int]) -> None:
        self.gates, self.order = gates, order
        self._ordered = [gates[source] for source in order]
        self.values: list[Any] = []

    def learn(self, row: Sequence[Any]) -> None:
        """Take note of values, in `order`, that passed the full check."""
        for gate, value in zip(self._ordered, row, strict=True):
            gate.learn(value)

    def offer(self, row: Sequence[Any], room: int) -> bool:
        """Keep the values, given in `order`, if all pass their gates and `room` rows are not exceeded."""
        if len(self.values) >= room * len(row) or not all(map(FastCheck.passes, self._ordered, row)):
            return False
        self.values += row
        return True

    def _column(self, values: list[Any], position: int) -> Any:
        if self._ordered[position].known is None and type(values[0]) in (float, int, np.float64):
            return np.frombuffer(struct.pack(f"{len(values)}d", *values))  # three times as fast as np.array
        return values

    def take(self) -> list[Any]:
        """Remove the waiting rows, and return a column for each source. Other threads may be appending."""
        end, taken = len(self.values), [ABSENT] * len(self.gates)
        for position, source in enumerate(self.order):
            taken[source] = self._column(self.values[position : end : len(self.order)], position)
        del self.values[:end]
        return taken


class TinyBatchBuffer(RowBuffer):
    """Tiny numeric vectors, kept as bytes."""

    def __init__(self, gates: Sequence[FastCheck], order: Sequence[int], dtypes: Sequence[Any]) -> None:
        super().__init__(gates, order)
        self._dtypes, self._rows = dtypes, 0

    def learn(self, row: Sequence[Any]) -> None:
        for gate, values in zip(self._ordered, row, strict=True):
            for value in () if gate.known is None else np.unique(values)[:64]:
                gate.learn(value)

    def offer(self, row: Sequence[Any], room: int) -> bool:
        first = row[0]
        if type(first) is not np.ndarray or not 0 < (size := first.size) <= TINY_BATCH:
            return False
        if self._rows + size > room:
            return False
        shape, copies = (size,), []
        for values, gate, dtype in zip(row, self._ordered, self._dtypes):  # noqa: B905 (strict= is slow)
            if not (type(values) is np.ndarray and values.dtype is dtype and values.shape == shape):
                return False
            if not gate.passes_all(values):
                return False
            copies.append(values.tobytes())
        self.values += copies
        self._rows += size
        return True

    def _column(self, values: list[Any], position: int) -> Any:
        self._rows = 0
        return np.frombuffer(b"".join(values), self._dtypes[position])


def as_vectors(row: Sequence[Any]) -> Sequence[Any]:
    """Tiny lists, tensors and series as NumPy arrays. Anything else is left for the full check."""
    try:
        return [
            as_array(value) if len(value) <= TINY_BATCH and not isinstance(value, str) else value
            for value in row
        ]
    except (TypeError, ValueError):
        return row


def form_of(row: Sequence[Any]) -> tuple[Any, ...] | None:
    """The dtypes of tiny numeric vectors; () for scalars; None for anything that no lane takes."""
    if all(isinstance(value, str) or not hasattr(value, "__len__") for value in row):
        return ()
    vectors = all(
        type(value) is np.ndarray and value.ndim == 1 and value.dtype.kind in "biuf" for value in row
    )
    return tuple(value.dtype for value in row) if vectors and len(row[0]) <= TINY_BATCH else None

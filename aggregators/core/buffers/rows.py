"""Buffers for calls of one row or a tiny batch, which take a fast check now and the full check in bulk.

Each keeps a call by one append to a list. That is a single step for Python, so an interrupt cannot split it.
"""

from __future__ import annotations

import struct
from collections.abc import Sequence
from typing import Any

import numpy as np

from aggregators.inputs.arrays import as_array
from aggregators.inputs.binding import ABSENT
from aggregators.inputs.fast_check import FastCheck

MAX_VALUES = 1 << 14  # that may wait in a buffer
TINY_BATCH = 128  # rows


class RowBuffer:
    """Single rows of scalars. Its methods take a call's values in the order of `sources`."""

    def __init__(self, sources: Sequence[int], checks: Sequence[FastCheck]) -> None:
        self.sources, self.checks = sources, checks
        self.values: list[Any] = []  # row after row
        self.max_rows = MAX_VALUES // len(sources)

    @property
    def rows(self) -> int:
        return len(self.values) // len(self.sources)

    def learn(self, row: Sequence[Any]) -> None:
        """Take note of values that passed the full check."""
        for check, value in zip(self.checks, row, strict=True):
            check.learn(value)

    def offer(self, row: Sequence[Any], room: int) -> bool:
        """Keep the values if all pass their fast checks, and no more than `room` rows would then wait."""
        checks, place = self.checks, 0
        for value in row:  # a zip would cost a tenth of the whole update
            test = checks[place].tests.get(type(value))
            if test is None or not test(value):
                return False
            place += 1
        if len(self.values) >= room * place:
            return False
        self.values += row
        return True

    def take(self, source_count: int) -> list[Any]:
        """Remove the waiting rows, and return a column for each source. Other threads may be appending."""
        end, columns = len(self.values), [ABSENT] * source_count
        for place, source in enumerate(self.sources):
            columns[source] = self._column(self.values[place : end : len(self.sources)], place)
        del self.values[:end]
        return columns

    def _column(self, values: list[Any], place: int) -> Any:
        if self.checks[place].holds_floats(values[0]):
            return np.frombuffer(struct.pack(f"{len(values)}d", *values))  # three times as fast as np.array
        return values


class ScoreRowBuffer(RowBuffer):
    """Single rows with vectors in them, such as a score for each class, which are kept as bytes."""

    def __init__(self, sources: Sequence[int], checks: Sequence[FastCheck], row: Sequence[Any]) -> None:
        super().__init__(sources, checks)
        self._forms = [(value.dtype, value.shape) if type(value) is np.ndarray else None for value in row]
        self.max_rows = 4 * MAX_VALUES // sum(map(np.size, row))

    def learn(self, row: Sequence[Any]) -> None:
        for check, value, form in zip(self.checks, row, self._forms, strict=True):
            if form is None:
                check.learn(value)

    def offer(self, row: Sequence[Any], room: int) -> bool:
        kept = []
        for check, value, form in zip(self.checks, row, self._forms):  # noqa: B905 (strict= is slow)
            if form is None:
                if not check.passes(value):
                    return False
                kept.append(value)
            elif type(value) is np.ndarray and (value.dtype, value.shape) == form:
                if not check.passes_matrix_row(value.tolist()):
                    return False
                kept.append(value.tobytes())
            else:
                return False
        if len(self.values) >= room * len(row):
            return False
        self.values += kept
        return True

    def _column(self, values: list[Any], place: int) -> Any:
        if (form := self._forms[place]) is None:
            return super()._column(values, place)
        return np.frombuffer(b"".join(values), form[0]).reshape(len(values), -1)


class TinyBatchBuffer(RowBuffer):
    """Batches of short numeric vectors, kept as bytes."""

    def __init__(self, sources: Sequence[int], checks: Sequence[FastCheck], row: Sequence[Any]) -> None:
        super().__init__(sources, checks)
        self._dtypes = [vector.dtype for vector in row]
        self.max_rows, self._rows = 2 * MAX_VALUES, 0

    @property
    def rows(self) -> int:
        return sum(map(len, self.values[:: len(self.sources)])) // int(self._dtypes[0].itemsize)

    def learn(self, row: Sequence[Any]) -> None:
        for check, vector in zip(self.checks, row, strict=True):
            check.learn_vector(vector)

    def offer(self, row: Sequence[Any], room: int) -> bool:
        first = row[0]
        if type(first) is not np.ndarray or not 0 < (size := first.size) <= TINY_BATCH:
            return False
        if self._rows + size > room:
            return False
        shape, copies = (size,), []
        for vector, check, dtype in zip(row, self.checks, self._dtypes):  # noqa: B905
            if not (type(vector) is np.ndarray and vector.dtype is dtype and vector.shape == shape):
                return False
            if not check.passes_vector(vector):
                return False
            copies.append(vector.tobytes())
        self._rows += size  # first, since an interrupt may leave it too high, but never too low
        self.values += copies
        return True

    def _column(self, values: list[Any], place: int) -> Any:
        self._rows = 0
        return np.frombuffer(b"".join(values), self._dtypes[place])


def is_scalar(value: Any) -> bool:
    return isinstance(value, str | bytes) or not hasattr(value, "__len__")


def _is_plain_sequence(value: Any) -> bool:
    """Whether an array says all that this does. A Series has labels, and NumPy has no bfloat16."""
    return type(value) in (list, tuple) or (hasattr(value, "detach") and value.element_size() != 2)


def as_vectors(row: Sequence[Any]) -> Sequence[Any]:
    """Short lists and tensors as NumPy arrays. Anything else is left as it is, for the full check."""
    try:
        return [
            as_array(value) if _is_plain_sequence(value) and len(value) <= 8 * TINY_BATCH else value
            for value in row
        ]
    except (TypeError, ValueError):
        return row

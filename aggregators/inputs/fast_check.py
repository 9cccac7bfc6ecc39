"""A quick test that a value is sure to be good, which spares single rows the full check."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from aggregators._util.arrays import Array
from aggregators.inputs.arrays import EXACT_INTEGERS
from aggregators.inputs.column_types import ColumnType

_COMPARE_EXACTLY = {float, int, bool, np.float64, np.int64, np.int32, np.int8, np.uint8, np.bool_}


_NARROW_FLOATS = {np.float32, np.float16}


_MAX_KNOWN = 10_000


class FastCheck:
    """Passes values that are sure to satisfy a column's kinds. Any other takes the full check."""

    __slots__ = ("_free_types", "_kinds", "high", "known", "low", "types")

    def __init__(self, kinds: Sequence[ColumnType]) -> None:
        self._kinds = kinds
        self._free_types: set[type] = set()
        ranges = [kind.scalar_range() for kind in kinds]
        self.low = max([-float(EXACT_INTEGERS), *(float(each[0]) for each in ranges if each)])
        self.high = min([float(EXACT_INTEGERS), *(float(each[1]) for each in ranges if each)])
        # Where bounds are not the whole rule, a value that passed once will pass again.
        numeric = bool(ranges) and all(ranges)
        self.known: set[Any] | None = None if numeric else set()
        self.types: set[type] = set()  # none until one has passed: times may refuse all numbers

    def learn(self, value: Any) -> None:
        """Take note of a value that passed the full check."""
        if all(kind.takes_any(type(value)) for kind in self._kinds):
            self._free_types.add(type(value))
        number = type(value) in _COMPARE_EXACTLY or type(value) in _NARROW_FLOATS
        if self.known is None:
            self.types |= _COMPARE_EXACTLY if number else set()
            return
        plain = abs(np.array(value).item()) < EXACT_INTEGERS if number else isinstance(value, str | None)
        if plain and len(self.known) < _MAX_KNOWN:
            self.types.add(type(value))
            self.known.add(value)

    def passes(self, value: Any) -> bool:
        if type(value) in self._free_types:
            return True
        if self.known is not None:
            return type(value) in self.types and value in self.known
        number = type(value) in self.types or (type(value) in _NARROW_FLOATS and bool(self.types))
        return number and self.low <= (value if type(value) is int else float(value)) <= self.high

    def passes_all(self, values: Array) -> bool:
        if self.known is None:
            within: bool = (
                self.low <= values.item(values.argmin()) and values.item(values.argmax()) <= self.high
            )
            return within
        return values.dtype.type in self._free_types or self.known.issuperset(values.tolist())

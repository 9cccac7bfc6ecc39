"""A short cut for rows that arrive one at a time: plain Python values, checked without NumPy."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from aggregators.inputs.arrays import EXACT_INTEGERS
from aggregators.inputs.batch import ABSENT
from aggregators.inputs.kinds import Kind

_COMPARE_EXACTLY = {float, int, bool, np.float64, np.int64, np.int32, np.int8, np.uint8, np.bool_}
_NARROW_FLOATS = {np.float32, np.float16}
_MAX_KNOWN = 10_000


class Gate:
    """Passes values that are sure to satisfy a column's kinds. Any other takes the full check."""

    __slots__ = ("_free_types", "_kinds", "high", "known", "low", "types")

    def __init__(self, kinds: Sequence[Kind]) -> None:
        self._kinds = kinds
        self._free_types: set[type] = set()
        ranges = [kind.scalar_range() for kind in kinds]
        self.low = max([-float(EXACT_INTEGERS), *(float(each[0]) for each in ranges if each)])
        self.high = min([float(EXACT_INTEGERS), *(float(each[1]) for each in ranges if each)])
        # Where bounds are not the whole rule, a value that passed once will pass again.
        numeric = bool(ranges) and all(ranges)
        self.known: set[Any] | None = None if numeric else set()
        self.types: set[type] = set(_COMPARE_EXACTLY) if numeric else set()

    def learn(self, value: Any) -> None:
        """Take note of a value that passed the full check."""
        if self.known is None:
            return
        if all(kind.takes_any(type(value)) for kind in self._kinds):
            self._free_types.add(type(value))
        number = type(value) in _COMPARE_EXACTLY or type(value) in _NARROW_FLOATS
        plain = abs(np.array(value).item()) < EXACT_INTEGERS if number else isinstance(value, str | None)
        if plain and len(self.known) < _MAX_KNOWN:
            self.types.add(type(value))
            self.known.add(value)

    def passes(self, value: Any) -> bool:
        if self.known is not None:
            return type(value) in self._free_types or (type(value) in self.types and value in self.known)
        number = type(value) in self.types or type(value) in _NARROW_FLOATS
        return number and self.low <= (value if type(value) is int else float(value)) <= self.high


class Lane:
    """Waiting rows that have the same columns, in one flat list."""

    def __init__(self, gates: Sequence[Gate], present: Sequence[bool]) -> None:
        self.gates = [gate if given else None for gate, given in zip(gates, present, strict=True)]
        self.width = sum(present)
        self.values: list[Any] = []

    def offer(self, given: Sequence[Any]) -> bool:
        """Keep a row if every value passes its gate."""
        row = []
        for gate, value in zip(self.gates, given, strict=True):
            if gate is not None and gate.passes(value):
                row.append(value)
            elif gate is not None or value is not ABSENT:
                return False
        self.values += row
        return True

    def take(self) -> list[Any]:
        """Remove the waiting rows, and return a list for each source. Other threads may be appending."""
        end = len(self.values)
        columns = (self.values[start : end : self.width] for start in range(self.width))
        taken = [ABSENT if gate is None else next(columns) for gate in self.gates]
        del self.values[:end]
        return taken

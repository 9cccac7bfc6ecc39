"""A quick test that a value is sure to be good, which spares single rows and tiny batches the full check."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from aggregators._util.arrays import Array
from aggregators.inputs.arrays import EXACT_INTEGERS
from aggregators.inputs.column_types import ColumnType
from aggregators.inputs.times import Time, one_time, text_parser

_INTEGERS = {int, bool, np.int64, np.int32, np.int16, np.int8, np.uint8, np.bool_}
_FLOATS = {float, np.float64, np.float32, np.float16}
_MAX_KNOWN = 10_000

Test = Callable[[Any], Any]


def _always(value: Any) -> bool:
    return True


def _is_time(value: Any) -> bool:
    return one_time(value) is not None


class FastCheck:
    """Passes values that are sure to satisfy all of a column's types. Any other takes the full check.

    It learns a test for each Python type from the first value of that type that the full check accepts.
    """

    __slots__ = ("_column_types", "_known", "_range", "tests")

    def __init__(self, column_types: Sequence[ColumnType]) -> None:
        self._column_types = column_types
        self.tests: dict[type, Test] = {}
        self._known: set[Any] = set()  # where no range is the whole rule, a value that passed will pass again
        self._range: tuple[float, float] | None = None
        ranges = [bounds for each in column_types if (bounds := each.scalar_range())]
        if ranges and len(ranges) == len(column_types):
            lows, highs = zip(*ranges, (-EXACT_INTEGERS, EXACT_INTEGERS), strict=True)
            self._range = float(max(lows)), float(min(highs))

    def learn(self, value: Any) -> None:
        """Take note of a value that passed the full check."""
        scalar_type = type(value)
        is_number = scalar_type in _INTEGERS or scalar_type in _FLOATS
        if all(each.takes_any(scalar_type) for each in self._column_types):
            self.tests[scalar_type] = _always
        elif self._range and is_number:
            low, high = self._range
            if scalar_type in (int, float):
                self.tests[scalar_type] = lambda number: low <= number <= high
            else:
                widened = int if scalar_type in _INTEGERS else float  # a float32 would round the bounds
                self.tests[scalar_type] = lambda number: low <= widened(number) <= high
        elif all(isinstance(each, Time) for each in self._column_types):
            self.tests[scalar_type] = text_parser(value) if isinstance(value, str) else _is_time
        elif abs(np.array(value).item()) < EXACT_INTEGERS if is_number else isinstance(value, str | None):
            self.tests[scalar_type] = self._known.__contains__
            if len(self._known) < _MAX_KNOWN:
                self._known.add(value)

    def passes(self, value: Any) -> bool:
        test = self.tests.get(type(value))
        return test is not None and bool(test(value))

    def interval_for(self, scalar_type: type) -> tuple[Any, Any] | None:
        """Two bounds between which every value of this type passes, for a caller that tests them itself."""
        if scalar_type not in self.tests or scalar_type in (np.float32, np.float16):
            return None
        if self._range and scalar_type in _FLOATS:
            return self._range
        if self._range and scalar_type in _INTEGERS:
            return math.ceil(self._range[0]), math.floor(self._range[1])
        if scalar_type in _INTEGERS and self._known and all(type(each) in _INTEGERS for each in self._known):
            low, high = int(min(self._known)), int(max(self._known))
            return (low, high) if high - low < len(self._known) else None
        return None

    def holds_floats(self, first: Any) -> bool:
        """Whether values that passed, of which this is one, may be kept as float64."""
        return self._range is not None and type(first) in (float, int, np.float64)

    def learn_vector(self, values: Array) -> None:
        for value in values[:1] if self._range else np.unique(values)[:64]:
            self.learn(value)

    def passes_vector(self, values: Array) -> bool:
        """For numbers of a dtype that `learn_vector` has seen."""
        if self._range:
            low, high = self._range
            return bool(low <= values.item(values.argmin()) and values.item(values.argmax()) <= high)
        return self.tests.get(values.dtype.type) is _always or self._known.issuperset(values.tolist())

    def passes_matrix_row(self, row: list[float]) -> bool:
        for column_type in self._column_types:
            if not column_type.accepts_row(row):
                return False
        return math.isfinite(sum(row))

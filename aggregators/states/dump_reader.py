"""Checked reading of a state's dump, which may be damaged or false."""

from __future__ import annotations

import math
from typing import Any, TypeVar

import numpy as np

from aggregators._util.arrays import Array, extremes

T = TypeVar("T")
_DTYPES = {"b": np.bool_, "i": np.int64, "d": np.float64, "f": np.float32}


def require(condition: Any, what: str) -> None:
    """Refuse saved data that breaks one of a state's invariants."""
    if not condition:
        raise ValueError(f"the saved state is damaged: {what}")


class DumpReader:
    """One dict of a dump. Each getter raises `ValueError` unless the entry is as described."""

    def __init__(self, entries: Any) -> None:
        require(isinstance(entries, dict), "a part is not a mapping")
        self.entries: dict[str, Any] = entries

    def has(self, name: str) -> bool:
        return self.entries.get(name) is not None

    def value(self, name: str, kind: type[T]) -> T:
        value = self.entries.get(name)
        require(type(value) is kind, f"{name} is not a {kind.__name__}")
        assert isinstance(value, kind)
        return value

    def count(self, name: str, high: int = 2**63 - 1) -> int:
        value = self.value(name, int)
        require(0 <= value <= high, f"{name} is out of range")
        return value

    def number(self, name: str, low: float = -math.inf, high: float = math.inf) -> float:
        value = self.value(name, float)
        require(low <= value <= high, f"{name} is out of range")
        return value

    def labels(self, name: str) -> list[Any]:
        """A list of strings, integers, booleans and None."""
        labels = self.value(name, list)
        require(set(map(type, labels)) <= {str, int, bool, type(None)}, f"{name} holds something not a label")
        return labels

    def array(
        self,
        name: str,
        types: str,
        shape: tuple[int | None, ...] = (None,),
        low: float | None = None,
        high: float = math.inf,
    ) -> Array:
        """An array, perhaps read-only, of bool (b), int64 (i), float64 (d) or float32 (f).

        None in `shape` is any length. With `low`, every value lies from `low` to `high`, so none is NaN.
        """
        array: Array = self.value(name, np.ndarray)
        require(any(array.dtype == _DTYPES[code] for code in types), f"{name} has the wrong type")
        fits = array.ndim == len(shape) and all(
            n in (None, m) for n, m in zip(shape, array.shape, strict=True)
        )
        require(fits, f"{name} has the wrong size")
        if low is not None and array.size:
            least, greatest = extremes(array)
            require(low <= least and greatest <= high, f"{name} is out of range")
        return array

    def part(self, name: str) -> DumpReader:
        return DumpReader(self.entries.get(name))

    def parts(self, name: str, length: int | None = None) -> list[DumpReader]:
        parts = self.value(name, list)
        require(length in (None, len(parts)), f"{name} has the wrong length")
        return list(map(DumpReader, parts))

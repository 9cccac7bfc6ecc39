"""Results of any shape as flat numbers, so that statistics can be computed on all of them at once."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from aggregators._util.arrays import Array

MAX_ARRAY_CELLS = 10_000  # a larger confusion matrix is left out

Path = tuple[Any, ...]


def leaves(result: Any, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    """Each number, array or curve in a result, with the keys that lead to it."""
    if isinstance(result, dict):
        for key, value in result.items():
            yield from leaves(value, (*path, key))
    else:
        yield path, result


def one_end(pairs: Any, side: int) -> Any:
    """The low (0) or the high (1) ends of a result that has pairs, or None, for values."""
    if isinstance(pairs, dict):
        return {key: one_end(pair, side) for key, pair in pairs.items()}
    return pairs and pairs[side]


def filled(result: Any, number: float) -> Any:
    """A result of the same shape, with this number for every value."""
    if isinstance(result, dict):
        return {key: filled(value, number) for key, value in result.items()}
    if isinstance(result, tuple):
        return tuple(filled(each, number) for each in result)
    return np.full(result.shape, number) if isinstance(result, np.ndarray) else number


class Numbering:
    """Gives each number in the results of all slots a position. Curves have none."""

    def __init__(self, results: Sequence[Any] | Array) -> None:
        self._results = results
        self._lone_floats = all(isinstance(result, float) for result in results)
        self._places: list[dict[Path, tuple[int, tuple[int, ...]]]] = []
        self.size = self.cells = len(results) * self._lone_floats  # `cells` also counts what has no position
        sizes = []
        for result in () if self._lone_floats else results:
            first, places = self.size, {}
            for path, leaf in leaves(result):
                self.cells += sum(map(np.size, leaf)) if isinstance(leaf, tuple) else np.size(leaf)
                if not isinstance(leaf, tuple) and np.size(leaf) <= MAX_ARRAY_CELLS:
                    places[path] = self.size, np.shape(leaf)
                    self.size += np.size(leaf)
            self._places.append(places)
            sizes.append(self.size - first)
        self.slot = np.arange(len(results)).repeat(sizes or 1)
        self.values = self.flat(results)

    def flat(self, results: Sequence[Any] | Array) -> Array:
        """The numbers of like results; NaN for those that they lack, such as an absent class's."""
        if self._lone_floats:
            return np.array(results, np.float64)
        numbers = np.full(self.size, np.nan)
        for places, result in zip(self._places, results, strict=True):
            for path, leaf in leaves(result):
                start, shape = places.get(path, (0, None))
                if shape == ():
                    numbers[start] = leaf
                elif shape and shape == np.shape(leaf):
                    numbers[start : start + leaf.size] = leaf.ravel()
        return numbers

    def shaped(self, *columns: Array) -> list[Any]:
        """The results again, each value now a tuple of what these columns of flat numbers have for it."""
        if self._lone_floats:
            return list(zip(*(column.tolist() for column in columns), strict=True))

        def picked(result: Any, slot: int, path: Path) -> Any:
            if isinstance(result, dict):
                return {key: picked(value, slot, (*path, key)) for key, value in result.items()}
            if path not in self._places[slot]:
                return (math.nan,) * len(columns)
            start, shape = self._places[slot][path]
            cells = slice(start, start + math.prod(shape))
            return tuple(each[cells].reshape(shape) if shape else each.item(start) for each in columns)

        return [picked(result, slot, ()) for slot, result in enumerate(self._results)]

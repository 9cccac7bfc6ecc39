"""Names that every layer uses."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeAlias

import numpy as np

Array: TypeAlias = "np.ndarray[Any, np.dtype[Any]]"

__all__ = ["InputError"]


class InputError(ValueError):
    """Bad data in a batch: the `problem` and its remedy, the `column`, and the first bad `row`, from 0."""

    def __init__(self, problem: str, row: int | None = None, column: Any = None) -> None:
        super().__init__(problem)
        self.problem, self.row, self.column = problem, row, column

    def __str__(self) -> str:
        place = [] if self.column is None else [f"column {self.column!r}"]
        place += [] if self.row is None else [f"row {self.row}"]
        return f"{', '.join(place)}: {self.problem}" if place else self.problem


def extremes(values: Array) -> tuple[Any, Any]:
    """The least and the greatest value, as Python numbers; NaN if there is one."""
    if values.size < 2048:  # argmin starts several times faster than min, but copies read-only arrays
        return values.item(values.argmin()), values.item(values.argmax())
    return values.min().item(), values.max().item()


# BLAS is several times faster than NumPy's own loops, but on longer calls it starts threads, which
# cost far more than they save whenever the cores are busy, as they are on an engine's workers.
_UNTHREADED = 9000


def dot(left: Array, right: Array) -> float:
    """The sum of the products of two vectors."""
    if len(left) <= _UNTHREADED:
        return float(left.dot(right))
    width = len(left) // (len(left) // _UNTHREADED + 1)
    whole = len(left) - len(left) % width
    total: float = sum(np.vecdot(left[:whole].reshape(-1, width), right[:whole].reshape(-1, width)).tolist())
    return total + float(left[whole:].dot(right[whole:])) if whole < len(left) else total


def row_sums(matrix: Array) -> Array:
    """The sum of each row of a float matrix."""
    ones, rows = np.ones(matrix.shape[1], matrix.dtype), max(1, _UNTHREADED // matrix.shape[1])
    whole = len(matrix) - len(matrix) % rows
    return np.append(matrix[:whole].reshape(-1, rows, len(ones)) @ ones, matrix[whole:] @ ones)


@contextmanager
def helper_thread() -> Iterator[Callable[..., Iterator[Any]]]:
    """A `map` that works in one other thread; or in this one while Python exits, when none can start."""
    if not threading.main_thread().is_alive():
        yield map
        return
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(1) as pool:
        pool.submit(np.seterr, **np.geterr())  # each thread has its own setting for warnings
        yield pool.map

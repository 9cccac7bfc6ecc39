"""The array type, and reductions that are faster than NumPy's own."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from aggregators._util.threads import map_in_threads, pieces

Array: TypeAlias = "np.ndarray[Any, np.dtype[Any]]"

_THREAD_VALUES = 1 << 20  # a single pass over fewer does not repay a thread
# BLAS is several times faster than NumPy's own loops, but on longer calls it starts threads, which
# cost far more than they save whenever the cores are busy, as they are on an engine's workers.
_BLAS_VALUES = 9000
_GIL_FREE_PRODUCTS = 512  # `@` lets other threads run only during a stack of so many


def reduced_in_pieces(reduction: Callable[..., Any], *arrays: Array) -> list[Any]:
    """A reduction of each piece of some arrays' rows. Large arrays have several, shared among threads."""
    if arrays[0].size < 2 * _THREAD_VALUES:
        return [reduction(*arrays)]
    parts = pieces(len(arrays[0]), arrays[0].size // _THREAD_VALUES)
    return map_in_threads(lambda part: reduction(*(array[part] for array in arrays)), parts)


def extremes(values: Array) -> tuple[Any, Any]:
    """The least and the greatest value, as Python numbers; NaN if there is one."""
    if values.size < 2048:  # argmin starts several times faster than min, but copies read-only arrays
        return values.item(values.argmin()), values.item(values.argmax())
    return values.min().item(), values.max().item()


def dot(left: Array, right: Array) -> float:
    """The sum of the products of two vectors."""
    if len(left) <= _BLAS_VALUES:
        return float(left.dot(right))
    return float(sum(reduced_in_pieces(_long_dot, left, right)))


def _long_dot(left: Array, right: Array) -> float:
    least = _GIL_FREE_PRODUCTS if len(left) >= 1 << 16 else 0
    width = len(left) // max(least, len(left) // _BLAS_VALUES + 1)
    whole = len(left) - len(left) % width
    products = left[:whole].reshape(-1, 1, width) @ right[:whole].reshape(-1, width, 1)
    total = float(np.add.reduce(products, axis=None))
    return total + float(left[whole:].dot(right[whole:])) if whole < len(left) else total


def row_sums(matrix: Array) -> Array:
    """The sum of each row of a float matrix."""
    sums: list[Array] = reduced_in_pieces(_row_sums, matrix)
    return sums[0] if len(sums) == 1 else np.concatenate(sums)


def _row_sums(matrix: Array) -> Array:
    if matrix.size <= _BLAS_VALUES or matrix.shape[1] > 64 or not matrix.flags.c_contiguous:
        return np.asarray(np.einsum("ij->i", matrix))
    ones, rows = np.ones(matrix.shape[1], matrix.dtype), _BLAS_VALUES // matrix.shape[1]
    whole = len(matrix) - len(matrix) % rows
    return np.append(matrix[:whole].reshape(-1, rows, len(ones)) @ ones, matrix[whole:] @ ones)

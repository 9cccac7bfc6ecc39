"""The array type, and reductions that are faster than NumPy's own."""

from __future__ import annotations

from typing import Any, TypeAlias

import numpy as np

Array: TypeAlias = "np.ndarray[Any, np.dtype[Any]]"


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
    products = left[:whole].reshape(-1, 1, width) @ right[:whole].reshape(-1, width, 1)
    total: float = sum(products.ravel().tolist())
    return total + float(left[whole:].dot(right[whole:])) if whole < len(left) else total


def row_sums(matrix: Array) -> Array:
    """The sum of each row of a float matrix."""
    ones, rows = np.ones(matrix.shape[1], matrix.dtype), max(1, _UNTHREADED // matrix.shape[1])
    whole = len(matrix) - len(matrix) % rows
    return np.append(matrix[:whole].reshape(-1, rows, len(ones)) @ ones, matrix[whole:] @ ones)

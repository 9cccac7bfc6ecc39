"""Temporary arrays whose memory is used again.

glibc returns a block's temporaries to the system as they are freed, and faults them in again for the next
block, which can triple the time of an update.
"""

from __future__ import annotations

import math
import weakref
from collections import deque
from typing import Any

import numpy as np

from aggregators._util.arrays import Array

_SMALLEST, _LARGEST = (
    1 << 17,
    1 << 22,
)  # bytes. The allocator reuses less by itself, and more is seldom needed

# Memory that no array uses, by size. At most 4 MiB of each size is kept, or two pieces.
_UNUSED: dict[int, deque[bytearray]] = {
    1 << bits: deque(maxlen=max(2, _LARGEST >> bits))
    for bits in range(_SMALLEST.bit_length() - 1, _LARGEST.bit_length())
}


def scratch(shape: tuple[int, ...], dtype: Any = np.float64) -> Array:
    """Like `np.empty`. The memory is used again once the array and all views of it are gone."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    if not _SMALLEST <= size <= _LARGEST:
        return np.empty(shape, dtype)
    capacity = 1 << (size - 1).bit_length()
    try:
        memory = _UNUSED[capacity].pop()
    except IndexError:
        memory = bytearray(capacity)
    array: Array = np.ndarray(shape, dtype, memory)
    weakref.finalize(array, _UNUSED[capacity].append, memory).atexit = False
    return array


def computed(function: np.ufunc, first: Array, *others: Any, dtype: Any = np.float64) -> Array:
    """A ufunc's result, worked out in `dtype`, in scratch memory if it is large. It has `first`'s shape."""
    out = None if first.size < _SMALLEST // 8 else scratch(first.shape, dtype)
    result: Array = function(first, *others, out=out, dtype=dtype)
    return result

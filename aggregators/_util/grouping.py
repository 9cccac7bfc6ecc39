"""Array tools for working on many groups at once."""

from __future__ import annotations

import numpy as np

from aggregators._util.arrays import Array


def grown(values: Array, length: int) -> Array:
    """The array, or a copy padded with zeros whose last axis holds `length`, with room to spare."""
    old = values.shape[-1]
    if length <= old:
        return values
    larger = np.zeros((*values.shape[:-1], max(length, old + old // 4)), values.dtype)
    larger[..., :old] = values
    return larger


def cells_of(slots: Array, width: int) -> Array:
    """The numbers of each slot's `width` cells, in turn."""
    return np.ravel(slots[:, np.newaxis] * width + np.arange(width))


def spans(lengths: Array) -> tuple[Array, Array]:
    """For spans laid end to end: the span of each position, and its offset within it."""
    owners = np.arange(len(lengths)).repeat(lengths)
    return owners, np.arange(len(owners)) - (lengths.cumsum() - lengths)[owners]


def is_repeated(values: Array) -> bool:
    """Whether a vector is one value, broadcast to several rows."""
    return values.strides == (0,) and len(values) > 1


def starts(*keys: Array) -> Array:
    """Where each stretch of equal keys begins."""
    new = np.zeros(len(keys[0]), bool)
    new[:1] = True
    for key in keys:
        new[1:] |= key[1:] != key[:-1]
    return np.flatnonzero(new)


def distinct(keys: Array, bound: int) -> tuple[Array, Array]:
    """The distinct keys from 0 up to `bound`, in order, and each key's position among them."""
    if bound <= 4 * len(keys) + 1024:
        present = np.bincount(keys, minlength=bound) > 0
        return np.flatnonzero(present), (present.cumsum() - 1).take(keys)
    order = stable_order(keys, bound)
    ordered, positions = keys.take(order), np.empty(len(keys), np.intp)
    firsts = starts(ordered)
    positions[order] = np.arange(len(firsts)).repeat(np.diff(firsts, append=len(keys)))
    return ordered.take(firsts), positions


def totals(groups: Array, values: Array | None, count: int) -> Array:
    """The float64 sum of the values (None: each 1) in each of `count` groups."""
    return np.bincount(groups, values, count).astype(np.float64, copy=False)


def stable_order(keys: Array, bound: int) -> Array:
    """The order that sorts keys from 0 up to `bound`, keeping equal keys as they were."""
    if bound <= 1 << 16:  # NumPy sorts 16-bit integers by radix
        return keys.astype(np.uint16).argsort(kind="stable")
    shift = len(keys).bit_length()
    if int(bound).bit_length() + shift > 63:
        return keys.argsort(kind="stable")
    words = np.left_shift(keys, shift, dtype=np.int64)  # sorting words is much faster than argsort
    words |= np.arange(len(keys))
    words.sort()
    return np.asarray(words & ((1 << shift) - 1))


def ordered_bits(floats: Array) -> Array:
    """Turn floats, in place, into signed integers of the same width and the same order."""
    floats += 0.0  # negative zero becomes zero
    bits = floats.view(f"i{floats.itemsize}")
    if bits.min(initial=0) < 0:
        flips = bits >> (8 * floats.itemsize - 1)
        flips &= np.iinfo(bits.dtype).max
        bits ^= flips
    return bits

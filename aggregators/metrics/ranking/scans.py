"""Running sums and products that start again in each stretch of an array."""

from __future__ import annotations

import numpy as np

from aggregators._util.arrays import Array


def running(operation: np.ufunc, values: Array, place: Array) -> Array:
    """Each value combined with those before it in its stretch, where `place` counts from 0 in each.

    The reach doubles at each pass. One `cumsum` would let other stretches' rounding into the result.
    """
    result, reach = values.astype(np.float64), 1
    later = np.flatnonzero(place)
    while len(later):
        result[later] = operation(result[later], result[later - reach])
        reach *= 2
        later = later[place[later] >= reach]
    return result


def before(totals: Array, place: Array, first: float) -> Array:
    """Running totals moved one place on, so that each leaves out its own entry."""
    return np.where(place > 0, np.roll(totals, 1), first)

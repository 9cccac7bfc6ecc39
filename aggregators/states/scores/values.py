"""Sorted values: the state behind quantiles, and behind AUC for each pair of classes."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from aggregators._util.arrays import Array
from aggregators._util.grouping import cells_of
from aggregators.states.rows import Rows
from aggregators.states.scores.buffers import Buffer, ExactStore, Store
from aggregators.states.scores.per_cell import PerCell
from aggregators.states.scores.runs import Run, concatenate, merge_sorted, running_total, sort

_ROUNDING = 1e-13  # ten weights of 0.1 must count as 1, in whatever order they were added
_ENDS = np.array([-np.inf, np.inf])
_SAMPLE, _BAND = 1 << 13, 0.03  # a sample of this size seldom errs by this share of the weight


def quantiles(run: Run, shares: Array) -> tuple[Array, Array]:
    """The lowest and the highest value with at most each share of the weight below it, and the rest above.

    They differ only where the share falls exactly between two rows.
    """
    if not run.size:
        return np.full(len(shares), np.nan), np.full(len(shares), np.nan)
    if run.weights is None:
        weight = shares * run.size
        lowest, highest = np.ceil(weight * (1 - _ROUNDING)) - 1, np.floor(weight * (1 + _ROUNDING))
    else:
        through = running_total(run.weights)[1:]
        weight = shares * through[-1]
        lowest = np.where(shares < 1, through.searchsorted(weight * (1 - _ROUNDING)), run.size)
        highest = through.searchsorted(weight * (1 + _ROUNDING), "right")
    low, high = (run.scores.take(at.astype(np.intp), mode="clip") for at in (lowest, highest))
    return low.astype(np.float64), high.astype(np.float64)


def quantile(run: Run, share: float) -> float:
    """Where the share falls exactly between two values, this is their mean."""
    low, high = (end.item() for end in quantiles(run, np.array([share])))
    return float(low if low == high else low / 2 + high / 2)


def unsorted(store: Store) -> list[Run]:
    """A store's values, in whatever pieces and order cost nothing."""
    return store.pieces() if isinstance(store, ExactStore) else [store.run()]


def _weight_of(run: Run, chosen: Array) -> float:
    return float(np.count_nonzero(chosen) if run.weights is None else (run.weights * chosen).sum())


def _selected(store: Store, share: float) -> float:
    """The quantile, from sorting only the values near a sample's, and weighing those on either side."""
    if not isinstance(store, ExactStore) or store.fresh_size < _SAMPLE:
        return quantile(store.run(), share)
    pieces, shares = unsorted(store), share + np.array([-_BAND, _BAND])
    stride = sum(piece.size for piece in pieces) // _SAMPLE + 1
    sample = sort([piece.take(slice(None, None, stride)) for piece in pieces])
    low, high = np.where(abs(shares - 0.5) < 0.5, quantiles(sample, shares)[0], _ENDS)
    band, outside = [], np.zeros(2)
    for piece in pieces:
        sides = piece.scores < low, piece.scores > high
        band.append(piece.take(np.flatnonzero(sides[0] == sides[1])))
        outside += [_weight_of(piece, side) for side in sides]
    ends = Run(_ENDS, outside).take(np.flatnonzero(outside))
    value = quantile(merge_sorted(sort(band), ends), share)
    return value if math.isfinite(value) else quantile(store.run(), share)  # the sample misled


def is_exact(store: Store) -> bool:
    """Whether a store still knows every value. A `Reservoir`, which cannot say, raises."""
    low, high = store.envelope()
    return low is high


@dataclass(eq=False)
class Values(PerCell[Store]):
    """A store for each of `width` columns in each slot, and for each of `groups` codes in the column `by`."""

    values: int
    weights: int
    buffer: Buffer
    width: int = 1
    by: int | None = None
    groups: int = 1

    def __post_init__(self) -> None:
        self._start(self.groups * self.width, self.groups)  # an owner is a code, with a store for each column
        self.stores_per_slot, self._read_before = self.per_slot, False

    def _new(self) -> Store:
        return self.buffer.store(self.per_slot)

    def store(self, number: int) -> Store:
        return self.cell(number)

    def tagged(self, rows: Rows) -> tuple[Array, Array]:
        assert rows.slots is not None
        owners = rows.slots if self.by is None else rows.slots * self.groups + rows[self.by]
        return cells_of(owners, self.width), rows[self.values]

    def quantile(self, share: float) -> list[float]:
        """Of each store. A first read only selects; sorting pays once reads repeat."""
        again, self._read_before = self._read_before, True
        return [quantile(store.run(), share) if again else _selected(store, share) for store in self.read()]

    def add(self, rows: Rows) -> None:
        rows, weights = rows.weighted(self.weights)
        if not rows.size:
            return
        run, owners = Run(rows[self.values].reshape(rows.size, -1), weights), rows.slots
        if self.by is not None:
            owners = rows[self.by] + (0 if owners is None else owners * self.groups)
        if owners is None:
            self._hand_over(0, run)
        else:
            self._wait(owners, concatenate([run]))

    def _hand_over(self, owner: int, run: Run) -> None:
        weights = None if run.weights is None else run.weights.copy()
        for column, values in enumerate(run.scores.T):
            self.cell(owner * self.width + column).add(Run(values.copy(), weights))

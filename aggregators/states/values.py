"""Sorted values: the state behind quantiles, and behind AUC for each pair of classes."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from aggregators.common import Array
from aggregators.states.base import Moves, Plain
from aggregators.states.grouping import stable_order, starts
from aggregators.states.rows import Rows
from aggregators.states.runs import Run, concatenate, merge_sorted, running_total, sort
from aggregators.states.saved import Saved
from aggregators.states.stores import Buffer, ExactStore, Store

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
class Values(Plain):
    """A store for each of `width` columns in each slot, and for each of `groups` codes in the column `by`."""

    values: int
    weights: int
    buffer: Buffer
    width: int = 1
    by: int | None = None
    groups: int = 1

    ROWS_PER_STORE = 256  # grouped rows wait until each store's share is worth a call
    MAX_WAITING = 1 << 20

    def __post_init__(self) -> None:
        self.per_slot = self.groups * self.width
        self._nothing = self.buffer.store(self.per_slot)  # a buffer that is too small refuses now
        self._stores: dict[int, Store] = {}
        self._waiting: list[tuple[Array, Run]] = []  # these runs have `width` values a row
        self._waiting_rows = 0
        self._read_before = False

    def _store(self, cell: int) -> Store:
        return self._stores.get(cell) or self._stores.setdefault(cell, self.buffer.store(self.per_slot))

    def read(self) -> list[Store]:
        """The stores by slot, then by code, then by column."""
        self._deal()
        return [self._stores.get(cell, self._nothing) for cell in range(self.slots * self.per_slot)]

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
            return
        self._waiting.append((owners.astype(np.int64), concatenate([run])))
        self._waiting_rows += rows.size + 32
        worth_dealing = self.ROWS_PER_STORE * self.slots * self.groups
        if self._waiting_rows > min(self.MAX_WAITING // self.width, worth_dealing):
            self._deal()

    def _hand_over(self, owner: int, run: Run) -> None:
        weights = None if run.weights is None else run.weights.copy()
        for column, values in enumerate(run.scores.T):
            self._store(owner * self.width + column).add(Run(values.copy(), weights))

    def _deal(self) -> None:
        if not self._waiting:
            return
        owners = np.concatenate([owners for owners, _ in self._waiting])
        order = stable_order(owners, self.slots * self.groups)
        run, owners = concatenate([run for _, run in self._waiting]).take(order), owners.take(order)
        self._waiting, self._waiting_rows = [], 0
        edges = [*starts(owners).tolist(), len(owners)]
        for rows in map(slice, edges, edges[1:]):
            self._hand_over(owners.item(rows.start), run.take(rows))

    def merge(self, other: Self, moves: Moves) -> None:
        other._deal()
        source, target, factor = moves.widened(self.per_slot)
        factors = [1.0] * len(source) if factor is None else factor.tolist()
        for theirs, ours, scale in zip(source.tolist(), target.tolist(), factors, strict=True):
            if scale and theirs in other._stores:
                self._store(ours).merge(other._stores[theirs], scale)

    def dump(self) -> dict[str, Any]:
        self._deal()
        stores = [store.dump() for store in self._stores.values()]
        return {"cells": np.array(list(self._stores), np.int64), "stores": stores}

    def restore(self, saved: Saved) -> None:
        cells = saved.array("cells", "i", low=0, high=self.slots * self.per_slot - 1)
        for cell, part in zip(cells.tolist(), saved.parts("stores", len(cells)), strict=True):
            self._store(cell).restore(part)

"""Weighted sums: the state behind every mean of rows."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from aggregators.common import Array
from aggregators.states.base import Moves, Plain
from aggregators.states.grouping import dot, grown
from aggregators.states.rows import Rows
from aggregators.states.saved import Saved

_WEIGHT_POWERS = np.array([1, 1, 2, 2, 2])[:, np.newaxis]


@dataclass(eq=False)
class Sums(Plain):
    """Sums of w and wv, for the mean of the values v; and of w², w²v and w²v², for its standard error.

    Each slot has `width` means: one per column of a matrix of values, or one per code in the column `by`.
    """

    values: int
    weights: int
    width: int = 1
    by: int | None = None

    def __post_init__(self) -> None:
        self._sums = np.zeros((5, 0))
        # Without weights only three of the five differ. Scattered rows are counted here, in two passes:
        # how many there are, and v + v²i, since a complex number reaches its cell as fast as a real one.
        self._plain: tuple[Array, Array] | None = None

    def resize(self, slots: int) -> None:
        self.slots, self._sums = slots, grown(self._sums, slots * self.width)

    def _settled(self) -> Array:
        if self._plain:
            (rows, powers), self._plain = self._plain, None
            self._sums[:, : len(rows)] += rows, powers.real, rows, powers.real, powers.imag
        return self._sums

    @property
    def sums(self) -> Array:
        """The five sums, each of shape (slots, width)."""
        return self._settled()[:, : self.slots * self.width].reshape(5, self.slots, self.width)

    @property
    def weight(self) -> Array:
        weight: Array = self.sums[0]
        return weight

    @property
    def total(self) -> Array:
        total: Array = self.sums[1]
        return total

    @property
    def mean(self) -> Array:
        return self.total / self.weight

    def add(self, rows: Rows) -> None:
        rows, weights = rows.weighted(self.weights)
        if not rows.size:
            return
        values = rows[self.values].astype(np.float64, copy=False)
        if self.by is not None:
            codes = rows[self.by].astype(np.intp, copy=False)
            self.count(codes if rows.slots is None else rows.slots * self.width + codes, values, weights)
        elif values.ndim == 1:
            self.count(rows.slots, values, weights)
        elif rows.slots is None and rows.size >= 2048:
            for cell, column in enumerate(np.ascontiguousarray(values.T)):
                self.count(None, column, weights, cell)
        else:
            spread = None if weights is None else weights.repeat(self.width)
            self.count(rows.cells(self.width), values.ravel(), spread)

    def count(self, cells: Array | None, values: Array, weights: Array | None, only: int = 0) -> None:
        """Add float64 values to their cells (None: all to the cell `only`)."""
        weighted = values if weights is None else values * weights
        if cells is not None and weights is not None:
            terms = weights, weighted, weights * weights, weighted * weights, weighted * weighted
            for sums, term in zip(self._sums, terms, strict=True):
                np.add.at(sums, cells, term)
            return
        if cells is not None:
            return self._count_plain(cells, values)
        total, squares = weighted.sum(), dot(weighted, weighted)
        if weights is None:
            self._sums[:, only] += len(values), total, len(values), total, squares
        else:
            self._sums[:, only] += (
                weights.sum(),
                total,
                dot(weights, weights),
                dot(weights, weighted),
                squares,
            )

    def _count_plain(self, cells: Array, values: Array) -> None:
        if not self._plain or len(self._plain[0]) < self._sums.shape[1]:
            length = self._settled().shape[1]
            self._plain = np.zeros(length), np.zeros(length, complex)
        powers = np.empty(len(values), complex)
        powers.real = values
        np.square(values, out=powers.imag)
        np.add.at(self._plain[0], cells, 1.0)
        np.add.at(self._plain[1], cells, powers)

    def merge(self, other: Self, moves: Moves) -> None:
        source, target, factor = moves.widened(self.width)
        terms = other._settled()[:, source]
        if factor is not None:
            terms = np.where(factor > 0, terms * factor**_WEIGHT_POWERS, 0)
        for sums, term in zip(self._sums, terms, strict=True):
            np.add.at(sums, target, term)

    def dump(self) -> dict[str, Any]:
        return {"sums": self.sums.copy()}

    def restore(self, saved: Saved) -> None:
        self._sums = saved.array("sums", "d", (5, self.slots, self.width)).reshape(5, -1).copy()

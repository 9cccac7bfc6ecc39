"""Weighted sums: the state behind every mean of rows."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from aggregators._util.arrays import Array, dot
from aggregators._util.grouping import grown, starts
from aggregators._util.scratch import computed, scratch
from aggregators.states.base import Moves, Plain
from aggregators.states.dump_reader import DumpReader
from aggregators.states.rows import Rows

_RECENT_ROWS = 1 << 13  # at least so many rows go to the recent sums before those join the totals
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

    fades = resamples = fixed_size = True

    def __post_init__(self) -> None:
        self._sums = np.zeros((5, 0))
        # Rows of many cells are added one by one. They go to recent sums first, since adding to a small
        # sum rounds less. Without weights, two arrays suffice: the count, and v and v² as one complex
        # number, which is added as fast as v alone.
        self._recent: list[Array] = []
        self._recent_rows = 0

    def resize(self, slots: int) -> None:
        self.slots, self._sums = slots, grown(self._sums, slots * self.width)

    def _settled(self) -> Array:
        """The totals, with the recent sums added."""
        if not self._recent:
            return self._sums
        recent, self._recent, self._recent_rows = self._recent, [], 0
        if len(recent) == 2:
            rows, powers = recent
            recent = [rows, powers.real, rows, powers.real, powers.imag]
        for sums, terms in zip(self._sums, recent, strict=False):
            sums[: len(terms)] += terms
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
        sums = self.sums
        mean: Array = sums[1] / sums[0]
        return mean

    def add(self, rows: Rows) -> None:
        rows, weights = rows.weighted(self.weights)
        if not rows.size:
            return
        values = rows.once(self.values)
        if values.dtype == bool and self.width == 1 and weights is None and rows.slots is None:
            hits = int(np.count_nonzero(values))  # far faster than adding floats, and each is its own square
            self._sums[:, 0] += rows.size, hits, rows.size, hits, hits
            return
        values = values.astype(np.float64, copy=False)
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
        if cells is not None and weights is None and len(self._recent) > 2:
            weights = np.ones(len(values))  # going back to two recent arrays would cost a pass over all cells
        weighted = values if weights is None else computed(np.multiply, values, weights)
        if cells is not None and weights is not None:
            factors = (weights, weights), (weighted, weights), (weighted, weighted)
            self._scatter(cells, weights, weighted, *(computed(np.multiply, *pair) for pair in factors))
        elif cells is not None:
            powers = scratch(values.shape, complex)
            powers.real = values
            np.square(values, out=powers.imag)
            self._scatter(cells, np.broadcast_to(1.0, len(values)), powers)
        elif weights is None:
            total = np.add.reduce(values)
            self._sums[:, only] += len(values), total, len(values), total, dot(values, values)
        else:
            squares = dot(weights, weights), dot(weights, weighted), dot(weighted, weighted)
            self._sums[:, only] += weights.sum(), weighted.sum(), *squares

    def _scatter(self, cells: Array, *terms: Array) -> None:
        length = self._sums.shape[1]
        limit = max(_RECENT_ROWS, 8 * length)
        for start in range(0, len(cells), limit):
            if len(self._recent) != len(terms) or len(self._recent[0]) < length or self._recent_rows >= limit:
                self._settled()
                self._recent = [np.zeros(length, term.dtype) for term in terms]
            part = slice(start, start + limit)
            self._recent_rows += len(cells[part])
            for sums, term in zip(self._recent, terms, strict=True):
                np.add.at(sums, cells[part], term[part])

    def merge(self, other: Self, moves: Moves) -> None:
        source, target, factor = moves.widened(self.width)
        terms = other._settled()[:, source]
        if factor is not None:
            terms = np.where(factor > 0, terms * factor**_WEIGHT_POWERS, 0)
        for sums, term in zip(self._sums, terms, strict=True):
            np.add.at(sums, target, term)

    def resampler(self, outer: Array, slots: int) -> Callable[[Array], Sums]:
        """Many times faster than merging. It leaves out the squares, which only closed forms read."""
        order = outer.argsort(kind="stable")
        firsts, sums = starts(outer[order]), self.sums[:2, order]

        def resample(counts: Array) -> Sums:
            replicates, times = self.empty(), counts.take(order, axis=1).astype(np.float64)
            replicates.resize(len(counts) * slots)
            for ours, theirs in zip(replicates.sums, sums, strict=False):
                by_replicate = ours.reshape(len(counts), slots, self.width)  # a view
                for column, values in enumerate(theirs.T if len(order) else ()):
                    totals = np.add.reduceat(times * values, firsts, axis=1)
                    by_replicate[:, outer[order[firsts]], column] = totals
            return replicates

        return resample

    def dump(self) -> dict[str, Any]:
        return {"sums": self.sums.copy()}

    def restore(self, saved: DumpReader) -> None:
        self._sums = saved.array("sums", "d", (5, self.slots, self.width)).reshape(5, -1).copy()

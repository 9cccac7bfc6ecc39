"""Centred moments: means and variances that survive a large offset."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from aggregators._util.arrays import Array, dot
from aggregators._util.chunks import ChunkBuffer
from aggregators._util.grouping import distinct, stable_order, starts, totals
from aggregators.states.base import Moves, Plain
from aggregators.states.dump_reader import DumpReader
from aggregators.states.rows import Rows

_ROWS_PER_SLOT = 256  # from here on, a call for each slot beats a cell number for each value


class Parts(NamedTuple):
    """Summaries of sets of values. A mean is `centre + residue`: two floats, for twice the digits."""

    cell: Array
    weight: Array
    centre: Array
    residue: Array
    scatter: Array  # the weighted sum of squared distances from the mean


def _summarise(
    cells: Array | None, values: Array, weights: Array | None, parts: Parts | None = None
) -> Parts:
    """One summary per cell, by two passes. With `parts`, each value is the centre of one of those.

    Without `cells`, all values are one cell's, or each row of a matrix is a cell.
    """
    if cells is None:
        cell, groups = np.arange(values.size // values.shape[-1]), None
    else:
        cell, groups = distinct(cells, int(cells.max(initial=0)) + 1)

    def total(terms: Array, factor: Array | None = None) -> Any:
        if terms.ndim == 2:
            sums = terms.sum(axis=1) if factor is None else np.einsum("...j,...j", terms, factor)
            return sums[:, np.newaxis]
        if groups is None:
            return terms.sum() if factor is None else np.float64(dot(terms, factor))
        return totals(groups, terms if factor is None else terms * factor, len(cell))

    if weights is not None:
        weight = total(weights)
    else:
        weight = np.float64(values.shape[-1]) if groups is None else totals(groups, None, len(cell))
    if groups is None and weights is None:  # any value near the mean will do, so a sample spares a pass
        sample = values[..., :: values.shape[-1] // 128 + 1]
        rough = total(sample) / sample.shape[-1]
    else:
        rough = total(values, weights) / weight
    distances = values - (rough if groups is None else rough[groups])
    if parts:
        distances += parts.residue
    weighted = distances if weights is None else distances * weights
    shift = total(weighted) / weight
    overcount = weight * shift * shift
    scatter = total(weighted, distances) - overcount + (total(parts.scatter) if parts else 0)
    varies = 1.0 - (scatter < 1e-9 * overcount)  # less is only the rounding of that subtraction
    centre = rough + shift
    weight = np.broadcast_to(weight, centre.shape) if values.ndim == 2 else weight
    summary = weight, centre, (shift - (centre - rough)) * varies, abs(scatter * varies)
    return Parts(cell, *np.array(summary).reshape(4, -1))


def _by_slot(slots: Array | None, count: int) -> Iterable[tuple[int, Array | None]]:
    """Each slot that has rows, with their positions (None: all rows)."""
    if slots is None:
        return [(0, None)]
    order = stable_order(slots, count)
    firsts = starts(slots.take(order))
    return zip(slots[order[firsts]].tolist(), np.split(order, firsts[1:]), strict=True)


def _pool(parts: Parts) -> Parts:
    return _summarise(parts.cell, parts.centre, parts.weight, parts)


@dataclass(eq=False)
class Moments(Plain):
    """The weight, mean and scatter of each of `width` columns."""

    values: int
    weights: int
    width: int = 1

    fades = resamples = fixed_size = True

    def __post_init__(self) -> None:
        self._chunks = ChunkBuffer(Parts(np.zeros(0, np.int64), *np.zeros((4, 0))), _pool)

    def _dense(self, field: str) -> Array:
        """A field of the summaries in shape (slots, width), with 0 where there are no rows."""
        parts = self._chunks.whole()
        return totals(parts.cell, getattr(parts, field), self.slots * self.width).reshape(-1, self.width)

    @property
    def weight(self) -> Array:
        return self._dense("weight")

    @property
    def mean(self) -> Array:
        return np.where(self.weight > 0, self._dense("centre"), np.nan)

    @property
    def scatter(self) -> Array:
        return self._dense("scatter")

    def add(self, rows: Rows) -> None:
        rows, weights = rows.weighted(self.weights)
        if self.width > 1 and rows.size >= _ROWS_PER_SLOT * self.slots:
            for slot, index in _by_slot(rows.slots, self.slots):
                matrix = rows[self.values] if index is None else rows[self.values].take(index, axis=0)
                own = weights if weights is None or index is None else weights.take(index)
                parts = _summarise(None, matrix.T.astype(np.float64, order="C"), own)
                self._chunks.add(parts._replace(cell=parts.cell + slot * self.width))
        elif rows.size:
            values = rows[self.values].astype(np.float64, copy=False).ravel()
            spread = weights if weights is None or self.width == 1 else weights.repeat(self.width)
            self._chunks.add(_summarise(rows.cells(self.width), values, spread))

    def merge(self, other: Self, moves: Moves) -> None:
        theirs = other._chunks.whole()
        entries, cell, factor = moves.widened(self.width).of_entries(theirs.cell)
        _, weight, centre, residue, scatter = (column[entries] for column in theirs)
        if factor is not None:
            weight, scatter = weight * factor, scatter * factor
        self._chunks.add(Parts(*(column[weight > 0] for column in (cell, weight, centre, residue, scatter))))

    def dump(self) -> dict[str, Any]:
        return self._chunks.whole()._asdict()

    def restore(self, saved: DumpReader) -> None:
        cell = saved.array("cell", "i", low=0, high=self.slots * self.width - 1)
        self._chunks = ChunkBuffer(
            Parts(cell, *(saved.array(name, "d", cell.shape) for name in Parts._fields[1:])), _pool
        )

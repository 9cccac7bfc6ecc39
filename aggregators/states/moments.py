"""Centred moments: means and variances that survive a large offset."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from aggregators._util.arrays import Array, dot
from aggregators._util.chunks import ChunkBuffer
from aggregators._util.grouping import distinct, stable_order, starts, totals
from aggregators._util.scratch import computed
from aggregators.states.base import Moves, Plain
from aggregators.states.dump_reader import DumpReader
from aggregators.states.rows import Rows

_ROWS_PER_SLOT = 256  # from here on, a call for each slot beats a cell number for each value


class Cells:
    """Weighted sums of values by cell. Without `cells`, a vector is one cell, as is each row of a matrix."""

    def __init__(self, cells: Array | None, values: Array, weights: Array | None) -> None:
        if cells is None:
            self.numbers, self._of_value = np.arange(values.size // values.shape[-1]), None
        else:
            self.numbers, self._of_value = distinct(cells, int(cells.max(initial=0)) + 1)
        self._weights = weights
        if weights is not None:
            self.weight = self.total(weights)
        elif self._of_value is None:
            self.weight = np.float64(values.shape[-1])
        else:
            self.weight = totals(self._of_value, None, len(self.numbers))

    def total(self, terms: Array, factor: Array | None = None) -> Any:
        if terms.ndim == 2:
            sums = terms.sum(axis=1) if factor is None else np.einsum("...j,...j", terms, factor)
            return sums[:, np.newaxis]
        if self._of_value is None:
            return terms.sum() if factor is None else np.float64(dot(terms, factor))
        return totals(self._of_value, terms if factor is None else terms * factor, len(self.numbers))

    def centred(self, values: Array, residues: Array | None) -> tuple[Any, Any, Array]:
        """A rough mean of each cell, what the exact mean has beyond it, and each value's distance from it."""
        if self._of_value is None and self._weights is None:  # a sample is near enough, and spares a pass
            sample = values[..., :: values.shape[-1] // 128 + 1]
            rough = self.total(sample) / sample.shape[-1]
        else:
            rough = self.total(values, self._weights) / self.weight
        distances = computed(np.subtract, values, rough if self._of_value is None else rough[self._of_value])
        if residues is not None:
            distances += residues
        return rough, self.total(distances, self._weights) / self.weight, distances

    def products(self, left: Array, right: Array) -> Any:
        return self.total(
            left if self._weights is None else computed(np.multiply, left, self._weights), right
        )

    def columns(self, *summaries: Any) -> list[Array]:
        """The cells' numbers and weights, and these summaries, as vectors."""
        weight = np.full(len(self.numbers), self.weight)
        return [self.numbers, weight, *np.array(summaries).reshape(len(summaries), -1)]


class Pooled(Plain):
    """Summaries of sets of rows, which wait in a list and are pooled by cell now and then.

    A summary has a cell, a weight, its means, and last a weighted sum. Each mean is a centre plus a
    residue: two floats, for twice the digits.
    """

    width: int
    _Summaries: ClassVar[Any]

    fades = resamples = fixed_size = True

    @staticmethod
    def _pool(summaries: Any) -> Any:
        """One summary for each cell."""
        raise NotImplementedError

    def __post_init__(self) -> None:
        floats = np.zeros((len(self._Summaries._fields) - 1, 0))
        self._chunks = ChunkBuffer(self._Summaries(np.zeros(0, np.int64), *floats), self._pool)

    def _dense(self, field: str) -> Array:
        """A field of the summaries in shape (slots, width), with 0 where there are no rows."""
        pooled = self._chunks.whole()
        return totals(pooled.cell, getattr(pooled, field), self.slots * self.width).reshape(-1, self.width)

    def _by_cell(self, rows: Rows, weights: Array | None, *columns: int) -> tuple[Cells, list[Array]]:
        """The cells of a block's values, and these columns with a value for each."""
        values = [rows[column].astype(np.float64, copy=False).ravel() for column in columns]
        spread = weights if weights is None or self.width == 1 else weights.repeat(self.width)
        return Cells(rows.cells(self.width), values[0], spread), values

    def merge(self, other: Self, moves: Moves) -> None:
        theirs = other._chunks.whole()
        entries, cell, factor = moves.widened(self.width).of_entries(theirs.cell)
        _, weight, *means, total = (column[entries] for column in theirs)
        if factor is not None:
            weight, total = weight * factor, total * factor
        self._chunks.add(self._Summaries(*(column[weight > 0] for column in (cell, weight, *means, total))))

    def dump(self) -> dict[str, Any]:
        return dict(self._chunks.whole()._asdict())

    def restore(self, saved: DumpReader) -> None:
        cell = saved.array("cell", "i", low=0, high=self.slots * self.width - 1)
        weight = saved.array("weight", "d", cell.shape, 0)
        others = (saved.array(name, "d", cell.shape) for name in self._Summaries._fields[2:])
        self._chunks = ChunkBuffer(self._Summaries(cell, weight, *others), self._pool)


class _Spreads(NamedTuple):
    cell: Array
    weight: Array
    centre: Array
    residue: Array
    scatter: Array  # the weighted sum of squared distances from the mean


def _spreads(cells: Cells, values: Array, parts: _Spreads | None = None) -> _Spreads:
    """One summary for each cell. With `parts`, each value is the centre of one of those."""
    rough, shift, distances = cells.centred(values, parts.residue if parts else None)
    overcount = cells.weight * shift * shift
    scatter = cells.products(distances, distances) - overcount + (cells.total(parts.scatter) if parts else 0)
    varies = 1.0 - (scatter < 1e-9 * overcount)  # less is only the rounding of that subtraction
    centre = rough + shift
    return _Spreads(*cells.columns(centre, (shift - (centre - rough)) * varies, abs(scatter * varies)))


def _by_slot(slots: Array | None, count: int) -> Iterable[tuple[int, Array | None]]:
    """Each slot that has rows, with their positions (None: all rows)."""
    if slots is None:
        return [(0, None)]
    order = stable_order(slots, count)
    firsts = starts(slots.take(order))
    return zip(slots[order[firsts]].tolist(), np.split(order, firsts[1:]), strict=True)


@dataclass(eq=False)
class Moments(Pooled):
    """The weight, mean and scatter of each of `width` columns."""

    values: int
    weights: int
    width: int = 1

    _Summaries = _Spreads

    @staticmethod
    def _pool(parts: _Spreads) -> _Spreads:
        return _spreads(Cells(parts.cell, parts.centre, parts.weight), parts.centre, parts)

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
                by_column = matrix.T.astype(np.float64, order="C")
                spreads = _spreads(Cells(None, by_column, own), by_column)
                self._chunks.add(spreads._replace(cell=spreads.cell + slot * self.width))
        elif rows.size:
            cells, (values,) = self._by_cell(rows, weights, self.values)
            self._chunks.add(_spreads(cells, values))

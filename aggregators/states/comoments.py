"""How two columns vary together, about their means."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from aggregators._util.arrays import Array, dot
from aggregators._util.chunks import ChunkBuffer
from aggregators._util.grouping import distinct, totals
from aggregators.states.base import Moves, Plain
from aggregators.states.dump_reader import DumpReader
from aggregators.states.rows import Rows


class Parts(NamedTuple):
    """Summaries of sets of pairs. Each mean is a centre plus a residue: two floats, for twice the digits."""

    cell: Array
    weight: Array
    left: Array
    left_residue: Array
    right: Array
    right_residue: Array
    products: Array  # the weighted sum of the products of the two distances from the means


def _summarise(
    cells: Array | None, left: Array, right: Array, weights: Array | None, parts: Parts | None = None
) -> Parts:
    """One summary per cell. With `parts`, each pair is the centre of one of those."""
    if cells is None:
        cell, groups = np.zeros(1, np.int64), None
    else:
        cell, groups = distinct(cells, cells.max(initial=0) + 1)

    def total(terms: Array, factor: Array | None = None) -> Array:
        if groups is None:
            return np.array([terms.sum() if factor is None else dot(terms, factor)])
        return totals(groups, terms if factor is None else terms * factor, len(cell))

    def centred(values: Array, residue: Array | None) -> tuple[Array, Array, Array]:
        centre = total(values, weights) / weight
        distances = values - (centre if groups is None else centre[groups])
        if residue is not None:
            distances += residue
        return centre, total(distances, weights) / weight, distances

    weight = total(np.ones(len(left)) if weights is None else weights)
    left, left_shift, across = centred(left, parts.left_residue if parts else None)
    right, right_shift, down = centred(right, parts.right_residue if parts else None)
    products = total(across * down, weights) - weight * left_shift * right_shift
    if parts:
        products += total(parts.products)
    return Parts(cell, weight, left, left_shift, right, right_shift, products)


def _pool(parts: Parts) -> Parts:
    return _summarise(parts.cell, parts.left, parts.right, parts.weight, parts)


@dataclass(eq=False)
class CoMoments(Plain):
    """The covariance, times the weight, of each of `width` columns of `left` with its twin in `right`."""

    left: int
    right: int
    weights: int
    width: int = 1

    fades = resamples = fixed_size = True

    def __post_init__(self) -> None:
        self._chunks = ChunkBuffer(Parts(np.zeros(0, np.int64), *np.zeros((6, 0))), _pool)

    @property
    def products(self) -> Array:
        parts = self._chunks.whole()
        return totals(parts.cell, parts.products, self.slots * self.width).reshape(-1, self.width)

    def add(self, rows: Rows) -> None:
        rows, weights = rows.weighted(self.weights)
        if rows.size:
            sides = rows[self.left], rows[self.right]
            left, right = (side.astype(np.float64, copy=False).ravel() for side in sides)
            spread = None if weights is None else weights.repeat(self.width)
            self._chunks.add(_summarise(rows.cells(self.width), left, right, spread))

    def merge(self, other: Self, moves: Moves) -> None:
        theirs = other._chunks.whole()
        entries, cell, factor = moves.widened(self.width).of_entries(theirs.cell)
        parts = Parts(cell, *(column[entries] for column in theirs[1:]))
        if factor is not None:
            parts = parts._replace(weight=parts.weight * factor, products=parts.products * factor)
        self._chunks.add(Parts(*(column[parts.weight > 0] for column in parts)))

    def dump(self) -> dict[str, Any]:
        return self._chunks.whole()._asdict()

    def restore(self, saved: DumpReader) -> None:
        cell = saved.array("cell", "i", low=0, high=self.slots * self.width - 1)
        weight = saved.array("weight", "d", cell.shape, 0)
        others = (saved.array(name, "d", cell.shape) for name in Parts._fields[2:])
        self._chunks = ChunkBuffer(Parts(cell, weight, *others), _pool)

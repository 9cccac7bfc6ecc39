"""How two columns vary together, about their means."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from aggregators._util.arrays import Array
from aggregators.states.moments import Cells, Pooled
from aggregators.states.rows import Rows


class _Products(NamedTuple):
    cell: Array
    weight: Array
    left: Array
    left_residue: Array
    right: Array
    right_residue: Array
    products: Array  # the weighted sum of the products of the two distances from the means


def _products(cells: Cells, left: Array, right: Array, parts: _Products | None = None) -> _Products:
    """One summary for each cell. With `parts`, each pair of values is the centre of one of those."""
    left, left_shift, across = cells.centred(left, parts.left_residue if parts else None)
    right, right_shift, down = cells.centred(right, parts.right_residue if parts else None)
    products = cells.products(across, down) - cells.weight * left_shift * right_shift
    products += cells.total(parts.products) if parts else 0
    return _Products(*cells.columns(left, left_shift, right, right_shift, products))


@dataclass(eq=False)
class CoMoments(Pooled):
    """The covariance, times the weight, of each of `width` columns of `left` with its partner in `right`."""

    left: int
    right: int
    weights: int
    width: int = 1

    _Summaries = _Products

    @staticmethod
    def _pool(parts: _Products) -> _Products:
        return _products(Cells(parts.cell, parts.left, parts.weight), parts.left, parts.right, parts)

    @property
    def products(self) -> Array:
        return self._dense("products")

    def add(self, rows: Rows) -> None:
        rows, weights = rows.weighted(self.weights)
        if rows.size:
            cells, (left, right) = self._by_cell(rows, weights, self.left, self.right)
            self._chunks.add(_products(cells, left, right))

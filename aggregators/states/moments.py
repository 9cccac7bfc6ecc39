"""Centred moments: means and variances that survive a large offset."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from aggregators.common import Array
from aggregators.states.base import Moves, Plain
from aggregators.states.grouping import Pile, distinct, dot, totals
from aggregators.states.rows import Rows
from aggregators.states.saved import Saved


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
    """One summary per cell, by two passes. With `parts`, each value is the centre of one of those."""
    if cells is None:
        cell, groups = np.zeros(1, np.int64), None
    else:
        cell, groups = distinct(cells, int(cells.max(initial=0)) + 1)

    def total(terms: Array, factor: Array | None = None) -> Any:
        if groups is None:
            return terms.sum() if factor is None else np.float64(dot(terms, factor))
        return totals(groups, terms if factor is None else terms * factor, len(cell))

    if weights is not None:
        weight = total(weights)
    else:
        weight = np.float64(len(values)) if groups is None else totals(groups, None, len(cell))
    rough = total(values, weights) / weight
    distances = values - (rough if groups is None else rough[groups])
    if parts:
        distances += parts.residue
    weighted = distances if weights is None else distances * weights
    shift = total(weighted) / weight
    overcount = weight * shift * shift
    scatter = total(weighted, distances) - overcount + (total(parts.scatter) if parts else 0)
    varies = ~(scatter < 1e-9 * overcount)  # less is only the rounding of that subtraction
    centre = rough + shift
    summary = weight, centre, (shift - (centre - rough)) * varies, np.abs(scatter * varies)
    return Parts(cell, *np.array(summary).reshape(4, -1))


def _pool(parts: Parts) -> Parts:
    return _summarise(parts.cell, parts.centre, parts.weight, parts)


@dataclass(eq=False)
class Moments(Plain):
    """The weight, mean and scatter of each of `width` columns."""

    values: int
    weights: int
    width: int = 1

    def __post_init__(self) -> None:
        self._pile = Pile(Parts(np.zeros(0, np.int64), *np.zeros((4, 0))), _pool)

    def _dense(self, field: str) -> Array:
        """A field of the summaries in shape (slots, width), with 0 where there are no rows."""
        parts = self._pile.whole()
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
        if rows.size:
            values = rows[self.values].astype(np.float64, copy=False).ravel()
            spread = weights if weights is None or self.width == 1 else weights.repeat(self.width)
            self._pile.add(_summarise(rows.cells(self.width), values, spread))

    def merge(self, other: Self, moves: Moves) -> None:
        theirs = other._pile.whole()
        entries, cell, factor = moves.widened(self.width).of_entries(theirs.cell)
        _, weight, centre, residue, scatter = (column[entries] for column in theirs)
        if factor is not None:
            weight, scatter = weight * factor, scatter * factor
        self._pile.add(Parts(*(column[weight > 0] for column in (cell, weight, centre, residue, scatter))))

    def dump(self) -> dict[str, Any]:
        return self._pile.whole()._asdict()

    def restore(self, saved: Saved) -> None:
        cell = saved.array("cell", "i", low=0, high=self.slots * self.width - 1)
        self._pile = Pile(
            Parts(cell, *(saved.array(name, "d", cell.shape) for name in Parts._fields[1:])), _pool
        )

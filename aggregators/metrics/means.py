"""Variations on the mean of a value per row."""

from __future__ import annotations

from dataclasses import KW_ONLY
from typing import Any

import numpy as np

from aggregators._util.arrays import Array
from aggregators._util.options import require_choice
from aggregators.core.plan import Scope
from aggregators.metrics.base import Mean, Metric, pairs
from aggregators.states.sums import Sums
from aggregators.stats import intervals


class MeanOrTotal(Mean):
    """A mean; with `normalize=False`, the weighted sum."""

    _: KW_ONLY
    normalize: bool = True

    def _check_options(self) -> None:
        super()._check_options()
        require_choice("normalize", self.normalize, (True, False))

    def _formula(self, sums: Sums) -> Any:
        return self._finish(sums.mean if self.normalize else sums.total)

    def _interval(self, level: float, sums: Sums) -> Any:
        return super()._interval(level, sums) if self.normalize else Metric._interval(self)


def sums_without_nan(on: Scope, values: int) -> Sums:
    """Sums whose first mean is of the rows that have a value; those with NaN go to the second."""
    return Sums(on.derive(np.nan_to_num, values), on.weights, width=2, by=on.derive(np.isnan, values))


def unit_interval(level: float, sums: Sums) -> list[Any]:
    """The interval of the first mean, of values from 0 to 1."""
    return pairs(*(end[:, 0].clip(0, 1) for end in intervals.mean(level, sums)))


def row_counts(marks: Array) -> Array:
    """How many cells of each row are true. On short rows this is several times faster than `sum(axis=1)`."""
    counts: Array = np.einsum("ij->i", marks, dtype=np.int32)
    return counts.astype(np.float64)

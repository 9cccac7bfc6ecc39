"""The mean and the sum of a column, and what other means of rows have in common."""

from __future__ import annotations

from dataclasses import KW_ONLY
from typing import Any, ClassVar

import numpy as np

from aggregators._util.arrays import Array
from aggregators.core.plan import Scope
from aggregators.inputs.column_types import FINITE
from aggregators.metrics.base import Metric, Samples, WeightedMean, pairs
from aggregators.states.base import State
from aggregators.states.sums import Sums
from aggregators.stats import intervals
from aggregators.stats.levels import Level


class OfOneColumn(Metric[float]):
    """A metric of the one array given to `update`; in a table, of `y_pred` or what `columns` names."""

    _tasks = ("regression",)
    _samples: ClassVar[Samples] = (("regression", {}),)

    def _states(self, on: Scope) -> tuple[State, ...]:
        named = {"y_true", "y_pred"}.intersection(self.columns or ())
        if len(named) > 1:
            raise ValueError(f"{type(self).__name__} reads one column; name y_true or y_pred, not both")
        on.stands_alone(role := named.pop() if named else "y_pred")
        return (Sums(on.read(role, FINITE), on.weights),)


class Mean(OfOneColumn, WeightedMean):
    """The weighted mean of one column, or of one number at a time.

    >>> loss = ag.Mean()
    >>> loss.update(0.5, sample_weight=32)
    >>> loss.update(2.0, sample_weight=16)
    >>> loss.compute()
    1.0
    """


class Sum(OfOneColumn):
    """The weighted sum of one column, or of one number at a time.

    >>> ag.Sum().evaluate([1, 2, 4])
    7.0
    """

    def _formula(self, sums: Sums) -> Array:
        return sums.total[:, 0]


class MeanOrTotal(WeightedMean):
    """A mean; with `normalize=False`, the weighted sum."""

    _: KW_ONLY
    normalize: bool = True

    def _formula(self, sums: Sums) -> Any:
        return self._finish(sums.mean if self.normalize else sums.total)

    def _interval(self, level: Level, sums: Sums) -> Any:
        return super()._interval(level, sums) if self.normalize else Metric._interval(self)


def sums_without_nan(on: Scope, values: int) -> Sums:
    """Sums whose first mean is of the rows that have a value; those with NaN go to the second."""
    return Sums(on.derive(np.nan_to_num, values), on.weights, width=2, by=on.derive(np.isnan, values))


def unit_interval(level: Level, sums: Sums) -> list[Any]:
    """The interval of the first mean, of values from 0 to 1."""
    return pairs(*(end[:, 0].clip(0, 1) for end in intervals.mean(level, sums)))

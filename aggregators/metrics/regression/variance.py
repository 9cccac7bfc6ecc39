"""How much of the target's variance the predictions explain."""

from __future__ import annotations

from dataclasses import KW_ONLY
from typing import Any

import numpy as np

from aggregators._util.arrays import Array
from aggregators.core.plan import Scope
from aggregators.inputs.column_types import FINITE
from aggregators.metrics.base import FromMean, Metric
from aggregators.metrics.choices import Outputs, VarianceOutputs
from aggregators.metrics.regression.base import PerOutput, Regression, errors, targets
from aggregators.states.base import State
from aggregators.states.comoments import CoMoments
from aggregators.states.moments import Moments
from aggregators.states.sums import Sums


class R2(PerOutput[VarianceOutputs], FromMean[float]):
    """The share of the target's variance that the predictions explain.

    Args:
        multioutput: "uniform_average", "variance_weighted", "raw_values", or a weight for each output.
        force_finite: Whether a constant target gives 1 for perfect predictions and 0 for others, not NaN.

    >>> ag.R2().evaluate([1, 2, 3], [1, 2, 4])
    0.5
    """

    _: KW_ONLY
    multioutput: VarianceOutputs = "uniform_average"  # type: ignore[assignment]
    force_finite: bool = False

    lower_is_better = False

    def _states(self, on: Scope) -> tuple[State, ...]:
        squares, outputs = errors(on, np.square), self._outputs(on)
        return Sums(squares, on.weights, outputs), Moments(targets(on), on.weights, outputs)

    def _explained(self, unexplained: Array, target: Moments) -> Array:
        scatter = target.scatter
        if_constant = np.where(self.force_finite & (target.weight > 0), unexplained == 0, np.nan)
        shares = np.where(scatter > 0, 1 - unexplained / scatter, if_constant)
        if self.multioutput != "variance_weighted":
            return self._across_outputs(shares)
        return self._across_outputs(shares, scatter + ~scatter.any(axis=1, keepdims=True))

    def _formula(self, squares: Any, target: Moments) -> Array:
        return self._explained(squares.total, target)


class ExplainedVariance(R2[VarianceOutputs]):
    """Like R², but blind to a constant offset: 1 - the errors' variance over the target's.

    Args:
        multioutput: "uniform_average", "variance_weighted", "raw_values", or a weight for each output.
        force_finite: Whether a constant target gives 1 for perfect predictions and 0 for others, not NaN.

    >>> ag.ExplainedVariance().evaluate([1, 2, 3], [11, 12, 13])
    1.0
    """

    def _states(self, on: Scope) -> tuple[State, ...]:
        return tuple(Moments(column, on.weights, self._outputs(on)) for column in (errors(on), targets(on)))

    def _estimates(self, *states: Any, **_: Any) -> Any:
        return Metric._estimates(self)

    def _formula(self, misses: Moments, target: Moments) -> Array:
        return self._explained(misses.scatter, target)


class PearsonCorrelation(Regression[Outputs]):
    """The linear correlation of predictions and targets. NaN if either is constant.

    Args:
        multioutput: "uniform_average", "raw_values" for an array by output, or a weight for each.

    >>> round(ag.PearsonCorrelation().evaluate([1, 2, 3], [10, 30, 20]), 4)
    0.5
    """

    lower_is_better = False

    def _states(self, on: Scope) -> tuple[State, ...]:
        outputs, both = self._outputs(on), (targets(on), on.read("y_pred", FINITE, matrix=True))
        return CoMoments(*both, on.weights, outputs), *(Moments(each, on.weights, outputs) for each in both)

    def _formula(self, together: CoMoments, true: Moments, predicted: Moments) -> Array:
        spread = np.sqrt(true.scatter) * np.sqrt(predicted.scatter)
        return self._across_outputs(np.where(spread > 0, together.products / spread, np.nan).clip(-1, 1))

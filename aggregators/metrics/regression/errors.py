"""Errors of predicted numbers that are relative, signed, lopsided or extreme."""

from __future__ import annotations

import sys
from dataclasses import KW_ONLY
from typing import Any, ClassVar

import numpy as np

from aggregators._util.arrays import Array
from aggregators._util.options import require_number
from aggregators.core.plan import Scope
from aggregators.inputs.column_types import FINITE
from aggregators.metrics.base import Buffered, FromMean, Samples, pairs
from aggregators.metrics.choices import Outputs
from aggregators.metrics.regression.base import MeanError, Regression, errors, targets
from aggregators.states.base import State
from aggregators.states.maximum import Maximum
from aggregators.states.scores.values import Values, quantile
from aggregators.states.sums import Sums
from aggregators.stats import estimates


def _relative(misses: Array, true: Array) -> Array:
    sizes: Array = np.abs(true, dtype=np.float64)
    return np.divide(misses, np.maximum(sizes, sys.float_info.epsilon, out=sizes), out=sizes)


class MAPE(MeanError[Outputs]):
    """The mean of the absolute error over the absolute target, as a share. A target of 0 makes it huge.

    Args:
        multioutput: "uniform_average", "raw_values" for an array by output, or a weight for each.

    >>> ag.MAPE().evaluate([4, 8], [5, 8])
    0.125
    """

    def _values(self, on: Scope) -> int:
        return on.derive(_relative, errors(on, np.abs), targets(on))


def _symmetric(misses: Array, true: Array, predicted: Array) -> Array:
    sizes: Array = np.abs(true, dtype=np.float64) + np.abs(predicted)
    np.divide(2 * misses, sizes, out=sizes, where=sizes > 0)
    return sizes


class SMAPE(MeanError[Outputs]):
    """The mean of the absolute error over the mean size of target and prediction, from 0 to 2. 0/0 is 0.

    Args:
        multioutput: "uniform_average", "raw_values" for an array by output, or a weight for each.

    >>> ag.SMAPE().evaluate([3, 0], [5, 0])
    0.25
    """

    def _values(self, on: Scope) -> int:
        predicted = on.read("y_pred", FINITE, matrix=True)
        return on.derive(_symmetric, errors(on, np.abs), targets(on), predicted)

    def _finish(self, means: Array) -> Array:
        return super()._finish(np.minimum(means, 2))


class WAPE(Regression[Outputs], FromMean[float]):
    """The sum of the absolute errors over the sum of the absolute targets.

    Args:
        multioutput: "uniform_average", "raw_values" for an array by output, or a weight for each.

    >>> ag.WAPE().evaluate([0, 8], [1, 7])
    0.25
    """

    def _states(self, on: Scope) -> tuple[State, ...]:
        sizes = errors(on, np.abs), on.derive(np.abs, targets(on))
        return tuple(Sums(column, on.weights, self._outputs(on)) for column in sizes)

    def _formula(self, misses: Sums, sizes: Sums) -> Array:
        return self._across_outputs(np.where(sizes.total > 0, misses.total / sizes.total, np.nan))


class Bias(MeanError[Outputs]):
    """The mean of prediction minus target: above 0 when the predictions run high.

    Args:
        multioutput: "uniform_average", "raw_values" for an array by output, or a weight for each.

    >>> ag.Bias().evaluate([3, 3], [4, 1])
    -0.5
    """

    lower_is_better = None
    ideal_value = 0.0

    def _values(self, on: Scope) -> int:
        return errors(on)

    def _finish(self, means: Array) -> Array:
        return self._across_outputs(means)


def pinball(excess: Array, alpha: float) -> Array:
    """The loss of predicting `excess` too much."""
    losses: Array = excess * -alpha
    return np.maximum(losses, excess * (1 - alpha), out=losses)


class PinballLoss(MeanError[Outputs]):
    """The loss of a prediction of the `alpha` quantile: `alpha` a unit too low, `1 - alpha` a unit too high.

    Args:
        alpha: The quantile that is predicted, from 0 to 1.
        multioutput: "uniform_average", "raw_values" for an array by output, or a weight for each.

    >>> ag.PinballLoss(alpha=0.75).evaluate([4, 4], [2, 6])
    1.0
    """

    alpha: float = 0.5

    def _check_options(self) -> None:
        super()._check_options()
        require_number("alpha", self.alpha, 0, 1)

    def _values(self, on: Scope) -> int:
        return on.derive(pinball, errors(on), alpha=self.alpha)


class MaxError(Regression[Outputs]):
    """The largest absolute error. A row's weight matters only if it is 0.

    Args:
        multioutput: "uniform_average", "raw_values" for an array by output, or a weight for each.

    >>> ag.MaxError().evaluate([1, 2], [2, -1])
    3.0
    """

    def _states(self, on: Scope) -> tuple[State, ...]:
        return (Maximum(errors(on, np.abs), on.weights, self._outputs(on)),)

    def _formula(self, misses: Maximum) -> Array:
        return self._across_outputs(misses.greatest)


class MedianAE(Buffered[float], Regression[Outputs]):
    """The median absolute error. `buffer` keeps the errors: all of them, by default.

    Args:
        multioutput: "uniform_average", "raw_values" for an array by output, or a weight for each.
        buffer: How values are kept: `Exact()`, the default, or a `Sketch` or `Reservoir`.

    >>> ag.MedianAE().evaluate([0, 0, 0, 0], [1, -2, 3, 100])
    2.5
    """

    def _values(self, on: Scope) -> int:
        return errors(on, np.abs)

    def _states(self, on: Scope) -> tuple[State, ...]:
        return (Values(self._values(on), on.weights, self._buffer(on), self._outputs(on)),)

    def _share(self) -> float:
        return 0.5

    def _formula(self, misses: Values) -> Array:
        return self._across_outputs(np.reshape(misses.quantile(self._share()), (-1, misses.width)))

    def _estimates(self, misses: Values) -> Any:
        return estimates.of_quantile(self._formula, misses, self._share())

    def _bounds(self, misses: Values) -> Any:
        ends = [[quantile(run, self._share()) for run in store.envelope()] for store in misses.read()]
        low, high = np.reshape(ends, (-1, misses.width, 2)).transpose(2, 0, 1)
        return pairs(self._across_outputs(low), self._across_outputs(high))


class ErrorQuantile(MedianAE[Outputs]):
    """The `q` quantile of the absolute error; with `absolute=False`, of prediction minus target.

    Args:
        q: The quantile, from 0 to 1.
        multioutput: "uniform_average", "raw_values" for an array by output, or a weight for each.
        absolute: False takes the signed error, prediction minus target.
        buffer: How values are kept: `Exact()`, the default, or a `Sketch` or `Reservoir`.

    >>> ag.ErrorQuantile(0.9).evaluate([0, 0, 0, 0], [1, -2, 3, 100])
    100.0
    """

    q: float = 0.5
    _: KW_ONLY
    absolute: bool = True

    _samples: ClassVar[Samples] = (("regression", {"q": 0.9}), ("multioutput", {"q": 0.1, "absolute": False}))

    def _check_options(self) -> None:
        super()._check_options()
        require_number("q", self.q, 0, 1)
        if not self.absolute:
            vars(self).update(lower_is_better=None, ideal_value=0.0)

    def _values(self, on: Scope) -> int:
        return super()._values(on) if self.absolute else errors(on)

    def _share(self) -> float:
        return self.q

"""Errors of predicted numbers that are relative, signed, lopsided or extreme."""

from __future__ import annotations

import sys
from dataclasses import KW_ONLY
from typing import Any, ClassVar

import numpy as np

from aggregators._util.arrays import Array
from aggregators._util.options import require_choice, require_number
from aggregators.core.plan import Scope
from aggregators.inputs.column_types import FINITE
from aggregators.metrics.base import Samples, pairs
from aggregators.metrics.buffered import Buffered
from aggregators.metrics.regression.basic import MeanError, Regression, errors, targets
from aggregators.states.base import State
from aggregators.states.maximum import Maximum
from aggregators.states.scores.values import Values, quantile
from aggregators.states.sums import Sums


def _relative(misses: Array, true: Array) -> Array:
    sizes: Array = np.abs(true, dtype=np.float64)
    return np.divide(misses, np.maximum(sizes, sys.float_info.epsilon, out=sizes), out=sizes)


class MAPE(MeanError):
    """The mean of the absolute error over the absolute target, as a share. A target of 0 makes it huge.

    >>> mape = ag.MAPE()
    >>> mape.update([4, 8], [5, 8])
    >>> mape.compute()
    0.125
    """

    def _values(self, on: Scope) -> int:
        return on.derive(_relative, on.derive(np.abs, errors(on)), targets(on))


def _symmetric(misses: Array, true: Array, predicted: Array) -> Array:
    sizes: Array = np.abs(true, dtype=np.float64) + np.abs(predicted)
    np.divide(2 * misses, sizes, out=sizes, where=sizes > 0)
    return sizes


class SMAPE(MeanError):
    """The mean of the absolute error over the mean size of target and prediction, from 0 to 2. 0/0 is 0.

    >>> smape = ag.SMAPE()
    >>> smape.update([3, 0], [5, 0])
    >>> smape.compute()
    0.25
    """

    def _values(self, on: Scope) -> int:
        predicted = on.read("y_pred", FINITE, matrix=True)
        return on.derive(_symmetric, on.derive(np.abs, errors(on)), targets(on), predicted)

    def _finish(self, means: Array) -> Array:
        return super()._finish(np.minimum(means, 2))


class WAPE(Regression):
    """The sum of the absolute errors over the sum of the absolute targets.

    >>> wape = ag.WAPE()
    >>> wape.update([0, 8], [1, 7])
    >>> wape.compute()
    0.25
    """

    def _states(self, on: Scope) -> tuple[State, ...]:
        sizes = (on.derive(np.abs, column) for column in (errors(on), targets(on)))
        return tuple(Sums(column, on.weights, self._outputs(on)) for column in sizes)

    def _formula(self, misses: Sums, sizes: Sums) -> Array:
        return self._across_outputs(np.where(sizes.total > 0, misses.total / sizes.total, np.nan))


class Bias(MeanError):
    """The mean of prediction minus target: above 0 when the predictions run high.

    >>> bias = ag.Bias()
    >>> bias.update([3, 3], [4, 1])
    >>> bias.compute()
    -0.5
    """

    def _values(self, on: Scope) -> int:
        return errors(on)

    def _finish(self, means: Array) -> Array:
        return self._across_outputs(means)


def pinball(excess: Array, alpha: float) -> Array:
    """The loss of predicting `excess` too much."""
    losses: Array = excess * -alpha
    return np.maximum(losses, excess * (1 - alpha), out=losses)


class PinballLoss(MeanError):
    """The loss of a prediction of the `alpha` quantile: `alpha` a unit too low, `1 - alpha` a unit too high.

    >>> loss = ag.PinballLoss(alpha=0.75)
    >>> loss.update([4, 4], [2, 6])
    >>> loss.compute()
    1.0
    """

    alpha: float = 0.5

    def _check_options(self) -> None:
        super()._check_options()
        require_number("alpha", self.alpha, 0, 1)

    def _values(self, on: Scope) -> int:
        return on.derive(pinball, errors(on), alpha=self.alpha)


class MaxError(Regression):
    """The largest absolute error. A row's weight matters only if it is 0.

    >>> worst = ag.MaxError()
    >>> worst.update([1, 2], [2, -1])
    >>> worst.compute()
    3.0
    """

    def _states(self, on: Scope) -> tuple[State, ...]:
        return (Maximum(on.derive(np.abs, errors(on)), on.weights, self._outputs(on)),)

    def _formula(self, misses: Maximum) -> Array:
        return self._across_outputs(misses.greatest)


class MedianAE(Buffered, Regression):
    """The median absolute error. `buffer` keeps the errors: all of them, by default.

    >>> median = ag.MedianAE()
    >>> median.update([0, 0, 0, 0], [1, -2, 3, 100])
    >>> median.compute()
    2.5
    """

    def _values(self, on: Scope) -> int:
        return on.derive(np.abs, errors(on))

    def _states(self, on: Scope) -> tuple[State, ...]:
        return (Values(self._values(on), on.weights, self._buffer(on), self._outputs(on)),)

    def _share(self) -> float:
        return 0.5

    def _formula(self, misses: Values) -> Array:
        return self._across_outputs(np.reshape(misses.quantile(self._share()), (-1, misses.width)))

    def _bounds(self, misses: Values) -> Any:
        ends = [[quantile(run, self._share()) for run in store.envelope()] for store in misses.read()]
        low, high = np.reshape(ends, (-1, misses.width, 2)).transpose(2, 0, 1)
        return pairs(self._across_outputs(low), self._across_outputs(high))


class ErrorQuantile(MedianAE):
    """The `q` quantile of the absolute error; with `absolute=False`, of prediction minus target.

    >>> tail = ag.ErrorQuantile(0.9)
    >>> tail.update([0, 0, 0, 0], [1, -2, 3, 100])
    >>> tail.compute()
    100.0
    """

    q: float = 0.5
    _: KW_ONLY
    absolute: bool = True

    _samples: ClassVar[Samples] = (("regression", {"q": 0.9}), ("multioutput", {"q": 0.1, "absolute": False}))

    def _check_options(self) -> None:
        super()._check_options()
        require_number("q", self.q, 0, 1)
        require_choice("absolute", self.absolute, (True, False))

    def _values(self, on: Scope) -> int:
        return super()._values(on) if self.absolute else errors(on)

    def _share(self) -> float:
        return self.q

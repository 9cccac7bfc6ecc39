"""Tweedie deviances, and the D² scores: the share of a loss that predictions save over the best constant."""

from __future__ import annotations

import sys
from typing import Any, ClassVar

import numpy as np

from aggregators._util.arrays import Array, dot
from aggregators._util.options import require_number
from aggregators.core.plan import Scope
from aggregators.inputs.column_types import FINITE, LARGEST, ColumnType
from aggregators.inputs.domains import NOT_NEGATIVE, POSITIVE
from aggregators.metrics.base import Buffered, FromMean, Samples, pairs, widen
from aggregators.metrics.choices import Outputs
from aggregators.metrics.regression.base import MeanError, Regression, errors, targets
from aggregators.metrics.regression.errors import pinball
from aggregators.states.base import State
from aggregators.states.moments import Moments
from aggregators.states.scores.buffers import Store
from aggregators.states.scores.runs import blocks
from aggregators.states.scores.values import Values, is_exact, unsorted
from aggregators.states.sums import Sums

_TINIEST = sys.float_info.min  # smaller floats are slow
_LEAST_SPREAD = 1e-6  # of the targets, over their mean; with less, rounding outweighs the deviances


def _check_power(power: float) -> None:
    require_number("power", power, -LARGEST, LARGEST)
    if 0 < power < 1:
        raise ValueError(f"power must be 0 or less, or 1 or more, not {power!r}")


def _target_type(power: float) -> ColumnType:
    return FINITE if power <= 0 else NOT_NEGATIVE if power < 2 else POSITIVE


def _power(values: Array, exponent: float) -> Array:
    """NumPy has fast loops for a few positive exponents, which the usual powers lead to."""
    return values**exponent if exponent > 0 else 1 / values**-exponent


def _potential(true: Array, power: float) -> Array:
    """The part of half the deviance that depends on the target alone, without its linear term."""
    values: Array = np.maximum(true, _TINIEST if power == 1 else 0, dtype=np.float64)
    if power not in (1, 2):
        return _power(values, 2 - power) * (1 / ((1 - power) * (2 - power)))
    np.log(values, out=values)
    values *= true if power == 1 else -1
    return values


def _deviance(true: Array, predicted: Array, power: float) -> Array:
    true, predicted = widen(true), widen(predicted)
    values: Array
    if power == 1:
        values = true / predicted
        np.log(np.maximum(values, _TINIEST, out=values), out=values)  # so that 0 log 0 is 0
        values *= true
        values += predicted - true
    elif power == 2:
        values = true / predicted
        logarithms = np.log(values)
        values -= 1
        values -= logarithms
    else:
        values = predicted * (1 / (2 - power))
        values -= true * (1 / (1 - power))
        values *= _power(predicted, 1 - power)
        values += _potential(true, power)
    values *= 2
    return values


def _deviances(on: Scope, power: float) -> int:
    if power == 0:
        return errors(on, np.square)
    on.same_width()
    true, predicted = targets(on, _target_type(power)), on.read("y_pred", POSITIVE, matrix=True)
    return on.derive(_deviance, true, predicted, power=power)


class TweedieDeviance(MeanError[Outputs]):
    """The mean deviance of a Tweedie distribution: `power` 0 is MSE, 1 is Poisson's, and 2 the gamma's.

    Args:
        power: 0 or less, or 1 or more: 0 is the squared error, 1 Poisson's deviance, and 2 the gamma's.
        multioutput: "uniform_average", "raw_values" for an array by output, or a weight for each.

    >>> ag.TweedieDeviance(power=1.5).evaluate([0, 4], [1, 4])
    2.0
    """

    power: float = 0

    _samples: ClassVar[Samples] = (("regression", {"power": 1.5}), ("multioutput", {"power": -1}))

    def _check_options(self) -> None:
        super()._check_options()
        _check_power(self.power)

    def _values(self, on: Scope) -> int:
        return _deviances(on, self.power)


class PoissonDeviance(MeanError[Outputs]):
    """The mean Poisson deviance, for counts. Targets must be 0 or more, and predictions above 0.

    Args:
        multioutput: "uniform_average", "raw_values" for an array by output, or a weight for each.

    >>> ag.PoissonDeviance().evaluate([0, 4], [1, 4])
    1.0
    """

    def _values(self, on: Scope) -> int:
        return _deviances(on, 1)


class GammaDeviance(MeanError[Outputs]):
    """The mean gamma deviance, which sees only relative errors. All values must be above 0.

    Args:
        multioutput: "uniform_average", "raw_values" for an array by output, or a weight for each.

    >>> round(ag.GammaDeviance().evaluate([2, 400], [1, 200]), 4)
    0.6137
    """

    def _values(self, on: Scope) -> int:
        return _deviances(on, 2)


class D2Tweedie(Regression[Outputs], FromMean[float]):
    """1 - the Tweedie deviance over that of predicting the targets' mean. NaN for a constant target.

    Args:
        power: 0 or less, or 1 or more: 0 is the squared error, 1 Poisson's deviance, and 2 the gamma's.
        multioutput: "uniform_average", "raw_values" for an array by output, or a weight for each.

    >>> round(ag.D2Tweedie(power=1).evaluate([0, 4], [1, 4]), 4)
    0.6393
    """

    power: float = 0

    lower_is_better = False
    _samples: ClassVar[Samples] = (("regression", {}), ("regression", {"power": 1}))

    def _check_options(self) -> None:
        super()._check_options()
        _check_power(self.power)

    def _states(self, on: Scope) -> tuple[State, ...]:
        true, outputs = targets(on, _target_type(self.power)), self._outputs(on)
        states = Sums(_deviances(on, self.power), on.weights, outputs), Moments(true, on.weights, outputs)
        if self.power == 0:
            return states
        return *states, Sums(on.derive(_potential, true, power=self.power), on.weights, outputs)

    def _formula(self, deviances: Sums, target: Moments, potentials: Sums | None = None) -> Array:
        baseline = target.scatter / target.weight
        if potentials:  # about the mean, a deviance's linear terms sum to 0
            defined = (np.sqrt(baseline) > _LEAST_SPREAD * target.mean) & (target.mean > 0)
            baseline = np.where(defined, 2 * (potentials.mean - _potential(target.mean, self.power)), 0)
        return self._across_outputs(np.where(baseline > 0, 1 - deviances.mean.clip(0) / baseline, np.nan))


def _loss_of_constant(targets: Store, constant: float, alpha: float) -> float:
    total = 0.0
    for piece in unsorted(targets):
        for block in blocks(piece):
            losses = pinball(np.float64(constant) - block.scores, alpha)
            total += losses.sum() if block.weights is None else dot(losses, block.weights)
    return total


class D2AbsoluteError(Buffered[float], Regression[Outputs], FromMean[float]):
    """1 - the absolute error over that of predicting the targets' median. `buffer` keeps the targets.

    Args:
        multioutput: "uniform_average", "raw_values" for an array by output, or a weight for each.
        buffer: How values are kept: `Exact()`, the default, or a `Sketch` or `Reservoir`.

    >>> ag.D2AbsoluteError().evaluate([1, 2, 3], [1, 2, 4])
    0.5
    """

    lower_is_better = False

    def _alpha(self) -> float:
        return 0.5

    def _states(self, on: Scope) -> tuple[State, ...]:
        losses, outputs = on.derive(pinball, errors(on), alpha=self._alpha()), self._outputs(on)
        return Sums(losses, on.weights, outputs), Values(targets(on), on.weights, self._buffer(on), outputs)

    def _shares(self, losses: Sums, target: Values) -> Array:
        best = zip(target.read(), target.quantile(self._alpha()), strict=True)
        least = np.reshape([_loss_of_constant(*each, self._alpha()) for each in best], losses.total.shape)
        return np.where(least > 0, 1 - losses.total / least, np.nan)

    def _formula(self, losses: Sums, target: Values) -> Array:
        return self._across_outputs(self._shares(losses, target))

    def _bounds(self, losses: Sums, target: Values) -> Any:
        exact = np.reshape(list(map(is_exact, target.read())), losses.total.shape)
        values = self._across_outputs(np.where(exact, self._shares(losses, target), np.nan))
        return pairs(values, values)


class D2Pinball(D2AbsoluteError[Outputs]):
    """1 - the pinball loss over that of predicting the targets' `alpha` quantile.

    Args:
        alpha: The quantile that is predicted, from 0 to 1.
        multioutput: "uniform_average", "raw_values" for an array by output, or a weight for each.
        buffer: How values are kept: `Exact()`, the default, or a `Sketch` or `Reservoir`.

    >>> round(ag.D2Pinball(alpha=0.75).evaluate([1, 2, 3], [1, 2, 4]), 4)
    0.6667
    """

    alpha: float = 0.5

    _samples: ClassVar[Samples] = (("regression", {"alpha": 0.9}),)

    def _check_options(self) -> None:
        super()._check_options()
        require_number("alpha", self.alpha, 0, 1)

    def _alpha(self) -> float:
        return self.alpha

"""Metrics of predicted numbers."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY
from typing import Any, ClassVar

import numpy as np

from aggregators._util.arrays import Array
from aggregators._util.options import require_choice, require_number
from aggregators.core.plan import Scope
from aggregators.inputs.column_types import FINITE, LARGEST, ColumnType
from aggregators.inputs.domains import ABOVE_MINUS_ONE
from aggregators.metrics.base import Mean, Metric, RowMean, Samples
from aggregators.states.base import State
from aggregators.states.comoments import CoMoments
from aggregators.states.moments import Moments
from aggregators.states.sums import Sums


def _difference(predicted: Array, true: Array) -> Array:
    difference: Array = np.subtract(predicted, true, dtype=np.float64)
    return difference


def errors(on: Scope) -> int:
    """The column of predicted minus true values."""
    on.same_width()
    true = targets(on)
    return on.derive(_difference, on.read("y_pred", FINITE, matrix=True), true)


def targets(on: Scope, kind: ColumnType = FINITE) -> int:
    """The column of true values."""
    return on.read("y_true", kind, matrix=True)


class Regression(Metric):
    """A value for each output, combined as `multioutput` says: their mean, all of them, or with weights."""

    _: KW_ONLY
    multioutput: str | Sequence[float] = "uniform_average"

    _samples: ClassVar[Samples] = (("regression", {}), ("multioutput", {"multioutput": "raw_values"}))
    _multioutputs: ClassVar[tuple[str, ...]] = ("uniform_average", "raw_values")

    def _check_options(self) -> None:
        super()._check_options()
        if not isinstance(self.multioutput, tuple):
            require_choice("multioutput", self.multioutput, self._multioutputs)
            return
        for weight in self.multioutput:
            require_number("each weight in multioutput", weight, 0, LARGEST)
        if not sum(self.multioutput):
            raise ValueError("multioutput needs a weight above 0")

    def _outputs(self, on: Scope) -> int:
        if isinstance(self.multioutput, str):
            return on.same_width() or 1
        if len(self.multioutput) != (on.same_width() or 1):
            on.refuse("y_true", f"needs {len(self.multioutput)} outputs, one for each weight in multioutput")
        return len(self.multioutput)

    def _across_outputs(self, values: Array, weights: Any = None) -> Array:
        """From shape (slots, outputs) to a result for each slot. An output of weight 0 does not count."""
        if self.multioutput == "raw_values":
            return values
        if weights is None:
            alike = isinstance(self.multioutput, str)
            weights = np.ones(values.shape[1]) if alike else np.array(self.multioutput)
        combined: Array = np.where(weights > 0, values * weights, 0).sum(axis=1) / weights.sum(axis=-1)
        return combined


class MeanError(Regression, Mean):
    """The mean of a column with a value for each row and output."""

    def _states(self, on: Scope) -> tuple[State, ...]:
        return (Sums(self._values(on), on.weights, self._outputs(on)),)

    def _finish(self, means: Array) -> Array:
        return self._across_outputs(np.maximum(means, 0))

    def _interval(self, level: float, sums: Sums) -> Any:
        if sums.width > 1 and self.multioutput != "raw_values":  # the outputs' covariances are not kept
            return Metric._interval(self)
        return super()._interval(level, sums)


class MAE(MeanError):
    """The mean absolute error.

    >>> mae = ag.MAE()
    >>> mae.update([1, 2], [2, 5])
    >>> mae.compute()
    2.0
    """

    def _values(self, on: Scope) -> int:
        return on.derive(np.abs, errors(on))


class MSE(MeanError):
    """The mean squared error.

    >>> mse = ag.MSE()
    >>> mse.update([1, 2], [2, 5])
    >>> mse.compute()
    5.0
    """

    def _values(self, on: Scope) -> int:
        return on.derive(np.square, errors(on))


class RMSE(MSE):
    """The root of the mean squared error.

    >>> rmse = ag.RMSE()
    >>> rmse.update([0, 0], [1, 7])
    >>> rmse.compute()
    5.0
    """

    def _finish(self, means: Array) -> Array:
        return self._across_outputs(np.sqrt(np.maximum(means, 0)))


def _squared_log_ratio(true: Array, predicted: Array) -> Array:
    """With one logarithm, not two: of 1 + x, where x is how far the larger side is above the smaller."""
    excess, smaller = _difference(predicted, true), np.minimum(true, predicted, dtype=np.float64)
    smaller += 1
    np.abs(excess, out=excess)
    excess /= smaller
    squares: Array = np.square(np.log1p(excess, out=excess), out=excess)
    return squares


def _squared_log_errors(on: Scope) -> int:
    on.same_width()
    true = targets(on, ABOVE_MINUS_ONE)
    return on.derive(_squared_log_ratio, true, on.read("y_pred", ABOVE_MINUS_ONE, matrix=True))


class MSLE(MeanError):
    """The mean squared error of log(1 + value). Values must be above -1.

    >>> msle = ag.MSLE()
    >>> msle.update([0, 3], [1, 7])
    >>> round(msle.compute(), 4)
    0.4805
    """

    def _values(self, on: Scope) -> int:
        return _squared_log_errors(on)


class RMSLE(RMSE):
    """The root mean squared error of log(1 + value). Values must be above -1.

    >>> rmsle = ag.RMSLE()
    >>> rmsle.update([0, 3], [1, 7])
    >>> round(rmsle.compute(), 4)
    0.6931
    """

    def _values(self, on: Scope) -> int:
        return _squared_log_errors(on)


class R2(Regression):
    """The share of the target's variance that the predictions explain.

    A constant target gives NaN; with `force_finite`, 1 for perfect predictions and otherwise 0.

    >>> r2 = ag.R2()
    >>> r2.update([1, 2, 3], [1, 2, 4])
    >>> r2.compute()
    0.5
    """

    _: KW_ONLY
    force_finite: bool = False

    _multioutputs = (*Regression._multioutputs, "variance_weighted")

    def _check_options(self) -> None:
        super()._check_options()
        require_choice("force_finite", self.force_finite, (False, True))

    def _states(self, on: Scope) -> tuple[State, ...]:
        squares, outputs = on.derive(np.square, errors(on)), self._outputs(on)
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


class ExplainedVariance(R2):
    """Like R², but blind to a constant offset: 1 - the errors' variance over the target's.

    >>> explained = ag.ExplainedVariance()
    >>> explained.update([1, 2, 3], [11, 12, 13])
    >>> explained.compute()
    1.0
    """

    def _states(self, on: Scope) -> tuple[State, ...]:
        return tuple(Moments(column, on.weights, self._outputs(on)) for column in (errors(on), targets(on)))

    def _formula(self, misses: Moments, target: Moments) -> Array:
        return self._explained(misses.scatter, target)


class PearsonCorrelation(Regression):
    """The linear correlation of predictions and targets. NaN if either is constant.

    >>> correlation = ag.PearsonCorrelation()
    >>> correlation.update([1, 2, 3], [10, 30, 20])
    >>> round(correlation.compute(), 4)
    0.5
    """

    def _states(self, on: Scope) -> tuple[State, ...]:
        outputs, both = self._outputs(on), (targets(on), on.read("y_pred", FINITE, matrix=True))
        return CoMoments(*both, on.weights, outputs), *(Moments(each, on.weights, outputs) for each in both)

    def _formula(self, together: CoMoments, true: Moments, predicted: Moments) -> Array:
        spread = np.sqrt(true.scatter) * np.sqrt(predicted.scatter)
        return self._across_outputs(np.where(spread > 0, together.products / spread, np.nan).clip(-1, 1))


_NAMED_LOSSES = {"squared": np.square, "absolute": np.abs}


def _row_means(values: Array) -> Array:
    means: Array = values.mean(axis=1)
    return means


class MeanLoss(RowMean):
    """The mean of a `loss`: "squared", "absolute", or a function of `(y_true, y_pred)` with a value per row.

    >>> late = ag.MeanLoss(lambda y_true, y_pred: np.maximum(y_true - y_pred, 0))
    >>> late.update([3, 3], [1, 5])
    >>> late.compute()
    1.0
    """

    loss: str | Callable[[Array, Array], Any] = "squared"

    _samples: ClassVar[Samples] = (("regression", {}), ("multioutput", {"loss": "absolute"}))

    def _check_options(self) -> None:
        if not callable(self.loss):
            require_choice("loss, if not a function,", self.loss, _NAMED_LOSSES)

    def per_row(self, y_true: Array, y_pred: Array) -> Any:
        assert callable(self.loss)
        return self.loss(y_true, y_pred)

    def _values(self, on: Scope) -> int:
        width = on.same_width()
        if callable(self.loss):
            return super()._values(on)
        losses = on.derive(_NAMED_LOSSES[self.loss], errors(on))
        return on.derive(_row_means, losses) if width else losses

    def _finish(self, means: Array) -> Array:
        return means[:, 0] if callable(self.loss) else np.maximum(means[:, 0], 0)

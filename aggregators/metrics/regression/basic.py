"""Mean absolute, squared and logarithmic errors."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, ClassVar, Literal

import numpy as np

from aggregators._util.arrays import Array
from aggregators.core.plan import Scope
from aggregators.inputs.domains import ABOVE_MINUS_ONE
from aggregators.metrics.base import RowMean, Samples
from aggregators.metrics.choices import Outputs
from aggregators.metrics.regression.base import MeanError, difference, errors, targets
from aggregators.states.sums import Sums
from aggregators.stats import intervals


class MAE(MeanError[Outputs]):
    """The mean absolute error.

    Args:
        multioutput: "uniform_average", "raw_values" for an array by output, or a weight for each.

    >>> ag.MAE().evaluate([1, 2], [2, 5])
    2.0
    """

    def _values(self, on: Scope) -> int:
        return errors(on, np.abs)


class MSE(MeanError[Outputs]):
    """The mean squared error.

    Args:
        multioutput: "uniform_average", "raw_values" for an array by output, or a weight for each.

    >>> ag.MSE().evaluate([1, 2], [2, 5])
    5.0
    """

    def _values(self, on: Scope) -> int:
        return errors(on, np.square)

    def _events(self, sums: Sums) -> Array | float:
        return intervals.row_draws(sums) / 6  # about one row in six carries a sum of squares


class RMSE(MSE[Outputs]):
    """The root of the mean squared error.

    Args:
        multioutput: "uniform_average", "raw_values" for an array by output, or a weight for each.

    >>> ag.RMSE().evaluate([0, 0], [1, 7])
    5.0
    """

    def _finish(self, means: Array) -> Array:
        return self._across_outputs(np.sqrt(np.maximum(means, 0)))


def _squared_log_ratio(true: Array, predicted: Array) -> Array:
    """With one logarithm, not two: of 1 + x, where x is how far the larger side is above the smaller."""
    excess, smaller = difference(predicted, true), np.minimum(true, predicted, dtype=np.float64)
    smaller += 1
    np.abs(excess, out=excess)
    excess /= smaller
    squares: Array = np.square(np.log1p(excess, out=excess), out=excess)
    return squares


def _squared_log_errors(on: Scope) -> int:
    on.same_width()
    true = targets(on, ABOVE_MINUS_ONE)
    return on.derive(_squared_log_ratio, true, on.read("y_pred", ABOVE_MINUS_ONE, matrix=True))


class MSLE(MSE[Outputs]):
    """The mean squared error of log(1 + value). Values must be above -1.

    Args:
        multioutput: "uniform_average", "raw_values" for an array by output, or a weight for each.

    >>> round(ag.MSLE().evaluate([0, 3], [1, 7]), 4)
    0.4805
    """

    def _values(self, on: Scope) -> int:
        return _squared_log_errors(on)


class RMSLE(RMSE[Outputs]):
    """The root mean squared error of log(1 + value). Values must be above -1.

    Args:
        multioutput: "uniform_average", "raw_values" for an array by output, or a weight for each.

    >>> round(ag.RMSLE().evaluate([0, 3], [1, 7]), 4)
    0.6931
    """

    def _values(self, on: Scope) -> int:
        return _squared_log_errors(on)


_NAMED_LOSSES: dict[str, np.ufunc] = {"squared": np.square, "absolute": np.abs}


def _row_means(values: Array) -> Array:
    means: Array = values.mean(axis=1)
    return means


class MeanLoss(RowMean):
    """The mean of a `loss`: "squared", "absolute", or a function of `(y_true, y_pred)` with a value per row.

    Args:
        loss: "squared", "absolute", or a function of `(y_true, y_pred)` with a value for each row.

    >>> ag.MeanLoss(lambda y_true, y_pred: np.maximum(y_true - y_pred, 0)).evaluate([3, 3], [1, 5])
    1.0
    """

    loss: Literal["squared", "absolute"] | Callable[[Array, Array], Any] = "squared"

    lower_is_better = True
    _tasks = ("regression",)
    _samples: ClassVar[Samples] = (("regression", {}), ("multioutput", {"loss": "absolute"}))

    def per_row(self, y_true: Array, y_pred: Array) -> Any:
        assert callable(self.loss)
        return self.loss(y_true, y_pred)

    def _values(self, on: Scope) -> int:
        width = on.same_width()
        if callable(self.loss):
            return super()._values(on)
        losses = errors(on, _NAMED_LOSSES[self.loss])
        return on.derive(_row_means, losses) if width else losses

    def _finish(self, means: Array) -> Array:
        return means[:, 0] if callable(self.loss) else np.maximum(means[:, 0], 0)

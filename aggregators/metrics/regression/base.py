"""What metrics of predicted numbers have in common: the errors, and several outputs."""

from __future__ import annotations

from dataclasses import KW_ONLY
from typing import Any, ClassVar

import numpy as np

from aggregators._util.arrays import Array
from aggregators._util.options import require_number
from aggregators._util.scratch import computed
from aggregators.core.plan import Scope
from aggregators.inputs.column_types import FINITE, LARGEST, ColumnType
from aggregators.metrics.base import Metric, Samples, WeightedMean
from aggregators.metrics.choices import Choice, FloatUnless, Outputs
from aggregators.states.base import State
from aggregators.states.sums import Sums
from aggregators.stats.levels import Level


def difference(predicted: Array, true: Array) -> Array:
    return computed(np.subtract, predicted, true)


def _loss_of_error(predicted: Array, true: Array, loss: np.ufunc) -> Array:
    errors = difference(predicted, true)
    return np.asarray(loss(errors, out=errors))  # in place, since a second array would not fit the cache


def errors(on: Scope, loss: np.ufunc | None = None) -> int:
    """The column of predicted minus true values, or of a `loss` of those, such as `np.square`."""
    on.same_width()
    true, predicted = targets(on), on.read("y_pred", FINITE, matrix=True)
    return (
        on.derive(_loss_of_error, predicted, true, loss=loss)
        if loss
        else on.derive(difference, predicted, true)
    )


def targets(on: Scope, column_type: ColumnType = FINITE) -> int:
    """The column of true values."""
    return on.read("y_true", column_type, matrix=True)


class PerOutput(FloatUnless[Choice]):
    """A value for each output, combined as `multioutput` says: their mean, all of them, or with weights."""

    _: KW_ONLY
    multioutput: Any = "uniform_average"

    lower_is_better: ClassVar[bool | None] = True
    _tasks = ("regression",)
    _samples: ClassVar[Samples] = (("regression", {}), ("multioutput", {"multioutput": "raw_values"}))

    def _check_options(self) -> None:
        super()._check_options()
        if isinstance(self.multioutput, str):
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
        if values.shape[1] == 1:
            return values[:, 0]
        if weights is None:
            alike = isinstance(self.multioutput, str)
            weights = np.ones(values.shape[1]) if alike else np.array(self.multioutput)
        combined: Array = np.where(weights > 0, values * weights, 0).sum(axis=1) / weights.sum(axis=-1)
        return combined


class Regression(PerOutput[Outputs]):
    """A metric with the usual choices of `multioutput`."""

    _: KW_ONLY
    multioutput: Outputs = "uniform_average"  # type: ignore[assignment]


class MeanError(Regression[Outputs], WeightedMean):
    """The mean of a column with a value for each row and output."""

    def _states(self, on: Scope) -> tuple[State, ...]:
        return (Sums(self._values(on), on.weights, self._outputs(on)),)

    def _finish(self, means: Array) -> Array:
        return self._across_outputs(np.maximum(means, 0))

    def _interval(self, level: Level, sums: Sums) -> Any:
        if sums.width > 1 and self.multioutput != "raw_values":  # the outputs' covariances are not kept
            return Metric._interval(self)
        return super()._interval(level, sums)

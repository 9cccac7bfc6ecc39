"""Whether predicted probabilities come true as often as they say."""

from __future__ import annotations

from dataclasses import KW_ONLY
from typing import Any, ClassVar, Literal

import numpy as np

from aggregators._util.arrays import Array
from aggregators._util.grouping import totals
from aggregators._util.options import require_count
from aggregators.core.aggregator import Value
from aggregators.core.plan import Scope
from aggregators.inputs.column_types import LARGEST, Number
from aggregators.metrics.base import Buffered, Samples, pairs
from aggregators.metrics.classification.probabilities import ProbabilityMetric
from aggregators.metrics.rowwise import first_best, pick
from aggregators.states.base import State
from aggregators.states.scores import runs
from aggregators.states.scores.by_class import ClassScores, Scores
from aggregators.states.scores.values import is_exact, quantiles
from aggregators.states.sums import Sums
from aggregators.stats import estimates
from aggregators.stats.intervals import UNKNOWN

MAX_BINS = 100_000


def _equal_bins(probabilities: Array, n_bins: int) -> Array:
    """Each probability's bin; an edge belongs to the bin below. The nearest edge decides, with no search."""
    nearest = (np.multiply(probabilities, n_bins, dtype=np.float64) + 0.5).astype(np.intp)
    edges = np.linspace(0, 1, n_bins + 1)
    edges[0] = -1
    nearest -= probabilities <= edges.take(nearest)
    return nearest


def _quantile_bins(scores: ClassScores, n_bins: int) -> Array:
    """In bins of equal weight: that weight, how much of it came true, and the weighted probabilities."""
    negatives, positives = scores.runs()
    edges = quantiles(runs.merge_sorted(negatives, positives), np.arange(1, n_bins) / n_bins)[0]
    sums = np.zeros((3, n_bins))
    for came_true, run in enumerate((negatives, positives)):
        probabilities = run.scores.astype(np.float64, copy=False)
        sizes = np.diff(probabilities.searchsorted(edges, "right"), prepend=0, append=run.size)
        bins = np.arange(n_bins).repeat(sizes)
        weight = totals(bins, run.weights, n_bins)
        sums += weight, weight * came_true, totals(bins, probabilities * run.each_weight(), n_bins)
    return sums


class Calibration(Buffered[Value], ProbabilityMetric[Value]):
    """Rows in bins of equal width ("uniform") or equal weight ("quantile", whose scores `buffer` keeps).

    Of more than two classes, the highest probability is binned, and it comes true if its class is the label.
    """

    n_bins: int = 10
    _: KW_ONLY
    strategy: Literal["uniform", "quantile"] = "uniform"
    both_classes: bool = False

    _samples: ClassVar[Samples] = (("binary", {}), ("binary", {"strategy": "quantile"}), ("multiclass", {}))

    def _check_options(self) -> None:
        super()._check_options()
        require_count("n_bins", self.n_bins, high=MAX_BINS)

    def _forecasts(self, on: Scope) -> tuple[int, int]:
        """The columns of whether each row's forecast came true, and of its probability."""
        if on.width("y_pred") in ((0,) if self.both_classes else (0, 2)):
            return self._positive_rows(on), self._positive_probabilities(on)
        if self.pos_label is not None:
            on.refuse("y_pred", "has a column for each class, and the highest counts; drop pos_label=")
        truth, probabilities = self._truth(on)[0], self._probabilities(on)
        best = on.derive(first_best, probabilities)
        return on.derive(np.equal, truth, best), on.derive(pick, probabilities, best)

    def _states(self, on: Scope) -> tuple[State, ...]:
        came_true, probabilities = self._forecasts(on)
        if self.strategy == "quantile":
            return (Scores(came_true, probabilities, on.weights, self._buffer(on)),)
        bins = on.derive(_equal_bins, probabilities, n_bins=self.n_bins)
        return tuple(Sums(values, on.weights, self.n_bins, by=bins) for values in (came_true, probabilities))

    def _bins(self, *states: Any) -> tuple[Array, Array, Array]:
        """Each bin's weight, share that came true, and mean probability, in shape (slots, bins)."""
        if self.strategy == "uniform":
            return states[0].weight, states[0].mean, states[1].mean
        sums = [_quantile_bins(scores, self.n_bins) for scores in states[0].read()]
        weight, came_true, probabilities = np.reshape(sums, (-1, 3, self.n_bins)).swapaxes(0, 1)
        return weight, came_true / weight, probabilities / weight

    def _curves(self, *states: Any) -> list[tuple[Array, Array]]:
        slots = zip(*self._bins(*states), strict=True)
        return [(observed[weight > 0], predicted[weight > 0]) for weight, observed, predicted in slots]

    def _bounds(self, *states: Any, **_: Any) -> Any:
        values = self._formula(*states)
        if self.strategy == "uniform":
            return pairs(values, values)
        known = (is_exact(each.negatives) and is_exact(each.positives) for each in states[0].read())
        return [pair if exact else UNKNOWN for pair, exact in zip(pairs(values, values), known, strict=True)]

    def curve(self) -> tuple[Array, Array]:
        """The points of the reliability plot, as `CalibrationCurve` computes them."""
        points: tuple[Array, Array] = self._answer(lambda metric, states: metric._curves(*states))
        return points


class CalibrationCurve(Calibration[tuple[Array, Array]]):
    """The share that came true, and the mean probability, in each bin that has rows.

    Args:
        n_bins: How many bins there are.
        strategy: "uniform" makes bins of equal width, and "quantile" of equal weight.
        pos_label: The positive label, unless it is 1 or True.
        classes: Every label that may occur, in the order of the columns of scores.
        logits: Whether `y_pred` holds logits, not probabilities.
        both_classes: Whether two columns count as two classes, not as the positive one alone.
        buffer: How values are kept: `Exact()`, the default, or a `Sketch` or `Reservoir`.

    >>> ag.CalibrationCurve(n_bins=2).evaluate([0, 0, 1, 0], [0.125, 0.375, 0.75, 1.0])
    (array([0. , 0.5]), array([0.25 , 0.875]))
    """

    n_bins: int = 5

    lower_is_better = None
    _tasks = ()

    def _formula(self, *states: Any, **_: Any) -> Any:
        return self._curves(*states)


class CalibrationError(Calibration[float]):
    """The gap between a bin's mean probability and the share that came true; by default its mean, the ECE.

    Args:
        n_bins: How many bins there are.
        strategy: "uniform" makes bins of equal width, and "quantile" of equal weight.
        norm: "l1" is the mean gap, "l2" the root mean square, and "max" the largest.
        pos_label: The positive label, unless it is 1 or True.
        classes: Every label that may occur, in the order of the columns of scores.
        logits: Whether `y_pred` holds logits, not probabilities.
        both_classes: Whether two columns count as two classes, not as the positive one alone.
        buffer: How values are kept: `Exact()`, the default, or a `Sketch` or `Reservoir`.

    >>> ag.CalibrationError(n_bins=2).evaluate([0, 0, 1, 0], [0.125, 0.375, 0.75, 1.0])
    0.3125
    """

    _: KW_ONLY
    norm: Literal["l1", "l2", "max"] = "l1"

    _bootstrap = "biased"

    def _formula(self, *states: Any, **_: Any) -> Any:
        weight, observed, predicted = self._bins(*states)
        gaps, power = np.abs(observed - predicted), 1 if self.norm == "l1" else 2
        if self.norm == "max":
            return np.fmax.reduce(gaps, axis=1)
        return (np.nansum(weight * gaps**power, axis=1) / weight.sum(axis=1)) ** (1 / power)

    def _estimates(self, *states: Any, **_: Any) -> Any:
        if self.strategy != "uniform":
            return super()._estimates()
        return estimates.of_calibration(self._formula, *states)


_AMOUNT = Number(0, LARGEST, "is negative; for labels -1 and 1 pass pos_label=, and for logits logits=True")


class CalibrationRatio(ProbabilityMetric[float]):
    """The mean prediction over the mean label: 1 if as many positives were predicted as occurred.

    Labels and predictions may also be amounts from 0 up, such as counts, unless an option names classes.

    Args:
        pos_label: The positive label, unless it is 1 or True.
        classes: Every label that may occur, in the order of the columns of scores.
        logits: Whether `y_pred` holds logits, not probabilities.

    >>> ag.CalibrationRatio().evaluate([0, 0, 1, 1], [0.5, 0.5, 1.0, 1.0])
    1.5
    """

    lower_is_better = None
    ideal_value = 1.0
    _tasks = ("binary", "regression")
    _samples: ClassVar[Samples] = (("binary", {}), ("binary", {"logits": True}), ("regression", {}))

    def _states(self, on: Scope) -> tuple[State, ...]:
        if self.pos_label is not None or self.classes or self.logits or on.width("y_pred") or on.above_zero:
            true, predicted = self._positive_rows(on), self._positive_probabilities(on)
        else:
            true, predicted = on.read("y_true", _AMOUNT), on.read("y_pred", _AMOUNT)
        return Sums(true, on.weights), Sums(predicted, on.weights)

    def _formula(self, true: Sums, predicted: Sums) -> Array:
        return np.where(true.total > 0, predicted.total / true.total, np.nan)[:, 0]

    def _estimates(self, true: Sums, predicted: Sums) -> Any:
        return estimates.of_ratio(self._formula, true, predicted)

"""The Brier score of probabilities, and the hinge loss of decision values."""

from __future__ import annotations

from dataclasses import KW_ONLY
from typing import Any, ClassVar, Literal

import numpy as np

from aggregators._util.arrays import Array
from aggregators.core.plan import Scope
from aggregators.inputs.column_types import FINITE
from aggregators.metrics.base import FromMean, Samples, WeightedMean
from aggregators.metrics.classes import ClassifierMetric
from aggregators.metrics.classification.counts import margin
from aggregators.metrics.classification.probabilities import ProbabilityMetric
from aggregators.metrics.rowwise import pick
from aggregators.states.base import State
from aggregators.states.label_table import LabelTable
from aggregators.states.sums import Sums
from aggregators.stats import intervals


def _squared_distance(probabilities: Array, truth: Array, scale: float) -> Array:
    """From each row's probabilities to its one-hot label, times `scale`. A single one stands for two."""
    squares: Array
    if probabilities.ndim == 1:
        squares, scale = np.square(np.subtract(probabilities, truth, dtype=np.float64)), 2 * scale
    else:
        gaps = probabilities.astype(np.float64, order="C")
        gaps.ravel()[np.arange(0, gaps.size, gaps.shape[1]) + truth] -= 1
        squares = np.einsum("ij,ij->i", gaps, gaps)
    return squares if scale == 1 else squares * scale


class BrierScore(ProbabilityMetric[float], WeightedMean):
    """The mean squared error of probabilities, summed over classes. By default it is halved for two.

    Args:
        scale_by_half: Whether to halve it. "auto" does so for two classes.
        pos_label: The positive label, unless it is 1 or True.
        classes: Every label that may occur, in the order of the columns of scores.
        logits: Whether `y_pred` holds logits, not probabilities.

    >>> ag.BrierScore().evaluate([1, 0], [0.5, 0.0])
    0.125
    """

    _: KW_ONLY
    scale_by_half: bool | Literal["auto"] = "auto"

    def _values(self, on: Scope) -> int:
        truth, classes = self._truth(on)
        halved = len(classes) == 2 if self.scale_by_half == "auto" else self.scale_by_half
        return on.derive(_squared_distance, self._probabilities(on), truth, scale=0.5 if halved else 1)

    def _finish(self, means: Array) -> Array:
        return np.maximum(means[:, 0], 0)

    def _events(self, *states: Any, **_: Any) -> Array | float:
        return intervals.mistakes(states[0], loss=0.8)


class D2Brier(ProbabilityMetric[float], FromMean[float]):
    """The Brier skill score: 1 - the Brier score over that of always predicting the labels' shares.

    Args:
        pos_label: The positive label, unless it is 1 or True.
        classes: Every label that may occur, in the order of the columns of scores.
        logits: Whether `y_pred` holds logits, not probabilities.

    >>> ag.D2Brier().evaluate([1, 0], [0.5, 0.0])
    0.5
    """

    lower_is_better = False

    def _states(self, on: Scope) -> tuple[State, ...]:
        truth, classes = self._truth(on)
        losses = on.derive(_squared_distance, self._probabilities(on), truth, scale=0.5)
        return Sums(losses, on.weights), LabelTable(truth, None, on.weights, classes)

    def _formula(self, losses: Sums, table: LabelTable) -> Array:
        labels = margin(table, "true")
        shares = labels.weight / labels.total(labels.weight)[labels.slot]
        baseline = labels.total(shares * (1 - shares)) / 2
        return np.where(baseline > 0, 1 - losses.mean[:, 0] / baseline, np.nan)

    def _events(self, *states: Any, **_: Any) -> Array | float:
        return intervals.mistakes(states[0], loss=0.8)


def _hinge(decisions: Array, truth: Array) -> Array:
    if decisions.ndim == 1:
        margins = decisions * (2.0 * truth - 1)
    else:
        rivals = decisions.T.astype(np.float64, order="C")  # a maximum along long rows is faster
        rivals[truth, np.arange(len(truth))] = -np.inf
        margins = pick(decisions, truth) - rivals.max(axis=0)
    losses: Array = np.maximum(1 - margins, 0)
    return losses


class HingeLoss(ClassifierMetric[float], WeightedMean):
    """The mean of how far the margin falls short of 1. With a value per class, over the best other class.

    Args:
        pos_label: The positive label, unless it is 1 or True.
        classes: Every label that may occur, in the order of the columns of scores.
        logits: Whether the scores are logits. It changes nothing here.

    >>> ag.HingeLoss().evaluate([1, -1], [2.0, 0.5])
    0.75
    """

    lower_is_better = True
    _tasks = ("binary", "multiclass")
    _samples: ClassVar[Samples] = (("binary", {}), ("multiclass", {}))

    def _values(self, on: Scope) -> int:
        truth = self._truth(on)[0]
        return on.derive(_hinge, on.read("y_pred", FINITE, matrix=True), truth)

    def _finish(self, means: Array) -> Array:
        return np.maximum(means[:, 0], 0)

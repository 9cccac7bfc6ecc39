"""The Brier score of probabilities, and the hinge loss of decision values."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import KW_ONLY
from typing import Any, ClassVar, Literal

import numpy as np

from aggregators._util.arrays import Array
from aggregators._util.options import require_choice
from aggregators.core.plan import Scope
from aggregators.inputs.column_types import FINITE
from aggregators.metrics import columns
from aggregators.metrics.base import Mean, Samples
from aggregators.metrics.classes import true_classes
from aggregators.metrics.classification.counts import margin
from aggregators.metrics.classification.probabilities import ProbabilityMetric
from aggregators.states.base import State
from aggregators.states.label_table import LabelTable
from aggregators.states.sums import Sums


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


class BrierScore(ProbabilityMetric, Mean):
    """The mean squared error of probabilities, summed over classes. By default it is halved for two.

    >>> brier = ag.BrierScore()
    >>> brier.update([1, 0], [0.5, 0.0])
    >>> brier.compute()
    0.125
    """

    _: KW_ONLY
    scale_by_half: bool | Literal["auto"] = "auto"

    def _check_options(self) -> None:
        super()._check_options()
        require_choice("scale_by_half", self.scale_by_half, ("auto", True, False))

    def _values(self, on: Scope) -> int:
        truth, classes = self._truth(on)
        halved = len(classes) == 2 if self.scale_by_half == "auto" else self.scale_by_half
        return on.derive(_squared_distance, self._probabilities(on), truth, scale=0.5 if halved else 1)

    def _finish(self, means: Array) -> Array:
        return np.maximum(means[:, 0], 0)


class D2Brier(ProbabilityMetric):
    """The Brier skill score: 1 - the Brier score over that of always predicting the labels' shares.

    >>> skill = ag.D2Brier()
    >>> skill.update([1, 0], [0.5, 0.0])
    >>> skill.compute()
    0.5
    """

    def _states(self, on: Scope) -> tuple[State, ...]:
        truth, classes = self._truth(on)
        halves = on.derive(_squared_distance, self._probabilities(on), truth, scale=0.5)
        return Sums(halves, on.weights), LabelTable(truth, None, on.weights, classes)

    def _formula(self, halves: Sums, table: LabelTable) -> Array:
        labels = margin(table, "true")
        shares = labels.weight / labels.total(labels.weight)[labels.slot]
        baseline = labels.total(shares * (1 - shares)) / 2
        return np.where(baseline > 0, 1 - halves.mean[:, 0] / baseline, np.nan)


def _hinge(decisions: Array, truth: Array) -> Array:
    if decisions.ndim == 1:
        margins = decisions * (2.0 * truth - 1)
    else:
        rivals = decisions.T.astype(np.float64, order="C")  # a maximum along long rows is faster
        rivals[truth, np.arange(len(truth))] = -np.inf
        margins = columns.pick(decisions, truth) - rivals.max(axis=0)
    losses: Array = np.maximum(1 - margins, 0)
    return losses


class HingeLoss(Mean):
    """The mean of how far the margin falls short of 1. With a value per class, over the best other class.

    >>> hinge = ag.HingeLoss()
    >>> hinge.update([1, -1], [2.0, 0.5])
    >>> hinge.compute()
    0.75
    """

    _: KW_ONLY
    pos_label: Any = None
    classes: Sequence[Any] | None = None

    _samples: ClassVar[Samples] = (("binary", {}), ("multiclass", {}))

    def _check_options(self) -> None:
        columns.check_labels(self.classes, self.pos_label)

    def _values(self, on: Scope) -> int:
        truth = true_classes(on, self.pos_label, self.classes)[0]
        return on.derive(_hinge, on.read("y_pred", FINITE, matrix=True), truth)

    def _finish(self, means: Array) -> Array:
        return np.maximum(means[:, 0], 0)

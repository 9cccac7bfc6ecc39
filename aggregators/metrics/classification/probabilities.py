"""Metrics of predicted probabilities."""

from __future__ import annotations

import math
import sys
from collections.abc import Sequence
from dataclasses import KW_ONLY, field
from typing import Any, ClassVar

import numpy as np

from aggregators._util.arrays import Array
from aggregators._util.options import require_base, require_number
from aggregators._util.scratch import computed
from aggregators.core.aggregator import Value
from aggregators.core.plan import Scope
from aggregators.inputs.column_types import FINITE, PROBABILITY, Distribution
from aggregators.inputs.labels import Class, Label, OneHot
from aggregators.metrics.base import FromMean, Metric, Samples, WeightedMean, pairs
from aggregators.metrics.classes import (
    BINARY,
    Classes,
    ClassifierMetric,
    check_labels,
    positives,
    require_listed,
)
from aggregators.metrics.classification.counts import entropy
from aggregators.metrics.means import MeanOrTotal
from aggregators.metrics.rowwise import cross_entropy, pick, sigmoid, softmax
from aggregators.metrics.score_columns import class_logits, one_column
from aggregators.states.base import State
from aggregators.states.label_table import LabelTable
from aggregators.states.sums import Sums
from aggregators.stats import intervals
from aggregators.stats.levels import Level

_EPSILON = sys.float_info.epsilon


class ProbabilityMetric(ClassifierMetric[Value]):
    """A metric of the positive class's probability, or of one for each of `classes`; or of their `logits`."""

    _: KW_ONLY
    logits: bool | None = False

    lower_is_better: ClassVar[bool | None] = True
    _tasks: ClassVar[tuple[str, ...]] = ("binary", "multiclass")
    _samples: ClassVar[Samples] = (("binary", {}), ("multiclass", {}), ("multiclass", {"logits": True}))

    def _logits(self, on: Scope) -> int:
        return class_logits(on) if on.width("y_pred") else on.read("y_pred", FINITE)

    def _probabilities(self, on: Scope) -> int:
        matrix = bool(on.width("y_pred"))
        if self.logits:
            return on.derive(softmax if matrix else sigmoid, self._logits(on))
        return on.read("y_pred", Distribution() if matrix else PROBABILITY, matrix=matrix)

    def _positive_probabilities(self, on: Scope) -> int:
        if not on.width("y_pred"):
            return self._probabilities(on)
        return on.derive(one_column, self._probabilities(on), position=self._positive_position(on))


def _of_true_class(probabilities: Array, truth: Array) -> Array:
    if probabilities.ndim == 2:
        return pick(probabilities, truth)
    probability: Array = computed(np.subtract, probabilities, ~truth)
    return np.abs(probability, out=probability)


def _negative_log(probabilities: Array, eps: float) -> Array:
    losses: Array = computed(np.maximum, probabilities, eps)
    np.log(np.minimum(losses, 1 - eps, out=losses), out=losses)
    return np.negative(losses, out=losses)


def _clipped(losses: Array, eps: float) -> Array:
    """The losses of probabilities that are clipped at `eps`."""
    return losses.clip(-math.log1p(-eps), -math.log(eps))


class CrossEntropy(ProbabilityMetric[Value], FromMean[Value]):
    """A metric of minus the logarithm of the true class's probability."""

    _: KW_ONLY
    eps: float = _EPSILON
    check_probabilities: bool = True

    def _check_options(self) -> None:
        super()._check_options()
        require_number("eps", self.eps, 0, 0.5)

    def _values(self, on: Scope) -> int:
        truth = self._truth(on)[0]
        if self.logits:  # they never round to a certainty, so the default `eps` has nothing to guard
            losses = on.derive(cross_entropy, self._logits(on), truth)
            return losses if self.eps in (0, _EPSILON) else on.derive(_clipped, losses, eps=self.eps)
        if self.check_probabilities or not on.width("y_pred"):
            probabilities = self._probabilities(on)
        else:
            probabilities = on.read("y_pred", FINITE, matrix=True)
        return on.derive(_negative_log, on.derive(_of_true_class, probabilities, truth), eps=self.eps)

    def _events(self, *states: Any, **_: Any) -> Array | float:
        return intervals.mistakes(states[0], loss=3)


class LogLoss(CrossEntropy[float], MeanOrTotal):
    """The mean of minus the logarithm, in `base`, of the true class's probability.

    Args:
        base: The base of the logarithm.
        normalize: False gives the weighted sum in place of the mean.
        eps: Probabilities are clipped this far from 0 and 1. The default leaves logits alone.
        check_probabilities: False takes a matrix whose rows are not probabilities.
        pos_label: The positive label, unless it is 1 or True.
        classes: Every label that may occur, in the order of the columns of scores.
        logits: Whether `y_pred` holds logits, not probabilities.

    >>> ag.LogLoss(base=2).evaluate([1, 0], [0.5, 0.75])
    1.5
    """

    base: float = math.e

    def _check_options(self) -> None:
        super()._check_options()
        require_base(self.base)

    def _finish(self, means: Array) -> Array:
        return np.maximum(means[:, 0], 0) / math.log(self.base)


class Perplexity(CrossEntropy[float], WeightedMean):
    """The exponential of log-loss: among how many equally likely classes the model seems to choose.

    Args:
        eps: Probabilities are clipped this far from 0 and 1. The default leaves logits alone.
        check_probabilities: False takes a matrix whose rows are not probabilities.
        pos_label: The positive label, unless it is 1 or True.
        classes: Every label that may occur, in the order of the columns of scores.
        logits: Whether `y_pred` holds logits, not probabilities.

    >>> round(ag.Perplexity(logits=True).evaluate([0, 3], np.zeros((2, 8))), 12)
    8.0
    """

    def _finish(self, means: Array) -> Array:
        perplexities: Array = np.exp(np.maximum(means[:, 0], 0))
        return perplexities


class ClassLogLoss(CrossEntropy[dict[Any, float]]):
    """Log-loss over each class's rows, as a dict, with 0 for an absent class: ML.NET's per-class values."""

    def _interval(self, level: Level, sums: Sums) -> Any:
        return pairs(*map(self._by_class, intervals.mean(level, sums)))

    def _by_class(self, means: Array) -> list[dict[Any, float]]:
        return [dict(zip(self.classes or range(len(row)), row, strict=True)) for row in means.tolist()]

    def _states(self, on: Scope) -> tuple[State, ...]:
        truth, classes = self._truth(on)
        return (Sums(self._values(on), on.weights, len(classes), by=truth),)

    def _formula(self, sums: Sums) -> list[dict[Any, float]]:
        return self._by_class(np.where(sums.weight > 0, sums.mean, 0))

    def _events(self, *states: Any, **_: Any) -> Array | float:
        return math.inf


class LogLossReduction(CrossEntropy[float]):
    """How much lower log-loss is than the labels' entropy, as a percentage or else as a share.

    Args:
        eps: Probabilities are clipped this far from 0 and 1. The default leaves logits alone.
        check_probabilities: False takes a matrix whose rows are not probabilities.
        base: The base of the logarithm, which cancels.
        percent: False gives a share in place of a percentage.
        pos_label: The positive label, unless it is 1 or True.
        classes: Every label that may occur, in the order of the columns of scores.
        logits: Whether `y_pred` holds logits, not probabilities.

    >>> round(ag.LogLossReduction().evaluate([1, 0], [0.8, 0.2]), 1)
    67.8
    """

    _: KW_ONLY
    base: float = math.e
    percent: bool = True

    lower_is_better = False

    def _check_options(self) -> None:
        super()._check_options()
        require_base(self.base)

    def _states(self, on: Scope) -> tuple[State, ...]:
        truth, classes = self._truth(on)
        return Sums(self._values(on), on.weights), LabelTable(truth, None, on.weights, classes)

    def _formula(self, losses: Sums, labels: LabelTable) -> Array:
        baseline = entropy(labels, "true")
        return np.where(baseline > 0, 1 - losses.mean[:, 0] / baseline, np.nan) * (100 if self.percent else 1)


class D2LogLoss(LogLossReduction):
    """The share of the labels' entropy that the predictions remove.

    Args:
        eps: Probabilities are clipped this far from 0 and 1. The default leaves logits alone.
        check_probabilities: False takes a matrix whose rows are not probabilities.
        pos_label: The positive label, unless it is 1 or True.
        classes: Every label that may occur, in the order of the columns of scores.
        logits: Whether `y_pred` holds logits, not probabilities.

    >>> round(ag.D2LogLoss().evaluate([1, 0], [0.8, 0.2]), 3)
    0.678
    """

    base: float = field(default=math.e, init=False)
    percent: bool = field(default=False, init=False)

    _samples = (("binary", {}),)


class Entropy(Metric[float]):
    """The entropy of the labels, in `base`: the log-loss of always predicting their shares.

    Args:
        base: The base of the logarithm.
        binary: Whether to refuse a third label even without `pos_label`.
        pos_label: The positive label, unless it is 1 or True.
        classes: Every label that may occur.

    >>> ag.Entropy(base=2).evaluate(["a", "b", "c", "c"])
    1.5
    """

    base: float = math.e
    _: KW_ONLY
    pos_label: Any = None
    classes: Sequence[Any] | None = None
    binary: bool = False

    _tasks = ("binary", "multiclass")
    _needs_scores = False
    _samples: ClassVar[Samples] = (("binary", {"pos_label": 1}), ("labels", {}))

    def _check_options(self) -> None:
        check_labels(self.classes, self.pos_label)
        require_base(self.base)

    def _labels(self, on: Scope) -> tuple[int, Classes | None]:
        """The column of labels, or of their positions in the classes returned with it."""
        classes = tuple(self.classes) if self.classes else None
        if width := on.width("y_true"):
            if classes and len(classes) != width:
                on.refuse("y_true", f"has {width} columns for {len(classes)} classes; give each a column")
            return on.read("y_true", OneHot(), matrix=True), tuple(range(width))
        if self.pos_label is not None or self.binary:
            require_listed(on, classes, "y_true")
            return positives(on, self.pos_label), BINARY
        return on.read("y_true", Class(classes) if classes else Label()), classes

    def _states(self, on: Scope) -> tuple[State, ...]:
        labels, classes = self._labels(on)
        return (LabelTable(labels, None, on.weights, classes),)

    def _meaning(self) -> dict[str, Any]:
        return super()._meaning() | {"binary": self.binary or self.pos_label is not None}

    def _formula(self, labels: LabelTable) -> Array:
        return entropy(labels, "true") / math.log(self.base)

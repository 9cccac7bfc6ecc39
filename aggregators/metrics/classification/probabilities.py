"""Metrics of predicted probabilities."""

from __future__ import annotations

import math
import sys
from collections.abc import Sequence
from dataclasses import KW_ONLY, field
from typing import Any, ClassVar

import numpy as np

from aggregators._util.arrays import Array
from aggregators._util.options import require_base, require_choice, require_count, require_number
from aggregators.core.plan import Scope
from aggregators.inputs.column_types import FINITE, PROBABILITY, RANKED, Distribution
from aggregators.inputs.labels import Class, Label, OneHot
from aggregators.metrics import columns
from aggregators.metrics.base import Metric, Samples, pairs
from aggregators.metrics.classes import BINARY, require_listed, true_classes
from aggregators.metrics.classification.counts import margin
from aggregators.metrics.means import MeanOrTotal, row_counts
from aggregators.states.base import State
from aggregators.states.label_table import LabelTable
from aggregators.states.sums import Sums
from aggregators.stats import intervals


def sigmoid(logits: Array, signs: Array | None = None) -> Array:
    """Probabilities from log-odds; with `signs`, of the positive class where true and else of the other."""
    against = -logits.astype(np.float64) if signs is None else logits * (1.0 - 2.0 * signs)
    probabilities: Array = 1 / (1 + np.exp(against))
    return probabilities


def softmax(logits: Array) -> Array:
    powers: Array = np.subtract(logits, logits.max(axis=1, keepdims=True), dtype=np.float64)
    np.exp(powers, out=powers)
    powers /= np.einsum("ij->i", powers)[:, np.newaxis]
    return powers


class ProbabilityMetric(Metric):
    """A metric of the positive class's probability, or of one for each of `classes`; or of their `logits`."""

    _: KW_ONLY
    logits: bool = False
    pos_label: Any = None
    classes: Sequence[Any] | None = None

    _samples: ClassVar[Samples] = (("binary", {}), ("multiclass", {}), ("multiclass", {"logits": True}))

    def _check_options(self) -> None:
        super()._check_options()
        columns.check_labels(self.classes, self.pos_label)
        require_choice("logits", self.logits, (False, True))

    def _truth(self, on: Scope) -> tuple[int, columns.Classes]:
        return true_classes(on, self.pos_label, self.classes)

    def _probabilities(self, on: Scope) -> int:
        matrix = bool(on.width("y_pred"))
        if self.logits:
            return on.derive(softmax if matrix else sigmoid, on.read("y_pred", FINITE, matrix=matrix))
        return on.read("y_pred", Distribution() if matrix else PROBABILITY, matrix=matrix)


def _of_true_class(probabilities: Array, truth: Array) -> Array:
    if probabilities.ndim == 2:
        return columns.pick(probabilities, truth)
    chances: Array = np.subtract(probabilities, ~truth, dtype=np.float64)
    return np.abs(chances, out=chances)


def _surprise(chances: Array, eps: float) -> Array:
    nats: Array = np.maximum(chances, eps, dtype=np.float64)
    np.log(np.minimum(nats, 1 - eps, out=nats), out=nats)
    return np.negative(nats, out=nats)


class Surprise(ProbabilityMetric):
    """A metric of minus the logarithm of the true class's probability, clipped at `eps`."""

    _: KW_ONLY
    eps: float = sys.float_info.epsilon
    check_probabilities: bool = True

    def _check_options(self) -> None:
        super()._check_options()
        require_number("eps", self.eps, 0, 0.5)
        require_choice("check_probabilities", self.check_probabilities, (True, False))

    def _values(self, on: Scope) -> int:
        truth, matrix = self._truth(on)[0], bool(on.width("y_pred"))
        if self.logits and not matrix:  # 1 - sigmoid would lose the digits of a confident mistake
            chances = on.derive(sigmoid, on.read("y_pred", FINITE), truth)
        elif self.logits or self.check_probabilities or not matrix:
            chances = on.derive(_of_true_class, self._probabilities(on), truth)
        else:
            chances = on.derive(_of_true_class, on.read("y_pred", FINITE, matrix=True), truth)
        return on.derive(_surprise, chances, eps=self.eps)


class LogLoss(Surprise, MeanOrTotal):
    """The mean of minus the logarithm, in `base`, of the true class's probability.

    >>> loss = ag.LogLoss(base=2)
    >>> loss.update([1, 0], [0.5, 0.75])
    >>> loss.compute()
    1.5
    """

    base: float = math.e

    def _check_options(self) -> None:
        super()._check_options()
        require_base(self.base)

    def _finish(self, means: Array) -> Array:
        return np.maximum(means[:, 0], 0) / math.log(self.base)


class ClassLogLoss(Surprise):
    """Log-loss over each class's rows, as a dict, with 0 for an absent class: ML.NET's per-class values."""

    def _interval(self, level: float, sums: Sums) -> Any:
        return pairs(*map(self._by_class, intervals.mean(level, sums)))

    def _by_class(self, means: Array) -> list[dict[Any, float]]:
        return [dict(zip(self.classes or range(len(row)), row, strict=True)) for row in means.tolist()]

    def _states(self, on: Scope) -> tuple[State, ...]:
        truth, classes = self._truth(on)
        return (Sums(self._values(on), on.weights, len(classes), by=truth),)

    def _formula(self, sums: Sums) -> list[dict[Any, float]]:
        return self._by_class(np.where(sums.weight > 0, sums.mean, 0))


class LogLossReduction(Surprise):
    """How much lower log-loss is than the labels' entropy, as a percentage or else as a share.

    >>> reduction = ag.LogLossReduction()
    >>> reduction.update([1, 0], [0.8, 0.2])
    >>> round(reduction.compute(), 1)
    67.8
    """

    _: KW_ONLY
    base: float = math.e  # it cancels, and is taken so that the family's options can be passed alike
    percent: bool = True

    def _check_options(self) -> None:
        super()._check_options()
        require_base(self.base)
        require_choice("percent", self.percent, (True, False))

    def _states(self, on: Scope) -> tuple[State, ...]:
        truth, classes = self._truth(on)
        return Sums(self._values(on), on.weights), LabelTable(truth, None, on.weights, classes)

    def _formula(self, losses: Sums, labels: LabelTable) -> Array:
        entropy = margin(labels, "true").entropy()
        return np.where(entropy > 0, 1 - losses.mean[:, 0] / entropy, np.nan) * (100 if self.percent else 1)


class D2LogLoss(LogLossReduction):
    """The share of the labels' entropy that the predictions remove.

    >>> explained = ag.D2LogLoss()
    >>> explained.update([1, 0], [0.8, 0.2])
    >>> round(explained.compute(), 3)
    0.678
    """

    base: float = field(default=math.e, init=False)
    percent: bool = field(default=False, init=False)

    _samples = (("binary", {}),)


class Entropy(Metric):
    """The entropy of the labels, in `base`: the log-loss of always predicting their shares.

    >>> entropy = ag.Entropy(base=2)
    >>> entropy.update(["a", "b", "c", "c"])
    >>> entropy.compute()
    1.5
    """

    base: float = math.e
    _: KW_ONLY
    pos_label: Any = None
    classes: Sequence[Any] | None = None
    binary: bool = False  # whether to refuse a third label even without pos_label

    _samples: ClassVar[Samples] = (("binary", {"pos_label": 1}), ("labels", {}))

    def _check_options(self) -> None:
        columns.check_labels(self.classes, self.pos_label)
        require_base(self.base)
        require_choice("binary", self.binary, (False, True))

    def _labels(self, on: Scope) -> tuple[int, columns.Classes | None]:
        """The column of labels, or of their positions in the classes returned with it."""
        classes = tuple(self.classes) if self.classes else None
        if width := on.width("y_true"):
            if classes and len(classes) != width:
                on.refuse("y_true", f"has {width} columns for {len(classes)} classes; give each a column")
            return on.read("y_true", OneHot(), matrix=True), tuple(range(width))
        if self.pos_label is not None or self.binary:
            require_listed(on, classes, "y_true")
            return columns.positives(on, self.pos_label), BINARY
        return on.read("y_true", Class(classes) if classes else Label()), classes

    def _states(self, on: Scope) -> tuple[State, ...]:
        labels, classes = self._labels(on)
        return (LabelTable(labels, None, on.weights, classes),)

    def _meaning(self) -> dict[str, Any]:
        return super()._meaning() | {"binary": self.binary or self.pos_label is not None}

    def _formula(self, labels: LabelTable) -> Array:
        return margin(labels, "true").entropy() / math.log(self.base)


def _in_top(scores: Array, truth: Array, k: int) -> Array:
    own = columns.pick(scores, truth)[:, np.newaxis]
    ahead = (scores > own) | ((scores == own) & (np.arange(scores.shape[1]) < truth[:, np.newaxis]))
    hits: Array = row_counts(ahead) < k
    return hits


class TopKAccuracy(MeanOrTotal):
    """The share of rows whose class is among the `k` highest scores. The first class wins a tie.

    >>> top = ag.TopKAccuracy(k=2)
    >>> top.update([0, 2], [[0.3, 0.5, 0.2], [0.6, 0.3, 0.1]])
    >>> top.compute()
    0.5
    """

    k: int = 2
    _: KW_ONLY
    classes: Sequence[Any] | None = None

    _samples: ClassVar[Samples] = (("multiclass", {}),)
    _is_share = True

    def _check_options(self) -> None:
        super()._check_options()
        columns.check_labels(self.classes)
        require_count("k", self.k, high=2**31 - 1)

    def _values(self, on: Scope) -> int:
        truth = columns.class_positions(on, columns.class_list(on, self.classes))
        return on.derive(_in_top, on.read("y_pred", RANKED, matrix=True), truth, k=self.k)

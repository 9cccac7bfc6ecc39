"""Precision, recall, and the other ratios of true and false positives and negatives."""

from __future__ import annotations

from dataclasses import KW_ONLY, field

import numpy as np

from aggregators._util.arrays import Array
from aggregators._util.options import require_number
from aggregators.metrics.choices import RatioAverage, SupportAverage
from aggregators.metrics.classification.averaging import ClassRatio
from aggregators.metrics.classification.counts import Counts


class Precision(ClassRatio[RatioAverage]):
    """The share of the rows called positive that are.

    Args:
        average: "binary", "micro", "macro", "weighted", "samples", or None for a dict by class.
        zero_division: The value of 0/0: 0, 1 or NaN. By default NaN alone, and 0 in an average.
        labels: The only classes to list or average, even if they never occur.
        threshold: Scores above it are positive. Without it, a vector holds predicted labels.
        pos_label: The positive label, unless it is 1 or True.
        classes: Every label that may occur, in the order of the columns of scores.
        logits: Whether the scores are logits. Then `threshold` is a probability, by default 0.5.

    >>> ag.Precision(threshold=0.5).evaluate([0, 1, 1], [0.7, 0.9, 0.2])
    0.5
    """

    def _ratio(self, counts: Counts) -> tuple[Array, Array]:
        return counts.tp, counts.tp + counts.fp


class Recall(ClassRatio[RatioAverage]):
    """The share of the positive rows that are called so.

    Args:
        average: "binary", "micro", "macro", "weighted", "samples", or None for a dict by class.
        zero_division: The value of 0/0: 0, 1 or NaN. By default NaN alone, and 0 in an average.
        labels: The only classes to list or average, even if they never occur.
        threshold: Scores above it are positive. Without it, a vector holds predicted labels.
        pos_label: The positive label, unless it is 1 or True.
        classes: Every label that may occur, in the order of the columns of scores.
        logits: Whether the scores are logits. Then `threshold` is a probability, by default 0.5.

    >>> ag.Recall(average=None).evaluate(["a", "a", "b"], ["a", "b", "b"])
    {'a': 0.5, 'b': 1.0}
    """

    def _ratio(self, counts: Counts) -> tuple[Array, Array]:
        return counts.tp, counts.tp + counts.fn


class NegativePrecision(ClassRatio[RatioAverage]):
    """The share of the rows called negative that are: the negative predictive value.

    Args:
        average: "binary", "micro", "macro", "weighted", "samples", or None for a dict by class.
        zero_division: The value of 0/0: 0, 1 or NaN. By default NaN alone, and 0 in an average.
        labels: The only classes to list or average, even if they never occur.
        threshold: Scores above it are positive. Without it, a vector holds predicted labels.
        pos_label: The positive label, unless it is 1 or True.
        classes: Every label that may occur, in the order of the columns of scores.
        logits: Whether the scores are logits. Then `threshold` is a probability, by default 0.5.

    >>> ag.NegativePrecision().evaluate([0, 1, 1], [0, 0, 1])
    0.5
    """

    def _ratio(self, counts: Counts) -> tuple[Array, Array]:
        return counts.tn, counts.tn + counts.fn


class NegativeRecall(ClassRatio[RatioAverage]):
    """The share of the negative rows that are called so: the specificity.

    Args:
        average: "binary", "micro", "macro", "weighted", "samples", or None for a dict by class.
        zero_division: The value of 0/0: 0, 1 or NaN. By default NaN alone, and 0 in an average.
        labels: The only classes to list or average, even if they never occur.
        threshold: Scores above it are positive. Without it, a vector holds predicted labels.
        pos_label: The positive label, unless it is 1 or True.
        classes: Every label that may occur, in the order of the columns of scores.
        logits: Whether the scores are logits. Then `threshold` is a probability, by default 0.5.

    >>> ag.NegativeRecall().evaluate([0, 0, 1], [0, 1, 1])
    0.5
    """

    def _ratio(self, counts: Counts) -> tuple[Array, Array]:
        return counts.tn, counts.tn + counts.fp


def f_ratio(counts: Counts, beta: float) -> tuple[Array, Array]:
    """The numerator and the denominator of F-beta, for any beta from 0 to infinity."""
    of_precision = 1 / (1 + beta * beta)
    of_recall = beta * beta * of_precision if beta < 1 else 1 - of_precision
    return counts.tp, counts.tp + of_recall * counts.fn + of_precision * counts.fp


class F1(ClassRatio[RatioAverage]):
    """The harmonic mean of precision and recall.

    Args:
        average: "binary", "micro", "macro", "weighted", "samples", or None for a dict by class.
        zero_division: The value of 0/0: 0, 1 or NaN. By default NaN alone, and 0 in an average.
        labels: The only classes to list or average, even if they never occur.
        threshold: Scores above it are positive. Without it, a vector holds predicted labels.
        pos_label: The positive label, unless it is 1 or True.
        classes: Every label that may occur, in the order of the columns of scores.
        logits: Whether the scores are logits. Then `threshold` is a probability, by default 0.5.

    >>> ag.F1().evaluate([1, 1, 0], [1, 0, 1])
    0.5
    """

    _is_share = False

    def _ratio(self, counts: Counts) -> tuple[Array, Array]:
        return f_ratio(counts, 1)


class FBeta(ClassRatio[RatioAverage]):
    """Like F1, with recall counting `beta` times as much as precision.

    Args:
        beta: How many times as much recall counts as precision.
        average: "binary", "micro", "macro", "weighted", "samples", or None for a dict by class.
        zero_division: The value of 0/0: 0, 1 or NaN. By default NaN alone, and 0 in an average.
        labels: The only classes to list or average, even if they never occur.
        threshold: Scores above it are positive. Without it, a vector holds predicted labels.
        pos_label: The positive label, unless it is 1 or True.
        classes: Every label that may occur, in the order of the columns of scores.
        logits: Whether the scores are logits. Then `threshold` is a probability, by default 0.5.

    >>> round(ag.FBeta(beta=2).evaluate([1, 1, 0], [1, 0, 0]), 4)
    0.5556
    """

    beta: float = 1.0

    _samples = tuple((data, options | {"beta": 2}) for data, options in ClassRatio._samples)
    _is_share = False

    def _check_options(self) -> None:
        super()._check_options()
        require_number("beta", self.beta, 0)

    def _ratio(self, counts: Counts) -> tuple[Array, Array]:
        return f_ratio(counts, self.beta)


class Jaccard(ClassRatio[RatioAverage]):
    """Of the rows that are positive or called so, the share that are both: intersection over union.

    Args:
        average: "binary", "micro", "macro", "weighted", "samples", or None for a dict by class.
        zero_division: The value of 0/0: 0, 1 or NaN. By default NaN alone, and 0 in an average.
        labels: The only classes to list or average, even if they never occur.
        threshold: Scores above it are positive. Without it, a vector holds predicted labels.
        pos_label: The positive label, unless it is 1 or True.
        classes: Every label that may occur, in the order of the columns of scores.
        logits: Whether the scores are logits. Then `threshold` is a probability, by default 0.5.

    >>> ag.Jaccard().evaluate([1, 1, 0, 0], [1, 0, 0, 0])
    0.5
    """

    def _ratio(self, counts: Counts) -> tuple[Array, Array]:
        return counts.tp, counts.tp + counts.fp + counts.fn


class Support(ClassRatio[SupportAverage]):
    """The weight of each class's rows; with `average="binary"`, of the positive ones.

    Args:
        average: None for a dict by class, or "binary" for the positive class.
        labels: The only classes to list or average, even if they never occur.
        threshold: Scores above it are positive. Without it, a vector holds predicted labels.
        pos_label: The positive label, unless it is 1 or True.
        classes: Every label that may occur, in the order of the columns of scores.
        logits: Whether the scores are logits. Then `threshold` is a probability, by default 0.5.

    >>> ag.Support().evaluate(["a", "a", "b"], ["a", "c", "b"])
    {'a': 2.0, 'b': 1.0, 'c': 0.0}
    """

    _: KW_ONLY
    average: SupportAverage = None  # type: ignore[assignment]
    zero_division: float | None = field(default=0, init=False)

    lower_is_better = None
    _samples = (("labels", {}), ("multilabel", {"threshold": 0.5}))
    _is_share = False

    def _ratio(self, counts: Counts) -> tuple[Array, Array]:
        return counts.tp + counts.fn, np.ones(len(counts.tp))

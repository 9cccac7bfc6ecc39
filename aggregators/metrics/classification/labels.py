"""Metrics of predicted labels."""

from __future__ import annotations

from dataclasses import KW_ONLY, field
from typing import Any

import numpy as np

from aggregators._util.arrays import Array
from aggregators._util.options import require_choice, require_number
from aggregators.core.plan import Scope
from aggregators.metrics.base import Mean
from aggregators.metrics.classification.counts import Counts, class_counts
from aggregators.metrics.classification.predictions import ClassRatio, LabelMetric
from aggregators.metrics.means import MeanOrTotal, row_counts, sums_without_nan, unit_interval
from aggregators.states.base import State
from aggregators.states.label_table import LabelTable
from aggregators.states.sums import Sums


def _all_right(true: Array, predicted: Array) -> Array:
    right: Array = true == predicted if true.ndim == 1 else row_counts(true != predicted) == 0
    return right


class Accuracy(MeanOrTotal, LabelMetric):
    """The share of rows that are right; for multilabel rows, right in every label.

    >>> accuracy = ag.Accuracy()
    >>> accuracy.update(["cat", "dog", "dog", "owl"], ["cat", "dog", "owl", "owl"])
    >>> accuracy.compute()
    0.75
    """

    _samples = (*LabelMetric._samples, ("multilabel", {"threshold": 0.5}))
    _is_share = _takes_multilabel = True

    def _values(self, on: Scope) -> int:
        true, predicted, *_ = self._predictions(on)
        return on.derive(_all_right, true, predicted)


class ZeroOneLoss(Accuracy):
    """The share of rows that are wrong: 1 - accuracy.

    >>> errors = ag.ZeroOneLoss(normalize=False)
    >>> errors.update([0, 1, 2, 2], [0, 2, 1, 2])
    >>> errors.compute()
    2.0
    """

    _samples = (("labels", {}), ("multilabel", {"threshold": 0.5, "normalize": False}))

    def _values(self, on: Scope) -> int:
        return on.derive(np.logical_not, super()._values(on))


def _share_wrong(true: Array, predicted: Array) -> Array:
    wrong: Array = true != predicted
    return wrong if wrong.ndim == 1 else row_counts(wrong) / wrong.shape[1]


class HammingLoss(Mean, LabelMetric):
    """The share of labels that are wrong; a multilabel row may be partly right.

    >>> loss = ag.HammingLoss()
    >>> loss.update([[1, 0], [1, 1]], [[1, 0], [0, 1]])
    >>> loss.compute()
    0.25
    """

    _samples = (("labels", {}), ("multilabel", {"threshold": 0.5}))
    _is_share = _takes_multilabel = True

    def _values(self, on: Scope) -> int:
        true, predicted, *_ = self._predictions(on)
        return on.derive(_share_wrong, true, predicted)

    def _states(self, on: Scope) -> tuple[State, ...]:
        multilabel = self._predictions(on).outputs
        return (sums_without_nan(on, self._values(on)),) if multilabel else super()._states(on)

    def _interval(self, level: float, sums: Sums) -> Any:
        # Wilson's interval is for values that are all 0 or 1, which a multilabel row's are not.
        return unit_interval(level, sums) if sums.width > 1 else super()._interval(level, sums)


class BalancedAccuracy(LabelMetric):
    """The mean recall of the classes that occur as labels; `adjusted` rescales it so that chance is 0.

    >>> balanced = ag.BalancedAccuracy()
    >>> balanced.update([0, 0, 0, 1], [0, 0, 0, 0])
    >>> balanced.compute()
    0.5
    """

    adjusted: bool = False

    def _check_options(self) -> None:
        super()._check_options()
        require_choice("adjusted", self.adjusted, (False, True))

    def _formula(self, table: LabelTable) -> Array:
        classes = class_counts(table)
        actual = classes.counts.tp + classes.counts.fn
        recall, chance = classes.mean(classes.counts.tp / actual), 1 / classes.total(actual > 0)
        return np.where(chance < 1, (recall - chance) / (1 - chance), np.nan) if self.adjusted else recall


class Precision(ClassRatio):
    """The share of the rows called positive that are.

    >>> precision = ag.Precision(threshold=0.5)
    >>> precision.update([0, 1, 1], [0.7, 0.9, 0.2])
    >>> precision.compute()
    0.5
    """

    def _ratio(self, counts: Counts) -> tuple[Array, Array]:
        return counts.tp, counts.tp + counts.fp


class Recall(ClassRatio):
    """The share of the positive rows that are called so.

    >>> recall = ag.Recall(average=None)
    >>> recall.update(["a", "a", "b"], ["a", "b", "b"])
    >>> recall.compute()
    {'a': 0.5, 'b': 1.0}
    """

    def _ratio(self, counts: Counts) -> tuple[Array, Array]:
        return counts.tp, counts.tp + counts.fn


class NegativePrecision(ClassRatio):
    """The share of the rows called negative that are: the negative predictive value.

    >>> predictive_value = ag.NegativePrecision()
    >>> predictive_value.update([0, 1, 1], [0, 0, 1])
    >>> predictive_value.compute()
    0.5
    """

    def _ratio(self, counts: Counts) -> tuple[Array, Array]:
        return counts.tn, counts.tn + counts.fn


class NegativeRecall(ClassRatio):
    """The share of the negative rows that are called so: the specificity.

    >>> specificity = ag.NegativeRecall()
    >>> specificity.update([0, 0, 1], [0, 1, 1])
    >>> specificity.compute()
    0.5
    """

    def _ratio(self, counts: Counts) -> tuple[Array, Array]:
        return counts.tn, counts.tn + counts.fp


def f_ratio(counts: Counts, beta: float) -> tuple[Array, Array]:
    """The numerator and the denominator of F-beta, for any beta from 0 to infinity."""
    of_precision = 1 / (1 + beta * beta)
    of_recall = beta * beta * of_precision if beta < 1 else 1 - of_precision
    return counts.tp, counts.tp + of_recall * counts.fn + of_precision * counts.fp


class F1(ClassRatio):
    """The harmonic mean of precision and recall.

    >>> f1 = ag.F1()
    >>> f1.update([1, 1, 0], [1, 0, 1])
    >>> f1.compute()
    0.5
    """

    _is_share = False

    def _ratio(self, counts: Counts) -> tuple[Array, Array]:
        return f_ratio(counts, 1)


class FBeta(ClassRatio):
    """Like F1, with recall counting `beta` times as much as precision.

    >>> f2 = ag.FBeta(beta=2)
    >>> f2.update([1, 1, 0], [1, 0, 0])
    >>> round(f2.compute(), 4)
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


class Jaccard(ClassRatio):
    """Of the rows that are positive or called so, the share that are both: intersection over union.

    >>> overlap = ag.Jaccard()
    >>> overlap.update([1, 1, 0, 0], [1, 0, 0, 0])
    >>> overlap.compute()
    0.5
    """

    def _ratio(self, counts: Counts) -> tuple[Array, Array]:
        return counts.tp, counts.tp + counts.fp + counts.fn


class Support(ClassRatio):
    """The weight of each class's rows; with `average="binary"`, of the positive ones.

    >>> support = ag.Support()
    >>> support.update(["a", "a", "b"], ["a", "c", "b"])
    >>> support.compute()
    {'a': 2.0, 'b': 1.0, 'c': 0.0}
    """

    _: KW_ONLY
    average: str | None = None
    zero_division: float | None = field(default=0, init=False)

    _samples = (("labels", {}), ("multilabel", {"threshold": 0.5}))
    _is_share = False

    def _check_options(self) -> None:
        require_choice("average", self.average, (None, "binary"))
        super()._check_options()

    def _ratio(self, counts: Counts) -> tuple[Array, Array]:
        return counts.tp + counts.fn, np.ones(len(counts.tp))


class ConfusionMatrix(LabelMetric):
    """Weights by true class (rows) and predicted class (columns), in the order of `labels()`.

    Binary is `[[TN, FP], [FN, TP]]`, and multilabel is one of those for each label. `normalize` divides by
    the totals of the "true" classes, the "pred" classes, or "all".

    >>> confusion = ag.ConfusionMatrix()
    >>> confusion.update(["a", "a", "b"], ["a", "b", "b"])
    >>> confusion.labels(), confusion.compute().tolist()
    (['a', 'b'], [[1, 1], [0, 1]])
    """

    _: KW_ONLY
    normalize: str | None = None

    _samples = Accuracy._samples
    _takes_multilabel = True

    def _check_options(self) -> None:
        super()._check_options()
        require_choice("normalize", self.normalize, (None, "true", "pred", "all"))

    def _is_binary(self) -> bool:
        return self.pos_label is not None and not self.classes

    def labels(self) -> list[Any]:
        """The classes of the rows and columns. For a binary matrix, whether each is the positive one."""
        with self._reading() as result:
            labels: list[Any] = result.states.states[0].read()[0]
            return labels

    def _formula(self, table: LabelTable) -> list[Array]:
        _, (slot, true, predicted, weight, _) = table.read()
        edges = slot.searchsorted(np.arange(table.slots * (table.outputs or 1) + 1))
        matrices = []
        for pairs_of_slot in map(slice, edges, edges[1:]):
            cells = np.stack([true[pairs_of_slot], predicted[pairs_of_slot]])
            present = np.unique(cells) if table.classes is None else np.arange(len(table.classes))
            matrix = np.zeros((len(present), len(present)), np.float64 if table.weighted else np.int64)
            matrix[*present.searchsorted(cells)] = weight[pairs_of_slot]
            if self.normalize:
                axis = {"true": 1, "pred": 0, "all": None}[self.normalize]
                matrix = np.nan_to_num(matrix / matrix.sum(axis, keepdims=True))
            matrices.append(matrix)
        return list(np.reshape(matrices, (-1, table.outputs, 2, 2))) if table.outputs else matrices

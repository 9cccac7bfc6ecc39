"""Accuracy and its relatives, and the confusion matrix."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import KW_ONLY
from typing import Any, ClassVar, Literal

import numpy as np

from aggregators._util.arrays import Array
from aggregators._util.grouping import distinct
from aggregators._util.options import require_count
from aggregators.core.plan import Scope
from aggregators.metrics.base import Samples, WeightedMean
from aggregators.metrics.classes import BINARY, check_labels, class_list, class_positions
from aggregators.metrics.classification.counts import class_counts, two_by_two
from aggregators.metrics.classification.predictions import LabelMetric
from aggregators.metrics.means import MeanOrTotal, sums_without_nan, unit_interval
from aggregators.metrics.rowwise import pick, row_counts
from aggregators.metrics.score_columns import raw_scores
from aggregators.states.base import State
from aggregators.states.label_table import LabelTable
from aggregators.states.sums import Sums
from aggregators.stats.levels import Level

MAX_DENSE_CLASSES = 4096  # their matrix takes 128 MiB


def _all_right(true: Array, predicted: Array) -> Array:
    right: Array = true == predicted if true.ndim == 1 else row_counts(true != predicted) == 0
    return right


class Accuracy(MeanOrTotal, LabelMetric[float]):
    """The share of rows that are right; for multilabel rows, right in every label.

    Args:
        normalize: False gives the weighted sum in place of the mean.
        threshold: Scores above it are positive. Without it, a vector holds predicted labels.
        pos_label: The positive label, unless it is 1 or True.
        classes: Every label that may occur, in the order of the columns of scores.
        logits: Whether the scores are logits. Then `threshold` is a probability, by default 0.5.

    >>> ag.Accuracy().evaluate(["cat", "dog", "dog", "owl"], ["cat", "dog", "owl", "owl"])
    0.75
    """

    _samples = (*LabelMetric._samples, ("multilabel", {"threshold": 0.5}))
    _tasks = ("binary", "multiclass", "multilabel")
    _is_share = True

    def _values(self, on: Scope) -> int:
        true, predicted, *_ = self._predictions(on)
        return on.derive(_all_right, true, predicted)


class ZeroOneLoss(Accuracy):
    """The share of rows that are wrong: 1 - accuracy.

    Args:
        normalize: False gives the weighted sum in place of the mean.
        threshold: Scores above it are positive. Without it, a vector holds predicted labels.
        pos_label: The positive label, unless it is 1 or True.
        classes: Every label that may occur, in the order of the columns of scores.
        logits: Whether the scores are logits. Then `threshold` is a probability, by default 0.5.

    >>> ag.ZeroOneLoss(normalize=False).evaluate([0, 1, 2, 2], [0, 2, 1, 2])
    2.0
    """

    lower_is_better = True
    _samples = (("labels", {}), ("multilabel", {"threshold": 0.5, "normalize": False}))

    def _values(self, on: Scope) -> int:
        return on.derive(np.logical_not, super()._values(on))


def _share_wrong(true: Array, predicted: Array) -> Array:
    wrong: Array = true != predicted
    return wrong if wrong.ndim == 1 else row_counts(wrong) / wrong.shape[1]


class HammingLoss(WeightedMean, LabelMetric[float]):
    """The share of labels that are wrong; a multilabel row may be partly right.

    Args:
        threshold: Scores above it are positive. Without it, a vector holds predicted labels.
        pos_label: The positive label, unless it is 1 or True.
        classes: Every label that may occur, in the order of the columns of scores.
        logits: Whether the scores are logits. Then `threshold` is a probability, by default 0.5.

    >>> ag.HammingLoss().evaluate([[1, 0], [1, 1]], [[1, 0], [0, 1]])
    0.25
    """

    lower_is_better = True
    _samples = (("labels", {}), ("multilabel", {"threshold": 0.5}))
    _tasks = ("binary", "multiclass", "multilabel")
    _is_share = True

    def _values(self, on: Scope) -> int:
        true, predicted, *_ = self._predictions(on)
        return on.derive(_share_wrong, true, predicted)

    def _states(self, on: Scope) -> tuple[State, ...]:
        multilabel = self._predictions(on).outputs
        return (sums_without_nan(on, self._values(on)),) if multilabel else super()._states(on)

    def _interval(self, level: Level, sums: Sums) -> Any:
        # Wilson's interval is for values that are all 0 or 1, which a multilabel row's are not.
        return unit_interval(level, sums) if sums.width > 1 else super()._interval(level, sums)


class BalancedAccuracy(LabelMetric[float]):
    """The mean recall of the classes that occur as labels; `adjusted` rescales it so that chance is 0.

    Args:
        adjusted: Whether to rescale it so that chance is 0.
        threshold: Scores above it are positive. Without it, a vector holds predicted labels.
        pos_label: The positive label, unless it is 1 or True.
        classes: Every label that may occur, in the order of the columns of scores.
        logits: Whether the scores are logits. Then `threshold` is a probability, by default 0.5.

    >>> ag.BalancedAccuracy().evaluate([0, 0, 0, 1], [0, 0, 0, 0])
    0.5
    """

    adjusted: bool = False

    def _formula(self, table: LabelTable) -> Array:
        classes = class_counts(table)
        actual = classes.counts.tp + classes.counts.fn
        recall, chance = classes.mean(classes.counts.tp / actual), 1 / classes.total(actual > 0)
        return np.where(chance < 1, (recall - chance) / (1 - chance), np.nan) if self.adjusted else recall


def _in_top(scores: Array, truth: Array, k: int) -> Array:
    own = pick(scores, truth)[:, np.newaxis]
    ahead = (scores > own) | ((scores == own) & (np.arange(scores.shape[1]) < truth[:, np.newaxis]))
    hits: Array = row_counts(ahead) < k
    return hits


class TopKAccuracy(MeanOrTotal):
    """The share of rows whose class is among the `k` highest scores. The first class wins a tie.

    Args:
        k: How many of the highest scores count.
        normalize: False gives the weighted sum in place of the mean.
        classes: Every label that may occur, in the order of the columns of scores.
        logits: Whether the scores are logits. It changes nothing here.

    >>> ag.TopKAccuracy(k=2).evaluate([0, 2], [[0.3, 0.5, 0.2], [0.6, 0.3, 0.1]])
    0.5
    """

    k: int = 2
    _: KW_ONLY
    classes: Sequence[Any] | None = None
    logits: bool | None = None

    lower_is_better = False
    _tasks = ("multiclass",)
    _samples: ClassVar[Samples] = (("multiclass", {}),)
    _is_share = True

    def _check_options(self) -> None:
        super()._check_options()
        check_labels(self.classes)
        require_count("k", self.k, high=2**31 - 1)

    def _values(self, on: Scope) -> int:
        truth = class_positions(on, class_list(on, self.classes))
        return on.derive(_in_top, raw_scores(on), truth, k=self.k)


class ConfusionMatrix(LabelMetric[Any]):
    """Weights by true class (rows) and predicted class (columns), in the order of `labels()`.

    Binary is `[[TN, FP], [FN, TP]]`, and multilabel is one of those for each label.

    Args:
        normalize: Divides by the totals of the "true" classes, the "pred" classes, or "all".
        sparse: True gives (true, predicted, weights) for the cells that occur; None, above 4,096 classes.
        threshold: Scores above it are positive. Without it, a vector holds predicted labels.
        pos_label: The positive label, unless it is 1 or True.
        classes: Every label that may occur, in the order of the columns of scores.
        logits: Whether the scores are logits. Then `threshold` is a probability, by default 0.5.

    >>> confusion = ag.ConfusionMatrix()
    >>> confusion.update(["a", "a", "b"], ["a", "b", "b"])
    >>> confusion.labels(), confusion.compute().tolist()
    (['a', 'b'], [[1, 1], [0, 1]])
    """

    _: KW_ONLY
    normalize: Literal["true", "pred", "all"] | None = None
    sparse: bool | None = None

    lower_is_better = None
    _samples = Accuracy._samples
    _tasks = Accuracy._tasks

    def _is_binary(self) -> bool:
        return self.pos_label is not None and not self.classes

    def labels(self) -> list[Any]:
        """The classes of the rows and columns. For a binary matrix, whether each is the positive one."""
        with self._reading() as result:
            return list(result.states.states[0].read()[0])

    def _normalized(self, true: Array, predicted: Array, weight: Array) -> Array:
        groups = {"true": true, "pred": predicted, "all": np.zeros_like(true)}[str(self.normalize)]
        shares: Array = weight / np.bincount(groups, weight)[groups]
        return shares

    def _formula(self, table: LabelTable) -> list[Any]:
        if table.classes is BINARY and not (self.normalize or self.sparse):  # all slots at once
            tp, fp, fn, tn = two_by_two(table)
            counts = np.array([tn, fp, fn, tp], np.float64 if table.weighted else np.int64).T.copy()
            return list(counts.reshape((-1, table.outputs, 2, 2) if table.outputs else (-1, 2, 2)))
        labels, (slot, true, predicted, weight, _) = table.read()
        edges = slot.searchsorted(np.arange(table.slots * (table.outputs or 1) + 1)).tolist()
        weight, matrices = weight if table.weighted else weight.astype(np.int64), []
        for cells in map(slice, edges, edges[1:]):
            rows, columns, values = true[cells], predicted[cells], weight[cells]
            values = self._normalized(rows, columns, values) if self.normalize else values
            size, places = len(labels), np.array([rows, columns])
            if not table.classes:  # each matrix has only its own labels
                present, places = distinct(places.ravel(), size)
                size = len(present)
            if not table.outputs and (size > MAX_DENSE_CLASSES if self.sparse is None else self.sparse):
                order, names = np.lexsort((columns, rows)), np.array(labels)
                matrices.append((names[rows[order]], names[columns[order]], values[order]))
                continue
            matrix: Any = np.zeros((size, size), values.dtype)
            matrix[*places.reshape(2, -1)] = values
            matrices.append(matrix)
        return list(np.reshape(matrices, (-1, table.outputs, 2, 2))) if table.outputs else matrices

"""Metrics of predicted labels."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import KW_ONLY
from typing import Any, ClassVar, NamedTuple

import numpy as np

from aggregators.common import Array
from aggregators.inputs.kinds import INDICATOR, RANKED
from aggregators.inputs.labels import Binary, Class, Label
from aggregators.metrics import columns, intervals
from aggregators.metrics.base import Mean, Metric, Samples, pairs
from aggregators.metrics.counts import ClassCounts, Counts, class_counts, two_by_two
from aggregators.options import require_choice, require_number
from aggregators.plan import Scope
from aggregators.states.base import State
from aggregators.states.label_table import LabelTable
from aggregators.states.sums import Sums

__all__ = [
    "F1",
    "Accuracy",
    "BalancedAccuracy",
    "ConfusionMatrix",
    "FBeta",
    "NegativePrecision",
    "NegativeRecall",
    "Precision",
    "Recall",
]

BINARY = False, True


class Predictions(NamedTuple):
    """The columns of true and predicted labels, in the terms of `LabelTable`."""

    true: int
    predicted: int
    classes: columns.Classes | None = None
    outputs: int = 0


class LabelMetric(Metric):
    """A metric of predicted labels, of scores cut at `threshold`, or of a score for each of `classes`."""

    _: KW_ONLY
    threshold: float | None = None
    pos_label: Any = None
    classes: Sequence[Any] | None = None

    _samples: ClassVar[Samples] = (("binary", {"threshold": 0.5}), ("labels", {}), ("multiclass", {}))
    _takes_multilabel: ClassVar[bool] = False

    def _check_options(self) -> None:
        columns.check_labels(self.classes, self.pos_label)
        if self.threshold is not None:
            require_number("threshold", self.threshold)

    def _is_binary(self) -> bool:
        """Whether the formula singles out the positive class."""
        return False

    def _cut(self, on: Scope, matrix: bool = False) -> int:
        return on.derive(columns.exceeds, on.read("y_pred", RANKED, matrix=matrix), threshold=self.threshold)

    def _predictions(self, on: Scope) -> Predictions:
        if on.width("y_true") and not on.one_hot:
            return self._multilabel(on)
        if on.width("y_pred"):
            return self._best_of_classes(on)
        if self.threshold is not None:
            return Predictions(columns.positives(on, self.pos_label), self._cut(on), BINARY)
        if self._is_binary():
            kind, classes = Binary(self.pos_label), BINARY
            return Predictions(on.read("y_true", kind), on.read("y_pred", kind, memory_of="y_true"), classes)
        listed = tuple(self.classes) if self.classes else None
        either = Class(listed) if listed else Label()
        return Predictions(on.read("y_true", either), on.read("y_pred", either, memory_of="y_true"), listed)

    def _multilabel(self, on: Scope) -> Predictions:
        if not self._takes_multilabel:
            on.refuse("y_true", f"is a matrix, but {type(self).__name__} takes one label a row")
        if self._is_binary():
            on.refuse("y_true", "is a matrix, so choose an average= other than 'binary'")
        outputs, true = on.same_width(), on.read("y_true", INDICATOR, matrix=True)
        columns.class_list(on, self.classes)
        predicted = (
            on.read("y_pred", INDICATOR, matrix=True) if self.threshold is None else self._cut(on, True)
        )
        return Predictions(true, predicted, BINARY, outputs)

    def _best_of_classes(self, on: Scope) -> Predictions:
        if self.threshold is not None:
            on.refuse(
                "y_pred",
                "has a score per class, of which the highest wins; drop threshold=, or pass one score",
            )
        classes = columns.class_list(on, self.classes)
        true = columns.class_positions(on, classes)
        predicted = on.derive(columns.first_best, on.read("y_pred", RANKED, matrix=True))
        if not self._is_binary():
            return Predictions(true, predicted, classes)
        positive = 1 if self.pos_label is None else self.pos_label
        if len(classes) != 2 or positive not in classes:
            on.refuse("y_pred", "needs two classes, one of them pos_label=; for more, choose an average=")
        position = int(classes[1] == positive)
        return Predictions(
            on.derive(_is, true, value=position), on.derive(_is, predicted, value=position), BINARY
        )

    def _table(self, on: Scope) -> LabelTable:
        true, predicted, classes, outputs = self._predictions(on)
        return LabelTable(true, predicted, on.weights, classes, outputs)

    def _states(self, on: Scope) -> tuple[State, ...]:
        return (self._table(on),)


def _is(values: Array, value: int) -> Array:
    equal: Array = values == value
    return equal


def _all_right(true: Array, predicted: Array) -> Array:
    right: Array = true == predicted
    return right if right.ndim == 1 else np.asarray(right.all(axis=1))


class Accuracy(Mean, LabelMetric):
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


class BalancedAccuracy(LabelMetric):
    """The mean recall of the classes that occur as labels; `adjusted` rescales it so that chance is 0.

    >>> balanced = ag.BalancedAccuracy()
    >>> balanced.update([0, 0, 0, 1], [0, 0, 0, 0])
    >>> balanced.compute()
    0.5
    """

    adjusted: bool = False

    def _formula(self, table: LabelTable) -> Array:
        classes = class_counts(table)
        actual = classes.counts.tp + classes.counts.fn
        recall, chance = classes.mean(classes.counts.tp / actual), 1 / classes.total(actual > 0)
        return np.where(chance < 1, (recall - chance) / (1 - chance), np.nan) if self.adjusted else recall


class ClassRatio(LabelMetric):
    """A ratio of counts, for the positive class or averaged over classes as in scikit-learn."""

    _: KW_ONLY
    average: str | None = "binary"
    zero_division: float | None = None

    _samples: ClassVar[Samples] = (
        ("binary", {"threshold": 0.5}),
        ("labels", {"average": None}),
        ("multiclass", {"average": "weighted"}),
        ("multilabel", {"threshold": 0.5, "average": "samples"}),
        ("multilabel", {"threshold": 0.5, "average": "macro"}),
    )
    _takes_multilabel = True
    _is_share: ClassVar[bool] = True  # whether the numerator's rows are among the denominator's

    def _ratio(self, counts: Counts) -> tuple[Array, Array]:
        """The numerator and the denominator."""
        raise NotImplementedError

    def _check_options(self) -> None:
        super()._check_options()
        require_choice("average", self.average, ("binary", "micro", "macro", "weighted", "samples", None))
        if self.zero_division == self.zero_division:  # NaN is allowed too
            require_choice("zero_division", self.zero_division, (None, 0, 1, math.nan))

    def _is_binary(self) -> bool:
        return self.average == "binary"

    @property
    def _undefined(self) -> float:
        if self.zero_division is not None:
            return float(self.zero_division)
        return math.nan if self.average in ("binary", None) else 0.0

    def _divide(self, counts: Counts) -> Array:
        top, bottom = self._ratio(counts)
        return np.where(bottom > 0, top / bottom, self._undefined)

    def _of_rows(self, true: Array, predicted: Array) -> Array:
        """Each row's ratio (0 if it has none), and whether it has one."""
        tp, actual, called = (np.count_nonzero(each, axis=1) for each in (true & predicted, true, predicted))
        ratios = self._divide(Counts(tp, called - tp, actual - tp, true.shape[1] - actual - called + tp))
        return np.column_stack([np.nan_to_num(ratios), ratios == ratios])

    def _states(self, on: Scope) -> tuple[State, ...]:
        if self.average == "samples":
            on.matrix("y_true", "a column for each label, for average='samples'", len(self.classes or BINARY))
            true, predicted, *_ = self._multilabel(on)
            return (Sums(on.derive(self._of_rows, true, predicted), on.weights, width=2),)
        table = self._table(on)
        if self.average is None and table.classes is BINARY and not table.outputs:
            return table, LabelTable(
                on.read("y_true", Label()), None, on.weights
            )  # only to name the two classes
        return (table,)

    def _by_class(
        self, values: Array, classes: ClassCounts, table: LabelTable, names: LabelTable | None
    ) -> Any:
        if names:
            positive = 1 if self.pos_label is None else self.pos_label
            seen = names.read()[0]
            labels = [
                next((label for label in seen if label != positive), None if positive != 1 else 0),
                positive,
            ]
            return classes.by_class(values, labels, None)
        labels = list(self.classes or range(table.outputs)) if table.outputs else table.read()[0]
        return classes.by_class(values, labels, None if table.classes is None else self._undefined)

    def _formula(self, table: Any, names: LabelTable | None = None) -> Any:
        if self.average == "samples":
            return table.total[:, 0] / table.total[:, 1]
        if self.average == "binary":
            return self._divide(two_by_two(table))
        classes = class_counts(table)
        if self.average == "micro":
            counts = Counts(*map(classes.total, classes.counts))
            return np.where(sum(counts) > 0, self._divide(counts), np.nan)
        ratios = self._divide(classes.counts)
        if self.average is None:
            return self._by_class(ratios, classes, table, names)
        if self.average == "macro":
            return classes.mean(ratios)
        weighted = classes.mean(ratios, classes.counts.tp + classes.counts.fn)
        return np.where(np.isnan(weighted), classes.mean(ratios), weighted)

    def _interval(self, level: float, table: Any, names: LabelTable | None = None) -> Any:
        if not self._is_share or self.average not in ("binary", None):
            return super()._interval()
        classes = class_counts(table)
        counts = (
            two_by_two(table, f) if self.average else class_counts(table, f).counts
            for f in ("weight", "squares")
        )
        (hits, weight), (hit_squares, squares) = map(self._ratio, counts)
        ends = intervals.share(level, weight, hits, squares, hit_squares)
        return pairs(
            *(ends if self.average else (self._by_class(end, classes, table, names) for end in ends))
        )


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
    recall_share = 1 - 1 / (1 + beta * beta)
    return counts.tp, counts.tp + recall_share * counts.fn + (1 - recall_share) * counts.fp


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
        with self._tally.lock:
            labels: list[Any] = self._tally.flush().states[0].read()[0]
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

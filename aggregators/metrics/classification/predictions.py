"""How label metrics read predictions, and how ratios of counts are averaged over classes."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import KW_ONLY
from typing import Any, ClassVar, NamedTuple

import numpy as np

from aggregators._util.arrays import Array
from aggregators._util.options import require_choice, require_number
from aggregators.core.plan import Scope
from aggregators.inputs.column_types import INDICATOR, RANKED
from aggregators.inputs.domains import LabelLike
from aggregators.inputs.labels import Binary, Class, Label
from aggregators.metrics import columns
from aggregators.metrics.base import Metric, Samples, pairs
from aggregators.metrics.classes import BINARY, check_subset, positive_label, positive_rows, require_listed
from aggregators.metrics.classification.counts import ClassCounts, Counts, class_counts, two_by_two
from aggregators.metrics.means import row_counts, sums_without_nan, unit_interval
from aggregators.states.base import State
from aggregators.states.label_table import LabelTable
from aggregators.stats import intervals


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
            return Predictions(positive_rows(on, self.pos_label, self.classes), self._cut(on), BINARY)
        if self._is_binary():
            require_listed(on, self.classes, "y_true", "y_pred")
            kind = Binary(self.pos_label)
            return Predictions(on.read("y_true", kind), on.read("y_pred", kind, memory_of="y_true"), BINARY)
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
        if self.threshold is None:
            return Predictions(true, on.read("y_pred", INDICATOR, matrix=True), BINARY, outputs)
        return Predictions(true, self._cut(on, matrix=True), BINARY, outputs)

    def _best_of_classes(self, on: Scope) -> Predictions:
        if self.threshold is not None:
            on.refuse("y_pred", "has a score per class, and the best wins; drop threshold=, or pass one")
        classes = columns.class_list(on, self.classes)
        true = columns.class_positions(on, classes)
        predicted = on.derive(columns.first_best, on.read("y_pred", RANKED, matrix=True))
        if not self._is_binary():
            return Predictions(true, predicted, classes)
        positive = positive_label(self.pos_label)
        if len(classes) != 2 or positive not in classes:
            on.refuse("y_pred", "needs two classes, one of them pos_label=; for more, choose an average=")
        position = int(classes[1] == positive)
        true, predicted = (on.derive(_is, column, value=position) for column in (true, predicted))
        return Predictions(true, predicted, BINARY)

    def _table(self, on: Scope) -> LabelTable:
        true, predicted, classes, outputs = self._predictions(on)
        return LabelTable(true, predicted, on.weights, classes, outputs)

    def _states(self, on: Scope) -> tuple[State, ...]:
        return (self._table(on),)


def _is(values: Array, value: int) -> Array:
    equal: Array = values == value
    return equal


class ClassRatio(LabelMetric):
    """A ratio of counts, for the positive class or averaged over classes as in scikit-learn.

    With `labels`, only those classes are averaged or listed, whether or not they occur.
    """

    _: KW_ONLY
    average: str | None = "binary"
    zero_division: float | None = None
    labels: Sequence[Any] | None = None

    _samples: ClassVar[Samples] = (
        ("binary", {"threshold": 0.5}),
        ("labels", {"average": None}),
        ("multiclass", {"average": "weighted"}),
        ("multilabel", {"threshold": 0.5, "average": "samples"}),
        ("multilabel", {"threshold": 0.5, "average": "macro", "labels": [3, 1]}),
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
        if self.labels is not None:
            check_subset(self.labels)
            if self.average == "binary":
                raise ValueError("labels= chooses among classes; pass an average= other than 'binary'")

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
        if self.labels:
            kept = list(map(list(self.classes or range(true.shape[1])).index, self.labels))
            true, predicted = true[:, kept], predicted[:, kept]
        tp, actual, called = map(row_counts, (true & predicted, true, predicted))
        return self._divide(Counts(tp, called - tp, actual - tp, true.shape[1] - actual - called + tp))

    def _states(self, on: Scope) -> tuple[State, ...]:
        if self.average == "samples":
            on.matrix("y_true", "a column for each label, for average='samples'", len(self.classes or BINARY))
        if self.labels and on.width("y_pred"):
            known = columns.class_list(on, self.classes)
            if unknown := [label for label in self.labels if label not in known]:
                on.refuse("y_pred", f"has no column for {unknown[0]!r} of labels=; name them with classes=")
        elif self.labels and not on.width("y_true"):
            on.read("y_true", LabelLike(self.labels[0]))
        if self.average == "samples":
            true, predicted, *_ = self._multilabel(on)
            return (sums_without_nan(on, on.derive(self._of_rows, true, predicted)),)
        table = self._table(on)
        if (self.average is None or self.labels) and table.classes is BINARY and not table.outputs:
            return table, LabelTable(on.read("y_true", Label()), None, on.weights)  # to name the two classes
        return (table,)

    def _two_classes(self, seen: list[Any]) -> list[Any]:
        """The labels below and above the threshold. The first is None if nothing has named it yet."""
        positive = positive_label(self.pos_label)
        usual = [1 - positive] if positive in BINARY else []
        known = [*(self.classes or ()), *seen, *(self.labels or ()), *usual]
        negative = next((label for label in known if label != positive), None)
        return [negative, bool(positive) if usual and isinstance(negative, bool) else positive]

    def _class_counts(
        self, table: LabelTable, seen: LabelTable | None, field: str = "weight"
    ) -> tuple[list[Any], ClassCounts]:
        """The classes that count, and their counts."""
        if table.outputs:
            names = list(self.classes or range(table.outputs))
        else:
            names = self._two_classes(seen.read()[0]) if seen else table.read()[0]
        classes = class_counts(table, field)
        if self.labels:
            return list(self.labels), _chosen(classes, names, self.labels)
        return names, classes

    def _lists_absent(self, table: LabelTable, seen: LabelTable | None) -> bool:
        return bool(self.labels or (table.classes and not seen))

    def _formula(self, table: Any, seen: LabelTable | None = None) -> Any:
        if self.average == "samples":
            return table.mean[:, 0]
        if self.average == "binary":
            return self._divide(two_by_two(table))
        names, classes = self._class_counts(table, seen)
        if self.average == "micro":
            counts = Counts(*map(classes.total, classes.counts))
            return np.where(sum(counts) > 0, self._divide(counts), np.nan)
        ratios = self._divide(classes.counts)
        if self.average is None:
            absent = self._undefined if self._lists_absent(table, seen) else None
            return classes.by_class(ratios, names, absent)
        if self.average == "macro":
            return classes.mean(ratios)
        weighted = classes.mean(ratios, classes.counts.tp + classes.counts.fn)
        return np.where(np.isnan(weighted), classes.mean(ratios), weighted)

    def _wilson(self, level: float, counts: Counts, squared: Counts) -> tuple[Array, Array]:
        (hits, weight), (hit_squares, squares) = self._ratio(counts), self._ratio(squared)
        return intervals.share(level, weight, hits, squares, hit_squares)

    def _interval(self, level: float, table: Any, seen: LabelTable | None = None) -> Any:
        if self.average == "samples":
            return unit_interval(level, table)
        if not self._is_share or self.average not in ("binary", None):
            return super()._interval()
        if self.average == "binary":
            return pairs(*self._wilson(level, two_by_two(table), two_by_two(table, "squares")))
        names, classes = self._class_counts(table, seen)
        ends = self._wilson(level, classes.counts, self._class_counts(table, seen, "squares")[1].counts)
        absent = math.nan if self._lists_absent(table, seen) else None
        return pairs(*(classes.by_class(end, names, absent) for end in ends))


def _chosen(classes: ClassCounts, names: Sequence[Any], labels: Sequence[Any]) -> ClassCounts:
    """An entry for each of `labels` in each slot that has rows. An absent one has only true negatives."""
    places = {label: place for place, label in enumerate(labels)}
    place = np.array([places.get(name, -1) for name in names], np.intp)[classes.position]
    counts = np.zeros((4, classes.slots, len(labels)))
    counts[3, classes.slot] = np.sum(classes.counts, axis=0)[:, np.newaxis]
    counts[:, classes.slot[place >= 0], place[place >= 0]] = np.array(classes.counts)[:, place >= 0]
    slot, position = np.unique(classes.slot).repeat(len(labels)), np.arange(len(labels))
    position = np.resize(position, len(slot))
    return ClassCounts(classes.slots, slot, position, Counts(*counts[:, slot, position]))

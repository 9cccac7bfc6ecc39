"""How label metrics read predictions, and how ratios of counts are averaged over classes."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from aggregators.common import Array
from aggregators.inputs.kinds import INDICATOR, RANKED, Seen
from aggregators.inputs.labels import Binary, Class, Label
from aggregators.metrics import columns, intervals
from aggregators.metrics.base import Metric, Samples, pairs
from aggregators.metrics.counts import ClassCounts, Counts, class_counts, two_by_two
from aggregators.metrics.means import row_counts, sums_without_nan, unit_interval
from aggregators.options import require_choice, require_number
from aggregators.plan import Scope
from aggregators.states.base import State
from aggregators.states.label_table import LabelTable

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
            if self.classes and self.classes[1:] != (1 if self.pos_label is None else self.pos_label,):
                on.refuse(
                    "y_pred", "has one score a row, so classes= must be the negative label, then pos_label"
                )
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


@dataclass(frozen=True)
class _LabelLike(Label):
    """Labels of the same type as one in `labels=`, which would otherwise silently never match."""

    example: Any

    def conflict(self, seen: Seen) -> str | None:
        expected = "text" if isinstance(self.example, str) else "numbers"
        return f"labels= holds {expected}; use one type for both" if seen - {expected} else None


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
            if not isinstance(self.labels, tuple) or not all(isinstance(x, str | int) for x in self.labels):
                raise TypeError(
                    f"labels must be a list of integers, strings or booleans, not {self.labels!r}"
                )
            if not 0 < len(self.labels) == len(set(self.labels)):
                raise ValueError(f"labels must list one or more labels, each once, not {list(self.labels)}")
            if self.average == "binary":
                raise ValueError(
                    "labels= chooses among several classes; pass an average= other than 'binary'"
                )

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
            on.read("y_true", _LabelLike(self.labels[0]))
        if self.average == "samples":
            true, predicted, *_ = self._multilabel(on)
            return (sums_without_nan(on, on.derive(self._of_rows, true, predicted)),)
        table = self._table(on)
        if (self.average is None or self.labels) and table.classes is BINARY and not table.outputs:
            return table, LabelTable(on.read("y_true", Label()), None, on.weights)  # to name the two classes
        return (table,)

    def _class_counts(
        self, table: LabelTable, seen: LabelTable | None, field: str = "weight"
    ) -> tuple[list[Any], ClassCounts]:
        """The classes that count, and their counts."""
        names = list(self.classes or range(table.outputs)) if table.outputs else table.read()[0]
        if seen:
            positive = 1 if self.pos_label is None else self.pos_label
            others = (label for label in seen.read()[0] if label != positive)
            names = [next(others, None if positive != 1 else 0), positive]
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
            return classes.by_class(
                ratios, names, self._undefined if self._lists_absent(table, seen) else None
            )
        if self.average == "macro":
            return classes.mean(ratios)
        weighted = classes.mean(ratios, classes.counts.tp + classes.counts.fn)
        return np.where(np.isnan(weighted), classes.mean(ratios), weighted)

    def _interval(self, level: float, table: Any, seen: LabelTable | None = None) -> Any:
        if self.average == "samples":
            return unit_interval(level, table)
        if not self._is_share or self.average not in ("binary", None):
            return super()._interval()
        counts = (
            two_by_two(table, field) if self.average else self._class_counts(table, seen, field)[1].counts
            for field in ("weight", "squares")
        )
        (hits, weight), (hit_squares, squares) = map(self._ratio, counts)
        ends = intervals.share(level, weight, hits, squares, hit_squares)
        if self.average:
            return pairs(*ends)
        names, classes = self._class_counts(table, seen)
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

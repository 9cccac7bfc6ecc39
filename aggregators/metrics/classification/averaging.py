"""Ratios of counts, such as precision, and how they are averaged over classes."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import KW_ONLY
from typing import Any, ClassVar

import numpy as np

from aggregators._util.arrays import Array
from aggregators._util.options import require_choice
from aggregators.core.plan import Scope
from aggregators.inputs.domains import LabelLike
from aggregators.inputs.labels import Label
from aggregators.metrics.base import Samples, pairs
from aggregators.metrics.choices import FloatUnless, RatioAverage
from aggregators.metrics.classes import BINARY, class_list
from aggregators.metrics.classification.counts import ClassCounts, Counts, class_counts, two_by_two
from aggregators.metrics.classification.predictions import LabelMetric
from aggregators.metrics.means import sums_without_nan, unit_interval
from aggregators.metrics.rowwise import few_rows_at_a_time, row_counts
from aggregators.states.base import State
from aggregators.states.label_table import LabelTable
from aggregators.stats import estimates, intervals
from aggregators.stats.levels import Level


def _check_subset(labels: Any) -> None:
    """Refuse a `labels` that is not a list of distinct labels of one type."""
    if not isinstance(labels, tuple) or not all(isinstance(label, str | int) for label in labels):
        raise TypeError(f"labels must be a list of integers, strings or booleans, not {labels!r}")
    if not 0 < len(labels) == len(set(labels)):
        raise ValueError(f"labels must list one or more labels, each once, not {list(labels)}")
    if len({isinstance(label, str) for label in labels}) > 1:
        raise ValueError(f"labels must be all text or all numbers, not {list(labels)}")


class ClassRatio(FloatUnless[RatioAverage], LabelMetric[float]):
    """A ratio of counts, for the positive class or averaged over classes as in scikit-learn.

    With `labels`, only those classes are averaged or listed, whether or not they occur.
    """

    _: KW_ONLY
    average: RatioAverage = "binary"  # type: ignore[assignment]
    zero_division: float | None = None
    labels: Sequence[Any] | None = None

    _samples: ClassVar[Samples] = (
        ("binary", {"threshold": 0.5}),
        ("labels", {"average": None}),
        ("multiclass", {"average": "weighted"}),
        ("multilabel", {"threshold": 0.5, "average": "samples"}),
        ("multilabel", {"threshold": 0.5, "average": "macro", "labels": [3, 1]}),
    )
    _tasks = ("binary", "multiclass", "multilabel")
    _is_share: ClassVar[bool] = True  # whether the numerator's rows are among the denominator's

    def _ratio(self, counts: Counts) -> tuple[Array, Array]:
        """The numerator and the denominator."""
        raise NotImplementedError

    def _check_options(self) -> None:
        super()._check_options()
        if self.zero_division == self.zero_division:  # NaN is allowed too
            require_choice("zero_division", self.zero_division, (None, 0, 1, math.nan))
        if self.labels is not None:
            _check_subset(self.labels)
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
        ratios: Array = top / bottom  # where the bottom is 0, so is the top
        return ratios if math.isnan(self._undefined) else np.where(bottom > 0, ratios, self._undefined)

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
            known = class_list(on, self.classes)
            if unknown := [label for label in self.labels if label not in known]:
                on.refuse("y_pred", f"has no column for {unknown[0]!r} of labels=; name them with classes=")
        elif self.labels and not on.width("y_true"):
            on.read("y_true", LabelLike(self.labels[0]))
        if self.average == "samples":
            true, predicted, *_ = self._multilabel(on)
            ratios = on.derive(few_rows_at_a_time, true, predicted, of_rows=self._of_rows)
            return (sums_without_nan(on, ratios),)
        table = self._table(on)
        if (self.average is None or self.labels) and table.classes is BINARY and not table.outputs:
            return table, LabelTable(on.read("y_true", Label()), None, on.weights)  # to name the two classes
        return (table,)

    def _two_classes(self, seen: list[Any]) -> list[Any]:
        """The labels below and above the threshold. The first is None if nothing has named it yet."""
        positive = self._positive_label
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

    def _estimates(self, *states: Any, **_: Any) -> Any:
        if self.average == "samples":
            return estimates.of_mean(self._formula, *states)
        # A class that is absent by chance gets a stand-in value, which must not pass for a change.
        fills = (self.labels or self.zero_division in (0, 1)) and "zero_division" in self.options()
        filling = [self._but(zero_division=each)._formula for each in (0, 1) if fills]
        return estimates.of_table(self._formula, *states, filling=filling)

    def _wilson(self, level: Level, counts: Counts, squared: Counts) -> tuple[Array, Array]:
        (hits, weight), (hit_squares, squares) = self._ratio(counts), self._ratio(squared)
        return intervals.share(level, weight, hits, squares, hit_squares)

    def _interval(self, level: Level, table: Any, seen: LabelTable | None = None) -> Any:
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

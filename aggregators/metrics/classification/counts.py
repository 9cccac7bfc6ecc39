"""Views of a table of label pairs that formulas are written in."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from aggregators._util.arrays import Array
from aggregators._util.grouping import distinct, totals
from aggregators.states.label_table import LabelTable


class Counts(NamedTuple):
    """The weight of the true and false positives and negatives."""

    tp: Array
    fp: Array
    fn: Array
    tn: Array


class ClassCounts(NamedTuple):
    """An entry for each class that occurs in each of `slots` slots: that class against the rest."""

    slots: int
    slot: Array
    position: Array
    counts: Counts

    def total(self, values: Array) -> Array:
        """The sum of the entries' values in each slot."""
        return totals(self.slot, values, self.slots)

    def mean(self, values: Array, weights: Array | float = 1.0) -> Array:
        """The mean of the entries' values in each slot, leaving NaN out."""
        counted = ~np.isnan(values) * weights
        return self.total(np.where(counted > 0, values * counted, 0)) / self.total(counted)

    def by_class(self, values: Array, labels: Sequence[Any], absent: float | None) -> list[dict[Any, float]]:
        """A dict for each slot. Classes that do not occur have the value `absent`, or are left out."""
        results = [{} if absent is None else dict.fromkeys(labels, absent) for _ in range(self.slots)]
        entries = zip(self.slot.tolist(), self.position.tolist(), values.tolist(), strict=True)
        for slot, position, value in entries:
            results[slot][labels[position]] = value
        return results


def two_by_two(table: LabelTable, field: str = "weight") -> Counts:
    """The counts in each slot of a binary table, or each slot and output of a multilabel one."""
    return table.shared(_two_by_two, field)


def _two_by_two(table: LabelTable, field: str) -> Counts:
    pairs = table.read()[1]
    cells = pairs.slot * 4 + pairs.true * 2 + pairs.predicted
    sums = totals(cells, getattr(pairs, field), 4 * table.slots * (table.outputs or 1))
    tn, fp, fn, tp = sums.reshape(-1, 4).T
    return Counts(tp, fp, fn, tn)


def class_counts(table: LabelTable, field: str = "weight") -> ClassCounts:
    """The counts of each class. `field="squares"` gives the sums of squared weights instead."""
    return table.shared(_class_counts, field)


def _class_counts(table: LabelTable, field: str) -> ClassCounts:
    if table.outputs:
        counts = two_by_two(table, field)
        cells = np.flatnonzero(sum(two_by_two(table)))
        slot, position = np.divmod(cells, table.outputs)
        return ClassCounts(table.slots, slot, position, Counts(*(each[cells] for each in counts)))
    labels, pairs = table.read()
    weight, width = getattr(pairs, field), max(1, len(labels))
    keys = np.concatenate([pairs.slot * width + pairs.true, pairs.slot * width + pairs.predicted])
    cells, entries = distinct(keys, table.slots * width)
    (as_true, as_predicted), wrong = entries.reshape(2, -1), weight * (pairs.true != pairs.predicted)
    tp, fn = totals(as_true, weight - wrong, len(cells)), totals(as_true, wrong, len(cells))
    fp, (slot, position) = totals(as_predicted, wrong, len(cells)), np.divmod(cells, width)
    everything = totals(pairs.slot, weight, table.slots)[slot]
    tn = everything - (tp + fp + fn)
    return ClassCounts(table.slots, slot, position, Counts(tp, fp, fn, tn * (tn > 1e-14 * everything)))


class Margin(NamedTuple):
    """The labels on one side of a table: the slot and weight of each, and which of them each pair has."""

    slots: int
    slot: Array
    weight: Array
    of_pair: Array

    def total(self, values: Array | None) -> Array:
        """The sum over each slot's labels; with None, how many there are."""
        return totals(self.slot, values, self.slots)


def margin(table: LabelTable, side: str) -> Margin:
    """The totals of the "true" or the "predicted" labels."""
    return table.shared(_margin, side)


def _margin(table: LabelTable, side: str) -> Margin:
    labels, pairs = table.read()
    width = max(1, len(labels))
    cells, of_pair = distinct(pairs.slot * width + getattr(pairs, side), table.slots * width)
    return Margin(table.slots, cells // width, totals(of_pair, pairs.weight, len(cells)), of_pair)


def entropy(table: LabelTable, side: str) -> Array:
    """Of the "true" or the "predicted" labels, in nats; NaN where there are no rows."""
    return table.shared(_entropy, side)


def _entropy(table: LabelTable, side: str) -> Array:
    labels = margin(table, side)
    everything = labels.total(labels.weight)
    return labels.total(labels.weight * np.log(everything[labels.slot] / labels.weight)) / everything

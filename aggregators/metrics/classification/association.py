"""How much predicted labels say about the true ones, beyond chance."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, Literal

import numpy as np

from aggregators._util.arrays import Array
from aggregators._util.grouping import spans, totals
from aggregators.core.plan import Scope
from aggregators.inputs.column_types import ColumnType, refuse_first
from aggregators.metrics.base import Samples
from aggregators.metrics.classes import Classes
from aggregators.metrics.classification.counts import ClassCounts, Counts, class_counts, two_by_two
from aggregators.metrics.classification.predictions import LabelMetric
from aggregators.states.label_table import LabelTable


def _class_shares(table: LabelTable) -> ClassCounts:
    """Counts as shares of their slot's weight, since products of extreme weights overflow."""
    classes = class_counts(table)
    return classes._replace(counts=Counts(*(classes.counts / np.sum(classes.counts, axis=0))))


class MCC(LabelMetric[float]):
    """Matthews' correlation between true and predicted labels. NaN if either never varies.

    Args:
        threshold: Scores above it are positive. Without it, a vector holds predicted labels.
        pos_label: The positive label, unless it is 1 or True.
        classes: Every label that may occur, in the order of the columns of scores.
        logits: Whether the scores are logits. Then `threshold` is a probability, by default 0.5.

    >>> round(ag.MCC().evaluate([1, 1, 0, 0], [1, 0, 0, 0]), 4)
    0.5774
    """

    def _formula(self, table: LabelTable) -> Array:
        classes = _class_shares(table)
        tp, fp, fn, tn = classes.counts
        true, predicted = classes.total((tp + fn) * (fp + tn)), classes.total((tp + fp) * (fn + tn))
        spread = np.where(true == predicted, true, np.sqrt(true) * np.sqrt(predicted))  # so that 1 is exact
        return np.where(spread > 0, classes.total(tp * tn - fp * fn) / spread, np.nan).clip(-1, 1)


@dataclass(frozen=True)
class Ordinal(ColumnType):
    """Labels that have an order of their own, which text has not."""

    def read(self, values: Array) -> Array:
        if isinstance(values.item(0), str):  # `Label` refuses a mix of text and numbers
            problem = "is text, but weights= needs the classes' order; list them in order with classes="
            refuse_first(np.ones(len(values), bool), values, problem)
        return values


class CohenKappa(LabelMetric[float]):
    """1 - the disagreement over that of independent raters.

    The classes' order is that of `classes`, of an ordered Categorical, or of the numbers that occur.

    Args:
        weights: How a disagreement grows with the distance between classes: "linear" or "quadratic".
        alphabetical: Whether `weights` may take text labels in alphabetical order.
        threshold: Scores above it are positive. Without it, a vector holds predicted labels.
        pos_label: The positive label, unless it is 1 or True.
        classes: Every label that may occur, in the order of the columns of scores.
        logits: Whether the scores are logits. Then `threshold` is a probability, by default 0.5.

    >>> ag.CohenKappa().evaluate([1, 1, 0, 0], [1, 0, 0, 0])
    0.5
    """

    _: KW_ONLY
    weights: Literal["linear", "quadratic"] | None = None
    alphabetical: bool = False

    _samples: ClassVar[Samples] = (
        ("binary", {"threshold": 0.5}),
        ("labels", {"weights": "linear", "classes": ["bee", "ant", "doe", "cow"]}),
        ("multiclass", {"weights": "quadratic"}),
    )

    def _listed(self, on: Scope) -> Classes | None:
        if self.classes or self.weights is None:
            return super()._listed(on)
        categories = on.categories()
        if not categories and not self.alphabetical:
            on.check("y_true", Ordinal())
        return categories or None

    def _meaning(self) -> dict[str, Any]:
        return super()._meaning() | {"alphabetical": None}  # it only admits labels

    def _formula(self, table: LabelTable) -> Array:
        classes = _class_shares(table)
        tp, _, fn, tn = classes.counts
        if self.weights is None:
            seen, by_chance = classes.total(fn), classes.total((tp + fn) * (fn + tn))
        else:
            seen, by_chance = _distances(table, classes, 1 if self.weights == "linear" else 2)
        return np.where(classes.total(np.ones(len(tp))) > 1, 1 - seen / by_chance, np.nan)


def _distances(table: LabelTable, classes: ClassCounts, power: int) -> tuple[Array, Array]:
    """The mean distance (or its square) between a row's two labels, and between those of any two rows."""
    (labels, pairs), place = table.read(), spans(np.bincount(classes.slot))[1]
    rank = place if table.classes is None else classes.position
    cells = classes.slot * len(labels) + classes.position
    true, predicted = (rank[cells.searchsorted(pairs.slot * len(labels) + side)] for side in pairs[1:3])
    seen = totals(pairs.slot, pairs.weight * np.abs(true - predicted) ** power, table.slots)
    seen /= totals(pairs.slot, pairs.weight, table.slots)

    tp, fp, fn, _ = classes.counts
    if power == 2:
        offset = rank - classes.total((tp + fn) * rank)[classes.slot]
        return seen, classes.total((2 * tp + fn + fp) * offset * offset)
    # A gap between neighbouring classes counts whenever the two labels lie on either side of it.
    true, predicted = (_sums_before(tp + side, place) for side in (fn, fp))
    return seen, classes.total((rank - np.roll(rank, 1)) * (true + predicted - 2 * true * predicted))


def _sums_before(values: Array, place: Array) -> Array:
    """The sum of the earlier values of each one's slot, in which `place` counts from 0.

    The reach doubles at each pass. One `cumsum` would let other slots' rounding into the result.
    """
    sums, reach = np.where(place > 0, np.roll(values, 1), 0), 1
    while len(later := np.flatnonzero(place >= reach)):
        sums[later] += sums[later - reach]
        reach *= 2
    return sums


class PositiveLikelihoodRatio(LabelMetric[float]):
    """The true positive rate over the false positive rate. NaN without a false positive.

    Args:
        threshold: Scores above it are positive. Without it, a vector holds predicted labels.
        pos_label: The positive label, unless it is 1 or True.
        classes: Every label that may occur, in the order of the columns of scores.
        logits: Whether the scores are logits. Then `threshold` is a probability, by default 0.5.

    >>> ag.PositiveLikelihoodRatio().evaluate([1, 1, 0, 0], [1, 1, 1, 0])
    2.0
    """

    _tasks = ("binary",)
    _samples: ClassVar[Samples] = (("binary", {"threshold": 0.5}),)

    def _is_binary(self) -> bool:
        return True

    def _formula(self, table: LabelTable) -> Array:
        tp, fp, fn, tn = two_by_two(table)
        return np.where(fp > 0, tp / (tp + fn) / (fp / (fp + tn)), np.nan)


class NegativeLikelihoodRatio(PositiveLikelihoodRatio):
    """The false negative rate over the true negative rate. NaN without a true negative.

    Args:
        threshold: Scores above it are positive. Without it, a vector holds predicted labels.
        pos_label: The positive label, unless it is 1 or True.
        classes: Every label that may occur, in the order of the columns of scores.
        logits: Whether the scores are logits. Then `threshold` is a probability, by default 0.5.

    >>> ag.NegativeLikelihoodRatio().evaluate([1, 1, 0, 0], [1, 0, 0, 0])
    0.5
    """

    lower_is_better = True

    def _formula(self, table: LabelTable) -> Array:
        tp, fp, fn, tn = two_by_two(table)
        return np.where(tn > 0, fn / (tp + fn) / (tn / (fp + tn)), np.nan)

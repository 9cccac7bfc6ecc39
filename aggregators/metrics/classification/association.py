"""How much predicted labels say about the true ones, beyond chance."""

from __future__ import annotations

from dataclasses import KW_ONLY
from typing import ClassVar

import numpy as np

from aggregators._util.arrays import Array
from aggregators._util.grouping import totals
from aggregators._util.options import require_choice
from aggregators.metrics.base import Samples
from aggregators.metrics.classification.counts import ClassCounts, Counts, class_counts, two_by_two
from aggregators.metrics.classification.predictions import LabelMetric
from aggregators.metrics.scores import scans
from aggregators.states.label_table import LabelTable
from aggregators.states.ranking.tie_groups import places


def _class_shares(table: LabelTable) -> ClassCounts:
    """Counts as shares of their slot's weight, since products of extreme weights overflow."""
    classes = class_counts(table)
    return classes._replace(counts=Counts(*(classes.counts / np.sum(classes.counts, axis=0))))


class MCC(LabelMetric):
    """Matthews' correlation between true and predicted labels. NaN if either never varies.

    >>> correlation = ag.MCC()
    >>> correlation.update([1, 1, 0, 0], [1, 0, 0, 0])
    >>> round(correlation.compute(), 4)
    0.5774
    """

    def _formula(self, table: LabelTable) -> Array:
        classes = _class_shares(table)
        tp, fp, fn, tn = classes.counts
        true, predicted = classes.total((tp + fn) * (fp + tn)), classes.total((tp + fp) * (fn + tn))
        spread = np.where(true == predicted, true, np.sqrt(true) * np.sqrt(predicted))  # so that 1 is exact
        return np.where(spread > 0, classes.total(tp * tn - fp * fn) / spread, np.nan).clip(-1, 1)


class CohenKappa(LabelMetric):
    """1 - the disagreement over that of independent raters. `weights` is None, "linear" or "quadratic".

    Weights go by the distance in `classes`, or else among the sorted labels that occur.

    >>> kappa = ag.CohenKappa()
    >>> kappa.update([1, 1, 0, 0], [1, 0, 0, 0])
    >>> kappa.compute()
    0.5
    """

    _: KW_ONLY
    weights: str | None = None

    _samples: ClassVar[Samples] = (
        ("binary", {"threshold": 0.5}),
        ("labels", {"weights": "linear"}),
        ("multiclass", {"weights": "quadratic"}),
    )

    def _check_options(self) -> None:
        super()._check_options()
        require_choice("weights", self.weights, (None, "linear", "quadratic"))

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
    (labels, pairs), place = table.read(), places(classes.slot)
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
    true, predicted = (scans.before(scans.running(np.add, tp + side, place), place, 0) for side in (fn, fp))
    return seen, classes.total((rank - np.roll(rank, 1)) * (true + predicted - 2 * true * predicted))


class PositiveLikelihoodRatio(LabelMetric):
    """The true positive rate over the false positive rate. NaN without a false positive.

    >>> ratio = ag.PositiveLikelihoodRatio()
    >>> ratio.update([1, 1, 0, 0], [1, 1, 1, 0])
    >>> ratio.compute()
    2.0
    """

    _samples: ClassVar[Samples] = (("binary", {"threshold": 0.5}),)

    def _is_binary(self) -> bool:
        return True

    def _formula(self, table: LabelTable) -> Array:
        tp, fp, fn, tn = two_by_two(table)
        return np.where(fp > 0, tp / (tp + fn) / (fp / (fp + tn)), np.nan)


class NegativeLikelihoodRatio(PositiveLikelihoodRatio):
    """The false negative rate over the true negative rate. NaN without a true negative.

    >>> ratio = ag.NegativeLikelihoodRatio()
    >>> ratio.update([1, 1, 0, 0], [1, 0, 0, 0])
    >>> ratio.compute()
    0.5
    """

    def _formula(self, table: LabelTable) -> Array:
        tp, fp, fn, tn = two_by_two(table)
        return np.where(tn > 0, fn / (tp + fn) / (tn / (fp + tn)), np.nan)

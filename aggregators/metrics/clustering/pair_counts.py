"""Clustering scores that count pairs of rows or correct for chance, so that weights must be whole."""

from __future__ import annotations

from typing import Any, ClassVar

import numpy as np

from aggregators._util.arrays import Array
from aggregators._util.grouping import totals
from aggregators.core.aggregator import Value
from aggregators.core.plan import Scope
from aggregators.inputs.domains import REPEATS
from aggregators.metrics.base import Samples
from aggregators.metrics.classification.counts import Counts, Margin, entropy, margin
from aggregators.metrics.clustering.information import (
    NORMALIZATIONS,
    Agreement,
    Normalization,
    mutual_information,
)
from aggregators.states.base import State
from aggregators.states.label_table import LabelTable

_MOST_ROWS_IN_INTEGERS = 3e9  # their pairs fit 63 bits


def _ordered_pairs(table: LabelTable, dtype: Any = np.float64) -> Counts:
    """Pairs of rows by whether they share a label ("true") and a cluster ("predicted")."""
    pairs, labels, found = table.read()[1], margin(table, "true"), margin(table, "predicted")
    sizes = pairs.weight, labels.weight[labels.of_pair], found.weight[found.of_pair]
    both, label, cluster, rows = (n.astype(dtype) for n in (*sizes, labels.total(labels.weight)[pairs.slot]))
    counts = np.zeros((4, table.slots), dtype)
    partners = both - 1, cluster - both, label - both, rows - label - cluster + both
    for count, others in zip(counts, partners, strict=True):
        np.add.at(count, pairs.slot, both * others)
    return Counts(*counts)


class PairCounting(Agreement[Value]):
    """A formula in the counts of pairs. A weight is a number of repeats."""

    _samples: ClassVar[Samples] = (("labels", {}),)

    def _score(self, pairs: Counts) -> Array:
        raise NotImplementedError

    def _states(self, on: Scope) -> tuple[State, ...]:
        on.read("sample_weight", REPEATS, optional=True)
        return super()._states(on)

    def _formula(self, table: LabelTable) -> Array:
        has_rows = totals(table.read()[1].slot, None, table.slots) > 0
        return np.where(has_rows, self._score(_ordered_pairs(table)), np.nan)


class RandIndex(PairCounting[float]):
    """The share of pairs of rows that labels and clusters both keep together, or both keep apart.

    >>> ag.RandIndex().evaluate([0, 0, 1, 1], [0, 0, 0, 1])
    0.5
    """

    _bootstrap = "valid"

    def _score(self, pairs: Counts) -> Array:
        tp, fp, fn, tn = pairs
        return np.where(fp + fn > 0, (tp + tn) / (tp + fp + fn + tn), 1)


class AdjustedRandIndex(PairCounting[float]):
    """The Rand index, rescaled so that chance is 0.

    >>> ag.AdjustedRandIndex().evaluate([0, 0, 1, 1], [0, 1, 0, 1])
    -0.5
    """

    def _score(self, pairs: Counts) -> Array:
        tp, fp, fn, tn = pairs
        most = (tp + fn) * (fn + tn) + (tp + fp) * (fp + tn)
        return np.where(fp + fn > 0, 2 * (tp * tn - fn * fp) / most, 1)


class FowlkesMallows(PairCounting[float]):
    """The geometric mean of precision and recall, over pairs of rows put in one cluster.

    >>> round(ag.FowlkesMallows().evaluate([0, 0, 1, 1], [0, 0, 1, 2]), 4)
    0.7071
    """

    def _score(self, pairs: Counts) -> Array:
        tp, fp, fn, _ = pairs
        return np.where(tp > 0, tp / np.sqrt((tp + fp) * (tp + fn)), 0)


class PairConfusionMatrix(PairCounting[Array]):
    """Ordered pairs of rows, by whether they share a label (rows) and a cluster (columns).

    >>> ag.PairConfusionMatrix().evaluate([0, 0, 1, 1], [0, 0, 1, 2]).tolist()
    [[8, 0], [2, 2]]
    """

    lower_is_better = None

    def _formula(self, table: LabelTable) -> Array:
        fits = table.read()[1].weight.sum() < _MOST_ROWS_IN_INTEGERS
        tp, fp, fn, tn = _ordered_pairs(table, np.int64 if fits else np.float64)
        return np.column_stack([tn, fp, fn, tp]).reshape(-1, 2, 2)


def _sizes(side: Margin) -> list[Array]:
    """For each slot, the weights of its labels or clusters."""
    return np.split(side.weight, side.slot.searchsorted(np.arange(side.slots)))[1:]


def _expected_information(labels: Array, clusters: Array) -> float:
    """The mean mutual information of labels and clusters of these sizes, if rows were dealt at random.

    A cell's count is hypergeometric. Only counts within ten standard deviations and a margin are visited,
    and their chances follow from the ratio of each to the next, so that no huge factorial is rounded.
    """
    rows, expected = labels.sum(), np.float64(0)
    sizes, repeats = np.unique(clusters, return_counts=True)
    cluster = sizes[:, np.newaxis]
    for label, times in zip(*np.unique(labels, return_counts=True), strict=True):
        mean = label * cluster / rows
        reach = 10 * np.sqrt(mean.max() * (1 - label / rows)) + 40
        least = np.maximum(np.floor(mean - reach), np.maximum(label + cluster - rows, 0))
        count = least + np.arange(min(2 * reach + 2, label + 1, sizes[-1] + 1))
        ratios = (label - count) * (cluster - count) / ((count + 1) * (rows - label - cluster + count + 1))
        logs = np.zeros(count.shape)
        np.log(np.maximum(ratios[:, :-1], 0)).cumsum(axis=1, out=logs[:, 1:])
        chances = np.exp(logs - logs.max(axis=1, keepdims=True))
        information = np.average(count * np.log(np.maximum(count, 1) / mean), axis=1, weights=chances)
        expected += times * (repeats * information).sum()
    return float(expected / rows)


class AMI(PairCounting[float]):
    """Adjusted mutual information: like NMI, but 0 for chance. `normalization` combines the two entropies.

    Args:
        normalization: The mean of the entropies: "arithmetic", "geometric", "min", "max", or "labels" alone.

    >>> round(ag.AMI().evaluate([0, 0, 1, 1], [0, 1, 0, 1]), 4)
    -0.5
    """

    normalization: Normalization = "arithmetic"

    def _formula(self, table: LabelTable) -> Array:
        labels, found = margin(table, "true"), margin(table, "predicted")
        chance = np.array(list(map(_expected_information, _sizes(labels), _sizes(found))))
        room = (
            NORMALIZATIONS[self.normalization](entropy(table, "true"), entropy(table, "predicted")) - chance
        )
        scores = np.where(room > 1e-12, (mutual_information(table) - chance) / room, np.nan)
        fewer = np.minimum(labels.total(None), found.total(None))
        identical = totals(table.read()[1].slot, None, table.slots) == fewer
        return np.select([fewer == 0, identical, fewer == 1], [np.nan, 1, 0], scores)

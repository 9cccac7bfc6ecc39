"""Metrics of clusterings."""

from __future__ import annotations

from collections.abc import Callable
from typing import ClassVar

import numpy as np

from aggregators.common import Array
from aggregators.inputs.kinds import FINITE
from aggregators.inputs.labels import Label
from aggregators.metrics import columns
from aggregators.metrics.base import Mean, Metric, Samples
from aggregators.metrics.counts import Margin, margin
from aggregators.options import require_choice
from aggregators.plan import Scope
from aggregators.states.base import State
from aggregators.states.grouping import totals
from aggregators.states.label_table import LabelTable

__all__ = ["NMI", "AvgMinScore"]

NORMALIZATIONS: dict[str, Callable[[Array, Array], Array]] = {
    "arithmetic": lambda labels, clusters: (labels + clusters) / 2,
    "geometric": lambda labels, clusters: np.sqrt(labels * clusters),
    "min": np.minimum,
    "max": np.maximum,
    "labels": lambda labels, clusters: labels,
}


def clusters(on: Scope) -> int:
    """The column of each row's cluster: its id, or the nearest of a matrix of distances."""
    if on.width("y_pred"):
        return on.derive(columns.first_best, on.read("y_pred", FINITE, matrix=True), lowest=True)
    return on.read("y_pred", Label())


def mutual_information(table: LabelTable, labels: Margin, found: Margin) -> Array:
    """In nats, for each slot."""
    pairs, everything = table.read()[1], labels.total(labels.weight)
    lift = (
        pairs.weight / labels.weight[labels.of_pair] * (everything[pairs.slot] / found.weight[found.of_pair])
    )
    information = totals(pairs.slot, pairs.weight * np.log(lift), table.slots) / everything
    return np.where(
        (information < 1e-15) | (labels.total(None) == 1) | (found.total(None) == 1), 0, information
    )


class Agreement(Metric):
    """A metric of how clusters agree with labels, whatever either is called."""

    _samples: ClassVar[Samples] = (("labels", {}), ("cluster", {}))

    def _states(self, on: Scope) -> tuple[State, ...]:
        labels = on.read("y_true", Label(), optional=on.labels_optional)
        return (LabelTable(labels, clusters(on), on.weights),)


class NMI(Agreement):
    """Mutual information over a mean of the two entropies, or with `normalization="labels"` over the labels'.

    >>> nmi = ag.NMI()
    >>> nmi.update(["a", "a", "b", "b"], [7, 7, 3, 3])
    >>> nmi.compute()
    1.0
    """

    normalization: str = "arithmetic"

    def _check_options(self) -> None:
        require_choice("normalization", self.normalization, NORMALIZATIONS)

    def _formula(self, table: LabelTable) -> Array:
        labels, found = margin(table, "true"), margin(table, "predicted")
        information = mutual_information(table, labels, found)
        scale = NORMALIZATIONS[self.normalization](labels.entropy(), found.entropy())
        shares = np.where(information == 0, 0, np.minimum(information / scale, 1))
        return np.where((labels.total(None) == 1) & (found.total(None) == 1), 1.0, shares)


class AvgMinScore(Mean):
    """The mean distance to the nearest centroid, from a distance to each. It needs no labels.

    >>> nearest = ag.AvgMinScore()
    >>> nearest.update(y_pred=[[1.0, 4.0], [5.0, 2.0]])
    >>> nearest.compute()
    1.5
    """

    _samples: ClassVar[Samples] = (("cluster", {}),)

    def _values(self, on: Scope) -> int:
        distances = on.read("y_pred", FINITE, matrix=True)
        # With one centroid the matrix has a single column, which is read as a vector.
        return on.derive(columns.pick, distances, clusters(on)) if on.width("y_pred") else distances

"""How much clusters and labels say about each other; and the distance to the nearest centroid."""

from __future__ import annotations

from collections.abc import Callable
from typing import ClassVar, Literal

import numpy as np

from aggregators._util.arrays import Array
from aggregators._util.grouping import totals
from aggregators._util.options import require_number
from aggregators.core.aggregator import Value
from aggregators.core.plan import Scope
from aggregators.inputs.column_types import FINITE, LARGEST
from aggregators.inputs.labels import Label
from aggregators.metrics.base import Bootstrapping, Metric, Samples, WeightedMean
from aggregators.metrics.classification.counts import entropy, margin
from aggregators.metrics.rowwise import first_best, pick
from aggregators.states.base import State
from aggregators.states.label_table import LabelTable

Normalization = Literal["arithmetic", "geometric", "min", "max", "labels"]
NORMALIZATIONS: dict[Normalization, Callable[[Array, Array], Array]] = {
    "arithmetic": lambda labels, clusters: (labels + clusters) / 2,
    "geometric": lambda labels, clusters: np.sqrt(labels * clusters),
    "min": np.minimum,
    "max": np.maximum,
    "labels": lambda labels, clusters: labels,
}


def clusters(on: Scope) -> int:
    """The column of each row's cluster: its id, or the nearest of a matrix of distances."""
    if on.width("y_pred"):
        return on.derive(first_best, on.read("y_pred", FINITE, matrix=True), lowest=True)
    return on.read("y_pred", Label())


def mutual_information(table: LabelTable) -> Array:
    """In nats, for each slot."""
    labels, found = margin(table, "true"), margin(table, "predicted")
    pairs, everything = table.read()[1], labels.total(labels.weight)
    share_of_label = pairs.weight / labels.weight[labels.of_pair]
    lift = share_of_label * (everything[pairs.slot] / found.weight[found.of_pair])
    information = totals(pairs.slot, pairs.weight * np.log(lift), table.slots) / everything
    undivided = (labels.total(None) == 1) | (found.total(None) == 1)
    return np.where(undivided | (information < 1e-15), 0, information)


class Agreement(Metric[Value]):
    """A metric of how clusters agree with labels, whatever either is called."""

    lower_is_better: ClassVar[bool | None] = False
    _tasks = ("cluster",)
    _needs_scores = False
    _bootstrap: ClassVar[Bootstrapping] = "biased"
    _samples: ClassVar[Samples] = (("labels", {}), ("cluster", {}))

    def _states(self, on: Scope) -> tuple[State, ...]:
        labels = on.read("y_true", Label(), optional=on.labels_optional)
        return (LabelTable(labels, clusters(on), on.weights),)


class NMI(Agreement[float]):
    """Mutual information over a mean of the two entropies, or with `normalization="labels"` over the labels'.

    Args:
        normalization: The mean of the entropies: "arithmetic", "geometric", "min", "max", or "labels" alone.

    >>> ag.NMI().evaluate(["a", "a", "b", "b"], [7, 7, 3, 3])
    1.0
    """

    normalization: Normalization = "arithmetic"

    def _formula(self, table: LabelTable) -> Array:
        labels, found = margin(table, "true"), margin(table, "predicted")
        information = mutual_information(table)
        scale = NORMALIZATIONS[self.normalization](entropy(table, "true"), entropy(table, "predicted"))
        shares = np.where(information == 0, 0, np.minimum(information / scale, 1))
        return np.where((labels.total(None) == 1) & (found.total(None) == 1), 1.0, shares)


class MutualInformation(Agreement[float]):
    """How much a row's cluster says about its label, in nats.

    >>> round(ag.MutualInformation().evaluate(["a", "a", "b", "b"], [7, 7, 3, 3]), 4)
    0.6931
    """

    def _formula(self, table: LabelTable) -> Array:
        return mutual_information(table)


def _entropy_shares(table: LabelTable) -> list[Array]:
    """Mutual information over the labels' entropy, and over the clusters'; 1 where there is no entropy."""
    information = mutual_information(table)
    return [
        np.where(margin(table, side).total(None) == 1, 1, np.minimum(information / entropy(table, side), 1))
        for side in ("true", "predicted")
    ]


class Homogeneity(Agreement[float]):
    """How nearly each cluster holds a single label, from 0 to 1.

    >>> ag.Homogeneity().evaluate([0, 0, 1, 1], [0, 1, 2, 3])
    1.0
    """

    def _formula(self, table: LabelTable) -> Array:
        return _entropy_shares(table)[0]


class Completeness(Agreement[float]):
    """How nearly each label lies in a single cluster, from 0 to 1.

    >>> ag.Completeness().evaluate([0, 0, 1, 1], [0, 1, 2, 3])
    0.5
    """

    def _formula(self, table: LabelTable) -> Array:
        return _entropy_shares(table)[1]


class VMeasure(Agreement[float]):
    """The harmonic mean of homogeneity and completeness, with the latter counting `beta` times as much.

    Args:
        beta: How many times as much completeness counts as homogeneity.

    >>> round(ag.VMeasure().evaluate([0, 0, 1, 1], [0, 1, 2, 3]), 4)
    0.6667
    """

    beta: float = 1.0

    def _check_options(self) -> None:
        require_number("beta", self.beta, 0, LARGEST)

    def _formula(self, table: LabelTable) -> Array:
        homogeneity, completeness = _entropy_shares(table)
        both = homogeneity * completeness
        return np.where(both == 0, 0, (1 + self.beta) * both / (self.beta * homogeneity + completeness))


class AvgMinScore(WeightedMean):
    """The mean distance to the nearest centroid, from a distance to each. It needs no labels.

    >>> ag.AvgMinScore().evaluate(y_pred=[[1.0, 4.0], [5.0, 2.0]])
    1.5
    """

    lower_is_better = True
    _tasks = ("cluster",)
    _samples: ClassVar[Samples] = (("cluster", {}),)

    def _values(self, on: Scope) -> int:
        on.matrix("y_pred", "a row of distances, one to each centroid")
        return on.derive(pick, on.read("y_pred", FINITE, matrix=True), clusters(on))

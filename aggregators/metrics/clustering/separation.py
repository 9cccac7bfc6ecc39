"""How tight and far apart clusters are. `y_true` holds the rows' features, and `y_pred` their clusters."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from aggregators._util.arrays import Array, row_sums
from aggregators._util.grouping import totals
from aggregators.core.plan import Scope
from aggregators.inputs.column_types import FINITE, Whole
from aggregators.inputs.labels import Label
from aggregators.metrics.base import Metric, Samples
from aggregators.states.base import State
from aggregators.states.keys.keyed import Keyed
from aggregators.states.moments import Moments
from aggregators.states.sums import Sums


class CalinskiHarabasz(Metric[float]):
    """The variance between clusters over that within them. NaN unless there are 2 to `rows - 1` clusters.

    >>> ag.CalinskiHarabasz().evaluate([[0, 0], [0, 2], [6, 0], [6, 2]], ["a", "a", "b", "b"])
    18.0
    """

    lower_is_better = False
    _bootstrap = "invalid"
    _samples: ClassVar[Samples] = (("features", {}),)

    def _states(self, on: Scope) -> tuple[State, ...]:
        features = Moments(on.read("y_true", FINITE, matrix=True), on.weights, on.width("y_true") or 1)
        return (Keyed((on.read("y_pred", Label()),), (features,)),)

    def _formula(self, clusters: Keyed) -> Array:
        features, slots = clusters.inner.states[0], clusters.slots
        kept = np.flatnonzero(features.weight[:, 0])
        slot, weight, means = clusters.index.decode()[0][kept], features.weight[kept, 0], features.mean[kept]
        rows, count = totals(slot, weight, slots), totals(slot, None, slots)
        centres = np.zeros((slots, features.width))
        np.add.at(centres, slot, means * (weight / rows[slot])[:, np.newaxis])
        between = totals(slot, weight * row_sums((means - centres[slot]) ** 2), slots)
        within = totals(slot, row_sums(features.scatter[kept]), slots)
        defined = (count > 1) & (rows > count) & (within > 0)
        return np.where(defined, between / within * (rows - count) / (count - 1), np.nan)


class DaviesBouldin(Metric[float]):
    """For each cluster, the worst ratio of its and another's radius to the distance between them, averaged.

    A radius is the mean distance to the cluster's row of `centroids`, whose number `y_pred` holds.

    Args:
        centroids: A row of features for each cluster.

    >>> ag.DaviesBouldin(centroids=[[0, 1], [8, 1]]).evaluate([[0, 0], [0, 2], [8, 0], [8, 2]], [0, 0, 1, 1])
    0.25
    """

    centroids: Sequence[Sequence[float]]

    lower_is_better = True
    _samples: ClassVar[Samples] = (("features", {"centroids": [[0, 0], [0, 3], [3, 0], [3, 3]]}),)

    def _check_options(self) -> None:
        cells = np.array(self.centroids, object)
        if cells.ndim != 2 or len(cells) < 2 or not cells.size:
            raise ValueError("centroids must be a matrix with a row for each of two or more clusters")
        try:
            self._centroids = FINITE.read(cells)
        except ValueError as error:
            raise ValueError(f"centroids, {error}") from None

    def _distances(self, features: Array, clusters: Array) -> Array:
        gaps = self._centroids.take(clusters, axis=0)
        gaps -= features.reshape(gaps.shape)
        distances: Array = np.sqrt(np.einsum("ij,ij->i", gaps, gaps))
        return distances

    def _states(self, on: Scope) -> tuple[State, ...]:
        count, width = self._centroids.shape
        if (on.width("y_true") or 1) != width:
            on.refuse("y_true", f"needs {width} features a row, as the centroids have")
        clusters = on.read("y_pred", Whole(count - 1, f"is not a row of centroids, from 0 to {count - 1}"))
        distances = on.derive(self._distances, on.read("y_true", FINITE, matrix=True), clusters)
        return (Sums(distances, on.weights, count, by=clusters),)

    def _formula(self, distances: Sums) -> Array:
        radii, worst = distances.mean, np.zeros(distances.mean.shape)
        for cluster, centroid in enumerate(self._centroids):
            apart = np.sqrt(row_sums((self._centroids - centroid) ** 2))
            apart[apart == 0] = math.inf  # as in scikit-learn, equal centroids are not compared
            worst[:, cluster] = np.fmax.reduce((radii + radii[:, [cluster]]) / apart, axis=1)
        count = np.count_nonzero(distances.weight, axis=1)
        return np.where(count > 1, np.nansum(worst, axis=1) / count, np.nan)

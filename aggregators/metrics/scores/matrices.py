"""Formulas for a matrix of scores that is not taken a column at a time: by row, and by pair of classes."""

from __future__ import annotations

import itertools
import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from aggregators._util.arrays import Array
from aggregators.metrics.base import Formulas
from aggregators.metrics.means import unit_interval
from aggregators.metrics.scores import bounds
from aggregators.states.scores.by_class import ordered_share
from aggregators.states.scores.runs import Run
from aggregators.states.scores.values import Values
from aggregators.states.sums import Sums
from aggregators.stats import estimates
from aggregators.stats.levels import Level


class ByRow(Formulas):
    """For `average="samples"`: the mean of a value for each row's own labels."""

    def _estimates(self, sums: Sums) -> list[Any]:
        return estimates.of_mean(self._formula, sums)

    def _formula(self, sums: Sums) -> Array:
        return sums.mean[:, 0]

    def _interval(self, level: Level, sums: Sums) -> list[Any]:
        return unit_interval(level, sums)


@dataclass
class OneVsOne(Formulas):
    """For `multi_class="ovo"`: the mean AUC of one class against another."""

    metric: Formulas
    weighted: bool

    def __repr__(self) -> str:
        return repr(self.metric)  # as error messages name it

    def _means(self, negatives: list[Run], positives: list[Run], width: int) -> list[float]:
        """For each slot. Runs go by slot, true class and column."""
        means = []
        for start in range(0, len(positives), width * width):
            own = [positives[start + a * width + a] for a in range(width)]
            totals = {a: run.total for a, run in enumerate(own) if run.size}
            class_pairs = list(itertools.permutations(totals, 2))
            values = [ordered_share(negatives[start + b * width + a], own[a]) for a, b in class_pairs]
            weights = [totals[a] + totals[b] for a, b in class_pairs] if self.weighted else None
            means.append(float(np.average(values, weights=weights)) if class_pairs else math.nan)
        return means

    def _formula(self, scores: Values) -> list[float]:
        runs = [store.run() for store in scores.read()]
        return self._means(runs, runs, scores.width)

    def _bounds(self, scores: Values) -> list[Any]:
        envelopes = [store.envelope() for store in scores.read()]
        low, high = ([ends[side] for ends in envelopes] for side in (0, 1))
        least, most = self._means(high, low, scores.width), self._means(low, high, scores.width)
        return list(map(bounds.around, self._formula(scores), least, most))

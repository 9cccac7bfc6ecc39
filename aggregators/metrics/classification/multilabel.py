"""How well each row's scores rank its own labels. A tie counts against a true label."""

from __future__ import annotations

from dataclasses import KW_ONLY
from typing import ClassVar

import numpy as np

from aggregators._util.arrays import Array
from aggregators.core.plan import Scope
from aggregators.inputs.column_types import INDICATOR
from aggregators.metrics.base import Samples, WeightedMean
from aggregators.metrics.rowwise import few_rows_at_a_time, row_counts
from aggregators.metrics.score_columns import raw_scores
from aggregators.metrics.scores.steps import RowSteps, row_average_precision


class LabelRanking(WeightedMean):
    """The mean of a value for each row of a matrix of labels and one of scores."""

    _: KW_ONLY
    logits: bool | None = None

    lower_is_better = True
    _tasks = ("multilabel",)
    _samples: ClassVar[Samples] = (("multilabel", {}),)
    _highest: ClassVar[float] = 1

    def _of_rows(self, true: Array, scores: Array) -> Array:
        raise NotImplementedError

    def _values(self, on: Scope) -> int:
        on.matrix("y_true", "a column for each label")
        on.matrix("y_pred", "a score for each label")
        on.same_width()
        true, scores = on.read("y_true", INDICATOR, matrix=True), raw_scores(on)
        return on.derive(few_rows_at_a_time, true, scores, of_rows=self._of_rows)

    def _finish(self, means: Array) -> Array:
        return means[:, 0].clip(0, self._highest)


class CoverageError(LabelRanking):
    """How many of a row's best-scored labels must be taken to have all its true ones.

    Args:
        logits: Whether the scores are logits. It changes nothing here.

    >>> ag.CoverageError().evaluate([[1, 0, 0], [0, 0, 1]], [[0.9, 0.5, 0.1], [0.9, 0.5, 0.1]])
    2.0
    """

    _highest = np.inf

    def _of_rows(self, true: Array, scores: Array) -> Array:
        # With NaN for the other labels, a row that has no true one needs none.
        lowest = np.fmin.reduce(np.ascontiguousarray(np.where(true, scores, np.nan).T))
        return row_counts(scores >= lowest[:, np.newaxis])


class LabelRankingAveragePrecision(LabelRanking):
    """For each true label, the share of true ones among those scored at least as high. 1 if there is none.

    Args:
        logits: Whether the scores are logits. It changes nothing here.

    >>> precision = ag.LabelRankingAveragePrecision()
    >>> precision.update([[1, 0, 0], [0, 1, 0]], [[0.9, 0.5, 0.1], [0.9, 0.5, 0.1]])
    >>> precision.compute()
    0.75
    """

    lower_is_better = False

    def _of_rows(self, true: Array, scores: Array) -> Array:
        return np.nan_to_num(row_average_precision(true, scores), nan=1)


class LabelRankingLoss(LabelRanking):
    """The share of a row's pairs of a true and a false label that are out of order. 0 if there is none.

    Args:
        logits: Whether the scores are logits. It changes nothing here.

    >>> ag.LabelRankingLoss().evaluate([[1, 0, 0], [0, 1, 0]], [[0.9, 0.5, 0.1], [0.9, 0.5, 0.1]])
    0.25
    """

    def _of_rows(self, true: Array, scores: Array) -> Array:
        at = RowSteps.of(true, scores)
        return np.nan_to_num(at.mean(at.fp) / at.negatives)

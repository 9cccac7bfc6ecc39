"""Curves: what happens as a threshold sweeps over the distinct scores."""

from __future__ import annotations

from dataclasses import KW_ONLY
from typing import Any, ClassVar, Literal

import numpy as np

from aggregators._util.arrays import Array
from aggregators.core.questions import VALUE
from aggregators.core.results import Result
from aggregators.metrics.base import Samples
from aggregators.metrics.classification.labels import Accuracy
from aggregators.metrics.classification.predictions import LabelMetric
from aggregators.metrics.scores.base import OneVsRest
from aggregators.metrics.scores.cuts import Cuts, cuts
from aggregators.states.base import Moves, Transaction
from aggregators.states.scores.by_class import ClassScores
from aggregators.states.state_set import StateSet

_CUTS_AT_ONCE = 1 << 14
_HOW_TO_READ = "threshold", "pos_label", "classes", "logits", "columns"


class Curve(OneVsRest[Any]):
    """A tuple of arrays; for a matrix of scores, a dict of them by class, or one with `average="micro"`."""

    _: KW_ONLY
    average: Literal["micro"] | None = None

    lower_is_better = None
    _tasks = ()
    _samples: ClassVar[Samples] = (("binary", {}), ("multiclass", {}))

    def _needs_positive(self) -> bool:
        return False  # a dict says whose curves they are

    def _cuts(self, scores: ClassScores) -> Cuts:
        found = cuts(*scores.runs())
        return found._replace(thresholds=self._as_thresholds(found.thresholds))


class ThinnedCurve(Curve):
    """A curve that may leave out points that do not change its shape."""

    _: KW_ONLY
    drop_intermediate: bool = False

    def _thinned(self, found: Cuts) -> Cuts:
        """If asked, without the cuts that have the same true positives as both their neighbours."""
        if not self.drop_intermediate or len(found.tp) < 3:
            return found
        kept = np.flatnonzero(np.r_[True, found.tp[2:] != found.tp[:-2], True])
        return Cuts(*(column[kept] for column in found))


class ROCCurve(ThinnedCurve):
    """False positive rates, true positive rates and thresholds, as from scikit-learn's `roc_curve`.

    Args:
        average: For several classes: None for a dict of curves, or "micro" for one of all cells.
        drop_intermediate: Whether to leave out points that do not change the curve's shape.
        pos_label: The positive label, unless it is 1 or True.
        classes: Every label that may occur, in the order of the columns of scores.
        logits: True for logits, with thresholds as probabilities; False for columns of raw scores.
        both_classes: Whether two columns count as two classes, not as the positive one alone.
        buffer: How values are kept: `Exact()`, the default, or a `Sketch` or `Reservoir`.

    >>> ag.ROCCurve().evaluate([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8])[1].tolist()
    [0.0, 0.5, 0.5, 1.0, 1.0]
    """

    _: KW_ONLY
    drop_intermediate: bool = True

    def _value(self, scores: ClassScores) -> tuple[Array, Array, Array]:
        thresholds, tp, fp = self._cuts(scores)
        if self.drop_intermediate and len(tp) > 2:
            # A bend smaller than rounding must not count, or the points would depend on how rows were split.
            bends = (np.abs(np.diff(tp, 2)) > 1e-14 * tp[2:]) | (np.abs(np.diff(fp, 2)) > 1e-14 * fp[2:])
            kept = np.flatnonzero(np.r_[True, bends, True])
            thresholds, tp, fp = thresholds[kept], tp[kept], fp[kept]
        fp, tp = np.r_[0, fp], np.r_[0, tp]
        return fp / fp[-1], tp / tp[-1], np.r_[np.inf, thresholds]


class PRCurve(ThinnedCurve):
    """Precisions, recalls and thresholds, as from scikit-learn's `precision_recall_curve`.

    Args:
        average: For several classes: None for a dict of curves, or "micro" for one of all cells.
        drop_intermediate: Whether to leave out points that do not change the curve's shape.
        pos_label: The positive label, unless it is 1 or True.
        classes: Every label that may occur, in the order of the columns of scores.
        logits: True for logits, with thresholds as probabilities; False for columns of raw scores.
        both_classes: Whether two columns count as two classes, not as the positive one alone.
        buffer: How values are kept: `Exact()`, the default, or a `Sketch` or `Reservoir`.

    >>> ag.PRCurve().evaluate([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8])[1].tolist()
    [1.0, 1.0, 0.5, 0.5, 0.0]
    """

    def _value(self, scores: ClassScores) -> tuple[Array, Array, Array]:
        thresholds, tp, fp = (column[::-1] for column in self._thinned(self._cuts(scores)))
        recall = tp / tp[0] if len(tp) and tp[0] else np.ones(len(tp))
        return np.r_[tp / (tp + fp), 1], np.r_[recall, 0], thresholds.copy()


class DETCurve(ThinnedCurve):
    """False positive rates, false negative rates and thresholds, as from scikit-learn's `det_curve`.

    Args:
        average: For several classes: None for a dict of curves, or "micro" for one of all cells.
        drop_intermediate: Whether to leave out points that do not change the curve's shape.
        pos_label: The positive label, unless it is 1 or True.
        classes: Every label that may occur, in the order of the columns of scores.
        logits: True for logits, with thresholds as probabilities; False for columns of raw scores.
        both_classes: Whether two columns count as two classes, not as the positive one alone.
        buffer: How values are kept: `Exact()`, the default, or a `Sketch` or `Reservoir`.

    >>> ag.DETCurve().evaluate([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8])[1].tolist()
    [0.0, 0.5, 0.5]
    """

    def _value(self, scores: ClassScores) -> tuple[Array, Array, Array]:
        thresholds, tp, fp = self._cuts(scores)
        thresholds, tp, fp = self._thinned(Cuts(np.r_[np.inf, thresholds], np.r_[0, tp], np.r_[0, fp]))
        # Beyond the last cut without a false positive, or the first without a miss, errors only grow.
        useful = np.arange(tp.searchsorted(tp[-1]), fp.searchsorted(0, "right") - 2, -1)
        return fp[useful] / fp[-1], (tp[-1] - tp[useful]) / tp[-1], thresholds[useful]


def _confusions(found: Cuts) -> tuple[Array, Array, Array, Array, Array]:
    thresholds, tp, fp = found
    return fp[-1:] - fp, fp, tp[-1:] - tp, tp, thresholds


class ConfusionAtThresholds(Curve):
    """True negatives, false positives, false negatives and true positives at each score, and those scores.

    Args:
        average: For several classes: None for a dict of curves, or "micro" for one of all cells.
        pos_label: The positive label, unless it is 1 or True.
        classes: Every label that may occur, in the order of the columns of scores.
        logits: True for logits, with thresholds as probabilities; False for columns of raw scores.
        both_classes: Whether two columns count as two classes, not as the positive one alone.
        buffer: How values are kept: `Exact()`, the default, or a `Sketch` or `Reservoir`.

    >>> ag.ConfusionAtThresholds().evaluate([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8])[3].tolist()
    [1.0, 1.0, 2.0, 2.0]
    """

    def _value(self, scores: ClassScores) -> tuple[Array, ...]:
        return _confusions(self._cuts(scores))


class MetricAtThresholds(Curve):
    """A label `metric` (by default, accuracy) with the rows from each score up positive; and those scores.

    Args:
        metric: A metric of predicted labels, such as `F1()`. By default, `Accuracy()`.
        average: For several classes: None for a dict of curves, or "micro" for one of all cells.
        pos_label: The positive label, unless it is 1 or True.
        classes: Every label that may occur, in the order of the columns of scores.
        logits: True for logits, with thresholds as probabilities; False for columns of raw scores.
        both_classes: Whether two columns count as two classes, not as the positive one alone.
        buffer: How values are kept: `Exact()`, the default, or a `Sketch` or `Reservoir`.

    >>> ag.MetricAtThresholds(ag.Recall()).evaluate([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8])[0].tolist()
    [0.5, 0.5, 1.0, 1.0]
    """

    metric: LabelMetric[Any] | None = None

    _samples: ClassVar[Samples] = (("binary", {}),)

    def _check_options(self) -> None:
        super()._check_options()
        metric = Accuracy() if self.metric is None else self.metric
        if not isinstance(metric, LabelMetric) or not isinstance(metric.fresh().compute(), float):
            raise TypeError(f"metric must be a label metric of one number, such as F1(), not {metric!r}")
        if any(metric.options()[name] is not None for name in _HOW_TO_READ):
            raise ValueError(f"{metric!r} will see only 0 and 1; pass pos_label= and columns= here instead")
        self.metric = metric.fresh()
        self._outcomes()  # a metric that cannot take 0 and 1 refuses now, not at a later read

    def _outcomes(self) -> list[Result]:
        """The metric's states after one true negative, false positive, false negative or true positive."""
        assert self.metric is not None
        outcomes = []
        for true, predicted in (0, 0), (0, 1), (1, 0), (1, 1):
            metric = self.metric.fresh()
            metric.update([true], [predicted])
            with metric._reading() as result:
                outcomes.append(result)  # it stays valid, since nobody else has this metric
        return outcomes

    def _value(self, scores: ClassScores) -> tuple[Array, Array]:
        *counts, thresholds = _confusions(self._cuts(scores))
        values, outcomes = np.zeros(len(thresholds)), self._outcomes()
        for start in range(0, len(values), _CUTS_AT_ONCE):
            part = slice(start, start + _CUTS_AT_ONCE)
            values[part] = _of_counts(outcomes, [count[part] for count in counts])
        return values, thresholds


def _of_counts(outcomes: list[Result], counts: list[Array]) -> list[float]:
    """Each cut gets a slot, into which each outcome is merged with its count for a weight."""
    slots, states = np.arange(len(counts[0])), StateSet(outcomes[0].states.states)
    with Transaction() as transaction:
        for outcome, count in zip(outcomes, counts, strict=True):
            states.merge(outcome.states, Moves(np.zeros_like(slots), slots, count), len(slots), transaction)
    values: list[float] = outcomes[0].node.answers(states, VALUE)
    return values

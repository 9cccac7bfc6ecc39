"""Standard errors of metrics of two classes' scores."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from aggregators._util import signals
from aggregators.states.scores import runs
from aggregators.states.scores.by_class import ClassScores, Scores, ordered_share
from aggregators.states.scores.runs import CumulativeWeights, Run, running_total
from aggregators.stats.estimates import of_itself
from aggregators.stats.intervals import placement_scatter
from aggregators.stats.numbering import Numbering

_REPLICATES = 40
_ALLOWANCE = 1.2  # an error from so few replicates may be too small; this is Student's t over the normal's


def auc(scores: ClassScores) -> float:
    """DeLong's standard error of AUC."""
    (negatives, positives), value = scores.runs(), scores.shared(ordered_share)
    of_negatives = math.sqrt(placement_scatter(negatives, positives, value)) / negatives.total
    of_positives = math.sqrt(placement_scatter(positives, negatives, 1 - value)) / positives.total
    return math.hypot(of_negatives, of_positives)


def average_precision(scores: ClassScores) -> float:
    """By the delta method. It also serves the trapezoid area, which differs by far less than this."""
    return scores.shared(_precision_error)


def _precision_error(negatives: Run, positives: Run) -> float:
    positives = runs.collapse(positives)
    shares = positives.each_weight() / positives.total
    true = running_total(positives.each_weight()[::-1])[:0:-1]
    called = true + CumulativeWeights(negatives).above(positives.scores)[1]
    precision = true / called
    # A row changes the precision at each positive that is not above it.
    rise, fall = (running_total(shares * part / called) for part in (1 - precision, precision))
    of_positives = (precision - shares @ precision) / positives.total + rise[1:]
    of_negatives = fall.take(positives.scores.searchsorted(negatives.scores, "right"))
    return math.sqrt(positives.sum_by_squares(of_positives**2) + negatives.sum_by_squares(of_negatives**2))


def resampled(value: Callable[[ClassScores], float], scores: ClassScores) -> float:
    """For any metric, by resampling the scores. NaN for one that changes with the mere number of rows."""
    both, random = scores.runs(), np.random.default_rng(0)
    doubled = value(ClassScores.of_sorted(*(run.scaled(2) for run in both)))
    if not math.isclose(doubled, value(scores), rel_tol=1e-9):
        return math.nan

    def drawn(run: Run) -> Run:
        typical = run.each_square() / run.each_weight()  # an entry may stand for many rows
        weights = random.poisson(run.each_weight() / typical) * typical
        return Run(run.scores, weights).take(np.flatnonzero(weights)) if weights.any() else run

    replicates = [value(ClassScores.of_sorted(*map(drawn, both))) for _ in range(_REPLICATES)]
    # The bias of a maximum over thresholds differs between samples of different sizes.
    return _ALLOWANCE * float(np.std(replicates, ddof=1) + abs(np.mean(replicates) - value(scores)) / 2)


def estimates(
    formula: Callable[[Scores], Any],
    combine: Callable[[list[Any], Scores], Any],
    error: Callable[[ClassScores], float],
    state: Scores,
) -> list[Any]:
    """See `stats.estimates`. An average over classes gets their average error, the most that it can be."""
    numbering, errors, per_draw = Numbering(formula(state)), [], []
    for scores in state.read():
        signals.deliver()
        both = scores.runs()
        defined = all(run.draws for run in both)
        errors.append(error(scores) if defined else math.nan)
        per_draw.append(sum(1 / run.draws for run in both) if defined else math.nan)
    combined, share = (numbering.flat(combine(each, state)) for each in (errors, per_draw))
    return of_itself(numbering, combined * combined, 1 / share, is_share=True)

"""Confidence intervals for any metric, by resampling."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from aggregators.compose.bootstrap.resampled import Resampled
from aggregators.compose.bootstrap.resampling import Resampling
from aggregators.compose.bootstrap.spread import Spread
from aggregators.core.aggregator import Aggregator, Value
from aggregators.core.nodes import Node
from aggregators.core.questions import ESTIMATES, VALUE, Interval, NoClosedForm, Question
from aggregators.states.base import Moves
from aggregators.stats import replicates
from aggregators.stats.estimates import FAR, Estimate, of_itself
from aggregators.stats.levels import student_quantile
from aggregators.stats.numbering import one_end


class Bootstrap(Resampling[Value]):
    """`agg` with an `interval()` from a streaming Poisson bootstrap. `compute()` is the plain value.

    Args:
        agg: The metric, collection or report.
        replicates: How many resamples are made, from 2 to 10,000.
        seed: Makes the interval repeat, given the same batches.
        unit: A column of ids, such as users, whose rows are resampled together. By default each row is
            resampled alone, and each query of a ranking whole.

    >>> f1 = ag.Bootstrap(ag.F1(), seed=0)
    >>> f1.update([1, 1, 0, 0] * 100, [1, 0, 1, 0] * 100)
    >>> low, high = f1.interval(0.95)
    >>> f1.compute(), 0.4 < low < 0.47, 0.53 < high < 0.6
    (0.5, True, True)
    """

    agg: Aggregator[Value]
    replicates: int = 200
    seed: int | None = None

    def _conclude(self, models: Sequence[Node], state: Resampled, question: Question) -> list[Any]:
        if question is ESTIMATES:
            return self._estimates(models, state)
        if not isinstance(question, Interval):
            return self._results(models, state.whole, question)
        spread = Spread(self._results, models, state)
        return spread.numbering.shaped(*spread.ends(question))

    def _estimates(self, models: Sequence[Node], state: Resampled) -> list[Any]:
        """The metric's own, if it has any and rows are independent. Otherwise the replicates have a say."""
        own = None
        with suppress(NoClosedForm):
            own = self._results(models, state.whole, ESTIMATES)
        if own and self.unit is None:
            return own
        spread = Spread(self._results, models, state)
        numbering = spread.numbering
        error, freedom = replicates.standard_error(spread.replicates, spread.draws, np.abs(spread.values))
        bias = np.where(np.isnan(spread.bias), np.abs(spread.values), spread.bias)  # it may be all noise
        error = error * student_quantile(FAR, freedom) / FAR + bias / 2  # in full from the 95% level on
        if own:
            fields = ([one_end(each, at) for each in own] for at in range(len(Estimate._fields)))
            plain = Estimate(*map(numbering.flat, fields))
            variance = np.maximum(plain.variance, np.square(error / plain.slope))
            return numbering.shaped(
                *plain._replace(variance=variance, draws=np.fmin(plain.draws, spread.draws))
            )
        # A total, say, differs between two sets of rows by their sizes alone.
        slots = np.arange(state.slots)
        doubled = state.whole.moved(Moves(slots, slots, np.full(state.slots, 2.0)), state.slots)
        again = numbering.flat(self._results(models, doubled, VALUE))
        comparable = np.isclose(again, spread.values, rtol=1e-6)
        return of_itself(
            numbering,
            np.where(comparable, error * error, np.nan),
            np.fmin(spread.draws, spread.declared_events),
        )

"""Confidence intervals for any metric, by resampling."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from aggregators.compose.bootstrap.resampled import Resampled
from aggregators.compose.bootstrap.resampling import Numbering, Path, Resampling
from aggregators.core.nodes import Node
from aggregators.core.questions import VALUE, Interval, Question


class Bootstrap(Resampling):
    """`agg` with an `interval()` from a streaming Poisson bootstrap. `compute()` is the plain value.

    Rows are resampled one by one; rankings by whole queries; and with `unit`, by that column's values,
    such as users.

    >>> f1 = ag.Bootstrap(ag.F1(), seed=0)
    >>> f1.update([1, 1, 0, 0] * 100, [1, 0, 1, 0] * 100)
    >>> low, high = f1.interval(0.95)
    >>> f1.compute(), 0.4 < low < 0.47, 0.53 < high < 0.6
    (0.5, True, True)
    """

    replicates: int = 200
    seed: int | None = None

    def _conclude(self, models: Sequence[Node], state: Resampled, question: Question) -> list[Any]:
        if not isinstance(question, Interval):
            return self._results(models, state.whole, question)
        results = self._results(models, state.whole, VALUE)
        numbering = Numbering(results)
        low, high = self._ends(question.level, models, state, numbering, numbering.flat(results))

        def shaped(result: Any, slot: int, path: Path) -> Any:
            if isinstance(result, dict):
                return {key: shaped(value, slot, (*path, key)) for key, value in result.items()}
            return numbering.pick(low, slot, path), numbering.pick(high, slot, path)

        return [shaped(result, slot, ()) for slot, result in enumerate(results)]

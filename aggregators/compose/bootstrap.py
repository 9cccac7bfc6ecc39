"""Confidence intervals for any metric, by resampling."""

from __future__ import annotations

from typing import Any

from aggregators.compose.resampling import Numbering, Path, Resampling
from aggregators.results import BOUNDS, VALUE, Ask
from aggregators.states.resampled import Resampled

__all__ = ["Bootstrap"]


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

    def _conclude(self, wiring: Any, state: Resampled, ask: Ask) -> list[Any]:
        if ask in (VALUE, BOUNDS):
            return self._results(wiring, state.whole, ask)
        results = self._results(wiring, state.whole, VALUE)
        numbering = Numbering(results)
        low, high = self._ends(ask.arguments[0], wiring, state, numbering, numbering.flat(results))

        def shaped(result: Any, slot: int, path: Path) -> Any:
            if isinstance(result, dict):
                return {key: shaped(value, slot, (*path, key)) for key, value in result.items()}
            return numbering.pick(low, slot, path), numbering.pick(high, slot, path)

        return [shaped(result, slot, ()) for slot, result in enumerate(results)]

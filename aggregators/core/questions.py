"""What can be asked of each metric: its value, its certain bounds, or a confidence interval."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from aggregators._util.options import require_number


class NoClosedForm(TypeError):
    """A metric has no formula for its interval."""


class Formulas(Protocol):
    """Each method takes a metric's states, and gives an answer for each of their slots."""

    def _formula(self, *states: Any, **_: Any) -> Any: ...
    def _bounds(self, *states: Any, **_: Any) -> Any: ...
    def _interval(self, /, *level_and_states: Any, **_: Any) -> Any: ...


Question = Callable[[Any, Sequence[Any]], Any]  # of a metric's formulas, and its states


def value(formulas: Formulas, states: Sequence[Any]) -> Any:
    return formulas._formula(*states)


def bounds(formulas: Formulas, states: Sequence[Any]) -> Any:
    return formulas._bounds(*states)


@dataclass(frozen=True)
class Interval:
    """A confidence interval at `level`; if `sequential`, one that holds however often it is read."""

    level: float
    sequential: bool = False

    def __post_init__(self) -> None:
        require_number("level", self.level)
        if not 0 < self.level < 1:
            raise ValueError(f"level must lie between 0 and 1, such as 0.95, not {self.level!r}")

    def __call__(self, formulas: Formulas, states: Sequence[Any]) -> Any:
        return formulas._interval(self.level, *states)


VALUE: Question = value
BOUNDS: Question = bounds


def paired(low: Any, high: Any) -> Any:
    """Two results of one shape, as one result with (low, high) pairs for values."""
    return {key: paired(low[key], high[key]) for key in low} if isinstance(low, dict) else (low, high)

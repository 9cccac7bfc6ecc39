"""Confidence levels, and how many standard errors they reach from an estimate."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from aggregators._util.arrays import Array
from aggregators._util.options import require_choice, require_number

_LEAST_EVENTS = 3  # with fewer rows of the rare outcome, the spread cannot be estimated
_ENOUGH_EVENTS = 30  # with fewer, an estimate is too skewed for a confidence sequence to hold its level
_NARROWEST_AT = 500  # the draws at which a confidence sequence is closest to an ordinary interval
_LEAST_FREEDOM = 0.5  # with less, nearly all the weight is on one draw

_erfc = np.vectorize(math.erfc, otypes=[np.float64])


@dataclass(frozen=True)
class Level:
    """A confidence `level`; if `sequential`, one that holds however often the interval is read."""

    level: float
    sequential: bool = False

    def __post_init__(self) -> None:
        require_number("level", self.level)
        if not 0 < self.level < 1:
            raise ValueError(f"level must lie between 0 and 1, such as 0.95, not {self.level!r}")
        require_choice("sequential", self.sequential, (False, True))

    def can_hold(self, events: Array | float) -> Array:
        """Whether there are enough `events`: the rows of the rarer outcome, on which an estimate rests."""
        return np.asarray(events >= (_ENOUGH_EVENTS if self.sequential else _LEAST_EVENTS) - 1e-6)

    def reach(self, draws: Array | float, events: Array | float) -> Array | float:
        """How many standard errors of a normal estimate lie on either side of it.

        The sequential one is the asymptotic confidence sequence of Waudby-Smith and others (2024). It is NaN
        until there are enough `events`.
        """
        if not self.sequential:
            return normal_quantile(self.level)
        mixed = _mixture_precision(draws)
        reach = np.sqrt((1 + 1 / mixed) * (np.log1p(mixed) - 2 * math.log1p(-self.level)))
        return np.where(self.can_hold(events), reach, np.nan)

    def p_value(self, normal: Array, draws: Array | float, events: Array | float) -> Array:
        """The two-sided p-value of so many standard errors: 1 - the level that has this `reach`."""
        if not self.sequential:
            return 2 * share_below(-normal)
        mixed = _mixture_precision(draws)
        chance = np.sqrt(1 + mixed) * np.exp(-normal * normal / 2 * mixed / (1 + mixed))
        return np.where(self.can_hold(events), np.minimum(chance, 1), np.nan)


def _mixture_precision(draws: Array | float) -> Array:
    """The draws times the paper's rho squared. The factor is the best one at the 95% level."""
    return np.multiply(draws, 8 / _NARROWEST_AT)


def share_below(normal: Array) -> Array:
    """The standard normal distribution function."""
    share: Array = _erfc(-normal / math.sqrt(2)) / 2
    return share


def normal_quantile(level: float) -> float:
    """How many standard errors either side make a two-sided interval."""
    from statistics import NormalDist

    return -NormalDist().inv_cdf((1 - float(level)) / 2)  # the upper tail could round to 1


def student_quantile(normal: Array | float, freedom: Array) -> Array:
    """The point of Student's t that is as far out as this one of the normal.

    An approximation. At the 95% level it is within 0.4% from 3 degrees of freedom, and too far out below.
    """
    shrunk = normal * (8 * freedom + 9) / (8 * freedom + 1)
    squared = (freedom + 1 / 12) * np.expm1(shrunk * shrunk / (freedom + 19 / 12))
    return np.where(freedom >= _LEAST_FREEDOM, np.sign(normal) * np.sqrt(squared), np.nan)


def normal_equivalent(student: Array, freedom: Array) -> Array:
    """The inverse of `student_quantile`, for points above 0."""
    shrunk = np.sqrt((freedom + 19 / 12) * np.log1p(student * student / (freedom + 1 / 12)))
    return np.where(freedom >= _LEAST_FREEDOM, shrunk * (8 * freedom + 1) / (8 * freedom + 9), np.nan)

"""How a duration may be written."""

from __future__ import annotations

import math
import numbers
import re
from datetime import timedelta
from fractions import Fraction
from typing import Any

import numpy as np

from aggregators.inputs.times import MAX_SECONDS, MICROSECOND, SECOND

Duration = timedelta | np.timedelta64 | float | str

_UNITS = {
    ("w", "week"): 7 * 86400 * SECOND,
    ("d", "day"): 86400 * SECOND,
    ("h", "hr", "hour"): 3600 * SECOND,
    ("m", "min", "minute"): 60 * SECOND,
    ("s", "sec", "second"): SECOND,
    ("ms", "millisecond"): 1000,
    ("us", "microsecond"): 1,
}
_UNIT_NAMED = {name: length for names, length in _UNITS.items() for name in names}
_UNIT_NAMED |= {f"{name}s": length for name, length in _UNIT_NAMED.items() if len(name) > 2}
_AMOUNT = r"(\d{1,20}(?:\.\d{1,20})?|\.\d{1,20})"
_TERM = rf"{_AMOUNT}\s*([a-zA-Z]+)\s*"


def _exact_length(name: str, value: Any) -> Fraction:
    """A duration in microseconds."""
    if isinstance(value, np.timedelta64):
        if np.isnat(value) or np.datetime_data(value.dtype)[0] in ("Y", "M", "generic"):
            raise ValueError(f"{name} must have a fixed length, such as 30 days, not {value!r}")
        return Fraction(float(value / np.timedelta64(1, "us")))
    if isinstance(value, timedelta):
        return value // MICROSECOND + Fraction(getattr(value, "nanoseconds", 0), 1000)
    if isinstance(value, str):
        text = f"{value.strip()}s" if re.fullmatch(_AMOUNT, value.strip()) else value.strip()
        terms = re.findall(_TERM, text) if re.fullmatch(f"(?:{_TERM})+", text) else []
        # A capital M is a month in pandas, and months have no fixed length.
        if not terms or any(unit == "M" or unit.lower() not in _UNIT_NAMED for _, unit in terms):
            units = ", ".join(names[0] for names in _UNITS)
            raise ValueError(f'{name} must be a duration such as "15m" or "1h30m", in {units}; not {value!r}')
        return sum((Fraction(amount) * _UNIT_NAMED[unit.lower()] for amount, unit in terms), Fraction())
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f'{name} must be a timedelta, seconds, or text such as "15m", not {value!r}')
    if not isinstance(value, int) and not math.isfinite(value):
        raise ValueError(f"{name} must be finite, not {value!r}")
    return Fraction(str(value)) * SECOND


def length(name: str, value: Any, least: int = 1) -> Fraction:
    """The microseconds in a timedelta, in seconds, or in text such as "15m"; `name` is the option's."""
    exact = _exact_length(name, value)
    if not least <= exact <= MAX_SECONDS * SECOND:
        shortest = "a microsecond" if least else "0"
        raise ValueError(f"{name} must be from {shortest} to {MAX_SECONDS:.0e} seconds, not {value!r}")
    return exact


def whole_length(name: str, value: Any, least: int = 1) -> int:
    """Like `length`, for a duration that places the edges of windows."""
    exact = length(name, value, least)
    if not math.isclose(exact, round(exact), rel_tol=1e-15):  # forgives the rounding of 3 * 0.1
        raise ValueError(f"{name} must be a whole number of microseconds, not {value!r}")
    return round(exact)


def months_in(name: str, value: Any) -> int:
    """The calendar months in text such as "3mo"; 0 for any other duration."""
    found = re.fullmatch(r"\s*(\d{1,20})\s*(mo|months?)\s*", value) if isinstance(value, str) else None
    if found and not 1 <= int(found[1]) <= 1200:
        raise ValueError(f"{name} must be from 1 to 1,200 months, not {value!r}")
    return int(found[1]) if found else 0


def plain_duration(name: str, value: Any) -> Any:
    """A timedelta as text or seconds, which can be saved; any other option as it is."""
    if not isinstance(value, timedelta | np.timedelta64):
        return value
    exact = length(name, value, least=0)
    spellings = (f"{exact // unit}{names[0]}" for names, unit in _UNITS.items() if exact % unit == 0)
    return next(spellings, float(exact / SECOND)) if exact else 0

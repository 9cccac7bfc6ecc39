"""What a column of times may hold, and how a duration may be written."""

from __future__ import annotations

import math
import numbers
import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from fractions import Fraction
from typing import Any

import numpy as np

from aggregators.common import Array, extremes
from aggregators.inputs.arrays import is_missing
from aggregators.inputs.kinds import Number, Remembering, Seen, refuse_cell, refuse_first

SECOND = 10**6  # in microseconds, which reach every datetime in 64 bits where nanoseconds end in 2262
MAX_SECONDS = 10**11

_MICROSECOND = timedelta(microseconds=1)
_EPOCH, _NAIVE_EPOCH = datetime(1970, 1, 1, tzinfo=UTC), datetime(1970, 1, 1)
FIRST_DATETIME = (datetime.min - _NAIVE_EPOCH) // _MICROSECOND
LAST_DATETIME = (datetime.max - _NAIVE_EPOCH) // _MICROSECOND
EARLIEST, LATEST = -MAX_SECONDS * SECOND, LAST_DATETIME  # of either kind of time

MIXED_TIMES = "the times mix datetimes and seconds; convert them to one kind"
_NOT_A_TIME = "is not a time; pass datetimes, ISO 8601 text such as 2025-03-01T12:00:00Z, or seconds"
_SECONDS = Number(
    -MAX_SECONDS,
    MAX_SECONDS,
    "is too large for seconds, and is probably milliseconds or finer; convert to seconds or datetimes",
)


@dataclass(frozen=True)
class Time(Remembering):
    """Datetimes, read as `datetime64[us]` in UTC; or seconds, read as float64. Never both."""

    def read_after(self, values: Array, seen: Seen) -> tuple[Array, Seen]:
        kind = values.dtype.kind
        if kind == "M":
            times = _from_datetime64(values)
        elif kind in "UT" or (kind == "O" and isinstance(values[0], str | date | np.datetime64)):
            ticks = [_tick(values, row, value) for row, value in enumerate(values.tolist())]
            # An offset from UTC can carry the first and the last day out of the calendar.
            times = np.array(ticks).clip(FIRST_DATETIME, LAST_DATETIME).view("M8[us]")
        elif kind in "mS" or (kind == "O" and not isinstance(values[0], numbers.Number)):
            refuse_cell(values, 0, _NOT_A_TIME)
        else:
            times = _SECONDS.read(values).astype(np.float64, copy=False)
        seen |= {"datetimes" if is_dated(times) else "seconds"}
        if self.conflict(seen):
            refuse_cell(values, 0, f"does not fit: {MIXED_TIMES}")
        return times, seen

    def conflict(self, seen: Seen) -> str | None:
        return MIXED_TIMES if len(seen) > 1 else None

    def scalar_range(self) -> tuple[float, float]:
        return _SECONDS.scalar_range()

    def takes_any(self, scalar_type: type) -> bool:
        return issubclass(scalar_type, date)


def _from_datetime64(values: Array) -> Array:
    def outside(times: Array) -> Array:  # in years, since the cast to microseconds would wrap around
        years = times.astype("M8[Y]").astype(np.int64) + 1970
        return np.asarray(np.isnat(times) | (years < datetime.min.year) | (years > datetime.max.year))

    if np.can_cast("M8[us]", values.dtype):  # a finer unit, which cannot wrap
        values = values.astype("M8[us]", copy=False)
    if outside(np.array(extremes(values.astype(np.int64))).astype(values.dtype)).any():
        refuse_first(outside(values), values, "is outside the years 1 to 9999; check the column's unit")
    return values.astype("M8[us]", copy=False)


def _tick(values: Array, row: int, value: Any) -> int:
    """One object as microseconds since the epoch."""
    if isinstance(value, str) and value.strip()[4:5] == "-":  # bare digits could also pass for a date
        with suppress(ValueError):
            value = datetime.fromisoformat(value.strip().upper())
    elif isinstance(value, np.datetime64):
        value = value.astype("M8[us]").item()
    if type(value) is not datetime:
        if is_missing(value) or not isinstance(value, date):
            mixed = isinstance(value, numbers.Real)
            refuse_cell(values, row, f"does not fit: {MIXED_TIMES}" if mixed else _NOT_A_TIME)
        if not isinstance(value, datetime):
            value = datetime(value.year, value.month, value.day)
    elapsed: timedelta = value - (_NAIVE_EPOCH if value.utcoffset() is None else _EPOCH)
    return elapsed // _MICROSECOND


def is_dated(times: Array) -> bool:
    """Whether a column read by `Time` held datetimes, not seconds."""
    return times.dtype.kind == "M"


def microseconds(times: Array) -> Array:
    """A column read by `Time`, as the whole microseconds since the epoch that each time has reached."""
    if is_dated(times):
        return times.view(np.int64)
    # Not a plain floor: the float 0.3 is a little under three tenths, yet has reached the edge written 0.3.
    nearest = np.rint(times * SECOND)
    ticks: Array = nearest.astype(np.int64) - (nearest / SECOND > times)
    return ticks


def as_times(ticks: Array, dated: bool) -> list[Any]:
    """Microseconds since the epoch as UTC datetimes, or as seconds."""
    if dated:
        return [_EPOCH + tick * _MICROSECOND for tick in np.maximum(ticks, FIRST_DATETIME).tolist()]
    return [tick / SECOND for tick in ticks.tolist()]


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
        return value // _MICROSECOND + Fraction(getattr(value, "nanoseconds", 0), 1000)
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


def plain_duration(name: str, value: Any) -> Any:
    """A timedelta as text or seconds, which can be saved; any other option as it is."""
    if not isinstance(value, timedelta | np.timedelta64):
        return value
    exact = length(name, value, least=0)
    spellings = (f"{exact // unit}{names[0]}" for names, unit in _UNITS.items() if exact % unit == 0)
    return next(spellings, float(exact / SECOND)) if exact else 0

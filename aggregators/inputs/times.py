"""What a column of times may hold."""

from __future__ import annotations

import numbers
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta, tzinfo
from functools import cache
from itertools import repeat
from operator import floordiv, itemgetter, sub
from typing import Any

import numpy as np

from aggregators._util.arrays import Array, extremes
from aggregators._util.errors import InputError
from aggregators.inputs.arrays import is_missing
from aggregators.inputs.column_types import Number, Remembering, Seen, refuse_cell, refuse_first

SECOND = 10**6  # in microseconds, which reach every datetime in 64 bits where nanoseconds end in 2262
MAX_SECONDS = 10**11

MICROSECOND = timedelta(microseconds=1)
_EPOCH, _NAIVE_EPOCH = datetime(1970, 1, 1, tzinfo=UTC), datetime(1970, 1, 1)
FIRST_DATETIME = (datetime.min - _NAIVE_EPOCH) // MICROSECOND
LAST_DATETIME = (datetime.max - _NAIVE_EPOCH) // MICROSECOND
EARLIEST, LATEST = -MAX_SECONDS * SECOND, LAST_DATETIME  # of either kind of time

_DATE_AND_CLOCK = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d+)?)?)?")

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
            times = _from_objects(values)
        elif kind in "mSb" or (kind == "O" and not isinstance(values[0], numbers.Number)):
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


def _from_objects(values: Array) -> Array:
    items = values.tolist()
    ticks = _ticks_by_length(values, items) if len(items) >= 1024 else None
    if ticks is None:
        each = _ticks_of_one_type(items) or list(map(_tick, items))
        if None in each:
            row = each.index(None)
            mixed = isinstance(items[row], numbers.Real)
            refuse_cell(values, row, f"does not fit: {MIXED_TIMES}" if mixed else _NOT_A_TIME)
        ticks = np.array(each, np.int64)
    # An offset from UTC can carry the first and the last day out of the calendar.
    return np.asarray(ticks.clip(FIRST_DATETIME, LAST_DATETIME).view("M8[us]"))


def _ticks_by_length(values: Array, texts: list[Any]) -> Array | None:
    """Text with one layout for each length, as writers leave out a fraction's last zeros; otherwise None."""
    if (ticks := _ticks_of_one_layout(texts)) is not None or set(map(type, texts)) != {str}:
        return ticks
    ticks, lengths = np.empty(len(texts), np.int64), np.fromiter(map(len, texts), np.intp, len(texts))
    for length in np.flatnonzero(np.bincount(lengths)):
        rows = np.flatnonzero(lengths == length)
        if (part := _ticks_of_one_layout(values[rows].tolist())) is None:
            return None
        ticks[rows] = part
    return ticks


def _ticks_of_one_layout(texts: list[Any]) -> Array | None:
    """Times that differ from the first only in the digits of their date and clock time; otherwise None."""
    match = _DATE_AND_CLOCK.match(texts[0]) if isinstance(texts[0], str) else None
    if match is None or (first := _tick(texts[0])) is None:
        return None
    with suppress(TypeError, ValueError):
        # Each line ends where the first does, or the comparison below fails.
        joined = "\n".join([*texts, ""]).encode("ascii")
        lines = np.frombuffer(joined, np.uint8).reshape(len(texts), len(texts[0]) + 1)
        is_digit = lines - np.uint8(ord("0")) < 10
        may_differ = is_digit[0] & (np.arange(lines.shape[1]) < match.end())
        if ((lines == lines[0]) | (is_digit & may_differ)).all():
            ticks = _ticks_of_digits(lines[:, : match.end()])
            return None if ticks is None else ticks + (first - ticks[0])
    return None


def _ticks_of_digits(lines: Array) -> Array | None:
    """Lines of ASCII that start as 2025-03-01T12:00:00.000000 does; None if one is no real time.

    NumPy's own cast from bytes to datetime64 crashes the interpreter on a long array with a bad date.
    """

    def number(start: int, stop: int) -> Array:
        value = np.zeros(len(lines), np.int64)
        for place in range(start, min(stop, lines.shape[1])):
            value += (lines[:, place].astype(np.int64) - ord("0")) * 10 ** (stop - 1 - place)
        return value

    year, month, day = number(0, 4), number(5, 7), number(8, 10)
    hour, minute, second = number(11, 13), number(14, 16), number(17, 19)
    months = (year - 1970) * 12 + month - 1
    least, most = extremes(months)
    firsts = np.arange(least, most + 2).astype("M8[M]").astype("M8[D]").view(np.int64)  # in days since 1970
    days = firsts.take(months - least) + day - 1
    is_date = (year > 0) & (month > 0) & (month <= 12) & (day > 0) & (days < firsts.take(months - least + 1))
    if not (is_date & (hour < 24) & (minute < 60) & (second < 60)).all():
        return None
    return np.asarray((((days * 24 + hour) * 60 + minute) * 60 + second) * SECOND + number(20, 26))


def _ticks_of_one_type(items: list[Any]) -> list[int | None]:
    """Like `_tick` on each, with no Python call per row, if all are plain text or datetimes; else empty."""
    with suppress(TypeError, ValueError, IndexError):  # also for a mix of naive and aware times
        if isinstance(items[0], str) and set(map(itemgetter(4), items)) == {"-"}:
            items = list(map(datetime.fromisoformat, items))
        if set(map(type, items)) == {datetime}:
            epoch = _NAIVE_EPOCH if items[0].utcoffset() is None else _EPOCH
            return list(map(floordiv, map(sub, items, repeat(epoch)), repeat(MICROSECOND)))
    return []


def _parsed(text: str) -> datetime | None:
    try:
        return datetime.fromisoformat(text) if text[4] == "-" else None  # bare digits could pass for a date
    except (ValueError, IndexError):
        return None


def text_parser(example: str) -> Callable[[str], datetime | None]:
    """The quickest function that reads times spelt like this one. It gives None for text that it cannot."""
    return _parsed if _parsed(example) else _datetime


def _datetime(value: Any) -> datetime | None:
    """A datetime, a date or its text as a datetime; None for anything else."""
    if isinstance(value, str):
        return _parsed(value) or _parsed(value.upper().strip().removesuffix(" UTC"))
    if isinstance(value, np.datetime64):
        value = value.astype("M8[us]").item()
    if not isinstance(value, date) or is_missing(value):
        return None
    return value if isinstance(value, datetime) else datetime(value.year, value.month, value.day)


def _tick(value: Any) -> int | None:
    """A datetime, a date or its text as microseconds since the epoch; None for anything else."""
    if (time := value if type(value) is datetime else _datetime(value)) is None:
        return None
    return (time - (_NAIVE_EPOCH if time.utcoffset() is None else _EPOCH)) // MICROSECOND


def one_time(value: Any) -> Any:
    """One good time as a NumPy scalar, of the type that `Time` gives its column; otherwise None."""
    if type(value) in (int, float, np.int64, np.float64):
        return np.float64(value) if -MAX_SECONDS <= value <= MAX_SECONDS else None
    tick = _tick(value)
    return np.datetime64(tick, "us") if tick is not None and FIRST_DATETIME <= tick <= LAST_DATETIME else None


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
        return [_EPOCH + tick * MICROSECOND for tick in np.maximum(ticks, FIRST_DATETIME).tolist()]
    return [tick / SECOND for tick in ticks.tolist()]


def bound(name: str, value: Any, tz: str | None) -> int:
    """One end of a period, in microseconds. A date or a naive datetime is read on the clocks of the zone."""
    if (time := _datetime(value)) is not None:
        return from_wall_clock(time, tz or "UTC")
    if not isinstance(value, numbers.Real) or isinstance(value, bool):
        raise ValueError(f"{name}={value!r:.60} {_NOT_A_TIME}")
    if np.isinf(seconds := float(value)):
        return LATEST + 1 if seconds > 0 else EARLIEST
    try:
        return int(microseconds(_SECONDS.read(np.array([seconds]))).item())
    except InputError as error:
        raise ValueError(f"{name}: {error.problem}") from None


def zone_name(tz: Any) -> str | None:
    """The name of a time zone in the IANA database, which is what gets saved."""
    if tz is None:
        return None
    name = str(tz) if isinstance(tz, tzinfo) else tz
    try:
        _zones(name)
    except (KeyError, ValueError, OSError, TypeError):
        raise ValueError(f'tz must name a time zone, such as "Europe/Berlin", not {tz!r:.60}') from None
    return str(name)


@cache
def _zones(name: str) -> tuple[tzinfo, tzinfo]:
    """A zone, and an equal one that is another object."""
    if name == "UTC":  # which needs no database
        return UTC, UTC
    from zoneinfo import ZoneInfo  # slow to import

    return ZoneInfo(name), ZoneInfo.no_cache(name)


def from_wall_clock(time: datetime, tz: str) -> int:
    """A datetime in microseconds since the epoch. If it is naive: when the zone's clocks first show it."""
    aware = time.replace(tzinfo=_zones(tz)[0]) if time.utcoffset() is None else time
    return (aware - _EPOCH) // MICROSECOND


def as_local_times(ticks: Array, tz: str) -> list[datetime]:
    """Microseconds since the epoch as datetimes in a zone."""
    zone, twin = _zones(tz)
    day = 86400 * SECOND  # the margin that any offset from UTC needs within the calendar
    times = (each.astimezone(zone) for each in as_times(ticks.clip(FIRST_DATETIME + day, LATEST - day), True))
    # Python finds the two 02:00 of a clock change equal if they share one tzinfo, and a dict would lose one.
    return [time.replace(tzinfo=twin) if time.fold else time for time in times]

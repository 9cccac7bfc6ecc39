"""What a column of group keys or ids may hold, and which spellings are the same key."""

from __future__ import annotations

import re
import sys
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta, timezone
from typing import Any, ClassVar

import numpy as np

from aggregators._util.arrays import Array
from aggregators._util.grouping import is_repeated
from aggregators.inputs.arrays import is_missing
from aggregators.inputs.column_types import ColumnType, refuse_first
from aggregators.inputs.labels import discrete

_NOT_A_KEY = (
    "is not a string, whole number, boolean, date, period, bin, UUID or bytes; convert the column to one"
)
_TOO_FINE = "does not fit Python's datetime or timedelta; round the column, as to days"
_INTEGER = r"(?:0|-?[1-9][0-9]{0,39})"
_INTEGER_TEXT, _INTEGER_LINE = re.compile(_INTEGER), re.compile(f"\n{_INTEGER}\n")
_EDGE = r"(-?(?:inf|[0-9]+(?:\.[0-9]*)?(?:e[-+]?[0-9]+)?))"
_BIN = re.compile(rf"([(\[]){_EDGE}, {_EDGE}([)\]])")


def spelling(key: Any) -> str:
    """The text that all spellings of a key share: 7 and "7" are one key, as are a date and its ISO text."""
    if isinstance(key, str):
        edges = bin_edges(key)
        return key if edges is None else f"{key[0]}{edges[0]!r}, {edges[1]!r}{key[-1]}"
    if isinstance(key, datetime):
        moment = in_utc(key)
        return (moment.date() if moment.time() == time() else moment).isoformat()
    return str(int(key) if isinstance(key, bool) else key)


def bin_edges(text: str) -> tuple[float, float] | None:
    """The edges of a bin such as "(0, 10]", as pandas and polars write them."""
    match = _BIN.fullmatch(text)
    if match is None or any(2**53 <= abs(float(edge)) < np.inf for edge in match.group(2, 3)):
        return None
    return float(match[2]), float(match[3])


def in_utc(day: date) -> datetime:
    """A date or datetime as a datetime in UTC, without a zone. One that has no zone is taken to be in UTC."""
    if not isinstance(day, datetime):
        return datetime.combine(day, time())
    with suppress(OverflowError):  # an offset can carry the first and the last day out of the calendar
        day -= day.utcoffset() or timedelta()
    return day.replace(tzinfo=None)


def _plain_key(value: Any) -> Any:
    """A key that is neither text nor a number, as text or in a type of `datetime`; None if it is no key."""
    if isinstance(value, np.datetime64 | np.timedelta64):
        value = _in_microseconds(value).item()  # an integer, if Python has no such time
    if getattr(value, "nanosecond", 0) or getattr(value, "nanoseconds", 0):
        return None
    if isinstance(value, datetime):
        # A fixed offset can be saved, and is hashed alike in the hour that a clock change repeats.
        offset = value.utcoffset()
        return datetime.combine(value.date(), value.time(), None if offset is None else timezone(offset))
    if isinstance(value, date):
        return date(value.year, value.month, value.day)
    if isinstance(value, timedelta):
        return timedelta(value.days, value.seconds, value.microseconds)
    if isinstance(value, bytes | bytearray | memoryview):
        return _bytes_as_text(bytes(value))
    return str(value) if _is_uuid(value) or type(value).__name__ in ("Period", "Interval") else None


def _is_uuid(value: Any) -> bool:
    return "uuid" in sys.modules and isinstance(value, sys.modules["uuid"].UUID)


def _in_microseconds(value: Any) -> Any:
    """A NumPy time of a finer unit in microseconds, if that loses nothing; any other as it is."""
    if np.datetime_data(value.dtype)[0] not in ("ns", "ps", "fs", "as"):
        return value
    coarser = value.astype(f"{value.dtype.kind}8[us]")
    return coarser if coarser == value else value


def _bytes_as_text(raw: bytes) -> str:
    """The text that bytes hold; or else the UUID, if there are 16; or else hexadecimal digits."""
    if (text := raw.decode(errors="surrogateescape")).isprintable():
        return text
    digits = raw.hex()
    if len(raw) != 16:
        return f"0x{digits}"
    return f"{digits[:8]}-{digits[8:12]}-{digits[12:16]}-{digits[16:20]}-{digits[20:]}"


def _from_numpy_times(values: Array) -> Array:
    """Each distinct time becomes one Python object, and NaT becomes None."""
    ticks, positions = np.unique(values.view(np.int64), return_inverse=True)
    distinct = ticks.view(values.dtype)
    keys = np.fromiter(map(_plain_key, distinct), object, len(distinct))
    if (bad := np.equal(keys, np.array(None)) & ~np.isnat(distinct)).any():
        refuse_first(bad[positions], values.astype(str), _TOO_FINE)
    return keys.take(positions)


def _keys(values: Array, keep_missing: bool) -> Array:
    if is_repeated(values):
        return np.broadcast_to(_keys(values[:1], keep_missing), values.shape)
    if values.dtype.kind == "O" and type(values[0]) is not str:  # columns of one type need no search
        types = set(map(type, items := values.tolist()))
        if types == {date}:
            return values
        if types == {bytes} or (len(types) == 1 and _is_uuid(items[0])):
            return np.fromiter(map(_bytes_as_text if bytes in types else str, items), object, len(items))
    if values.dtype.kind in "mM":
        keys = _from_numpy_times(values)
        if keep_missing or not np.isnat(values).any():
            return keys
        values = keys
    return discrete(values, _NOT_A_KEY, keep_missing, _plain_key)


@dataclass(frozen=True)
class Id(ColumnType):
    """The names of queries, users or messages, each in one spelling: an integer if it is one, else text."""

    holds_keys: ClassVar[bool] = True

    def read(self, values: Array) -> Array:
        ids = _keys(values, keep_missing=False)
        if ids.dtype.kind in "bi" or not _may_need_respelling(ids):
            return ids
        spelled = {key: _one_spelling(key) for key in set(ids.tolist())}
        return discrete(np.fromiter(map(spelled.__getitem__, ids.tolist()), object, len(ids)), _NOT_A_KEY)

    def takes_any(self, scalar_type: type) -> bool:
        if issubclass(scalar_type, np.timedelta64):  # which NumPy counts among its integers
            return False
        return issubclass(scalar_type, str | int | np.integer | bytes) or scalar_type in (date, datetime)


@dataclass(frozen=True)
class Key(Id):
    """Group keys, which results show and so keep their types. A missing one is the key None."""

    keeps_missing: ClassVar[bool] = True

    def read(self, values: Array) -> Array:
        return _keys(values, keep_missing=True)


def _may_need_respelling(ids: Array) -> bool:
    """False if all are text, and none spells an integer."""
    if ids.dtype.kind == "U":
        first = ids.astype("U1").view(np.uint32)
        ids = ids[(first >= ord("-")) & (first <= ord("9"))]
    try:
        return _INTEGER_LINE.search("\n".join(["", *ids.tolist(), ""])) is not None
    except TypeError:
        return True


def _one_spelling(key: Any) -> int | str:
    if type(key) is str:
        return int(key) if _INTEGER_TEXT.fullmatch(key) else key
    return int(key) if isinstance(key, int) else spelling(key)


def one_id(value: Any) -> int | str | None:
    """One id as `Id` reads it; None if it is missing, a float, or anything else that needs the full check."""
    if type(value) in (str, int, bool):
        return _one_spelling(value)
    if type(value) in (np.int64, np.int32):
        return int(value)
    key = None if is_missing(value) else _plain_key(value)
    return None if key is None else _one_spelling(key)

"""Turn a column of times, in their common spellings, into UTC timestamps or seconds."""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc

from aggregators.cli.errors import BadValue, quoted, say
from aggregators.cli.rows.values import MISSING, Numbers, cast_if_clean, first, is_text, keys

NAIVE, UTC = pa.timestamp("us"), pa.timestamp("us", "UTC")
MICROSECONDS = {"s": 1e6, "ms": 1e3, "us": 1.0, "ns": 1e-3, "excel": 86_400e6}
EXCEL_1970 = 25_569
DAY_ORDERS = {"dmy": ["%d %m %Y", "%d %m %y"], "mdy": ["%m %d %Y", "%m %d %y"]}
PLAIN_DAYS = ["%Y %m %d", *(day.replace("b", month) for day in ("%d %b %Y", "%b %d %Y") for month in "bB")]
DAY_AND_CLOCK = (
    r"(?is)^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?(?P<day>.*?)"
    r"(?:[T ,]+(?P<hour>[01]?\d|2[0-3]):(?P<minute>[0-5]\d)(?::(?P<second>[0-5]\d(?:[.,]\d+)?))?"
    r"[ \x{202f}]*(?P<meridiem>[AP]M)? *(?P<utc>Z|UTC|GMT)?"
    r"(?:(?P<sign>[+-])(?P<hours>\d\d):?(?P<minutes>\d\d)?)?)?$"
)
REMEDY = "correct it, or pass a pattern such as --time-format '%d/%m/%y %H:%M'"

Mask = bool | npt.NDArray[np.bool_]  # for all rows, or for each


class Times:
    """Reads one file's times. `form` is a unit, an order of day and month, a `strptime` pattern, or None.

    A date alone is a day of the `zone`. A time without an offset is UTC, unless `local_times`.
    """

    def __init__(self, form: str | None, numbers: Numbers, zone: str | None, local_times: bool) -> None:
        self._form, self._numbers = form, numbers
        self._zone, self._local_times = zone, local_times
        self._order = form if form in DAY_ORDERS else None
        self._are_seconds, self._has_said_utc = False, zone == "UTC"

    def __call__(self, values: pa.Array) -> pa.Array:
        if pa.types.is_timestamp(values.type):
            return self._placed(values, has_offset=values.type.tz is not None)
        if pa.types.is_date(values.type):
            return self._placed(values.cast(NAIVE), has_clock=False)
        if (form := self._form) and "%" in form:
            fault = f"does not fit {form!r}; correct it, or --time-format"
            times = _each(_known(values), lambda text: datetime.strptime(text, form), fault)
            return self._placed(times, "%z" in form, has_clock=bool(re.search("%[HIXc]", form)))
        if form == "excel":
            days = self._floats(values) - EXCEL_1970
            # A spreadsheet's fraction of a day can fall just short of the hour that it stands for.
            times = _timestamps(np.round(days * MICROSECONDS[form], -3))
            return self._placed(times, has_clock=bool((days % 1 > 0).any()))
        if form in MICROSECONDS:
            return _timestamps(np.round(self._floats(values) * MICROSECONDS[form]))
        if not is_text(values):
            return self._seconds(values)
        if (clean := cast_if_clean(values, UTC)) is not None:
            return clean
        if (clean := cast_if_clean(values, NAIVE)) is not None:
            has_clock = pc.greater(pc.binary_length(values), len("2024-03-13")).fill_null(False)
            return self._placed(clean.cast(UTC), has_clock=np.asarray(has_clock))
        text = _known(values)
        sample = text.drop_null()[:1].to_pylist()
        if self._are_seconds or (sample and re.fullmatch(r"-?\d+([.,]\d+)?([eE]\+?\d+)?", sample[0])):
            return self._seconds(text)
        return self._spelled(text)

    def _placed(self, times: pa.Array, has_offset: Mask = False, has_clock: Mask = True) -> pa.Array:
        """Times that were read as UTC, with those that are local moved to where they belong."""
        if self._zone is None or np.all(has_offset):
            return times
        is_naive = ~np.broadcast_to(has_offset, len(times)) & np.asarray(times.is_valid())
        if not (self._local_times or self._has_said_utc) and (is_naive & has_clock).any():
            say(f"times without an offset are read as UTC; if they are {self._zone}'s, pass --local-times")
            self._has_said_utc = True
        naive = times.cast(NAIVE, safe=False)
        local = pc.assume_timezone(naive, self._zone, ambiguous="earliest", nonexistent="latest")
        is_local = is_naive & np.logical_or(self._local_times, np.logical_not(has_clock))
        return pc.if_else(is_local, local.cast(UTC), naive.cast(UTC))

    def _floats(self, values: pa.Array) -> npt.NDArray[np.float64]:
        self._numbers.settle({"": values})
        numbers = self._numbers.floats(values)
        if pa.types.is_nested(numbers.type) or pa.types.is_temporal(numbers.type):
            raise BadValue(0, f"values of type {numbers.type} are not times; choose another column")
        return np.asarray(numbers.cast(pa.float64(), safe=False))

    def _seconds(self, values: pa.Array) -> pa.Array:
        seconds = self._floats(values)
        if (row := first(pa.array(np.abs(seconds) > 1e11))) is not None:
            cause = f"{quoted(values[row])} is too large for seconds"
            raise BadValue(row, f"{cause}; pass --time-format ms, us, ns or a pattern")
        known = seconds[~np.isnan(seconds)]
        if not self._are_seconds and len(known):
            for low, high, form in ((30_000, 60_000, "excel"), (1970_01_01, 2099_12_31, "%Y%m%d")):
                if low <= known.min() and known.max() <= high:
                    cause = f"{known[0]:.10g} may be a date or seconds"
                    raise BadValue(0, f"{cause}; pass --time-format {form} or --time-format s")
            self._are_seconds = True
        return pa.array(seconds)

    def _spelled(self, text: pa.Array) -> pa.Array:
        """Days are few, so each is read once, in Python. Clock times are many, and are arithmetic."""
        fields = pc.extract_regex(text, DAY_AND_CLOCK)
        part = dict(zip(fields.type.names, fields.flatten(), strict=True))

        def number(name: str) -> npt.NDArray[np.float64]:
            digits = pc.utf8_lpad(pc.replace_substring(part[name], ",", "."), 1, "0")
            return np.asarray(digits.cast(pa.float64()))

        def equals(name: str, value: str) -> npt.NDArray[np.bool_]:
            return np.asarray(pc.equal(pc.ascii_lower(part[name]), value).fill_null(False))

        self._order = self._order or _day_order(part["day"])
        days = _each(part["day"], self._day, f"is not a known spelling of a time; {REMEDY}")
        by_twelve = number("hour") % 12 + 12 * equals("meridiem", "pm")
        hour = np.where(equals("meridiem", ""), number("hour"), by_twelve)
        offset = (number("hours") * 60 + number("minutes")) * np.where(equals("sign", "-"), -1, 1)
        clock = (hour * 60 + number("minute") - offset) * 60 + number("second")
        times = _timestamps(np.asarray(days.cast(pa.int64())) + np.round(clock * 1e6))
        return self._placed(times, ~(equals("utc", "") & equals("sign", "")), ~equals("hour", ""))

    def _day(self, text: str) -> datetime:
        forms = PLAIN_DAYS + DAY_ORDERS.get(self._order or ("dmy" if "." in text else ""), [])
        if re.search("[A-Za-z]", text):
            forms.append("%d %b %y")
        for form in forms:
            with suppress(ValueError):
                return datetime.strptime(re.sub(r"[-/., ]+", " ", text), form)
        raise ValueError(text)


def _known(values: pa.Array) -> pa.Array:
    text = keys(values)
    return pc.if_else(pc.is_in(pc.ascii_lower(text), pa.array(MISSING)), None, text)


def _day_order(days: pa.Array) -> str | None:
    """Whether dates such as 13/02/2024 put the day first. Those with dots always do."""
    doubt = None
    for day in days.unique().drop_null().to_pylist():
        if match := re.fullmatch(r"(\d\d?)[-/](\d\d?)[-/](\d\d|\d{4})", day):
            one, two = int(match[1]), int(match[2])
            if len(match[3]) == 4 and max(one, two) > 12:
                return "dmy" if one > 12 else "mdy"
            doubt = doubt or day
    if doubt:
        cause = f"{doubt!r} may have the day or the month first"
        raise BadValue(pc.index(days, doubt).as_py(), f"{cause}; pass --time-format dmy or mdy")
    return None


def _each(text: pa.Array, read: Callable[[str], datetime], fault: str) -> pa.Array:
    spellings = text.dictionary_encode()
    times = []
    for index, spelling in enumerate(spellings.dictionary.to_pylist()):
        try:
            times.append(read(spelling))
        except (ValueError, re.error):
            row = pc.index(spellings.indices, index).as_py()
            raise BadValue(row, f"{quoted(spelling)} {fault}") from None
    return pa.array(times, UTC).take(spellings.indices)


def _timestamps(microseconds: npt.NDArray[np.float64]) -> pa.Array:
    if (row := first(pa.array(np.abs(microseconds) > 1e17))) is not None:
        raise BadValue(row, "the time is thousands of years away; check the unit given to --time-format")
    missing = np.isnan(microseconds)
    return pa.array(np.where(missing, 0, microseconds).astype(np.int64), UTC, mask=missing)

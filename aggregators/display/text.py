"""Numbers, times and users' labels as short, harmless text."""

from __future__ import annotations

import math
import unicodedata
from collections.abc import Iterable, Mapping
from datetime import datetime
from html import escape
from typing import Any

UNDEFINED = "n/a"
# Controls, lone surrogates, non-characters and line breaks cannot be drawn, or cannot be written as XML.
_UNPRINTABLE = {"Cc", "Cs", "Zl", "Zp"}
_LEFT_TO_RIGHT = "\u200e"
_DISRUPTIVE = {*"\u202a\u202b\u202c\u202d\u202e\u2066\u2067\u2068\u2069\u200b\ufeff\ufffe\uffff"}


def label(value: Any, limit: int = 120) -> str:
    """A key, class or name on one line. Invisible characters are spelled out, and a long middle is cut."""
    if value is None:
        return "(missing)"
    if isinstance(value, datetime):
        return moment(value)
    text = str(value).removesuffix(".0") if isinstance(value, float) else str(value)
    if not text or text != text.strip(" \N{NO-BREAK SPACE}"):  # or "a " would look just like "a"
        text = f'"{text}"'
    if len(text) > 2 * limit:
        text = text[:limit] + text[-limit:]
    text = "".join(
        ascii(char)[1:-1] if char in _DISRUPTIVE or unicodedata.category(char) in _UNPRINTABLE else char
        for char in text
    )
    if len(text) > limit:  # ids and paths tend to differ at the end
        text = f"{text[: limit - 1 - limit // 3]}…{text[-(limit // 3) :]}"
    if any(unicodedata.bidirectional(char) in ("R", "AL") for char in text):
        # Or the numbers that follow would be drawn before it.
        text = text.removesuffix(_LEFT_TO_RIGHT) + _LEFT_TO_RIGHT
    return text


def fitted(values: Iterable[Any], width: int) -> str:
    """Labels for a chart, in the room of `width` small letters. Capitals and East Asian letters take more."""
    text = ", ".join(map(label, values))
    wide = sum(char.isupper() or unicodedata.east_asian_width(char) in "WF" for char in text)
    return label(text, round(width / (1 + 0.7 * wide / len(text)))) if text else ""


def markup(value: Any, limit: int = 120) -> str:
    """A label for HTML, isolated so that right-to-left text cannot reorder its neighbours."""
    tag = "time" if isinstance(value, datetime) else "bdi"
    return f"<{tag}>{escape(label(value, limit).removesuffix(_LEFT_TO_RIGHT))}</{tag}>"


def moment(time: datetime) -> str:
    precision = "microseconds" if time.microsecond else "seconds" if time.second else "minutes"
    return time.replace(tzinfo=None).isoformat(" ", precision)


def number(value: float, signed: bool = False, like: float | None = None) -> str:
    """Three or four digits; with `like`, as many decimals as that number would have."""
    if math.isnan(value):
        return UNDEFINED
    sign, size = "+" if signed and value else "", abs(value if like is None else like)
    if size >= 1e12 or 0 < size < 1e-4:
        return f"{value:{sign}.3g}"
    decimals = max(0, (3 if size >= 1 else 2) - math.floor(math.log10(size or 1))) if size else 3
    return f"{value + 0.0:{sign},.{decimals}f}"


def amount(value: float) -> str:
    """A count, or a sum of weights."""
    return f"{value:,.0f}" if float(value).is_integer() and abs(value) < 1e12 else number(value)


def span(low: float, high: float, signed: bool = False) -> str:
    """An interval, or nothing if it is unknown."""
    if math.isnan(low) or math.isnan(high):
        return ""
    like = max(abs(low), abs(high)) if math.isfinite(high - low) else None
    return f"{number(low, signed, like)} to {number(high, signed, like)}"


def percent(level: float) -> str:
    return f"{level * 100:.10g}%"


def counted(count: int, noun: str) -> str:
    plural = noun + ("es" if noun.endswith("s") else "s")
    return f"{count:,} {noun if count == 1 else plural}"


def brief(value: float) -> str:
    """An amount in about four characters, for a small cell."""
    for size, suffix in (1e9, "G"), (1e6, "M"), (1e3, "k"):
        if value >= 0.9995 * size:
            return f"{value / size:.{2 if value < 99.5 * size else 3}g}{suffix}"
    return f"{value:.2f}" if 0 < value < 1 else f"{value:.3g}"


def notes(*remarks: str) -> str:
    return " · ".join(filter(None, remarks))


def p_value(p: float) -> str:
    return "" if math.isnan(p) else "p < 0.001" if p < 0.001 else f"p = {p:.3f}"


def lacking(status: Mapping[str, int]) -> list[str]:
    """An aggregator's counts of what is not in its values, such as "3 waiting predictions"."""
    words = {"skipped": "skipped for a missing value", "late": "dropped as late"}
    names = [name for name in sorted(status) if status[name] and name != "matched"]
    return [f"{status[name]:,} {words.get(name, name.replace('_', ' '))}" for name in names]

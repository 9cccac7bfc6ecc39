"""What can be asked of an aggregator, and the tidy table that nested answers flatten to."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from aggregators.options import require_number


class Ask(NamedTuple):
    """A question for each metric: the `method` to call, with `arguments` before its states."""

    method: str
    arguments: tuple[Any, ...] = ()


VALUE, BOUNDS = Ask("_formula"), Ask("_bounds")
UNKNOWN = math.nan, math.nan


class NoClosedForm(TypeError):
    """A metric has no formula for its interval."""


def interval_at(level: float) -> Ask:
    require_number("level", level)
    if not 0 < level < 1:
        raise ValueError(f"level must lie between 0 and 1, such as 0.95, not {level!r}")
    return Ask("_interval", (level,))


class Table(NamedTuple):
    """Lines of results: the slot that each came from, their key and count columns, and their values."""

    slots: list[int]
    keys: list[tuple[str, list[Any]]]
    values: list[Any]


def paired(low: Any, high: Any) -> Any:
    """Two results of one shape, as one result with (low, high) pairs for values."""
    return {key: paired(low[key], high[key]) for key in low} if isinstance(low, dict) else (low, high)


def _leaves(value: Any, name: str | None) -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _leaves(item, str(key) if name is None else f"{name}[{key}]")
    else:
        yield name or "value", value


def _plain(value: Any) -> Any:
    if isinstance(value, tuple):
        return list(map(_plain, value))
    return value.tolist() if isinstance(value, np.ndarray) else value


def tidy(table: Table, intervals: Table | None) -> dict[str, list[Any]]:
    """A list for each column. A value that a line lacks, such as an absent class's, is None."""
    columns: dict[str, list[Any]] = {}
    for line, value in enumerate(table.values):
        limits = dict(_leaves(intervals.values[line], None)) if intervals else {}
        for name, leaf in _leaves(value, None):
            cells = {name: _plain(leaf)}
            if intervals and isinstance(leaf, float) and limits.get(name, UNKNOWN) is not None:
                cells[f"{name}_low"], cells[f"{name}_high"] = limits.get(name, UNKNOWN)
            for heading, cell in cells.items():
                if heading not in columns:
                    columns[heading] = [None] * len(table.values)
                columns[heading][line] = cell
    names = [name for name, _ in table.keys] + list(columns)
    if repeated := {name for name in names[: len(table.keys)] if names.count(name) > 1}:
        raise ValueError(
            f"the table would have two columns named {repeated.pop()!r}; rename the key or metric"
        )
    return dict(table.keys) | columns

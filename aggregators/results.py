"""What can be asked of an aggregator, and the tidy table that nested answers flatten to."""

from __future__ import annotations

import math
from collections.abc import Iterator
from itertools import chain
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
    model: Any = None  # a value like the lines', which names the columns if there are no lines


def paired(low: Any, high: Any) -> Any:
    """Two results of one shape, as one result with (low, high) pairs for values."""
    return {key: paired(low[key], high[key]) for key in low} if isinstance(low, dict) else (low, high)


def _leaves(values: list[Any], name: str | None = None) -> Iterator[tuple[str, list[Any]]]:
    """A column for each path through nested dicts, with None where a line lacks it."""
    if not any(isinstance(value, dict) for value in values):
        yield name or "value", values
        return
    dicts = [value if isinstance(value, dict) else {} for value in values]
    for key in dict.fromkeys(chain.from_iterable(dicts)):
        yield from _leaves([each.get(key) for each in dicts], str(key) if name is None else f"{name}[{key}]")


def _plain(value: Any) -> Any:
    if isinstance(value, tuple):
        return list(map(_plain, value))
    return value.tolist() if isinstance(value, np.ndarray) else value


def tidy(table: Table, intervals: Table | None) -> dict[str, list[Any]]:
    """A list for each column. A value that a line lacks, such as an absent class's, is None."""
    if not table.values and table.model is not None:
        limits_of_one = intervals and intervals._replace(values=[intervals.model])
        return {name: [] for name in tidy(table._replace(values=[table.model]), limits_of_one)}
    columns: dict[str, list[Any]] = {}
    limits = dict(_leaves(intervals.values)) if intervals else {}
    for name, cells in _leaves(table.values) if table.values else ():
        numeric = set(map(type, cells)) <= {float, type(None)}
        columns[name] = cells if numeric else list(map(_plain, cells))
        ends = limits.get(name, [UNKNOWN] * len(cells))
        if intervals and numeric and any(ends):  # a comparison's own `low` and `p_value` have none
            for side, suffix in enumerate(("low", "high")):
                columns[f"{name}_{suffix}"] = [pair and pair[side] for pair in ends]
    names = [name for name, _ in table.keys] + list(columns)
    if repeated := {name for name in names[: len(table.keys)] if names.count(name) > 1}:
        raise ValueError(
            f"the table would have two columns named {repeated.pop()!r}; rename the key or metric"
        )
    return dict(table.keys) | columns

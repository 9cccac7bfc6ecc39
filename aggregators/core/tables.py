"""A result as a tidy table: a column for each key and each value."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import chain
from typing import Any

import numpy as np

from aggregators.core.questions import Interval, Question, value_beside
from aggregators.core.results import Result
from aggregators.states.state_set import StateSet
from aggregators.stats.intervals import UNKNOWN

Table = dict[str, list[Any]]


def flattened(values: list[Any], name: str | None = None) -> Iterator[tuple[str, list[Any]]]:
    """A column for each path through nested dicts, with None where a line lacks it."""
    if not any(isinstance(value, dict) for value in values):
        yield name or "value", values
        return
    dicts = [value if isinstance(value, dict) else {} for value in values]
    for key in dict.fromkeys(chain.from_iterable(dicts)):
        yield from flattened(
            [each.get(key) for each in dicts], str(key) if name is None else f"{name}[{key}]"
        )


def _plain(value: Any) -> Any:
    if isinstance(value, tuple):
        return list(map(_plain, value))
    return value.tolist() if isinstance(value, np.ndarray) else value


def _lines(result: Result, question: Question) -> list[tuple[int, str | None, Any]]:
    """For each line of the table: the result's line, a metric's name if each has a line, and the answer."""
    return [
        (line, name, part)
        for line, answer in enumerate(result.answers(question))
        for name, part in result.node.table_lines(answer, question)
    ]


def _value_columns(values: list[Any], intervals: list[Any] | None) -> Table:
    """A value that a line lacks, such as an absent class's, is None."""
    columns: Table = {}
    limits = dict(flattened(intervals)) if intervals else {}
    for name, cells in flattened(values) if values else ():
        numeric = set(map(type, cells)) <= {float, type(None)}
        columns[name] = cells if numeric else list(map(_plain, cells))
        ends = limits.get(name, [UNKNOWN] * len(cells))
        if intervals and numeric and any(ends):  # a comparison's own `low` and `p_value` have none
            for side, suffix in enumerate(("low", "high")):
                columns[f"{name}_{suffix}"] = [pair and pair[side] for pair in ends]
    return columns


def tidy(result: Result, interval: Interval | None) -> Table:
    """The keys, `rows`, what each line lacks, and the values with their intervals."""
    result = result.opened()
    # Without lines, an empty slot stands in, so that the table still has all its columns.
    shown = result if result.size else Result(result.node, StateSet(result.states.states, 1), np.arange(1))
    intervals = None if interval is None else [part for _, _, part in _lines(shown, interval)]
    lines = _lines(shown, value_beside(interval))
    values = _value_columns([part for _, _, part in lines], intervals)
    by_metric = any(name is not None for _, name, _ in lines)
    if not result.size:
        lines, values = [], {name: [] for name in values}
    result = result.take([line for line, _, _ in lines])
    columns = [(key.name, key.values) for key in result.keys]
    columns += [("metric", [name for _, name, _ in lines])] if by_metric else []
    columns += [
        (name, column.tolist()) for name, column in ({"rows": result.rows} | dict(result.status)).items()
    ]
    columns += values.items()
    names = [name for name, _ in columns]
    if len(set(names)) < len(names):
        repeated = next(name for name in names if names.count(name) > 1)
        raise ValueError(f"the table would have two columns named {repeated!r}; rename the key or metric")
    return dict(columns)

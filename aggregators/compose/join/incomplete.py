"""How many of a join's predictions are waiting or have expired, in each group and window."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from aggregators._util.arrays import Array
from aggregators.compose.time.grid import Grid
from aggregators.compose.time.ranges import Ranges
from aggregators.compose.time.windowed import Windowed, outermost_windows
from aggregators.core.aggregator import Aggregator
from aggregators.core.nodes import Key, Node
from aggregators.core.plan import Plan
from aggregators.core.questions import Interval
from aggregators.core.results import Result
from aggregators.core.tables import Table, tidy
from aggregators.inputs.binding import STANDARD_ROLES
from aggregators.inputs.reader import Arrays
from aggregators.inputs.times import bound
from aggregators.metrics.regression.basic import MAE
from aggregators.states.keys.codebook import KeyIndex
from aggregators.states.state_set import StateSet

_NO_LIMITS = {"columns": None, "lateness": None, "max_jump": None, "max_groups": 2**31 - 1}


def wrappers_with_lines(node: Node) -> Iterator[Aggregator]:
    """The wrappers whose keys and windows make the lines of a table, outermost first."""
    if node.children and not node.members:
        if node.aggregator._adds_keys:
            yield node.aggregator
        yield from wrappers_with_lines(node.children[0])


def closing_windows(plan: Plan) -> Grid | None:
    """The grid of the windows that have a lateness, if there are any."""
    windowed = (each for each in wrappers_with_lines(plan.tree) if isinstance(each, Windowed))
    return next((each._grid for each in windowed if each.lateness is not None), None)


def row_counter(plan: Plan) -> Aggregator | None:
    """An aggregator that only serves to count rows by the plan's groups and windows.

    None if the plan has neither, or if it reads one key from different columns.
    """
    if not (wrappers := list(wrappers_with_lines(plan.tree))):
        return None
    counter: Aggregator = MAE()
    for wrapper in reversed(wrappers):
        limits = {name: value for name, value in _NO_LIMITS.items() if name in wrapper.options()}
        counter = wrapper._but(agg=counter, **limits)
    return counter if all(len(plan.binder.by_role[role]) == 1 for role in _key_roles(counter)) else None


def _key_roles(counter: Aggregator) -> set[str]:
    return set(counter._plan.binder.by_role).difference(STANDARD_ROLES)


def count_predictions(counter: Aggregator, plan: Plan, predictions: Arrays, size: int) -> None:
    keys = {role: predictions[plan.binder.by_role[role][0]] for role in _key_roles(counter)}
    counter.update(np.zeros(size), np.zeros(size), **keys)


def without_popped_windows(counter: Aggregator, counted: Result) -> Aggregator:
    """A counter without the oldest windows, as far as `pop_closed` has taken them from the counted rows."""
    if not (windows := outermost_windows(counted)) or not windows.popped:
        return counter
    oldest = windows.cell_ranges()[1].min(initial=windows.popped.edges[-1], keepdims=True)
    return counter.select(start=windows.grid.labels(oldest, windows.dated)[0])


def mark_partial(agg: Aggregator, waiting: Aggregator) -> None:
    """Make the windows of `agg` partial at all times at which the counter has waiting predictions."""
    with agg._reading() as result, waiting._reading() as waiting_result:
        windows, incomplete = outermost_windows(result), outermost_windows(waiting_result)
        if windows and incomplete and windows.left_out is not None:
            _, first, last = incomplete.cell_ranges()
            windows.left_out |= Ranges.of(incomplete.grid.start(first), incomplete.grid.start(last + 1))


def _microseconds(starts: Key) -> Array:
    distinct = {start: bound(starts.name, start, None) for start in set(starts.values)}
    return np.fromiter(map(distinct.__getitem__, starts.values), np.int64)


def _numbered(index: KeyIndex, keys: Sequence[Key]) -> Array:
    """A number for each line, which is the same for the same keys in any spelling."""
    columns = [_microseconds(key) if key.is_time else np.fromiter(key.values, object) for key in keys]
    return index.encode(None, columns, None)


def _lines_of(counter: Aggregator) -> tuple[Sequence[Key], Array]:
    """The keys of a counter's lines, and their numbers of rows."""
    with counter._reading() as result:
        lines = result.opened()
        return lines.keys, lines.rows


def _rows_on(lines: Result, counter: Aggregator) -> Array:
    """How many rows a counter has under the keys of each line."""
    index, (keys, rows) = KeyIndex(len(lines.keys)), _lines_of(counter)
    wanted, held = _numbered(index, lines.keys), _numbered(index, keys)
    return np.bincount(held, rows, len(index)).astype(np.int64)[wanted]


@dataclass(frozen=True)
class JoinResult(Result):
    """A join's result, whose lines also say how many predictions are `waiting` and how many `expired`.

    `uncounted` gives those two by name: as a `row_counter` each if there are keys, and otherwise as numbers.
    Finding them takes a pass over all ids, so it waits until the lines are needed.
    """

    uncounted: Callable[[], dict[str, Any]] = dict

    def opened(self, each_row_once: bool = False) -> Result:
        lines = self._counted_lines(each_row_once)
        return lines if each_row_once else _with_counts(lines, self.uncounted())

    def _counted_lines(self, each_row_once: bool = False) -> Result:
        return Result(self.node, self.states, self.slots, self.keys, self.status).opened(each_row_once)

    def table(self, interval: Interval | None, status: dict[str, int]) -> Table:
        """The tidy table, which also has a line for each group and window that has no counted row yet."""
        uncounted = self.uncounted()
        lines = _with_counts(self._counted_lines(), uncounted)
        table = tidy(lines, interval)
        if not (lines.keys and uncounted):
            return table
        counter = uncounted["waiting"] + without_popped_windows(uncounted["expired"], self)
        empty = _with_counts(self._lines_without_rows(lines, counter, status), uncounted)
        return _interleaved(table, tidy(empty, interval), lines.keys) if empty.size else table

    def _lines_without_rows(self, lines: Result, counter: Aggregator, status: dict[str, int]) -> Result:
        """The counter's lines that are not among `lines`. They all read one empty slot."""
        index, (keys, _) = KeyIndex(len(lines.keys)), _lines_of(counter)
        new = np.flatnonzero(~np.isin(_numbered(index, keys), _numbered(index, lines.keys))).tolist()
        keys = tuple(key.take(new) for key in keys)
        # Such a line's share of any late rows or strays is not known.
        share = None if status.get("late") or status.get("strays") else 0
        columns = {name: np.full(len(new), share) for name in lines.status}
        if windows := outermost_windows(self):
            starts = _microseconds(next(key for key in keys if key.is_time))
            columns["partial"] = windows.is_partial(windows.grid.last(starts))
        return Result(
            lines.node, StateSet(lines.states.states, 1), np.zeros(len(new), np.intp), keys, columns
        )


def _with_counts(lines: Result, uncounted: dict[str, Any]) -> Result:
    counts = {
        name: _rows_on(lines, each) if lines.keys else np.full(lines.size, each)
        for name, each in uncounted.items()
    }
    if counts and any(key.is_time for key in lines.keys):
        counts["partial"] = (counts["waiting"] > 0) | lines.status.get("partial", False)
    return replace(lines, status={**lines.status, **counts})


def _interleaved(table: Table, more: Table, keys: Sequence[Key]) -> Table:
    """A table with the lines of another among its own, in the order of the keys."""
    both = {name: cells + more.get(name, [None] * len(more["rows"])) for name, cells in table.items()}
    index = KeyIndex(len(keys))
    numbers = _numbered(index, [key._replace(values=both[key.name]) for key in keys])
    order = index.order().argsort()[numbers].argsort(kind="stable").tolist()
    return {name: [cells[line] for line in order] for name, cells in both.items()}

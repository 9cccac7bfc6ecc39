"""How many of a join's predictions are waiting or have expired, on each line of its table."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from aggregators._util.arrays import Array
from aggregators.compose.time.ranges import Ranges
from aggregators.compose.time.windowed import outermost_windows
from aggregators.core.aggregator import Aggregator
from aggregators.core.nodes import Node
from aggregators.core.plan import Plan
from aggregators.core.results import Result
from aggregators.inputs.reader import Arrays
from aggregators.metrics.regression.basic import MAE

_NO_LIMITS = {"columns": None, "lateness": None, "max_jump": None, "max_groups": 2**31 - 1}


def _keyed_wrappers(node: Node) -> Iterator[Aggregator]:
    """The wrappers whose keys and windows make the lines of a table, outermost first."""
    if node.children and not node.members:
        if node.aggregator._adds_keys:
            yield node.aggregator
        yield from _keyed_wrappers(node.children[0])


def closes_windows(plan: Plan) -> bool:
    return any(wrapper.options().get("lateness") is not None for wrapper in _keyed_wrappers(plan.tree))


def row_counter(plan: Plan) -> Aggregator | None:
    """An aggregator with the plan's groups and windows, of which only the numbers of rows are of use.

    None if there are no lines to tell apart, or if one role stands for several columns.
    """
    if not (wrappers := list(_keyed_wrappers(plan.tree))):
        return None
    counter: Aggregator = MAE()
    for wrapper in reversed(wrappers):
        limits = {name: value for name, value in _NO_LIMITS.items() if name in wrapper.options()}
        counter = wrapper._but(agg=counter, **limits)
    return counter if all(len(plan.binder.by_role[role]) == 1 for role in _key_roles(counter)) else None


def _key_roles(counter: Aggregator) -> set[str]:
    return set(counter._plan.binder.by_role) - {"y_true", "y_pred", "sample_weight"}


def count_predictions(counter: Aggregator, plan: Plan, predictions: Arrays, size: int) -> None:
    keys = {role: predictions[plan.binder.by_role[role][0]] for role in _key_roles(counter)}
    counter.update(np.zeros(size), np.zeros(size), **keys)


def _keys(result: Result) -> Iterator[tuple[Any, ...]]:
    return zip(*(key.values for key in result.keys), strict=True)


def rows_by_line(counter: Aggregator, lines: Result) -> Array:
    with counter._reading() as result:
        counted = result.opened()
        rows = dict(zip(_keys(counted), counted.rows.tolist(), strict=True))
    return np.array([rows.get(keys, 0) for keys in _keys(lines)], np.int64)


def mark_partial(agg: Aggregator, counter: Aggregator) -> None:
    """Tell the windows of `agg` that rows are missing from the times of the counter's windows."""
    with agg._reading() as result, counter._reading() as counted:
        windows, waiting = outermost_windows(result), outermost_windows(counted)
        if windows and waiting and windows.elsewhere is not None:
            _, first, last = waiting.cell_ranges()
            windows.elsewhere |= Ranges.of(waiting.grid.start(first), waiting.grid.start(last + 1))


def without_old_windows(counter: Aggregator, lines: Result) -> Aggregator:
    """A counter without the windows that are older than all of these lines, and so were handed out."""
    starts = next((key.values for key in lines.keys if key.is_time), [])
    return counter.select(start=min(starts)) if starts else counter


@dataclass(frozen=True)
class JoinResult(Result):
    """A join's result. Its lines get the columns that `missing` gives for them, once they are known."""

    missing: Callable[[Result], dict[str, Array]] = lambda lines: {}

    def opened(self, each_row_once: bool = False) -> Result:
        lines = Result(self.node, self.states, self.slots, self.keys, self.status).opened(each_row_once)
        if each_row_once or not (missing := self.missing(lines)):
            return lines
        if any(key.is_time for key in lines.keys):
            missing["partial"] = (missing["waiting"] > 0) | lines.status.get("partial", False)
        return replace(lines, status={**lines.status, **missing})

"""Which metrics got worse, in which groups and windows, from one set of rows to another."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from itertools import chain, product
from typing import Any

import numpy as np

from aggregators._util import options
from aggregators._util.arrays import Array
from aggregators.compose.diff.cautions import cautions
from aggregators.compose.diff.lines import CurrentMetric, Line, Number, by_name, metric_of, windows_by_name
from aggregators.core.aggregator import Aggregator
from aggregators.core.results import Result
from aggregators.core.tables import Table
from aggregators.inputs.named_columns import ColumnOrder
from aggregators.stats import separate
from aggregators.stats.estimates import Estimate
from aggregators.stats.levels import Level

_COLUMNS = "metric", "rows", "before", "after", "difference", "low", "high", "p_value", "worse"
_MAY_DIFFER = dict.fromkeys(["buffer", "whole_queries"])  # options that change only how rows are kept
_DIVERGED = 1e140  # a greater mean is as good as infinite, since the squares that a test needs overflow


def diff(
    baseline: Aggregator,
    current: Aggregator,
    metric: str | Sequence[str] | None = None,
    level: float = 0.95,
    *,
    min_rows: int = 0,
) -> Table:
    """Test each group and window of `current` against `baseline`, whose rows must be other ones.

    Returns columns for pandas or polars, worst line first. If nothing has changed, the chance that any line
    at all is `worse` is at most 1 - `level`. `low`, `high` and `p_value` speak of their own line alone, and
    are NaN where it cannot be tested. A window that the baseline lacks is set against all of its windows.
    A `UserWarning` names what could not be judged, such as a large group that now has no rows.

    Args:
        baseline: The rows to compare with: last week's, the other arm's, or the test set's.
        current: The rows in question, under the same metrics.
        metric: The name of a report's member, or several. By default, all of them.
        level: The confidence of `worse` over all lines together, and of each line's interval.
        min_rows: Lines with fewer current rows are left out.

    >>> last_week, today = ag.GroupBy(ag.Accuracy(), "shop"), ag.GroupBy(ag.Accuracy(), "shop")
    >>> last_week.update([1] * 400, [1, 1, 1, 1, 1, 1, 0, 0] * 50, shop=["a", "b"] * 200)
    >>> today.update([1] * 400, [1, 1, 1, 0, 1, 0, 0, 0] * 50, shop=["a", "b"] * 200)
    >>> table = ag.diff(last_week, today)
    >>> table["shop"], table["difference"], table["worse"]
    (['b', 'a'], [-0.5, 0.0], [True, False])
    """
    for side in baseline, current:
        if not isinstance(side, Aggregator):
            raise TypeError(f"diff takes two aggregators, such as reports, not a {type(side).__name__}")
    Level(level)
    options.require_count("min_rows", min_rows, low=0)
    # One side is read after the other: holding both locks could deadlock with a merge.
    with current._reading() as result:
        chosen, disjoint = _chosen(by_name(result), metric), by_name(result, each_row_once=True)
        metrics = [CurrentMetric(name, chosen[name], disjoint[name], min_rows) for name in chosen]
    lines: list[Line] = []
    vanished: list[dict[str, Any]] = []
    ours, theirs = (dict(windows_by_name(side._plan.tree)) for side in (current, baseline))
    with baseline._reading() as result:
        earlier, disjoint = by_name(result), by_name(result, each_row_once=True)
        for each in metrics:
            _require_same_metric(each, earlier.get(each.name))
            each.require_same_windows(earlier[each.name], ours[each.name], theirs[each.name])
            lines += each.lines(earlier[each.name], disjoint[each.name])
            vanished += each.vanished_groups(disjoint[each.name], min_rows, level)
    if any(item for each in metrics for numbers in each.numbers for item in numbers):
        _require_same_column_order(baseline, current)
    names = dict.fromkeys(key.name for each in metrics for key in each.keys)
    if clash := names.keys() & _COLUMNS:
        raise ValueError(f"the table would have two columns named {clash.pop()!r}; rename that key")
    with np.errstate(all="ignore"):
        tested, order = _tested(lines, level)
    for caution in cautions(lines, tested, vanished, level, named=metric is not None):
        warnings.warn(caution, stacklevel=2)
    table = {name: [line.keys.get(name) for line in lines] for name in names}
    table |= {"metric": [line.name for line in lines], "rows": [line.after.rows for line in lines]}
    return {name: [column[at] for at in order] for name, column in (table | tested).items()}


def _chosen(leaves: dict[str, Result], metric: str | Sequence[str] | None) -> dict[str, Result]:
    """The metrics of these names. The name of a nested collection stands for all its members."""
    if metric is None:
        return leaves
    wanted = [metric] if isinstance(metric, str | Aggregator) else list(metric)
    aliases = {name: (name.partition("[")[0], name) for name in leaves}
    for name in wanted or [str(metric)]:
        options.require_choice("metric", name, dict.fromkeys(chain.from_iterable(aliases.values())))
    return {name: leaf for name, leaf in leaves.items() if set(aliases[name]) & set(wanted)}


def _require_same_metric(current: CurrentMetric, baseline: Result | None) -> None:
    if baseline is None:
        raise ValueError(
            f"the baseline has no {current.name}; name the metrics that both sides have with metric="
        )
    before, after = metric_of(baseline), current.metric
    if type(before) is not type(after) or options.difference(
        before._meaning() | _MAY_DIFFER, after._meaning() | _MAY_DIFFER
    ):
        raise ValueError(f"cannot compare {before!r} in the baseline with {after!r} in the current rows")


def _require_same_column_order(baseline: Aggregator, current: Aggregator) -> None:
    """Outputs are paired by position, so both sides must have counted named columns in one order."""
    for ours, theirs in product(_column_names(baseline), _column_names(current)):
        if problem := ColumnOrder().conflict(ours | theirs):
            raise ValueError(f"cannot compare: {problem}")


def _column_names(agg: Aggregator) -> list[frozenset[Any]]:
    with agg._accumulator.lock:
        remembered = zip(agg._accumulator.plan.reader.memories, agg._accumulator.seen, strict=False)
        return [seen for column_type, seen in remembered if isinstance(column_type, ColumnOrder)]


def _columns(numbers: list[Number]) -> tuple[Array, Array, Estimate]:
    rows = [(number.value, number.sketch_error, *number.estimate) for number in numbers]
    value, sketch_error, *fields = np.reshape(rows, (-1, 2 + len(Estimate._fields))).T
    return value, sketch_error, Estimate(*fields)


def _tested(lines: list[Line], level: float) -> tuple[Table, list[int]]:
    """The table's columns from `before` on, and the order that puts the worst line first."""
    before, error_before, earlier = _columns([line.before for line in lines])
    after, error_after, later = _columns([line.after for line in lines])
    difference, sketch_error = after - before, error_before + error_after
    low, high, p_value, _ = separate.compare(earlier, later, difference, sketch_error, level)

    best = np.array([line.best_value for line in lines])
    worsening = np.where(np.isinf(best), -np.sign(best) * difference, abs(after - best) - abs(before - best))
    # A bias that goes from 1 to -1 has changed, but is no worse. Only the move away from the best counts.
    harmless = np.abs(difference) - np.abs(worsening)
    *_, chance, distance = separate.compare(earlier, later, difference, sketch_error + harmless, level)
    judged, worse = ~np.isnan(worsening + chance), np.zeros(len(lines), bool)
    worse[judged] = separate.rejected(np.where(worsening > 0, chance, 1)[judged], level)

    diverged = (
        (worsening > 0) & (np.fmax(abs(after), abs(later.value)) > _DIVERGED) & (abs(before) < _DIVERGED)
    )
    worse |= diverged
    order = np.lexsort([np.where(judged, -np.sign(worsening) * distance, np.inf), ~diverged, ~worse])
    columns = before, after, difference, low, high, p_value, worse
    return {name: each.tolist() for name, each in zip(_COLUMNS[2:], columns, strict=True)}, order.tolist()

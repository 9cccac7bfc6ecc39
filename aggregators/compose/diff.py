"""Which metrics got worse, in which groups and windows, from one set of rows to another."""

from __future__ import annotations

import math
import warnings
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from aggregators._util import options, signals
from aggregators._util.arrays import Array
from aggregators.compose.bootstrap.compare import Compare
from aggregators.core.aggregator import Aggregator
from aggregators.core.nodes import Key, Path
from aggregators.core.questions import BOUNDS_IF_ANY, ESTIMATES, NoClosedForm
from aggregators.core.results import Result
from aggregators.core.scalars import metric_name, numbers_in
from aggregators.core.tables import Table
from aggregators.states.base import nested_states
from aggregators.stats import separate
from aggregators.stats.estimates import Estimate
from aggregators.stats.levels import Level
from aggregators.stats.numbering import one_end

_COLUMNS = "metric", "rows", "before", "after", "difference", "low", "high", "p_value", "worse"
_ABSENT = (np.nan,) * (2 + len(Estimate._fields))

# For each single number of one line's result: the value, a sketch's doubt about it, and an `Estimate`.
Numbers = dict[tuple[Any, ...], tuple[float, ...]]


class _Measured(NamedTuple):
    """One metric of the current rows, with an entry in `rows` and `numbers` for each group and window."""

    name: str
    metric: Aggregator
    keys: tuple[Key, ...]
    rows: list[int]
    numbers: list[Numbers]


class _Line(NamedTuple):
    keys: dict[str, Any]
    name: str
    rows: int
    ideal: float  # the best value, which may be infinite; NaN if no value is better than another
    before: tuple[float, ...]
    after: tuple[float, ...]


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
        measured = {path: _measure(path, leaf, min_rows) for path, leaf in _chosen(result, metric).items()}
    with baseline._reading() as result:
        leaves, disjoint = dict(result.leaves()), dict(result.leaves(each_row_once=True))
        lines = []
        for path, after in measured.items():
            _require_same(after.name, after.metric, leaves.get(path))
            lines += _lines(after, _counterparts(after.keys, leaves[path], disjoint[path]))
    names = dict.fromkeys(key.name for after in measured.values() for key in after.keys)
    if clash := names.keys() & _COLUMNS:
        raise ValueError(f"the table would have two columns named {clash.pop()!r}; rename that key")
    _warn_of_unjudged(lines, named=metric is not None)
    with np.errstate(all="ignore"):
        return _table(lines, list(names), level)


def _metric_of(leaf: Result) -> Aggregator:
    """The metric of a leaf, inside any `Bootstrap`."""
    if isinstance(leaf.node.aggregator, Compare):
        raise TypeError("Compare tests two models on the same rows; give diff the plain metric of each side")
    metric: Aggregator = (leaf.node.children or [leaf.node])[0].aggregator
    return metric


def _name(path: Path, leaf: Result) -> str:
    return _indexed(path[0], path[1:]) if path else metric_name(leaf.node)


def _indexed(name: str, keys: tuple[Any, ...]) -> str:
    """As a column of `table()` is called."""
    return name + "".join(f"[{key}]" for key in keys)


def _chosen(result: Result, metric: str | Sequence[str] | None) -> dict[Path, Result]:
    leaves = dict(result.leaves())
    if metric is None:
        return leaves
    wanted = [metric] if isinstance(metric, str) else list(metric)
    names = {path: [*path[:1], _name(path, leaf)] for path, leaf in leaves.items()}
    known = dict.fromkeys(name for each in names.values() for name in each)
    for name in wanted or [metric]:
        options.require_choice("metric", name, known)
    return {path: leaf for path, leaf in leaves.items() if set(names[path]) & set(wanted)}


def _require_same(name: str, metric: Aggregator, before: Result | None) -> None:
    if before is None:
        raise ValueError(f"the baseline has no {name}; name the metrics that both sides have with metric=")
    theirs = _metric_of(before)
    meanings = (each._meaning() | {"buffer": None} for each in (theirs, metric))
    if type(theirs) is not type(metric) or options.difference(*meanings):
        raise ValueError(f"cannot compare {theirs!r} in the baseline with {metric!r} in the current rows")


def _measure(path: Path, leaf: Result, min_rows: int) -> _Measured:
    leaf = leaf.take(np.flatnonzero(leaf.rows >= min_rows))
    return _Measured(_name(path, leaf), _metric_of(leaf), leaf.keys, leaf.rows.tolist(), _numbers(leaf))


def _scalars(answer: Any) -> dict[tuple[Any, ...], float]:
    return {(): answer} if isinstance(answer, float) else dict(numbers_in(answer, ()))


def _numbers(leaf: Result) -> list[Numbers]:
    signals.deliver()
    values = list(map(_scalars, leaf.answers()))
    estimates = bounds = [None] * leaf.size
    if any(values):
        with suppress(NoClosedForm):
            estimates = leaf.answers(ESTIMATES)
        if any(state.approximate for state in nested_states(leaf.states.states)):
            bounds = leaf.answers(BOUNDS_IF_ANY)
    return list(map(_numbers_of_line, values, estimates, bounds))


def _numbers_of_line(values: dict[Any, float], estimate: Any, bounds: Any) -> Numbers:
    if () in values and bounds is None and estimate is not None:  # the common case, made quick
        return {(): (values[()], 0.0, *estimate)}
    fields = [_scalars(one_end(estimate, at)) if estimate else {} for at in range(len(Estimate._fields))]
    ends = [_scalars(one_end(bounds, side)) if bounds else {} for side in (0, 1)]
    return {
        place: (
            value,
            max(0.0, *(abs(end.get(place, value) - value) for end in ends)),
            *(field.get(place, np.nan) for field in fields),
        )
        for place, value in values.items()
    }


def _key_tuples(keys: Sequence[Key], size: int) -> list[tuple[Any, ...]]:
    return list(zip(*(key.values for key in keys), strict=True)) if keys else [()] * size


def _numbers_by(names: list[str], wanted: set[tuple[Any, ...]], leaf: Result) -> dict[Any, Numbers]:
    """The numbers for the wanted values of the named keys, with all other keys merged away."""

    def named(result: Result) -> list[Key]:
        return [key for key in result.keys if key.name in names]

    leaf = leaf.take([at for at, own in enumerate(_key_tuples(named(leaf), leaf.size)) if own in wanted])
    if leaf.size > len(set(_key_tuples(named(leaf), leaf.size))):
        leaf = leaf.pooled(named(leaf))
    return dict(zip(_key_tuples(named(leaf), leaf.size), _numbers(leaf), strict=True))


def _counterparts(keys: Sequence[Key], baseline: Result, disjoint: Result) -> dict[Any, Any]:
    """The baseline's numbers for each distinct tuple of the current keys that it has rows for.

    Keys that only the baseline has are merged away, and those that it lacks all meet the same rows.
    """
    lines, found = _key_tuples(keys, 1), {}
    steps = {key.name: key.step for key in keys}
    same_windows = all(steps.get(key.name) == key.step for key in baseline.keys if key.is_time)
    for source in (baseline, disjoint) if same_windows else (disjoint,):
        names = [key.name for key in source.keys if key.name in steps]
        places = [list(steps).index(name) for name in names]
        wanted = {line: tuple(line[at] for at in places) for line in lines if line not in found}
        numbers = _numbers_by(names, set(wanted.values()), source)
        found |= {line: numbers[own] for line, own in wanted.items() if own in numbers}
    return found


def _lines(after: _Measured, before: dict[Any, Numbers]) -> list[_Line]:
    names, ideal = [key.name for key in after.keys], after.metric._best_value
    return [
        _Line(
            dict(zip(names, keys, strict=True)),
            _indexed(after.name, place),
            rows,
            math.nan if ideal is None else ideal,
            before.get(keys, {}).get(place, _ABSENT),
            number,
        )
        for keys, rows, numbers in zip(
            _key_tuples(after.keys, len(after.rows)), after.rows, after.numbers, strict=True
        )
        for place, number in numbers.items()
    ]


def _warn_of_unjudged(lines: list[_Line], named: bool) -> None:
    """`worse` is False for a metric that cannot be judged, which must not pass for good news."""
    compared = [line for line in lines if math.isfinite(line.before[0]) and math.isfinite(line.after[0])]
    if lines and not compared:
        warnings.warn("no line could be compared, since none has a value on both sides", stacklevel=3)
    graded = [line for line in compared if not math.isnan(line.ideal)]
    tested = {line.name for line in graded if not math.isnan(line.before[3] + line.after[3])}
    if untested := sorted({line.name for line in graded} - tested):
        warnings.warn(
            f"diff has no valid test of {', '.join(untested)}, so it is never reported as worse; "
            "a metric that has an interval under Bootstrap has a test if both sides are wrapped in it",
            stacklevel=3,
        )
    if (named or not graded) and (
        neutral := sorted({line.name for line in compared if math.isnan(line.ideal)})
    ):
        warnings.warn(
            f"neither direction of {', '.join(neutral)} is better, so it is never reported as worse; "
            "read its p_value, or set lower_is_better on your own metric",
            stacklevel=3,
        )


def _table(lines: list[_Line], keys: list[str], level: float) -> Table:
    before = np.reshape([line.before for line in lines], (-1, len(_ABSENT))).T
    after = np.reshape([line.after for line in lines], (-1, len(_ABSENT))).T
    difference = after[0] - before[0]
    low, high, p_value, distance = separate.compare(
        Estimate(*before[2:]), Estimate(*after[2:]), difference, before[1] + after[1], level
    )
    ideal = np.array([line.ideal for line in lines])
    further = np.abs(after[0] - ideal) - np.abs(before[0] - ideal)
    worsening = np.sign(np.where(np.isinf(ideal), -np.sign(ideal) * difference, further))
    judged = ~np.isnan(worsening + p_value)
    worse = np.zeros(len(lines), bool)
    worse[judged] = separate.rejected(np.where(worsening > 0, p_value, 1)[judged], level)
    order = np.lexsort([np.where(judged, -worsening * distance, np.inf), ~worse])
    lines = [lines[at] for at in order.tolist()]
    numbers: tuple[Array, ...] = before[0], after[0], difference, low, high, p_value, worse
    columns = [[line.name for line in lines], [line.rows for line in lines]]
    columns += [column[order].tolist() for column in numbers]
    key_columns = {name: [line.keys.get(name) for line in lines] for name in keys}
    return key_columns | dict(zip(_COLUMNS, columns, strict=True))

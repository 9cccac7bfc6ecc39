"""Which metrics got worse, in which groups and windows, from one set of rows to another."""

from __future__ import annotations

import math
import warnings
from collections.abc import Sequence
from contextlib import suppress
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from aggregators._util import options, signals
from aggregators._util.arrays import Array
from aggregators.compose.bootstrap.compare import Compare
from aggregators.core.aggregator import Aggregator
from aggregators.core.nodes import Key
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
_NO_ESTIMATE = (math.nan,) * len(Estimate._fields)


class _Number(NamedTuple):
    """A single number of a result, the most that a sketch may have moved it, and the fields of `Estimate`."""

    value: float = math.nan
    doubt: float = 0.0
    estimate: tuple[float, ...] = _NO_ESTIMATE


Numbers = dict[tuple[Any, ...], _Number]  # of one group and window, by class or output; or else under ()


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
    before: _Number
    after: _Number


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
        measured = [_measure(name, leaf, min_rows) for name, leaf in _chosen(_named(result), metric).items()]
    with baseline._reading() as result:
        leaves, disjoint = _named(result), _named(result, each_row_once=True)
        lines = []
        for after in measured:
            _require_same(after.name, after.metric, leaves.get(after.name))
            lines += _lines(after, _counterparts(after.keys, leaves[after.name], disjoint[after.name]))
    names = dict.fromkeys(key.name for after in measured for key in after.keys)
    if clash := names.keys() & _COLUMNS:
        raise ValueError(f"the table would have two columns named {clash.pop()!r}; rename that key")
    with np.errstate(all="ignore"):
        judged = _judged(lines, level)
    _warn_of_unjudged(lines, judged["p_value"].tolist(), named=metric is not None)
    order = judged.pop("order").tolist()
    table = {name: [line.keys.get(name) for line in lines] for name in names}
    table |= {"metric": [line.name for line in lines], "rows": [line.rows for line in lines]}
    table |= {name: column.tolist() for name, column in judged.items()}
    return {name: [column[at] for at in order] for name, column in table.items()}


def _metric_of(leaf: Result) -> Aggregator:
    """The metric of a leaf, inside any `Bootstrap`."""
    if isinstance(leaf.node.aggregator, Compare):
        raise TypeError("Compare tests two models on the same rows; give diff the plain metric of each side")
    metric: Aggregator = (leaf.node.children or [leaf.node])[0].aggregator
    return metric


def _named(result: Result, each_row_once: bool = False) -> dict[str, Result]:
    return {
        _indexed(path[0], path[1:]) if path else metric_name(leaf.node): leaf
        for path, leaf in result.leaves(each_row_once)
    }


def _indexed(name: str, keys: tuple[Any, ...]) -> str:
    """As a column of `table()` is called."""
    return name + "".join(f"[{key}]" for key in keys)


def _chosen(leaves: dict[str, Result], metric: str | Sequence[str] | None) -> dict[str, Result]:
    """The metrics of these names. The name of a nested collection stands for all its members."""
    if metric is None:
        return leaves
    wanted = [metric] if isinstance(metric, str) else list(metric)
    aliases = {name: (name.partition("[")[0], name) for name in leaves}
    for name in wanted or [str(metric)]:
        options.require_choice("metric", name, dict.fromkeys(chain.from_iterable(aliases.values())))
    return {name: leaf for name, leaf in leaves.items() if set(aliases[name]) & set(wanted)}


def _require_same(name: str, metric: Aggregator, before: Result | None) -> None:
    if before is None:
        raise ValueError(f"the baseline has no {name}; name the metrics that both sides have with metric=")
    theirs = _metric_of(before)
    earlier, later = (each._meaning() | {"buffer": None} for each in (theirs, metric))
    if type(theirs) is not type(metric) or options.difference(earlier, later):
        raise ValueError(f"cannot compare {theirs!r} in the baseline with {metric!r} in the current rows")


def _measure(name: str, leaf: Result, min_rows: int) -> _Measured:
    leaf = leaf.take(np.flatnonzero(leaf.rows >= min_rows))
    return _Measured(name, _metric_of(leaf), leaf.keys, leaf.rows.tolist(), _numbers(leaf))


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
        return {(): _Number(values[()], 0.0, estimate)}
    fields = [_scalars(one_end(estimate, at)) if estimate else {} for at in range(len(Estimate._fields))]
    ends = [_scalars(one_end(bounds, side)) if bounds else {} for side in (0, 1)]
    return {
        place: _Number(
            value,
            max(0.0, *(abs(end.get(place, value) - value) for end in ends)),
            tuple(field.get(place, math.nan) for field in fields),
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
    lines = _key_tuples(keys, 1)
    found: dict[Any, Numbers] = {}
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
            before.get(keys, {}).get(place, _Number()),
            number,
        )
        for keys, rows, numbers in zip(
            _key_tuples(after.keys, len(after.rows)), after.rows, after.numbers, strict=True
        )
        for place, number in numbers.items()
    ]


def _warn_of_unjudged(lines: list[_Line], p_values: list[float], named: bool) -> None:
    """`worse` is False for a metric that cannot be judged, which must not pass for good news."""
    compared = [line for line in lines if math.isfinite(line.before.value + line.after.value)]
    if lines and not compared:
        warnings.warn("no line could be compared, since none has a value on both sides", stacklevel=3)
    graded = [line for line in compared if not math.isnan(line.ideal)]
    tested = {line.name for line, p_value in zip(lines, p_values, strict=True) if not math.isnan(p_value)}
    if untested := sorted({line.name for line in graded} - tested):
        warnings.warn(
            f"diff has no valid test of {', '.join(untested)}, so it is never reported as worse; "
            "a metric that has an interval under Bootstrap has a test if both sides are wrapped in it",
            stacklevel=3,
        )
    neutral = sorted({line.name for line in compared if math.isnan(line.ideal)})
    if neutral and (named or not graded):
        warnings.warn(
            f"neither direction of {', '.join(neutral)} is better, so it is never reported as worse; "
            "read its p_value, or set lower_is_better on your own metric",
            stacklevel=3,
        )


def _columns(numbers: list[_Number]) -> tuple[Array, Array, Estimate]:
    rows = [(number.value, number.doubt, *number.estimate) for number in numbers]
    value, doubt, *fields = np.reshape(rows, (-1, 2 + len(_NO_ESTIMATE))).T
    return value, doubt, Estimate(*fields)


def _judged(lines: list[_Line], level: float) -> dict[str, Array]:
    """The table's columns from `before` on, and the `order` that puts the worst line first."""
    before, doubt, earlier = _columns([line.before for line in lines])
    after, more_doubt, later = _columns([line.after for line in lines])
    difference, ideal = after - before, np.array([line.ideal for line in lines])
    low, high, p_value, distance = separate.compare(earlier, later, difference, doubt + more_doubt, level)
    further = np.abs(after - ideal) - np.abs(before - ideal)
    worsening = np.sign(np.where(np.isinf(ideal), -np.sign(ideal) * difference, further))
    graded, worse = ~np.isnan(worsening + p_value), np.zeros(len(lines), bool)
    worse[graded] = separate.rejected(np.where(worsening > 0, p_value, 1)[graded], level)
    order = np.lexsort([np.where(graded, -worsening * distance, np.inf), ~worse])
    columns = before, after, difference, low, high, p_value, worse
    return dict(zip(_COLUMNS[2:], columns, strict=True)) | {"order": order}

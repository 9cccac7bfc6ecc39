"""Reading the states that an aggregator holds with the formulas of another metric.

The other metric is declared in the plan of the held one, which shows the held state that each of its own is
equal to. A dump names each state after the metrics that read it. So the held aggregator is dumped, those
names are changed, and the dump is restored as the other metric.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import suppress
from types import MethodType
from typing import Any, NamedTuple, cast

from aggregators._util.errors import InputError
from aggregators._util.options import difference
from aggregators.compose.collection import Collection, Several
from aggregators.compose.history.selection import (
    Selection,
    can_stand_in,
    selected,
    selected_member,
    with_options,
)
from aggregators.compose.wrapper import Wrapper, template
from aggregators.core.aggregator import Aggregator
from aggregators.core.nodes import Node
from aggregators.core.plan import Plan, Scope
from aggregators.states.base import State
from aggregators.states.rows import Step

Widths = dict[tuple[str, Any], int]  # of each column, by its role and name


class _NotKept(ValueError):
    """A metric needs a column or a state that is not held."""


class _Match(NamedTuple):
    """A state that is wanted, the held one that can stand in for it, and the matches of those inside."""

    wanted: State
    held: State
    inside: Sequence[_Match]


class _ComparingPlan(Plan):
    """A plan in which equal metrics share the columns that their own methods derive, such as `per_row`."""

    def __init__(self, *arguments: Any) -> None:
        self._owners: list[Any] = []
        super().__init__(*arguments)

    def column(self, key: Hashable, step: Step | None) -> tuple[int, bool]:
        return super().column(self._by_options(key), step)

    def _by_options(self, key: Any) -> Hashable:
        if type(key) is tuple:
            return tuple(map(self._by_options, key))
        if not (isinstance(key, MethodType) and isinstance(owner := key.__self__, Aggregator)):
            return cast(Hashable, key)
        self._owners.append(owner)
        return key.__func__, next(at for at, each in enumerate(self._owners) if not difference(each, owner))


def read_as(agg: Aggregator, metric: Aggregator) -> Aggregator:
    """The same rows, groups and windows under another metric, if the states that are held suffice."""
    if agg._plan.why_unmergeable:  # a `Rolling` keeps only the columns of its own metric
        agg = selected(agg, Selection(stops_rolling=True))
    metric, dump, problems = template(metric), agg._dump(), []
    for each in _variants(metric, agg):
        try:
            return _restored(agg, dump, each, _with_innermost)
        except _NotKept as problem:
            problems.append(problem)
    if "states" not in dump and agg._plan.reader.flexible:  # no rows yet, and their shape may suit it
        return _with_innermost(agg, lambda held: with_options(metric, held))
    raise ValueError(f"cannot read {agg._call()} as {metric._call()}: {problems[0]}")


def member(collection: Several, name: str) -> Aggregator:
    """A copy of one member of a collection or report, with all the rows so far."""
    metric = collection._members()[name]
    if metric._plan.why_unmergeable:
        return selected_member(collection, name)
    if "states" not in (dump := collection._dump()):
        return with_options(metric, collection)._fresh_like(collection)
    return _restored(collection, dump, metric, lambda agg, replaced: replaced(agg))


def _variants(metric: Aggregator, agg: Aggregator) -> Iterator[Aggregator]:
    """The metric; then, if it names no buffer or no threshold, the metric with the only one that is held."""
    yield metric
    for option in "buffer", "threshold":
        held = {each.options().get(option) for each in _metrics(agg._plan.tree)} - {None}
        if len(held) == 1 and metric.options().get(option, True) is None:
            yield metric._but(**{option: held.pop()})


def _restored(
    agg: Aggregator, dump: dict[str, Any], metric: Aggregator, replacing: Callable[..., Aggregator]
) -> Aggregator:
    """`agg` with the metric in place of its own, filled from the dump.

    `replacing(agg, function)` puts the function's result in place of each metric that is to go.
    """
    result, widths = replacing(agg, lambda held: with_options(metric, held)), dump.get("widths", {})
    try:
        matches = _matches_in_plan(agg, result, dump)
    except _NotKept:  # a report may read labels or name columns in its own way, as ML.NET's do
        as_member = replacing(agg, lambda held: _as_member_of(held, metric))
        matches = _matches_in_plan(agg, as_member, dump)
        widths = _widths_alone(result, as_member, widths)
    if "states" in dump:
        dump = dump | {"widths": widths, "states": _renamed(dump["states"], matches)}
    result._restore(dump)
    return result


def _metrics(node: Node) -> Iterator[Aggregator]:
    if not node.children:
        yield node.aggregator
    for child in node.children:
        yield from _metrics(child)


def _with_innermost(agg: Aggregator, replaced: Callable[[Aggregator], Aggregator]) -> Aggregator:
    """The same wrappers around something else."""
    if isinstance(agg, Wrapper):
        return with_options(agg, agg=_with_innermost(agg.agg, replaced))
    if isinstance(agg, Collection) and any(isinstance(each, Wrapper) for each in agg.metrics.values()):
        members = {name: _with_innermost(member, replaced) for name, member in agg.metrics.items()}
        return with_options(agg, metrics=members)
    return replaced(agg)


def _as_member_of(held: Aggregator, metric: Aggregator) -> Aggregator:
    """For planning only: the held report, with this metric as its one member."""
    if not isinstance(held, Several):
        return with_options(metric, held)
    report = held.fresh()
    vars(report)["_members"] = lambda: {"metric": metric}
    return report


def _widths_alone(result: Aggregator, as_member: Aggregator, widths: Widths) -> Widths:
    """The widths of the columns that the metric reads outside its report, where labels are not one-hot."""
    by_role = {source.role: widths.get((source.role, source.name), 0) for source in Plan(as_member).sources}
    keys = [(source.role, source.name) for source in result._plan.sources]
    alone = {key: widths.get(key, by_role.get(key[0], 0)) for key in keys}
    with suppress(InputError):
        result._plan.for_widths(labels := [0 if key[0] == "y_true" else alone[key] for key in keys])
        return dict(zip(keys, labels, strict=True))
    return alone


def _matches_in_plan(agg: Aggregator, other: Aggregator, dump: dict[str, Any]) -> list[_Match]:
    columns = [(source.role, source.name) for source in agg._plan.sources]
    for source in Plan(other).sources:
        if (source.role, source.name) not in columns:
            raise _NotKept(f"it needs the column {source.name!r}, which was not kept")
    if "states" in dump:
        widths = [dump["widths"][each] for each in columns]
        plan = _ComparingPlan(agg.fresh(), agg._plan, widths, tuple(dump["categories"]))
    else:
        plan = _ComparingPlan(agg.fresh())
    wanted: list[State] = []
    try:
        Scope(plan, wanted).declare(other)
    except InputError as error:
        raise _NotKept(f"rows of the shape that it needs were not kept ({error})") from None
    return _matches(wanted, plan.layout)


def _matches(wanted: Sequence[State], held: Sequence[State]) -> list[_Match]:
    return [_match(state, held) for state in wanted]


def _match(wanted: State, layout: Sequence[State]) -> _Match:
    metric = wanted.serves[0].rpartition(" ")[0] if wanted.serves else "it"
    problem = _NotKept(f"the state that {metric} needs, {type(wanted).__name__}, was not kept")
    for held in layout:
        if not wanted.children and can_stand_in(held, wanted):
            return _Match(wanted, held, ())
        if wanted.children and _own_fields(held) == _own_fields(wanted):
            try:
                return _Match(wanted, held, _matches(wanted.children, held.children))
            except _NotKept as inside:
                problem = inside
    raise problem


def _own_fields(state: State) -> list[Any]:
    """What a state reads, apart from the states inside it."""
    values = (getattr(state, field.name) for field in dataclasses.fields(state))
    return [type(state), *(value for value in values if value is not state.children)]


def _renamed(dump: Any, matches: Sequence[_Match]) -> Any:
    """A dump in which each state set has only the matched states, under the names of the wanted ones."""
    if isinstance(dump, list):
        return [_renamed(item, matches) for item in dump]
    if not isinstance(dump, dict):
        return dump
    if dump.keys() != {"rows", "states"}:
        return {name: _renamed(value, matches) for name, value in dump.items()}
    states = [
        saved | {"serves": list(wanted.serves), "data": _renamed_inside(saved["data"], inside)}
        for wanted, held, inside in matches
        for saved in dump["states"]
        if held.serves[0] in saved["serves"]
    ]
    return dump | {"states": states}


def _renamed_inside(data: Any, inside: Sequence[_Match]) -> Any:
    """The states inside a wrapper have names. Those inside a metric's own state are found by their place."""
    return _renamed(data, inside) if inside and inside[0].wanted.serves else data

"""Questions to an aggregator that keeps groups and windows. Each is answered with a new aggregator.

`selection` copies the chosen groups and windows; its part for windows is in `windows`. `other_metrics`
is behind `read_as`, and `latest` picks the windows that a dashboard shows.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import singledispatch, wraps
from typing import Any, Concatenate, ParamSpec
from weakref import WeakKeyDictionary

from aggregators._util.errors import InputError
from aggregators.compose.history import other_metrics
from aggregators.compose.history.other_metrics import member as member
from aggregators.compose.history.selection import Selection, keyed_wrappers, selected, template_for
from aggregators.core.aggregator import Aggregator
from aggregators.core.plan import Plan
from aggregators.inputs.arrays import as_keys
from aggregators.inputs.durations import Duration, plain_duration
from aggregators.inputs.keys import Key
from aggregators.inputs.times import zone_name

Options = ParamSpec("Options")

NO_LATENESS = {"lateness": None, "max_jump": None}
_never_closing_templates: WeakKeyDictionary[Plan, Aggregator] = WeakKeyDictionary()


def never_closing(agg: Aggregator) -> Aggregator:
    """An empty aggregator like `agg` whose windows never close, so that every row counts."""
    if agg._plan not in _never_closing_templates:  # planning takes far longer than most `pop_closed` calls
        if (template := template_for(agg, Selection(window_options=NO_LATENESS))) is agg:
            return agg.fresh()
        _never_closing_templates[agg._plan] = template
    return _never_closing_templates[agg._plan].fresh()


@singledispatch
def ask(agg: Aggregator, question: Callable[[Aggregator], Aggregator]) -> Aggregator:
    """Put a question to an aggregator. A join passes it on to the one that has its counted rows."""
    return question(agg)


def _question(
    function: Callable[Concatenate[Aggregator, Options], Aggregator],
) -> Callable[Concatenate[Aggregator, Options], Aggregator]:
    """Make a function of an aggregator go through `ask`."""

    @wraps(function)
    def asking(agg: Aggregator, /, *arguments: Options.args, **keywords: Options.kwargs) -> Aggregator:
        return ask(agg, lambda counted: function(counted, *arguments, **keywords))

    return asking


read_as = _question(other_metrics.read_as)


def key_names(agg: Aggregator) -> list[str]:
    """The columns that an aggregator groups by, outermost first."""
    return list(dict.fromkeys(name for each in keyed_wrappers(agg._plan.tree) for name in each._names))


def _require_keys(agg: Aggregator, names: Sequence[str]) -> None:
    for name in names:
        if not any(name in each._names for each in keyed_wrappers(agg._plan.tree)):
            known = key_names(agg)
            keys = f"the keys are {', '.join(map(repr, known))}" if known else "there are no groups"
            raise ValueError(f"the rows are not grouped by {name!r}: {keys}")


def _merged(agg: Aggregator, selection: Selection) -> Aggregator:
    template = template_for(agg, selection)
    if template is not agg and template._plan.why_unmergeable:
        raise ValueError(f"cannot merge groups or windows: {template._plan.why_unmergeable}")
    return selected(agg, selection, template)


@_question
def select(agg: Aggregator, start: Any, end: Any, keys: Mapping[str, Any]) -> Aggregator:
    """A copy with only the windows that start in `[start, end)`, and these keys: each one, or a list."""
    _require_keys(agg, list(keys))
    values = {name: _read_keys(name, value) for name, value in keys.items()}
    return selected(agg, Selection(values, start, end))


def _read_keys(name: str, keys: Any) -> list[Any]:
    """One key or several, read as a column of them would be."""
    several = isinstance(keys, Iterable) and not isinstance(keys, str | bytes)
    listed = list(keys) if several else [keys]
    try:
        return list(Key().read(as_keys(listed)).tolist()) if listed else []
    except InputError as error:
        raise ValueError(f"cannot select by {name!r}: {error.problem}") from None


@_question
def resample(agg: Aggregator, size: Duration, tz: Any = None) -> Aggregator:
    """A copy with coarser windows, which never close. Without `tz`, they keep the zone that they had."""
    if not any(each._is_windowed for each in keyed_wrappers(agg._plan.tree)):
        raise ValueError(f"cannot resample: {agg!r} has no windows")
    options = {"size": plain_duration("size", size), "step": None, **NO_LATENESS}
    return _merged(agg, Selection(window_options=options | ({} if tz is None else {"tz": zone_name(tz)})))


@_question
def rollup(agg: Aggregator, by: Sequence[str] = ()) -> Aggregator:
    """A copy with the same windows, grouped only by these keys, wherever in the nesting they are."""
    _require_keys(agg, by)
    return _merged(agg, Selection(by=tuple(by)))


@_question
def total(agg: Aggregator, by: Sequence[str] = ()) -> Aggregator:
    """A copy with all windows merged, and all groups but those of these keys. Each row counts once."""
    _require_keys(agg, by)
    return _merged(agg, Selection(by=tuple(by), merges_windows=True))

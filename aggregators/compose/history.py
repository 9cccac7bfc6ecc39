"""Questions to an aggregator that keeps groups and windows. Each is answered with a new aggregator."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from aggregators._util.errors import InputError
from aggregators.compose.closing import never_closing as never_closing
from aggregators.compose.groupby import GroupBy
from aggregators.compose.read_as import member as member
from aggregators.compose.read_as import read_as as read_as
from aggregators.compose.selection import Selection, selected, template_for
from aggregators.compose.time.windowed import Windowed
from aggregators.core.aggregator import Aggregator
from aggregators.core.nodes import Node
from aggregators.inputs.arrays import as_keys
from aggregators.inputs.durations import Duration, plain_duration
from aggregators.inputs.keys import Key
from aggregators.inputs.times import zone_name


def _wrappers(node: Node) -> Iterator[Aggregator]:
    """The aggregators of a tree that have groups or windows inside."""
    if node.is_keyed:
        yield node.aggregator
        for child in node.children:
            yield from _wrappers(child)


def key_names(agg: Aggregator) -> list[str]:
    """The columns that an aggregator groups by, outermost first."""
    groups = (each for each in _wrappers(agg._plan.tree) if isinstance(each, GroupBy))
    return list(dict.fromkeys(name for each in groups for name in each._names))


def _require_keys(agg: Aggregator, names: Sequence[str]) -> None:
    known = key_names(agg) if names else []
    if unknown := [name for name in names if name not in known]:
        keys = f"the keys are {', '.join(map(repr, known))}" if known else "there are no groups"
        raise ValueError(f"the rows are not grouped by {unknown[0]!r}: {keys}")


def _merged(agg: Aggregator, selection: Selection) -> Aggregator:
    template = template_for(agg, selection)
    if template is not agg and template._plan.why_unmergeable:
        raise ValueError(f"cannot merge groups or windows: {template._plan.why_unmergeable}")
    return selected(agg, selection, template)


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


def resample(agg: Aggregator, size: Duration, tz: Any = None) -> Aggregator:
    """A copy with coarser windows, which never close. Without `tz`, they keep the zone that they had."""
    if not any(isinstance(each, Windowed) for each in _wrappers(agg._plan.tree)):
        raise ValueError(f"cannot resample: {agg!r} has no windows")
    options = {"size": plain_duration("size", size), "step": None, "lateness": None, "max_jump": None}
    return _merged(agg, Selection(window_options=options | ({} if tz is None else {"tz": zone_name(tz)})))


def rollup(agg: Aggregator, by: Sequence[str] = ()) -> Aggregator:
    """A copy with the same windows, grouped only by these keys, wherever in the nesting they are."""
    _require_keys(agg, by)
    return _merged(agg, Selection(by=tuple(by)))


def total(agg: Aggregator, by: Sequence[str] = ()) -> Aggregator:
    """A copy with all windows merged, and all groups but those of these keys. Each row counts once."""
    _require_keys(agg, by)
    return _merged(agg, Selection(by=tuple(by), merges_windows=True))

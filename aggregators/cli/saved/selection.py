"""The options of `merge` and `diff` that choose among a state's groups and windows, and pool them."""

import math
from argparse import Namespace
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from typing import Any

import numpy as np

import aggregators as ag
from aggregators.cli import names
from aggregators.cli.errors import Problem, choices, counted, library_refusals, say
from aggregators.cli.output.results import key_text
from aggregators.cli.rows import values
from aggregators.cli.saved.provenance import Input
from aggregators.cli.saved.states import State
from aggregators.compose import history
from aggregators.core.nodes import Key, Node
from aggregators.inputs.keys import spelling
from aggregators.inputs.times import SECOND, as_local_times, bound, zone_name


def takes_part(given: Namespace) -> bool:
    """Whether the options leave anything out, or pool it."""
    return any([given.where, given.start, given.end, given.by, given.window, given.total])


def selected(state: State, given: Namespace) -> State:
    """The part of a state that is asked for. Its inputs say which part, so that other parts may join it."""
    if given.total and given.by:
        raise Problem("--total pools all groups, so it does not go with --by")
    if given.tz and not (given.start or given.end or given.window):
        raise Problem("--tz needs --window, --start or --end")
    if not takes_part(given):
        return state
    agg = state.agg
    with agg._reading() as result:
        opened = result.opened()
        keys = opened.keys or [key for _, leaf in opened.leaves() for key in leaf.keys]
    groups = {key.name: key for key in keys if not key.is_time}
    windows = next((key for key in keys if key.is_time), None)
    if windows is None and (given.start or given.end or given.window):
        raise Problem("these states have no windows; make them with --time and --window")
    where = _where(given.where, groups)
    by = [_key(name.strip(), "--by", groups) for each in given.by for name in each.split(",")]
    with library_refusals():
        held_zone = getattr(windows.values[0], "tzinfo", None) if windows and windows.values else None
        zone = zone_name(given.tz or held_zone)
        start, end = (_seconds_at(end, getattr(given, end), zone) for end in ("start", "end"))
        if start is not None and end is not None and start >= end:
            raise Problem(f"--start {given.start} is not before --end {given.end}")
        if (by or given.total or given.window) and windows and windows.values:
            _say_whole_windows(agg._plan.tree, start, end, zone)
        if where or given.start or given.end:
            agg = history.select(agg, start, end, where)
        late = agg.status().get("late", 0)
        if by or given.total:
            agg = (history.rollup if given.window else history.total)(agg, by)
        if given.window:
            agg = agg.resample(given.window, given.tz)
    if late > agg.status().get("late", 0):  # pooling has taken away the windows that counted them
        say(f"this is without {counted(late, 'row')} that came after their window closed")
    return state._replace(agg=agg, inputs=[_narrowed(each, where, start, end) for each in state.inputs])


def same_groups(baseline: State, given: Namespace) -> State:
    """A baseline with only the groups of --where, as far as it has those keys."""
    held = history.key_names(baseline.agg)
    where = [each for each in given.where if names.find(each.partition("=")[0], held)]
    return selected(baseline, Namespace(**dict.fromkeys(vars(given)) | {"where": where, "by": []}))


def _key(name: str, option: str, groups: dict[str, Key]) -> str:
    if not groups:
        raise Problem(f"these states have no groups for {option}; make them with --by")
    if not (found := names.find(name, list(groups))):
        raise Problem(f"these states have no key {name!r} for {option}; {choices(name, groups)}")
    return found


def _where(conditions: list[str], groups: dict[str, Key]) -> dict[str, list[Any]]:
    """The held keys that were typed. An empty value stands for the missing key."""
    where: dict[str, list[Any]] = {}
    for condition in conditions:
        name, is_pair, text = condition.partition("=")
        if not is_pair:
            raise Problem(f"--where takes KEY=VALUE, as in country=DE, not {condition!r}")
        name, text = _key(name, "--where", groups), names.composed(text)
        held, typed = dict.fromkeys(groups[name].values), {text, *values.key_spellings([text])}
        found = [
            key for key in held if key_text(key) in typed or (key is not None and spelling(key) in typed)
        ]
        if held and not found:
            raise Problem(f"no group has {name}={text!r}; {choices(text, map(key_text, held))}")
        where.setdefault(name, []).extend(found)
    return where


def _seconds_at(end: str, text: str | None, zone: str | None) -> float | None:
    """A time without an offset is in the zone of --tz, or else in that of the windows."""
    if text is None:
        return None
    try:
        number = float(text)
    except ValueError:
        with suppress(ValueError):
            return bound(end, datetime.fromisoformat(text), zone) / SECOND
        number = math.nan
    if not math.isfinite(number):
        raise Problem(f"--{end} takes a time such as 2025-03-01 or 2025-03-01T12:00, not {text!r}")
    # As seconds, 2025 and 20250301 would both be times in 1970.
    if 1970_01_01 <= number <= 2099_12_31 or (zone and 0 < number < 1970_01_01):
        raise Problem(f"--{end} {text} may be a date or seconds; write it as in 2025-03-01")
    return number


def _say_whole_windows(node: Node, start: float | None, end: float | None, zone: str | None) -> None:
    """Pooling hides which windows were taken, so say where their period is not the one that was asked for."""
    while not isinstance(node.aggregator, ag.Windowed):
        node = next(child for child in node.children if child.is_keyed)
    grid = node.aggregator._grid
    for word, time in ("from", start), ("until", end):
        if time is not None:
            before = grid.last(np.array([round(time * SECOND) - 1]))
            edge = grid.start(before + 1) if word == "from" else grid.end(before)
            if edge[0] != round(time * SECOND):
                shown = as_local_times(edge, zone)[0] if zone else float(edge[0] / SECOND)
                say(f"only whole windows can be taken, so rows are counted {word} {key_text(shown)}")


def _narrowed(held: Input, where: dict[str, list[Any]], start: float | None, end: float | None) -> Input:
    low, high = held.span
    span = [low if start is None else max(low, start), high if end is None else min(high, end)]
    typed = {name: list(map(key_text, keys)) for name, keys in where.items()}
    return replace(held, keys=typed | held.keys, span=span)

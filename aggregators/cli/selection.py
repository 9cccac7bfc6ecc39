"""The options of `merge` and `diff` that choose among a state's groups and windows, and pool them."""

from argparse import Namespace
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any
from zoneinfo import ZoneInfo

from aggregators.cli import names
from aggregators.cli.errors import Problem, choices, library_refusals
from aggregators.cli.provenance import Input
from aggregators.cli.results import key_text
from aggregators.cli.states import State
from aggregators.core.nodes import Key
from aggregators.inputs.keys import spelling


def seconds(time: Any) -> float:
    return time.timestamp() if isinstance(time, datetime) else float(time)


def selected(state: State, given: Namespace) -> State:
    """The part of a state that is asked for. Its inputs say which part, so that other parts may join it."""
    by = [name.strip() for each in given.by for name in each.split(",")]
    if given.total and (by or given.window):
        raise Problem("--total pools everything, so it goes with neither --by nor --window")
    if not (given.where or given.start or given.end or by or given.window or given.total or given.tz):
        return state
    agg = state.agg
    with agg._reading() as result:
        keys = result.opened().keys
    groups = {key.name: key for key in keys if not key.is_time}
    windows = next((key for key in keys if key.is_time), None)
    if windows is None and (given.start or given.end or given.window):
        raise Problem("these states have no windows; make them with --time and --window")
    if given.tz and not (given.start or given.end or given.window):
        raise Problem("--tz needs --window, --start or --end")
    where = _where(given.where, groups)
    start, end = (_time(flag, getattr(given, flag[2:]), given.tz, windows) for flag in ("--start", "--end"))
    with library_refusals():
        if where or start is not None or end is not None:
            agg = agg.select(start, end, **where)
        if given.window:
            agg = agg.resample(given.window, given.tz)
        if by or given.total:
            agg = _pooled(agg, [_key(name, "--by", groups) for name in by], keep_windows=bool(given.window))
    return state._replace(agg=agg, inputs=[_narrowed(each, where, start, end) for each in state.inputs])


def _pooled(agg: Any, by: list[str], keep_windows: bool) -> Any:
    return agg.rollup(by) if keep_windows else agg.total(by)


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
        held = dict.fromkeys(groups[name].values)
        found = [
            key
            for key in held
            if key_text(key) == text or (key is not None and spelling(key) == spelling(text))
        ]
        if held and not found:
            raise Problem(f"no group has {name}={text!r}; {choices(text, map(key_text, held))}")
        where.setdefault(name, []).extend(found)
    return where


def _time(option: str, text: str | None, tz: str | None, windows: Key | None) -> datetime | float | None:
    """A time without an offset is in the zone of --tz, or else in that of the windows."""
    if text is None or windows is None:
        return None
    sample = windows.values[0] if windows.values else None
    try:
        if not isinstance(sample, datetime) and text.lstrip("-").replace(".", "", 1).isdigit():
            return float(text)
        time = datetime.fromisoformat(text)
        zone = ZoneInfo(tz) if tz else getattr(sample, "tzinfo", None) or UTC
    except (KeyError, OSError):
        raise Problem(f"--tz {tz!r} is not a zone; name one such as Europe/Berlin") from None
    except ValueError:
        raise Problem(f"{option} takes a time such as 2025-03-01 or 2025-03-01T12:00, not {text!r}") from None
    time = time if time.tzinfo else time.replace(tzinfo=zone)
    return time.timestamp() if isinstance(sample, float) else time


def _narrowed(held: Input, where: dict[str, list[Any]], start: Any, end: Any) -> Input:
    low, high = held.span
    span = [
        low if start is None else max(low, seconds(start)),
        high if end is None else min(high, seconds(end)),
    ]
    return replace(
        held, keys={n: list(map(key_text, keys)) for n, keys in where.items()} | held.keys, span=span
    )

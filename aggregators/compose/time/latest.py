"""What a dashboard shows of a history: one current line for each group, and its late rows."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from aggregators.compose.closing import Closing
from aggregators.compose.groupby import GroupBy
from aggregators.compose.time.watermark import FOREVER
from aggregators.compose.time.windowed import Windowed
from aggregators.compose.time.windows import Windows
from aggregators.core.aggregator import Aggregator
from aggregators.core.nodes import Path
from aggregators.core.results import Result

MAX_STRAYS = 255  # rows, as many as the watermark puts up with in one burst


def sections_with_partial(result: Result) -> Iterator[tuple[Path, Result]]:
    """Like `result.sections()`. The newest windows count as partial, unless known to be complete."""
    for path, section in result.sections():
        if section.size and (state := _outermost_windows(result, path)):
            partial = section.status.get("partial", np.zeros(section.size, bool))
            if (filling := _first_filling(state)) is not None:
                starts = next(key.values for key in section.keys if key.is_time)
                partial = partial | [start >= filling for start in starts]
            section = replace(section, status={**section.status, "partial": partial})
        yield path, section


def latest_windows(sections: Sequence[Result]) -> list[Result]:
    """Only the lines that are their group's latest complete window, or else its first open one."""
    best: dict[tuple[Any, ...], tuple[bool, list[Any], int, int]] = {}
    for number, section in enumerate(sections):
        partial = section.status.get("partial", np.zeros(section.size, bool)).tolist()
        for line, is_partial in enumerate(partial):
            group = tuple(key.values[line] for key in section.keys if not key.is_time)
            starts = [key.values[line] for key in section.keys if key.is_time]
            was_partial, earlier, _, _ = best.setdefault(group, (is_partial, starts, number, line))
            if (was_partial and starts < earlier) if is_partial else (was_partial or starts >= earlier):
                best[group] = is_partial, starts, number, line
    return [
        section.take([line for _, _, owner, line in best.values() if owner == number])
        for number, section in enumerate(sections)
    ]


def _outermost_windows(result: Result, path: Path) -> Windows | None:
    node, states = result.node, result.states
    while not isinstance(node.aggregator, Windowed):
        if inside := node.opened(states, each_row_once=True):
            node, states = inside[0], inside[1].states
        elif path:
            node, path = node.members[path[0]], path[1:]
        else:
            return None
    windows: Windows = states.states[node.positions[0]]
    return windows


def _first_filling(state: Windows) -> Any:
    """If nothing says how far the stream has got: the start of the first window that its newest rows are in.

    A few rows beyond a gap are taken for wrong timestamps.
    """
    if state.complete_until != FOREVER or (state.elsewhere and state.elsewhere.edges[-1] == FOREVER):
        return None
    _, first, last = state.cell_ranges()
    order = np.lexsort([first, last])
    first, last, rows = first[order], last[order], state.inner.counts[order].cumsum()
    few_follow = rows[-1] - rows <= min(MAX_STRAYS, rows[-1] // 20)
    ends_a_stretch = np.diff(last, append=FOREVER) > 1
    return state.grid.labels(first[few_follow & ends_a_stretch][:1], state.dated)[0]


def late_by_group(agg: Aggregator) -> list[tuple[dict[str, Any], int]]:
    """The keys of each group around the windows, and all its late rows, also those of windows handed out."""
    if not (isinstance(agg, Closing) and agg._has_windows):
        return []
    with agg._reading() as result:
        state, groups = result.states.states[0], [dict[str, Any]()]
        while isinstance(agg, GroupBy):
            outer, keys = state.index.decode()
            lines = zip(outer.tolist(), *(key.tolist() for key in keys), strict=True)
            groups = [groups[slot] | dict(zip(agg._names, values, strict=True)) for slot, *values in lines]
            agg, state = agg.agg, state.inner.states[0]
        return list(zip(groups, state.late.tolist(), strict=True))

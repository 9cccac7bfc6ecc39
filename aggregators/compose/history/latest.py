"""What a dashboard shows of a history: one current line for each group, and its late rows."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime
from typing import Any

import numpy as np

from aggregators._util.grouping import totals
from aggregators.compose.groupby import GroupBy
from aggregators.compose.time.closing import Closing
from aggregators.compose.time.watermark import FOREVER
from aggregators.compose.time.windowed import outermost_windows
from aggregators.compose.time.windows import Windows
from aggregators.core.aggregator import Aggregator
from aggregators.core.nodes import Path
from aggregators.core.results import Result

MAX_STRAYS = 255  # rows: the longest burst of wrong timestamps that a watermark withstands
STRAY_SHARE = 1 / 16  # of all rows: one in twenty, with room for chance

Rank = tuple[float, ...]  # of two windows of a group, the one with the greater rank is shown


def sections_with_partial(result: Result) -> Iterator[tuple[Path, Result]]:
    """Like `result.sections()`. The newest windows count as partial, unless known to be complete."""
    for path, section in result.sections():
        if section.size and (state := outermost_windows(result, path)):
            partial = section.status.get("partial", np.zeros(section.size, bool))
            if (unfinished := _first_unfinished(state)) is not None:
                starts = next(key.values for key in section.keys if key.is_time)
                partial = partial | [seconds(start) >= seconds(unfinished) for start in starts]
            section = replace(section, status={**section.status, "partial": partial})
        yield path, section


def seconds(start: datetime | float) -> float:
    return start.timestamp() if isinstance(start, datetime) else start


def latest_windows(section: Result) -> dict[int, Rank]:
    """The line of each group's latest complete window, or else its first open one, and how it ranks."""
    best: dict[tuple[Any, ...], tuple[Rank, int]] = {}
    for line, partial in enumerate(section.status.get("partial", np.zeros(section.size, bool)).tolist()):
        group = tuple(key.values[line] for key in section.keys if not key.is_time)
        starts = (seconds(key.values[line]) for key in section.keys if key.is_time)
        rank = (0, *(-start for start in starts)) if partial else (1, *starts)
        best[group] = max(best.get(group, (rank, line)), (rank, line))
    return {line: rank for rank, line in best.values()}


def _first_unfinished(state: Windows) -> Any:
    """For windows without a watermark: the start of the first one that the newest rows are in.

    Later windows are taken for wrong timestamps if they hold a small share of the rows, and either lie
    beyond a gap or are all nearly empty.
    """
    if state.complete_until != FOREVER or (state.left_out and state.left_out.edges[-1] == FOREVER):
        return None
    _, first, last = state.cell_ranges()
    windows, cells = np.unique(last, return_inverse=True)
    rows = totals(cells, state.inner.counts, len(windows))
    rows_after, gaps = rows.sum() - rows.cumsum(), np.diff(windows, append=FOREVER)
    fullest_after = np.append(np.maximum.accumulate(rows[::-1])[-2::-1], 0)
    usual = np.sort(rows)[np.sort(rows).cumsum().searchsorted(rows.sum() / 2)]  # the median row's window
    few_beyond_a_gap = (gaps > 1) & (rows_after <= MAX_STRAYS)
    far_ahead = gaps > windows - windows[0] + 1
    # A single nearly empty window at the end has only just begun, and is no sign of wrong timestamps.
    all_nearly_empty = (fullest_after <= 2 * STRAY_SHARE * usual) & (windows[-1] > windows + 1)
    newest = windows[
        (rows_after <= STRAY_SHARE * rows.sum()) & (few_beyond_a_gap | far_ahead | all_nearly_empty)
    ][0]
    return state.grid.labels(first[last == newest].min(keepdims=True), state.dated)[0]


def late_by_group(agg: Aggregator) -> list[tuple[dict[str, Any], int]]:
    """The keys of each group around the windows, and all its late rows, also those of popped windows."""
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

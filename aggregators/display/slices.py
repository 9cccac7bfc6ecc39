"""Charts of one measure by group, over windows, or both."""

from __future__ import annotations

import heapq
import math
from collections.abc import Callable, Sequence
from functools import partial
from itertools import compress
from typing import Any

import numpy as np

from aggregators._util.arrays import Array
from aggregators.compose.history import latest
from aggregators.display import text, thinning
from aggregators.display.charts import Chart, Dots, Notice, Point, Timeline, Trace
from aggregators.display.measures import Measure, Reading, badness, plain_values, readings, values
from aggregators.display.survey import Ranking, Survey, line_names
from aggregators.display.views import View

MAX_DOTS = 20
MAX_TRACES = 6
STRETCHES = 200  # a longer series keeps its lowest and its highest window in each of this many stretches


def _subject(measure: Measure) -> str:
    return f"{measure.title} difference" if measure.is_compared else measure.title


def _by(view: View) -> str:
    return text.label(", ".join(key.name for key in view.groups), 24)


def dots(
    survey: Survey,
    title: str,
    note: str,
    names: Sequence[str],
    shown: Sequence[Reading],
    like: Measure,
    reference: float = math.nan,
) -> Dots:
    """Readings side by side; for a comparison their differences, against zero."""
    x_name = " \N{MINUS SIGN} ".join(like.models)
    estimates = [reading.estimate for reading in shown]
    note = text.notes(note, survey.interval_note(shown))
    return Dots(title, note, names, estimates, 0 if like.is_compared else reference, x_name)


def by_group(survey: Survey, groups: View, ranking: Ranking, measure: Measure) -> Chart:
    shown = groups.only(measure.path).take(ranking.order[:MAX_DOTS])
    rule = ranking.rule if measure is survey.featured[0] else "same order"
    sized = zip(line_names(shown.keys, 28), shown.rows.tolist(), strict=True)
    names = [f"{name} ({rows:,})" for name, rows in sized]
    some = f"{shown.size} of {len(ranking.order):,}, " if shown.size < len(ranking.order) else ""
    (found,) = readings(shown, [measure], survey.interval)
    title = f"{_subject(measure)} by {_by(groups)}"
    note = text.notes(some + rule, "rows in brackets")
    chart = dots(survey, title, note, names, found, measure, survey.total(measure))
    chart.x_name = text.notes(chart.x_name or "dashed: all rows", measure.hint)
    return chart


def _seconds(starts: Sequence[Any]) -> Array:
    return np.array(list(map(latest.seconds, starts)), float)


def _lines_to_draw(windows: View, heights: Callable[[], Array]) -> tuple[Array, Array]:
    """The lines to draw, in order of time, and the places among them where windows are missing."""
    assert windows.time
    seconds = _seconds(windows.time.values)
    lines = seconds.argsort(kind="stable")
    seconds = seconds[lines]
    stretch = (seconds[-1] - seconds[0]) / STRETCHES if len(lines) > 2 * STRETCHES else 0
    segment = np.r_[0, np.diff(seconds) > max(1.5 * windows.time.step, stretch)].cumsum()
    if stretch:
        kept = thinning.peaks(seconds, heights()[lines], STRETCHES)
        lines, segment = lines[kept], segment[kept]
    return lines, np.flatnonzero(np.diff(segment)) + 1


def _trace_with_gaps(
    name: str, windows: View, lines: Array, gaps: Array, estimates: Sequence[Point]
) -> Trace:
    """A trace that does not run across gaps."""
    assert windows.time
    points = np.insert(np.array(estimates, float), gaps, np.nan, axis=0).T
    starts = [windows.time.values[line] for line in np.insert(lines, gaps, lines[gaps])]
    return Trace(name, starts, points[0], None if np.isnan(points[1]).all() else points[1:])


def _timeline(
    view: View, title: str, notes: Sequence[str], traces: Sequence[Trace], reference: float
) -> Chart:
    assert view.time
    count = len(set(view.time.values))
    thinned = f"highs and lows of {count:,} windows" if count > 2 * STRETCHES else ""
    x_name = f"Window start ({getattr(view.time.values[0], 'tzinfo', 'seconds')})"
    if unfinished := len({*compress(view.time.values, view.lines.status.get("partial", ()))}):
        notes = [*notes, text.counted(unfinished, "partial window")]
    return Timeline(title, text.notes(thinned, *notes), x_name, traces, reference)


def _worsening(badness: Array, rows: Array) -> float:
    """How clearly a series of windows, in order of time, ends worse than it began.

    It is the CUSUM statistic: the rise in the mean at the best point of change, over its standard error if
    every row varied alike. So a small group needs a larger rise than a large one.
    """
    known = np.isfinite(badness) & (rows > 0)
    if np.count_nonzero(known) < 2:
        return -np.inf
    rows_before, sum_before = rows[known].cumsum(), (badness[known] * rows[known]).cumsum()
    rows_after, sum_after = rows_before[-1] - rows_before[:-1], sum_before[-1] - sum_before[:-1]
    rise = sum_after / rows_after - sum_before[:-1] / rows_before[:-1]
    return float(np.max(rise / np.sqrt(1 / rows_after + 1 / rows_before[:-1])))


def _charted_groups(survey: Survey, view: View, measure: Measure) -> tuple[list[tuple[str, View]], str]:
    """The name and the windows of each group that gets a line, and a note on the others."""
    assert view.time
    lines: dict[Any, list[int]] = {}
    groups = list(zip(*(key.values for key in view.groups), strict=True))
    for line in _seconds(view.time.values).argsort(kind="stable").tolist():
        lines.setdefault(groups[line], []).append(line)
    chosen, note, rows = set(lines), "", view.rows
    if len(lines) > MAX_TRACES and measure.better:
        bad, flagged = badness(measure, values(view, [measure])[0]), survey.worse_groups
        order = {key: (key in flagged, _worsening(bad[at], rows[at])) for key, at in lines.items()}
        chosen = set(heapq.nlargest(MAX_TRACES, lines, key=order.__getitem__))
        note = f"the {MAX_TRACES} of {len(lines):,} groups that got worse most"
    elif len(lines) > MAX_TRACES:
        chosen = set(heapq.nlargest(MAX_TRACES, lines, key=lambda key: rows[lines[key]].sum()))
        note = f"the {MAX_TRACES} largest of {len(lines):,} groups"
    return [
        (text.fitted(key, 36), view.take(lines[key])) for key in dict.fromkeys(groups) if key in chosen
    ], note


def over_time(survey: Survey, view: View, measure: Measure) -> Chart:
    """A line for each of the groups that got worse most, or one if there are no groups."""
    view = view.only(measure.path)
    series, left_out = _charted_groups(survey, view, measure) if view.groups else ([("", view)], "")
    traces, shown = [], []
    for name, windows in series:
        lines, gaps = _lines_to_draw(windows, partial(plain_values, windows, measure))
        (found,) = readings(windows.take(lines), [measure], survey.interval)
        traces.append(_trace_with_gaps(name, windows, lines, gaps, [each.estimate for each in found]))
        shown += found
    title = f"{_subject(measure)} over time" + (f", by {_by(view)}" if view.groups else "")
    notes = left_out, " \N{MINUS SIGN} ".join(measure.models), measure.hint, survey.interval_note(shown)
    if all(math.isnan(each.estimate.value) for each in shown):
        return Notice(title, left_out, "Undefined in every window.")
    return _timeline(view, title, notes, traces, 0 if measure.is_compared else math.nan)


def rows_over_time(windows: View) -> Chart:
    lines, gaps = _lines_to_draw(windows, lambda: windows.rows)
    trace = _trace_with_gaps("", windows, lines, gaps, list(map(Point, windows.rows[lines])))
    return _timeline(windows, "Rows in each window", [], [trace], 0)

"""Charts of one measure by group, over windows, or both."""

from __future__ import annotations

import math
from collections.abc import Sequence
from datetime import datetime
from typing import Any

import numpy as np

from aggregators.common import Array
from aggregators.display import text, thinning
from aggregators.display.charts import Chart, Dots, Timeline, Trace
from aggregators.display.measures import Measure, Reading, readings, values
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
    return Dots(
        title,
        text.notes(note, survey.interval_note(shown)),
        names,
        estimates,
        0 if like.is_compared else reference,
        x_name,
    )


def by_group(survey: Survey, groups: View, ranking: Ranking, measure: Measure) -> Chart:
    shown = groups.only(measure.path).take(ranking.order[:MAX_DOTS])
    rule = ranking.rule if measure is survey.telling[0] else "same order"
    names = [
        f"{name} ({rows:,})"
        for name, rows in zip(line_names(shown.keys, 22), shown.rows.tolist(), strict=True)
    ]
    some = f"{shown.size} of {groups.size:,}, " if shown.size < groups.size else ""
    (found,) = readings(shown, [measure], survey.level)
    title = f"{_subject(measure)} by {_by(groups)}"
    chart = dots(
        survey,
        title,
        text.notes(some + rule, "rows in brackets"),
        names,
        found,
        measure,
        survey.total(measure),
    )
    chart.x_name = text.notes(chart.x_name or "dashed: all rows", measure.hint)
    return chart


def _seconds(starts: Sequence[Any]) -> Array:
    return np.array([each.timestamp() if isinstance(each, datetime) else each for each in starts], float)


def _trace(
    survey: Survey, measure: Measure, name: str, windows: View, step: float
) -> tuple[Trace, list[Reading]]:
    assert windows.time
    seconds = _seconds(windows.time.values)
    lines = seconds.argsort(kind="stable")
    seconds = seconds[lines]
    stretch = (seconds[-1] - seconds[0]) / STRETCHES if len(lines) > 2 * STRETCHES else 0
    spell = np.r_[0, np.diff(seconds) > max(1.5 * step, stretch)].cumsum()  # no line joins two spells
    if stretch:
        by_model = values(windows, [measure])[0][:, lines]
        kept = thinning.peaks(
            seconds, by_model[0] - by_model[1] if measure.is_compared else by_model[0], STRETCHES
        )
        lines, spell = lines[kept], spell[kept]
    (found,) = readings(windows.take(lines), [measure], survey.level)
    breaks = np.flatnonzero(np.diff(spell)) + 1
    points = np.insert(np.array([each.estimate for each in found]), breaks, np.nan, axis=0).T
    starts = [windows.time.values[line] for line in np.insert(lines, breaks, lines[breaks])]
    return Trace(name, starts, points[0], None if np.isnan(points[1]).all() else points[1:]), found


def over_time(survey: Survey, view: View, measure: Measure) -> Chart:
    """A line for each of the largest groups, or one if there are no groups."""
    view = view.only(measure.path)
    assert view.time
    starts = np.unique(_seconds(view.time.values))
    step, series, left_out = view.time.step, [("", view)], ""
    if view.groups:
        lines: dict[Any, list[int]] = {}
        for line, key in enumerate(zip(*(key.values for key in view.groups), strict=True)):
            lines.setdefault(key, []).append(line)
        rows = view.rows
        largest = sorted(lines, key=lambda key: -rows[lines[key]].sum())[:MAX_TRACES]
        series = [
            (", ".join(text.label(each, 20) for each in key), view.take(lines[key]))
            for key in lines
            if key in largest
        ]
        left_out = f"the {MAX_TRACES} largest of {len(lines):,} groups" if len(lines) > MAX_TRACES else ""
    traces, found = zip(*(_trace(survey, measure, *each, step) for each in series), strict=True)
    thinned = f"highs and lows of {len(starts):,} windows" if len(starts) > 2 * STRETCHES else ""
    about = " \N{MINUS SIGN} ".join(measure.models) or ("" if left_out or thinned else measure.hint)
    note = text.notes(
        about, left_out, thinned, survey.interval_note([each for some in found for each in some])
    )
    title = f"{_subject(measure)} over time" + (f", by {_by(view)}" if view.groups else "")
    x_name = f"Window start ({'UTC' if isinstance(view.time.values[0], datetime) else 'seconds'})"
    return Timeline(title, note, x_name, traces, 0 if measure.is_compared else math.nan)

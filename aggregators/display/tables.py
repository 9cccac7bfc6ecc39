"""HTML tables of results, for notebooks and for the page."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from html import escape
from typing import Any

import numpy as np

from aggregators.core.aggregator import Aggregator
from aggregators.core.questions import Interval
from aggregators.core.tables import Table
from aggregators.display import text
from aggregators.display.charts import Point
from aggregators.display.measures import Measure, Reading, readings
from aggregators.display.survey import Survey
from aggregators.display.views import View, viewing

NOTEBOOK_LINES = 40
NOTEBOOK_COLUMNS = 14
FEW_ROWS = 30


def table(headings: Iterable[str], lines: Iterable[str]) -> str:
    return f"<table><thead><tr>{''.join(headings)}</tr></thead><tbody>{''.join(lines)}</tbody></table>"


def heading(name: str, kind: str = "") -> str:
    return f'<th scope="col" class="{kind}">{text.markup(name)}</th>'


def number_cell(estimate: Point, signed: bool = False, kind: str = "") -> str:
    ends = text.span(estimate.low, estimate.high, signed)
    small = ends and f" <small>{ends}</small>"
    return f'<td class="{kind}">{text.number(estimate.value, signed)}{small}</td>'


def _comparison_headings(measure: Measure, prefix: str = "") -> list[str]:
    names = [*(prefix + name for name in measure.models), "Difference", "p\N{NON-BREAKING HYPHEN}value"]
    return list(map(heading, names))


def _p_value_cell(p_value: float) -> str:
    return f"<td>{escape(text.p_value(p_value).lstrip('p= ')) or text.UNDEFINED}</td>"


def _comparison_cells(reading: Reading) -> str:
    sides = "".join(map(number_cell, reading.sides))
    return sides + number_cell(reading.estimate, True, "lead") + _p_value_cell(reading.p_value)


def verdict(measure: Measure, reading: Reading) -> str:
    """Which model is better, if the interval of the difference leaves out zero."""
    if not measure.better or math.isnan(reading.estimate.low):
        return ""
    a, b = (measure.badness(side.value) for side in reading.sides)
    ideal = measure.ideal or 0
    opposite = (reading.sides[0].value - ideal) * (reading.sides[1].value - ideal) < 0
    if opposite or reading.estimate.low <= 0 <= reading.estimate.high:
        return '<span class="quiet">unclear</span>'
    return f"<b>{text.markup(measure.models[int(b < a)])}</b>"


def totals_table(names: Sequence[str], chosen: Sequence[Measure], found: Sequence[Reading]) -> str:
    """A line for each measure. Either all of them are comparisons of the same two models, or none is."""
    starts = [f'<tr><th scope="row" class="key">{text.markup(name)}</th>' for name in names]
    if not chosen[0].is_compared:
        cells = [number_cell(reading.estimate) for reading in found]
        headings = [heading("Value")]
    else:
        both = zip(chosen, found, strict=True)
        cells = [f"{_comparison_cells(read)}<td>{verdict(each, read)}</td>" for each, read in both]
        headings = [*_comparison_headings(chosen[0]), heading("Better")]
    lines = (f"{start}{rest}</tr>" for start, rest in zip(starts, cells, strict=True))
    return table([heading("Metric", "key"), *headings], lines)


def by_models(chosen: Sequence[Measure]) -> list[list[Measure]]:
    """The measures that can share a table."""
    alike: dict[tuple[str, ...], list[Measure]] = {}
    for measure in chosen:
        alike.setdefault(tuple(measure.models), []).append(measure)
    return list(alike.values())


def lines_table(
    view: View, names: Sequence[str], chosen: Sequence[Measure], interval: Interval | None
) -> str:
    """A line for each group or window. Of compared measures, only the first shows both models."""
    columns = [
        [f'<th scope="row" class="key">{text.markup(value, 60)}</th>' for value in key.values]
        for key in view.keys
    ]
    columns.append([f'<td class="{"few" * (rows < FEW_ROWS)}">{rows:,}</td>' for rows in view.rows.tolist()])
    headings = [*(heading(key.name, "key") for key in view.keys), heading("rows")]
    for name, status in view.lines.status.items():
        if status.any():
            headings.append(heading(name.replace("_", " ")))
            shown = ("yes" * each if status.dtype == bool else f"{each:,}" for each in status.tolist())
            columns.append([f"<td>{each}</td>" for each in shown])
    for name, measure, found in zip(names, chosen, readings(view, chosen, interval), strict=True):
        if measure.is_compared and measure is chosen[0]:
            headings += _comparison_headings(measure, f"{name}: ")
            columns.append(list(map(_comparison_cells, found)))
        else:
            headings.append(heading(f"{name} difference" if measure.is_compared else name))
            kind = "lead" if measure is chosen[0] else ""
            columns.append([number_cell(each.estimate, measure.is_compared, kind) for each in found])
    return table(headings, (f"<tr>{''.join(cells)}</tr>" for cells in zip(*columns, strict=True)))


def diff_table(found: Table, keys: Sequence[str], lines: Sequence[int]) -> str:
    """Some lines of the table that `diff` returns."""
    names = [*keys, "metric"]
    numbers = ["rows", "before", "after", "difference", "p\N{NON-BREAKING HYPHEN}value"]

    def cells(line: dict[str, Any]) -> Iterator[str]:
        yield from (f'<th scope="row" class="key">{text.markup(line[name], 60)}</th>' for name in names)
        yield f"<td>{line['rows']:,}</td>"
        yield from (number_cell(Point(line[side])) for side in ("before", "after"))
        yield number_cell(Point(line["difference"], line["low"], line["high"]), True, "lead")
        yield _p_value_cell(line["p_value"])

    rows = ("".join(cells({name: column[line] for name, column in found.items()})) for line in lines)
    return table(
        [*(heading(name, "key") for name in names), *map(heading, numbers)], map("<tr>{}</tr>".format, rows)
    )


def _notebook_table(survey: Survey) -> str:
    view, limit = survey.view, NOTEBOOK_COLUMNS if survey.view.keys else NOTEBOOK_LINES
    chosen = survey.measures
    if len(chosen) > limit:  # classes give way to whole metrics
        chosen = [*survey.scalars, *(each for each in chosen if each.part)][:limit]
    numeric = {measure.path for measure in survey.measures}
    others = ["/".join(path) or "the value" for path in view.members if path not in numeric]
    more = len(survey.measures) - len(chosen)
    left_out = [text.counted(more, "more value")] if more else []
    if view.keys:
        lines, half = np.arange(view.size), NOTEBOOK_LINES // 2
        if view.size > NOTEBOOK_LINES:
            lines = np.r_[lines[:half], lines[-half:]]
            left_out.insert(0, f"{text.counted(view.size - NOTEBOOK_LINES, 'line')} after the first {half}")
        html = lines_table(view.take(lines), [each.name for each in chosen], chosen, None)
    else:
        alike = by_models(chosen)
        html = "".join(totals_table([m.name for m in each], each, survey.totals(each)) for each in alike)
    left_out += [text.label(name) for name in others[:5]] + ["others"] * (len(others) > 5)
    if left_out:
        html += f"<p><small>Not shown: {escape(', '.join(left_out))}. See <code>compute()</code>.</small></p>"
    return html


def notebook(agg: Aggregator) -> str | None:
    """A table of a report, of groups or of windows. None where the plain repr says as much."""
    with viewing(agg) as views:
        found = [Survey(view) for view in views]
        lone = [each.models == [""] and not each.path for each in views[0].members.values()] == [True]
        if not agg.rows or not any(each.view.keys or (each.measures and not lone) for each in found):
            return None
        tables = "".join(map(_notebook_table, found))
        counts = text.notes(text.counted(agg.rows, "row"), *text.lacking(agg.status()))
        caption = f"<code>{text.markup(agg._call(), 200)}</code> {counts}"
    # These classes keep MathJax, old and new, from reading a pair of dollar signs as maths.
    return f'<div class="tex2jax_ignore mathjax_ignore"><p>{caption}</p>{tables}</div>'

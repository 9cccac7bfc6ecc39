"""One self-contained page: the headline values, the charts, and the slices with the worst first."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from html import escape
from importlib.resources import files
from itertools import islice

from aggregators._util.arrays import Array
from aggregators.core.aggregator import Aggregator
from aggregators.core.nodes import Node
from aggregators.core.questions import Interval
from aggregators.core.tables import Table
from aggregators.display import slices, tables, text
from aggregators.display.charts import Chart
from aggregators.display.measures import Measure, Reading, report_of
from aggregators.display.pictures import overall_charts
from aggregators.display.plots import require_matplotlib
from aggregators.display.survey import Ranking, Survey, surveys
from aggregators.display.svg import svg
from aggregators.display.views import View, viewing

MAX_HEADLINES = 48
MAX_CHARTS = 12
MAX_SLICES = 50
MAX_WINDOWS = 10
MAX_COLUMNS = 6
MAX_TIMELINES = 3

Block = str | list[Chart]  # charts are drawn last, when updates no longer wait
_POLICY = "default-src 'none'; style-src 'unsafe-inline'"


def _paragraph(*sentences: str) -> str:
    return f"<p>{escape(' '.join(filter(None, sentences)))}</p>" if any(sentences) else ""


def _scrolling(table: str) -> str:
    return f'<div class="scroll" tabindex="0">{table}</div>'


def _tile(measure: Measure, reading: Reading, lead: bool) -> str:
    value, low, high = reading.estimate
    ends = text.span(low, high)
    shown = text.amount(value) if value >= 2 and not measure.better else text.number(value)
    return (
        f'<div class="{"lead" * lead}" title="{measure.hint}"><dt>{text.markup(measure.title)}</dt>'
        f"<dd>{shown}{measure.unit * math.isfinite(value)}{ends and f'<small>{ends}</small>'}</dd></div>"
    )


def _about_intervals(interval: Interval, found: Sequence[Reading]) -> str:
    lacking = [each for each in found if math.isnan(each.estimate.low)]
    causes = {"needs a bootstrap" if each.needs_bootstrap else "could not be estimated" for each in lacking}
    why = " or ".join(sorted(causes))
    if len(lacking) == len(found):
        return _paragraph(f"No interval is shown: it {why}.")
    kind = "sequential confidence" if interval.sequential else "confidence"
    figures = f"Small figures are {text.percent(interval.level)} {kind} intervals."
    return _paragraph(figures, why and f"Where there is none, it {why}.")


def _headlines(survey: Survey) -> Iterator[Block]:
    numbers = survey.scalars[:MAX_HEADLINES]
    for alike in tables.by_models(numbers):
        found = survey.totals(alike)
        if alike[0].is_compared:
            yield _scrolling(tables.totals_table([each.title for each in alike], alike, found))
            yield _paragraph(
                "The difference is {} minus {}, on the same rows,".format(*alike[0].models),
                f"with its {text.percent(survey.level or 0.95)} interval.",
                "A model is named as better where that interval leaves out zero.",
            )
            continue
        both = zip(alike, found, strict=True)
        tiles = "".join(_tile(each, reading, [each] == survey.featured[:1]) for each, reading in both)
        yield f'<dl class="tiles">{tiles}</dl>'
        if survey.interval:
            yield _about_intervals(survey.interval, found)
    if more := sum(not each.part for each in survey.measures) - len(numbers):
        yield _paragraph(f"Left out: {text.counted(more, 'more value')}.")


def _table(survey: Survey, lines: View, chosen: Array) -> str:
    numbers = survey.featured[:MAX_COLUMNS]
    numbers = numbers[:3] if numbers and numbers[0].is_compared else numbers
    shown = lines.only(*(each.path for each in numbers)).take(chosen)
    table = _scrolling(tables.lines_table(shown, [each.title for each in numbers], numbers, survey.interval))
    few = f"* Fewer than {tables.FEW_ROWS} rows: these values may owe much to chance."
    return table + _paragraph(few * bool((shown.rows < tables.FEW_ROWS).any()))


def _large_slices(lines: View, ranking: Ranking, limit: int) -> Ranking | None:
    """Among many slices the worst tend to be the tiniest. If they hide the others, rank those apart."""
    large = lines.rows[ranking.order] >= tables.FEW_ROWS
    if large[limit:].any() and large[:limit].mean() < 0.5:
        return Ranking(ranking.order[large], f"{ranking.rule}, with at least {tables.FEW_ROWS} rows")
    return None


def _left_out(ranking: Ranking, limit: int) -> str:
    more = len(ranking.order) - limit
    return f"The first {limit} are shown, and {more:,} left out." if more > 0 else ""


def _worst(survey: Survey, lines: View, ranking: Ranking, noun: str, limit: int) -> Iterator[Block]:
    lead, large = survey.featured[0] if survey.featured else None, _large_slices(lines, ranking, limit)
    limit = min(limit, MAX_SLICES // 2) if large else limit
    by = f", by {lead.title} ({lead.hint})" if lead and lead.better else ""
    undefined = f"Where {lead.title} is undefined ({ranking.undefined:,}) they rank last." if lead else ""
    order = f"{text.counted(lines.size, noun)}, {ranking.rule}{by}."
    yield _paragraph(order, undefined * bool(ranking.undefined), _left_out(ranking, limit))
    yield _table(survey, lines, ranking.order[:limit])
    if large:
        yield f"<h3>With at least {tables.FEW_ROWS} rows</h3>"
        order = f"{text.counted(len(large.order), noun)}, in the same order."
        yield _paragraph(order, _left_out(large, limit))
        yield _table(survey, lines, large.order[:limit])


def _slices(survey: Survey) -> Iterator[Block]:
    numbers = survey.featured[:MAX_COLUMNS]
    view = survey.view.only(*(each.path for each in numbers))
    names = text.markup(" and ".join(key.name for key in view.groups))
    if view.groups:
        groups = view.by_group()
        ranking = survey.ranking(groups)
        resampled = any(member.resampler for member in view.members.values())
        limit = slices.MAX_DOTS if resampled else MAX_SLICES  # each resampled line costs hundreds of others
        large = _large_slices(groups, ranking, limit)
        drawn = zip([ranking, large or ranking], numbers[:1] * 2 if large else numbers, strict=False)
        yield f"<h2>By {names}</h2>"
        yield [slices.by_group(survey, groups, *each) for each in drawn]
        yield from _worst(survey, groups, ranking, "group", limit)
    if view.time:
        windows = view.by_time()
        series = [(windows, measure) for measure in numbers[:MAX_TIMELINES]]
        series[1:2] = [(view, numbers[0])] if view.groups and numbers else series[1:2]
        yield "<h2>Over time</h2>"
        yield [*(slices.over_time(survey, *each) for each in series), slices.rows_over_time(windows)]
        yield from _worst(survey, windows, survey.ranking(windows), "window", MAX_WINDOWS)
    if view.groups and view.time:
        yield f"<h2>By {names} and window</h2>"
        yield from _worst(survey, view, survey.ranking(view), "slice", MAX_WINDOWS)


def _section(survey: Survey) -> Iterator[Block]:
    if survey.view.name:
        yield f"<h2>{text.markup(' / '.join(survey.view.name))}</h2>"
    if not survey.overall.rows[0]:
        yield _paragraph("No rows to show.")
        return
    yield from _headlines(survey)
    charts = list(islice(overall_charts(survey), MAX_CHARTS + 1))
    yield charts[:MAX_CHARTS]
    yield _paragraph(f"Left out: the charts after the first {MAX_CHARTS}." * (len(charts) > MAX_CHARTS))
    yield from _slices(survey)


def _decay(node: Node) -> list[str]:
    """How older rows are weighted, if anything in the tree says."""
    if (half_life := node.aggregator.options().get("half_life")) and node.children:
        return [f"weights halve every {half_life}{'' if isinstance(half_life, str) else ' s'}"]
    return [] if node.members else [note for child in node.children for note in _decay(child)]


def _against_baseline(table: Table, level: float, found: Sequence[Survey]) -> Iterator[Block]:
    """The lines of `diff` that are worse. Their groups are then the first to be charted."""
    keys = list(table)[: list(table).index("metric")]
    worse = [line for line, is_worse in enumerate(table["worse"]) if is_worse]
    for survey in found:
        names = [key.name for key in survey.view.groups]
        if set(names) <= set(keys):
            survey.worse_groups = {tuple(table[name][line] for name in names) for line in worse}
    tested = len(
        {*worse, *(line for line, p_value in enumerate(table["p_value"]) if not math.isnan(p_value))}
    )
    yield "<h2>Against the baseline</h2>"
    yield _paragraph(
        f"{len(worse):,} of {text.counted(tested, 'tested line')} got worse.",
        f"If nothing had changed, the chance of flagging any would be at most {text.percent(1 - level)}.",
        f"{len(table['worse']) - tested:,} more could not be tested." * (tested < len(table["worse"])),
        f"The first {MAX_SLICES} are shown." * (len(worse) > MAX_SLICES),
    )
    if worse:
        yield _scrolling(tables.diff_table(table, keys, worse[:MAX_SLICES]))
    yield "<h2>All current rows</h2>"


def _summary(agg: Aggregator, found: Sequence[Survey]) -> str:
    view, held = found[0].view, int(found[0].overall.rows[0])
    report, models = report_of(view), next(iter(view.members.values())).models
    return text.notes(
        f"{report.task.capitalize()} report" if report else "",
        " against ".join(models),
        text.counted(agg.rows, "row"),
        f"{held:,} of them in these values" if held != agg.rows and len(found) == 1 else "",
        *_decay(agg._plan.tree),
        *text.lacking(agg.status()),
    )


def _rendered(block: Block) -> str:
    if isinstance(block, str):
        return block
    figures = "".join(
        f"<figure><figcaption><b>{escape(chart.title)}</b> <small>{escape(chart.note)}</small></figcaption>"
        f"{svg(chart)}</figure>"
        for chart in block
    )
    return figures and f'<div class="charts">{figures}</div>'


def page(
    agg: Aggregator,
    title: str = "Evaluation report",
    level: float | None = None,
    *,
    metric: str | None = None,
    sequential: bool = False,
    diff: Table | None = None,
) -> str:
    """The text of an HTML page that needs no network and runs no script. Save it as UTF-8.

    Args:
        agg: Any aggregator.
        title: The page's heading.
        level: If given, such as 0.95, adds confidence intervals.
        metric: The member of a report that ranks the groups and windows.
        sequential: Whether the intervals must hold however often the page is made anew.
        diff: The table of `ag.diff(baseline, agg)`, at this `level` or else 0.95. Its worse lines come first.
    """
    if not isinstance(title, str):
        raise TypeError(f"title must be a string, not {title!r:.60}; for intervals, pass level=0.95")
    require_matplotlib()
    with viewing(agg) as views:
        found = surveys(views, None if level is None else Interval(level, sequential), metric)
        blocks: list[Block] = [_paragraph(_summary(agg, found))]
        blocks += _against_baseline(diff, level or 0.95, found) if diff else ()
        blocks += (block for each in found for block in _section(each))
    style = files(__package__).joinpath("page.css").read_text("utf-8")
    body = "\n".join(filter(None, map(_rendered, blocks)))
    return f"""<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{_POLICY}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{escape(text.label(title, 200))}</title>
<style>{style}</style>
</head>
<body><main>
<h1>{text.markup(title, 200)}</h1>
{body}
<footer>Computed by aggregators: <code>{text.markup(agg._call(), 400)}</code></footer>
</main></body>
</html>
"""

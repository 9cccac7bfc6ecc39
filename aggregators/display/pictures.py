"""Which charts suit an aggregator."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from aggregators.display import curves, slices, text
from aggregators.display.charts import Chart, Dots, Notice, Timeline, Trace
from aggregators.display.confusion import confusion
from aggregators.display.measures import Measure, readings, report_of
from aggregators.display.survey import Survey
from aggregators.display.views import Member, View
from aggregators.metrics.calibration import Calibration
from aggregators.metrics.labels import ConfusionMatrix
from aggregators.metrics.scores import ScoreMetric
from aggregators.states.label_table import LabelTable

MAX_DEPTHS = 40
_CURVE_KINDS: dict[str, curves.Kind] = {
    "PRCurve": "pr",
    "AUPRC": "pr",
    "AveragePrecision": "pr",
    "PrecisionAtRecall": "pr",
    "RecallAtPrecision": "pr",
    "DETCurve": "det",
}


def _kind(member: Member) -> curves.Kind:
    return _CURVE_KINDS.get(type(member.metric).__name__, "roc")


def _curve(survey: Survey, view: View, member: Member) -> Chart | None:
    if isinstance(member.metric, Calibration):
        return curves.reliability(survey, view, member)
    if isinstance(member.metric, ScoreMetric):
        return curves.score_curves(survey, view, member, _kind(member))
    return None


def _parts(survey: Survey, member: Member) -> Chart | None:
    """A value for each class or output."""
    if not (parts := survey.worst_parts(member)):
        return None
    shown = parts[: slices.MAX_DOTS]
    noun = "output" if hasattr(member.metric, "multioutput") else "class"
    some = f"{len(shown)} of {len(parts):,}" if len(shown) < len(parts) else ""
    note = ", ".join(filter(None, [some, "worst first" if parts[0].better else ""]))
    names = [text.label(each.part[0], 24) for each in shown]
    title = f"{parts[0].metric_title.replace('(class N)', 'Log-loss')} by {noun}"
    return slices.dots(survey, title, note, names, survey.totals(shown), parts[0])


def _numbers(survey: Survey, chosen: list[Measure]) -> Chart:
    shown = chosen[: slices.MAX_DOTS]
    note = f"the first {len(shown)} of {len(chosen):,}" if len(shown) < len(chosen) else ""
    found, names = survey.totals(shown), [each.title for each in shown]
    if all(each.is_compared for each in shown):
        if len(shown) > 1:
            return slices.dots(survey, "Differences", note, names, found, shown[0])
        a, b = (f"{name}: {each}" for name, each in zip(shown[0].models, found[0].sides, strict=True))
        chart = slices.dots(
            survey, f"{names[0]} difference", text.p_value(found[0].p_value), [f"{a}\n{b}"], found, shown[0]
        )
        chart.x_name = text.notes(chart.x_name, shown[0].hint)
        return chart
    names = [f"{each.title} difference" if each.is_compared else each.title for each in shown]
    rows = text.counted(int(survey.overall.rows[0]), "row")
    series = [("", [each.estimate for each in found])]
    return Dots("Over " + rows, text.notes(note, survey.interval_note(found)), names, series)


def _depths(survey: Survey) -> Chart:
    """A ranking report's NDCG at each depth."""
    depths = np.unique(np.linspace(1, len(survey.measures) // 2, MAX_DEPTHS).astype(int))
    chosen = [survey.measures[depth - 1] for depth in depths]
    found = [each[0] for each in readings(survey.overall, chosen, survey.level)]
    traces = []
    for model, name in enumerate(chosen[0].models):
        points = np.array([each.sides[model] if each.sides else each.estimate for each in found]).T
        traces.append(Trace(name, depths, points[0], points[1:]))
    return Timeline("NDCG by depth", survey.interval_note(found) if survey.level else "", "k", traces)


def _has_matrix(member: Member) -> bool:
    return isinstance(member.metric, ConfusionMatrix)


def is_shown(survey: Survey, member: Member) -> bool:
    """Whether a metric has a number or a chart."""
    drawn = isinstance(member.metric, ScoreMetric | Calibration) or _has_matrix(member)
    return drawn or member.path in survey.numeric


def _of_member(survey: Survey, member: Member) -> Chart | None:
    if _has_matrix(member):
        return confusion(member)
    return _curve(survey, survey.overall, member) or _parts(survey, member)


def overall_charts(survey: Survey) -> Iterator[Chart]:
    """Every chart of all the rows together, the most natural first. Metrics that share scores share curves."""
    members, report = list(survey.overall.members.values()), report_of(survey.view)
    task = report.task if report else None
    if len(compared := [each for each in survey.scalars if each.is_compared and each.better]) > 1:
        yield _numbers(survey, compared)
    if task == "ranking":
        yield _depths(survey)
    drawn: dict[tuple[int, str], Member] = {}
    for member in sorted(members, key=lambda each: type(each.metric).__name__ == "AUPRC"):
        if isinstance(member.metric, ScoreMetric):
            drawn.setdefault((id(member.states()[0]), _kind(member)), member)
    if task in ("binary", "anomaly"):
        for (state, _), member in list(drawn.items()):
            drawn.setdefault((state, "pr"), member)
    for (_, kind), member in drawn.items():
        yield _named(survey, member, curves.score_curves(survey, survey.overall, member, kind))  # type: ignore[arg-type]
    tabled = [each for each in members if _has_matrix(each)]
    if report and not tabled and task in ("binary", "multiclass", "multilabel"):
        tabled = [each for each in members if isinstance(each.states()[0], LabelTable)][:1]
    for member in tabled:
        yield from (_named(survey, member, confusion(member, model)) for model in range(len(member.models)))
    if task == "binary" and (loss := survey.overall.members.get(("log_loss",))) and not loss.metric.logits:
        yield curves.reliability(survey, survey.overall, members[0])
    elif task in ("binary", "anomaly"):
        yield curves.score_curves(survey, survey.overall, members[0], "det")
    for member in members:
        if isinstance(member.metric, Calibration):
            yield _named(survey, member, curves.reliability(survey, survey.overall, member))
        elif chart := _parts(survey, member):
            yield chart


def _named(survey: Survey, member: Member, chart: Chart) -> Chart:
    """In a collection of the user's own, say whose chart it is."""
    if member.path and not report_of(survey.view):
        chart.title += f" ({text.label(' / '.join(member.path), 20)})"
    return chart


def _of_slices(survey: Survey) -> Chart:
    view = survey.view
    if survey.telling:
        if view.time:
            return slices.over_time(survey, view, survey.telling[0])
        return slices.by_group(survey, view, survey.ranking(view), survey.telling[0])
    member = view.members[survey.asked.path] if survey.asked else next(iter(view.members.values()))
    if chart := _curve(survey, view, member):
        return chart
    raise TypeError(
        f"{member.metric!r} has no single number to draw for each group or window; use a metric such as "
        "Accuracy(), or see all the rows together with aggregators.display.html.page"
    )


def natural_chart(survey: Survey) -> Chart:
    """The one chart that `plot` draws."""
    members = list(survey.overall.members.values())
    if not survey.overall.rows[0]:
        return Notice("", "", "No rows yet.")
    if survey.view.keys:
        return _of_slices(survey)
    if member := survey.asked or (members[0] if len(members) == 1 else None):
        numbers = [each for each in survey.scalars if each.path == member.path] or [
            each for each in survey.measures if each.path == member.path and not each.part
        ]
        chart = None if numbers and numbers[0].is_compared else _of_member(survey, member)
    else:
        numbers = [each for each in survey.scalars if each.better] or survey.scalars
        chart = next(overall_charts(survey), None) if report_of(survey.view) or not numbers else None
    if chart or numbers:
        return chart or _numbers(survey, numbers)
    raise TypeError(f"{(member or members[0]).metric!r} has no picture; read its values with compute()")

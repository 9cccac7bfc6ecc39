"""Which charts suit an aggregator."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from aggregators.display import curves, slices, text
from aggregators.display.charts import Chart, Curves, Dots, Notice, Point, Timeline, Trace
from aggregators.display.confusion import class_sizes, confusion, pair_confusion
from aggregators.display.measures import Measure, readings, report_of
from aggregators.display.survey import Survey
from aggregators.display.views import Member, View
from aggregators.metrics.classification.calibration import Calibration
from aggregators.metrics.classification.labels import ConfusionMatrix
from aggregators.metrics.classification.predictions import LabelMetric
from aggregators.metrics.clustering.pair_counts import PairConfusionMatrix
from aggregators.metrics.scores.areas import AUPRC, AveragePrecision
from aggregators.metrics.scores.base import ScoreMetric
from aggregators.metrics.scores.curves import ConfusionAtThresholds, DETCurve, MetricAtThresholds, PRCurve
from aggregators.metrics.scores.thresholds import OperatingPoint
from aggregators.states.label_table import LabelTable
from aggregators.states.scores.by_class import Scores

MAX_DEPTHS = 40
_BY_CLASS = {"Class accuracy": "Accuracy", "(class N)": "Log-loss"}


def _kind(member: Member) -> curves.CurveKind:
    if isinstance(member.metric, PRCurve | AUPRC | AveragePrecision | OperatingPoint):
        return "pr"
    return "det" if isinstance(member.metric, DETCurve) else "roc"


def _has_scores(member: Member) -> bool:
    """Whether a metric keeps each class's scores against the rest, as curves need."""
    return isinstance(member.metric, ScoreMetric) and type(member.states()[0]) is Scores


def _curve(survey: Survey, view: View, member: Member) -> Chart | None:
    if isinstance(member.metric, Calibration):
        return curves.reliability(survey, view, member)
    if isinstance(member.metric, MetricAtThresholds | ConfusionAtThresholds):
        return curves.by_threshold(view, member)
    return curves.score_curves(survey, view, member, _kind(member)) if _has_scores(member) else None


def _parts(survey: Survey, member: Member) -> Chart | None:
    """A value for each class or output."""
    if not (parts := survey.worst_parts(member)):
        return None
    shown = parts[: slices.MAX_DOTS]
    noun = "output" if hasattr(member.metric, "multioutput") else "class"
    some = f"{len(shown)} of {len(parts):,}" if len(shown) < len(parts) else ""
    note = ", ".join(filter(None, [some, "worst first" if parts[0].better else ""]))
    names = [text.fitted(each.part, 28) for each in shown]
    if sizes := class_sizes(member):
        names = [f"{name} ({sizes.get(each.part[0], 0):,})" for name, each in zip(names, shown, strict=True)]
        note = text.notes(note, "rows in brackets")
    subject = _BY_CLASS.get(parts[0].metric_title, parts[0].metric_title)
    return slices.dots(survey, f"{subject} by {noun}", note, names, survey.totals(shown), parts[0])


def _differences(survey: Survey, chosen: list[Measure]) -> Chart:
    found, names, first = survey.totals(chosen), [each.title for each in chosen], chosen[0]
    if len(chosen) == 1:
        both = "\n".join(f"{name}: {side}" for name, side in zip(first.models, found[0].sides, strict=True))
        p_value = text.p_value(found[0].p_value)
        chart = slices.dots(survey, f"{first.title} difference", p_value, [both], found, first)
        return replace(chart, x_name=text.notes(chart.x_name, first.hint))
    chart = slices.dots(survey, "Differences", "", names, found, first)
    sizes = [abs(each.sides[1].value) for each in found]
    if any(size > 2 for size in sizes):  # such metrics have units, and would dwarf the others
        shares = [
            Point(*100 * np.array(each.estimate) / (size or np.nan))
            for each, size in zip(found, sizes, strict=True)
        ]
        return replace(chart, estimates=shares, x_name=f"{chart.x_name}, in % of {first.models[1]}")
    return chart


def _numbers(survey: Survey, chosen: list[Measure]) -> Chart:
    shown = chosen[: slices.MAX_DOTS]
    note = f"the first {len(shown)} of {len(chosen):,}" if len(shown) < len(chosen) else ""
    if all(each.is_compared and each.models == shown[0].models for each in shown):
        chart = _differences(survey, shown)
        return replace(chart, note=text.notes(note, chart.note))
    found, rows = survey.totals(shown), text.counted(int(survey.overall.rows[0]), "row")
    names = [f"{each.title} difference" if each.is_compared else each.title for each in shown]
    note = text.notes(note, survey.interval_note(found))
    return Dots(f"Over {rows}", note, names, [each.estimate for each in found])


def _depths(survey: Survey) -> Chart:
    """A ranking report's NDCG at each depth."""
    depths = np.unique(np.linspace(1, len(survey.by_depth), MAX_DEPTHS).astype(int))
    chosen = [survey.by_depth[depth - 1] for depth in depths]
    found = [each[0] for each in readings(survey.overall, chosen, survey.interval)]
    traces = []
    for model, name in enumerate(chosen[0].models):
        points = np.array([each.sides[model] if each.sides else each.estimate for each in found]).T
        traces.append(Trace(name, depths, points[0], points[1:]))
    return Timeline("NDCG by depth", survey.interval_note(found) if survey.level else "", "k", traces)


def _has_matrix(member: Member) -> bool:
    return isinstance(member.metric, ConfusionMatrix)


def _of_member(survey: Survey, member: Member) -> Chart | None:
    if _has_matrix(member):
        return confusion(member)
    if isinstance(member.metric, PairConfusionMatrix):
        return pair_confusion(member)
    return _curve(survey, survey.overall, member) or _parts(survey, member)


def _report_charts(survey: Survey, task: str) -> Iterator[Chart]:
    view = survey.overall
    members = list(view.members.values())
    if task == "ranking":
        yield _depths(survey)
    if task in ("binary", "anomaly"):
        yield curves.score_curves(survey, view, members[0], "roc")
        yield curves.score_curves(survey, view, view.members.get(("average_precision",), members[0]), "pr")
        loss = view.members.get(("log_loss",))  # only probabilities have one
        if loss and not loss.metric.logits:
            yield curves.reliability(survey, view, members[0])
        else:
            yield curves.score_curves(survey, view, members[0], "det")
    if task in ("binary", "multiclass", "multilabel"):
        tabled = (each for each in reversed(members) if isinstance(each.states()[0], LabelTable))
        labelled = (each for each in tabled if isinstance(each.metric, LabelMetric))
        member = view.members.get(("confusion_matrix",)) or next(labelled)
        yield from (confusion(member, model) for model in range(len(member.models)))
    yield from filter(None, (_parts(survey, member) for member in members))


def _member_charts(survey: Survey) -> Iterator[Chart]:
    drawn = set()
    for member in survey.overall.members.values():
        if _has_matrix(member):
            yield from (_named(member, confusion(member, model)) for model in range(len(member.models)))
        elif chart := _of_member(survey, member):
            key = id(member.states()[0]), chart.title
            if key not in drawn:  # metrics share scores, and curves
                drawn.add(key)
                yield _named(member, chart) if isinstance(chart, Curves) else chart
            if isinstance(chart, Curves) and (parts := _parts(survey, member)):
                yield parts


def overall_charts(survey: Survey) -> Iterator[Chart]:
    """Every chart of all the rows together, the most natural first."""
    compared = [each for each in survey.featured if each.is_compared and each.better and not each.part]
    if len(compared) > 1:
        yield _numbers(survey, compared)
    report = report_of(survey.view)
    yield from _report_charts(survey, report.task) if report else _member_charts(survey)


def _named(member: Member, chart: Chart) -> Chart:
    """In a collection, say whose chart it is."""
    if not member.path:
        return chart
    return replace(chart, title=f"{chart.title} ({text.label(' / '.join(member.path), 30)})")


def _of_slices(survey: Survey) -> Chart:
    view = survey.view
    if survey.featured:
        if view.time:
            return slices.over_time(survey, view, survey.featured[0])
        return slices.by_group(survey, view, survey.ranking(view), survey.featured[0])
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
        numbers = [each for each in survey.measures if each.path == member.path and not each.part]
        chart = None if numbers and numbers[0].is_compared else _of_member(survey, member)
    else:
        numbers = [each for each in survey.scalars if each.better] or survey.scalars
        chart = next(overall_charts(survey), None) if report_of(survey.view) or not numbers else None
    if chart or numbers:
        return chart or _numbers(survey, numbers)
    raise TypeError(f"{(member or members[0]).metric!r} has no picture; read its values with compute()")

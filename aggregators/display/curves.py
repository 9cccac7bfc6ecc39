"""ROC, precision-recall, DET and reliability charts, from the states of any metric that keeps scores."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any, Literal

import numpy as np

from aggregators._util.arrays import Array
from aggregators.core.questions import Interval
from aggregators.display import text, thinning
from aggregators.display.charts import Chart, Curves, Notice, Point, Timeline, Trace
from aggregators.display.survey import Survey, line_names
from aggregators.display.views import Member, View
from aggregators.metrics.scores.areas import AUC, AUPRC, AveragePrecision
from aggregators.metrics.scores.curves import ConfusionAtThresholds
from aggregators.states.scores import runs
from aggregators.states.scores.by_class import ClassScores, Scores
from aggregators.states.scores.runs import Run
from aggregators.states.scores.values import quantiles
from aggregators.stats import intervals

CurveKind = Literal["roc", "pr", "det"]
MAX_TRACES = 6
REPORT_BINS = 10
_TITLES = {"roc": "ROC curve", "pr": "Precision-recall curve", "det": "DET curve"}


def _largest(view: View) -> tuple[list[tuple[str, int]], str]:
    """The name and slot of the lines that get a trace, and a note on the others."""
    lines = np.sort(np.argsort(-view.rows, kind="stable")[:MAX_TRACES]).tolist()
    names = line_names([key.take(lines) for key in view.keys], 24) or [""]
    note = f"the {MAX_TRACES} largest of {view.size:,} slices" if view.size > MAX_TRACES else ""
    return list(zip(names, view.slots[lines].tolist(), strict=True)), note


def _scores(view: View, member: Member) -> tuple[list[tuple[str, int, ClassScores]], str]:
    """The name, model and scores of each trace, and a note on what has none."""
    lines, note = _largest(view)
    found = []
    for model, model_name in enumerate(member.models):
        state: Scores = member.states(model)[0]
        cells = state.read()
        for line_name, slot in lines:
            for column, label in enumerate(state.classes or [""]):
                names = model_name, line_name, text.label(label, 24) if state.classes else ""
                found.append((", ".join(filter(None, names)), model, cells[slot * state.width + column]))
    found = [each for each in found if all(run.size for run in each[2].runs())]
    if len(found) > MAX_TRACES:
        note = f"the {MAX_TRACES} of {len(found):,} curves with the lowest AUC"
        found = sorted(found, key=lambda each: each[2].auc())[:MAX_TRACES]
    return found, note


def _closed_form_level(survey: Survey, member: Member) -> Interval | None:
    """Formulas take rows as independent, which they are not if whole units are resampled."""
    return None if member.resampler and member.resampler.unit else survey.interval


def _area(
    survey: Survey, view: View, member: Member, kind: CurveKind, model: int, scores: ClassScores
) -> str:
    """The area under a curve, with the interval that the aggregator itself gives if there is one."""
    metric = member.metric
    of_precision = ("AUPRC", AUPRC) if type(metric) is AUPRC else ("AP", AveragePrecision)
    name, area = of_precision if kind == "pr" else ("AUC", AUC)
    own = [each for each in survey.measures if each.path == member.path and not each.part]
    whole = type(metric) is area and getattr(metric, "max_fpr", None) is None
    if own and whole and view is survey.overall and not member.states()[0].classes:
        (reading,) = survey.totals(own)
        return f"{name} {reading.sides[model] if reading.sides else reading.estimate}"
    value, level = area()._value(scores), _closed_form_level(survey, member)
    if level and area is AUC and getattr(metric, "average", None) != "micro":
        return f"{name} {Point(value, *AUC()._delong(level, scores, member.states(model)[0].approximate))}"
    return f"{name} {Point(value)}"


def score_curves(survey: Survey, view: View, member: Member, kind: CurveKind) -> Chart:
    found, left_out = _scores(view, member)
    if not found:
        return Notice(_TITLES[kind], "", "A curve needs both positive and negative rows.")
    traces, chances = [], set()
    for name, model, scores in found:
        fp, tp = thinning.operating_points(*scores.runs())
        x, y = fp / fp[-1], tp / tp[-1]
        if kind == "pr":
            precision = tp[1:] / (tp[1:] + fp[1:])
            x, y = y, np.r_[precision[0], precision]
            chances.add(round(precision[-1], 9))
        legend = ": ".join(filter(None, [name, _area(survey, view, member, kind, model, scores)]))
        traces.append(Trace(legend, x, 1 - y if kind == "det" else y))
    accuracy = "approximate" if member.states()[0].approximate else ""
    notes = [left_out, accuracy, "dashed: guessing" if len(chances) < 2 else ""]
    if survey.level and any(trace.name.endswith(")") for trace in traces):
        notes.append(f"{text.percent(survey.level)} intervals")
    chance = chances.pop() if len(chances) == 1 else math.nan
    return Curves(_TITLES[kind], text.notes(*notes), kind, traces, chance)


def by_threshold(view: View, member: Member) -> Chart:
    """A label metric, or the four counts, against the threshold."""
    (lines, left_out), answers = _largest(view), member.plain()
    inner = getattr(member.metric, "metric", None)
    counts = isinstance(member.metric, ConfusionAtThresholds)
    title = "Outcomes" if counts else type(inner).__name__ if inner else "Accuracy"
    series = []
    for line_name, slot in lines:
        by_class = answers[slot] if isinstance(answers[slot], dict) else {"": answers[slot]}
        for label, (*columns, thresholds) in by_class.items():
            for outcome, column in zip(["TN", "FP", "FN", "TP"] if counts else [""], columns, strict=True):
                names = line_name, text.label(label, 24) if label != "" else "", outcome
                series.append((", ".join(filter(None, names)), thresholds, column))
    traces = []
    for name, thresholds, column in series[:8]:
        rising = np.flatnonzero(np.isfinite(thresholds))[::-1]
        kept = rising[thinning.peaks(thresholds[rising], column[rising], 300)]
        traces.append(Trace(name, thresholds[kept], column[kept]))
    some = f"the first {len(traces)} of {len(series):,} lines" if len(traces) < len(series) else ""
    return Timeline(f"{title} by threshold", text.notes(left_out, some), "Threshold", traces)


def _bin_sums(run: Run, edges: Array) -> Iterator[Array]:
    """The weight, squared weight and weighted score in each bin. An edge belongs to the bin below."""
    for block in runs.blocks(run):
        bins, weight = edges.searchsorted(block.scores), block.each_weight()
        terms = weight, block.each_square(), weight * block.scores
        yield np.array([np.bincount(bins, each, len(edges) + 1) for each in terms])


def _bins(member: Member, model: int, slot: int) -> tuple[Any, ...]:
    """Each bin's mean probability, and the sums that a share's interval needs."""
    states, count = member.states(model), getattr(member.metric, "n_bins", REPORT_BINS)
    if not isinstance(states[0], Scores):
        return states[1].mean[slot], *states[0].sums[:4, slot]
    both, edges = states[0].read()[slot].runs(), np.linspace(0, 1, count + 1)[1:-1]
    if getattr(member.metric, "strategy", "quantile") == "quantile":  # equal widths would hide rare events
        edges = quantiles(runs.merge_sorted(*both), np.arange(1, count) / count)[0]
    misses, hits = (sum(_bin_sums(run, edges), np.zeros((3, count))) for run in both)
    weight, squares, chances = misses + hits
    return chances / weight, weight, hits[0], squares, hits[1]


def reliability(survey: Survey, view: View, member: Member) -> Chart:
    """For a calibration metric, or for a metric whose scores are known to be probabilities."""
    (lines, left_out), level = _largest(view), _closed_form_level(survey, member)
    traces = []
    for model, model_name in enumerate(member.models):
        for line_name, slot in lines:
            columns = np.array(_bins(member, model, slot))
            columns = columns[:, columns[1] > 0]
            predicted, *sums = columns[:, thinning.peaks(columns[0], columns[2] / columns[1], 200)]
            ends = np.array(intervals.share(level, *sums)) if level else None
            name = ", ".join(filter(None, [model_name, line_name]))
            traces.append(Trace(name, predicted, sums[1] / sums[0], ends))
    about_ends = f"{text.percent(level.level)} intervals" if level else ""
    note = text.notes(left_out, "dashed: perfectly calibrated", about_ends)
    return Curves("Reliability", note, "reliability", traces)

"""The confusion matrix as a chart, read from the sparse table so that any number of classes is quick."""

from __future__ import annotations

from typing import Any

import numpy as np

from aggregators._util.grouping import totals
from aggregators.display import text
from aggregators.display.charts import Chart, Matrix, Notice
from aggregators.display.views import Member
from aggregators.metrics.classification.counts import two_by_two
from aggregators.states.label_table import LabelTable

MAX_CLASSES = 20
MAX_LABELS = 12


def class_sizes(member: Member) -> dict[Any, int]:
    """The rows of each true class, if the metric's state tells."""
    table = member.states()[-1]
    if not isinstance(table, LabelTable) or table.outputs or table.weighted:
        return {}
    labels, pairs = table.read()
    return dict(zip(labels, totals(pairs.true, pairs.weight, len(labels)).astype(int).tolist(), strict=True))


def _multilabel(title: str, member: Member, table: LabelTable) -> Chart:
    tp, fp, fn, tn = two_by_two(table)
    shown = np.sort(np.argsort(-(fp + fn), kind="stable")[:MAX_LABELS])
    labels = member.metric.classes or range(table.outputs)
    cells = np.column_stack([tp, fn, fp, tn])[shown]
    shares = np.nan_to_num(cells / np.column_stack([tp + fn, tp + fn, fp + tn, fp + tn])[shown])
    note = f"the {MAX_LABELS} of {len(labels):,} labels with most errors" if len(labels) > MAX_LABELS else ""
    names = [text.fitted([labels[at]], 24) for at in shown]
    return Matrix(title, note, names, ["TP", "FN", "FP", "TN"], cells, shares, ("Outcome", "Label"))


def confusion(member: Member, model: int = 0) -> Chart:
    """The matrix of a view with one line."""
    title = ": ".join(filter(None, ["Confusion matrix", member.models[model]]))
    table: LabelTable = member.states(model)[0]
    labels, (_, true, predicted, weight, _) = table.read()
    if not len(weight):
        return Notice(title, "", "No rows have any weight.")
    if table.outputs:
        return _multilabel(title, member, table)
    count, wrong = len(labels), weight * (true != predicted)
    errors = totals(true, wrong, count) + totals(predicted, wrong, count)
    room = MAX_CLASSES if count <= MAX_CLASSES else MAX_CLASSES - 1
    shown = np.sort(np.argsort(-errors, kind="stable")[:room])
    names = [text.fitted([labels[at]], 20) for at in shown]
    if table.classes == (False, True) and all(isinstance(label, bool) for label in labels):
        names = ["negative", "positive"]
    note = ""
    if count > len(shown):
        names.append("(others)")
        note = f"the {len(shown)} of {count:,} classes with most errors"
    place, size = np.full(count, len(shown)), len(names)
    place[shown] = np.arange(len(shown))
    cells = totals(place[true] * size + place[predicted], weight, size * size).reshape(size, size)
    normalize = getattr(member.metric, "normalize", None)
    axis = {"pred": 0, "all": None}.get(normalize or "true", 1)
    shares = np.nan_to_num(cells / cells.sum(axis, keepdims=True))
    whole = {0: "each column", 1: "each row", None: "all"}[axis]
    threshold = getattr(member.metric, "threshold", None)
    cut = "" if threshold is None else f"positive above {threshold:.4g}"
    note = note or text.notes(cut, f"{'shares' if normalize else 'shaded by share'} of {whole}")
    return Matrix(title, note, names, names, shares if normalize else cells, shares)


def pair_confusion(member: Member) -> Chart:
    """Pairs of rows, by whether they share a label and a cluster."""
    cells, names = member.plain()[0], ["different", "same"]
    shares = np.nan_to_num(cells / cells.sum(axis=1, keepdims=True))
    note = "shaded by share of each row"
    return Matrix("Pairs of rows", note, names, names, cells, shares, ("Cluster", "Label"))

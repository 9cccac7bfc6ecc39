"""What to show of a view: its most useful numbers, and its lines with the worst first."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from aggregators._util.arrays import Array
from aggregators.core.nodes import Key
from aggregators.core.questions import Interval
from aggregators.display import text
from aggregators.display.measures import (
    Measure,
    Reading,
    badness,
    measures,
    plain_values,
    readings,
    report_of,
    values,
)
from aggregators.display.views import Member, View

# A report has more numbers than fit beside each slice. These are shown, and the first ranks the slices.
_FEATURED = {
    "binary": ("auc", "average_precision", "precision", "recall", "log_loss", "accuracy"),
    "multiclass": ("accuracy", "macro_accuracy", "f1_macro", "log_loss", "top_k_accuracy"),
    "multilabel": ("f1_micro", "f1_macro", "f1_samples", "accuracy"),
    "regression": ("mae", "rmse", "r2"),
}
_FEATURED_DEPTHS = {1, 3, 5, 10, 100}


class Ranking(NamedTuple):
    """The positions of a view's lines, in the order that `rule` describes; undefined values come last."""

    order: Array
    rule: str
    undefined: int = 0


class Survey:
    """A view with its overall values. `metric` names the member that pictures and rankings are about."""

    def __init__(self, view: View, interval: Interval | None = None, metric: str | None = None) -> None:
        self.view, self.interval, self.overall = view, interval, view.overall()
        self.level = interval and interval.level
        self.measures = measures(self.overall)
        self.asked: Member | None = None
        self._asked = [measure for measure in self.measures if measure.name == metric]
        asked_paths = {each.path for each in self._asked}
        for path, member in self.overall.members.items():
            if metric in ("/".join((*view.name, *path)), *path[-1:]) or path in asked_paths:
                self.asked = self.asked or member
        self.worse_groups: set[tuple[Any, ...]] = set()  # those that a test against a baseline has flagged
        self._totals: dict[str, Reading] = {}

    @cached_property
    def scalars(self) -> list[Measure]:
        """The measures that are not for one class or output; of a ranking report, only the usual depths."""
        found = [measure for measure in self.measures if not measure.part]
        if (report := report_of(self.view)) and report.task == "ranking":
            deepest = {measure.path[-1].partition("@")[0]: measure for measure in found}
            first, *others = deepest.values()
            return [
                first,
                *(each for each in self.by_depth[:-1] if depth_of(each) in _FEATURED_DEPTHS),
                *others,
            ]
        return found

    @property
    def by_depth(self) -> list[Measure]:
        """A ranking report's NDCG at each depth."""
        return [measure for measure in self.measures if measure.path[-1].lower().startswith("ndcg@")]

    @cached_property
    def featured(self) -> list[Measure]:
        """The measures to show for each slice, best suited first."""
        found, report = self.scalars or self.measures, report_of(self.view)
        if report and report.convention == "default" and report.task in _FEATURED:
            by_name = {measure.path[-1]: measure for measure in reversed(found)}
            found = [by_name[name] for name in _FEATURED[report.task] if name in by_name] or found
        found = sorted(found[:24], key=lambda each: (math.isnan(self.total(each)), each.better is None))
        if self.asked:
            first = self._asked or [each for each in self.measures if each.path == self.asked.path][:1]
            found = first and first + [measure for measure in found if measure != first[0]]
        return found

    def total(self, measure: Measure) -> float:
        """The value over all rows; for a comparison, the difference."""
        return float(plain_values(self.overall, measure)[0])

    def totals(self, chosen: Sequence[Measure]) -> list[Reading]:
        """The readings over all rows."""
        new = [measure for measure in chosen if repr(measure) not in self._totals]
        for measure, (reading,) in zip(new, readings(self.overall, new, self.interval), strict=True):
            self._totals[repr(measure)] = reading
        return [self._totals[repr(measure)] for measure in chosen]

    def ranking(self, lines: View) -> Ranking:
        lead = self.featured[0] if self.featured else None
        if not (lead and lead.better and lines.size):
            return Ranking(np.argsort(-lines.rows, kind="stable"), "largest first")
        bad = badness(lead, values(lines, [lead])[0])
        rule = f"worst for {lead.models[0]} first" if lead.is_compared else "worst first"
        return Ranking(np.lexsort([-lines.rows, -bad]), rule, int(np.isnan(bad).sum()))

    def worst_parts(self, member: Member) -> list[Measure]:
        """A metric's classes or outputs, worst first."""
        parts = [measure for measure in self.measures if measure.path == member.path and measure.part]
        if not parts or not parts[0].better:
            return parts
        bad = badness(parts[0], values(self.overall, parts)[:, :, 0].T)
        return [parts[at] for at in np.argsort(-bad, kind="stable")]

    @property
    def is_sequential(self) -> bool:
        return bool(self.interval and self.interval.sequential)

    def interval_note(self, shown: Sequence[Reading]) -> str:
        """What the intervals among these readings are, or why there are none."""
        level = self.level or (0.95 if any(each.sides for each in shown) else None)
        if level is None:
            return ""
        if any(not math.isnan(each.estimate.low) for each in shown):
            return f"{text.percent(level)} {'sequential ' * self.is_sequential}intervals"
        return "intervals need Bootstrap" if all(each.needs_bootstrap for each in shown) else "no interval"


def depth_of(measure: Measure) -> int:
    return int(measure.path[-1].partition("@")[2])


def line_names(keys: Sequence[Key], limit: int) -> list[str]:
    """Each line's keys, in about `limit` characters."""
    return [text.fitted(line, limit) for line in zip(*(key.values for key in keys), strict=True)]


def surveys(views: Sequence[View], interval: Interval | None, metric: str | None) -> list[Survey]:
    """A survey of each view. One of them must have the `metric`, if that is given."""
    found = [Survey(view, interval, metric) for view in views]
    if metric is not None and not any(survey.asked for survey in found):
        names = ["/".join((*view.name, *path)) for view in views for path in view.members]
        if names == [""]:
            raise ValueError("metric= picks a member of a report or collection, and this has only one metric")
        raise ValueError(f"metric must be one of {', '.join(map(repr, names[:40]))}, not {metric!r}")
    return found

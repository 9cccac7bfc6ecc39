"""The single numbers in an aggregator's result: their names, their values on each line, and their order."""

from __future__ import annotations

import math
from collections.abc import Sequence
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from aggregators._util.arrays import Array
from aggregators.compose.bootstrap.resampling import ResampledNode
from aggregators.core.nodes import Members, Path
from aggregators.core.questions import Interval, NoClosedForm, value_beside
from aggregators.display import text
from aggregators.display.charts import Point
from aggregators.display.views import Member, View
from aggregators.metrics.classification.calibration import CalibrationCurve
from aggregators.metrics.classification.labels import ConfusionMatrix
from aggregators.metrics.classification.probabilities import LogLossReduction
from aggregators.metrics.scores.curves import Curve
from aggregators.reports import Report
from aggregators.stats.intervals import UNKNOWN

_ACRONYMS = {
    "auc",
    "auprc",
    "f1",
    "mae",
    "mse",
    "rmse",
    "r2",
    "nmi",
    "ndcg",
    "dcg",
    "mrr",
    "map",
    "dr",
    "fpr",
}


class Measure(NamedTuple):
    """A metric's value, or with a `part` its value for one class or output."""

    path: Path
    part: tuple[Any, ...]
    name: str  # as in the aggregator's `table()`
    metric_title: str
    ideal: float | None  # the best value, which may be infinite; None if no value is better than another
    models: list[str]
    unit: str

    @property
    def title(self) -> str:
        return self.metric_title + "".join(f" [{text.label(key, 30)}]" for key in self.part)

    @property
    def is_compared(self) -> bool:
        return len(self.models) > 1

    @property
    def better(self) -> str | None:
        if self.ideal is None:
            return None
        if math.isinf(self.ideal):
            return "higher" if self.ideal > 0 else "lower"
        return f"nearer {self.ideal:g}" if self.ideal else "nearer zero"

    @property
    def hint(self) -> str:
        return f"{self.better} is better" if self.better else ""

    def badness(self, values: Any) -> Any:
        ideal = self.ideal or 0
        return abs(values - ideal) if math.isfinite(ideal) else -values if ideal > 0 else values

    def pick(self, answer: Any, absent: Any = math.nan) -> Any:
        """Our part of a metric's value or interval. A group may lack a class."""
        for key in self.part:
            if isinstance(answer, dict):
                answer = answer.get(key, absent)
            elif isinstance(answer, tuple):
                answer = tuple(end[key] if np.ndim(end) else end for end in answer)
            else:
                answer = answer[key]
        return answer


class Reading(NamedTuple):
    """A measure on one line. For a comparison, the estimate is the difference between the two `sides`."""

    estimate: Point
    sides: tuple[Point, ...] = ()
    p_value: float = math.nan
    needs_bootstrap: bool = False  # for its interval


def report_of(view: View) -> Report | None:
    node = view.lines.node.unwrapped
    return node.aggregator if isinstance(node.aggregator, Report) else None


def title_of(view: View, member: Member) -> str:
    report = report_of(view)
    if report and report.convention == "default":
        name, at, depth = member.path[-1].partition("@")
        words = " ".join(word.upper() if word in _ACRONYMS else word for word in name.split("_"))
        return words[0].upper() + words[1:] + at + depth
    return text.label(" / ".join(member.path or view.name[-1:]) or type(member.metric).__name__, 44)


def measures(overall: View) -> list[Measure]:
    """Every number in the result of a view with one line."""
    found = []
    for path, member in overall.members.items():
        if isinstance(member.metric, Curve | CalibrationCurve | ConfusionMatrix):
            continue
        parts: dict[tuple[Any, ...], None] = {}
        for model in range(len(member.models)):
            answer = member.plain(model)[overall.slots[0]]
            if isinstance(answer, np.ndarray) and answer.ndim == 1:
                answer = dict(enumerate(answer))
            by_part = {(key,): answer[key] for key in answer} if isinstance(answer, dict) else {(): answer}
            parts |= {part: None for part, value in by_part.items() if isinstance(value, Real)}
        unit = "%" if isinstance(member.metric, LogLossReduction) and member.metric.percent else ""
        about = title_of(overall, member), member.metric._best_value, member.models, unit
        for part in parts:
            first, *rest = (*overall.name, *path, *part) or ["value"]
            found.append(Measure(path, part, str(first) + "".join(f"[{key}]" for key in rest), *about))
    return found


def values(view: View, chosen: Sequence[Measure]) -> Array:
    """The plain values, in shape (measures, models, lines). The measures are parts of one metric."""
    member, slots = view.members[chosen[0].path], view.slots.tolist()
    answers = [member.plain(model) for model in range(len(member.models))]
    picked = [[[each.pick(side[slot]) for slot in slots] for side in answers] for each in chosen]
    return np.array(picked, float)


def plain_values(view: View, measure: Measure) -> Array:
    """The value on each line; for a comparison, the difference."""
    by_model = values(view, [measure])[0]
    result: Array = by_model[0] - by_model[1] if measure.is_compared else by_model[0]
    return result


def badness(measure: Measure, by_model: Array) -> Array:
    """Higher is worse, from values by model. In a comparison, worse for the first against the second."""
    bad = measure.badness(by_model)
    result: Array = bad[0] - bad[1] if measure.is_compared else bad[0]
    return result


def _answers(
    members: Sequence[Member], question: Interval | None
) -> dict[Path, tuple[list[Any], list[Any] | None]]:
    """Each metric's value for each slot, and its intervals if it has any."""
    found: dict[Path, tuple[list[Any], list[Any] | None]] = {}
    resampled: dict[tuple[int, int], list[Member]] = {}
    for member in members:
        if member.resampler:
            resampled.setdefault((id(member.resampler), id(member.state_set)), []).append(member)
            continue
        try:
            found[member.path] = member.plain(), member.plain(0, question) if question else None
        except NoClosedForm:
            found[member.path] = member.plain(), None
    for together in resampled.values():
        _, node, states = together[0]
        sides = range(len(node.children))
        models = [
            Members(None, {str(at): each.leaves[side] for at, each in enumerate(together)}) for side in sides
        ]
        node = ResampledNode(node.aggregator, node.positions[0], tuple(models))  # one resampling serves all
        results = node.answers(states, value_beside(question))
        ends = node.answers(states, question) if question else None
        for at, member in enumerate(together):
            intervals = ends and [each.get(str(at), {}) for each in ends]
            found[member.path] = [each.get(str(at), {}) for each in results], intervals
    return found


def _comparison(result: dict[str, float], ends: dict[str, Any]) -> Reading:
    a, b = (Point(result.get(side, math.nan), *ends.get(side, UNKNOWN)) for side in "ab")
    low, high = ends.get("difference", (result.get("low", math.nan), result.get("high", math.nan)))
    return Reading(Point(a.value - b.value, low, high), (a, b), result.get("p_value", math.nan))


def readings(view: View, chosen: Sequence[Measure], interval: Interval | None) -> list[list[Reading]]:
    """For each measure, a reading for each line. Call it on the few lines that will be shown."""
    paths = dict.fromkeys(measure.path for measure in chosen) if view.size else {}
    answers = _answers([view.members[path] for path in paths], interval)

    def read(measure: Measure, slot: int) -> Reading:
        results, ends = answers[measure.path]
        if measure.is_compared:
            return _comparison(measure.pick(results[slot], {}), measure.pick(ends[slot], {}) if ends else {})
        interval = measure.pick(ends[slot], UNKNOWN) if ends else UNKNOWN
        estimate = Point(float(measure.pick(results[slot])), *map(float, interval))
        return Reading(estimate, needs_bootstrap=not ends)

    return [[read(measure, slot) for slot in view.slots.tolist()] for measure in chosen]

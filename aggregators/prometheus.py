"""An aggregator's current values as Prometheus gauges."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import prometheus_client
from prometheus_client.core import GaugeMetricFamily

from aggregators.compose.history.latest import (
    Rank,
    late_by_group,
    latest_windows,
    seconds,
    sections_with_partial,
)
from aggregators.compose.join.label_join import LabelJoin
from aggregators.compose.time.closing import on_pop
from aggregators.compose.time.windowed import Windowed
from aggregators.core.aggregator import Aggregator
from aggregators.core.nodes import Node, Path
from aggregators.core.questions import Interval, NoClosedForm, value_beside
from aggregators.core.results import Result
from aggregators.core.scalars import key_text, metric_name, numbers_in, spelled
from aggregators.stats.numbering import one_end

__all__ = ["Collector", "exposition"]

_RESERVED_LABELS = {"le", "quantile", "item", "metric"}  # Prometheus' own, and ours
_GAUGE_NAMES = {"(class N)": "class_log_loss"}


class _Sample(NamedTuple):
    name: str  # as the aggregator spells it
    labels: dict[str, str]
    value: float


_Lines = dict[tuple[Any, ...], tuple[Rank, list[_Sample]]]  # for each member and group, one window's samples


class Collector(prometheus_client.registry.Collector):
    """A gauge for each value of `agg`, with its keys as labels, for prometheus-client's registry.

    Of each group's windows it exports the latest complete one, or the open one until there is one. So the
    number of series does not grow with time. Windows that `agg.pop_closed` takes out are still exported.

    Args:
        agg: An aggregator; or a function that returns a list of them with the same metrics, of which the
            last is the live one and gives the totals.
        level: If given, adds confidence intervals, which are sequential since a server reads them often.
        metrics: The members of a report or collection to export. By default, all; if empty, only counts.
        prefix: The start of each gauge's name.
        status: A function that gives further counts to export.

    >>> by_shop = ag.GroupBy(ag.MAE(), by="shop")
    >>> by_shop.update([1, 2], [1, 5], shop="a")
    >>> 'aggregators_mae{shop="a"} 1.5' in exposition(Collector(by_shop))
    True
    """

    def __init__(
        self,
        agg: Aggregator | Callable[[], Sequence[Aggregator]],
        *,
        level: float | None = None,
        metrics: Sequence[str] | None = None,
        prefix: str = "aggregators",
        status: Callable[[], Mapping[str, int]] = dict,
    ) -> None:
        if isinstance(agg, type) or not (isinstance(agg, Aggregator) or callable(agg)):
            raise TypeError(f"expected an aggregator, such as AUC(), not {agg!r:.60}")
        if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", prefix):
            raise ValueError(f"prefix may hold only letters, digits and underscores, not {prefix!r}")
        self._aggregators = (lambda: [agg]) if isinstance(agg, Aggregator) else agg
        self._interval = None if level is None else Interval(level, sequential=True)
        self._metrics = [metrics] if isinstance(metrics, str) else metrics
        self._prefix, self._status = prefix, status
        self._popped: _Lines = {}
        self.collect()  # so that a name that cannot be exported raises here, and not in the server's thread
        if isinstance(agg, Aggregator):
            on_pop(agg.joined if isinstance(agg, LabelJoin) else agg, self._remember)

    def collect(self) -> list[GaugeMetricFamily]:
        gauges: dict[str, GaugeMetricFamily] = {}
        for name, labels, value in self._samples():
            full_name = f"{self._prefix}_{_identifier(name).lower()}"
            gauge = gauges.get(full_name) or gauges.setdefault(full_name, GaugeMetricFamily(full_name, name))
            if gauge.documentation != name:
                raise ValueError(f"{gauge.documentation!r} and {name!r} would share a gauge; export only one")
            gauge.add_sample(full_name, labels, value)
        return list(gauges.values())

    def _samples(self) -> list[_Sample]:
        aggregators, lines = self._aggregators(), _Lines()
        for agg in aggregators:
            with agg._reading() as result:
                lines = _latest(lines, self._lines(agg, result))
        samples = [sample for _, line in _latest(self._popped, lines).values() for sample in line]
        counts = dict(self._status())
        for live in aggregators[-1:]:
            late = late_by_group(live.joined if isinstance(live, LabelJoin) else live)
            samples += [_Sample("group_late", _labels(keys), rows) for keys, rows in late if keys]
            counts |= {name: counts.get(name, 0) + count for name, count in live.status().items()}
        return samples + [_Sample(name, {}, count) for name, count in counts.items()]

    def _remember(self, closed: Aggregator) -> None:
        """Go on exporting windows that `pop_closed` took out.

        Groups inside windows may come and go, so their series last only until the next pop.
        """
        (live,) = self._aggregators()
        with closed._reading() as result:
            lines = self._lines(live, live._with_missing(result) if isinstance(live, LabelJoin) else result)
        self._popped = _latest({} if isinstance(closed, Windowed) else self._popped, lines)

    def _lines(self, agg: Aggregator, result: Result) -> _Lines:
        sections, lines = dict(sections_with_partial(result)), _Lines()
        self._require_metrics(sections)
        # If ids never expire, one lost label keeps a window partial for ever, so choose by time alone.
        never_expires = isinstance(agg, LabelJoin) and agg.expire_after is None and agg.keep_last is None
        plain = Result(result.node, result.states, result.slots)
        for path, section in sections_with_partial(plain) if never_expires else sections.items():
            ranks = latest_windows(section)
            if (chosen := self._wanted(path, sections[path].take(list(ranks)))) is not None:
                for rank, (labels, samples) in zip(
                    ranks.values(), self._samples_by_line(path, chosen), strict=True
                ):
                    lines[path, *labels.items()] = rank, samples
        return lines

    def _require_metrics(self, sections: Mapping[Path, Result]) -> None:
        known = [name for path, section in sections.items() for name in path[:1] or section.node.members]
        if unknown := [name for name in self._metrics or () if name not in known]:
            raise ValueError(f"there is no metric {unknown[0]!r} to export, only {', '.join(known) or 'one'}")

    def _wanted(self, path: Path, result: Result) -> Result | None:
        if not self._metrics:
            return result
        if path:
            return result if path[0] in self._metrics else None
        wanted = [(name,) for name in self._metrics if name in result.node.members]
        return result.only(*wanted) if wanted else None

    def _samples_by_line(self, path: Path, result: Result) -> list[tuple[dict[str, str], list[_Sample]]]:
        """The labels and the samples of each line."""
        result, groups = result.compacted(), [key for key in result.keys if not key.is_time]
        names = _label_names([key.name for key in groups])
        keys = ([_label_value(key.values[line]) for key in groups] for line in range(result.size))
        lines = [(dict(zip(names, each, strict=True)), list[_Sample]()) for each in keys]
        for name, column in _status_columns(result).items():
            for (labels, samples), value in zip(lines, column, strict=True):
                samples.append(_Sample("_".join([*path, name]), labels, value))
        if self._metrics is not None and not self._metrics:
            return lines
        for question in filter(None, [value_beside(self._interval), self._interval]):
            is_value = question is not self._interval
            with suppress(NoClosedForm):
                for (labels, samples), answer in zip(lines, result.answers(question), strict=True):
                    for metric, part in result.node.table_lines(answer, question):
                        more = {} if metric is None else {"metric": metric}
                        samples += _answer_samples(result.node, path, labels | more, part, is_value)
        return lines


def exposition(collector: Collector) -> str:
    """The text that a server would scrape, such as for the node exporter's textfile collector."""
    registry = prometheus_client.CollectorRegistry()
    registry.register(collector)
    return prometheus_client.generate_latest(registry).decode()


def _latest(old: _Lines, new: _Lines) -> _Lines:
    """For each group, the line whose window has the higher rank; if they are equal, the new one."""
    return old | {group: line for group, line in new.items() if line[0] >= old.get(group, line)[0]}


def _status_columns(result: Result) -> dict[str, list[Any]]:
    """Each line's rows, its window, and what it lacks."""
    starts = [key.values for key in result.keys if key.is_time]
    about = {"rows": result.rows.tolist()}
    if starts:
        about["window_start_seconds"] = list(map(seconds, starts[-1]))
    scope = "window" if starts else "group"
    return about | {
        f"{scope}_{name.removesuffix('_in_window')}": list(map(float, column))
        for name, column in result.status.items()
    }


def _answer_samples(
    node: Node, path: Path, labels: dict[str, str], answer: Any, is_value: bool
) -> Iterator[_Sample]:
    """Members' names make the gauge's name. The rest of a number's keys, its class, is the label `item`."""
    is_comparison = "metric" in labels or (len(node.children) > 1 and not node.members)
    parts = {"": answer} if is_value else {"_low": one_end(answer, 0), "_high": one_end(answer, 1)}
    for suffix, numbers in parts.items():
        for keys, value in numbers_in(numbers, ()):
            inner, depth = node, int(bool(is_comparison))
            while not is_comparison and depth < len(keys) and keys[depth] in inner.members:
                inner, depth = inner.members[keys[depth]], depth + 1
            name = "_".join([*path, *keys[:depth]]) or metric_name(node)
            item = {"item": _label_value("/".join(map(key_text, keys[depth:])))} if keys[depth:] else {}
            yield _Sample(_GAUGE_NAMES.get(name, name) + suffix, labels | item, value)


def _identifier(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9]+", "_", spelled(name)).strip("_")


def _labels(keys: Mapping[str, Any]) -> dict[str, str]:
    return dict(zip(_label_names(list(keys)), map(_label_value, keys.values()), strict=True))


def _label_names(columns: list[str]) -> list[str]:
    names = list(map(_identifier, columns))
    names = [f"key_{name}" if name in _RESERVED_LABELS or not name[:1].isalpha() else name for name in names]
    if len(set(names)) < len(names):
        raise ValueError(f"the columns {columns} would share a Prometheus label; rename one")
    return names


def _label_value(key: Any) -> str:
    """To Prometheus an empty label is no label, which suits a missing key. So empty text is quoted."""
    if key is None:
        return ""
    text = key_text(key).encode(errors="backslashreplace").decode()
    return json.dumps(text) if text[:1] in ("", '"') else text

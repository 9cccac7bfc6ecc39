"""Results as JSON, CSV or Prometheus text."""

import csv
import json
import math
import re
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any

from aggregators.cli.errors import Problem
from aggregators.cli.results import METRIC, Results, key_text

PER_CLASS = re.compile(r"(?s)([^[]+)\[(.*)\](_low|_high|)")
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n")


def as_json(results: Results) -> str:
    """One line: an object keyed by metric, or a list of them with their keys and row counts."""
    table, groups = results.table, results.groups
    records: dict[tuple[Any, ...], dict[str, Any]] = {}
    for line in range(len(results)):
        start = {name: table[name][line] for name in [*groups, "rows"] if groups}
        record = records.setdefault(tuple(start.values()), start)
        values = {name: _strict(table[name][line]) for name in results.values}
        for name, value in ({table[METRIC][line]: values} if results.by_metric else values).items():
            _nest(record, name, value)
    rows = {"rows": results.agg.rows} if results.shows_rows else {}
    whole = list(records.values()) if groups else rows | records.get((), {})
    return json.dumps(whole, allow_nan=False, default=key_text) + "\n"


def _nest(record: dict[str, Any], name: str, value: Any) -> None:
    """Give `class_accuracy[cat]` the shape it has in Python, and `class_accuracy[cat]_low` its like."""
    if match := PER_CLASS.fullmatch(name):
        record.setdefault(match[1] + match[3], {})[match[2]] = value
    else:
        record[name] = value


def _strict(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_strict, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value


def as_csv(results: Results) -> str:
    """A header, and a line for each group and window. An undefined value is an empty cell."""
    lines: list[str] = []
    writer = csv.writer(SimpleNamespace(write=lines.append))  # it quotes CR and LF only if they end its lines
    headings = [*results.keys, "rows", *results.values]
    writer.writerow(map(_cell, headings))
    writer.writerows(zip(*(map(_cell, results.table[name]) for name in headings), strict=True))
    return "".join(line.removesuffix("\r\n") + "\n" for line in lines)


def _cell(value: Any) -> Any:
    if isinstance(value, float | int):
        return value if value == value else ""
    if isinstance(value, list):
        return json.dumps(_strict(value))
    text = key_text(value)
    # A spreadsheet would run =1+1 as a formula; after an apostrophe it stays text. A plain -5 is harmless.
    runs = text.lstrip(" ").startswith(FORMULA_STARTS) and not re.fullmatch(r"-\d+(\.\d+)?", text)
    return "'" + text if runs else text


def as_prometheus(results: Results) -> str:
    """A gauge for each value, with the keys as labels. Matrices are left out."""
    from prometheus_client import CollectorRegistry, generate_latest
    from prometheus_client.core import GaugeMetricFamily
    from prometheus_client.registry import Collector

    labels = _label_names(results.keys)
    keys = [[key_text(results.table[key][line]) for key in results.keys] for line in range(len(results))]
    gauges: dict[str, GaugeMetricFamily] = {}
    for name in ["rows", *results.values]:
        metric, part = _split(name)
        gauge_name = "aggregators_" + _identifier(metric).lower()
        for key, value in zip(keys, results.table[name], strict=True):
            if isinstance(value, int | float):
                if gauge_name not in gauges:
                    gauges[gauge_name] = GaugeMetricFamily(gauge_name, metric)
                if (other := gauges[gauge_name].documentation) != metric:
                    raise Problem(f"{other!r} and {metric!r} would share a gauge; choose one with --metrics")
                gauges[gauge_name].add_sample(gauge_name, dict(zip(labels, key, strict=True)) | part, value)

    class Gauges(Collector):
        def collect(self) -> Iterator[GaugeMetricFamily]:
            return iter(gauges.values())

    registry = CollectorRegistry()
    registry.register(Gauges())
    return generate_latest(registry).decode()


def _split(name: str) -> tuple[str, dict[str, str]]:
    """A value's metric, and the label that holds its class."""
    if match := re.fullmatch(r"(?s)\(class (.*)\)(_low|_high|)", name):
        return "class_log_loss" + match[2], {"item": match[1]}
    if match := PER_CLASS.fullmatch(name):
        return match[1] + match[3], {"item": match[2]}
    return name, {}


def _label_names(keys: list[str]) -> list[str]:
    labels = [re.sub(r"^(\d|$|item$)", r"key_\1", _identifier(key)) for key in keys]
    if len(set(labels)) < len(labels):
        raise Problem(f"the columns {keys} would share a Prometheus label, which is ASCII; rename them")
    return labels


def _identifier(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9]+", "_", name.replace("@", "_at_")).strip("_")

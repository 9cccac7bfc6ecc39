"""An aggregator's result, laid out for printing and for gates."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date, datetime
from itertools import chain
from typing import Any

import numpy as np

import aggregators as ag
from aggregators.cli import names
from aggregators.cli.errors import Problem, choices, library_refusals, suggestion
from aggregators.compose.wrapper import Wrapper
from aggregators.core.nodes import Node
from aggregators.core.questions import VALUE, Interval, NoClosedForm
from aggregators.core.results import Result
from aggregators.reports.catalogue import metrics_for
from aggregators.states.state_set import StateSet

Cells = list[Any]  # one for each line
Path = tuple[Any, ...]  # the keys that lead to a value in what `compute` returns

ENDS = "low", "high"


@dataclass(frozen=True)
class Value:
    """A column of numbers or matrices, with the `ends` of its intervals if it has those."""

    path: Path
    cells: Cells
    ends: dict[str, Cells] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return name_of(self.path)

    @property
    def is_scalar(self) -> bool:
        return not any(isinstance(cell, list) for cell in self.cells)

    def columns(self, name: str | None = None) -> dict[str, Cells]:
        name = name or self.name
        return {name: self.cells} | {f"{name}_{end}": cells for end, cells in self.ends.items()}


@dataclass(frozen=True)
class Lines:
    """A line for each group and window, in order. `status` says what each lacks."""

    keys: dict[str, Cells]
    rows: list[int]
    values: list[Value]
    status: dict[str, Cells] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.rows)

    def by_metric(self) -> "Lines":
        """A comparison's values with a line for each metric, and the columns `a`, `b`, `difference`..."""
        by_path = {value.path: value for value in self.values}
        metrics = list(dict.fromkeys(path[:-1] for path in by_path))
        if metrics in ([], [()]):
            return self

        def repeated(cells: Cells) -> Cells:
            return [cell for cell in cells for _ in metrics]

        def interleaved(columns: Sequence[Cells]) -> Cells:
            return list(chain.from_iterable(zip(*columns, strict=True)))

        values = []
        for part in dict.fromkeys(path[-1] for path in by_path):
            each = [by_path[*metric, part] for metric in metrics]
            has_ends = any(value.ends for value in each)
            ends = {end: interleaved([v.ends.get(end, [None] * len(self)) for v in each]) for end in ENDS}
            values.append(Value((part,), interleaved([v.cells for v in each]), ends if has_ends else {}))
        keys, status = ({n: repeated(c) for n, c in each.items()} for each in (self.keys, self.status))
        keys["metric"] = list(map(name_of, metrics)) * len(self)
        return Lines(keys, repeated(self.rows), values, status)


class Results:
    """The `lines` of an aggregator. `left_out` counts the rows that are in none of them, by reason."""

    def __init__(
        self, agg: ag.Aggregator, interval: Interval | None = None, counts: Mapping[str, int] | None = None
    ) -> None:
        self.agg, self.interval = agg, interval
        self.left_out = left_out(agg) | {name: count for name, count in (counts or {}).items() if count}
        with library_refusals(), agg._reading() as whole:
            result = whole.opened()
            order = zip(*(map(_sort_key, key.values) for key in result.keys), range(result.size), strict=True)
            result = result.take([line[-1] for line in sorted(order)])
            try:
                values = _values(result, interval)
            except NoClosedForm:
                raise Problem("this metric has no formula for an interval; leave out --interval") from None
            keys = {key.name: key.values for key in result.keys}
            status = {name: column.tolist() for name, column in result.status.items()}
            self.lines = Lines(keys, result.rows.tolist(), values, status)
        self.metric = innermost(result.node)
        self.members = list(result.node.members)
        self.comparison = result.node.aggregator if isinstance(result.node.aggregator, ag.Compare) else None
        self.shows_rows = False  # whether --metrics names `rows`
        self.shown = self.lines  # gates also see what --metrics hides
        self._by_name = self._columns()
        for name in keys:
            if name in self._by_name or (self.comparison and name == "metric"):
                cause = f"the table would have two columns named {name!r}"
                raise Problem(f"{cause}; rename the column given to --by")

    def _columns(self) -> dict[str, Cells]:
        """What a gate can name. Of a comparison, `auc.low` is the part `low`, and `auc` is `auc.a`."""
        columns: dict[str, Cells] = {"rows": self.lines.rows} | self.lines.status
        for value in self.lines.values:
            if self.comparison and value.path[:-1]:
                metric = name_of(value.path[:-1])
                columns |= value.columns(f"{metric}.{value.path[-1]}")
                columns |= value.columns(metric) if value.path[-1] == "a" else {}
            else:
                columns |= value.columns()
        return columns

    def column(self, name: str) -> Cells:
        if not (found := names.find(name, list(self._by_name))):
            raise self._unknown(name)
        return self._by_name[found]

    def _unknown(self, name: str) -> Problem:
        shown = [each for each in self._by_name if not each.endswith(("_low", "_high"))]
        others = list(metrics_for(self.metric.task)) if isinstance(self.metric, ag.Report) else []
        if name in others:
            remedy = "it needs scores, and not predicted labels"
        elif name.endswith(("_low", "_high")) and not self.interval:
            remedy = "add --interval 0.95"
        else:
            listed = f"{choices(name, shown)}; `aggregators metrics` lists others"
            remedy = suggestion(name, [*shown, *others]) or listed
        return Problem(f"the report has no value {name!r}; {remedy}")

    def check_names(self, wanted: Sequence[str]) -> None:
        """Refuse a misspelt metric before rows are counted. Only they can tell which classes there are."""
        for name in wanted:
            is_member = names.find(name.partition("[")[0], self.members) or name.startswith("(class ")
            if not is_member or (name.endswith(("_low", "_high")) and not self.interval):
                self.column(name)

    def keep(self, metrics: Sequence[str]) -> None:
        """Show only these metrics, each with its interval and its classes."""
        self.shows_rows = "rows" in metrics
        kept: dict[Path, Value] = {}
        for metric in (metric for metric in metrics if metric != "rows"):
            found = [value for value in self.lines.values if names.fold(metric) in self._spellings(value)]
            if not found and self.agg.rows:
                raise self._unknown(metric)
            kept |= {value.path: value for value in found}
        in_order = (
            [each for each in self.lines.values if each.path in kept] if self.comparison else kept.values()
        )
        self.shown = replace(self.lines, values=list(in_order))

    def _spellings(self, value: Value) -> set[str]:
        metric = value.path[:-1] if self.comparison else value.path
        return set(map(names.fold, [name_of(metric[:1]), name_of(metric), *value.columns()]))

    @property
    def classes(self) -> list[Any]:
        """Those of a multiclass report, in the order of its confusion matrix."""
        return [value.path[1] for value in self.lines.values if value.path[:-1] == ("class_accuracy",)]

    def refuse_misspelt_predictions(self) -> None:
        """A class such as `Dog` that is only ever predicted, beside `dog`, would just count as errors."""
        if not isinstance(self.metric, ag.Report) or (self.metric.settings or {}).get("classes"):
            return
        recalls = {v.path[1]: v.cells for v in self.lines.values if v.path[:-1] == ("class_accuracy",)}
        true = [name for name, cells in recalls.items() if any(c is not None and c == c for c in cells)]
        usual = {names.loosely(str(name)): name for name in true}
        for name in recalls.keys() - set(true):
            if (twin := usual.get(names.loosely(str(name)))) is not None:
                cause = f"some predictions are {name!r} where the labels have {twin!r}"
                raise Problem(f"{cause}; spell them alike, or list all the classes with --classes")

    def refuse_two_spellings_of_booleans(self) -> None:
        """Python writes True, R writes TRUE, and JSON and Parquet give true."""
        for column, keys in self.lines.keys.items():
            texts = {str(key) for key in keys if isinstance(key, str | bool)}
            for word in "true", "false":
                if len(twins := sorted(texts & {word, word.title(), word.upper()})) > 1:
                    raise Problem(f"{column!r} has both {twins[0]!r} and {twins[1]!r}; use one spelling")

    def look_alikes(self) -> Iterator[str]:
        """A note on groups or classes whose names differ only in letter case or the like."""
        columns = {f"in {name!r} are separate groups": keys for name, keys in self.lines.keys.items()}
        for remark, keys in (columns | {"are separate classes": self.classes}).items():
            seen: dict[str, Any] = {}
            for key in dict.fromkeys(keys):
                if key is not None and (twin := seen.setdefault(names.loosely(key_text(key)), key)) != key:
                    yield f"{twin!r} and {key!r} {remark}; spell them alike if they are one"
                    break


def left_out(agg: ag.Aggregator) -> dict[str, int]:
    return {reason: count for reason, count in agg.status().items() if count and reason != "matched"}


def innermost(node: Node) -> ag.Aggregator:
    """The metric, collection or report that is inside all wrappers."""
    while isinstance(node.aggregator, Wrapper):
        node = node.children[0]
    metric: ag.Aggregator = node.aggregator
    return metric


def name_of(path: Path) -> str:
    """As in `class_accuracy[cat]`."""
    return str(path[0]) + "".join(f"[{key}]" for key in path[1:]) if path else "value"


def key_text(key: Any, missing: str = "") -> str:
    if key is None:
        return missing
    if isinstance(key, float):
        return repr(key).removesuffix(".0")
    if isinstance(key, datetime):
        return key.isoformat().replace("+00:00", "Z")
    return key.isoformat() if isinstance(key, date) else str(key)


def _values(result: Result, interval: Interval | None) -> list[Value]:
    # A result without lines is read as one empty line, so that its columns are still known.
    asked = result if result.size else Result(result.node, StateSet(result.states.states, 1), np.arange(1))
    pairs = dict(_by_path(asked.answers(interval))) if interval else {}
    values = []
    for path, cells in _by_path(asked.answers(VALUE)):
        is_numeric = set(map(type, cells)) <= {float, type(None)}
        is_verdict = isinstance(result.node.aggregator, ag.Compare) and path[-1] in (*ENDS, "p_value")
        ends = {}
        if interval and is_numeric and not is_verdict:
            each = pairs.get(path, [(np.nan, np.nan)] * len(cells))[: result.size]
            ends = {end: [pair and pair[side] for pair in each] for side, end in enumerate(ENDS)}
        values.append(Value(path, (cells if is_numeric else list(map(_plain, cells)))[: result.size], ends))
    return values


def _by_path(answers: Cells, path: Path = ()) -> Iterator[tuple[Path, Cells]]:
    """A column for each path through nested dicts, with None where a line lacks it."""
    if not any(isinstance(answer, dict) for answer in answers):
        yield path, answers
        return
    dicts = [answer if isinstance(answer, dict) else {} for answer in answers]
    for key in dict.fromkeys(chain.from_iterable(dicts)):
        yield from _by_path([each.get(key) for each in dicts], (*path, key))


def _plain(value: Any) -> Any:
    if isinstance(value, tuple):
        return list(map(_plain, value))
    return value.tolist() if isinstance(value, np.ndarray) else value


def _sort_key(key: Any) -> tuple[Any, ...]:
    if isinstance(key, int | float):
        return 0, key
    if isinstance(key, str):
        return 2, names.natural(key)
    return (3,) if key is None else (1, type(key).__name__, key)

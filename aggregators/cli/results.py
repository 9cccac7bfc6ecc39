"""An aggregator's values, laid out for printing and for gates."""

import re
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime
from typing import Any

import aggregators as ag
from aggregators.cli import names
from aggregators.cli.errors import Problem, choices, reworded
from aggregators.core.questions import NoClosedForm

METRIC = "metric"  # the key by which a comparison's table has a line for each metric
COMPARED = re.compile(r"(.+?)(?:\.((?:a|b|difference)(?:_low|_high)?|low|high|p_value))?")


class Results:
    """The tidy `table`, in order of its keys. Its columns are the `keys`, then `rows`, then the `values`."""

    def __init__(self, agg: ag.Aggregator, level: float | None) -> None:
        self.agg, self.level = agg, level
        try:
            table = agg.table(level)
        except NoClosedForm:
            raise Problem("this metric has no formula for an interval; leave out --interval") from None
        except (TypeError, ValueError) as error:
            raise Problem(reworded(str(error), {})) from None
        headings = list(table)
        self.keys, self.values = headings[: headings.index("rows")], headings[headings.index("rows") + 1 :]
        self.comparison = next((each for each in nesting(agg) if isinstance(each, ag.Compare)), None)
        self.by_metric = self.comparison is not None and self.keys[-1:] == [METRIC]
        self.groups = self.keys[:-1] if self.by_metric else self.keys
        self.table = table
        if self.groups:
            lines = list(zip(*(map(_sort_key, table[key]) for key in self.groups), strict=True))
            self.table = _lines(table, sorted(range(len(lines)), key=lines.__getitem__))
        self.shows_rows = False  # whether it was asked for by name
        self._whole = self.table  # gates see what --metrics hides

    def __len__(self) -> int:
        return len(self.table["rows"])

    def lookup(self, name: str) -> Iterator[tuple[Any, dict[str, Any]]]:
        """A value on each line that has it, with the line's keys. `auc.low` is of a comparison."""
        table = self._whole
        if self.by_metric and names.fold(name) != "rows" and (match := COMPARED.fullmatch(name)):
            metric = self._find(match[1], list(dict.fromkeys(table[METRIC])))
            table = _lines_of(table, [metric])
            name = match[2] or "a"
        column = table[self._find(name, list(table)[len(self.keys) :])]
        return ((value, {key: table[key][at] for key in self.groups}) for at, value in enumerate(column))

    def _find(self, name: str, among: Sequence[str]) -> str:
        if found := names.find(name, among):
            return found
        raise Problem(f"the report has no value {name!r}; {remedy(name, among, self.level)}")

    def keep(self, metrics: Sequence[str]) -> None:
        """Show only these metrics, each with its interval and its classes."""
        among = list(dict.fromkeys(self.table[METRIC])) if self.by_metric else self.values
        self.shows_rows = "rows" in metrics
        kept = []
        for metric in (metric for metric in metrics if metric != "rows"):
            found = [name for name in among if names.fold(metric) in map(names.fold, (name, metric_of(name)))]
            kept += found or ([self._find(metric, among)] if self.agg.rows else [])
        if self.by_metric:
            self.table = _lines_of(self.table, kept)
        else:
            self.values = list(dict.fromkeys(kept))

    def look_alikes(self, spell: Callable[[Any], str]) -> Iterator[tuple[str, Any, Any]]:
        """For each key column, two different keys that are spelled alike, if there are such."""
        for column in self.groups:
            seen: dict[str, Any] = {}
            for key in dict.fromkeys(self.table[column]):
                if key is not None and (twin := seen.setdefault(spell(key), key)) != key:
                    yield column, twin, key
                    break


def nesting(agg: ag.Aggregator) -> list[ag.Aggregator]:
    """An aggregator and the templates that it wraps, from the outside in."""
    inner = getattr(agg, "agg", None)
    return [agg] if inner is None else [agg, *nesting(inner)]


def check_names(agg: ag.Aggregator, wanted: Sequence[str], level: float | None) -> None:
    """Refuse a misspelt metric before any rows are read. Only the rows can tell which classes there are."""
    Results(agg, level)  # refuses a key that is named like a column of the table
    known = ["rows", *nesting(agg)[-1].compute()]
    compares = any(isinstance(each, ag.Compare) for each in nesting(agg))
    for name in wanted:
        plain = match[1] if compares and (match := COMPARED.fullmatch(name)) else name
        lacks_level = level is None and name.endswith(("_low", "_high"))
        if lacks_level or not (names.find(metric_of(plain), known) or name.startswith("(class ")):
            raise Problem(f"the report has no value {name!r}; {remedy(name, known, level)}")


def remedy(name: str, known: Sequence[str], level: float | None) -> str:
    return "add --interval 0.95" if name.endswith(("_low", "_high")) and not level else choices(name, known)


def metric_of(name: str) -> str:
    """`auc` for `auc_low`, and `class_accuracy` for `class_accuracy[cat]`."""
    return name.removesuffix("_low").removesuffix("_high").partition("[")[0]


def key_text(key: Any, missing: str = "") -> str:
    if key is None:
        return missing
    if isinstance(key, float):
        return repr(key).removesuffix(".0")
    return key.isoformat().replace("+00:00", "Z") if isinstance(key, datetime) else str(key)


def _lines(table: dict[str, list[Any]], lines: Sequence[int]) -> dict[str, list[Any]]:
    return {name: [cells[at] for at in lines] for name, cells in table.items()}


def _lines_of(table: dict[str, list[Any]], metrics: Sequence[str]) -> dict[str, list[Any]]:
    return _lines(table, [at for at, metric in enumerate(table[METRIC]) if metric in metrics])


def _sort_key(key: Any) -> tuple[int, Any]:
    return (2, 0) if key is None else (1, names.natural(key)) if isinstance(key, str) else (0, key)

"""Results as tables for people."""

from collections.abc import Iterator, Sequence
from typing import Any

from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table
from rich.text import Text

import aggregators as ag
from aggregators.cli.errors import printable
from aggregators.cli.results import Results, key_text, nesting

MOST_LINES = 200
LARGEST_MATRIX = 20
GAP = 2  # between columns

Column = list[str]  # a heading, then cells


def print_tables(results: Results) -> None:
    console = Console(highlight=False)
    tables = _by_group(results, console.width) if results.keys else _by_metric(results)
    for columns, text_columns in tables:
        table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
        for heading, *_ in columns:
            # Text, not str: Rich would take a key such as [red] for markup.
            table.add_column(Text(heading), overflow="fold")
        for column in table.columns[text_columns:]:
            column.justify = "right"
        for cells in list(zip(*columns, strict=True))[1:]:
            table.add_row(*map(Text, cells))
        console.print(table, end="")
        console.print()
    console.print(Text(_footer(results)), soft_wrap=True)


def _footer(results: Results) -> str:
    parts = [f"{results.agg.rows:,} row{'s' * (results.agg.rows != 1)}"]
    if pair := results.comparison:
        a, b = (name if isinstance(name, str) else ",".join(name) for name in (pair.a, pair.b))
        parts.append(printable(f"a is {a}, b is {b}, low to high is the 95% interval of a - b"))
    if results.level:
        parts.append(f"intervals at {results.level * 100:g}%")
    if len(results) > MOST_LINES:
        parts.append(f"{MOST_LINES} of {len(results):,} lines shown; --format csv has them all")
    if results.values and not (_numbers(results) or _confusion_matrix(results)):
        parts.append("--format json shows curves and matrices")
    return ", ".join(parts)


def _by_metric(results: Results) -> Iterator[tuple[list[Column], int]]:
    """A line for each value, with its interval beside it; then the matrices."""
    first = {name: results.table[name][0] for name in results.values}
    lines: dict[str, dict[str, Any]] = {}
    for name in _numbers(results):
        lines[name] = {"value": first[name]}
        lines[name] |= {end: first[f"{name}_{end}"] for end in ("low", "high") if f"{name}_{end}" in first}
    headings = dict.fromkeys(heading for line in lines.values() for heading in line)
    if lines:
        cells = [[h, *(_number(line.get(h), h == "value") for line in lines.values())] for h in headings]
        yield [["metric", *map(printable, lines)], *cells], 1
    if matrix := _confusion_matrix(results):
        classes = _classes(results, len(matrix))
        counts = ([label, *map(_count, column)] for label, *column in zip(classes, *matrix, strict=True))
        yield [["true \\ predicted", *classes], *counts], 1


def _confusion_matrix(results: Results) -> list[list[float]] | None:
    """The matrix to show, if there is a single one and it is small enough."""
    name = "value" if isinstance(nesting(results.agg)[-1], ag.ConfusionMatrix) else "confusion_matrix"
    matrix = results.table[name][0] if name in results.values and not results.keys else None
    return matrix if isinstance(matrix, list) and len(matrix) <= LARGEST_MATRIX else None


def _classes(results: Results, size: int) -> list[str]:
    report = nesting(results.agg)[-1]
    if not isinstance(report, ag.Report):
        return [f"#{place + 1}" for place in range(size)]
    if report.task == "binary":
        return ["negative", "positive"]
    return [printable(str(label)) for label in (report.settings or {}).get("classes") or range(size)]


def _by_group(results: Results, width: int) -> Iterator[tuple[list[Column], int]]:
    """A line for each group and window. Values that do not fit the width go on in a table below."""
    lines: Sequence[int] = range(len(results))
    if len(lines) > MOST_LINES:
        lines = [*lines[: MOST_LINES // 2], *lines[-MOST_LINES // 2 :]]
    table = results.table
    keys = [
        [printable(key), *(printable(key_text(table[key][at], "(missing)")) for at in lines)]
        for key in results.keys
    ]
    columns = list(keys)
    if results.groups:
        columns.append(["rows", *(_count(table["rows"][at]) for at in lines)])
    for name in _numbers(results):
        column = [printable(name), *(_with_interval(table, name, at) for at in lines)]
        if sum(max(map(cell_len, each)) + GAP for each in [*columns, column]) - GAP > width:
            yield columns, len(keys)
            columns = list(keys)
        columns.append(column)
    yield columns, len(keys)


def _numbers(results: Results) -> list[str]:
    """The values that are neither matrices nor the ends of another's interval."""
    ends = {f"{name}_{end}" for name in results.values for end in ("low", "high")}
    scalar = (name for name in results.values if not any(isinstance(v, list) for v in results.table[name]))
    return [name for name in scalar if name not in ends]


def _with_interval(table: dict[str, list[Any]], name: str, line: int) -> str:
    value = _number(table[name][line])
    if f"{name}_low" not in table or not (low := _number(table[f"{name}_low"][line], False)):
        return value
    return f"{value} ({low} to {_number(table[f'{name}_high'][line])})"


def _number(value: Any, name_undefined: bool = True) -> str:
    if value is None or value != value:
        return "NaN" if name_undefined and value is not None else ""
    if not isinstance(value, float):
        return _count(value) if isinstance(value, int) else printable(str(value))
    return f"{value:,.4f}" if value == 0 or 1e-3 <= abs(value) < 1e9 else f"{value:.3e}"


def _count(value: float) -> str:
    return f"{value:,.0f}" if float(value).is_integer() else _number(value)

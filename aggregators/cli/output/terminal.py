"""Results as tables for people, and the progress bar."""

import io
import os
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table
from rich.text import Text

import aggregators as ag
from aggregators.cli.errors import counted, printable
from aggregators.cli.output.results import ENDS, Lines, Results, Value, key_text

MOST_LINES = 200
LARGEST_MATRIX = 20
GAP = 2  # between columns
QUIET_SECONDS = 0.5  # before progress is shown

Column = list[str]  # a heading, then cells
Block = tuple[list[Column], int]  # a table's columns, and how many of them are text


def as_table(results: Results, for_file: bool) -> str:
    console = _console(for_file)
    lines = results.shown.by_metric() if results.comparison else results.shown
    if lines.keys:
        shown: Sequence[int] = range(len(lines))
        if len(lines) > MOST_LINES:
            shown = [*shown[: MOST_LINES // 2], *shown[-MOST_LINES // 2 :]]
        blocks = _by_group(lines, shown, console.width, with_rows=bool(results.shown.keys))
    else:
        blocks = _by_metric(results)
    return _rendered(console, blocks, _footer(results, lines))


def as_ranked_table(lines: Lines, footer: str, for_file: bool) -> str:
    """A table whose first lines matter most."""
    console = _console(for_file)
    blocks = _by_group(lines, range(min(len(lines), MOST_LINES)), console.width, with_rows=True)
    return _rendered(console, blocks, ", ".join([footer, *_shortened(lines)]))


def _console(for_file: bool) -> Console:
    return Console(file=io.StringIO(), width=200, color_system=None) if for_file else Console(highlight=False)


def _rendered(console: Console, blocks: Iterable[Block], footer: str) -> str:
    # Rich must not print: on a closed pipe it exits with 1, which is a failed gate's status.
    with console.capture() as capture:
        for columns, text_columns in blocks:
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
        console.print(Text(footer), soft_wrap=True)
    return capture.get()


def _footer(results: Results, lines: Lines) -> str:
    parts = [counted(results.agg.rows, "row")]
    parts += [f"{count:,} {reason.replace('_', ' ')}" for reason, count in results.left_out.items()]
    if pair := results.comparison:
        a, b = (name if isinstance(name, str) else ",".join(name) for name in (pair.a, pair.b))
        kind = "sequential " * pair.sequential
        parts.append(printable(f"a is {a}, b is {b}, low to high is the {kind}95% interval of a - b"))
    if interval := results.interval:
        parts.append(f"{'sequential ' * interval.sequential}intervals at {interval.level * 100:g}%")
    parts += _shortened(lines)
    if lines.values and not (any(value.is_scalar for value in lines.values) or _confusion_matrix(results)):
        parts.append("--format json shows curves and matrices")
    return ", ".join(parts)


def _shortened(lines: Lines) -> list[str]:
    note = f"{MOST_LINES} of {len(lines):,} lines shown; --format csv has them all"
    return [note] if len(lines) > MOST_LINES else []


def _by_metric(results: Results) -> Iterator[Block]:
    """A line for each value, with its interval beside it; then the confusion matrix."""
    if values := [value for value in results.shown.values if value.is_scalar]:
        columns = [["metric", *(printable(value.name) for value in values)]]
        columns.append(["value", *(_number(value.cells[0]) for value in values)])
        for end in ENDS if any(value.ends for value in values) else ():
            columns.append([end, *(_number(v.ends[end][0], False) if v.ends else "" for v in values)])
        yield columns, 1
    if matrix := _confusion_matrix(results):
        classes = _classes(results, len(matrix))
        counts = ([label, *map(_count, column)] for label, *column in zip(classes, *matrix, strict=True))
        yield [["true \\ predicted", *classes], *counts], 1


def _confusion_matrix(results: Results) -> list[list[float]] | None:
    """The matrix to show, if there is a single one and it is small enough."""
    path = () if isinstance(results.metric, ag.ConfusionMatrix) else ("confusion_matrix",)
    matrices = [value.cells[0] for value in results.shown.values if value.path == path and value.cells]
    if results.shown.keys or not matrices or not isinstance(matrix := matrices[0], list):
        return None
    is_square = all(isinstance(row, list) and len(row) == len(matrix) for row in matrix)
    return matrix if is_square and len(matrix) <= LARGEST_MATRIX else None


def _classes(results: Results, size: int) -> list[str]:
    if isinstance(results.metric, ag.Report) and results.metric.task == "binary":
        return ["negative", "positive"]
    if len(results.classes) == size:
        return [printable(str(label)) for label in results.classes]
    return [f"#{place + 1}" for place in range(size)]


def _by_group(lines: Lines, shown: Sequence[int], width: int, with_rows: bool) -> Iterator[Block]:
    """A line for each group and window. Values that do not fit the width go on in a table below."""
    keys = [
        [printable(name), *(printable(key_text(cells[at], "(missing)")) for at in shown)]
        for name, cells in lines.keys.items()
    ]
    columns = [*keys, ["rows", *(_count(lines.rows[at]) for at in shown)]] if with_rows else list(keys)
    incomplete = [Value((name,), cells) for name, cells in lines.status.items() if any(cells)]
    for value in [*incomplete, *(value for value in lines.values if value.is_scalar)]:
        column = [printable(value.name), *(_with_interval(value, at) for at in shown)]
        if sum(max(map(cell_len, each)) + GAP for each in [*columns, column]) - GAP > width:
            yield columns, len(keys)
            columns = list(keys)
        columns.append(column)
    yield columns, len(keys)


def _with_interval(value: Value, line: int) -> str:
    text = _number(value.cells[line])
    if not value.ends or not (low := _number(value.ends["low"][line], False)):
        return text
    return f"{text} ({low} to {_number(value.ends['high'][line])})"


def _number(value: Any, name_undefined: bool = True) -> str:
    if value is None or value != value:
        return "NaN" if name_undefined and value is not None else ""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if not isinstance(value, float):
        return _count(value) if isinstance(value, int) else printable(str(value))
    return f"{value:,.4f}" if value == 0 or 1e-3 <= abs(value) < 1e9 else f"{value:.3e}"


def _count(value: float) -> str:
    return f"{value:,.0f}" if float(value).is_integer() else _number(value)


@contextmanager
def progress_bar(agg: ag.Aggregator) -> Iterator[Callable[[str, float], None]]:
    """Gives a function to call with a file and the share of it read. A bar shows if the wait is long."""
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

    label = TextColumn("{task.description}", markup=False)
    parts = label, BarColumn(), TaskProgressColumn(), TimeElapsedColumn()
    progress = Progress(*parts, console=Console(stderr=True), transient=True, redirect_stdout=False)
    task, start = progress.add_task("", total=None), time.monotonic()

    def show(file: str, share: float) -> None:
        text = printable(f"{os.path.basename(file)} {agg.rows:,} rows")
        progress.update(task, description=text, total=1 if share else None, completed=share)
        if time.monotonic() - start > QUIET_SECONDS:
            progress.start()

    try:
        yield show
    finally:
        if progress.live.is_started:
            progress.stop()

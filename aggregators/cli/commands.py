"""The work of the two commands, once their arguments are parsed. Each returns the exit status."""

import os
import re
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain

import aggregators as ag
from aggregators.cli.columns import Columns
from aggregators.cli.errors import Problem, printable, say
from aggregators.cli.feed import Feed
from aggregators.cli.outputs import Outputs
from aggregators.cli.request import Request
from aggregators.cli.results import check_names

SECONDS = {"ms": 0.001, "": 1, "s": 1, "m": 60, "min": 60, "h": 3600}
QUIET_SECONDS = 0.5  # before progress is shown

Tick = Callable[[str, float], None]


def evaluate(
    request: Request, paths: Sequence[str], outputs: Outputs, jobs: int | None, every: str | None
) -> int:
    period = _seconds(every) if every else None
    outputs.check(paths)
    first = Columns(paths[0], request)
    agg = request.aggregator(first.roles)
    check_names(agg, [*outputs.metrics, *(gate.name for gate in outputs.gates)], outputs.level)
    if "sample_weight" in first.roles and not request.typed["sample_weight"]:
        say(f"rows are weighted by the column {first.roles['sample_weight'][0]!r}")
    files = chain([first], (Columns(path, request, first.roles) for path in paths[1:]))
    feed = Feed(files, jobs or min(4, os.cpu_count() or 1))
    try:
        with _updates(agg, outputs, period) if period else _progress(agg) as tick:
            feed.into(agg, tick)
    except (Problem, OSError) as error:
        if not (outputs.save and agg.rows):
            raise
        # Not under the name asked for, where the next step would take it for the whole.
        agg.save(rescued := f"{outputs.save}.partial")
        raise Problem(f"{error} ({agg.rows:,} earlier rows are saved in {rescued})") from None
    if feed.stopped_by:
        say(f"stopped after {agg.rows:,} rows")
    passed = outputs.finish(agg, _title(paths))
    return 128 + feed.stopped_by if feed.stopped_by else int(not passed)


def merge(paths: Sequence[str], outputs: Outputs) -> int:
    outputs.check(paths, may_replace_input=True)
    total = None
    for path in paths:
        try:
            part = ag.from_bytes(sys.stdin.buffer.read()) if path == "-" else ag.load(path)
            total = part if total is None else total.merge(part)
        except (TypeError, ValueError) as error:
            raise Problem(str(error).removeprefix(f"{path}: "), file=path) from None
    assert total is not None
    return int(not outputs.finish(total, _title(paths)))


@contextmanager
def _updates(agg: ag.Aggregator, outputs: Outputs, period: float) -> Iterator[Tick]:
    """Print the values each period in which rows came."""
    due, shown = time.monotonic() + period, 0

    def tick(file: str, share: float) -> None:
        nonlocal due, shown
        if time.monotonic() >= due and agg.rows > shown:
            outputs.show(agg)
            due, shown = time.monotonic() + period, agg.rows

    yield tick


@contextmanager
def _progress(agg: ag.Aggregator) -> Iterator[Tick]:
    """Show a bar on a terminal, if the wait turns out to be long."""
    if not sys.stderr.isatty():
        yield lambda file, share: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

    parts = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TimeElapsedColumn(),
    )
    progress = Progress(*parts, console=Console(stderr=True), transient=True, redirect_stdout=False)
    task, start = progress.add_task("", total=None), time.monotonic()

    def tick(file: str, share: float) -> None:
        text = printable(f"{os.path.basename(file)} {agg.rows:,} rows")
        progress.update(task, description=text, total=1 if share else None, completed=share)
        if time.monotonic() - start > QUIET_SECONDS:
            progress.start()

    try:
        yield tick
    finally:
        if progress.live.is_started:
            progress.stop()


def _seconds(text: str) -> float:
    match = re.fullmatch(r"(\d+\.?\d*|\.\d+) *([a-z]*)", text.strip().lower())
    if not match or match[2] not in SECONDS or not float(match[1]):
        raise Problem(f"--every takes a duration such as 5s or 2m, not {text!r}")
    return float(match[1]) * SECONDS[match[2]]


def _title(paths: Sequence[str]) -> str:
    name = "Standard input" if paths[0] == "-" else os.path.basename(paths[0])
    return name if len(paths) == 1 else f"{name} and {len(paths) - 1} more"

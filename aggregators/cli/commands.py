"""The work of the two commands, once their arguments are parsed. Each returns the exit status."""

import os
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain

import aggregators as ag
from aggregators.cli.columns import Columns
from aggregators.cli.errors import EmptyFile, Problem, printable, say
from aggregators.cli.feed import Feed
from aggregators.cli.outputs import Outputs
from aggregators.cli.paths import input_files, title
from aggregators.cli.request import Request
from aggregators.cli.results import check_names, key_text
from aggregators.inputs.durations import length

QUIET_SECONDS = 0.5  # before progress is shown

Tick = Callable[[str, float], None]


def evaluate(
    request: Request, names: list[str], outputs: Outputs, jobs: int | None, every: str | None
) -> int:
    period = _seconds(every) if every else None
    paths = input_files(names)
    outputs.check(paths)
    files = _opened(paths, request)
    first = next(files)
    agg = request.aggregator(first.roles)
    check_names(agg, [*outputs.metrics, *(gate.name for gate in outputs.gates)], outputs.level)
    if "sample_weight" in first.roles and not request.typed["sample_weight"]:
        say(f"rows are weighted by the column {first.roles['sample_weight'][0]!r}")
    feed = Feed(chain([first], files), jobs or min(4, os.cpu_count() or 1))
    try:
        with _updates(agg, outputs, period) if period else _progress(agg) as tick:
            feed.into(agg, tick)
    except BrokenPipeError:  # whoever read the updates has left, which stops the run as Ctrl-C does
        if outputs.save:
            agg.save(outputs.save)
        raise
    except (Problem, OSError) as error:
        if not (outputs.save and agg.rows):
            raise
        # Not under the name asked for, where the next step would take it for the whole.
        agg.save(rescued := f"{outputs.save}.partial")
        raise Problem(f"{error} ({agg.rows:,} earlier rows are saved in {rescued})") from None
    if outputs.save:  # first, so that nothing below can cost the rows
        agg.save(outputs.save)
    if feed.stopped_by:
        say(f"stopped after {agg.rows:,} rows")
    passed = outputs.finish(outputs.results(agg), title(names))
    return 128 + feed.stopped_by if feed.stopped_by else int(not passed)


def _opened(paths: Sequence[str], request: Request) -> Iterator[Columns]:
    """Each file in turn. Spark leaves empty ones among the parts that it writes."""
    roles = None
    for path in paths:
        try:
            columns = Columns(path, request, roles)
        except EmptyFile as empty:
            if roles is None and path == paths[-1]:
                raise
            say(str(empty))
        else:
            roles = columns.roles
            yield columns


def merge(names: Sequence[str], outputs: Outputs) -> int:
    paths = input_files(names)
    outputs.check(paths, may_replace_input=True)
    total = _load(paths[0])
    for path in paths[1:]:
        part = _load(path)
        try:
            total.merge(part)
        except (TypeError, ValueError) as error:
            same = "--fixed-memory setting" if "Sketch(" in str(error) else "task and options"
            raise Problem(f"{error}; make all states with the same {same}", file=path) from None
    # Every check comes before saving: if the total replaced a part, a second try would count rows twice.
    results = outputs.results(total)
    for gate in outputs.gates:
        gate.check(results)
    for column, one, other in results.look_alikes(key_text):
        raise Problem(f"{column!r} has both {one!r} and {other!r}; in Python, pass the keys as text")
    if outputs.save:
        total.save(outputs.save)
    return int(not outputs.finish(results, title(names)))


def _load(path: str) -> ag.Aggregator:
    try:
        return ag.from_bytes(sys.stdin.buffer.read()) if path == "-" else ag.load(path)
    except (TypeError, ValueError) as error:
        raise Problem(str(error).removeprefix(f"{path}: "), file=path) from None


@contextmanager
def _updates(agg: ag.Aggregator, outputs: Outputs, period: float) -> Iterator[Tick]:
    """Print the values each period in which rows came."""
    due, shown = time.monotonic() + period, 0

    def tick(file: str, share: float) -> None:
        nonlocal due, shown
        if time.monotonic() >= due and agg.rows > shown:
            outputs.show(outputs.results(agg))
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

    label = TextColumn("{task.description}", markup=False)
    parts = label, BarColumn(), TaskProgressColumn(), TimeElapsedColumn()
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
    try:
        return length("--every", text) / 1e6
    except (TypeError, ValueError) as error:
        raise Problem(str(error)) from None

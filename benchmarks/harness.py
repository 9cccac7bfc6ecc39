"""Time us against peers, and print the results as Markdown.

All sides of a workload take turns in one process, each keeps its best of three times, and every peer's value
must agree with ours. The ratio is the fastest peer's time over ours. Peak memory comes from one more run of
ours, untimed, and counts what Python and NumPy allocate in this process beyond the input.

To add a benchmark, put a function in any module of this directory; it is found without being listed.
Import peers inside the function, so that other benchmarks run without them. A workload is a row of ratios:

    @workload("MAE", rows=4_000_000, floor=1, goal=2)
    def mae(rows):
        y_true, y_pred = data.regression(rows)  # preparation is not timed
        batches = data.batches(y_true=y_true, y_pred=y_pred)
        return Race(lambda: data.evaluate(ag.MAE(), batches), {"peer": lambda: peer.mae(y_true, y_pred)})

A section prints whatever it likes. It is given the factor to scale its rows by, which is 1 unless `--quick`:

    @section("Size of saved state")
    def saved_size(scale):
        print_table(["Metric", "Bytes"], [["MAE", len(ag.MAE().to_bytes())]])

A module that sets `ONLY_WHEN_NAMED = True` is left out of a run that names nothing.
"""

import gc
import time
import tracemalloc
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

REPEATS = 3

Side = Callable[[], Any]


@dataclass(frozen=True)
class Race:
    """The timed calls. Each returns a number, an array or a dict of them, equal within `tolerance`."""

    ours: Side
    peers: Mapping[str, Side]
    tolerance: float = 1e-9


@dataclass(frozen=True)
class Workload:
    prepare: Callable[[int], Race]
    title: str
    rows: int
    floor: float
    goal: float


@dataclass(frozen=True)
class Section:
    run: Callable[[float], None]
    title: str


def workload(title: str, *, rows: int, floor: float, goal: float) -> Callable[..., Workload]:
    """Declare a function from a number of rows to a `Race`, with the least and the intended ratio."""
    return partial(Workload, title=title, rows=rows, floor=floor, goal=goal)


def section(title: str) -> Callable[..., Section]:
    """Declare a function that prints its own results."""
    return partial(Section, title=title)


def check_agreement(ours: Any, theirs: Any, tolerance: float, where: str) -> None:
    """Raise `AssertionError` unless two results have the same keys, shapes and values."""
    if isinstance(ours, Mapping):
        if ours.keys() != theirs.keys():
            raise AssertionError(f"{where}: only one side has the keys {ours.keys() ^ theirs.keys()}")
        ours, theirs = (np.concatenate([np.ravel(side[key]) for key in ours]) for side in (ours, theirs))
    ours, theirs = np.asarray(ours, dtype=float), np.asarray(theirs, dtype=float)
    np.testing.assert_allclose(ours, theirs, rtol=tolerance, equal_nan=False, err_msg=where, strict=True)


def best_times(race: Race) -> tuple[float, dict[str, float]]:
    """Return our best time in seconds, and each peer's."""
    our_times = []
    peer_times: dict[str, list[float]] = {name: [] for name in race.peers}
    for _ in range(REPEATS):
        seconds, ours = timed(race.ours)
        our_times.append(seconds)
        for name, peer in race.peers.items():
            seconds, theirs = timed(peer)
            peer_times[name].append(seconds)
            check_agreement(ours, theirs, race.tolerance, f"we disagree with {name}")
    return min(our_times), {name: min(times) for name, times in peer_times.items()}


def timed(side: Side) -> tuple[float, Any]:
    """Return the seconds that one call takes, and its value."""
    gc.collect()  # No side should pay for the garbage of the one before.
    start = time.perf_counter()
    value = side()
    return time.perf_counter() - start, value


def peak_memory(side: Side) -> int:
    """Return the most bytes that one call holds at once."""
    tracemalloc.start()
    try:
        side()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a Markdown table, each row as soon as it is ready."""
    print(f"| {' | '.join(header)} |\n{'|---' * len(header)}|")
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)
    print()


def print_ratios(workloads: Iterable[Workload], scale: float, all_peers: bool = False) -> None:
    """Run workloads and print a row for each."""
    header = ["Workload", "Rows", "Ours, ns/row", "Fastest peer", "Its ns/row", "Ratio"]
    header += ["Floor", "Goal", "Met", "Our peak, MB"]
    if all_peers:
        header.append("Other peers, ns/row")
    print_table(header, (_measure(each, scale)[: len(header)] for each in workloads))


def _measure(workload: Workload, scale: float) -> list[str]:
    rows = max(1, round(workload.rows * scale))
    race = workload.prepare(rows)
    ours, peers = best_times(race)
    fastest, *others = sorted(peers, key=peers.__getitem__)
    ratio = peers[fastest] / ours

    def per_row(seconds: float) -> str:
        return f"{seconds / rows * 1e9:,.1f}"

    return [
        workload.title,
        f"{rows:,}",
        per_row(ours),
        fastest,
        per_row(peers[fastest]),
        f"{ratio:.2f}x",
        f"{workload.floor:g}x",
        f"{workload.goal:g}x",
        "goal" if ratio >= workload.goal else "floor only" if ratio >= workload.floor else "neither",
        f"{peak_memory(race.ours) / 1e6:,.2f}",
        "; ".join(f"{name}: {per_row(peers[name])}" for name in others),
    ]

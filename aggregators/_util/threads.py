"""Sharing large jobs with other threads.

Threads last for one job only, so none is left running in the host program, or lost in a fork.
"""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

import numpy as np

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

MAX_THREADS = 8  # more would only wait for memory and the GIL

_single_threaded = ContextVar("single_threaded", default=False)


@contextmanager
def single_threaded() -> Iterator[None]:
    """Start no threads from this one, as on an engine's worker, where other tasks use the other cores."""
    token = _single_threaded.set(True)
    try:
        yield
    finally:
        _single_threaded.reset(token)


def thread_count() -> int:
    """How many threads may work at once: the cores that this process may use, up to `OMP_NUM_THREADS`."""
    if _single_threaded.get() or not threading.main_thread().is_alive():  # none can start while Python exits
        return 1
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    limit = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return min(cores, MAX_THREADS, (int(limit) if limit.isdecimal() else 0) or cores)


def _prepare_helper(numpy_warnings: dict[str, Any]) -> None:
    np.seterr(**numpy_warnings)  # each thread has its own setting
    _single_threaded.set(True)


def _pool(threads: int) -> Any:
    from concurrent.futures import ThreadPoolExecutor

    return ThreadPoolExecutor(threads, initializer=_prepare_helper, initargs=(dict(np.geterr()),))


def pieces(length: int, wanted: int) -> list[slice]:
    """Up to `wanted` nearly equal parts of a range: 1, 2, 4 or 8, so that threads get equal shares."""
    count = 1 << (max(1, min(wanted, length, MAX_THREADS)).bit_length() - 1)
    return [slice(length * at // count, length * (at + 1) // count) for at in range(count)]


def map_in_threads(function: Callable[[Item], Outcome], items: Sequence[Item]) -> list[Outcome]:
    """Like `map`, on several cores. Cut the items by size alone, so that no value depends on the cores."""
    helpers = min(thread_count(), len(items)) - 1 if len(items) > 1 else 0
    if not helpers:
        return list(map(function, items))
    outcomes: list[Any] = [None] * len(items)
    positions = iter(range(len(items)))

    def work() -> None:
        for position in positions:
            outcomes[position] = function(items[position])

    with _pool(helpers) as pool, single_threaded():
        helping = [pool.submit(work) for _ in range(helpers)]
        work()
    for helper in helping:
        helper.result()  # raises what the helper raised
    return outcomes


@contextmanager
def helper_thread() -> Iterator[Callable[..., Iterator[Any]]]:
    """A `map` that works in one other thread while this one goes on; or in this one, if it is alone."""
    if thread_count() == 1:
        yield map
        return
    with _pool(1) as pool:
        yield pool.map

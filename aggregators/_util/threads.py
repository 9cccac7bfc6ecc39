"""Sharing work with other threads."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np


@contextmanager
def helper_thread() -> Iterator[Callable[..., Iterator[Any]]]:
    """A `map` that works in one other thread; or in this one while Python exits, when none can start."""
    if not threading.main_thread().is_alive():
        yield map
        return
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(1) as pool:
        pool.submit(np.seterr, **np.geterr())  # each thread has its own setting for warnings
        yield pool.map

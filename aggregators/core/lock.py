"""The lock around an aggregator's data, which keeps out other threads, signal handlers and forks."""

from __future__ import annotations

import os
import threading
import weakref

from aggregators._util import signals

_all_locks: set[weakref.ref[threading.RLock]] = set()
_held_for_fork = threading.local()


class StateLock:
    """Inside `with lock`, data may be inconsistent: nothing else can see it, and Ctrl-C waits.

    An error that may have left it so sets `damage`, and from then on the lock cannot be entered.
    """

    __slots__ = ("damage", "threads")

    def __init__(self) -> None:
        self.threads = threading.RLock()  # enough by itself for a change that is a single step
        self.damage: str | None = None
        _all_locks.add(weakref.ref(self.threads, _all_locks.discard))

    def note_damage(self, error: BaseException) -> None:
        self.damage = type(error).__name__

    def __enter__(self) -> None:
        signals.hold()
        self.threads.acquire()
        if self.damage:
            self.__exit__(None, None, None)
            raise RuntimeError(
                f"{self.damage} stopped a change to this aggregator part way, so its values cannot be "
                "trusted; load a saved state, or call reset()"
            )

    def __exit__(self, error_type: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, MemoryError):
            self.note_damage(error)
        self.threads.release()
        signals.release()


def _before_fork() -> None:
    """Take every lock, so that the child gets no aggregator that another thread was changing."""
    taken = _held_for_fork.locks = []
    while busy := _take_free_locks(taken):
        _after_fork()  # its holder may be waiting for one of those
        busy.acquire()
        taken.append(busy)


def _take_free_locks(taken: list[threading.RLock]) -> threading.RLock | None:
    for reference in list(_all_locks):
        if (lock := reference()) is not None:
            if not lock.acquire(timeout=0.05):
                return lock
            taken.append(lock)
    return None


def _after_fork() -> None:
    while _held_for_fork.locks:
        _held_for_fork.locks.pop().release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork)

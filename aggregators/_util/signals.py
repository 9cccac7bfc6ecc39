"""Holding signals back while state changes, so that Ctrl-C and other handlers see whole calls only.

Python runs handlers in the main thread, between any two of its steps. So while that thread changes state,
each handler is swapped for one that only notes the signal. Blocking the signals would not do: another
thread would receive them, and the main thread would still run the handler.
"""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]  # `signal` wraps this in enums, at ten times the cost
import ctypes
import os
import threading
from collections.abc import Callable
from itertools import compress
from typing import Any

_SIGNALS = [number for number in _signal.valid_signals() if number < 32]
# Setting a handler from Python discards one that a C library put in front of it, as polars does, and the
# flags that asyncio sets. This call saves and restores both.
_sigaction: Callable[..., Any] = ctypes.PyDLL(None).sigaction if os.name == "posix" else lambda *_: None
_NativeHandler = ctypes.c_char * 256


class _Swap:
    """The program's handlers, set aside, and the signals that arrived for them."""

    __slots__ = ("arrived", "handlers", "to_restore")

    def __init__(self) -> None:
        self.handlers: dict[int, Any] = {}
        self.to_restore: list[tuple[int, Any]] = []
        self.arrived: dict[int, Any] = {}

    def note(self, number: int, frame: Any) -> None:
        self.arrived[number] = frame

    def begin(self) -> None:
        try:
            for number in compress(_SIGNALS, map(callable, map(_signal.getsignal, _SIGNALS))):
                _sigaction(number, None, native := _NativeHandler())
                self.handlers[number] = _signal.getsignal(number)
                self.to_restore.append((number, native))
                _signal.signal(number, self.note)
        except BaseException:  # raised by a handler that was not yet swapped
            self.end()
            raise

    def end(self) -> None:
        """Put every handler back and run those that are due, even if some of them raise."""
        try:
            while self.to_restore:
                number, native = self.to_restore[-1]
                _signal.signal(number, self.handlers[number])
                _sigaction(number, native, None)
                del self.to_restore[-1]
            while self.arrived:
                number = next(iter(self.arrived))
                self.handlers[number](number, self.arrived.pop(number))
        finally:
            if self.to_restore or self.arrived:
                self.end()


_held: list[_Swap] = []  # the main thread's swap, once for each `hold` that is not yet released
_main_thread = threading.main_thread().ident


def hold() -> None:
    """Delay the program's signal handlers until the matching `release`."""
    if threading.get_ident() == _main_thread:
        if _held:
            _held.append(_held[0])
        else:
            (swap := _Swap()).begin()
            _held.append(swap)


def release() -> None:
    """End a `hold`. The last one runs the handlers of the signals that arrived, which may raise."""
    if threading.get_ident() == _main_thread:
        swap = _held.pop()
        if not _held:
            swap.end()


def deliver() -> None:
    """Run the handlers that are due now. Long reads call this wherever all state is consistent."""
    while threading.get_ident() == _main_thread and _held and (arrived := _held[0].arrived):
        number = next(iter(arrived))
        _held[0].handlers[number](number, arrived.pop(number))


def _after_fork() -> None:
    """The thread that forked is the child's main thread, and has no part in the parent's `hold`."""
    global _main_thread
    if threading.get_ident() != _main_thread:
        _main_thread = threading.get_ident()
        if _held:
            _held[0].arrived.clear()
            _held[0].end()
            _held.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)

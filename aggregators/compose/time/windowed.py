"""A metric for each window of event time."""

from __future__ import annotations

from dataclasses import KW_ONLY
from typing import Any

import numpy as np

from aggregators.compose.groupby import GroupBy
from aggregators.compose.time.closing import Closing
from aggregators.compose.time.windows import Windows
from aggregators.core.nodes import Key, Node, Slices
from aggregators.core.plan import Scope
from aggregators.inputs.durations import Duration, plain_duration, whole_length
from aggregators.inputs.times import SECOND, Time, as_times
from aggregators.states.base import State

MAX_OVERLAP = 100_000  # size / step: the windows that one row makes


def read_times(on: Scope, name: Any) -> int:
    """The column of event times."""
    if not isinstance(name, str):
        raise TypeError(f"time must be a column's name, not {name!r}")
    return on.read(name, Time())


class Windowed(Closing):
    """`agg` for each window `[start, start + size)` that has rows. One starts every `step` from the epoch.

    The column `time` holds datetimes (UTC if naive) or seconds, in any order. Durations are timedeltas,
    seconds, or text such as "15m". By default every window stays open. With `lateness`, a window closes
    once the stream is that far past its end: `pop_closed` takes it, and `late` counts the rows that miss it.
    A time more than `max_jump` ahead (by default `size + lateness`) closes nothing until others follow it.

    >>> by_minute = ag.Windowed(ag.MAE(), "1m")
    >>> by_minute.update([1, 2, 3], [1, 4, 6], time=[5, 30, 70])
    >>> by_minute.compute()
    {0.0: 1.0, 60.0: 3.0}
    """

    size: Duration
    step: Duration | None = None
    time: str = "time"
    _: KW_ONLY
    lateness: Duration | None = None
    max_jump: Duration | None = None

    _adds_keys = True

    def __post_init__(self) -> None:
        for name in "size", "step", "lateness", "max_jump":
            setattr(self, name, plain_duration(name, getattr(self, name)))
        super().__post_init__()

    def _check_options(self) -> None:
        super()._check_options()
        size = whole_length("size", self.size)
        step = size if self.step is None else whole_length("step", self.step)
        if step > size:
            raise ValueError(f"step={self.step!r} is longer than size={self.size!r}, and would skip rows")
        if size > MAX_OVERLAP * step:
            raise ValueError(f"size can be at most {MAX_OVERLAP:,} times step; choose a longer step")
        if self.lateness is None and self.max_jump is not None:
            raise ValueError("max_jump guards the closing of windows, and so needs lateness")
        lateness = None if self.lateness is None else whole_length("lateness", self.lateness, least=0)
        jump = size + (lateness or 0) if self.max_jump is None else whole_length("max_jump", self.max_jump)
        self._lengths = size, step, lateness, jump

    def _meaning(self) -> dict[str, Any]:
        lengths = zip(("size", "step", "lateness", "max_jump"), self._lengths, strict=True)
        return super()._meaning() | {name: None if n is None else n / 1e6 for name, n in lengths}

    def _wrap(self, on: Scope) -> tuple[State, Node]:
        others = [type(outer).__name__ for outer in on.within[:-1] if not isinstance(outer, GroupBy)]
        if self.lateness is not None and others:
            raise ValueError(f"closed windows cannot be taken out of {others[-1]}; put it inside Windowed")
        layout, node = on.inside(self.agg)
        size, step, _, _ = self._lengths
        if self.agg._plan.why_unmergeable and step != size:
            raise ValueError(f"sliding windows are merged from parts, which {self.agg!r} cannot be")
        return Windows(read_times(on, self.time), layout, *self._lengths), node

    def _slices(self, state: Windows) -> Slices:
        windows = state.read()
        order, (outer, (numbers,)) = windows.index.order(), windows.index.decode()
        starts = as_times(numbers[order] * state.step, state.dated)
        return Slices(windows.inner, order, outer[order], [Key("window", starts, state.step / SECOND)])

    def _disjoint_slices(self, state: Windows) -> Slices:
        outer = state.cells.index.decode()[0]
        return Slices(state.cells.inner, np.arange(len(outer)), outer)

    def _without_lateness(self) -> dict[str, Any] | None:
        return None if self.lateness is None else {"lateness": None, "max_jump": None}

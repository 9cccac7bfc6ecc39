"""A metric for each window of event time."""

from __future__ import annotations

from dataclasses import KW_ONLY
from typing import Any, TypeVar

import numpy as np

from aggregators.base import Aggregator
from aggregators.compose.groupby import GroupBy
from aggregators.compose.wrapper import Slices, Wrapper
from aggregators.inputs.times import Duration, Time, as_times, plain_duration, whole_length
from aggregators.plan import Scope
from aggregators.states.base import Bank, Moves, State
from aggregators.states.keyed import Keyed
from aggregators.states.windows import Windows

__all__ = ["Windowed"]

MAX_OVERLAP = 100_000  # size / step: the windows that one row makes

Nest = TypeVar("Nest", bound=Aggregator)


def read_times(on: Scope, name: Any) -> int:
    """The column of event times."""
    if not isinstance(name, str):
        raise TypeError(f"time must be a column's name, not {name!r}")
    return on.read(name, Time())


class Windowed(Wrapper):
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

    def _wrap(self, on: Scope) -> tuple[State, Any]:
        others = [type(outer).__name__ for outer in on.within[:-1] if not isinstance(outer, GroupBy)]
        if self.lateness is not None and others:
            raise ValueError(f"closed windows cannot be taken out of {others[-1]}; put it inside Windowed")
        layout, wiring = on.inside(self.agg)
        size, step, _, _ = self._lengths
        if self.agg._tally.blank.why_unmergeable and step != size:
            raise ValueError(f"sliding windows are merged from parts, which {self.agg!r} cannot be")
        return Windows(read_times(on, self.time), layout, *self._lengths), wiring

    def _slices(self, state: Windows) -> Slices:
        windows = state.read()
        order, (outer, (numbers,)) = windows.index.order(), windows.index.decode()
        starts = as_times(numbers[order] * state.step, state.dated)
        return Slices(windows.inner, order, outer[order], [("window", starts)])

    @property
    def late(self) -> int:
        """How many rows were dropped because all their windows had closed."""
        return late_rows(self)

    @property
    def rows(self) -> int:
        """How many rows were counted, each once, including those in windows handed out. Late ones are not."""
        with self._tally.lock:
            return self._tally.rows - self.late

    def pop_closed(self) -> Windowed:
        """Remove the closed windows, and return them as a new aggregator without `lateness`.

        >>> live = ag.Windowed(ag.MAE(), "1m", lateness="10s")
        >>> live.update([1, 2, 3, 4], [1, 4, 6, 9], time=[5, 30, 75, 50])
        >>> live.pop_closed().compute(), live.compute(), live.late
        ({0.0: 1.0}, {60.0: 3.0}, 1)
        """
        return pop_closed(self)


def _closes(aggregator: Aggregator) -> bool:
    """Whether this is a `Windowed` with lateness, perhaps in groups."""
    if isinstance(aggregator, GroupBy):
        return _closes(aggregator.agg)
    return isinstance(aggregator, Windowed) and aggregator.lateness is not None


def _descend(bank: Bank) -> tuple[list[Keyed], Windows]:
    """The states of the groups around the windows, outermost first, and that of the windows."""
    groups, state = [], bank.states[0]
    while isinstance(state, Keyed):
        groups.append(state)
        state = state.inner.states[0]
    return groups, state


def late_rows(aggregator: Aggregator) -> int:
    """`Windowed.late`, also through groups."""
    if not _closes(aggregator):
        return 0
    with aggregator._tally.lock:
        return int(_descend(aggregator._tally.flush())[1].late.sum())


def _never_closing(aggregator: Any) -> Any:
    """An empty aggregator like this, without lateness. It is built once, as callers pop after each batch."""
    shared = vars(aggregator._tally.blank.template)
    if "_never_closing" not in shared:
        changes = {"lateness": None, "max_jump": None}
        if isinstance(aggregator, GroupBy):
            changes = {"agg": _never_closing(aggregator.agg)}
        shared["_never_closing"] = type(aggregator)(**aggregator.options() | changes)
    return shared["_never_closing"].fresh()


def pop_closed(aggregator: Nest) -> Nest:
    """`Windowed.pop_closed`, also through groups."""
    if not _closes(aggregator):
        raise ValueError("windows close only with an allowed lateness, such as Windowed(..., lateness='10m')")
    closed: Nest = _never_closing(aggregator)
    with aggregator._tally.changing() as (bank, transaction):
        groups, windows = _descend(bank)
        cells, slots = windows.closed_cells()
        if len(cells):
            closed._tally.follow(aggregator._tally)
            closed._tally.skipped = 0
            _copy_closed(groups, windows, cells, slots, closed)
            transaction.later(windows.drop_closed)
    return closed


def _copy_closed(groups: list[Keyed], windows: Windows, cells: Any, slots: Any, into: Aggregator) -> None:
    """Find each cell's group keys from the inside out, and then make those groups from the outside in."""
    keys_by_level = []
    for group in reversed(groups):
        outer, keys = group.index.decode()
        keys_by_level.append([key[slots] for key in keys])
        slots = outer[slots]
    rows = windows.cells.inner.counts[cells]
    with into._tally.changing() as (bank, transaction):
        bank.counts[0] = rows.sum()
        for keys in reversed(keys_by_level):
            slots = bank.states[0].index.encode(slots, keys, None)
            bank.states[0].inner = bank = Bank(bank.states[0].layout, len(bank.states[0].index))
            np.add.at(bank.counts, slots, rows)
        bank.states[0].take_closed(windows, Moves(cells, slots), transaction)

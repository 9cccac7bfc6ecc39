"""A metric for each window of event time."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import KW_ONLY
from datetime import tzinfo
from typing import Any, cast

import numpy as np

from aggregators._util.arrays import Array
from aggregators.compose.groupby import GroupBy
from aggregators.compose.history import windows as window_selection
from aggregators.compose.history.selection import Cells, Selection
from aggregators.compose.time.closing import Closing
from aggregators.compose.time.grid import grid_for
from aggregators.compose.time.sliding import SlidingNode
from aggregators.compose.time.watermark import FOREVER
from aggregators.compose.time.windows import Windows
from aggregators.core.aggregator import Aggregator, Value
from aggregators.core.nodes import Key, Node, Path, Slices
from aggregators.core.plan import Scope
from aggregators.core.results import Result
from aggregators.inputs.durations import Duration, months_in, plain_duration, whole_length
from aggregators.inputs.times import SECOND, Time, zone_name
from aggregators.states.base import State, Transaction


def read_times(on: Scope, name: Any) -> int:
    """The column of event times."""
    if not isinstance(name, str):
        raise TypeError(f"time must be a column's name, not {name!r}")
    return on.read(name, Time())


def _key_columns(agg: Aggregator, layout: tuple[Any, ...]) -> tuple[int, ...]:
    """The columns of the groups at the top of an aggregator that has this layout."""
    return (*layout[0].columns, *_key_columns(agg.agg, layout[0].layout)) if isinstance(agg, GroupBy) else ()


class Windowed(Closing[dict[Any, Value]]):
    """A value for each window `[start, start + size)` of event time that has rows, under its start.

    Durations are timedeltas, seconds, or text such as "15m". Rows may come in any order.

    Args:
        agg: The metric, report or wrapper to compute for each window.
        size: The length of a window, or a number of calendar months, such as "1mo".
        step: How often a window starts. By default it is `size`, so that windows do not overlap.
        time: The name of the column that holds datetimes (UTC if naive), or seconds since 1970.
        tz: A time zone, such as "Europe/Berlin", for local days, weeks from Monday, and local months.
        lateness: Closes a window once the stream is this far past its end. `pop_closed` then takes it,
            and `late` counts the rows that miss it. By default every window stays open.
        max_jump: A time at most this far ahead of the stream moves it on at once. By default no single time
            does, and the stream follows the bulk of its last few hundred rows.

    >>> by_minute = ag.Windowed(ag.MAE(), "1m")
    >>> by_minute.update([1, 2, 3], [1, 4, 6], time=[5, 30, 70])
    >>> by_minute.compute()
    {0.0: 1.0, 60.0: 3.0}
    """

    agg: Aggregator[Value]
    size: Duration
    step: Duration | None = None
    time: str = "time"
    _: KW_ONLY
    tz: str | tzinfo | None = None
    lateness: Duration | None = None
    max_jump: Duration | None = None

    _is_windowed = True

    def __post_init__(self) -> None:
        for name in "size", "step", "lateness", "max_jump":
            setattr(self, name, plain_duration(name, getattr(self, name)))
        self.tz = zone_name(self.tz)
        super().__post_init__()

    def _check_options(self) -> None:
        super()._check_options()
        if self.lateness is None and self.max_jump is not None:
            raise ValueError("max_jump guards the closing of windows, and so needs lateness")
        self._grid = grid_for(self.size, self.step, zone_name(self.tz))
        self._lateness = None if self.lateness is None else whole_length("lateness", self.lateness, least=0)
        self._max_jump = None if self.max_jump is None else whole_length("max_jump", self.max_jump)

    def _meaning(self) -> dict[str, Any]:
        lengths = self._grid.size, self._grid.step, self._lateness, self._max_jump
        named = zip(("size", "step", "lateness", "max_jump"), lengths, strict=True)
        seconds: dict[str, Any] = {
            name: None if length is None else length / SECOND for name, length in named
        }
        if months := months_in("size", self.size):
            seconds |= {"size": f"{months}mo"}
        return super()._meaning() | seconds | {"tz": self._grid.tz}

    def _wrap(self, on: Scope) -> tuple[State, Node]:
        others = [type(outer).__name__ for outer in on.within[:-1] if not isinstance(outer, GroupBy)]
        if self.lateness is not None and others:
            raise ValueError(f"closed windows cannot be taken out of {others[-1]}; put it inside Windowed")
        layout, node = on.inside(self.agg)
        if self.agg._plan.why_unmergeable and self._grid.slides:
            raise ValueError(f"sliding windows are merged from parts, which {self.agg!r} cannot be")
        time, keys = read_times(on, self.time), _key_columns(self.agg, layout)
        return Windows(time, layout, self._grid, self._lateness, self._max_jump, keys), node

    def _node(self, index: int, inner: Node) -> Node:
        return SlidingNode(self, index, inner) if self._grid.slides else super()._node(index, inner)

    def _slices(self, state: Windows) -> Slices:
        windows = state.read()
        order, (outer, (numbers,)) = windows.index.order(), windows.index.decode()
        outer, numbers = outer[order], numbers[order]
        key = Key("window", state.grid.labels(numbers, state.dated), state.grid.step / SECOND)
        return Slices(windows.inner, order, outer, [key], self._status(state, outer, numbers))

    def _status(self, state: Windows, slots: Array, windows: Array) -> dict[str, Array]:
        """The columns that say what each window lacks. Those that cannot apply are left out."""
        status, partial = {}, state.is_partial(windows)
        if state.complete_until != FOREVER or partial.any():
            status["partial"] = partial
        if self.lateness is not None or state.late.any():
            # Groups inside a window never see its late rows, so each of their lines has the window's count.
            name = "late_in_window" if self.agg._plan.tree.is_keyed else "late"
            status[name] = state.late_by_window.rows_under(slots, [windows])
        return status

    def _disjoint_slices(self, state: Windows) -> Slices:
        outer = state.cell_ranges()[0]
        return Slices(state.inner, np.arange(len(outer)), outer)

    def _changed_options(self, selection: Selection) -> Mapping[str, Any] | None:
        if selection.merges_windows:
            return None
        options = dict(selection.window_options or {})
        return {name: value for name, value in options.items() if value != getattr(self, name)}

    def _is_affected(self, selection: Selection) -> bool:
        return selection.has_period or selection.closed or self._changed_options(selection) != {}

    def _inner_selection(self, selection: Selection) -> Selection:
        return selection._replace(start=None, end=None, closed=False, window_options=None)

    def _cells(self, state: Windows, wanted: Array, selection: Selection) -> Cells:
        return window_selection.cells(state, wanted, selection)

    def _place(
        self,
        state: Windows,
        cells: Cells,
        selection: Selection,
        target: Windows,
        targets: Array,
        change: Transaction,
    ) -> Array:
        return window_selection.place(state, cells, selection, target, targets, change)


def outermost_windows(result: Result, path: Path = ()) -> Windows | None:
    """The state of the first windows on the way to a member, if there are any."""
    return cast(Windows | None, Windowed._outermost_state(result, path))

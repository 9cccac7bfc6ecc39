"""Taking closed windows out of a `Windowed`, alone or inside groups."""

from __future__ import annotations

from typing import Any, Self

import numpy as np

from aggregators._util.arrays import Array
from aggregators._util.grouping import totals
from aggregators.compose.time.windows import Windows
from aggregators.compose.wrapper import Wrapper
from aggregators.core.aggregator import Aggregator
from aggregators.states.base import Moves
from aggregators.states.keys.keyed import Keyed
from aggregators.states.state_set import StateSet


class Closing(Wrapper):
    """A wrapper whose one state is `Windows`, or is `Keyed` and may lead to one."""

    def _without_lateness(self) -> dict[str, Any] | None:
        """The options to change so that no window closes; None if none does."""
        inner = self.agg._never_closing() if isinstance(self.agg, Closing) else None
        return None if inner is None else {"agg": inner}

    def _never_closing(self) -> Self | None:
        """A template for closed windows. Copies share it, since callers may pop after every batch."""
        shared = vars(self._plan.template)
        if "_archive" not in shared:
            changes = self._without_lateness()
            shared["_archive"] = changes and self._but(**changes)
        archive: Self | None = shared["_archive"]
        return archive

    @property
    def late(self) -> int:
        """How many rows were dropped because all their windows had closed."""
        with self._accumulator.lock:
            return int(_descend(self._accumulator.flush())[1].late.sum()) if self._never_closing() else 0

    @property
    def rows(self) -> int:
        """How many rows were counted, each once, including those in windows handed out. Late ones are not."""
        with self._accumulator.lock:
            return self._accumulator.rows - self.late

    def pop_closed(self) -> Self:
        """Remove the closed windows, and return them as a new aggregator without `lateness`.

        >>> live = ag.Windowed(ag.MAE(), "1m", lateness="10s")
        >>> live.update([1, 2, 3, 4], [1, 4, 6, 9], time=[5, 30, 75, 50])
        >>> live.pop_closed().compute(), live.compute(), live.late
        ({0.0: 1.0}, {60.0: 3.0}, 1)
        """
        if (archive := self._never_closing()) is None:
            raise ValueError("windows close only under a lateness, such as Windowed(..., lateness='10m')")
        closed = archive.fresh()
        with self._accumulator.changing() as (state_set, transaction):
            groups, windows = _descend(state_set)
            if len((cells := windows.closed_cells()).source):
                closed._accumulator.follow(self._accumulator)
                closed._accumulator.skipped = 0
                _copy_closed(groups, windows, cells, closed)
                transaction.later(windows.drop_closed)
        return closed


def _descend(state_set: StateSet) -> tuple[list[Keyed], Windows]:
    """The states of the groups around the windows, outermost first, and that of the windows."""
    groups, state = [], state_set.states[0]
    while isinstance(state, Keyed):
        groups.append(state)
        state = state.inner.states[0]
    return groups, state


def late_by_slot(state_set: StateSet) -> Array:
    """The late rows in each slot of a state set whose state is, or leads to, windows."""
    groups, windows = _descend(state_set)
    late = windows.late
    for group in reversed(groups):
        late = totals(group.index.decode()[0], late, group.slots).astype(np.int64)
    return late


def _copy_closed(groups: list[Keyed], windows: Windows, cells: Moves, into: Aggregator) -> None:
    """Find each cell's group keys from the inside out, and then make those groups from the outside in."""
    keys_by_level, slots = [], cells.target
    for group in reversed(groups):
        outer, keys = group.index.decode()
        keys_by_level.append([key[slots] for key in keys])
        slots = outer[slots]
    rows = windows.cells.inner.counts[cells.source]
    with into._accumulator.changing() as (state_set, transaction):
        state_set.counts[0] = rows.sum()
        for keys in reversed(keys_by_level):
            group = state_set.states[0]
            slots, state_set = group.index.encode(slots, keys, None), group.inner
            state_set.resize(len(group.index))
            np.add.at(state_set.counts, slots, rows)
        state_set.states[0].take_closed(windows, cells._replace(target=slots), transaction)

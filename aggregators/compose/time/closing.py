"""The methods that `Windowed` and `GroupBy` share, for windows that close and rows that come too late."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Self
from weakref import WeakKeyDictionary, WeakMethod

from aggregators.compose.history import NO_LATENESS, never_closing
from aggregators.compose.history.selection import KeyedWrapper, Selection, selected
from aggregators.core.aggregator import Aggregator, Value
from aggregators.inputs.binding import ABSENT
from aggregators.states.base import Transaction
from aggregators.states.state_set import StateSet

if TYPE_CHECKING:  # `GroupBy` imports this module, and should not pay for importing the windows
    from aggregators.compose.time.windows import Windows

_listeners: WeakKeyDictionary[Aggregator, list[WeakMethod[Any]]] = WeakKeyDictionary()


def on_pop(agg: Aggregator, method: Callable[[Aggregator], None]) -> None:
    """Call a method with all that `agg.pop_closed` returns, for as long as the method's object lives."""
    _listeners[agg] = [*(each for each in _listeners.get(agg, ()) if each()), WeakMethod(method)]


class Closing(KeyedWrapper[Value]):
    """The base of `Windowed`, and of `GroupBy`, which may have windows directly inside."""

    _adds_keys = True

    @property
    def _has_windows(self) -> bool:
        return self._is_windowed or (isinstance(self.agg, Closing) and self.agg._has_windows)

    def _windows(self, states: StateSet) -> Windows:
        """The state of the windows, inside those of any groups."""
        wrapper: Any = self
        while not wrapper._is_windowed:
            wrapper, states = wrapper.agg, states.states[0].inner
        windows: Windows = states.states[0]
        return windows

    @property
    def late(self) -> int:
        """How many rows were dropped because all their windows had closed."""
        if not self._has_windows:
            return 0
        with self._reading() as result:
            return int(self._windows(result.states).late.sum())

    @property
    def rows(self) -> int:
        """How many rows were counted, each once, including those in popped windows. Late ones are not."""
        if not self._has_windows:
            return super().rows
        with self._reading():
            return super().rows - self.late

    def status(self) -> dict[str, int]:
        """How many rows were skipped for a missing value; and with windows, how many came late."""
        return super().status() | ({"late": self.late} if self._has_windows else {})

    def evaluate(
        self, y_true: Any = ABSENT, y_pred: Any = ABSENT, sample_weight: Any = None, **columns: Any
    ) -> Value:
        """The value on these rows alone. None of them is late, whatever their order."""
        alone: Aggregator[Value] = never_closing(self)
        alone.update(y_true, y_pred, sample_weight, **columns)
        return alone.compute()

    def pop_closed(self) -> Self:
        """Remove the closed windows, and return them as a new aggregator without `lateness`.

        >>> live = ag.Windowed(ag.MAE(), "1m", lateness="10s")
        >>> live.update([1, 2, 3], [1, 4, 6], time=[5, 30, 75])
        >>> live.advance(75)
        >>> live.pop_closed().compute(), live.compute()
        ({0.0: 1.0}, {60.0: 3.0})
        """
        closed: Any = never_closing(self)
        if closed._plan is self._plan:
            raise ValueError("windows close only under a lateness, such as Windowed(..., lateness='10m')")
        # A Ctrl-C is raised as `_changing` ends. The caller then never gets the windows, so put them back.
        with self._excluding_threads(), Transaction() as undo, self._changing() as (states, transaction):
            windows = self._windows(states)
            if (windows.cell_ranges()[1] < windows.first_open).any():
                closed = selected(self, Selection(closed=True, window_options=NO_LATENESS), closed)
                for listener in filter(None, (each() for each in _listeners.get(self, ()))):
                    listener(closed)
                undo.if_refused(self._put_back, windows, dict(vars(windows)))
                transaction.later(windows.drop_closed)
        return closed  # type: ignore[no-any-return]

    def _put_back(self, windows: Windows, attributes: dict[str, Any]) -> None:
        with self._changing():
            vars(windows).update(attributes)

    def _hold(self, time: int) -> None:
        """Close no window that ends after this time, in microseconds, since rows so old are still to come."""
        if self._has_windows:
            with self._changing() as (states, transaction):
                if (windows := self._windows(states)).lateness is not None:
                    transaction.later(windows.hold, time)

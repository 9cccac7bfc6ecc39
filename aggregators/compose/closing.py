"""The methods that `Windowed` and `GroupBy` share, for windows that close and rows that come too late."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Self
from weakref import WeakKeyDictionary, WeakMethod

from aggregators._util.arrays import Array
from aggregators.compose.selection import KeyedWrapper, Selection, selected, template_for
from aggregators.compose.time.windows import Windows
from aggregators.core.aggregator import Aggregator, Value
from aggregators.core.plan import Plan
from aggregators.inputs.binding import ABSENT
from aggregators.states.base import Transaction

_NO_LATENESS = {"lateness": None, "max_jump": None}
_templates: WeakKeyDictionary[Plan, Aggregator] = WeakKeyDictionary()
_listeners: WeakKeyDictionary[Aggregator, list[WeakMethod[Any]]] = WeakKeyDictionary()


def on_pop(agg: Aggregator, method: Callable[[Aggregator], None]) -> None:
    """Show a method whatever `agg.pop_closed` returns, for as long as the method's object lives."""
    _listeners[agg] = [*(each for each in _listeners.get(agg, ()) if each()), WeakMethod(method)]


def never_closing(agg: Aggregator) -> Aggregator:
    """An empty aggregator like `agg` whose windows never close, so that every row counts."""
    if agg._plan not in _templates:  # planning takes far longer than a `pop_closed` that finds nothing
        if (template := template_for(agg, Selection(window_options=_NO_LATENESS))) is agg:
            return agg.fresh()
        _templates[agg._plan] = template
    return _templates[agg._plan].fresh()


class Closing(KeyedWrapper[Value]):
    """Windows, or groups that may have windows directly inside."""

    _adds_keys = True

    @property
    def _has_windows(self) -> bool:
        raise NotImplementedError

    def _windows(self, state: Any) -> Windows:
        """The state of the windows, from our own."""
        raise NotImplementedError

    def _late_by_slot(self, state: Any) -> Array:
        raise NotImplementedError

    @property
    def late(self) -> int:
        """How many rows were dropped because all their windows had closed."""
        if not self._has_windows:
            return 0
        with self._reading() as result:
            return int(self._late_by_slot(result.states.states[0]).sum())

    @property
    def rows(self) -> int:
        """How many rows were counted, each once, including those in windows handed out. Late ones are not."""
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
        """The value on these rows alone. They are no stream, so none is late, whatever their order."""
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
        # Ctrl-C waits until the change is over. The caller then never gets the windows, so they go back.
        with self._accumulator.lock.threads, Transaction() as undo, self._changing() as (states, transaction):
            windows = self._windows(states.states[0])
            if (windows.cell_ranges()[1] < windows.first_open).any():
                closed = selected(self, Selection(closed=True, window_options=_NO_LATENESS), closed)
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
                if (windows := self._windows(states.states[0])).lateness is not None:
                    transaction.later(windows.hold, time)

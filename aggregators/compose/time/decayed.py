"""A metric that forgets old rows little by little."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import KW_ONLY, replace
from typing import Any

import numpy as np

from aggregators._util.arrays import Array
from aggregators._util.options import require_count
from aggregators.compose.collection import Several
from aggregators.compose.groupby import GroupBy
from aggregators.compose.history.selection import Cells, KeyedWrapper, Selection, keyed_wrappers
from aggregators.compose.time.decay import Decay
from aggregators.compose.time.windowed import Windowed, read_times
from aggregators.core.aggregator import Aggregator, Value
from aggregators.core.nodes import Node, Slices
from aggregators.core.plan import Scope
from aggregators.inputs.column_types import WEIGHT
from aggregators.inputs.durations import Duration, length, plain_duration
from aggregators.inputs.times import as_times
from aggregators.states.base import State, Transaction, nested_states
from aggregators.states.scores.sketch import Sketch

_INSTEAD = "use Windowed or Rolling, not Decayed"


def _time_column(aggregator: Aggregator, role: str) -> Any:
    """The name that an aggregator's own `columns` gives to the times, if any."""
    return aggregator.columns.get(role) if isinstance(aggregator.columns, dict) else None


def _shared(columns: Iterable[int | None]) -> int | None:
    """The column that states read, if they all read the same one."""
    found = set(columns) - {None}
    return found.pop() if len(found) == 1 else None


class Decayed(KeyedWrapper[Value]):
    """`agg` with each row's weight halved for every `half_life` by which it is older than the latest row.

    Scores are kept in a `Sketch`, unless `agg` names another buffer of fixed size. A group inside the decay
    is dropped once it has had no rows for about 100 half-lives.

    Args:
        agg: The metric, report or wrapper whose rows fade.
        half_life: A timedelta, seconds, or text such as "15m".
        time: The column of datetimes (UTC if naive) or seconds, which may come in any order.
        max_strays: Up to this many rows far ahead of the rest have weight 0 until more rows follow them.

    >>> recent = ag.Decayed(ag.MAE(), half_life="1m")
    >>> recent.update([0, 0], [4, 1], time=[0, 60])
    >>> round(recent.compute(), 12)  # (0.5 * 4 + 1) / 1.5
    2.0
    """

    agg: Aggregator[Value]
    half_life: Duration
    time: str = "time"
    _: KW_ONLY
    max_strays: int = 10

    def __post_init__(self) -> None:
        self.half_life = plain_duration("half_life", self.half_life)
        super().__post_init__()

    def _check_options(self) -> None:
        super()._check_options()
        require_count("max_strays", self.max_strays, 0, 100_000)
        self._microseconds = float(length("half_life", self.half_life))

    def _real_nesting(self) -> Aggregator | None:
        """The groups or windows of `agg` with the decay inside them, if `agg` has any.

        The values are the same, but the weights of each are then scaled apart, so a quiet
        one does not underflow.
        """
        if not isinstance(self.agg, GroupBy | Windowed):
            return None
        ours, theirs = (_time_column(each, self.time) for each in (self, self.agg))
        if ours and theirs and ours != theirs:  # moved inside, the decay would read the wrong column
            return None
        inner = self._but(agg=self.agg.agg, columns=ours and {self.time: ours})
        return self.agg._but(agg=inner)

    def _meaning(self) -> dict[str, Any]:
        return super()._meaning() | {"half_life": self._microseconds / 1e6}

    def _wrap(self, on: Scope) -> tuple[State, Node]:
        if on.needs_whole_queries == "Decayed":
            raise ValueError("a Decayed inside another would decay its rows twice; keep one of them")
        if self.agg._plan.why_unmergeable:
            raise ValueError(f"Decayed merges older rows with newer ones, which {self.agg!r} cannot do")
        layout, node = on.inside(self.agg, buffer=Sketch(), needs_whole_queries="Decayed")
        states = list(nested_states(layout))
        self._require_fading(states)
        weights = _shared(state.weight_column for state in states)
        query = _shared(state.query_column for state in states)
        # If `_real_nesting` moved this decay into groups, the user wrote Decayed(GroupBy(...)), and those
        # groups are freed. Anything with windows is a history, and is kept.
        outer = on.within[:-1]
        was_outside = any(isinstance(each, Decayed) for each in outer)
        frees_keys = was_outside and all(isinstance(each, Decayed | GroupBy | Several) for each in outer)
        time = read_times(on, self.time)
        inner = list(keyed_wrappers(node))
        holds_groups = bool(inner) and not any(each._is_windowed for each in inner)
        options = self._microseconds, self.max_strays, weights, query, frees_keys, holds_groups
        return Decay(time, layout, *options), node

    def _require_fading(self, states: list[State]) -> None:
        for state in states:
            name = type(state).__name__
            if not state.fades:
                raise ValueError(f"the state {name} does not fade with its rows' weights; {_INSTEAD}")
            if not (state.fixed_size or state.children):  # groups and windows grow only with their keys
                remedy = f"choose a buffer of fixed size, such as Sketch(), or {_INSTEAD}"
                raise ValueError(f"the state {name} has no fixed size, and would grow for ever; {remedy}")
        plan = self.agg._plan
        weights = plan.binder.by_role["sample_weight"]
        if any(field.source in weights and field.column_type != WEIGHT for field in plan.reader.fields):
            raise ValueError(f"counting pairs takes whole weights; {_INSTEAD}")

    def _slices(self, state: Decay) -> Slices:
        status = {"strays": state.stray_rows()} if len(state.timeline.strays) else {}
        return replace(Slices.unkeyed(state.read()), status=status)

    def _cells(self, state: Decay, wanted: Array, selection: Selection) -> Cells:
        outer, (steps,) = state.cells.decoded()
        slots = np.flatnonzero(wanted[outer])
        return Cells(slots, outer[slots], [steps[slots]])

    def _place(
        self,
        state: Decay,
        cells: Cells,
        selection: Selection,
        target: Decay,
        targets: Array,
        change: Transaction,
    ) -> Array:
        target.timeline = state.timeline
        return target.cells.index.encode(targets[cells.outer], cells.keys, change)

    def _stray_times(self) -> list[Any]:
        """The time of each stray row."""
        with self._reading() as result:
            timeline = Decayed._outermost_state(result).timeline
        found = timeline.strays
        return as_times(found.astype(np.int64), dated=True) if timeline.dated else list(found.tolist())

    @property
    def strays(self) -> list[Any]:
        """The times whose rows have weight 0 until the stream reaches them, or more rows follow them."""
        return list(dict.fromkeys(self._stray_times()))

    def status(self) -> dict[str, int]:
        return super().status() | {"strays": len(self._stray_times())}

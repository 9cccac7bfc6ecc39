"""A metric that forgets old rows little by little."""

from __future__ import annotations

from dataclasses import KW_ONLY
from typing import Any

import numpy as np

from aggregators._util.options import require_count
from aggregators.compose.groupby import GroupBy
from aggregators.compose.time.decay import Decay
from aggregators.compose.time.windowed import Windowed, read_times
from aggregators.compose.wrapper import Wrapper
from aggregators.core.aggregator import Aggregator
from aggregators.core.nodes import Node, Slices
from aggregators.core.plan import Scope
from aggregators.inputs.column_types import WEIGHT
from aggregators.inputs.durations import Duration, length, plain_duration
from aggregators.inputs.times import as_times
from aggregators.states.base import State, nested_states
from aggregators.states.keys.keyed import Keyed
from aggregators.states.maximum import Maximum
from aggregators.states.scores.buffers import Exact
from aggregators.states.scores.sketch import Sketch


def _time_column(aggregator: Aggregator, role: str) -> Any:
    """The name that an aggregator's own `columns` gives to the times, if any."""
    return aggregator.columns.get(role) if isinstance(aggregator.columns, dict) else None


class Decayed(Wrapper):
    """`agg` with each row's weight halved for every `half_life` by which it is older than the latest row.

    The column `time` holds datetimes (UTC if naive) or seconds, in any order. Scores are kept in a `Sketch`,
    unless `agg` names another buffer of fixed size. With `max_strays`, so many lone times far ahead of a
    steady stream are set aside as `strays`, so that they do not make it forget everything.

    >>> recent = ag.Decayed(ag.MAE(), half_life="1m")
    >>> recent.update([0, 0], [4, 1], time=[0, 60])
    >>> round(recent.compute(), 12)  # (0.5 * 4 + 1) / 1.5
    2.0
    """

    half_life: Duration
    time: str = "time"
    _: KW_ONLY
    max_strays: int = 0

    def __post_init__(self) -> None:
        self.half_life = plain_duration("half_life", self.half_life)
        super().__post_init__()

    def _check_options(self) -> None:
        super()._check_options()
        require_count("max_strays", self.max_strays, 0, 1000)
        self._microseconds = float(length("half_life", self.half_life))

    def _real_nesting(self) -> Aggregator | None:
        """The groups or windows of `agg` with the decay inside them, if `agg` has any.

        The result is the same, but each then has a scale of its own, so a quiet one does not underflow.
        """
        if not isinstance(self.agg, GroupBy | Windowed):
            return None
        ours, theirs = (_time_column(each, self.time) for each in (self, self.agg))
        if ours and theirs and ours != theirs:  # inside, the decay would read their times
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
        columns = {getattr(state, "weights", None) for state in states} - {None}
        weights = columns.pop() if len(columns) == 1 else None
        return Decay(read_times(on, self.time), layout, self._microseconds, self.max_strays, weights), node

    def _require_fading(self, states: list[State]) -> None:
        if any(isinstance(getattr(state, "buffer", None), Exact) for state in states):
            raise ValueError("under Decayed, Exact() would grow for ever; leave buffer out, or pass Sketch()")
        if any(isinstance(state, Maximum) for state in states):
            raise ValueError("a maximum does not fade with its weight; use Windowed or Rolling, not Decayed")
        plan = self.agg._plan
        weights = plan.binder.by_role["sample_weight"]
        if any(field.source in weights and field.kind != WEIGHT for field in plan.reader.fields):
            raise ValueError("counting pairs takes whole weights; use Windowed or Rolling, not Decayed")

    def _slices(self, state: Decay) -> Slices:
        return Slices.unkeyed(state.read())

    @property
    def strays(self) -> list[Any]:
        """The times whose rows have weight 0 until the stream reaches them, or more times follow them."""
        with self._accumulator.lock:
            state = self._accumulator.flush().states[0]
            while not isinstance(state, Decay):
                state = (state if isinstance(state, Keyed) else state.cells).inner.states[0]
            found = state.strays[::-1]
            return as_times(found.astype(np.int64), dated=True) if state.dated else list(found.tolist())

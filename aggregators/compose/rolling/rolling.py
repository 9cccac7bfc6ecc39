"""A metric over the last rows of a stream."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Self, cast

from aggregators._util.options import require_count
from aggregators.compose.rolling.kept_columns import kept_columns
from aggregators.compose.rolling.pair_count import PairCount
from aggregators.compose.rolling.recent import Recent
from aggregators.compose.wrapper import Wrapper
from aggregators.core.aggregator import Aggregator, NanPolicy, Value
from aggregators.core.nodes import Nested, Node, Slices
from aggregators.core.plan import Scope
from aggregators.core.questions import VALUE, Question
from aggregators.inputs.times import Time
from aggregators.metrics.scores.areas import AUC
from aggregators.states.base import State, nested_states
from aggregators.states.state_set import StateSet

_NO_ORDER = (
    "Rolling keeps the last rows of one stream, and rows from two have no common order; "
    "use Windowed or Decayed, which go by time"
)


class _RollingNode(Nested):
    def answers(self, states: StateSet, question: Question) -> list[Any]:
        window: Recent = states.states[self.index]
        if question is VALUE and self.aggregator._is_lone_auc(window):
            value = window.auc.value(window)
            if value is not None:
                return [value]
        return super().answers(states, question)


class Rolling(Wrapper[Value]):
    """`agg` over exactly the last `rows` rows, whatever the batch sizes. It cannot merge.

    Args:
        agg: The metric, report or wrapper.
        rows: The length of the window. Around a ranking metric, which needs `whole_queries=True`, in queries.

    >>> recent = ag.Rolling(ag.MAE(), rows=2)
    >>> recent.update([0, 0, 0], [1e300, 1, 2])
    >>> recent.compute()
    1.5
    """

    def __init__(
        self,
        agg: Aggregator[Value],
        rows: int,
        *,
        columns: Mapping[str, Any] | None = None,
        nan_policy: NanPolicy = "raise",
    ) -> None:
        # The option `rows` lies behind the property of that name, which counts all rows so far.
        vars(self).update(agg=agg, rows=rows, columns=columns, nan_policy=nan_policy)
        self._pairs: PairCount | None = None
        self.__post_init__()

    def options(self) -> dict[str, Any]:
        return super().options()  # a class that writes its own `__init__` must define this

    def _check_options(self) -> None:
        super()._check_options()
        require_count("rows", vars(self)["rows"])

    def _wrap(self, on: Scope) -> tuple[State, Node]:
        if outer := on.needs_whole_queries:  # an outer Rolling or Decayed
            remedy = "keep one of them" if outer == "Rolling" else f"put {outer} inside Rolling"
            raise ValueError(f"Rolling cannot go inside {outer}; {remedy}")
        on.plan.why_unmergeable = _NO_ORDER
        reads_before = len(on.plan.kept_reads)
        layout, node = on.inside(self.agg, needs_whole_queries="Rolling")
        kept, states = kept_columns(on.plan, on.plan.kept_reads[reads_before:]), list(nested_states(layout))
        queries = {state.query_column for state in states} - {None}
        if len(queries) > 1:
            raise ValueError("the metrics in a Rolling must share one column of queries; use one for each")
        alone = on.layout is on.plan.layout
        # Blocks pay if their states are small. A state that reads times would remember those that have left.
        small = all((state.fixed_size or state.children) and not state.approximate for state in states)
        in_blocks = alone and small and not any(isinstance(each.column_type, Time) for each in kept)
        size, query = vars(self)["rows"], next(iter(queries), None)
        return Recent(size, layout, kept, on.plan.steps, query, alone, in_blocks), node

    def _slices(self, state: Recent) -> Slices:
        return Slices.unkeyed(state.read())

    def _node(self, index: int, inner: Node) -> Node:
        return _RollingNode(self, index, inner)

    def _is_lone_auc(self, window: Recent) -> bool:
        """Whether this is one window of the exact, whole AUC of two classes."""
        return (
            type(self.agg) is AUC
            and not self.agg._partial
            and window.alone
            and not any(each.width for each in window.kept)
            and not window.layout[0].approximate
        )

    def compute(self) -> Value:
        """The result for the rows in the window."""
        if (pairs := self._pairs) is not None:  # if only single rows have come, NumPy can be skipped
            with self._accumulator.lock.threads:
                readings: Any = pairs.readings  # it is running if a signal handler is the caller
                if not readings.gi_running and (value := next(readings, None)) is not None:
                    return value  # type: ignore[no-any-return]
        accumulator = self._accumulator
        with accumulator.lock:
            value = super().compute()
            self._pairs = cast(Recent, accumulator.states.states[0]).auc.pairs
            if self._pairs is not None and (feed := accumulator.buffers.pair_feed()):
                self._pairs.follow(feed, self.agg._meaning()["pos_label"])
            return value

    def _without_data(self) -> Self:
        twin = super()._without_data()
        twin._pairs = None
        return twin

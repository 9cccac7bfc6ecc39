"""A metric over the last rows of a stream."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field
from typing import Any, Self

from aggregators._util.arrays import Array
from aggregators._util.options import require_count
from aggregators.compose.rolling.column_rule import Rule
from aggregators.compose.rolling.recent import Recent
from aggregators.compose.rolling.rolling_auc import PairCount
from aggregators.compose.wrapper import Wrapper
from aggregators.core.aggregator import Aggregator
from aggregators.core.buffers import PairFeed
from aggregators.core.nodes import Nested, Node, Slices
from aggregators.core.plan import Scope
from aggregators.core.questions import VALUE, Question
from aggregators.inputs.column_types import ColumnType
from aggregators.metrics.scores.areas import AUC
from aggregators.states.base import State, nested_states
from aggregators.states.ranking.queries import Queries
from aggregators.states.scores.buffers import Exact
from aggregators.states.state_set import StateSet

_NO_ORDER = (
    "Rolling keeps the last rows of one stream, and rows from two have no common order; "
    "use Windowed or Decayed, which go by time"
)


@dataclass
class _Noting(Scope):
    """A scope that notes which columns the template reads, so that only those are kept."""

    rules: dict[int, Rule] = field(default_factory=dict)

    def but(self, **settings: Any) -> Scope:
        return _Noting(**vars(self) | settings)

    def read(self, role: str, kind: ColumnType, *, optional: bool = False, **settings: Any) -> int:
        column = super().read(role, kind, optional=optional, **settings)
        width = self.plan.widths[self._source(role)]
        optional &= column not in self.rules or self.rules[column].optional
        self.rules[column] = Rule(column, kind, width, optional)
        return column

    def derive_at_once(self, function: Callable[..., Array], *inputs: int, **constants: Hashable) -> int:
        column = super().derive_at_once(function, *inputs, **constants)
        self.rules[column] = Rule(column)
        return column


class _RollingNode(Nested):
    def answers(self, states: StateSet, question: Question) -> list[Any]:
        window: Recent = states.states[self.index]
        if question is VALUE and self.aggregator._is_lone_auc(window):
            value = window.auc.value(window)
            if value is not None:
                return [value]
        return super().answers(states, question)


class Rolling(Wrapper):
    """`agg` over exactly the last `rows` rows, whatever the batch sizes. It cannot merge.

    Around a ranking metric, which then needs `whole_queries=True`, the window holds the last `rows` queries.

    >>> recent = ag.Rolling(ag.MAE(), rows=2)
    >>> recent.update([0, 0, 0], [1e300, 1, 2])
    >>> recent.compute()
    1.5
    """

    def __init__(
        self,
        agg: Aggregator,
        rows: int,
        *,
        columns: Mapping[str, Any] | None = None,
        nan_policy: str = "raise",
    ) -> None:
        # The option `rows` lies behind the property of that name, which counts all rows so far.
        vars(self).update(agg=agg, rows=rows, columns=columns, nan_policy=nan_policy)
        self._pairs: PairCount | None = None
        self._feed: PairFeed | None = None
        self.__post_init__()

    def options(self) -> dict[str, Any]:
        return super().options()  # a class that writes its own `__init__` must define this

    def _check_options(self) -> None:
        super()._check_options()
        require_count("rows", vars(self)["rows"])

    def _wrap(self, on: Scope) -> tuple[State, Node]:
        if outer := on.needs_whole_queries:  # wrappers that count or weigh rows themselves say so there
            remedy = "keep one of them" if outer == "Rolling" else f"put {outer} inside Rolling"
            raise ValueError(f"Rolling cannot go inside {outer}; {remedy}")
        on.plan.why_unmergeable = _NO_ORDER
        noting = _Noting(**vars(on))
        layout, node = noting.inside(self.agg, needs_whole_queries="Rolling")
        queries = {state.query for state in nested_states(layout) if isinstance(state, Queries)}
        if len(queries) > 1:
            raise ValueError("the metrics in a Rolling must share one column of queries; use one for each")
        rules, alone = tuple(noting.rules.values()), on.layout is on.plan.layout
        query = queries.pop() if queries else None
        return Recent(vars(self)["rows"], layout, rules, on.plan.steps, query, alone), node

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
            and not any(rule.width for rule in window.rules)
            and isinstance(getattr(window.layout[0], "buffer", None), Exact)
        )

    def compute(self) -> Any:
        """The result for the rows in the window."""
        accumulator = self._accumulator
        with accumulator.lock:
            pairs, feed = self._pairs, self._feed
            if pairs is not None and feed is not None and feed.live:  # only single rows came: skip NumPy
                return pairs.catch_up()
            value = super().compute()
            pairs = self._pairs = accumulator.states.states[0].auc.pairs
            feed = self._feed = accumulator.buffers.pair_feed()
            if pairs is not None and feed is not None:
                pairs.follow(feed.values, self.agg._meaning()["pos_label"])
            return value

    def _without_data(self) -> Self:
        twin = super()._without_data()
        twin._pairs = None
        return twin

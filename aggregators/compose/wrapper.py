"""The base of the aggregators that apply another one to groups, windows or samples of the rows."""

from __future__ import annotations

from typing import Any, ClassVar

from aggregators.core.aggregator import Aggregator, Value
from aggregators.core.nodes import Nested, Node, Path, Slices
from aggregators.core.plan import Scope
from aggregators.core.results import Result
from aggregators.states.base import State


def template(aggregator: Any) -> Aggregator:
    """An empty copy of an aggregator that is to be nested in another."""
    if not isinstance(aggregator, Aggregator):
        raise TypeError(f"expected a metric or report, such as AUC(), not {aggregator!r}")
    return aggregator.fresh()


class Wrapper(Aggregator[Value]):
    """An aggregator with one state, which holds the states of the template `agg`."""

    agg: Aggregator

    _adds_keys: ClassVar[bool] = False  # whether the result is a dict of the template's results

    def _check_options(self) -> None:
        self.agg = template(self.agg)

    def _real_nesting(self) -> Aggregator | None:
        """For a wrapper that belongs further in: the same nesting with this wrapper moved there."""
        return None

    def _wrap(self, on: Scope) -> tuple[State, Node]:
        """Declare our state. Returns it, and the node that `on.inside` gave for `agg`."""
        raise NotImplementedError

    def _slices(self, state: Any) -> Slices:
        """The states of `agg` for reading, with the key of each of their slots."""
        raise NotImplementedError

    def _disjoint_slices(self, state: Any) -> Slices:
        """Slices that hold each row once."""
        return self._slices(state)

    def _node(self, index: int, inner: Node) -> Node:
        return Nested(self, index, inner)

    @classmethod
    def _outermost_state(cls, result: Result, path: Path = ()) -> Any:
        """The state of the first wrapper of this class on the way to a member; None if there is none."""
        node, states = result.node, result.states
        while not isinstance(node.aggregator, cls):
            if inside := node.opened(states, each_row_once=True):
                node, states = inside[0], inside[1].states
            elif path:
                node, path = node.members[path[0]], path[1:]
            else:
                return None
        return states.states[node.positions[0]]

    @property
    def lower_is_better(self) -> bool | None:
        return self.agg.lower_is_better

    @property
    def ideal_value(self) -> float | None:
        return self.agg.ideal_value

    def _omits(self) -> bool:
        return super()._omits() or self.agg._omits()

    def _declare(self, on: Scope) -> Node:
        if nesting := self._real_nesting():
            return on.declare(nesting)
        state, inner = self._wrap(on)
        return self._node(on.keep(state), inner)

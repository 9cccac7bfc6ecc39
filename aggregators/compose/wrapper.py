"""What all wrappers share: a template, and a state set of its states that is read slice by slice."""

from __future__ import annotations

from typing import Any, ClassVar

from aggregators.core.aggregator import Aggregator, Value
from aggregators.core.nodes import Nested, Node, Slices
from aggregators.core.plan import Scope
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
        """The state, and the template's node from `on.inside`."""
        raise NotImplementedError

    def _slices(self, state: Any) -> Slices:
        raise NotImplementedError

    def _disjoint_slices(self, state: Any) -> Slices:
        """Slices that hold each row once."""
        return self._slices(state)

    def _node(self, index: int, inner: Node) -> Node:
        return Nested(self, index, inner)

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

"""What `Bootstrap` and `Compare` share: their options and their nesting."""

from __future__ import annotations

import reprlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

from aggregators._util.options import require_count
from aggregators.compose.bootstrap.resampled import Resampled
from aggregators.compose.collection import Collection
from aggregators.compose.wrapper import Wrapper
from aggregators.core.aggregator import Aggregator, Value
from aggregators.core.nodes import Node, Path
from aggregators.core.plan import Scope
from aggregators.core.questions import Question
from aggregators.inputs.keys import Id
from aggregators.states.base import State
from aggregators.states.scores.buffers import Exact
from aggregators.states.state_set import StateSet

MAX_REPLICATES = 10_000


def _buffers(node: Node, layout: Sequence[State]) -> set[type]:
    """The classes of the buffers in which a node's metrics keep their scores."""
    if node.members:
        return {kind for member in node.members.values() for kind in _buffers(member, layout)}
    options = node.aggregator.options()
    keeps_scores = any(layout[at].approximate or not layout[at].fixed_size for at in node.positions)
    return {type(options["buffer"] or Exact())} if keeps_scores and "buffer" in options else set()


def _must_split(agg: Aggregator) -> bool:
    """Whether a collection's members need a resampling each: some are sliced, or their buffers differ."""
    if not isinstance(agg, Collection):
        return False
    sliced = any(isinstance(member, Wrapper) or _must_split(member) for member in agg.metrics.values())
    return sliced or len(_buffers(agg._plan.tree, agg._plan.layout)) > 1


@dataclass(frozen=True, eq=False)
class ResampledNode(Node):
    """A resampling wrapper, its state at `index`, and the node of what it resamples for each model."""

    aggregator: Resampling
    index: int
    models: tuple[Node, ...]

    @property
    def positions(self) -> list[int]:
        return [self.index]

    @property
    def children(self) -> list[Node]:
        return list(self.models)

    @property
    def members(self) -> Mapping[str, Node]:
        return {
            name: replace(self, models=tuple(model.members[name] for model in self.models))
            for name in self.models[0].members
        }

    def only(self, paths: Iterable[Path]) -> Node:
        return replace(self, models=tuple(model.only(list(paths)) for model in self.models))

    def answers(self, states: StateSet, question: Question) -> list[Any]:
        return (
            self.aggregator._conclude(self.models, states.states[self.index], question)
            if states.slots
            else []
        )

    def table_lines(self, answer: Any, question: Question) -> list[tuple[str | None, Any]]:
        return self.aggregator._table_lines(answer, question)


class Resampling(Wrapper[Value]):
    """A wrapper that resamples rows. Around a wrapper of groups or time, it moves inside that one."""

    _: KW_ONLY
    replicates: int = 200
    seed: int | None = None
    unit: str | None = None

    def _inside(self, on: Scope) -> tuple[tuple[State, ...], tuple[Node, ...]]:
        """The layout of what is resampled, and its node for each model."""
        layout, node = on.inside(self.agg)
        return layout, (node,)

    def _results(self, models: Sequence[Node], states: StateSet, question: Question) -> list[Any]:
        """The answers of what is resampled."""
        return models[0].answers(states, question)

    def _conclude(self, models: Sequence[Node], state: Resampled, question: Question) -> list[Any]:
        """Our own answer for each slot."""
        raise NotImplementedError

    def _table_lines(self, answer: Any, question: Question) -> list[tuple[str | None, Any]]:
        return [(None, answer)]

    def _check_options(self) -> None:
        super()._check_options()
        require_count("replicates", self.replicates, 2, MAX_REPLICATES)
        if self.seed is not None:
            require_count("seed", self.seed, 0, 2**128)
        if not isinstance(self.unit, str | None):
            raise TypeError(
                f"unit must be one column's name, not {reprlib.repr(self.unit)}; "
                "the ids themselves go to update()"
            )
        agg = self.agg
        if isinstance(agg, Resampling):
            raise TypeError(
                f"{type(agg).__name__} already resamples, so it cannot go inside {type(self).__name__}; "
                "give it the plain metric, and replicates=, seed= and unit= itself"
            )

    def _real_nesting(self) -> Aggregator | None:
        agg = self.agg
        if isinstance(agg, Wrapper):
            return agg._but(agg=self._around(agg.agg))
        if isinstance(agg, Collection) and _must_split(agg):
            return agg._but(metrics={name: self._around(member) for name, member in agg.metrics.items()})
        return None

    def _around(self, agg: Aggregator) -> Aggregator:
        return self._but(agg=agg, columns=None)

    def _declare(self, on: Scope) -> Node:
        if nesting := self._real_nesting():
            return on.declare(nesting)
        layout, models = self._inside(on)
        unit = None if self.unit is None else on.read(self.unit, Id())
        row_cells = max(1, *on.plan.widths)
        state = Resampled(layout, on.weights, self.replicates, self.seed, unit, row_cells)
        return ResampledNode(self, on.keep(state), models)

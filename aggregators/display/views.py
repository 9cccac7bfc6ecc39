"""An aggregator's states as lines, one for each group and window, that can be picked, pooled and read.

Only the metric and the lines that are asked for get computed, which keeps 100,000 groups quick.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from aggregators._util.arrays import Array
from aggregators.compose.bootstrap.compare import Compare
from aggregators.compose.bootstrap.resampled import Resampled
from aggregators.compose.bootstrap.resampling import ResampledNode, Resampling
from aggregators.core.aggregator import Aggregator
from aggregators.core.nodes import Key as Key
from aggregators.core.nodes import Node
from aggregators.core.questions import VALUE, Question
from aggregators.core.results import Result
from aggregators.display import text
from aggregators.states.base import Guarded, Moves, Transaction
from aggregators.states.state_set import StateSet

Path = tuple[str, ...]


class Member(NamedTuple):
    """One metric and its states: a node for each model, of which `Compare` has two."""

    path: Path
    metric: Any
    nodes: list[Node]
    state_set: StateSet
    resampler: Resampling | None = None
    draws: Resampled | None = None

    @property
    def models(self) -> list[str]:
        """The names of the two compared columns, or one empty name."""
        if not isinstance(self.resampler, Compare):
            return [""]
        sides = self.resampler.a, self.resampler.b
        names = (each if isinstance(each, str) else ", ".join(each) for each in sides)
        return [text.label(name, 24) for name in names]

    def states(self, model: int = 0) -> list[Any]:
        return [self.state_set.states[number] for number in self.nodes[model].positions]

    def plain(self, model: int = 0, question: Question = VALUE) -> list[Any]:
        """One model's answer for each slot, without resampling."""
        answers: list[Any] = self.nodes[model].answers(self.state_set, question)
        return answers


def _member(path: Path, leaf: Result) -> Member:
    node = leaf.node
    if not isinstance(node, ResampledNode):
        return Member(path, node.aggregator, [node], leaf.states)
    state = leaf.states.states[node.index]
    return Member(path, node.models[0].aggregator, list(node.models), state.whole, node.aggregator, state)


def _moved_state(state: Any, moves: Moves, slots: int) -> Any:
    moved = state.empty()
    moved.resize(slots)
    if len(moves.source):
        with Transaction() as transaction:
            moved.merge(state, moves, *[transaction] * isinstance(state, Guarded))
    return moved


@dataclass(frozen=True)
class View:
    """The metrics of `agg`, with a slot of their states for each line."""

    name: Path
    agg: Aggregator
    members: dict[Path, Member]
    slots: Array
    rows: Array
    keys: tuple[Key, ...] = ()
    once: View | None = None  # with windows, which may overlap: lines that have each row once, and no times

    @property
    def size(self) -> int:
        return len(self.slots)

    @property
    def groups(self) -> list[Key]:
        return [key for key in self.keys if not key.is_time]

    @property
    def time(self) -> Key | None:
        """The innermost windows."""
        return next((key for key in reversed(self.keys) if key.is_time), None)

    def _moved(self, lines: Array, targets: Array, size: int, keys: Sequence[Key]) -> View:
        """A view with states of its own, in which each of `lines` is added to its target."""
        moves, members = Moves(self.slots[lines], targets), {}
        moved = cache(lambda state: _moved_state(state, moves, size))  # states that were shared stay so
        for path, member in self.members.items():
            if member.draws:
                members[path] = member._replace(
                    state_set=moved(member.draws).whole, draws=moved(member.draws)
                )
            else:
                state_set, used = StateSet((), size), member.nodes[0].positions
                states = enumerate(member.state_set.states)
                state_set.states = [moved(each) if at in used else None for at, each in states]
                members[path] = member._replace(state_set=state_set)
        rows = np.zeros(size, np.int64)
        np.add.at(rows, targets, self.rows[lines])
        return View(self.name, self.agg, members, np.arange(size), rows, tuple(keys))

    def only(self, *paths: Path) -> View:
        """The same lines with fewer metrics, which are then quicker to pick or pool."""
        members = {path: self.members[path] for path in paths}
        return replace(self, members=members, once=self.once and self.once.only(*paths))

    def take(self, lines: Sequence[int] | Array) -> View:
        """Some of the lines, in the order given."""
        chosen = np.asarray(lines, np.intp)
        keys = [key.take(chosen.tolist()) for key in self.keys]
        return self._moved(chosen, np.arange(len(chosen)), len(chosen), keys)

    def _pooled(self, keys: Sequence[Key]) -> View:
        numbers: dict[Any, int] = {}
        lines = zip(*(key.values for key in keys), strict=True) if keys else [()] * self.size
        targets = np.array([numbers.setdefault(line, len(numbers)) for line in lines], np.intp)
        kept = [key._replace(values=[line[at] for line in numbers]) for at, key in enumerate(keys)]
        return self._moved(np.arange(self.size), targets, len(numbers) if keys else 1, kept)

    def overall(self) -> View:
        """One line with all the rows."""
        return (self.once or self)._pooled([]) if self.keys else self

    def by_group(self) -> View:
        """A line for each group, over all its windows."""
        return self.once._pooled(self.once.keys) if self.once else self

    def by_time(self) -> View:
        """A line for each window, over all groups."""
        return self._pooled([key for key in self.keys if key.is_time]) if self.groups else self


def _views(name: Path, result: Result, each_row_once: bool) -> Iterator[View]:
    result = result.opened(each_row_once)
    parts = {key: replace(result, node=node) for key, node in result.node.members.items()}
    unkeyed = (
        [((key,), part) for key, part in parts.items() if not part.node.is_keyed] if parts else [((), result)]
    )
    members = {path: _member(path, leaf) for key, part in unkeyed for path, leaf in part.leaves(path=key)}
    if members:
        yield View(name, result.node.aggregator, members, result.slots, result.rows, result.keys)
    for key, part in parts.items():
        if part.node.is_keyed:
            yield from _views((*name, key), part, each_row_once)


@contextmanager
def viewing(agg: Aggregator) -> Iterator[list[View]]:
    """The aggregator's view, and one for each member of a collection that has its own groups or windows.

    They are valid inside the block, during which updates wait.
    """
    if not isinstance(agg, Aggregator):
        raise TypeError(f"expected an aggregator, such as AUC(), not {agg!r:.60}")
    with agg._reading() as result:
        views = list(_views((), result, each_row_once=False))
        if any(view.time for view in views):
            both = zip(views, _views((), result, each_row_once=True), strict=True)
            views = [replace(view, once=once) if view.time else view for view, once in both]
        yield views

"""The tree that planning makes: metrics at its leaves, below collections and wrappers in their real order.

A node holds no data. It knows where its states are in a `StateSet`, and how to read them.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from aggregators._util.arrays import Array
from aggregators._util.grouping import totals
from aggregators.core.questions import NoClosedForm, Question
from aggregators.states.state_set import StateSet
from aggregators.stats.intervals import UNKNOWN
from aggregators.stats.numbering import filled

Path = tuple[str, ...]  # the names that lead to a member of nested collections


class Key(NamedTuple):
    """A column of group keys, or of window starts, which then lie about `step` seconds apart."""

    name: str
    values: list[Any]
    step: float = 0

    @property
    def is_time(self) -> bool:
        return self.step > 0

    def take(self, lines: Collection[int]) -> Key:
        return self._replace(values=list(map(self.values.__getitem__, lines)))


@dataclass(frozen=True)
class Slices:
    """What a wrapper holds: the `slots` of `states` in order, each with its `outer` slot and its `keys`.

    `status` has any columns that say what a slice lacks, such as how many of its rows came late.
    """

    states: StateSet
    slots: Array
    outer: Array  # ascending
    keys: list[Key] = field(default_factory=list)
    status: Mapping[str, Array] = field(default_factory=dict)

    @classmethod
    def unkeyed(cls, states: StateSet) -> Slices:
        """For a wrapper whose result has the shape of the one inside it."""
        return cls(states, np.arange(states.slots), np.arange(states.slots))


def by_slot(answers: Any) -> list[Any]:
    """A formula's answers as a list of Python floats, or of whatever else each slot has."""
    return answers.tolist() if isinstance(answers, np.ndarray) and answers.ndim == 1 else list(answers)


class Node:
    """A part of the tree. `aggregator` is the empty aggregator that declared it."""

    aggregator: Any

    @property
    def positions(self) -> list[int]:
        """Where the states that it reads are in its state set."""
        raise NotImplementedError

    @property
    def children(self) -> list[Node]:
        return []

    @property
    def members(self) -> Mapping[str, Node]:
        """The named parts of a collection, which read the same state set."""
        return {}

    @property
    def unwrapped(self) -> Node:
        """The metric or collection inside any wrappers."""
        return self.children[0].unwrapped if self.children else self

    @property
    def is_keyed(self) -> bool:
        """Whether there are groups or windows anywhere inside."""
        return any(child.is_keyed for child in self.children)

    def answers(self, states: StateSet, question: Question) -> list[Any]:
        """The answer for each slot."""
        raise NotImplementedError

    def answers_at(self, states: StateSet, question: Question, slots: Array) -> list[Any]:
        """The answers of some slots, in the order given."""
        return list(map(self.answers(states, question).__getitem__, slots.tolist()))

    def opened(self, states: StateSet, each_row_once: bool) -> tuple[Node, Slices] | None:
        """For a wrapper, the node inside it and that node's states."""
        return None

    def only(self, paths: Collection[Path]) -> Node:
        """The same node with only these metrics."""
        return self

    def table_lines(self, answer: Any, question: Question) -> list[tuple[str | None, Any]]:
        """One slot's answer as lines of a table. Where there are several, each names its metric."""
        return [(None, answer)]

    def same_positions(self, other: Node) -> bool:
        """Whether two trees of equal options also share their states in the same way."""
        pairs = zip(self.children, other.children, strict=True)
        return self.positions == other.positions and all(a.same_positions(b) for a, b in pairs)


@dataclass(frozen=True, eq=False)
class Leaf(Node):
    """One metric: its `formulas`, and the positions of the states that they take."""

    aggregator: Any
    formulas: Any
    indices: tuple[int, ...]

    @property
    def positions(self) -> list[int]:
        return list(self.indices)

    def answers(self, states: StateSet, question: Question) -> list[Any]:
        answers = by_slot(question(self.formulas, [states.states[index] for index in self.indices]))
        for slot in states.incomplete_slots(self.indices):
            answers[slot] = filled(answers[slot], np.nan)
        return answers

    def answers_at(self, states: StateSet, question: Question, slots: Array) -> list[Any]:
        if states.incomplete_slots(self.indices):
            return super().answers_at(states, question, slots)
        answers = question(self.formulas, [states.states[index] for index in self.indices])
        if isinstance(answers, np.ndarray):  # ordering them first is several times faster
            return by_slot(answers[slots])
        return list(map(list(answers).__getitem__, slots.tolist()))


@dataclass(frozen=True, eq=False)
class Members(Node):
    """A collection or report, whose answer is a dict. `arrange` may change that dict's keys."""

    aggregator: Any
    nodes: Mapping[str, Node]
    arrange: Callable[[dict[str, Any]], dict[str, Any]] | None = None

    @property
    def positions(self) -> list[int]:
        return [position for node in self.children for position in node.positions]

    @property
    def children(self) -> list[Node]:
        return [self.nodes[name] for name in sorted(self.nodes)]

    @property
    def members(self) -> Mapping[str, Node]:
        return self.nodes

    @property
    def unwrapped(self) -> Node:
        return self

    def answers(self, states: StateSet, question: Question) -> list[Any]:
        answers, refusals = {}, []
        for name, node in self.nodes.items():
            try:
                answers[name] = node.answers(states, question)
            except NoClosedForm as refusal:  # one such member must not cost the others their intervals
                answers[name] = [UNKNOWN] * states.slots
                refusals.append(refusal)
        if len(refusals) == len(answers):
            raise refusals[0]
        dicts = [dict(zip(answers, slot, strict=True)) for slot in zip(*answers.values(), strict=True)]
        return list(map(self.arrange, dicts)) if self.arrange else dicts

    def only(self, paths: Collection[Path]) -> Node:
        if () in paths:
            return self
        inner = {name: [path[1:] for path in paths if path[:1] == (name,)] for name in self.nodes}
        return Members(
            self.aggregator, {name: self.nodes[name].only(inner[name]) for name in inner if inner[name]}
        )


@dataclass(frozen=True, eq=False)
class Nested(Node):
    """A wrapper, whose one state at `index` holds the states of `inner`. Its `_slices` hands them out."""

    aggregator: Any
    index: int
    inner: Node

    @property
    def positions(self) -> list[int]:
        return [self.index]

    @property
    def children(self) -> list[Node]:
        return [self.inner]

    @property
    def is_keyed(self) -> bool:
        return bool(self.aggregator._adds_keys or self.inner.is_keyed)

    def opened(self, states: StateSet, each_row_once: bool) -> tuple[Node, Slices]:
        wrapper, state = self.aggregator, states.states[self.index]
        return self.inner, wrapper._disjoint_slices(state) if each_row_once else wrapper._slices(state)

    def only(self, paths: Collection[Path]) -> Node:
        return replace(self, inner=self.inner.only(paths))

    def answers(self, states: StateSet, question: Question) -> list[Any]:
        inner, slices = self.opened(states, each_row_once=False)
        if not slices.keys:
            return inner.answers(slices.states, question)
        values = inner.answers_at(slices.states, question, slices.slots)
        columns = [key.values for key in slices.keys]
        keys = columns[0] if len(columns) == 1 else list(zip(*columns, strict=True))
        if states.slots == 1:
            return [dict(zip(keys, values, strict=True))]
        ends = totals(slices.outer, None, states.slots).cumsum().astype(int).tolist()
        return [dict(zip(keys[span], values[span], strict=True)) for span in map(slice, [0, *ends], ends)]

"""An aggregator's result as lines, one for each group and window, that can be picked, pooled and read.

Nothing is computed until it is asked for, and then only for the metrics and lines that are left.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from aggregators._util.arrays import Array
from aggregators._util.grouping import totals
from aggregators.core.nodes import Key, Node, Path, Slices
from aggregators.core.questions import VALUE, Question
from aggregators.states.base import Moves
from aggregators.states.state_set import StateSet

_WINDOW = re.compile("(inner_)*window")  # the names of windows within windows
_SMALL = 256


@dataclass(frozen=True)
class Result:
    """The metrics of `node`, with a slot of `states` for each line. Valid while the aggregator is locked.

    `keys` and `status` are columns with a value for each line.
    """

    node: Node
    states: StateSet
    slots: Array
    keys: tuple[Key, ...] = ()
    status: Mapping[str, Array] = field(default_factory=dict)

    @property
    def size(self) -> int:
        return len(self.slots)

    @property
    def rows(self) -> Array:
        """How many rows each line has."""
        rows: Array = self.states.counts[self.slots]
        return rows

    def answers(self, question: Question = VALUE) -> list[Any]:
        """The answer on each line."""
        return self.node.answers_at(self.states, question, self.slots) if self.size else []

    def opened(self, each_row_once: bool = False) -> Result:
        """A line for each group and window of the wrappers at the top, with what they wrap as the node.

        Sliding windows overlap. With `each_row_once`, they give disjoint parts instead, without their key.
        """
        inside = self.node.opened(self.states, each_row_once)
        return self if inside is None else self._inside(*inside).opened(each_row_once)

    def _inside(self, node: Node, slices: Slices) -> Result:
        line_of_slot = np.full(self.states.slots, -1)
        line_of_slot[self.slots] = np.arange(self.size)
        outer = line_of_slot[slices.outer]
        order = outer.argsort(kind="stable")[np.count_nonzero(outer < 0) :]
        lines = self.take(outer[order])
        prefix = "inner_" * sum(key.is_time for key in self.keys)
        keys = [key.take(order.tolist()) for key in slices.keys]
        keys = [key._replace(name=prefix + key.name) if _WINDOW.fullmatch(key.name) else key for key in keys]
        status = {**lines.status, **{name: column[order] for name, column in slices.status.items()}}
        return Result(node, slices.states, slices.slots[order], (*lines.keys, *keys), status)

    def leaves(self, each_row_once: bool = False, path: Path = ()) -> Iterator[tuple[Path, Result]]:
        """Each metric by itself, opened, with the names that lead to it."""
        opened = self.opened(each_row_once)
        if not opened.node.members:
            yield path, opened
        for name, member in opened.node.members.items():
            yield from replace(opened, node=member).leaves(each_row_once, (*path, name))

    def sections(self, each_row_once: bool = False, path: Path = ()) -> Iterator[tuple[Path, Result]]:
        """The result opened; and apart, by name, each member that has groups or windows of its own."""
        opened = self.opened(each_row_once)
        members = opened.node.members
        plain = [(name,) for name, member in members.items() if not member.is_keyed]
        if plain or not members:
            yield path, opened.only(*plain) if len(plain) < len(members) else opened
        for name, member in members.items():
            if member.is_keyed:
                yield from replace(opened, node=member).sections(each_row_once, (*path, name))

    def only(self, *paths: Path) -> Result:
        """The same lines with fewer metrics."""
        return replace(self, node=self.node.only(paths))

    def take(self, lines: Sequence[int] | Array) -> Result:
        """Some of the lines, in the order given. They still share the states of all lines."""
        chosen = np.asarray(lines, np.intp)
        keys = tuple(key.take(chosen.tolist()) for key in self.keys)
        status = {name: column[chosen] for name, column in self.status.items()}
        return Result(self.node, self.states, self.slots[chosen], keys, status)

    def compacted(self, positions: Iterable[int] | None = None) -> Result:
        """The same lines with states of their own, so that reading them costs nothing for other lines.

        Only the states at `positions` are filled: by default, those that the node reads.
        """
        return replace(
            self, states=self._moved(np.arange(self.size), self.size, positions), slots=np.arange(self.size)
        )

    def pooled(self, keys: Sequence[Key] = (), positions: Iterable[int] | None = None) -> Result:
        """A line for each distinct value of these keys, which merges the lines that have it."""
        numbers: dict[Any, int] = {}
        lines = zip(*(key.values for key in keys), strict=True) if keys else [()] * self.size
        targets = np.array([numbers.setdefault(line, len(numbers)) for line in lines], np.intp)
        kept = tuple(key._replace(values=[line[at] for line in numbers]) for at, key in enumerate(keys))
        size = len(numbers) if keys else 1
        # A line is partial if any of its parts is. Counts are left out, as parts may share them.
        status = {
            name: totals(targets, flags, size) > 0
            for name, flags in self.status.items()
            if flags.dtype == bool
        }
        return Result(self.node, self._moved(targets, size, positions), np.arange(size), kept, status)

    def _moved(self, targets: Array, size: int, positions: Iterable[int] | None) -> StateSet:
        return self.states.moved(
            Moves(self.slots, targets), size, self.node.positions if positions is None else positions
        )


def small_copy(value: Any) -> Any:
    """A copy of a number, or of a report's few numbers and small arrays; None for anything larger."""
    if type(value) is float:
        return value
    if type(value) is np.ndarray and value.size <= _SMALL:
        return value.copy()
    if type(value) is not dict or len(value) > _SMALL:
        return None
    copy = {}
    for key, item in value.items():
        if type(item) is not float and (item := small_copy(item)) is None:
            return None
        copy[key] = item
    return copy

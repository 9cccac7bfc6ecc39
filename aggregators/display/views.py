"""A result's metrics side by side, on lines that charts and tables pick and pool.

Only the metrics and the lines that are asked for get computed, which keeps 100,000 groups quick.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from aggregators._util.arrays import Array
from aggregators.compose.bootstrap.resampling import ResampledNode
from aggregators.core.aggregator import Aggregator
from aggregators.core.nodes import Key, Node, Path
from aggregators.core.questions import VALUE, Question
from aggregators.core.results import Result
from aggregators.display import text
from aggregators.states.state_set import StateSet


class Member(NamedTuple):
    """One metric, perhaps under `Bootstrap` or `Compare`, with a slot of `state_set` for each line."""

    path: Path
    node: Node
    state_set: StateSet

    @property
    def resampler(self) -> Any:
        return self.node.aggregator if isinstance(self.node, ResampledNode) else None

    @property
    def leaves(self) -> Sequence[Node]:
        """The plain metric of each model, of which `Compare` has two."""
        return self.node.children or [self.node]

    @property
    def metric(self) -> Any:
        return self.leaves[0].aggregator

    @property
    def models(self) -> list[str]:
        """The names of the two compared columns, or one empty name."""
        if len(self.leaves) == 1:
            return [""]
        sides = self.resampler.a, self.resampler.b
        return [text.label(each if isinstance(each, str) else ", ".join(each), 24) for each in sides]

    @property
    def _all_rows(self) -> StateSet:
        return self.state_set.states[self.node.positions[0]].whole if self.resampler else self.state_set

    def states(self, model: int = 0) -> list[Any]:
        return [self._all_rows.states[position] for position in self.leaves[model].positions]

    def plain(self, model: int = 0, question: Question = VALUE) -> list[Any]:
        """One model's answer for each slot, without resampling."""
        return self.leaves[model].answers(self._all_rows, question)


@dataclass(frozen=True)
class View:
    """One section of a result. `lines` has its keys and row counts, and `members` the states."""

    name: Path
    lines: Result
    members: dict[Path, Member]
    disjoint: View | None = None  # windows may overlap, so totals use these lines, which have each row once

    @classmethod
    def of(cls, name: Path, section: Result) -> View:
        members = {path: Member(path, leaf.node, leaf.states) for path, leaf in section.leaves()}
        return cls(name, section, members)

    @property
    def size(self) -> int:
        return self.lines.size

    @property
    def slots(self) -> Array:
        return self.lines.slots

    @property
    def rows(self) -> Array:
        return self.lines.rows

    @property
    def keys(self) -> tuple[Key, ...]:
        return self.lines.keys

    @property
    def groups(self) -> list[Key]:
        return [key for key in self.keys if not key.is_time]

    @property
    def time(self) -> Key | None:
        """The innermost windows."""
        return next((key for key in reversed(self.keys) if key.is_time), None)

    def _merged(self, merge: Callable[[Result, set[int]], Result]) -> View:
        """A view with states of its own. Members that shared a state still do."""
        read: dict[StateSet, set[int]] = {self.lines.states: set()}
        for member in self.members.values():
            read.setdefault(member.state_set, set()).update(member.node.positions)
        merged = {states: merge(replace(self.lines, states=states), read[states]) for states in read}
        members = {
            path: each._replace(state_set=merged[each.state_set].states)
            for path, each in self.members.items()
        }
        return View(self.name, merged[self.lines.states], members)

    def only(self, *paths: Path) -> View:
        """The same lines with fewer metrics, which are then quicker to pick or pool."""
        members = {path: self.members[path] for path in paths}
        return replace(self, members=members, disjoint=self.disjoint and self.disjoint.only(*paths))

    def take(self, lines: Sequence[int] | Array) -> View:
        """Some of the lines, in the order given."""
        return replace(self, lines=self.lines.take(lines))._merged(Result.compacted)

    def _pooled(self, keys: Sequence[Key]) -> View:
        return self._merged(lambda result, positions: result.pooled(keys, positions))

    def overall(self) -> View:
        """One line with all the rows."""
        return (self.disjoint or self)._pooled([]) if self.keys else self

    def by_group(self) -> View:
        """A line for each group, over all its windows."""
        return self.disjoint._pooled(self.disjoint.keys) if self.disjoint else self

    def by_time(self) -> View:
        """A line for each window, over all groups."""
        return self._pooled([key for key in self.keys if key.is_time]) if self.groups else self


@contextmanager
def viewing(agg: Aggregator) -> Iterator[list[View]]:
    """The aggregator's view, and one for each member of a collection that has its own groups or windows.

    They are valid inside the block, during which updates wait.
    """
    if not isinstance(agg, Aggregator):
        raise TypeError(f"expected an aggregator, such as AUC(), not {agg!r:.60}")
    with agg._reading() as result:
        views = [View.of(*section) for section in result.sections()]
        if any(view.time for view in views):
            both = zip(views, result.sections(each_row_once=True), strict=True)
            views = [
                replace(view, disjoint=View.of(*disjoint)) if view.time else view for view, disjoint in both
            ]
        yield views

"""Copying part of an aggregator, with some of its groups or windows merged.

This is the one mechanism behind `select`, `resample`, `total`, `rollup` and `pop_closed`. A `Selection` says
what to keep. `template_for` works out the options of the copy, and `selected` fills it, one wrapper at a
time. Only the slots that are kept are ever read.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar, NamedTuple

import numpy as np

from aggregators._util.arrays import Array
from aggregators._util.grouping import totals
from aggregators.compose.collection import Collection, Several
from aggregators.compose.wrapper import Wrapper
from aggregators.core.aggregator import Aggregator, Value
from aggregators.core.nodes import Node
from aggregators.core.results import Result
from aggregators.states.base import Moves, State, Transaction
from aggregators.states.state_set import StateSet


class Selection(NamedTuple):
    """What a copy keeps. Each wrapper applies what concerns it, and passes the rest to those inside it."""

    keys: Mapping[str, Sequence[Any]] = {}  # keep only these values of these columns
    start: Any = None  # keep only the windows that start in [start, end)
    end: Any = None
    closed: bool = False  # keep only the closed windows
    by: tuple[str, ...] | None = None  # the key columns that stay; the groups of the others are merged
    by_outermost_only: bool = False  # whether groups further in stay, whatever `by` says
    merges_windows: bool = False
    window_options: Mapping[str, Any] | None = None  # new options for the outermost windows
    stops_rolling: bool = False  # whether each `Rolling` is replaced by what it wraps, with its present rows

    @property
    def has_period(self) -> bool:
        return self.start is not None or self.end is not None


class Cells(NamedTuple):
    """The groups or windows that are selected: their `slots`, and each one's `outer` slot and new `keys`."""

    slots: Array
    outer: Array
    keys: Sequence[Array]
    period: tuple[int, int] = (0, 0)  # the first selected window, and the one after the last
    late: Array | int = 0  # for each outer slot, the late rows of the selected windows
    left_out: tuple[int, ...] = ()  # the edges of the periods that an earlier selection left out

    def where(self, kept: Array) -> Cells:
        keys = [key[kept] for key in self.keys]
        return self._replace(slots=self.slots[kept], outer=self.outer[kept], keys=keys)


class KeyedWrapper(Wrapper[Value]):
    """A wrapper whose state keeps rows in cells, such as groups, each a slot of its state set `inner`."""

    _is_windowed: ClassVar[bool] = False

    @property
    def _names(self) -> Sequence[str]:
        """The columns by which it groups rows."""
        return ()

    def _changed_options(self, selection: Selection) -> Mapping[str, Any] | None:
        """The options that a selection changes; None if it merges all cells, and so removes the wrapper."""
        return {}

    def _is_affected(self, selection: Selection) -> bool:
        """Whether a selection drops or merges any of our cells."""
        return False

    def _inner_selection(self, selection: Selection) -> Selection:
        """What is left of a selection for the wrappers inside."""
        return selection

    def _cells(self, state: Any, wanted: Array, selection: Selection) -> Cells:
        """The selected cells of those outer slots that are `wanted`."""
        raise NotImplementedError

    def _place(
        self, state: Any, cells: Cells, selection: Selection, target: Any, targets: Array, change: Transaction
    ) -> Array:
        """Give the cells slots inside the new state `target`. `targets` has the new outer slots."""
        raise NotImplementedError


def keyed_wrappers(node: Node) -> Iterator[KeyedWrapper]:
    """The groups, windows and decays in a tree, outermost first."""
    if isinstance(node.aggregator, KeyedWrapper):
        yield node.aggregator
    for child in node.children:
        yield from keyed_wrappers(child)


def with_options(agg: Aggregator, outer: Aggregator | None = None, /, **changes: Any) -> Aggregator:
    """An empty `agg` with other options, which takes over the `columns` and `nan_policy` of `outer`."""
    columns = {**((outer and outer.columns) or {}), **(agg.columns or {})}
    if outer and outer._omits() and not agg._omits():
        changes["nan_policy"] = "omit"
    changed = agg._but(**changes, columns=None) if changes else agg.fresh()
    columns = {role: name for role, name in columns.items() if role in changed._plan.binder.by_role}
    return changed if columns == (changed.columns or {}) else changed._but(columns=columns)


def _has_wrapped_members(agg: Aggregator) -> bool:
    """Whether this is, or wraps, a collection whose members have wrappers that a selection may remove."""
    while isinstance(agg, Wrapper):
        agg = agg.agg
    return agg._plan.tree.is_keyed or bool(agg._plan.why_unmergeable)


def _is_rolling(agg: Aggregator) -> bool:
    """Whether this is a `Rolling`. A selection removes it, since part of its rows could not roll on."""
    return isinstance(agg, Wrapper) and bool(agg._plan.why_unmergeable and not agg.agg._plan.why_unmergeable)


def template_for(agg: Aggregator, selection: Selection) -> Aggregator:
    """An aggregator with the options that the copy has: `agg` itself, if those are its own."""
    if isinstance(agg, Collection):
        members = {name: template_for(member, selection) for name, member in agg.metrics.items()}
        return agg if members == agg.metrics else with_options(agg, metrics=members)
    if not isinstance(agg, Wrapper):
        return agg
    changes: Mapping[str, Any] | None = {}
    if _is_rolling(agg) and _is_affected(agg._plan.tree, selection):
        changes, inner = None, template_for(agg.agg, selection)
    elif isinstance(agg, KeyedWrapper):
        changes, inner = (
            agg._changed_options(selection),
            template_for(agg.agg, agg._inner_selection(selection)),
        )
    else:
        inner = template_for(agg.agg, selection)
        # Such a wrapper was planned inside each member, with a state for each. The copy needs the same
        # states, even if the members lose the wrappers that called for this.
        if inner is not agg.agg and _has_wrapped_members(agg) and (nesting := agg._real_nesting()):
            return with_options(template_for(nesting, selection), agg)
    if changes is None:
        return with_options(inner, agg)
    return with_options(agg, agg=inner, **changes) if changes or inner is not agg.agg else agg


def selected(agg: Aggregator, selection: Selection, template: Aggregator | None = None) -> Aggregator:
    """A new aggregator with what is selected. Only a whole copy keeps the count of skipped rows."""
    template = template or template_for(agg, selection)
    is_whole = not (selection.keys or selection.has_period or selection.closed)
    with agg._reading() as source:
        return _filled(template._fresh_like(agg, skipped=is_whole), source, selection)


def selected_member(collection: Several, name: str) -> Aggregator:
    """A new aggregator with the states of one member."""
    with collection._reading() as source:
        copy = with_options(collection._members()[name], collection)._fresh_like(collection)
        return _filled(copy, replace(source, node=source.node.members[name]), Selection())


def _filled(copy: Aggregator, source: Result, selection: Selection) -> Aggregator:
    with copy._reading() as target, copy._changing() as (states, transaction):
        part = _Copier(transaction).part(source.node, source.states, np.ones(1, bool), selection)
        states.counts[:] = part.rows
        part.copy(target.node, states, Moves.identity(1))
    return copy


class _Part(NamedTuple):
    """What is selected of one node: the `rows` in each slot, and how to `copy` them.

    `copy` takes the new node, its states, and the moves from old slots to new ones.
    """

    rows: Array
    copy: Callable[[Node, StateSet, Moves], None]
    left_out: tuple[int, ...] = ()


def _is_affected(node: Node, selection: Selection) -> bool:
    """Whether a selection changes anything in a tree. If not, its states are copied by a plain merge."""
    if selection.stops_rolling and _is_rolling(node.aggregator):
        return True
    if not (node.is_keyed or selection.stops_rolling):
        return False
    if not isinstance(wrapper := node.aggregator, KeyedWrapper):
        return any(_is_affected(child, selection) for child in node.children)
    return wrapper._is_affected(selection) or _is_affected(
        node.children[0], wrapper._inner_selection(selection)
    )


class _Copier:
    """Finds all the selected slots before it copies any, so that no group without rows is ever made."""

    def __init__(self, transaction: Transaction) -> None:
        self._transaction = transaction
        self._sources: dict[State, State] = {}  # the old state of each new one; metrics may share one

    def part(self, node: Node, states: StateSet, wanted: Array, selection: Selection) -> _Part:
        """What is selected of a node, in those of its slots that are `wanted` by the wrappers around it."""
        if not _is_affected(node, selection):
            return self._whole(node, states, selection)
        if node.members:
            return self._members(node, states, wanted, selection)
        if isinstance(node.aggregator, KeyedWrapper):
            return self._keyed(node, states.states[node.positions[0]], wanted, selection)
        inside = node.opened(states, each_row_once=True)  # the states of a `Rolling`'s present rows
        assert inside is not None
        return self.part(inside[0], inside[1].states, wanted, selection)

    def _whole(self, node: Node, states: StateSet, selection: Selection) -> _Part:
        if selection.keys:
            name = next(iter(selection.keys))
            raise ValueError(f"cannot select by {name!r}: {node.aggregator!r} is not grouped by it")
        if selection.has_period:
            raise ValueError(f"cannot select by time: {node.aggregator!r} is in no windows")

        def copy(target: Node, target_states: StateSet, moves: Moves) -> None:
            pairs = {}
            for ours, theirs in zip(target.positions, node.positions, strict=True):
                new, old = target_states.states[ours], states.states[theirs]
                if new not in self._sources:
                    self._sources[new], pairs[ours] = old, theirs
                elif self._sources[new] is not old and not can_stand_in(self._sources[new], old):
                    raise ValueError(f"cannot merge members that keep different parts of {new.serves[0]}")
            target_states.merge_states(states, pairs, moves, self._transaction)

        return _Part(states.counts, copy)

    def _members(self, node: Node, states: StateSet, wanted: Array, selection: Selection) -> _Part:
        parts = {
            name: self.part(each, states, wanted, selection) for name, each in sorted(node.members.items())
        }
        rows = np.array([part.rows * wanted for part in parts.values()])
        left_out = {part.left_out for part in parts.values()}
        may_share_states = selection.by is not None or selection.stops_rolling  # once their wrappers are gone
        if may_share_states and (len(left_out) > 1 or (rows != rows[0]).any()):
            raise ValueError('the members hold different rows; take one first, as in collection["name"]')

        def copy(target: Node, target_states: StateSet, moves: Moves) -> None:
            for name, part in parts.items():
                part.copy(target.members[name], target_states, moves)

        return _Part(rows.max(axis=0), copy, left_out.pop())

    def _keyed(self, node: Node, state: Any, wanted: Array, selection: Selection) -> _Part:
        wrapper: KeyedWrapper = node.aggregator
        cells = wrapper._cells(state, wanted, selection)
        inner_wanted = np.zeros(state.inner.slots, bool)
        inner_wanted[cells.slots] = True
        inner = self.part(node.children[0], state.inner, inner_wanted, wrapper._inner_selection(selection))
        cells = cells.where(inner.rows[cells.slots] > 0)
        rows = totals(cells.outer, inner.rows[cells.slots], len(wanted)).astype(np.int64)

        def copy(target: Node, target_states: StateSet, moves: Moves) -> None:
            targets = np.full(len(wanted), -1)  # the new slot of each outer one, if it has any
            targets[moves.source] = moves.target
            kept = cells.where(targets[cells.outer] >= 0)
            if wrapper._changed_options(selection) is None:
                return inner.copy(target, target_states, Moves(kept.slots, targets[kept.outer]))
            new = target_states.states[target.positions[0]]
            slots = wrapper._place(state, kept, selection, new, targets, self._transaction)
            new.inner.resize(int(slots.max(initial=-1)) + 1)
            np.add.at(new.inner.counts, slots, inner.rows[kept.slots])
            return inner.copy(target.children[0], new.inner, Moves(kept.slots, slots))

        return _Part(np.where(rows > 0, rows + cells.late, 0), copy, cells.left_out or inner.left_out)


def can_stand_in(held: State, wanted: State) -> bool:
    """Whether one state keeps all that another would. Both must have been declared in one plan."""
    if not held.covers(wanted):
        return False
    extended = held.empty()
    extended.include(wanted)
    return State.key(extended) == State.key(held)

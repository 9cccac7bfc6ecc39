"""What all states have in common, and the bank that holds an aggregator's states."""

from __future__ import annotations

import dataclasses
import sys
from collections.abc import Callable, Sequence
from types import TracebackType
from typing import Any, NamedTuple, Self

import numpy as np

from aggregators.common import Array
from aggregators.states.grouping import cells_of, grown, spans
from aggregators.states.rows import Rows
from aggregators.states.saved import Saved

UNLIMITED = sys.maxsize


class Moves(NamedTuple):
    """A merge: each `source` slot is added to its `target` slot, with its weights times `factor`.

    A slot may occur any number of times on either side. So one mechanism serves plain merges, roll-ups,
    sliding windows, dropping slots, and decay.
    """

    source: Array
    target: Array
    factor: Array | None = None

    @classmethod
    def identity(cls, slots: int) -> Moves:
        return cls(np.arange(slots), np.arange(slots))

    def widened(self, width: int) -> Moves:
        """The same moves, for a state that has `width` cells in each slot."""
        if width <= 1:
            return self
        factor = None if self.factor is None else self.factor.repeat(width)
        return Moves(cells_of(self.source, width), cells_of(self.target, width), factor)

    def of_entries(self, slots: Array) -> Moves:
        """For a sparse state whose entries lie in `slots`: the moves with entries as their sources."""
        if len(self.source) == 1:  # as in every merge without groups
            entries = np.flatnonzero(slots == self.source[0])
            factor = None if self.factor is None else self.factor.repeat(len(entries))
            return Moves(entries, self.target.repeat(len(entries)), factor)
        order = np.argsort(self.source, kind="stable")
        sources = self.source[order]
        first = sources.searchsorted(slots)
        entries, offsets = spans(sources.searchsorted(slots, "right") - first)
        moves = order[first[entries] + offsets]
        return Moves(entries, self.target[moves], None if self.factor is None else self.factor[moves])


class Transaction:
    """Makes an update or merge whole or nothing: changes wait until every state has agreed to them."""

    def __init__(self) -> None:
        self._changes: list[tuple[Callable[..., object], tuple[Any, ...]]] = []
        self._undo: list[tuple[Callable[..., object], tuple[Any, ...]]] = []

    def later(self, change: Callable[..., object], *arguments: Any) -> None:
        self._changes.append((change, arguments))

    def if_refused(self, undo: Callable[..., object], *arguments: Any) -> None:
        self._undo.append((undo, arguments))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: TracebackType | None) -> None:
        with np.errstate(all="ignore"):
            for action, arguments in self._changes if error is None else reversed(self._undo):
                action(*arguments)


@dataclasses.dataclass(eq=False)
class State:
    """A summary of rows. Its dataclass fields say what it reads; `__post_init__` makes its empty data."""

    def key(self) -> tuple[Any, ...]:
        """Metrics that declare states with equal keys share one."""
        return type(self), *(getattr(self, field.name) for field in dataclasses.fields(self))

    def covers(self, other: State) -> bool:
        """Whether this can stand in for a state that is declared later."""
        return type(other) is type(self) and other.key() == self.key()

    def include(self, twin: Self) -> None:
        """Take on whatever another declaration with the same key needs beyond this one."""

    def empty(self) -> Self:
        return dataclasses.replace(self)

    def resize(self, slots: int) -> None:
        """Grow to this many slots."""
        self.slots = slots

    def room(self, weighted: bool) -> int:
        """How many more rows this is certain to accept. So many may wait unchecked in a staging block."""
        return UNLIMITED

    def dump(self) -> dict[str, Any]:
        """The data as numeric arrays, lists, dicts and JSON scalars."""
        raise NotImplementedError

    def restore(self, saved: Saved) -> None:
        """Fill an empty state, whose `slots` is set, from a dump that may be damaged."""
        raise NotImplementedError


class Plain(State):
    """A state that accepts any checked rows, in blocks of any size."""

    def add(self, rows: Rows) -> None:
        raise NotImplementedError

    def merge(self, other: Self, moves: Moves) -> None:
        raise NotImplementedError


class Guarded(State):
    """A state that sees each batch whole and may refuse it. It makes its changes through `transaction`."""

    def add(self, rows: Rows, transaction: Transaction) -> None:
        raise NotImplementedError

    def merge(self, other: Self, moves: Moves, transaction: Transaction) -> None:
        raise NotImplementedError


class Bank:
    """States with the same slots, and the number of rows in each slot."""

    def __init__(self, layout: Sequence[State], slots: int = 0) -> None:
        self.states: list[Any] = [state.empty() for state in layout]
        self._plain = [state for state in self.states if isinstance(state, Plain)]
        self._guarded = [state for state in self.states if isinstance(state, Guarded)]
        self._counts = np.zeros(0, np.int64)
        self.slots = -1
        self.resize(slots)

    @property
    def counts(self) -> Array:
        return self._counts[: self.slots]

    def resize(self, slots: int) -> None:
        if slots > self.slots:
            self.slots, self._counts = slots, grown(self._counts, slots)
            for state in self.states:
                state.resize(slots)

    def room(self, weighted: bool) -> int:
        return min([UNLIMITED, *(state.room(weighted) for state in self._guarded)])

    def add(self, rows: Rows, slots: int, transaction: Transaction) -> None:
        """Count rows, growing to `slots` slots."""
        transaction.later(self.resize, slots)
        if rows.size:
            for state in self._guarded:
                state.add(rows, transaction)
            transaction.later(self._add_plain, rows)

    def _add_plain(self, rows: Rows) -> None:
        if rows.slots is None:
            self._counts[0] += rows.size
        else:
            np.add.at(self._counts, rows.slots, 1)
        if self._plain:
            for block in rows.blocks():
                for state in self._plain:
                    state.add(block)

    def merge(self, other: Bank, moves: Moves, slots: int, transaction: Transaction) -> None:
        """Add another bank's slots, growing to `slots` slots."""
        transaction.later(self.resize, slots)
        if len(moves.source):
            for ours, theirs in zip(self._guarded, other._guarded, strict=True):
                ours.merge(theirs, moves, transaction)
            transaction.later(self._merge_plain, other, moves)

    def _merge_plain(self, other: Bank, moves: Moves) -> None:
        np.add.at(self._counts, moves.target, other._counts[moves.source])
        for ours, theirs in zip(self._plain, other._plain, strict=True):
            ours.merge(theirs, moves)

    def moved(self, moves: Moves, slots: int) -> Bank:
        """A new bank of `slots` slots, filled from this one."""
        bank = Bank(self.states)
        with Transaction() as transaction:
            bank.merge(self, moves, slots, transaction)
        return bank

    def dump(self) -> dict[str, Any]:
        return {"rows": self.counts.copy(), "states": [state.dump() for state in self.states]}

    def restore(self, saved: Saved, slots: int) -> None:
        self._counts, self.slots = saved.array("rows", "i", (slots,), low=0).copy(), slots
        for state, part in zip(self.states, saved.parts("states", len(self.states)), strict=True):
            state.slots = slots
            state.restore(part)

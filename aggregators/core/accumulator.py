"""An aggregator's data, and the path that rows take into it: bind, check, buffer, accumulate."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from aggregators._util.arrays import Array
from aggregators._util.errors import InputError
from aggregators.core import in_parts
from aggregators.core.buffers import Buffers
from aggregators.core.lock import StateLock
from aggregators.core.merging import OTHER_COLUMNS, require_same_form, seen_together
from aggregators.core.plan import Plan
from aggregators.inputs import streams
from aggregators.inputs.arrays import as_array
from aggregators.inputs.binding import ABSENT, MAX_WIDTH
from aggregators.inputs.column_types import Seen
from aggregators.inputs.reader import Arrays
from aggregators.inputs.times import Time
from aggregators.states.base import Moves, Transaction
from aggregators.states.column_store import dump_column, restore_column
from aggregators.states.dump_reader import DumpReader, require
from aggregators.states.rows import Rows
from aggregators.states.state_set import StateSet

_WHOLE = Moves.identity(1)


class Accumulator:
    """The states, the rows that wait for them, and what the batches so far have shown.

    A bad call is refused before any of its rows waits or is counted. Readers call `flush` under the lock.
    """

    def __init__(self, blank: Plan) -> None:
        self.blank, self.lock, self.skipped = blank, StateLock(), 0
        self._reached: Array | None = None  # the time of an `advance` that came before the first rows
        self._start(blank, None)

    def clear(self) -> None:
        self.lock.damage = None
        with self.lock:
            self.skipped, self._reached = 0, None
            self.adopt(self.blank)

    def adopt(self, plan: Plan, states: StateSet | None = None) -> None:
        """Start on a plan, with no rows or with states made for it."""
        self.buffers.states_change(None)
        seen = self._first_seen(plan)
        self._start(plan, states or (None if plan.is_blank else self._first_states(plan)))
        self.seen: list[Seen] = seen

    def _first_seen(self, plan: Plan) -> list[Seen]:
        nothing: Seen = frozenset()
        times = nothing if self._reached is None else Time().read_after(self._reached, nothing)[1]
        return [times if isinstance(each, Time) else nothing for each in plan.reader.memories]

    def _first_states(self, plan: Plan) -> StateSet:
        states = StateSet(plan.layout, 1)
        if self._reached is not None:
            with Transaction() as transaction:
                states.advance(self._reached, transaction)
        return states

    def _start(self, plan: Plan, states: StateSet | None) -> None:
        self.plan, self._states, self.buffers = plan, states, Buffers(plan, states)
        self.last_value: Any = None  # what `compute` gave, until the states change
        self.seen = [frozenset()] * len(plan.reader.memories)

    def follow(self, parent: Accumulator) -> None:
        """Start with the shapes and labels that an accumulator with more keys or metrics has seen."""
        self.skipped = parent.skipped
        if not parent.plan.is_blank:
            self.adopt(self._plan_for(_widths_by_name(parent.plan), parent.plan.categories))
            self._remember(list(zip(parent.plan.memory_names, parent.seen, strict=True)))

    @property
    def states(self) -> StateSet:
        if self._states is None:
            self._states = self._first_states(self.plan)
        return self._states

    @property
    def rows(self) -> int:
        with self.lock:
            return self.buffers.rows + int(self.states.counts[0])

    def update(self, y_true: Any, y_pred: Any, sample_weight: Any, keywords: dict[str, Any]) -> None:
        # Signals wait only inside `self.lock`. Outside it nothing changes, or one append makes the change.
        with self.lock.threads:
            if self.buffers.offer_call(y_true, y_pred, sample_weight, keywords):
                return
            binder = self.blank.binder
            if y_pred is ABSENT and (tables := streams.batches(y_true, binder.needed)):
                return in_parts.count_tables(self, tables, sample_weight, keywords)
            given = binder.bind(y_true, y_pred, sample_weight, keywords)
            if elements := self.blank.elements:
                return in_parts.count_elements(self, elements.batches(binder, given))
            arrays, size = binder.arrays(given)
            if not size:
                return
            try:
                self.accept(arrays, size)
            except InputError:
                if not any(source.omits for source in binder.sources):
                    raise
                return self.accept_complete_rows(arrays, size)
            self.buffers.learn((y_true, y_pred, sample_weight, keywords), size)

    def accept_complete_rows(self, arrays: Arrays, size: int) -> None:
        """Like `accept`, but rows with a missing value are skipped where the options say so."""
        skipped = self.blank.reader.omitting(
            lambda rest, kept: self.accept(rest, kept, size - kept), arrays, size
        )
        if skipped == size:
            self.skipped += skipped

    def accept(self, arrays: Arrays, size: int, skipped: int = 0) -> None:
        """Check one array for each source, and count the rows after all those that came before."""
        plan, rows, seen = self._check(arrays, size)
        if not skipped and seen == self.seen and self.buffers.offer_batch(rows):
            return
        with self.lock:
            if self.plan.is_blank:
                states = self._first_states(plan)
                with Transaction() as transaction:
                    states.add(rows, 1, transaction)
                self.adopt(plan, states)
            elif not self.buffers.offer_batch(rows):
                self.flush()
                if not self.buffers.offer_batch(rows):
                    self._add(rows)
            self.seen, self.skipped = seen, self.skipped + skipped

    def _check(self, arrays: Arrays, size: int) -> tuple[Plan, Rows, list[Seen]]:
        """The plan that suits a batch, its checked rows, and what the column types have then seen."""
        plan, seen = self.plan, self.seen
        if plan.is_blank:
            plan = plan.for_batch(arrays)
            seen = self._first_seen(plan)
        rows = Rows(plan.steps, [None] * len(plan.steps), size)
        seen = plan.reader.read(arrays, seen, rows.columns)
        for column in plan.eager:
            rows.get(column)
        return plan, rows, seen

    def _add(self, rows: Rows) -> None:
        self.last_value, states = None, self.states
        self.buffers.states_change(states)
        with Transaction(self.lock.note_damage) as transaction:
            states.add(rows, 1, transaction)

    def flush(self) -> StateSet:
        """The states, with every row in them. The caller holds the lock."""
        checked, unchecked = self.buffers.take()
        if checked:
            self._add(checked)
        for columns in unchecked:
            _, rows, self.seen = self._check(*self.blank.binder.arrays(columns))
            self._add(rows)
        return self.states

    @contextmanager
    def changing(self) -> Iterator[tuple[StateSet, Transaction]]:
        """Change the states other than by rows, whole or not at all."""
        with self.lock:
            self.last_value, states = None, self.flush()
            self.buffers.states_change(states)
            with Transaction(self.lock.note_damage) as transaction:
                yield states, transaction

    def advance(self, time: Any) -> None:
        with self.changing() as (states, transaction):
            memories = [at for at, each in enumerate(self.plan.reader.memories) if isinstance(each, Time)]
            if not memories:
                raise TypeError(
                    "advance() is for an aggregator that reads times, such as Windowed or Decayed"
                )
            if np.ndim(time):
                raise TypeError(f"advance() takes one time, not {time!r:.60}")
            seen = self.seen.copy()
            for at in memories:
                checked, seen[at] = Time().read_after(as_array([time]), seen[at])
            states.advance(checked, transaction)
            transaction.later(setattr, self, "seen", seen)
            if self.plan.is_blank and (self._reached is None or checked > self._reached):
                transaction.later(setattr, self, "_reached", checked)

    def merge(self, other: Accumulator) -> None:
        first, second = sorted((self, other), key=id)  # one order of locks, so merges cannot deadlock
        with first.lock, second.lock:
            if not other.plan.is_blank:
                theirs = other.flush()
                self._merge_states(other.plan, theirs, other.seen)
            elif (
                other._reached is not None and not self.plan.is_blank
            ):  # no rows, but it has said how far it is
                self._merge_states(self.plan, other._first_states(self.plan), other._first_seen(self.plan))
            elif other._reached is not None:
                seen_together(self.plan, self.seen, other.seen)
                earlier = (
                    other._reached if self._reached is None else np.minimum(self._reached, other._reached)
                )
                self._reached = earlier
                self.adopt(self.blank)
            self.skipped += other.skipped

    def _merge_states(self, their_plan: Plan, theirs: StateSet, their_seen: list[Seen]) -> None:
        if len(self.blank.sources) != len(their_plan.sources):
            raise ValueError(OTHER_COLUMNS)
        self.flush()
        is_first = self.plan.is_blank
        plan = self.plan.for_widths(their_plan.widths, their_plan.categories) if is_first else self.plan
        require_same_form(plan, their_plan)
        seen = seen_together(plan, self._first_seen(plan) if is_first else self.seen, their_seen)
        if is_first:
            self.adopt(plan)
        with self.changing() as (states, transaction):
            states.merge(theirs, _WHOLE, 1, transaction)
        self.seen = seen

    def replace_with(self, other: Accumulator) -> None:
        """Take over the data of a copy that has counted more. Rows just sent by other threads still wait."""
        with self.lock, other.lock:
            states = other.flush()
            if self.plan.is_blank:
                self.adopt(other.plan, states)
            self._states, self.seen, self.skipped = states, other.seen, other.skipped
            self.last_value = None
            self.buffers.states_change(states)

    def dump(self) -> dict[str, Any]:
        with self.lock:
            states = self.flush()
            if self.plan.is_blank:
                return {"skipped": self.skipped, "reached": dump_column(self._reached)}
            plan = self.plan
            seen = zip(plan.memory_names, self.seen, strict=True)
            return {
                "skipped": self.skipped,
                "widths": _widths_by_name(plan),
                "categories": list(plan.categories),
                "seen": [{"of": name, "labels": sorted(labels, key=repr)} for name, labels in seen],
                "states": states.dump(),
            }

    def restore(self, saved: DumpReader) -> None:
        self.skipped = saved.count("skipped")
        if saved.has("reached") and (reached := restore_column(saved.part("reached"), 1)) is not None:
            self.advance(reached[0])
        if saved.has("states"):
            widths = saved.value("widths", dict)
            fits = all(
                type(width) is int and width != 1 and 0 <= width <= MAX_WIDTH for width in widths.values()
            )
            require(fits, "a column has an impossible width")
            plan = self._plan_for(widths, tuple(saved.labels("categories")))
            self.adopt(plan, StateSet(plan.layout))
            self._remember([(part.value("of", tuple), part.labels("labels")) for part in saved.parts("seen")])
            try:
                seen_together(plan, self.seen, self.seen)
            except ValueError:
                require(False, "its labels or column names do not fit together")
            with np.errstate(all="ignore"):
                self.states.restore(saved.part("states"), 1)

    def _remember(self, seen: list[tuple[Any, Iterable[Any]]]) -> None:
        """Take what another plan's column types have seen, by name."""
        names = self.plan.memory_names
        self.seen = [frozenset().union(*(labels for of, labels in seen if of == name)) for name in names]

    def _plan_for(self, widths: dict[tuple[str, Any], int], categories: tuple[Any, ...]) -> Plan:
        in_order = [widths.get((source.role, source.name), 0) for source in self.blank.sources]
        return self.blank.for_widths(in_order, categories)


def _widths_by_name(plan: Plan) -> dict[tuple[str, Any], int]:
    return {
        (source.role, source.name): width for source, width in zip(plan.sources, plan.widths, strict=True)
    }

"""An aggregator's data, and the path that rows take into it: bind, check, buffer, accumulate."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from aggregators._util.arrays import Array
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


class _Checked(NamedTuple):
    """A batch that passed the checks of `plan`, and what its column types have now seen."""

    plan: Plan
    rows: Rows
    seen: list[Seen]
    weighted: bool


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
        self.buffers.end_feed()
        seen = self._first_seen(plan)
        self._start(plan, states or (None if plan.is_blank else self._first_states(plan)))
        self.seen = seen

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
        self.seen: list[Seen] = [frozenset()] * len(plan.reader.memories)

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
    def is_settled(self) -> bool:
        """Whether the states are sound, and hold every row."""
        return self.buffers.are_empty and not self.lock.damage

    @property
    def rows(self) -> int:
        with self.lock:
            self.drain()
            return self.buffers.checked_rows + int(self.states.counts[0])

    def update(self, y_true: Any, y_pred: Any, sample_weight: Any, keywords: dict[str, Any]) -> None:
        # Signals wait only inside `self.lock`. Outside it nothing changes, or one append makes the change.
        with self.lock.threads:
            if self.buffers.offer_call(y_true, y_pred, sample_weight, keywords):
                return
            if y_pred is ABSENT and (tables := streams.batches(y_true, self.blank.binder.needed)):
                return in_parts.count_tables(self, tables, sample_weight, keywords)
            binder = self.blank.binder
            given = binder.bind(y_true, y_pred, sample_weight, keywords)
            if elements := self.blank.elements:
                return in_parts.count_elements(self, elements.batches(binder, given))
            arrays, size = binder.arrays(given)
            if size and not self.take_complete_rows(arrays, size):
                self.buffers.learn((y_true, y_pred, sample_weight, keywords), size, self._is_weighted(arrays))

    def take_complete_rows(self, arrays: Arrays, size: int) -> int:
        """Count a batch, and return how many of its rows were skipped for a missing value."""
        skipped = self.blank.reader.omitting(partial(self._take, size), arrays, size)
        if skipped == size:
            self.skipped += skipped
        return skipped

    def _take(self, sent: int, arrays: Arrays, size: int) -> None:
        """Count the `size` rows that are left of those `sent`."""
        batch = self._check(arrays, size)
        if size < sent or batch.seen != self.seen or not self.buffers.offer_batch(batch.rows, batch.weighted):
            with self.lock:
                self._accumulate(batch)
                self.skipped += sent - size

    def accept(self, arrays: Arrays, size: int) -> None:
        """Check and count one array for each source."""
        self._take(size, arrays, size)

    def _is_weighted(self, arrays: Arrays) -> bool:
        for source in self.blank.binder.by_role["sample_weight"]:  # noqa: SIM110 (three times as fast as any)
            if arrays[source] is not None:
                return True
        return False

    def _check(self, arrays: Arrays, size: int) -> _Checked:
        plan, seen = self.plan, self.seen
        if plan.is_blank:
            plan = plan.for_batch(arrays)
            seen = self._first_seen(plan)
        rows = Rows(plan.steps, [None] * len(plan.steps), size)
        seen = plan.reader.read(arrays, seen, rows.columns)
        for column in plan.eager:
            rows.get(column)
        return _Checked(plan, rows, seen, self._is_weighted(arrays))

    def _accumulate(self, batch: _Checked) -> None:
        """Count a batch after all the rows that came before it."""
        if self.plan.is_blank:
            states = self._first_states(batch.plan)
            with Transaction() as transaction:
                states.add(batch.rows, 1, transaction)
            self.adopt(batch.plan, states)
        else:
            self.drain()
            if not self.buffers.offer_batch(batch.rows, batch.weighted):
                self._add_checked()
                self._add(batch.rows)
        self.seen = batch.seen

    def _states_change(self) -> StateSet:
        self.last_value, states = None, self.states
        self.buffers.states_changed(states)
        return states

    def _add(self, rows: Rows) -> None:
        with Transaction(self.lock.note_damage) as transaction:
            self._states_change().add(rows, 1, transaction)

    def drain(self) -> None:
        """Give the rows that had only a fast check their full one. The caller holds the lock."""
        for columns in self.buffers.take_unchecked():
            batch = self._check(*self.blank.binder.arrays(columns))
            if not self.buffers.offer_batch(batch.rows, batch.weighted, is_oldest=True):
                self._add_checked()
                self._add(batch.rows)
            self.seen = batch.seen

    def _add_checked(self) -> None:
        if rows := self.buffers.take_checked():
            self._add(rows)

    def flush(self) -> StateSet:
        """The states, with every row in them. The caller holds the lock."""
        self.drain()
        self._add_checked()
        return self.states

    @contextmanager
    def changing(self) -> Iterator[tuple[StateSet, Transaction]]:
        """Change the states other than by rows, whole or not at all."""
        with self.lock:
            states = self.flush()
            self._states_change()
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
            theirs = other.flush()
            if not other.plan.is_blank:
                if len(self.blank.sources) != len(other.blank.sources):
                    raise ValueError(OTHER_COLUMNS)
                plan = (
                    self.plan.for_widths(other.plan.widths, other.plan.categories)
                    if self.plan.is_blank
                    else self.plan
                )
                require_same_form(plan, other.plan)
                self.drain()
                seen = seen_together(
                    plan, self._first_seen(plan) if self.plan.is_blank else self.seen, other.seen
                )
                if self.plan.is_blank:
                    self.adopt(plan)
                with self.changing() as (states, transaction):
                    states.merge(theirs, _WHOLE, 1, transaction)
                self.seen = seen
            elif self.plan.is_blank and other._reached is not None and self._reached is None:
                self.advance(other._reached[0])
            self.skipped += other.skipped

    def replace_with(self, other: Accumulator) -> None:
        """Take over the data of a copy that has counted more. Rows just sent by other threads still wait."""
        with self.lock, other.lock:
            states = other.flush()
            if self.plan.is_blank:
                self.adopt(other.plan, states)
            self._states, self.seen, self.skipped = states, other.seen, other.skipped
            self._states_change()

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

"""The rows that an aggregator has counted: its states, what is waiting for them, and its lock."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from operator import is_not, itemgetter
from typing import Any

import numpy as np

from aggregators.core.batch_buffer import SMALL_BATCH, BatchBuffer
from aggregators.core.lock import StateLock
from aggregators.core.plan import Plan
from aggregators.core.row_buffers import TINY_BATCH, RowBuffer, TinyBatchBuffer, as_vectors, form_of
from aggregators.inputs.arrays import column_names
from aggregators.inputs.binding import ABSENT, MAX_WIDTH, flat_call
from aggregators.inputs.column_types import Seen
from aggregators.inputs.fast_check import FastCheck
from aggregators.inputs.reader import Arrays, shape_name, width_of
from aggregators.states.base import UNLIMITED, Moves, Transaction
from aggregators.states.dump_reader import DumpReader, require
from aggregators.states.rows import Rows
from aggregators.states.state_set import StateSet

LANE_VALUES = 1 << 14  # scalars that may wait in a lane

_CLOSED: tuple[FastCheck, FastCheck, list[Any]] = FastCheck([]), FastCheck([]), []
_WHOLE = Moves.identity(1)


class Accumulator:
    """Rows move from a lane of scalars or tiny arrays, to a stage of checked batches, to the states.

    Whatever is refused is refused before it enters any of them. Readers call `flush` under the lock.
    """

    def __init__(self, blank: Plan) -> None:
        self.blank, self.lock = blank, StateLock()
        self.version = 0  # rises with every change, except rows that join the list in `pair`
        self.clear()

    def clear(self) -> None:
        self.lock.damage = None
        with self.lock:
            self.pair = _CLOSED  # the gates and list of a lane that `update` may fill without the lock
            self._lane = RowBuffer([], [])
            self._form: tuple[Any, ...] | None = None  # of the calls that the open lane takes
            self._pick: Callable[[tuple[Any, ...]], Any] = tuple  # the lane's values among such a call's
            self._lanes: dict[tuple[Any, ...], RowBuffer] = {}
            self._lane_room = self.skipped = 0
            self.adopt(self.blank)

    def adopt(self, plan: Plan, state_set: StateSet | None = None) -> None:
        """Start on a plan, with no rows or with a state set made for it."""
        self.version += 1
        self.plan, self._state_set, self._stage = plan, state_set, BatchBuffer(plan)
        self.seen: list[Seen] = [frozenset()] * len(plan.reader.memories)
        self._rooms: dict[bool, int] = {}

    def follow(self, parent: Accumulator) -> None:
        """Start with the shapes and labels that an accumulator with more keys or metrics has seen."""
        self.skipped = parent.skipped
        if not parent.plan.is_blank:
            self.adopt(self._plan_for(_widths_by_name(parent.plan)))
            self.seen = parent.seen

    @property
    def state_set(self) -> StateSet:
        if self._state_set is None:
            self._state_set = StateSet(self.plan.layout, 1)
        return self._state_set

    @property
    def rows(self) -> int:
        with self.lock:
            self.drain()
            return self._stage.rows + (0 if self._state_set is None else int(self._state_set.counts[0]))

    def update(self, y_true: Any, y_pred: Any, sample_weight: Any, keywords: dict[str, Any]) -> None:
        form, arguments = flat_call(y_true, y_pred, sample_weight, keywords)
        with self.lock.threads:
            if form == self._form and self._lane.offer(self._pick(arguments), self._lane_room):
                self.version += self._lane.values is not self.pair[2]
                return
        with self.lock:
            given = self.blank.binder.bind(y_true, y_pred, sample_weight, keywords)
            self.drain()
            if self._take(given) and not self.plan.eager and not any(self.plan.widths):
                self._open_lane(given, form, (y_true, y_pred, sample_weight, keywords))

    def _take(self, given: Sequence[Any]) -> bool:
        """Count a batch. Returns whether it was small, and had rows, none of them omitted."""
        self.version += 1
        arrays, size = self.blank.binder.arrays(given)
        skipped = self.blank.reader.omitting(self.accept, arrays, size) if size else 0
        self.skipped += skipped
        return 0 < size <= TINY_BATCH and not skipped

    def accept(self, arrays: Arrays, size: int) -> None:
        """Check and count one array for each source. The caller holds the lock."""
        self._changed()
        plan, seen = self.plan, self.seen
        if first := plan.is_blank:
            plan = plan.for_widths(list(map(width_of, arrays)))
            seen = [frozenset()] * len(plan.reader.memories)
        rows = Rows(plan.steps, [None] * len(plan.steps), size)
        seen = plan.reader.read(arrays, seen, rows.columns)
        for column in plan.eager:
            rows.get(column)
        if first:
            state_set = StateSet(plan.layout, 1)
            with Transaction() as transaction:
                state_set.add(rows, 1, transaction)
            self.adopt(plan, state_set)
        elif size > SMALL_BATCH or not self._wait(rows, arrays):
            self._unstage()
            if size > SMALL_BATCH or not self._wait(rows, arrays):
                self._add(rows)
        self.seen = seen

    def _changed(self) -> None:
        self.version += 1
        self._lane_room = 0  # until the next row reckons it again

    def _room(self, given: Sequence[Any], absent: Any) -> int:
        """How many more rows of this form the states are certain to accept."""
        weighted = False
        for source in self.blank.binder.by_role["sample_weight"]:
            weighted |= given[source] is not absent
        if weighted not in self._rooms:
            self._rooms[weighted] = self.state_set.room(weighted)
        room = self._rooms[weighted]
        return room if room == UNLIMITED else room - self._stage.rows

    def _wait(self, rows: Rows, arrays: Arrays) -> bool:
        """Put a small batch on the stage, if it is sure to be accepted later."""
        return rows.size <= self._room(arrays, None) and self._stage.offer(rows)

    def _unstage(self) -> None:
        if self._stage.rows:
            self._add(self._stage.block())
            self._stage = BatchBuffer(self.plan)

    def _add(self, rows: Rows) -> None:
        self._rooms.clear()
        with Transaction() as transaction:
            self.state_set.add(rows, 1, transaction)

    def _open_lane(self, given: Sequence[Any], form: tuple[Any, ...], call: tuple[Any, ...]) -> None:
        """After one good row or tiny batch, let calls of the same form take the short cut."""
        binder = self.blank.binder
        order = [s for sources in binder.by_role.values() for s in sources if given[s] is not ABSENT]
        raw = [given[source] for source in order]
        if type(call[0]) is not dict and column_names(call[0]) is not None:
            return
        row = as_vectors(raw)
        if (dtypes := form_of(row)) is None or list(places := binder.places(*call)) != order:
            return
        if (lane := self._lanes.get((*order, *dtypes))) is None:
            fields = self.plan.reader.fields
            gates = [
                FastCheck([f.kind for f in fields if f.source == source]) for source in range(len(given))
            ]
            lane = TinyBatchBuffer(gates, order, dtypes) if dtypes else RowBuffer(gates, order)
            self._lanes[*order, *dtypes] = lane
        lane.learn(row)
        room, (first, *others) = self._room(given, ABSENT), places.values()
        self._lane, self._lane_room = lane, min(room, LANE_VALUES * 2 if dtypes else LANE_VALUES // 2)
        pick = itemgetter(first, *others) if others else itemgetter(slice(first, first + 1))
        converts = any(map(is_not, row, raw))
        self._form, self._pick = form, (lambda values: as_vectors(pick(values))) if converts else pick
        is_pair = (first, *others) == (0, 1) and room == UNLIMITED and not dtypes
        self.pair = (lane.gates[order[0]], lane.gates[order[1]], lane.values) if is_pair else _CLOSED

    def drain(self) -> None:
        """Empty the lanes."""
        with self.lock:
            for lane in self._lanes.values():
                if lane.values:
                    self._take(lane.take())

    def flush(self) -> StateSet:
        """The state set, with every row in it."""
        self.drain()
        self._unstage()
        return self.state_set

    @contextmanager
    def changing(self) -> Iterator[tuple[StateSet, Transaction]]:
        """Change the state set other than by rows, whole or not at all."""
        with self.lock:
            state_set = self.flush()
            self._changed()
            self._rooms.clear()
            with Transaction() as transaction:
                yield state_set, transaction

    def merge(self, other: Accumulator) -> None:
        first, second = sorted((self, other), key=id)  # one order of locks, so merges cannot deadlock
        with first.lock, second.lock:
            theirs = other.flush()
            if not other.plan.is_blank:
                if len(self.blank.sources) != len(other.blank.sources):
                    raise ValueError(_OTHER_PATTERN)
                plan = self.plan.for_widths(other.plan.widths) if self.plan.is_blank else self.plan
                _require_same_form(plan, other.plan)
                self.drain()
                seen = other.seen if self.plan.is_blank else _seen_together(plan, self.seen, other.seen)
                if self.plan.is_blank:
                    self.adopt(plan)
                with self.changing() as (state_set, transaction):
                    state_set.merge(theirs, _WHOLE, 1, transaction)
                self.seen = seen
            self.skipped += other.skipped

    def dump(self) -> dict[str, Any]:
        with self.lock:
            state_set = self.flush()
            if self.plan.is_blank:
                return {"skipped": self.skipped}
            plan = self.plan
            seen = zip(plan.memory_names, self.seen, strict=True)
            return {
                "skipped": self.skipped,
                "widths": _widths_by_name(plan),
                "seen": [{"of": name, "labels": sorted(labels, key=repr)} for name, labels in seen],
                "states": state_set.dump(),
            }

    def restore(self, saved: DumpReader) -> None:
        self.skipped = saved.count("skipped")
        if saved.has("states"):
            widths = saved.value("widths", dict)
            fits = all(
                type(width) is int and width != 1 and 0 <= width <= MAX_WIDTH for width in widths.values()
            )
            require(fits, "a column has an impossible width")
            plan = self._plan_for(widths)
            self.adopt(plan, StateSet(plan.layout))
            seen = [(part.value("of", tuple), part.labels("labels")) for part in saved.parts("seen")]
            self.seen = [
                frozenset().union(*(labels for of, labels in seen if of == name))
                for name in plan.memory_names
            ]
            with np.errstate(all="ignore"):
                self.state_set.restore(saved.part("states"), 1)

    def _plan_for(self, widths: dict[tuple[str, Any], int]) -> Plan:
        return self.blank.for_widths([widths.get((each.role, each.name), 0) for each in self.blank.sources])


def _widths_by_name(plan: Plan) -> dict[tuple[str, Any], int]:
    return {
        (source.role, source.name): width for source, width in zip(plan.sources, plan.widths, strict=True)
    }


_OTHER_PATTERN = (
    "cannot merge: members that read the same column on one side read different ones on the other"
)


def _require_same_form(ours: Plan, theirs: Plan) -> None:
    for number, (source, width) in enumerate(zip(ours.sources, theirs.widths, strict=True)):
        if not ours.reader.fits(number, width):
            shapes = f"{shape_name(ours.widths[number])} on one side and {shape_name(width)} on the other"
            raise ValueError(f"cannot merge: {source.role} has {shapes}")
    if not ours.tree.same_positions(theirs.tree) or len(ours.reader.memories) != len(theirs.reader.memories):
        raise ValueError(_OTHER_PATTERN)


def _seen_together(plan: Plan, ours: list[Seen], theirs: list[Seen]) -> list[Seen]:
    seen = [mine | other for mine, other in zip(ours, theirs, strict=True)]
    for kind, labels in zip(plan.reader.memories, seen, strict=True):
        if problem := kind.conflict(labels):
            raise ValueError(f"cannot merge: {problem}")
    return seen

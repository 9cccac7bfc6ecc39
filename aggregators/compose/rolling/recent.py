"""The last rows of each slot: the state behind `Rolling`.

The rows themselves are kept, and the template's states are made from them when read. Nothing is ever
subtracted, so a row that has left the window leaves no trace.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from aggregators._util.arrays import Array
from aggregators._util.errors import InputError
from aggregators._util.grouping import stable_order, starts
from aggregators.compose.rolling.kept_columns import KeptColumn, by_name
from aggregators.compose.rolling.query_numbers import QueryNumbers
from aggregators.compose.rolling.rolling_auc import RollingAUC
from aggregators.compose.rolling.row_log import RowLog
from aggregators.states.base import UNLIMITED, Guarded, Moves, State, Transaction, nested_states
from aggregators.states.column_store import Columns, dump_column, restore_column, rows_at, storable
from aggregators.states.dump_reader import DumpReader, require
from aggregators.states.rows import Rows, Step, column_forms
from aggregators.states.state_set import StateSet


@dataclass(eq=False)
class Recent(Guarded):
    """The last `size` rows of each slot, or with `query` its last `size` queries, for the states of `layout`.

    Each row, or query, has a serial number. `steps` derive the other columns from those that are `kept`.
    A state that is `alone` has one slot, so its numbers have no gaps. If it is read `in_blocks`, it keeps
    the inner states of blocks of rows too, and a read merges those.
    """

    size: int
    layout: tuple[State, ...]
    kept: tuple[KeptColumn, ...]
    steps: Sequence[Step | None]
    query: int | None
    alone: bool
    in_blocks: bool

    SLACK = 1 << 14  # with several slots, so many rows may be kept after they have left their windows

    @property
    def children(self) -> tuple[State, ...]:
        return self.layout

    def __post_init__(self) -> None:
        self.arrived = 0
        self.auc = RollingAUC()
        self._logs: dict[tuple[Any, ...], RowLog] = {}  # one for each combination of types and widths
        self._queries = QueryNumbers()
        self._now: Array | None = None  # the latest time given to `advance`, which each read passes on
        self._trim_at = self.SLACK
        self._view: StateSet | None = None
        # Inner states may refuse rows, as too many groups do. That must happen in `update`, not in a read.
        self._room = StateSet(self.layout).room(True)
        if self.query is None:
            self._may_refuse = self._room < (self.size if self.alone else UNLIMITED)
        else:
            self._may_refuse = any(state.children for state in self.layout)
        self._block = self.block_size()
        self._blocks = StateSet(self.layout) if self.in_blocks and self.size > 4 * self._block else None
        self._first_block = 0

    def block_size(self) -> int:
        """A read merges the blocks and scans about one, so the root of the size costs least."""
        return max(2048 if self.query is None else 32, 4 * math.isqrt(self.size))

    def resize(self, slots: int) -> None:
        self.slots, self._view = slots, None

    def room(self, weighted: bool) -> int:
        return 0 if self.query is not None else self._room if self._may_refuse else UNLIMITED

    def advance(self, time: Array, transaction: Transaction) -> None:
        if self._now is None or time[0] > self._now[0]:
            transaction.later(vars(self).update, {"_now": time.copy(), "_view": None})

    def add(self, rows: Rows, transaction: Transaction) -> None:
        self._begin_change(transaction)
        if self.query is None:
            first = max(0, rows.size - self.size) if self.alone else 0
            serials = np.arange(self.arrived + first, self.arrived + rows.size)
            columns = [rows.slots, *(rows.get(each.column) for each in self.kept)]
            self._append([serials, *rows_at(columns, slice(first, None))])
            self.arrived += rows.size
        else:
            self._add_queries(rows, rows[self.query], transaction)
        self._room -= rows.size
        if self.alone or sum(log.size for log in self._logs.values()) > self._trim_at:
            self._trim()
        if self._may_refuse and self._room < 0:
            self._trim()
            self._room = max(0, self._tried(self._logs.values()).room(True))

    def _add_queries(self, rows: Rows, ids: Array, transaction: Transaction) -> None:
        """Keep the rows in the order of their queries' numbers, which stand in for the ids from here on."""
        StateSet(self.layout).add(rows, 0, Transaction())  # only the checks run, as it is never committed
        serials = self._queries.of(rows.slots, ids, self.arrived, transaction)
        columns = [serials if each.column == self.query else rows.get(each.column) for each in self.kept]
        continued, self.arrived = serials[serials < self.arrived], max(self.arrived, int(serials.max()) + 1)
        self._append(rows_at([serials, rows.slots, *columns], serials.argsort(kind="stable")))
        weights = {state.weight_column for state in nested_states(self.layout)}
        at = [2 + at for at, each in enumerate(self.kept) if each.column in weights]
        if len(continued) and any(
            log.columns[each] is not None for log in self._logs.values() for each in at
        ):
            self._tried([log.only(np.isin(log.serials, continued)) for log in self._logs.values()])

    def _begin_change(self, transaction: Transaction) -> None:
        before = {"arrived": self.arrived, "_logs": self._logs, "_room": self._room}
        transaction.if_refused(vars(self).update, before)
        self._logs, self._view = dict(self._logs), None

    def _tried(self, logs: Iterable[RowLog]) -> StateSet:
        """Inner states with these rows, which they may refuse."""
        logs = list(logs)
        states = StateSet(self.layout, 1 + max(int(log.slots.max(initial=0)) for log in logs))
        try:
            # Without queries, the states can check one batch after another and count none of them.
            for _, rows in self._batches(logs):
                _add(states, rows) if self.query is not None else states.add(rows, 0, Transaction())
        except InputError as error:
            error.row = None  # a place in the window, not in the batch
            raise
        return states

    def _append(self, columns: Columns) -> None:
        columns = [None if values is None else storable(values) for values in columns]
        form = column_forms(columns)
        if (log := (self._logs.get(form) or RowLog.like(columns)).plus(columns)).size:
            self._logs[form] = log

    def _trim(self) -> None:
        """Drop the rows that have left their windows."""
        if self.alone or not self._logs:
            logs = [log.between(self.arrived - self.size, self.arrived) for log in self._logs.values()]
        else:
            oldest = self._oldest_kept()
            logs = [log.only(log.serials >= oldest[log.slots]) for log in self._logs.values()]
        self._logs = {form: log for form, log in zip(self._logs, logs, strict=True) if log.size}
        self._trim_at = 2 * sum(log.size for log in logs) + self.SLACK

    def _oldest_kept(self) -> Array:
        """For each slot, the number at which its window starts."""
        serials = np.concatenate([log.serials for log in self._logs.values()])
        slots = np.concatenate([log.slots for log in self._logs.values()])
        counts = np.bincount(slots)
        oldest = np.zeros(len(counts), np.int64)
        if counts.max() > self.size:
            order = serials.argsort(kind="stable")
            order = order[stable_order(slots[order], len(counts))]
            if self.query is not None:
                order = order[starts(serials[order])]
                counts = np.bincount(slots[order])
            full = counts > self.size
            oldest[full] = serials[order[counts.cumsum()[full] - self.size]]
        return oldest

    def _batches(self, logs: Iterable[RowLog]) -> Iterator[tuple[Array, Rows]]:
        """The rows of some logs, with their numbers."""
        for log in logs if self.query is None else _with_queries_together(list(logs)):
            if log.size:
                _, slots, *kept = log.filled
                columns: Columns = [None] * len(self.steps)
                for each, values in zip(self.kept, kept, strict=True):
                    columns[each.column] = values
                yield log.serials, Rows(self.steps, columns, log.size, slots)

    def numbered(self, start: int, end: int) -> Iterator[tuple[Array, Rows]]:
        """For a state that is `alone`: the rows with a range of numbers, in batches, with those numbers."""
        return self._batches([log.between(start, end) for log in self._logs.values()])

    def rows(self, start: int, end: int) -> list[Rows]:
        return [rows for _, rows in self.numbered(start, end)]

    def read(self) -> StateSet:
        """The template's states, filled with each slot's window."""
        if self._view is None:
            if self._blocks is not None and self.arrived > 4 * self._block:
                states, rest = self._from_blocks(self._blocks)
            else:
                self._trim()
                states = StateSet(self.layout, self.slots)
                rest = [rows for _, rows in self._batches(self._logs.values())]
            for rows in rest:
                _add(states, rows)
            if self._now is not None:
                with Transaction() as transaction:
                    states.advance(self._now, transaction)
            self._view = states
        return self._view

    def _from_blocks(self, blocks: StateSet) -> tuple[StateSet, list[Rows]]:
        """The merged blocks that lie wholly in the window, and the rows at its two ends."""
        start = max(0, self.arrived - self.size)
        complete = (
            self.arrived if self.query is None else self.arrived - 1
        )  # the last query may get more rows
        first, end = -(-start // self._block), complete // self._block
        if (first, end - first) != (self._first_block, blocks.slots):
            kept = np.arange(first - self._first_block, blocks.slots)
            blocks = blocks.moved(Moves(kept, np.arange(len(kept))), end - first)
            for serials, rows in self.numbered((first + len(kept)) * self._block, end * self._block):
                _add(blocks, rows.in_slots(serials // self._block - first))
            self._blocks, self._first_block = blocks, first
        merged = blocks.moved(Moves(np.arange(blocks.slots), np.zeros(blocks.slots, np.intp)), 1)
        return merged, self.rows(start, first * self._block) + self.rows(end * self._block, self.arrived)

    def merge(self, other: Self, moves: Moves, transaction: Transaction) -> None:
        """Take slots of the same stream, as a copy does. Rows of two streams have no common order."""
        self._begin_change(transaction)
        other._trim()
        for log in other._logs.values():
            entries, slots, _ = moves.of_entries(log.slots)
            serials, _, *columns = rows_at(log.columns, entries)
            self._append([serials, None if self.alone else slots, *columns])
        if self.query is not None:
            self._queries.merge(other._queries, moves, transaction)
        if other._now is not None:
            self.advance(other._now, transaction)
        self.arrived, self._room = max(self.arrived, other.arrived), 0

    def dump(self) -> dict[str, Any]:
        self._trim()
        logs = []
        for log in self._logs.values():
            serials, slots, *columns = log.filled
            named = {name: dump_column(values) for name, values in by_name(self.kept, columns).items()}
            logs.append({"serials": serials, "slots": slots, "columns": named})
        queries = None if self.query is None else self._queries.dump(self.slots)
        return {"arrived": self.arrived, "logs": logs, "queries": queries, "now": dump_column(self._now)}

    def restore(self, saved: DumpReader) -> None:
        self.arrived, self._room = saved.count("arrived", 2**62), 0
        if self.query is not None and saved.has("queries"):
            self._queries.restore(saved.part("queries"), self.slots, self.arrived)
        self._now = restore_column(saved.part("now"), 1) if saved.has("now") else None
        for log in saved.parts("logs"):
            serials, named = log.array("serials", "i", low=0, high=self.arrived - 1), log.part("columns")
            require(len(serials), "a part of the window is empty")
            columns = [None if self.alone else log.array("slots", "i", serials.shape, 0, self.slots - 1)]
            for each in self.kept:
                values = restore_column(named.part(each.name), len(serials)) if named.has(each.name) else None
                columns.append(each.restored(values))
            self._append([serials, *columns])
        if self.alone:
            self._require_no_gaps()
        try:
            self.read()
        except (ValueError, TypeError, IndexError) as error:
            require(False, f"the window's rows do not suit the metric ({error})")

    def _require_no_gaps(self) -> None:
        numbers = [np.zeros(0, np.int64), *(log.serials for log in self._logs.values())]
        require(all((np.diff(each) >= 0).all() for each in numbers), "the window is out of order")
        serials = (np.sort if self.query is None else np.unique)(np.concatenate(numbers))
        require(len(serials) == min(self.size, self.arrived), "the window has the wrong length")
        expected = np.arange(self.arrived - len(serials), self.arrived)
        require((serials == expected).all(), "the window has gaps")


def _add(states: StateSet, rows: Rows) -> None:
    with Transaction() as transaction:
        states.add(rows, states.slots, transaction)


def _with_queries_together(logs: list[RowLog]) -> list[RowLog]:
    """The same rows, cut so that a query with rows in several logs has them in consecutive pieces."""
    if len(logs) < 2:
        return logs
    serials, count = np.unique(np.concatenate([np.unique(log.serials) for log in logs]), return_counts=True)
    split = serials[count > 1]
    is_split = [np.isin(log.serials, split) for log in logs]
    rest = [log.only(rows) for log, rows in zip(logs, is_split, strict=True)]
    whole = [log.only(~rows) for log, rows in zip(logs, is_split, strict=True)]
    return whole + [log.only(log.serials == serial) for serial in split for log in rest]

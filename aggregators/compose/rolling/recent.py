"""The last rows of each slot: the state behind `Rolling`.

The rows themselves are kept, and the template's states are made from them when read. Nothing is ever
subtracted, so a row that has left the window leaves no trace.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from aggregators._util.arrays import Array
from aggregators._util.errors import InputError
from aggregators._util.grouping import stable_order, starts
from aggregators.compose.rolling.column_rule import Rule
from aggregators.compose.rolling.rolling_auc import RollingAUC
from aggregators.states.base import UNLIMITED, Guarded, Moves, State, Transaction, nested_states
from aggregators.states.column_store import (
    Columns,
    dump_column,
    lengthened,
    restore_column,
    rows_at,
    storable,
)
from aggregators.states.comoments import CoMoments
from aggregators.states.dump_reader import DumpReader, require
from aggregators.states.keys.codebook import KeyIndex
from aggregators.states.keys.keyed import Keyed
from aggregators.states.label_table import LabelTable
from aggregators.states.maximum import Maximum
from aggregators.states.moments import Moments
from aggregators.states.ranking.queries import Queries
from aggregators.states.rows import Rows, Step, column_forms
from aggregators.states.state_set import StateSet
from aggregators.states.sums import Sums

# States that stay small however many rows they count, and so are worth keeping for blocks of rows.
_SUMMARIES = Sums, Moments, CoMoments, LabelTable, Maximum, Queries, Keyed


class _Log(NamedTuple):
    """Rows of one form: the first `size` of each column. Appending never changes those, so it can be undone.

    The first column numbers the rows in order of arrival, and the second has their slots, if any.
    """

    columns: Columns
    size: int

    @classmethod
    def like(cls, columns: Columns) -> _Log:
        """An empty log for rows of this form."""
        return cls([None if values is None else values[:0].copy() for values in columns], 0)

    @property
    def filled(self) -> Columns:
        return rows_at(self.columns, slice(self.size))

    @property
    def serials(self) -> Array:
        assert self.columns[0] is not None
        return self.columns[0][: self.size]

    @property
    def slots(self) -> Array:
        return np.zeros(self.size, np.intp) if self.columns[1] is None else self.columns[1][: self.size]


@dataclass(eq=False)
class Recent(Guarded):
    """The last `size` rows of each slot, or with `query` its last `size` queries, for the states of `layout`.

    `rules` lists the columns to keep, from which `steps` derive the others. A state that is `alone` has one
    slot, and so its rows' numbers have no gaps.
    """

    size: int
    layout: tuple[State, ...]
    rules: tuple[Rule, ...]
    steps: Sequence[Step | None]
    query: int | None
    alone: bool

    SLACK = 1 << 14  # rows that may outstay the windows of several slots

    @property
    def children(self) -> tuple[State, ...]:
        return self.layout

    def __post_init__(self) -> None:
        self.arrived = 0
        self._logs: dict[tuple[Any, ...], _Log] = {}
        self._trim_at = self.SLACK
        self._view: StateSet | None = None
        inside = list(nested_states(self.layout))
        # Inner states may refuse rows, as too many groups do. That must happen in `update`, not in a read.
        self._spare = StateSet(self.layout).room(True)
        if self.query is None:
            self._limited = self._spare < (self.size if self.alone else UNLIMITED)
        else:
            self._limited = any(isinstance(state, Keyed) for state in inside)
        summarised = self.alone and all(isinstance(state, _SUMMARIES) for state in inside)
        self._block = self.block_size()
        self._blocks = StateSet(self.layout) if summarised and self.size > 4 * self._block else None
        self._first_block = 0
        self.auc = RollingAUC()

    def block_size(self) -> int:
        """A read merges the blocks and scans about one, so the root of the size costs least."""
        return max(2048 if self.query is None else 32, 4 * math.isqrt(self.size))

    def resize(self, slots: int) -> None:
        self.slots, self._view = slots, None

    def room(self, weighted: bool) -> int:
        return 0 if self.query is not None else self._spare if self._limited else UNLIMITED

    def add(self, rows: Rows, transaction: Transaction) -> None:
        self._begin_change(transaction)
        columns, count = [rows.get(rule.column) for rule in self.rules], rows.size
        if self.query is None:
            first = max(0, count - self.size) if self.alone else 0
            serials = np.arange(self.arrived + first, self.arrived + count)
            self._append([serials, *rows_at([rows.slots, *columns], slice(first, None))])
        else:
            StateSet(self.layout).add(rows, 0, Transaction())  # only the checks run, as it is never committed
            places = _query_places(rows.slots, rows[self.query])
            serials, count = places + self.arrived, int(places.max()) + 1
            # An id that comes again in a later batch is another query.
            columns[[rule.column for rule in self.rules].index(self.query)] = serials
            self._append(rows_at([serials, rows.slots, *columns], stable_order(places, count)))
        self.arrived += count
        self._spare -= rows.size
        if self.alone or sum(log.size for log in self._logs.values()) > self._trim_at:
            self._trim()
        if self._limited and self._spare < 0:
            self._check_window()

    def _begin_change(self, transaction: Transaction) -> None:
        before = {"arrived": self.arrived, "_logs": self._logs, "_spare": self._spare}
        transaction.if_refused(vars(self).update, before)
        self._logs, self._view = dict(self._logs), None

    def _check_window(self) -> None:
        self._trim()
        trial = StateSet(self.layout)
        try:
            for rows in self.rows():
                trial.add(rows, 0, Transaction())
        except InputError as error:
            error.row = None  # a place in the window, not in the batch
            raise
        self._spare = max(0, trial.room(True))

    def _append(self, columns: Columns) -> None:
        columns = [None if values is None else storable(values) for values in columns]
        form = column_forms(columns)
        kept, size = self._logs.get(form) or _Log.like(columns)
        assert columns[0] is not None
        end, longer = size + len(columns[0]), []
        for old, new in zip(kept, columns, strict=True):
            if old is not None:
                old = lengthened(old, end)
                old[size:end] = new
            longer.append(old)
        if end:
            self._logs[form] = _Log(longer, end)

    def _trim(self) -> None:
        """Drop the rows that have left their windows."""
        logs = {}
        oldest = None if self.alone or not self._logs else self._oldest_kept()
        for form, log in self._logs.items():
            if oldest is None:
                gone = int(log.serials.searchsorted(self.arrived - self.size))
                logs[form] = _Log(rows_at(log.columns, slice(gone, None)), log.size - gone)
            else:
                kept = np.flatnonzero(log.serials >= oldest[log.slots])
                logs[form] = log if len(kept) == log.size else _Log(rows_at(log.columns, kept), len(kept))
        self._logs = {form: log for form, log in logs.items() if log.size}
        self._trim_at = 2 * sum(log.size for log in logs.values()) + self.SLACK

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

    def numbered(self, start: int | None, end: int | None) -> Iterator[tuple[Array, Rows]]:
        """Like `rows`, with the numbers of each batch."""
        for log in self._logs.values():
            first, last = (0, log.size) if start is None else log.serials.searchsorted(np.array([start, end]))
            serials, slots, *kept = rows_at(log.columns, slice(first, last))
            if serials is not None and len(serials):
                columns: Columns = [None] * len(self.steps)
                for rule, values in zip(self.rules, kept, strict=True):
                    columns[rule.column] = values
                yield serials, Rows(self.steps, columns, len(serials), slots)

    def rows(self, start: int | None = None, end: int | None = None) -> list[Rows]:
        """The kept rows, in a batch for each form; if `alone`, perhaps only a range of their numbers."""
        return [rows for _, rows in self.numbered(start, end)]

    def read(self) -> StateSet:
        """The template's states, filled with each slot's window."""
        if self._view is None:
            if self._blocks is not None and self.arrived > 4 * self._block:
                state_set, rest = self._from_blocks(self._blocks)
            else:
                self._trim()
                state_set, rest = StateSet(self.layout, self.slots), self.rows()
            for rows in rest:
                with Transaction() as transaction:
                    state_set.add(rows, self.slots, transaction)
            self._view = state_set
        return self._view

    def _from_blocks(self, blocks: StateSet) -> tuple[StateSet, list[Rows]]:
        """The merged blocks that lie wholly in the window, and the rows at its two ends."""
        start = max(0, self.arrived - self.size)
        first, end = -(-start // self._block), self.arrived // self._block
        if (first, end - first) != (self._first_block, blocks.slots):
            kept = np.arange(first - self._first_block, blocks.slots)
            blocks = blocks.moved(Moves(kept, np.arange(len(kept))), end - first)
            for serials, rows in self.numbered((first + len(kept)) * self._block, end * self._block):
                with Transaction() as transaction:
                    blocks.add(rows.in_slots(serials // self._block - first), end - first, transaction)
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
        self.arrived, self._spare = max(self.arrived, other.arrived), 0

    def dump(self) -> dict[str, Any]:
        self._trim()
        logs = [{"columns": list(map(dump_column, log.filled))} for log in self._logs.values()]
        return {"arrived": self.arrived, "logs": logs}

    def restore(self, saved: DumpReader) -> None:
        self.arrived, self._spare = saved.count("arrived", 2**62), 0
        for log in saved.parts("logs"):
            numbers, places, *parts = log.parts("columns", 2 + len(self.rules))
            serials = numbers.array("values", "i", low=0, high=self.arrived - 1)
            require(len(serials), "a part of the window is empty")
            slots = None if self.alone else places.array("values", "i", serials.shape, 0, self.slots - 1)
            columns = [restore_column(part, len(serials)) for part in parts]
            for rule, values in zip(self.rules, columns, strict=True):
                rule.require(values)
            self._append([serials, slots, *columns])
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


def _query_places(slots: Array | None, ids: Array) -> Array:
    """For each row, the place of its query among those of the batch, in the order of their last rows."""
    queries = KeyIndex(1).encode(slots, [ids], None)
    last = np.zeros(int(queries.max()) + 1, np.intp)
    np.maximum.at(last, queries, np.arange(len(queries)))
    return np.asarray(last.argsort().argsort()[queries])

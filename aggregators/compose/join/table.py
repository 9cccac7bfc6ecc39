"""The predictions and labels received for each id: the state behind `LabelJoin`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from aggregators._util.arrays import Array
from aggregators._util.errors import InputError
from aggregators.compose.join.ids import IdBook
from aggregators.compose.time.watermark import NEVER, Clock
from aggregators.inputs.times import LATEST, MIXED_TIMES, is_dated, microseconds
from aggregators.states import column_store
from aggregators.states.base import Transaction
from aggregators.states.column_store import Columns, Row, lengthened, rows_at
from aggregators.states.dump_reader import DumpReader, require
from aggregators.states.keys.codebook import dump_values, restore_values

PREDICTIONS, LABELS = 0, 1
SIDES = "prediction", "label"
_COUNTS = "matched", "repeated", "expired_predictions", "expired_labels", "arrived"


def _first_occurrences(codes: Array) -> Array:
    ordered = np.sort(codes)
    if (ordered[1:] != ordered[:-1]).all():
        return np.arange(len(codes))
    return np.sort(np.unique(codes, return_index=True)[1])


class Names(NamedTuple):
    """What messages call the columns of each half, the ids and the times."""

    halves: Sequence[Sequence[Any]]
    ids: Any
    times: Any


class JoinTable:
    """A line for each id, with a half for its prediction and one for its label.

    A column that a message lacks holds NaN. A line expires when its time falls more than `lifetime`
    microseconds behind the clock, or once `keep_last` newer ids have come. It is emptied when next looked
    at, and removed by a later sweep.
    """

    SLACK = 1 << 12  # lines added between two sweeps, at least

    def __init__(self, names: Names, lifetime: int | None, keep_last: int | None, max_ids: int) -> None:
        self.names, self.lifetime, self.keep_last, self.max_ids = names, lifetime, keep_last, max_ids
        self.halves: list[Columns] = [[None] * len(side) for side in names.halves]
        self.counts = dict.fromkeys(_COUNTS, 0)
        self.has_come = False, False  # whether each half has ever been received
        self._clock = Clock((lifetime or 0) // 10)  # a stray time may cost ids a tenth of their life
        self._text_ids: bool | None = None
        self._dated: bool | None = None
        self._book = IdBook()
        self._has: Array = np.zeros((0, 2), bool)
        self._times: Array = np.zeros(0, np.int64)  # NEVER for a label that came before the clock had started
        self._arrivals: Array = np.zeros(0, np.int64)
        self._held, self._sweep_at = 0, self.SLACK

    @property
    def _horizon(self) -> int:
        """Whatever is older than this has expired."""
        return self._clock.now - (self.lifetime or 0)

    def id_of(self, line: int) -> Any:
        return self._book.values().item(line)

    def lines(self, side: int) -> Array:
        """The lines that have this half."""
        self._expire_all()
        return np.flatnonzero(self._has[:, side])

    def columns(self, side: int, lines: Array) -> Columns:
        """One half of these lines."""
        half = self.halves[side]
        half[:] = [None if kept is None else lengthened(kept, len(self._book)) for kept in half]
        return rows_at(half, lines)

    def status(self) -> dict[str, int]:
        self._expire_all()
        predicted, labelled = self._has.T
        return {
            "matched": self.counts["matched"],
            "waiting_predictions": int(np.count_nonzero(predicted & ~labelled)),
            "waiting_labels": int(np.count_nonzero(labelled & ~predicted)),
            **{name: self.counts[name] for name in ("repeated", "expired_predictions", "expired_labels")},
        }

    def receive(
        self, side: int, ids: Array, columns: Columns, times: Array | None, transaction: Transaction
    ) -> tuple[Array, Array]:
        """Enter messages of one side. Returns the rows that complete a line, and those lines."""
        lines = self._open(ids, transaction)
        self.has_come = self.has_come[0] or side == PREDICTIONS, self.has_come[1] or side == LABELS
        ticks = None if times is None else microseconds(times)
        self._require_one_clock(None if times is None else is_dated(times))
        # A prediction from beyond the horizon may have been counted and forgotten, so it must not match.
        timely = np.ones(len(ids), bool) if ticks is None else ticks >= self._horizon
        rows = np.flatnonzero(timely | self._has[lines, side])
        self.counts["expired_predictions"] += len(ids) - len(rows)
        rows = self._fill(side, lines, columns, rows, transaction)
        lines = lines[rows]
        complete = self._has[lines, 1 - side]
        self._begin_all(lines[~complete])
        self.counts["matched"] += len(lines) - int(np.count_nonzero(~complete))
        if ticks is not None:
            transaction.later(self._date, lines, ticks[rows], self._clock.after(ticks)[0])
        return rows[complete], lines[complete]

    def receive_one(self, side: int, name: Any, row: Row, time: Any, count: Callable[..., bool]) -> bool:
        """Like `receive`, for one message of Python scalars, if it simply fills an empty half.

        Anything else, such as a repeat or an expiry, changes nothing and returns False. If the message
        completes its line, `count` gets both halves first, and may decline in the same way, or raise.
        """
        if (type(name) is str) is not self._text_ids or len(self._book) > self._sweep_at:
            return False
        line = self._book.line_of(name)
        self._lengthen(line + 1)
        tick = None if time is None else int(microseconds(time))
        if tick is not None and (is_dated(time) != self._dated or tick < self._horizon):
            return False
        completes = self._has.item(line, 1 - side)
        if self._has.item(line, side) or (self._is_old(line) if completes else self._is_full(1)):
            return False
        if not column_store.put_row(self.halves[side], line, row):
            return False
        if not completes:
            self._begin(line, 0, 1)
        elif count(*[column_store.row_at(half, line) for half in self.halves]):
            self.counts["matched"] += 1
        else:
            return False
        self._has[line, side] = True
        if tick is not None:
            self._date(line, tick, self._clock.row_by_row([tick])[0])
        return True

    def merge(self, other: JoinTable, transaction: Transaction) -> Array:
        """Enter another ledger's lines. Returns those that had one half on each side."""
        theirs = other._live()
        lines, has = self._open(other._book.values()[theirs], transaction), other._has[theirs]
        had = self._has[lines]
        self.has_come = self.has_come[0] or other.has_come[0], self.has_come[1] or other.has_come[1]
        self._require_one_clock(other._dated)
        if (twice := had.all(axis=1) & has.all(axis=1)).any():
            shown = self.id_of(lines[twice.argmax()])
            raise InputError(f"both sides have counted the id {shown!r}; send each id to one worker")
        for side in PREDICTIONS, LABELS:
            self._fill(side, lines, other.columns(side, theirs), np.flatnonzero(has[:, side]), transaction)
        self._begin_all(lines[~had.any(axis=1)])
        completed = lines[(had | has).all(axis=1) & ~had.all(axis=1) & ~has.all(axis=1)]
        for name in "matched", "repeated", "expired_predictions", "expired_labels":
            self.counts[name] += other.counts[name]
        self.counts["matched"] += len(completed)
        dated = ~had[:, PREDICTIONS] & (has[:, PREDICTIONS] | ~had[:, LABELS])
        times, clock = other._times[theirs[dated]], self._clock.joined(other._clock)
        transaction.later(self._date, lines[dated], np.where(times == NEVER, clock.now, times), clock)
        return completed

    def _open(self, ids: Array, transaction: Transaction) -> Array:
        """The line of each id. A refusal leaves new lines empty, for a sweep to remove."""
        if len(self._book) > self._sweep_at:
            self._sweep()
        if self._is_full(len(ids)):
            self._expire_all()
        lines = self._book.encode(ids)
        self._lengthen(len(self._book))
        self._expire(lines)
        before = {name: vars(self)[name] for name in ("has_come", "_held", "_text_ids", "_dated")}
        before |= {"counts": dict(self.counts), "halves": list(map(list, self.halves))}
        transaction.if_refused(vars(self).update, before)
        self._require_one_type(ids)
        return lines

    def _lengthen(self, lines: int) -> None:
        self._has = lengthened(self._has, lines)
        self._times = lengthened(self._times, lines)
        self._arrivals = lengthened(self._arrivals, lines)

    def _require_one_type(self, ids: Array) -> None:
        if not len(ids):
            return
        if self._text_ids is None:
            self._text_ids = isinstance(ids.item(0), str)
        types = set(map(type, ids.tolist() if ids.dtype.kind == "O" else [ids.item(0)]))
        if any((each is str) != self._text_ids for each in types):
            row = [isinstance(each, str) for each in ids.tolist()].index(not self._text_ids)
            problem = "the ids mix text and numbers, which never match; convert them to one type"
            raise InputError(f"{ids.item(row)!r:.60} does not fit: {problem}", row, self.names.ids)

    def _require_one_clock(self, dated: bool | None) -> None:
        if self._dated is None:
            self._dated = dated
        elif dated not in (None, self._dated):
            raise InputError(MIXED_TIMES, column=self.names.times)

    def _fill(self, side: int, lines: Array, columns: Columns, rows: Array, change: Transaction) -> Array:
        """Keep those of the `rows` that are new, and return them. The others must be exact repeats."""
        new = rows[~self._has[lines[rows], side]]
        new = new[_first_occurrences(lines[new])]
        filled, half = lines[new], self.halves[side]
        for number, name in enumerate(self.names.halves[side]):
            kept, values = half[number], columns[number]
            if values is None:
                if kept is None or not len(rows):
                    continue
                values = np.full(len(lines), np.nan)
            if kept is None:
                lacking = self._has[:, side].any()
                kept = np.full(len(self._has), np.nan) if lacking else np.zeros_like(values[:0])
            column_store.require_same_form(kept, values, name)
            kept = lengthened(kept.astype(np.result_type(kept, values), copy=False), len(self._book))
            kept[filled], half[number] = values[new], kept
            if (
                len(new) < len(rows)
                and (differs := column_store.differing(kept[lines[rows]], values[rows])).any()
            ):
                row = int(rows[differs.argmax()])
                problem = f"the id {self.id_of(lines[row])!r:.60} already has a different {SIDES[side]}"
                remedy = "send one for each id, or repeat it exactly"
                raise InputError(f"{problem}; {remedy}", row, name)
        self._has[filled, side] = True
        change.if_refused(self._has.__setitem__, (filled, side), False)
        self.counts["repeated"] += len(rows) - len(new)
        return np.asarray(new)

    def _is_full(self, more: int) -> bool:
        return self.keep_last is None and self._held + more > self.max_ids

    def _begin_all(self, lines: Array) -> None:
        if self._is_full(len(lines)):
            remedy = "let ids expire with expire_after= or keep_last=, or raise max_ids"
            raise InputError(f"the join would hold more than {self.max_ids:,} ids; {remedy}")
        self._begin(lines, np.arange(len(lines)), len(lines))

    def _begin(self, lines: Array | int, places: Array | int, count: int) -> None:
        """Start the life of `count` empty lines, which came in the order of `places`."""
        self._times[lines] = self._clock.now
        self._arrivals[lines] = self.counts["arrived"] + places
        self.counts["arrived"] += count
        self._held += count

    def _date(self, lines: Array | int, times: Array | int, clock: Clock) -> None:
        starting, self._clock = self._clock.now == NEVER < clock.now, clock
        self._times[lines] = times
        if starting:
            self._times[self._times == NEVER] = clock.now

    @property
    def _expires(self) -> bool:
        return self.lifetime is not None or self.keep_last is not None

    def _is_old(self, lines: Array | int) -> Any:
        old = self._times[lines] < self._horizon
        if self.keep_last is not None:
            old |= self._arrivals[lines] < self.counts["arrived"] - self.keep_last
        return old

    def _expire(self, lines: Array) -> None:
        if self._expires and len(lines := lines[self._is_old(lines)]):
            lines = lines[_first_occurrences(lines)]
            predicted, labelled = self._has[lines].T
            self.counts["expired_predictions"] += int(np.count_nonzero(predicted & ~labelled))
            self.counts["expired_labels"] += int(np.count_nonzero(labelled & ~predicted))
            self._held -= int(np.count_nonzero(predicted | labelled))
            self._has[lines] = False

    def _occupied(self) -> Array:
        return np.flatnonzero(self._has[:, PREDICTIONS] | self._has[:, LABELS])

    def _expire_all(self) -> None:
        if self._expires:
            self._expire(self._occupied())

    def _live(self) -> Array:
        """The lines in use, oldest first."""
        self._expire_all()
        lines = self._occupied()
        return np.asarray(lines[self._arrivals[lines].argsort(kind="stable")])

    def _contents(self) -> tuple[Array, Array, Array, Array, list[Columns]]:
        lines = self._live()
        ids, halves = self._book.values(), [self.columns(side, lines) for side in (PREDICTIONS, LABELS)]
        return ids[lines], self._has[lines], self._times[lines], self._arrivals[lines], halves

    def _adopt(self, ids: Array, has: Array, times: Array, arrivals: Array, halves: list[Columns]) -> None:
        self._book = IdBook()
        order = np.empty(len(ids), np.intp)
        order[self._book.encode(ids)] = np.arange(len(ids))
        require(len(self._book) == len(ids), "an id occurs twice")
        self._has, self._times, self._arrivals = has[order], times[order], arrivals[order]
        self.halves, self._held = [rows_at(half, order) for half in halves], len(ids)

    def _sweep(self) -> None:
        self._expire_all()
        if 4 * self._held < 3 * len(self._book):
            self._adopt(*self._contents())
        self._sweep_at = len(self._book) * 3 // 2 + self.SLACK

    def dump(self) -> dict[str, Any]:
        ids, has, times, arrivals, halves = self._contents()
        return self.counts | {
            "clock": self._clock.dump(),
            "has_come": np.array(self.has_come),
            "dated": self._dated,
            "text_ids": self._text_ids,
            "ids": dump_values(ids),
            "has": has,
            "times": times,
            "arrivals": arrivals,
            "halves": [{"columns": list(map(column_store.dump_column, half))} for half in halves],
        }

    def restore(self, saved: DumpReader) -> None:
        self.counts = {name: saved.count(name, 2**62) for name in _COUNTS}
        self._clock = self._clock.restored(saved.part("clock"))
        self.has_come = tuple(saved.array("has_come", "b", (2,)).tolist())
        self._text_ids = saved.value("text_ids", bool) if saved.has("text_ids") else None
        self._dated = saved.value("dated", bool) if saved.has("dated") else None
        ids = restore_values(saved, "ids")
        self._require_one_type(ids)
        has = saved.array("has", "b", (len(ids), 2))
        require(has.any(axis=1).all(), "an id has neither a prediction nor a label")
        require((has <= self.has_come).all(), "a half is held that never came")
        halves = [
            [column_store.restore_column(column, len(ids)) for column in half.parts("columns", len(names))]
            for half, names in zip(saved.parts("halves", 2), self.names.halves, strict=True)
        ]
        times = saved.array("times", "i", ids.shape, NEVER, LATEST)
        arrivals = saved.array("arrivals", "i", ids.shape, 0, self.counts["arrived"])
        self._adopt(ids, has, times, arrivals, halves)

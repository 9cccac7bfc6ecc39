"""The predictions and labels that a `LabelJoin` holds, by id, until they expire."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import compress, repeat
from typing import Any, NamedTuple

import numpy as np

from aggregators._util.arrays import Array
from aggregators._util.errors import InputError
from aggregators.compose.join.expiry import ENDLESS, AgeIndex, Expiry
from aggregators.compose.join.ids import IdIndex, dump_ids, restore_ids
from aggregators.compose.join.sides import LABELS, PREDICTIONS, Side
from aggregators.compose.time.grid import Grid
from aggregators.compose.time.watermark import NEVER
from aggregators.inputs.times import microseconds
from aggregators.states.base import Transaction
from aggregators.states.column_store import Columns, ColumnStore, lengthened
from aggregators.states.dump_reader import DumpReader, require

COUNTS = "matched", "repeated", "expired_predictions", "expired_labels", "defaulted", "conflicts"
SIDE_NAMES = "prediction", "label"


class Rules(NamedTuple):
    """A join's options, as its table needs them."""

    lifetime: int | None  # in microseconds
    keep_last: int | None
    max_ids: int
    on_conflict: str
    default_label: Any
    held_windows: Grid | None  # those that are kept open for the predictions that wait, if any

    @property
    def counts_at_expiry(self) -> bool:
        """Whether a prediction is counted when it expires, and not as soon as its label comes."""
        return self.default_label is not None


def _first_occurrences(entries: Array) -> Array:
    ordered = np.sort(entries)
    if (ordered[1:] != ordered[:-1]).all():
        return np.arange(len(entries))
    return np.sort(np.unique(entries, return_index=True)[1])


def _differing(ours: Array, theirs: Array) -> Array:
    """Which rows differ, taking NaN as equal to NaN."""
    differs = (ours != theirs) & ((ours == ours) | (theirs == theirs))
    return np.asarray(differs if differs.ndim == 1 else differs.any(axis=1))


class JoinTable:
    """An entry for each id, with two sides: its prediction and its label.

    When an entry expires, `drop` empties it, and a later compaction removes it. Methods that take a
    transaction change the table at once, and leave the steps that would undo it.
    """

    SLACK = 1 << 12  # at least this many entries are added between two compactions

    def __init__(self, sides: Sequence[Side], rules: Rules) -> None:
        self._sides, self._rules = sides, rules
        self._limit = rules.max_ids if rules.keep_last is None else np.inf
        self._tracks_waiting = rules.held_windows is not None and not rules.counts_at_expiry
        self.columns = [[ColumnStore(source.name) for source in side.stored] for side in sides]
        self.has: Array = np.zeros((0, 2), bool)  # whether each entry has each side
        self.has_come = False, False  # whether each side has ever had a message
        self.counts = dict.fromkeys(COUNTS, 0)
        self.expiry = Expiry(rules.lifetime, rules.keep_last, sides[PREDICTIONS].time_name)
        self.open_from = NEVER  # windows from this time on are being kept open
        self._waiting_times = AgeIndex()  # of the predictions without labels, if they hold windows open
        self._ids, self._size, self._compact_at = IdIndex(), 0, self.SLACK

    def entries(self, side: int) -> Array:
        """The entries that have this side."""
        return np.flatnonzero(self.has[:, side])

    def waiting_predictions(self) -> Array:
        """The entries whose predictions are not yet counted."""
        predicted, labelled = self.has.T
        return np.flatnonzero(predicted if self._rules.counts_at_expiry else predicted & ~labelled)

    def status(self) -> dict[str, int]:
        labels = int(np.count_nonzero(self.has[:, LABELS] & ~self.has[:, PREDICTIONS]))
        waiting = {"waiting_predictions": len(self.waiting_predictions()), "waiting_labels": labels}
        return {"matched": self.counts["matched"]} | waiting | self.counts

    def oldest_to_come(self) -> int:
        """The earliest time of a prediction that may still be counted, as far as that can be known."""
        return self.expiry.horizon if self._rules.counts_at_expiry else self._waiting_times.earliest()

    def take(self, side: int, entries: Array) -> Columns:
        return [column.take(entries) for column in self.columns[side]]

    def receive(
        self, side: int, ids: Array, columns: Columns, times: Array | None, transaction: Transaction
    ) -> tuple[Array, Array, Array]:
        """Enter a batch of one side's messages.

        Returns the rows that were written to an entry with both sides; those entries; and the rows of any
        predictions that had expired before they came.
        """
        entries, rows = self._find_or_add(ids, transaction), np.arange(len(ids))
        self.has_come = self.has_come[0] or side == PREDICTIONS, self.has_come[1] or side == LABELS
        expiry, too_old = self.expiry, rows[:0]
        if times is not None:
            expiry.move_to(expiry.watermark, self.has, transaction)  # catch up, if the last call held back
            # Such a prediction may have been counted and forgotten, so it must not be counted again.
            is_too_old = ((ticks := expiry.ticks(times)) < expiry.horizon) & ~self.has[entries, side]
            rows, too_old = np.flatnonzero(~is_too_old), np.flatnonzero(is_too_old)
            expiry.tolerate(too_old, len(entries))
        new, written = self._write(side, entries, ids, columns, rows, transaction)
        has_other = self.has[entries, 1 - side]
        begun = entries[new[~has_other[new]]]
        self._admit(len(begun), self._limit)
        expiry.begin(begun, transaction)
        if times is not None:
            expiry.times.set(entries[written], ticks[written], transaction)
            timely = ticks[ticks >= expiry.horizon]
            # A long batch must not expire its own first rows before their labels can be sent.
            at_most = int(timely.min(initial=ENDLESS)) if self._rules.counts_at_expiry else ENDLESS
            expiry.move_to(expiry.watermark.after(timely)[0], self.has, transaction, at_most)
        self._note_waiting(entries[new], transaction)
        paired = written[has_other[written]]
        return paired, entries[paired], too_old

    def receive_one(
        self, side: int, one_id: Any, values: Sequence[Any], time: Any, count: Callable[[int], bool]
    ) -> bool:
        """Like `receive`, for one message of scalars, if it only fills an empty side and nothing expires.

        Otherwise it changes nothing, and returns False. If the message completes its entry, `count` gets
        that entry first, and may decline in the same way, or raise.
        """
        entry = self._ids.entry_of(one_id)
        if entry > self._compact_at:
            return False
        if entry >= len(self.has):
            self._lengthen()
        if self.has.item(entry, side):
            return False
        completes = self.has.item(entry, 1 - side)
        if self.expiry.is_overtaken(entry) if completes else self._size >= self._limit:
            return False
        watermark, tick = None, ENDLESS
        if time is not None:
            tick = int(microseconds(time))
            if tick < self.open_from or not (watermark := self.expiry.watermark_after_one(time, tick)):
                return False
        if not all(map(ColumnStore.put_one, self.columns[side], repeat(entry), values)):
            return False
        if not completes:
            self._size += 1
            self.expiry.begin_one(entry)
        elif not count(entry):
            return False
        self.has[entry, side] = True
        if watermark:
            self.expiry.date_one(entry, tick, watermark)
        if self._tracks_waiting:
            self._waiting_times.set_one(entry, ENDLESS if completes else tick)
        return True

    def advance(self, time: Array, transaction: Transaction) -> None:
        self._undo_if_refused(transaction)
        watermark = self.expiry.watermark.advanced(self.expiry.ticks(time).item())
        self.expiry.move_to(watermark, self.has, transaction)

    def merge(self, other: JoinTable, transaction: Transaction) -> Array:
        """Enter another table's entries. Returns those that have both sides only now."""
        theirs = other._occupied()
        ids, has = other._ids.ids()[theirs], other.has[theirs]
        entries = self._find_or_add(ids, transaction)
        had = self.has[entries]
        self.has_come = self.has_come[0] or other.has_come[0], self.has_come[1] or other.has_come[1]
        if not self._rules.counts_at_expiry and (twice := had.all(axis=1) & has.all(axis=1)).any():
            shown = ids.item(twice.argmax())
            raise InputError(f"both sides have counted the id {shown!r:.60}; send each id to one worker")
        takes_time = ~(had[:, PREDICTIONS] | had[:, LABELS])  # the entries that get the other's time
        self._admit(int(np.count_nonzero(takes_time)), max(self._rules.max_ids, self._rules.keep_last or 0))
        for side in compress((PREDICTIONS, LABELS), other.has_come):
            parts = [column.part(theirs) for column in other.columns[side]]
            columns, rows = [part.values for part in parts], np.flatnonzero(has[:, side])
            sizes = [part.float_sizes(np.arange(len(theirs))) for part in parts]
            _, written = self._write(side, entries, ids, columns, rows, transaction, sizes)
            takes_time[written] |= side == PREDICTIONS
        self.counts = {name: self.counts[name] + other.counts[name] for name in COUNTS}
        self.expiry.merge_times(other.expiry, theirs[takes_time], entries[takes_time], self.has, transaction)
        self.expiry.merge_arrivals(other.expiry, theirs, entries, transaction)
        self._note_waiting(entries, transaction)
        return np.asarray(entries[(had | has).all(axis=1) & ~had.all(axis=1) & ~has.all(axis=1)])

    def drop(self, entries: Array) -> None:
        self.has[entries], self._size = False, self._size - len(entries)
        self.expiry.drop(entries)
        self._note_waiting(entries)
        if len(self._ids) > self._compact_at:
            if 4 * self._size < 3 * len(self._ids):
                self._keep_only(self._occupied(), self._ids.ids())
            self._compact_at = len(self._ids) * 3 // 2 + self.SLACK

    def put_labels(self, entries: Array, labels: Columns, transaction: Transaction) -> None:
        """Write one label to entries that are about to be counted and dropped."""
        for column, values in zip(self.columns[LABELS], labels, strict=True):
            column.prepare(values, len(self.has), transaction, has_rows=False)
            column.put(entries, values)

    def _find_or_add(self, ids: Array, transaction: Transaction) -> Array:
        """The entry of each id. If the call is refused, new entries stay empty until a compaction."""
        entries = self._ids.entries_of(ids)
        if len(self._ids) > len(self.has):
            self._lengthen()
        self._undo_if_refused(transaction)
        return entries

    def _undo_if_refused(self, transaction: Transaction) -> None:
        transaction.if_refused(vars(self).update, vars(self) | {"counts": dict(self.counts)})
        self.expiry.undo_if_refused(transaction)

    def _lengthen(self) -> None:
        self.has = lengthened(self.has, len(self._ids))
        self.expiry.lengthen(len(self.has))
        self._waiting_times.lengthen(len(self.has) if self._tracks_waiting else 0)
        for column in self.columns[PREDICTIONS] + self.columns[LABELS]:
            column.lengthen(len(self.has))

    def _write(
        self,
        side: int,
        entries: Array,
        ids: Array,
        columns: Columns,
        rows: Array,
        transaction: Transaction,
        sizes: Sequence[Array] = (),
    ) -> tuple[Array, Array]:
        """Keep these rows of the messages. Returns those that filled an empty side, and all those kept."""

        def put(rows: Array) -> None:
            for number, (column, values) in enumerate(zip(self.columns[side], columns, strict=True)):
                own_sizes = sizes[number][rows] if sizes else None
                column.put(entries[rows], None if values is None else values[rows], own_sizes)

        for column, values in zip(self.columns[side], columns, strict=True):
            is_first = column.values is None and values is not None
            column.prepare(values, len(self.has), transaction, is_first and bool(self.has[:, side].any()))
        new = rows[~self.has[entries[rows], side]]
        put(new := new[_first_occurrences(entries[new])])
        self.has[entries[new], side] = True
        transaction.if_refused(self.has.__setitem__, (entries[new], side), False)
        if len(new) == len(rows):
            return new, new
        conflicts = self._conflicts(side, entries, ids, columns, np.setdiff1d(rows, new, assume_unique=True))
        if self._rules.on_conflict != "last":
            return new, new
        last = np.sort(conflicts)[::-1]
        last = last[_first_occurrences(entries[last])]
        for column in self.columns[side]:
            before = column.take(entries[last]), column.float_sizes(entries[last])
            transaction.if_refused(column.put, entries[last], *before)
        put(last)
        return new, np.concatenate([new[~np.isin(entries[new], entries[last])], last])

    def _conflicts(self, side: int, entries: Array, ids: Array, columns: Columns, again: Array) -> Array:
        """Of the rows whose side is already filled, those that differ from it. The others are repeats."""
        follows = again[:0]
        if self._rules.on_conflict == "last":  # each is compared with the one that came before it
            again = again[entries[again].argsort(kind="stable")]
            follows = np.flatnonzero(np.diff(entries[again]) == 0) + 1
        differs = np.zeros(len(again), bool)
        for column, values in zip(self.columns[side], columns, strict=True):
            if column.values is None:
                continue
            held = column.values[entries[again]]
            sent = np.full(len(again), np.nan) if values is None else values[again]
            held[follows] = sent[follows - 1]
            differs |= _differing(held, sent)
            if self._rules.on_conflict == "raise" and differs.any():
                row = int(again[differs.argmax()])
                problem = f"the id {ids.item(row)!r:.60} already has a different {SIDE_NAMES[side]}"
                remedy = "repeat it exactly, or choose which to keep with on_conflict="
                raise InputError(f"{problem}; {remedy}", row, column.name)
        self.counts["conflicts"] += int(np.count_nonzero(differs))
        self.counts["repeated"] += int(np.count_nonzero(~differs))
        return np.asarray(again[differs])

    def _admit(self, more: int, limit: float) -> None:
        if more and self._size + more > limit:
            remedy = "let ids expire with expire_after= or keep_last=, or merge into a higher max_ids"
            raise InputError(f"the join would hold more than {limit:,} ids; {remedy}")
        self._size += more

    def _note_waiting(self, entries: Array, transaction: Transaction | None = None) -> None:
        """Bring `_waiting_times` up to date for these entries."""
        if self._tracks_waiting:
            waits = self.has[entries, PREDICTIONS] & ~self.has[entries, LABELS]
            self._waiting_times.set(
                entries, np.where(waits, self.expiry.times.times[entries], ENDLESS), transaction
            )

    def _occupied(self) -> Array:
        return np.flatnonzero(self.has[:, PREDICTIONS] | self.has[:, LABELS])

    def _keep_only(self, entries: Array, ids: Array) -> None:
        self._ids = IdIndex()
        self._ids.entries_of(ids[entries])
        require(len(self._ids) == len(entries), "an id occurs twice")
        self.has, self._size = self.has[entries], len(entries)
        self.columns = [[column.part(entries) for column in side] for side in self.columns]
        self.expiry.keep_only(entries)
        self._waiting_times = AgeIndex()
        self._lengthen()
        self._note_waiting(np.arange(len(entries)))

    def dump(self) -> dict[str, Any]:
        entries = self._occupied()
        dump = self.counts | self.expiry.dump(entries)
        for name, side, columns in zip(SIDE_NAMES, self._sides, self.columns, strict=True):
            named = zip(side.stored, columns, strict=True)
            dump[f"{name}s"] = {(each.role, each.name): column.part(entries).dump() for each, column in named}
        ids = dump_ids(self._ids.ids()[entries], len(self._sides[LABELS].ids))
        return dump | {"ids": ids, "has": self.has[entries], "has_come": np.array(self.has_come)}

    def restore(self, saved: DumpReader) -> None:
        self.counts = {name: saved.count(name, 2**62) for name in COUNTS}
        self.has_come = tuple(saved.array("has_come", "b", (2,)).tolist())
        self.has = saved.array("has", "b", (None, 2))
        require(self.has.any(axis=1).all(), "an id has neither a prediction nor a label")
        require((self.has <= self.has_come).all(), "a side is held that never came")
        for name, side, columns in zip(SIDE_NAMES, self._sides, self.columns, strict=True):
            by_name = saved.value(f"{name}s", dict)
            for source, column in zip(side.stored, columns, strict=True):
                column.restore(DumpReader(by_name.get((source.role, source.name), {})), len(self.has))
        self.expiry.restore(saved, self.has[:, PREDICTIONS])
        ids = restore_ids(saved.parts("ids", len(self._sides[LABELS].ids)), len(self.has))
        self._keep_only(np.arange(len(ids)), ids)

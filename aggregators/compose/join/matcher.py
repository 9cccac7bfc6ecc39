"""The path of a join's messages: checked, entered in the table, and counted once they are final."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from itertools import compress, product
from typing import Any, cast

import numpy as np

from aggregators._util.arrays import Array
from aggregators._util.errors import InputError
from aggregators._util.grouping import starts
from aggregators.compose.join.incomplete import (
    count_predictions,
    mark_partial,
    without_popped_windows,
    wrappers_with_lines,
)
from aggregators.compose.join.shapes import Batches, Shapes
from aggregators.compose.join.sides import LABELS, PREDICTIONS, Side
from aggregators.compose.join.single_messages import SingleMessageReader
from aggregators.compose.join.table import JoinTable, Rules
from aggregators.compose.time.closing import Closing
from aggregators.core.accumulator import Accumulator
from aggregators.core.aggregator import Aggregator
from aggregators.inputs.arrays import as_array
from aggregators.inputs.binding import ABSENT
from aggregators.inputs.reader import Arrays
from aggregators.inputs.times import EARLIEST, LATEST, Time, as_times, is_dated
from aggregators.states.base import Transaction
from aggregators.states.column_store import Columns, rows_at, storable
from aggregators.states.dump_reader import DumpReader, require


class Matcher:
    """All the data of a join: the `table` of messages, and `joined`, the aggregator of the counted rows.

    Rows go straight to the `accumulator` of `joined`, whose lock guards the table too. Each call changes the
    table first, in a way that can be undone, and `joined` last, since it may refuse the rows.
    """

    def __init__(
        self,
        joined: Aggregator,
        accumulator: Accumulator,
        sides: Sequence[Side],
        rules: Rules,
        counter: Aggregator | None,
    ) -> None:
        self.joined, self.accumulator, self.sides, self._rules = joined, accumulator, sides, rules
        self._blank, self._counter = joined._plan, counter
        self._start()

    def _start(self) -> None:
        self.table = JoinTable(self.sides, self._rules)
        self._shapes = Shapes.unknown(self._blank).including(self._stored_batches(), list)[0]
        self._single_readers: dict[int, SingleMessageReader] = {}
        self._expired: Aggregator | None = self._counter and self._counter.fresh()  # by group and window
        self._expired_since_pruning = 0

    def reset(self) -> None:
        self.accumulator.lock.damage = None
        with self.accumulator.lock:
            self.joined.reset()
            self._start()

    def receive(self, side: int, first: Any, sample_weight: Any, keywords: dict[str, Any]) -> None:
        with self.accumulator.lock:
            reader = self._single_readers.get(side)
            if reader and (message := reader.read(first, sample_weight, keywords)):
                one_id, values, time = message
                if self.table.receive_one(side, one_id, values, time, self._count_one):
                    return
            arrays, size = self.sides[side].bind(first, sample_weight, keywords)
            self._apply_keep_last()
            enter = partial(self._enter, side)
            skipped = self.sides[side].omitter.omitting(enter, arrays, size) if size else 0
            self.accumulator.skipped += skipped
            if size == 1 and not skipped and not any(self._shapes.plan.widths):
                if side not in self._single_readers:
                    self._single_readers[side] = SingleMessageReader(self.sides[side], self._shapes.plan)
                self._single_readers[side].learn(first, sample_weight, keywords)

    def _enter(self, side: int, arrays: Arrays, size: int) -> None:
        shapes, (arrays,) = self._shapes.including([(self.sides[side], arrays)], self._stored_batches)
        ids, columns, times = self.sides[side].messages(shapes.plan, arrays)
        with self._transaction() as transaction:
            self._adopt(shapes, transaction)
            rows, entries, too_old = self.table.receive(side, ids, columns, times, transaction)
            if len(entries):  # the rows counted now must not close a window in which a prediction waits
                self._hold_windows_if_changed(self.table.open_from)
            try:
                self._count_or_check(entries, self.accumulator)
            except InputError as error:
                error.row = None if error.row is None else int(rows[error.row])
                raise
            self._expire(transaction)
            if len(too_old):
                transaction.later(self._note_expired, rows_at(columns, too_old), len(too_old))
        self._hold_windows_if_changed()

    def _transaction(self) -> Transaction:
        return Transaction(self.accumulator.lock.note_damage)

    def _adopt(self, shapes: Shapes, transaction: Transaction) -> None:
        """Take on new shapes. Once both sides' are known, `joined` gets its states, to keep windows open."""
        transaction.later(setattr, self, "_shapes", shapes)
        if shapes.plan is not self._shapes.plan:
            self._single_readers.clear()
        if shapes.are_known and self.accumulator.plan.is_blank:
            self.accumulator.adopt(shapes.plan)
            transaction.if_refused(self.accumulator.adopt, self._blank)
            self._hold_windows()

    def _stored_batches(self) -> Batches:
        """All that the table holds of each side that has come, and the default label."""
        come = compress((PREDICTIONS, LABELS), self.table.has_come)
        stored = [(side, self.table.take(side, self.table.entries(side))) for side in come]
        if self._rules.counts_at_expiry:
            stored.append((LABELS, self._default_labels()))
        batches = []
        for side, columns in stored:
            batch = self.sides[side].as_batch(columns)
            for number in self._blank.binder.by_role["sample_weight"]:
                batch[number] = _weights(batch[number], None, None)
            batches.append((self.sides[side], batch))
        return batches

    def _default_labels(self) -> Columns:
        """The default label, as one row of the labels' stored columns."""
        label = storable(as_array([self._rules.default_label]))
        return [label if source.role == "y_true" else None for source in self.sides[LABELS].stored]

    def _count_or_check(self, entries: Array, accumulator: Accumulator) -> None:
        """Count entries that have just got their second side, or only check them if they count at expiry."""
        if not len(entries):
            return
        if self._rules.counts_at_expiry:
            self._rows(entries)  # raises if the two sides have different weights
        else:
            self._count(entries, accumulator)
            self.table.counts["matched"] += len(entries)

    def _rows(self, entries: Array) -> Columns:
        """The two sides of these entries, as one batch for `joined`."""
        predictions = self.sides[PREDICTIONS].as_batch(self.table.take(PREDICTIONS, entries))
        labels = self.sides[LABELS].as_batch(self.table.take(LABELS, entries))
        return [
            _weights(predictions[at], labels[at], source.name)
            if source.role == "sample_weight"
            else (labels if source.role == "y_true" else predictions)[at]
            for at, source in enumerate(self._blank.sources)
        ]

    def _count(self, entries: Array, accumulator: Accumulator) -> None:
        scores = zip(self.table.columns[PREDICTIONS], self.sides[PREDICTIONS].stored, strict=True)
        sizes = [column.float_sizes(entries) for column, source in scores if source.role == "y_pred"]
        if all(each.min() == each.max() for each in sizes):
            accumulator.accept(self._rows(entries), len(entries))
            return
        # A threshold is compared in each score's own precision, so each precision needs its own batch.
        # They are tried on a copy first, since either all of them must count or none.
        order_matters = self._blank.why_unmergeable or self._blank.promises_whole_queries
        order = np.arange(len(entries)) if order_matters else np.lexsort(sizes)
        batches = np.split(order, starts(*(each[order] for each in sizes))[1:])
        (trial := Accumulator(self._blank)).merge(accumulator)
        for target, rows in product((trial, accumulator), batches):
            try:
                target.accept(self._rows(entries[rows]), len(rows))
            except InputError as error:
                error.row = None if error.row is None else int(rows[error.row])
                raise

    def _count_one(self, entry: int) -> bool:
        """Like `_count_or_check`, for one message. It declines if the two sides have different weights."""
        row: dict[str, Any] = {}
        for side in PREDICTIONS, LABELS:
            for keyword, column in zip(self.sides[side].keywords, self.table.columns[side], strict=True):
                if column.values is not None:
                    value = column.take_one(entry)  # NaN for a weight that this side did not give
                    if keyword is None or (value == value and row.setdefault(keyword, value) != value):
                        return False
        if not self._rules.counts_at_expiry:
            self.accumulator.update(ABSENT, ABSENT, None, row)
            self.table.counts["matched"] += 1
        return True

    def _expire(self, transaction: Transaction) -> None:
        """Drop the entries that are due, having counted them if there is a default label."""
        table = self.table
        transaction.later(table.drop, due := table.expiry.due())
        if not len(due):
            return
        predicted, labelled = table.has[due].T
        unlabelled = due[predicted & ~labelled]
        if self._rules.counts_at_expiry and predicted.any():
            table.put_labels(unlabelled, self._default_labels(), transaction)
            try:
                self._count(due[predicted], self.accumulator)
            except InputError as error:
                problem = f"a prediction that this call would expire cannot be counted: {error.problem}"
                raise InputError(problem, column=error.column) from None
            table.counts["matched"] += int(np.count_nonzero(predicted & labelled))
            table.counts["defaulted"] += len(unlabelled)
        elif len(unlabelled):
            transaction.later(self._note_expired, table.take(PREDICTIONS, unlabelled), len(unlabelled))
        table.counts["expired_labels"] += int(np.count_nonzero(labelled & ~predicted))

    def _note_expired(self, predictions: Columns, size: int) -> None:
        self.table.counts["expired_predictions"] += size
        if self._expired is not None:
            count_predictions(self._expired, self._blank, self.sides[PREDICTIONS].as_batch(predictions), size)
            self._expired_since_pruning += size

    def _apply_keep_last(self) -> None:
        """Drop the ids that are no longer among the last ones, which the path for single messages skips."""
        if self._rules.keep_last is not None:
            with self._transaction() as transaction:
                self._expire(transaction)

    def _hold_windows(self, at_most: int = LATEST, joined: Aggregator | None = None) -> None:
        """Keep open the windows of all predictions that may still be counted."""
        if self._rules.held_windows:
            self.table.open_from = min(self.table.oldest_to_come(), at_most, LATEST)
            cast(Closing, joined or self.joined)._hold(self.table.open_from)

    def _hold_windows_if_changed(self, at_most: int = LATEST) -> None:
        """Holding empties the row buffers of `joined`, so skip it while the same windows would stay open."""
        if (grid := self._rules.held_windows) is not None:
            old, new = self.table.open_from, min(self.table.oldest_to_come(), at_most)
            if new < old or np.ptp(grid.first(np.array([old, new]))):
                self._hold_windows(at_most)

    def finish_deferred(self) -> None:
        """Before a read: do what updates have put off, and free the counts of windows that were popped."""
        self._apply_keep_last()
        self._hold_windows()
        if self._expired is not None and self._expired_since_pruning > self.table.SLACK:
            self._expired_since_pruning = 0
            with self.joined._reading() as result:
                self._expired = without_popped_windows(self._expired, result)

    def advance(self, time: Any, joined_too: bool) -> None:
        if np.ndim(time):
            raise TypeError(f"advance() takes one time, not {time!r:.60}")
        with self.accumulator.lock:
            if self._rules.lifetime is not None:
                checked = Time().read_after(as_array([time]), frozenset())[0]
                with self._transaction() as transaction:
                    self.table.advance(checked, transaction)
                    self._expire(transaction)
                self._hold_windows()
                # Rows reach `joined` only as they expire, so its time lags by `expire_after`.
                # Otherwise a decay would find that they had all faded already.
                if self._rules.counts_at_expiry and not self._rules.held_windows:
                    horizon = np.array([max(self.table.expiry.horizon, EARLIEST)])
                    (time,) = as_times(horizon, is_dated(checked))
            if joined_too:
                self.joined.advance(time)

    def uncounted(self) -> dict[str, Any]:
        """The predictions that wait and those that expired, in the form that `JoinResult` takes."""
        if self._expired is not None:
            return {"waiting": self._waiting(self._expired.fresh()), "expired": self._expired}
        if any(wrappers_with_lines(self._blank.tree)):
            return {}  # there are lines, but no counter to tell them apart
        waiting, expired = len(self.table.waiting_predictions()), self.table.counts["expired_predictions"]
        return {"waiting": waiting, "expired": expired}

    def _waiting(self, counter: Aggregator) -> Aggregator:
        if len(entries := self.table.waiting_predictions()):
            predictions = self.sides[PREDICTIONS].as_batch(self.table.take(PREDICTIONS, entries))
            count_predictions(counter, self._blank, predictions, len(entries))
        return counter

    def ask(self, question: Callable[[Aggregator], Aggregator]) -> Aggregator:
        """A copy that `question` makes of `joined`, in which windows with waiting predictions are partial."""
        with self.accumulator.lock:
            self.finish_deferred()
            answer = question(self.joined)
            if self._counter is not None and answer._plan.tree.is_keyed:
                mark_partial(answer, self._waiting(self._counter.fresh()))
        return answer

    def absorb(self, other: Matcher) -> None:
        """Merge a throwaway copy. The new matches are counted in it, so that we change in a single step."""
        with self.accumulator.lock:
            self._apply_keep_last()
            seen, categories = other._shapes.remembered, other._shapes.plan.categories
            shapes, _ = self._shapes.including(
                other._stored_batches(), self._stored_batches, seen, categories
            )
            with self._transaction() as transaction:
                self._adopt(shapes, transaction)
                other._adopt(shapes, transaction)
                for joined in self.joined, other.joined:
                    self._hold_windows(other.table.oldest_to_come(), joined)
                self._count_or_check(self.table.merge(other.table, transaction), other.accumulator)
                self.joined.merge(other.joined)
            if self._expired is not None and other._expired is not None:
                self._expired.merge(other._expired)
            self._hold_windows()

    def copy_messages_to(self, other: Matcher) -> None:
        """Fill a new matcher, whose `joined` is a copy of ours. The caller holds the lock."""
        self._apply_keep_last()
        other.table.restore(DumpReader(self.table.dump()))
        other._shapes, other._expired = self._shapes, self._expired and self._expired.copy()
        other._hold_windows()

    def dump(self) -> dict[str, Any]:
        with self.accumulator.lock:
            self.finish_deferred()
            return {
                "joined": self.joined._dump(),
                "table": self.table.dump(),
                "seen": [
                    {"of": of, "labels": sorted(seen, key=repr)} for of, seen in self._shapes.remembered
                ],
                "categories": list(self._shapes.plan.categories),
                "expired": None if self._expired is None else self._expired._dump(),
            }

    def restore(self, saved: DumpReader) -> None:
        self.joined._restore(saved.value("joined", dict))
        if self._expired is not None and saved.has("expired"):
            self._expired._restore(saved.value("expired", dict))
        seen = [(part.value("of", tuple), frozenset(part.labels("labels"))) for part in saved.parts("seen")]
        try:
            self.table.restore(saved.part("table"))
            for side, batch in (held := self._stored_batches()):
                needed = (number for number in side.numbers if side.sources[number].required)
                require(all(batch[number] is not None for number in needed), "a waiting column is missing")
            shapes = self._shapes.including(held, list, seen, tuple(saved.labels("categories")))[0]
            with Transaction() as transaction:
                self._adopt(shapes, transaction)
        except InputError as error:
            require(False, str(error))
        self._hold_windows()


def _weights(first: Array | None, second: Array | None, name: Any) -> Array | None:
    """The weight that either side gave, or else 1."""
    given = [each for each in (first, second) if each is not None]
    if not given:
        return None
    weights = np.fmax(given[0], given[-1])
    if (differs := weights > np.fmin(given[0], given[-1])).any():
        problem = "the prediction and the label have different weights; give the weight with one of them"
        raise InputError(problem, int(differs.argmax()), name)
    return np.asarray(np.where(weights == weights, weights, 1))

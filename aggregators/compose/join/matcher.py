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
    closes_windows,
    count_predictions,
    mark_partial,
    rows_by_line,
    without_old_windows,
)
from aggregators.compose.join.shapes import Batches, Shapes
from aggregators.compose.join.sides import LABELS, PREDICTIONS, Side, SingleMessageReader
from aggregators.compose.join.table import JoinTable, Rules
from aggregators.compose.time.closing import Closing
from aggregators.core.aggregator import Aggregator
from aggregators.core.results import Result
from aggregators.inputs.arrays import as_array
from aggregators.inputs.binding import ABSENT
from aggregators.inputs.reader import Arrays
from aggregators.inputs.times import EARLIEST, LATEST, Time, as_times, is_dated
from aggregators.states.base import Transaction
from aggregators.states.column_store import Columns, rows_at, storable
from aggregators.states.dump_reader import DumpReader, require


class Matcher:
    """All the data of a join. The lock of `joined` guards it, so signal handlers see whole calls only.

    In each call the table changes first, in a way that can be undone, and `joined` last, since it may refuse.
    If `joined` has groups or windows, `counter` is a template that counts predictions by the same ones.
    """

    def __init__(
        self,
        joined: Aggregator,
        sides: Sequence[Side],
        rules: Rules,
        default_label: Any,
        counter: Aggregator | None,
    ) -> None:
        self.joined, self.sides, self._rules, self._counter = joined, sides, rules, counter
        self._accumulator, self._blank = joined._accumulator, joined._plan
        self._default_label, self._default = default_label, list[Any]()
        if rules.counts_at_expiry:
            label = storable(as_array([default_label]))
            self._default = [label if source.role == "y_true" else None for source in sides[LABELS].stored]
        self._start()

    def _start(self) -> None:
        self.table = JoinTable(self.sides, self._rules)
        self._expired: Aggregator | None = self._counter and self._counter.fresh()
        self._shapes = Shapes.unknown(self._blank).including(self._held(), list)[0]
        self._single_readers: dict[int, SingleMessageReader] = {}
        self._expired_since_pruning = 0

    def fresh(self) -> Matcher:
        return Matcher(self.joined.fresh(), self.sides, self._rules, self._default_label, self._counter)

    def reset(self) -> None:
        self._accumulator.lock.damage = None
        with self._accumulator.lock:
            self.joined.reset()
            self._start()

    def receive(self, side: int, first: Any, sample_weight: Any, keywords: dict[str, Any]) -> None:
        with self._accumulator.lock:
            reader = self._single_readers.get(side)
            message = reader and reader.read(first, sample_weight, keywords)
            if message and self.table.receive_one(side, message, self._count_one):
                return
            arrays, size = self.sides[side].bind(first, sample_weight, keywords)
            self._expire_overtaken()
            enter = partial(self._enter, side)
            skipped = self.sides[side].omitter.omitting(enter, arrays, size) if size else 0
            self._accumulator.skipped += skipped
            if size == 1 and not skipped and not any(self._shapes.plan.widths):
                if side not in self._single_readers:
                    self._single_readers[side] = SingleMessageReader(self.sides[side], self._shapes.plan)
                self._single_readers[side].learn(first, sample_weight, keywords)

    def _enter(self, side: int, arrays: Arrays, size: int) -> None:
        shapes, (arrays,) = self._shapes.including([(self.sides[side], arrays)], self._held)
        messages = self.sides[side].messages(shapes.plan, arrays)
        with self._transaction() as transaction:
            self._adopt(shapes, transaction)
            rows, lines, too_old = self.table.receive(side, messages, transaction)
            if len(lines):  # rows of this call must not close the window of another that has to wait
                self._hold_windows(self.table.hold)
            try:
                self._complete(lines, self.joined)
            except InputError as error:
                error.row = None if error.row is None else int(rows[error.row])
                raise
            self._expire(transaction)
            if len(too_old):
                transaction.later(self._note_expired, rows_at(list(messages.columns), too_old), len(too_old))
        self._hold_windows()

    def _transaction(self) -> Transaction:
        return Transaction(self._accumulator.lock.note_damage)

    def _adopt(self, shapes: Shapes, transaction: Transaction) -> None:
        """Take on new shapes. Once they are known, `joined` gets states, so that its windows can be held."""
        transaction.later(setattr, self, "_shapes", shapes)
        if shapes.plan is not self._shapes.plan:
            self._single_readers.clear()
        if shapes.are_known and self._accumulator.plan.is_blank:
            self._accumulator.adopt(shapes.plan)
            transaction.if_refused(self._accumulator.adopt, self._blank)
            self._hold_windows()

    def _held(self) -> Batches:
        """All that the table holds of each side that has come, and the default label."""
        come = compress((PREDICTIONS, LABELS), self.table.has_come)
        stored = [(side, self.table.take(side, self.table.lines(side))) for side in come]
        if self._rules.counts_at_expiry:
            stored.append((LABELS, self._default))
        batches = []
        for side, columns in stored:
            batch = self.sides[side].as_batch(columns)
            for number in self._blank.binder.by_role["sample_weight"]:
                batch[number] = _weights(batch[number], None, None)
            batches.append((self.sides[side], batch))
        return batches

    def _complete(self, lines: Array, joined: Aggregator) -> None:
        """Count lines that have just got their second side, or only check them if they count at expiry."""
        if not len(lines):
            return
        if self._rules.counts_at_expiry:
            self._rows(lines)
        else:
            self._count(lines, joined)
            self.table.counts["matched"] += len(lines)

    def _rows(self, lines: Array) -> Columns:
        """The two sides of these lines, as one batch for `joined`."""
        predictions = self.sides[PREDICTIONS].as_batch(self.table.take(PREDICTIONS, lines))
        labels = self.sides[LABELS].as_batch(self.table.take(LABELS, lines))
        return [
            _weights(predictions[at], labels[at], source.name)
            if source.role == "sample_weight"
            else (labels if source.role == "y_true" else predictions)[at]
            for at, source in enumerate(self._blank.sources)
        ]

    def _count(self, lines: Array, joined: Aggregator) -> None:
        scores = zip(self.table.columns[PREDICTIONS], self.sides[PREDICTIONS].stored, strict=True)
        sizes = [column.float_sizes(lines) for column, source in scores if source.role == "y_pred"]
        if all(each.min() == each.max() for each in sizes):
            joined._accumulator.accept(self._rows(lines), len(lines))
            return
        # Scores of several precisions make several batches. A copy tries them first: all must count, or none.
        order_matters = self._blank.why_unmergeable or self._blank.promises_whole_queries
        order = np.arange(len(lines)) if order_matters else np.lexsort(sizes)
        batches = np.split(order, starts(*(each[order] for each in sizes))[1:])
        for target, rows in product((joined.copy(), joined), batches):
            try:
                target._accumulator.accept(self._rows(lines[rows]), len(rows))
            except InputError as error:
                error.row = None if error.row is None else int(rows[error.row])
                raise

    def _count_one(self, line: int) -> bool:
        """Like `_complete`, for a single message. It declines if the two sides disagree on the weight."""
        row: dict[str, Any] = {}
        for side, columns in zip(self.sides, self.table.columns, strict=True):
            for keyword, column in zip(side.keywords, columns, strict=True):
                value = column.take_one(line)
                if keyword is None or (value == value and row.setdefault(keyword, value) != value):
                    return False
        if not self._rules.counts_at_expiry:
            self._accumulator.update(ABSENT, ABSENT, None, row)
            self.table.counts["matched"] += 1
        return True

    def _expire(self, transaction: Transaction) -> None:
        """Drop the lines that are due, having counted them if there is a default label."""
        table = self.table
        transaction.later(table.drop, due := table.expiry.due())
        if not len(due):
            return
        predicted, labelled = table.has[due].T
        unlabelled = due[predicted & ~labelled]
        if self._rules.counts_at_expiry and predicted.any():
            table.put_labels(unlabelled, self._default, transaction)
            try:
                self._count(due[predicted], self.joined)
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

    def _expire_overtaken(self) -> None:
        """Single messages leave the ids that they push out of `keep_last` to be dropped here."""
        if self._rules.keep_last is not None:
            with self._transaction() as transaction:
                self._expire(transaction)

    def _hold_windows(self, at_most: int = LATEST, joined: Aggregator | None = None) -> None:
        """Keep open the windows of all predictions that may still be counted."""
        if self._rules.holds_windows:
            self.table.hold = min(self.table.oldest_to_come(), at_most, LATEST)
            cast(Closing, joined or self.joined)._hold(self.table.hold)

    def catch_up(self) -> None:
        """Do what single messages have put off, and free the counts of windows that were handed out."""
        self._expire_overtaken()
        self._hold_windows()
        if self._expired is not None and self._expired_since_pruning > self.table.SLACK:
            self._expired_since_pruning = 0
            if closes_windows(self._blank):
                with self.joined._reading() as result:
                    self._expired = without_old_windows(self._expired, result.opened())

    def advance(self, time: Any, joined_too: bool) -> None:
        if np.ndim(time):
            raise TypeError(f"advance() takes one time, not {time!r:.60}")
        with self._accumulator.lock:
            if self._rules.lifetime is not None:
                with self._transaction() as transaction:
                    self.table.advance(
                        checked := Time().read_after(as_array([time]), frozenset())[0], transaction
                    )
                    self._expire(transaction)
                self._hold_windows()
                # Rows get there only as they expire. A decay at the present would find them all long faded.
                if self._rules.counts_at_expiry and not self._rules.holds_windows:
                    (time,) = as_times(
                        np.array([max(self.table.expiry.horizon, EARLIEST)]), is_dated(checked)
                    )
            if joined_too:
                self.joined.advance(time)

    def missing_by_line(self, lines: Result) -> dict[str, Array]:
        """How many predictions wait for a label, or to be counted, and how many expired without one."""
        if not lines.keys:
            waiting, expired = len(self.table.waiting_predictions()), self.table.counts["expired_predictions"]
            return {"waiting": np.full(lines.size, waiting), "expired": np.full(lines.size, expired)}
        if self._expired is None:
            return {}
        counters = {"waiting": self._waiting(self._expired.fresh()), "expired": self._expired}
        return {name: rows_by_line(counter, lines) for name, counter in counters.items()}

    def _waiting(self, counter: Aggregator) -> Aggregator:
        if len(lines := self.table.waiting_predictions()):
            predictions = self.sides[PREDICTIONS].as_batch(self.table.take(PREDICTIONS, lines))
            count_predictions(counter, self._blank, predictions, len(lines))
        return counter

    def asked(self, question: Callable[[Aggregator], Aggregator]) -> Aggregator:
        """A copy that `question` makes of `joined`, in which windows with waiting predictions are partial."""
        with self._accumulator.lock:
            self.catch_up()
            answer = question(self.joined)
            if self._counter is not None:
                mark_partial(answer, self._waiting(self._counter.fresh()))
        return answer

    def absorb(self, other: Matcher) -> None:
        """Merge a copy that is ours to change. It counts the new matches, so `joined` changes only once."""
        with self._accumulator.lock:
            self._expire_overtaken()
            seen, categories = other._shapes.remembered, other._shapes.plan.categories
            shapes, _ = self._shapes.including(other._held(), self._held, seen, categories)
            with self._transaction() as transaction:
                self._adopt(shapes, transaction)
                other._adopt(shapes, transaction)
                for joined in self.joined, other.joined:
                    self._hold_windows(other.table.oldest_to_come(), joined)
                self._complete(self.table.merge(other.table, transaction), other.joined)
                self.joined.merge(other.joined)
            if self._expired is not None and other._expired is not None:
                self._expired.merge(other._expired)
            self._hold_windows()

    def copy(self) -> Matcher:
        with self._accumulator.lock:
            self._expire_overtaken()
            twin = Matcher(self.joined.copy(), self.sides, self._rules, self._default_label, self._counter)
            twin.table.restore(DumpReader(self.table.dump()))
            twin._shapes, twin._expired = self._shapes, self._expired and self._expired.copy()
        twin._hold_windows()
        return twin

    def dump(self) -> dict[str, Any]:
        with self._accumulator.lock:
            self.catch_up()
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
            for side, batch in (held := self._held()):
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

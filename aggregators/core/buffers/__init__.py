"""Where small input waits, so that states see it in blocks and a call costs the same for any metrics."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from operator import attrgetter, is_not, itemgetter
from typing import Any, NamedTuple

import numpy as np

from aggregators.core.buffers import batches
from aggregators.core.buffers.batches import BatchBuffer
from aggregators.core.buffers.rows import MAX_VALUES as MAX_VALUES
from aggregators.core.buffers.rows import (
    TINY_BATCH,
    RowBuffer,
    ScoreRowBuffer,
    TinyBatchBuffer,
    as_vectors,
    is_scalar,
)
from aggregators.core.plan import Plan
from aggregators.inputs.arrays import column_names
from aggregators.inputs.binding import ABSENT, flat_call
from aggregators.inputs.fast_check import FastCheck
from aggregators.states.base import UNLIMITED
from aggregators.states.rows import Rows
from aggregators.states.state_set import StateSet

Call = tuple[Any, Any, Any, dict[str, Any]]  # the arguments of `update`
# For `update(y_true, y_pred)` on two numbers: the type, low and high of each, and the list that takes them.
Pair = tuple[Any, Any, Any, Any, Any, Any, list[Any]]
_NO_PAIR: Pair = None, 0, 0, None, 0, 0, []
_MAX_FORMS = 32
_VALUES = attrgetter("values")


class _OpenCalls(NamedTuple):
    """The form of the calls that a row buffer is taking, and how to pick its values from them.

    For a lone dict, the commonest event, the form is its keys, and values are picked by name.
    """

    form: Any
    pick: Callable[[Any], Sequence[Any]]
    buffer: RowBuffer
    weighted: bool


@dataclass(slots=True)
class PairFeed:
    """While it is `live`, the only new rows are those appended to `values`: label, score, label, score."""

    values: list[Any]
    live: bool = True


class Buffers:
    """All of an accumulator's waiting rows, for one plan.

    Calls like the last small one go to a row buffer. Other small batches are checked in full, and go to
    the batch buffer. Rows wait only within the `room` that the states promise, so none is refused later.
    """

    def __init__(self, plan: Plan, states: StateSet | None) -> None:
        self._plan, self._states, self._batches = plan, states, BatchBuffer(plan)
        self._rooms: dict[bool, int] = {}  # for rows without weights, and with
        self._row_buffers: dict[tuple[Any, ...], RowBuffer] = {}
        self._places: dict[tuple[Any, ...], dict[int, int]] = {}  # of each source's value, by form of call
        self._open: _OpenCalls | None = None
        self._row_room: int | None = None  # how many rows that buffer may hold; None until worked out again
        self._feed: PairFeed | None = None
        self._pair_values: list[Any] | None = None
        self.pair = _NO_PAIR

    @property
    def are_empty(self) -> bool:
        return not (self._batches.batches or any(map(_VALUES, self._row_buffers.values())))

    @property
    def rows(self) -> int:
        return self._batches.rows + sum(buffer.rows for buffer in self._row_buffers.values())

    def offer_call(self, y_true: Any, y_pred: Any, sample_weight: Any, keywords: dict[str, Any]) -> bool:
        """Keep a call that is like the last one that `learn` saw, if it passes the fast checks."""
        if (current := self._open) is None:
            return False
        form, pick, buffer, weighted = current
        its_form: Any
        values: Any
        if type(y_true) is dict and y_pred is ABSENT and sample_weight is None and not keywords:
            its_form, values = y_true.keys(), y_true
        else:
            its_form, values = flat_call(y_true, y_pred, sample_weight, keywords)
        if its_form != form:
            return False
        if (room := self._row_room) is None:
            room = self._row_room = min(self._room(weighted) - self._batches.rows, buffer.max_rows)
        return buffer.offer(pick(values), room)

    def offer_batch(self, rows: Rows) -> bool:
        """Keep a checked batch if it is small, and no unchecked rows, which came first, are waiting."""
        if rows.size > batches.SMALL_BATCH or self._plan.is_blank:
            return False
        if self._row_buffers:
            if any(map(_VALUES, self._row_buffers.values())):
                return False
            self._interrupt_single_rows()
        if self._states is not None and self._states.takes_any_rows:
            return self._batches.offer(rows, UNLIMITED)
        weighted = any(rows.columns[column] is not None for column in self._plan.weight_columns)
        return self._batches.offer(rows, self._room(weighted))

    def _room(self, weighted: bool) -> int:
        if (room := self._rooms.get(weighted)) is None:
            room = self._rooms[weighted] = self._states.room(weighted) if self._states else 0
        return room

    def take(self) -> tuple[Rows | None, list[list[Any]]]:
        """Remove all rows: the checked ones, and then from each row buffer a column for each source."""
        checked = self._batches.take() if self._batches.batches else None
        if not self._row_buffers:
            return checked, []
        return checked, [
            each.take(len(self._plan.sources)) for each in self._row_buffers.values() if each.values
        ]

    def states_change(self, states: StateSet | None) -> None:
        """Forget what held only for the states as they were."""
        self._states, self._rooms = states, {}
        if self._open:
            self._interrupt_single_rows()

    def _interrupt_single_rows(self) -> None:
        """Other rows have come between the single ones, so their room and their feed no longer hold."""
        self._row_room = None
        if feed := self._feed:
            feed.live, self._feed = False, None

    def pair_feed(self) -> PairFeed | None:
        """For a reader that has just emptied the buffers, and wants to follow single rows itself."""
        if self._feed is None and self._pair_values is not None:
            self._feed = PairFeed(self._pair_values)
        return self._feed

    def learn(self, call: Call, size: int) -> None:
        """After a good call of `size` rows, let calls like it skip the full check."""
        if size > TINY_BATCH or self._plan.eager or (size > 1 and any(self._plan.widths)):
            return
        if type(call[0]) is not dict and column_names(call[0]) is not None:
            return
        form, values = flat_call(*call)
        if form not in self._places and len(self._places) < _MAX_FORMS:
            self._places[form] = self._plan.binder.places(*call)
        if not (places := self._places.get(form)):
            return
        sources = list(places)
        given = [values[place] for place in places.values()]
        row = as_vectors(given)
        if (buffer := self._buffer_for(sources, row)) is None:
            return
        buffer.learn(row)
        first, *others = places.values()
        taken_form: Any = form
        keys: list[Any] = [first, *others]
        if type(call[0]) is dict and call[1] is ABSENT and call[2] is None and not call[3]:
            names = [None] * 3 + list(call[0])  # by place among the values of `flat_call`
            taken_form, keys = frozenset(call[0]), [names[place] for place in keys]
        pick = itemgetter(*keys) if others else lambda values: (values[keys[0]],)
        converting = any(map(is_not, row, given))
        is_pair = (first, *others) == (0, 1) and type(buffer) is RowBuffer and self._room(False) == UNLIMITED
        self._interrupt_single_rows()
        self._pair_values = buffer.values if is_pair else None
        self.pair = _pair(buffer, row) if is_pair else _NO_PAIR
        weighted = any(self._plan.sources[source].role == "sample_weight" for source in sources)
        self._open = _OpenCalls(
            taken_form, (lambda call: as_vectors(pick(call))) if converting else pick, buffer, weighted
        )

    def _buffer_for(self, sources: list[int], row: Sequence[Any]) -> RowBuffer | None:
        plan = self._plan
        vectors = [value for value in row if not is_scalar(value)]
        if not all(
            type(each) is np.ndarray and each.ndim == 1 and each.dtype.kind in "biuf" for each in vectors
        ):
            return None
        widths = [plan.widths[source] for source in sources]
        is_one_row = widths == [0 if is_scalar(value) else len(value) for value in row]
        if not is_one_row and (any(widths) or len(vectors) < len(row)):
            return None
        key = (*sources, is_one_row, *(getattr(value, "dtype", None) for value in row))
        if key not in self._row_buffers and len(self._row_buffers) < _MAX_FORMS:
            fields = plan.reader.fields
            checks = [
                FastCheck([field.column_type for field in fields if field.source == each]) for each in sources
            ]
            if not vectors:
                self._row_buffers[key] = RowBuffer(sources, checks)
            else:
                self._row_buffers[key] = (ScoreRowBuffer if is_one_row else TinyBatchBuffer)(
                    sources, checks, row
                )
        return self._row_buffers.get(key)


def _pair(buffer: RowBuffer, row: Sequence[Any]) -> Pair:
    (true, predicted), (true_check, predicted_check) = map(type, row), buffer.checks
    labels, scores = true_check.interval_for(true), predicted_check.interval_for(predicted)
    return (true, *labels, predicted, *scores, buffer.values) if labels and scores else _NO_PAIR

"""Reading the messages of one side of a join: predictions without labels, or labels without predictions."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from aggregators._util.arrays import Array
from aggregators.compose.join.ids import combined_ids
from aggregators.core.plan import Plan
from aggregators.inputs import streams
from aggregators.inputs.binding import ABSENT, Binder, Source, flat_call
from aggregators.inputs.column_types import ColumnType, Seen, as_floats
from aggregators.inputs.fast_check import FastCheck
from aggregators.inputs.keys import Id, one_id
from aggregators.inputs.labels import discrete
from aggregators.inputs.reader import Arrays, Field, Reader
from aggregators.inputs.times import Time, one_time
from aggregators.states.column_store import Columns, storable

PREDICTIONS, LABELS = 0, 1
MAX_FORMS = 16  # of calls with single messages, for each side

_METHODS = {
    "y_pred": ("update_predictions()", "labels go to update_labels()"),
    "y_true": ("update_labels()", "predictions, keys and times go to update_predictions()"),
}
_OTHER_SIDE = Source("", None)  # no argument or column has this name


class Messages(NamedTuple):
    """Checked messages, with a value for each of a side's stored sources. All are arrays, or all scalars."""

    ids: Any
    columns: Sequence[Any]
    times: Any  # None, unless ids expire by time


class Side:
    """What one of the two update methods reads.

    `sources` are those of the plan, in its order and with the other side's blanked out, followed by any
    that only the join reads. So a batch of one side can be checked by the plan's own reader.
    """

    def __init__(self, blank: Plan, role: str, ids: Sequence[Source], time: Source | None = None) -> None:
        self.role, is_labels = role, role == "y_true"
        self.numbers = [
            number
            for number, source in enumerate(blank.sources)
            if source.role == "sample_weight" or (source.role == "y_true") == is_labels
        ]
        self.sources = [_OTHER_SIDE] * len(blank.sources)
        for number in self.numbers:
            source = self.sources[number] = replace(blank.sources[number])
            source.required |= source.role == role
            source.required_in_tables &= not is_labels
        self.stored = [self.sources[number] for number in self.numbers]
        self.keywords = [_keyword(blank, source) for source in self.stored]
        self.ids = list(map(self._number_of, ids))
        self.time = self._number_of(time) if time else None
        self.time_name = time.name if time else None
        self.binder = Binder(self.sources)
        names = {name for source in self.sources for name in (source.role, *source.names)}
        self._known_keywords = names - {"", None}
        # A binder takes the number of rows from the labels. Here the ids say it: one id is one row, even
        # beside a score for each class.
        # One label may stand for many ids, as a key does.
        as_role = "" if is_labels else "y_pred"
        aligned = [replace(each, role=as_role) if each.role == role else each for each in self.sources]
        aligned[self.ids[0]] = replace(aligned[self.ids[0]], role="y_true")
        self._aligner = Binder(aligned)
        self._own_reader = Reader(self.sources, [0] * len(self.sources))
        self._own_reader.memories = [Time()]
        self._own_reader.fields = [
            Field(column, number, Id(), None) for column, number in enumerate(self.ids)
        ]
        if self.time is not None:
            self._own_reader.fields.append(Field(len(self.ids), self.time, Time(), 0))
        self.omitter = Reader(self.sources, [])
        self.omitter.fields = self._own_reader.fields + blank.reader.fields

    def _number_of(self, own: Source) -> int:
        """The position of a source that the join reads, and perhaps the plan too."""
        for number, source in enumerate(self.sources):
            if (source.role, source.name) == (own.role, own.name):
                source.required, source.omits = True, own.omits
                return number
        self.sources.append(own)
        return len(self.sources) - 1

    def bind(self, first: Any, sample_weight: Any, keywords: dict[str, Any]) -> tuple[Arrays, int]:
        """An array or None for each source, from the arguments of a call; and their length."""
        method, hint = _METHODS[self.role]
        if streams.batches(first, list):
            raise TypeError(f"{method} takes no lazy table; send its batches in step with the other side's")
        for keyword in keywords:
            if keyword not in self._known_keywords:
                known = ", ".join(sorted(map(str, self._known_keywords)))
                raise TypeError(f"{method} takes no {keyword}, only {known}; {hint}")
        try:
            given = self.binder.bind(first, ABSENT, sample_weight, keywords)
        except TypeError as error:
            raise TypeError(str(error).replace("update()", method)) from None
        return self._aligner.arrays(given)

    def check(self, plan: Plan, seen: list[Seen], arrays: Arrays) -> tuple[Arrays, list[Seen]]:
        """Raise unless the plan takes a batch. Returns it with named columns in order, and what is seen."""
        reader = copy.copy(plan.reader)
        reader.needed = reader.needed.intersection(self.numbers)
        arrays, seen = reader.paired(arrays, seen)
        return arrays, reader.read(arrays, seen, [None] * len(plan.steps))

    def messages(self, plan: Plan, arrays: Arrays) -> Messages:
        """A batch that `check` has passed, in the form in which it is stored."""
        own: list[Any] = [None] * (len(self.ids) + 1)
        self._own_reader.read(list(arrays), [frozenset()], own)
        columns = [_stored_form(arrays[number], _column_types(plan, number)) for number in self.numbers]
        return Messages(combined_ids(own[:-1]), columns, own[-1])

    def as_batch(self, stored: Columns) -> Columns:
        """Stored columns in their places among the sources, with NaN for a weight that was not given."""
        by_number = dict(zip(self.numbers, stored, strict=True))
        return [by_number.get(number) for number in range(len(self.sources))]


def _keyword(plan: Plan, source: Source) -> Any:
    """The keyword for a source in `update`: its role, or its name if it shares that. None if neither."""
    if len(plan.binder.by_role[source.role]) == 1:
        return source.role
    return None if source.name in plan.binder.by_role else source.name


def _column_types(plan: Plan, source: int) -> list[ColumnType]:
    return [field.column_type for field in plan.reader.fields if field.source == source]


def _stored_form(values: Array | None, column_types: list[ColumnType]) -> Array | None:
    """A checked column in a form that can be compared and saved, and read again to the same effect."""
    if values is None or not column_types:
        return None
    if Time() in column_types:
        return Time().read_after(values, frozenset())[0]
    if column_types[0].holds_keys:
        return storable(column_types[0].read(values))
    if values.dtype.kind in "bi" or values.dtype.char in "efd":
        return storable(values)
    is_numeric = values.ndim > 1 or any(each.scalar_range() for each in column_types)
    return as_floats(values) if is_numeric else storable(discrete(values, ""))


class SingleMessageReader:
    """A short cut for one message of scalars, which must be like one that has passed the full check."""

    def __init__(self, side: Side, plan: Plan) -> None:
        self._side, self._forms = side, dict[tuple[Any, ...], dict[int, int]]()
        types = [_column_types(plan, number) for number in range(len(side.sources))]
        self._checks = {number: FastCheck(each) for number, each in enumerate(types) if each}
        self._times = {number for number, each in enumerate(types) if Time() in each} | {side.time}
        self._stored_ids = [number for number, each in enumerate(types) if each[:1] == [Id()]]
        self._stored = [number if types[number] else None for number in side.numbers]

    def learn(self, first: Any, sample_weight: Any, keywords: dict[str, Any]) -> None:
        call = first, ABSENT, sample_weight, keywords
        form, values = flat_call(*call)
        if not self._forms.get(form) and len(self._forms) < MAX_FORMS:
            self._forms[form] = self._side.binder.places(*call)
        for number, place in self._forms.get(form, {}).items():
            if number in self._checks and not np.ndim(values[place]):
                self._checks[number].learn(values[place])

    def read(self, first: Any, sample_weight: Any, keywords: dict[str, Any]) -> Messages | None:
        """The message, or None if it needs the full check."""
        form, values = flat_call(first, ABSENT, sample_weight, keywords)
        if not (places := self._forms.get(form)):
            return None
        given: dict[int | None, Any] = {}
        for number, place in places.items():
            value = values[place]
            if (check := self._checks.get(number)) and not check.passes(value):
                return None
            if number in self._times and (value := one_time(value)) is None:
                return None
            given[number] = value
        ids = tuple([one_id(given[number]) for number in self._side.ids])
        if None in ids:
            return None
        for number in self._stored_ids:
            if number in given:
                given[number] = one_id(given[number])
        columns = [given.get(number, ABSENT) for number in self._stored]
        return Messages(ids if len(ids) > 1 else ids[0], columns, given.get(self._side.time))

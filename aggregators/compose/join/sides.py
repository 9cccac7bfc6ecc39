"""Reading the messages of one side of a join: predictions without labels, or labels without predictions."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from aggregators._util.arrays import Array
from aggregators.compose.join.ids import combined_ids
from aggregators.core.plan import Plan
from aggregators.inputs import streams
from aggregators.inputs.arrays import column_names
from aggregators.inputs.binding import ABSENT, Binder, Source
from aggregators.inputs.column_types import ColumnType, Seen, as_floats
from aggregators.inputs.keys import Id
from aggregators.inputs.labels import discrete
from aggregators.inputs.reader import Arrays, Field, Reader
from aggregators.inputs.times import Time
from aggregators.states.column_store import Columns, storable

PREDICTIONS, LABELS = 0, 1


_METHODS = {
    "y_pred": ("update_predictions()", "labels go to update_labels()"),
    "y_true": ("update_labels()", "predictions, keys and times go to update_predictions()"),
}
_ID_LISTS = "relevant", "retrieved"
_OTHER_SIDE = Source("", None)  # no argument or column has this name


class Side:
    """What one of the two update methods reads.

    `sources` are those of the plan, in its order and with the other side's blanked out, followed by any
    that only the join reads. So a batch of one side can be checked by the plan's own reader.
    """

    def __init__(self, blank: Plan, role: str, ids: Sequence[Source], time: Source | None = None) -> None:
        self.role, is_labels = role, role == "y_true"
        self.numbers = [  # of the plan's sources that come with this side
            number
            for number, source in enumerate(blank.sources)
            if source.role == "sample_weight" or (source.role == "y_true") == is_labels
        ]
        self.sources = [_OTHER_SIDE] * len(blank.sources)
        for number in self.numbers:
            source = self.sources[number] = replace(blank.sources[number])
            source.id_lists = set()
            source.required |= source.role == role
            source.required_in_tables &= not is_labels
        self.stored = [self.sources[number] for number in self.numbers]  # the columns that the table keeps
        self.keywords = [_keyword(blank, source) for source in self.stored]
        self.ids = list(map(self._number_of, ids))
        self.time = self._number_of(time) if time else None
        self.time_name = time.name if time else None
        self.binder = Binder(self.sources)
        self._id_list_names = {*blank.binder.list_names, *(_ID_LISTS if blank.binder.list_names else ())}
        names = {name for source in self.sources for name in (source.role, *source.names)}
        self._known_keywords = names - {"", None}
        self._aligner = self._aligner_by_ids()
        self._own_reader = self._reader_of_ids_and_time()
        self.omitter = Reader(self.sources, [])  # finds the rows to skip for a missing value in any column
        self.omitter.fields = self._own_reader.fields + blank.reader.fields

    def _aligner_by_ids(self) -> Binder:
        """A binder takes the number of rows from `y_true`, so here the ids play that role.

        One id is then one row, even beside a score for each class, and one label may stand for many ids.
        """
        sources = [replace(each, role="") if each.role == "y_true" else each for each in self.sources]
        sources[self.ids[0]] = replace(sources[self.ids[0]], role="y_true")
        return Binder(sources)

    def _reader_of_ids_and_time(self) -> Reader:
        reader = Reader(self.sources, [0] * len(self.sources))
        reader.memories = [Time()]
        reader.fields = [Field(column, number, Id(), None) for column, number in enumerate(self.ids)]
        if self.time is not None:
            reader.fields.append(Field(len(self.ids), self.time, Time(), 0))
        return reader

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
        if streams.is_lazy(type(first)):
            raise TypeError(
                f"{method} takes no lazy table, since its ids would fill the join or expire before the "
                "other side's came; collect it, or send its batches in step with the other side's"
            )
        if self._gives_id_lists(first, keywords):
            raise TypeError(
                f"{method} takes no id lists, since relevant= and retrieved= can only be read together; "
                'send a row for each item, with on=["query", "item"], or pair the lists and call update()'
            )
        for keyword in keywords:
            if keyword not in self._known_keywords:
                known = ", ".join(sorted(map(str, self._known_keywords)))
                raise TypeError(f"{method} takes no {keyword}, only {known}; {hint}")
        try:
            given = self.binder.bind(first, ABSENT, sample_weight, keywords)
        except TypeError as error:
            raise TypeError(str(error).replace("update()", method)) from None
        return self._aligner.arrays(given)

    def _gives_id_lists(self, first: Any, keywords: dict[str, Any]) -> bool:
        """Whether a call has lists as keywords, or in a table that lacks this side's labels or scores."""
        if not (lists := self._id_list_names - self._known_keywords):
            return False
        columns = set(column_names(first) or ())
        own = {name for source in self.stored if source.role == self.role for name in source.names}
        return bool(lists & keywords.keys() or (lists & columns and not own & {*columns, *keywords}))

    def check(self, plan: Plan, seen: list[Seen], arrays: Arrays) -> tuple[Arrays, list[Seen]]:
        """Raise unless the plan takes a batch. Returns it with named columns in order, and what is seen."""
        reader = copy.copy(plan.reader)
        reader.needed = reader.needed.intersection(self.numbers)
        arrays, seen = reader.paired(arrays, seen)
        return arrays, reader.read(arrays, seen, [None] * len(plan.steps))

    def messages(self, plan: Plan, arrays: Arrays) -> tuple[Array, Columns, Array | None]:
        """Of a batch that `check` has passed: the ids, the columns to store, and any times for expiry."""
        own: list[Any] = [None] * (len(self.ids) + 1)
        self._own_reader.read(list(arrays), [frozenset()], own)
        columns = [_stored_form(arrays[number], column_types_of(plan, number)) for number in self.numbers]
        return combined_ids(own[:-1]), columns, own[-1]

    def as_batch(self, stored: Columns) -> Columns:
        """Stored columns in their places among the sources, with NaN for a weight that was not given."""
        by_number = dict(zip(self.numbers, stored, strict=True))
        return [by_number.get(number) for number in range(len(self.sources))]


def _keyword(plan: Plan, source: Source) -> Any:
    """The keyword for a source in `update`: its role, or its name if it shares that. None if neither."""
    if len(plan.binder.by_role[source.role]) == 1:
        return source.role
    return None if source.name in plan.binder.by_role else source.name


def column_types_of(plan: Plan, source: int) -> list[ColumnType]:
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

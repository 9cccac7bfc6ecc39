"""Checking a prediction without its label, or a label without its prediction."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from aggregators._util.arrays import Array
from aggregators.core.plan import Plan
from aggregators.inputs.arrays import as_array
from aggregators.inputs.binding import ABSENT, Binder, Source
from aggregators.inputs.column_types import ColumnType, Distribution, Number, Seen, Whole, as_floats
from aggregators.inputs.labels import Id, OneHot, discrete
from aggregators.inputs.reader import Arrays, Field, Reader
from aggregators.inputs.times import Time
from aggregators.states.column_store import Columns, storable

_METHODS = {
    "y_pred": ("update_predictions()", "labels go to update_labels()"),
    "y_true": ("update_labels()", "predictions, keys and times go to update_predictions()"),
}


class Fit(NamedTuple):
    """A plan that suits the messages so far, and the labels seen in them."""

    plan: Plan
    seen: list[Seen]


class Side:
    """The sources of a plan that one kind of message brings, followed by any that only the join reads.

    `extras` are the columns that the join itself reads: the id, and perhaps the time.
    """

    def __init__(self, blank: Plan, role: str, extras: Sequence[tuple[Source, ColumnType]]) -> None:
        self.role, labels = role, role == "y_true"
        self.numbers = [
            number
            for number, source in enumerate(blank.sources)
            if source.role == "sample_weight" or (source.role == "y_true") == labels
        ]
        self.sources = [replace(blank.sources[number]) for number in self.numbers]
        self.names = [source.name for source in self.sources]
        for source in self.sources:
            source.required |= source.role == role
            source.required_in_tables &= not labels
        self.extras = [self._place(source) for source, _ in extras]
        self._extras_reader = Reader(self.sources, [0] * len(self.sources))
        self._extras_reader.memories = [Time()]
        self._extras_reader.fields = [
            Field(column, self.extras[column], kind, 0 if isinstance(kind, Time) else None)
            for column, (_, kind) in enumerate(extras)
        ]
        self.binder = Binder(self.sources)
        self._keywords = {name for source in self.sources for name in (source.role, *source.names)}
        self.own_role = self.binder.by_role[role]
        self.omitter = Reader(self.sources, [])
        self.omitter.fields = self._extras_reader.fields + self._fields(blank)

    def _place(self, extra: Source) -> int:
        """The position of a source that the join reads, and the template perhaps too."""
        for at, source in enumerate(self.sources):
            if (source.role, source.name) == (extra.role, extra.name):
                source.required, source.omits = True, extra.omits
                return at
        self.sources.append(extra)
        return len(self.sources) - 1

    def kinds(self, plan: Plan) -> list[list[ColumnType]]:
        """The kinds as which the plan reads each source."""
        fields = self._fields(plan)
        return [[field.kind for field in fields if field.source == at] for at in range(len(self.sources))]

    def _fields(self, plan: Plan) -> list[Field]:
        ours = (field for field in plan.reader.fields if field.source in self.numbers)
        return [field._replace(source=self.numbers.index(field.source)) for field in ours]

    def arrays(self, first: Any, sample_weight: Any, keywords: dict[str, Any]) -> tuple[Columns, int]:
        """An array for each source, from the arguments of a call; and their length."""
        given = self._bind(first, sample_weight, keywords)
        if not as_array(given[self.extras[0]]).ndim:  # one id is one row, even beside a score for each class
            for at in self.own_role:
                values = as_array(given[at])
                given[at] = values[np.newaxis] if values.ndim == 1 else values
        return self.binder.arrays(given)

    def _bind(self, first: Any, sample_weight: Any, keywords: dict[str, Any]) -> list[Any]:
        method, hint = _METHODS[self.role]
        for keyword in keywords:
            if keyword not in self._keywords:
                known = ", ".join(sorted(map(str, self._keywords)))
                raise TypeError(f"{method} takes no {keyword}, only {known}; {hint}")
        try:
            return self.binder.bind(first, ABSENT, sample_weight, keywords)
        except TypeError as error:
            raise TypeError(str(error).replace("update()", method)) from None

    def read_extras(self, arrays: Arrays) -> list[Array]:
        """The checked columns that the join itself reads."""
        columns: Columns = [None] * len(self.extras)
        self._extras_reader.read(arrays, [frozenset()], columns)
        return [values for values in columns if values is not None]

    def check(self, fit: Fit, arrays: Arrays) -> Fit:
        """Raise unless the plan takes these columns."""
        plan = fit.plan
        reader = Reader(self.sources, [plan.widths[number] for number in self.numbers])
        reader.fields, reader.memories = self._fields(plan), plan.reader.memories
        reader.needed = {at for at, number in enumerate(self.numbers) if number in plan.reader.needed}
        return Fit(plan, reader.read(arrays, fit.seen, [None] * len(plan.steps)))

    def with_weights(self, held: Arrays) -> Arrays:
        """Columns from the ledger, with 1 for the weights that were not given."""
        weighing = self.binder.by_role["sample_weight"]
        return [
            np.where(values == values, values, 1) if values is not None and at in weighing else values
            for at, values in enumerate(held)
        ]

    def lacks_column(self, held: Arrays) -> bool:
        return any(values is None and self.sources[at].required for at, values in enumerate(held))

    def plain(self, plan: Plan, arrays: Arrays) -> Columns:
        """Checked columns in a form that can be compared and saved, and read again to the same effect."""
        return [
            None if values is None or not kinds else storable(_plain(values, kinds))
            for values, kinds in zip(arrays[: len(self.numbers)], self.kinds(plan), strict=False)
        ]


def _plain(values: Array, kinds: list[ColumnType]) -> Array:
    if any(isinstance(kind, Time) for kind in kinds):
        return Time().read_after(values, frozenset())[0]
    if all(isinstance(kind, Number | Distribution | Whole | OneHot) for kind in kinds):
        return values if values.dtype.kind == "b" else as_floats(values)
    return discrete(values, "", all(isinstance(kind, Id) for kind in kinds))

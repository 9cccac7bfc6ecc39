"""Checking a prediction without its label, or a label without its prediction."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from aggregators.common import Array, InputError
from aggregators.inputs.arrays import as_array
from aggregators.inputs.batch import ABSENT, MAX_WIDTH, Binder, Source
from aggregators.inputs.kinds import Distribution, Kind, Number, Seen, Whole, as_floats
from aggregators.inputs.labels import Id, OneHot, discrete
from aggregators.inputs.reader import Arrays, Field, Reader, width_of
from aggregators.inputs.times import Time
from aggregators.options import Configurable
from aggregators.plan import Plan
from aggregators.states.shelf import Columns, storable


class Fit(NamedTuple):
    """A plan that suits the messages so far, and the labels seen in them."""

    plan: Plan
    seen: list[Seen]


class Half:
    """The sources of a plan that one kind of message brings, followed by any that only the join reads."""

    def __init__(self, blank: Plan, role: str, extras: Sequence[tuple[str, Kind]], omit: bool) -> None:
        self.role, labels = role, role == "y_true"
        self.numbers = [
            number
            for number, source in enumerate(blank.sources)
            if source.role == "sample_weight" or (source.role == "y_true") == labels
        ]
        sources = [replace(blank.sources[number]) for number in self.numbers]
        self.names = [source.name for source in sources]
        for source in sources:
            source.required |= source.role == role
            source.required_in_tables &= not labels
        self._own = Reader(sources, [])
        self.extras: list[int] = []
        for name, kind in extras:
            if name not in [source.role for source in sources]:
                shared = (source.name for source in blank.sources if source.role == name)
                sources.append(Source(name, next(shared, name), required=True, omits=omit))
            at = [source.role for source in sources].index(name)
            sources[at].required, sources[at].omits = True, omit
            self._own.fields.append(Field(len(self.extras), at, kind, 0 if isinstance(kind, Time) else None))
            self.extras.append(at)
        self._own.widths, self._own.memories = [0] * len(sources), [Time()]
        self.sources, self._binder = sources, Binder(sources)
        self.own_role = self._binder.by_role[role]
        self.omitter = Reader(sources, [])
        self.omitter.fields = self._own.fields + self._fields(blank)

    def _fields(self, plan: Plan) -> list[Field]:
        ours = (field for field in plan.reader.fields if field.source in self.numbers)
        return [field._replace(source=self.numbers.index(field.source)) for field in ours]

    def arrays(self, first: Any, sample_weight: Any, keywords: dict[str, Any]) -> tuple[Columns, int]:
        """An array for each source, from the arguments of a call; and their length."""
        given = self._binder.bind(first, ABSENT, sample_weight, keywords)
        if not as_array(given[self.extras[0]]).ndim:  # one id is one row, even beside a score for each class
            for at in self.own_role:
                values = as_array(given[at])
                given[at] = values[np.newaxis] if values.ndim == 1 else values
        return self._binder.arrays(given)

    def read_extras(self, arrays: Arrays) -> list[Array]:
        """The checked columns that the join itself reads."""
        columns: Columns = [None] * len(self.extras)
        self._own.read(arrays, [frozenset()], columns)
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
        weighing = self._binder.by_role["sample_weight"]
        return [
            np.where(values == values, values, 1) if values is not None and at in weighing else values
            for at, values in enumerate(held)
        ]

    def lacks_column(self, held: Arrays) -> bool:
        return any(
            values is None and source.required for values, source in zip(held, self.sources, strict=False)
        )

    def plain(self, plan: Plan, arrays: Arrays) -> Columns:
        """Checked columns in a form that can be compared and saved, and read again to the same effect."""
        kinds: list[list[Kind]] = [[] for _ in self.numbers]
        for field in self._fields(plan):
            kinds[field.source].append(field.kind)
        return [
            None if values is None or not rules else storable(_plain(values, rules))
            for values, rules in zip(arrays, kinds, strict=False)
        ]


def _plain(values: Array, kinds: list[Kind]) -> Array:
    if any(isinstance(kind, Time) for kind in kinds):
        return Time().read_after(values, frozenset())[0]
    if all(isinstance(kind, Number | Distribution | Whole | OneHot) for kind in kinds):
        return values if values.dtype.kind == "b" else as_floats(values)
    return discrete(values, "", all(isinstance(kind, Id) for kind in kinds))


Held = Sequence[Sequence[Arrays]]  # for each half, batches that were accepted before; they may be empty


def check_held(fit: Fit, halves: Sequence[Half], held: Held) -> Fit:
    """Raise unless the plan takes the messages that are waiting."""
    for half, batches in zip(halves, held, strict=True):
        for batch in batches:
            try:
                if any(values is not None and len(values) for values in batch):
                    fit = half.check(fit, half.with_weights(batch))
            except InputError as error:
                problem = f"does not suit a message that is already waiting: {error.problem}"
                raise InputError(problem, column=error.column) from None
    return fit


def find_fit(blank: Plan, halves: Sequence[Half], held: Held, new: tuple[int, Arrays] | None = None) -> Fit:
    """A plan for the messages that are waiting, and for a `new` batch of one half.

    What a column may hold depends on the shapes of both halves. While one has not come, the other is
    accepted if it suits any shape that the missing one might have.
    """
    batches = [[*earlier, *(new[1:] if new and new[0] == side else ())] for side, earlier in enumerate(held)]
    widths = [0] * len(blank.sources)
    for half, shown in zip(halves, batches, strict=True):
        for number, values in zip(half.numbers, shown[0] if shown else (), strict=False):
            if blank.sources[number].role == half.role:
                widths[number] = width_of(values)
    missing = [half.role for half, shown in zip(halves, batches, strict=True) if not shown]
    guesses = [0, *widths, *_named_widths(blank.template)] if missing else [0]
    if "y_pred" in missing:
        labels = [batch[at] for batch in batches[1] for at in halves[1].own_role]
        guesses += [_room_for(each) for each in labels if each is not None]
    refusals = []
    for guess in dict.fromkeys(guesses):
        try:
            plan = blank.for_widths(
                [guess if source.role in missing else widths[n] for n, source in enumerate(blank.sources)]
            )
            fit = check_held(Fit(plan, [frozenset()] * len(plan.reader.memories)), halves, held)
            return halves[new[0]].check(fit, new[1]) if new else fit
        except InputError as refusal:
            refusals.append(refusal)
    # The guess that got furthest is the likeliest to be what was meant.
    raise max(refusals, key=lambda refusal: -1 if refusal.row is None else refusal.row)


def _named_widths(options: Any) -> Iterator[int]:
    """The widths that an aggregator's options imply, however nested: of `classes`, and of any matrix."""
    for name, value in (options.options() if isinstance(options, Configurable) else options).items():
        if isinstance(value, Configurable | Mapping):
            yield from _named_widths(value)
        elif isinstance(value, tuple) and name == "classes":
            yield len(value)
        elif isinstance(value, tuple) and value and isinstance(value[0], tuple):
            yield len(value[0])


def _room_for(labels: Array) -> int:
    """A number of classes 0, 1, ... that holds these labels, if any does."""
    try:
        highest = np.nanmax(as_floats(labels), initial=1)
    except InputError:
        return 2
    return 1 << int(min(highest, MAX_WIDTH - 1)).bit_length()

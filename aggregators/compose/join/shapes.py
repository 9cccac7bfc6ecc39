"""Choosing the plan by which a join's messages are checked.

What a column may hold depends on the shapes of both sides: the label 2 suits three scores a row, but not
one. So until both sides have come, the messages of one pass if they suit some likely shape of the other.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from aggregators._util.arrays import Array
from aggregators._util.errors import InputError
from aggregators._util.options import Configurable
from aggregators.compose.join.sides import Side
from aggregators.core.plan import Plan
from aggregators.inputs.batch import own_order
from aggregators.inputs.binding import MAX_WIDTH
from aggregators.inputs.column_types import Seen, as_floats
from aggregators.inputs.reader import Arrays, width_of

Batches = Sequence[tuple[Side, Arrays]]
Remembered = Sequence[tuple[Any, Seen]]  # what column types have seen, by the plan's `memory_names`


class Shapes(NamedTuple):
    """A plan that suits all messages so far, and what its column types have seen in them."""

    blank: Plan  # the plan before any batch
    plan: Plan
    seen: list[Seen]  # such as the class labels so far
    known: frozenset[str] = frozenset()  # of "y_true" and "y_pred", those whose widths are not a guess

    @classmethod
    def unknown(cls, blank: Plan) -> Shapes:
        return cls(blank, blank, [frozenset()] * len(blank.reader.memories))

    @property
    def are_known(self) -> bool:
        return len(self.known) == 2

    @property
    def remembered(self) -> Remembered:
        return list(zip(self.plan.memory_names, self.seen, strict=True))

    def including(
        self,
        new: Batches,
        held: Callable[[], Batches],
        remembered: Remembered = (),
        categories: tuple[Any, ...] = (),
    ) -> tuple[Shapes, list[Arrays]]:
        """The shapes once `new` batches have come, and those batches as `Side.check` returns them.

        The messages that are already `held` are looked at only if the plan has to change. What was
        `remembered` of the new ones, and their ordered `categories`, come from a merge or a saved state.
        """
        known, refusals = self.known | {side.role for side, _ in new}, []
        orders = filter(None, [self.plan.categories, categories, *(own_order(arrays) for _, arrays in new)])
        order = next(orders, ())
        for widths in self._widths_to_try(new, known):
            try:
                plan = self.plan if widths is None else self.blank.for_widths(widths, order)
                if categories and categories != plan.categories:
                    raise InputError(
                        "the labels are ordered categories on one side, and not alike on the other"
                    )
                seen = _seen_by(plan, [*self.remembered, *remembered]) if widths or remembered else self.seen
                checked, seen = _check(plan, seen, new)
                if widths:
                    seen = _check_held(plan, seen, held())
                return Shapes(self.blank, plan, seen, known), checked
            except InputError as refusal:
                refusals.append(refusal)
        # The guess that got furthest is the likeliest to be what was meant.
        raise max(refusals, key=lambda refusal: -1 if refusal.row is None else refusal.row)

    def _widths_to_try(self, new: Batches, known: frozenset[str]) -> Iterator[list[int] | None]:
        """The widths of all sources under each guess at the missing side. None is the present plan."""
        if known == self.known:
            yield None
            if self.are_known or not known:
                return
        sources, widths = self.blank.sources, list(self.plan.widths)
        for side, arrays in reversed(new):
            for number in side.binder.by_role[side.role] if side.role not in self.known else ():
                widths[number] = width_of(arrays[number])
        missing, guesses = {"y_true", "y_pred"} - known, [0]
        if missing:
            guesses += [*widths, *_widths_in_options(self.blank.template)]
        if "y_pred" in missing:
            labels = [arrays[number] for side, arrays in new for number in side.binder.by_role["y_true"]]
            guesses += [*(_classes_for(each) for each in labels if each is not None), 2]
        for guess in dict.fromkeys(guesses):
            yield [guess if source.role in missing else widths[at] for at, source in enumerate(sources)]


def _seen_by(plan: Plan, remembered: Remembered) -> list[Seen]:
    seen = [frozenset().union(*(each for of, each in remembered if of == name)) for name in plan.memory_names]
    for column_type, each in zip(plan.reader.memories, seen, strict=True):
        if problem := column_type.conflict(each):
            raise InputError(problem)
    return seen


def _check(plan: Plan, seen: list[Seen], batches: Batches) -> tuple[list[Arrays], list[Seen]]:
    checked = []
    for side, arrays in batches:
        if any(values is not None and len(values) for values in arrays):
            arrays, seen = side.check(plan, seen, arrays)
        checked.append(arrays)
    return checked, seen


def _check_held(plan: Plan, seen: list[Seen], held: Batches) -> list[Seen]:
    try:
        return _check(plan, seen, held)[1]
    except InputError as error:
        problem = f"does not suit a message that is already waiting: {error.problem}"
        raise InputError(problem, column=error.column) from None


def _widths_in_options(options: Any) -> Iterator[int]:
    """The widths that an aggregator's options imply, however nested: of `classes`, and of any matrix."""
    for name, value in (options.options() if isinstance(options, Configurable) else options).items():
        if isinstance(value, Configurable | Mapping):
            yield from _widths_in_options(value)
        elif isinstance(value, tuple) and name == "classes":
            yield len(value)
        elif isinstance(value, tuple) and value and isinstance(value[0], tuple):
            yield len(value[0])


def _classes_for(labels: Array) -> int:
    """A number of classes 0, 1, ... that holds these labels. A power of two, so that it seldom changes."""
    try:
        highest = np.nanmax(as_floats(labels), initial=1)
    except InputError:
        return 2
    return 1 << int(min(highest, MAX_WIDTH - 1)).bit_length()

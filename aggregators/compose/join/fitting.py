"""Finding a plan for a join's messages, before both halves have shown their shapes."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from aggregators._util.arrays import Array
from aggregators._util.errors import InputError
from aggregators._util.options import Configurable
from aggregators.compose.join.sides import Fit, Side
from aggregators.core.plan import Plan
from aggregators.inputs.binding import MAX_WIDTH
from aggregators.inputs.column_types import as_floats
from aggregators.inputs.reader import Arrays, width_of

Held = Sequence[Sequence[Arrays]]  # for each half, batches that were accepted before; they may be empty


def check_held(fit: Fit, halves: Sequence[Side], held: Held) -> Fit:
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


def find_fit(blank: Plan, halves: Sequence[Side], held: Held, new: tuple[int, Arrays] | None = None) -> Fit:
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
        guesses += [*(_room_for(each) for each in labels if each is not None), 2]
    refusals = []
    for guess in dict.fromkeys(guesses):
        guessed = [guess if source.role in missing else widths[n] for n, source in enumerate(blank.sources)]
        try:
            plan = blank.for_widths(guessed)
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

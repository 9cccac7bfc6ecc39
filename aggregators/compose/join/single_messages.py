"""Reading one message of scalars without NumPy, which would take some hundred times as long."""

from __future__ import annotations

from typing import Any

import numpy as np

from aggregators.compose.join.sides import Side, column_types_of
from aggregators.core.plan import Plan
from aggregators.inputs.binding import ABSENT, flat_call
from aggregators.inputs.fast_check import FastCheck
from aggregators.inputs.keys import Id, one_id
from aggregators.inputs.times import Time, one_time

MAX_FORMS = 16  # ways of passing the arguments that are remembered


class SingleMessageReader:
    """Reads calls of the same form as one that has passed the full check, with values of the same types."""

    def __init__(self, side: Side, plan: Plan) -> None:
        self._side = side
        self._types = [column_types_of(plan, number) for number in range(len(side.sources))]
        self._checks = {number: FastCheck(each) for number, each in enumerate(self._types) if each}
        self._forms: dict[tuple[Any, ...], tuple[Any, ...]] = {}

    def learn(self, first: Any, sample_weight: Any, keywords: dict[str, Any]) -> None:
        """Take note of a call that has passed the full check."""
        call = first, ABSENT, sample_weight, keywords
        (form, values), places = flat_call(*call), self._side.binder.places(*call)
        if places and len(self._forms) < MAX_FORMS:
            self._forms[form] = self._steps(places)
        for number, place in places.items():
            if number in self._checks and not np.ndim(values[place]):
                self._checks[number].learn(values[place])

    def _steps(self, places: dict[int, int]) -> tuple[Any, ...]:
        """What `read` does with the value at each place of a call, given the place of each source."""
        side, checks, conversions = self._side, [], list[Any]()
        for number, place in places.items():
            if number in self._checks:
                checks.append((place, self._checks[number].tests))
            if number == side.time or Time() in self._types[number]:
                conversions.append((place, one_time))
            elif self._types[number][:1] == [Id()]:
                conversions.append((place, one_id))
        absent = 1  # the place of `update`'s second argument, which a join never gets
        stored = [places.get(number, absent) if self._types[number] else absent for number in side.numbers]
        time = None if side.time is None else places[side.time]
        return checks, [places[number] for number in side.ids], conversions, stored, time

    def read(
        self, first: Any, sample_weight: Any, keywords: dict[str, Any]
    ) -> tuple[Any, list[Any], Any] | None:
        """The id, the values to store, and any time for expiry. None if the call needs the full check."""
        form, given = flat_call(first, ABSENT, sample_weight, keywords)
        if not (steps := self._forms.get(form)):
            return None
        checks, id_places, conversions, stored, time = steps
        for place, tests in checks:
            if not ((passes := tests.get(type(given[place]))) and passes(given[place])):
                return None
        ids = [one_id(given[place]) for place in id_places]
        if None in ids:
            return None
        values = list(given)
        for place, convert in conversions:
            values[place] = convert(given[place])
            if values[place] is None:
                return None
        return (
            ids[0] if len(ids) == 1 else tuple(ids),
            [values[place] for place in stored],
            None if time is None else values[time],
        )

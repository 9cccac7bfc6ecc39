"""A short cut into a join for one message of scalars, which spares it the overhead of arrays."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from aggregators.compose.join.sides import Side
from aggregators.compose.join.table import JoinTable
from aggregators.core.accumulator import Accumulator
from aggregators.core.plan import Plan
from aggregators.inputs.binding import ABSENT, flat_call
from aggregators.inputs.fast_check import FastCheck
from aggregators.inputs.times import Time, one_time
from aggregators.states.column_store import Row

MAX_FORMS = 16  # of calls, for each half


class _Entrance:
    """Reads the messages of one half that are like those which passed the full check."""

    def __init__(self, half: Side, plan: Plan) -> None:
        self._half, self._kinds = half, half.kinds(plan)
        # `one_time` checks times, since a gate cannot tell good text from bad.
        self._times = {at for at, kinds in enumerate(self._kinds) if Time() in kinds} | {*half.extras[1:]}
        self._gates = [FastCheck([kind for kind in kinds if kind != Time()]) for kinds in self._kinds]
        self._forms: dict[tuple[Any, ...], dict[int, int]] = {}  # where each source is among a call's values

    def learn(self, *call: Any) -> None:
        form, values = flat_call(*call)
        if not self._forms.get(form) and len(self._forms) < MAX_FORMS:
            self._forms[form] = self._half.binder.places(*call)
        for source, place in self._forms.get(form, {}).items():
            if isinstance(values[place], str) or not hasattr(values[place], "__len__"):
                self._gates[source].learn(values[place])

    def read(self, *call: Any) -> tuple[Any, Row, Any] | None:
        """The id, the half's columns and the time; None if the full check is needed."""
        form, values = flat_call(*call)
        if not (places := self._forms.get(form)):
            return None
        given, time, extras = [ABSENT] * len(self._gates), None, self._half.extras
        for source, place in places.items():
            value = values[place]
            if not self._gates[source].passes(value):
                return None
            if source in self._times and (value := one_time(value)) is None:
                return None
            if source in extras[1:]:
                time = value
            given[source] = value.item() if isinstance(value, np.generic) else value
        if type(name := given[extras[0]]) not in (int, str):
            return None
        row = [given[at] if self._kinds[at] else ABSENT for at in range(len(self._half.numbers))]
        return name, row, time


class SingleMessages:
    """Takes a message only if it is sure to be good, and leaves every other to the join's full path.

    A row that it completes goes through the usual `update`, so the template refuses in the same call.
    """

    def __init__(
        self, halves: Sequence[Side], plan: Plan, ledger: JoinTable, accumulator: Accumulator
    ) -> None:
        self._ledger, self._accumulator = ledger, accumulator
        self._entrances = [_Entrance(half, plan) for half in halves]
        by_role = plan.binder.by_role  # `update` takes a source by its role, or by name if it shares that
        keywords = [each.role if len(by_role[each.role]) == 1 else each.name for each in plan.sources]
        shared_roles = {role for role, sources in by_role.items() if len(sources) > 1}
        distinct = len(set(keywords) - shared_roles) == len(keywords)
        self._usable = distinct and not any(plan.widths)
        self._keywords = [[keywords[number] for number in half.numbers] for half in halves]

    def learn(self, side: int, first: Any, sample_weight: Any, keywords: dict[str, Any]) -> None:
        """Take note of a call of one row that passed the full check."""
        if self._usable:
            self._entrances[side].learn(first, ABSENT, sample_weight, keywords)

    def offer(self, side: int, first: Any, sample_weight: Any, keywords: dict[str, Any]) -> bool:
        """Whether the message was taken."""
        message = self._entrances[side].read(first, ABSENT, sample_weight, keywords)
        return message is not None and self._ledger.receive_one(side, *message, self._count)

    def _count(self, *halves: Row) -> bool:
        """Count a matched row, unless its halves disagree on the weight. NaN is a value not given."""
        row: dict[str, Any] = {}
        for keywords, values in zip(self._keywords, halves, strict=True):
            for keyword, value in zip(keywords, values, strict=True):
                if value == value and row.setdefault(keyword, value) != value:
                    return False
        self._accumulator.update(ABSENT, ABSENT, None, row)
        return True

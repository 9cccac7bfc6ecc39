"""What all wrappers share: a template, and a bank of its states that is read slice by slice."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from aggregators.base import Aggregator
from aggregators.common import Array
from aggregators.plan import Scope
from aggregators.results import Ask, Table
from aggregators.states.base import Bank, State
from aggregators.states.grouping import totals


def template(aggregator: Any) -> Aggregator:
    """An empty copy of an aggregator that is to be nested in another."""
    if not isinstance(aggregator, Aggregator):
        raise TypeError(f"expected a metric or report, such as AUC(), not {aggregator!r}")
    return aggregator.fresh()


class Slices(NamedTuple):
    """The slots of `bank` to show, in order; the outer slot of each, ascending; and their key columns."""

    bank: Bank
    slots: Array
    outer: Array
    keys: list[tuple[str, list[Any]]]

    @classmethod
    def unkeyed(cls, bank: Bank) -> Slices:
        """For a wrapper whose result has the shape of its template's."""
        return cls(bank, np.arange(bank.slots), np.arange(bank.slots), [])


class Wrapper(Aggregator):
    """An aggregator with one state, which holds the states of the template `agg`."""

    agg: Aggregator

    def _check_options(self) -> None:
        self.agg = template(self.agg)
        # A wrapper that belongs further in sets this to the same nesting turned inside out, which stands in.
        self._turned: Aggregator | None = None

    def _wrap(self, on: Scope) -> tuple[State, Any]:
        """The state, and the template's wiring from `on.inside`."""
        raise NotImplementedError

    def _slices(self, state: Any) -> Slices:
        raise NotImplementedError

    def _omits(self) -> bool:
        return super()._omits() or self.agg._omits()

    def _declare(self, on: Scope) -> Any:
        if self._turned:
            return on.declare(self._turned)
        state, inner = self._wrap(on)
        return on.keep(state), inner

    def _evaluate(self, wiring: Any, bank: Bank, ask: Ask) -> list[Any]:
        if self._turned:
            return self._turned._evaluate(wiring, bank, ask)
        slices = self._slices(bank.states[wiring[0]])
        answers = self.agg._evaluate(wiring[1], slices.bank, ask)
        if not slices.keys:
            return answers
        columns = [column for _, column in slices.keys]
        keys = columns[0] if len(columns) == 1 else list(zip(*columns, strict=True))
        values = np.fromiter(answers, object, len(answers))[slices.slots].tolist()
        ends = totals(slices.outer, None, bank.slots).cumsum().astype(int).tolist()
        return [
            dict(zip(keys[a:b], values[a:b], strict=True)) for a, b in zip([0, *ends], ends, strict=False)
        ]

    def _tabulate(self, wiring: Any, bank: Bank, ask: Ask) -> Table:
        if self._turned:
            return self._turned._tabulate(wiring, bank, ask)
        slices = self._slices(bank.states[wiring[0]])
        # Without slots, an empty one stands in, so that the table still has all its columns.
        shown = slices.bank if slices.bank.slots else Bank(slices.bank.states, 1)
        inner = self.agg._tabulate(wiring[1], shown, ask)
        model = inner.values[0] if inner.values else inner.model
        place = np.full(shown.slots, -1)
        place[slices.slots] = np.arange(len(slices.slots))
        places = place[inner.slots]
        lines = places.argsort(kind="stable")[np.count_nonzero(places < 0) :]
        ours, theirs = places[lines].tolist(), lines.tolist()
        keys = [(name, [column[at] for at in ours]) for name, column in slices.keys]
        keys += [(name, [column[at] for at in theirs]) for name, column in inner.keys]
        return Table(slices.outer[ours].tolist(), keys, [inner.values[at] for at in theirs], model)

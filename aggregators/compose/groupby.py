"""A metric for each value of some key columns."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import KW_ONLY
from typing import Any

import numpy as np

from aggregators.base import Aggregator
from aggregators.compose.closing import Closing, late_by_slot
from aggregators.compose.wrapper import Slices
from aggregators.inputs.labels import Key
from aggregators.options import require_choice, require_count
from aggregators.plan import Scope
from aggregators.states.base import Moves, State
from aggregators.states.keyed import Keyed

__all__ = ["GroupBy"]


class GroupBy(Closing):
    """`agg` for each key in the column `by`, or each tuple of keys in several. A missing key is None.

    An update that would make more than `max_groups` groups is refused.

    >>> by_shop = ag.GroupBy(ag.MAE(), by="shop")
    >>> by_shop.update([1, 2, 3], [1, 4, 4], shop=["a", "a", "b"])
    >>> by_shop.compute(), by_shop.counts()
    ({'a': 1.0, 'b': 1.0}, {'a': 2, 'b': 1})
    """

    by: str | Sequence[str]
    _: KW_ONLY
    max_groups: int = 1_000_000

    def _check_options(self) -> None:
        super()._check_options()
        require_count("max_groups", self.max_groups, high=2**31 - 1)
        names = self.by if isinstance(self.by, tuple) else (self.by,)
        if not names or not all(isinstance(name, str) for name in names):
            raise TypeError(f"by must be a column's name, or a list of names, not {self.by!r}")
        if len(set(names)) < len(names):
            raise ValueError(f"by names a column twice: {self.by!r}")
        self.by = names if len(names) > 1 else names[0]

    @property
    def _names(self) -> Sequence[str]:
        return [self.by] if isinstance(self.by, str) else self.by

    def _wrap(self, on: Scope) -> tuple[State, Any]:
        layout, wiring = on.inside(self.agg)
        return Keyed(tuple(on.read(name, Key()) for name in self._names), layout, self.max_groups), wiring

    def _slices(self, state: Keyed) -> Slices:
        order, (outer, keys) = state.index.order(), state.index.decode()
        columns = [(name, key[order].tolist()) for name, key in zip(self._names, keys, strict=True)]
        return Slices(state.inner, order, outer[order], columns)

    def counts(self) -> dict[Any, int]:
        """The number of rows in each group."""
        with self._tally.lock:
            bank, order, _, keys = self._slices(self._tally.flush().states[0])
            names = keys[0][1] if len(keys) == 1 else zip(*(column for _, column in keys), strict=True)
            late = late_by_slot(bank) if self._never_closing() else 0
            return dict(zip(names, (bank.counts - late)[order].tolist(), strict=True))

    def rollup(self, by: str | Sequence[str] = ()) -> Aggregator:
        """A new aggregator with the same rows, grouped by fewer keys; by default, `agg` over all groups."""
        if problem := self._tally.blank.why_unmergeable:
            raise ValueError(f"cannot roll up: {problem}")
        kept = [by] if isinstance(by, str) else list(by)
        for name in kept:
            require_choice("each key of a roll-up", name, self._names)
        result = self._grouped_by(kept)
        with self._tally.lock:
            state: Keyed = self._tally.flush().states[0]
            result._tally.follow(self._tally)
            moves = Moves(np.arange(state.inner.slots), np.zeros(state.inner.slots, np.intp))
            with result._tally.changing() as (bank, transaction):
                if kept:
                    keys = dict(zip(self._names, state.index.decode()[1], strict=True))
                    bank.counts[0] = self._tally.rows
                    bank.states[0].take(state.inner, moves, [keys[name] for name in kept], transaction)
                else:
                    bank.merge(state.inner, moves, 1, transaction)
        return result

    def _grouped_by(self, kept: list[str]) -> Aggregator:
        """An empty aggregator that reads its columns as this one does, but only these keys."""
        dropped = set(self._names) - set(kept) - set(self.agg._tally.blank.binder.by_role)
        columns = {role: name for role, name in (self.columns or {}).items() if role not in dropped}
        options = self.options() | {"by": kept} if kept else self.agg.options()
        columns |= {} if kept else self.agg.columns or {}
        options |= {"columns": columns or None, "nan_policy": "omit" if self._omits() else "raise"}
        return type(self if kept else self.agg)(**options)

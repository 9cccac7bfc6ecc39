"""A metric for each value of some key columns."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import KW_ONLY
from typing import Any

import numpy as np

from aggregators._util.options import require_choice, require_count
from aggregators.compose.time.closing import Closing, late_by_slot
from aggregators.core.aggregator import Aggregator
from aggregators.core.nodes import Key, Node, Slices
from aggregators.core.plan import Scope
from aggregators.inputs.labels import Key as GroupKey
from aggregators.states.base import Moves, State
from aggregators.states.keys.keyed import Keyed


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

    _adds_keys = True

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

    def _wrap(self, on: Scope) -> tuple[State, Node]:
        layout, node = on.inside(self.agg)
        return Keyed(tuple(on.read(name, GroupKey()) for name in self._names), layout, self.max_groups), node

    def _slices(self, state: Keyed) -> Slices:
        order, (outer, keys) = state.index.order(), state.index.decode()
        columns = [Key(name, key[order].tolist()) for name, key in zip(self._names, keys, strict=True)]
        return Slices(state.inner, order, outer[order], columns)

    def counts(self) -> dict[Any, int]:
        """The number of rows in each group."""
        with self._reading() as result:
            slices = self._slices(result.states.states[0])
            columns = [key.values for key in slices.keys]
            names = columns[0] if len(columns) == 1 else zip(*columns, strict=True)
            late = late_by_slot(slices.states) if self._never_closing() else 0
            return dict(zip(names, (slices.states.counts - late)[slices.slots].tolist(), strict=True))

    def rollup(self, by: str | Sequence[str] = ()) -> Aggregator:
        """A new aggregator with the same rows, grouped by fewer keys; by default, `agg` over all groups."""
        if problem := self._plan.why_unmergeable:
            raise ValueError(f"cannot roll up: {problem}")
        kept = [by] if isinstance(by, str) else list(by)
        for name in kept:
            require_choice("each key of a roll-up", name, self._names)
        result = self._grouped_by(kept)
        with self._accumulator.lock:
            state: Keyed = self._accumulator.flush().states[0]
            result._accumulator.follow(self._accumulator)
            moves = Moves(np.arange(state.inner.slots), np.zeros(state.inner.slots, np.intp))
            with result._accumulator.changing() as (state_set, transaction):
                if kept:
                    keys = dict(zip(self._names, state.index.decode()[1], strict=True))
                    state_set.counts[0] = self._accumulator.rows
                    state_set.states[0].take(state.inner, moves, [keys[name] for name in kept], transaction)
                else:
                    state_set.merge(state.inner, moves, 1, transaction)
        return result

    def _grouped_by(self, kept: list[str]) -> Aggregator:
        """An empty aggregator that reads its columns as this one does, but only these keys."""
        dropped = set(self._names) - set(kept) - set(self.agg._plan.binder.by_role)
        columns = {role: name for role, name in (self.columns or {}).items() if role not in dropped}
        options = self.options() | {"by": kept} if kept else self.agg.options()
        columns |= {} if kept else self.agg.columns or {}
        options |= {"columns": columns or None, "nan_policy": "omit" if self._omits() else "raise"}
        return type(self if kept else self.agg)(**options)

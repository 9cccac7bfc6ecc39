"""A metric for each value of some key columns."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY
from typing import Any

import numpy as np

from aggregators._util.arrays import Array
from aggregators._util.grouping import totals
from aggregators._util.options import require_choice, require_count
from aggregators.compose.history.selection import Cells, Selection, selected
from aggregators.compose.time.closing import Closing
from aggregators.core.aggregator import Aggregator, Value
from aggregators.core.nodes import Key, Node, Slices
from aggregators.core.plan import Scope
from aggregators.inputs.keys import Key as GroupKey
from aggregators.inputs.keys import one_id, spelling
from aggregators.states.base import State, Transaction
from aggregators.states.keys.keyed import Keyed


class GroupBy(Closing[dict[Any, Value]]):
    """A value for each group of rows that share a key. A missing key is the group None.

    Args:
        agg: The metric, report or wrapper to compute for each group.
        by: The name of the key column, or a list of names, whose keys are then tuples.
        max_groups: An update or merge that would make more groups than this is refused.

    >>> by_shop = ag.GroupBy(ag.MAE(), by="shop")
    >>> by_shop.update([1, 2, 3], [1, 4, 4], shop=["a", "a", "b"])
    >>> by_shop.compute(), by_shop.counts()
    ({'a': 1.0, 'b': 1.0}, {'a': 2, 'b': 1})
    """

    agg: Aggregator[Value]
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

    def _meaning(self) -> dict[str, Any]:
        return super()._meaning() | {"max_groups": None}  # the limit of the side that is merged into applies

    @property
    def _names(self) -> Sequence[str]:
        return [self.by] if isinstance(self.by, str) else self.by

    def _wrap(self, on: Scope) -> tuple[State, Node]:
        layout, node = on.inside(self.agg)
        return Keyed(tuple(on.read(name, GroupKey()) for name in self._names), layout, self.max_groups), node

    def _slices(self, state: Keyed) -> Slices:
        state.drop_faded()
        order, (outer, keys) = state.index.order(), state.decoded()
        columns = [Key(name, key[order].tolist()) for name, key in zip(self._names, keys, strict=True)]
        return Slices(state.inner, order, outer[order], columns)

    def counts(self) -> dict[Any, int]:
        """The number of rows in each group."""
        with self._reading() as result:
            slices = self._slices(state := result.states.states[0])
            columns = [key.values for key in slices.keys]
            names = columns[0] if len(columns) == 1 else zip(*columns, strict=True)
            rows = slices.states.counts - (self._late_by_group(state) if self._has_windows else 0)
            return dict(zip(names, rows[slices.slots].tolist(), strict=True))

    def rollup(self, by: str | Sequence[str] = ()) -> Aggregator:
        """A new aggregator with the same rows, grouped by fewer keys; by default, `agg` over all groups."""
        if problem := self._plan.why_unmergeable:
            raise ValueError(f"cannot roll up: {problem}")
        kept = (by,) if isinstance(by, str) else tuple(by)
        for name in kept:
            require_choice("each key of a roll-up", name, self._names)
        rolled_up: Aggregator = selected(self, Selection(by=kept, by_outermost_only=True))
        return rolled_up

    def _late_by_group(self, state: Keyed) -> Array:
        inner = state.inner.states[0]
        if isinstance(self.agg, GroupBy):
            return totals(inner.index.decode()[0], self.agg._late_by_group(inner), inner.slots).astype(
                np.int64
            )
        return np.asarray(inner.late)

    def _kept_names(self, selection: Selection) -> Sequence[str]:
        return self._names if selection.by is None else [name for name in selection.by if name in self._names]

    def _changed_options(self, selection: Selection) -> Mapping[str, Any] | None:
        if not (kept := self._kept_names(selection)):
            return None
        return {} if list(kept) == list(self._names) else {"by": kept}

    def _is_affected(self, selection: Selection) -> bool:
        return self._changed_options(selection) != {} or any(name in selection.keys for name in self._names)

    def _inner_selection(self, selection: Selection) -> Selection:
        keys = {name: values for name, values in selection.keys.items() if name not in self._names}
        return selection._replace(keys=keys, by=None if selection.by_outermost_only else selection.by)

    def _cells(self, state: Keyed, wanted: Array, selection: Selection) -> Cells:
        outer, keys = state.decoded()
        slots, columns = np.flatnonzero(wanted.take(outer)), dict(zip(self._names, keys, strict=True))
        for name in selection.keys.keys() & columns.keys():
            slots = slots[_is_among(columns[name][slots], selection.keys[name])]
        return Cells(slots, outer[slots], [columns[name][slots] for name in self._kept_names(selection)])

    def _place(
        self, state: Keyed, cells: Cells, _: Selection, target: Keyed, targets: Array, change: Transaction
    ) -> Array:
        return target.index.encode(targets[cells.outer], cells.keys, change)


def _is_among(keys: Array, values: Sequence[Any]) -> Array:
    """Whether each key is one of the values, in any spelling."""
    wanted = {None if value is None else spelling(value) for value in values}
    if keys.dtype.kind == "i":  # integers need no Python object each
        integers = [each for each in map(one_id, wanted) if type(each) is int and -(2**63) <= each < 2**63]
        return np.isin(keys, np.array(integers, np.int64), kind="sort")
    held = keys.tolist()
    found = {key for key in set(held) if (None if key is None else spelling(key)) in wanted}
    return np.fromiter(map(found.__contains__, held), bool, len(held))

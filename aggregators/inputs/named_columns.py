"""Applies the rule of `pairing` to batches, and keeps one order of columns from batch to batch."""

from __future__ import annotations

import json
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import combinations
from typing import Any, NamedTuple

from aggregators._util.errors import InputError
from aggregators.inputs.column_types import Remembering, Seen
from aggregators.inputs.pairing import Names, Order, class_order, order_like, unnamed

_MAX_REMEMBERED = 8  # lists of names, in case each batch has new ones


@dataclass(frozen=True)
class ColumnOrder(Remembering):
    """Remembers the names of a matrix's columns, as JSON lists in the order in which they were counted."""

    def conflict(self, seen: Seen) -> str | None:
        for ours, theirs in combinations(_name_lists(seen), 2):
            try:
                agree = _is_unchanged(order_like(ours, theirs))
            except InputError:
                agree = False
            if not agree:
                return (
                    f"the columns were counted in the order {list(ours[:8])} on one side and "
                    f"{list(theirs[:8])} on the other; give all parts one order, as with a list in columns="
                )
        return None


@lru_cache(64)
def _name_lists(seen: Seen) -> list[Names]:
    return [tuple(map(str, json.loads(str(text)))) for text in sorted(seen, key=str)]


def _is_unchanged(order: Order | None) -> bool:
    return order is None or order == sorted(order)


class NamedMatrix(NamedTuple):
    """A source with a column for each class or output, and the memory that it shares with its labels."""

    memory: int
    class_lists: set[
        tuple[Any, ...] | None
    ]  # of the metrics that read a score for each class; None for 0, 1, ...

    def arranged(self, names: Names, seen: Seen) -> tuple[Order | None, Seen]:
        """How to reorder columns with these names (None: not at all), and what is then remembered."""
        order = next(filter(None, self._orders(names, seen)), None)
        if len(seen) < _MAX_REMEMBERED:
            seen |= {_as_json(names if order is None else tuple(names[position] for position in order))}
        return None if _is_unchanged(order) else order, seen

    def _orders(self, names: Names, seen: Seen) -> Iterator[Order | None]:
        by_class = [order for classes in self.class_lists if (order := class_order(names, classes))]
        if any(order != by_class[0] for order in by_class):
            raise InputError("the metrics that read these columns list classes= in different orders; use one")
        yield from by_class
        # Real names come first: beside them, columns that were given none say nothing.
        for earlier in sorted(_name_lists(seen), key=_is_unnamed):
            yield order_like(names, earlier)


def _is_unnamed(names: Names) -> bool:
    return names == unnamed(len(names))


@lru_cache(64)
def _as_json(names: Names) -> str:
    return json.dumps(names)

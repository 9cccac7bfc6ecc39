"""Applies the rule of `pairing` to batches, and keeps one order of columns from batch to batch."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import combinations
from typing import Any, NamedTuple

from aggregators._util.errors import InputError
from aggregators.inputs.batch import Batch
from aggregators.inputs.binding import Source
from aggregators.inputs.column_types import Remembering, Seen
from aggregators.inputs.pairing import Names, Order, class_order, order_like, require_positive, unnamed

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


class _Matrix(NamedTuple):
    """A source with several columns, and the memory of names that it shares with its labels."""

    memory: int
    class_lists: set[tuple[Any, ...] | None]  # of the metrics that read it by class; None for 0, 1, ...

    def is_ordered_by_classes(self, names: Names) -> bool:
        return any(class_order(names, classes) for classes in self.class_lists)

    def orders(self, names: Names, seen: Seen) -> Iterator[Order | None]:
        """What the classes say of columns with these names, and then what earlier names say."""
        by_class = [order for classes in self.class_lists if (order := class_order(names, classes))]
        if any(order != by_class[0] for order in by_class):
            raise InputError("the metrics that read these columns list classes= in different orders; use one")
        yield from by_class
        for earlier in sorted(_name_lists(seen), key=lambda each: each == unnamed(len(each))):
            yield order_like(names, earlier)


class NameRules:
    """What the names of a batch's columns must agree with, as a plan's metrics have declared it."""

    def __init__(self, sources: Sequence[Source]) -> None:
        self._sources = sources
        self._matrices: dict[int, _Matrix] = {}
        self._lone_scores: set[tuple[int, Any, int | None]] = set()
        self.has_named_scores = False  # whether a lone score has a name even where a batch brings none

    def add_matrix(self, source: int, memory: int) -> set[tuple[Any, ...] | None]:
        """Keep one order of a source's columns. Returns the set that takes any lists of their classes."""
        return self._matrices.setdefault(source, _Matrix(memory, set())).class_lists

    def add_lone_score(self, source: int, pos_label: Any, memory: int | None) -> None:
        """Require a source to be the score of `pos_label`. `memory` holds the labels seen beside it."""
        self._lone_scores.add((source, pos_label, memory))
        self.has_named_scores |= self._sources[source].name != "y_pred"

    def arranged(self, batch: Batch, seen: list[Seen], flexible: set[int]) -> tuple[Batch, list[Seen]]:
        """The batch with its matrices' columns in order, and the names that are then remembered.

        Those of a `flexible` source, such as a ranking's candidates, mean nothing beyond their batch.
        """
        arranged, names, now_seen = batch.holding(batch), dict(batch.names), seen.copy()
        for source in sorted(self._matrices.keys() & names.keys(), key=self._comes_after_labels):
            matrix, values = self._matrices[source], batch[source]
            if values is None or values.ndim != 2:
                continue
            given, known = names.pop(source), now_seen[matrix.memory]
            try:
                order = next(filter(None, matrix.orders(given, known)), None)
            except InputError as error:
                raise InputError(error.problem, column=self._sources[source].role) from None
            if order and not _is_unchanged(order):
                if seen[matrix.memory] and not matrix.is_ordered_by_classes(given):
                    self._require_named_partners(batch, source)
                arranged[source], given = values[:, order], tuple(given[position] for position in order)
            if len(known) < _MAX_REMEMBERED:
                now_seen[matrix.memory] = known | {_as_json(given)}
        lasting = {matrix.memory for source, matrix in self._matrices.items() if source not in flexible}
        arranged.names = names
        return arranged, [now_seen[at] if at in lasting else each for at, each in enumerate(seen)]

    def _require_named_partners(self, batch: Batch, source: int) -> None:
        """Beside columns that have changed their order, a plain array could be in the old one or the new.

        It goes with the first of the named matrices, so the others may have any order.
        """
        names, memory = batch.names[source], self._matrices[source].memory
        partners = [
            other
            for other in sorted(self._matrices, key=self._comes_after_labels)
            if self._matrices[other].memory == memory and batch[other] is not None
        ]
        numbered = unnamed(len(names))
        nameless = [
            other
            for other in partners
            if other not in batch.names
            or (batch.names[other] == numbered and not order_like(names, numbered))
        ]
        if nameless and source == next(other for other in partners if other not in nameless):
            raise InputError(
                f"has its columns in another order than before, and {self._sources[nameless[0]].role} has no "
                "names to say which order it follows; keep one order, or name the columns of both",
                column=self._sources[source].role,
            )

    def _comes_after_labels(self, source: int) -> tuple[bool, int]:
        return self._sources[source].role != "y_true", source

    def require_positive_scores(self, names: Mapping[int, Names], seen: list[Seen]) -> None:
        for source, pos_label, memory in self._lone_scores:
            for name in names.get(source) or self._sources[source].names:
                require_positive(str(name), pos_label, frozenset() if memory is None else seen[memory])


@lru_cache(64)
def _as_json(names: Names) -> str:
    return json.dumps(names)

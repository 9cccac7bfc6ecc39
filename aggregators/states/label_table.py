"""A sparse table of label pairs: the state behind confusion matrices and clustering scores."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np

from aggregators._util.arrays import Array
from aggregators._util.chunks import ChunkBuffer
from aggregators._util.grouping import distinct, starts, totals
from aggregators._util.scratch import computed
from aggregators.states.base import Moves, Plain, State
from aggregators.states.dump_reader import DumpReader, require
from aggregators.states.keys.codebook import Codebook, dump_values, restore_values, sort_order
from aggregators.states.rows import Rows

T = TypeVar("T")


class Pairs(NamedTuple):
    """The weight, and the sum of squared row weights, of each (slot, true, predicted) that occurred."""

    slot: Array
    true: Array
    predicted: Array
    weight: Array
    squares: Array


def _column_counts(marks: Array) -> Any:
    """How many of a vector's, or of each column's, values are true."""
    if marks.ndim == 1:
        return np.count_nonzero(marks)
    width, fold = marks.shape[1], 1024 // marks.shape[1] + 1  # NumPy adds long rows faster than short ones
    whole = len(marks) - len(marks) % fold
    folded = marks[:whole].reshape(-1, fold * width).sum(axis=0, dtype=np.int32)
    return folded.reshape(fold, width).sum(axis=0) + marks[whole:].sum(axis=0)


def _count_binary(true: Array, predicted: Array) -> Pairs:
    """Like `_count`, and much faster, for unweighted booleans. Each column of a matrix is a slot."""
    both, actual, called = map(_column_counts, (true & predicted, true, predicted))
    counts = len(true) - actual - called + both, called - both, actual - both, both
    weight = np.array(counts, np.float64).T.ravel()
    cells = weight.nonzero()[0].astype(np.int32)
    return Pairs(cells >> 2, cells >> 1 & 1, cells & 1, weight[cells], weight[cells])


def _count(
    slots: Array | None, true: Array, predicted: Array, weights: Array | None, squares: Array | None
) -> Pairs:
    """The distinct pairs, with their totals. Each pair is one integer key while they are counted."""
    if predicted is true:
        side = int(true.max(initial=0)) + 1
        keys = computed(np.multiply, true, side + 1, dtype=np.int64)
    else:
        side = int(max(true.max(initial=0), predicted.max(initial=0))) + 1
        keys = computed(np.multiply, true, side, dtype=np.int64)
        keys += predicted
    bound, pairs = side * side, None
    if slots is not None:
        if bound > 1 << 30:  # number the pairs first, so that a slot still fits beside them in 64 bits
            pairs, keys = distinct(keys, bound)
            bound = len(pairs)
        keys += slots.astype(np.int64, copy=False) * bound
    count = bound * (1 if slots is None else int(slots.max(initial=0)) + 1)
    if count <= 4 * len(keys) + 256:
        weight = totals(keys, weights, count)
        cells = np.flatnonzero(weight)
        weight, squares = weight[cells], None if squares is None else totals(keys, squares, count)[cells]
    elif weights is None:
        keys = np.sort(keys.astype(np.int32) if count < 2**31 else keys)
        firsts = starts(keys)
        cells, weight = keys[firsts], np.diff(firsts, append=len(keys)).astype(np.float64)
    else:
        cells, keys = distinct(keys, count)
        weight = totals(keys, weights, len(cells))
        squares = None if squares is None else totals(keys, squares, len(cells))
    slot, pair = np.divmod(cells, bound)
    codes = slot, *np.divmod(pair if pairs is None else pairs[pair], side)
    return Pairs(*(code.astype(np.int32) for code in codes), weight, weight if squares is None else squares)  # type: ignore[call-arg]


def _reduce(pairs: Pairs) -> Pairs:
    return _count(*pairs)


@dataclass(eq=False)
class LabelTable(Plain):
    """How much weight each pair of a true and a predicted label has.

    With `classes` the columns hold positions in it; otherwise they hold the labels themselves. Without
    `predicted`, only the true labels are counted. A multilabel table has `outputs` 2 x 2 tables a slot.
    """

    true: int
    predicted: int | None
    weights: int
    classes: tuple[Any, ...] | None = None
    outputs: int = 0

    fades = resamples = fixed_size = True

    def __post_init__(self) -> None:
        self._book = Codebook()
        self._chunks = ChunkBuffer(Pairs(*np.zeros((3, 0), np.int32), *np.zeros((2, 0))), _reduce, growth=1)
        self.weighted = False
        self._results: dict[Any, Any] = {}

    def resize(self, slots: int) -> None:
        self.slots, self._results = slots, {}

    def _keep(self, pairs: Pairs) -> None:
        self._chunks.add(pairs)
        self._results = {}

    def shared(self, function: Callable[..., T], *arguments: Any) -> T:
        """A function of this table, computed once for all the metrics that read it. Do not change it."""
        if (key := (function, *arguments)) not in self._results:
            self._results[key] = function(self, *arguments)
        result: T = self._results[key]
        return result

    def covers(self, other: State) -> bool:
        """A table of pairs also serves a metric that only counts the same true labels."""
        if isinstance(other, LabelTable) and other.predicted is None and self.classes is not None:
            return self.key() == replace(other, predicted=self.predicted).key()
        return super().covers(other)

    def read(self) -> tuple[list[Any], Pairs]:
        """The labels in order, and the pairs, sorted by slot, as positions among those labels."""
        return self.shared(LabelTable._read)

    def _read(self) -> tuple[list[Any], Pairs]:
        pairs = self._chunks.whole()
        pairs = Pairs(pairs.slot.astype(np.intp), *pairs[1:])
        if self.classes is not None:
            return list(self.classes), pairs
        labels = self._book.values()
        order = sort_order(labels)
        position = order.argsort()
        return labels[order].tolist(), pairs._replace(
            true=position[pairs.true], predicted=position[pairs.predicted]
        )

    def _codes(self, labels: Array) -> Array:
        return labels.ravel() if self.classes is not None else self._book.encode(labels)

    def add(self, rows: Rows) -> None:
        rows, weights = rows.weighted(self.weights)
        if not rows.size or rows.get(self.true) is None:
            return
        true, predicted = rows[self.true], rows[self.true if self.predicted is None else self.predicted]
        if self.classes and true.dtype == predicted.dtype == bool and weights is None and rows.slots is None:
            self._keep(_count_binary(true, predicted))
            return
        true = self._codes(true)
        predicted = true if self.predicted is None else self._codes(predicted)
        if weights is not None:
            self.weighted, weights = True, weights.repeat(self.outputs) if self.outputs else weights
        squares = None if weights is None else computed(np.square, weights)
        self._keep(_count(rows.cells(self.outputs), true, predicted, weights, squares))

    def merge(self, other: Self, moves: Moves) -> None:
        theirs = other._chunks.whole()
        entries, slot, factor = moves.widened(self.outputs).of_entries(theirs.slot, ascending=True)
        _, true, predicted, weight, squares = (column[entries] for column in theirs)
        if self.classes is None:
            used, positions = distinct(np.concatenate([true, predicted]), len(other._book))
            true, predicted = self._book.encode(other._book.values()[used])[positions].reshape(2, -1)
        if factor is not None:
            weight, squares = weight * factor, squares * factor * factor
        self.weighted |= other.weighted or factor is not None
        self._keep(Pairs(*(column[weight > 0] for column in (slot, true, predicted, weight, squares))))

    def dump(self) -> dict[str, Any]:
        pairs = self._chunks.whole()
        codes = {name: getattr(pairs, name).astype(np.int64) for name in Pairs._fields[:3]}
        return (
            pairs._asdict() | codes | {"labels": dump_values(self._book.values()), "weighted": self.weighted}
        )

    def restore(self, saved: DumpReader) -> None:
        labels = restore_values(saved, "labels")
        self._book.encode(labels)
        require(len(self._book) == len(labels), "a label occurs twice")
        last = len(labels if self.classes is None else self.classes) - 1
        slot = saved.array("slot", "i", low=0, high=self.slots * (self.outputs or 1) - 1)
        codes = (saved.array(name, "i", slot.shape, 0, last) for name in ("true", "predicted"))
        sums = (saved.array(name, "d", slot.shape, 0) for name in ("weight", "squares"))
        self._keep(Pairs(slot, *codes, *sums))
        self.weighted = saved.value("weighted", bool)

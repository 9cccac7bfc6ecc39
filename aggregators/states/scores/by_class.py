"""Scores by class: the state behind AUC, curves and detection rates."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from aggregators._util.arrays import Array
from aggregators._util.threads import helper_thread
from aggregators.states.dump_reader import DumpReader
from aggregators.states.rows import Rows
from aggregators.states.scores.buffers import Buffer, ExactStore, Store
from aggregators.states.scores.per_cell import PerCell
from aggregators.states.scores.runs import IN_PARALLEL, CumulativeWeights, Run, pairs_above

T = TypeVar("T")


def _misordered(negatives: CumulativeWeights, positives: CumulativeWeights) -> float:
    """Twice the weight of the pairs whose negative is higher, searching for the shorter run's scores."""
    if positives.run.size <= negatives.run.size or not (
        positives.run.weights is negatives.run.weights is None
    ):
        return pairs_above(negatives, positives.run)
    return 2 * negatives.run.size * positives.run.size - pairs_above(positives, negatives.run)


def ordered_share(negatives: Run, positives: Run) -> float:
    """AUC: the weighted share of pairs whose positive is higher, a tie counting half."""
    if not (negatives.size and positives.size):
        return math.nan
    if positives.weights is not None:  # shares, since products of extreme weights overflow
        positives = Run(positives.scores, positives.weights / positives.total)
    return _share(
        _misordered(CumulativeWeights(negatives), CumulativeWeights(positives)),
        negatives.total * positives.total,
    )


def _share(misordered: float, pairs: float) -> float:
    return max(0.0, (2 * pairs - misordered) / (2 * pairs)) if pairs else math.nan


class ClassScores:
    """The negatives' and the positives' scores, for one slot and one column."""

    def __init__(self, negatives: Store, positives: Store) -> None:
        self.negatives, self.positives = negatives, positives
        self._results: dict[Any, Any] = {}
        self._only_auc_read = False  # whether the last read was of AUC, and needed no more than that
        self._counted: list[float] | None = None  # misordered pairs, and each class's weight, in the levels

    @classmethod
    def of_sorted(cls, negatives: Run, positives: Run) -> ClassScores:
        stores = ExactStore(), ExactStore()
        stores[0].push(negatives)
        stores[1].push(positives)
        return cls(*stores)

    def add(self, positive: int, run: Run) -> None:
        self._results.clear()
        (self.positives if positive else self.negatives).add(run)

    def merge(self, other: ClassScores, factor: float) -> None:
        self._results.clear()
        self.negatives.merge(other.negatives, factor)
        self.positives.merge(other.positives, factor)

    def dump(self) -> dict[str, Any]:
        return {"negatives": self.negatives.dump(), "positives": self.positives.dump()}

    def restore(self, saved: DumpReader) -> None:
        self.negatives.restore(saved.part("negatives"))
        self.positives.restore(saved.part("positives"))

    def runs(self) -> tuple[Run, Run]:
        """The negatives and the positives, ascending. Read exact stores only through this."""
        self._counted, self._only_auc_read = None, False
        if min(self.negatives.fresh_size, self.positives.fresh_size) > IN_PARALLEL:
            with helper_thread() as run_beside:  # sorting releases the GIL
                positives = run_beside(operator.call, [self.positives.run])
                return self.negatives.run(), next(positives)
        return self.negatives.run(), self.positives.run()

    def shared(self, formula: Callable[[Run, Run], T]) -> T:
        """A function of the two runs, computed once for all the metrics that need it."""
        if formula not in self._results:
            self._results[formula] = formula(*self.runs())
        result: T = self._results[formula]
        return result

    def auc(self) -> float:
        """While nothing else is read, exact stores count only the pairs that new scores take part in."""
        if (
            not (self._only_auc_read and isinstance(self.negatives, ExactStore))
            or ordered_share in self._results
        ):
            value = self.shared(ordered_share)
            self._only_auc_read = True
            return value
        if not self._counted:
            negatives, positives = self.runs()
            misordered = _misordered(CumulativeWeights(negatives), CumulativeWeights(positives))
            self._counted, self._only_auc_read = [misordered, negatives.total, positives.total], True
        self._count_fresh(self._counted)
        misordered, negative, positive = self._counted
        if negative and positive and not 1e-200 < negative * positive < 1e200:
            return self.shared(ordered_share)
        return _share(misordered, negative * positive)

    def _count_fresh(self, counted: list[float]) -> None:
        negatives, positives = self.negatives, self.positives
        assert isinstance(negatives, ExactStore)
        assert isinstance(positives, ExactStore)
        if (new := negatives.take_fresh()).size:
            counted[0] += 2 * new.total * counted[2] - sum(pairs_above(old, new) for old in positives.levels)
            counted[1] += new.total
            negatives.push(new)
        if (new := positives.take_fresh()).size:
            counted[0] += sum(pairs_above(old, new) for old in negatives.levels)
            counted[2] += new.total
            positives.push(new)


@dataclass(eq=False)
class Scores(PerCell[ClassScores]):
    """A `ClassScores` for each slot. A matrix's columns are pooled, or with `classes` kept apart."""

    positive: int
    scores: int
    weights: int
    buffer: Buffer
    classes: tuple[Any, ...] | None = None

    def __post_init__(self) -> None:
        self.width = 1 if self.classes is None else len(self.classes)
        self.stores_per_slot = 2 * self.width
        self._start(self.width, 2 * self.width)  # an owner is a cell's negatives, or its positives

    def _new(self) -> ClassScores:
        return ClassScores(self.buffer.store(2 * self.width), self.buffer.store(2 * self.width))

    def store(self, number: int) -> Store:
        cell = self.cell(number >> 1)
        return cell.positives if number & 1 else cell.negatives

    def tagged(self, rows: Rows) -> tuple[Array, Array]:
        scores, cells = rows[self.scores], rows.cells(self.width)
        assert cells is not None
        if scores.size > len(cells):  # the columns are pooled
            cells = cells.repeat(scores.size // len(cells))
        return cells * 2 + rows[self.positive].ravel(), scores

    def _hand_over(self, owner: int, run: Run) -> None:
        self.cell(owner >> 1).add(owner & 1, run)

    def add(self, rows: Rows) -> None:
        rows, weights = rows.weighted(self.weights)
        if not rows.size:
            return
        per_row = rows[self.scores].size // rows.size
        weights = weights if weights is None or per_row == 1 else weights.repeat(per_row)
        if rows.slots is not None or self.width > 1:
            stores, scores = self.tagged(rows)
            self._wait(stores, Run(scores.flatten(), None if weights is None else weights.copy()))
            return
        positive, run = rows[self.positive].ravel(), Run(rows[self.scores].ravel(), weights)
        for side, chosen in enumerate((~positive, positive)):
            if len(positions := chosen.nonzero()[0]):
                self._hand_over(side, run.gathered(positions))

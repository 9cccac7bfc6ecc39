"""How one class's scores are kept: the interface, and the exact store."""

from __future__ import annotations

import math
from typing import Any, Self

import numpy as np

from aggregators._util.options import Configurable
from aggregators.states.dump_reader import DumpReader
from aggregators.states.scores import runs
from aggregators.states.scores.runs import EMPTY, CumulativeWeights, Run


class Store:
    """The scores of one class."""

    certain = True  # whether there is an `envelope`
    fresh_size = 0  # how many scores a read would have to sort

    def add(self, run: Run) -> None:
        """Keep an unsorted run. Its arrays are the store's from now on."""
        raise NotImplementedError

    def merge(self, other: Self, factor: float = 1.0) -> None:
        """Add another store's scores, with their weights times `factor`."""
        raise NotImplementedError

    def run(self) -> Run:
        """The scores in ascending order, or the best estimate of them."""
        raise NotImplementedError

    def envelope(self) -> tuple[Run, Run]:
        """The run with every row as low, and as high, as it might truly be."""
        raise NotImplementedError

    def resolves(self, score: float) -> bool:
        """Whether enough is known about the rows above this score to place a cut there."""
        return True

    def dump(self) -> dict[str, Any]:
        raise NotImplementedError

    def restore(self, saved: DumpReader) -> None:
        raise NotImplementedError


class Buffer(Configurable):
    """A choice of store, passed to score metrics as `buffer=`."""

    approximate = True  # whether it keeps a sample or a summary, in fixed memory

    def store(self, shared_by: int) -> Store:
        """An empty store, one of `shared_by` that serve one group and window."""
        raise NotImplementedError

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Buffer) and type(other) is type(self) and other._meaning() == self._meaning()

    def __hash__(self) -> int:
        return hash((type(self), *self._meaning().values()))


class Exact(Buffer):
    """Every score, so that results are exact. The default buffer."""

    approximate = False

    def store(self, shared_by: int) -> Store:
        return ExactStore()


def _joined(pieces: list[Run]) -> list[Run]:
    """The pieces as one new run without weights and one with: the first kind sorts several times faster."""
    plain = [run for run in pieces if run.weights is None]
    if len(plain) == len(pieces):
        return [runs.concatenate(plain)]
    return [
        runs.concatenate(alike) for alike in (plain, [r for r in pieces if r.weights is not None]) if alike
    ]


class ExactStore(Store):
    """New scores wait unsorted until a read. Sorted ones lie in `levels` of sharply falling length.

    So a read after a small update sorts only the new scores, and seldom touches the long levels.
    """

    FIRST_TIE_CHECK = 1 << 16
    PIECE_COST = 16  # a waiting piece's own memory, in scores
    LEVEL_RATIO = 16
    FEW_PIECES, SHORT_PIECE = 8, 256

    def __init__(self) -> None:
        self.levels: list[CumulativeWeights] = []
        self._fresh: list[Run] = []
        self.fresh_size = 0
        self._tie_check = self.FIRST_TIE_CHECK

    def add(self, run: Run) -> None:
        self._fresh.append(run)
        self.fresh_size += run.size + self.PIECE_COST
        if self.fresh_size > self._tie_check:
            self._shrink()

    def _shrink(self) -> None:
        """Collapse repeated scores, if a sample shows many: sorting early is otherwise wasted work."""
        stride = max(1, math.isqrt(self.fresh_size) // 16)
        sample = np.sort(np.concatenate([run.scores[::stride] for run in self._fresh]))
        if np.count_nonzero(sample[1:] == sample[:-1]) * stride > len(sample):
            self._fresh = [self.take_fresh()]
            self.fresh_size = self._fresh[0].size
        self._tie_check = max(self.FIRST_TIE_CHECK, 2 * self.fresh_size)

    def take_fresh(self) -> Run:
        """Remove the waiting scores, and return them sorted."""
        if not self._fresh:
            return EMPTY
        self._fresh = _joined(self._fresh)
        self._fresh = [runs.smallest_form(runs.sort_own(run)) for run in self._fresh]
        run = self._fresh[0] if len(self._fresh) == 1 else runs.smallest_form(runs.merge_sorted(*self._fresh))
        self._fresh, self.fresh_size = [], 0
        return run

    def push(self, run: Run) -> None:
        """Keep a sorted run among the levels."""
        if run.size:
            self.levels.append(CumulativeWeights(run))
        while len(self.levels) > 1 and self.levels[-2].run.size < self.LEVEL_RATIO * self.levels[-1].run.size:
            self._merge_last_levels()

    def _merge_last_levels(self) -> None:
        long, short = (level.run for level in self.levels[-2:])
        merged = runs.merge_sorted(long, short)
        # Looking for ties costs as much as the merge, so plain scores are checked only when they double.
        if merged.weights is not None or merged.size.bit_length() > long.size.bit_length():
            merged = runs.smallest_form(merged)
        self.levels[-2:] = [CumulativeWeights(merged)]

    def run(self) -> Run:
        if self._fresh:
            self.push(self.take_fresh())
        while len(self.levels) > 1:
            self._merge_last_levels()
        return self.levels[0].run if self.levels else EMPTY

    def envelope(self) -> tuple[Run, Run]:
        return self.run(), self.run()

    def _join_short_pieces(self) -> None:
        """Sliding windows merge one store into thousands, each of which would list all its pieces."""
        short = [run for run in self._fresh if run.size < self.SHORT_PIECE]
        if len(short) > self.FEW_PIECES:
            self._fresh = [run for run in self._fresh if run.size >= self.SHORT_PIECE] + _joined(short)
            self.fresh_size = sum(run.size + self.PIECE_COST for run in self._fresh)

    def pieces(self) -> list[Run]:
        return [level.run for level in self.levels] + self._fresh

    def merge(self, other: Self, factor: float = 1.0) -> None:
        self._tie_check = max(self._tie_check, other._tie_check)
        if len(other._fresh) > self.FEW_PIECES:
            other._join_short_pieces()
        if factor == 1:
            self._fresh += other._fresh
            self.fresh_size += other.fresh_size
        for run in other.pieces() if factor != 1 else [level.run for level in other.levels]:
            self.add(run.scaled(factor))
        if self.fresh_size > self._tie_check:
            self._shrink()

    def dump(self) -> dict[str, Any]:
        # Saving does not sort. Pieces of one form are joined, so that none grows wider.
        forms: dict[Any, list[Run]] = {}
        for run in self.pieces():
            form = run.scores.dtype, run.weights is None, run.squares is None, run.unweighted
            forms.setdefault(form, []).append(run)
        return {
            "runs": [
                (alike[0] if len(alike) == 1 else runs.concatenate(alike)).dump() for alike in forms.values()
            ]
        }

    def restore(self, saved: DumpReader) -> None:
        self._fresh = [Run.restore(part) for part in saved.parts("runs")]
        self.fresh_size = sum(run.size for run in self._fresh)
        self._tie_check = max(self.FIRST_TIE_CHECK, 2 * self.fresh_size)

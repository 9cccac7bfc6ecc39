"""Each class's scores in fixed memory, with certain bounds."""

from __future__ import annotations

from typing import Any, Self

import numpy as np

from aggregators._util.options import require_count
from aggregators.states.dump_reader import DumpReader, require
from aggregators.states.scores import runs
from aggregators.states.scores.buffers import Buffer, Store
from aggregators.states.scores.runs import EMPTY, Run
from aggregators.states.scores.summary import BYTES_PER_KNOT, NO_KNOTS, SummaryPoints

_KNOT_SHARE = 5 / 8  # of a store's bytes; in the rest, new rows wait until they are worth summarising
_LEAST_BYTES = 128  # two knots: the lowest score and the highest
_PIECE_BYTES = 400  # the Python objects around a waiting run


class Sketch(Buffer):
    """Keep at most `max_bytes` of scores: all of them while they fit, then a summary with certain `bounds()`.

    The bytes are shared by all classes of one group and window, and allocated as needed.

    >>> scores = np.arange(1_000_000)
    >>> auc = ag.AUC(buffer=ag.Sketch())
    >>> auc.update(scores % 2, scores)
    >>> low, high = auc.bounds()
    >>> low <= 0.500001 <= high < low + 0.001
    True
    """

    max_bytes: int = 1 << 20

    def _check_options(self) -> None:
        require_count("max_bytes", self.max_bytes, 2 * _LEAST_BYTES)

    def store(self, shared_by: int) -> Store:
        if self.max_bytes < shared_by * _LEAST_BYTES:
            raise ValueError(
                f"max_bytes={self.max_bytes} is too little for {shared_by // 2:,} classes; "
                f"they need at least {shared_by * _LEAST_BYTES}, and far more for narrow bounds"
            )
        return SketchStore(self.max_bytes // shared_by)


class SketchStore(Store):
    """A summary of the older rows, and the newer rows as they came, in whatever room it leaves."""

    def __init__(self, max_bytes: int) -> None:
        self.max_bytes = max_bytes
        self.max_knots = int(max_bytes * _KNOT_SHARE) // BYTES_PER_KNOT
        self.knots = NO_KNOTS
        self._hold(EMPTY, [])

    def _hold(self, ordered: Run, fresh: list[Run]) -> None:
        """Set the rows that wait: those that a read has sorted, and the others."""
        self._ordered, self._fresh = ordered, fresh
        self._row_bytes = sum(map(_bytes, [ordered, *fresh]))

    @property
    def _room(self) -> int:
        return self.max_bytes - BYTES_PER_KNOT * len(self.knots.scores)

    def add(self, run: Run) -> None:
        if run.size:
            self._fresh.append(run)
            self._row_bytes += _bytes(run)
        if self._row_bytes + _PIECE_BYTES * max(0, len(self._fresh) - 1) > self._room:
            self._make_room()

    @np.errstate(over="ignore")  # the square of a huge weight; only intervals read it
    def _make_room(self) -> None:
        enough = self._room * 7 // 8  # any fuller, and we would soon be back here
        if self._row_bytes <= enough:
            self._hold(self._ordered, [runs.concatenate(self._fresh)])
            if self._row_bytes <= enough:
                return
        rows = self._sorted_rows()
        if not len(self.knots.scores) and _bytes(compact := runs.smallest_form(rows)) <= enough:
            self._hold(compact, [])
        else:
            self._summarise(rows)

    def _sorted_rows(self) -> Run:
        return runs.merge_sorted(self._ordered, runs.sort(self._fresh)) if self._fresh else self._ordered

    def _summarise(self, rows: Run) -> None:
        self.knots = self.knots.plus_rows(rows, self.max_knots).thinned(self.max_knots)
        self._hold(EMPTY, [])

    @np.errstate(over="ignore")
    def merge(self, other: Self, factor: float = 1.0) -> None:
        waiting = [other._ordered, *other._fresh]
        if len(other.knots.scores):
            self.knots = self.knots.plus(other.knots.scaled(factor)).thinned(self.max_knots)
        for run in waiting:
            self.add(run.scaled(factor))

    def _waiting(self) -> Run:
        """The waiting rows in order. They are kept so, and the next read sorts only newer ones."""
        if self._fresh:
            self._hold(self._sorted_rows(), [])
            if self._row_bytes > self._room:  # rows of one kind were widened to join those of another
                self._make_room()
        return self._ordered

    @np.errstate(over="ignore")
    def run(self) -> Run:
        rows = self._waiting()
        return runs.merge_sorted(rows, self.knots.estimate()) if len(self.knots.scores) else rows

    @np.errstate(over="ignore")
    def envelope(self) -> tuple[Run, Run]:
        rows = self._waiting()
        if not self.knots.down.any():
            exact = self.run()
            return exact, exact
        low, high = (runs.merge_sorted(Run(rows.scores, rows.weights), end) for end in self.knots.envelope())
        return low, high

    @np.errstate(over="ignore")
    def dump(self) -> dict[str, Any]:
        rows = self._waiting()
        return {"rows": rows.dump(), **self.knots._asdict()}

    def restore(self, saved: DumpReader) -> None:
        rows = Run.restore(saved.part("rows"))
        scores = saved.array("scores", "d", low=-np.inf)
        self.knots = SummaryPoints(
            scores, *(saved.array(name, "d", scores.shape, 0) for name in SummaryPoints._fields[1:])
        )
        self._hold(rows, [])
        require(len(scores) <= self.max_knots and self._row_bytes <= self._room, "a sketch is over its size")
        in_order = (scores[1:] > scores[:-1]).all() and (rows.scores[1:] >= rows.scores[:-1]).all()
        require(in_order, "a sketch is out of order")
        require(self.knots.balanced, "a sketch's weights do not add up")


def _bytes(run: Run) -> int:
    scores, weights, squares = run
    if weights is None:
        return scores.nbytes
    return scores.nbytes + weights.nbytes * (1 if squares is None or squares is weights else 2)

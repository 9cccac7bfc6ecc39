"""Each class's scores in fixed memory, with certain bounds."""

from __future__ import annotations

from typing import Any, Self

import numpy as np

from aggregators._util.options import require_count
from aggregators.states.dump_reader import DumpReader, require
from aggregators.states.scores import runs
from aggregators.states.scores.buffers import Buffer, Store
from aggregators.states.scores.runs import EMPTY, Run
from aggregators.states.scores.summary import BYTES_PER_POINT, NO_POINTS, SummaryPoints

_POINT_SHARE = 3 / 4  # of a store's bytes; in the rest, new rows wait until they are worth summarising
_USUAL_BYTES, _ACCURATE_BYTES = 1 << 20, 1 << 16  # for all stores together, and for each at the least
_LEAST_BYTES = 128  # two points: the lowest score and the highest
_PIECE_BYTES = 400  # the Python objects around a waiting run


class Sketch(Buffer):
    """Keep scores in fixed memory: all of them while they fit, then a summary with certain `bounds()`.

    Args:
        max_bytes: The limit for all classes of one group and window, allocated as needed. By default it is
            1 MiB, or 128 KiB for each class if that is more, which keeps results within 0.001.

    >>> scores = np.arange(1_000_000)
    >>> auc = ag.AUC(buffer=ag.Sketch())
    >>> auc.update(scores % 2, scores)
    >>> low, high = auc.bounds()
    >>> low <= 0.500001 <= high < low + 0.001
    True
    """

    max_bytes: int | None = None

    def _check_options(self) -> None:
        if self.max_bytes is not None:
            require_count("max_bytes", self.max_bytes, 2 * _LEAST_BYTES)

    def _meaning(self) -> dict[str, Any]:
        return {"max_bytes": self.max_bytes or _USUAL_BYTES}

    def store(self, shared_by: int) -> Store:
        if self.max_bytes is None:
            return SketchStore(max(_USUAL_BYTES // shared_by, _ACCURATE_BYTES))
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
        self.max_points = int(max_bytes * _POINT_SHARE) // BYTES_PER_POINT
        self.points = NO_POINTS
        self._hold(EMPTY, [])

    def _hold(self, ordered: Run, fresh: list[Run]) -> None:
        """Set the rows that wait: those that a read has sorted, and the others."""
        self._ordered, self._fresh = ordered, fresh
        self._row_bytes = sum(map(_bytes, [ordered, *fresh]))

    @property
    def _room(self) -> int:
        return self.max_bytes - BYTES_PER_POINT * len(self.points.scores)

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
        if not len(self.points.scores) and _bytes(compact := runs.smallest_form(rows)) <= enough:
            self._hold(compact, [])
        else:
            self._summarise(rows)

    def _sorted_rows(self) -> Run:
        return runs.merge_sorted(self._ordered, runs.sort(self._fresh)) if self._fresh else self._ordered

    def _summarise(self, rows: Run) -> None:
        self.points = self.points.plus_rows(rows, self.max_points).thinned(self.max_points)
        self._hold(EMPTY, [])

    @np.errstate(over="ignore")
    def merge(self, other: Self, factor: float = 1.0) -> None:
        waiting = [other._ordered, *other._fresh]
        if len(other.points.scores):
            self.points = self.points.plus(other.points.scaled(factor)).thinned(self.max_points)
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
        return runs.merge_sorted(rows, self.points.estimate()) if len(self.points.scores) else rows

    @np.errstate(over="ignore")
    def envelope(self) -> tuple[Run, Run]:
        rows = self._waiting()
        if not self.points.down.any():
            exact = self.run()
            return exact, exact
        low, high = (runs.merge_sorted(Run(rows.scores, rows.weights), end) for end in self.points.envelope())
        return low, high

    @np.errstate(over="ignore")
    def dump(self) -> dict[str, Any]:
        rows = self._waiting()
        return {"rows": rows.dump(), **self.points._asdict()}

    def restore(self, saved: DumpReader) -> None:
        rows = Run.restore(saved.part("rows"))
        scores = saved.array("scores", "d", low=-np.inf)
        self.points = SummaryPoints(
            scores, *(saved.array(name, "d", scores.shape, 0) for name in SummaryPoints._fields[1:])
        )
        self._hold(rows, [])
        require(
            len(scores) <= self.max_points and self._row_bytes <= self.max_bytes, "a sketch is over its size"
        )
        in_order = (scores[1:] > scores[:-1]).all() and (rows.scores[1:] >= rows.scores[:-1]).all()
        require(in_order, "a sketch is out of order")
        require(self.points.balanced, "a sketch's weights do not add up")


def _bytes(run: Run) -> int:
    scores, weights, squares = run
    if weights is None:
        return scores.nbytes
    return scores.nbytes + weights.nbytes * (1 if squares is None or squares is weights else 2)

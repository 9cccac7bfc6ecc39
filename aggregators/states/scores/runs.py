"""Runs of one class's scores, and the arithmetic on them."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from aggregators._util.arrays import Array, dot
from aggregators._util.grouping import ordered_bits, spans, starts
from aggregators._util.threads import helper_thread, map_in_threads
from aggregators.states.dump_reader import DumpReader, require

IN_PARALLEL = 1 << 17  # scores in a class above which a read shares its work with a second thread
_WORTH_COLLAPSING = 64  # fewer scores take less memory than the objects around them
SCAN_BLOCK = 1 << 14  # scores looked up at a time, so that a read needs little memory


class Run(NamedTuple):
    """Scores with their weights. The arrays are never changed in place, so runs may be shared.

    Without `weights` each entry is one row of weight 1. `squares` is the sum of the squared weights of
    the rows that an entry stands for; without it each entry is one row. When it is the very same array
    as `weights`, both are counts of unweighted rows.
    """

    scores: Array
    weights: Array | None = None
    squares: Array | None = None

    @property
    def size(self) -> int:
        return len(self.scores)

    @property
    def total(self) -> float:
        return self.size if self.weights is None else float(self.weights.sum())

    @property
    def total_squares(self) -> float:
        return self.total if self.unweighted else float(self.each_square().sum())

    @property
    def draws(self) -> float:
        """How many equal rows the weights amount to."""
        squares = self.total_squares
        return self.total / squares * self.total if squares else 0.0

    def sum_by_squares(self, values: Array) -> float:
        """The sum of a value for each entry, times the squared weights of its rows."""
        return float(values.sum()) if self.weights is None else dot(values, self.each_square())

    @property
    def unweighted(self) -> bool:
        return self.weights is self.squares

    def each_weight(self) -> Array:
        return np.ones(self.size) if self.weights is None else self.weights

    def each_square(self) -> Array:
        return self.each_weight() ** 2 if self.squares is None else self.squares

    def take(self, index: Array | slice) -> Run:
        weights = None if self.weights is None else self.weights[index]
        squares = weights if self.unweighted else None if self.squares is None else self.squares[index]
        return Run(self.scores[index], weights, squares)

    def gathered(self, positions: Array) -> Run:
        """Like `take`, and faster, for positions that are known to be in range."""
        if self.weights is None:
            return Run(self.scores.take(positions, mode="clip"))
        if self.squares is not None:
            return self.take(positions)
        each = map_in_threads if len(positions) > IN_PARALLEL else map  # a long gather waits for memory
        return Run(*each(lambda column: column.take(positions, mode="clip"), (self.scores, self.weights)))

    def scaled(self, factor: float) -> Run:
        if factor == 1:
            return self
        squares = None if self.squares is None else self.squares * factor * factor
        run = Run(self.scores, self.each_weight() * factor, squares)
        return run.take(np.flatnonzero(run.each_weight()))

    def dump(self) -> dict[str, Any]:
        squares = None if self.unweighted else self.squares
        return {"scores": self.scores, "weights": self.weights, "squares": squares, "counts": self.unweighted}

    @classmethod
    def restore(cls, saved: DumpReader) -> Run:
        scores = saved.array("scores", "df", low=-math.inf)
        weights, squares = (
            saved.array(name, "d", scores.shape, 0) if saved.has(name) else None
            for name in ("weights", "squares")
        )
        require(weights is not None or squares is None, "squared weights come without weights")
        return cls(scores, weights, weights if saved.value("counts", bool) else squares)


EMPTY = Run(np.zeros(0, np.float32))


def concatenate(runs: Sequence[Run]) -> Run:
    """The runs end to end, in new arrays."""
    if len(runs) == 1 and runs[0].weights is None:
        return Run(runs[0].scores.copy())
    scores = np.concatenate([run.scores for run in runs])
    if all(run.weights is None for run in runs):
        return Run(scores)
    weights = np.concatenate([run.each_weight() for run in runs])
    if all(run.unweighted for run in runs):
        return Run(scores, weights, weights)
    if all(run.squares is None for run in runs):
        return Run(scores, weights)
    return Run(scores, weights, np.concatenate([run.each_square() for run in runs]))


def sort(runs: Sequence[Run]) -> Run:
    """All the runs' entries in ascending order, in new arrays."""
    return sort_own(concatenate(runs or [EMPTY]))


def sort_own(run: Run) -> Run:
    """Like `sort`, for a run that nothing else refers to: it may be sorted in place."""
    if run.weights is None:
        run.scores.sort()
        return run
    if run.size < 4096:
        return run.take(run.scores.argsort())
    # Sorting words of a score's high bits and its position takes half the time of argsort.
    position_bits = run.size.bit_length()
    words = ordered_bits(run.scores.astype(np.float64))
    words &= -1 << position_bits
    words |= np.arange(run.size)
    words.sort()
    words &= (1 << position_bits) - 1
    run = run.gathered(words)
    del words
    # Scores that differ only in their low bits may be out of order. Mostly they are few.
    wrong = run.scores[1:] < run.scores[:-1]
    if wrong.any():
        places: Any = slice(None)
        if np.count_nonzero(wrong) < run.size // 64:
            places = _sharing_high_bits(run.scores, np.flatnonzero(wrong), position_bits)
        order = run.scores[places].argsort()
        for column in {id(column): column for column in run if column is not None}.values():
            column[places] = column[places].take(order)
    return run


def _sharing_high_bits(scores: Array, rows: Array, low_bits: int) -> Array:
    """The positions of all scores, sorted by their high bits, that share those with one of `rows`."""
    high = ordered_bits(scores.astype(np.float64))
    high >>= low_bits
    stretches = high[rows][starts(high[rows])]
    first = high.searchsorted(stretches)
    stretch, offset = spans(high.searchsorted(stretches, "right") - first)
    return np.asarray(first[stretch] + offset)


def merge_sorted(long: Run, short: Run) -> Run:
    """Two sorted runs as one, by a scan."""
    if long.size < short.size:
        long, short = short, long
    if not short.size:
        return long
    if long.weights is None and short.weights is None:
        run = Run(np.concatenate((long.scores, short.scores)))
        run.scores.sort(kind="stable")  # this sort finds the two runs, and merges them
        return run
    places = count_below(long.scores, short.scores) + np.arange(short.size)
    from_long = np.ones(long.size + short.size, bool)
    from_long[places] = False

    def weave(many: Array, few: Array) -> Array:
        woven = np.empty(len(from_long), np.result_type(many, few))
        woven[from_long], woven[places] = many, few
        return woven

    scores, weights = weave(long.scores, short.scores), weave(long.each_weight(), short.each_weight())
    if long.unweighted and short.unweighted:
        return Run(scores, weights, weights)
    if long.squares is None and short.squares is None:
        return Run(scores, weights)
    return Run(scores, weights, weave(long.each_square(), short.each_square()))


def collapse(run: Run) -> Run:
    """A sorted run with one entry for each distinct score."""
    firsts = starts(run.scores)
    if len(firsts) == run.size:
        return run
    if run.weights is None:
        counts = np.diff(firsts, append=run.size).astype(np.float64)
        return Run(run.scores[firsts], counts, counts)
    weights = np.add.reduceat(run.weights, firsts)
    return Run(
        run.scores[firsts], weights, weights if run.unweighted else np.add.reduceat(run.each_square(), firsts)
    )


def smallest_form(run: Run) -> Run:
    """A sorted run with its ties collapsed or spelled out, whichever takes less memory."""
    if run.weights is None and run.size < _WORTH_COLLAPSING:
        return run
    width = run.scores.itemsize
    distinct = 1 + np.count_nonzero(run.scores[1:] != run.scores[:-1])
    if not run.unweighted:
        worthwhile = run.squares is not None or distinct * (width + 16) < run.size * (width + 8)
        return collapse(run) if worthwhile else run
    if distinct * (width + 8) < run.total * width:
        return collapse(run)
    return run if run.weights is None else Run(run.scores.repeat(run.weights.astype(np.intp)))


def running_total(weights: Array) -> Array:
    """0 and then each partial sum. Summing in two levels keeps rounding from growing with the length."""
    if len(weights) < 4096:
        flat = np.zeros(len(weights) + 1)
        np.add.accumulate(weights, out=flat[1:])
        return flat
    width = 1024
    sums = np.zeros((len(weights) // width + 1, width))
    flat = sums.reshape(-1)[: len(weights) + 1]
    flat[1:] = weights
    np.cumsum(sums, axis=1, out=sums)
    sums[1:] += sums[:-1, -1].cumsum()[:, np.newaxis]
    return flat


def count_below(scores: Array, needles: Array) -> Array:
    """Like `scores.searchsorted(needles)` for ascending needles. Merging many of them takes half the time."""
    if len(needles) < 512 or len(scores) > 8 * len(needles):
        return scores.searchsorted(needles)
    order = np.concatenate([needles, scores]).argsort(kind="stable")  # linear, as both are sorted
    return np.flatnonzero(order < len(needles)) - np.arange(len(needles))


class CumulativeWeights:
    """A sorted run that can say how much of its weight lies above any score."""

    def __init__(self, run: Run) -> None:
        self.run = run
        self._from_top: Array | None = None

    def ready(self) -> CumulativeWeights:
        """Work out the running total now, as before two threads share this."""
        if self._from_top is None and self.run.weights is not None:
            self._from_top = running_total(self.run.weights[::-1])
        return self

    def from_position(self, positions: Array) -> Array:
        """The weight of the entries at and after each position."""
        entries: Array = self.run.size - positions
        from_top = self.ready()._from_top
        return entries if from_top is None else from_top.take(entries)

    def above(self, needles: Array) -> tuple[Array, Array]:
        """For each of some ascending scores: the weight strictly above it, and at or above it."""
        scores = self.run.scores
        if needles.dtype != scores.dtype:  # NumPy would widen all our scores for each search
            return self._above_other_width(needles)
        start = scores.searchsorted(needles[0])
        window = scores[start : scores.searchsorted(needles[-1], "right")]
        left = count_below(window, needles)
        at_or_above = self.from_position(left + start)
        tied = np.flatnonzero(window.take(left, mode="clip") == needles) if len(window) else ()
        if not len(tied):
            return at_or_above, at_or_above
        left[tied] = window.searchsorted(needles[tied], "right")
        return self.from_position(left + start), at_or_above

    def _above_other_width(self, needles: Array) -> tuple[Array, Array]:
        rounded = needles.astype(self.run.scores.dtype)
        above, at_or_above = self.above(rounded)
        return np.where(rounded > needles, at_or_above, above), np.where(
            rounded < needles, above, at_or_above
        )


def blocks(run: Run) -> Iterator[Run]:
    """A run in short pieces."""
    if 0 < run.size <= SCAN_BLOCK:
        yield run
    else:
        yield from (run.take(slice(start, start + SCAN_BLOCK)) for start in range(0, run.size, SCAN_BLOCK))


def pairs_above(others: CumulativeWeights, run: Run) -> float:
    """Twice the weight of the pairs in which the score of `others` is higher, a tie counting half.

    For rows without weights this is a Python integer, exact however large.
    """
    if run.size <= IN_PARALLEL:
        return _pairs_above(others, run)
    lower, upper = run.take(slice(run.size // 2)), run.take(slice(run.size // 2, None))
    with helper_thread() as beside:
        theirs: Iterator[float] = beside(_pairs_above, [others.ready()], [upper])
        return _pairs_above(others, lower) + next(theirs)


def _pairs_above(others: CumulativeWeights, run: Run) -> float:
    theirs, ours = others.run.scores, run.scores
    if (
        run.weights is others.run.weights is None
        and len(theirs)
        and len(ours) <= SCAN_BLOCK
        and ours.dtype == theirs.dtype
    ):
        below = count_below(theirs, ours)
        if not np.count_nonzero(theirs.take(below, mode="clip") == ours):  # no ties, as is usual
            return 2 * (len(theirs) * len(ours) - int(np.add.reduce(below)))
    doubled: float = 0
    for block in blocks(run):
        above, at_or_above = others.above(block.scores)
        both = above + at_or_above
        doubled += both.sum().item() if block.weights is None else dot(both, block.weights)
    return doubled

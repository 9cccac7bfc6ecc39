"""A random sample of each class's scores, in fixed memory."""

from __future__ import annotations

import zlib
from typing import Any, Self

import numpy as np

from aggregators._util.arrays import Array
from aggregators._util.options import require_count
from aggregators.states.dump_reader import DumpReader, require
from aggregators.states.scores import runs
from aggregators.states.scores.buffers import Buffer, Store
from aggregators.states.scores.runs import EMPTY, Run

_ROWS_TO_RESOLVE = 100  # sampled rows above a cut that place it to about a tenth


class Reservoir(Buffer):
    """Keep, for each class, its `size` highest scores exactly and a fair sample of `size` of the others.

    Args:
        size: How many scores of each class are kept exactly, and how many more are sampled.
        seed: Makes the sample repeat, given the same batches. Workers still draw independently.

    >>> auc = ag.AUC(buffer=ag.Reservoir(1000, seed=0))
    >>> auc.update([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8])
    >>> auc.compute()
    0.75
    """

    size: int
    seed: int | None = None

    def _check_options(self) -> None:
        require_count("size", self.size)
        if self.seed is not None:
            require_count("seed", self.seed, 0, 2**128)

    def store(self, shared_by: int) -> Store:
        return ReservoirStore(self.size, self.seed)


def generator(seed: int | None, draws: int, *data: Array) -> np.random.Generator:
    """Random numbers that repeat from run to run, yet differ on workers that began with the same seed."""
    checksums = [zlib.crc32(np.ascontiguousarray(each).data) for each in data]
    return np.random.default_rng(None if seed is None else [seed, draws, *checksums])


class ReservoirStore(Store):
    """An exact `tail` of the highest distinct scores, above a priority sample of the `body`.

    A row's priority is its weight over a uniform draw, and the highest priorities stay. That is a fair
    sample of any union, whatever the parts' sizes and weights (Duffield, Lund and Thorup, 2007).
    """

    certain = False

    def __init__(self, size: int, seed: int | None) -> None:
        self.size, self.seed = size, seed
        self.tail = self.body = EMPTY  # both ascending
        self.priorities: Array = np.zeros(0)
        self.threshold = 0.0  # the highest priority that was turned away
        self.body_weight = 0.0
        self._draws = 0
        self._waiting: list[Run] = []
        self._waiting_size = 0

    def add(self, run: Run) -> None:
        self._waiting.append(run)
        self._waiting_size += run.size + 16
        if self._waiting_size > self.size:
            self._settle()

    def _settle(self) -> None:
        if not self._waiting:
            return
        new, low = runs.concatenate(self._waiting), EMPTY
        self._waiting, self._waiting_size = [], 0
        if self.tail.size == self.size:
            high = new.scores >= self.tail.scores[0]
            new, low = new.take(np.flatnonzero(high)), new.take(np.flatnonzero(~high))
        top = runs.collapse(runs.merge_sorted(self.tail, runs.sort([new])))
        self.tail = runs.concatenate([top.take(slice(-self.size, None))])
        demoted = runs.concatenate([low, top.take(slice(-self.size))])
        if demoted.size:
            weights = demoted.each_weight()
            self._draws += demoted.size
            draws = 1 - generator(self.seed, self._draws, demoted.scores, weights).random(demoted.size)
            self.body_weight += demoted.total
            self._sample(demoted, weights / draws)

    def _sample(self, candidates: Run, priorities: Array) -> None:
        hopeful = np.flatnonzero(priorities > self.threshold)
        body = runs.concatenate([self.body, candidates.take(hopeful)])
        priorities = np.concatenate([self.priorities, priorities[hopeful]])
        if len(priorities) > self.size:
            self.threshold = max(
                self.threshold, float(np.partition(priorities, -self.size - 1)[-self.size - 1])
            )
        kept = np.flatnonzero(priorities > self.threshold)
        kept = kept[body.scores[kept].argsort(kind="stable")]
        self.body, self.priorities = body.take(kept), priorities[kept]

    def merge(self, other: Self, factor: float = 1.0) -> None:
        other._settle()
        self._draws += other._draws
        self.body_weight += other.body_weight * factor
        self.threshold = max(self.threshold, other.threshold * factor)
        body = other.body
        if (
            factor != 1
        ):  # not `scaled`, which drops entries that underflow, and so would lose their priorities
            body = Run(body.scores, body.each_weight() * factor, body.each_square() * factor * factor)
        self._sample(body, other.priorities * factor)
        self.add(other.tail.scaled(factor))
        self._settle()

    def run(self) -> Run:
        self._settle()
        body = self.body
        if self.threshold and body.size:
            own = body.each_weight()
            weights = np.maximum(own, self.threshold)
            # The squares include the variance of sampling, which is how it reaches the intervals.
            squares = weights * (body.each_square() / own + weights - own)
            body = Run(body.scores, weights, squares).scaled(self.body_weight / weights.sum())
        return runs.merge_sorted(body, self.tail)

    def envelope(self) -> tuple[Run, Run]:
        raise TypeError(
            "a Reservoir is a random sample, and has no certain bounds; use Sketch, or interval()"
        )

    def resolves(self, score: float) -> bool:
        self._settle()
        if not self.threshold or (self.tail.size and score >= self.tail.scores.item(0)):
            return True
        return int(np.count_nonzero(self.body.scores >= np.float64(score))) >= min(
            _ROWS_TO_RESOLVE, self.size
        )

    def dump(self) -> dict[str, Any]:
        self._settle()
        totals = {"threshold": float(self.threshold), "body_weight": float(self.body_weight)}
        sample = {"tail": self.tail.dump(), "body": self.body.dump(), "priorities": self.priorities}
        return sample | totals | {"draws": self._draws}

    def restore(self, saved: DumpReader) -> None:
        self.tail, self.body = Run.restore(saved.part("tail")), Run.restore(saved.part("body"))
        for run in self.tail, self.body:
            require(
                run.size <= self.size and (run.scores[1:] >= run.scores[:-1]).all(),
                "a sample is out of order",
            )
        self.priorities = saved.array("priorities", "d", (self.body.size,), 0)
        self.threshold, self._draws = saved.number("threshold", 0), saved.count("draws")
        self.body_weight = saved.number("body_weight", 0)

"""A memory of query ids that has a fixed size, and never claims an id that it was not given."""

from __future__ import annotations

import hashlib
from typing import Any, NamedTuple

import numpy as np

from aggregators._util.arrays import Array
from aggregators._util.chunks import joined
from aggregators.states.base import Moves
from aggregators.states.dump_reader import DumpReader, require


def id_codes(ids: Array) -> Array:
    """An int64 for each id, the same in every process: the id itself, or else 64 bits of its hash."""
    if ids.dtype.kind in "bi":
        return ids.astype(np.int64)
    return np.fromiter(map(_code, ids.tolist()), np.int64, len(ids))


def _code(value: int | str) -> int:
    if isinstance(value, int) and -(2**63) <= value < 2**63:
        return value
    digest = hashlib.blake2b(str(value).encode(errors="surrogatepass"), digest_size=8).digest()
    return int.from_bytes(digest, "little", signed=True)


def _scrambled(numbers: Array) -> Array:
    """The finaliser of SplitMix64, which takes 0 to 0 and scatters all else."""
    words = numbers.astype(np.uint64)
    for shift, multiplier in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1):
        words ^= words >> np.uint64(shift)
        words *= np.uint64(multiplier)
    return words


class Ranges(NamedTuple):
    """Ranges of consecutive codes, each in one slot."""

    slot: Array
    first: Array
    length: Array

    @classmethod
    def single(cls, slots: Array, codes: Array) -> Ranges:
        return cls(slots.astype(np.int64), codes, np.ones(len(codes), np.int64))

    def ends(self) -> tuple[Array, Array]:
        """The first and last of each range, on one line where the slots lie far apart."""
        first = self.first + _scrambled(self.slot).view(np.int64)
        return first, first + (self.length - 1)

    def at(self, positions: Array) -> Ranges:
        return Ranges(*(column[positions] for column in self))

    def overlapping(self) -> Array:
        """The slots in which two ranges share a code."""
        first, last = self.ends()
        order = first.argsort()
        return np.asarray(self.slot[order[1:][first[order][1:] <= last[order][:-1]]])


class SeenIds:
    """The latest ids, and a sample of the older ones that is chosen by their hash.

    Every worker samples the same ids, so a stream or a merge that repeats many of them is sure to repeat one
    that is remembered. Consecutive integers take one entry, however many they are.
    """

    LIMIT = 4096  # entries

    def __init__(self, ranges: Ranges | None = None) -> None:
        self.ranges = Ranges(*np.zeros((3, 0), np.int64)) if ranges is None else ranges  # oldest first
        self._sorted: tuple[Array, Array] | None = None

    def holds(self, ranges: Ranges) -> Array:
        """Whether any id of each range is remembered."""
        if not len(self.ranges.slot):
            return np.zeros(len(ranges.slot), bool)
        if self._sorted is None:
            first, last = self.ranges.ends()
            order = first.argsort()
            self._sorted = first[order], np.maximum.accumulate(last[order])
        (first, last), (low, high) = self._sorted, ranges.ends()
        at = first.searchsorted(high, "right") - 1
        held: Array = (at >= 0) & (low <= last[at])
        return held

    def moved(self, moves: Moves) -> Ranges:
        entries, slots, _ = moves.of_entries(self.ranges.slot)
        return self.ranges.at(entries)._replace(slot=slots.astype(np.int64))

    def plus(self, more: Ranges) -> SeenIds:
        """A memory that has these ids too, and has forgotten others if it must."""
        if not len(more.slot):
            return self
        ranges = _united(joined([self.ranges, more]))
        if (older := len(ranges.slot) - self.LIMIT // 2) > self.LIMIT // 2:
            priority = _scrambled(ranges.first[:older] + 1) / ranges.length[:older]
            sample = np.sort(priority.argpartition(self.LIMIT // 2)[: self.LIMIT // 2])
            ranges = ranges.at(np.append(sample, np.arange(older, len(ranges.slot))))
        return SeenIds(ranges)

    def dump(self) -> dict[str, Any]:
        return self.ranges._asdict()

    @classmethod
    def restored(cls, saved: DumpReader, slots: int) -> SeenIds:
        slot = saved.array("slot", "i", low=0, high=slots - 1)
        ranges = Ranges(
            slot, saved.array("first", "i", slot.shape), saved.array("length", "i", slot.shape, 1)
        )
        require(len(slot) <= cls.LIMIT and not len(ranges.overlapping()), "the remembered ids overlap")
        return cls(ranges)


def _united(ranges: Ranges) -> Ranges:
    """Ranges that touch or overlap as one, which is as recent as its latest part."""
    first, last = ranges.ends()
    order = first.argsort()
    first, reach = first[order], np.maximum.accumulate(last[order])
    begins = np.flatnonzero(np.append(True, first[1:] - 1 > reach[:-1]))
    if len(begins) == len(order):
        return ranges
    length = np.maximum.reduceat(reach, begins) - first[begins] + 1
    united = ranges.at(order[begins])._replace(length=length)
    return united.at(np.maximum.reduceat(order, begins).argsort())

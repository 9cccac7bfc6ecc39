"""Sets of whole numbers, such as times or windows, kept as ranges."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from aggregators._util.arrays import Array
from aggregators.compose.time.watermark import FOREVER, NEVER
from aggregators.states.dump_reader import DumpReader, require

MAX_RANGES = 1 << 10  # beyond so many, the narrowest gaps are filled in


@dataclass(frozen=True, eq=False)
class Ranges:
    """The numbers from each even one of the ascending `edges` up to, but not including, the next."""

    edges: Array

    @classmethod
    def of(cls, starts: Array, stops: Array) -> Ranges:
        """The union of ranges that may overlap, or be empty."""
        kept = np.flatnonzero(starts < stops)
        kept = kept[starts[kept].argsort()]
        starts, stops = starts[kept], np.maximum.accumulate(stops[kept])
        widths = starts[1:].astype(np.float64) - stops[:-1]
        gaps = np.flatnonzero(starts[1:] > stops[:-1])
        gaps = np.sort(gaps[widths[gaps].argsort()[1 - MAX_RANGES :]])
        return cls(np.sort(np.concatenate([starts[:1], stops[gaps], starts[gaps + 1], stops[-1:]])))

    @classmethod
    def outside(cls, start: int, stop: int) -> Ranges:
        """All numbers but those of one range."""
        if start >= stop:
            return cls(np.array([NEVER, FOREVER]))
        return cls(np.array([NEVER, start] * (start > NEVER) + [stop, FOREVER] * (stop < FOREVER), np.int64))

    def __bool__(self) -> bool:
        return bool(len(self.edges))

    def __invert__(self) -> Ranges:
        edges = np.concatenate([[NEVER], self.edges, [FOREVER]])
        return Ranges.of(edges[::2], edges[1::2])

    def __or__(self, other: Ranges) -> Ranges:
        if not (self and other):
            return self or other
        edges = np.concatenate([self.edges, other.edges])
        return Ranges.of(edges[::2], edges[1::2])

    def __and__(self, other: Ranges) -> Ranges:
        return ~(~self | ~other) if self and other else NOTHING

    def overlaps(self, starts: Array, stops: Array) -> Array:
        """Whether each of these ranges has a number in the set."""
        place = self.edges.searchsorted(starts, "right")
        return np.asarray((place % 2 == 1) | (self.edges.searchsorted(stops) > place))

    def removed_from(self, first: Array, last: Array) -> tuple[Array, Array]:
        """Of each range from `first` through `last`, the latest stretch outside the set. It may be empty."""
        if not self or first.min(initial=FOREVER) >= self.edges[-1]:
            return first, last
        edges = np.concatenate([[NEVER], self.edges])
        place = self.edges.searchsorted(last, "right")
        last = np.where(place % 2 == 1, edges[place] - 1, last)
        return np.maximum(first, edges[place - place % 2]), last

    @classmethod
    def restored(cls, saved: DumpReader, name: str, low: int = NEVER, high: int = FOREVER) -> Ranges:
        edges = saved.array(name, "i", low=low, high=high)
        require(len(edges) % 2 == 0 and (edges[1:] > edges[:-1]).all(), f"{name} is out of order")
        return cls(edges)


NOTHING = Ranges(np.zeros(0, np.int64))

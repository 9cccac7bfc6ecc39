"""A dict of integers in NumPy arrays."""

from __future__ import annotations

import numpy as np

from aggregators._util.arrays import Array, extremes
from aggregators._util.grouping import grown, starts

GOLDEN = np.uint64(0x9E3779B97F4A7C15)  # 2**64 over the golden ratio, which spreads keys evenly


class IntegerTable:
    """A table from int64 keys to their order of arrival, searched for a whole array at a time.

    Keys in a narrow range index it directly, from `_origin`; any others are hashed.
    """

    def __init__(self) -> None:
        self.size = 0
        self._keys = np.zeros(1, np.int64)
        self._table = np.full(1, -1, np.int32)
        self._origin: int | None = 0

    @property
    def keys(self) -> Array:
        return self._keys[: self.size]

    def _homes(self, keys: Array) -> tuple[Array, Array]:
        """Where each key is tried first, and its hash, which gives the stride from there."""
        # One multiplication would do for most keys, but pairs packed into a word collide in long chains.
        mixed = keys.view(np.uint64) * GOLDEN
        mixed ^= mixed >> np.uint64(32)
        mixed *= GOLDEN
        places = mixed >> np.uint64(65 - len(self._table).bit_length())
        return places.view(np.int64), mixed.view(np.int64)

    def _probe(self, places: Array, hashes: Array) -> Array:
        following: Array = (places + (hashes >> 8 | 1)) & (len(self._table) - 1)
        return following

    def find(self, keys: Array) -> Array:
        """Each key's code, or -1."""
        if self._origin is not None:  # both ends of the table stay empty, for the keys beyond them
            return self._table.take(keys - self._origin, mode="clip").astype(np.intp)
        places, hashes = self._homes(keys)
        codes = self._table.take(places).astype(np.intp)
        rows = np.flatnonzero((self._keys.take(codes) != keys) & (codes >= 0))
        places, hashes, keys = places[rows], hashes[rows], keys[rows]
        while len(rows):
            places = self._probe(places, hashes)
            found = codes[rows] = self._table.take(places)
            wrong = np.flatnonzero((self._keys.take(found) != keys) & (found >= 0))
            rows, places, hashes, keys = rows[wrong], places[wrong], hashes[wrong], keys[wrong]
        return codes

    def _place(self, first: int) -> None:
        codes = np.arange(first, self.size)
        if self._origin is not None:
            self._table[self._keys[codes] - self._origin] = codes
            return
        places, hashes = self._homes(self._keys[codes])
        while len(codes):
            free = self._table[places] < 0
            self._table[places[free]] = codes[free]
            lost = self._table[places] != codes
            codes, hashes = codes[lost], hashes[lost]
            places = self._probe(places[lost], hashes)

    def rebuild(self, size: int) -> None:
        self.size = size
        least, greatest = extremes(self.keys) if size else (0, 0)
        margin = (greatest - least) // 2 + 8
        direct = margin <= 2 * size + 8 and -(2**62) < least <= greatest < 2**62
        self._origin = least - margin if direct else None
        self._table = np.full(4 * margin if direct else max(8, 4 << size.bit_length()), -1, np.int32)
        self._place(0)

    def _has_room(self, new: Array) -> bool:
        if self._origin is None:
            return 2 * self.size <= len(self._table)
        return bool(self._origin < new.item(0) and new.item(-1) < self._origin + len(self._table) - 1)

    def encode(self, keys: Array) -> Array:
        """Each key's code. New keys get the next codes, in the order in which they come."""
        codes = self.find(keys)
        if len(codes) and codes.item(codes.argmin()) < 0:
            unknown = np.flatnonzero(codes < 0)
            keys = keys[unknown]
            order = keys.argsort()
            firsts = order[starts(keys[order])]
            start, self.size = self.size, self.size + len(firsts)
            self._keys = grown(self._keys, self.size)
            self._keys[start : self.size] = keys[np.sort(firsts)]
            if self._has_room(keys[firsts]):
                self._place(start)
            else:
                self.rebuild(self.size)
            codes[unknown] = self.find(keys)
        return codes

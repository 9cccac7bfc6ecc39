"""Appending pieces cheaply, and compacting them once enough have come."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Generic, TypeVar

import numpy as np

Piece = TypeVar("Piece", bound=tuple[Any, ...])


def joined(pieces: Sequence[Piece]) -> Piece:
    """Named tuples of columns, joined into one."""
    if len(pieces) == 1:
        return pieces[0]
    return type(pieces[0])(*map(np.concatenate, zip(*pieces, strict=True)))


class ChunkBuffer(Generic[Piece]):
    """Entries that are appended cheaply, and boiled down by `reduce` once `growth` times as many wait.

    Work stays in proportion to what was added. Pieces are never changed in place, so buffers may share them.
    """

    PIECE_COST = 32  # a piece's own memory, in entries
    SLACK = 1 << 13

    def __init__(
        self,
        start: Piece,
        reduce: Callable[[Piece], Piece],
        growth: float = 0.5,
        join: Callable[[Sequence[Piece]], Piece] = joined,
    ) -> None:
        self._join = join
        self._pieces, self._reduce, self._growth, self._waiting = [start], reduce, growth, 0

    def add(self, piece: Piece) -> None:
        self._pieces.append(piece)
        self._waiting += len(piece[0]) + self.PIECE_COST
        if self._waiting > len(self._pieces[0][0]) * self._growth + self.SLACK:
            self.whole()

    def whole(self) -> Piece:
        if len(self._pieces) > 1:
            self._pieces, self._waiting = [self._reduce(self._join(self._pieces))], 0
        return self._pieces[0]

"""The line that each id has in a ledger."""

from __future__ import annotations

from typing import Any

import numpy as np

from aggregators._util.arrays import Array
from aggregators.states.keys.codebook import Codebook

_INT64 = range(-(2**63), 2**63)


class IdBook(Codebook):
    """A codebook that also takes ids one at a time. Single integers wait in a dict, to be entered in bulk."""

    WAITING = 1 << 12

    def __init__(self) -> None:
        super().__init__()
        self._newest: dict[int, int] = {}

    def __len__(self) -> int:
        return super().__len__() + len(self._newest)

    def line_of(self, name: Any) -> int:
        """Like `encode`, for one Python string or integer."""
        if self._objects is not None:
            return self._objects[name]
        if type(name) is not int or name not in _INT64 or self._boolean:
            return int(self.encode(np.array([name], object))[0])
        if name in self._newest:
            return self._newest[name]
        line: int = self._integers.find(np.array([name])).item()
        if line < 0:
            line = self._newest[name] = len(self)
            if len(self._newest) >= self.WAITING:
                self._enter_newest()
        return line

    def _enter_newest(self) -> None:
        if self._newest:
            newest, self._newest = self._newest, {}
            super().encode(np.array(list(newest)))  # new values get codes in the order they come

    def values(self) -> Array:
        self._enter_newest()
        return super().values()

    def encode(self, values: Array) -> Array:
        self._enter_newest()
        return super().encode(values)

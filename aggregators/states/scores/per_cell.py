"""What the states that keep scores in stores share: dealing rows out, merging and saving."""

from __future__ import annotations

from typing import Any, Generic, Protocol, Self, TypeVar

import numpy as np

from aggregators._util.arrays import Array
from aggregators._util.grouping import stable_order, starts
from aggregators.states.base import Moves, Plain, State
from aggregators.states.dump_reader import DumpReader
from aggregators.states.rows import Rows
from aggregators.states.scores.buffers import Buffer, Store
from aggregators.states.scores.runs import Run, concatenate
from aggregators.states.scores.tagged import Tagged


class Keeper(Protocol):
    def merge(self, other: Self, factor: float) -> None: ...
    def dump(self) -> dict[str, Any]: ...
    def restore(self, saved: DumpReader) -> None: ...


Cell = TypeVar("Cell", bound=Keeper)


class PerCell(Plain, Generic[Cell]):
    """Each slot has `per_slot` cells, made when first needed. Rows are handed over by `owner` numbers."""

    ROWS_PER_OWNER = 512  # scattered rows wait until each owner's share is worth a call
    MAX_WAITING = 1 << 20

    buffer: Buffer
    stores_per_slot: int

    fades = resamples = True

    @property
    def approximate(self) -> bool:
        return self.buffer.approximate

    @property
    def fixed_size(self) -> bool:
        return self.buffer.approximate

    def for_resampling(self) -> State:
        return Tagged(self)

    def tagged(self, rows: Rows) -> tuple[Array, Array]:
        """For rows of several slots or columns: the number of each score's `store`, and the scores."""
        raise NotImplementedError

    def store(self, number: int) -> Store:
        """One of the stores, counting through each slot's in turn."""
        raise NotImplementedError

    def _start(self, per_slot: int, owners_per_slot: int) -> None:
        self.per_slot, self._owners_per_slot = per_slot, owners_per_slot
        self._cells: dict[int, Cell] = {}
        self._waiting: list[tuple[Array, Run]] = []
        self._waiting_size = 0
        self._nothing = self._new()  # a buffer that is too small refuses now, not at a later flush

    def _new(self) -> Cell:
        raise NotImplementedError

    def _hand_over(self, owner: int, run: Run) -> None:
        raise NotImplementedError

    def cell(self, number: int) -> Cell:
        return self._cells.get(number) or self._cells.setdefault(number, self._new())

    def read(self) -> list[Cell]:
        """Each slot's cells in turn."""
        self._deal()
        return [self._cells.get(number, self._nothing) for number in range(self.slots * self.per_slot)]

    def _wait(self, owners: Array, run: Run) -> None:
        """Keep rows, whose arrays are ours from now on, to be dealt out later."""
        narrowest = np.min_scalar_type(self.slots * self._owners_per_slot)  # less to hold, join and sort
        self._waiting.append((owners.astype(narrowest), run))
        self._waiting_size += run.size + 32
        worth_dealing = self.ROWS_PER_OWNER * self.slots * self._owners_per_slot
        if self._waiting_size > min(self.MAX_WAITING // run.scores[0].size, worth_dealing):
            self._deal()

    def _deal(self) -> None:
        if not self._waiting:
            return
        owners = np.concatenate([owners for owners, _ in self._waiting])
        order = stable_order(owners, self.slots * self._owners_per_slot)
        scores, weights, _ = concatenate([run for _, run in self._waiting])
        self._waiting, self._waiting_size, owners = [], 0, owners.take(order, mode="clip")
        firsts = starts(owners)
        edges = [*firsts.tolist(), len(owners)]
        for owner, start, end in zip(owners[firsts].tolist(), edges, edges[1:], strict=False):
            rows = order[start:end]
            own = None if weights is None else weights.take(rows, None, None, "clip")
            self._hand_over(owner, Run(scores.take(rows, 0, None, "clip"), own))

    def merge(self, other: Self, moves: Moves) -> None:
        other._deal()
        source, target, factor = moves.widened(self.per_slot)
        factors = [1.0] * len(source) if factor is None else factor.tolist()
        for theirs, ours, scale in zip(source.tolist(), target.tolist(), factors, strict=True):
            if scale and theirs in other._cells:
                self.cell(ours).merge(other._cells[theirs], scale)

    def dump(self) -> dict[str, Any]:
        self._deal()
        stores = [cell.dump() for cell in self._cells.values()]
        return {"cells": np.array(list(self._cells), np.int64), "stores": stores}

    def restore(self, saved: DumpReader) -> None:
        numbers = saved.array("cells", "i", low=0, high=self.slots * self.per_slot - 1)
        for number, part in zip(numbers.tolist(), saved.parts("stores", len(numbers)), strict=True):
            self.cell(number).restore(part)

"""The buffer for small batches that have passed the full check."""

from __future__ import annotations

from typing import Any

import numpy as np

from aggregators._util.arrays import Array
from aggregators.core.plan import Plan
from aggregators.states.rows import Rows

MAX_CELLS = 1 << 15  # batches wait until they hold this many values in a column
SMALL_BATCH = MAX_CELLS // 4
_BATCH_COST = 16  # a waiting batch's own memory, in values


class BatchBuffer:
    """Copies of batches that all have the same columns, types and widths. One append keeps a batch."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self.batches: list[Rows] = []
        # Of the waiting batches. An interrupt may leave the two counts too high, but never too low.
        self._form: list[Any] = []
        self._rows = self._cells = 0

    @property
    def rows(self) -> int:
        return sum([batch.size for batch in self.batches])

    def offer(self, rows: Rows, room: int) -> bool:
        """Keep a batch, unless it is large, is of another form, or would make more than `room` rows wait."""
        if self._cells > MAX_CELLS or self._rows + rows.size > room:
            return False
        copies: list[Array | None] = [None] * len(rows.columns)
        cells, form = 0, []
        for column in self._plan.staged:
            if (values := rows.columns[column]) is not None:
                if (cells := max(cells, values.size)) > SMALL_BATCH:
                    return False
                copies[column] = values.copy()
                form.append((column, values.dtype.char, values.shape[1:]))
        if self.batches and form != self._form:
            return False
        self._form, self._rows, self._cells = form, self._rows + rows.size, self._cells + cells + _BATCH_COST
        self.batches.append(Rows(rows.steps, copies, rows.size))
        return True

    def take(self) -> Rows:
        """Remove the waiting batches, and return them as one."""
        rows = self.batches[0]
        if len(self.batches) > 1:
            rows = Rows(rows.steps, [None] * len(rows.columns), self.rows)
            for column, _, _ in self._form:
                rows.columns[column] = np.concatenate([batch[column] for batch in self.batches])
        self.batches.clear()
        self._rows = self._cells = 0
        return rows

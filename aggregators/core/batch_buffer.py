"""Where small checked batches wait, so that states see them as one block."""

from __future__ import annotations

from typing import Any

import numpy as np

from aggregators._util.arrays import Array
from aggregators.core.plan import Plan
from aggregators.states.rows import Rows, column_forms

STAGE_CELLS = 1 << 15  # batches wait until they hold this many values in a column
SMALL_BATCH = STAGE_CELLS // 4
BATCH_COST = 16  # a waiting batch's own memory, in values


class BatchBuffer:
    """Copies of batches that all have the same columns, types and widths."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._batches: list[list[Array | None]] = []
        self._form: tuple[Any, ...] | None = None
        self.rows = self._cells = 0

    def offer(self, rows: Rows) -> bool:
        """Keep a copy of a batch, unless it is large, is of another form, or finds the stage full."""
        columns = [rows.columns[column] for column in self._plan.staged]
        cells, form = max([values.size for values in columns if values is not None]), column_forms(columns)
        if cells > SMALL_BATCH or self._cells > STAGE_CELLS or self._form not in (None, form):
            return False
        self._batches.append([None if values is None else values.copy() for values in columns])
        self._form, self.rows, self._cells = form, self.rows + rows.size, self._cells + cells + BATCH_COST
        return True

    def block(self) -> Rows:
        """All the waiting rows."""
        rows = Rows(self._plan.steps, [None] * len(self._plan.steps), self.rows)
        for column, pieces in zip(self._plan.staged, zip(*self._batches, strict=True), strict=True):
            rows.columns[column] = None if pieces[0] is None else np.concatenate(pieces)
        return rows

"""The buffer for small batches that have passed the full check."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from aggregators._util.arrays import Array
from aggregators.core.plan import Plan
from aggregators.states.rows import Rows, column_forms

MAX_CELLS = 1 << 15  # batches wait until they hold this many values in a column
SMALL_BATCH = MAX_CELLS // 4
_BATCH_COST = 16  # a waiting batch's own memory, in values


class _Waiting(NamedTuple):
    """A batch, with upper bounds on the rows and values that wait, itself included."""

    columns: list[Array | None]
    form: tuple[Any, ...]
    size: int
    rows_so_far: int
    cells_so_far: int


class BatchBuffer:
    """Copies of batches that all have the same columns, types and widths. One append keeps a batch."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self.batches: list[_Waiting] = []

    @property
    def rows(self) -> int:
        return sum(batch.size for batch in self.batches)

    def offer(self, rows: Rows, room: int) -> bool:
        """Keep a batch, unless it is large, is of another form, or would make more than `room` rows wait."""
        columns = [rows.columns[column] for column in self._plan.staged]
        cells, form = max([values.size for values in columns if values is not None]), column_forms(columns)
        _, last_form, _, rows_before, cells_before = (self.batches[-1:] or [(None, form, 0, 0, 0)])[0]
        if (
            cells > SMALL_BATCH
            or cells_before > MAX_CELLS
            or form != last_form
            or rows_before + rows.size > room
        ):
            return False
        copies = [None if values is None else values.copy() for values in columns]
        totals = rows_before + rows.size, cells_before + cells + _BATCH_COST
        self.batches.append(_Waiting(copies, form, rows.size, *totals))
        return True

    def take(self) -> Rows:
        """Remove the waiting batches, and return them as one."""
        plan, batches = self._plan, self.batches
        rows = Rows(plan.steps, [None] * len(plan.steps), self.rows)
        for column, pieces in zip(plan.staged, zip(*[batch.columns for batch in batches]), strict=True):  # noqa: B905
            rows.columns[column] = (
                pieces[0] if len(pieces) == 1 or pieces[0] is None else np.concatenate(pieces)
            )
        batches.clear()
        return rows

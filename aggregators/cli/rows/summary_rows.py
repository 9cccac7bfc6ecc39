"""A spreadsheet may close with a row of totals or averages, which is no prediction."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from aggregators._util.arrays import Array
from aggregators.cli.errors import BadValue

TOTAL = re.compile(r"\s*(grand |sub-?)?(totals?|sum)\s*:?\s*", re.IGNORECASE)
AVERAGE = re.compile(r"\s*(overall )?(averages?|avg\.?|means?)\s*:?\s*", re.IGNORECASE)
MOST_COLUMNS = 8  # that are looked at
MANY_ROWS = 1000


class Totals(NamedTuple):
    """For each numeric column of a file's rows so far: its sum, its largest magnitude and its count."""

    sums: Array = np.zeros(1)
    largest: Array = np.zeros(1)
    counts: Array = np.zeros(1)

    def after(self, numbers: Sequence[pa.Array], last_rows: Sequence[Sequence[str]], text: str) -> "Totals":
        """Add the numeric columns of `text`, unless one of its `last_rows` sums up the rows above it."""
        if not (numbers and last_rows):
            return self
        columns = np.full((min(len(numbers), MOST_COLUMNS), len(numbers[0])), np.nan)
        for column, each in zip(columns, numbers, strict=False):
            if each.type in (pa.float64(), pa.int64()):
                column[:] = each
        start = max(0, len(numbers[0]) - len(last_rows))
        with np.errstate(over="ignore", invalid="ignore"):
            totals = self._plus(columns[:, :start])
            for row, cells in zip(range(start, len(numbers[0])), last_rows, strict=False):
                if totals._are_summed_in(columns[:, row], cells):
                    raise BadValue(row, "this looks like a row of totals; delete it")
                if totals._are_averaged_in(columns[:, row], cells, text):
                    raise BadValue(row, "this looks like a row of averages; delete it")
                totals = totals._plus(columns[:, row : row + 1])
        return totals

    def _plus(self, columns: Array) -> "Totals":
        known = np.isfinite(columns)
        values = columns if known.all() else np.where(known, columns, 0)
        largest = np.maximum(self.largest, abs(values).max(axis=1, initial=0))
        return Totals(self.sums + values.sum(axis=1), largest, self.counts + np.count_nonzero(known, axis=1))

    def _are_summed_in(self, values: Array, cells: Sequence[str]) -> bool:
        if self.counts.max() < 2:
            return False
        if any(map(TOTAL.fullmatch, cells)):  # it may also sum rows that a resumed run has passed over
            return bool(((abs(values) >= 0.99 * abs(self.sums)) & (self.sums != 0)).any())
        # Without that name, chance must be ruled out: even the rows 0, 1, 2 and 3 end with their sum.
        if not (abs(values) > self.largest + (0 if "" in cells else 1)).any():
            return False
        known = np.isfinite(values) & (values != 0)
        return bool(known.sum() > 1 and np.allclose(values[known], self.sums[known], rtol=1e-3, atol=0))

    def _are_averaged_in(self, values: Array, cells: Sequence[str], text: str) -> bool:
        # Average is also a likely name for a group, which would then be on other rows too.
        is_named = any(AVERAGE.fullmatch(cell) and text.count(cell) == 1 for cell in cells)
        known = np.isfinite(values) & (self.counts > 1)
        if not (known.any() and (is_named or "" in cells)):
            return False
        means, rounding = self.sums[known] / self.counts[known], np.array(list(map(_rounding, values[known])))
        are_means = bool((abs(values[known] - means) <= rounding).all())
        if is_named:  # in a long file, it may be the mean of rows that a resumed run has passed over
            return are_means or text.count("\n") > MANY_ROWS
        # Without that name, it takes many matching digits in a column that is not constant.
        is_telling = (rounding < 1e-4) & (self.largest[known] - abs(means) > 100 * rounding)
        return are_means and bool(known.sum() > 1 and is_telling.any())


def _rounding(value: float) -> float:
    """How far from the true mean a number with this many decimals may be."""
    decimals = np.format_float_positional(value).partition(".")[2]
    return max(0.51 * 10.0 ** -len(decimals), 1e-9 * abs(value))

"""A spreadsheet may close with a row called Total or Average. It is no prediction."""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from aggregators._util.arrays import Array
from aggregators.cli.errors import BadValue

TOTAL = re.compile(r"\s*(grand |sub-?)?(totals?|sum)\s*:?\s*", re.IGNORECASE)
AVERAGE = re.compile(r"\s*(overall )?(averages?|avg\.?|means?)\s*:?\s*", re.IGNORECASE)
MANY_ROWS = 1000


def refuse_summary(last_rows: Sequence[Sequence[str]], text: str, numbers: Sequence[pa.Array]) -> None:
    """`last_rows` are the cells at the end of `text`, and `numbers` its numeric columns."""
    for back, cells in zip(range(len(last_rows), 0, -1), last_rows, strict=True):
        if back == 1 and "" in cells and _are_exact_sums(_plain(numbers)):  # a total that has no name
            raise BadValue(len(numbers[0]) - 1, "this looks like a row of totals; delete it")
        for cell in cells:
            if numbers and (name := TOTAL.fullmatch(cell) or AVERAGE.fullmatch(cell)):
                row, columns = len(numbers[0]) - back, _plain(numbers)
                if row < 2:
                    continue
                if name.re is TOTAL and any(_is_sum(each[:row], each[row]) for each in columns):
                    raise BadValue(row, "this looks like a row of totals; delete it")
                # Average is also a likely name for a group, which would then be on other rows too.
                if name.re is AVERAGE and text.count(cell) == 1 and _are_means(columns, row):
                    raise BadValue(row, "this looks like a row of averages; delete it")


def _plain(numbers: Sequence[pa.Array]) -> list[Array]:
    return [np.asarray(column) for column in numbers if column.type in (pa.float64(), pa.int64())]


def _is_sum(above: Array, value: float) -> bool:
    return bool(abs(value) >= 0.99 * abs(np.nansum(above)) > 0)


def _are_exact_sums(columns: Sequence[Array]) -> bool:
    """Whether in each of several columns the last value is the sum of the others, and above them all."""
    return len(columns) > 1 and all(
        len(each) > 3 and each[-1] > each[:-1].max() and np.isclose(each[-1], each[:-1].sum(dtype=float))
        for each in columns
    )


def _are_means(columns: Sequence[Array], row: int) -> bool:
    if row >= MANY_ROWS:  # they may be the means of more rows than are at hand
        return True
    known = [(each[:row][np.isfinite(each[:row])], float(each[row])) for each in columns]
    known = [(above, value) for above, value in known if len(above) and np.isfinite(value)]
    return bool(known) and all(abs(above.mean() - value) <= _rounding(value) for above, value in known)


def _rounding(value: float) -> float:
    """How far from the true mean a number with this many decimals may be."""
    decimals = np.format_float_positional(value).partition(".")[2]
    return max(0.51 * 10.0 ** -len(decimals), 1e-9 * abs(value))

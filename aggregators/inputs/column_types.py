"""What a column of numbers may hold, and the interface of every column type."""

from __future__ import annotations

import math
import sys
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, ClassVar, NoReturn

import numpy as np

from aggregators._util.arrays import Array, dot, extremes, row_sums
from aggregators._util.errors import InputError
from aggregators.inputs.arrays import is_missing

LARGEST = sys.float_info.max
_FLOAT64, _FLOAT32 = np.dtype(np.float64), np.dtype(np.float32)

SCORES_HINT = "if these are scores, pass threshold="

Seen = frozenset[Hashable]


class ColumnType:
    """A rule for a column. It is hashable, so that metrics with the same rule share one check."""

    keeps_missing: ClassVar[bool] = False  # whether a missing value is read like any other
    holds_keys: ClassVar[bool] = False  # whether it names things, so that no value may be rounded

    def read(self, values: Array) -> Array:
        """The column in the form that states take. Raises `InputError` at a bad or missing value."""
        raise NotImplementedError

    def scalar_range(self) -> tuple[float, float] | None:
        """Bounds within which any single number is good, if that is the whole rule."""
        return None

    def takes_any(self, scalar_type: type) -> bool:
        """Whether, once one value of this type has been good, every other one is."""
        return False

    def implies(self, other: ColumnType) -> bool:
        """Whether all that passes this check passes another, which then needs only `converted`."""
        return False

    def converted(self, values: Array) -> Array:
        """Like `read`, for values that are known to be good."""
        return self.read(values)

    def accepts_row(self, row: list[float]) -> bool:
        """Whether one row of a matrix, of finite numbers, is sure to be good."""
        bounds = self.scalar_range()
        return bounds is not None and bounds[0] <= min(row) and max(row) <= bounds[1]


class Remembering(ColumnType):
    """A column type whose rule spans batches and workers, such as "two labels at most"."""

    def read_after(self, values: Array, seen: Seen) -> tuple[Array, Seen]:
        """Like `read`, given what earlier batches showed; also returns all that is now seen."""
        raise NotImplementedError

    def conflict(self, seen: Seen) -> str | None:
        """Why these things cannot occur together, if they cannot."""
        raise NotImplementedError


def refuse_first(bad: Array, values: Array, problem: str) -> NoReturn:
    """Raise for the first bad cell; `problem` follows its value in the message."""
    cell = int(bad.argmax())
    raise InputError(f"{_brief(values.item(cell))} {problem}", cell // (values.size // len(values)))


def refuse_cell(values: Array, cell: int, problem: str) -> NoReturn:
    """Raise for the cell at a flat position."""
    refuse_first(np.arange(values.size) == cell, values, problem)


def _brief(value: Any) -> str:
    text = "a huge integer" if isinstance(value, int) and abs(value) > 1e99 else repr(value)
    return text if len(text) <= 60 else f"{text[:57]}..."


def as_floats(values: Array) -> Array:
    """Numbers of any type as float64, or as float32 if that loses nothing. Missing values become NaN."""
    if values.dtype is _FLOAT64 or values.dtype is _FLOAT32:
        return values
    code = values.dtype.kind
    if code == "O":
        types = set(map(type, values.flat)) - {type(None)}
        if types <= {float, bool} or types == {np.float32}:
            return values.astype(np.float32 if np.float32 in types else np.float64)
        numbers = [_as_float(values, cell, value) for cell, value in enumerate(values.flat)]
        return np.array(numbers).reshape(values.shape)
    if code in "biu":
        return values.astype(np.float64)
    if code != "f" and "float" not in values.dtype.name:
        refuse_cell(values, 0, "is not a number; convert the column to numbers")
    with np.errstate(over="ignore"):
        return values.astype(np.float32 if code == "f" and values.itemsize <= 4 else np.float64, copy=False)


def _as_float(values: Array, cell: int, value: Any) -> float:
    if is_missing(value):
        return math.nan
    try:
        if not isinstance(value, str | bytes):
            return float(value)
    except (TypeError, ValueError, OverflowError):
        pass
    refuse_cell(values, cell, "is not a number; convert the column to numbers")


@dataclass(frozen=True)
class Number(ColumnType):
    """Floats from `low` to `high`. `problem` completes the message about a finite value outside them."""

    low: float = -LARGEST
    high: float = LARGEST
    problem: str = ""
    keeps_float16: bool = False  # as scores do, since a threshold is compared in their own type

    def read(self, values: Array) -> Array:
        given, values = values, as_floats(values)
        if not self._holds(values):
            bad = ~((values >= np.float64(self.low)) & (values <= np.float64(self.high)))
            finite = math.isfinite(values.item(bad.argmax()))
            refuse_first(bad, values, self.problem if finite else "is not finite; fix or drop the row")
        return given if self.keeps_float16 and given.dtype == np.float16 else values

    def converted(self, values: Array) -> Array:
        return values if self.keeps_float16 and values.dtype == np.float16 else as_floats(values)

    def _holds(self, values: Array) -> bool:
        if values.size >= 2048:  # one pass over the values often settles it
            if self.high == math.inf:
                return bool(values.min().item() >= self.low)
            if self.low == 0:  # as unsigned integers, negative floats and NaN are the greatest
                greatest = np.array(values.view(f"u{values.itemsize}").max()).view(values.dtype).item()
                if 0 < greatest <= self.high:
                    return True
            elif (self.low, self.high) == (-LARGEST, LARGEST) and values.flags.forc:
                with np.errstate(all="ignore"):
                    if dot(flat := values.ravel("K"), flat) < math.inf:
                        return True
        least, greatest = extremes(values)
        return bool(self.low <= least and greatest <= self.high)

    def scalar_range(self) -> tuple[float, float]:
        return self.low, self.high

    def implies(self, other: ColumnType) -> bool:
        if type(other) is not Number or (other.low, other.high) == (self.low, self.high):
            return False
        return other.low <= self.low and self.high <= other.high


FINITE = Number()
RANKED = Number(-math.inf, math.inf)
WEIGHT = Number(0, 1e250, "is negative, or too large to add up; weights must be from 0 to 1e250")
PROBABILITY = Number(0, 1, "is not a probability from 0 to 1; for log-odds pass logits=True")


@dataclass(frozen=True)
class Distribution(ColumnType):
    """A probability per class, in rows that sum to 1."""

    def read(self, values: Array) -> Array:
        values = PROBABILITY.read(values)
        slack = min(2**-7 + 0.0005 * values.shape[1], 0.75)  # the rounding of bfloat16, and of three decimals
        sums = row_sums(values)
        least, greatest = extremes(sums)
        if least < 1 - slack or greatest > 1 + slack:
            off = np.abs(sums - 1) > slack
            off[off] = ~_rounded_to_two_decimals(values[off])
            if off.any():
                problem = "is the sum of this row's probabilities, not 1; normalise them, or pass logits=True"
                refuse_first(off, sums, problem)
        return values

    def implies(self, other: ColumnType) -> bool:
        return other == PROBABILITY or PROBABILITY.implies(other)

    def accepts_row(self, row: list[float]) -> bool:
        return min(row) >= 0 and max(row) <= 1 and abs(sum(row) - 1) < 1e-3


def _rounded_to_two_decimals(rows: Array) -> Array:
    """Which rows are whole percentages that could have added up to 100 before they were rounded."""
    percentages = np.rint(rows * 100.0)
    are_whole = (np.abs(rows * 100.0 - percentages) < 1e-4).all(axis=1)
    excess = percentages.sum(axis=1) - 100
    # Each cell moved by half a point at most, and a cell of 0 cannot have been rounded up.
    moved = np.where(excess > 0, np.count_nonzero(percentages, axis=1), rows.shape[1])
    return np.asarray(are_whole & (np.abs(excess) <= np.minimum(moved / 2, 25)))


@dataclass(frozen=True)
class Whole(ColumnType):
    """Whole numbers from 0 to `high`, as indices."""

    high: int
    problem: str

    def read(self, values: Array) -> Array:
        if values.dtype.kind not in "biu":
            values = as_floats(values)
        least, greatest = extremes(values)
        fractions = values.dtype.kind == "f" and (values != np.floor(values)).any()
        if fractions or least < 0 or greatest > self.high:
            bad = (values < 0) | (values > np.float64(self.high)) | (values != np.floor(values + 0.0))
            refuse_first(bad, values, self.problem)
        return values.astype(bool if self.high == 1 else np.intp, copy=False)


INDICATOR = Whole(1, f"is not 0 or 1, as each cell of a matrix of labels must be; {SCORES_HINT}")

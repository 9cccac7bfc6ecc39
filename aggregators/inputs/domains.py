"""What a column may hold where one family of metrics asks more than the usual."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

from aggregators._util.arrays import Array
from aggregators._util.errors import InputError
from aggregators.inputs.column_types import LARGEST, Number, Seen, Whole
from aggregators.inputs.labels import Label

_OTHER_POWER = "clip it, or choose another power"

ABOVE_MINUS_ONE = Number(
    math.nextafter(-1, 0), LARGEST, "is -1 or less, and has no logarithmic error; clip it"
)
POSITIVE = Number(math.ulp(0), LARGEST, f"is not above 0, as this deviance needs; {_OTHER_POWER}")
NOT_NEGATIVE = Number(0, LARGEST, f"is negative, and has no such deviance; {_OTHER_POWER}")
EXPONENT = Number(-LARGEST, 1000, "is too large for gains='exponential'; pass grades such as 0 to 4")
REPEATS = Whole(2**53, "is not a whole number, as a weight must be to count pairs; for any weights use NMI")


@dataclass(frozen=True)
class LabelLike(Label):
    """Labels of the same type as one in `labels=`, which would otherwise silently never match."""

    example: Any

    def conflict(self, seen: Seen) -> str | None:
        expected = "text" if isinstance(self.example, str) else "numbers"
        return f"labels= holds {expected}; use one type for both" if seen - {expected} else None


def shaped_like(scores: Array, labels: Array) -> Array:
    """The scores, if they match the labels: for matrices whose width may change from batch to batch."""
    if scores.shape != labels.shape:
        problem = f"has shape {scores.shape}, but the labels have {labels.shape}; match them"
        raise InputError(problem, column="y_pred")
    return scores

"""How `y_pred` is read when it holds scores, probabilities or logits."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from aggregators._util.arrays import Array, dot
from aggregators._util.errors import InputError
from aggregators.core.plan import Scope
from aggregators.inputs.column_types import Distribution, Number, as_floats, refuse_first
from aggregators.metrics.rowwise import softmax


@dataclass(frozen=True)
class Logits(Number):
    """A logit for each class. -inf rules a class out, but the highest of a row must be finite."""

    def read(self, values: Array) -> Array:
        values = as_floats(values)
        with np.errstate(all="ignore"):
            if values.flags.forc and dot(flat := values.ravel("K"), flat) < math.inf:
                return values
        highest = values.max(axis=1)
        if not (finite := np.isfinite(highest)).all():
            refuse_first(~finite, highest, "is this row's highest logit, which must be finite")
        return values


@dataclass(frozen=True)
class PresumedDistribution(Distribution):
    """Scores for each class that must be probabilities, since nobody has said what else they are."""

    def read(self, values: Array) -> Array:
        values = as_floats(values)
        try:
            return super().read(values)
        except InputError as error:
            remedy = "pass logits=True to apply softmax, or logits=False to take the scores as they stand"
            raise InputError(f"this row's scores are not probabilities; {remedy}", error.row) from None


SCORE = Number(-math.inf, math.inf, keeps_float16=True)  # a threshold is compared in the scores' own type


def _at_least_float32(values: Array) -> Array:
    return values.astype(np.float32) if values.itemsize < 4 else values


def raw_scores(on: Scope) -> int:
    """The scores as they stand: a vector, or a matrix."""
    return sortable(on, on.read("y_pred", SCORE, matrix=on.is_matrix("y_pred")))


def class_logits(on: Scope) -> int:
    """A matrix with a logit for each class."""
    return on.read("y_pred", Logits(low=-math.inf), matrix=True)


def class_scores(on: Scope, logits: bool | None) -> int:
    """A matrix with a score for each class, in a form in which different rows can be compared."""
    if logits:
        return on.derive(softmax, class_logits(on))
    if logits is None:
        on.check("y_pred", PresumedDistribution(), matrix=True)
    return raw_scores(on)


def one_column(scores: Array, position: int) -> Array:
    return scores[:, position].copy()


def _log_odds(logits: Array, position: int) -> Array:
    odds: Array = np.subtract(logits[:, position], logits[:, 1 - position], dtype=np.float64)
    return odds


def score_of_two(on: Scope, position: int, logits: bool | None) -> int:
    """One score a row, from two columns: that at `position`, or with `logits` its log-odds."""
    if logits:
        return on.derive(_log_odds, class_logits(on), position=position)
    if logits is None:
        on.check("y_pred", PresumedDistribution(), matrix=True)
    return on.derive(one_column, on.read("y_pred", SCORE, matrix=True), position=position)


def sortable(on: Scope, scores: int) -> int:
    """A column of scores as at least float32, which NumPy compares fast and the score buffers keep."""
    return on.derive(_at_least_float32, scores)


def exceeds(scores: Array, threshold: float) -> Array:
    """Compares in the scores' own type, as NumPy 2 and torch do: a float32 0.3 does not exceed 0.3."""
    fits = abs(threshold) <= float(np.finfo(scores.dtype).max)
    above: Array = scores > scores.dtype.type(threshold) if fits else scores.astype(np.float64) > threshold
    return above


def logit(probability: float) -> float:
    if 0 < probability < 1:
        return math.log(probability / (1 - probability))
    return math.copysign(math.inf, probability - 0.5)

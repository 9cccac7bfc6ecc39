"""Functions of each row of scores."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from aggregators._util.arrays import Array
from aggregators._util.scratch import computed, scratch

_TILE = 500  # rows that are transposed at a time, within the fastest cache
_FEW_CELLS = 1 << 14
_VOCABULARY = 4096  # classes


def few_rows_at_a_time(true: Array, scores: Array, of_rows: Callable[[Array, Array], Array]) -> Array:
    """A value for each row, from a function whose many temporaries fit the cache only for a few."""
    step = max(1, _FEW_CELLS // scores.shape[1])
    return np.concatenate(
        [of_rows(true[at : at + step], scores[at : at + step]) for at in range(0, len(true), step)]
    )


def pick(scores: Array, positions: Array) -> Array:
    """One cell from each row."""
    if not scores.flags.c_contiguous:
        return np.asarray(scores[np.arange(len(scores)), positions])
    cells = np.arange(0, scores.size, scores.shape[1])
    cells += positions
    return np.asarray(scores.take(cells, out=scratch(cells.shape, scores.dtype), mode="clip"))


def row_counts(marks: Array) -> Array:
    """How many cells of each row are true. On short rows this is several times faster than `sum(axis=1)`."""
    counts: Array = np.einsum("ij->i", marks, dtype=np.int32)
    return counts.astype(np.float64)


def first_best(scores: Array, lowest: bool = False) -> Array:
    """The column of each row's highest (or lowest) score; the first wins a tie.

    `argmax` pays a call for each row, so it is faster to take short rows a column at a time.
    """
    rows, width = scores.shape
    if rows >= _TILE and width < 256 and scores.strides[0] == scores.itemsize:  # as in images
        return _first_best_of_columns(scores.T, lowest).astype(np.intp)
    if rows < 2 * _TILE or width > 24:
        return np.asarray(scores.argmin(axis=1) if lowest else scores.argmax(axis=1))
    whole = rows - rows % _TILE
    tiles = scratch((whole // _TILE, width, _TILE), scores.dtype)
    tiles[:] = scores[:whole].reshape(-1, _TILE, width).transpose(0, 2, 1)
    best = scratch((rows,), np.intp)
    best[:whole], best[whole:] = (
        _first_best_of_columns(tiles, lowest).ravel(),
        first_best(scores[whole:], lowest),
    )
    return best


def _first_best_of_columns(columns: Array, lowest: bool) -> Array:
    """Like `argmax(axis=-2)`, as bytes, for fewer than 256 classes. Earlier ones get higher marks."""
    width = columns.shape[-2]
    best = (np.min if lowest else np.max)(columns, axis=-2, keepdims=True)
    marks = np.equal(columns, best, out=scratch(columns.shape, bool)).view(np.uint8)
    marks *= np.arange(width, 0, -1, dtype=np.uint8)[:, np.newaxis]
    return np.asarray(width - marks.max(axis=-2))


def sigmoid(logits: Array) -> Array:
    """Probabilities from log-odds."""
    probabilities: Array = 1 / (1 + np.exp(np.negative(logits, dtype=np.float64)))
    return probabilities


def softmax(logits: Array) -> Array:
    """Probabilities from a logit for each class. Equal rows give equal ones, however they are laid out."""
    powers: Array = np.subtract(logits, logits.max(axis=1, keepdims=True), dtype=np.float64, order="C")
    np.exp(powers, out=powers)
    powers /= np.einsum("ij->i", powers)[:, np.newaxis]
    return powers


def cross_entropy(logits: Array, truth: Array) -> Array:
    """Minus the logarithm of the true class's probability, to full precision however large or small.

    It is log(1 + the odds against the true class). One logit a row is the log-odds that `truth` is true.
    """
    if logits.ndim == 1:
        against = logits * (1.0 - 2.0 * truth)
        return np.asarray(np.log1p(np.exp(-np.abs(against))) + np.maximum(against, 0))
    # Over a vocabulary, float32 powers take a quarter of the time, and err no more than such logits do.
    dtype = np.float32 if logits.dtype == np.float32 and logits.shape[1] >= _VOCABULARY else np.float64
    own = pick(logits, truth).astype(dtype)
    if logits.strides[0] < logits.strides[1]:  # keep the layout, which spares a transpose
        odds = computed(np.subtract, logits.T, own, dtype=dtype).T
    else:
        odds = computed(np.subtract, logits, own[:, None], dtype=dtype)
    np.exp(odds, out=odds)
    odds[np.arange(len(odds)), truth] = 0
    losses: Array = np.log1p(np.einsum("ij->i", odds, dtype=np.float64))
    if len(overflowed := np.flatnonzero(~np.isfinite(losses))):
        losses[overflowed] = np.logaddexp.reduce(logits[overflowed], 1, np.float64) - own[overflowed]
    return losses

"""Random predictions for each task, with ties."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from aggregators._util.arrays import Array

Maker = Callable[[np.random.Generator, int], dict[str, Array]]
CLASSES = 4


def _chances(random: np.random.Generator, truth: Array) -> Array:
    chances: Array = np.clip(0.25 * truth + 0.75 * random.random(truth.shape), 0.01, 0.99).round(2)
    return chances


def _binary(random: np.random.Generator, rows: int) -> dict[str, Array]:
    truth = random.integers(0, 2, rows)
    return {"y_true": truth, "y_pred": _chances(random, truth)}


def _two_columns(random: np.random.Generator, rows: int) -> dict[str, Array]:
    batch = _binary(random, rows)
    return batch | {"y_pred": np.column_stack([1 - batch["y_pred"], batch["y_pred"]])}


def _labels(random: np.random.Generator, rows: int) -> dict[str, Array]:
    truth, guess = np.array(["ant", "bee", "cow", "doe"])[random.integers(0, CLASSES, (2, rows))]
    return {"y_true": truth, "y_pred": np.where(random.random(rows) < 0.5, truth, guess)}


def _multiclass(random: np.random.Generator, rows: int) -> dict[str, Array]:
    truth = random.integers(0, CLASSES, rows)
    votes = random.integers(1, 9, (rows, CLASSES)) + 3 * np.eye(CLASSES)[truth]
    return {"y_true": truth, "y_pred": votes / votes.sum(axis=1, keepdims=True)}


def _multilabel(random: np.random.Generator, rows: int) -> dict[str, Array]:
    truth = random.integers(0, 2, (rows, CLASSES))
    return {"y_true": truth, "y_pred": _chances(random, truth)}


def _positive_numbers(random: np.random.Generator, shape: int | tuple[int, int]) -> dict[str, Array]:
    truth = random.gamma(3, 2, shape).round(1) + 0.5
    return {"y_true": truth, "y_pred": (truth * random.lognormal(0, 0.3, shape)).round(1)}


def _cluster(random: np.random.Generator, rows: int) -> dict[str, Array]:
    batch = _multiclass(random, rows)
    return batch | {"y_pred": 1 - batch["y_pred"]}


def _features(random: np.random.Generator, rows: int) -> dict[str, Array]:
    clusters = random.integers(0, CLASSES, rows)
    corners = 3 * np.column_stack(np.divmod(clusters, 2))
    return {"y_true": random.normal(corners).round(2), "y_pred": clusters}


def _graded(random: np.random.Generator, shape: int | tuple[int, int]) -> dict[str, Array]:
    grades = np.maximum(random.integers(-2, 4, shape), 0)
    return {"y_true": grades, "y_pred": (grades / 4 + random.random(shape)).round(1)}


MAKERS: dict[str, Maker] = {
    "binary": _binary,
    "labels": _labels,
    "multiclass": _multiclass,
    "multilabel": _multilabel,
    "regression": _positive_numbers,
    "multioutput": lambda random, rows: _positive_numbers(random, (rows, 3)),
    "cluster": _cluster,
    "features": _features,
    "ranking": lambda random, rows: (
        _graded(random, rows) | {"query": random.integers(0, rows // 6 + 1, rows)}
    ),
    "ranking_matrix": lambda random, rows: _graded(random, (rows, 5)),
    "two_columns": _two_columns,
}


def sample_batch(data: str, rows: int = 200, seed: int = 0) -> dict[str, Array]:
    """Columns for one task: "binary", "labels", "multiclass", "regression", "ranking", and so on."""
    return MAKERS[data](np.random.default_rng(seed), rows)

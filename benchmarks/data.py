"""Seeded inputs for the workloads, and the loop that feeds them to an aggregator."""

from collections.abc import Iterable
from typing import Any

import numpy as np

BATCH_ROWS = 50_000

Batch = dict[str, np.ndarray]


def binary(rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Return int64 labels, about a third of them positive, and continuous calibrated probabilities."""
    rng = np.random.default_rng(0)
    scores = 1 / (1 + np.exp(-rng.normal(-1, 1.5, rows)))
    return (rng.random(rows) < scores).astype(np.int64), scores


def regression(rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Return targets and noisy predictions of them."""
    rng = np.random.default_rng(1)
    targets = rng.normal(10, 3, rows)
    return targets, targets + rng.normal(size=rows)


def multiclass(rows: int, classes: int, lead: float = 6) -> tuple[np.ndarray, np.ndarray]:
    """Return int64 labels and a float32 probability for each class. The true one's odds are times `lead`."""
    rng = np.random.default_rng(2)
    labels = rng.integers(classes, size=rows)
    odds = np.exp(rng.normal(size=(rows, classes)))
    odds[np.arange(rows), labels] *= lead
    return labels, (odds / odds.sum(axis=1, keepdims=True)).astype(np.float32)


def ranking(queries: int, length: int) -> tuple[np.ndarray, np.ndarray]:
    """Return int64 relevance from 0 to 4 and continuous scores, as matrices with a query in each row."""
    rng = np.random.default_rng(3)
    relevance = rng.choice(5, size=(queries, length), p=[0.5, 0.25, 0.15, 0.07, 0.03])
    return relevance, relevance + rng.normal(0, 2, relevance.shape)


def weights(rows: int) -> np.ndarray:
    """Return continuous positive weights."""
    return np.random.default_rng(4).uniform(0.1, 2, rows)


def keys(rows: int, groups: int) -> np.ndarray:
    """Return int64 group keys in random order."""
    return np.random.default_rng(5).integers(groups, size=rows)


def batches(size: int = BATCH_ROWS, /, **columns: np.ndarray) -> list[Batch]:
    """Cut columns into batches of `size` rows."""
    return [
        {name: column[start : start + size] for name, column in columns.items()}
        for start in range(0, len(columns["y_pred"]), size)
    ]


def evaluate(aggregator: Any, batches: Iterable[Batch]) -> Any:
    """Feed an aggregator every batch and return its value."""
    for batch in batches:
        aggregator.update(batch)
    return aggregator.compute()

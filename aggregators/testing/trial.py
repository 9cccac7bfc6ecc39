"""An aggregator under test, with its rows, and the comparison of results."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from aggregators._util.arrays import Array
from aggregators.core.aggregator import Aggregator

Batch = dict[str, Array]


def assert_same(
    actual: Any, expected: Any, tolerance: float = 1e-12, what: str = "the results differ"
) -> None:
    """Assert that two results, however nested, agree to a relative or absolute tolerance. NaN equals NaN."""
    if isinstance(expected, dict):
        assert list(actual) == list(expected), f"{what}: keys {list(actual)} and {list(expected)}"
        for key, value in expected.items():
            assert_same(actual[key], value, tolerance, f"{what} at {key!r}")
    elif isinstance(expected, tuple):
        for ours, theirs in zip(actual, expected, strict=True):
            assert_same(ours, theirs, tolerance, what)
    elif np.asarray(expected).dtype.kind in "OU":  # such as a table's keys
        assert actual == expected, f"{what}: {actual!r} and {expected!r}"
    else:
        alike = np.shape(actual) == np.shape(expected) and np.allclose(
            actual, expected, tolerance, tolerance, True
        )
        assert alike, f"{what}: {actual!r} and {expected!r}"


class Trial:
    """An aggregator, some rows, and its result for them in one pass."""

    def __init__(self, aggregator: Aggregator, batch: Batch, seed: int, tolerance: float) -> None:
        self.template, self.batch, self.tolerance = aggregator, batch, tolerance
        self.random = np.random.default_rng(seed)
        self.size = len(next(iter(batch.values())))
        self.whole = self.fed(batch)
        self.expected = self.whole.compute()
        self.merges = not aggregator._plan.why_unmergeable
        self.names = {source.role: source.name for source in aggregator._plan.sources}

    @property
    def whole_queries(self) -> bool:
        return self.template._plan.promises_whole_queries and self.names["query"] in self.batch

    def rows(self, index: Any) -> Batch:
        return {name: column[index] for name, column in self.batch.items()}

    def again(self, batch: Batch) -> Batch:
        """The same rows, to be counted once more. In a ranking they are new queries."""
        if (name := self.names.get("query")) not in batch:
            return batch
        ids = batch[name]
        is_number = ids.dtype.kind in "iu"
        return batch | {
            name: ids + np.ptp(self.batch[name]) + 1 if is_number else ids.astype(object) + " again"
        }

    def parts(self, count: int) -> list[Batch]:
        """The rows cut at random places; shuffled too, unless their order matters."""
        order = self.random.permutation(self.size) if self.merges else np.arange(self.size)
        if self.whole_queries:
            numbers = np.unique(self.batch[self.names["query"]], return_inverse=True)[1]
            homes = self.random.integers(0, count, self.size)[numbers]
            return [self.rows(order[homes[order] == part]) for part in range(count)]
        return list(
            map(self.rows, np.split(order, np.sort(self.random.integers(0, self.size + 1, count - 1))))
        )

    def fed(self, *batches: Mapping[str, Any]) -> Aggregator:
        aggregator = self.template.fresh()
        for batch in batches:
            aggregator.update(batch)
        return aggregator

    def expect(self, aggregator: Aggregator, rule: str) -> None:
        assert_same(aggregator.compute(), self.expected, self.tolerance, rule)
        assert aggregator.rows == self.whole.rows, f"{rule}: {aggregator.rows} rows, not {self.whole.rows}"

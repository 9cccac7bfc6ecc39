"""Every public metric and report keeps the rules, alone and in groups."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import aggregators as ag
from aggregators.testing import REGISTRY, assert_same, check_aggregator, sample_batch

every_example = pytest.mark.parametrize("example", REGISTRY, ids=str)


@every_example
@settings(max_examples=max(3, settings().max_examples // 10))
@given(rows=st.integers(1, 120), seed=st.integers(0, 2**32))
def test_keeps_the_rules(example, rows, seed):
    check_aggregator(example.aggregator, sample_batch(example.data, rows, seed), seed=seed)


@every_example
def test_each_group_equals_the_metric_on_its_rows(example):
    batch, random = sample_batch(example.data, 150), np.random.default_rng(1)
    batch["sample_weight"] = 1 + batch["query"] % 3 if "query" in batch else random.integers(1, 4, 150)
    keys = random.choice(4, 150, p=[0.6, 0.3, 0.08, 0.02])
    halves = [ag.GroupBy(example.aggregator, by="key") for _ in range(2)]
    for half, rows in zip(halves, (slice(70), slice(70, None)), strict=True):
        half.update({name: column[rows] for name, column in batch.items()}, key=keys[rows])
    grouped = sum(halves)
    for key, value in grouped.compute().items():
        alone = example.aggregator.fresh()
        alone.update({name: column[keys == key] for name, column in batch.items()})
        assert_same(value, alone.compute())
    whole = example.aggregator.fresh()
    whole.update(batch)
    assert_same(grouped.rollup().compute(), whole.compute())
    assert grouped.table()["rows"] == np.bincount(keys).tolist()
    assert ag.GroupBy(example.aggregator, by="key").compute() == {}

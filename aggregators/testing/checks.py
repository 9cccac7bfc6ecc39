"""The rules that every aggregator keeps, as checks."""

from __future__ import annotations

import pickle
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

import numpy as np

from aggregators._util.arrays import Array
from aggregators._util.errors import InputError
from aggregators._util.options import difference
from aggregators.core.aggregator import Aggregator
from aggregators.inputs.arrays import as_array, column_names
from aggregators.metrics.base import RowMean
from aggregators.testing.samples import MAKERS, sample_batch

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


def check_aggregator(
    aggregator: Aggregator, batch: Any = None, *, seed: int = 0, tolerance: float = 1e-12
) -> None:
    """Raise `AssertionError`, naming the rule, unless the aggregator keeps every rule on these rows.

    `batch` is a table, as for `update`; by default it is the first sample data that the aggregator
    takes. The aggregator serves as a template. An approximate one needs a wider `tolerance`.

    >>> from aggregators.testing import check_aggregator
    >>> check_aggregator(ag.MAE(), {"y_true": [1, 2, 3, 4], "y_pred": [1, 3, 2, 6]})
    """
    if batch is None:
        columns = _suitable_sample(aggregator, seed)
    else:
        columns = {name: as_array(batch[name]) for name in column_names(batch) or ()}
    trial = _Trial(aggregator, columns, seed, tolerance)
    for check in (_splits, _empty, _atomic, _strict, _unshared, _transport, _wide, _weights, _threads):
        check(trial)


def _suitable_sample(aggregator: Aggregator, seed: int) -> Batch:
    own = [data for data, _ in getattr(aggregator, "_samples", ())]
    refusals = []
    for data in [*own, *(["regression"] if isinstance(aggregator, RowMean) else []), *MAKERS]:
        sample, batch = sample_batch(data, seed=seed), {}
        for source in aggregator._plan.sources:
            if (
                source.role in sample or source.required
            ):  # any other column, such as a key, gets small numbers
                batch[source.name] = sample.get(source.role, np.arange(len(sample["y_true"])) % 3)
        try:
            aggregator.fresh().update(batch)
        except InputError as refusal:
            refusals.append(refusal)
        else:
            return batch
    raise ValueError(f"no sample data suits {aggregator!r}; pass a batch") from refusals[0]


class _Trial:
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


def _splits(trial: _Trial) -> None:
    trial.expect(trial.fed(*trial.parts(5)), "batches must give the result of one pass")
    watched = trial.fed()
    for part in trial.parts(3):
        watched.compute()
        watched.update(part)
    trial.expect(watched, "compute() must only read")
    singles = [trial.rows(row) for row in range(min(trial.size, 12))]
    if not trial.whole_queries and np.ndim(singles[0].get(trial.names.get("y_true", ""), ())) == 0:
        trial.expect(
            trial.fed(*singles, trial.rows(slice(12, None))), "rows of scalars must count like arrays"
        )
    if trial.merges:
        first, second, third = map(trial.fed, trial.parts(3))
        trial.expect(first + (third + second), "merged parts must give the result of one pass")


def _empty(trial: _Trial) -> None:
    nothing = trial.rows(slice(0))
    trial.expect(trial.fed(nothing, trial.batch, nothing), "an empty batch must change nothing")
    used = trial.whole.copy()
    used.reset()
    assert_same(used.compute(), trial.fed().compute(), 0, "reset() must forget every row")
    if trial.merges:
        trial.expect(used + trial.whole + trial.fed(), "an empty aggregator must merge as nothing")


def _atomic(trial: _Trial) -> None:
    aggregator, weights = trial.fed(trial.batch), np.where(np.arange(trial.size) < trial.size // 3, 1, -1)
    try:
        aggregator.update(trial.batch, sample_weight=weights)
    except ValueError:
        return trial.expect(aggregator, "a refused batch must leave no trace")
    raise AssertionError("a negative weight must be refused")


def _strict(trial: _Trial) -> None:
    with suppress(TypeError):
        trial.fed().merge(RowMean())
        raise AssertionError("a merge with another class must be refused")


def _unshared(trial: _Trial) -> None:
    aggregator, kept = trial.fed(), []
    for part in trial.parts(3):
        aggregator.update(reused := {name: column.copy() for name, column in part.items()})
        assert all((reused[n] == c)[c == c].all() for n, c in part.items()), (
            "the caller's arrays must not change"
        )
        for column in reused.values():
            column[:] = column[:1]
        kept.append(aggregator.copy())
    if trial.merges:
        trial.fed().merge(aggregator).update(trial.batch)
    kept[-1].update(trial.batch)
    trial.expect(aggregator, "neither reused arrays nor changes to a copy or a merge may reach an aggregator")


def _transport(trial: _Trial) -> None:
    first, second = trial.parts(2)
    try:
        pickled = pickle.dumps(trial.fed(first))
    except (
        pickle.PicklingError,
        AttributeError,
    ):  # a lambda or a local class, which only cloudpickle carries
        return
    loaded = pickle.loads(pickled)
    assert not difference(loaded, trial.template), "pickling must keep the options"
    loaded.update(second)
    trial.expect(loaded, "a pickled aggregator must carry on where it left off")


def _wide(trial: _Trial) -> None:
    name = trial.names.get("y_pred")
    if name in trial.batch and trial.batch[name].dtype == np.float64:
        narrow = trial.batch[name].astype(np.float32)
        results = (
            trial.fed(trial.batch | {name: each}).compute() for each in (narrow, narrow.astype(np.float64))
        )
        assert_same(
            next(results), next(results), trial.tolerance, "float32 must give what the same float64 does"
        )


def _weights(trial: _Trial) -> None:
    name, queries = trial.names["sample_weight"], trial.batch.get(trial.names.get("query", ""))
    if name in trial.batch or not trial.merges:
        return
    # Weight belongs to the query in a ranking, where a repeat is a new query.
    units = np.arange(trial.size) if queries is None else np.unique(queries, return_inverse=True)[1]
    times = trial.random.integers(0, 3, trial.size)[units]
    weighted = trial.fed(trial.rows(times == 1), trial.rows(times != 1) | {name: times[times != 1]})
    again = trial.rows(times == 2)
    if queries is not None:
        renamed = again[trial.names["query"]].astype(str).astype(object) + " again"
        again[trial.names["query"]] = renamed
    repeated = trial.fed(trial.rows(times > 0), again).compute()
    rule = "weight 2 must equal a row twice, and weight 0 no row"
    assert_same(_like(weighted.compute(), repeated), repeated, max(trial.tolerance, 1e-11), rule)


def _like(result: Any, model: Any) -> Any:
    """The result without the groups that the model lacks: one whose rows all weigh 0 is still listed."""
    return {key: _like(result[key], model[key]) for key in model} if isinstance(model, dict) else result


def _threads(trial: _Trial) -> None:
    if trial.merges:
        aggregator = trial.fed()
        with ThreadPoolExecutor(3) as pool:
            updates = pool.map(aggregator.update, trial.parts(4))
            aggregator.compute()
            list(updates)
        trial.expect(aggregator, "threads must lose nothing")

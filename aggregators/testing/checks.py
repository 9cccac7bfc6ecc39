"""The rules that every aggregator keeps, as checks."""

from __future__ import annotations

import pickle
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

import numpy as np

from aggregators._util.errors import InputError
from aggregators._util.options import difference
from aggregators.core.aggregator import Aggregator
from aggregators.inputs.arrays import as_array, column_names
from aggregators.metrics.base import RowMean
from aggregators.testing.protocol import check_declarations, check_slots
from aggregators.testing.samples import MAKERS, sample_batch
from aggregators.testing.trial import Batch, Trial, assert_same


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
    trial = Trial(aggregator, columns, seed, tolerance)
    _check_splits(trial)
    _check_empty(trial)
    _check_refusal(trial)
    _check_strict_merge(trial)
    _check_no_sharing(trial)
    _check_pickling(trial)
    _check_float32(trial)
    _check_weights(trial)
    _check_threads(trial)
    if trial.merges:
        check_slots(trial)
        check_declarations(trial)


def _suitable_sample(aggregator: Aggregator, seed: int) -> Batch:
    own = [data for data, _ in getattr(aggregator, "_samples", ())]
    refusals = []
    for data in [*own, *(["regression"] if isinstance(aggregator, RowMean) else []), *MAKERS]:
        sample, batch = sample_batch(data, seed=seed), {}
        for source in aggregator._plan.sources:
            # A column that the sample lacks, such as a key, gets small numbers.
            if source.role in sample or source.required:
                batch[source.name] = sample.get(source.role, np.arange(len(sample["y_true"])) % 3 + 1)
        try:
            aggregator.fresh().update(batch)
        except InputError as refusal:
            refusals.append(refusal)
        else:
            return batch
    raise ValueError(f"no sample data suits {aggregator!r}; pass a batch") from refusals[0]


def _check_splits(trial: Trial) -> None:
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


def _check_empty(trial: Trial) -> None:
    nothing = trial.rows(slice(0))
    trial.expect(trial.fed(nothing, trial.batch, nothing), "an empty batch must change nothing")
    used = trial.whole.copy()
    used.reset()
    assert_same(used.compute(), trial.fed().compute(), 0, "reset() must forget every row")
    if trial.merges:
        trial.expect(used + trial.whole + trial.fed(), "an empty aggregator must merge as nothing")


def _check_refusal(trial: Trial) -> None:
    aggregator, weights = trial.fed(trial.batch), np.where(np.arange(trial.size) < trial.size // 3, 1, -1)
    try:
        aggregator.update(trial.batch, sample_weight=weights)
    except ValueError:
        return trial.expect(aggregator, "a refused batch must leave no trace")
    raise AssertionError("a negative weight must be refused")


def _check_strict_merge(trial: Trial) -> None:
    with suppress(TypeError):
        trial.fed().merge(RowMean())
        raise AssertionError("a merge with another class must be refused")


def _check_no_sharing(trial: Trial) -> None:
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
        trial.fed().merge(aggregator).update(trial.again(trial.batch))
    kept[-1].update(trial.again(trial.batch))
    trial.expect(aggregator, "neither reused arrays nor changes to a copy or a merge may reach an aggregator")


def _check_pickling(trial: Trial) -> None:
    first, second = trial.parts(2)
    try:
        pickled = pickle.dumps(trial.fed(first))
    except (pickle.PicklingError, AttributeError):
        return  # a lambda or a local class, which only cloudpickle carries
    loaded = pickle.loads(pickled)
    assert not difference(loaded, trial.template), "pickling must keep the options"
    loaded.update(second)
    trial.expect(loaded, "a pickled aggregator must carry on where it left off")


def _check_float32(trial: Trial) -> None:
    name = trial.names.get("y_pred")
    if name in trial.batch and trial.batch[name].dtype == np.float64:
        narrow = trial.batch[name].astype(np.float32)
        results = (
            trial.fed(trial.batch | {name: each}).compute() for each in (narrow, narrow.astype(np.float64))
        )
        assert_same(
            next(results), next(results), trial.tolerance, "float32 must give what the same float64 does"
        )


def _check_weights(trial: Trial) -> None:
    name, queries = trial.names["sample_weight"], trial.batch.get(trial.names.get("query", ""))
    if name in trial.batch or not trial.merges:
        return
    # Weight belongs to the query in a ranking, where a repeat is a new query.
    units = np.arange(trial.size) if queries is None else np.unique(queries, return_inverse=True)[1]
    times = trial.random.integers(0, 3, trial.size)[units]
    weighted = trial.fed(trial.rows(times == 1), trial.rows(times != 1) | {name: times[times != 1]})
    again = trial.again(trial.rows(times == 2))
    repeated = trial.fed(trial.rows(times > 0), again).compute()
    rule = "weight 2 must equal a row twice, and weight 0 no row"
    assert_same(_like(weighted.compute(), repeated), repeated, max(trial.tolerance, 1e-11), rule)


def _like(result: Any, model: Any) -> Any:
    """The result without the groups that the model lacks: one whose rows all weigh 0 is still listed."""
    return {key: _like(result[key], model[key]) for key in model} if isinstance(model, dict) else result


def _check_threads(trial: Trial) -> None:
    if trial.merges:
        aggregator = trial.fed()
        with ThreadPoolExecutor(3) as pool:
            updates = pool.map(aggregator.update, trial.parts(4))
            aggregator.compute()
            list(updates)
        trial.expect(aggregator, "threads must lose nothing")

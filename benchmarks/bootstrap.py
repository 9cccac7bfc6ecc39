"""Bootstrap intervals from 200 replicates, counting both the updates and the read.

The sides draw different replicates, so their ends agree only within the noise of 200 of them.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import aggregators as ag
from benchmarks import data
from benchmarks.harness import Race, Side, workload
from benchmarks.peers import unchecked_sklearn

REPLICATES = 200


def race(metric: ag.Aggregator, y_true: np.ndarray, y_pred: np.ndarray, peers: dict[str, Side]) -> Race:
    batches = data.batches(y_true=y_true, y_pred=y_pred)

    def ours() -> Any:
        bootstrap = ag.Bootstrap(metric, REPLICATES, seed=0)
        data.evaluate(bootstrap, batches)
        return bootstrap.interval(0.95)

    # About one standard error of MSE, whose relative error is the larger.
    return Race(ours, peers, tolerance=1.5 / len(y_true) ** 0.5)


def with_scipy(metric: Callable[..., float], *columns: np.ndarray) -> dict[str, Side]:
    from scipy import stats

    def run() -> Any:
        result = stats.bootstrap(
            columns,
            lambda y_true, y_pred: unchecked_sklearn(metric, y_true, y_pred)(),
            n_resamples=REPLICATES,
            batch=1,  # It is quickest so, as each resample stays in the cache.
            vectorized=False,
            paired=True,
            method="percentile",
            rng=0,
        )
        return tuple(result.confidence_interval)

    return {"scipy.stats.bootstrap": run}


def with_rapidstats(metric: str, *columns: np.ndarray) -> dict[str, Side]:
    """Both of its ways to draw, on all cores."""
    import polars as pl
    import rapidstats

    series = [pl.Series(column) for column in columns]

    def run(sampling: Any) -> Any:
        low, _, high = getattr(rapidstats.Bootstrap(REPLICATES, sampling_method=sampling, seed=0), metric)(
            *series
        )
        return low, high

    return {f"rapidstats ({sampling})": partial(run, sampling) for sampling in ("poisson", "multinomial")}


@workload("Bootstrap of AUC, against SciPy", rows=100_000, floor=3, goal=3)
def auc_against_scipy(rows: int) -> Race:
    from sklearn.metrics import roc_auc_score

    columns = data.binary(rows)
    return race(ag.AUC(), *columns, with_scipy(roc_auc_score, *columns))


@workload("Bootstrap of AUC, against rapidstats", rows=100_000, floor=1, goal=1)
def auc_against_rapidstats(rows: int) -> Race:
    columns = data.binary(rows)
    return race(ag.AUC(), *columns, with_rapidstats("roc_auc", *columns))


@workload("Bootstrap of MSE, against SciPy", rows=100_000, floor=3, goal=3)
def mse_against_scipy(rows: int) -> Race:
    from sklearn.metrics import mean_squared_error

    columns = data.regression(rows)
    return race(ag.MSE(), *columns, with_scipy(mean_squared_error, *columns))


@workload("Bootstrap of MSE, against rapidstats", rows=100_000, floor=1, goal=1)
def mse_against_rapidstats(rows: int) -> Race:
    columns = data.regression(rows)
    return race(ag.MSE(), *columns, with_rapidstats("mean_squared_error", *columns))

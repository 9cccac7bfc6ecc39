"""How often 95% intervals hold the truth, and how often `Compare` finds a difference that is not there.

Each trial is a fresh sample from a known population. The truth is the value on two million more rows.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

import aggregators as ag
from benchmarks.data import Batch
from benchmarks.harness import print_table, section

ONLY_WHEN_NAMED = True  # It takes many minutes.

TRIALS = 2000
TRIALS_AT_ONCE = 100
TRUTH_ROWS = 2_000_000
ROWS_PER_UNIT = 5


def two_models(random: np.random.Generator, shape: Any) -> np.ndarray:
    """Return the standard normal noise of two equally good models, with a correlation of 0.64."""
    return 0.8 * random.normal(size=shape) + 0.6 * random.normal(size=(2, *np.atleast_1d(shape)))


def binary(random: np.random.Generator, rows: int, prevalence: float, weighted: bool = False) -> Batch:
    """Return labels and calibrated probabilities whose AUC is 0.86."""
    labels = random.random(rows) < prevalence
    log_odds = 1.5 * (two_models(random, rows) + 1.5 * labels) - 1.125 + np.log(prevalence / (1 - prevalence))
    ours, rival = 1 / (1 + np.exp(-log_odds))
    weights = {"sample_weight": random.exponential(size=rows)} if weighted else {}
    return {"y_true": labels, "y_pred": ours, "rival": rival, **weights}


def regression(random: np.random.Generator, rows: int) -> Batch:
    targets = random.normal(0, 2, rows)
    ours, rival = targets + two_models(random, rows)
    return {"y_true": targets, "y_pred": ours, "rival": rival}


def users(random: np.random.Generator, rows: int) -> Batch:
    """Return a regression in which most of each model's error belongs to the user."""
    ids = random.integers(2**62, size=rows // ROWS_PER_UNIT).repeat(ROWS_PER_UNIT)
    batch = regression(random, rows)
    ours, rival = 2 * two_models(random, rows // ROWS_PER_UNIT).repeat(ROWS_PER_UNIT, axis=1)
    return batch | {"y_pred": batch["y_pred"] + ours, "rival": batch["rival"] + rival, "user": ids}


def ranking(random: np.random.Generator, rows: int) -> Batch:
    grades = random.choice(3, rows, p=[0.6, 0.3, 0.1])
    ours, rival = grades + 1.5 * two_models(random, rows)
    return {"y_true": grades, "y_pred": ours, "rival": rival, "query": np.arange(rows) // ROWS_PER_UNIT}


class Population(NamedTuple):
    """A maker of rows; the rows for each one of the rarer class, or each query or user; and its metrics."""

    draw: Callable[[np.random.Generator, int], Batch]
    rows_each: int
    closed: dict[str, ag.Aggregator]
    resampled: dict[str, ag.Aggregator]
    unit: str | None = None


def classes(prevalence: float, resampled: dict[str, ag.Aggregator], weighted: bool = False) -> Population:
    shared = {"AUC": ag.AUC(), "Log-loss": ag.LogLoss()}
    closed = shared | {"Recall": ag.Recall(threshold=prevalence), "Accuracy": ag.Accuracy(threshold=0.5)}
    draw = partial(binary, prevalence=prevalence, weighted=weighted)
    return Population(draw, round(1 / prevalence), closed, shared | resampled)


POPULATIONS = {
    "balanced": classes(0.5, {"F1": ag.F1(threshold=0.5)}),
    "5% positive": classes(0.05, {"Average precision": ag.AveragePrecision()}),
    "weighted": classes(0.5, {}, weighted=True),
    "regression": Population(
        regression, 2, {"MAE": ag.MAE(), "MSE": ag.MSE()}, {"MSE": ag.MSE(), "R2": ag.R2()}
    ),
    "queries": Population(ranking, ROWS_PER_UNIT, {"NDCG": ag.NDCG(3)}, {"NDCG": ag.NDCG(3)}),
    "users": Population(users, ROWS_PER_UNIT, {}, {"MAE": ag.MAE()}, "user"),
}

# Noise can only raise these two, and the true calibration error here is 0: it should have no interval.
BIASED = POPULATIONS["balanced"]._replace(
    resampled={"KS": ag.KS(), "Calibration error": ag.CalibrationError()}
)


def trials(
    population: Population, size: int, count: int, make: Callable[[int], ag.Aggregator]
) -> Iterator[ag.Aggregator]:
    """Yield aggregators, made from a seed, with a group of `size` rows a class for each trial."""
    random, rows = np.random.default_rng(size), size * population.rows_each
    for seed in range(max(1, count // TRIALS_AT_ONCE)):
        grouped = ag.GroupBy(make(seed), by="trial")
        grouped.update(
            population.draw(random, rows * TRIALS_AT_ONCE), trial=np.arange(TRIALS_AT_ONCE).repeat(rows)
        )
        yield grouped


def coverage(population: Population, size: int, count: int, bootstrap: bool) -> dict[str, np.ndarray]:
    """Return, for each metric and trial, whether the interval held the truth; NaN if there was none."""
    metrics = ag.Collection(population.resampled if bootstrap else population.closed)
    metrics.update(population.draw(np.random.default_rng(0), TRUTH_ROWS))

    def make(seed: int) -> ag.Aggregator:
        return ag.Bootstrap(metrics, seed=seed, unit=population.unit) if bootstrap else metrics

    found = [
        each for grouped in trials(population, size, count, make) for each in grouped.interval().values()
    ]
    held = {}
    for name, truth in metrics.compute().items():
        low, high = np.transpose([each[name] for each in found])
        held[name] = np.where(np.isnan(low), np.nan, (low <= truth) & (truth <= high))
    return held


def false_alarms(population: Population, size: int, count: int) -> dict[str, np.ndarray]:
    """Return, for each metric and trial, whether the p-value was under 0.05; NaN if there was none."""

    def make(seed: int) -> ag.Aggregator:
        return ag.Compare(
            ag.Collection(population.resampled), "y_pred", "rival", seed=seed, unit=population.unit
        )

    found = [each for grouped in trials(population, size, count, make) for each in grouped.compute().values()]
    chances = {name: np.array([each[name]["p_value"] for each in found]) for name in population.resampled}
    return {name: np.where(np.isnan(p), np.nan, p < 0.05) for name, p in chances.items()}


def shown(outcomes: np.ndarray) -> str:
    missing = np.isnan(outcomes).mean()
    if missing == 1:
        return "none given"
    return f"{np.nanmean(outcomes):.1%}" + (f" ({missing:.0%} NaN)" if missing >= 0.005 else "")


@section("Coverage of 95% intervals, and false alarms at the 5% level")
def coverage_table(scale: float) -> None:
    """n is the expected rows of the rarer class, half the rows of a regression, or the queries or users."""
    trials_by_size = {10: TRIALS // 4, 50: TRIALS // 4, 200: TRIALS}
    with_closed_forms = [(title, each) for title, each in POPULATIONS.items() if each.closed]
    methods = [
        ("Closed form", partial(coverage, bootstrap=False), with_closed_forms),
        ("Bootstrap", partial(coverage, bootstrap=True), [*POPULATIONS.items(), ("balanced", BIASED)]),
        ("Compare", false_alarms, list(POPULATIONS.items())),
    ]

    def lines() -> Iterator[list[str]]:
        for method, simulate, populations in methods:
            for title, population in populations:
                results = [
                    simulate(population, n, round(count * scale)) for n, count in trials_by_size.items()
                ]
                for name in results[0]:
                    yield [method, title, name, *(shown(result[name]) for result in results)]

    sizes = [f"n = {n} ({count * scale:,.0f} trials)" for n, count in trials_by_size.items()]
    print_table(["Method", "Data", "Metric", *sizes], lines())


LOOKS = 500


def watched(
    template: ag.Aggregator,
    draw: Callable[..., Batch],
    truth: float,
    rows: int,
    runs: int,
    looks: int = LOOKS,
) -> dict[str, float]:
    """Read `runs` streams after every `rows` rows. Return how many ever left the truth out, in both ways.

    Also return the share of the readings that had a sequential interval, and its final relative width.
    """
    random, grouped = np.random.default_rng(rows), ag.GroupBy(template, by="run")
    ends = np.empty((2, looks, runs, 2))
    for look in range(looks):
        grouped.update(draw(random, rows * runs), run=np.arange(runs).repeat(rows))
        for sequential in False, True:
            found = grouped.interval(0.95, sequential).values()
            ends[int(sequential), look] = [
                each["difference"] if isinstance(each, dict) else each for each in found
            ]
    ordinary, sequential = ((ends[..., 0] > truth) | (ends[..., 1] < truth)).any(axis=1).mean(axis=1)
    widths = np.diff(ends[:, -1])
    given = np.isfinite(ends[1]).mean()
    return {
        "ordinary": ordinary,
        "sequential": sequential,
        "given": given,
        "width": np.nanmedian(widths[1] / widths[0]),
    }


def value_of(metric: ag.Aggregator, draw: Callable[..., Batch]) -> float:
    """Return the value on so many rows that its own error is slight beside that of the longest stream."""
    metric, random = metric.fresh(), np.random.default_rng(0)
    for _ in range(10):
        metric.update(draw(random, TRUTH_ROWS // 2))
    return metric.compute()


@section("95% intervals that are read 500 times")
def watched_table(scale: float) -> None:
    balanced, rare = (partial(binary, prevalence=prevalence) for prevalence in (0.5, 0.01))
    accuracy, f1 = ag.Accuracy(threshold=0.5), ag.F1(threshold=0.1)
    cases = [  # the data, the rows between readings, what is read, and the streams
        ("balanced", balanced, 20, accuracy, 2000),
        ("balanced", balanced, 20, ag.LogLoss(), 2000),
        ("balanced", balanced, 20, ag.AUC(), 200),
        ("regression", regression, 20, ag.MSE(), 2000),
        ("weighted", partial(binary, prevalence=0.5, weighted=True), 20, accuracy, 2000),
        ("1% positive", rare, 40, accuracy, 1000),
        ("1% positive", rare, 40, ag.LogLoss(), 1000),
        ("1% positive", rare, 40, ag.AUC(), 200),
        ("regression", regression, 20, ag.Bootstrap(ag.MAE(), 100, seed=0), 100),
        ("1% positive", rare, 100, ag.Bootstrap(f1, 100, seed=0), 50),
        ("regression", regression, 20, ag.Compare(ag.MAE(), "y_pred", "rival", replicates=100), 100),
    ]

    def lines() -> Iterator[list[str]]:
        for title, draw, rows, template, runs in cases:
            truth = (
                0 if isinstance(template, ag.Compare) else value_of(getattr(template, "agg", template), draw)
            )
            runs = max(2, round(runs * scale))
            *shares, width = watched(template, draw, truth, rows, runs).values()
            yield [title, repr(template), f"{runs:,}", *(f"{share:.1%}" for share in shares), f"{width:.2f}"]

    header = [
        "Data",
        "Read",
        "Streams",
        "Ever wrong, ordinary",
        "Ever wrong, sequential",
        "Given",
        "Width ratio",
    ]
    print_table(header, lines())

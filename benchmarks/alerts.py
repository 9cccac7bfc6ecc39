"""How often `diff` raises a false alarm, and how soon a true one, beside the rule of three deviations.

That rule flags a window whose value lies over three standard deviations on the bad side of the mean, both
taken from the same group's windows in the baseline.
"""

import warnings
from collections.abc import Callable, Iterator
from statistics import NormalDist
from typing import Any

import numpy as np

import aggregators as ag
from benchmarks.data import Batch
from benchmarks.harness import print_table, section

ONLY_WHEN_NAMED = True  # It takes several minutes.

RUNS = 50
GROUPS = 8
HOUR, DAY = 3600, 86_400
AUC, FALLEN_AUC, PREVALENCE = 0.92, 0.6, 0.03
BROKEN_GROUP, BROKEN_DAY = 5, 29

Alarms = list[tuple[Any, Any]]  # the group and window of each, worst first


def stream(random: np.random.Generator, windows: int, length: int, rows: int, auc: Any = AUC) -> Batch:
    """Return `rows` for each window and group. `auc` is one number, or one for each window and group."""
    shape = windows, GROUPS, rows
    labels = random.random(shape) < PREVALENCE
    usual, separation = (np.sqrt(2) * np.vectorize(NormalDist().inv_cdf)(each) for each in (AUC, auc))
    margins = random.normal(size=shape) + labels * np.asarray(separation)[..., np.newaxis]
    log_odds = usual * margins - usual**2 / 2 + np.log(PREVALENCE / (1 - PREVALENCE))
    window, group, _ = np.indices(shape)
    columns = {
        "y_true": labels,
        "y_pred": 1 / (1 + np.exp(-log_odds)),
        "time": window * length,
        "group": group,
    }
    return {name: column.ravel() for name, column in columns.items()}


def fed(template: ag.Aggregator, batch: Batch) -> ag.Aggregator:
    aggregator = template.fresh()
    aggregator.update(batch)
    return aggregator


def by_diff(metrics: ag.Collection, length: int, baseline: Batch, current: Batch) -> Alarms:
    grouped = ag.GroupBy(metrics, "group")
    table = ag.diff(fed(grouped, baseline), fed(ag.Windowed(grouped, length), current))
    return list(zip(table["group"], table["window"], strict=True))[: sum(table["worse"])]


def by_three_deviations(metrics: ag.Collection, length: int, baseline: Batch, current: Batch) -> Alarms:
    template = ag.Windowed(ag.GroupBy(metrics, "group"), length)
    before, after = (fed(template, batch).table() for batch in (baseline, current))
    deviations = []
    for name, metric in metrics.metrics.items():
        usual, values = (np.reshape(table[name], (-1, GROUPS)) for table in (before, after))
        with warnings.catch_warnings(action="ignore"):  # a group's precision may never be defined, or vary
            distance = (values - np.nanmean(usual, axis=0)) / np.nanstd(usual, axis=0, ddof=1)
        deviations.append(distance.ravel() * (1 if metric.lower_is_better else -1))
    worst = np.fmax.reduce(deviations)
    return [(after["group"][at], after["window"][at]) for at in np.argsort(-worst) if worst[at] > 3]


RULES: dict[str, Callable[..., Alarms]] = {"diff": by_diff, "Three deviations": by_three_deviations}
METRICS = {
    "AUC": ag.Collection({"auc": ag.AUC()}),
    "Six metrics": ag.Collection(
        {
            "auc": ag.AUC(),
            "average_precision": ag.AveragePrecision(),
            "log_loss": ag.LogLoss(),
            "precision": ag.Precision(threshold=0.2),
            "recall": ag.Recall(threshold=0.2),
            "f1": ag.F1(threshold=0.2),
        }
    ),
}


def steady_runs(runs: int, windows: int = 720, rows: int = 150) -> Iterator[tuple[Batch, Batch]]:
    """Yield a baseline and current rows of the same kind, by hour, with a handful of positives a line."""
    for seed in range(runs):
        random = np.random.default_rng(seed)
        yield stream(random, windows, HOUR, rows), stream(random, windows, HOUR, rows)


def broken_runs(runs: int, fallen: float = FALLEN_AUC) -> Iterator[tuple[Batch, Batch]]:
    """Yield two months by day, with 2,500 rows a line. On the very last day, one group's AUC falls."""
    auc = np.full((30, GROUPS), AUC)
    auc[BROKEN_DAY, BROKEN_GROUP] = fallen
    for seed in range(runs):
        random = np.random.default_rng(seed)
        yield stream(random, 30, DAY, 2500), stream(random, 30, DAY, 2500, auc)


@section("False alarms on steady data")
def false_alarms(scale: float) -> None:
    runs = max(1, round(RUNS * scale))

    def lines() -> Iterator[list[str]]:
        for title, metrics in METRICS.items():
            for name, rule in RULES.items():
                alarms = np.array([len(rule(metrics, HOUR, *run)) for run in steady_runs(runs)])
                yield [title, name, f"{np.mean(alarms > 0):.0%}", f"{alarms.mean():.2f}"]

    print(
        f"{runs} runs of 720 hours x {GROUPS} groups, with 4.5 positives a line. The target is 5% of runs.\n"
    )
    print_table(["Metrics", "Rule", "Runs with an alarm", "Alarms a run"], lines())


@section("A group whose AUC falls from 0.92")
def true_alarms(scale: float) -> None:
    runs, broken = max(1, round(RUNS * scale)), (BROKEN_GROUP, BROKEN_DAY * DAY)

    def lines() -> Iterator[list[str]]:
        for fallen in FALLEN_AUC, 0.7, 0.8:
            for name, rule in RULES.items():
                found = [rule(METRICS["AUC"], DAY, *run) for run in broken_runs(runs, fallen)]
                outcomes = [
                    (broken in each, each[:1] == [broken], bool(set(each) - {broken})) for each in found
                ]
                yield [str(fallen), name, *(f"{share:.0%}" for share in np.mean(outcomes, axis=0))]

    print(f"{runs} runs of 30 days x {GROUPS} groups, with 2,500 rows a line, of which 3% are positive.\n")
    print_table(
        ["Falls to", "Rule", "Flagged on its first day", "And comes first", "Others flagged"], lines()
    )

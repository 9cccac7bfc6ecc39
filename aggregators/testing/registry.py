"""Every public metric and report, each with the sample data that suits it."""

from __future__ import annotations

from typing import NamedTuple

import aggregators
from aggregators.core.aggregator import Aggregator
from aggregators.metrics.base import Metric, RowMean


class Example(NamedTuple):
    """An aggregator to use as a template, and the kind of `sample_batch` that it takes."""

    aggregator: Aggregator
    data: str

    def __str__(self) -> str:
        return f"{self.aggregator!r} on {self.data}"


def _examples() -> list[Example]:
    public = [getattr(aggregators, name) for name in dir(aggregators) if not name.startswith("_")]
    metrics = [
        each for each in public if isinstance(each, type) and issubclass(each, Metric) and each is not RowMean
    ]
    examples = []
    for metric in metrics:
        assert metric._samples, f"{metric.__name__} names no sample data"
        examples += [Example(metric(**options), data) for data, options in metric._samples]
    tasks = "binary", "multiclass", "multilabel", "regression", "cluster", "ranking", "anomaly"
    return examples + [
        Example(aggregators.report(task), "binary" if task == "anomaly" else task) for task in tasks
    ]


REGISTRY = _examples()

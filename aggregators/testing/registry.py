"""Every public metric and report, each with the sample data that suits it."""

from __future__ import annotations

from typing import NamedTuple, get_args

import aggregators
from aggregators.core.aggregator import Aggregator
from aggregators.reports import Task
from aggregators.reports.catalogue import public_metrics


class Example(NamedTuple):
    """An aggregator to use as a template, and the name of the `sample_batch` that it takes."""

    aggregator: Aggregator
    data: str

    def __str__(self) -> str:
        return f"{self.aggregator!r} on {self.data}"


def _examples() -> list[Example]:
    examples = []
    for metric in public_metrics().values():
        assert metric._samples, f"{metric.__name__} names no sample data"
        examples += [Example(metric(**options), data) for data, options in metric._samples]
    return examples + [
        Example(aggregators.report(task), "binary" if task == "anomaly" else task) for task in get_args(Task)
    ]


REGISTRY = _examples()

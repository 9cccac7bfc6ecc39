"""The public metrics by name in snake case, as a report's `also` and the command take them."""

from __future__ import annotations

import inspect
from collections.abc import Mapping
from typing import Any

import aggregators
from aggregators._util.options import snake_case
from aggregators.metrics.base import Metric, RowMean


def public_metrics() -> dict[str, type[Metric]]:
    """Every metric that the package lists."""
    public = (getattr(aggregators, name) for name in dir(aggregators) if name[0].isupper())
    return {
        snake_case(each.__name__): each
        for each in public
        if isinstance(each, type) and issubclass(each, Metric) and each is not RowMean
    }


def metrics_for(task: str) -> dict[str, type[Metric]]:
    """The metrics that can join a report of this task."""
    return {name: metric for name, metric in public_metrics().items() if task in metric._tasks}


def configured(name: str, task: str, settings: Mapping[str, Any]) -> Metric:
    """A metric for a report of this task, with those of the report's `settings` that it has options for."""
    suited = metrics_for(task)
    if name not in suited:
        raise ValueError(f"a {task} report has no metric {name!r}; it can also have {', '.join(suited)}")
    takes = inspect.signature(suited[name]).parameters
    options = {option: value for option, value in settings.items() if option in takes and value is not None}
    if task in ("multiclass", "multilabel") and "average" in takes and takes["average"].default == "binary":
        options["average"] = "macro"
    return suited[name](**options)

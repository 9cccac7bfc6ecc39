"""The fastest ways to call peers that several workloads share."""

from collections.abc import Callable
from functools import partial
from typing import Any

from benchmarks.harness import Side


def polars_engines(name: str, query: Any, read: Callable[[Any], Any]) -> dict[str, Side]:
    """Enter a lazy query once for each engine, since neither always wins. `read` unpacks the result."""

    def run(engine: str) -> Any:
        return read(query.collect(engine=engine))

    return {f"{name} ({engine})": partial(run, engine) for engine in ("in-memory", "streaming")}


def first_row(frame: Any) -> dict[str, Any]:
    return frame.row(0, named=True)


def as_dict(frame: Any) -> dict[Any, Any]:
    """Map the first of two columns to the second, by way of lists, which beats iterating over rows."""
    keys, values = frame.get_columns()
    return dict(zip(keys.to_list(), values.to_list(), strict=True))


def torcheval() -> Any:
    """torcheval's metrics, without the `torch.jit.script` that torch has dropped. Small calls gain by it."""
    import torch

    torch.jit.script = lambda function: function
    from torcheval import metrics

    return metrics


def unchecked_sklearn(function: Callable[..., Any], *args: Any, **options: Any) -> Side:
    """Call a scikit-learn metric with its optional checks off."""
    import sklearn

    def run() -> Any:
        with sklearn.config_context(assume_finite=True, skip_parameter_validation=True):
            return function(*args, **options)

    return run

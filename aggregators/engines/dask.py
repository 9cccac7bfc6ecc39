"""Evaluate a Dask dataframe, or Dask arrays."""

from collections.abc import Mapping
from typing import Any, TypeVar, cast

from dask.base import is_dask_collection
from dask.dataframe import DataFrame
from dask.delayed import delayed

from aggregators._util.threads import single_threaded
from aggregators.core.aggregator import Aggregator
from aggregators.engines._dask_blocks import is_scalar, row_blocks
from aggregators.engines._shared import columns_read, merged, template_of

__all__ = ["aggregate"]

A = TypeVar("A", bound=Aggregator)
_FAN_IN = 8


def aggregate(agg: A, frame: Any, y_pred: Any = None, **columns: Any) -> A:
    """Return a new aggregator with the options of `agg` and the rows of `frame`.

    The data is given as to `update`: a dataframe, a mapping of arrays, or the arrays
    `y_true, y_pred` with further ones as keywords. It runs on Dask's current scheduler.
    """
    template = template_of(agg)
    mapping: dict[Any, Any] = {}
    if y_pred is not None:
        columns |= {"y_true": frame, "y_pred": y_pred}
    elif isinstance(frame, Mapping):
        mapping = {
            name: frame[name] for name in columns_read(template, frame, columns) if name not in columns
        }
    elif not is_dask_collection(frame):
        raise TypeError(
            f"expected a Dask dataframe, a mapping of arrays, or y_true and y_pred; got {type(frame)}"
        )
    elif isinstance(frame, DataFrame):
        columns["y_true"] = frame[columns_read(template, frame.columns, columns)]
    else:
        columns["y_true"] = frame

    given = mapping | columns
    scalars = {name: value for name, value in given.items() if is_scalar(value)}
    blocks = row_blocks({name: value for name, value in given.items() if name not in scalars})
    shared = delayed(template, traverse=False)
    parts = [delayed(_count)(shared, list(mapping), scalars, *pieces) for pieces in blocks]
    while len(parts) > 1:
        parts = [delayed(merged)(shared, parts[at : at + _FAN_IN]) for at in range(0, len(parts), _FAN_IN)]
    return cast(A, parts[0].compute() if parts else template)


def _count(template: Aggregator, in_mapping: list[Any], *pieces: dict[Any, Any]) -> Aggregator:
    """Count one block of rows. The columns `in_mapping` make a table, and the others are keywords."""
    columns = {name: column for piece in pieces for name, column in piece.items()}
    table = [{name: columns.pop(name) for name in in_mapping}] if in_mapping else []
    part = template.fresh()
    with single_threaded():
        part.update(*table, **columns)
    return part

"""Evaluate a Dask dataframe, or Dask arrays."""

import math
from collections.abc import Mapping
from typing import Any, TypeVar, cast

import dask.array as da
from dask.delayed import delayed

from aggregators.core.aggregator import Aggregator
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
    shared = delayed(template, traverse=False)
    if y_pred is not None:
        blocks = _row_blocks({"y_true": frame, "y_pred": y_pred, **columns})
        parts = [delayed(_count)(shared, b.pop("y_true"), b.pop("y_pred"), **b) for b in blocks]
    elif columns:
        raise TypeError(f"{', '.join(columns)} must be a column of the frame, not a keyword")
    else:
        parts = [delayed(_count)(shared, batch) for batch in _batches(template, frame)]
    while len(parts) > 1:
        parts = [delayed(merged)(shared, parts[at : at + _FAN_IN]) for at in range(0, len(parts), _FAN_IN)]
    return cast(A, parts[0].compute() if parts else template)


def _count(template: Aggregator, /, *batch: Any, **columns: Any) -> Aggregator:
    part = template.fresh()
    part.update(*batch, **columns)
    return part


def _batches(template: Aggregator, frame: Any) -> list[Any]:
    if isinstance(frame, Mapping):
        return _row_blocks({name: frame[name] for name in columns_read(template, frame)})
    if not hasattr(frame, "to_delayed") or not hasattr(frame, "columns"):
        raise TypeError(
            f"expected a Dask dataframe, a mapping of arrays, or y_true and y_pred; got {type(frame)}"
        )
    return list(frame[columns_read(template, frame.columns)].to_delayed())


def _row_blocks(columns: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Cut all columns at the same rows, keeping each row of a matrix whole."""
    arrays = {name: da.asarray(column) for name, column in columns.items()}
    lengths = {name: array.shape[0] if array.ndim else 0 for name, array in arrays.items()}
    if any(map(math.isnan, lengths.values())):
        # Columns of one dataframe have chunks of unknown but equal size, which `update` verifies.
        if len({array.numblocks[:1] for array in arrays.values()}) > 1:
            raise ValueError("chunks of unknown size differ in number; call compute_chunk_sizes() first")
        rows = {}
    elif len(set(lengths.values())) > 1:
        raise ValueError(f"columns must be arrays of one length, but have these: {lengths}")
    else:
        rows = {0: max((array.chunks[0] for array in arrays.values()), key=len)}
    blocks = [
        array.rechunk(rows | dict.fromkeys(range(1, array.ndim), -1)).to_delayed().ravel()
        for array in arrays.values()
    ]
    return [dict(zip(arrays, block, strict=True)) for block in zip(*blocks, strict=True)]

"""Evaluate a Spark DataFrame, through Arrow batches."""

import pickle
from collections.abc import Iterable, Iterator
from typing import Any, TypeVar, cast

import pyarrow as pa
from pyspark import cloudpickle
from pyspark.ml.functions import vector_to_array
from pyspark.ml.linalg import VectorUDT
from pyspark.sql import Column, DataFrame, functions

from aggregators.core.aggregator import Aggregator
from aggregators.engines._shared import columns_read, template_of

__all__ = ["aggregate"]

A = TypeVar("A", bound=Aggregator)


def aggregate(agg: A, frame: DataFrame) -> A:
    """Return a new aggregator with the options of `agg` and the rows of `frame`.

    Array columns and Spark ML vector columns are read as matrices.
    """
    template = template_of(agg)
    if not isinstance(frame, DataFrame):
        raise TypeError(f"expected a Spark DataFrame; got {type(frame)}")
    names = columns_read(template, frame.columns)

    def count(batches: Iterable[Any]) -> Iterator[Any]:
        part = template.fresh()
        for batch in batches:
            part.update(batch.rename_columns(names))
        yield pa.record_batch({"state": [cloudpickle.dumps(part)]})

    # Columns travel under numbers, because mapInArrow fails on a name with a dot.
    needed = frame.select([_column(frame, name).alias(f"c{number}") for number, name in enumerate(names)])
    parts = needed.mapInArrow(count, "state binary").rdd.map(lambda row: pickle.loads(row.state))
    if not parts.getNumPartitions():
        return cast(A, template)
    # Each attempt of a task unpickles its own parts, so merging them in place is safe.
    return cast(A, parts.treeReduce(lambda total, part: total.merge(part)))


def _column(frame: DataFrame, name: str) -> Column:
    column = frame["`{}`".format(name.replace("`", "``"))]  # unquoted, a dot means a struct's field
    if isinstance(frame.schema[name].dataType, VectorUDT):
        # vector_to_array fails on null, which is for nan_policy to judge.
        return functions.when(column.isNotNull(), vector_to_array(column))
    return column

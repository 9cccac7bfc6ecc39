"""Evaluate a Spark DataFrame through Arrow batches, on classic Spark or Spark Connect."""

import re
from collections.abc import Sequence
from typing import TypeVar, cast

from pyspark.ml.functions import vector_to_array
from pyspark.ml.linalg import VectorUDT
from pyspark.sql import Column, DataFrame, Window, functions, types

from aggregators.core.aggregator import Aggregator
from aggregators.engines._shared import columns_read, merged, template_of
from aggregators.engines._spark_tasks import PIECES, STATE, GroupTask, Reader, TreeTask, unpacked

__all__ = ["aggregate", "aggregate_by"]

A = TypeVar("A", bound=Aggregator)
_FAN_IN = 32
_LEVELS = 2  # of merging on the executors. Spark Connect can't tell us how many partitions there are.


def aggregate(agg: A, frame: DataFrame) -> A:
    """Return a new aggregator with the options of `agg` and the rows of `frame`.

    Array columns and Spark ML vector columns are read as matrices. `frame` may also be a result of
    `aggregate_by`, whose states are then merged.
    """
    reader = _reader(agg, frame)
    if queries := _query_columns(reader, frame):
        frame = frame.repartition(*queries).sortWithinPartitions(*queries)
    task = TreeTask(reader)
    parts = _numbered(frame, _inputs(reader, frame)).mapInArrow(task.count, PIECES)
    for _ in range(_LEVELS):
        neighbours = parts.repartition(functions.floor(parts["part"] / _FAN_IN))
        parts = neighbours.sortWithinPartitions("part", "piece").mapInArrow(task.merge, PIECES)
    return cast(A, merged(reader.template, unpacked(sorted(parts.collect()))))


def aggregate_by(agg: Aggregator, frame: DataFrame, by: str | Sequence[str]) -> DataFrame:
    """Return a DataFrame with a row for each key in the column `by`, or each combination of several.

    Its columns are the keys, `rows`, the scalar metrics, and `state`, which is the group's
    `to_bytes()`. Nothing is collected. Given such a result as `frame`, it rolls the states up to fewer keys.
    """
    reader = _reader(agg, frame)
    reader.template.to_bytes()  # one that can't be saved raises here, before a job starts
    keys = [by] if isinstance(by, str) else list(by)
    # The schema is fixed before any row is read, and only rows can say how many classes or outputs there are.
    metrics = [name for name in reader.template.scalars() if not re.search(r"/\d+$", name)]
    names = [*keys, "rows", *metrics, STATE]
    _check_keys(keys, frame.columns, names)

    # Spark itself marks where each group starts, so keys of any type mean what they do in its groupBy.
    key_columns = [_column(frame, key) for key in keys]
    group = Window.partitionBy(*key_columns).orderBy(*_query_columns(reader, frame) or [functions.lit(0)])
    is_first = functions.row_number().over(group) == 1
    rows = _numbered(frame, [is_first, *key_columns, *_inputs(reader, frame)])
    kinds = [frame.schema[key].dataType for key in keys]
    kinds += [types.LongType(), *[types.DoubleType()] * len(metrics), types.BinaryType()]
    schema = types.StructType([types.StructField(f"c{number}", kind) for number, kind in enumerate(kinds)])
    return rows.mapInArrow(GroupTask(reader, len(keys), metrics).summarize, schema).toDF(*names)


def _reader(agg: Aggregator, frame: DataFrame) -> Reader:
    template = template_of(agg)
    if not hasattr(frame, "mapInArrow"):  # before Spark 4, Connect's DataFrame is an unrelated class
        raise TypeError(f"expected a Spark DataFrame; got {type(frame)}")
    if (STATE, "binary") not in frame.dtypes:
        return Reader(template, columns_read(template, frame.columns))
    try:
        columns_read(template, set(frame.columns) - {STATE})
    except ValueError:
        return Reader(template, None)
    raise ValueError(f"the frame has both rows to count and a binary column {STATE!r}; drop one of them")


def _check_keys(keys: list[str], available: list[str], output: list[str]) -> None:
    if not keys:
        raise ValueError("by names no column; for all rows together, call aggregate")
    for key in keys:
        if key not in available:
            raise ValueError(f"by names {key!r}, but the frame has only {', '.join(map(repr, available))}")
        if [name.lower() for name in output].count(key.lower()) > 1:  # Spark ignores case
            raise ValueError(f"the result would have two columns named {key!r}; rename the key")


def _query_columns(reader: Reader, frame: DataFrame) -> list[Column]:
    """What to sort by, so that an aggregator with `whole_queries=True` meets each query's rows together."""
    plan = reader.template._plan
    if not plan.promises_whole_queries:
        return []
    names = [name for source in plan.sources if source.role == "query" for name in source.names]
    return [_column(frame, name) for name in names if name in (reader.columns or ())]


def _inputs(reader: Reader, frame: DataFrame) -> list[Column]:
    return [_as_array(frame, name) for name in reader.columns or [STATE]]


def _numbered(frame: DataFrame, columns: list[Column]) -> DataFrame:
    """Columns travel under numbers, because mapInArrow fails on a name with a dot."""
    return frame.select([column.alias(f"c{number}") for number, column in enumerate(columns)])


def _column(frame: DataFrame, name: str) -> Column:
    return frame["`{}`".format(name.replace("`", "``"))]  # unquoted, a dot means a struct's field


def _as_array(frame: DataFrame, name: str) -> Column:
    column = _column(frame, name)
    if isinstance(frame.schema[name].dataType, VectorUDT):
        # vector_to_array fails on null, which is for nan_policy to judge.
        return functions.when(column.isNotNull(), vector_to_array(column))
    return column

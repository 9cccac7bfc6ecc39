"""Tables that are read a batch at a time: polars lazy frames, DuckDB relations and Arrow streams."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from typing import Any

BATCH_ROWS = 1 << 16

Needed = Callable[[Iterable[Any]], list[Any]]
_Reader = Callable[[Any, Needed], Iterator[Any]]


def batches(source: Any, needed: Needed) -> Iterator[Any] | None:
    """The tables that a lazy source yields, in order; None for anything that is not one.

    `needed` picks from the source's column names. If it picks none, all are read, so that the error about
    a missing column can list them.
    """
    read = _reader_for(source.__class__)
    return None if read is None else read(source, needed)


@cache
def _reader_for(cls: type) -> _Reader | None:
    if hasattr(cls, "collect_schema") and hasattr(cls, "sink_parquet"):
        return _from_polars
    if cls.__name__ == "DuckDBPyRelation":
        return _from_duckdb
    if hasattr(cls, "scanner"):
        return _from_dataset
    if hasattr(cls, "iter_batches") and hasattr(cls, "schema_arrow"):
        return _from_parquet_file
    if hasattr(cls, "projected_schema"):
        return lambda scanner, needed: _from_arrow_stream(scanner.to_reader(), needed)
    # Tables and columns that are already in memory offer a stream too, but they have a length.
    return _from_arrow_stream if hasattr(cls, "__arrow_c_stream__") and not hasattr(cls, "__len__") else None


def _from_polars(frame: Any, needed: Needed) -> Iterator[Any]:
    names = frame.collect_schema().names()
    # By position, since polars reads a name such as "*" or "^a$" as a pattern.
    chosen = frame.select(sys.modules["polars"].nth(list(map(names.index, needed(names) or names))))
    yield from chosen.collect_batches(chunk_size=BATCH_ROWS, maintain_order=True)


def _from_duckdb(relation: Any, needed: Needed) -> Iterator[Any]:
    quoted = ['"' + name.replace('"', '""') + '"' for name in needed(relation.columns)]
    yield from _from_arrow_stream(relation.project(", ".join(quoted) or "*"), needed)


def _from_dataset(dataset: Any, needed: Needed) -> Iterator[Any]:
    columns = needed(dataset.schema.names) or None
    yield from dataset.to_batches(columns=columns, batch_readahead=2, fragment_readahead=1)


def _from_parquet_file(file: Any, needed: Needed) -> Iterator[Any]:
    yield from file.iter_batches(BATCH_ROWS, columns=needed(file.schema_arrow.names) or None)


def _from_arrow_stream(stream: Any, needed: Needed) -> Iterator[Any]:
    """A stream cannot be asked for fewer columns, but those that are not needed are never converted."""
    import pyarrow

    yield from pyarrow.RecordBatchReader.from_stream(stream)

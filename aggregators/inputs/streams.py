"""Tables that are read a batch at a time: polars lazy frames, DuckDB relations and Arrow streams."""

from __future__ import annotations

import sys
from collections.abc import Callable, Generator, Iterable, Sequence
from functools import cache
from typing import Any

BATCH_ROWS = 1 << 16

Needed = Callable[[Iterable[Any]], list[Any]]
Tables = Generator["Part", None, None]


class Part:
    """Some rows of a lazy source. It lists all the source's columns, for messages, but holds only some."""

    def __init__(self, table: Any, names: Sequence[Any]) -> None:
        self._table, self._names = table, names

    @property
    def column_names(self) -> Sequence[Any]:
        return self._names

    def __getitem__(self, name: Any) -> Any:
        return self._table[name]

    def __len__(self) -> int:
        return len(self._table)


def batches(source: Any, needed: Needed) -> Tables | None:
    """The parts of a lazy source, in order; None for anything else. Closing them releases the source.

    `needed` picks from the source's column names.
    """
    read = _reader_for(source.__class__)
    return None if read is None else read(source, lambda names: needed(names) or list(names)[:1])


def is_lazy(cls: type) -> bool:
    return _reader_for(cls) is not None


@cache
def _reader_for(cls: type) -> Callable[[Any, Needed], Tables] | None:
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


def _from_polars(frame: Any, needed: Needed) -> Tables:
    names = frame.collect_schema().names()
    # By position, since polars reads a name such as "*" or "^a$" as a pattern.
    chosen = frame.select(sys.modules["polars"].nth(list(map(names.index, needed(names)))))
    for table in chosen.collect_batches(chunk_size=BATCH_ROWS, maintain_order=True):
        yield Part(table, names)


def _from_duckdb(relation: Any, needed: Needed) -> Tables:
    names = relation.columns
    quoted = ['"' + name.replace('"', '""') + '"' for name in needed(names)]
    yield from _from_arrow_stream(relation.project(", ".join(quoted)), needed, names)


def _from_dataset(dataset: Any, needed: Needed) -> Tables:
    names = dataset.schema.names
    options = {"columns": needed(names), "batch_readahead": 2, "fragment_readahead": 1}
    if type(getattr(dataset, "format", None)).__name__ == "ParquetFileFormat":
        # Without this, all that was fetched of a file stays in memory until its end.
        scan_options = sys.modules["pyarrow.dataset"].ParquetFragmentScanOptions(pre_buffer=False)
        options["fragment_scan_options"] = scan_options
    for table in dataset.to_batches(**options):
        yield Part(table, names)


def _from_parquet_file(file: Any, needed: Needed) -> Tables:
    names = file.schema_arrow.names
    for group in range(file.num_row_groups):  # one at a time, since a reader keeps all that it has fetched
        for table in file.iter_batches(BATCH_ROWS, row_groups=[group], columns=needed(names)):
            yield Part(table, names)


def _from_arrow_stream(stream: Any, needed: Needed, names: Sequence[Any] = ()) -> Tables:
    """A stream cannot be asked for fewer columns, but those that are not needed are never converted."""
    import pyarrow

    with pyarrow.RecordBatchReader.from_stream(stream) as reader:
        for table in reader:
            yield Part(table, names or reader.schema.names)

"""Parquet, a batch at a time."""

import hashlib
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager

import pyarrow as pa

from aggregators.cli.errors import Problem
from aggregators.cli.readers.base import Piece, Reader, ReadOptions
from aggregators.cli.readers.source import BLOCK_BYTES, Source
from aggregators.cli.rows.values import is_spark_vector

BATCH_VALUES = 1 << 19


class Parquet(Reader):
    def __init__(self, source: Source, blocks: Iterable[bytes], options: ReadOptions) -> None:
        from pyarrow.parquet import ParquetFile

        self.source = source
        self._spool = ExitStack()
        file = source.file
        if source.is_pipe or source.codec:  # the index is at the end, so the whole file must be at hand
            file = self._spool.enter_context(tempfile.TemporaryFile(buffering=0))  # noqa: SIM115
            file.writelines(blocks)
        file.seek(0)
        self._digest = hashlib.file_digest(file, "sha256").hexdigest() if options.fingerprinted else ""
        with self._explained():
            self._file = ParquetFile(file, buffer_size=BLOCK_BYTES, pre_buffer=False)
        self.header = _flattened(self._file.schema_arrow.empty_table()).column_names

    def pieces(self, columns: list[str]) -> Iterator[Piece]:
        done = 0
        with self._spool, self._explained():
            size = self._batch_rows(columns)
            for batch in self._file.iter_batches(size, columns=columns, use_threads=False):
                yield Piece(done + 1, f"{self._digest} {done + len(batch)}\n", batch=batch)
                done += len(batch)
                self.source.share_read = done / self._file.metadata.num_rows

    def parse(self, piece: Piece, columns: list[str]) -> pa.Table:
        return _flattened(pa.Table.from_batches([piece.batch]))

    def place(self, piece: Piece, row: int) -> str:
        return f"row {piece.start + row}"

    def _batch_rows(self, columns: list[str]) -> int:
        """As many rows as hold `BATCH_VALUES` values: a list column may have thousands in each."""
        groups = map(self._file.metadata.row_group, range(self._file.num_row_groups))
        if (group := next((group for group in groups if group.num_rows), None)) is None:
            return 1
        stored = map(group.column, range(group.num_columns))
        wanted = tuple(f"{column}." for column in columns)
        values = sum(each.num_values for each in stored if f"{each.path_in_schema}.".startswith(wanted))
        return int(max(1, BATCH_VALUES * group.num_rows // max(values, 1)))

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (OSError, pa.ArrowException) as error:
            cause = f"this Parquet file is damaged or still being written ({str(error).strip()})"
            raise Problem(cause, file=self.source.name) from None


def _flattened(table: pa.Table) -> pa.Table:
    """Each field of a struct as the column `outer.inner`. A vector of Spark's stays whole."""
    names, columns = [], []
    for name, column in zip(table.column_names, table.columns, strict=True):
        inner = pa.table({name: column})
        if pa.types.is_struct(column.type) and not is_spark_vector(column.type):
            inner = _flattened(inner.flatten())
        names += inner.column_names
        columns += inner.columns
    return pa.table(columns, names=names)

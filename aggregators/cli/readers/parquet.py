"""Parquet, a batch at a time."""

import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial

import pyarrow as pa

from aggregators.cli.errors import Problem
from aggregators.cli.readers.base import Piece
from aggregators.cli.readers.source import BLOCK_BYTES, Source

BATCH_VALUES = 1 << 19


class Parquet:
    delimiter: str | None = None

    def __init__(self, source: Source, blocks: Iterable[bytes]) -> None:
        from pyarrow.parquet import ParquetFile

        self.source = source
        self._spool = ExitStack()
        file = source.file
        if source.is_pipe or source.codec:  # the index is at the end, so the whole file must be at hand
            file = self._spool.enter_context(tempfile.TemporaryFile(buffering=0))  # noqa: SIM115
            file.writelines(blocks)
        with self._explained():
            self._file = ParquetFile(file, buffer_size=BLOCK_BYTES, pre_buffer=False)
        self.header: list[str] = self._file.schema_arrow.names

    def pieces(self, columns: list[str]) -> Iterator[Piece]:
        done = 0
        with self._spool, self._explained():
            size = self._batch_rows(columns)
            for batch in self._file.iter_batches(size, columns=columns, use_threads=False):
                yield Piece(partial(pa.Table.from_batches, [batch]), partial(_place, done))
                done += len(batch)
                self.source.share_read = done / self._file.metadata.num_rows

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


def _place(before: int, row: int) -> str:
    return f"row {before + row + 1}"

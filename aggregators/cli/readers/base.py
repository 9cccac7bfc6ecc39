"""What the readers of all formats have in common."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, Protocol

import pyarrow as pa

from aggregators.cli.readers.source import Source


class Piece(NamedTuple):
    """Some whole rows of a file, not yet parsed."""

    parse: Callable[[], pa.Table]
    place: Callable[[int], str]  # from a row of the parsed table to "line 12"
    last_cells: Sequence[str] = ()  # where the format is one that spreadsheets write


class Reader(Protocol):
    source: Source
    header: list[str]
    delimiter: str | None

    def pieces(self, columns: list[str]) -> Iterator[Piece]:
        """The rest of the file. Columns come as stored: as text, where the format has no types."""

"""What the readers of all formats have in common."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import pyarrow as pa

from aggregators.cli.readers.source import Source

CountAbsent = Callable[[Sequence[str]], int]  # how many of the wanted columns a row of names lacks


class ReadOptions(NamedTuple):
    encoding: str = "utf-8"
    sheet: str | None = None
    no_header: bool = False
    skip_bad_lines: bool = False
    fingerprinted: bool = False  # whether a state is saved, which keeps a digest of the pieces' text


class Piece(NamedTuple):
    """Some whole rows of a file, not yet parsed, from its line or row number `start` on.

    Parquet's rows are in `batch`, and the text only identifies them.
    """

    start: int
    text: str
    lacked_line_end: bool = False  # a last line, which may be one that is still being written
    batch: pa.RecordBatch | None = None

    def cut(self, at: int) -> tuple["Piece", "Piece"]:
        """The rows before and after a position in the text, which must follow a line end."""
        before = self.text[:at]
        return self._replace(text=before), Piece(self.start + before.count("\n"), self.text[at:])

    def halves(self) -> tuple["Piece", ...]:
        """Two shorter pieces, or none if this is a single line."""
        middle = len(self.text) // 2
        at = self.text.rfind("\n", 0, middle) + 1 or self.text.find("\n", middle) + 1
        return self.cut(at) if at < len(self.text) else ()


class Reader:
    """A file that has been read as far as its header."""

    source: Source
    header: list[str]
    delimiter: str | None = None
    may_gain_columns = False  # whether later rows can have columns that `header` lacks so far

    def pieces(self, columns: list[str]) -> Iterator[Piece]:
        """The rest of the file."""
        raise NotImplementedError

    def parse(self, piece: Piece, columns: list[str]) -> pa.Table:
        """Columns as they are stored: as text, where the format has no types. Threads call this at once."""
        raise NotImplementedError

    def place(self, piece: Piece, row: int) -> str:
        """Where a row of the parsed table is in the file, such as "line 12"."""
        raise NotImplementedError

    def last_rows(self, piece: Piece) -> Sequence[Sequence[str]]:
        """The cells of the last few rows, if the format is one that spreadsheets write."""
        return ()

    def look_for(self, columns: Sequence[str], piece: Piece) -> None:
        """Add to `header` those of these columns that first appear in this piece."""

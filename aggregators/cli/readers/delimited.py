"""CSV, TSV and the like."""

import csv
import io
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain, islice

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from aggregators.cli.errors import Problem
from aggregators.cli.readers.base import Piece
from aggregators.cli.readers.source import LONGEST_ROW, NotText, Source, whole_rows

DELIMITERS = ",\t;|"
HEADER_WITHIN = 100  # rows
NUMBER = re.compile(r"\s*-?\d[\d.,]*\s*")

csv.field_size_limit(2 * LONGEST_ROW)


class Delimited:
    def __init__(self, source: Source, texts: Iterator[str], missing: Callable[[Sequence[str]], int]) -> None:
        self.source = source
        self.delimiter: str | None
        text, self.delimiter, self.header, self._header_line = self._find_header(texts, missing)
        *above, rest = text.split("\n", self._header_line)
        self._texts = chain([rest], texts)
        sep = f"\\x{ord(self.delimiter):02x}"
        # Rows of empty cells, and headers repeated by joining files. Blanking them keeps the line numbers.
        self._filler = re.compile(rf'(?m)^(?:(?:[^\S\n]|{sep}|"")++|\ufeff?{re.escape(above[-1])})$')
        # A quote opens a field only at its start. One that spans lines must also close at the field's end,
        # or two stray quotes would silently swallow the rows between them.
        field = rf'"[^"\n]*+(?:""[^"\n]*+)*+"|"[^"]*+(?:""[^"]*+)*+"(?= *[{sep}\n])'
        whole = rf'"(?:[^"\n]|"")*"(?:[^"{sep}\n][^{sep}\n]*)?|[^"{sep}\n][^{sep}\n]*|'
        self._line_left_open = rf'(?m)^(?:(?:{whole}){sep})*"(?:[^"\n]|"")*$'
        self._closed_quotes = re.compile(rf'(?:[^"]*+(?:(?<=[^{sep}\n])"|{field}))*+[^"]*+')

    def _find_header(
        self, texts: Iterator[str], missing: Callable[[Sequence[str]], int]
    ) -> tuple[str, str, list[str], int]:
        """The text read so far, the delimiter, and the cells and last line of the likeliest header.

        That is the first row that lacks the fewest wanted columns, and then has the most names and cells.
        """
        text = ""
        try:
            for more in chain(texts, ["\n"]):
                text += more
                top = text[: text.rfind("\n") + 1]
                rows = [
                    (missing(cells), -sum(map(_is_name, cells)), -len(cells), line, delimiter, cells)
                    for delimiter in DELIMITERS
                    for line, cells in islice(_rows(top, delimiter), HEADER_WITHIN)
                ]
                # A slow pipe should not have to send a hundred rows to learn of a misspelt name.
                data_rows = sum(any(map(NUMBER.fullmatch, row[-1])) for row in rows)
                if rows and (not min(rows)[0] or data_rows > 10 or top.count("\n") > HEADER_WITHIN):
                    break
                if len(text) > LONGEST_ROW:
                    break
        except NotText as error:
            raise NotText(self.source.name, error.encoding, text.count("\n") + 1) from None
        if not rows:
            raise Problem("no header was found; are the line ends missing?", file=self.source.name)
        *_, line, delimiter, cells = min(rows)
        return text, delimiter, cells, line

    def pieces(self, columns: list[str]) -> Iterator[Piece]:
        for line, text in whole_rows(self._texts, self.source.name, self._header_line + 1, self._end_of_rows):
            last_row = text[-10_000:].rstrip(f"\n {self.delimiter}").rpartition("\n")[2]
            last_cells = last_row.replace('"', "").split(self.delimiter)
            parse, place = partial(self._parse, line, text, columns), partial(self._place, line, text)
            yield Piece(parse, place, last_cells)

    def _end_of_rows(self, text: str) -> int:
        """Where the last line end outside quotes is."""
        end = text.rfind("\n") + 1
        if '"' not in text:
            return end
        # Few files have line breaks in quotes, and Arrow's regex engine rules them out several times faster.
        if not pc.match_substring_regex(pa.scalar(text[:end].encode()), self._line_left_open).as_py():
            return end
        while (match := self._closed_quotes.match(text, 0, end)) and match.end() < end:
            end = text.rfind("\n", 0, match.end()) + 1
        return end

    def _parse(self, line: int, text: str, columns: list[str]) -> pa.Table:
        # Searching the text for filler costs more than parsing it, so first see whether there is any.
        with suppress(pa.ArrowInvalid):
            table = self._read(text, columns)
            if not _may_hold_filler(table[0], columns[0]):
                return table
        text = self._filler.sub("", text)
        try:
            return self._read(text, columns)
        except pa.ArrowInvalid as error:
            for last, cells in _rows(text, self.delimiter):
                if len(cells) != len(self.header):
                    cause = f"the header has {len(self.header)} fields but this row has {len(cells)}"
                    remedy = "complete or delete the row"
                    if len(cells) > len(self.header):
                        remedy = f"name every column in the header, and quote values with {self.delimiter!r}"
                    place = f"line {line + last - 1}"
                    raise Problem(f"{cause}; {remedy}", file=self.source.name, place=place) from None
            raise Problem(str(error), file=self.source.name, place=f"after line {line - 1}") from None

    def _read(self, text: str, columns: list[str]) -> pa.Table:
        data = text.encode()
        wanted = [str(self.header.index(column)) for column in columns]
        return pyarrow.csv.read_csv(
            pa.BufferReader(data),
            pyarrow.csv.ReadOptions(
                column_names=list(map(str, range(len(self.header)))),
                use_threads=False,
                block_size=len(data) + 1,
            ),
            pyarrow.csv.ParseOptions(delimiter=self.delimiter, newlines_in_values=True),
            pyarrow.csv.ConvertOptions(
                include_columns=wanted, column_types=dict.fromkeys(wanted, pa.string()), check_utf8=False
            ),
        ).rename_columns(columns)

    def _place(self, line: int, text: str, row: int) -> str:
        last, cells = next(islice(_rows(self._filler.sub("", text), self.delimiter), row, None))
        first = last - sum(cell.count("\n") for cell in cells)
        return f"line {line + first - 1}"


def _rows(text: str, delimiter: str | None) -> Iterator[tuple[int, list[str]]]:
    """Each row that is not blank, with the number of its last line. Slow: for headers and messages."""
    reader = csv.reader(io.StringIO(text), delimiter=delimiter or ",")
    return ((reader.line_num, cells) for cells in reader if cells)


def _is_name(cell: str) -> bool:
    return any(map(str.isalpha, cell))


def _may_hold_filler(cells: pa.ChunkedArray, name: str) -> bool:
    distinct = pc.unique(cells.slice(0, 1000))
    if len(distinct) < 100:  # labels, usually: there are few to look at
        cells = pc.unique(cells)
    suspects = pa.array(["", name.strip(), "\ufeff" + name.strip()])
    return bool(pc.any(pc.is_in(pc.utf8_trim_whitespace(cells), suspects)).as_py())

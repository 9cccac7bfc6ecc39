"""CSV, TSV and the like."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice
from statistics import median_high

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from aggregators.cli import names
from aggregators.cli.errors import Problem
from aggregators.cli.readers.base import CountAbsent, Piece, Reader, ReadOptions
from aggregators.cli.readers.quotes import Quotes
from aggregators.cli.readers.source import LONGEST_ROW, NotText, Source, whole_rows

DELIMITERS = ",\t;|"
HEADER_WITHIN = 100  # rows
NUMBER = re.compile(r"\s*-?\d[\d.,]*\s*")
R_TABLE = re.compile(r'"[^"\n]*" "')  # write.table puts spaces between quoted names


class Delimited(Reader):
    delimiter: str

    def __init__(
        self,
        source: Source,
        texts: Iterator[str],
        options: ReadOptions,
        count_absent: CountAbsent,
        from_workbook: bool = False,
    ) -> None:
        self.source, self._options = source, options
        self._unit = "row" if from_workbook else "line"
        text = self._find_header(texts, count_absent, "," if from_workbook else DELIMITERS)
        *above, rest = text.split("\n", self._header_line)
        self._texts, self._quotes = chain([rest], texts), Quotes(self.delimiter)
        sep = f"\\x{ord(self.delimiter):02x}"
        repeated = rf"|\ufeff?{re.escape(above[-1])}" if above else ""
        # Rows of empty cells, and headers repeated by joining files. Blanking them keeps the line numbers.
        self._filler = re.compile(rf'(?m)^(?:(?>[^\S\n]|{sep}|"")++{repeated})$')
        # R's write.table starts each row with its name, in quotes, and has no heading for that column.
        first = next(_rows(rest[:100_000], self.delimiter), (0, []))[1]
        are_quoted = re.match(r'"\d+"', rest) or (rest.startswith('"') and above and above[-1].endswith('"'))
        self._row_names = bool(are_quoted and len(first) == len(self.header) + 1 and first[-1])

    def _find_header(self, texts: Iterator[str], count_absent: CountAbsent, usual: str) -> str:
        """Find the delimiter and the likeliest header, and return the text that was read for that.

        That is the first row that lacks the fewest wanted columns, and then has the most names and cells.
        """
        text = ""
        try:
            for more in chain(texts, [None]):
                text += "\n" * (not text.endswith("\n")) if more is None else more
                top = text[: text.rfind("\n") + 1]
                delimiters = usual + " " if R_TABLE.match(top) else usual
                rows = [
                    (count_absent(cells), -sum(map(_is_name, cells)), -len(cells), line, delimiter, cells)
                    for delimiter in delimiters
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
        *_, self._header_line, self.delimiter, self.header = min(rows)
        if self._options.no_header:
            # Most rows have the right width, though the first may be torn.
            widths = {each: median_high(len(r[-1]) for r in rows if r[-2] == each) for each in delimiters}
            self.delimiter = max(widths, key=widths.__getitem__)
            self._header_line, self.header = 0, [""] * widths[self.delimiter]
        return text

    def pieces(self, columns: list[str]) -> Iterator[Piece]:
        # A torn line may leave a quote open, so where those are skipped no field can span lines.
        end = self._quotes.end_of_lines if self._options.skip_bad_lines else self._quotes.end_of_rows
        for line, text, lacked_end in whole_rows(self._texts, self.source.name, self._header_line + 1, end):
            yield Piece(line, self._quotes.standard(text), lacked_end)

    def last_rows(self, piece: Piece) -> Sequence[Sequence[str]]:
        lines = self._filler.sub("", piece.text[-10_000:]).replace('"', "").split("\n")
        return [line.split(self.delimiter) for line in lines if line][-3:]

    def parse(self, piece: Piece, columns: list[str]) -> pa.Table:
        if self._options.skip_bad_lines:
            place = f"line {piece.start}"
            if self._quotes.leaves_a_line_open(piece.text):
                raise Problem('a quote (") is never closed', file=self.source.name, place=place)
            if piece.lacked_line_end:  # 0.7 may be the start of 0.75
                raise Problem(
                    "the last line has no line end, so it may be torn", file=self.source.name, place=place
                )
        positions = [names.position(column, self.header) for column in columns]
        # Searching the text for filler costs more than parsing it, so first see whether there is any.
        with suppress(pa.ArrowInvalid):
            table = self._read(piece.text, positions)
            if not _may_hold_filler(table[0], self.header[positions[0]]):
                return table.rename_columns(columns)
        text = self._filler.sub("", piece.text)
        try:
            return self._read(text, positions).rename_columns(columns)
        except pa.ArrowInvalid as error:
            for last, cells in _rows(text, self.delimiter):
                if (fields := len(cells) - self._row_names) != len(self.header):
                    cause = f"the header has {len(self.header)} fields but this row has {fields}"
                    remedy = "complete or delete the row"
                    if fields > len(self.header):
                        remedy = f"name every column in the header, and quote values with {self.delimiter!r}"
                    place = f"{self._unit} {piece.start + last - 1}"
                    raise Problem(f"{cause}; {remedy}", file=self.source.name, place=place) from None
            raise Problem(str(error), file=self.source.name, place=f"after line {piece.start - 1}") from None

    def _read(self, text: str, positions: list[int]) -> pa.Table:
        data = text.encode()
        wanted = list(map(str, positions))
        return pyarrow.csv.read_csv(
            pa.BufferReader(data),
            pyarrow.csv.ReadOptions(
                column_names=list(map(str, range(-self._row_names, len(self.header)))),
                use_threads=False,
                block_size=len(data) + 1,
            ),
            pyarrow.csv.ParseOptions(delimiter=self.delimiter, newlines_in_values=True),
            pyarrow.csv.ConvertOptions(
                include_columns=wanted, column_types=dict.fromkeys(wanted, pa.string()), check_utf8=False
            ),
        )

    def place(self, piece: Piece, row: int) -> str:
        last, cells = next(islice(_rows(self._filler.sub("", piece.text), self.delimiter), row, None))
        first = last - sum(cell.count("\n") for cell in cells)
        return f"{self._unit} {piece.start + first - 1}"


def _rows(text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """Each row that is not blank, with the number of its last line. Slow: for headers and messages."""
    reader = csv.reader(io.StringIO(text), delimiter=delimiter)
    return ((reader.line_num, cells) for cells in reader if cells)


def _is_name(cell: str) -> bool:
    return any(map(str.isalpha, cell))


def _may_hold_filler(cells: pa.ChunkedArray, name: str) -> bool:
    distinct = pc.unique(cells.slice(0, 1000))
    if len(distinct) < 100:  # labels, usually: there are few to look at
        cells = pc.unique(cells)
    suspects = pa.array(["", name.strip(), "\ufeff" + name.strip()])
    return bool(pc.any(pc.is_in(pc.utf8_trim_whitespace(cells), suspects)).as_py())

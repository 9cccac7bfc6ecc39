"""A spreadsheet's rows as CSV text, so that titles, empty rows and totals are treated as they are there."""

import csv
import io
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

from aggregators.cli.errors import EmptyFile, Problem, choices, quoted
from aggregators.cli.readers.base import CountAbsent
from aggregators.cli.readers.delimited import HEADER_WITHIN

SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # xlsx and ods are zip files; xls is not
ROWS_AT_ONCE = 20_000


def sheet_as_csv(content: bytes, file: str, name: str | None, count_absent: CountAbsent) -> Iterator[str]:
    """The named sheet, or the only one that has the wanted columns. Each row is one line."""
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        if name is not None and name not in book.sheet_names:
            raise Problem(f"no sheet {name!r} for --sheet; {choices(name, book.sheet_names)}", file=file)
        tells_merges = b"opendocument" not in content[:100]  # the reader has none for ods
        wanted = book.sheet_names if name is None else [name]
        sheets = [book.get_sheet_by_name(each, load_merged_cells=tells_merges) for each in wanted]
    except CalamineError as error:
        remedy = "unpack a zip archive, or give a saved state to merge"
        raise Problem(f"this is no workbook that can be read ({error}); {remedy}", file=file) from None
    if not (sheets := [sheet for sheet in sheets if sheet.height]):
        raise EmptyFile("the file is empty", file=file)
    absent = [min(map(count_absent, islice(_rows(sheet.iter_rows()), HEADER_WITHIN))) for sheet in sheets]
    if absent.count(0) > 1:
        names = ", ".join(quoted(sheet.name) for sheet, n in zip(sheets, absent, strict=True) if not n)
        raise Problem(f"the sheets {names} all have these columns; choose one with --sheet", file=file)
    sheet = sheets[absent.index(min(absent))]
    cells: list[list[Any]] = sheet.to_python(skip_empty_area=False)
    # A key that is merged over several rows is stored in the first of them only.
    for (top, column), (bottom, _) in sheet.merged_cell_ranges if tells_merges else ():
        for row in cells[top + 1 : bottom + 1] if column < len(cells[0]) else ():
            row[column] = cells[top][column]
    rows = _rows(cells)
    while some := list(islice(rows, ROWS_AT_ONCE)):
        csv.writer(text := io.StringIO(), lineterminator="\n").writerows(some)
        yield text.getvalue()


def _rows(rows: Iterable[list[Any]]) -> Iterator[list[str]]:
    return (list(map(_text, row)) for row in rows)


def _text(cell: Any) -> str:
    if type(cell) is float:
        return repr(cell).removesuffix(".0")  # a spreadsheet has no integers
    return " ".join(str(cell).splitlines())

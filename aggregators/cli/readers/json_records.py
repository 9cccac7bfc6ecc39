"""JSON: one object a line, or an array of objects. A nested field is the column `outer.inner`."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice
from typing import Any

import pyarrow as pa
import pyarrow.json

from aggregators.cli import names
from aggregators.cli.errors import EmptyFile, Problem
from aggregators.cli.readers.base import Piece, Reader, ReadOptions
from aggregators.cli.readers.source import LONGEST_ROW, Source, whole_rows

SAMPLE = 1000  # lines from which the names and the likely types of the columns are taken
DEEPEST = 8  # levels of nesting that give columns
TYPES = {bool: pa.bool_(), int: pa.int64(), float: pa.float64(), list: pa.list_(pa.float64())}
NULL_LINE = re.compile(r"\n[ \t\r]*null")  # pyarrow 26 takes it for a row, or crashes if it comes first
BETWEEN_ITEMS = re.compile(r"[\s,]*")
BETWEEN_OBJECTS = re.compile(r'\}\s*,\s*\{(?=\s*"\w)')  # the quote and letter show that it is not in a string
OBJECT_IN_LIST = re.compile(r"\[[^\[\]{]*+\{")

Path = tuple[str, ...]


class JsonRecords(Reader):
    may_gain_columns = True  # Spark, among others, leaves out a field that is null

    def __init__(self, source: Source, start: str, texts: Iterator[str], options: ReadOptions) -> None:
        self.source, self.header = source, []
        self._paths: dict[str, Path] = {}
        self._types: dict[str, pa.DataType] = {}
        self._unit = "item" if re.match(r"\s*\[\s*\{", start) else "line"
        if self._unit == "item":
            texts = _item_lines(chain([start.lstrip()[1:]], texts), source.name)
        else:
            texts = chain([start], texts)
        pieces = (Piece(*run) for run in whole_rows(texts, source.name))
        for piece in pieces:
            self._learn(islice(self._records(piece, lenient=options.skip_bad_lines), SAMPLE))
            if self.header:
                following = [] if source.is_pipe else list(islice(pieces, 1))
                if self._unit == "line" and not (source.is_pipe or following) and self._is_by_column(piece):
                    remedy = 'write an object for each row, as pandas does with orient="records"'
                    raise Problem(
                        f"this is one object that seems to hold columns; {remedy}", file=source.name
                    )
                self._pieces = chain([piece], following, pieces)
                return
        raise EmptyFile("the file is empty", file=source.name)

    def _is_by_column(self, piece: Piece) -> bool:
        """Whether the text is one object of equally long lists, which would pass for a single wide row."""
        if piece.start > 1 or piece.text.strip().count("\n"):
            return False
        fields = [value for record in self._records(piece, lenient=True) for value in record.values()]
        lengths = [len(value) for value in fields if isinstance(value, list | dict)]
        # With other fields it may well be a row, unless it lacks the line end that JSON Lines has.
        is_likely = len(lengths) == len(fields) or (piece.lacked_line_end and len(lengths) > 1)
        return is_likely and len(set(lengths)) == 1 and lengths[0] > 1

    def _learn(self, records: Iterable[dict[str, Any]]) -> None:
        """Note each field's path, and the type that Arrow should try for it."""
        for path, value in chain.from_iterable(map(_fields, records)):
            name = ".".join(path)
            known = self._types.setdefault(name, pa.null())
            if value is not None and known in (pa.null(), pa.int64()):
                self._types[name] = TYPES.get(type(value), pa.string())
            self._paths.setdefault(name, path)
        self.header = list(self._paths)

    def look_for(self, columns: Sequence[str], piece: Piece) -> None:
        for column in columns:
            if self._types.get(names.find(column, self.header) or column, pa.null()) == pa.null():
                field = column.rpartition(".")[2].lower()
                spellings = {field + '"', json.dumps(field)[1:]}
                if any(spelling in piece.text.lower() for spelling in spellings):
                    lines = (
                        row for row in piece.text.split("\n") if any(s in row.lower() for s in spellings)
                    )
                    self._learn(self._records(Piece(0, "\n".join(islice(lines, SAMPLE))), lenient=True))

    def pieces(self, columns: list[str]) -> Iterator[Piece]:
        for piece in self._pieces:
            self.look_for(columns, piece)
            yield piece

    def parse(self, piece: Piece, columns: list[str]) -> pa.Table:
        spelled = [names.find(column, self.header) or column for column in columns]
        paths = [self._paths.get(name, (name,)) for name in spelled]
        types = [self._types.get(name, pa.null()) for name in spelled]
        if not NULL_LINE.search("\n" + piece.text):
            with suppress(pa.ArrowException, KeyError):
                table = _read_with_arrow(piece.text.encode(), dict(zip(paths, types, strict=True)))
                return table.select(spelled).rename_columns(columns)
        # Arrow wants one type a column and names no line. As text, values get the reading that CSV gets.
        records = list(self._records(piece))
        texts = (pa.array([_text(_at(record, path)) for record in records], pa.string()) for path in paths)
        return pa.table(dict(zip(columns, texts, strict=True)))

    def place(self, piece: Piece, row: int) -> str:
        return f"{self._unit} {max(number for number, _ in islice(_lines(piece), row + 1))}"

    def _records(self, piece: Piece, lenient: bool = False) -> Iterator[dict[str, Any]]:
        for number, row in _lines(piece):
            try:
                record = json.loads(row)
                cause = None if isinstance(record, dict) else "not a JSON object"
            except json.JSONDecodeError as error:
                cause = f"not JSON at character {error.colno} ({error.msg})"
            except (RecursionError, ValueError):
                cause = "a value is too deeply nested or too long"
            if not cause:
                yield record
            elif not lenient:
                if row.strip() == "{":
                    cause = "this object spans several lines"
                remedy = "write one object for each row, on a line of its own or in an array"
                raise Problem(f"{cause}; {remedy}", file=self.source.name, place=f"{self._unit} {number}")


def _item_lines(texts: Iterable[str], file: str) -> Iterator[str]:
    """An array's items, one on each line, without holding the whole array. `texts` follow its `[`."""
    decode, rest, done = json.JSONDecoder().raw_decode, "", 0
    for text in texts:
        rest, items, end = rest + text, [], 0
        if not OBJECT_IN_LIST.search(rest):  # then there is no need to parse the items to find their ends
            lines, count = BETWEEN_OBJECTS.subn("}\n{", rest.replace("\n", " ").lstrip(", \t"))
            whole, _, rest = lines.rpartition("\n")
            done += count
            yield whole + "\n" if count else ""
        with suppress(ValueError, RecursionError):  # the last item is usually cut off
            while (gap := BETWEEN_ITEMS.match(rest, end)) and rest.startswith("{", start := gap.end()):
                end = decode(rest, start)[1]
                items.append(rest[start:end].replace("\n", " ") + "\n")
        rest, done = rest[end:], done + len(items)
        yield "".join(items)
        if len(rest) > LONGEST_ROW:
            break
    if rest.strip() != "]":
        cause = "the array is cut short, or this is not a whole JSON object; correct it"
        raise Problem(cause, file=file, place=f"item {done + 1}")


def _is_vector(value: dict[str, Any]) -> bool:
    """Whether this is how Spark writes a dense vector."""
    return value.keys() == {"type", "values"}


def _fields(record: dict[str, Any], path: Path = ()) -> Iterator[tuple[Path, Any]]:
    for name, value in record.items():
        if isinstance(value, dict) and not _is_vector(value) and len(path) < DEEPEST:
            yield from _fields(value, (*path, name))
        else:
            yield (*path, name), value


def _at(value: Any, path: Path) -> Any:
    for name in path:
        value = value.get(name) if isinstance(value, dict) else None
    return value


def _struct(types: dict[Path, pa.DataType]) -> dict[str, pa.DataType]:
    inner: dict[str, dict[Path, pa.DataType]] = {}
    for (first, *rest), leaf in types.items():
        inner.setdefault(first, {})[tuple(rest)] = leaf
    return {name: each[()] if () in each else pa.struct(_struct(each)) for name, each in inner.items()}


def _read_with_arrow(data: bytes, types: dict[Path, pa.DataType]) -> pa.Table:
    table = pyarrow.json.read_json(
        pa.BufferReader(data),
        pyarrow.json.ReadOptions(use_threads=False, block_size=len(data) + 1),
        pyarrow.json.ParseOptions(pa.schema(_struct(types)), unexpected_field_behavior="ignore"),
    )
    for _ in range(max(map(len, types)) - 1):
        table = table.flatten()
    return table


def _text(value: object) -> str | None:
    if isinstance(value, str):
        return value.encode(errors="replace").decode()  # JSON can spell half a surrogate pair
    if isinstance(value, dict) and _is_vector(value):
        value = value["values"]
    return None if value is None or value != value else json.dumps(value).removesuffix(".0")


def _lines(piece: Piece) -> Iterator[tuple[int, str]]:
    return ((number, row) for number, row in enumerate(piece.text.split("\n"), piece.start) if row.strip())

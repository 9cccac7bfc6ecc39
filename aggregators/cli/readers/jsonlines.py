"""JSON Lines: one object a line."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import chain, islice
from typing import Any

import pyarrow as pa
import pyarrow.json

from aggregators.cli.errors import Problem
from aggregators.cli.readers.base import Piece
from aggregators.cli.readers.source import Source, whole_rows

SAMPLE = 1000  # lines from which the names and the likely types of the columns are taken
TYPES = {bool: pa.bool_(), int: pa.int64(), float: pa.float64(), list: pa.list_(pa.float64())}
NULL_LINE = re.compile(r"\n[ \t\r]*null")  # pyarrow 26 takes it for a row, or crashes if it comes first


class JsonLines:
    delimiter: str | None = None

    def __init__(self, source: Source, texts: Iterator[str]) -> None:
        self.source = source
        runs = whole_rows(texts, source.name)
        line, text = next(run for run in runs if run[1].strip())
        self._runs = chain([(line, text)], runs)
        self._types: dict[str, pa.DataType] = {}
        for record in islice(self._records(line, text), SAMPLE):
            for name, value in record.items():
                known = self._types.setdefault(name, pa.null())
                if value is not None and known in (pa.null(), pa.int64()):
                    self._types[name] = TYPES.get(type(value), pa.string())
        self.header = list(self._types)

    def pieces(self, columns: list[str]) -> Iterator[Piece]:
        for line, text in self._runs:
            yield Piece(partial(self._parse, line, text, columns), partial(_place, line, text))

    def _parse(self, line: int, text: str, columns: list[str]) -> pa.Table:
        schema = pa.schema({column: self._types[column] for column in columns})
        if not NULL_LINE.search("\n" + text):
            with suppress(pa.ArrowException):
                return _read_with_arrow(text.encode(), schema).select(columns)
        # Arrow wants one type a column and names no line. As text, values get the reading that CSV gets.
        records = list(self._records(line, text))
        return pa.table({c: pa.array([_text(r.get(c)) for r in records], pa.string()) for c in columns})

    def _records(self, line: int, text: str) -> Iterator[dict[str, Any]]:
        for number, row in _lines(line, text):
            try:
                record = json.loads(row)
                cause = None if isinstance(record, dict) else "not a JSON object"
            except json.JSONDecodeError as error:
                cause = f"not JSON at character {error.colno} ({error.msg})"
            except (RecursionError, ValueError):
                cause = "a value is too deeply nested or too long"
            if cause:
                remedy = "write one whole object on each line"
                raise Problem(f"{cause}; {remedy}", file=self.source.name, place=f"line {number}")
            yield record


def _read_with_arrow(data: bytes, schema: pa.Schema) -> pa.Table:
    return pyarrow.json.read_json(
        pa.BufferReader(data),
        pyarrow.json.ReadOptions(use_threads=False, block_size=len(data) + 1),
        pyarrow.json.ParseOptions(explicit_schema=schema, unexpected_field_behavior="ignore"),
    )


def _text(value: object) -> str | None:
    if isinstance(value, str):
        return value.encode(errors="replace").decode()  # JSON can spell half a surrogate pair
    if isinstance(value, dict) and value.keys() == {"type", "values"}:  # a dense vector of Spark's
        value = value["values"]
    return None if value is None or value != value else json.dumps(value).removesuffix(".0")


def _lines(line: int, text: str) -> Iterator[tuple[int, str]]:
    return ((number, row) for number, row in enumerate(text.split("\n"), line) if row.strip())


def _place(line: int, text: str, row: int) -> str:
    return f"line {max(number for number, _ in islice(_lines(line, text), row + 1))}"

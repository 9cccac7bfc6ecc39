"""One file's columns, as the batches that an aggregator takes."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from aggregators.cli import mlnet, names, values
from aggregators.cli.errors import BadValue, Problem, choices, flag, quoted
from aggregators.cli.readers import Piece, Source, open_reader
from aggregators.cli.request import Request, Roles
from aggregators.cli.times import Times

TOTAL = re.compile(r"\s*(grand |sub-?)?(totals?|sum)\s*:?\s*", re.IGNORECASE)


class Columns:
    """Opens a file and finds the requested columns in it. Later files are given the first one's `roles`."""

    def __init__(self, path: str, request: Request, roles: Roles | None = None) -> None:
        self.source, self.request = Source(path), request
        self._reader = open_reader(self.source, request.encoding, self._count_absent)
        header = self._reader.header
        self.roles = roles or request.roles(header)
        self._numbers = values.Numbers(request.decimal, self._reader.delimiter)
        self._numeric: set[str] = set()
        self._readers: dict[str, Callable[[pa.Array], pa.Array]] = {}
        self._stored: dict[str, str] = {}
        try:
            self._ranked = self._ranked_pairs(self.roles, header)
            # A column may be a key as well as a label or a time; the other role then says how it is read.
            for role in sorted(self.roles, key=lambda role: role != "by"):
                for name in self.roles[role] if role != "y_pred" or not self._ranked else ():
                    self._add(name, role)
            for score, label in self._ranked:
                self._add(score, "y_pred")
                self._add(label, "y_true")
            self._refuse_more_columns(request.roles(header))
            is_evaluators = request.convention == "mlnet" and names.find(mlnet.ROW_NUMBER, header)
        except Problem as problem:
            raise Problem(str(problem), file=self.source.name) from None
        self._runs = mlnet.Runs() if "query" in self.roles and (request.query_runs or is_evaluators) else None

    def _count_absent(self, cells: Sequence[str]) -> int:
        roles, there = self.request.roles(cells), set(map(names.fold, cells))
        if names.fold(f"#1 {roles['y_pred'][0]}") in there:
            del roles["y_pred"]
        wanted = [*roles.get("y_true", ()), *roles.get("y_pred", ())]
        return sum(names.fold(names.split_item(name, cells)[0]) not in there for name in wanted)

    def _ranked_pairs(self, roles: Roles, header: Sequence[str]) -> list[tuple[str, str]]:
        score = roles["y_pred"][0]
        return [] if names.find(score, header) else mlnet.ranked_columns(score, header)

    def _add(self, name: str, role: str) -> None:
        header = self._reader.header
        column, position = names.split_item(name, header) if role in ("y_pred", "compare") else (name, None)
        if (stored := names.find(column, header)) is None:
            raise Problem(f"no column {column!r} for {flag(role)}; {_why_absent(column, header)}")
        self._stored[name] = stored
        request = self.request
        if role in ("by", "query"):
            self._readers[name] = values.keys
        elif role == "time":
            self._readers[name] = Times(request.time_format, self._numbers)
        elif role == "y_true" and (request.task == "cluster" or str in map(type, request.named_labels)):
            self._readers[name] = partial(values.label_names, listed=request.named_labels)
        else:
            self._numeric.add(name)
            self._readers[name] = self._numbers.floats
            if position is not None:
                self._readers[name] = lambda lists: values.item(self._numbers.floats(lists), position)
            elif role == "y_true" and request.task in ("binary", "anomaly", "multiclass"):
                option = "--classes in the scores' order" if request.task == "multiclass" else "--pos-label"
                remedy = f"correct it or, if the labels are names, pass {option}"
                self._readers[name] = partial(self._numbers.labels, remedy=remedy)

    def _refuse_more_columns(self, own: Roles) -> None:
        for role, columns in own.items():
            expected = set(map(names.fold, self.roles.get(role, ())))
            if more := [name for name in columns if names.fold(name) not in expected]:
                raise Problem(f"has the column {more[0]!r}, which the first file lacks; make them alike")

    def pieces(self) -> Iterator[Piece]:
        with self.source.file:
            yield from self._reader.pieces(list(dict.fromkeys(self._stored.values())))

    def batch(self, piece: Piece) -> dict[str, Any]:
        """Parse and convert some rows. Several threads may do so at once."""
        table = piece.parse()
        if not len(table):
            return {}
        stored = {name: _in_column(name, values.plain, table[cell]) for name, cell in self._stored.items()}
        self._numbers.settle({name: each for name, each in stored.items() if name in self._numeric})
        batch = {name: _in_column(name, read, stored[name]) for name, read in self._readers.items()}
        _refuse_totals(piece, [batch[name] for name in self._numeric])
        if self._ranked:
            ranked = {label: (batch[score], batch[label]) for score, label in self._ranked}
            classes = self.request.options.get("classes")
            batch[self.roles["y_pred"][0]] = mlnet.scores_by_class(ranked, classes)
        if "probability" in self.roles:
            batch[mlnet.PROBABILITY] = batch[self.roles["probability"][0]]
        return batch

    def numbered(self, batch: dict[str, Any]) -> dict[str, Any]:
        """The batch with its runs as queries, if they are to be. Batches must come in order."""
        if self._runs is None:
            return batch
        query = self.roles["query"][0]
        return batch | {query: self._runs(batch[query])}


def _why_absent(name: str, header: Sequence[str]) -> str:
    if any("\0" in cell for cell in header):
        return "this is not CSV, JSON Lines or Parquet, unless it needs --encoding utf-16-le"
    if len(header) == 1 and len(header[0].split()) > 1:
        return f"separate the columns of {quoted(header[0])} with commas, tabs or semicolons"
    if any(re.fullmatch(r"\s*-?\d+[.,]\d+\s*", cell) for cell in header):
        return "the file seems to have no header; add a first line that names its columns"
    return choices(name, header)


def _in_column(name: str, read: Callable[[Any], pa.Array], column: Any) -> pa.Array:
    try:
        return read(column)
    except BadValue as error:
        error.column = name
        raise


def _refuse_totals(piece: Piece, numbers: list[pa.Array]) -> None:
    """A spreadsheet's last row may be called Total and hold the sum of those above. It is no prediction."""
    if any(map(TOTAL.fullmatch, piece.last_cells)):
        for column in numbers:
            if column.type in (pa.float64(), pa.int64()) and len(column) > 2:
                *above, last = np.nan_to_num(np.asarray(column))
                if abs(last) >= 0.99 * abs(sum(above)) > 0:
                    raise BadValue(len(above), "this looks like a row of totals; delete it")

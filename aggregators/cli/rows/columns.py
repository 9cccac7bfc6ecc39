"""One file's columns, as the batches that an aggregator takes."""

import copy
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import closing, suppress
from functools import cached_property, partial
from itertools import chain, islice
from typing import Any

import pyarrow as pa

from aggregators.cli import names
from aggregators.cli.errors import BadValue, LateWeights, Problem, flag
from aggregators.cli.options import WITH_CLASSES
from aggregators.cli.paths import partition_columns
from aggregators.cli.readers import Piece, Source, open_reader
from aggregators.cli.readers.delimited import NUMBER
from aggregators.cli.request import Request, Roles
from aggregators.cli.rows import advice, mlnet, values
from aggregators.cli.rows.summary_rows import Totals
from aggregators.cli.rows.times import Times

LABEL_PREFIX = "label:"  # on the columns from --labels, since both files may use one name
PREDICTIONS = "y_pred", "compare"
KEYS = "by", "query", "on"
MOST_FIRST_PARTS = 100  # into which the first piece is cut, to look past its bad lines

Batch = dict[str, Any]


class Columns:
    """Opens a file and finds the columns that the user `typed`. Those of `optional` roles may be absent.

    Later files are given the first one's `roles`, so that all batches have the same names.
    """

    def __init__(
        self,
        path: str,
        request: Request,
        typed: Roles,
        roles: Roles | None = None,
        optional: Collection[str] = (),
    ) -> None:
        self.source, self.request, self._typed = Source(path), request, typed
        self.from_folders = partition_columns(path)
        self.reader = open_reader(self.source, request.reading, self._count_absent)
        self._numbers = values.Numbers(request.given.decimal, self.reader.delimiter)
        self._stored: dict[str, str] = {}  # from each name in `roles` to its spelling in the header
        self._role_of: dict[str, str] = {}
        self._pieces: Iterator[Piece] | None = None
        self._totals = Totals()
        try:
            own = request.roles(typed, self.header)
            for role in own.keys() & optional:
                own[role] = [name for name in own[role] if names.find(name, self.header)]
            own = {role: each for role, each in own.items() if each}
            self.roles = roles or own
            self._find_columns(own)
            is_from_mlnet = request.is_mlnet and names.find(mlnet.ROW_NUMBER, self.header)
        except Problem as problem:
            raise Problem(str(problem), file=self.source.name) from None
        by_runs = "query" in self.roles and (request.given.query_runs or is_from_mlnet)
        self.query_numbers = mlnet.QueryNumbers() if by_runs and not request.given.labels else None
        if self.reader.delimiter and not request.reading.no_header:
            self._refuse_missing_header()
        self._leave_out_predicted_labels(own)
        self._refuse_more_columns(own)

    @property
    def header(self) -> list[str]:
        return self._with_folders(self.reader.header)

    def _with_folders(self, cells: Sequence[str]) -> list[str]:
        return [
            *cells,
            *(name for name in self.from_folders if names.fold(name) not in map(names.fold, cells)),
        ]

    def _count_absent(self, cells: Sequence[str]) -> int:
        """How many of the label, prediction and id columns these cells lack, as a header."""
        cells = self._with_folders(cells)
        roles, there = self.request.roles(self._typed, cells), set(map(names.fold, cells))
        wanted = [name for role in ("y_true", "y_pred", "on") for name in roles.get(role, ())]
        spellings = ({names.split_item(name, cells)[0], f"#1 {name}"} for name in wanted if name[:1] != "#")
        return sum(there.isdisjoint(map(names.fold, each)) for each in spellings)

    def _find_columns(self, own: Roles) -> None:
        self._best_first = []  # ML.NET's pairs of a score column and a class column
        if "y_pred" in self.roles and not names.find(score := self.roles["y_pred"][0], self.header):
            self._best_first = mlnet.ranked_columns(score, self.header)
        # A column may be a key as well as a label or a time; the other role then says how it is read.
        for role in sorted(self.roles, key=lambda role: role not in KEYS):
            for name in self.roles[role] if role != "y_pred" or not self._best_first else ():
                self._add(name, role)
        for score, label in self._best_first:
            self._add(score, "y_pred")
            self._add(label, "y_true")
        true, predicted = ({self._stored.get(n) for n in self.roles.get(r, ())} for r in ("y_true", "y_pred"))
        if both := true & predicted:
            remedy = "if the labels are in another file, name it with --labels FILE --on ID"
            raise Problem(f"--y-true and --y-pred both name the column {both.pop()!r}; {remedy}")

    def _add(self, name: str, role: str) -> None:
        column = names.split_item(name, self.header)[0] if role in PREDICTIONS else name
        stored = names.find(column, self.header)
        if stored not in self.header and not self.reader.delimiter:
            stored = None  # only CSV can be read by position
        may_be_missing = role == "by" or self.request.given.nan_policy == "omit" or self.request.is_mlnet
        if stored is None and not (self.reader.may_gain_columns and may_be_missing):
            raise Problem(advice.no_column(column, role, self.header))
        self._stored[name], self._role_of[name] = stored or column, role

    def spellings(self, role: str) -> list[str]:
        """The `spelling` of each column that has this role."""
        return list(map(self.spelling, self.roles.get(role, ())))

    def spelling(self, name: str) -> str:
        """One spelling for all the ways in which a column of this file can be typed."""
        return names.fold(self._stored.get(name, name))

    def absent(self) -> dict[str, str]:
        """The columns that no row has had so far, with their roles."""
        return {n: role for n, role in self._role_of.items() if not names.find(self._stored[n], self.header)}

    def _refuse_missing_header(self) -> None:
        """Columns given by number fit any first line, so a file without a header would lose a row."""
        header = self.reader.header
        typed = [part for each in self._typed.values() for argument in each for part in argument.split(",")]
        numbered = [name for part in typed for name in names.by_number(part, header)]
        below = {value for name in numbered for value in self.first_values(name)}
        headings = filter(None, (header[names.position(name, header)].strip() for name in numbered))
        if any(values.number_or_name(cell) != cell or cell in below for cell in headings):
            raise Problem(advice.NO_HEADER, file=self.source.name)
        has_index = header[0] in ("", "0")  # as R and pandas write one
        if (
            not typed
            or has_index
            or float in map(type, below)
            or not all(map(names.BY_NUMBER.fullmatch, typed))
        ):
            return
        rows = [row for piece in self._first_piece for row in self.reader.last_rows(piece)]
        pairs = (pair for row in rows if len(row) == len(header) for pair in zip(header, row, strict=True))
        if rows and not any(
            NUMBER.fullmatch(cell) and values.number_or_name(top) == top != "" for top, cell in pairs
        ):
            cause = "the first line could be a header or a row"  # no name stands above a number
            raise Problem(f"{cause}; give the columns by name, or pass --no-header", file=self.source.name)

    def _leave_out_predicted_labels(self, own: Roles) -> None:
        """A wildcard for the scores may also match a column of predicted labels."""
        for role in PREDICTIONS:
            if len(own.get(role, ())) > 1 and any("*" in argument for argument in self._typed[role]):
                first = next(self._first_rows([n for n in own[role] if names.find(n, self.header)]), {})
                texts = {name for name, column in first.items() if values.described(column)}
                by_name = {name for name in own[role] if names.PREDICTED_LABEL.fullmatch(names.fold(name))}
                if self.request.task == "binary" and len(own[role]) == 2 and len(texts | by_name) == 1:
                    cause = f"{flag(role)} matches a predicted label and one score, {' and '.join(own[role])}"
                    remedy = "name the score if it is the positive class's, or else the label"
                    raise Problem(f"{cause}; {remedy}", file=self.source.name)
                if len(own[role]) - len(texts) > 1:
                    own[role] = [name for name in own[role] if name not in texts]
                    for name in texts - {name for each in self.roles.values() for name in each}:
                        self._stored.pop(name, None)
                        self._role_of.pop(name, None)

    def _refuse_more_columns(self, own: Roles) -> None:
        for role, columns in own.items():
            expected = set(map(names.fold, self.roles.get(role, ())))
            more = [name for name in columns if names.fold(name) not in expected]
            if more and self.reader.may_gain_columns and role == "sample_weight":
                raise self._late_weights(more[0])
            if more and self.has_rows:
                cause = f"has the column {more[0]!r}, which the first file lacks; make them alike"
                raise Problem(cause, file=self.source.name)

    def _late_weights(self, name: str) -> LateWeights:
        cause = f"has the column {name!r}, which earlier rows lack; pass --sample-weight {name}"
        return LateWeights(cause, file=self.source.name)

    def _in_file(self, wanted: Collection[str]) -> list[str]:
        """The reader's names for these columns. It needs at least one, to tell how many rows there are."""
        stored = dict.fromkeys(self._stored.get(name, name) for name in wanted)
        from_folders = set(self.header[len(self.reader.header) :])
        return [name for name in stored if name not in from_folders] or self.reader.header[:1]

    @cached_property
    def _first_piece(self) -> list[Piece]:
        """The first piece with rows, if there is one. On a pipe, this waits for it."""
        own = self.request.roles(self._typed, self.header).get("y_pred", ())
        wanted = [*self._stored, *(name for name in own if name in self.header)]
        self._pieces = self.reader.pieces(self._in_file(wanted))
        if not (first := list(islice((piece for piece in self._pieces if piece.text.strip()), 1))):
            self.source.file.close()
        return first

    @property
    def has_rows(self) -> bool:
        return bool(self._first_piece)

    def _first_rows(self, wanted: Sequence[str]) -> Iterator[dict[str, pa.Array]]:
        """Some columns of the first piece, in those parts that can be read. Counting reports any fault."""
        parts = list(self._first_piece)
        for _ in range(MOST_FIRST_PARTS):
            if not parts:
                return
            part = parts.pop()
            try:
                yield self._parse(part, wanted)
            except (Problem, BadValue, KeyError):
                parts += reversed(part.halves())

    def first_values(self, name: str) -> Counter[float | str]:
        """How often some of a column's numbers and names are in the first rows. A list column has none."""
        found: Counter[float | str] = Counter()
        for part in self._first_rows([name]) if name in self._stored else ():
            if part and not pa.types.is_nested(part[name].type):
                distinct, counts = part[name].value_counts()[:1000].flatten()
                with suppress(BadValue):
                    texts = values.label_names(distinct, ()).to_pylist()
                    for text, count in zip(texts, counts.to_pylist(), strict=True):
                        if text and not text.startswith("["):
                            found[values.number_or_name(text)] += count
        return found

    def pieces(self) -> Iterator[Piece]:
        """The rows, a piece at a time. In JSON, the usual column of weights may first appear in any."""
        weights = self.request.usual_name("sample_weight")
        watched = [weights] if weights and "sample_weight" in self._typed.keys() - self.roles.keys() else []
        with closing(self.source.file):
            for piece in chain(self._first_piece, self._pieces or ()):
                self.reader.look_for(watched, piece)
                if watched and names.find(watched[0], self.reader.header):
                    raise self._late_weights(watched[0])
                yield piece

    def _parse(self, piece: Piece, wanted: Collection[str]) -> dict[str, pa.Array]:
        if self.request.reading.skip_bad_lines and "\ufffd" in piece.text:
            cause = f"this is not {self.request.reading.encoding} text; name its encoding with --encoding"
            raise Problem(cause, file=self.source.name, place=f"line {piece.start}")
        in_file = self._in_file(wanted)
        table = self.reader.parse(piece, in_file)
        stored = {}
        for name in wanted if len(table) else ():
            if (cell := self._stored.get(name, name)) in in_file:
                stored[name] = self._converted(name, values.plain, table[cell])
            else:
                stored[name] = pa.repeat(pa.scalar(self.from_folders[cell], pa.string()), len(table))
        return stored

    @cached_property
    def _converters(self) -> dict[str, Callable[[pa.Array], pa.Array]]:
        return {name: self._converter(name, role) for name, role in self._role_of.items()}

    def _holds_labels(self, role: str) -> bool:
        if role == "y_true":
            return self.request.task in WITH_CLASSES
        return role in PREDICTIONS and self.request.predicts_labels

    def _holds_numbers(self, role: str) -> bool:
        return role not in (*KEYS, "time") and not (
            self._holds_labels(role) and self.request.labels_are_names
        )

    def _converter(self, name: str, role: str) -> Callable[[pa.Array], pa.Array]:
        if role in KEYS:
            return values.keys
        if role == "time":
            given = self.request.given
            return Times(given.time_format, self._numbers, given.tz, given.local_times)
        if not self._holds_numbers(role):
            return partial(values.label_names, listed=self.request.named_labels)
        if role in PREDICTIONS and (position := names.split_item(name, self.header)[1]) is not None:
            return lambda lists: values.item(self._numbers.floats(lists), position)
        if self._holds_labels(role):
            option = "--classes" if self.request.task == "multiclass" else "--pos-label"
            return partial(
                self._numbers.labels, remedy=f"correct it or, if the labels are names, pass {option}"
            )
        return self._numbers.floats

    def _converted(self, name: str, convert: Callable[[Any], pa.Array], column: Any) -> pa.Array:
        try:
            return convert(column)
        except BadValue as error:
            error.column, role = name, self._role_of.get(name, "")
            wants_numbers = convert is not values.plain and self._holds_numbers(role)
            if wants_numbers and len(column) > 1 and (content := values.described(column)):
                error.problem = advice.not_numbers(content, role, self.request.task)
            raise

    def batch(self, piece: Piece) -> Batch:
        """Parse and convert some rows. Several threads may do so at once."""
        if not (stored := self._parse(piece, self._stored)):
            return {}
        numeric = [name for name, role in self._role_of.items() if self._holds_numbers(role)]
        self._numbers.settle({name: stored[name] for name in numeric})
        batch = {name: self._converted(name, read, stored[name]) for name, read in self._converters.items()}
        for name, role in self._role_of.items():
            if self.request.binary_labels and self._holds_labels(role):
                values.refuse_other_labels(batch[name], self.request.binary_labels, name)
        if self._best_first:
            ranked = {label: (batch[score], batch[label]) for score, label in self._best_first}
            classes = self.request.options.get("classes")
            batch[self.roles["y_pred"][0]] = mlnet.scores_by_class(ranked, classes)
        if "probability" in self.roles:
            batch[mlnet.PROBABILITY] = batch[self.roles["probability"][0]]
        return batch

    def count(self, batch: Batch, piece: Piece, update: Callable[[Batch], None]) -> None:
        """Hand a batch to `update`, after the steps that need the rows before it."""
        numbers = [batch[name] for name, role in self._role_of.items() if self._holds_numbers(role)]
        is_log = self.source.is_pipe and self.request.is_ongoing  # which has no closing row
        totals = self._totals.after(numbers, () if is_log else self.reader.last_rows(piece), piece.text)
        if query_numbers := copy.copy(self.query_numbers):
            query = self.roles["query"][0]
            batch = batch | {query: query_numbers(batch[query])}
        update(batch)
        self._totals, self.query_numbers = (
            totals,
            query_numbers,
        )  # only now: a refused batch may be tried again

"""Which rows a saved state holds, so that none is counted twice by `merge` or `--resume`.

A state lists its inputs. Each has digests of the text of its rows: of all that was counted, and of the first
32, 64, 128... characters. Those show when one input is the start of another, as a log is before it grows.
"""

import copy
import hashlib
import uuid
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, dropwhile
from typing import Any

from aggregators.cli.errors import Problem, say
from aggregators.cli.readers import Piece

FIRST_PREFIX = 32  # characters
ENOUGH_PREFIXES = 12  # inputs whose first 64 KiB agree have the same start, whatever follows
MOST_HELD = 16 << 20  # characters of a possible replay that are kept in case it turns out to be new
DIGITS = 16  # of a digest, in hexadecimal
PIPE = "a pipe"  # the name of an input that has none


@dataclass
class Input:
    """What a state holds of one file, pipe, or state that was saved from Python.

    `keys` and `span` say which part of it: the columns that were read, and any groups and times selected.
    """

    name: str
    keys: dict[str, list[str]] = field(default_factory=dict)
    span: list[float] = field(default_factory=lambda: [-1e300, 1e300])
    run: str = field(default_factory=lambda: uuid.uuid4().hex)
    length: int = 0
    digest: str = ""
    first_row: str = ""
    prefixes: list[str] = field(default_factory=list)
    bad_lines: int = 0
    ends_torn: bool = False  # whether the last of those lines was unfinished, and is not in the digest
    only_labels: bool = False  # whether a binary model's scores were all 0 or 1
    weights: list[str] | None = None  # the column that weighted the rows, if any; None if that is not known

    def shares_keys(self, other: "Input") -> bool:
        return not any(set(each).isdisjoint(other.keys.get(key, each)) for key, each in self.keys.items())

    def overlaps(self, other: "Input") -> bool:
        if not (_intersect(self.span, other.span) and self.shares_keys(other)):
            return False
        shared = min(len(self.prefixes), len(other.prefixes), ENOUGH_PREFIXES)
        same_start = shared > 0 and self.prefixes[shared - 1] == other.prefixes[shared - 1]
        return (
            self.run == other.run or self.digest == other.digest or (self.name == other.name and same_start)
        )

    def clues(self) -> list[str]:
        """Inputs that overlap share one of these."""
        return [self.run, self.digest, *(self.name + prefix for prefix in self.prefixes[:1])]


def _intersect(one: Sequence[float], other: Sequence[float]) -> bool:
    return max(one[0], other[0]) < min(one[1], other[1])


def inputs_from(saved: Any) -> list[Input]:
    """The inputs that a state's file lists."""
    inputs = [Input(**each) for each in saved]
    for each in inputs:
        each.overlaps(each)  # a field of the wrong type raises here, where the file is known
        each.length, each.bad_lines = int(each.length), int(each.bad_lines)
    return inputs


class Holdings:
    """The inputs of several states, which finds overlaps without comparing every pair."""

    def __init__(self, inputs: Sequence[Input] = ()) -> None:
        self.inputs: list[Input] = []
        self._by_clue: dict[str, list[tuple[str, Input]]] = {}
        # An archive's many states share all their clues. The period that they cover rules out a later one.
        self._spans: dict[str, tuple[float, float]] = {}
        self.add("", inputs)

    def overlap(self, inputs: Sequence[Input]) -> tuple[str, Input] | None:
        """A state that already holds some of these rows, and the input in question."""
        for each in inputs:
            clues = [clue for clue in each.clues() if _intersect(each.span, self._spans.get(clue, (0, 0)))]
            for state, held in chain.from_iterable(map(self._by_clue.__getitem__, clues)):
                if each.overlaps(held):
                    return state, each
        return None

    def add(self, state: str, inputs: Sequence[Input]) -> None:
        self.inputs += inputs
        for each in inputs:
            for clue in each.clues():
                self._by_clue.setdefault(clue, []).append((state, each))
                start, end = self._spans.get(clue, each.span)
                self._spans[clue] = min(start, each.span[0]), max(end, each.span[1])


class Fingerprint:
    """Keeps an `Input` up to date as more of its text is counted."""

    def __init__(self, of: Input) -> None:
        self.input, self._hash = of, hashlib.sha256()

    def copy(self) -> "Fingerprint":
        twin = Fingerprint(copy.deepcopy(self.input))
        twin._hash = self._hash.copy()
        return twin

    def add(self, text: str) -> None:
        seen = self.input
        if not seen.length:
            seen.first_row = _first_row(text)
        while text:
            room = (FIRST_PREFIX << len(seen.prefixes)) - seen.length
            part, text = text[:room], text[room:]
            self._hash.update(part.encode())
            seen.length, seen.digest = seen.length + len(part), self._hash.hexdigest()[: 2 * DIGITS]
            if len(part) == room:
                seen.prefixes.append(seen.digest[:DIGITS])

    def after_replay(
        self, pieces: Iterator[Piece], earlier: Sequence[Input], is_pipe: bool
    ) -> Iterator[Piece]:
        """The pieces that no `earlier` input holds. If they start with some, this continues the last.

        A file must be the same as before under its name, or longer. A pipe may instead bring new rows only.
        """
        blank, left = self.copy(), list(earlier)
        while left:  # one replay may cover several runs, of which each got only new rows
            is_first = len(left) == len(earlier)
            found, pieces = blank._find_replayed(pieces, left, may_be_new=is_pipe or not is_first)
            if found is None:
                break
            if is_first and (is_pipe or found.input.name != blank.input.name):
                say(f"{blank.input.name} starts with rows that the state holds, which are passed over")
            self.input, self._hash = found.input, found._hash
            left = [each for each in left if each.run != found.input.run]
        since = dropwhile(lambda each: each.run != self.input.run, earlier)
        if any(each.name == PIPE and each in left for each in since) and next(pieces, None):
            cause = "this starts with rows that the state holds, but goes on differently from a later pipe"
            remedy = (
                "so some rows might count twice; send only new rows, or evaluate it again without --resume"
            )
            raise Problem(f"{cause}, {remedy}", file=blank.input.name)
        return pieces

    def _find_replayed(
        self, pieces: Iterator[Piece], earlier: Sequence[Input], may_be_new: bool
    ) -> tuple["Fingerprint | None", Iterator[Piece]]:
        """The earlier input with which the pieces start, if there is one, and the pieces after it."""
        probe, name = self.copy(), self.input.name
        # A file may have been renamed, as logs are. A very short one may start another by chance.
        possible = [each for each in earlier if each.name == name or len(each.prefixes) > 1]
        held: list[Piece] = []
        for piece in pieces:
            if not probe.input.length:
                first_row = _first_row(piece.text)
                possible = [each for each in possible if each.first_row == first_row]
            for each in possible:
                if (at := each.length - probe.input.length) <= len(piece.text):
                    (attempt := probe.copy()).add(piece.text[:at])
                    if attempt.input.digest == each.digest:
                        attempt.input = copy.deepcopy(each)
                        attempt.input.bad_lines -= each.ends_torn  # that line is about to be read again
                        attempt.input.ends_torn = False
                        return attempt, chain([piece.cut(at)[1]] if at < len(piece.text) else [], pieces)
            probe.add(piece.text)
            held = [*held, piece] if probe.input.length <= MOST_HELD else []
            if not (possible := list(_continuing(probe.input, possible))):
                break
        has_changed = not may_be_new and any(each.name == name for each in earlier)
        if probe.input.length and (has_changed or not held or any(map(probe.input.overlaps, earlier))):
            cause = "the state holds part of this input, which has changed since"
            raise Problem(f"{cause}; evaluate it again without --resume, or send only new rows", file=name)
        return None, chain(held, pieces)


def _first_row(text: str) -> str:
    return hashlib.sha256(text.partition("\n")[0].encode()).hexdigest()[:DIGITS]


def _continuing(start: Input, inputs: Iterable[Input]) -> Iterator[Input]:
    """Those inputs that may begin with `start` and go on."""
    for each in inputs:
        if each.length > start.length and each.prefixes[: len(start.prefixes)] == start.prefixes:
            yield each

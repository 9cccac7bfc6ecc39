"""What all states have in common."""

from __future__ import annotations

import dataclasses
import sys
from collections.abc import Callable, Iterable, Iterator
from types import TracebackType
from typing import Any, NamedTuple, Self, cast

import numpy as np

from aggregators._util.arrays import Array
from aggregators._util.grouping import cells_of, spans
from aggregators.states.dump_reader import DumpReader
from aggregators.states.rows import Rows

UNLIMITED = sys.maxsize


class Moves(NamedTuple):
    """A merge: each `source` slot is added to its `target` slot, with its weights times `factor`.

    A slot may occur any number of times on either side. So one mechanism serves plain merges, roll-ups,
    sliding windows, dropping slots, and decay.
    """

    source: Array
    target: Array
    factor: Array | None = None

    @classmethod
    def identity(cls, slots: int) -> Moves:
        return cls(np.arange(slots), np.arange(slots))

    def widened(self, width: int) -> Moves:
        """The same moves, for a state that has `width` cells in each slot."""
        if width <= 1:
            return self
        factor = None if self.factor is None else self.factor.repeat(width)
        return Moves(cells_of(self.source, width), cells_of(self.target, width), factor)

    def of_entries(self, slots: Array, ascending: bool = False) -> Moves:
        """For a sparse state whose entries lie in `slots`: the moves with entries as their sources.

        If the slots are `ascending`, this costs only as much as the entries that move.
        """
        if ascending:
            sources = self.source.astype(slots.dtype)  # or NumPy would convert the long array
            first = slots.searchsorted(sources)
            moves, offsets = spans(slots.searchsorted(sources, "right") - first)
            return self._along(moves, first[moves] + offsets)
        if len(self.source) == 1:  # as in every merge without groups
            entries = np.flatnonzero(slots == self.source[0])
            factor = None if self.factor is None else self.factor.repeat(len(entries))
            return Moves(entries, self.target.repeat(len(entries)), factor)
        order = np.argsort(self.source, kind="stable")
        sources = self.source[order]
        first = sources.searchsorted(slots)
        entries, offsets = spans(sources.searchsorted(slots, "right") - first)
        return self._along(order[first[entries] + offsets], entries)

    def _along(self, moves: Array, entries: Array) -> Moves:
        return Moves(entries, self.target[moves], None if self.factor is None else self.factor[moves])


class Transaction:
    """Makes an update or merge whole or nothing: changes wait until every state has agreed to them.

    If one of those changes itself fails, the others cannot be taken back, and `on_damage` gets the error.
    """

    def __init__(self, on_damage: Callable[[BaseException], None] | None = None) -> None:
        self._on_damage = on_damage
        self._changes: list[tuple[Callable[..., object], tuple[Any, ...]]] = []
        self._undo: list[tuple[Callable[..., object], tuple[Any, ...]]] = []

    def later(self, change: Callable[..., object], *arguments: Any) -> None:
        self._changes.append((change, arguments))

    def if_refused(self, undo: Callable[..., object], *arguments: Any) -> None:
        self._undo.append((undo, arguments))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: TracebackType | None) -> None:
        try:
            with np.errstate(all="ignore"):
                for action, arguments in self._changes if error is None else reversed(self._undo):
                    action(*arguments)
        except BaseException as failure:
            if self._on_damage:
                self._on_damage(failure)
            raise


@dataclasses.dataclass(eq=False)
class State:
    """A summary of rows. Its dataclass fields say what it reads; `__post_init__` makes its empty data.

    Wrappers know a state only by what it declares below. Each default is the safe one.
    """

    # Set by the plan: the metrics that read it, by which a saved one is found again; and whether they are
    # all members of reports, so that a file from before they joined may lack it.
    serves = cast(tuple[str, ...], ())
    may_be_missing = False

    @property
    def fades(self) -> bool:
        """Whether a row's influence shrinks with its weight, and with the `factor` of a merge."""
        return False

    @property
    def resamples(self) -> bool:
        """Whether merging random parts, each a whole number of times, makes a fair bootstrap replicate."""
        return False

    @property
    def fixed_size(self) -> bool:
        """Whether each slot's memory stays bounded, however many rows it counts."""
        return False

    @property
    def approximate(self) -> bool:
        """Whether it keeps a sample or a sketch in place of the exact summary."""
        return False

    @property
    def children(self) -> tuple[State, ...]:
        """The layout of the states inside it."""
        return ()

    @property
    def weight_column(self) -> int | None:
        """The column of row weights that it reads: by convention, its field `weights`."""
        return getattr(self, "weights", None)

    @property
    def query_column(self) -> int | None:
        """The column of ids that join rows into queries, which wrappers must keep together."""
        return None

    @property
    def queries_recur(self) -> bool:
        """Whether an id of `query_column` may be a new query in each window, as a returning user is."""
        return False

    @property
    def fades_away(self) -> bool:
        """Whether a slot that gets no more rows comes to count for nothing, so that its key may be freed."""
        return False

    def faded_slots(self) -> Array:
        """For a state that `fades_away`: whether each slot has come to that."""
        raise NotImplementedError

    def key(self) -> tuple[Any, ...]:
        """Metrics that declare states with equal keys share one."""
        return type(self), *(getattr(self, field.name) for field in dataclasses.fields(self))

    def covers(self, other: State) -> bool:
        """Whether this can stand in for a state that is declared later."""
        return type(other) is type(self) and other.key() == self.key()

    def include(self, twin: Self) -> None:
        """Take on whatever another declaration with the same key needs beyond this one."""

    def empty(self) -> Self:
        empty = dataclasses.replace(self)
        empty.serves, empty.may_be_missing = self.serves, self.may_be_missing
        return empty

    def resize(self, slots: int) -> None:
        """Grow to this many slots."""
        self.slots = slots

    def room(self, weighted: bool) -> int:
        """How many more rows this is certain to accept. So many may wait unchecked in a staging block."""
        return UNLIMITED

    def for_resampling(self) -> State:
        """The state in which a bootstrap keeps these rows, in a thousand slots for each of ours."""
        return self

    def resampler(self, outer: Array, slots: int) -> Callable[[Array], State]:
        """A maker of bootstrap replicates, for a state that `resamples`. Override it only for speed.

        Our slot `i` is a random part of slot `outer[i]` of `slots`. The maker gets a row for each replicate,
        of how often it takes each part, and returns a state with `slots` slots for each replicate in turn.
        """

        def resample(counts: Array) -> State:
            part, replicate = counts.T.nonzero()
            moves = Moves(part, replicate * slots + outer[part], counts[replicate, part].astype(np.float64))
            replicates: Any = self.empty()
            replicates.resize(len(counts) * slots)
            with Transaction() as transaction:
                replicates.merge(self, moves, *([transaction] if isinstance(self, Guarded) else []))
            return cast(State, replicates)

        return resample

    def advance(self, time: Array, transaction: Transaction) -> None:
        """Take note that the stream has reached this time: one value, as the column type `Time` reads it.

        A state with `children` passes it on to them.
        """

    def dump(self) -> dict[str, Any]:
        """The data as numeric arrays, lists, dicts and JSON scalars."""
        raise NotImplementedError

    def restore(self, saved: DumpReader) -> None:
        """Fill an empty state, whose `slots` is set, from a dump that may be damaged."""
        raise NotImplementedError


def nested_states(layout: Iterable[State]) -> Iterator[State]:
    """The states of a layout, and all those inside them."""
    for state in layout:
        yield state
        yield from nested_states(state.children)


class Plain(State):
    """A state that accepts any checked rows, in blocks of any size."""

    def add(self, rows: Rows) -> None:
        raise NotImplementedError

    def merge(self, other: Self, moves: Moves) -> None:
        raise NotImplementedError


class Guarded(State):
    """A state that sees each batch whole and may refuse it. It makes its changes through `transaction`."""

    def add(self, rows: Rows, transaction: Transaction) -> None:
        raise NotImplementedError

    def merge(self, other: Self, moves: Moves, transaction: Transaction) -> None:
        raise NotImplementedError

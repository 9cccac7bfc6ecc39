"""An aggregator's states as lines, one for each group and window, that can be picked, pooled and read.

Only the metric and the lines that are asked for get computed, which keeps 100,000 groups quick.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from aggregators.base import Aggregator
from aggregators.common import Array
from aggregators.compose.collection import Several
from aggregators.compose.compare import Compare
from aggregators.compose.groupby import GroupBy
from aggregators.compose.label_join import LabelJoin
from aggregators.compose.resampling import Resampling
from aggregators.compose.windowed import Windowed
from aggregators.compose.wrapper import Slices, Wrapper
from aggregators.display import text
from aggregators.results import VALUE, Ask
from aggregators.states.base import Bank, Guarded, Moves, Transaction
from aggregators.states.resampled import Resampled

Path = tuple[str, ...]


class Key(NamedTuple):
    """A key column, with a value for each line. For windows, `step` is the seconds between starts."""

    name: str
    values: list[Any]
    step: float = 0

    @property
    def is_time(self) -> bool:
        return self.step > 0

    def take(self, lines: Sequence[int]) -> Key:
        return self._replace(values=[self.values[line] for line in lines])


class Member(NamedTuple):
    """One metric and its states: a wiring into `bank` for each model, of which `Compare` has two."""

    path: Path
    metric: Any
    wirings: list[Any]
    bank: Bank
    resampler: Resampling | None = None
    draws: Resampled | None = None

    @property
    def models(self) -> list[str]:
        """The names of the two compared columns, or one empty name."""
        if not isinstance(self.resampler, Compare):
            return [""]
        sides = self.resampler.a, self.resampler.b
        names = (each if isinstance(each, str) else ", ".join(each) for each in sides)
        return [text.label(name, 24) for name in names]

    def states(self, model: int = 0) -> list[Any]:
        return [self.bank.states[number] for number in self.wirings[model]]

    def plain(self, model: int = 0, ask: Ask = VALUE) -> list[Any]:
        """One model's answer for each slot, without resampling."""
        answers: list[Any] = self.metric._evaluate(self.wirings[model], self.bank, ask)
        return answers


def _acting(agg: Aggregator) -> Aggregator:
    """What does an aggregator's work: a join only feeds its template, and some wrappers move inwards."""
    if isinstance(agg, LabelJoin):
        return _acting(agg.agg)
    turned: Aggregator | None = getattr(agg, "_turned", None)
    return _acting(turned) if turned else agg


def _is_sliced(agg: Aggregator) -> bool:
    if isinstance(agg, Several):
        return any(map(_is_sliced, agg._members().values()))
    return isinstance(agg, GroupBy | Windowed) or (isinstance(agg, Wrapper) and _is_sliced(agg.agg))


def _members(agg: Aggregator, wiring: Any, bank: Bank, path: Path = ()) -> Iterator[Member]:
    agg = _acting(agg)
    if isinstance(agg, Several):
        for name, member in agg._members().items():
            if not _is_sliced(member):  # such a member has a view of its own
                yield from _members(member, wiring[name], bank, (*path, name))
    elif isinstance(agg, Resampling):
        state = bank.states[wiring[0]]
        wirings = wiring[1] if isinstance(agg, Compare) else [wiring[1]]
        for sides in zip(*(_members(agg.agg, each, state.whole, path) for each in wirings), strict=True):
            yield sides[0]._replace(wirings=[side.wirings[0] for side in sides], resampler=agg, draws=state)
    elif isinstance(agg, Wrapper):
        yield from _members(agg.agg, wiring[1], agg._slices(bank.states[wiring[0]]).bank, path)
    else:
        yield Member(path, agg, [wiring], bank)


def _moved_state(state: Any, moves: Moves, slots: int) -> Any:
    moved = state.empty()
    moved.resize(slots)
    if len(moves.source):
        with Transaction() as transaction:
            moved.merge(state, moves, *[transaction] * isinstance(state, Guarded))
    return moved


@dataclass(frozen=True)
class View:
    """The metrics of `agg`, with a slot of their states for each line."""

    name: Path
    agg: Aggregator
    members: dict[Path, Member]
    slots: Array
    rows: Array
    keys: tuple[Key, ...] = ()
    once: View | None = None  # with windows, which may overlap: lines that have each row once, and no times

    @property
    def size(self) -> int:
        return len(self.slots)

    @property
    def groups(self) -> list[Key]:
        return [key for key in self.keys if not key.is_time]

    @property
    def time(self) -> Key | None:
        """The innermost windows."""
        return next((key for key in reversed(self.keys) if key.is_time), None)

    def _moved(self, lines: Array, targets: Array, size: int, keys: Sequence[Key]) -> View:
        """A view with states of its own, in which each of `lines` is added to its target."""
        moves, members = Moves(self.slots[lines], targets), {}
        moved = cache(lambda state: _moved_state(state, moves, size))  # states that were shared stay so
        for path, member in self.members.items():
            if member.draws:
                members[path] = member._replace(bank=moved(member.draws).whole, draws=moved(member.draws))
            else:
                bank, used = Bank((), size), member.wirings[0]
                states = enumerate(member.bank.states)
                bank.states = [moved(each) if at in used else None for at, each in states]
                members[path] = member._replace(bank=bank)
        rows = np.zeros(size, np.int64)
        np.add.at(rows, targets, self.rows[lines])
        return View(self.name, self.agg, members, np.arange(size), rows, tuple(keys))

    def only(self, *paths: Path) -> View:
        """The same lines with fewer metrics, which are then quicker to pick or pool."""
        members = {path: self.members[path] for path in paths}
        return replace(self, members=members, once=self.once and self.once.only(*paths))

    def take(self, lines: Sequence[int] | Array) -> View:
        """Some of the lines, in the order given."""
        chosen = np.asarray(lines, np.intp)
        keys = [key.take(chosen.tolist()) for key in self.keys]
        return self._moved(chosen, np.arange(len(chosen)), len(chosen), keys)

    def _pooled(self, keys: Sequence[Key]) -> View:
        numbers: dict[Any, int] = {}
        lines = zip(*(key.values for key in keys), strict=True) if keys else [()] * self.size
        targets = np.array([numbers.setdefault(line, len(numbers)) for line in lines], np.intp)
        kept = [key._replace(values=[line[at] for line in numbers]) for at, key in enumerate(keys)]
        return self._moved(np.arange(self.size), targets, len(numbers) if keys else 1, kept)

    def overall(self) -> View:
        """One line with all the rows."""
        return (self.once or self)._pooled([]) if self.keys else self

    def by_group(self) -> View:
        """A line for each group, over all its windows."""
        return self.once._pooled(self.once.keys) if self.once else self

    def by_time(self) -> View:
        """A line for each window, over all groups."""
        return self._pooled([key for key in self.keys if key.is_time]) if self.groups else self


class _Lines(NamedTuple):
    """The lines found on the way in through the wrappers."""

    bank: Bank
    slots: Array
    keys: tuple[Key, ...]

    def inside(self, slices: Slices, step: float) -> _Lines:
        line_of_slot = np.full(self.bank.slots, -1)
        line_of_slot[self.slots] = np.arange(len(self.slots))
        outer = line_of_slot[slices.outer]
        order = outer.argsort(kind="stable")[np.count_nonzero(outer < 0) :]
        keys = [key.take(outer[order].tolist()) for key in self.keys]
        keys += [Key(*key, step).take(order.tolist()) for key in slices.keys]
        return _Lines(slices.bank, slices.slots[order], tuple(keys))


def _views(name: Path, agg: Aggregator, wiring: Any, lines: _Lines, each_row_once: bool) -> Iterator[View]:
    agg = _acting(agg)
    if isinstance(agg, Wrapper) and not isinstance(agg, Resampling):
        state, step = lines.bank.states[wiring[0]], agg._lengths[1] / 1e6 if isinstance(agg, Windowed) else 0
        if step and each_row_once:
            outer = state.cells.index.decode()[0]
            slices = Slices(state.cells.inner, np.arange(len(outer)), outer, [])
        else:
            slices = agg._slices(state)
        yield from _views(name, agg.agg, wiring[1], lines.inside(slices, step), each_row_once)
        return
    if members := {member.path: member for member in _members(agg, wiring, lines.bank)}:
        yield View(name, agg, members, lines.slots, lines.bank.counts[lines.slots], lines.keys)
    for key, member in agg._members().items() if isinstance(agg, Several) else ():
        if _is_sliced(member):
            yield from _views((*name, key), member, wiring[key], lines, each_row_once)


@contextmanager
def viewing(agg: Aggregator) -> Iterator[list[View]]:
    """The aggregator's view, and one for each member of a collection that has its own groups or windows.

    They are valid inside the block, during which updates wait.
    """
    if not isinstance(agg, Aggregator):
        raise TypeError(f"expected an aggregator, such as AUC(), not {agg!r:.60}")
    with agg._tally.lock, np.errstate(all="ignore"):
        lines, plan = _Lines(agg._tally.flush(), np.arange(1), ()), agg._tally.plan
        views = list(_views((), plan.template, plan.wiring, lines, each_row_once=False))
        if any(view.time for view in views):
            both = zip(views, _views((), plan.template, plan.wiring, lines, each_row_once=True), strict=True)
            views = [replace(view, once=once) if view.time else view for view, once in both]
        yield views

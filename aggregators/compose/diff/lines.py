"""Reads each side of a `diff`, and pairs every current number with the baseline's."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from aggregators._util import signals
from aggregators.compose.bootstrap.compare import Compare
from aggregators.compose.time.windowed import Windowed
from aggregators.core.aggregator import Aggregator
from aggregators.core.nodes import Key, Node, Path
from aggregators.core.questions import BOUNDS_IF_ANY, ESTIMATES, NoClosedForm
from aggregators.core.results import Result
from aggregators.core.scalars import metric_name, numbers_in
from aggregators.states.base import nested_states
from aggregators.states.keys.object_table import ObjectTable
from aggregators.stats.estimates import Estimate
from aggregators.stats.numbering import one_end


class Number(NamedTuple):
    """One value of a metric. The default stands for a value that the baseline lacks."""

    value: float = math.nan
    rows: int = 0
    sketch_error: float = 0.0  # the most that the exact value may differ
    estimate: tuple[float, ...] = (math.nan,) * len(Estimate._fields)


Numbers = dict[tuple[Any, ...], Number]  # of one group and window, by class or output; or else under ()


class Line(NamedTuple):
    """A line of the table, before it is tested."""

    keys: dict[str, Any]
    name: str
    best_value: float  # it may be infinite, and is NaN if no value is better than another
    before: Number
    after: Number


class CurrentMetric:
    """One metric's numbers for each current group and window, kept so that the aggregator can be unlocked.

    Sliding windows overlap, so each side also comes as `disjoint`: without windows, and with each row once.
    """

    def __init__(self, name: str, result: Result, disjoint: Result, min_rows: int) -> None:
        self.name, self.metric = name, metric_of(result)
        result = result.take(np.flatnonzero(result.rows >= min_rows))
        self.keys, self.numbers = result.keys, _numbers(result)
        self._groups = [key for key in disjoint.keys if not key.is_time]
        self._group_rows = disjoint.rows.tolist()
        self._codes: dict[str, ObjectTable] = defaultdict(lambda: ObjectTable(()))

    def _coded(self, keys: Sequence[Key], size: int) -> list[tuple[int, ...]]:
        """Each line's keys as numbers, which are equal for two spellings of a key, such as 7 and "7"."""
        return _zipped([list(map(self._codes[key.name].__getitem__, key.values)) for key in keys], size)

    def lines(self, baseline: Result, disjoint: Result) -> list[Line]:
        """Each number beside that of the baseline's same window, or else of all its windows."""
        steps, size = {key.name: key.step for key in self.keys}, len(self.numbers)
        has_same_windows = all(steps.get(key.name) == key.step for key in baseline.keys if key.is_time)
        before: dict[int, Numbers] = {}
        for source in (baseline, disjoint) if has_same_windows else (disjoint,):
            wanted = enumerate(self._coded(_shared(self.keys, source.keys), size))
            before |= self._counterparts({at: codes for at, codes in wanted if at not in before}, source)
        best_value = math.nan if self.metric._best_value is None else self.metric._best_value
        return [
            Line(
                dict(zip(steps, keys, strict=True)),
                indexed(self.name, item),
                best_value,
                before.get(at, {}).get(item, Number()),
                number,
            )
            for at, keys in enumerate(_zipped([key.values for key in self.keys], size))
            for item, number in self.numbers[at].items()
        ]

    def require_same_windows(self, baseline: Result, ours: list[Windowed], theirs: list[Windowed]) -> None:
        """Windows are paired by their start and step, so those that are must also have one size."""
        windows = [[key for key in keys if key.is_time] for keys in (self.keys, baseline.keys)]
        for our_key, their_key, after, before in zip(*windows, ours, theirs, strict=False):
            if our_key.step == their_key.step and after._grid.size != before._grid.size:
                starts = (set(self._coded([key], 0)) for key in (our_key, their_key))
                if set.intersection(*starts):
                    raise ValueError(
                        f"cannot compare windows of size {before.size!r} in the baseline with those of size "
                        f"{after.size!r} that start at the same times; use one size, or baseline.total()"
                    )

    def _counterparts(self, wanted: dict[int, tuple[int, ...]], baseline: Result) -> dict[int, Numbers]:
        """The baseline's numbers for the wanted lines, with the keys that only it has merged away."""

        def shared_keys(result: Result) -> list[Key]:
            return _shared(result.keys, self.keys)

        def codes_of(result: Result) -> list[tuple[int, ...]]:
            return self._coded(shared_keys(result), result.size)

        needed = set(wanted.values())
        baseline = baseline.take([at for at, codes in enumerate(codes_of(baseline)) if codes in needed])
        if baseline.size > len(set(codes_of(baseline))):
            baseline = baseline.pooled(shared_keys(baseline))
        found = dict(zip(codes_of(baseline), _numbers(baseline), strict=True))
        return {at: found[codes] for at, codes in wanted.items() if codes in found}

    def vanished_groups(self, disjoint: Result, min_rows: int, level: float) -> list[dict[str, Any]]:
        """The baseline's groups that are too large for chance to have left them without a current row."""
        theirs, ours = _shared(disjoint.keys, self._groups), _shared(self._groups, disjoint.keys)
        present = set(self._coded(ours, len(self._group_rows)))
        rows, a_line = Counter[tuple[int, ...]](), {}
        for at, (codes, count) in enumerate(
            zip(self._coded(theirs, disjoint.size), disjoint.rows, strict=True)
        ):
            rows[codes] += int(count)
            a_line[codes] = at
        baseline_share = rows.total() / max(rows.total() + sum(self._group_rows), 1)
        return [
            {key.name: key.values[a_line[codes]] for key in theirs}
            for codes, count in rows.most_common()
            if codes not in present and count >= min_rows and baseline_share**count * len(rows) <= 1 - level
        ]


def _shared(keys: Sequence[Key], others: Sequence[Key]) -> list[Key]:
    """The keys whose names the others have too, in an order that is the same on both sides."""
    names = {key.name for key in others}
    return sorted((key for key in keys if key.name in names), key=lambda key: key.name)


def _zipped(columns: list[list[Any]], size: int) -> list[tuple[Any, ...]]:
    return list(zip(*columns, strict=True)) if columns else [()] * size


def metric_of(result: Result) -> Aggregator:
    """The one metric of a result, inside any `Bootstrap`."""
    if isinstance(result.node.aggregator, Compare):
        raise TypeError("Compare tests two models on the same rows; give diff the plain metric of each side")
    metric: Aggregator = result.node.unwrapped.aggregator
    return metric


def by_name(result: Result, each_row_once: bool = False) -> dict[str, Result]:
    """The result of each metric by itself."""
    return {_name(path, leaf.node): leaf for path, leaf in result.leaves(each_row_once)}


def windows_by_name(
    node: Node, path: Path = (), outer: tuple[Windowed, ...] = ()
) -> Iterator[tuple[str, list[Windowed]]]:
    """For each name of `by_name`, the windows around that metric, outermost first."""
    if isinstance(node.aggregator, Windowed):
        outer = *outer, node.aggregator
    if node.members:
        for name, member in node.members.items():
            yield from windows_by_name(member, (*path, name), outer)
    elif node.children:
        yield from windows_by_name(node.children[0], path, outer)
    else:
        yield _name(path, node), list(outer)


def _name(path: Path, node: Node) -> str:
    return indexed(path[0], path[1:]) if path else metric_name(node)


def indexed(name: str, keys: tuple[Any, ...]) -> str:
    """A name such as "class_accuracy[cat]", as `table()` gives its columns."""
    return name + "".join(f"[{key}]" for key in keys)


def _numbers(result: Result) -> list[Numbers]:
    signals.deliver()
    values = list(map(_by_item, result.answers()))
    estimates = bounds = [None] * result.size
    if any(values):
        with suppress(NoClosedForm):
            estimates = result.answers(ESTIMATES)
        if any(state.approximate for state in nested_states(result.states.states)):
            bounds = result.answers(BOUNDS_IF_ANY)
    return list(map(_numbers_of_line, values, result.rows.tolist(), estimates, bounds))


def _numbers_of_line(values: dict[Any, float], rows: int, estimate: Any, bounds: Any) -> Numbers:
    if () in values and bounds is None and estimate is not None:  # the common case, made quick
        return {(): Number(values[()], rows, 0.0, estimate)}
    fields = [_by_item(one_end(estimate, at)) if estimate else {} for at in range(len(Estimate._fields))]
    ends = [_by_item(one_end(bounds, side)) if bounds else {} for side in (0, 1)]
    return {
        item: Number(
            value,
            rows,
            max(0.0, *(abs(end.get(item, value) - value) for end in ends)),
            tuple(field.get(item, math.nan) for field in fields),
        )
        for item, value in values.items()
    }


def _by_item(answer: Any) -> dict[tuple[Any, ...], float]:
    return {(): answer} if isinstance(answer, float) else dict(numbers_in(answer, ()))

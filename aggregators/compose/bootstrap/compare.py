"""Whether one model beats another on the same rows."""

from __future__ import annotations

import reprlib
from collections.abc import Sequence
from dataclasses import KW_ONLY
from typing import Any

import numpy as np

from aggregators._util.arrays import Array
from aggregators.compose.bootstrap.resampled import Resampled
from aggregators.compose.bootstrap.resampling import Resampling
from aggregators.compose.bootstrap.spread import Spread
from aggregators.core.nodes import Node
from aggregators.core.plan import Scope
from aggregators.core.questions import BOUNDS, BOUNDS_IF_ANY, SEQUENTIAL_VALUE, Interval, Question
from aggregators.core.scalars import numbers_in
from aggregators.states.base import State
from aggregators.states.state_set import StateSet
from aggregators.stats import replicates
from aggregators.stats.intervals import UNKNOWN
from aggregators.stats.levels import Level, normal_equivalent, student_quantile
from aggregators.stats.numbering import Path, leaves, one_end

_LEVEL = 0.95
_LEAST_DRAWS = 10  # on fewer rows or units, the spread of the replicates is no guide
_SMALL_SAMPLE = 30  # rows of a class, or rows on which the models differ; more need no correction
_BOUNDS = BOUNDS, BOUNDS_IF_ANY
_ESTIMATES, _TEST = ("a", "b", "difference"), ("low", "high", "p_value")
_A, _B, _DIFFERENCE = (slice(at, None, 3) for at in range(3))  # among the flat numbers of the estimates


def _side_by_side(a: Any, b: Any) -> dict[Path, dict[str, Any]]:
    """The estimates for each number in two results. A class may occur under one model alone."""
    ours, theirs = dict(numbers_in(a, ())), dict(numbers_in(b, ()))
    pairs = {path: (ours.get(path, np.nan), theirs.get(path, np.nan)) for path in ours | theirs}
    return {path: {"a": one, "b": other, "difference": one - other} for path, (one, other) in pairs.items()}


def _bounds_side_by_side(a: Any, b: Any) -> dict[Path, dict[str, Any]]:
    worst, best = (_side_by_side(one_end(a, end), one_end(b, 1 - end)) for end in (0, 1))
    return {
        path: {
            "a": (low["a"], best[path]["a"]),
            "b": (best[path]["b"], low["b"]),
            "difference": (low["difference"], best[path]["difference"]),
        }
        for path, low in worst.items()
    }


def _nested(comparisons: dict[Path, Any]) -> Any:
    tree: dict[Any, Any] = {}
    for (*branches, last), comparison in (((None, *path), each) for path, each in comparisons.items()):
        node = tree
        for key in branches:
            node = node.setdefault(key, {})
        node[last] = comparison
    return tree.get(None, {})


def _comparisons(result: Any, name: str | None = None) -> list[tuple[str | None, Any]]:
    """Each comparison in a result, named as its column would be in a plain table."""
    if not isinstance(result.get("difference", {}), dict):
        return [(name, result)]
    names = {key: str(key) if name is None else f"{name}[{key}]" for key in result}
    return [line for key in result for line in _comparisons(result[key], names[key])]


def _events(spread: Spread) -> Array:
    """How many rare outcomes each difference rests on.

    The noisier model decides, so that a nearly perfect one can be told from a broken one. The metric's own
    count holds for both, since a model's loss may look steady only because its rare rows have not come.
    """
    noise = replicates.standard_error(spread.replicates, spread.draws, np.abs(spread.values))[0]
    of_noisier = np.where(noise[_A] > noise[_B], spread.events[_A], spread.events[_B])
    return np.asarray(np.fmin(of_noisier, np.fmin(spread.declared_events[_A], spread.declared_events[_B])))


def _draws(spread: Spread) -> Array:
    """How many draws each difference rests on: for a metric such as AUC, the rows of a small class."""
    events = np.where(
        spread.is_loss | (spread.declared_events >= _SMALL_SAMPLE), np.inf, spread.declared_events
    )
    draws = np.fmin(spread.draws[_DIFFERENCE], np.fmin(events[_A], events[_B]))
    return np.where(Level(_LEVEL).can_hold(draws), draws, np.nan)


def _step(spread: Spread, error: Array) -> Array | float:
    """The continuity correction of each difference that rests on few rows. Each adds step² of variance."""
    if not (error > 0).any():
        return 0
    step = replicates.continuity_correction(spread.contributions[:, _DIFFERENCE])
    return np.where((error > 0) & (error**2 < _SMALL_SAMPLE * step**2), step, 0)


def _test(spread: Spread, level: Level) -> tuple[Array, Array, Array]:
    """The low and the high end of each difference, and its p-value."""
    values, rows = spread.values, spread.rows[_DIFFERENCE]
    error, freedom = replicates.standard_error(
        spread.replicates[:, _DIFFERENCE], _draws(spread), np.abs(values[_A]) + np.abs(values[_B])
    )
    error = np.where((spread.draws[_DIFFERENCE] < _LEAST_DRAWS - 1e-6) & (error > 0), np.nan, error)
    step = _step(spread, error)
    events = _events(spread) if level.sequential else np.inf
    below, above = spread.sketch_error[:, _DIFFERENCE] + np.maximum(spread.bias[_A], spread.bias[_B]) + step
    least, most = values[_DIFFERENCE] - below, values[_DIFFERENCE] + above
    margin = np.where(error > 0, student_quantile(level.reach(rows, events), freedom) * error, np.nan)
    distance = np.maximum(np.maximum(least, -most), 0)
    p_value = level.p_value(normal_equivalent(distance / error, freedom), rows, events)
    floor, ceiling = spread.value_range
    low = np.maximum(least - margin, floor[_A] - ceiling[_B])
    high = np.minimum(most + margin, ceiling[_A] - floor[_B])
    return low, high, np.where((error == 0) & (distance == 0), 1, p_value + 0 * margin)


class Compare(Resampling[dict[Any, Any]]):
    """`agg` on the prediction columns `a` and `b`, and a paired bootstrap test of the difference.

    `compute()` has `a`, `b`, `difference` (a - b), its 95% interval `low` and `high`, and a two-sided
    `p_value`; for a report, those for each scalar metric.

    Args:
        agg: The metric, collection or report.
        a: The name of one model's column, or a list of names for a matrix.
        b: Likewise for the other model.
        replicates: How many resamples are made, from 2 to 10,000.
        seed: Makes the result repeat, given the same batches.
        unit: A column of ids, such as users, whose rows are resampled together.
        sequential: Gives an interval and a p-value that hold however often they are read. By default they
            hold for one reading, after a number of rows that was chosen in advance.

    >>> duel = ag.Compare(ag.Accuracy(), "new", "old")
    >>> duel.update([1, 1, 0, 0] * 50, new=[1, 1, 0, 1] * 50, old=[1, 0, 0, 1] * 50)
    >>> result = duel.compute()
    >>> result["difference"], result["low"] > 0, result["p_value"] < 0.001
    (0.25, True, True)
    """

    a: str | Sequence[str]
    b: str | Sequence[str]
    _: KW_ONLY
    seed: int | None = 0
    sequential: bool = False

    def _meaning(self) -> dict[str, Any]:
        return super()._meaning() | {"sequential": None}  # it changes only how the state is read

    def _check_options(self) -> None:
        for side, name in ("a", self.a), ("b", self.b):
            names = name if isinstance(name, tuple) else (name,)
            if not names or not all(isinstance(each, str) for each in names):
                raise TypeError(
                    f"{side} must be a column's name, or a list of names, not {reprlib.repr(name)}; "
                    "the predictions themselves go to update()"
                )
        super()._check_options()
        if self._real_nesting():
            return
        predictions = [s.name for s in self.agg._plan.sources if s.role == "y_pred"]
        if len(predictions) != 1:
            reads = f"the columns {predictions}" if predictions else "no predictions"
            raise ValueError(f"Compare swaps one column of predictions, but {self.agg!r} reads {reads}")
        if any(leaves(nothing := self.agg.compute())) and not any(numbers_in(nothing, ())):
            raise TypeError(f"{self.agg!r} gives no single number to compare; use one such as AUC() or F1()")

    def _inside(self, on: Scope) -> tuple[tuple[State, ...], tuple[Node, ...]]:
        layout: list[State] = []
        scopes = (on.but(layout=layout, forced_names={"y_pred": name}) for name in (self.a, self.b))
        models = tuple(scope.declare(self.agg) for scope in scopes)
        return tuple(layout), models

    def _results(self, models: Sequence[Node], states: StateSet, question: Question) -> list[Any]:
        a, b = (model.answers(states, question) for model in models)
        return list(map(_bounds_side_by_side if question in _BOUNDS else _side_by_side, a, b))

    def _conclude(self, models: Sequence[Node], state: Resampled, question: Question) -> list[Any]:
        if question is BOUNDS:
            results = self._results(models, state.whole, BOUNDS)
            unknown = dict.fromkeys(_TEST, UNKNOWN)
            return [_nested({path: each | unknown for path, each in result.items()}) for result in results]
        spread = Spread(self._results, models, state)
        names: tuple[str, ...]
        if isinstance(question, Interval):
            level = Level(question.level, question.sequential or self.sequential)
            ends = spread.ends(level)
            ends[:, _DIFFERENCE] = _test(spread, level)[:2]
            pairs = ends.T.reshape(-1, 3, 2).tolist()
            names, cells = _ESTIMATES + _TEST, [[*map(tuple, each), *[UNKNOWN] * 3] for each in pairs]
        else:
            level = Level(_LEVEL, self.sequential or question is SEQUENTIAL_VALUE)
            names, cells = _TEST, np.column_stack(_test(spread, level)).tolist()
        comparisons = (each for result in spread.results for each in result.values())
        for comparison, row in zip(comparisons, cells, strict=True):
            comparison |= zip(names, row, strict=True)
        return list(map(_nested, spread.results))

    def _table_lines(self, answer: Any, question: Question) -> list[tuple[str | None, Any]]:
        # A p-value has no interval of its own.
        no_ends = dict.fromkeys(_TEST) if isinstance(question, Interval) else {}
        return [(name, comparison | no_ends) for name, comparison in _comparisons(answer)]

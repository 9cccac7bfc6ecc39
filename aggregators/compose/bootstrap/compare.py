"""Whether one model beats another on the same rows."""

from __future__ import annotations

import numbers
import reprlib
from collections.abc import Sequence
from dataclasses import KW_ONLY
from typing import Any

import numpy as np

from aggregators.compose.bootstrap.resampled import Resampled
from aggregators.compose.bootstrap.resampling import Numbering, Path, Resampling, leaves, one_end
from aggregators.core.nodes import Node
from aggregators.core.plan import Scope
from aggregators.core.questions import BOUNDS, VALUE, Interval, Question
from aggregators.states.base import State
from aggregators.states.state_set import StateSet
from aggregators.stats import replicates as spread
from aggregators.stats.intervals import UNKNOWN, normal_quantile, student_quantile

_LEVEL = 0.95
_ESTIMATES, _VERDICTS = ("a", "b", "difference"), ("low", "high", "p_value")


def _scalars(result: Any) -> dict[Path, Any]:
    """The numbers of a result that can be compared. A vector has one for each output."""
    found: dict[Path, Any] = {}
    for path, leaf in leaves(result):
        if isinstance(leaf, numbers.Real):
            found[path] = leaf
        elif isinstance(leaf, np.ndarray) and leaf.ndim == 1:
            found |= {(*path, output): value for output, value in enumerate(leaf.tolist())}
    return found


def _side_by_side(a: Any, b: Any) -> dict[Path, dict[str, Any]]:
    """The estimates for each number in two results. A class may occur under one model alone."""
    ours, theirs = _scalars(a), _scalars(b)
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


class Compare(Resampling):
    """`agg` on the prediction columns `a` and `b`, and a paired bootstrap test of the difference.

    `compute()` has `a`, `b`, `difference` (a - b), its 95% interval `low` and `high`, and a two-sided
    `p_value`; for a report, those for each scalar metric. Reading the p-value again and again until it is
    small raises far more false alarms than it says.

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
        if any(leaves(nothing := self.agg.compute())) and not _scalars(nothing):
            raise TypeError(f"{self.agg!r} gives no single number to compare; use one such as AUC() or F1()")

    def _inside(self, on: Scope) -> tuple[tuple[State, ...], tuple[Node, ...]]:
        layout: list[State] = []
        scopes = (on.but(layout=layout, forced_names={"y_pred": name}) for name in (self.a, self.b))
        models = tuple(scope.declare(self.agg) for scope in scopes)
        return tuple(layout), models

    def _results(self, models: Sequence[Node], states: StateSet, question: Question) -> list[Any]:
        a, b = (model.answers(states, question) for model in models)
        return list(map(_bounds_side_by_side if question == BOUNDS else _side_by_side, a, b))

    def _conclude(self, models: Sequence[Node], state: Resampled, question: Question) -> list[Any]:
        results = self._results(models, state.whole, BOUNDS if question == BOUNDS else VALUE)
        if question != BOUNDS:
            self._test(results, models, state, question.level if isinstance(question, Interval) else None)
        for comparison in (
            (each for result in results for each in result.values()) if question != VALUE else ()
        ):
            comparison |= dict.fromkeys(_VERDICTS, UNKNOWN)
        return list(map(_nested, results))

    def _test(
        self, results: list[Any], models: Sequence[Node], state: Resampled, level: float | None
    ) -> None:
        """Add the verdicts to each comparison; or, with a `level`, turn its estimates into intervals."""
        numbering = Numbering(results)
        values = numbering.flat(results)
        (a, b, difference), differences = values.reshape(-1, 3).T, slice(2, None, 3)
        error, freedom = spread.standard_error(
            self._replicates(models, state, numbering, values)[:, differences],
            state.effective_draws()[numbering.slot[differences]],
            np.abs(a) + np.abs(b),
        )
        below, above = self._doubt(models, state, numbering, values)[:, differences]
        least, most = difference - below, difference + above
        margin = student_quantile(normal_quantile(level or _LEVEL), freedom) * error
        margin = np.where(error > 0, margin, np.nan)
        low, high = least - margin, most + margin
        if level is None:
            distance = np.maximum(np.maximum(least, -most), 0)
            p_values = spread.p_value(distance, error, freedom)
            names, cells = _VERDICTS, np.column_stack([low, high, p_values]).tolist()
        else:
            ends = self._ends(level, models, state, numbering, values)
            ends[:, differences] = low, high
            names, cells = _ESTIMATES, [list(map(tuple, each)) for each in ends.T.reshape(-1, 3, 2).tolist()]
        comparisons = (each for result in results for each in result.values())
        for comparison, row in zip(comparisons, cells, strict=True):
            comparison |= zip(names, row, strict=True)

    def _table_lines(self, answer: Any, question: Question) -> list[tuple[str | None, Any]]:
        no_ends = (
            {} if question is VALUE else dict.fromkeys(_VERDICTS)
        )  # a p-value has no interval of its own
        return [(name, comparison | no_ends) for name, comparison in _comparisons(answer)]

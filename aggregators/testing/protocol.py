"""Checks that an aggregator's states keep their slots apart, and can do what they declare."""

from __future__ import annotations

from typing import Any

import numpy as np

from aggregators._util.options import is_ours
from aggregators.compose.groupby import GroupBy
from aggregators.core.aggregator import Aggregator
from aggregators.core.questions import VALUE
from aggregators.states.base import Moves, Transaction, nested_states
from aggregators.states.state_set import StateSet
from aggregators.testing.trial import Trial, assert_same

_ENOUGH_ROWS = 100  # with fewer, a value may ignore half of them by chance
_MANY_ROWS = 1 << 18  # a state that still grows after these has no fixed size


def _combined(parts: list[Aggregator], targets: list[int], factors: list[float] | None = None) -> list[Any]:
    """The value in each slot, once each part is merged into its target with its factor."""
    with parts[-1]._reading() as result:
        states = StateSet(result.states.states)
        for at, part in enumerate(parts):
            moves = Moves(
                np.array([0]), np.array([targets[at]]), np.array([factors[at]]) if factors else None
            )
            with part._reading() as theirs, Transaction() as transaction:
                states.merge(theirs.states, moves, max(targets) + 1, transaction)
        return result.node.answers(states, VALUE)


def _halves(trial: Trial) -> list[Aggregator]:
    order = trial.random.permutation(trial.size)
    return [trial.fed(trial.rows(order[: trial.size // 2])), trial.fed(trial.rows(order[trial.size // 2 :]))]


def _differ(ours: Any, theirs: Any) -> bool:
    try:
        assert_same(ours, theirs, 1e-9)
    except AssertionError:
        return True
    return False


def check_slots(trial: Trial) -> None:
    """Groups and windows are slots of one state, so it must follow `rows.slots` and a merge's moves."""
    if trial.whole.rows and not trial.whole._plan.tree.is_keyed:
        moved = _combined([trial.whole], [2])[2]
        assert_same(moved, trial.expected, trial.tolerance, "a merge must follow its moves")
        grouped = GroupBy(trial.template, by="_group")
        for key in 0, 1:
            grouped.update(trial.batch, _group=key)
        assert_same(
            grouped.compute()[1], trial.expected, trial.tolerance, "each slot must count its own rows"
        )


def check_declarations(trial: Trial) -> None:
    with trial.whole._reading() as result:
        states = list(nested_states(result.states.states))
    for state in states:
        holds_states = any(isinstance(value, StateSet) for value in vars(state).values())
        assert state.children or not holds_states, f"{type(state).__name__} must declare its children"
    if trial.size < _ENOUGH_ROWS or any(state.query_column is not None for state in states):
        return
    is_new = not all(is_ours(type(state)) for state in states)
    for ability in "fades", "resamples":
        if all(getattr(state, ability) for state in states):
            _require_weighing(trial, f"a state that declares `{ability}` must", is_new)
    if all(state.fixed_size and not state.approximate for state in states):
        _require_fixed_size(trial)


def _require_weighing(trial: Trial, must: str, is_new: bool) -> None:
    tolerance = max(trial.tolerance, 1e-9)
    for old, new in (halves := _halves(trial)), halves[::-1]:
        twice, doubled = _combined([old, old, new], [0, 0, 0]), _combined([old, new], [0, 0], [2, 1])
        assert_same(doubled[0], twice[0], tolerance, f"{must} take a merge's factor as a weight")
        both, faded = (_combined([old, new], [0, 0], [factor, 1])[0] for factor in (1, 1e-6))
        forgets = _differ(faded, both) or not _differ(both, new.compute())
        # On a known state, a value such as a threshold may rightly stay where it was.
        assert forgets or not is_new, f"{must} let a row count for less as its weight falls"


def _size(dump: Any) -> int:
    if isinstance(dump, dict | list | tuple):
        return sum(map(_size, dump.values() if isinstance(dump, dict) else dump))
    return int(np.size(dump))


def _require_fixed_size(trial: Trial) -> None:
    aggregator, copies, name = trial.whole.copy(), 2, trial.names.get("y_pred")
    while aggregator.rows < _MANY_ROWS:
        size, more = _size(aggregator._dump()), trial.rows(np.arange(trial.size).repeat(copies))
        # Repeated scores may be stored once, which would hide growth, so they are jittered.
        if name in more and more[name].dtype.kind == "f" and (more[name] % 1).any():
            more[name] *= 1 - 1e-7 * trial.random.random(more[name].shape)
        aggregator.update(more)
        if _size(aggregator._dump()) <= size * 1.1:
            return
        copies *= 4
    raise AssertionError("a state that declares `fixed_size` must stop growing")

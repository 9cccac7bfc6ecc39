"""Metrics whose labels arrive apart from the predictions."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import KW_ONLY
from functools import partial
from typing import Any, NoReturn, Self

import numpy as np

from aggregators._util.arrays import Array
from aggregators._util.errors import InputError
from aggregators._util.options import require_count
from aggregators.compose.join.fitting import Held, check_held, find_fit
from aggregators.compose.join.sides import Fit, Side
from aggregators.compose.join.single_messages import SingleMessages
from aggregators.compose.join.table import LABELS, PREDICTIONS, JoinTable, Names
from aggregators.compose.wrapper import Wrapper
from aggregators.core.accumulator import Accumulator
from aggregators.core.plan import Scope
from aggregators.inputs.binding import ABSENT, STANDARD_ROLES, Source
from aggregators.inputs.column_types import ColumnType
from aggregators.inputs.durations import Duration, length, plain_duration
from aggregators.inputs.labels import Id
from aggregators.inputs.reader import Arrays
from aggregators.inputs.times import Time
from aggregators.states.base import Transaction
from aggregators.states.column_store import Columns
from aggregators.states.dump_reader import DumpReader, require


class LabelJoin(Wrapper):
    """`agg` over predictions and labels that arrive apart, in either order, matched by the id column `on`.

    A repeated message counts once, and a conflicting one raises, until its id expires: `expire_after` its
    prediction's `time`, or once `keep_last` newer ids have come. By default no id expires, and a call that
    would bring more than `max_ids` is refused. `time` is by default the column that `agg` reads, or "time".

    >>> join = ag.LabelJoin(ag.MAE(), on="id")
    >>> join.update_predictions([1.0, 2.0, 3.0], id=["a", "b", "c"])
    >>> join.update_labels([5.0, 1.0], id=["c", "a"])
    >>> join.compute(), join.status()["waiting_predictions"]
    (1.0, 1)
    """

    on: str
    _: KW_ONLY
    expire_after: Duration | None = None
    time: str | None = None
    keep_last: int | None = None
    max_ids: int = 10_000_000

    def __post_init__(self) -> None:
        self.expire_after = plain_duration("expire_after", self.expire_after)
        self._check_options()
        # The join's own columns are not in the template's plan, which would refuse to rename them.
        named, unplanned = (
            self.columns,
            {self.on, self._time} - set(self.agg._plan.binder.by_role),
        )
        if isinstance(named, Mapping):
            named, self.columns = dict(named), {role: named[role] for role in named if role not in unplanned}
        super().__post_init__()
        self._planned_columns = self.columns or {}
        self.columns = None if named is None else {**named, **self._planned_columns}
        ids: list[tuple[Source, ColumnType]] = [(self._source(self.on), Id())]
        times = [] if self.expire_after is None else [(self._source(self._time), Time())]
        blank = self._plan
        self._halves = Side(blank, "y_pred", [*ids, *times]), Side(blank, "y_true", ids)
        self._start()

    @property
    def _time(self) -> str:
        """The role of the predictions' times: by default, that of the template's, if it reads any."""
        plan = self.agg._plan
        roles = {plan.sources[field.source].role for field in plan.reader.fields if field.kind == Time()}
        return self.time or (roles.pop() if len(roles) == 1 else "time")

    def _source(self, role: str) -> Source:
        """A column that the join itself reads."""
        planned = (source.name for source in self._plan.sources if source.role == role)
        name = next(planned, (self.columns or {}).get(role, role))
        if isinstance(name, list | tuple):
            raise ValueError(f"{role} must be one column, not {name!r}; combine them into one")
        return Source(role, name, required=True, omits=self._omits())

    def _check_options(self) -> None:
        super()._check_options()
        for option, name in ("on", self.on), ("time", self._time):
            if not isinstance(name, str):
                raise TypeError(f"{option} must be a column's name, not {name!r}")
            if name in STANDARD_ROLES or self.on == self._time:
                raise ValueError(f"{option} must name a column of its own, not {name!r}")
        lifetime = self.expire_after
        self._lifetime = None if lifetime is None else round(length("expire_after", lifetime))
        require_count("max_ids", self.max_ids, high=2**29)
        if self.keep_last is not None:
            require_count("keep_last", self.keep_last, high=2**29)

    def _meaning(self) -> dict[str, Any]:
        seconds = None if self._lifetime is None else self._lifetime / 1e6
        return super()._meaning() | {"expire_after": seconds, "time": self._time}

    def _start(self) -> None:
        ids, times = (self._source(role).name for role in (self.on, self._time))
        names = Names([half.names for half in self._halves], ids, times)
        self._ledger = JoinTable(names, self._lifetime, self.keep_last, self.max_ids)
        self._guess: Fit | None = None  # the last batch's; of use while only one half has come
        self._singles: SingleMessages | None = None

    # The join's accumulator is the template's own: it counts the matched rows, and nothing else.

    def _declare(self, on: Scope) -> Any:
        if len(on.within) > 1 or isinstance(self.agg, LabelJoin):
            raise ValueError("LabelJoin must be outermost; put the other wrappers and collections inside it")
        return on.but(within=()).declare(self.agg)

    @property
    def joined(self) -> Any:
        """The live `agg` of the matched rows, for its own methods, such as `rollup`. It is not a copy."""
        view = self.agg._without_data()
        columns = {**self._planned_columns, **(self.agg.columns or {})} or None
        policy = "omit" if self._omits() else "raise"
        vars(view).update(columns=columns, nan_policy=policy, _accumulator=self._accumulator)
        return view

    @property
    def rows(self) -> int:
        """How many matched rows `agg` has counted."""
        return int(self.joined.rows)

    def status(self) -> dict[str, int]:
        """How many ids were matched, are waiting or expired unmatched, and how many messages were repeats."""
        with self._accumulator.lock:
            return self._ledger.status()

    def update(self, *arguments: Any, **columns: Any) -> NoReturn:
        """Not for a join, which takes the two halves of a row apart."""
        raise TypeError("a LabelJoin is fed by update_predictions() and update_labels(), not by update()")

    def update_predictions(self, y_pred: Any = ABSENT, sample_weight: Any = None, **columns: Any) -> None:
        """Take predictions with their ids, keys and times: arrays, one row of scalars, or a table."""
        self._receive(PREDICTIONS, y_pred, sample_weight, columns)

    def update_labels(self, y_true: Any = ABSENT, sample_weight: Any = None, **columns: Any) -> None:
        """Take labels with their ids: arrays, one row of scalars, or a table."""
        self._receive(LABELS, y_true, sample_weight, columns)

    def _receive(self, side: int, first: Any, sample_weight: Any, columns: dict[str, Any]) -> None:
        with self._accumulator.lock:
            if self._singles and self._singles.offer(side, first, sample_weight, columns):
                return
            half = self._halves[side]
            arrays, size = half.arrays(first, sample_weight, columns)
            skipped = half.omitter.omitting(partial(self._enter, side), arrays, size) if size else 0
            self._accumulator.skipped += skipped
            if size == 1 and not skipped and self._guess:
                plan = self._guess.plan
                self._singles = self._singles or SingleMessages(
                    self._halves, plan, self._ledger, self._accumulator
                )
                self._singles.learn(side, first, sample_weight, columns)

    def _enter(self, side: int, arrays: Arrays, size: int) -> None:
        half = self._halves[side]
        ids, *times = half.read_extras(arrays)
        fit = self._fit(side, arrays)
        with Transaction() as transaction:
            columns = half.plain(fit.plan, arrays)
            rows, lines = self._ledger.receive(side, ids, columns, times[0] if times else None, transaction)
            try:
                self._count(lines, self._accumulator)
            except InputError as error:
                error.row = None if error.row is None else int(rows[error.row])
                raise
        self._settle(fit, self._accumulator)
        self._guess = fit

    def _held(self) -> Held:
        """All that the ledger holds of each half, as one batch; none if that half has never come."""
        ledger = self._ledger
        return [
            [ledger.columns(side, ledger.lines(side))] if ledger.has_come[side] else []
            for side in (PREDICTIONS, LABELS)
        ]

    def _fit(self, side: int, arrays: Arrays) -> Fit:
        """Check a batch against the plan. Until both halves have shown their shapes, find one that suits."""
        half, accumulator = self._halves[side], self._accumulator
        if not accumulator.plan.is_blank:
            return half.check(Fit(accumulator.plan, accumulator.seen), arrays)
        if self._guess and self._ledger.has_come[side]:
            with suppress(InputError):
                return half.check(self._guess, arrays)
        self._singles = None  # it knows what suited the last guess
        return find_fit(accumulator.blank, self._halves, self._held(), (side, arrays))

    def _settle(self, fit: Fit, accumulator: Accumulator) -> None:
        """Once both sides have come, the accumulator takes the plan and the labels that only wait."""
        if accumulator.plan.is_blank and all(self._ledger.has_come):
            accumulator.adopt(fit.plan)
        if not accumulator.plan.is_blank:
            accumulator.seen = fit.seen

    def _count(self, lines: Array, accumulator: Accumulator) -> None:
        """Put the two halves of these lines together, and count them."""
        if not len(lines):
            return
        accumulator.drain()  # single rows that were matched earlier
        arrays: Columns = [None] * len(accumulator.blank.sources)
        for side, half in enumerate(self._halves):
            for number, values in zip(half.numbers, self._ledger.columns(side, lines), strict=True):
                source = accumulator.blank.sources[number]
                weighs = side == LABELS and source.role == "sample_weight"
                arrays[number] = _weights(arrays[number], values, source.name) if weighs else values
        accumulator.accept(arrays, len(lines))

    def merge(self, other: Self) -> Self:
        """Add another join's rows, and match what waits on either side. Ids that both counted are refused."""
        self._require_mergeable(other)
        ours, theirs = ([source.role for source in join._plan.sources] for join in (self, other))
        if ours != theirs or not self._plan.tree.same_positions(other._plan.tree):
            raise ValueError("cannot merge: the members read other columns on one side than on the other")
        other = other.copy()  # ours to change, and no second lock to hold
        with self._accumulator.lock:
            try:
                self._absorb(other)
            except InputError as error:
                raise ValueError(f"cannot merge: {InputError(error.problem, None, error.column)}") from None
        return self

    def _absorb(self, other: Self) -> None:
        """New matches are counted into `other`, so that one last step changes our accumulator, or refuses."""
        settled = [join._accumulator for join in (other, self) if not join._accumulator.plan.is_blank]
        unchecked = [join._held() for join in (self, other) if join._accumulator.plan.is_blank]
        held = [[batch for each in unchecked for batch in each[side]] for side in (PREDICTIONS, LABELS)]
        fit = self._fit_held(settled[0] if settled else self._accumulator, held)
        with Transaction() as transaction:
            lines = self._ledger.merge(other._ledger, transaction)
            if fit:
                self._settle(fit, other._accumulator)
            self._count(lines, other._accumulator)
            self._accumulator.merge(other._accumulator)
        self._guess = self._singles = None

    def _fit_held(self, accumulator: Accumulator, held: Held) -> Fit | None:
        if not accumulator.plan.is_blank:
            return check_held(Fit(accumulator.plan, accumulator.seen), self._halves, held)
        return find_fit(accumulator.blank, self._halves, held) if any(held) else None

    def fresh(self) -> Self:
        twin = super().fresh()
        twin._start()
        return twin

    def _without_data(self) -> Self:
        twin = super()._without_data()
        for name in "_ledger", "_guess", "_singles":
            vars(twin).pop(name, None)
        return twin

    def copy(self) -> Self:
        with self._accumulator.lock:
            twin = super().copy()
            twin._ledger.restore(DumpReader(self._ledger.dump()))
        return twin

    def reset(self) -> None:
        with self._accumulator.lock:
            super().reset()
            self._start()

    def needed_columns(self, available: Iterable[Any]) -> list[Any]:
        """Those of a table's column names that either update method would read."""
        names = {name for half in self._halves for source in half.sources for name in source.names}
        return [name for name in available if name in names]

    def _dump(self) -> dict[str, Any]:
        with self._accumulator.lock:
            return {"matched": super()._dump(), "ledger": self._ledger.dump()}

    def _restore(self, tree: Any) -> None:
        saved, accumulator = DumpReader(tree), self._accumulator
        accumulator.restore(saved.part("matched"))
        try:
            self._ledger.restore(saved.part("ledger"))
            held = self._held()
            for half, batches in zip(self._halves, held, strict=True):
                require(not any(map(half.lacks_column, batches)), "a waiting column is missing")
            self._fit_held(accumulator, held)
        except InputError as error:
            require(False, str(error))


def _weights(first: Array | None, second: Array | None, name: Any) -> Array | None:
    """The weight that either half gave, or else 1."""
    given = [each for each in (first, second) if each is not None]
    if not given:
        return None
    weights = np.fmax(given[0], given[-1])
    if (differs := weights > np.fmin(given[0], given[-1])).any():
        problem = "the prediction and the label have different weights; give the weight with one of them"
        raise InputError(problem, int(differs.argmax()), name)
    return np.asarray(np.nan_to_num(weights, nan=1))

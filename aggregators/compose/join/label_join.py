"""Metrics whose labels arrive apart from the predictions: the options and methods of `LabelJoin`."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import KW_ONLY
from typing import Any, Literal, NoReturn, Self

from aggregators._util.errors import InputError
from aggregators._util.options import Configurable, difference, require_count
from aggregators.compose import history
from aggregators.compose.join.incomplete import JoinResult, closing_windows, row_counter
from aggregators.compose.join.matcher import Matcher
from aggregators.compose.join.sides import LABELS, PREDICTIONS, Side
from aggregators.compose.join.table import Rules
from aggregators.compose.wrapper import template
from aggregators.core.aggregator import Aggregator, Value
from aggregators.core.plan import Plan, Scope
from aggregators.core.questions import table_interval
from aggregators.core.results import Result
from aggregators.core.tables import Table
from aggregators.inputs.binding import ABSENT, STANDARD_ROLES, Source
from aggregators.inputs.durations import Duration, length, plain_duration
from aggregators.inputs.times import Time
from aggregators.states.dump_reader import DumpReader

_OUTERMOST = "LabelJoin must be outermost; put the other wrappers and collections inside it"


def _time_roles(plan: Plan) -> set[str]:
    return {plan.sources[field.source].role for field in plan.reader.fields if field.column_type == Time()}


class LabelJoin(Aggregator[Value]):
    """`agg` over predictions and labels that arrive apart, in either order, and are matched by id.

    Args:
        agg: The metric, report or wrapper that counts the matched rows.
        on: The column of ids, or a list of columns that together make an id.
        expire_after: An id is forgotten once the predictions' time is this far past its own.
        time: The predictions' column of times. By default it is the one that `agg` reads, or "time".
        keep_last: An id is forgotten once this many newer ids have come.
        max_ids: A call that would make the join hold more ids is refused.
        default_label: The label of a prediction that gets none. Each then counts only when it expires.
        on_conflict: What to do with a message that differs from an earlier one for its id.

    >>> join = ag.LabelJoin(ag.MAE(), on="id")
    >>> join.update_predictions([1.0, 2.0, 3.0], id=["a", "b", "c"])
    >>> join.update_labels([5.0, 1.0], id=["c", "a"])
    >>> join.compute(), join.status()["waiting_predictions"]
    (1.0, 1)
    """

    agg: Aggregator[Value]
    on: str | Sequence[str]
    _: KW_ONLY
    expire_after: Duration | None = None
    time: str | None = None
    keep_last: int | None = None
    max_ids: int = 10_000_000
    default_label: Any = None
    on_conflict: Literal["raise", "first", "last"] = "raise"

    def __post_init__(self) -> None:
        self.expire_after = plain_duration("expire_after", self.expire_after)
        Configurable.__post_init__(self)  # a join has no plan of its own, but uses that of `joined`
        joined = self._inner()
        ids = [self._source(joined, role, holds_keys=True) for role in self._id_roles]
        time = None if self.expire_after is None else self._source(joined, self._time_role)
        self._sides = Side(joined._plan, "y_pred", ids, time), Side(joined._plan, "y_true", ids)
        shares_time = time is not None and _time_roles(joined._plan) == {time.role}
        self._rules = Rules(
            lifetime=self._lifetime,
            keep_last=self.keep_last,
            max_ids=self.max_ids,
            on_conflict=self.on_conflict,
            default_label=self.default_label,
            held_windows=closing_windows(joined._plan) if shares_time else None,
        )
        self._counter = row_counter(joined._plan)
        try:
            self._own(joined)
        except InputError as error:
            raise ValueError(f"default_label does not suit {self.agg!r}: {error.problem}") from None

    def _own(self, joined: Aggregator) -> Self:
        """Start with these counted rows, and no messages. The reads that we inherit cover those rows."""
        self._accumulator = joined._accumulator
        self._matcher = Matcher(joined, self._accumulator, self._sides, self._rules, self._counter)
        return self

    def _check_options(self) -> None:
        self.agg = template(self.agg)
        if isinstance(self.agg, LabelJoin):
            raise ValueError(_OUTERMOST)
        if self.agg._plan.elements is not None:
            raise ValueError(
                "LabelJoin keeps one row for each id, so it cannot hold Elementwise, which makes many; "
                'flatten the tensors, and give each element an id, as in on=["sample", "position"]'
            )
        if not isinstance(self.columns, Mapping | None):
            raise TypeError(f'columns must be a mapping, such as {{"y_true": "label"}}, not {self.columns!r}')
        self._id_roles = self.on if isinstance(self.on, tuple) and self.on else (self.on,)
        roles = _time_roles(self.agg._plan)
        self._time_role = self.time or (roles.pop() if len(roles) == 1 else "time")
        own = [*self._id_roles, self._time_role]
        for option, name in *(("on", role) for role in self._id_roles), ("time", self._time_role):
            if not isinstance(name, str):
                raise TypeError(f"{option} must be a column's name, not {name!r}")
            if name in STANDARD_ROLES or own.count(name) > 1:
                raise ValueError(f"{option} must name a column of its own, not {name!r}")
        self._lifetime = (
            None if self.expire_after is None else round(length("expire_after", self.expire_after))
        )
        require_count("max_ids", self.max_ids, high=2**29)
        if self.keep_last is not None:
            require_count("keep_last", self.keep_last, high=2**29)
        if self.default_label is not None and (self.expire_after is None or self.keep_last is not None):
            raise ValueError(
                "default_label needs expire_after, the time to wait for a label, and no keep_last"
            )
        if self.on_conflict == "last" and self.default_label is None:
            raise ValueError(
                'on_conflict="last" needs default_label: without it, the first label is counted at once'
            )

    def _inner(self) -> Aggregator:
        """An empty `agg` that reads its columns by our `columns` and `nan_policy`."""
        only_ours = {*self._id_roles, self._time_role} - set(self.agg._plan.binder.by_role)
        columns = {role: name for role, name in (self.columns or {}).items() if role not in only_ours}
        if not columns and self.nan_policy == "raise":
            return self.agg.fresh()
        policy = "omit" if self._omits() else "raise"
        return self.agg._but(columns={**columns, **(self.agg.columns or {})} or None, nan_policy=policy)

    def _source(self, joined: Aggregator, role: str, holds_keys: bool = False) -> Source:
        """A column that the join itself reads."""
        planned = (source.name for source in joined._plan.sources if source.role == role)
        name = next(planned, (self.columns or {}).get(role, role))
        if isinstance(name, tuple):
            raise ValueError(
                f"{role} must be one column, not {name!r}; for an id of several, list them in on="
            )
        return Source(role, name, required=True, omits=self._omits(), holds_keys=holds_keys)

    def _omits(self) -> bool:
        return super()._omits() or self.agg._omits()

    def _meaning(self) -> dict[str, Any]:
        seconds = None if self._lifetime is None else self._lifetime / 1e6
        meaning = {"on": self._id_roles, "expire_after": seconds, "time": self._time_role}
        return {name: value for name, value in super()._meaning().items() if name != "max_ids"} | meaning

    def _declare(self, on: Scope) -> NoReturn:
        raise ValueError(_OUTERMOST)

    @property
    def joined(self) -> Any:
        """The live `agg` of the counted rows, for its own methods, such as `pop_closed`. It is not a copy."""
        with self._accumulator.lock:
            self._matcher.finish_deferred()
        return self._matcher.joined

    def update(self, *arguments: Any, **columns: Any) -> NoReturn:
        """Not for a join, which takes predictions and labels apart."""
        raise TypeError("a LabelJoin is fed by update_predictions() and update_labels(), not by update()")

    def update_predictions(self, y_pred: Any = ABSENT, sample_weight: Any = None, **columns: Any) -> None:
        """Take predictions with their ids, keys and times: arrays, one row of scalars, or a table."""
        self._matcher.receive(PREDICTIONS, y_pred, sample_weight, columns)

    def update_labels(self, y_true: Any = ABSENT, sample_weight: Any = None, **columns: Any) -> None:
        """Take labels with their ids: arrays, one row of scalars, or a table."""
        self._matcher.receive(LABELS, y_true, sample_weight, columns)

    def evaluate(self, *arguments: Any, **columns: Any) -> Value:
        """The value of `agg` on these whole rows alone, which need no ids. The join is unchanged."""
        ids = set(self._id_roles) - set(self._plan.binder.by_role)
        value: Value = self.joined.evaluate(*arguments, **{k: v for k, v in columns.items() if k not in ids})
        return value

    def advance(self, time: Any) -> None:
        """Say that the predictions have reached this time: ids expire, windows close and weights fade."""
        roles = _time_roles(self._plan)
        if self.expire_after is None and not roles:
            raise TypeError("advance() is for a join with expire_after, or around Windowed or Decayed")
        self._matcher.advance(time, joined_too=self.expire_after is None or self._time_role in roles)

    def merge(self, other: Self) -> Self:
        """Add another join's rows, and match what waits on either side. Ids that both counted are refused."""
        self._require_mergeable(other)
        try:
            self._matcher.absorb(other.copy()._matcher)
        except InputError as error:
            raise ValueError(f"cannot merge: {InputError(error.problem, None, error.column)}") from None
        return self

    def _require_mergeable(self, other: Self) -> None:
        super()._require_mergeable(other)
        if problem := difference(self, other):
            raise ValueError(f"cannot merge: {problem}")
        ours, theirs = ([source.role for source in join._plan.sources] for join in (self, other))
        if ours != theirs or not self._plan.tree.same_positions(other._plan.tree):
            raise ValueError("cannot merge: the members read other columns on one side than on the other")

    @property
    def rows(self) -> int:
        """How many rows `agg` has counted."""
        return int(self.joined.rows)

    def status(self) -> dict[str, int]:
        """How many ids were matched, are waiting or have expired, and how many messages were not used.

        `defaulted`, `conflicts`, `skipped` and `late` are there only where the options make them possible.
        """
        with self._accumulator.lock:
            status = self.joined.status()
            status = self._matcher.table.status() | status
        unused = {"defaulted": self.default_label is None, "conflicts": self.on_conflict == "raise"}
        unused |= {"skipped": not self._omits(), "late": not closing_windows(self._plan)}
        return {name: count for name, count in status.items() if count or not unused.get(name)}

    def table(self, level: float | None = None, sequential: bool = False) -> Table:
        """A line for each group and window, with how many of its predictions wait or have expired."""
        with self._reading() as result:
            return result.table(table_interval(level, sequential), self.joined.status())

    @contextmanager
    def _reading(self) -> Iterator[JoinResult]:
        with self._accumulator.lock, self.joined._reading() as result:
            yield self._with_missing(result)

    def _with_missing(self, result: Result) -> JoinResult:
        """A result of counted rows, whose lines also say how many predictions wait or have expired."""
        return JoinResult(result.node, result.states, result.slots, uncounted=self._matcher.uncounted)

    @property
    def lower_is_better(self) -> bool | None:
        return self.agg.lower_is_better

    @property
    def ideal_value(self) -> float | None:
        return self.agg.ideal_value

    # Questions about the past concern only counted rows, so these two do not return a join.

    def select(self, start: Any = None, end: Any = None, **keys: Any) -> Any:
        return super().select(start, end, **keys)

    def resample(self, size: Any, tz: str | None = None) -> Any:
        return super().resample(size, tz)

    def needed_columns(self, available: Iterable[Any]) -> list[Any]:
        """Those of a table's column names that either update method would read."""
        names = {name for side in self._sides for source in side.sources for name in source.names}
        return [name for name in available if name in names]

    def fresh(self) -> Self:
        return self._without_data()._own(self._matcher.joined.fresh())

    def copy(self) -> Self:
        with self._accumulator.lock:
            copy = self._without_data()._own(self._matcher.joined.copy())
            self._matcher.copy_messages_to(copy._matcher)
        return copy

    def reset(self) -> None:
        self._matcher.reset()

    def _dump(self) -> dict[str, Any]:
        return self._matcher.dump()

    def _restore(self, tree: Any) -> None:
        self._matcher.restore(DumpReader(tree))


@history.ask.register(LabelJoin)
def _ask(join: LabelJoin, question: Callable[[Aggregator], Aggregator]) -> Aggregator:
    return join._matcher.ask(question)

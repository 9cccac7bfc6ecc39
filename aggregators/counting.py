"""How every aggregator takes in rows."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import KW_ONLY
from typing import Any, Self

from aggregators.inputs.batch import ABSENT, STANDARD_ROLES
from aggregators.options import Configurable, require_choice
from aggregators.plan import Plan, Scope
from aggregators.states.saved import Saved
from aggregators.tally import LANE_VALUES, Tally


class Counting(Configurable):
    """The half of `Aggregator` that takes rows in: updates, merges, copies and pickles."""

    _: KW_ONLY
    columns: Mapping[str, Any] | None = None
    nan_policy: str = "raise"

    def __post_init__(self) -> None:
        super().__post_init__()
        require_choice("nan_policy", self.nan_policy, ("raise", "omit"))
        if not isinstance(self.columns, dict | None):
            raise TypeError(f'columns must be a mapping, such as {{"y_true": "label"}}, not {self.columns!r}')
        if () in (self.columns or {}).values():
            raise ValueError(f"columns has an empty list of names: {self.columns!r}")
        # A plan outlives us in our copies, so it gets a twin that holds no data.
        self._tally: Tally = Tally(Plan(self._twin()))
        roles = dict.fromkeys([*STANDARD_ROLES, *self._tally.blank.binder.by_role])
        if unread := [role for role in self.columns or () if role not in roles]:
            remedy = f"it reads {', '.join(roles)}; name a wrapper's key or time on the wrapper"
            raise ValueError(
                f"columns has {unread[0]!r}, which {type(self).__name__} does not read: {remedy}"
            )

    def _declare(self, on: Scope) -> Any:
        """Declare columns and states, and return the wiring that `_evaluate` needs to find them."""
        raise NotImplementedError

    def _omits(self) -> bool:
        return self.nan_policy == "omit"

    def update(
        self, y_true: Any = ABSENT, y_pred: Any = ABSENT, sample_weight: Any = None, **columns: Any
    ) -> None:
        """Count arrays, one row of scalars, or a table. Bad input raises, and then nothing is counted."""
        true, pred, waiting = self._tally.pair
        # `Gate.passes`, inlined for the commonest call: one method call would cost as much as all of this.
        if (
            type(y_pred) in pred.types
            and type(y_true) in true.types
            and sample_weight is None
            and not columns
            and (true.low <= y_true and y_true <= true.high if true.known is None else y_true in true.known)
            and (pred.low <= y_pred and y_pred <= pred.high if pred.known is None else y_pred in pred.known)
        ):
            waiting += y_true, y_pred
            if len(waiting) > LANE_VALUES:
                self._tally.drain()
        else:
            self._tally.update(y_true, y_pred, sample_weight, columns)

    def merge(self, other: Self) -> Self:
        """Add the rows of another aggregator with the same options, which keeps its value. Returns self."""
        self._require_mergeable(other)
        self._tally.merge((other.copy() if other is self else other)._tally)
        return self

    def _require_mergeable(self, other: Self) -> None:
        if type(other) is not type(self):
            raise TypeError(f"cannot merge {type(other).__name__} into {type(self).__name__}")
        if problem := self._tally.blank.conflict(other._tally.blank):
            raise ValueError(f"cannot merge: {problem}")

    def __add__(self, other: Self) -> Self:
        return self.copy().merge(other)

    def __iadd__(self, other: Self) -> Self:
        return self.merge(other)

    def __radd__(self, other: Any) -> Self:
        return self.copy() if isinstance(other, int) and other == 0 else NotImplemented  # for sum()

    @property
    def rows(self) -> int:
        """How many rows were counted, including those of weight 0."""
        return self._tally.rows

    @property
    def skipped(self) -> int:
        """How many rows were omitted for a missing value."""
        return self._tally.skipped

    def needed_columns(self, available: Iterable[Any]) -> list[Any]:
        """Those of a table's column names that `update` would read."""
        names = {name for source in self._tally.blank.sources for name in source.names}
        return [name for name in available if name in names]

    def _twin(self) -> Self:
        twin = object.__new__(type(self))
        vars(twin).update({name: value for name, value in vars(self).items() if name != "_tally"})
        return twin

    def fresh(self) -> Self:
        """A new aggregator with the same options and no rows."""
        twin = self._twin()
        twin._tally = Tally(self._tally.blank)
        return twin

    def copy(self) -> Self:
        """An independent aggregator with the same options and rows."""
        twin = self.fresh()
        twin._tally.merge(self._tally)
        return twin

    def reset(self) -> None:
        """Forget all rows."""
        self._tally.clear()

    def _dump(self) -> dict[str, Any]:
        return self._tally.dump()

    def _restore(self, tree: Any) -> None:
        self._tally.restore(Saved(tree))

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle, (type(self), self.options(), self._dump())

    def __repr__(self) -> str:
        rows = self.rows if hasattr(self, "_tally") else 0
        return f"<{self._call()}: {rows:,} row{'s' * (rows > 1)}>" if rows else self._call()


def _unpickle(cls: type[Counting], options: dict[str, Any], tree: dict[str, Any]) -> Counting:
    aggregator = cls(**options)
    aggregator._restore(tree)
    return aggregator

"""What a column of labels may hold."""

from __future__ import annotations

import numbers
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import repeat
from typing import Any

import numpy as np

from aggregators._util.arrays import Array, extremes
from aggregators._util.errors import InputError
from aggregators.inputs.arrays import EXACT_INTEGERS, is_missing, too_large_for
from aggregators.inputs.column_types import (
    INDICATOR,
    SCORES_HINT,
    ColumnType,
    Remembering,
    Seen,
    refuse_cell,
    refuse_first,
)

_NOT_A_LABEL = f"is not a label (a whole number, string or boolean); {SCORES_HINT}"
_MIXED = "the labels mix text and numbers; convert them to one type"
PADDING = -100  # the label with which torch marks what is not to be counted
_IS_PADDING = "usually marks padding; if it is a class, list it in classes=, or give it another label"
_INT64 = np.iinfo(np.int64)


def discrete(
    values: Array, problem: str, keep_missing: bool = False, convert: Callable[[Any], Any] | None = None
) -> Array:
    """Booleans, int64 or text; or objects that are each a bool, int, str or (if kept) None.

    `convert` may accept an object of another type, by returning something other than None for it.
    """
    code = values.dtype.kind
    if code in "bU":
        return values
    if code == "i" or (code == "u" and extremes(values)[1] <= _INT64.max):
        return values.astype(np.int64, copy=False)
    if code == "f":
        limit, (least, greatest) = _exact_integers(values.dtype), extremes(values)
        if least > -limit and greatest < limit:
            whole = values.astype(np.int64)
            if (whole != values).any():
                refuse_first(whole != values, values, problem)
            return whole
        if (rounded := np.isfinite(values) & (np.abs(values) >= limit)).any():
            refuse_first(rounded, values, too_large_for(values.dtype.name))
    if code in "mM":
        refuse_cell(values, 0, problem)
    return _discrete_objects(values.astype(object, copy=False), problem, keep_missing, convert)


def _exact_integers(dtype: Any) -> int:
    """From here on, a float of this type may be another integer, rounded."""
    return min(2 << int(np.finfo(dtype).nmant), EXACT_INTEGERS)


def _types_in(objects: Array) -> set[type]:
    items = objects.tolist()
    if type(items[0]) is str:
        with suppress(TypeError):
            "".join(items)  # the quickest proof that all are text
            return {str}
    return set(map(type, items))


def _discrete_objects(
    values: Array, problem: str, keep_missing: bool, convert: Callable[[Any], Any] | None
) -> Array:
    types = _types_in(values)
    if not types <= {str, int, bool, type(None) if keep_missing else str}:
        items = values.tolist()
        # By identity, since rows often share their objects, and equal values of two types may differ here.
        plain = {id(item): item for item in items}
        for identity, item in plain.items():
            try:
                plain[identity] = _plain(item, problem, keep_missing, convert)
            except InputError as error:
                refuse_cell(values, list(map(id, items)).index(identity), error.problem)
        values = np.fromiter(map(plain.__getitem__, map(id, items)), object, len(items))
        types = set(map(type, plain.values()))
    if types == {bool}:
        return values.astype(bool)
    if types <= {int, bool} and _INT64.min <= values.min() and values.max() <= _INT64.max:
        return values.astype(np.int64)
    return values


def _plain(value: Any, problem: str, keep_missing: bool, convert: Callable[[Any], Any] | None) -> Any:
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, bool | np.bool_):
        return bool(value)
    if is_missing(value):
        if keep_missing:
            return None
    elif convert and (converted := convert(value)) is not None:
        return converted
    elif isinstance(value, numbers.Number) and not isinstance(value, complex | np.timedelta64):
        number: Any = value
        if isinstance(value, float | np.floating):
            dtype = np.asarray(value).dtype
            if _exact_integers(dtype) <= abs(float(value)) < np.inf:
                raise InputError(too_large_for(dtype.name))
        if abs(number) != np.inf and number == int(number):
            return int(number)
    raise InputError(problem)


@dataclass(frozen=True)
class Label(Remembering):
    """Any labels, so long as they are all text or all numbers: 1 and "1" would silently never match."""

    def read_after(self, values: Array, seen: Seen) -> tuple[Array, Seen]:
        values = discrete(values, _NOT_A_LABEL)
        if values.dtype.kind == "i" and values.item(values.argmin()) <= PADDING and PADDING in values:
            refuse_first(values == PADDING, values, _IS_PADDING)
        if values.dtype.kind == "O":
            found = {"text" if each is str else "numbers" for each in _types_in(values)}
        else:
            found = {"text" if values.dtype.kind == "U" else "numbers"}
        if problem := self.conflict(seen | found):
            text = np.array([isinstance(value, str) for value in values.tolist()])
            usually_text = "text" in seen if seen else text.mean() > 0.5 or (text.mean() == 0.5 and text[0])
            odd = text != usually_text
            refuse_first(odd if odd.any() else ~odd, values, f"does not fit: {problem}")
        return values, seen | found

    def conflict(self, seen: Seen) -> str | None:
        return _MIXED if len(seen) > 1 else None


@dataclass(frozen=True)
class Binary(Remembering):
    """Two labels, read as whether each row is positive."""

    pos_label: Any
    signed: bool = True  # whether {-1, 1} is understood without pos_label

    def read_after(self, values: Array, seen: Seen) -> tuple[Array, Seen]:
        values = discrete(values, _NOT_A_LABEL)
        if values.dtype.kind not in "bi" or not _all_seen(values, seen):
            seen = self._admit(values, seen)
        return values == (1 if self.pos_label is None else self.pos_label), seen

    def _admit(self, values: Array, seen: Seen) -> Seen:
        new, together = np.ones(len(values), bool), seen
        for label in seen:
            new &= values != label
        while new.any():
            label = _plain(values.item(new.argmax()), _NOT_A_LABEL, False, None)
            together |= {label}
            if label == PADDING and self.pos_label != PADDING:
                refuse_first(new, values, _IS_PADDING)
            if self.conflict(together):
                self._refuse_odd_label(values, seen)
            new &= values != label
        return together

    def _refuse_odd_label(self, values: Array, seen: Seen) -> None:
        """Admit the commonest labels first, so that the blame falls on a rare one."""
        for label, _ in Counter(values.tolist()).most_common():
            seen |= {label}
            if problem := self.conflict(seen):
                refuse_first(values == label, values, f"does not fit: {problem}")

    def conflict(self, seen: Seen) -> str | None:
        labels = sorted(seen, key=repr)
        if len(seen) > 2:
            remedy = "for more, use a multiclass metric or average="
            return f"a binary metric takes two labels, not {labels}; {remedy}"
        if len({isinstance(label, str) for label in seen}) > 1:
            return _MIXED
        if self.pos_label is None:
            if not (seen <= {0, 1} or (self.signed and seen <= {-1, 1})):
                return f"with labels {labels}, say which is positive with pos_label="
        elif len(seen) == 2 and self.pos_label not in seen:
            return f"neither of the labels {labels} is pos_label={self.pos_label!r}; pass one of them"
        return None


def _all_seen(values: Array, seen: Seen) -> bool:
    least, greatest = extremes(values)
    return greatest - least <= 1 and least in seen and greatest in seen


@dataclass(frozen=True)
class Class(ColumnType):
    """Labels from a known list, read as their positions in it."""

    classes: tuple[Any, ...]

    @cached_property
    def _positions(self) -> dict[Any, int]:
        return {label: position for position, label in enumerate(self.classes)}

    @cached_property
    def _counts_from_zero(self) -> bool:
        return self.classes == tuple(range(len(self.classes)))

    def read(self, values: Array) -> Array:
        values = discrete(values, _NOT_A_LABEL)
        if self._counts_from_zero and values.dtype.kind in "bi":
            positions = values.astype(np.intp, copy=False)
        else:
            positions = np.fromiter(
                map(self._positions.get, values.tolist(), repeat(-1)), np.intp, len(values)
            )
        least, greatest = extremes(positions)
        if least < 0 or greatest >= len(self.classes):
            shown = ", ".join(map(repr, self.classes[:12])) + ", ..." * (len(self.classes) > 12)
            problem = f"is not among the classes [{shown}]; list them all, in order, with classes="
            refuse_first((positions < 0) | (positions >= len(self.classes)), values, problem)
        return positions


@dataclass(frozen=True)
class OneHot(ColumnType):
    """A matrix with a single 1 in each row, read as its position."""

    def read(self, values: Array) -> Array:
        marks = INDICATOR.read(values)
        bad = np.count_nonzero(marks, axis=1) != 1
        if bad.any():
            problem = "a one-hot row needs exactly one 1; for several labels a row use a multilabel metric"
            raise InputError(problem, int(bad.argmax()))
        positions: Array = marks.argmax(axis=1)
        return positions

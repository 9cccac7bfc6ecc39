"""Numbers 0, 1, 2, ... for labels, keys and ids."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from datetime import date, datetime, timedelta
from typing import Any

import numpy as np

from aggregators._util.arrays import Array
from aggregators._util.grouping import is_repeated, starts
from aggregators.inputs.keys import bin_edges, in_utc
from aggregators.states.base import Transaction
from aggregators.states.dump_reader import DumpReader, require
from aggregators.states.keys.integer_table import GOLDEN, IntegerTable
from aggregators.states.keys.object_table import ObjectTable

_LOW_HALF = (1 << 32) - 1
_JSON_TYPES = {str, int, bool, type(None)}


def _repeated_text(text: Array) -> tuple[Array, Array] | None:
    """The distinct strings and each row's position among them, found without a Python string per row."""
    letters = np.ascontiguousarray(text).view(np.uint32).reshape(len(text), -1)
    if letters.shape[1] > 32:
        return None
    hashes = np.einsum("ij,j->i", letters, np.cumprod(np.full(letters.shape[1], GOLDEN)))
    positions = Codebook().encode(hashes.view(np.int64))
    rows = np.empty(positions.max() + 1, np.intp)
    rows[positions] = np.arange(len(text))
    same = np.array_equal(letters[rows].take(positions, axis=0), letters)  # hashes can collide
    return (text[rows].astype(object), positions) if same else None


class Codebook:
    """Gives each new value the next code. Integers stay in NumPy; the first other value brings in a dict."""

    def __init__(self) -> None:
        self._integers = IntegerTable()
        self._objects: ObjectTable | None = None
        self._boolean = False

    def __len__(self) -> int:
        return self._integers.size if self._objects is None else len(self._objects)

    def values(self) -> Array:
        """The value of each code."""
        if self._objects is not None:
            values = np.fromiter(self._objects, object, len(self._objects))
            for code, key in self._objects.shown.items():
                values[code] = key
            return values
        return self._integers.keys.astype(bool if self._boolean else np.int64)

    def encode(self, values: Array) -> Array:
        if not len(values):
            return np.zeros(0, np.intp)
        if is_repeated(values):
            return self.encode(values[:1]).repeat(len(values))
        if self._objects is None and values.dtype.kind in "bi":
            self._boolean = values.dtype.kind == "b" and (self._boolean or not len(self))
            return self._encode_integers(values.astype(np.int64, copy=False))
        if self._objects is None:
            self._objects = ObjectTable(self.values().tolist())
            self._integers = IntegerTable()
        if (
            values.dtype.kind == "U"
            and len(values) > max(2048, 8 * len(self))
            and (repeats := _repeated_text(values))
        ):
            return np.asarray(self.encode(repeats[0]).take(repeats[1]))
        return np.fromiter(map(self._objects.__getitem__, values.tolist()), np.intp, len(values))

    def _encode_integers(self, keys: Array) -> Array:
        if len(keys) > 256 and np.count_nonzero(keys[1:256] != keys[:255]) < 64:  # such as a query's rows
            firsts = starts(keys)
            return self._integers.encode(keys[firsts]).repeat(np.diff(firsts, append=len(keys)))
        if len(keys) > 4096 and not len(self):  # a few rows usually show most keys, and spare a long sort
            self._integers.encode(keys[:1024])
        return self._integers.encode(keys)

    def start_with(self, values: Array) -> None:
        """Give these values codes as they are spelled: a saved state may hold both 7 and "7"."""
        if values.dtype.kind == "O":
            self._objects = ObjectTable(dict.fromkeys(values.tolist()))

    def truncate(self, size: int) -> None:
        """Forget all but the first codes."""
        if size < len(self) and self._objects is not None:
            self._objects = ObjectTable(self.values()[:size].tolist())
        elif size < len(self):
            self._integers.rebuild(size)


def _rank(key: Any) -> tuple[Any, ...]:
    if isinstance(key, str):
        return (3, edges, key) if key.startswith(("(", "[")) and (edges := bin_edges(key)) else (4, key)
    if isinstance(key, date):
        return 1, in_utc(key)
    return (5,) if key is None else (2 if isinstance(key, timedelta) else 0, key)


def sort_order(values: Array) -> Array:
    """The order of distinct labels or keys: numbers, dates, durations, bins, text, and last None."""
    if values.dtype.kind != "O":
        return values.argsort()
    ranks = list(map(_rank, values.tolist()))
    return np.array(sorted(range(len(ranks)), key=ranks.__getitem__), np.intp)


def dump_values(values: Array) -> Any:
    """Labels or keys for a dump. A date or duration becomes a pair: its type's name, and its value."""
    if values.dtype.kind != "O":
        return values
    keys = values.tolist()
    return keys if set(map(type, keys)) <= _JSON_TYPES else list(map(_dumped, keys))


def _dumped(key: Any) -> Any:
    if isinstance(key, timedelta):
        return ["timedelta", key // timedelta(microseconds=1)]
    return [type(key).__name__, key.isoformat()] if isinstance(key, date) else key


def _restored(key: Any) -> Any:
    with suppress(ValueError, OverflowError):
        match key:
            case None | str() | int():
                return key
            case ["date", str(text)]:
                return date.fromisoformat(text)
            case ["datetime", str(text)]:
                return datetime.fromisoformat(text)
            case ["timedelta", int(microseconds)]:
                return timedelta(microseconds=microseconds)
    return require(False, "something is not a label or key")


def restore_values(saved: DumpReader, name: str) -> Array:
    keys = saved.entries.get(name)
    if not isinstance(keys, list):
        return saved.array(name, "bi")
    is_plain = set(map(type, keys)) <= _JSON_TYPES
    return np.fromiter(keys if is_plain else map(_restored, keys), object, len(keys))


class KeyIndex:
    """Numbers each combination of an outer slot and the values of some key columns."""

    def __init__(self, columns: int) -> None:
        self._books = [Codebook() for _ in range(columns)]
        self._pairs = [Codebook() for _ in range(columns)]  # each joins one more column; the last, the slot

    def __len__(self) -> int:
        return len(self._pairs[-1]) or self.distinct_keys

    @property
    def distinct_keys(self) -> int:
        """How many combinations of key values there are, whatever their slots."""
        return len(self._pairs[-2] if len(self._books) > 1 else self._books[0])

    def encode(self, slots: Array | None, columns: Sequence[Array], transaction: Transaction | None) -> Array:
        if transaction:
            for book in (*self._books, *self._pairs):
                transaction.if_refused(book.truncate, len(book))
        return self._encode(slots, columns, self.distinct_keys)

    def _encode(self, slots: Array | None, columns: Sequence[Array], known: int) -> Array:
        codes = self._books[0].encode(columns[0])
        for book, pairs, column in zip(self._books[1:], self._pairs, columns[1:], strict=False):
            codes = pairs.encode(book.encode(column) << 32 | codes)
        cells = self._pairs[-1]
        if not len(cells):  # while every slot is 0, the keys' own numbers serve
            if slots is None or not slots.any():
                return codes
            cells.encode(np.arange(known))
        return cells.encode(codes if slots is None else slots << 32 | codes)

    def _codes(self) -> tuple[Array, list[Array]]:
        packed = self._pairs[-1].values() if len(self._pairs[-1]) else np.arange(len(self))
        slots, codes, columns = packed >> 32, packed & _LOW_HALF, []
        for pairs in reversed(self._pairs[:-1]):
            packed = pairs.values()[codes]
            columns.append(packed >> 32)
            codes = packed & _LOW_HALF
        return slots, [codes, *reversed(columns)]

    def decode(self) -> tuple[Array, list[Array]]:
        """The outer slot and the key values of each number."""
        slots, columns = self._codes()
        return slots, [book.values()[codes] for book, codes in zip(self._books, columns, strict=True)]

    def order(self) -> Array:
        """The numbers, sorted by slot and then by keys."""
        if len(self._books) == 1 and not len(self._pairs[0]):
            return sort_order(self._books[0].values())
        slots, columns = self._codes()
        books = zip(self._books, columns, strict=True)
        ranks = [sort_order(book.values()).argsort()[codes] for book, codes in books]
        order: Array = np.lexsort([*reversed(ranks), slots])
        return order

    def dump(self) -> dict[str, Any]:
        slots, columns = self.decode()
        return {"slots": slots, "columns": [{"values": dump_values(column)} for column in columns]}

    def restore(self, saved: DumpReader, outer_slots: int) -> None:
        slots = saved.array("slots", "i", low=0, high=outer_slots - 1)
        columns = [restore_values(part, "values") for part in saved.parts("columns", len(self._books))]
        require(all(len(column) == len(slots) for column in columns), "the keys have the wrong length")
        for book, column in zip(self._books, columns, strict=True):
            book.start_with(column)
        self._encode(slots, columns, known=0)
        require(len(self) == len(slots), "a key occurs twice")

"""Numbers 0, 1, 2, ... for labels, keys and ids."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import islice
from typing import Any

import numpy as np

from aggregators._util.arrays import Array
from aggregators._util.grouping import starts
from aggregators.states.base import Transaction
from aggregators.states.dump_reader import DumpReader, require
from aggregators.states.keys.integer_table import GOLDEN, IntegerTable

_LOW_HALF = (1 << 32) - 1


class _ObjectTable(dict[Any, int]):
    def __missing__(self, key: Any) -> int:
        return self.setdefault(str.__str__(key) if isinstance(key, str) else key, len(self))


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
        self._objects: _ObjectTable | None = None
        self._boolean = False

    def __len__(self) -> int:
        return self._integers.size if self._objects is None else len(self._objects)

    def values(self) -> Array:
        """The value of each code."""
        if self._objects is not None:
            return np.fromiter(self._objects, object, len(self._objects))
        return self._integers.keys.astype(bool if self._boolean else np.int64)

    def encode(self, values: Array) -> Array:
        if not len(values):
            return np.zeros(0, np.intp)
        if self._objects is None and values.dtype.kind in "bi":
            self._boolean = values.dtype.kind == "b" and (self._boolean or not len(self))
            return self._encode_integers(values.astype(np.int64, copy=False))
        if self._objects is None:
            self._objects = _ObjectTable(zip(self.values().tolist(), range(len(self)), strict=True))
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

    def truncate(self, size: int) -> None:
        """Forget all but the first codes."""
        if size < len(self) and self._objects is not None:
            self._objects = _ObjectTable(islice(self._objects.items(), size))
        elif size < len(self):
            self._integers.rebuild(size)


def sort_order(values: Array) -> Array:
    """The order of distinct labels or keys: numbers, then text, then None."""
    if values.dtype.kind != "O":
        return values.argsort()
    keys = [(2, 0) if value is None else (isinstance(value, str), value) for value in values.tolist()]
    return np.array(sorted(range(len(keys)), key=keys.__getitem__), np.intp)


def dump_values(values: Array) -> Any:
    return values.tolist() if values.dtype.kind == "O" else values


def restore_values(saved: DumpReader, name: str) -> Array:
    if isinstance(saved.entries.get(name), list):
        labels = saved.labels(name)
        return np.fromiter(labels, object, len(labels))
    return saved.array(name, "bi")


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
        known = self.distinct_keys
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
        self.encode(slots, columns, None)
        require(len(self) == len(slots), "a key occurs twice")

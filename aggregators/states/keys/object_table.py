"""A dict that numbers keys of any type, and gives all spellings of a key one number."""

from __future__ import annotations

from collections.abc import Iterable
from datetime import datetime
from itertools import count
from typing import Any

from aggregators.inputs.keys import spelling

_BOOLEAN_TEXTS = {True: ("true", "True", "TRUE"), False: ("false", "False", "FALSE")}


def _spellings(key: Any) -> tuple[str, ...]:
    """The texts that stand for a key."""
    if key is None:
        return ()
    return (spelling(key), *(_BOOLEAN_TEXTS[key] if isinstance(key, bool) else ()))


def _preference(key: Any) -> tuple[int, int]:
    """Of two spellings of a key, the lower is shown, so that the order of arrival does not matter."""
    return (2, len(key)) if isinstance(key, str) else (not isinstance(key, datetime), 0)


def _is_plain_text(key: Any) -> bool:
    return isinstance(key, str) and not key.startswith(("(", "["))  # a bin has several spellings as text


class ObjectTable(dict[Any, int]):
    """The code of each key. Another spelling of a known key, such as "7" for 7, gets the same code."""

    def __init__(self, keys: Iterable[Any]) -> None:
        super().__init__(zip(keys, count()))
        self.shown: dict[int, Any] = {}  # for a key that came in several spellings
        self._by_spelling: dict[str, Any] | None = None  # the keys that are not their own spelling
        self._other_spellings: dict[Any, int] = {}
        # While this holds, no key can have another spelling here, and a new one needs no search.
        self._is_all_text = all(key is None or _is_plain_text(key) for key in self)

    def __missing__(self, key: Any) -> int:
        if key is None or (self._is_all_text and type(key) is str and key[:1] not in "(["):
            return self.setdefault(key, len(self))
        return self._enter_among_spellings(key)

    def _index_spellings(self) -> dict[str, Any]:
        if self._by_spelling is None:
            self._is_all_text = False
            self._by_spelling = {text: key for key in self for text in _spellings(key) if text != key}
        return self._by_spelling

    def _enter_among_spellings(self, key: Any) -> int:
        if key in self._other_spellings:
            return self._other_spellings[key]
        key = str.__str__(key) if isinstance(key, str) else key
        by_spelling, texts = self._index_spellings(), _spellings(key)
        twins = [by_spelling.get(text, text) for text in texts if text in self or text in by_spelling]
        if not twins:
            by_spelling.update((text, key) for text in texts if text != key)
            return self.setdefault(key, len(self))
        code = self._other_spellings[key] = self[twins[0]]
        self.shown[code] = min(self.shown.get(code, twins[0]), key, key=_preference)
        return code

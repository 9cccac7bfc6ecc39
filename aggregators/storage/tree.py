"""Python values as JSON. What JSON lacks is written as an object with one key, a tag starting with `$`."""

import math
from collections import defaultdict
from collections.abc import Mapping
from datetime import timedelta
from typing import Any

import numpy as np

from aggregators._util.arrays import Array
from aggregators._util.options import Configurable, is_ours
from aggregators.storage import classes
from aggregators.storage.archive import DTYPES, damaged, falsely_sized, too_deep

Dump = dict[str, Any]  # what a state's `dump` returns
MAX_DEPTH = 100

_PLAIN = frozenset({type(None), bool, int, str})
_NESTING = frozenset({list, dict})
_DTYPE_NAMES = {dtype.newbyteorder("="): name for name, dtype in DTYPES.items()}


class Encoder:
    """Turns values into JSON's types. Arrays are set aside, in order, by dtype, or `inline` spelled out."""

    def __init__(self, inline: bool = False) -> None:
        self.inline = inline
        self.arrays: dict[str, list[Array]] = defaultdict(list)

    def encode(self, value: Any, where: str, depth: int = 0) -> Any:
        """`where` names the value in an error."""
        if type(value) in _PLAIN:
            return value
        if depth > MAX_DEPTH:
            raise ValueError(f"can't save {where}: it is nested too deeply, past {MAX_DEPTH} levels")
        depth += 1
        if type(value) is dict and _has_plain_keys(value):  # the commonest case, tried first
            return {
                key: item if type(item) in _PLAIN else self.encode(item, where, depth)
                for key, item in value.items()
            }
        match value:
            case np.ndarray() if value.dtype in _DTYPE_NAMES:
                name = _DTYPE_NAMES[value.dtype]
                if self.inline:
                    values = self._encode_all(value.ravel().tolist(), where, depth)
                    return {"$values": [name, list(value.shape), values]}
                self.arrays[name].append(value)
                return {"$array": [name, *value.shape]}
            case dict() if _has_plain_keys(value):
                return self.encode(dict(value), where, depth - 1)
            case dict():
                return {"$dict": self._encode_all([list(pair) for pair in value.items()], where, depth)}
            case list():
                return self._encode_all(value, where, depth)
            case tuple():
                return {"$tuple": self._encode_all(value, where, depth)}
            case float():
                return value if math.isfinite(value) else {"$float": str(float(value))}
            case str() | int():
                return value
            case np.bool_() | np.integer() | np.floating() if value.dtype in _DTYPE_NAMES:
                return self.encode(value.item(), where, depth)
            case timedelta():
                return {"$timedelta": [value.days, value.seconds, value.microseconds]}
            case Configurable():
                module, name = classes.name_of(type(value))
                options = value.options().items()
                encoded = {key: self.encode(item, f"{name}'s {key}", depth) for key, item in options}
                return {"$object": [module, name, encoded]}
        raise _unsavable(value, where)

    def _encode_all(self, items: list[Any] | tuple[Any, ...], where: str, depth: int) -> list[Any]:
        return [item if type(item) in _PLAIN else self.encode(item, where, depth) for item in items]


def _has_plain_keys(mapping: dict[Any, Any]) -> bool:
    """Whether JSON takes the keys as they are, and none could pass for a tag."""
    for key in mapping:  # noqa: SIM110 (twice as fast as all)
        if type(key) is not str or key[:1] == "$":
            return False
    return True


class Decoder:
    """The reverse of `Encoder`. Each array is cut from the front of what is left of its dtype."""

    def __init__(self, arrays: Mapping[str, Array]) -> None:
        self._unread = dict(arrays)

    def decode(self, node: Any, depth: int = 0) -> Any:
        if type(node) not in _NESTING:
            return node
        if depth > MAX_DEPTH:
            raise too_deep()
        depth += 1
        if type(node) is list:
            return self._decode_all(node, depth)
        tag = next(iter(node)) if len(node) == 1 else ""
        if not tag.startswith("$"):
            return {
                key: self.decode(item, depth) if type(item) in _NESTING else item
                for key, item in node.items()
            }
        match tag, node[tag]:
            case "$array", [str(name), *shape]:
                return self._take(name, shape)
            case "$values", [str(name), list(shape), list(values)] if name in DTYPES:
                return np.array(self._decode_all(values, depth), name).reshape(shape)
            case "$tuple", list(items):
                return tuple(self._decode_all(items, depth))
            case "$dict", list(pairs):
                return dict(self._decode_all(pairs, depth))
            case "$float", "nan" | "inf" | "-inf" as text:
                return float(text)
            case "$timedelta", [int(days), int(seconds), int(microseconds)]:
                return timedelta(days, seconds, microseconds)
            case "$object", [str(module), str(name), dict(options)]:
                cls = classes.find(module, name)
                return _build(cls, {key: self.decode(item, depth) for key, item in options.items()})
        raise damaged(f"it has a malformed {tag!r:.40}")

    def finish(self) -> None:
        """Refuse values that no array has claimed."""
        for name, unread in self._unread.items():
            if unread.size:
                raise falsely_sized(f"{unread.size} values of {name} belong to no array")

    def _decode_all(self, nodes: list[Any], depth: int) -> list[Any]:
        return [self.decode(node, depth) if type(node) in _NESTING else node for node in nodes]

    def _take(self, name: str, shape: list[Any]) -> Array:
        if name not in self._unread:
            raise damaged(f"its arrays of {name!r:.40} are missing")
        if len(shape) > 8 or not all(type(length) is int and 0 <= length < 2**48 for length in shape):
            raise falsely_sized("an array has an impossible shape")
        unread, size = self._unread[name], math.prod(shape)
        if size > unread.size:
            raise falsely_sized(f"an array claims {size} values of {name}, and {unread.size} are left")
        self._unread[name] = unread[size:]
        return unread[:size].reshape(shape)


def require_same_types(saved: Any, loaded: Any, option: str = "") -> None:
    """Refuse an option of a user's class that would load as its base type, as an enum's member does.

    The class's own code could then take another branch. `option` names the one that the values are in.
    """
    if option and type(saved) is not type(loaded) and not isinstance(saved, np.generic | Configurable):
        raise TypeError(
            f"can't save {option}: its {type(saved).__name__} would load as {type(loaded).__name__}. "
            "Use None, booleans, numbers, strings, and plain lists, tuples and dicts of them"
        )
    if isinstance(saved, Configurable) and type(saved) is type(loaded):
        cls, again = type(saved), loaded.options()
        for key, value in saved.options().items():
            require_same_types(value, again[key], "" if is_ours(cls) else f"{cls.__name__}'s {key}")
    elif isinstance(saved, dict) and isinstance(loaded, dict):
        require_same_types(list(saved.items()), list(loaded.items()), option)
    elif isinstance(saved, list | tuple) and isinstance(loaded, list | tuple):
        for ours, theirs in zip(saved, loaded, strict=False):
            require_same_types(ours, theirs, option)


def _build(cls: type[Configurable], options: dict[str, Any]) -> Configurable:
    try:
        return cls(**options)
    except (TypeError, ValueError) as error:
        raise damaged(f"{cls.__name__} refuses its saved options ({error})") from error


def _unsavable(value: Any, where: str) -> TypeError:
    if callable(value):
        return TypeError(
            f"can't save {where}: it is a function, and saved state holds no code. Write the metric as a "
            "subclass with the function as a method, or use pickle if you trust the reader and the writer"
        )
    return TypeError(
        f"can't save {where}: it holds a {type(value).__name__}. "
        "Use None, booleans, numbers, strings, and lists, tuples and dicts of them"
    )

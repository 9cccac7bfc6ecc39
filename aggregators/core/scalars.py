"""A result as a flat dict of floats, under names that every logger and file system takes."""

from __future__ import annotations

import numbers
import re
import unicodedata
import zlib
from collections import Counter
from collections.abc import Iterator
from datetime import date
from functools import lru_cache
from typing import Any

import numpy as np

from aggregators._util.options import snake_case
from aggregators.core.nodes import Node
from aggregators.core.results import Result

_NAME = re.compile(r"[A-Za-z0-9_./-]*")


def numbers_in(answer: Any, path: tuple[Any, ...]) -> Iterator[tuple[tuple[Any, ...], float]]:
    """Each single number, with the keys that lead to it. A vector has one for each output."""
    if isinstance(answer, np.ndarray) and answer.ndim == 1:
        answer = dict(enumerate(answer.tolist()))
    if isinstance(answer, dict):
        for key, value in answer.items():
            yield from numbers_in(value, (*path, *key) if isinstance(key, tuple) else (*path, key))
    elif isinstance(answer, numbers.Real):
        yield path, float(answer)


def key_text(key: Any) -> str:
    return key.isoformat().replace("+00:00", "Z") if isinstance(key, date) else str(key)


@lru_cache(maxsize=1 << 16)
def spelled(text: str) -> str:
    """Any text in ASCII letters, digits and `_.-`."""
    plain = (letter for letter in unicodedata.normalize("NFKD", text) if not unicodedata.combining(letter))
    text = "".join(letter if letter.isascii() else f"u{ord(letter):x}" for letter in plain)
    text = re.sub(r"[^A-Za-z0-9_.-]+", " ", text.replace("@", " at ")).strip().replace(" ", "_")
    return text if text.strip(".") else "_"  # loggers make folders of the parts


def metric_name(node: Node) -> str:
    """What to call a metric that no collection has named."""
    return snake_case(type(node.unwrapped.aggregator).__name__)


def scalars(result: Result, prefix: str) -> dict[str, float]:
    """Names go from group and window, to member or metric, to class: "DE/class_accuracy/cat"."""
    if not isinstance(prefix, str) or not _NAME.fullmatch(prefix):
        raise ValueError(f"prefix may hold only letters, digits and _-./, not {prefix!r}")
    result = result.opened()
    name = () if result.node.members else (metric_name(result.node),)
    found = [
        each
        for line, answer in enumerate(result.answers())
        for each in numbers_in(answer, (*(key.values[line] for key in result.keys), *name))
    ]
    names = ["/".join(map(spelled, map(key_text, path))) for path, _ in found]
    uses = Counter(names)
    # Classes such as "C++" and "C#" are spelled alike, and must not overwrite each other.
    return {
        prefix + (name if uses[name] == 1 else f"{name}-{zlib.crc32(ascii(path).encode()):08x}"): value
        for name, (path, value) in zip(names, found, strict=True)
    }

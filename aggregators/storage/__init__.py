"""Saved state: versioned, checksummed, and safe to load. docs/saved-state.md describes the format."""

import functools
import io
import json
import os
from typing import Any, BinaryIO, NamedTuple
from weakref import WeakKeyDictionary

from aggregators._util.errors import InputError
from aggregators.core.aggregator import Aggregator
from aggregators.core.plan import Plan
from aggregators.storage import archive, atomic
from aggregators.storage.tree import Decoder, Encoder, require_same_types

_descriptions: WeakKeyDictionary[Plan, dict[type, Any]] = WeakKeyDictionary()


class Saved(NamedTuple):
    """All that a file holds. `sources` is where the command notes which inputs it has counted."""

    aggregator: Aggregator
    metadata: Any
    sources: Any


def to_bytes(agg: Aggregator, metadata: Any = None) -> bytes:
    """The bytes that `save` would write."""
    buffer = io.BytesIO()
    _write(buffer, agg, metadata)
    return buffer.getvalue()


def save(agg: Aggregator, path: str | os.PathLike[str], metadata: Any = None, sources: Any = None) -> None:
    """Write `agg` and the caller's `metadata` to `path`, atomically and durably."""
    if not isinstance(path, str | os.PathLike):
        raise TypeError(f"expected a file's path, not {type(path).__name__}; for bytes, use to_bytes")
    with atomic.replacing(path) as file:
        _write(file, agg, metadata, sources)


def from_bytes(data: bytes | bytearray | memoryview) -> Aggregator:
    """Rebuild an aggregator from its `to_bytes()`. Bad data raises `ValueError`, and never runs as code.

    >>> mae = ag.MAE()
    >>> mae.update([1, 2], [1, 5])
    >>> ag.from_bytes(mae.to_bytes()).compute()
    1.5
    """
    if data is None or isinstance(data, str | os.PathLike):
        raise TypeError(f"from_bytes takes the result of to_bytes(), not {data!r:.60}; for a file, use load")
    return read(io.BytesIO(data)).aggregator


def load(path: str | os.PathLike[str]) -> Aggregator:
    """Rebuild the aggregator saved at `path`. Bad data raises `ValueError`, and never runs as code."""
    return load_with_metadata(path)[0]


def load_with_metadata(path: str | os.PathLike[str]) -> tuple[Aggregator, Any]:
    """Return the aggregator at `path` and the metadata saved with it, both from one read."""
    if not isinstance(path, str | os.PathLike):
        raise TypeError(f"expected a file's path, not {type(path).__name__}; for bytes, use from_bytes")
    with open(path, "rb") as file:
        return read(file)[:2]


def _description(agg: Aggregator) -> Any:
    """The classes and options as JSON, once it is certain that they would load again."""
    description = Encoder(inline=True).encode(agg, "the aggregator")
    try:
        rebuilt = _fresh(description)
    except ValueError as error:
        raise TypeError(
            f"can't save {type(agg).__name__}: it would not load, because its options don't rebuild it "
            f"({error.__cause__ or error})"
        ) from error
    require_same_types(agg, rebuilt)
    return description


def _write(file: BinaryIO, agg: Aggregator, metadata: Any, sources: Any = None) -> None:
    # Checking a description costs more than saving a small state, and copies share one with their plan.
    by_class = _descriptions.setdefault(agg._plan, {})  # a join shares its plan with its `joined`
    description = by_class.get(type(agg)) or by_class.setdefault(type(agg), _description(agg))
    encoder = Encoder()
    header = {
        "aggregator": description,
        "metadata": encoder.encode(metadata, "the metadata"),
        "state": encoder.encode(agg._dump(), "the state"),
        "sources": sources,
    }
    archive.write(file, header, encoder.arrays)


def read(file: BinaryIO) -> Saved:
    """Load an open file. Bad data raises `ValueError`."""
    header, arrays = archive.read(file if file.seekable() else io.BytesIO(file.read()))
    decoder = Decoder(arrays)
    try:
        description = header["aggregator"]
        metadata, state = decoder.decode(header["metadata"]), decoder.decode(header["state"])
        decoder.finish()
        if header["version"] == 1:
            from aggregators.storage import migrations

            description, state = migrations.upgraded(description, state, _fresh)
        agg = _fresh(description)
        agg._restore(state)
    except RecursionError:
        raise archive.too_deep() from None
    except (ArithmeticError, AttributeError, InputError, LookupError, TypeError) as error:
        raise archive.damaged(f"its parts don't fit together ({error!r:.200})") from error
    return Saved(agg, metadata, header.get("sources"))


def _fresh(description: Any) -> Aggregator:
    return _template(json.dumps(description), Aggregator._classes_defined).fresh()


@functools.lru_cache(maxsize=16)
def _template(description: str, defined: int) -> Aggregator:
    """Partial states share a description, and building a report costs more than reading its state.

    `defined` is only part of the cache's key: a new class may change what a name means.
    """
    agg = Decoder({}).decode(json.loads(description))
    if not isinstance(agg, Aggregator):
        raise archive.damaged("it describes no aggregator")
    return agg

"""Cutting Dask's columns into blocks of the same rows."""

import math
import re
from collections.abc import Iterable, Mapping, Sized
from itertools import accumulate, pairwise
from typing import Any

import dask.array as da
import dask.dataframe as dd
from dask.delayed import delayed

# The tasks of shuffles that hand over rows in the order of their arrival, which differs from run to run.
_UNORDERED_SHUFFLE = re.compile("diskshuffle|shuffle-transfer|hash-join-transfer")


def is_scalar(value: Any) -> bool:
    """Whether this is one value for all rows, such as a key, and not a column."""
    return isinstance(value, str | bytes) or not isinstance(value, Sized) or getattr(value, "ndim", 1) == 0


def row_blocks(columns: Mapping[Any, Any]) -> list[tuple[Any, ...]]:
    """For each block of rows, delayed dicts that together hold every column's part of it."""
    frames = {name: each for name, each in columns.items() if isinstance(each, dd.DataFrame | dd.Series)}
    arrays = {name: each for name, each in columns.items() if name not in frames}
    counts = {each.npartitions for each in frames.values()}
    if len(counts) > 1:
        raise ValueError(
            "the columns have different numbers of partitions; pass one dataframe that has them all"
        )
    pieces = _array_blocks(arrays, beside_frames=bool(frames))
    if frames:
        pieces.append(_frame_blocks(frames))
    if len(set(map(len, pieces))) > 1:
        raise ValueError(
            "chunks of unknown size differ in number; pass one dataframe, or call compute_chunk_sizes() first"
        )
    if len(columns) > 1:
        _require_one_order(columns, [piece[0] for piece in pieces])
    return list(zip(*pieces, strict=True))


def _frame_blocks(frames: Mapping[Any, Any]) -> list[Any]:
    """Computed apart, each column of a merge would get a shuffle of its own. Together they share one."""
    together = dd.map_partitions(
        _named,
        *(each.clear_divisions() for each in frames.values()),
        names=list(frames),
        meta=(None, object),
        enforce_metadata=False,
    )
    return list(together.optimize().to_delayed(optimize_graph=False))


def _named(*parts: Any, names: list[Any]) -> dict[Any, Any]:
    return dict(zip(names, parts, strict=True))


def _array_blocks(arrays: Mapping[Any, Any], beside_frames: bool) -> list[list[Any]]:
    """The blocks of each Dask array, and of each column in memory. A row of a matrix stays whole."""
    chunks = {
        name: each.chunks[0] if isinstance(each, da.Array) else (len(each),) for name, each in arrays.items()
    }
    lengths = {name: sum(sizes) for name, sizes in chunks.items()}
    # Columns of one dataframe have chunks of unknown but equal size, which `update` verifies.
    if not beside_frames and not any(map(math.isnan, lengths.values())):
        if len(set(lengths.values())) > 1:
            raise ValueError(f"columns must be arrays of one length, but have these: {lengths}")
        chunks = dict.fromkeys(chunks, max(chunks.values(), key=len, default=()))
    return [
        [delayed(_named)(block, names=[name]) for block in _cut(array, chunks[name])]
        for name, array in arrays.items()
    ]


def _cut(array: Any, sizes: tuple[Any, ...]) -> Iterable[Any]:
    if not isinstance(array, da.Array):  # sliced as it is, to keep its column names and categories
        edges = pairwise(accumulate(sizes, initial=0))
        return [delayed(array[start:end], traverse=False) for start, end in edges]
    rows = {} if math.isnan(sum(sizes)) else {0: sizes}
    # Unoptimized, the tasks that several columns share keep one name, and so run once.
    return list(array.rechunk(rows | dict.fromkeys(range(1, array.ndim), -1)).to_delayed(False).ravel())


def _require_one_order(columns: Mapping[Any, Any], blocks: list[Any]) -> None:
    """Refuse columns unless each has passed through every shuffle of the job."""
    if not (shuffles := _shuffles(blocks)):
        return
    for name, column in columns.items():
        own = column.optimize() if isinstance(column, dd.DataFrame | dd.Series) else column
        if not isinstance(own, dd.DataFrame | dd.Series | da.Array) or _shuffles([own]) != shuffles:
            raise ValueError(
                f"{name!r} may come in another order of rows than the other columns: after a merge or "
                "shuffle, Dask orders each column that is computed apart in its own way. Pass one dataframe "
                "that has them all, and name them with columns={...}"
            )


def _shuffles(collections: Iterable[Any]) -> int:
    names = {key[0] for each in collections for key in each.__dask_graph__() if isinstance(key, tuple)}
    return sum(bool(_UNORDERED_SHUFFLE.search(str(name))) for name in names)

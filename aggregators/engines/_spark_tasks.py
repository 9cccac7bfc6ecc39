"""What runs on Spark's executors: functions from Arrow batches to Arrow batches."""

import pickle
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby, pairwise
from operator import itemgetter
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark import TaskContext, cloudpickle

from aggregators._util.threads import single_threaded
from aggregators.compose.groupby import GroupBy
from aggregators.core.aggregator import Aggregator
from aggregators.engines._shared import merged
from aggregators.states.base import Moves
from aggregators.storage import from_bytes

STATE = "state"
PIECES = "part long, piece long, data binary"
PIECE_BYTES = 1 << 24  # a state travels in pieces: a value can't pass 2 GB, nor a Connect message 128 MB
_GROUP = "aggregate_by's group"


@dataclass(frozen=True)
class Reader:
    """Counts batches that hold these `columns` of rows, or with None, one column of saved states."""

    template: Aggregator
    columns: list[str] | None

    def table(self, batch: pa.RecordBatch) -> dict[str, Any]:
        return dict(zip(self.columns or (), batch.columns, strict=True))

    def add(self, total: Aggregator, batch: pa.RecordBatch) -> None:
        if self.columns is not None:
            total.update(self.table(batch))
        else:
            for state in batch[0].to_pylist():
                total.merge(from_bytes(state))


@dataclass(frozen=True)
class TreeTask:
    """The steps of `aggregate`. Each gives one state for its partition, as rows of `PIECES`."""

    reader: Reader

    def count(self, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        total = self.reader.template.fresh()
        with single_threaded():
            for batch in batches:
                self.reader.add(total, batch)
        return _packed(total)

    def merge(self, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        rows = (row for batch in batches for row in zip(*batch.to_pydict().values(), strict=True))
        return _packed(merged(self.reader.template, unpacked(rows)))


def _packed(total: Aggregator) -> Iterator[pa.RecordBatch]:
    data, part = cloudpickle.dumps(total), TaskContext.get().partitionId()
    for piece, start in enumerate(range(0, len(data), PIECE_BYTES)):
        yield pa.record_batch(
            [[part], [piece], [data[start : start + PIECE_BYTES]]], ["part", "piece", "data"]
        )


def unpacked(rows: Iterable[Sequence[Any]]) -> Iterator[Aggregator]:
    """The states in sorted rows of `PIECES`, one at a time."""
    for _, pieces in groupby(rows, itemgetter(0)):
        yield pickle.loads(b"".join(data for _, _, data in pieces))


Group = tuple[Aggregator, Mapping[str, float | None]]  # with its scalars


@dataclass(frozen=True)
class GroupTask:
    """The step of `aggregate_by`. Rows come group by group, so only one batch's states are held at a time.

    The columns are a flag on each group's first row, so many `keys`, and then those for the `reader`.
    """

    reader: Reader
    keys: int
    metrics: list[str]

    def summarize(self, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        last, last_key = self.reader.template.fresh(), None  # the group that the next batch may continue
        with single_threaded():
            for batch in batches:
                starts = np.flatnonzero(batch[0].to_numpy(zero_copy_only=False)).tolist()
                keys = batch.select(range(1, 1 + self.keys)).take(pa.array(starts, pa.int64()))
                rows = batch.select(range(1 + self.keys, batch.num_columns))
                self.reader.add(last, rows[: starts[0] if starts else None])
                if not starts:
                    continue
                if last_key is not None:
                    yield self._output(last_key, [(last, last.scalars())])
                if len(starts) > 1:
                    yield self._output(
                        keys[:-1], self._at_once(rows, starts) or self._one_by_one(rows, starts)
                    )
                last, last_key = self._counted(rows[starts[-1] :]), keys[-1:]
            if last_key is not None:
                yield self._output(last_key, [(last, last.scalars())])

    def _counted(self, rows: pa.RecordBatch) -> Aggregator:
        part = self.reader.template.fresh()
        self.reader.add(part, rows)
        return part

    def _one_by_one(self, rows: pa.RecordBatch, edges: list[int]) -> Iterator[Group]:
        for start, end in pairwise(edges):
            part = self._counted(rows[start:end])
            yield part, part.scalars()

    @cached_property
    def _grouped(self) -> GroupBy | None:
        """The template under a `GroupBy`, unless its wrappers or queries would tie the groups together."""
        template = self.reader.template
        tied = any(state.children or state.query_column is not None for state in template._plan.layout)
        return (
            None if tied or self.reader.columns is None else GroupBy(template, _GROUP, max_groups=2**31 - 1)
        )

    def _at_once(self, rows: pa.RecordBatch, edges: list[int]) -> Iterator[Group] | None:
        """Count all the groups in one update, which is several times faster where they are small."""
        if self._grouped is None:
            return None
        grouped, numbers = self._grouped.fresh(), np.arange(len(edges) - 1).repeat(np.diff(edges))
        grouped.update(self.reader.table(rows[edges[0] : edges[-1]]) | {_GROUP: numbers})
        found = grouped.scalars()
        # A GroupBy doesn't know whose rows it skipped, has no group where `Elementwise` ignored every
        # element, and spells clashing names in its own way.
        complete = not grouped.skipped and len(grouped.counts()) == len(edges) - 1
        if not complete or not all(f"0/{name}" in found for name in self.metrics):
            return None
        return (
            (part, {name: found.get(f"{number}/{name}") for name in self.metrics})
            for number, part in enumerate(_split(grouped, self.reader.template))
        )

    def _output(self, keys: pa.RecordBatch, groups: Iterable[Group]) -> pa.RecordBatch:
        lines = [(part.rows, *map(scalars.get, self.metrics), part.to_bytes()) for part, scalars in groups]
        kinds = [pa.int64(), *[pa.float64()] * len(self.metrics), pa.binary()]
        columns = [*keys.columns, *map(pa.array, zip(*lines, strict=True), kinds)]
        return pa.record_batch(columns, [f"c{number}" for number in range(len(columns))])


def _split(grouped: Aggregator, template: Aggregator) -> Iterator[Aggregator]:
    """Each group of a `GroupBy` around `template`, in the order of their keys."""
    with grouped._reading() as result:
        groups = result.opened()
        for slot in groups.slots[:, np.newaxis]:
            part = template._fresh_like(grouped)
            with part._changing() as (states, transaction):
                states.merge(groups.states, Moves(slot, np.zeros(1, np.intp)), 1, transaction)
            yield part

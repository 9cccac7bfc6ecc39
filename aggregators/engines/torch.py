"""Share rows among the ranks of a torch.distributed job, and merge their aggregators."""

from __future__ import annotations

import operator
import pickle
from collections.abc import Iterator, Sized
from typing import Any, TypeVar, cast

import torch.distributed as dist
from torch.utils.data import DistributedSampler

from aggregators._util.options import require_count
from aggregators.core.aggregator import Aggregator
from aggregators.engines._shared import require_mergeable

__all__ = ["EvalSampler", "aggregate"]

A = TypeVar("A", bound=Aggregator)


class EvalSampler(DistributedSampler):
    """A `DistributedSampler` that gives each row to exactly one rank, in order: it neither pads nor drops.

    It asks for the rank when it is used, so it may be made before the process group is. Without a group it
    gives all rows.

    Args:
        dataset: Anything with a length.
        num_replicas: How many ranks share the rows, if not all of the job's.
        rank: This process's place among them.

    >>> [list(EvalSampler(range(5), num_replicas=2, rank=rank)) for rank in (0, 1)]
    [[0, 2, 4], [1, 3]]
    """

    def __init__(self, dataset: Sized, num_replicas: int | None = None, rank: int | None = None) -> None:
        # The base class's constructor needs a process group, and works out the padding.
        if (num_replicas is None) != (rank is None):
            raise TypeError("pass both num_replicas and rank, or neither")
        if num_replicas is not None:
            require_count("num_replicas", num_replicas)
            require_count("rank", rank, low=0, high=num_replicas - 1)
        self.dataset, self._num_replicas, self._rank = dataset, num_replicas, rank
        self.shuffle, self.drop_last, self.epoch, self.seed = False, False, 0, 0

    @property
    def num_replicas(self) -> int:
        return self._num_replicas or (int(dist.get_world_size()) if _is_distributed() else 1)

    @property
    def rank(self) -> int:
        if self._rank is not None:
            return self._rank
        return int(dist.get_rank()) if _is_distributed() else 0

    def _shard(self) -> range:
        return range(self.rank, len(self.dataset), self.num_replicas)

    def __iter__(self) -> Iterator[int]:
        return iter(self._shard())

    def __len__(self) -> int:
        return len(self._shard())


def aggregate(agg: A, group: dist.ProcessGroup | None = None, rows: int | None = None) -> A:
    """Return, on every rank, a new aggregator with the rows that all ranks gave their `agg`.

    Every rank of `group` (default: all) must call it. If a merge fails, every rank raises. So it does if
    `rows` is given, and the ranks were sent another number of rows in all, skipped and late ones included.
    Without a process group, the result is a copy of `agg`.
    """
    require_mergeable(agg)
    if rows is not None:
        require_count("rows", rows := operator.index(rows), low=0)
    total = _merge_ranks(agg, group) if group is not None or _is_distributed() else agg.copy()
    sent = total.rows + total.skipped + total.status().get("late", 0)
    if rows is not None and sent != rows:
        cause = "repeats rows to even out the ranks" if sent > rows else "with drop_last=True leaves rows out"
        raise ValueError(
            f"the ranks were sent {sent:,} rows in all, not {rows:,}. A DistributedSampler {cause}: give the "
            "DataLoader sampler=EvalSampler(dataset), run every batch, and reset() after each evaluation"
        )
    return total


def _is_distributed() -> bool:
    return bool(dist.is_available() and dist.is_initialized())


def _merge_ranks(agg: A, group: dist.ProcessGroup | None) -> A:
    rank, ranks = dist.get_rank(group), dist.get_world_size(group)
    if rank < 0:
        raise ValueError("this process is not a member of the group")
    total: Aggregator | Exception = agg.copy()
    # A binomial tree: in each round, half of the remaining ranks hand their total to a neighbour.
    step = 1
    while step < ranks:
        if rank & step:
            dist.send_object_list([_pack(total)], group=group, group_dst=rank - step)
            break
        if rank + step < ranks:
            inbox: list[Any] = [None]
            dist.recv_object_list(inbox, group=group, group_src=rank + step)
            total = _absorb(total, inbox[0])
        step *= 2
    outcome: list[Any] = [_pack(total) if rank == 0 else None]
    dist.broadcast_object_list(outcome, group=group, group_src=0)
    result = pickle.loads(outcome[0])
    if isinstance(result, Exception):
        raise result
    return cast(A, result)


# A rank that raised would leave the others waiting for it, so errors travel in place of totals.


def _pack(total: Aggregator | Exception) -> bytes:
    try:
        return pickle.dumps(total)
    except Exception as error:
        remedy = "define its functions and classes at the top level of a module"
        return pickle.dumps(TypeError(f"the aggregator can't be sent to other ranks ({error}); {remedy}"))


def _absorb(total: Aggregator | Exception, packed: bytes) -> Aggregator | Exception:
    if isinstance(total, Exception):
        return total
    try:
        part = pickle.loads(packed)
        return part if isinstance(part, Exception) else total.merge(part)
    except Exception as error:
        return error

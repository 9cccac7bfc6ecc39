"""Merge the aggregators of all ranks of a torch.distributed job."""

import pickle
from typing import Any, TypeVar, cast

import torch.distributed as dist

from aggregators.core.aggregator import Aggregator
from aggregators.engines._shared import template_of

__all__ = ["aggregate"]

A = TypeVar("A", bound=Aggregator)


def aggregate(agg: A, group: dist.ProcessGroup | None = None) -> A:
    """Return, on every rank, a new aggregator with the rows that all ranks gave their `agg`.

    Every rank of `group` (default: all) must call it. If a merge fails, every rank raises.
    """
    template_of(agg)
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

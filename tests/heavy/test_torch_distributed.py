"""The torch.distributed adapter, on gloo processes."""

import sys
from datetime import timedelta

import pytest
import torch
import torch.distributed as dist
from engine_cases import assert_one_pass, grouped_report, predictions, run_documented_example
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset

import aggregators as ag
from aggregators.engines.torch import EvalSampler, aggregate


def mae_through(sampler, **options):
    mae = ag.MAE(**options)
    for y_true, y_pred in DataLoader(sampler.dataset, 16, sampler=sampler):
        mae.update(y_true, y_pred)
    return mae


def check_on_rank(rank, ranks, directory):
    dataset = TensorDataset(torch.arange(101.0), torch.zeros(101))  # which doesn't divide among the ranks
    made_before_the_group = EvalSampler(dataset)
    dist.init_process_group("gloo", (directory / "rendezvous").as_uri(), timedelta(seconds=120), ranks, rank)
    table, mine = predictions(), grouped_report()
    mine.update(table[rank::ranks])
    for _ in range(2):
        assert_one_pass(aggregate(mine), mine, table)
    assert mine.rows == len(table) // ranks

    mae = mae_through(made_before_the_group)
    assert (len(made_before_the_group), aggregate(mae, rows=101).compute()) == (mae.rows, 50)
    with pytest.raises(ValueError, match=r"sent 102 rows in all, not 101.*repeats"):
        aggregate(mae_through(DistributedSampler(dataset)), rows=101)
    with pytest.raises(ValueError, match="leaves rows out"):
        aggregate(mae_through(DistributedSampler(dataset, drop_last=True)), rows=101)

    # A skipped row must not make up for a repeated one.
    dataset.tensors[1][7] = torch.nan
    assert aggregate(mae_through(EvalSampler(dataset), nan_policy="omit"), rows=101).rows == 100
    with pytest.raises(ValueError, match="sent 102"):
        aggregate(mae_through(DistributedSampler(dataset), nan_policy="omit"), rows=101)

    assert aggregate(mae if rank == 1 else ag.MAE()).rows == len(range(1, 101, ranks))

    scored = TensorDataset(torch.arange(101.0), torch.arange(101) > 50)
    (own := directory / str(rank)).mkdir()
    total = run_documented_example("PyTorch", own, dataset=scored, model=torch.nn.Identity())["total"]
    assert (total.rows, total.compute()) == (101, 1)

    with pytest.raises(ValueError, match="cannot merge: k is"):
        aggregate(ag.NDCG(k=5 if rank == ranks - 1 else 10))
    with pytest.raises(TypeError, match="top level of a module"):
        aggregate(ag.MeanLoss(lambda y_true, y_pred: y_true))

    later_ranks = dist.new_group(list(range(1, ranks)))
    if rank:
        assert aggregate(mae, later_ranks).rows == 101 - len(range(0, 101, ranks))
    dist.barrier()
    dist.destroy_process_group()


def test_every_rank_gets_the_total_or_the_error(tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo0" if sys.platform == "darwin" else "lo")
    torch.multiprocessing.spawn(check_on_rank, (3, tmp_path), 3)  # the Lightning recipe runs on two


def test_without_a_process_group():
    mae = mae_through(EvalSampler(TensorDataset(torch.arange(101.0), torch.zeros(101))))
    total = aggregate(mae, rows=101)
    mae.reset()
    assert (total.rows, total.compute()) == (101, 50)
    with pytest.raises(ValueError, match="sent 0 rows"):
        aggregate(mae, rows=101)


@pytest.mark.parametrize("rows", [0, 1, 5, 6])
def test_each_row_goes_to_one_rank(rows):
    shards = [EvalSampler(range(rows), 3, rank) for rank in range(3)]
    assert sorted(row for shard in shards for row in shard) == list(range(rows))
    assert sum(map(len, shards)) == rows


def test_an_impossible_rank_is_refused():
    with pytest.raises(ValueError, match="rank must be at most 1"):
        EvalSampler(range(5), 2, 2)
    with pytest.raises(TypeError, match="both"):
        EvalSampler(range(5), rank=1)

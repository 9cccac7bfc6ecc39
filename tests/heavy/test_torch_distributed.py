"""The torch.distributed adapter, on gloo processes."""

import sys
from datetime import timedelta

import pytest
import torch
import torch.distributed as dist
from engine_cases import assert_one_pass, grouped_report, predictions, run_documented_example
from torch.utils.data import DataLoader, TensorDataset

import aggregators as ag
from aggregators.engines.torch import aggregate


def check_on_rank(rank, ranks, directory):
    dist.init_process_group("gloo", (directory / "rendezvous").as_uri(), timedelta(seconds=120), ranks, rank)
    table, mine = predictions(), grouped_report()
    mine.update(table[rank::ranks])
    for _ in range(2):
        assert_one_pass(aggregate(mine), mine, table)
    assert mine.rows == len(table) // ranks

    # A range as the sampler pads nothing, though 101 rows don't divide among the ranks.
    dataset, mae = TensorDataset(torch.arange(101.0), torch.zeros(101)), ag.MAE()
    for y_true, y_pred in DataLoader(dataset, 16, sampler=range(rank, len(dataset), ranks)):
        mae.update(y_true, y_pred)
    assert (aggregate(mae).rows, aggregate(mae).compute()) == (101, 50)
    assert aggregate(mae if rank == 1 else ag.MAE()).rows == len(range(1, 101, ranks))

    scored = TensorDataset(torch.arange(101.0), torch.arange(101) > 50)
    (own := directory / str(rank)).mkdir()
    total = aggregate(
        run_documented_example("PyTorch", own, dataset=scored, model=torch.nn.Identity())["auc"]
    )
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


@pytest.mark.parametrize("ranks", [2, 3])
def test_every_rank_gets_the_total_or_the_error(ranks, tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo0" if sys.platform == "darwin" else "lo")
    torch.multiprocessing.spawn(check_on_rank, (ranks, tmp_path), ranks)

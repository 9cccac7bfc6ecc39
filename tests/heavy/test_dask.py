"""The Dask adapter, on a local cluster of worker processes."""

import os
import signal

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pytest
from distributed import Client, LocalCluster
from engine_cases import ROWS, assert_one_pass, grouped_report, predictions, run_documented_example

import aggregators as ag
from aggregators.engines.dask import aggregate
from aggregators.testing import sample_batch


@pytest.fixture(scope="module", autouse=True)
def client():
    with (
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            processes=True,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",  # the scheduler serves its health check even with no dashboard
            scheduler_kwargs={"dashboard": False},
        ) as cluster,
        Client(cluster) as client,
    ):
        yield client


def test_a_grouped_report_equals_one_pass_each_time():
    table, template = predictions(), grouped_report()
    template.update(table[:10])
    frame = dd.from_pandas(table, npartitions=20).persist()
    for _ in range(3):
        assert_one_pass(aggregate(template, frame), template, table)
    assert template.rows == 10


@pytest.mark.parametrize("kept", [0, 700])
def test_empty_partitions(kept):
    table = predictions()
    frame = dd.from_pandas(table, npartitions=10)
    assert_one_pass(aggregate(grouped_report(), frame[frame.id < kept]), grouped_report(), table[:kept])


def test_only_the_needed_columns_are_read():
    table, asked = predictions(), []

    def read(start, columns=None):
        asked.append(columns)
        return table[start : start + 3000][columns or table.columns]

    with dask.config.set(scheduler="sync"):
        result = aggregate(ag.AUC(), dd.from_map(read, [0, 3000], meta=table[:0]))
    assert_one_pass(result, ag.AUC(), table)
    assert asked == [["y_true", "y_pred", "sample_weight"]] * 2


def test_arrays_with_unlike_chunks():
    batch, weights = sample_batch("multiclass", 1000), np.linspace(0, 1, 1000)
    y_true, y_pred = da.from_array(batch["y_true"], 300), da.from_array(batch["y_pred"], (170, 2))
    template = ag.report("multiclass")
    result = aggregate(template, y_true, y_pred, sample_weight=weights)
    assert_one_pass(result, template, batch | {"sample_weight": weights})
    assert_one_pass(
        aggregate(template, {"y_true": y_true, "y_pred": y_pred, "unread": None}), template, batch
    )


def test_arrays_of_unknown_length():
    table = predictions()
    frame = dd.from_pandas(table, npartitions=4)
    assert_one_pass(
        aggregate(ag.AUC(), frame.y_true.values, frame.y_pred), ag.AUC(), table.y_true, table.y_pred
    )


def test_a_lambda_travels():
    table, template = predictions(), ag.MeanLoss(lambda y_true, y_pred: abs(y_true - y_pred) ** 3)
    assert_one_pass(aggregate(template, dd.from_pandas(table, npartitions=10)), template, table)


def test_mistakes_are_named():
    frame = dd.from_pandas(predictions(), npartitions=2)
    with pytest.raises(ValueError, match="label"):
        aggregate(ag.AUC(columns={"y_true": "label"}), frame)
    with pytest.raises(ValueError, match="one length"):
        aggregate(ag.MAE(), da.ones(5), da.ones(6))
    with pytest.raises(TypeError, match="weights"):
        aggregate(ag.MAE(), da.ones(5), da.ones(5), weights=da.ones(5))
    with pytest.raises(TypeError, match="Dask dataframe"):
        aggregate(ag.MAE(), predictions())
    with pytest.raises(ag.InputError, match="y_pred"):
        aggregate(ag.MAE(), frame.assign(y_pred=np.nan))


def test_rows_stay_exact_when_a_worker_is_killed(tmp_path):
    table, marker = predictions(), tmp_path / "killed"

    def die_once(partition, test_process=os.getpid()):  # noqa: B008
        if ROWS // 2 in partition.index and os.getpid() != test_process and not marker.exists():
            marker.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return partition

    frame = dd.from_pandas(table, npartitions=30).map_partitions(die_once, meta=table[:0])
    assert_one_pass(aggregate(grouped_report(), frame), grouped_report(), table)
    assert marker.exists()


def test_the_documented_example(tmp_path, capsys):
    run_documented_example("Dask", tmp_path)
    assert capsys.readouterr().out.startswith("{'br': {")

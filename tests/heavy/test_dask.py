"""The Dask adapter, on a local cluster of worker processes."""

import os
import signal

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from engine_cases import ROWS, assert_one_pass, grouped_report, predictions, run_documented_example

import aggregators as ag
from aggregators._util.threads import thread_count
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


def reordered(how, method):
    """The rows of `predictions`, after a step in which Dask shuffles them."""
    table = predictions()
    frame = dd.from_pandas(table, npartitions=6)
    if how == "merge":
        labels = dd.from_pandas(table[["id", "y_true"]][::-1].reset_index(drop=True), npartitions=5)
        return frame.drop(columns="y_true").merge(labels, on="id", shuffle_method=method, broadcast=False)
    return getattr(frame, how)("country", shuffle_method=method)


@pytest.fixture(params=["disk", "tasks", "p2p"])
def method(request, client):
    """A cluster of two workers is too orderly to show the disk shuffle's changes of order."""
    with dask.config.set(scheduler=client if request.param == "p2p" else "threads"):
        yield request.param


@pytest.mark.parametrize("how", ["merge", "shuffle", "set_index"])
def test_columns_stay_paired_after_a_shuffle(how, method):
    table, frame = predictions(), reordered(how, method)
    result = aggregate(ag.AUC(), frame.y_true, frame.y_pred * 2, sample_weight=frame.sample_weight)
    assert_one_pass(result, ag.AUC(), table)
    kept = frame[frame.id > 99]
    result = aggregate(ag.AUC(), {"y_true": kept.y_true, "y_pred": kept.y_pred})
    assert_one_pass(result, ag.AUC(), table.y_true[100:], table.y_pred[100:])
    both = frame[["y_true", "y_pred"]].to_dask_array()
    assert_one_pass(aggregate(ag.AUC(), both[:, 0], both[:, 1]), ag.AUC(), table.y_true, table.y_pred)


@pytest.mark.parametrize("how", ["merge", "shuffle", "set_index"])
def test_columns_shuffled_apart_are_right_or_refused(how, method):
    table, frame = predictions(), reordered(how, method)
    arrays = frame.y_true.to_dask_array(), frame.y_pred.to_dask_array()
    if method == "tasks":  # which keeps the order of rows
        assert_one_pass(aggregate(ag.AUC(), *arrays), ag.AUC(), table.y_true, table.y_pred)
        return
    other = frame.shuffle("id", shuffle_method=method)
    in_memory = table.y_true.to_numpy(), frame.y_pred.to_dask_array(lengths=True)
    for columns in arrays, (frame.y_true, arrays[1]), (frame.y_true, other.y_pred), in_memory:
        with pytest.raises(ValueError, match="another order of rows"):
            aggregate(ag.AUC(), *columns)


@pytest.mark.parametrize("lazy", [lambda table: table, lambda table: dd.from_pandas(table, npartitions=2)])
def test_the_names_of_score_columns_reach_the_metric(lazy):
    labels = da.from_array(np.array(["cat", "dog", "dog", "cat"]), 2)
    scores = pd.DataFrame({"dog": [0.1, 0.8, 0.7, 0.2], "cat": [0.9, 0.2, 0.3, 0.8]})
    assert aggregate(ag.Accuracy(classes=["cat", "dog"]), labels, lazy(scores)).compute() == 1


def test_scalars_and_no_weights():
    table, template = predictions()[["y_true", "y_pred"]], grouped_report()
    frame = dd.from_pandas(table, npartitions=3)
    arrays = {name: da.from_array(column.to_numpy(), 2500) for name, column in table.items()}
    for keywords in {"country": "de", "sample_weight": None}, {"country": None, "sample_weight": np.int8(2)}:
        for data in [frame], [frame.y_true, frame.y_pred], [arrays], arrays.values():
            assert_one_pass(aggregate(template, *data, **keywords), template, table, **keywords)
    assert_one_pass(aggregate(template, arrays | {"country": 7}), template, table, country=7)
    assert_one_pass(
        aggregate(ag.AUC(), frame, sample_weight=frame.y_pred), ag.AUC(), table, sample_weight=table.y_pred
    )


def test_no_row_is_late():
    table = predictions().assign(time=np.arange(6000.0)[::-1])
    live, frame = ag.Windowed(ag.AUC(), "10m", lateness="1s"), dd.from_pandas(table, npartitions=3)
    assert_one_pass(aggregate(live, frame), ag.Windowed(ag.AUC(), "10m"), table)


def test_whole_queries():
    table = predictions().assign(query=lambda rows: rows.id // 7).drop(columns="sample_weight")
    whole, expected = ag.NDCG(whole_queries=True), pytest.approx(ag.NDCG().evaluate(table))
    assert aggregate(whole, dd.from_pandas(table, npartitions=11)).compute() == expected
    scattered = dd.from_pandas(table.sample(frac=1, random_state=0, ignore_index=True), npartitions=3)
    assert aggregate(whole, scattered.shuffle("query")).compute() == expected
    with pytest.raises(ValueError, match="whole_queries"):
        aggregate(whole, scattered)


def test_a_task_stays_on_one_thread():
    threads = ag.MeanLoss(lambda y_true, y_pred: y_true * thread_count())
    with dask.config.set(scheduler="threads"):  # a cluster's workers have OMP_NUM_THREADS=1 anyway
        assert aggregate(threads, da.ones(4), da.ones(4)).compute() == 1


def test_a_lambda_travels():
    table, template = predictions(), ag.MeanLoss(lambda y_true, y_pred: abs(y_true - y_pred) ** 3)
    assert_one_pass(aggregate(template, dd.from_pandas(table, npartitions=10)), template, table)


def test_mistakes_are_named():
    frame = dd.from_pandas(predictions(), npartitions=2)
    with pytest.raises(ValueError, match="label"):
        aggregate(ag.AUC(columns={"y_true": "label"}), frame)
    with pytest.raises(ValueError, match="one length"):
        aggregate(ag.MAE(), da.ones(5), da.ones(6))
    with pytest.raises(ValueError, match="numbers of partitions"):
        aggregate(ag.MAE(), frame.y_true, frame.y_pred.repartition(npartitions=1))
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

"""The Spark adapter, on two local cores: as classic Spark, and through a Connect server in the same JVM."""

import socket
from datetime import UTC, date, datetime
from decimal import Decimal

import numpy as np
import pytest
from engine_cases import ROWS, assert_one_pass, grouped_report, predictions, run_documented_example
from pyspark import TaskContext
from pyspark.ml.linalg import Vectors
from pyspark.sql import SparkSession, functions
from sklearn.metrics import roc_auc_score

import aggregators as ag
from aggregators.engines._spark_tasks import PIECE_BYTES
from aggregators.engines.spark import aggregate, aggregate_by
from aggregators.testing import assert_same, sample_batch
from benchmarks._spark_session import local_spark

pytestmark = pytest.mark.filterwarnings("ignore:PySpark does not yet fully support pandas")


@pytest.fixture(scope="module")
def server():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with local_spark("local[2, 2]", port) as session:  # two attempts for each task
        yield session, port


@pytest.fixture(scope="module", params=["classic", "connect"])
def spark(request, server):
    classic, port = server
    if request.param == "classic":
        yield classic
        return
    with SparkSession.builder.remote(f"sc://127.0.0.1:{port}").create() as session:
        assert ".connect." in type(session.range(1)).__module__
        yield session


# For what happens on the executors alone, where the two are the same.
connect_only = pytest.mark.parametrize("spark", ["connect"], indirect=True)


def test_a_grouped_report_equals_one_pass(spark):
    table, template = predictions(), grouped_report()
    template.update(table[:10])
    frame = spark.createDataFrame(table).repartition(3)
    assert_one_pass(aggregate(template, frame), template, table)
    assert template.rows == 10


@connect_only
def test_the_executors_merge_as_a_tree(spark, monkeypatch):
    collected, frame = [], spark.range(0, 700, numPartitions=40).selectExpr("id y_true", "0 y_pred")
    collect = type(frame).collect
    monkeypatch.setattr(type(frame), "collect", lambda self: collected.extend(collect(self)) or collected)
    result = aggregate(ag.MAE(), frame)
    assert (result.rows, result.compute(), len(collected)) == (700, 349.5, 1)


@connect_only
def test_a_large_state_travels_in_pieces(spark):
    frame = spark.range(0, 2_200_000, numPartitions=2).selectExpr("id % 2 y_true", "double(id) y_pred")
    result = aggregate(ag.AUC(), frame)
    assert len(result.to_bytes()) > PIECE_BYTES
    assert_one_pass(result, ag.AUC(), np.arange(2_200_000) % 2, np.arange(2_200_000.0))


@pytest.mark.parametrize(("condition", "rows"), [("id < 2", 2), ("id < 0", 0), ("false", 0)])
def test_empty_partitions(spark, condition, rows):
    frame = spark.range(0, 100, numPartitions=3).selectExpr("id", "id y_true", "0.5 y_pred").where(condition)
    assert_one_pass(aggregate(ag.MAE(), frame), ag.MAE(), np.arange(rows), np.full(rows, 0.5))
    assert aggregate_by(ag.MAE(), frame, "id").count() == rows


def test_only_the_needed_columns_are_read(spark):
    frame = spark.range(10).selectExpr("id `a.label`", "id + 2 y_pred", "raise_error('read') unread")
    assert aggregate(ag.MAE(columns={"y_true": "a.label"}), frame).compute() == 2


def test_vectors_dense_sparse_and_null(spark):
    batch = sample_batch("multiclass", 100)
    vectors = [Vectors.dense(row) for row in batch["y_pred"]]
    vectors[::2] = [Vectors.sparse(4, enumerate(row)) for row in batch["y_pred"][::2]]
    rows = [*zip(batch["y_true"].tolist(), vectors, strict=True), (0, None)]
    template = ag.report("multiclass", columns={"y_pred": "probability"}, nan_policy="omit")
    result = aggregate(template, spark.createDataFrame(rows, ["y_true", "probability"]))
    assert_one_pass(result, template, [*batch["y_true"], None], [*batch["y_pred"], [0.25] * 4])
    assert result.skipped == 1


def test_a_probability_vector_in_the_binary_report(spark):
    table, template = predictions(100), ag.report("binary", columns={"y_pred": "probability"})
    rows = [(float(row.y_true), Vectors.dense(1 - row.y_pred, row.y_pred)) for row in table.itertuples()]
    result = aggregate(template, spark.createDataFrame(rows, ["y_true", "probability"]))
    assert_one_pass(result, template, table.y_true, table.y_pred)


@connect_only
def test_nullable_booleans_decimals_and_timestamps(spark):
    noon = datetime(2025, 1, 1, 12, tzinfo=UTC)
    rows = [(True, Decimal("0.9"), noon), (False, Decimal("0.2"), noon), (None, Decimal("0.5"), noon)]
    frame = spark.createDataFrame(rows, "y_true boolean, y_pred decimal(3, 2), time timestamp")
    result = aggregate(ag.Windowed(ag.AUC(nan_policy="omit"), "1h"), frame)
    assert (result.compute(), result.rows, result.skipped) == ({noon: 1.0}, 2, 1)


@connect_only
def test_no_row_is_late(spark):
    table = predictions().assign(time=np.arange(6000.0)[::-1]).sample(frac=1, random_state=0)
    live = ag.GroupBy(ag.Windowed(ag.AUC(), "10m", lateness="1s"), "country")
    result = aggregate(live, spark.createDataFrame(table))
    assert_one_pass(result, ag.GroupBy(ag.Windowed(ag.AUC(), "10m"), "country"), table)


@connect_only
def test_whole_queries_in_any_order(spark):
    table = predictions(25_000).assign(query=lambda rows: rows.id * 7 % 997).drop(columns="sample_weight")
    frame, whole = spark.createDataFrame(table), ag.NDCG(whole_queries=True)
    expected = ag.GroupBy(ag.NDCG(), "country").evaluate(table)
    assert aggregate(whole, frame).compute() == pytest.approx(ag.NDCG().evaluate(table))
    assert_same(aggregate(ag.GroupBy(whole, "country"), frame).compute(), expected)
    found = {row.country: row.ndcg for row in aggregate_by(whole, frame, "country").collect()}
    assert found == pytest.approx(expected)


def test_a_lambda_travels(spark):
    table, template = predictions(), ag.MeanLoss(lambda y_true, y_pred: abs(y_true - y_pred) ** 3)
    assert_one_pass(aggregate(template, spark.createDataFrame(table).repartition(3)), template, table)


def test_a_missing_column_is_named(spark):
    with pytest.raises(ValueError, match="y_pred"):
        aggregate(ag.AUC(), spark.range(3).select(functions.col("id").alias("y_true")))


@connect_only
def test_rows_stay_exact_when_a_task_fails_midway(spark, tmp_path):
    marker = tmp_path / "failed"

    def flaky_loss(y_true, y_pred):
        task = TaskContext.get()
        if task and task.attemptNumber() == 0 and 25_000 in y_true:  # in the task's third Arrow batch
            marker.touch()
            raise RuntimeError("lost executor")
        return y_true - y_pred

    frame = spark.range(0, 60_000, numPartitions=2).selectExpr("id y_true", "0 y_pred")
    result = aggregate(ag.MeanLoss(flaky_loss), frame)
    assert marker.exists()
    assert (result.rows, result.compute()) == (60_000, 29_999.5)


def test_groups_are_stored_and_rolled_up_exactly(spark, tmp_path):
    table, template = predictions(25_000), ag.report("binary")
    table["the.shop"] = np.where(table.id < 23_000, -1, table.id % 13)  # one group is cut into many batches
    table.loc[table.id < 23_000, "country"] = "fr"
    aggregate_by(template, spark.createDataFrame(table), ["country", "the.shop"]).write.parquet(
        f"{tmp_path}/a"
    )
    stored = spark.read.parquet(f"{tmp_path}/a")
    assert stored.columns == ["country", "the.shop", "rows", *template.scalars(), "state"]
    for result, keys in [
        (stored, ["country", "the.shop"]),
        (aggregate_by(template, stored, "country"), ["country"]),
    ]:
        lines = sorted(result.collect())
        for line, (key, group) in zip(lines, table.groupby(keys), strict=True):
            state = ag.from_bytes(line.state)
            assert (line[: len(keys)], line.rows) == (key, len(group))
            assert_one_pass(state, template, group)
            assert_same({name: line[name] for name in template.scalars()}, state.scalars())
        expected = roc_auc_score(group.y_true, group.y_pred, sample_weight=group.sample_weight)
        assert line.auc == pytest.approx(expected)
    assert_one_pass(aggregate(template, stored), template, table)


def test_keys_of_any_type_group_as_in_spark(spark):
    values = [None, 0.0, -0.0, float("nan"), float("nan"), 0.5, None]
    rows = [
        (value, date(2025, 1, 1 + n % 2), Decimal("1.5"), [1], n, 0) for n, value in enumerate(values * 2)
    ]
    frame = spark.createDataFrame(
        rows, "a double, b date, c decimal(2, 1), d array<int>, y_true int, y_pred int"
    )
    ours = aggregate_by(ag.MAE(), frame, list("abcd")).drop("state")
    theirs = frame.groupBy(*"abcd").agg(functions.count("*"), functions.avg("y_true"))
    assert [kind for _, kind in ours.dtypes] == [kind for _, kind in theirs.dtypes]
    found, expected = (
        sorted(repr(tuple(row)).replace("-0.0", "0.0") for row in each.collect()) for each in (ours, theirs)
    )
    assert found == expected


@connect_only
@pytest.mark.parametrize(
    "template",
    [
        ag.MAE(nan_policy="omit"),
        ag.Windowed(ag.MAE(nan_policy="omit"), 20),
        ag.Decayed(ag.MAE(nan_policy="omit"), 20),
    ],
    ids=repr,
)
def test_each_group_has_a_state_of_its_own(spark, template):
    table = predictions(100).assign(shop=np.arange(100) % 7, time=np.arange(100.0))
    table.loc[[3, 10, 11], "y_pred"] = np.nan
    table.loc[table.shop == 5, "y_pred"] = np.nan
    lines = sorted(aggregate_by(template, spark.createDataFrame(table), "shop").collect())
    for line, (_, group) in zip(lines, table.groupby("shop"), strict=True):
        assert_one_pass(ag.from_bytes(line.state), template, group)
        assert line.rows == group.y_pred.count()


@connect_only
def test_groups_of_sequences_and_of_classes(spark):
    rows = [(0, [1, 2], [1, 0]), (1, [-100, -100], [5, 5]), (2, [3, -100], [0, 0]), (3, [4, 4], [0, 0])]
    frame = spark.createDataFrame(rows, "id int, y_true array<int>, y_pred array<int>").coalesce(1)
    lines = sorted(aggregate_by(ag.Elementwise(ag.MAE(), ignore_index=-100), frame, "id").collect())
    np.testing.assert_equal([line[:3] for line in lines], [(0, 2, 1), (1, 0, np.nan), (2, 1, 3), (3, 2, 4)])
    columns = aggregate_by(ag.report("multiclass"), frame, "id").columns
    assert "f1_macro" in columns
    assert not any("class_accuracy" in name for name in columns)


def test_mistakes_in_aggregate_by_are_named_before_a_job_starts(spark):
    frame = spark.range(3).selectExpr("id", "1 y_true", "raise_error('read') y_pred", "'CA' state")
    for by, message in [("shop", "has only 'id'"), ([], "no column"), ("state", "two columns named 'state'")]:
        with pytest.raises(ValueError, match=message):
            aggregate_by(ag.MAE(), frame, by)
    with pytest.raises(ValueError, match="both rows to count and a binary"):
        aggregate_by(ag.MAE(), frame.withColumn("state", frame["state"].cast("binary")), "id")
    with pytest.raises(TypeError, match="holds no code"):
        aggregate_by(ag.MeanLoss(lambda y_true, y_pred: y_true), frame, "id")


@connect_only
def test_states_of_another_metric_are_refused(spark):
    states = aggregate_by(ag.MAE(), spark.range(3).selectExpr("id", "1 y_true", "0 y_pred"), "id")
    with pytest.raises(Exception, match="cannot merge MAE into MSE"):
        aggregate(ag.MSE(), states)


@connect_only
def test_the_documented_examples(spark, tmp_path, capsys):
    names = run_documented_example("Spark", tmp_path, spark=spark)
    assert (
        sum(
            row.rows
            for row in run_documented_example("Many groups", tmp_path, **names)["countries"].collect()
        )
        == ROWS
    )
    assert capsys.readouterr().out.startswith("{'br': {")

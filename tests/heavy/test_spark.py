"""The Spark adapter, on a local session of two cores."""

from datetime import UTC, datetime
from decimal import Decimal

import pytest
from engine_cases import assert_one_pass, grouped_report, predictions, run_documented_example
from pyspark import TaskContext
from pyspark.ml.linalg import Vectors
from pyspark.sql import functions

import aggregators as ag
from aggregators.engines.spark import aggregate
from aggregators.testing import sample_batch
from benchmarks._spark_session import local_spark


@pytest.fixture(scope="module")
def spark():
    with local_spark("local[2, 2]") as session:  # two attempts for each task
        yield session


def test_a_grouped_report_equals_one_pass(spark):
    table, template = predictions(), grouped_report()
    template.update(table[:10])
    frame = spark.createDataFrame(table).repartition(9)  # enough for a level between executors and driver
    assert_one_pass(aggregate(template, frame), template, table)
    assert template.rows == 10


@pytest.mark.parametrize("condition", ["id < 2", "id < 0", "false"])
def test_empty_partitions(spark, condition):
    frame = spark.range(0, 100, numPartitions=3).selectExpr("id", "id y_true", "0.5 y_pred").where(condition)
    assert_one_pass(aggregate(ag.MAE(), frame), ag.MAE(), frame.toArrow())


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


def test_nullable_booleans_decimals_and_timestamps(spark):
    noon = datetime(2025, 1, 1, 12, tzinfo=UTC)
    rows = [(True, Decimal("0.9"), noon), (False, Decimal("0.2"), noon), (None, Decimal("0.5"), noon)]
    frame = spark.createDataFrame(rows, "y_true boolean, y_pred decimal(3, 2), time timestamp")
    result = aggregate(ag.Windowed(ag.AUC(nan_policy="omit"), "1h"), frame)
    assert (result.compute(), result.rows, result.skipped) == ({noon: 1.0}, 2, 1)


def test_a_lambda_travels(spark):
    table, template = predictions(), ag.MeanLoss(lambda y_true, y_pred: abs(y_true - y_pred) ** 3)
    assert_one_pass(aggregate(template, spark.createDataFrame(table).repartition(7)), template, table)


def test_a_missing_column_is_named(spark):
    with pytest.raises(ValueError, match="y_pred"):
        aggregate(ag.AUC(), spark.range(3).select(functions.col("id").alias("y_true")))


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


def test_the_documented_example(spark, tmp_path, capsys):
    run_documented_example("Spark", tmp_path)
    assert capsys.readouterr().out.startswith("{'br': {")

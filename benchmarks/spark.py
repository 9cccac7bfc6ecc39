"""Exact AUC on Spark, against Spark ML's evaluator; and by group, against scikit-learn in applyInPandas."""

import tempfile

from benchmarks._spark_session import local_spark
from benchmarks.harness import Race, check_agreement, print_table, section, timed, workload


@workload("Exact AUC of a cached Spark frame, local[2]", rows=5_000_000, floor=4, goal=4)
def spark_auc(rows):
    from pyspark.ml.evaluation import BinaryClassificationEvaluator

    import aggregators as ag
    from aggregators.engines.spark import aggregate

    scores = local_spark().range(0, rows, numPartitions=2).selectExpr("rand(0) y_pred")
    frame = scores.selectExpr("double(rand(100) < y_pred) y_true", "y_pred").cache()
    frame.count()
    # The evaluator keeps its default of 1,000 bins, so its value is approximate.
    evaluator = BinaryClassificationEvaluator(rawPredictionCol="y_pred", labelCol="y_true")
    peers = {"BinaryClassificationEvaluator": lambda: evaluator.evaluate(frame)}
    return Race(lambda: aggregate(ag.AUC(), frame).compute(), peers, tolerance=1e-4)


@section("Exact AUC of each group of a cached Spark frame, written to Parquet, local[2]")
def spark_groups(scale):
    """The peer takes minutes, so each side is timed once, after both have warmed up on a small frame."""
    import pandas as pd
    from sklearn.metrics import roc_auc_score

    import aggregators as ag
    from aggregators.engines.spark import aggregate_by

    spark, rows = local_spark(), round(10_000_000 * scale)
    groups = max(1, rows // 100)
    scores = spark.range(0, rows, numPartitions=2).selectExpr(
        "rand(0) y_pred", f"int(rand(5) * {groups}) shop"
    )
    frame = scores.selectExpr("shop", "double(rand(100) < y_pred) y_true", "y_pred").cache()
    frame.count()

    def scikit_learn(key, group):
        return pd.DataFrame({"shop": [key[0]], "auc": [roc_auc_score(group["y_true"], group["y_pred"])]})

    def peer(frame):
        return frame.groupBy("shop").applyInPandas(scikit_learn, "shop int, auc double")

    def ours(frame):
        return aggregate_by(ag.AUC(), frame, "shop")

    def rolled_up(states):
        return aggregate_by(ag.AUC(), states.withColumn("region", states["shop"] % 100), "region")

    def seconds(job, frame, folder):
        return timed(lambda: job(frame).write.parquet(folder, mode="overwrite"))[0]

    def values(result, key):
        return result.orderBy(key).select("auc").toArrow()["auc"]

    with tempfile.TemporaryDirectory() as folder:
        for job in ours, peer:
            seconds(job, frame.where("shop < 200"), f"{folder}/warm-up")
        our_time, peer_time = seconds(ours, frame, f"{folder}/ours"), seconds(peer, frame, f"{folder}/peer")
        states, theirs = (spark.read.parquet(f"{folder}/{side}") for side in ("ours", "peer"))
        check_agreement(values(states, "shop"), values(theirs, "shop"), 1e-9, "we disagree with scikit-learn")
        roll_up_time = seconds(rolled_up, states, f"{folder}/regions")
        regions = spark.read.parquet(f"{folder}/regions")
        check_agreement(
            values(regions, "region"), values(rolled_up(frame), "region"), 1e-9, "the roll-up differs"
        )
    frame.unpersist()
    times = [f"{each:.1f}" for each in (our_time, peer_time)]
    print_table(
        [
            "Rows",
            "Groups",
            "aggregate_by, s",
            "applyInPandas, s",
            "Ratio",
            "Goal",
            "Roll-up of the states, s",
        ],
        [[f"{rows:,}", f"{groups:,}", *times, f"{peer_time / our_time:.1f}x", "10x", f"{roll_up_time:.1f}"]],
    )

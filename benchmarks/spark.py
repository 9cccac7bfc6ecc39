"""Exact AUC on Spark, against Spark ML's own evaluator."""

from benchmarks._spark_session import local_spark
from benchmarks.harness import Race, workload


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

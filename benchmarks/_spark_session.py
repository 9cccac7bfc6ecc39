"""A Spark session on two cores, reachable only from this machine."""

import os
import sys
from pathlib import Path


def local_spark(master: str = "local[2]"):
    from pyspark.sql import SparkSession

    os.environ.update(SPARK_LOCAL_IP="127.0.0.1", PYSPARK_PYTHON=sys.executable)
    settings = {
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.memory": "4g",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.log.level": "OFF",
        "spark.executorEnv.PYTHONPATH": str(Path(__file__).parent.parent),
    }
    return SparkSession.builder.master(master).config(map=settings).getOrCreate()

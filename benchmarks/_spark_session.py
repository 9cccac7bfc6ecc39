"""A Spark session on two cores, reachable only from this machine."""

import os
import sys
from pathlib import Path


def local_spark(master: str = "local[2]", connect_port: int | None = None):
    """With `connect_port`, it also serves Spark Connect there."""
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
    if connect_port is not None:
        settings |= {
            "spark.plugins": "org.apache.spark.sql.connect.SparkConnectPlugin",
            "spark.connect.grpc.binding.address": "127.0.0.1",
            "spark.connect.grpc.binding.port": connect_port,
        }
    return SparkSession.builder.master(master).config(map=settings).getOrCreate()

"""Processes killed with SIGKILL at random moments lose no row and count none twice."""

import json
import os
import random
import signal
import subprocess
import sys
import time
from pathlib import Path

import confluent_kafka
import pytest
import redis
from engine_cases import assert_one_pass, predictions

import aggregators as ag

ROOT = Path(__file__).parents[2]
KILLS = 20
ROWS_PER_KILL = 1000
TABLE = predictions(KILLS * ROWS_PER_KILL)[["y_true", "y_pred"]]
ENVIRONMENT = os.environ | {"PYTHONPATH": str(ROOT)}


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.002)


def kill_at_work(command, path, rng):
    """Run a command until it has saved, and kill it a random moment later."""

    def last_save():
        return path.stat().st_mtime_ns if path.exists() else None

    before = last_save()
    with subprocess.Popen(command, env=ENVIRONMENT) as process:
        try:
            wait_until(lambda: last_save() != before or process.poll() is not None)
            time.sleep(rng.uniform(0, 0.03))
        finally:
            process.kill()
    assert process.returncode == -signal.SIGKILL


def check_consumer(example, address, publish, path):
    command = [sys.executable, ROOT / "examples" / example, address, "predictions", path]
    rng, interrupted = random.Random(0), 0
    for end in range(ROWS_PER_KILL, len(TABLE) + 1, ROWS_PER_KILL):
        publish(TABLE[end - ROWS_PER_KILL : end].to_dict("records"))
        kill_at_work([*command, "--follow", "--batch-size=7"], path, rng)
        interrupted += ag.load(path).rows < end
    assert interrupted > KILLS // 2
    for _ in range(2):  # the second run finds nothing new
        subprocess.run(command, env=ENVIRONMENT, check=True, timeout=120)
        assert_one_pass(ag.load(path), ag.report("binary"), TABLE)


@pytest.fixture
def redis_url(tmp_path_factory):
    directory = tmp_path_factory.mktemp("redis")
    socket = directory / "socket"
    command = ["redis-server", "--port", "0", "--unixsocket", socket, "--save", "", "--dir", directory]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as server:
        try:
            wait_until(socket.exists)
            yield f"unix://{socket}"
        finally:
            server.terminate()


def test_the_redis_consumer_resumes_exactly(redis_url, tmp_path):
    def publish(rows):
        with redis.Redis.from_url(redis_url) as client, client.pipeline() as pipeline:
            for row in rows:
                pipeline.xadd("predictions", row)
            pipeline.execute()

    check_consumer("redis_consumer.py", redis_url, publish, tmp_path / "state.npz")


def test_the_kafka_consumer_resumes_exactly(tmp_path):
    producer = confluent_kafka.Producer({"test.mock.num.brokers": 1})  # the mock cluster lives in this client
    cluster = producer.list_topics("predictions", timeout=30)
    [broker] = cluster.brokers.values()
    partitions = len(cluster.topics["predictions"].partitions)
    assert (broker.host, partitions > 1) == ("127.0.0.1", True)

    def publish(rows):
        for number, row in enumerate(rows):
            producer.produce("predictions", json.dumps(row), partition=number % partitions)
        assert producer.flush(30) == 0

    check_consumer("kafka_consumer.py", f"{broker.host}:{broker.port}", publish, tmp_path / "state.npz")


SAVE_FOREVER = """
import sys, numpy as np, aggregators as ag
auc = ag.AUC()
auc.update(np.arange(500_000) % 2, np.arange(500_000.0))
while True:
    auc.update(1, 0.5)
    auc.save(sys.argv[1], metadata=auc.rows)
"""


def test_a_killed_save_leaves_a_whole_file(tmp_path):
    path, rng = tmp_path / "state.npz", random.Random(0)
    for _ in range(KILLS):
        kill_at_work([sys.executable, "-c", SAVE_FOREVER, path], path, rng)
        auc, rows = ag.load_with_metadata(path)
        assert auc.rows == rows > 500_000
    assert list(tmp_path.glob(".*.tmp")), "no kill fell inside a save"

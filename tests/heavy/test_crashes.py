"""Processes killed with SIGKILL at random moments lose no row and count none twice."""

import os
import random
import signal
import subprocess
import sys
import time
from pathlib import Path

from brokers import MockTopic, redis_server, wait_until
from engine_cases import assert_one_pass, predictions

import aggregators as ag

ROOT = Path(__file__).parents[2]
KILLS = 20
ROWS_PER_KILL = 1000
TABLE = predictions(KILLS * ROWS_PER_KILL)[["y_true", "y_pred"]]
ENVIRONMENT = os.environ | {"PYTHONPATH": str(ROOT)}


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


def check_consumer(example, broker, path):
    command = [sys.executable, ROOT / "examples" / example, broker.address, "predictions", path]
    rng, interrupted = random.Random(0), 0
    for end in range(ROWS_PER_KILL, len(TABLE) + 1, ROWS_PER_KILL):
        broker.publish(TABLE[end - ROWS_PER_KILL : end].to_dict("records"))
        kill_at_work([*command, "--follow", "--batch-size=7"], path, rng)
        interrupted += ag.load(path).rows < end
    assert interrupted > KILLS // 2
    for _ in range(2):  # the second run finds nothing new
        subprocess.run(command, env=ENVIRONMENT, check=True, timeout=120)
        assert_one_pass(ag.load(path), ag.report("binary"), TABLE)


def test_the_redis_consumer_resumes_exactly(tmp_path):
    with redis_server() as stream:
        check_consumer("redis_consumer.py", stream, tmp_path / "state.npz")


def test_the_kafka_consumer_resumes_exactly(tmp_path):
    check_consumer("kafka_consumer.py", MockTopic(), tmp_path / "state.npz")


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

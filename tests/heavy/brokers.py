"""A real Redis server on a Unix socket, and the Kafka client's mock cluster. Each holds "predictions"."""

import json
import subprocess
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import confluent_kafka
import redis


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.002)


class RedisStream:
    def __init__(self, address):
        self.address, self.client = address, redis.Redis.from_url(address, decode_responses=True)

    def is_up(self):
        with suppress(redis.ConnectionError):
            return self.client.ping()

    def publish(self, rows):
        """Returns the entries' ids."""
        with self.client.pipeline() as pipeline:
            for row in rows:
                pipeline.xadd("predictions", row)
            return pipeline.execute()


@contextmanager
def redis_server():
    with tempfile.TemporaryDirectory() as directory:  # pytest's own are too long for a socket's path
        socket = Path(directory, "socket")
        command = ["redis-server", "--port", "0", "--unixsocket", socket, "--save", "", "--dir", directory]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as server:
            try:
                stream = RedisStream(f"unix://{socket}")
                wait_until(stream.is_up)
                yield stream
            finally:
                server.terminate()


class MockTopic:
    def __init__(self):
        self.producer = confluent_kafka.Producer({"test.mock.num.brokers": 1})  # the cluster lives in it
        cluster = self.producer.list_topics("predictions", timeout=30)
        [broker] = cluster.brokers.values()
        self.address = f"{broker.host}:{broker.port}"
        self.partitions = len(cluster.topics["predictions"].partitions)
        assert (broker.host, self.partitions > 1) == ("127.0.0.1", True)

    def publish(self, rows, partition=None):
        """Send dicts as JSON, and bytes or None as they are: to one partition, or to each in turn."""
        for number, row in enumerate(rows):
            value = json.dumps(row) if isinstance(row, dict) else row
            self.producer.produce(
                "predictions", value, partition=number % self.partitions if partition is None else partition
            )
        assert self.producer.flush(30) == 0

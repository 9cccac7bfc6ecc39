"""Evaluate a Kafka topic, and resume after a crash with no row lost or counted twice.

    python examples/kafka_consumer.py localhost:9092 predictions state.npz

Each message is JSON with `y_true` and `y_pred`. The offsets are saved in the same atomic write as
the state. They are never committed to Kafka: a crash between a save and a commit would repeat rows.
"""

import argparse
import json
from pathlib import Path

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, KafkaException, TopicPartition

import aggregators as ag

SETTINGS = {
    "group.id": "aggregators",  # required, though the group is never joined
    "enable.auto.commit": False,
    "enable.partition.eof": True,
    "auto.offset.reset": "error",  # stop if unread messages have expired, rather than skip them
}


def consume(brokers: str, topic: str, path: Path, batch_size: int, follow: bool) -> ag.Aggregator:
    """Count the messages that the state at `path` hasn't seen."""
    report, offsets = ag.load_with_metadata(path) if path.exists() else (ag.report("binary"), {})
    with Consumer({"bootstrap.servers": brokers, **SETTINGS}) as consumer:
        found = consumer.list_topics(topic, timeout=30).topics[topic]
        if found.error:
            raise KafkaException(found.error)
        unfinished = set(found.partitions)
        consumer.assign([TopicPartition(topic, p, offsets.get(p, OFFSET_BEGINNING)) for p in unfinished])
        while follow or unfinished:
            rows = []
            for message in consumer.consume(batch_size, timeout=1):
                if not message.error():
                    rows.append(json.loads(message.value()))
                    offsets[message.partition()] = message.offset() + 1
                elif message.error().code() == KafkaError._PARTITION_EOF:
                    unfinished.discard(message.partition())
                else:
                    raise KafkaException(message.error())
            if rows:
                report.update([row["y_true"] for row in rows], [row["y_pred"] for row in rows])
                report.save(path, metadata=offsets)
    return report


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("brokers")
    parser.add_argument("topic")
    parser.add_argument("path", type=Path, help="the saved state")
    parser.add_argument("--batch-size", type=int, default=10_000, help="most messages between two saves")
    parser.add_argument("--follow", action="store_true", help="wait for new messages at the end")
    print(consume(**vars(parser.parse_args())).compute())

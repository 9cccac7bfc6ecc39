"""Evaluate a Kafka topic, and resume after a crash with no row lost or counted twice.

    python examples/kafka_consumer.py localhost:9092 predictions state.npz

Each message is JSON with `y_true` and `y_pred`. The offsets are saved in the same atomic write as
the state. They are never committed to Kafka: a crash between a save and a commit would repeat rows.
"""

import argparse
import json
import sys
import time
from pathlib import Path

from confluent_kafka import Consumer, KafkaError, KafkaException, Message, TopicPartition

import aggregators as ag

SETTINGS = {
    "group.id": "aggregators",  # required, though the group is never joined
    "enable.auto.commit": False,
    "enable.partition.eof": True,
}
REFRESH_SECONDS = 5  # between two looks for new partitions


def partitions_of(consumer: Consumer, topic: str) -> set[int]:
    found = consumer.list_topics(topic, timeout=30).topics[topic]
    if found.error:
        raise KafkaException(found.error)
    return set(found.partitions)


def oldest_offsets(consumer: Consumer, topic: str) -> dict[int, int]:
    return {
        partition: consumer.get_watermark_offsets(TopicPartition(topic, partition), timeout=30)[0]
        for partition in partitions_of(consumer, topic)
    }


def count(report: ag.Aggregator, message: Message, skip_bad: bool) -> None:
    if message.value() is None:  # a tombstone, which holds no row
        return
    try:
        row = json.loads(message.value())
        report.update(float(row["y_true"]), float(row["y_pred"]))
    except (KeyError, OverflowError, RecursionError, TypeError, ValueError) as error:
        problem = f"bad message at partition {message.partition()}, offset {message.offset()}: {error!r}"
        if not skip_bad:
            sys.exit(f"{problem}\nPass --skip-bad to go on without it.")
        print(f"skipped a {problem}", file=sys.stderr)


def consume(
    brokers: str,
    topic: str,
    path: Path,
    batch_size: int,
    follow: bool,
    skip_bad: bool = False,
    skip_lost: bool = False,
) -> ag.Aggregator:
    """Count the messages that the state at `path` hasn't seen."""
    settings = {"bootstrap.servers": brokers, "auto.offset.reset": "earliest" if skip_lost else "error"}
    with Consumer(SETTINGS | settings) as consumer:
        if not path.exists():  # an empty partition gets an offset too, so that a later loss shows
            ag.report("binary").save(path, metadata=oldest_offsets(consumer, topic))
        report, offsets = ag.load_with_metadata(path)
        assigned, unfinished, refresh_at = set(), set(), 0.0
        while follow or unfinished or not assigned:
            if time.monotonic() >= refresh_at:
                new = partitions_of(consumer, topic) - assigned  # one that was added later starts at 0
                consumer.incremental_assign([TopicPartition(topic, p, offsets.get(p, 0)) for p in new])
                assigned, unfinished = assigned | new, unfinished | new
                refresh_at = time.monotonic() + REFRESH_SECONDS
            saved = offsets.copy()
            for message in consumer.consume(batch_size, timeout=1):
                partition, error = message.partition(), message.error()
                if not error:
                    count(report, message, skip_bad)
                    offsets[partition] = message.offset() + 1
                elif error.code() == KafkaError._PARTITION_EOF:
                    offsets[partition] = message.offset()
                    unfinished.discard(partition)
                elif error.code() == KafkaError._AUTO_OFFSET_RESET:
                    sys.exit(
                        f"partition {partition} lost unread messages from offset {offsets.get(partition, 0)}."
                        "\nPass --skip-lost to go on from the oldest one that is left."
                    )
                else:
                    raise KafkaException(error)
            if offsets != saved:
                report.save(path, metadata=offsets)
    return report


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("brokers")
    parser.add_argument("topic")
    parser.add_argument("path", type=Path, help="the saved state")
    parser.add_argument("--batch-size", type=int, default=10_000, help="most messages between two saves")
    parser.add_argument("--follow", action="store_true", help="wait for new messages at the end")
    parser.add_argument("--skip-bad", action="store_true", help="name each bad message, and go on")
    parser.add_argument("--skip-lost", action="store_true", help="go on if unread messages have expired")
    print(consume(**vars(parser.parse_args())).compute())

"""Evaluate a Redis stream, and resume after a crash with no row lost or counted twice.

    python examples/redis_consumer.py redis://localhost:6379 predictions state.npz

Each entry has the fields `y_true` and `y_pred`. The id of the last entry counted is saved in the
same atomic write as the state, so the two can't disagree.
"""

import argparse
from pathlib import Path

import redis

import aggregators as ag


def consume(url: str, stream: str, path: Path, batch_size: int, follow: bool) -> ag.Aggregator:
    """Count the entries that the state at `path` hasn't seen."""
    report, last_id = ag.load_with_metadata(path) if path.exists() else (ag.report("binary"), "0-0")
    client = redis.Redis.from_url(url, decode_responses=True)
    while True:
        reply = client.xread({stream: last_id}, count=batch_size, block=1000 if follow else None)
        if reply:
            ids, rows = zip(*reply[0][1], strict=True)
            report.update([int(row["y_true"]) for row in rows], [float(row["y_pred"]) for row in rows])
            last_id = ids[-1]
            report.save(path, metadata=last_id)
        elif not follow:
            return report


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("url")
    parser.add_argument("stream")
    parser.add_argument("path", type=Path, help="the saved state")
    parser.add_argument("--batch-size", type=int, default=10_000, help="most entries between two saves")
    parser.add_argument("--follow", action="store_true", help="wait for new entries at the end")
    print(consume(**vars(parser.parse_args())).compute())

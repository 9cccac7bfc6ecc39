"""Evaluate a Redis stream, and resume after a crash with no row lost or counted twice.

    python examples/redis_consumer.py redis://localhost:6379 predictions state.npz

Each entry has the fields `y_true` and `y_pred`. The position in the stream is saved in the same atomic
write as the state, so the two can't disagree. It needs Redis 7, which counts the entries ever added.
"""

import argparse
import sys
from pathlib import Path

import redis

import aggregators as ag


def read_after(client: redis.Redis, stream: str, last_id: str, most: int) -> tuple[list, int, int]:
    """The next entries, and how many the stream had ever been given and had removed, all at one moment."""
    if not client.exists(stream):
        return [], 0, 0
    entries, info = client.pipeline().xrange(stream, f"({last_id}", count=most).xinfo_stream(stream).execute()
    return entries, info["entries-added"], info["entries-added"] - info["length"]


def count(report: ag.Aggregator, entry_id: bytes, fields: dict[bytes, bytes], skip_bad: bool) -> None:
    try:
        report.update(float(fields[b"y_true"]), float(fields[b"y_pred"]))
    except (KeyError, ValueError) as error:
        problem = f"bad entry {entry_id.decode()}: {error!r}"
        if not skip_bad:
            sys.exit(f"{problem}\nPass --skip-bad to go on without it.")
        print(f"skipped a {problem}", file=sys.stderr)


def consume(
    url: str,
    stream: str,
    path: Path,
    batch_size: int,
    follow: bool,
    skip_bad: bool = False,
    skip_lost: bool = False,
) -> ag.Aggregator:
    """Count the entries that the state at `path` hasn't seen."""
    client = redis.Redis.from_url(url)
    if not path.exists():  # what was removed before the first run is not lost
        ag.report("binary").save(path, metadata=["0-0", read_after(client, stream, "0-0", 1)[2]])
    report, position = ag.load_with_metadata(path)
    # `passed` is how many of the entries ever added lie behind us: where only an id was saved, one a row.
    last_id, passed = (position, report.rows) if isinstance(position, str) else position
    while True:
        entries, added, removed = read_after(client, stream, last_id, batch_size)
        caught_up = len(entries) < batch_size
        # Trimming shows at once. An entry deleted from the middle shows when the end is reached.
        lost = added - passed - len(entries) if caught_up else max(removed - passed, 0)
        if lost:
            problem = f"lost {lost} unread entries" if lost > 0 else "was deleted or replaced"
            if not skip_lost:
                sys.exit(f"the stream {problem}.\nPass --skip-lost to go on with what is left.")
            print(f"the stream {problem}", file=sys.stderr)
        for entry_id, fields in entries:
            count(report, entry_id, fields, skip_bad)
            last_id = entry_id.decode()
        if entries or lost:
            passed += lost + len(entries)
            report.save(path, metadata=[last_id, passed])
        elif follow:
            client.xread({stream: last_id}, count=1, block=1000)  # only to wait
        else:
            return report


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("url")
    parser.add_argument("stream")
    parser.add_argument("path", type=Path, help="the saved state")
    parser.add_argument("--batch-size", type=int, default=10_000, help="most entries between two saves")
    parser.add_argument("--follow", action="store_true", help="wait for new entries at the end")
    parser.add_argument("--skip-bad", action="store_true", help="name each bad entry, and go on")
    parser.add_argument("--skip-lost", action="store_true", help="go on if unread entries have been removed")
    print(consume(**vars(parser.parse_args())).compute())

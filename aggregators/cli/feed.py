"""Feed files to an aggregator. Threads read and parse ahead; rows are counted here, in order."""

import signal
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from queue import Empty, Full, Queue
from typing import Any, NamedTuple

from aggregators import InputError
from aggregators.cli.columns import Columns
from aggregators.cli.errors import BadValue, Problem
from aggregators.cli.readers import Piece

POLL = 0.05  # seconds


class Parcel(NamedTuple):
    columns: Columns
    piece: Piece
    batch: Future[dict[str, Any]]


class Feed:
    """One pass over some files. Afterwards, `stopped_by` is the signal that cut it short, if one did."""

    def __init__(self, files: Iterable[Columns], jobs: int) -> None:
        self.stopped_by: int | None = None
        self._files = files
        self._pool = ThreadPoolExecutor(jobs)
        self._queue: Queue[Parcel | Exception | None] = Queue(jobs)
        self._over = threading.Event()
        self._in_pipe = False

    def into(self, agg: Any, tick: Callable[[str, float], None]) -> None:
        """Count every row. `tick` gets a file's name and the share of it read, also while no rows come."""
        reader = threading.Thread(target=self._read, daemon=True)
        file, share = "", 0.0
        try:
            with self._catching_signals():
                reader.start()
                while not self.stopped_by:
                    with suppress(Empty):
                        parcel = self._queue.get(timeout=POLL)
                        if parcel is None or self.stopped_by:  # a stopped writer may leave half a row
                            break
                        if isinstance(parcel, Exception):
                            raise parcel
                        _count(parcel, agg)
                        file, share = parcel.columns.source.name, parcel.columns.source.share_read
                    tick(file, share)
        finally:
            # Python must not exit while a thread is inside Arrow. One that waits on a pipe is not.
            self._over.set()
            reader.join(2 * POLL if self._in_pipe else 5)
            self._pool.shutdown(cancel_futures=True)

    def _read(self) -> None:
        try:
            for columns in self._files:
                self._in_pipe = columns.source.is_pipe
                for number, piece in enumerate(columns.pieces()):
                    batch = self._pool.submit(columns.batch, piece)
                    if not self._put(Parcel(columns, piece, batch)):
                        return
                    if number == 0:  # it settles the decimal mark and the order of dates for the rest
                        batch.exception()
            self._put(None)
        except Exception as error:
            self._put(error)

    def _put(self, item: Parcel | Exception | None) -> bool:
        while not self._over.is_set():
            with suppress(Full):
                self._queue.put(item, timeout=POLL)
                return True
        return False

    @contextmanager
    def _catching_signals(self) -> Iterator[None]:
        """Let Ctrl-C and `kill` take effect between batches, so that what was counted is whole."""

        def stop(number: int, frame: object) -> None:
            self.stopped_by = number

        before = {number: signal.signal(number, stop) for number in (signal.SIGINT, signal.SIGTERM)}
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)


def _count(parcel: Parcel, agg: Any) -> None:
    reworded = parcel.columns.request.reworded
    try:
        if batch := parcel.batch.result():
            agg.update(parcel.columns.numbered(batch))
    except (BadValue, InputError) as error:
        column = parcel.columns.roles.get(error.column or "", error.column)  # some faults name only the role
        raise Problem(
            reworded(error.problem) if isinstance(error, InputError) else error.problem,
            file=parcel.columns.source.name,
            place="" if error.row is None else parcel.piece.place(error.row),
            column=",".join(column) if isinstance(column, tuple | list) else column,
        ) from None
    except (ValueError, TypeError) as error:
        raise Problem(reworded(str(error)), file=parcel.columns.source.name) from None

"""Feed files to an aggregator. Threads read and parse ahead; rows are counted here, in order."""

import os
import signal
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from queue import Empty, Full, Queue
from typing import Any, NamedTuple

import numpy as np

from aggregators import InputError
from aggregators.cli.errors import BadValue, Problem, flag, say
from aggregators.cli.readers import Piece
from aggregators.cli.rows.columns import LABEL_PREFIX, Batch, Columns
from aggregators.cli.saved.provenance import PIPE, Fingerprint, Input

POLL = 0.05  # seconds
# Torn lines are rare. Many bad ones, even among good ones, point to a wrong option or an unknown label.
MOST_BAD_LINES = 100
GOOD_ROWS_PER_BAD_LINE = 10  # so many good rows take one off the count of bad lines
STOP_SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]


class Parsing(NamedTuple):
    """A piece of a file, on its way to becoming a batch."""

    columns: Columns
    fingerprint: Fingerprint
    piece: Piece
    batch: Future[Batch]


class Feed:
    """One pass over some files, leaving out what the `earlier` inputs of a resumed state hold.

    Afterwards, `stopped_by` is the signal that cut it short, if one did.
    """

    def __init__(self, files: Iterable[Columns], jobs: int | None, earlier: Sequence[Input] = ()) -> None:
        self.stopped_by: int | None = None
        self.pieces = 0  # counted so far
        self._files, self._earlier = files, earlier
        self._counted: dict[str, Input] = {}  # by run
        jobs = jobs or min(4, os.cpu_count() or 1)
        self._pool = ThreadPoolExecutor(jobs)
        self._queue: Queue[Parsing | Exception | None] = Queue(jobs)
        self._over = threading.Event()
        self._in_pipe = False
        self._has_skipped, self._recent_bad_lines = False, 0.0

    @property
    def inputs(self) -> list[Input]:
        """What has been counted, now and earlier."""
        earlier = {each.run for each in self._earlier}
        new = (each for run, each in self._counted.items() if run not in earlier)
        return [*(self._counted.get(each.run, each) for each in self._earlier), *new]

    def run(self, count: Callable[[Batch], None], tick: Callable[[str, float], None]) -> None:
        """Count every row. `tick` gets a file's name and the share of it read, also while no rows come."""
        reader = threading.Thread(target=self._read, daemon=True)
        file, share = "", 0.0
        try:
            with self._catching_signals():
                reader.start()
                while not self.stopped_by:
                    with suppress(Empty):
                        parsing = self._queue.get(timeout=POLL)
                        if parsing is None or self.stopped_by:  # a stopped writer may leave half a row
                            break
                        if isinstance(parsing, Exception):
                            raise parsing
                        self._count(parsing, parsing.batch.result, count)
                        self.pieces += 1
                        file, share = parsing.columns.source.name, parsing.columns.source.share_read
                    tick(file, share)
        finally:
            # Python must not exit while a thread is inside Arrow. One that waits on a pipe may be left.
            self._over.set()
            reader.join(2 * POLL if self._in_pipe else 5)
            self._pool.shutdown(cancel_futures=True)

    def _read(self) -> None:
        try:
            for columns in self._files:
                self._in_pipe = columns.source.is_pipe
                fingerprint, pieces = Fingerprint(_new_input(columns)), columns.pieces()
                if earlier := list(filter(fingerprint.input.shares_keys, self._earlier)):
                    pieces = fingerprint.after_replay(pieces, earlier, columns.source.is_stream)
                for number, piece in enumerate(pieces):
                    batch = self._pool.submit(columns.batch, piece)
                    if not self._put(Parsing(columns, fingerprint, piece, batch)):
                        return
                    if number == 0:  # it settles the decimal mark and the order of dates for the rest
                        batch.exception()
            self._put(None)
        except Exception as error:
            self._put(error)

    def _put(self, item: Parsing | Exception | None) -> bool:
        while not self._over.is_set():
            with suppress(Full):
                self._queue.put(item, timeout=POLL)
                return True
        return False

    def _count(self, parsing: Parsing, parse: Callable[[], Batch], count: Callable[[Batch], None]) -> None:
        """Count a piece. If bad lines are skipped, it is halved until each of them stands alone."""
        columns, fingerprint, piece, _ = parsing
        batch: Batch = {}
        try:
            with explained(columns, partial(columns.reader.place, piece)):
                if batch := parse():
                    columns.count(batch, piece, count)
                    made_up = len(next(iter(batch.values()))) / GOOD_ROWS_PER_BAD_LINE
                    self._recent_bad_lines = max(0, self._recent_bad_lines - made_up)
        except Problem as problem:
            if not (columns.request.reading.skip_bad_lines and problem.place and piece.batch is None):
                raise
            if halves := piece.halves():
                for half in halves:
                    self._count(parsing._replace(piece=half), partial(columns.batch, half), count)
                return
            self._skip(problem)
            fingerprint.input.bad_lines += 1
            self._counted[fingerprint.input.run], batch = fingerprint.input, {}
            if piece.lacked_line_end:  # a resumed run may find it whole
                fingerprint.input.ends_torn = True
                return
        if columns.request.reading.fingerprinted:
            fingerprint.add(piece.text)
        if batch:
            if piece.lacked_line_end and columns.reader.delimiter and columns.request.is_ongoing:
                say("the last line has no line end; if it may be torn, pass --skip-bad-lines to leave it out")
            seen = self._counted.setdefault(fingerprint.input.run, fingerprint.input)
            seen.only_labels = seen.only_labels and _only_labels(batch, columns)

    def _skip(self, problem: Problem) -> None:
        if self._recent_bad_lines >= MOST_BAD_LINES:
            raise Problem(f"{problem} (too many lines before it were bad to skip more)") from None
        if not self._has_skipped:
            say(f"skipping this line and any more like it: {problem}")
        self._has_skipped = True
        self._recent_bad_lines += 1

    @contextmanager
    def _catching_signals(self) -> Iterator[None]:
        """Let Ctrl-C, `kill` and a closed terminal take effect between batches, so that rows can be saved."""

        def stop(number: int, frame: object) -> None:
            self.stopped_by = number

        caught = STOP_SIGNALS if threading.current_thread() is threading.main_thread() else []
        ignored = signal.SIG_IGN, None  # as under nohup; None is a handler that Python could not put back
        before = {n: signal.signal(n, stop) for n in caught if signal.getsignal(n) not in ignored}
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)


def _new_input(columns: Columns) -> Input:
    source, request = columns.source, columns.request
    keys = {name: [value or ""] for name, value in columns.from_folders.items()}
    for role in "y_true", "y_pred":
        keys[flag(role)] = columns.spellings(role)
    keys["--sheet"] = [request.reading.sheet] if request.reading.sheet else []
    name = PIPE if source.is_stream else os.path.realpath(source.name)
    may_be_labels = request.task == "binary" and not (request.predicts_labels or request.says_scores)
    keys = {key: each for key, each in keys.items() if each}
    return Input(name, keys, only_labels=may_be_labels, weights=columns.spellings("sample_weight"))


def _only_labels(batch: Batch, columns: Columns) -> bool:
    names = [*columns.roles.get("y_pred", ()), *columns.roles.get("compare", ())]
    scores = [np.asarray(batch[name].drop_null()) for name in names]
    return all(each.dtype != object and ((each == 0) | (each == 1) | (each != each)).all() for each in scores)


@contextmanager
def explained(
    columns: Columns, place: Callable[[int], str], files: Mapping[str, str] | None = None
) -> Iterator[None]:
    """Turn a fault in a batch into a `Problem` that names the file, the row's `place` and the column.

    `files` names the file of any column that comes from another one.
    """
    reworded = columns.request.reworded
    try:
        yield
    except (BadValue, InputError) as error:
        column: Any = columns.roles.get(error.column or "", error.column)  # some faults name only the role
        names = [column] if isinstance(column, str) else column or [""]
        raise Problem(
            reworded(error.problem) if isinstance(error, InputError) else error.problem,
            file=(files or {}).get(names[0], columns.source.name),
            place="" if error.row is None else place(error.row),
            column=",".join(name.removeprefix(LABEL_PREFIX) for name in names),
        ) from None
    except (ValueError, TypeError) as error:
        raise Problem(reworded(str(error)), file=columns.source.name) from None

"""Real signals at random moments, failed allocations and forks leave whole calls only."""

import itertools
import os
import random
import signal
import subprocess
import sys
import threading
from contextlib import contextmanager

import numpy as np
import pytest

import aggregators as ag
from aggregators.states.sums import Sums
from aggregators.testing import assert_same

RANDOM = np.random.default_rng(0)
LABELS, SCORES = RANDOM.integers(0, 2, 50_000), RANDOM.random(50_000)
KEYS = RANDOM.integers(0, 20, 50_000)
LOGITS = np.column_stack([SCORES, 1 - SCORES, SCORES[::-1]])


def batch(size, **more):
    def call(number):
        rows = slice(start := number * size % (50_000 - size), start + size)
        return (LABELS[rows], SCORES[rows]), {name: column[rows] for name, column in more.items()}

    return call


def row(number):
    return int(LABELS[number % 50_000]), float(SCORES[number % 50_000])


def event(number):
    time = f"2025-03-01T{number // 600 % 24:02}:00:00Z"
    return ({"y_true": row(number)[0], "y_pred": row(number)[1], "key": "ab"[number % 2], "time": time},), {}


# Each path for small input, and the one for large: a template, the rows in a call, and the nth call.
PATHS = {
    "two numbers": (ag.report("binary"), 1, lambda number: (row(number), {})),
    "a weighted row": (ag.AUC(), 1, lambda number: (row(number), {"sample_weight": 1.0 + number % 3})),
    "an event": (ag.GroupBy(ag.Windowed(ag.AUC(), "1h"), "key"), 1, event),
    "class scores": (ag.Accuracy(), 1, lambda number: ((row(number)[0], LOGITS[number % 50_000]), {})),
    "tiny batches": (ag.MSE(), 32, batch(32)),
    "small batches": (ag.AUC(), 1000, batch(1000)),
    "large batches": (ag.GroupBy(ag.report("binary"), "key"), 9000, batch(9000, key=KEYS)),
    "a window of rows": (ag.Rolling(ag.AUC(), 300), 1, lambda number: (row(number), {})),
}


@contextmanager
def alarm(handler):
    """Send a real signal at a random moment of the next two milliseconds."""
    before = signal.signal(signal.SIGALRM, handler)
    try:
        signal.setitimer(signal.ITIMER_REAL, random.uniform(1e-5, 2e-3))
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        assert signal.signal(signal.SIGALRM, before) is handler


def until_ctrl_c(step):
    with pytest.raises(KeyboardInterrupt), alarm(signal.default_int_handler):  # noqa: PT012
        while True:  # in Python 3.14, Ctrl-C can escape a `with` if its loop ends in an `if`
            step()


def fed(template, call, calls):
    agg = template.fresh()
    for arguments, keywords in map(call, range(calls)):
        agg.update(*arguments, **keywords)
    return agg


@pytest.mark.parametrize("read_every", [3, 10**9])
@pytest.mark.parametrize("path", PATHS)
def test_ctrl_c_leaves_whole_calls_and_every_earlier_one(path, read_every):
    template, size, call = PATHS[path]
    random.seed(0)
    agg, done = template.fresh(), 0

    def step():
        nonlocal done
        arguments, keywords = call(done)
        agg.update(*arguments, **keywords)
        done += 1
        if done % read_every == 0:
            agg.compute()

    for _ in range(25):
        until_ctrl_c(step)
        assert agg.rows in (done * size, (done + 1) * size)
        done = agg.rows // size
    assert_same(agg.compute(), fed(template, call, done).compute())


@pytest.mark.parametrize("path", PATHS)
def test_a_handler_that_saves_gets_whole_calls_and_disturbs_nothing(path):
    template, size, call = PATHS[path]
    random.seed(0)
    agg, done, saves = template.fresh(), 0, []
    for count in range(1, 13):
        with alarm(lambda *_: saves.append((done, agg.to_bytes()))):  # noqa: B023
            while len(saves) < count:
                arguments, keywords = call(done)
                agg.update(*arguments, **keywords)
                done += 1
    for sent, data in saves:
        assert ag.from_bytes(data).rows in (sent * size, (sent + 1) * size)
    last = ag.from_bytes(saves[-1][1])
    assert_same(last.compute(), fed(template, call, last.rows // size).compute())
    assert_same(agg.compute(), fed(template, call, done).compute())


def test_ctrl_c_in_a_merge_leaves_it_done_or_not_done():
    template, size, call = PATHS["large batches"]
    total, part = template.fresh(), fed(template, call, 1)
    for _ in range(20):
        until_ctrl_c(lambda: total.merge(part))
    assert part.rows == size
    assert_same(total.compute(), sum([part] * (total.rows // size)).compute())
    assert total.rows % size == 0


def test_a_handler_that_a_c_library_set_survives_an_update():
    program = """if True:
        import faulthandler, os, signal, aggregators as ag
        signal.signal(signal.SIGUSR1, lambda *_: print("python"))
        faulthandler.register(signal.SIGUSR1, chain=True)
        ag.MAE().evaluate([1], [2])
        os.kill(os.getpid(), signal.SIGUSR1)
    """
    run = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True)
    assert (run.stdout, "most recent call first" in run.stderr) == ("python\n", True)


def out_of_memory(*_):
    raise MemoryError


def test_running_out_of_memory_in_the_checks_changes_nothing():
    class Greedy:
        __array__ = out_of_memory

    agg = fed(*PATHS["small batches"][::2], 3)
    with pytest.raises(MemoryError):
        agg.update(Greedy(), [0.5])
    assert agg.rows == 3000


def test_running_out_of_memory_half_way_refuses_reads_until_a_reset(monkeypatch):
    agg = ag.report("binary")
    agg.update(LABELS, SCORES)
    with monkeypatch.context() as patch:
        patch.setattr(Sums, "add", out_of_memory)
        with pytest.raises(MemoryError):
            agg.update(LABELS, SCORES)
    for read in agg.compute, agg.to_bytes, agg.copy, lambda: agg.rows, lambda: agg.fresh().merge(agg):
        with pytest.raises(RuntimeError, match="MemoryError stopped a change"):
            read()
    agg.reset()
    assert agg.rows == 0


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_child_forked_while_another_thread_updates_works():
    agg, stop = ag.AUC(), threading.Event()

    def feed():
        for _ in itertools.takewhile(lambda _: not stop.wait(0.0002), range(2000)):
            agg.update(LABELS[:9000], SCORES[:9000])

    (thread := threading.Thread(target=feed)).start()
    statuses = []
    for _ in range(5):
        if not (child := os.fork()):
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.alarm(20)
            agg.update(LABELS[:9000], SCORES[:9000])
            os._exit(agg.rows % 9000 > 0)
        statuses.append(os.waitpid(child, 0)[1])
    stop.set()
    thread.join()
    assert statuses == [0] * 5

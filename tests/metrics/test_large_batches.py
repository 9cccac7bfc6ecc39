"""Threads, scratch memory, and the layouts of large tensors."""

import os
import threading

import numpy as np
import pytest
from scipy import special

import aggregators as ag
from aggregators._util import threads
from aggregators._util.arrays import dot, row_sums
from aggregators._util.scratch import scratch
from aggregators.metrics.rowwise import cross_entropy, first_best
from aggregators.states import pieces
from aggregators.testing import assert_same, sample_batch


@pytest.fixture
def four_cores(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: {0, 1, 2, 3}, raising=False)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)


@pytest.mark.parametrize(("setting", "count"), [("", 4), ("1", 1), ("3,2", 3), ("64", 4), ("0", 4), ("x", 4)])
def test_threads_stay_within_the_cores_and_omp_num_threads(setting, count, four_cores, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", setting)
    assert threads.thread_count() == count


def test_threads_share_a_job_and_are_gone_after_it(four_cores):
    together, before = threading.Barrier(4, timeout=20), threading.active_count()

    def work(item):
        together.wait()
        return item, threads.thread_count()

    assert threads.map_in_threads(work, range(4)) == [(item, 1) for item in range(4)]
    assert threading.active_count() == before
    with threads.single_threaded():
        assert set(threads.map_in_threads(lambda _: threading.get_ident(), range(9))) == {
            threading.get_ident()
        }
    with pytest.raises(ZeroDivisionError):
        threads.map_in_threads(lambda item: 1 / item, range(-4, 4))


@pytest.mark.parametrize(
    ("template", "data"),
    [
        (ag.report("regression", also=["max_error", "pearson_correlation"]), "multioutput"),
        (ag.report("multiclass", logits=True), "multiclass"),
        (ag.GroupBy(ag.F1(average="macro"), by="shop"), "labels"),
    ],
    ids=str,
)
def test_pieces_give_the_same_bits_on_any_number_of_threads(template, data, four_cores, monkeypatch):
    rows = sample_batch(data, 9000) | {"shop": np.arange(9000) % 3, "sample_weight": np.arange(9000) % 7 / 3}
    whole, counted, count_apart = template.evaluate(rows), [], pieces._counted_apart
    monkeypatch.setattr(pieces, "PIECE_CELLS", 500)
    monkeypatch.setattr(pieces, "_counted_apart", lambda *given: counted.append(1) or count_apart(*given))
    shared = template.evaluate(rows)
    assert len(counted) >= 8
    with threads.single_threaded():
        assert_same(template.evaluate(rows), shared, tolerance=0)
    assert_same(shared, whole)


@pytest.mark.parametrize("length", [9001, 70_001, 2_100_003])
def test_long_reductions_miss_no_value(length):
    values = np.arange(length) % 7.0
    assert dot(values, values) == (values * values).sum()
    matrix = values[: length // 3 * 3].reshape(-1, 3)
    assert (row_sums(matrix) == matrix.sum(axis=1)).all()


def test_scratch_memory_is_used_again_only_when_no_view_is_left():
    first = scratch((200, 300))
    address, view = first.ctypes.data, first.T[1:].view(np.int64)
    del first
    others = [scratch((200, 300)) for _ in range(20)]
    assert not any(np.shares_memory(view, other) for other in others)
    del view
    assert scratch((300, 200)).ctypes.data == address


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("width", [2, 19, 255, 256])
def test_the_best_class_and_the_loss_do_not_depend_on_the_layout(order, width):
    random = np.random.default_rng(0)
    logits = np.asarray(random.integers(-3, 4, (1300, width)), np.float32, order=order)[7:]
    truth = random.integers(width, size=len(logits))
    assert (first_best(logits) == logits.argmax(axis=1)).all()
    assert (first_best(logits, lowest=True) == logits.argmin(axis=1)).all()
    expected = -special.log_softmax(logits.astype(float), axis=1)[np.arange(len(logits)), truth]
    assert_same(cross_entropy(logits, truth), expected)

"""The watermark never passes the good rows of a stream, and does not depend on its batches."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from aggregators.compose.time.watermark import NEVER, Watermark


def by_hand(times, lateness):
    """The documented rule, a row at a time."""
    now, since, stood = NEVER, [], []
    for time in times:
        stood.append(now)
        since.append(time)
        if len(since) % 64 == 0 and len(since) >= 256:
            medians = [sorted(since[at : at + 64])[31] for at in range(0, len(since), 64)][-32:]
            now = max(now, min(since[-256:]), sorted(medians)[-17] if len(medians) >= 17 else NEVER)
            if len(since) > 256 and max(medians[-4:]) < stood[-256] - lateness:
                now, since = min(medians[-4:]), []
    return stood


stretches = st.lists(st.tuples(st.integers(1, 700), st.integers(-2000, 2000)), min_size=3, max_size=9)


def stream(stretches, random):
    """Stretches of a steady stream, each shifted in time, with a few rows far off."""
    shifts = np.repeat([shift for _, shift in stretches], [rows for rows, _ in stretches])
    wild = random.choice([0, -(10**6), 10**6], len(shifts), p=[0.996, 0.002, 0.002])
    return np.arange(len(shifts)) + shifts + wild + random.integers(0, 9, len(shifts))


@given(stretches=stretches, seed=st.integers(0, 99), max_jump=st.sampled_from([None, 5, 500]))
def test_batches_make_no_difference(stretches, seed, max_jump):
    times = stream(stretches, random := np.random.default_rng(seed))
    single = batched = Watermark(20, max_jump)
    whole, stood = single.after(times)
    if max_jump is None:
        assert stood.tolist() == by_hand(times.tolist(), 20)
    for time, expected in zip(times.tolist(), stood.tolist(), strict=True):
        assert single.now == expected
        single = single.after_one(time) or single.after(np.array([time]))[0]
    for batch in np.split(times, np.sort(random.integers(0, len(times), 9))):
        batched = batched.after(batch)[0]
    assert single == batched == whole


@pytest.mark.parametrize("ahead", [1, 300, 10**15])
@pytest.mark.parametrize(
    "wrong",
    [
        lambda row: row % 20 == 0,
        lambda row: row % 2000 < 100,
        lambda row: (row + 37) % 2000 < 100,
        lambda row: (row < 1010) & (row % 101 < 100),
        lambda row: (abs(row - 9000) < 505) & (row % 101 < 100),
    ],
)
def test_rows_ahead_never_carry_it_past_the_good_ones(wrong, ahead):
    rows = np.arange(20_000)
    watermark, stood = Watermark().after(rows + wrong(rows) * ahead)
    assert (stood <= rows).all()
    assert watermark.now > 19_600


def test_old_rows_do_not_hold_it_back():
    rows = np.arange(20_000)
    assert Watermark().after(np.where(rows % 3, rows, 0))[0].now > 18_000


def test_it_never_goes_back_beyond_a_promise():
    assert Watermark().advanced(5000).after(np.arange(2000))[0].now == 5000


def test_a_merge_takes_the_worker_behind():
    ahead, behind, begun = (Watermark().after(np.arange(rows))[0] for rows in (5000, 1000, 3))
    assert ahead.merged(behind) == behind.merged(ahead) == behind
    assert ahead.merged(begun).now == NEVER
    assert ahead.merged(Watermark()) == Watermark().merged(ahead) == ahead


def test_a_steady_stream_never_sends_it_back():
    for max_jump in None, 10:
        assert (np.diff(Watermark(0, max_jump).after(np.arange(3000))[1]) >= 0).all()

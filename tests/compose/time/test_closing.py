"""Windows with `lateness` close once the stream has passed them, and never before."""

import pickle
import signal
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import aggregators as ag
from aggregators.compose.history import never_closing
from aggregators.compose.time.watermark import Watermark
from aggregators.compose.time.windows import Windows


def feed(agg, times, **columns):
    agg.update(np.zeros(len(times)), np.ones(len(times)), time=np.array(times), **columns)
    return agg


def fed(times, size=10, step=None, **options):
    return feed(ag.Windowed(ag.MAE(), size, step, **options), times)


def column(agg, name="rows", *keys):
    table = agg.table()
    lines = zip(*(table[key] for key in (*keys, "window")), strict=True) if keys else table["window"]
    return dict(zip(lines, table[name], strict=True))


def popped_along(live, times, batch=100):
    archive = live.pop_closed()
    for start in range(0, len(times), batch):
        archive.merge(feed(live, times[start : start + batch]).pop_closed())
    return archive


@given(
    shape=st.integers(1, 4).flatmap(
        lambda size: st.tuples(st.just(size * 9), st.sampled_from([9, 7, size * 9]))
    ),
    lateness=st.integers(0, 9),
    max_jump=st.sampled_from([None, 20]),
    seed=st.integers(0, 99),
    groups_outside=st.booleans(),
)
def test_lateness_ignores_batching_and_popping(shape, lateness, max_jump, seed, groups_outside):
    (size, step), random = shape, np.random.default_rng(seed)
    times = np.arange(900) // 6 + random.choice(
        [0, -5, -15, -90, 500], 900, p=[0.9, 0.04, 0.03, 0.005, 0.025]
    )
    keys, options = random.integers(0, 3, 900), {"lateness": lateness, "max_jump": max_jump}
    live = ag.Windowed(ag.GroupBy(ag.MAE(), "key"), *shape, **options)
    if groups_outside:
        live = ag.GroupBy(ag.Windowed(ag.MAE(), *shape, **options), "key")
    archive = live.pop_closed()
    for rows in np.split(np.arange(900), np.sort(random.integers(0, 900, 5))):
        feed(live, times[rows], key=keys[rows])
        if random.random() < 0.3:
            live = pickle.loads(pickle.dumps(live.copy()))
        if random.random() < 0.5:
            live.compute()
            archive.merge(live.pop_closed())
    archive.merge(live.pop_closed())

    watermark, stood = Watermark(lateness, max_jump).after(times)
    starts = [
        [at for at in range(time - size + 1, time + 1) if at % step == 0 and at + size + lateness > now]
        for time, now in zip(times.tolist(), stood.tolist(), strict=True)
    ]
    expected = Counter((key, start) for key, each in zip(keys, starts, strict=True) for start in each)
    for agg, closed in (archive, True), (live, False):
        lines = {
            at: rows for at, rows in expected.items() if (at[1] + size + lateness <= watermark.now) == closed
        }
        assert column(agg, "rows", "key") == lines
    assert (live.late, live.rows) == (starts.count([]), 900 - starts.count([]))
    if groups_outside:
        assert live.counts() == Counter(keys[[bool(each) for each in starts]].tolist())
        assert (live.rollup().late, live.rollup("key").rows) == (live.late, live.rows)


ROWS = np.arange(6000)


@pytest.mark.parametrize("ahead", [75, 3600, 4e9])
@pytest.mark.parametrize("wrong", [ROWS == 400, ROWS % 20 == 3, ROWS % 2000 < 100, (ROWS >= 3) & (ROWS < 6)])
def test_rows_ahead_lose_no_good_row(wrong, ahead):
    live, times = ag.Windowed(ag.MAE(), "1m", lateness="10s"), ROWS + wrong * ahead
    closed = column(popped_along(live, times, 500))
    assert (live.late, len(closed) > 90) == (0, True)
    assert closed | column(live) == column(fed(times, "1m"))


def test_a_pause_resumes_and_advance_moves_a_quiet_stream():
    live = fed([*range(20), *range(10**6, 10**6 + 400)], 1000, lateness=2)
    assert column(live.pop_closed()) == {0: 20}
    live.advance(10**6 + 1001)
    assert live.pop_closed().compute() == {}
    live.advance(10**6 + 1002)
    assert column(live.pop_closed()) == {10**6: 400}
    assert feed(live, [10**6] * 1000).late == 1000


@pytest.mark.parametrize("place", [0, 2000])
@pytest.mark.parametrize("ahead", [10_000, 4e9])
@pytest.mark.parametrize("step", [None, 20])
def test_the_stream_recovers_from_a_long_burst(place, ahead, step):
    live = ag.Windowed(ag.MAE(), 60, step, lateness=10)
    closed = column(popped_along(live, np.insert(ROWS.astype(float), place, ahead + ROWS[:1500]), 500))
    assert 0 < live.late <= 320
    assert [closed[start] for start in range(2400, 5400, 60)] == [60] * 50


def test_a_long_window_that_a_burst_closed_opens_again():
    live = ag.Windowed(ag.MAE(), "1d", lateness="1h")
    archive = popped_along(live, np.insert(np.arange(9000.0), 1000, 4e9 + ROWS[:1000]), 500)
    assert live.late < 2500
    live.advance(90_000)
    assert column(archive.merge(live.pop_closed())) == {0: 9000 - live.late}


def test_a_replay_of_popped_windows_is_late():
    live = ag.Windowed(ag.MAE(), "1m", lateness="10s")
    closed = popped_along(live, ROWS, 1000)
    assert (popped_along(live, ROWS[:5000], 1000).rows, live.late) == (0, 5000)
    assert closed.rows + popped_along(live, ROWS + 6000, 1000).rows + live.total().rows == 12_000


def test_max_jump_trusts_near_times_at_once():
    live = fed([1, 2, 3, 12, 16, 4, 500, 17], lateness=5, max_jump=15)
    closed = live.pop_closed()
    assert (column(closed), closed.rows) == ({0: 3}, 3)
    assert (column(live), live.rows, live.status()) == ({10: 3, 500: 1}, 7, {"skipped": 0, "late": 1})
    assert fed([1, 2, 3, 500, 17], lateness=5, max_jump=1000).late == 1
    with pytest.raises(ValueError, match="lateness"):
        closed.pop_closed()


def test_a_merge_closes_nothing_that_a_lagging_worker_holds_open():
    ahead, behind = (fed(np.arange(end), 600, lateness=60) for end in (10_800, 3600))
    for both in ahead + behind, behind + ahead, ahead.fresh() + ahead + behind:
        assert column(both.pop_closed()) == dict.fromkeys(range(0, 3000, 600), 1200)
        both.merge(feed(both.fresh(), np.arange(3600, 10_800))).advance(11_000)
        assert (column(both.pop_closed()), both.late) == (dict.fromkeys(range(3000, 10_800, 600), 1200), 0)


def test_windows_handed_out_never_come_back():
    ahead, behind = fed([1, 11, 21, 25], 20, 10, lateness=0), fed([-25, 3, 4, 12], 20, 10, lateness=0)
    ahead.advance(25)
    assert list(column(ahead.pop_closed())) == [-10, 0]
    for both in ahead + behind, behind + ahead, pickle.loads(pickle.dumps(ahead)) + behind:
        assert (column(both), both.late, both.rows) == ({-40: 1, -30: 1, 10: 4, 20: 2}, 2, 6)


def test_a_refused_batch_moves_no_watermark():
    live = feed(ag.Windowed(ag.GroupBy(ag.MAE(), "key", max_groups=1), 10, lateness=0), [1, 2, 3], key="a")
    with pytest.raises(ValueError, match="groups"):
        feed(live, np.arange(1000), key="b")
    assert (column(feed(live, [4], key="a")), live.late) == ({0: 4}, 0)


def test_tables_say_what_is_partial_and_what_came_late():
    live = feed(ag.GroupBy(ag.Windowed(ag.MAE(), 10, lateness=0), "key"), [1, 2, 11], key=["a", "b", "a"])
    live.advance(10)
    table = feed(live, [3, 4], key="a").table()
    assert (table["window"], table["partial"], table["late"]) == ([0, 10, 0], [False, True, False], [2, 0, 0])
    archive = live.pop_closed()
    feed(live, [5], key="a").advance(20)
    table = archive.merge(live.pop_closed()).table()
    assert (table["rows"], table["late"], archive.rows, archive.late) == ([1, 1, 1], [3, 0, 0], 3, 3)
    assert "partial" not in table
    assert list(fed([1, 11]).table()) == ["window", "rows", "value"]


def test_a_held_window_stays_open():
    live = fed([1, 11, 21], lateness=0)
    live._hold(15 * 10**6)
    live.advance(100)
    live = ag.from_bytes(live.to_bytes())
    assert list(live.pop_closed().compute()) == [0]
    live._hold(50 * 10**6)
    assert list(live.pop_closed().compute()) == [10, 20]


def test_never_closing_counts_every_row():
    template = never_closing(ag.GroupBy(ag.Windowed(ag.MAE(), 10, lateness=0, max_jump=99), "key"))
    assert feed(template, [1, 2, 3, 50, 1], key="a").counts() == {"a": 5}


@pytest.mark.parametrize(
    "damage",
    [
        lambda state: state.update(handed_out=np.array([-5, 5])),
        lambda state: state.update(elsewhere=np.array([5])),
        lambda state: state.update(late=np.array([-1])),
        lambda state: state["watermark"].update(now=2**70),
        lambda state: state["watermark"].update(pending=np.arange(64)),
        lambda state: state["cells"]["keys"]["columns"][0].update(values=["a"]),
        lambda state: state["cells"]["keys"]["columns"][0].update(values=np.array([-(10**9)])),
    ],
)
def test_damaged_state_is_refused(damage):
    windowed = fed([1, 2, 3], 20, 10, lateness=0)
    damage((tree := windowed._dump())["states"]["states"][0]["data"])
    with pytest.raises(ValueError, match="damaged"):
        windowed.fresh()._restore(tree)


def test_evaluate_drops_no_row_as_late():
    live, time = ag.GroupBy(ag.Windowed(ag.MAE(), 10, lateness=0), "shop"), np.r_[0:2000, [0] * 10]
    assert live.evaluate(0 * time, np.arange(2010) >= 2000, time=time, shop="a")["a"][0] == 0.5


@pytest.mark.parametrize("step", [None, 5])
def test_ctrl_c_during_a_pop_loses_no_window(step, monkeypatch):
    live = ag.GroupBy(ag.Windowed(ag.MAE(), 10, step=step, lateness=0), "shop")
    live.update([0, 0], [1, 2], time=[1, 25], shop="a")
    live.advance(20)
    live.update(0, 3, time=2, shop="a")
    before, drop_closed = live.table(), Windows.drop_closed
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patch.setattr(
            Windows, "drop_closed", lambda self: (signal.raise_signal(signal.SIGINT), drop_closed(self))
        )
        live.pop_closed()
    assert live.table() == before
    assert live.pop_closed().compute()["a"][0] == 1

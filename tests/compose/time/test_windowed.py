"""Windowed equals its metric on each window's rows, found by brute force."""

import pickle
import runpy
from collections import defaultdict
from datetime import UTC, date, datetime, timedelta, timezone
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sharding import sharded, value

import aggregators as ag
from aggregators.testing import REGISTRY, assert_same, check_aggregator, sample_batch

BOTH = ag.Collection({"auc": ag.AUC(), "mae": ag.MAE()})
NOON = datetime(2025, 3, 1, 12, tzinfo=UTC)

shapes = st.integers(1, 20).flatmap(lambda size: st.tuples(st.just(size), st.integers(1, size)))


def starts_of(time, size, step):
    return [start for start in range(time - size + 1, time + 1) if start % step == 0]


def rows_of(batch, rows):
    return {name: column[rows] for name, column in batch.items()}


def by_hand(metric, batch, starts):
    """`starts` lists the windows of each row."""
    members = defaultdict(list)
    for row, windows in enumerate(starts):
        for start in windows:
            members[start].append(row)
    return {start: value(metric.fresh(), rows_of(batch, members[start])) for start in sorted(members)}


def timed(data, times, seed=0):
    keys = np.random.default_rng(seed).integers(0, 3, len(times))
    return sample_batch(data, len(times), seed) | {"time": np.array(times), "key": keys}


def by_key(windows):
    """{start: {key: value}} as {key: {start: value}}."""
    keys = sorted({key for groups in windows.values() for key in groups})
    return {key: {start: groups[key] for start, groups in windows.items() if key in groups} for key in keys}


@given(times=st.lists(st.integers(-40, 40), min_size=1, max_size=60), shape=shapes, seed=st.integers(0, 99))
def test_any_split_equals_brute_force(tiny_blocks, times, shape, seed):
    batch, starts = timed("binary", times, seed), [starts_of(time, *shape) for time in times]
    expected = by_hand(ag.GroupBy(BOTH, "key"), batch, starts)
    assert_same(sharded(ag.Windowed(ag.GroupBy(BOTH, "key"), *shape), seed, **batch).compute(), expected)
    grouped = sharded(ag.GroupBy(ag.Windowed(BOTH, *shape), "key"), seed, **batch)
    assert_same(grouped.compute(), by_key(expected))
    total = grouped.rollup()
    assert_same(total.compute(), by_hand(BOTH, batch, starts))
    assert (total.rows, sum(total.table()["rows"])) == (len(times), sum(map(len, starts)))


@pytest.mark.parametrize("example", REGISTRY[::-3], ids=str)
def test_metrics_slide_and_are_read_live(example):
    times = np.random.default_rng(0).integers(0, 12, 90).tolist()
    batch, windowed = timed(example.data, times), ag.Windowed(example.aggregator, 12, 5)
    value(windowed, rows_of(batch, slice(50)))
    expected = by_hand(example.aggregator, batch, [starts_of(time, 12, 5) for time in times])
    assert_same(value(windowed, rows_of(batch, slice(50, None))), expected, 1e-11)


@pytest.mark.parametrize(
    "template",
    [
        ag.Windowed(ag.report("binary"), 30),
        ag.Windowed(ag.GroupBy(BOTH, "key"), 50, 20),
        ag.GroupBy(ag.Windowed(BOTH, 40, 20, lateness=100), "key"),
        ag.Windowed(ag.Windowed(ag.MAE(), 10), 50),
    ],
    ids=repr,
)
def test_keeps_the_rules(template):
    check_aggregator(template, timed("binary", np.random.default_rng(0).random(100) * 100))


def open_windows(times, size, step, lateness):
    """The documented rule, a row at a time: the windows that each row counts in, and the final clock."""
    now, ahead, jump, starts = -np.inf, set(), size + lateness, []
    for time in times:
        starts.append([start for start in starts_of(time, size, step) if start + size + lateness > now])
        if abs(time - now) <= jump:
            now, ahead = max(now, time), set()
        elif time > now:
            ahead.add(time)
            while len(ahead) == 3 or (ahead and min(ahead) - now <= jump):
                ahead.remove(now := min(ahead))
    return starts, now


@given(
    moves=st.lists(
        st.tuples(st.sampled_from([0, 1, 2, 3, 70]), st.integers(-25, 4)), min_size=20, max_size=80
    ),
    shape=shapes,
    lateness=st.integers(0, 9),
    seed=st.integers(0, 99),
    groups_outside=st.booleans(),
)
def test_lateness_ignores_batching_and_popping(
    tiny_blocks, monkeypatch, moves, shape, lateness, seed, groups_outside
):
    monkeypatch.setattr("aggregators.compose.time.watermark.SCAN_ROWS", 4)
    pace, jitter = np.array(moves).T
    times = (pace.cumsum() + np.where(jitter == 4, 500, jitter)).tolist()
    batch, random = timed("binary", times, seed), np.random.default_rng(seed)
    live = ag.Windowed(ag.GroupBy(BOTH, "key"), *shape, lateness=lateness)
    if groups_outside:
        live = ag.GroupBy(ag.Windowed(BOTH, *shape, lateness=lateness), "key")
    archive = live.pop_closed()
    for rows in np.split(np.arange(len(times)), np.sort(random.integers(0, len(times), 6))):
        live.update(rows_of(batch, rows))
        if random.random() < 0.3:
            live = pickle.loads(pickle.dumps(live.copy()))
        if random.random() < 0.5:
            live.compute()
            archive.merge(live.pop_closed())
    archive.merge(live.pop_closed())

    starts, now = open_windows(times, *shape, lateness)
    windows = by_hand(ag.GroupBy(BOTH, "key"), batch, starts)
    for aggregator, closed in (archive, True), (live, False):
        expected = {at: each for at, each in windows.items() if (at + shape[0] + lateness <= now) == closed}
        actual = {key: each for key, each in aggregator.compute().items() if each}
        assert_same(actual, by_key(expected) if groups_outside else expected)
    assert (live.late, live.rows) == (starts.count([]), len(times) - starts.count([]))
    if groups_outside:
        in_time = batch["key"][[bool(each) for each in starts]]
        assert live.counts() == {key: np.count_nonzero(in_time == key) for key in set(batch["key"])}
        assert (live.rollup().late, live.rollup("key").rows) == (live.late, live.rows)


def counts(windowed):
    table = windowed.table()
    return dict(zip(table["window"], table["rows"], strict=True))


def fed(times, size=10, step=None, **options):
    windowed = ag.Windowed(ag.MAE(), size, step, **options)
    windowed.update(np.zeros(len(times)), np.ones(len(times)), time=times)
    return windowed


def test_rows_leave_out_the_late_and_keep_the_handed_out():
    live = fed([1, 2, 3, 12, 16, 4, 17], lateness=5)
    closed = live.pop_closed()
    assert (counts(closed), closed.rows, counts(live), live.rows, live.late) == ({0: 3}, 3, {10: 3}, 6, 1)
    assert live.pop_closed().compute() == {}
    with pytest.raises(ValueError, match="lateness"):
        closed.pop_closed()


@pytest.mark.parametrize("wild", [1e11, 500, -1e11])
@pytest.mark.parametrize("place", [0, 1, 15])
def test_a_wild_time_closes_nothing(wild, place):
    times = list(range(30))
    times[place:place] = [wild] * 5  # one timestamp, on a whole message
    live = fed(times, lateness=2)
    closed = counts(live.pop_closed())
    assert (closed[0], closed[10], counts(live)[20]) == (10, 10, 10)
    assert live.late == (5 if wild < 0 and place == 15 else 0)


def test_the_stream_resumes_after_a_pause_despite_a_stuck_clock():
    live = fed([100, 101, 102, 1e6, 0, 1e6 + 1, 0], lateness=2)
    assert live.pop_closed().compute() == {}
    live.update(0, 1, time=1e6 + 2)
    assert (counts(live.pop_closed()), counts(live), live.late) == ({100: 3}, {1e6: 3}, 2)


def test_a_merge_keeps_the_slower_workers_rows_and_the_later_clock():
    ahead, behind = fed([1, 11, 21, 25], lateness=0), fed([2, 3, 4, 12], lateness=0)
    for both in ahead + behind, behind + ahead:
        assert (counts(both.pop_closed()), counts(both), both.late) == ({0: 4, 10: 2}, {20: 2}, 0)


def test_windows_handed_out_never_come_back():
    ahead, behind = fed([1, 11, 21, 25], 20, 10, lateness=0), fed([-5, 3, 4, 12], 20, 10, lateness=0)
    assert list(counts(ahead.pop_closed())) == [-10, 0]
    for both in ahead + behind, behind + ahead, pickle.loads(pickle.dumps(ahead)) + behind:
        assert (counts(both), both.late, both.rows) == ({10: 4, 20: 2}, 3, 5)
        assert both.pop_closed().compute() == {}


def test_a_refused_batch_moves_no_clock():
    live = ag.Windowed(ag.GroupBy(ag.MAE(), "key", max_groups=1), 10, lateness=0)
    live.update([0] * 3, [1] * 3, time=[1, 2, 3], key="a")
    with pytest.raises(ValueError, match="groups"):
        live.update([0] * 3, [1] * 3, time=[11, 2, 21], key="b")
    live.update(0, 1, time=4, key="a")
    assert (counts(live), live.late) == ({0: 4}, 0)


def test_a_querys_two_weights_are_refused_where_they_meet():
    def row(time, weight):
        return {"y_true": [1], "y_pred": [0.5], "query": [7], "time": [time], "sample_weight": [weight]}

    sliding, other = ag.Windowed(ag.NDCG(), 20, 10), ag.Windowed(ag.NDCG(), 20, 10)
    sliding.update(row(5, 2))
    other.update(row(15, 3))
    for change, argument in (sliding.update, row(15, 3)), (sliding.merge, other):
        with pytest.raises(ValueError, match="weight belongs to the query"):
            change(argument)
    sliding.update(row(25, 3))
    assert counts(sliding + sliding) == {-10: 2, 0: 2, 10: 2, 20: 2}


def test_edges_are_exact():
    tenths = [n / 10 for n in [*range(-50, 50), *range(17_000_000_000, 17_000_000_050)]]
    assert counts(fed(tenths, 0.1)) == dict.fromkeys(tenths, 1)
    assert list(counts(fed(np.nextafter(tenths[1:100], -np.inf), "100ms"))) == tenths[:99]
    nanoseconds = np.array([-1, 0, 1_700_000_000 * 10**9 - 1], "M8[ns]")
    assert [start.timestamp() for start in counts(fed(nanoseconds, 1))] == [-1, 0, 1_699_999_999]
    assert [start.timestamp() for start in counts(fed(np.array([-1, 0], "M8[ps]"), 1))] == [-1, 0]


def test_a_long_overlap():
    windows = counts(fed(np.arange(5000), 5000, 1))
    assert windows == {start: 5000 - abs(start) for start in range(-4999, 5000)}


HALF_PAST = NOON + timedelta(minutes=30)
KOLKATA = pd.Series([HALF_PAST]).dt.tz_convert("Asia/Kolkata")


@pytest.mark.parametrize(
    "times",
    [
        [HALF_PAST.replace(tzinfo=None)],
        [HALF_PAST.astimezone(timezone(timedelta(hours=-7)))],
        ["2025-03-01T12:30:00Z"],
        ["2025-03-01 12:30:00 UTC"],
        np.array([" 2025-03-01 18:00+05:30"]),
        np.array(["2025-03-01T12:30"], "M8[m]"),
        [KOLKATA[0]],
        KOLKATA,
        pd.DatetimeIndex(KOLKATA),
        pl.from_pandas(KOLKATA),
        pa.array(KOLKATA),
    ],
    ids=lambda times: type(times).__name__,
)
def test_datetimes_of_any_library(times):
    assert counts(fed(times, "1h")) == {NOON: 1}


def test_dates_and_the_ends_of_the_calendar():
    days = [date(1969, 12, 31), date(2025, 3, 1)]
    for times in days, pl.Series(days), pa.array(days), [day.isoformat() for day in days]:
        assert [start.date() for start in counts(fed(times, "1d"))] == days
    ends = counts(fed([datetime.min, datetime.max], "2w", "1w"))
    assert (min(ends), len(ends)) == (datetime.min.replace(tzinfo=UTC), 3)


@pytest.mark.parametrize(
    ("times", "problem"),
    [
        ([5, 1.7e12], "row 1: .* milliseconds"),
        ([5, np.inf], "row 1: inf is not finite"),
        ([5, None], "row 1: the value is missing"),
        ([NOON, pd.NaT], "row 1: the value is missing"),
        (np.array(["2025", "NaT"], "M8[s]"), "row 1: the value is missing"),
        (np.array([0, 1.7e12]).astype("M8[s]"), "row 1: .* years 1 to 9999"),
        ([NOON, 5], "row 1: .* mix datetimes and seconds"),
        (["2025-03-01", "03/01/2025"], "row 1: .* ISO 8601"),
        ([timedelta(days=3)], "row 0: .* not a time"),
        ([True, False], "row 0: .* not a time"),
        (["1701011200123"], "row 0: .* not a time"),
    ],
)
def test_bad_times_are_named(times, problem):
    with pytest.raises(ValueError, match=f"column 'time', {problem}"):
        fed(times)


def test_missing_times_can_be_omitted():
    assert counts(fed([None, 5], nan_policy="omit")) == {0: 1}
    for times in [None, NOON], [pd.NaT, NOON], pd.Series([None, NOON]), [None, NOON.isoformat()]:
        windowed = fed(times, nan_policy="omit")
        assert (counts(windowed), windowed.skipped) == ({NOON: 1}, 1)


@pytest.mark.parametrize(("first", "second"), [(NOON, 5.0), (5.0, NOON)])
def test_datetimes_and_seconds_never_mix(first, second):
    windowed = ag.Windowed(ag.MAE(), 10)
    for _ in range(3):
        windowed.update(0.0, 1.0, time=first)
    with pytest.raises(ValueError, match="mix"):
        windowed.update(0.0, 1.0, time=second)
    with pytest.raises(ValueError, match="mix"):
        windowed.merge(fed([second]))
    assert list(counts(windowed).values()) == [3]


@pytest.mark.parametrize(
    "size",
    [
        "1h30m",
        "1.5 Hours",
        "90min",
        "5400",
        timedelta(minutes=90),
        pd.Timedelta("90min"),
        np.timedelta64(54 * 10**11, "ns"),
    ],
)
def test_spellings_of_a_duration_merge(size):
    saved = ag.from_bytes(fed([5399], size).to_bytes())
    assert counts(saved + fed([5400], 5400, 5400)) == {0: 1, 5400: 1}


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        ({"size": "1M"}, "duration such as"),
        ({"size": "-1h"}, "duration such as"),
        ({"size": np.timedelta64(1, "M")}, "fixed length"),
        ({"size": 0}, "from a microsecond"),
        ({"size": np.nan}, "finite"),
        ({"size": 1 / 3}, "whole number of microseconds"),
        ({"size": 1, "step": 2}, "skip rows"),
        ({"size": "2d", "step": "1s"}, "100,000 times"),
        ({"size": 1, "lateness": -1}, "from 0"),
        ({"size": 1, "max_jump": 5}, "needs lateness"),
    ],
)
def test_bad_options_are_named(options, problem):
    with pytest.raises(ValueError, match=problem):
        ag.Windowed(ag.MAE(), **options)


def test_rolling_goes_inside_tumbling_windows_only():
    last_two = ag.Rolling(ag.MAE(), 2)
    assert value(ag.Windowed(last_two, 10), [0] * 4, [9, 1, 5, 3], time=[1, 2, 11, 3]) == {0: 2, 10: 5}
    with pytest.raises(ValueError, match="merged from parts"):
        ag.Windowed(last_two, 10, 5)


def test_windows_within_windows_have_a_table():
    nested = ag.Windowed(ag.GroupBy(ag.Windowed(ag.MAE(), 10), "key"), 100)
    nested.update(0, 1, time=115, key="a")
    assert nested.table() == {"window": [100], "key": ["a"], "inner_window": [110], "rows": [1], "value": [1]}


def test_closing_windows_must_be_within_reach():
    with pytest.raises(ValueError, match="out of Collection"):
        ag.Collection({"hourly": ag.Windowed(ag.MAE(), "1h", lateness=0)})


@pytest.mark.parametrize(
    "damage",
    [
        lambda state: state.update(first_kept=5),
        lambda state: state.update(late=np.array([-1])),
        lambda state: state["clock"].update(now=2**70),
        lambda state: state["clock"].update(leaps=np.array([0])),
        lambda state: state["cells"]["keys"]["columns"][0].update(values=["a"]),
        lambda state: state["cells"]["keys"]["columns"][0].update(values=np.array([-(10**9)])),
    ],
)
def test_damaged_state_is_refused(damage):
    windowed = fed([1, 2, 3], 20, 10, lateness=0)
    damage((tree := windowed._dump())["bank"]["states"][0])
    with pytest.raises(ValueError, match="damaged"):
        windowed.fresh()._restore(tree)


def test_the_fraud_example_finds_the_failure(capsys):
    example = Path(__file__).parents[3] / "examples" / "fraud_monitor.py"
    assert len(example.read_text().splitlines()) < 40
    runpy.run_path(str(example))
    *hours, status = capsys.readouterr().out.splitlines()
    assert len(hours) == 14 * 3
    assert [line[:8] for line in hours if "ALERT" in line] == ["12:00 BR", "13:00 BR"]
    assert status.endswith("late: 0")

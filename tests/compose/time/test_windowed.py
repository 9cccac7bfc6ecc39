"""Windowed equals its metric on each window's rows, found by brute force."""

from collections import Counter, defaultdict
from datetime import UTC, date, datetime, timedelta, timezone
from zoneinfo import ZoneInfo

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
    if "query" in batch:
        times = (batch["query"] % 12).tolist()
        batch["time"] = np.array(times)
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


def counts(windowed):
    table = windowed.table()
    return dict(zip(table["window"], table["rows"], strict=True))


def fed(times, size=10, step=None, **options):
    windowed = ag.Windowed(ag.MAE(), size, step, **options)
    windowed.update(np.zeros(len(times)), np.ones(len(times)), time=times)
    return windowed


def row(time, weight=1, query=7):
    return {"y_true": [1], "y_pred": [0.5], "query": [query], "time": [time], "sample_weight": [weight]}


@pytest.mark.parametrize("whole", [False, True])
@pytest.mark.parametrize("step", [None, 30])
def test_a_query_across_an_edge_is_refused(whole, step):
    windowed = ag.Windowed(ag.NDCG(whole_queries=whole), 60, step)
    other = windowed.fresh()
    with pytest.raises(ValueError, match="query 7 has rows in different windows"):
        windowed.update([1, 0], [0.1, 0.9], query=[7, 7], time=[59.9, 60.1])
    windowed.update(row(1, query=6))
    windowed.update(row(59.9))
    other.update(row(60.1))
    windowed = ag.from_bytes(windowed.to_bytes())
    for change, argument in (windowed.update, row(60.1)), (windowed.merge, other):
        with pytest.raises(ValueError, match="query 7 has rows in different windows"):
            change(argument)
    windowed.update(row(60.1, query=8))
    assert (counts(windowed)[0], counts(windowed)[60]) == (2, 1)


def test_each_group_has_its_own_queries_and_users_may_return():
    metrics = ag.Collection({"ndcg": ag.NDCG(), "mae": ag.MAE()})
    grouped = ag.Windowed(ag.GroupBy(metrics, "key"), 60)
    grouped.update([1, 1], [0.5, 0.5], query=7, time=[1, 61], key=["a", "b"])
    assert grouped.read_as(ag.MAE()).compute() == {0: {"a": 0.5}, 60: {"b": 0.5}}
    users = ag.Windowed(ag.GAUC(), 60)
    assert users.evaluate([0, 1, 0, 1], [1, 2, 2, 1], query=7, time=[1, 2, 61, 62]) == {0: 1, 60: 0}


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
        ({"size": "0mo"}, "from 1 to 1,200 months"),
        ({"size": "1mo", "step": "1d"}, "both be months"),
        ({"size": "3d", "step": "2d", "tz": "UTC"}, "step that divides"),
        ({"size": "1d", "tz": "Mars/Olympus"}, "name a time zone"),
        ({"size": "1d", "tz": 2}, "name a time zone"),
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


def local_start(time, size):
    day = time.replace(hour=0, minute=0, second=0, fold=0)
    return {
        "15m": time.replace(minute=time.minute // 15 * 15, second=0),
        "1h": time.replace(minute=0, second=0),
        "6h": day.replace(hour=time.hour // 6 * 6),
        "1d": day,
        "1w": day - timedelta(days=day.weekday()),
        "1mo": day.replace(day=1),
        "3mo": day.replace(month=(day.month - 1) // 3 * 3 + 1, day=1),
    }[size]


@pytest.mark.parametrize("size", ["15m", "1h", "6h", "1d", "1w", "1mo", "3mo"])
@pytest.mark.parametrize(
    ("tz", "changes"),
    [
        ("Europe/Berlin", ["2025-03-30T01", "2025-10-26T01"]),
        ("America/Havana", ["2025-03-09T05", "2025-11-02T05"]),  # whose clocks change at midnight
        ("Asia/Kathmandu", ["2024-12-31T18"]),
    ],
)
def test_local_windows_across_clock_changes(size, tz, changes):
    around = np.arange(-200, 200) * np.timedelta64(577, "s")
    times = np.concatenate([np.datetime64(change) + around for change in changes])
    local = [time.replace(tzinfo=UTC).astimezone(ZoneInfo(tz)) for time in times.tolist()]
    expected = Counter(local_start(time, size).timestamp() for time in local)
    windowed = ag.from_bytes(fed(times, size, tz=tz).to_bytes())
    assert {start.timestamp(): rows for start, rows in counts(windowed).items()} == expected
    assert {str(start.tzinfo) for start in windowed.compute()} == {tz}
    starts = pd.to_datetime(pd.DataFrame(windowed.table())["window"], utc=True)
    assert [start.timestamp() for start in starts] == sorted(expected)


def test_months_are_utcs_by_default_and_calendar_windows_slide():
    times = ["2024-02-29T23:30Z", "2024-03-01T00:00Z"]
    assert counts(fed(times, "1mo")) == {datetime(2024, month, 1, tzinfo=UTC): 1 for month in (2, 3)}
    assert list(counts(fed(times, "2mo", "1mo")).values()) == [1, 2, 1]
    weeks = counts(fed(times, "1w", "1d", tz=ZoneInfo("Europe/Berlin")))
    assert [(start.day, rows) for start, rows in weeks.items()] == [(day, 2) for day in (*range(24, 30), 1)]
    assert list(counts(fed([datetime.min, datetime.max], "1mo", tz="Asia/Tokyo")).values()) == [1, 1]
    with pytest.raises(ValueError, match="tz is"):
        fed(times, "1d").merge(fed(times, "1d", tz="Europe/Berlin"))


def test_text_times_that_leave_out_zeros_read_as_their_rows_do():
    times = [NOON + timedelta(seconds=row / 8) for row in range(1100)]
    texts = [f"{time:%Y-%m-%dT%H:%M:%S.%f}".rstrip("0").rstrip(".") + "Z" for time in times]
    counted = ag.Windowed(ag.Sum(), "125ms").evaluate(np.arange(1100), time=texts)
    assert counted == dict(zip(times, range(1100), strict=True))


@pytest.mark.parametrize(
    "layout",
    ["%Y-%m-%d", "%Y-%m-%dT%H:%M:%SZ", "%Y-%m-%d %H:%M:%S.%f789-03:30", "%Y-%m-%dT%H%M", "%F %R UTC"],
)
def test_a_long_column_of_text_reads_as_its_rows_do(layout):
    texts = [(NOON + timedelta(seconds=98765.4321 * row)).strftime(layout) for row in range(1100)]
    for column in texts, [*texts, "2025-03-01T12:00+01:00"], [*texts, "2025-03-01 12:00:00.5"]:
        expected = pd.to_datetime(column, utc=True, format="mixed").floor("us")
        assert counts(fed(column, "1us")) == Counter(expected)
    for bad in texts[0].replace("03-01", "02-30"), texts[0].replace("2025", "0000"), "20250301", "today":
        with pytest.raises(ValueError, match=r"row 1100: .* not a time"):
            fed([*texts, bad])


@pytest.mark.parametrize(
    "bad",
    [
        "02-29T00:00:00",
        "04-31T00:00:00",
        "13-01T00:00:00",
        "00-01T00:00:00",
        "01-00T00:00:00",
        "01-01T25:00:00",
        "01-01T00:60:00",
        "01-01T00:00:60",
    ],
)
def test_one_impossible_time_in_a_large_batch_is_named(bad):
    with pytest.raises(ValueError, match=r"row 2000: .* not a time"):
        fed(["2024-02-29T23:59:59"] * 2000 + [f"2025-{bad}"])


def test_many_sliding_windows_are_read_in_parts(monkeypatch):
    windowed = ag.Windowed(ag.GroupBy(BOTH, "key"), 20, 2)
    windowed.update(timed("binary", np.arange(200) % 50))
    expected = windowed.copy()
    expected = expected.compute(), expected.table(0.9), expected.scalars()
    monkeypatch.setattr("aggregators.compose.time.sliding.ROWS_AT_ONCE", 300)
    assert_same((windowed.compute(), windowed.table(0.9), windowed.scalars()), expected)

"""One key or id has one spelling, and dates, periods and bins are keys."""

import uuid
from datetime import UTC, date, datetime, timedelta
from itertools import permutations

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sharding import value

import aggregators as ag
from aggregators.inputs.arrays import as_keys
from aggregators.inputs.keys import Id, one_id

DAY, UUID = date(2025, 3, 1), uuid.UUID("c2a1f4de-93b7-4d0e-8f55-0a9b1c2d3e4f")


def grouped(*batches):
    groups = ag.GroupBy(ag.MAE(), "key")
    for keys in batches:
        groups.update(np.zeros(len(keys)), np.ones(len(keys)), key=keys)
    return groups


def saved(aggregator):
    return ag.from_bytes(aggregator.to_bytes())


@pytest.mark.parametrize(
    ("spellings", "shown"),
    [
        ([7, "7", 7.0], 7),
        ([-(2**70), str(-(2**70))], -(2**70)),
        ([True, "true"], True),
        ([False, "False"], False),
        ([True, 1, "1"], 1),
        ([DAY, "2025-03-01"], DAY),
        ([DAY, datetime(2025, 3, 1), "2025-03-01"], datetime(2025, 3, 1)),
        ([UUID, str(UUID), UUID.bytes], str(UUID)),
        ([b"abc", "abc"], "abc"),
        ([pd.Interval(0, 10), pd.Interval(0.0, 10.0), "(0, 10]"], "(0, 10]"),
    ],
)
def test_spellings_of_a_key_make_one_group(spellings, shown):
    for keys in permutations(spellings):
        by_row = ag.GroupBy(ag.MAE(), "key")
        for key in keys * 2:
            by_row.update(0, 1, key=key)
        assert by_row.counts() == {shown: 2 * len(keys)}
        merged = sum(saved(grouped([key])) for key in keys)
        for groups in grouped(list(keys)), grouped(*([key] for key in keys)), merged:
            assert groups.counts() == saved(groups).counts() == {shown: len(keys)}


def test_different_texts_are_never_joined():
    texts = ["007", "1", "7", "7.0", "True", "true", ""]
    assert saved(grouped(texts, [None])).counts() == dict.fromkeys([*texts, None], 1)


@pytest.mark.parametrize("ids", [(7, "7"), ("7", 7.0), (True, "1"), (UUID, UUID.bytes), (DAY, "2025-03-01")])
def test_spellings_of_an_id_make_one_query(ids):
    parts = [ag.NDCG(), ag.NDCG()]
    parts[0].update([0], [0.9], query=[ids[0]])
    parts[1].update([1], [0.1], query=[ids[1]])
    assert sum(map(saved, parts)).compute() == pytest.approx(1 / np.log2(3))


def test_one_id_is_spelled_as_in_a_column():
    ids = [7, "7", "-3", "07", "a", True, np.int64(4), UUID, b"\xff\0", b"12", DAY, 2**70, "a\n7\nb"]
    assert list(map(one_id, ids)) == Id().read(as_keys(ids)).tolist()
    assert Id().read(np.array(["7", "x", "-1"])).tolist() == [7, "x", -1]
    assert [one_id(each) for each in (None, np.nan, pd.NaT, 0.5)] == [None] * 4


@pytest.mark.parametrize(
    "keys",
    [
        np.float32([1, 2**24 + 1]),
        np.float32([np.nan, 2**24 + 1]),
        [None, np.float32(2**24 + 1)],
        pd.Series([None, 2**24 + 1], dtype="Float32"),
        pl.Series([None, 2**24 + 1], dtype=pl.Float32),
        [1, np.float32(2**24 + 1)],
        np.float16([1, 2049]),
        np.float64([1, 2**53]),
    ],
)
def test_floats_that_may_be_rounded_ids_are_refused(keys):
    with pytest.raises(ag.InputError, match=r"'key', row 1: .*too large for float"):
        grouped(keys)


TIMES = pd.Series(pd.to_datetime(["2025-10-02", "2025-03-01", None, "2025-03-01"]))
DATES = [date(2025, 10, 2), DAY, None, DAY]
BERLIN = TIMES.dt.tz_localize("Europe/Berlin")
AGES = pd.Series([100, 7, None, 9])


@pytest.mark.parametrize(
    ("keys", "first", "second"),
    [
        *[(column, DAY, DATES[0]) for column in (DATES, TIMES.dt.date, pl.Series(DATES), pa.array(DATES))],
        *[
            (column, TIMES[1], TIMES[0])
            for column in (TIMES, TIMES.astype("M8[ns]"), list(TIMES), TIMES.astype("category"))
        ],
        *[
            (column, BERLIN[1], BERLIN[0])
            for column in (
                BERLIN,
                list(BERLIN),
                pl.Series(BERLIN),
                pa.array(BERLIN),
                BERLIN.astype("category"),
            )
        ],
        (TIMES - TIMES[1], timedelta(0), timedelta(215)),
        (TIMES.dt.to_period("M"), "2025-03", "2025-10"),
        (pa.array(TIMES.dt.to_period("M")), "2025-03", "2025-10"),
        (BERLIN.convert_dtypes(dtype_backend="pyarrow"), BERLIN[1], BERLIN[0]),
        (np.ma.array(TIMES.fillna(TIMES[0]).to_numpy("M8[ns]"), mask=TIMES.isna()), TIMES[1], TIMES[0]),
        (pa.array(pd.cut(AGES, [5, 10, 200])), "(5, 10]", "(10, 200]"),
        (list(TIMES.dt.to_period("Q")), "2025Q1", "2025Q4"),
        (pd.cut(AGES, [5, 10, 200]), "(5, 10]", "(10, 200]"),
        (pd.cut(AGES, [-np.inf, 20, np.inf], right=False), "[-inf, 20.0)", "[20.0, inf)"),
        (
            pa.array([b"\xff" * 16, UUID.bytes, None, UUID.bytes], pa.uuid()),
            str(UUID),
            str(uuid.UUID("f" * 32)),
        ),
    ],
)
def test_dates_periods_and_bins_sort_merge_and_save(keys, first, second):
    counts = (saved(grouped(keys)) + grouped(keys[:2])).counts()
    assert list(counts.items()) == [(first, 3), (second, 2), (None, 1)]
    assert {type(key).__module__ for key in counts} <= {"builtins", "datetime"}


def test_date_keys_work_in_a_table_and_inside_rolling():
    frame = pd.DataFrame({"y_true": 0, "y_pred": [1, 2, 3, 4], "day": TIMES.dt.tz_localize(UTC)})
    recent = ag.Rolling(ag.GroupBy(ag.MAE(), "day"), 3)
    assert value(recent, frame) == saved(recent).compute() == {datetime(2025, 3, 1, tzinfo=UTC): 3, None: 3}


@pytest.mark.parametrize("keys", [np.array([0, 1], "M8[ns]"), [None, pd.Timestamp(1)], [None, object()]])
def test_keys_that_python_cannot_hold_are_refused(keys):
    with pytest.raises(ag.InputError, match="'key', row 1"):
        grouped(keys)


def test_text_keys_inside_other_groups_are_saved():
    nested = ag.GroupBy(ag.GroupBy(ag.MAE(), "inner"), "outer")
    nested.update([0, 0], [1, 2], inner=["a", None], outer=[1, 2])
    assert saved(nested).compute() == {1: {"a": 1}, 2: {None: 2}}

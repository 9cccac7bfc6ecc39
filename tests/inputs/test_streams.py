"""Lazy sources are read a batch at a time, and count whole or not at all."""

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest
from sharding import value
from sklearn.metrics import mean_absolute_error

import aggregators as ag
from aggregators.inputs import streams

RANDOM = np.random.default_rng(0)
TRUE, PREDICTED = RANDOM.random((2, 3000))
TABLE = pa.table({"y_true": TRUE, 'the "^model$"': PREDICTED, "shop": ["a", "b"] * 1500, "other": TRUE})
COLUMNS = {"y_pred": 'the "^model$"'}


class Stream:
    """A source of which only Arrow's interface is known."""

    def __init__(self, reader):
        self._reader = reader

    def __arrow_c_stream__(self, requested_schema=None):
        return self._reader.__arrow_c_stream__(requested_schema)


def reader(path):
    return pq.read_table(path).to_reader(max_chunksize=500)


SOURCES = {
    "polars": pl.scan_parquet,
    "duckdb": lambda path: duckdb.read_parquet(str(path)),
    "dataset": ds.dataset,
    "parquet file": pq.ParquetFile,
    "scanner": lambda path: ds.dataset(path).scanner(),
    "reader": reader,
    "any stream": lambda path: Stream(reader(path)),
}


@pytest.fixture(params=SOURCES)
def lazy(request, tmp_path, monkeypatch):
    monkeypatch.setattr(streams, "BATCH_ROWS", 500)

    def opened(table):
        pq.write_table(table, tmp_path / "rows.parquet", row_group_size=500)
        return SOURCES[request.param](tmp_path / "rows.parquet")

    return opened


def test_a_lazy_source_counts_like_its_table(lazy):
    shops = ag.GroupBy(ag.MAE(), "shop", columns=COLUMNS)
    expected = {"a": mean_absolute_error(TRUE[::2], PREDICTED[::2])}
    assert value(shops, lazy(TABLE)) == pytest.approx(expected | {"b": np.abs(TRUE - PREDICTED)[1::2].mean()})


def test_rows_keep_their_order(lazy):
    recent = ag.Rolling(ag.MAE(), 700, columns=COLUMNS)
    assert value(recent, lazy(TABLE)) == pytest.approx(mean_absolute_error(TRUE[-700:], PREDICTED[-700:]))


def test_a_bad_row_near_the_end_is_named_and_nothing_counts(lazy):
    error = ag.MAE(columns=COLUMNS)
    error.update(1, 3)
    with pytest.raises(ag.InputError, match=r"row 2900: .*missing"):
        error.update(lazy(TABLE.set_column(0, "y_true", pa.array(TRUE, mask=np.arange(3000) == 2900))))
    assert (error.rows, error.compute()) == (1, 2)


def test_a_missing_column_is_named_beside_those_that_are_there(lazy):
    with pytest.raises(ag.InputError, match=r"'y_pred'.*no such column.*'other'"):
        ag.MAE().update(lazy(TABLE))


def test_a_scalar_key_applies_to_the_whole_source(lazy):
    days = ag.GroupBy(ag.MAE(), "day", columns=COLUMNS)
    days.update(lazy(TABLE), day="Monday")
    assert days.counts() == {"Monday": 3000}


def test_duckdb_can_be_used_again_after_a_refusal():
    with pytest.raises(ag.InputError) as refusal:
        ag.MAE().update(duckdb.sql("select null::int as y_true, range as y_pred from range(2000000)"))
    assert (refusal.value.row, duckdb.sql("select 1").fetchall()) == (0, [(1,)])


def test_a_lazy_source_is_no_column():
    with pytest.raises(TypeError, match="collect it first"):
        ag.MAE().update([1], pl.LazyFrame({"a": [1]}))


def test_columns_that_are_not_needed_are_never_computed():
    query = "select range as y_true, 0 as y_pred, error('computed') as other from range(5)"
    assert value(ag.MAE(), duckdb.sql(query)) == 2
    if hasattr(pl.LazyFrame, "collect_batches"):
        frame = pl.LazyFrame({"y_true": [1], "y_pred": [3], "text": ["x"]})
        assert value(ag.MAE(), frame.with_columns(other=pl.col("text").cast(int))) == 2


@pytest.mark.parametrize("source", [TABLE, TABLE["shop"], pl.DataFrame(TABLE), pl.Series([1]), {}, [1], 1.0])
def test_what_is_in_memory_is_not_lazy(source):
    assert streams.batches(source, list) is None


def test_an_array_beside_a_lazy_source_is_refused():
    with pytest.raises(TypeError, match="sample_weight must be one value"):
        ag.MAE().update(pl.LazyFrame({"y_true": [1, 2], "y_pred": [1, 3]}), sample_weight=[1, 2])

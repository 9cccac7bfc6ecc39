"""With whole_queries=True, a stream sorted by query is right however it is cut, and no other counts."""

import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import aggregators as ag
from aggregators.states.ranking.seen_ids import SeenIds
from aggregators.states.ranking.whole_queries import WholeQueries
from aggregators.testing import assert_same


def metrics(whole_queries=True):
    classes = ag.NDCG, ag.MAP, ag.GAUC
    return ag.Collection({each.__name__: each(whole_queries=whole_queries) for each in classes})


def sorted_stream(seed, queries=12, text=False):
    random = np.random.default_rng(seed)
    number = np.arange(queries).repeat(random.integers(1, 6, queries))
    ids = random.permutation(queries)[number] * 3
    return {
        "y_true": random.integers(0, 3, len(number)),
        "y_pred": random.random(len(number)).round(1),
        "query": np.char.add("q", ids.astype(str)) if text else ids,
        "sample_weight": 1.0 + number % 3,
        "key": random.integers(0, 2, len(number)),
        "time": number * 7.0,
    }


def part(columns, rows):
    return {name: column[rows] for name, column in columns.items()}


def cut(columns, seed, pieces):
    size = len(columns["query"])
    edges = np.sort(np.random.default_rng(seed).integers(0, size, pieces - 1))
    return [part(columns, rows) for rows in np.split(np.arange(size), edges)]


NESTINGS = {
    "alone": lambda agg: agg,
    "groups": lambda agg: ag.GroupBy(agg, by="key"),
    "windows": lambda agg: ag.Windowed(agg, 20),
    "sliding": lambda agg: ag.Windowed(agg, 20, 10),
    "bootstrap": lambda agg: ag.Bootstrap(agg, 10, seed=0),
}


@pytest.fixture(autouse=True)
def finish_at_once(monkeypatch):
    monkeypatch.setattr(WholeQueries, "SLACK", 0)


@pytest.mark.parametrize("nest", NESTINGS.values(), ids=NESTINGS)
@given(seed=st.integers(0, 2**32))
@settings(max_examples=3)
def test_cut_read_saved_and_merged_anywhere(nest, seed):
    columns = sorted_stream(seed, text=seed % 2)
    expected, agg, shards = nest(metrics(False)).evaluate(columns), nest(metrics()), []
    for at, batch in enumerate(cut(columns, seed, 7)):
        agg.update(batch)
        agg = [agg, agg.copy(), pickle.loads(pickle.dumps(agg))][(seed + at) % 3]
        agg.compute()
        shards.append(agg.fresh())
        shards[-1].update(batch)
    assert_same(agg.compute(), expected)
    np.random.default_rng(seed).shuffle(shards)
    assert_same((sum(shards[:3]) + sum(shards[3:])).compute(), expected)


@pytest.mark.parametrize("jitter", [0, 60])
def test_row_by_row_under_decay(jitter):
    columns = sorted_stream(0)
    columns["time"] = columns["time"] + np.random.default_rng(0).uniform(0, jitter, len(columns["time"]))
    decayed = ag.Decayed(ag.NDCG(whole_queries=True), half_life=2, max_strays=0)
    for row in range(len(columns["time"])):
        decayed.update(part(columns, row))
    newest = np.array([columns["time"][columns["query"] == each].max() for each in columns["query"]])
    weights = columns["sample_weight"] * 2 ** (newest / 2)
    assert_same(decayed.compute(), ag.NDCG().evaluate(columns | {"sample_weight": weights}))


@pytest.mark.parametrize("size", [1, 4, 100])
def test_row_by_row_under_rolling(size):
    columns, rolling = sorted_stream(1), ag.Rolling(ag.NDCG(whole_queries=True), size)
    for row, query in enumerate(columns["query"]):
        batch = part(columns, [row])
        rolling.update(batch | {"y_true": batch["y_true"].astype("f4" if row % 3 else "f8")})
        rolling = pickle.loads(pickle.dumps(rolling)) if row % 7 == 0 else rolling
        latest = list(dict.fromkeys(columns["query"][: row + 1]))[-size:]
        rows = np.flatnonzero(np.isin(columns["query"][: row + 1], latest))
        assert_same(rolling.compute(), ag.NDCG().evaluate(part(columns, rows)), what=str(query))


WRAPPERS = [lambda agg: agg, lambda agg: ag.Rolling(agg, 2), lambda agg: ag.Decayed(agg, 1000)]


@pytest.mark.parametrize("wrap", [*WRAPPERS, NESTINGS["bootstrap"], NESTINGS["sliding"]])
@pytest.mark.parametrize("again", ["a", "b"])
def test_a_query_that_comes_back_is_refused_and_nothing_is_lost(wrap, again):
    agg = wrap(metrics())
    for query in "aabbcc":
        agg.update({"y_true": agg.rows % 2, "y_pred": agg.rows, "query": query, "time": 0})
    before = agg.compute()
    with pytest.raises(ValueError, match=f"row 1: query '{again}' came before"):
        agg.update({"y_true": [0, 1], "y_pred": [9, 9], "query": ["d", again], "time": [0, 0]})
    assert_same(agg.compute(), before)
    agg.update({"y_true": [0, 1], "y_pred": [9, 9], "query": ["c", "d"], "time": [0, 0]})
    assert agg.rows == 8


@pytest.mark.parametrize("wrap", WRAPPERS)
def test_a_continued_query_keeps_its_weight(wrap):
    agg = wrap(metrics())
    agg.update({"y_true": 1, "y_pred": 1, "query": "a", "time": 0, "sample_weight": 2})
    with pytest.raises(ValueError, match="belongs to the query"):
        agg.update({"y_true": 0, "y_pred": 2, "query": "a", "time": 0})


def fed(ids):
    ndcg = ag.NDCG(whole_queries=True)
    for batch in np.array_split(ids, 5):
        ndcg.update(np.ones(len(batch)), np.ones(len(batch)), query=batch)
    return ndcg


@pytest.mark.parametrize("kind", ["consecutive", "scattered", "text"])
def test_long_streams_in_fixed_memory(kind, monkeypatch):
    monkeypatch.setattr(SeenIds, "LIMIT", 200)
    ids = np.arange(9000) if kind == "consecutive" else np.random.default_rng(0).permutation(9000) * 2**40
    ids = np.char.add("q", ids.astype(str)) if kind == "text" else ids
    first, second = fed(ids[:6000]), fed(ids[6000:])
    assert len((first + second).to_bytes()) < 15_000
    for repeated in ids[:1], ids[5950:5951], ids[1000:2000]:
        with pytest.raises(ValueError, match="came before"):
            first.copy().update(np.ones(len(repeated)), np.ones(len(repeated)), query=repeated)
    with pytest.raises(ValueError, match="a query has rows in two parts"):
        first.merge(fed(ids[4000:]))
    assert first.rows == 6000


def test_a_query_that_returns_long_after_under_decay_is_not_counted_twice():
    decayed = ag.Decayed(ag.NDCG(whole_queries=True), 1, max_strays=0)
    for time in 0, 100:
        decayed.update([1, 0, 1], [1, 1, 1], query=[time, "again", time + 1], time=time)
    assert np.isnan(decayed.compute())


def test_groups_may_share_ids():
    models = ag.GroupBy(ag.NDCG(whole_queries=True), by="model")
    for model in "ab":
        models.update([1, 0, 1, 1], [1, 1, 1, 1], query=[1, 2, 3, 4], model=model)
    assert models.compute() == {"a": 0.75, "b": 0.75}
    assert np.isnan(models.rollup().compute())
    assert "0.75" in models._repr_html_()


def test_labels_that_come_one_by_one_under_a_join():
    columns = part(sorted_stream(2), slice(20))
    join = ag.LabelJoin(ag.NDCG(whole_queries=True), on="id")
    join.update_predictions(columns["y_pred"], query=columns["query"], id=np.arange(20))
    for row in range(1, 20):
        join.update_labels(columns["y_true"][row], id=row)
    rows = part(columns, slice(1, None))
    assert_same(join.compute(), ag.NDCG().evaluate(rows["y_true"], rows["y_pred"], query=rows["query"]))
    with pytest.raises(ValueError, match="came before"):
        join.update_labels(columns["y_true"][0], id=0)

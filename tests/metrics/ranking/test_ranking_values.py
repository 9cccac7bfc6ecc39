"""Ranking metrics against their definitions, written out for one query at a time."""

import itertools
import math
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import dcg_score, ndcg_score

import aggregators as ag
from aggregators.states.ranking.best_entries import BestEntries
from aggregators.states.ranking.kept_rows import KeptRows
from aggregators.testing import assert_same

LOST = -math.inf


def metrics(k, **options):
    classes = ag.DCG, ag.NDCG, ag.PrecisionAtK, ag.RecallAtK, ag.HitRateAtK, ag.MRR, ag.MAP
    members = {each.__name__: each(k, **options) for each in classes}
    return ag.Collection(members | {"MAP min": ag.MAP(k, denominator="min", **options)})


def in_one_order(retrieved, grades, k):
    def dcg(gains):
        return sum(gain / math.log2(place) for place, gain in enumerate(gains[:k], 2))

    ideal = sorted((grade for grade in grades if grade > 0), reverse=True)
    hits = [place for place, grade in enumerate(retrieved[:k], 1) if grade > 0]
    precisions = sum(count / place for count, place in enumerate(hits, 1))
    return {
        "DCG": dcg(retrieved),
        "NDCG": dcg([max(grade, 0) for grade in retrieved]) / (dcg(ideal) or 1),
        "PrecisionAtK": len(hits) / (k or len(retrieved) or 1),
        "RecallAtK": len(hits) / (len(ideal) or 1),
        "HitRateAtK": float(bool(hits)),
        "MRR": 1 / hits[0] if hits else 0,
        "MAP": precisions / (len(ideal) or 1),
        "MAP min": precisions / (min(len(ideal), k or math.inf) or 1),
    }


def mean(dicts):
    return {name: np.mean([each[name] for each in dicts]) for name in dicts[0]}


def by_definition(rows, k, ties):
    found = sorted((row for row in rows if row[0] > LOST), key=lambda row: row[1])
    orders = itertools.permutations(found) if ties == "average" else [found]
    ranked = ([grade for _, grade in sorted(order, key=lambda row: -row[0])] for order in orders)
    return mean([in_one_order(each, [grade for _, grade in rows], k) for each in ranked])


scores = st.sampled_from([LOST, -1.0, -0.0, 0.0, 1.0, 1 + 1e-12, 1e300, math.inf])
rows = st.lists(st.tuples(scores, st.sampled_from([-2, 0, 0, 0.1, 1, 3])), min_size=1, max_size=5)


@given(
    st.lists(rows, min_size=1, max_size=4),
    st.sampled_from([1, 2, 4, None]),
    st.sampled_from(["average", "worst"]),
    st.randoms(),
)
@settings(max_examples=40)
def test_any_rows_in_any_order_read_at_any_time(queries, k, ties, random):
    flat = [(grade, score, query) for query, rows in enumerate(queries) for score, grade in rows]
    random.shuffle(flat)
    agg = metrics(k, ties=ties)
    for start in range(0, len(flat), 3):
        grades, values, ids = zip(*flat[start : start + 3], strict=True)
        agg.update(grades, values, query=ids)
        if random.random() < 0.7:
            agg.compute()
    assert_same(agg.compute(), mean([by_definition(rows, k, ties) for rows in queries]))


@pytest.mark.parametrize("decimals", [0, 1, 12])
@pytest.mark.parametrize("whole_grades", [True, False])
@pytest.mark.parametrize("is_sorted", [True, False])
def test_long_queries_agree_with_scikit_learn(decimals, whole_grades, is_sorted, monkeypatch):
    monkeypatch.setattr(KeptRows, "SLACK", 0)
    monkeypatch.setattr(BestEntries, "SMALL_PIECE", 50)
    random = np.random.default_rng(decimals)
    grades = random.integers(0, 4, (30, 200)) if whole_grades else random.random((30, 200))
    values = (grades / 4 + random.normal(size=grades.shape)).round(decimals).clip(max=1.5)
    columns = {"y_true": grades.ravel(), "y_pred": values.ravel(), "query": np.arange(30).repeat(200)}
    order = np.arange(6000) if is_sorted else random.permutation(6000)
    agg = ag.Collection({"ndcg": ag.NDCG(5), "dcg": ag.DCG(3)})
    for part in np.array_split(order, 7):
        agg.update({name: column[part] for name, column in columns.items()})
        agg = pickle.loads(pickle.dumps(agg)) if part[0] % 3 == 0 else agg
    expected = {"ndcg": ndcg_score(grades, values, k=5), "dcg": dcg_score(grades, values, k=3)}
    assert_same(agg.compute(), expected)
    assert_same(agg.evaluate(grades, values), expected)


@pytest.mark.parametrize("reads", [0, 1, 3])
def test_more_queries_than_one_block_holds(reads):
    random = np.random.default_rng(reads)
    grades, values = random.integers(0, 3, (20_000, 4)), random.random((20_000, 4))
    columns = {"y_true": grades.ravel(), "y_pred": values.ravel(), "query": np.arange(80_000) // 4}
    ndcg = ag.NDCG(2)
    for at, part in enumerate(np.split(random.permutation(80_000), [50_000, 79_000, 79_990])):
        ndcg.update({name: column[part] for name, column in columns.items()})
        if at < reads:
            ndcg.compute()
    expected = ndcg_score(grades, values, k=2, ignore_ties=True)
    assert_same([ndcg.compute(), ndcg.copy().compute(), ndcg.evaluate(grades, values)], [expected] * 3)


def test_rows_that_all_tie_take_little_memory():
    ndcg, grades = ag.NDCG(), np.arange(100_000) % 4 - 1
    ndcg.update(grades, np.zeros(100_000), query=0)
    assert ndcg.compute() == pytest.approx(0.75 / 2)
    assert len(ndcg.to_bytes()) < 10_000


@pytest.mark.parametrize("k", [2, 10, None])
def test_a_row_scored_minus_infinity_was_not_retrieved(k):
    agg = ag.Collection({"all": metrics(k), "gauc": ag.GAUC()})
    result = agg.evaluate([0, 0, 1, 1], [0.9, 0.8, LOST, LOST], query=0)
    assert {*result["all"].values(), result["gauc"]} == {0}
    assert_same(
        agg.evaluate([[1, 0, 1, 0, 0]], [[3, 2, 1, LOST, LOST]]), agg.evaluate([[1, 0, 1]], [[3, 2, 1]])
    )


def test_a_negative_grade_is_not_relevant():
    assert ag.NDCG().evaluate([-2, 1, 0, 2], [4, 3, 2, 1], query=0) == pytest.approx(0.567, abs=5e-4)


def test_a_read_measures_only_the_queries_with_new_rows(monkeypatch):
    ndcg, measured = ag.NDCG(), []
    for _ in range(2):
        ndcg.update(np.ones(5000), np.ones(5000), query=np.arange(5000))
        ndcg.compute()
    rankings = KeptRows.rankings
    monkeypatch.setattr(KeptRows, "rankings", lambda *a: measured.append(len(a[1])) or rankings(*a))
    ndcg.update([0, 0], [2, 2], query=[7, 5000])
    assert ndcg.compute() == pytest.approx((4999 + ndcg_score([[0, 1, 1]], [[2, 1, 1]])) / 5001)
    assert measured == [2]


def test_a_value_that_was_revised_leaves_no_trace():
    dcg = ag.GroupBy(ag.DCG(1), by="key")
    for grade, score, query in (1, 0, "a"), (1e200, 0, "b"), (2, 0, "c"), (0, 1, "b"):
        dcg.update(grade, score, query=query, key="k")
        dcg.compute()
    assert_same(dcg.compute(), {"k": 1})


@pytest.mark.parametrize("gains", ["linear", "exponential", (0, 1, 5), (1, 0, 5)])
def test_the_report_has_recall_mrr_and_map_whatever_its_gains(gains):
    rows = {"y_true": [0, 1, 0, 2, 2], "y_pred": [5, 4, 3, 2, 1], "query": ["q"] * 5}
    result = ag.report("ranking", k=2, gains=gains).evaluate(rows)
    assert_same([result[name] for name in ("recall@2", "mrr@2", "map@2", "map@1")], [1 / 3, 1 / 2, 1 / 6, 0])
    assert ag.report("ranking", k=2, denominator="min").evaluate(rows)["map@2"] == 1 / 4

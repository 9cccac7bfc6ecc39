"""Ranking metrics from the ids that are relevant and the ids that were retrieved."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse

import aggregators as ag
from aggregators.testing import assert_same

RELEVANT = [["a", "b", "z"], [], ["c"], ["d"]]
RETRIEVED = [["x", "a", "b"], ["a"], [], ["d", "a", "b", "c", "e"]]
ROWS = {
    "y_true": [0, 1, 1, 1, 0, 1, 1, 0, 0, 0, 0],
    "y_pred": [3, 2, 1, -np.inf, 1, -np.inf, 5, 4, 3, 2, 1],
    "query": [0, 0, 0, 0, 1, 2, 3, 3, 3, 3, 3],
}
LISTS = {"relevant": RELEVANT, "retrieved": RETRIEVED}


def metrics(**options):
    members = {"report": ag.report("ranking", k=3, **options), "gauc": ag.GAUC(**options)}
    return ag.Collection(members | {"precision": ag.PrecisionAtK(None, **options)})


@pytest.mark.parametrize("table", [dict, pd.DataFrame, pl.DataFrame, pl.LazyFrame, pa.table])
def test_columns_of_any_table(table):
    assert_same(metrics().evaluate(table(LISTS)), metrics().evaluate(ROWS))


@pytest.mark.parametrize("container", [list, set, tuple, np.array, lambda ids: dict.fromkeys(ids, 1)])
def test_many_queries_or_one_at_a_time(container):
    expected, singly = metrics().evaluate(ROWS), metrics()
    assert_same(metrics().evaluate(relevant=list(map(container, RELEVANT)), retrieved=RETRIEVED), expected)
    for relevant, retrieved in zip(RELEVANT, RETRIEVED, strict=True):
        singly.update(relevant=container(relevant), retrieved=retrieved)
    assert_same(singly.compute(), expected)
    assert singly.rows == 4


def test_grades_matrices_of_ids_and_other_names():
    ndcg = ag.NDCG(columns={"relevant": "qrels", "retrieved": "run"})
    expected = ag.NDCG().evaluate([[0, 2, -1, 3]], [[3, 2, 1, -np.inf]])
    assert ndcg.evaluate({"qrels": [{2**62: 2, -5: -1, 9: 3}], "run": np.array([[1, 2**62, -5]])}) == expected
    assert ndcg.needed_columns(["qrels", "other", "run"]) == ["qrels", "run"]
    assert ag.MRR().evaluate(relevant=[0], retrieved=[2**62, 0]) == 0.5  # which share their low bits
    assert ag.MRR().evaluate(relevant=["7"], retrieved=[3, 7]) == 0.5


@pytest.mark.parametrize(
    "wrap",
    [
        lambda agg: ag.GroupBy(agg, by="key"),
        lambda agg: ag.Windowed(agg, 2),
        lambda agg: ag.Decayed(agg, 2),
        lambda agg: ag.Rolling(agg, 3),
        lambda agg: ag.Bootstrap(agg, 10),
    ],
)
def test_weights_keys_and_times_go_with_queries(wrap):
    more = {"sample_weight": np.array([1, 2, 3, 4]), "key": np.array(list("abab")), "time": np.arange(4)}
    agg = wrap(metrics(whole_queries=True))
    by_row = ROWS | {name: column[ROWS["query"]] for name, column in more.items()}
    assert_same(agg.evaluate(LISTS | more), agg.evaluate(by_row))
    for query in range(4):
        agg.update({name: column[query] for name, column in (LISTS | more).items()})
    assert_same(ag.from_bytes(agg.to_bytes()).compute(), agg.evaluate(by_row))


def test_two_models_are_compared_by_their_lists():
    compare, other = ag.Compare(ag.MRR(), "old", "new"), [["b"], [], ["e", "c"], ["e", "d"]]
    result = compare.evaluate(relevant=RELEVANT, old=RETRIEVED, new=other)
    assert_same([result["a"], result["b"]], [1.5 / 4, 2 / 4])


@pytest.mark.parametrize("convert", [lambda table: table, pa.Table.to_pandas, pl.from_arrow])
def test_grades_in_a_map_column(convert):
    grades = pa.array([[("a", 2), ("b", 1)], []], pa.map_(pa.string(), pa.int64()))
    table = convert(pa.table({"relevant": grades, "retrieved": [["b", "a"], ["a"]]}))
    assert ag.DCG(1).evaluate(table) == pytest.approx(0.5)


def test_an_empty_batch_has_no_queries():
    groups = ag.GroupBy(ag.MRR(), by="key")
    groups.update(pd.DataFrame({"relevant": [], "retrieved": [], "key": []}))
    groups.update(relevant=set(), retrieved=[], key="a")
    assert groups.counts() == {"a": 1}


def test_a_missing_list_is_a_missing_value():
    lists = {"relevant": [[1], None, [1]], "retrieved": [[1], [1], None]}
    mrr = ag.MRR(nan_policy="omit")
    mrr.update(**lists)
    assert (mrr.compute(), mrr.rows, mrr.skipped) == (1, 1, 2)
    with pytest.raises(ValueError, match=r"row 1: .*missing"):
        ag.MRR().update(**lists)


@pytest.mark.parametrize(
    ("relevant", "retrieved", "message"),
    [
        ([[1], [2]], [[1], [3, 4, 3]], "'retrieved', row 1: 3 is listed twice"),
        ([[1], ["a", "a"]], [[1], ["a"]], "'relevant', row 1: 'a' is listed twice"),
        ([7, "7"], [1], "listed twice"),
        ([[1]], [{1, 2}], "no order"),
        ([1], {1: 0.9, 2: 0.1}, "no order"),
        ([[1], [2]], [[1]], "has 1 queries"),
        ([1, 2], [[1], [2]], "not a list of ids"),
        ({1, 2}, [[1], [2]], "one query's ids"),
        ({"q": [1]}, {"q": [1]}, "maps queries"),
        ([[1]], [[("a", 0.9)]], "row 0"),
        ([[1]], [[0.9, 0.1]], "row 0"),
        ([[1]], [[1, None]], "row 0"),
        ([{1: "high"}], [[1]], "not a number"),
        ([{1: np.nan}], [[1]], "missing"),
        ([[False, True]], [[0, 1]], "True and False"),
        ([[("a", 1), ("a", 2)]], [["a"]], "listed twice"),
        (pl.Series([{"id": 2, "grade": 1}]), [[2]], "is a struct"),
        (pd.Series({"a": 2, "b": 1}), ["a"], "labels that may be the ids"),
        (pd.Series({"q": [1], "r": [2]}), pd.Series({"r": [2], "q": [1]}), "another index"),
        ("ab", ["a"], "must be a list"),
        (pd.Series([1, 2]), pd.Series([1, 3]), "1 is not a list of ids"),
        (sparse.csr_matrix(np.eye(2)), [[0], [1]], "sparse matrix"),
        ([["a", -1]], [["a"]], "-1 usually marks padding"),
        (np.array([[8, 1], [3, -1]]), [[8], [3]], "'relevant', row 1: -1 usually marks padding"),
        ([[3]], [[3, -100]], "'retrieved', row 0: -100 usually marks padding"),
    ],
)
def test_lists_that_could_mean_two_things_are_refused(relevant, retrieved, message):
    with pytest.raises(ValueError, match=message):
        ag.NDCG().update(relevant=relevant, retrieved=retrieved)


def test_lists_do_not_mix_with_scores_or_other_metrics():
    for agg, arguments, message in [
        (ag.NDCG(), LISTS | {"y_true": [1], "y_pred": [1]}, "not both"),
        (ag.NDCG(), {"relevant": RELEVANT}, "needs 'retrieved'"),
        (ag.NDCG(), {"y_true": [{"a"}], "y_pred": [["b", "a"]]}, "as relevant= and retrieved="),
        (ag.Collection({"ndcg": ag.NDCG(), "auc": ag.AUC()}), LISTS, "only ranking metrics"),
        (ag.AUC(), LISTS, "nothing reads"),
    ]:
        with pytest.raises(TypeError, match=message):
            agg.update(**arguments)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pl.LazyFrame, pa.table])
@pytest.mark.parametrize("cells", [[1, 2], ["[1, 2]", "[3]"]])
def test_the_rows_of_a_frame_are_never_read_as_one_query(frame, cells):
    with pytest.raises(ag.InputError, match=r"row 0: .* is not a list of ids"):
        ag.MRR().update(frame({"relevant": cells, "retrieved": cells}))


def test_the_values_of_dicts_are_lists():
    qrels, run = {"q": {"a": 1}, "r": {"b": 1}}, {"q": ["b", "a"], "r": ["b"]}
    assert ag.MRR().evaluate(relevant=qrels.values(), retrieved=run.values()) == 0.75

"""What `update` takes, and what it says when it cannot."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse
from sharding import value

import aggregators as ag

COLUMNS = {
    "list": list,
    "tuple": tuple,
    "objects": lambda values: np.array(values, object),
    "masked": lambda values: np.ma.array([v or values[0] for v in values], mask=[v is None for v in values]),
    "pandas nullable": lambda values: pd.Series(pd.array(values)),
    "pandas categorical": lambda values: pd.Series(pd.array(values)).astype("category"),
    "pandas arrow": lambda values: pd.Series(pd.arrays.ArrowExtensionArray(pa.array(values))),
    "pandas array": pd.array,
    "polars": pl.Series,
    "arrow": pa.array,
    "arrow chunks": lambda values: pa.chunked_array([pa.array(values)[:1], pa.array(values)[1:]]),
    "arrow dictionary": lambda values: pa.array(values).dictionary_encode(),
}
every_column = pytest.mark.parametrize("column", COLUMNS.values(), ids=COLUMNS)


@every_column
def test_missing_values_are_refused_or_omitted(column):
    labels, scores = column(["ok", "bad", None, "bad", "ok"]), column([0.1, 0.9, 0.5, None, 0.95])
    with pytest.raises(ValueError, match=r"'y_true', row 2: .*missing.*nan_policy"):
        ag.AUC(pos_label="bad").update(labels, scores)
    auc = ag.AUC(pos_label="bad", nan_policy="omit")
    assert (value(auc, labels, scores), auc.rows, auc.skipped) == (0.5, 3, 2)


@every_column
@pytest.mark.parametrize(
    "keys", [[2**62, 2**62 + 1, None], ["007", "7", None], [True, None], [-5, 3], ["NA", "b"]]
)
def test_keys_keep_their_value_and_type(column, keys):
    result = value(ag.GroupBy(ag.MAE(), "key"), [0] * len(keys), [1] * len(keys), key=column(keys))
    assert [(key, type(key)) for key in result] == [(key, type(key)) for key in keys]


@every_column
def test_tiny_batches_are_checked_even_after_many_good_ones(column):
    auc = ag.AUC()
    for step in range(4):
        auc.update(column([-1, 1]), column([0.5 + step, 2.5]))
    for labels, scores in ([-1, 1], [0.5, None]), ([-1, 2], [0.5, 0.5]):
        with pytest.raises(ag.InputError, match="row 1"):
            auc.update(column(labels), column(scores))
    assert (auc.rows, auc.compute()) == (8, 0.625)


@every_column
def test_long_columns_of_text(column):
    keys = ["b", None, "a", "b"] * 1500
    groups = ag.GroupBy(ag.MAE(), "key")
    groups.update(np.zeros(6000), np.zeros(6000), key=column(keys))
    assert groups.counts() == {"a": 1500, "b": 3000, None: 1500}


TABLE = {
    "label": [0, 2],
    "scores": [[0.6, 0.3, 0.1], [0.5, 0.3, 0.2]],
    "a": [0.6, 0.5],
    "b": [0.3, 0.3],
    "c": [0.1, 0.2],
}


@pytest.mark.parametrize("table", [dict, pd.DataFrame, pl.DataFrame, pa.table, pa.record_batch])
@pytest.mark.parametrize("scores", ["scores", ["a", "b", "c"]])
def test_tables_hold_a_matrix_as_lists_or_as_columns(table, scores):
    loss = ag.LogLoss(columns={"y_true": "label", "y_pred": scores})
    assert value(loss, table(TABLE)) == pytest.approx(-np.log(0.6 * 0.2) / 2)
    assert loss.needed_columns(TABLE) == ["label", *([scores] if scores == "scores" else scores)]


@pytest.mark.parametrize(
    "matrix", [pd.DataFrame, sparse.csr_array, lambda rows: pl.DataFrame(rows, orient="row")]
)
def test_matrices_of_other_libraries(matrix):
    assert value(ag.Accuracy(), matrix([[1, 0], [1, 1]]), matrix([[1, 0], [0, 1]])) == 0.5


def test_one_row_of_scalars_with_a_score_for_each_class():
    accuracy = ag.Accuracy(nan_policy="omit")
    for label, scores in (1, None), (1, [0.2, 0.8]), (0, [0.2, 0.8]), (None, [0.2, 0.8]), (1, None):
        accuracy.update(label, scores)
    assert (accuracy.compute(), accuracy.skipped) == (0.5, 3)


def test_a_scalar_weight_or_key_applies_to_every_row():
    assert value(ag.GroupBy(ag.NumAnomalies(), "shop"), [1, 1], sample_weight=3, shop="a") == {"a": 6}


def test_members_may_read_different_columns_and_omit_together():
    both = ag.Collection({n: ag.MAE(columns={"y_pred": n}) for n in "ab"}, nan_policy="omit")
    assert value(both, {"y_true": [0, 0], "a": [1, 5], "b": [2, None]}) == {"a": 1, "b": 2}
    with pytest.raises(TypeError, match="any of"):
        both.update([0], [1])


def test_unusual_but_clear_input():
    assert value(ag.Accuracy(), [0, 1], pd.DataFrame([[0.9, 0.1], [0.2, 0.8]], columns=["p", "p"])) == 1
    assert value(ag.MAE(), list(np.float16([1, 2])), list(pa.array([1, 4]))) == 1
    assert value(ag.AvgMinScore(), 0, [0.25, 0.9]) == 0.25


def test_clusters_need_no_labels_for_their_distances():
    result = value(ag.report("cluster"), y_pred=[[1, 2], [4, 3]])
    assert result == pytest.approx({"nmi": np.nan, "avg_min_score": 2}, nan_ok=True)


REFUSED = [
    (ag.AUC(), ([0, 1], [0.2, np.nan]), {}, "'y_pred', row 1: .*missing"),
    (ag.AUC(), ([0, 1], [0.2, 0.3], [1, -1]), {}, "'sample_weight', row 1: .*negative"),
    (ag.AUC(), ([0, 1, 2], [0.1, 0.2, 0.3]), {}, "row 2: .*two labels"),
    (ag.AUC(), (["a", "b"], [0.1, 0.2]), {}, "pos_label="),
    (ag.AUC(pos_label="c"), (["a", "b"], [0.1, 0.2]), {}, "row 1: .*neither"),
    (ag.AUC(), ([0, 1], ["0.1", "0.2"]), {}, "row 0: '0.1' is not a number"),
    (ag.AUC(), ([0, 1], [0.1]), {}, "has 1 rows, but 'y_true' has 2"),
    (ag.AUC(), ({"y_true": [1]},), {}, "'y_pred': the table has no such column"),
    (ag.AUC(columns={"sample_weight": "w"}), ({"y_true": [1], "y_pred": [1]},), {}, "'w': the table has no"),
    (ag.AUC(), ([0, 1], [[0.1, 0.9], [0.5]]), {}, "row 1: the rows differ in length"),
    (ag.Accuracy(), ([0, 1], [0.2, 0.7]), {}, "row 0: .*threshold="),
    (ag.Accuracy(), ([0, 1], ["0", "1"]), {}, "mix text and numbers"),
    (ag.Accuracy(), ([0, 3], [[0.2, 0.8], [0.5, 0.5]]), {}, "row 1: .*classes="),
    (ag.Precision(), ([0, 1, 1], [0, 1, 2]), {}, "'y_pred', row 2: .*average="),
    (ag.LogLoss(), ([0, 1], [0.2, 1.5]), {}, "row 1: .*logits=True"),
    (ag.LogLoss(), ([0, 1], [[0.5, 0.5], [0.5, 0.2]]), {}, "row 1: .*sum"),
    (ag.MAE(), ([0, np.inf], [0, 0]), {}, "row 1: inf is not finite"),
    (ag.MAE(nan_policy="omit"), ([np.nan, 0, np.inf], [0, 0, 0]), {}, "row 2: inf"),
    (ag.MAE(), ([[1, 2], [3, 4]], [1, 2]), {}, "one value a row"),
    (ag.MAE(), (np.ones((2, 2, 2)),) * 2, {}, "pass a vector, or a matrix.*Elementwise"),
    (ag.Accuracy(), ([1, -100], [1, 1]), {}, "row 1: -100 .*Elementwise"),
    (ag.AUC(pos_label=1), ([1, -100], [0.5, 0.5]), {}, "row 1: -100 .*Elementwise"),
    (ag.LogLoss(), ([1, -100], [[0.5, 0.5]] * 2), {}, "row 1: -100 .*Elementwise"),
    (ag.Recall(pos_label=1), ([1], ["1"]), {}, "mix text and numbers"),
    (ag.report("binary"), ([0.2], [1]), {}, "labels come first"),
    (ag.MAE(), ({"y_true": 1, "y_pred": 2, "sample_weight": None},), {}, "'sample_weight', row 0: .*missing"),
    (ag.MAE(), (pd.DataFrame([[1, 2, 3]], columns=["y_true", "y_pred", "y_pred"]),), {}, "several columns"),
    (ag.ConfusionMatrix(classes=[1, 0], threshold=0.5), ([0], [0.3]), {}, "classes= must be"),
    (ag.RMSLE(), ([0, -1], [0, 0]), {}, "row 1: .*-1 or less"),
    (ag.NDCG(), ([1, 0], [0.5, 0.2]), {}, "'query': is needed"),
    (ag.NDCG(), ([1, 0], [0.5, 0.2], [1, 2]), {"query": [3, 3]}, "row 1: .*belongs to the query"),
    (ag.NDCG(gains=[0, 1]), ([1, 2], [0.5, 0.2]), {"query": [3, 3]}, "row 1: 2 has no gain"),
    (ag.NumAnomalies(), ([1, -1],), {}, "pos_label="),
    (ag.GroupBy(ag.MAE(), "k"), ([0], [0]), {"k": [0.5]}, "'k', row 0: 0.5 is not a string"),
    (ag.MeanLoss(lambda true, predicted: 1.0), ([0], [0]), {}, "a number per row"),
]


@pytest.mark.parametrize(("aggregator", "arguments", "keywords", "message"), REFUSED)
def test_bad_input_is_refused_with_its_cause(aggregator, arguments, keywords, message):
    with pytest.raises(ag.InputError, match=message):
        aggregator.update(*arguments, **keywords)
    assert (aggregator.rows, aggregator.skipped) == (0, 0)


def test_a_keyword_that_nothing_reads_is_refused():
    with pytest.raises(TypeError, match=r"'weights'.*sample_weight"):
        ag.MAE().update([1], [1], weights=[2])


@pytest.mark.parametrize(
    "bad", [(2, 0.5), (1, 1.5), (1, np.nan), (1, None), ("1", 0.5), (1, 0.5, -1), (1, 10**400)]
)
def test_scalars_are_checked_even_after_many_good_ones(bad):
    report = ag.report("binary")
    for row in range(20):
        report.update(row % 2, 0.25, *[1.0][: len(bad) - 2])
    with pytest.raises(ag.InputError):
        report.update(*bad)
    assert (report.rows, report.compute()["accuracy"]) == (20, 0.5)


@pytest.mark.parametrize("rows", [8, 5000])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("metric", "bad"),
    [(ag.AUC, np.nan), (ag.MAE, -np.inf), (ag.MAE, np.nan), (ag.LogLoss, -1e-9), (ag.LogLoss, 1.001)],
)
def test_arrays_are_checked_even_after_many_good_ones(metric, bad, dtype, rows):
    aggregator, labels, scores = metric(), np.arange(rows) % 2, np.linspace(-0.0, 1, rows, dtype=dtype)
    for _ in range(3):
        aggregator.update(labels, scores)
    expected, scores[5] = value(metric(), labels, scores), bad
    with pytest.raises(ag.InputError, match="row 5"):
        aggregator.update(labels, scores)
    assert (aggregator.rows, aggregator.compute()) == (3 * rows, pytest.approx(expected))


@pytest.mark.parametrize("dtype", [int, float])
def test_masks_count_inside_lists(dtype):
    rows = np.ma.array([[1, 2], [3, 99]], dtype, mask=[[0, 0], [0, 1]])
    for true, predicted in (np.ones((2, 2)), list(rows)), ([2.5, 0], list(rows[:, 1])):
        error = ag.MAE(nan_policy="omit")
        assert (value(error, true, predicted), error.skipped) == (0.5, 1)


def test_probabilities_may_be_rounded_to_two_decimals():
    rounded = [[0.34, 0.33, 0.34], [0.33, 0.33, 0.33]]
    assert value(ag.LogLoss(), [0, 1], rounded) == pytest.approx(-np.log(0.34 * 0.33) / 2)
    for row in [0.34, 0.34, 0.34], [0.341, 0.33, 0.34]:
        with pytest.raises(ag.InputError, match=r"row 2: .*sum"):
            ag.LogLoss().update([0, 1, 2], [*rounded, row])


def test_the_odd_label_is_blamed():
    with pytest.raises(ag.InputError, match="row 1: 'Spamm'"):
        ag.AUC(pos_label="spam").update(["spam", "Spamm", "ham", "ham", "spam"], np.zeros(5))
    with pytest.raises(ag.InputError, match="row 0: '1'"):
        ag.Entropy().update(["1", 2, 3])


def test_float32_scores_stay_float32_beside_missing_ones():
    score = np.float32(0.3)
    for labels, scores in ([0, 0], [score, None]), ([[0, 0]] * 2, [np.array([score, score]), None]):
        assert value(ag.Accuracy(threshold=0.3, nan_policy="omit"), labels, scores) == 1


def test_a_pandas_frame_of_arrow_lists_gives_id_lists():
    table = pa.table({"relevant": [[1], [2, 3]], "retrieved": [[1, 5], [2, 3, 4]]})
    assert value(ag.NDCG(), table.to_pandas(types_mapper=pd.ArrowDtype)) == 1


def test_a_last_batch_of_one_row_may_have_been_squeezed():
    error = ag.MAE()
    for size in 4, 1, 1:
        error.update(np.zeros(size), np.full((size, 1), size).squeeze())
    assert (error.compute(), error.rows) == (3, 6)


@pytest.mark.parametrize("score", [np.float32(0.3), np.float16(0.3)])
@pytest.mark.parametrize("gap", [None, np.nan])
def test_a_gap_in_a_list_does_not_widen_its_scores(score, gap):
    assert ag.Accuracy(threshold=0.3, nan_policy="omit").evaluate([0, 0], [score, gap]) == 1

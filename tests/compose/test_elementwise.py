"""Every element of a tensor is a row."""

import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import softmax
from sharding import value
from sklearn import metrics

import aggregators as ag
from aggregators.inputs import elements

RANDOM = np.random.default_rng(0)
LABELS = np.where(RANDOM.random((3, 4, 5)) < 0.2, 255, RANDOM.integers(0, 3, (3, 4, 5)))
LOGITS = RANDOM.normal(size=(3, 3, 4, 5))
KEPT = LABELS != 255
ROWS = LABELS[KEPT], np.moveaxis(LOGITS, 1, -1)[KEPT]


def pixels(aggregator):
    return ag.Elementwise(aggregator, class_axis=1, ignore_index=255)


@pytest.fixture
def tiny_pieces(monkeypatch):
    monkeypatch.setattr(elements, "MAX_COPY", 24)
    monkeypatch.setattr(elements, "MIN_VIEW", 6)


@settings(max_examples=80, derandomize=True, deadline=None)
@given(
    st.lists(st.integers(1, 5), min_size=1, max_size=4), st.integers(0, 2**32), st.sampled_from([2, 9, 99])
)
def test_any_shape_axis_and_memory_layout_gives_the_value_of_the_flat_rows(shape, seed, min_view):
    random = np.random.default_rng(seed)
    labels = np.where(random.random(shape) < random.choice([0, 0.1, 0.6]), -100, random.integers(0, 3, shape))
    labels.flat[0], axis = 1, random.integers(len(shape) + 1)
    logits = np.where(labels[..., None] < 0, np.nan, random.normal(size=(*shape, 3)))
    given = np.array(np.moveaxis(logits, -1, axis), order=random.choice(["C", "F", "K"]))
    weights = random.random(shape[: random.integers(len(shape) + 1)]) + 0.1
    loss = ag.Elementwise(ag.LogLoss(logits=True), int(axis - random.choice([0, given.ndim])), -100)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(elements, "MIN_VIEW", min_view)
        patch.setattr(elements, "MAX_COPY", 4 * min_view)
        loss.update(labels, given, weights)
    kept, spread = labels >= 0, np.broadcast_to(weights.T, shape[::-1]).T
    chances = softmax(logits[kept], axis=1)
    expected = metrics.log_loss(labels[kept], chances, sample_weight=spread[kept], labels=range(3))
    assert (loss.compute(), loss.rows, loss.skipped) == (pytest.approx(expected), kept.sum(), 0)


def test_masks_may_have_an_axis_of_one_channel():
    expected = metrics.jaccard_score(ROWS[0], ROWS[1].argmax(1), average="macro")
    assert value(pixels(ag.Jaccard(average="macro")), LABELS[:, None], LOGITS) == pytest.approx(expected)
    assert value(ag.Elementwise(ag.MAE()), np.zeros((2, 3, 3)), np.ones((2, 1, 3, 3)), [1, 2]) == 1


def test_labels_may_have_a_value_for_each_class():
    one_hot = np.moveaxis(np.eye(3)[LABELS % 3], -1, 1)
    loss = ag.Elementwise(ag.LogLoss(logits=True), class_axis=1)
    assert loss.evaluate(one_hot, LOGITS) == pytest.approx(loss.evaluate(LABELS % 3, LOGITS))


def test_forecasts_padded_with_nan_by_horizon():
    true, forecast = [[1, 2, np.nan], [3, np.nan, np.nan]], [[2, 4, 9], [3, np.nan, 9]]
    errors = ag.Elementwise(ag.GroupBy(ag.MAE(), "horizon"), ignore_index=np.nan)
    assert value(errors, true, forecast, horizon=[[1, 2, 3]]) == {1: 0.5, 2: 2}
    omitting = ag.Elementwise(ag.MAE(nan_policy="omit"))
    assert (value(omitting, true, forecast), omitting.skipped, errors.skipped) == (1, 3, 0)


def test_the_inner_metric_offers_its_own_methods():
    sites = pixels(ag.GroupBy(ag.Accuracy(), "site"))
    sites.update(LABELS, LOGITS, site=["a", "b", "a"])
    assert sites.inner.counts() == {"a": KEPT[::2].sum(), "b": KEPT[1].sum()}


@pytest.mark.parametrize("table", [pa.table, pl.DataFrame])
def test_columns_of_nested_lists_are_tensors(table):
    rows = table({"y_true": [[0, 0]], "y_pred": [[[0.9, 0.1], [0.2, 0.8]]]})
    assert value(ag.Elementwise(ag.Accuracy(), class_axis=-1), rows) == 0.5


def test_frames_pair_by_name():
    frame = pd.DataFrame({"cat": [0.9, 0.2], "dog": [0.1, 0.8]})
    assert value(ag.Elementwise(ag.MAE()), frame, frame[["dog", "cat"]]) == 0
    assert value(ag.Elementwise(ag.Accuracy(classes=["dog", "cat"]), -1), ["cat", "dog"], frame) == 1


WRAPPERS = {
    "groups": lambda inner: ag.GroupBy(inner, "site"),
    "windows": lambda inner: ag.Windowed(inner, 10),
    "decayed": lambda inner: ag.Decayed(inner, 10),
    "rolling": lambda inner: ag.Rolling(inner, 20),
    "bootstrap": lambda inner: ag.Bootstrap(inner, replicates=20),
    "collection": lambda inner: ag.Collection({"a": inner, "b": inner}),
}


@pytest.mark.parametrize("wrap", WRAPPERS.values(), ids=WRAPPERS)
def test_it_nests_in_either_order_and_saves(wrap, tiny_pieces):
    extras = {"site": np.array(["a", "b", "a"]), "time": np.array([1, 12, 13])}
    flat = {name: column.repeat(20)[KEPT.ravel()] for name, column in extras.items()}
    expected = value(wrap(ag.Accuracy()), {"y_true": ROWS[0], "y_pred": ROWS[1]} | flat)
    for nested in wrap(pixels(ag.Accuracy())), pixels(wrap(ag.Accuracy())):
        table = {"y_true": LABELS, "y_pred": LOGITS} | extras
        nested.update({name: column[:1] for name, column in table.items()})
        nested = ag.from_bytes(nested.to_bytes())
        assert value(nested, {name: column[1:] for name, column in table.items()}) == pytest.approx(expected)


def test_it_merges_only_with_the_same_way_of_reading():
    parts = [pixels(ag.report("multiclass", logits=True)) for _ in LABELS]
    for part, labels, logits in zip(parts, LABELS, LOGITS, strict=True):
        part.update(labels[None], logits[None])
    expected = value(ag.report("multiclass", logits=True), *ROWS)
    assert sum(parts).scalars()["log_loss"] == pytest.approx(expected["log_loss"])
    assert sum(parts)["accuracy"].compute() == pytest.approx(expected["accuracy"])
    with pytest.raises(ValueError, match="ignore_index"):
        parts[0].merge(ag.Elementwise(ag.report("multiclass", logits=True), class_axis=1))


def test_a_history_of_elements_can_be_asked_and_fed_on():
    sites = ag.GroupBy(pixels(ag.Accuracy()), "site")
    sites.update(LABELS, LOGITS, site=["a", "b", "a"])
    for answer in sites.total(), sites.select(site="b"):
        rows = answer.rows
        answer.update({"y_true": LABELS, "y_pred": LOGITS, "site": "b"})
        assert answer.rows == rows + KEPT.sum()


@pytest.mark.parametrize("wrap", [lambda inner: inner, WRAPPERS["rolling"]])
def test_a_bad_element_is_named_and_nothing_of_its_call_counts(wrap, tiny_pieces):
    accuracy, labels = pixels(wrap(ag.Accuracy())), LABELS.copy()
    before, labels[2, 3, 1] = value(accuracy, LABELS[:1], LOGITS[:1]), 7
    rows = accuracy.rows
    with pytest.raises(ag.InputError, match=r"row 56: 7 is not among.*element \(2, 3, 1\)"):
        accuracy.update(labels, LOGITS)
    assert (accuracy.compute(), accuracy.rows) == (before, rows)


def test_single_values_and_calls_with_nothing_to_count():
    error = ag.Elementwise(ag.MAE(), ignore_index=-1)
    for true, predicted in (1, 3), (-1, 3), (-1, 3), ([[-1, -1]], [[0, 0]]), (np.zeros((0, 2)),) * 2:
        error.update(true, predicted)
    assert (error.compute(), error.rows) == (2, 1)


@pytest.mark.parametrize(
    ("aggregator", "arguments", "message"),
    [
        (ag.Elementwise(ag.Accuracy()), (LABELS, LOGITS), "class_axis="),
        (ag.Elementwise(ag.Accuracy(), -1), (LABELS, LOGITS), "choose another axis"),
        (ag.Elementwise(ag.Accuracy(), 4), (LABELS, LOGITS), "without a class_axis=4"),
        (pixels(ag.Accuracy()), (LABELS, LOGITS, np.ones(5)), "one for each sample"),
        (ag.Elementwise(ag.MAE()), (np.ones((2, 3)), np.ones((3, 2))), "match them"),
        (ag.Elementwise(ag.Accuracy(), ignore_index="255"), (LABELS, LABELS), "labels' type"),
    ],
)
def test_shapes_that_do_not_fit_are_refused(aggregator, arguments, message):
    with pytest.raises(ag.InputError, match=message):
        aggregator.update(*arguments)


def test_nestings_that_could_not_be_fed_are_refused():
    with pytest.raises(ValueError, match="one Elementwise around them all"):
        ag.Collection({"a": pixels(ag.Accuracy()), "b": ag.Accuracy()})
    with pytest.raises(ValueError, match="inside another"):
        pixels(pixels(ag.Accuracy()))


@pytest.mark.parametrize(("shape", "axis"), [((8, 32, 512, 256), 1), ((4, 257, 32768), -1)])
def test_a_large_tensor_is_never_copied_whole(shape, axis):
    logits = np.zeros(shape, np.float32)[..., :-1, :]
    labels = RANDOM.integers(-1, 9, np.delete(logits.shape, axis), np.int8)
    tracemalloc.start()
    ag.Elementwise(ag.Accuracy(), axis, ignore_index=-1).update(labels, logits)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < logits.nbytes / 2


def test_a_null_of_pandas_beside_the_ignored_value_is_missing():
    errors = ag.Elementwise(ag.MAE(nan_policy="omit"), ignore_index=-100)
    errors.update(pd.DataFrame({"a": [1, None], "b": [-100, 2]}, dtype="Int64"), np.ones((2, 2)))
    assert (errors.compute(), errors.rows, errors.skipped) == (0.5, 2, 1)


def test_a_matrix_of_tokens_without_it_gets_an_error_that_names_it():
    tokens = np.array([[3, 1], [0, 2]])
    with pytest.raises(ag.InputError, match=r"3 is not 0 or 1.*Elementwise"):
        ag.Accuracy().update(tokens, tokens)

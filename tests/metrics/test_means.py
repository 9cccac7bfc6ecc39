"""Means of a column, of losses, and of your own function."""

import math

import numpy as np
import pytest
from scipy import special
from sharding import sharded
from sklearn import metrics

import aggregators as ag
from aggregators.testing import assert_same, sample_batch

NUMBERS = sample_batch("regression")
WEIGHTS = np.arange(200) % 4


def test_mean_and_sum_agree_with_numpy():
    values = NUMBERS["y_pred"] - 7
    mean, total = (sharded(each, y_pred=values, sample_weight=WEIGHTS) for each in (ag.Mean(), ag.Sum()))
    assert_same((mean.compute(), total.compute()), (np.average(values, weights=WEIGHTS), values @ WEIGHTS))


def test_a_mean_reads_a_lone_array_or_a_named_column():
    assert ag.Mean().evaluate([True, False, True, True]) == 0.75
    table = {"y_true": [0, 1], "y_pred": [2, 4], "ms": [10, 30]}
    members = {
        "predicted": ag.Mean(),
        "true": ag.Mean(columns={"y_true": "y_true"}),
        "ms": ag.Sum(columns={"y_pred": "ms"}),
    }
    assert ag.Collection(members).evaluate(table) == {"predicted": 3, "true": 0.5, "ms": 40}


@pytest.mark.parametrize("arguments", [(0.7, 32), (0.7, 32.0), (0.7, np.array(32)), ([0.7, 0.2], [32, 16])])
def test_a_weight_in_second_place_is_not_taken_for_the_value(arguments):
    for agg, keys in (ag.Mean(), {}), (ag.Elementwise(ag.Sum()), {}), (ag.GroupBy(ag.Mean(), "k"), {"k": 1}):
        with pytest.raises(TypeError, match="sample_weight="):
            agg.update(*arguments, **keys)


def test_a_loss_comes_as_a_keyword_beside_labels_and_predictions():
    both = ag.Collection({"loss": ag.Mean(columns={"y_pred": "loss"}), "accuracy": ag.Accuracy()})
    both.update([1, 0], [1, 1], loss=[0.25, 0.75])
    for _ in range(3):
        both.update(1, 1, loss=3.0)
    assert both.compute() == {"loss": 2, "accuracy": 0.8}
    with pytest.raises(TypeError, match="could be any of"):
        both.update([1], [1])


def test_perplexity_is_the_exponential_of_log_loss():
    true, chances = sample_batch("multiclass").values()
    expected = math.exp(metrics.log_loss(true, chances, sample_weight=WEIGHTS))
    for logits, scores in (False, chances), (True, np.log(chances) + 3):
        perplexity = sharded(ag.Perplexity(logits=logits), y_true=true, y_pred=scores, sample_weight=WEIGHTS)
        assert_same(perplexity.compute(), expected)


@pytest.mark.parametrize("shift", [0, -120, 120])
@pytest.mark.parametrize("lead", [-200, 0, 30])
def test_float32_logits_over_a_vocabulary_keep_six_digits(shift, lead):
    logits = np.random.default_rng(0).normal(shift, 3, (20, 5000)).astype(np.float32)
    logits[:, 7] += lead
    wide = logits.astype(np.float64)
    expected = np.logaddexp(0, special.logsumexp(np.delete(wide, 7, axis=1), axis=1) - wide[:, 7])
    losses = ag.GroupBy(ag.LogLoss(logits=True), "row").evaluate([7] * 20, logits, row=np.arange(20))
    np.testing.assert_allclose(list(losses.values()), expected, rtol=2e-6)


def test_calibration_ratio_of_probabilities_and_of_amounts():
    true, chances = sample_batch("binary").values()
    expected = (chances @ WEIGHTS) / (true @ WEIGHTS)
    assert_same(ag.CalibrationRatio().evaluate(true, chances, WEIGHTS), expected)
    assert_same(ag.CalibrationRatio(logits=True).evaluate(true, special.logit(chances), WEIGHTS), expected)
    assert_same(ag.CalibrationRatio(pos_label=1).evaluate(2 * true - 1, chances, WEIGHTS), expected)
    assert_same(ag.CalibrationRatio().evaluate(NUMBERS), NUMBERS["y_pred"].sum() / NUMBERS["y_true"].sum())
    assert math.isnan(ag.CalibrationRatio().evaluate([0, 0], [0.1, 0.2]))
    with pytest.raises(ag.InputError, match="pos_label="):
        ag.CalibrationRatio().update([-1, 1], [0.1, 0.2])


class MASE(ag.RowMean):
    def per_row(self, y_true, y_pred, scale):
        return abs(y_true - y_pred) / scale


def test_a_row_mean_reads_further_columns_by_every_way_in():
    scale = np.arange(200) % 5 + 1.0
    expected = np.mean(abs(NUMBERS["y_true"] - NUMBERS["y_pred"]) / scale)
    assert_same(sharded(MASE(), **NUMBERS, scale=scale).compute(), expected)
    assert_same(MASE(columns={"scale": "naive"}).evaluate(NUMBERS | {"naive": scale}), expected)
    by_row = ag.Rolling(MASE(), 200)
    for true, predicted, size in zip(*NUMBERS.values(), scale, strict=True):
        by_row.update(true, predicted, scale=size)
    assert_same(ag.from_bytes(by_row.to_bytes()).compute(), expected)
    assert MASE(nan_policy="omit").evaluate([1, 1], [3, 9], scale=[2, None]) == 1
    with pytest.raises(TypeError, match="'scale'"):
        MASE().update([1], [2])


def test_arguments_with_defaults_are_not_columns():
    class Smoothed(ag.RowMean):
        def per_row(self, y, p, floor=2):
            return np.maximum(abs(y - p), floor)

    assert Smoothed().evaluate([0, 0], [1, 4]) == 3


def test_a_vector_is_never_matched_to_the_columns_of_a_square_batch():
    class Scaled(ag.RowMean):
        def per_row(self, y_true, y_pred, scale):
            return abs(y_true - y_pred) / scale

    assert Scaled().evaluate([[1, 2], [3, 4]], [[2, 4], [13, 14]], scale=[1, 10]) == 1.25
    with pytest.raises(ValueError, match="broadcast"):
        Scaled().update(np.zeros((3, 3)), np.ones((3, 3)), scale=[1, 2, 3])


def test_per_row_may_name_the_predictions_first():
    class Excess(ag.RowMean):
        def per_row(self, y_pred, y_true):
            return y_pred - y_true

    assert Excess().evaluate([1], [3]) == 2

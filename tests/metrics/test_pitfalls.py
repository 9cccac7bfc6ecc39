"""Small inputs on which metric libraries tend to go wrong."""

import math
from decimal import Decimal

import numpy as np
import pytest
from sharding import value

import aggregators as ag

NAN = math.nan
BYTES = np.array([[5, 250], [25, 150]], np.uint8)

CASES = {
    "scores outside 0 to 1 in one batch only": (ag.AUC(), [([1, 0], [2.5, -1]), ([0, 0], [0.95, 0.99])], 1),
    "pairs that span workers": (ag.AUC(), [([0, 1], [0.2, 0.3]), ([0, 1], [0.6, 0.9])], 0.75),
    "one class on each worker": (ag.AUC(), [([0, 0], [0.2, 0.6]), ([1, 1], [0.5, 0.7])], 0.75),
    "one class in all": (ag.AUC(), [([1, 1], [0.2, 0.6])], NAN),
    "a class that never occurs": (ag.AUC(), [([0, 2], [[0.6, 0.3, 0.1], [0.1, 0.3, 0.6]])], 1),
    "an empty batch": (ag.AUC(), [([0, 1], [0.2, 0.7]), ([], []), ([1, 0], [0.3, 0.4])], 0.75),
    "infinite scores": (ag.AUC(), [([0, 1, 1, 0], [-np.inf, np.inf, 0, np.inf])], 0.625),
    "a positive label that sorts first": (ag.AUC(pos_label="bad"), [(["ok", "bad"], [0.1, 0.9])], 1),
    "a column beside a vector": (ag.MSE(), [([1, 2], [[1], [4]])], 2),
    "a huge offset": (ag.R2(), [([1e12 + 1], [1e12 + 1]), ([1e12 + 2, 1e12 + 3], [1e12 + 2, 1e12 + 4])], 0.5),
    "a constant target": (ag.R2(), [([0.7] * 7, [0.2] * 7), ([0.7] * 3, [0.1] * 3)], NAN),
    "unsigned bytes": (ag.MSE(), [BYTES], 5200),
    "half precision": (ag.MSE(), [np.array([[0], [1000]], np.float16)], 1e6),
    "decimals": (ag.MAE(), [([Decimal("1.5")], [Decimal("0.25")])], 1.25),
    "a float32 score at the threshold": (ag.Recall(threshold=0.1), [([1], np.float32([0.1]))], 0),
    "mixed widths": (ag.AUC(), [([1], np.float32([0.1])), ([0], [0.1])], 1),
    "a constant score": (ag.AUPRC(), [([1, 0, 0, 0], [0.5] * 4)], 0.25),
    "a rate that floats round down": (ag.ThresholdAtFPR(0.29), [([0] * 100, np.arange(100.0))], 70),
    "too few normal rows": (ag.DetectionRateAtK(3), [([0, 0, 1], [0.1, 0.2, 0.9])], NAN),
    "a confident mistake in logits": (ag.LogLoss(logits=True), [([0], [30])], 30 + math.exp(-30)),
    "nothing relevant": (ag.NDCG(empty="skip"), [([1, 0, 0, 0], [4, 3, 2, 1], None, [0, 0, 1, 1])], 1),
    "a query in two batches": (
        ag.NDCG(),
        [([0], [0.9], None, [7]), ([1], [0.5], None, [7])],
        1 / math.log2(3),
    ),
    "ids that float64 confuses": (ag.NDCG(), [([0, 1], [0.9, 0.5], None, [2**60, 2**60 + 1])], 0.5),
}


@pytest.mark.parametrize(("template", "batches", "expected"), CASES.values(), ids=CASES)
def test_gives_the_right_value_streamed_or_merged(template, batches, expected):
    streamed, workers = template.fresh(), [template.fresh() for _ in batches]
    for worker, batch in zip(workers, batches, strict=True):
        table = dict(zip(["y_true", "y_pred", "sample_weight", "query"], batch, strict=False))
        streamed.update(table)
        worker.update(table)
    assert [streamed.compute(), sum(workers).compute()] == pytest.approx(
        [expected] * 2, rel=1e-13, nan_ok=True
    )


def test_the_caller_may_refill_its_arrays():
    auc, scores = ag.AUC(), np.empty(2)
    for batch in [0.1, 0.2], [0.6, 0.3], [0.1, 0.9]:
        scores[:] = batch
        auc.update([0, 1], scores)
    assert auc.compute() == 7 / 9


def test_pairs_past_the_reach_of_float64_and_int64():
    auc = ag.AUC()
    auc.update([0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8])
    for _ in range(40):
        auc.merge(auc)
    assert (auc.rows, auc.compute()) == (2**42, 0.75)


@pytest.mark.parametrize("weight", [1e-200, 1e200])
def test_extreme_weights_cancel(weight):
    rows = [0, 0, 1, 1], [0.1, 0.4, 0.35, 0.8]
    weighted, plain = value(ag.report("binary"), *rows, [weight] * 4), value(ag.report("binary"), *rows)
    del weighted["confusion_matrix"], plain["confusion_matrix"]
    assert weighted == pytest.approx(plain)

"""Longer runs of the checks on sketches and joins."""

import numpy as np
import pytest
from compose.join.test_missing_labels import require_whole_windows
from compose.join.test_single_messages import LIMITS, TEMPLATES, require_same_as_batches
from sklearn.metrics import average_precision_score, roc_auc_score
from states.test_sketch import assert_bounds_hold, binormal, feed

import aggregators as ag


def test_bounds_hold_and_stay_narrow_over_thousands_of_merges():
    labels, scores = binormal(400_000)
    buffer = ag.Sketch(1 << 14)
    empty = ag.Collection({"auc": ag.AUC(buffer=buffer), "ap": ag.AveragePrecision(buffer=buffer)})
    total = empty.copy()
    for shard in zip(np.array_split(labels, 2000), np.array_split(scores, 2000), strict=True):
        total.merge(feed(empty.copy(), *shard))
    exact = {"auc": roc_auc_score(labels, scores), "ap": average_precision_score(labels, scores)}
    assert_bounds_hold(total, exact)
    low, high = total.bounds()["auc"]
    assert high - low < 2e-3 * 64  # the target, for a 64th of the bytes


@pytest.mark.parametrize("limits", LIMITS, ids=str)
@pytest.mark.parametrize("template", TEMPLATES.values(), ids=TEMPLATES)
def test_scalars_do_what_batches_do_over_long_streams(template, limits):
    for seed in range(12):
        require_same_as_batches(template, limits, 1000 * len(str(limits)) + seed, 300)


@pytest.mark.parametrize("default_label", [None, 0])
def test_single_messages_keep_a_window_open_while_its_predictions_wait(default_label):
    require_whole_windows(default_label, single=True)

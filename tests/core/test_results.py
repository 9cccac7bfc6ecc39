"""Results in the forms that loggers and training loops take."""

import json
import re

import numpy as np
import pytest

import aggregators as ag
from aggregators.testing import REGISTRY, assert_same, sample_batch


def fed(agg, *arguments, **keywords):
    agg.update(*arguments, **keywords)
    return agg


@pytest.mark.parametrize("example", REGISTRY, ids=str)
def test_scalars_are_plain_floats_under_plain_names_and_evaluate_changes_nothing(example):
    agg, other = (
        fed(example.aggregator.fresh(), sample_batch(example.data)),
        sample_batch(example.data, seed=1),
    )
    before, scalars = agg.compute(), agg.scalars("val/")
    assert all(re.fullmatch(r"val/[A-Za-z0-9_./-]+", name) for name in scalars)
    assert {type(value) for value in scalars.values()} <= {float}
    json.dumps(scalars)
    assert_same(agg.evaluate(other), fed(agg.fresh(), other).compute())
    assert_same(agg.compute(), before)


def test_names_go_from_keys_to_metric_to_class():
    report = ag.report("multiclass", classes=["cat", "big dog"])
    scalars = fed(ag.GroupBy(report, "country"), ["cat"], [[0.9, 0.1]], country="DE").scalars()
    assert (scalars["DE/accuracy"], scalars["DE/class_accuracy/cat"]) == (1, 1)
    assert "DE/class_accuracy/big_dog" in scalars
    assert not any("confusion" in name for name in scalars)
    assert "ndcg_at_10" in ag.report("ranking").scalars()
    assert fed(ag.Bootstrap(ag.MedianAE()), 1, 3).scalars("val_") == {"val_median_ae": 2}
    hourly = fed(ag.Windowed(ag.MAE(), "1h"), 1, 3, time="2025-03-01T09:10Z")
    assert hourly.scalars() == {"2025-03-01T09_00_00Z/mae": 2}


def test_keys_that_are_spelled_alike_keep_their_own_values():
    keys = ["C++", "C#", "C", "猫", "犬", "..", "", "a/b", "é", None, "None"]
    scalars = fed(ag.GroupBy(ag.MAE(), "key"), [0] * len(keys), range(len(keys)), key=keys).scalars()
    assert sorted(scalars.values()) == list(range(len(keys)))
    assert all(re.fullmatch(r"[A-Za-z0-9_-]+/mae[-0-9a-f]*", name) for name in scalars)
    with pytest.raises(ValueError, match="prefix"):
        ag.MAE().scalars("val@")


def test_changing_a_result_does_not_change_the_next():
    report = fed(ag.report("binary"), [0, 1], [0.2, 0.9])
    for _ in range(3):
        result = report.compute()
        assert (result["auc"], result["confusion_matrix"].tolist()) == (1, [[1, 0], [0, 1]])
        result["auc"], result["confusion_matrix"][:] = 0, 7


def test_a_read_is_never_stale():
    mae, errors = ag.MAE(), []
    for step in range(12):
        more = np.full([1, 1, 1, 3, 3, 200, 9000][step % 7], float(step))
        if step % 4 == 3:
            mae.merge(fed(ag.MAE(), 0 * more, more))
        else:
            mae.update(*((0.0, float(step)) if len(more) == 1 else (0 * more, more)))
        errors += more.tolist()
        assert mae.compute() == mae.compute() == pytest.approx(np.mean(errors))
    mae.reset()
    assert np.isnan(mae.compute())


@pytest.mark.parametrize("convention", ["default", "mlnet"])
@pytest.mark.parametrize("task", ["binary", "multiclass", "regression", "cluster", "ranking", "anomaly"])
def test_each_member_of_a_report_is_an_aggregator_with_its_rows(task, convention):
    batch = sample_batch("binary" if task == "anomaly" else task)
    names = {role: role for role in batch}
    report = fed(ag.report(task, convention, columns=names), batch | {"Probability": batch["y_pred"]})
    for name, value in report.compute().items():
        if not name.startswith("(class"):
            assert_same(report[name].compute(), value)
            assert report[name].rows == 200
    with pytest.raises(KeyError, match="no member 'acu'"):
        report["acu"]


def test_wrappers_and_members_say_which_way_is_better():
    assert ag.Decayed(ag.GroupBy(ag.MAE(), "key"), "1m").lower_is_better is True
    report = ag.report("binary")
    assert [each.lower_is_better for each in (report, report["auc"], report["log_loss"])] == [
        None,
        False,
        True,
    ]


def test_an_advance_before_the_first_rows_is_kept():
    waiting = ag.Windowed(ag.MAE(), 10, lateness=0)
    waiting.advance(100)
    for live in waiting.copy(), ag.from_bytes(waiting.to_bytes()), waiting:
        with pytest.raises(ag.InputError, match="mix datetimes and seconds"):
            live.update(1, 2, time="2025-03-01")
        live.update([1, 1], [2, 3], time=[5, 105])
        assert (live.compute(), live.late) == ({100: 2}, 1)
    with pytest.raises(TypeError, match="reads times"):
        ag.MAE().advance(100)


def test_a_worker_without_rows_holds_windows_open_in_either_order():
    busy, idle = (ag.Windowed(ag.MAE(), 10, lateness=0) for _ in range(2))
    busy.update([1, 1], [2, 3], time=[5, 25])
    busy.advance(100)
    idle.advance(15)
    assert [list(total.pop_closed().compute()) for total in (busy + idle, idle + busy)] == [[0], [0]]

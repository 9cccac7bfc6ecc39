"""Each question to a history gives what a new aggregator gives on the rows in question."""

import subprocess
import sys
from datetime import UTC, date, datetime

import numpy as np
import pandas as pd
import pytest
from history_cases import (
    BATCH,
    as_it_is,
    assert_like,
    bootstrapped,
    check_every_question,
    decayed,
    fed,
    groups_outside,
    members,
    windows_outside,
)

import aggregators as ag
from aggregators.compose import history
from aggregators.testing import assert_same, sample_batch


@pytest.mark.parametrize(
    ("outer", "nesting", "inner"),
    [
        (as_it_is, members, as_it_is),
        (decayed, windows_outside, as_it_is),
        (bootstrapped, groups_outside, as_it_is),
    ],
)
def test_every_question(outer, nesting, inner):
    check_every_question(outer, nesting, inner)


def test_wrappers_around_members_and_comparisons():
    held, expected = fed(bootstrapped(members(ag.MAE()))), fed(ag.MAE()).compute()
    assert_same(held.total().compute(), {"a": expected, "b": expected})
    duel = fed(ag.Compare(windows_outside(ag.report("binary")), "y_pred", "other", replicates=5))
    result = duel.select(country="DE").total().read_as(ag.KS()).compute()
    direct = fed(
        ag.Compare(ag.KS(), "y_pred", "other", replicates=5), rows=BATCH["country"] == "DE"
    ).compute()
    assert_same([result["a"], result["b"]], [direct["a"], direct["b"]])
    mixed = fed(ag.Collection({"all": ag.MAE(), "by time": ag.Windowed(ag.MAE(), 10)}))
    assert_same(mixed.resample(60).total().compute(), {"all": expected, "by time": expected})
    with pytest.raises(ValueError, match=r"MAE\(\) is in no windows"):
        mixed.select(0, 10)


def test_questions_to_a_rolling_concern_its_present_rows():
    last = np.arange(len(BATCH["time"])) >= 70
    held = fed(ag.Rolling(windows_outside(ag.AUC()), 50))
    assert_like(held.select(app=1), fed(windows_outside(ag.AUC()), rows=last & (BATCH["app"] == 1)))
    assert_like(held.resample(30), fed(windows_outside(ag.AUC(), 30), rows=last))
    assert_like(held.total(), fed(ag.AUC(), rows=last))
    assert_like(fed(ag.Rolling(ag.AUC(), 50)).read_as(ag.KS()), fed(ag.KS(), rows=last))
    assert_like(fed(bootstrapped(held)).total(), fed(bootstrapped(ag.AUC()), rows=last))
    groups = fed(ag.GroupBy(ag.Rolling(ag.AUC(), 20), "app"))
    assert_same(groups.select(app=1).compute(), {1: groups.compute()[1]})
    assert_same(groups.read_as(ag.KS()).compute(), fed(ag.GroupBy(ag.Rolling(ag.KS(), 20), "app")).compute())


def test_members_with_different_rows_are_not_pooled():
    both = ag.Collection({"short": ag.Windowed(ag.MAE(), 10), "long": ag.Windowed(ag.MAE(), 20)})
    both.update(np.zeros(60), np.arange(60), time=np.arange(60))
    assert both.select(20, 40).total().compute() == {"short": 29.5, "long": 29.5}
    rolling = fed(ag.Collection({"all": ag.MAE(), "last": ag.Rolling(ag.MAE(), 5)}))
    for question in both.select(10, 30).total, lambda: rolling.read_as(ag.MAE()):
        with pytest.raises(ValueError, match="different rows"):
            question()


def test_sliding_windows_count_each_row_once():
    held = fed(ag.Windowed(ag.AUC(), 30, 10))
    part = held.select(20, 50)
    assert_same(part.compute(), {start: held.compute()[start] for start in (20, 30, 40)})
    assert_like(part.total(), fed(ag.AUC(), rows=(BATCH["time"] >= 20) & (BATCH["time"] < 70)))
    assert_like(held.total(), fed(ag.AUC()))
    assert_same(part.resample(100).compute(), {0: part.total().compute()})
    with pytest.raises(ValueError, match="straddles"):
        held.resample(60)


def test_keys_can_stay_while_windows_merge_and_the_reverse():
    held = fed(windows_outside(ag.MAE()))
    assert_like(history.total(held, ["app"]), fed(ag.GroupBy(ag.MAE(), "app")))
    assert_like(history.rollup(held, ["app"]), fed(ag.Windowed(ag.GroupBy(ag.MAE(), "app"), 10)))


def test_answers_keep_the_columns_and_the_policy_for_missing_values():
    names = {"y_true": "label", "country": "land", "time": "at"}
    held = ag.GroupBy(ag.Windowed(ag.MSE(), 10), "country", columns=names, nan_policy="omit")
    held.update(table := {"label": [1, None], "y_pred": [3, 3], "land": ["DE", "DE"], "at": [1, 2]})
    total = held.total().read_as(ag.RMSE())
    total.update(table)
    assert (total.compute(), total.skipped, held.select(country="DE").skipped) == (2, 2, 0)


def test_keys_match_in_any_spelling():
    held = ag.GroupBy(ag.MAE(), "key")
    held.update([0] * 3, [1, 2, 3], key=[7, None, 8])
    assert held.select(key=["7", None]).compute() == {7: 1, None: 2}
    assert held.select(key=9).compute() == held.select(key=[]).compute() == {}
    held = held.fresh()
    held.update([0] * 3, [1, 2, 3], key=[7, 1, -8])
    assert held.select(key=["7", -8.0, "01", None, 2**70]).compute() == {-8: 3, 7: 1}
    held = held.fresh()
    held.update([0, 0], [1, 2], key=[date(2025, 3, 1), date(2025, 3, 2)])
    assert held.select(key=pd.Timestamp("2025-03-02")).total().compute() == 2


def hours(start, count, **options):
    hourly = ag.Windowed(ag.MAE(), "1h", **options)
    hours = np.arange(count).astype("timedelta64[h]")
    hourly.update(np.zeros(count), np.ones(count), time=np.datetime64(start) + hours)
    return hourly


def test_hours_become_local_days_and_months():
    days = hours("2025-10-24T22", 73).resample("1d", "Europe/Berlin")
    assert days.table()["rows"] == [24, 25, 24]
    assert days.select("2025-10-26", date(2025, 10, 27)).rows == 25
    assert [start.isoformat() for start in days.resample("1mo").compute()] == ["2025-10-01T00:00:00+02:00"]
    with pytest.raises(ValueError, match=r"starts at 2025-10-25 18:00.* straddles"):
        hours("2025-10-25T12", 24).resample("1d", "Asia/Kolkata")


def test_a_day_is_partial_until_all_its_hours_are_in():
    live = hours("2025-03-01T00", 40, lateness=0)
    live.advance(datetime(2025, 3, 2, 6, tzinfo=UTC))
    assert live.resample("1d").table()["partial"] == [False, True]
    daily = live.pop_closed().resample("1d")
    assert ag.from_bytes(daily.to_bytes()).table()["partial"] == [False, True]
    live.advance("2025-03-03")
    rest = live.pop_closed().resample("1d")
    assert rest.table()["partial"] == [True]
    assert "partial" not in (daily + rest).table()
    assert hours("2025-03-01T00", 48).select("2025-03-01T06").resample("1d").table()["partial"] == [
        True,
        False,
    ]


def test_late_rows_are_in_no_total():
    live = hours("2025-03-01T00", 3, lateness=0)
    live.advance("2025-03-01T02")
    live.update(0, 9, time="2025-03-01T00")
    assert (live.total().rows, live.total().compute()) == (3, 1)
    assert (live.select(end="2025-03-01T01").late, live.select("2025-03-01T01").late) == (1, 0)
    assert live.resample("1d").table()["late"] == [1]


@pytest.mark.parametrize(
    "metric", [ag.KS(), ag.MCC(threshold=0.5), ag.ROCCurve(), ag.Entropy(binary=True)], ids=repr
)
def test_a_binary_report_holds_enough(metric):
    assert_like(fed(ag.report("binary")).read_as(metric), fed(metric))


@pytest.mark.parametrize("metric", [ag.BrierScore(), ag.F1(threshold=0.2), ag.AUC(pos_label=0)], ids=repr)
def test_what_was_not_kept_is_named(metric):
    with pytest.raises(ValueError, match=f"{type(metric).__name__}.* not kept"):
        fed(ag.GroupBy(ag.report("binary"), "app")).read_as(ag.Collection({"auc": ag.AUC(), "other": metric}))


def test_a_metric_takes_the_only_held_buffer_or_threshold():
    assert_like(fed(ag.report("binary")).read_as(ag.MCC()), fed(ag.MCC(threshold=0.5)))
    assert_like(
        fed(ag.Collection({"a": ag.AUC(), "b": ag.KS(buffer=ag.Sketch())})).read_as(ag.KS()), fed(ag.KS())
    )
    sketched = fed(ag.report("binary", buffer=ag.Sketch()))
    assert_like(sketched.read_as(ag.KS()), fed(ag.KS(buffer=ag.Sketch())))


@pytest.mark.parametrize("convention", ["default", "mlnet"])
@pytest.mark.parametrize("task", ["binary", "multiclass", "regression", "cluster", "ranking"])
def test_each_member_of_a_report_can_be_taken(task, convention):
    batch = sample_batch(task, 60, 0)
    batch |= {"Label": batch["y_true"], "Score": batch["y_pred"], "Probability": batch["y_pred"]}
    batch |= {"GroupId": batch["query"]} if "query" in batch else {}
    if (task, convention) == ("multiclass", "default"):
        batch["y_true"] = np.eye(batch["y_pred"].shape[1], dtype=int)[batch["y_true"]]
    report = fed(ag.report(task, convention), batch)
    for name, value in report.compute().items():
        if name in report._members():
            assert_same(history.member(report, name).compute(), value)


def test_each_wrapped_member_of_a_collection_can_be_taken():
    wrapped = [ag.MAE(), groups_outside(ag.MAE()), bootstrapped(ag.AUC()), ag.Rolling(ag.MSE(), 5)]
    collection = fed(ag.Collection(dict(zip("abcd", wrapped, strict=True))))
    for name, metric in zip("abcd", wrapped, strict=True):
        assert_same(history.member(collection, name).compute(), fed(metric).compute())


@pytest.mark.parametrize(
    ("question", "problem"),
    [
        (lambda held: held.select(land="DE"), "keys are 'country', 'app'"),
        (lambda held: held.select("March"), "start='March' is not a time"),
        (lambda held: held.select(50, 10), "lies before"),
        (lambda held: held.resample(25), "starts at 20.0 straddles the new edge at 25.0"),
        (lambda held: held.total().resample(10), "no windows"),
        (lambda held: ag.GroupBy(ag.Rolling(ag.MAE(), 5), "app").total(), "no common order"),
    ],
)
def test_bad_questions_are_named(question, problem):
    with pytest.raises(ValueError, match=problem):
        question(fed(windows_outside(ag.MAE())))


def test_a_full_groupby_merges_into_a_larger_one():
    full = fed(ag.GroupBy(ag.MAE(), "app", max_groups=2))
    larger = ag.GroupBy(ag.MAE(), "app", max_groups=3).merge(full)
    larger.update(0, 1, app=2)
    assert len(larger.compute()) == 3
    with pytest.raises(ValueError, match="more than 2 groups"):
        full.merge(larger)


def test_groups_alone_do_not_import_the_windows():
    program = "import sys; from aggregators import GroupBy; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert [name for name in modules if ".compose.time." in name] == ["aggregators.compose.time.closing"]

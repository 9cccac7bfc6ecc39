"""The collector exports each group's latest window, as series that Prometheus can tell apart."""

import numpy as np
import pytest
from prometheus_client import CollectorRegistry
from prometheus_client.parser import text_string_to_metric_families

import aggregators as ag
from aggregators.prometheus import Collector, exposition
from aggregators.testing import REGISTRY, sample_batch


def series(agg, **options):
    collector = agg if isinstance(agg, Collector) else Collector(agg, **options)
    families = text_string_to_metric_families(exposition(collector))
    samples = [sample for family in families for sample in family.samples]
    found = {(s.name.removeprefix("aggregators_"), *sorted(s.labels.values())): s.value for s in samples}
    assert len(found) == len(samples)
    return found


def fed(agg, *arguments, **keywords):
    agg.update(*arguments, **keywords)
    return agg


def test_a_registry_reads_the_current_value():
    registry, mae = CollectorRegistry(), ag.MAE(nan_policy="omit")
    registry.register(Collector(mae))
    mae.update([1, 2, None], [2, 5, 0])
    values = [registry.get_sample_value(f"aggregators_{name}") for name in ("mae", "rows", "skipped")]
    assert values == [2, 2, 1]


def test_each_group_has_its_latest_complete_window_or_else_the_open_one():
    monitor = ag.GroupBy(ag.Windowed(ag.MAE(), 10, lateness=0), by="shop")
    monitor.update([0] * 5, [1, 2, 3, 4, 5], time=[0, 10, 20, 0, 20], shop=["a", "a", "a", "b", "c"])
    monitor.advance(25)
    monitor.update(0, 9, time=1, shop="a")
    found = series(monitor)
    assert [found["mae", shop] for shop in "abc"] == [2, 4, 5]
    assert [found["window_start_seconds", shop] for shop in "abc"] == [10, 0, 20]
    assert [found["window_partial", shop] for shop in "abc"] == [0, 0, 1]
    assert (found["late",], found["group_late", "a"], found["group_late", "b"]) == (1, 1, 0)
    closed = monitor.pop_closed()
    assert [series(lambda: [closed, monitor])["mae", shop] for shop in "abc"] == [2, 4, 5]
    both = series(lambda: [closed, monitor])
    assert (both["late",], both["group_late", "a"]) == (1, 1)


@pytest.mark.parametrize("joins", [False, True])
@pytest.mark.parametrize("windows_outside", [False, True])
def test_windows_that_were_popped_are_still_exported(joins, windows_outside):
    live = ag.GroupBy(ag.Windowed(ag.MAE(), 10, lateness=0), "shop")
    live = ag.Windowed(ag.GroupBy(ag.MAE(), "shop"), 10, lateness=0) if windows_outside else live
    monitor = ag.LabelJoin(live, on="id") if joins else live
    collector = Collector(monitor)
    for time, shop in (1, "gone"), (11, "a"), (21, "a"), (31, "a"):
        if joins:
            monitor.update_predictions(time, id=time, time=time, shop=shop)
            monitor.update_labels(0, id=time)
        else:
            monitor.update(0, time, time=time, shop=shop)
        monitor.advance(time)
        (monitor.joined if joins else monitor).pop_closed().reset()
    found = series(collector)
    assert (found["mae", "a"], found["window_partial", "a"]) == (21, 0)
    assert found.get(("mae", "gone")) == (None if windows_outside else 1)


def test_a_popped_window_still_says_how_many_predictions_expired():
    join = ag.LabelJoin(ag.Windowed(ag.MAE(), 10, lateness=0), on="id", expire_after=20)
    collector = Collector(join)
    join.update_predictions([1, 1, 1], id=[1, 2, 3], time=5)
    join.update_labels(0, id=1)
    join.advance(30)
    assert join.joined.pop_closed().rows == 1
    assert series(collector)["window_expired",] == 2


def test_a_lost_label_does_not_freeze_a_join_whose_ids_never_expire():
    join, time = ag.LabelJoin(ag.Windowed(ag.MAE(), 10), on="id"), np.arange(50)
    join.update_predictions(time // 10, id=time, time=time)
    join.update_labels(np.zeros(46), id=np.setdiff1d(time, [15, 25, 35, 45]))
    found = series(join)
    assert (found["mae",], found["window_partial",], found["window_waiting",]) == (3, 1, 1)


@pytest.mark.parametrize("ahead", [1300, 3600, 1e6, 4e9])
@pytest.mark.parametrize("step", [None, 200])
def test_rows_that_run_ahead_are_not_taken_for_the_latest_window(ahead, step):
    time = np.arange(6000)
    time = time + (time % 20 == 0) * ahead
    found = series(fed(ag.Windowed(ag.MAE(), 600, step=step), 0 * time, time, time=time))
    assert found["window_start_seconds",] == (5200 if step else 4800)


def test_without_lateness_the_newest_window_is_taken_to_be_open():
    hourly = fed(
        ag.Windowed(ag.MAE(), 10), [0] * 61, [1] * 30 + [2] * 30 + [9], time=[0] * 30 + [10] * 30 + [4e9]
    )
    assert series(hourly)["mae",] == 1


def test_a_month_of_hours_makes_no_more_series_than_a_day():
    def count(hours):
        time = np.arange(hours * 8) * 450
        rows = sample_batch("binary", len(time)) | {"time": time, "country": np.arange(len(time)) % 4}
        return len(series(fed(ag.Windowed(ag.GroupBy(ag.report("binary"), "country"), "1h"), rows)))

    assert count(720) == count(24) < 100


def test_keys_stay_apart_and_stay_text():
    keys = [None, "", '""', 'a"\n\\', "é"]
    found = series(fed(ag.GroupBy(ag.MAE(), by="le"), [0] * 5, range(5), le=keys))
    assert sorted(value for name, value in found.items() if name[0] == "mae") == [0, 1, 2, 3, 4]
    assert found["mae", 'a"\n\\'] == 3
    assert "key_le=" in exposition(Collector(fed(ag.GroupBy(ag.MAE(), by="le"), 0, 1, le="x")))


def test_classes_are_items_and_intervals_are_sequential():
    report = fed(ag.report("multiclass"), sample_batch("multiclass", 2000))
    found = series(report, level=0.95, metrics=["accuracy", "class_accuracy"])
    assert found["class_accuracy", "2"] == report.compute()["class_accuracy"][2]
    ends = report.interval(0.95, sequential=True)["accuracy"]
    assert (found["accuracy_low",], found["accuracy_high",]) == ends
    assert ("log_loss",) not in found


def test_a_comparison_and_members_with_groups_of_their_own():
    rows = sample_batch("regression") | {"old": np.zeros(200), "shop": np.arange(200) % 2}
    duel = fed(ag.Compare(ag.report("regression"), "y_pred", "old", replicates=20), rows)
    assert series(duel, level=0.9)["difference", "mae"] == duel.compute()["mae"]["difference"]
    both = fed(ag.Collection({"all": ag.MAE(), "shops": ag.GroupBy(ag.MAE(), "shop")}), rows)
    found, expected = series(both), both.compute()
    assert (found["all",], found["shops", "1"]) == (expected["all"], expected["shops"][1])
    assert ("all",) not in series(both, metrics=["shops"])


@pytest.mark.parametrize("example", REGISTRY[::5], ids=str)
def test_every_single_number_is_exported(example):
    agg = fed(example.aggregator.fresh(), sample_batch(example.data))
    values = [value for name, value in series(agg).items() if name[0] not in ("rows", "skipped")]
    np.testing.assert_array_equal(np.sort(values), np.sort(list(agg.scalars().values())))


@pytest.mark.parametrize(
    ("agg", "options", "message"),
    [
        (ag.report("binary"), {"metrics": ["acu"]}, "no metric 'acu'"),
        (ag.Collection({"a b": ag.MAE(), "a_b": ag.MSE()}), {}, "share a gauge"),
        (ag.GroupBy(ag.MAE(), ["a b", "a_b"]), {}, "share a Prometheus label"),
    ],
)
def test_what_cannot_be_exported_is_refused_at_once(agg, options, message):
    with pytest.raises(ValueError, match=message):
        Collector(agg, **options)


def test_an_empty_list_of_metrics_exports_only_counts():
    report = ag.report("regression")
    report.update([1, 2], [1, 4])
    names = [gauge.name for gauge in Collector(report, metrics=[]).collect()]
    assert names == ["aggregators_rows", "aggregators_skipped"]


def test_a_comparison_beside_sequential_intervals_is_sequential():
    y_true, a, b = np.random.default_rng(0).normal(size=(3, 500)) * [[1], [1], [1.3]]
    once, watched = (
        fed(ag.Compare(ag.MAE(), "a", "b", sequential=s), y_true, a=a, b=b) for s in (False, True)
    )
    assert series(once, level=0.95) == series(watched, level=0.95)
    assert series(once, level=0.95)["p_value",] == watched.compute()["p_value"] > once.compute()["p_value"]

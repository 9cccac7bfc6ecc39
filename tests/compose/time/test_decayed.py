"""Decayed equals its metric with the weights worked out by hand."""

import pickle
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sharding import sharded, value

import aggregators as ag
from aggregators.core.nodes import Leaf
from aggregators.inputs.column_types import FINITE
from aggregators.metrics.clustering.pair_counts import PairCounting
from aggregators.states.base import Plain
from aggregators.testing import REGISTRY, assert_same, check_aggregator, sample_batch

START = 1.7e9


def by_hand(metric, batch, half_life, latest=None):
    latest = batch["time"].max() if latest is None else latest
    weights = batch.get("sample_weight", 1) * 0.5 ** ((latest - batch["time"]) / half_life)
    return value(metric.fresh(), batch, sample_weight=weights)


def stream(data, rows, span, seed):
    random = np.random.default_rng(seed)
    extra = {"time": START + span * random.random(rows), "key": random.integers(0, 3, rows)}
    return sample_batch(data, rows, seed) | extra


@given(
    rows=st.integers(1, 150),
    half_life=st.sampled_from([0.013, 1 / 3, 7, 3600]),
    half_lives=st.sampled_from([0, 2, 40, 300]),
    seed=st.integers(0, 999),
)
def test_any_order_and_split_equals_brute_force(tiny_blocks, rows, half_life, half_lives, seed):
    metric = ag.Collection({"auc": ag.AUC(), "mae": ag.MAE(), "table": ag.ConfusionMatrix(threshold=0.5)})
    batch = stream("binary", rows, half_life * half_lives, seed)
    batch["sample_weight"] = np.random.default_rng(seed).gamma(2, size=rows)
    decayed = sharded(ag.Decayed(metric, half_life), seed, **batch)
    assert_same(decayed.compute(), by_hand(metric, batch, half_life))
    assert decayed.rows == rows


FADING = [
    each
    for each in REGISTRY
    if "ranking" not in each.data and not isinstance(each.aggregator, PairCounting | ag.MaxError)
]


@pytest.mark.parametrize("example", FADING[::-3], ids=str)
def test_metrics_of_every_kind(example):
    batch = stream(example.data, 120, 50, seed=1)
    batch["time"] = START + np.minimum(batch["time"] - START, 20 + batch["time"] % 1)  # most rows are recent
    decayed = sharded(ag.Decayed(example.aggregator, 1), workers=2, **batch)
    assert_same(decayed.compute(), by_hand(example.aggregator, batch, 1), 1e-11)


@pytest.mark.parametrize(
    "template",
    [
        ag.Decayed(ag.report("binary"), 2),
        ag.Decayed(ag.GroupBy(ag.ConfusionMatrix(threshold=0.5), "key"), 2),
        ag.GroupBy(ag.Decayed(ag.R2(), 2), "key"),
        ag.Windowed(ag.Decayed(ag.AUC(), 2), 40, 15),
    ],
    ids=repr,
)
def test_keeps_the_rules(template):
    check_aggregator(template, stream("binary", 100, 100, seed=2))


@given(rows=st.integers(1, 100), seed=st.integers(0, 999), groups_outside=st.booleans())
def test_groups_share_the_latest_time(tiny_blocks, rows, seed, groups_outside):
    metric = ag.Collection({"table": ag.ConfusionMatrix(threshold=0.5), "auc": ag.AUC()})
    outside, inside = ag.GroupBy(ag.Decayed(metric, 1), "key"), ag.Decayed(ag.GroupBy(metric, "key"), 1)
    batch = stream("binary", rows, 40, seed)
    decayed = sharded(outside if groups_outside else inside, seed, **batch)
    assert_same(decayed.compute(), by_hand(ag.GroupBy(metric, "key"), batch, 1))
    assert decayed.table()["rows"] == np.unique(batch["key"], return_counts=True)[1].tolist()
    if groups_outside:
        assert_same(decayed.rollup().compute(), by_hand(metric, batch, 1))


def test_intervals_see_the_decayed_weights():
    batch = stream("binary", 300, 40, seed=3)
    metric = ag.Collection({"auc": ag.AUC(), "mae": ag.MAE()})
    decayed = sharded(ag.Decayed(metric, 1), **batch)
    metric.update(batch, sample_weight=0.5 ** (batch["time"].max() - batch["time"]))
    assert_same(decayed.interval(), metric.interval(), 1e-10)


def test_datetimes_and_spellings_of_the_half_life():
    noon = datetime(2025, 3, 1, 12, tzinfo=UTC)
    old, new = ag.Decayed(ag.MAE(), timedelta(hours=1)), ag.Decayed(ag.MAE(), 3600)
    old.update(0, 4, time=noon)
    new.update(0, 1, time="2025-03-01T14:00+01:00")
    assert (old + new).compute() == pytest.approx(2, rel=1e-14)
    with pytest.raises(ValueError, match="half_life"):
        old.merge(ag.Decayed(ag.MAE(), "2h"))


def test_decay_reads_its_own_times_beside_those_of_the_windows():
    batch = {"y_true": [0, 0], "y_pred": [4, 1], "scored": [0, 60], "ordered": [5, 5], "key": "a"}
    windows = ag.Windowed(ag.MAE(), 10, columns={"time": "ordered"})
    for inner, expected in (windows, {0: 2}), (ag.GroupBy(windows, "key"), {"a": {0: 2}}):
        assert_same(value(ag.Decayed(inner, 60, columns={"time": "scored"}), batch), expected)


def test_no_overflow_after_any_number_of_half_lives():
    decayed = ag.Decayed(ag.Collection({"mae": ag.MAE(), "auc": ag.AUC()}), "1ms")
    alone = decayed.agg.fresh()
    alone.update(batch := sample_batch("binary", 30))
    for time in np.linspace(-1e11, 1e11, 40):
        decayed.update(batch, time=time)
        assert_same((decayed.compute(), decayed.interval()), (alone.compute(), alone.interval()), 1e-11)


def test_a_quiet_group_around_the_decay_keeps_its_value_and_interval():
    decayed = ag.GroupBy(ag.Decayed(ag.MAE(), 1), "key")
    decayed.update([0, 0, 0], [4, 1, 2], time=[0, 1, 1], key="quiet")
    before = decayed.compute()["quiet"], decayed.interval()["quiet"]
    for time in 600, 1060, 10**9:
        decayed.update(0, 7, time=time, key="busy")
        assert_same((decayed.compute()["quiet"], decayed.interval()["quiet"]), before)


@pytest.mark.parametrize(
    "nest", [lambda agg: ag.GroupBy(agg, "key"), lambda agg: ag.GroupBy(ag.GroupBy(agg, "key"), "outer")]
)
def test_groups_inside_the_decay_are_freed_once_they_have_faded(nest):
    times = np.arange(4000)
    batch = {"y_true": 0 * times, "y_pred": times, "time": times, "key": times // 2, "outer": times // 2}
    template = ag.Decayed(nest(ag.MAE()), 1)
    in_order, sizes = template.fresh(), []
    for rows in np.split(times, 40):
        in_order.update({name: column[rows] for name, column in batch.items()})
        sizes.append(len(in_order.to_bytes()))
    assert max(sizes) < 4 * sizes[0]
    result = in_order.compute()
    assert (list(result), in_order.rows) == (list(range(3888 // 2, 2000)), 4000)
    assert_same(sharded(template, **batch).compute(), result)
    in_order.advance(5000)
    assert in_order.compute() == {}


def test_faded_groups_make_room_for_new_ones():
    decayed = ag.Decayed(ag.GroupBy(ag.MAE(), "key", max_groups=150), 1)
    for times in np.split(np.arange(1000), 100):
        decayed.update(0 * times, times, time=times, key=times)
    assert_same(decayed.compute()[999], 999)


def in_collection(**options):
    return ag.Decayed(ag.Collection({"all": ag.MAE(), "each": ag.GroupBy(ag.MAE(), "key", **options)}), 1)


def test_quiet_groups_in_a_collection_are_freed():
    decayed, sizes = in_collection(max_groups=160), []
    for times in np.split(np.arange(1600), 160):
        decayed.update(0 * times, times, time=times, key=times)
        sizes += [len(decayed.to_bytes())] if times[0] % 400 == 390 else []
    assert max(sizes) < 1.1 * sizes[0]
    kept = list(decayed.compute()["each"])
    assert kept == list(range(kept[0], 1600))
    assert 100 <= len(kept) <= 144
    assert_same(decayed.total().compute()["each"], np.average(times, weights=2.0 ** (times - 1599)), 1e-4)


@given(rows=st.integers(1, 100), half_lives=st.sampled_from([40, 400]), seed=st.integers(0, 999))
def test_which_groups_of_a_collection_are_freed_does_not_depend_on_order(tiny_blocks, rows, half_lives, seed):
    batch = stream("regression", rows, half_lives, seed)
    batch["key"] = (batch["time"] // 10).astype(int)
    (whole := in_collection()).update(batch)
    value, exact = sharded(in_collection(), seed, **batch).compute(), by_hand(whole.agg, batch, 1)
    assert_same(value, whole.compute())
    assert_same(value["all"], exact["all"])
    assert set(batch["key"][batch["time"] > batch["time"].max() - 100]) <= set(value["each"])


def test_groups_that_stay_inside_the_decay_can_be_selected_and_totalled():
    batch = stream("regression", 100, 60, seed=5)
    decayed = sharded(ag.Decayed(ag.Collection({"mae": ag.GroupBy(ag.MAE(), "key")}), 1), **batch)
    decayed.update(0, 1000, time=9e10, key=1)
    assert_same(decayed.total().compute(), {"mae": by_hand(ag.MAE(), batch, 1)})
    assert_same(decayed.select(key=1).compute(), {"mae": {1: decayed.compute()["mae"][1]}})


def test_advance_is_remembered_when_every_group_has_faded():
    decayed = ag.Decayed(ag.GroupBy(ag.ConfusionMatrix(), "key"), 1)
    decayed.update(1, 1, key="a", time=0)
    decayed.advance(5000)
    assert decayed.compute() == {}
    decayed.update(1, 1, key="a", time=4999)
    assert_same(decayed.compute()["a"].sum(), 0.5)


def test_the_groups_of_past_windows_are_kept():
    times = np.arange(0, 1000, 10)
    for template in (
        ag.Windowed(ag.Decayed(ag.GroupBy(ag.MAE(), "key"), 1), 100),
        ag.Decayed(ag.Windowed(ag.GroupBy(ag.MAE(), "key"), 100), 1),
    ):
        result = value(template, {"y_true": 0 * times, "y_pred": 0 * times + 2, "time": times, "key": "a"})
        assert_same(result, {start: {"a": 2} for start in range(0, 1000, 100)})


def test_scores_stay_in_fixed_memory():
    decayed, sizes = ag.Decayed(ag.AUC(buffer=ag.Sketch(20_000)), 1), []
    random = np.random.default_rng(0)
    for start in range(0, 400, 10):
        times = start + 10 * random.random(5000)
        decayed.update(random.integers(0, 2, 5000), random.random(5000), time=times)
        sizes.append(len(decayed.to_bytes()))
    assert max(sizes) < 30_000
    low, high = decayed.bounds()
    assert low <= decayed.compute() <= high


def test_a_busy_group_among_quiet_ones_stays_in_fixed_memory(monkeypatch):
    monkeypatch.setattr("aggregators.compose.time.decay.FULL", 9000)
    decayed = ag.GroupBy(ag.Decayed(ag.AUC(buffer=ag.Sketch(40_000)), 1), "key")
    batch = sample_batch("binary", 9000) | {"y_pred": np.random.default_rng(0).random(9000)}
    decayed.update([0] * 50, [0.5] * 50, time=0, key=range(50))
    for era in range(30):
        decayed.update(batch, time=16 * era, key=0)
    assert len(decayed.to_bytes()) < 3 * 40_000


@pytest.mark.parametrize("place", [0, 50, 100])
def test_a_wild_time_forgets_nothing(place):
    batch, decayed = stream("regression", 100, 60, seed=4), ag.Decayed(ag.MAE(), 1, max_strays=3)
    for row in range(101):
        if row == place:
            decayed.update([0, 0], [1e6, 1e6], time=9e10)
        decayed.update({name: column[row : row + 1] for name, column in batch.items()})
        decayed.compute()
    assert_same(decayed.compute(), by_hand(ag.MAE(), batch, 1))
    assert (decayed.strays, decayed.rows) == ([9e10], 102)


def test_a_wild_time_is_set_aside_under_sliding_windows_too():
    batch = stream("binary", 100, 60, seed=4)
    template = ag.Decayed(ag.Windowed(ag.ConfusionMatrix(threshold=0.5), 40, 10), 5, max_strays=3)
    decayed = sharded(template, **batch)
    decayed.update(1, 0.9, time=9e10)
    result = {start: table for start, table in decayed.compute().items() if start < 8e10}
    assert_same(result, by_hand(template.agg, batch, 5))


def test_the_stream_resumes_after_a_pause():
    decayed, trusting = ag.Decayed(ag.MAE(), 1, max_strays=3), ag.Decayed(ag.MAE(), 1, max_strays=0)
    for each in decayed, trusting:
        each.update(np.zeros(50), np.ones(50), time=np.arange(50))
        each.update([0, 0, 0], [8, 8, 8], time=[1e6, 1e6 + 1, 1e6 + 2])
    assert_same((decayed.compute(), trusting.compute()), (1, 8))
    decayed.update(0, 0, time=1e6 + 3)
    assert_same(decayed.compute(), 8 * 7 / 15)
    assert decayed.strays == []


@pytest.mark.parametrize(
    "stray_times", [[4e9], [999], [300], [999] * 10, np.geomspace(500, 4e9, 10)], ids=str
)
@pytest.mark.parametrize("seed", range(3))
def test_by_default_ten_strays_weigh_nothing_in_any_order(stray_times, seed):
    random = np.random.default_rng(seed)
    good = {"y_true": np.zeros(100), "y_pred": random.random(100), "time": np.arange(100.0)}
    strays = {"y_true": np.zeros(len(stray_times)), "y_pred": np.full(len(stray_times), 1000)}
    batch = {name: np.r_[good[name], column] for name, column in (strays | {"time": stray_times}).items()}
    decayed = ag.from_bytes(sharded(ag.Decayed(ag.MAE(), "1m"), seed, **batch).to_bytes())
    assert_same(decayed.compute(), by_hand(ag.MAE(), good, 60))
    assert decayed.status()["strays"] == decayed.table()["strays"][0] == len(stray_times)


def test_strays_in_the_past_do_not_excuse_those_ahead():
    decayed = ag.Decayed(ag.MAE(), "1m")
    decayed.update(np.zeros(100), np.ones(100), time=START + np.arange(100))
    decayed.update(np.zeros(10), np.full(10, 1000), time=np.linspace(0, 4e9, 10))
    assert_same(decayed.compute(), 1)


ORDINARY = {
    "sparse": lambda random: random.exponential(30, 150).cumsum(),
    "sparse, three rows a time": lambda random: random.exponential(30, 50).cumsum().repeat(3),
    "uneven": lambda random: random.lognormal(0, 1, 150).cumsum(),
    "ever sparser": lambda random: 1.2 ** np.arange(100),
    "a few rows each night": lambda random: (100 * np.arange(30)).repeat(5) + np.sort(random.random(150)),
}


@pytest.mark.parametrize("times", ORDINARY.values(), ids=ORDINARY)
def test_ordinary_streams_are_exact_after_every_row(times):
    random = np.random.default_rng(0)
    times, decayed = times(random), ag.Decayed(ag.MAE(), 1)
    errors = random.random(len(times))
    for row, (error, time) in enumerate(zip(errors, times, strict=True), 1):
        decayed.update(0, error, time=time)
        assert_same(decayed.compute(), np.average(errors[:row], weights=0.5 ** (time - times[:row])))


def test_the_first_row_of_a_burst_counts_once_such_gaps_have_recurred():
    decayed = ag.Decayed(ag.MAE(), "1h")
    for day in range(3):
        decayed.update(np.zeros(500), np.ones(500), time=day * 86400 + np.linspace(0, 8 * 3600, 500))
    decayed.update(0, 5, time=3 * 86400)
    assert decayed.compute() > 4.9


def test_a_batch_with_one_time_ends_a_pause_however_it_is_split():
    decayed, other = ag.Decayed(ag.MAE(), 1), ag.Decayed(ag.MAE(), 1)
    decayed.update(np.zeros(50), np.ones(50), time=np.arange(50))
    for worker in decayed, other:
        worker.update(np.zeros(6), np.full(6, 8), time=1e6)
    assert_same([decayed.compute(), (decayed + other).compute()], [1, 8])


def test_advance_fades_weights_and_vouches_for_the_rows_up_to_it():
    decayed = ag.Decayed(ag.ConfusionMatrix(), 10)
    decayed.update(np.arange(32) % 2, np.arange(32) % 2, time=0)
    decayed.advance(20)
    decayed.advance(10)
    assert_same(ag.from_bytes(decayed.to_bytes()).compute(), [[4, 0], [0, 4]])
    decayed.update(1, 1, time=1e6)
    assert decayed.strays == [1e6]
    decayed.advance(1e6 - 10)
    assert_same(decayed.compute().sum(), 1)


def test_a_stray_row_does_not_split_its_query():
    decayed = ag.Decayed(ag.NDCG(whole_queries=True), 100)
    decayed.update([1, 0] * 20, [0.9, 0.1] * 20, query=np.arange(40) // 2, time=0)
    decayed.update([1, 0], [0.1, 0.9], query=[99, 99], time=[0, 4e9])
    assert_same(decayed.compute(), 1)
    decayed.advance(4e9)
    assert_same(decayed.compute(), 1 / np.log2(3))


@dataclass(eq=False)
class Largest(Plain):
    """A user's state, which declares nothing."""

    values: int


class TopErrors(ag.Aggregator):
    def _declare(self, on):
        return Leaf(self, self, (on.keep(Largest(on.read("y_pred", FINITE))),))


def test_whole_queries_are_as_old_as_their_newest_row():
    decayed = ag.Decayed(ag.NDCG(whole_queries=True), 1)
    decayed.update([1, 0, 1, 0], [0.9, 0.1, 0.1, 0.9], query=[1, 1, 2, 2], time=[14, 15, 15, 16])
    assert_same(decayed.compute(), (0.5 + 1 / np.log2(3)) / 1.5)


@pytest.mark.parametrize(
    ("inner", "problem"),
    [
        (ag.AUC(buffer=ag.Exact()), "grow for ever"),
        (ag.Collection({"a": ag.GroupBy(ag.AUC(buffer=ag.Exact()), "key")}), "grow for ever"),
        (ag.Rolling(ag.MAE(), 5), "merges older rows"),
        (ag.MaxError(), "does not fade"),
        (ag.GroupBy(TopErrors(), "key"), "Largest does not fade"),
        (ag.AdjustedRandIndex(), "whole weights"),
        (ag.NDCG(), "whole_queries"),
        (ag.GroupBy(ag.Decayed(ag.MAE(), 5), "key"), "twice"),
        (ag.Windowed(ag.MAE(), 5, lateness=1), "inside Windowed"),
    ],
)
def test_senseless_nestings_are_refused(inner, problem):
    with pytest.raises(ValueError, match=problem):
        ag.Decayed(inner, 1)


@pytest.mark.parametrize("times", [[200.0, 100.0], [np.nan], [1e12], [], [1.0]])
def test_damaged_state_is_refused(times):
    decayed = ag.Decayed(ag.MAE(), 1)
    decayed.update([0, 0], [1, 2], time=[99, 100])
    assert pickle.loads(pickle.dumps(decayed)).compute() == decayed.compute()
    tree = decayed._dump()
    tree["states"]["states"][0]["data"]["timeline"]["times"] = np.array(times)
    with pytest.raises(ValueError, match="damaged"):
        decayed.fresh()._restore(tree)


@pytest.mark.parametrize("good", [11, 19])
@pytest.mark.parametrize("strays", [1, 10])
def test_a_young_stream_doubts_only_times_that_are_very_far_ahead(good, strays):
    def value(ahead):
        time = np.r_[ahead + np.arange(strays), np.arange(good)]
        return ag.Decayed(ag.MAE(), "1m").evaluate(0 * time, np.where(time < ahead, 1, 1000), time=time)

    assert (value(4e9), value(86_400)) == pytest.approx((1, 1000))

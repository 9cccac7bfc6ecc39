"""The questions to a history, on every metric and in every order of wrappers."""

import pytest
from history_cases import (
    BATCH,
    as_it_is,
    bootstrapped,
    check_every_question,
    decayed,
    fed,
    groups_outside,
    members,
    rows_for,
    windows_outside,
)

import aggregators as ag
from aggregators.testing import REGISTRY, assert_same


@pytest.mark.parametrize("example", REGISTRY, ids=str)
def test_each_metric(example):
    batch, metric = rows_for(example.data), example.aggregator
    held = fed(ag.GroupBy(ag.Windowed(metric, 10), "country"), batch)
    answer = held.select(end=90, country="DE").resample(30).read_as(metric).total()
    chosen = (batch["time"] < 90) & (batch["country"] == "DE")
    assert_same(answer.compute(), fed(metric, batch, chosen).compute())


@pytest.mark.parametrize("nesting", [windows_outside, groups_outside, members])
@pytest.mark.parametrize("wrapper", [decayed, bootstrapped, ag.Elementwise])
def test_each_wrapper_in_either_place(wrapper, nesting):
    check_every_question(as_it_is, nesting, wrapper)
    if (wrapper, nesting) != (bootstrapped, members):  # whose total has a Bootstrap for each member
        check_every_question(wrapper, nesting, as_it_is)


def test_groups_that_stay_inside_a_decay():
    check_every_question(lambda agg: decayed(bootstrapped(agg)), windows_outside, as_it_is)


def test_intervals_survive_each_question():
    def by_unit(agg):
        return ag.Bootstrap(agg, 20, 0, unit="user")

    batch = BATCH | {"user": BATCH["time"].argsort()}
    answer = fed(by_unit(windows_outside(ag.report("binary"))), batch).select(end=90).read_as(ag.KS()).total()
    assert_same(answer.interval(), fed(by_unit(ag.KS()), batch, batch["time"] < 90).interval())
    answer = fed(by_unit(windows_outside(ag.report("binary"))), batch).resample(60).total().read_as(ag.AUC())
    assert_same(answer.interval(), fed(by_unit(ag.AUC()), batch).interval())


@pytest.mark.parametrize("whole", [False, True])
def test_one_cut_off_of_a_ranking_report(whole):
    batch = rows_for("ranking")
    batch = {name: column[batch["query"].argsort()] for name, column in batch.items()}
    held = fed(ag.Windowed(ag.report("ranking", k=3, whole_queries=whole), 10), batch)
    metric = ag.NDCG(k=2, whole_queries=whole)
    assert_same(held.read_as(metric).total().compute(), fed(metric, batch).compute())
    with pytest.raises(ValueError, match="not kept"):
        held.read_as(ag.NDCG(k=9, whole_queries=whole))

"""Real signals at random moments leave a join with whole calls only."""

import random

import numpy as np
import pytest
from core.test_interruptions import alarm, until_ctrl_c

import aggregators as ag
from aggregators.testing import assert_same

JOINS = {
    "matched at once": ag.LabelJoin(ag.GroupBy(ag.MAE(), "key"), on="id", keep_last=300),
    "counted at expiry": ag.LabelJoin(ag.GroupBy(ag.MAE(), "key"), on="id", expire_after=50, default_label=0),
}


def send(join, call, size):
    """Even calls bring predictions, and odd ones their labels."""
    ids = call // 2 if size == 1 else call // 2 * size + np.arange(size)
    if call % 2:
        join.update_labels(ids % 3, id=ids)
    else:
        join.update_predictions({"y_pred": ids % 7 / 7, "id": ids, "key": ids % 2, "time": ids})


def contents(join):
    return join.compute(), join.status()


def without_interruptions(template, calls, size):
    """The contents after each of these numbers of calls."""
    join, found = template.fresh(), {}
    for call in range(max(calls) + 1):
        if call in calls:
            found[call] = contents(join)
        send(join, call, size)
    return found


@pytest.mark.parametrize("size", [1, 200])
@pytest.mark.parametrize("template", JOINS.values(), ids=JOINS)
def test_after_ctrl_c_the_call_can_be_sent_again(template, size):
    random.seed(0)
    join, done = template.fresh(), 0

    def step():
        nonlocal done
        send(join, done, size)
        done += 1
        if done % 40 == 0:
            join.table()

    for _ in range(30):
        until_ctrl_c(step)
        step()  # undisturbed, since a batch that comes many times is refused as a replay
    assert_counted_once(join, done, size)


@pytest.mark.parametrize("size", [1, 200])
@pytest.mark.parametrize("template", JOINS.values(), ids=JOINS)
def test_every_call_can_be_sent_twice(template, size):
    join, calls = template.fresh(), 40 if size > 1 else 800
    for call in np.arange(calls).repeat(2).tolist():
        send(join, call, size)
    assert_counted_once(join, calls, size)


def assert_counted_once(join, calls, size):
    expected = join.fresh()
    for call in range(calls):
        send(expected, call, size)
    for each in (join, expected) if join.expire_after else ():
        each.advance(10**9)
    assert_same(join.compute(), expected.compute())
    assert join.status() | {"repeated": 0} == expected.status()
    assert join.status()["repeated"] % size == 0


@pytest.mark.parametrize("size", [1, 200])
@pytest.mark.parametrize("template", JOINS.values(), ids=JOINS)
def test_a_handler_that_saves_gets_whole_calls(template, size):
    random.seed(0)
    join, done, saves = template.fresh(), 0, []
    for count in range(1, 16):
        with alarm(lambda *_: saves.append((done, join.to_bytes()))):  # noqa: B023
            while len(saves) < count:
                send(join, done, size)
                done += 1
    expected = without_interruptions(template, {sent + more for sent, _ in saves for more in (0, 1)}, size)
    for sent, data in saves:
        value, status = contents(ag.from_bytes(data))
        calls = sent if status == expected[sent][1] else sent + 1
        assert_same((value, status), expected[calls])


def test_ctrl_c_in_a_merge_leaves_it_done_or_not_done():
    random.seed(0)
    scorer, labeller = (ag.LabelJoin(ag.MAE(), on="id") for _ in range(2))
    scorer.update_predictions(np.ones(500), id=np.arange(500))
    labeller.update_labels(np.zeros(500), id=np.arange(250, 750))
    outcomes = [(each.rows, each.status()) for each in (scorer, scorer + labeller)]

    def step():
        nonlocal total
        total.merge(labeller)
        total = scorer.copy()

    for _ in range(20):
        total = scorer.copy()
        until_ctrl_c(step)
        assert (total.rows, total.status()) in outcomes

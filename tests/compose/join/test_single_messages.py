"""A join fed one message of scalars at a time does just what it does with batches of one row."""

from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import aggregators as ag
from aggregators.compose.join.ids import IdIndex
from aggregators.compose.join.table import JoinTable
from aggregators.testing import assert_same

START = datetime(2025, 3, 1, tzinfo=UTC)


def picky_loss(y_true, y_pred):
    if (y_pred == 0.25).any():
        raise ValueError("not a quarter")
    return abs(y_true - y_pred)


TEMPLATES = {
    "report": ag.Collection({"auc": ag.AUC(), "loss": ag.LogLoss(), "last": ag.Rolling(ag.MAE(), 3)}),
    "closing windows": ag.GroupBy(ag.Windowed(ag.MAE(), 10, lateness=4), "key", max_groups=3),
    "a function": ag.Decayed(ag.MeanLoss(picky_loss), 20, nan_policy="omit"),
}
LIMITS = [{}, {"expire_after": 12}, {"keep_last": 8}, {"expire_after": 20, "max_ids": 14}]
IDS = [int, np.int64, str, lambda n: n * 7919**3, lambda n: 2**63 - 30 + n]
TIMES = [
    float,
    int,
    lambda n: START + timedelta(seconds=n),
    lambda n: (START + timedelta(seconds=n)).isoformat(),
    lambda n: np.datetime64(n, "s"),
]
ODD = {
    "y_pred": [np.nan, 7.0, 0.1, True, "a", 0.25],
    "y_true": [2, None, 1.0, True, 0.5],
    "id": [None, "x", 3, 4.0],
    "key": [None, 5, "d"],
    "time": [1e12, 5e9, START, None, 0],
    "sample_weight": [-1, 0, 3.0, np.float32(0.1)],
}


def messages(seed, count):
    """Mostly good messages, some of them repeats, with a few odd or bad values."""
    random = np.random.default_rng(seed)
    as_id, as_score = (random.choice(each) for each in (IDS, [float, np.float32]))
    as_time = TIMES[seed % len(TIMES)]
    for step in range(count):
        n = max(0, step // 2 - int(random.geometric(0.25)) + 3)
        message = {"y_true": n % 2}
        if random.random() < 0.5:
            message = {"y_pred": as_score((n % 7 + 1) / 9), "key": "abc"[n % 3], "time": as_time(n)}
        message |= {"id": as_id(n)} | ({"sample_weight": 2.0} if seed % 2 and n % 4 == 0 else {})
        if step > 10 and random.random() < 0.12:
            name = random.choice([*message, "sample_weight"]).item()
            message[name] = ODD[name][random.integers(len(ODD[name]))]
        yield message


def outcome(join, message):
    try:
        (join.update_labels if "y_true" in message else join.update_predictions)(message)
    except ValueError as error:
        return str(error)


def require_same_as_batches(template, limits, seed, count):
    by_scalars, by_lists = (ag.LabelJoin(template, on="id", **limits) for _ in range(2))
    for step, message in enumerate(messages(seed, count)):
        as_lists = {name: [value] for name, value in message.items()}
        assert outcome(by_scalars, message) == outcome(by_lists, as_lists)
        if step % 9 == 8 and "expire_after" in limits:
            for join in by_scalars, by_lists:
                join.advance(TIMES[seed % len(TIMES)](step // 2 - 3))
        if step == seed % count:
            by_scalars = by_scalars.copy()
    assert by_scalars.status() == by_lists.status()
    assert by_scalars.table().get("rows") == by_lists.table().get("rows")
    assert_same(by_scalars.compute(), by_lists.compute())
    assert (by_scalars.rows, by_scalars.skipped) == (by_lists.rows, by_lists.skipped)


@pytest.mark.parametrize("template", TEMPLATES.values(), ids=TEMPLATES)
@given(limits=st.sampled_from(LIMITS), seed=st.integers(0, 2**32))
@settings(max_examples=settings().max_examples // 2)
def test_scalars_do_what_batches_of_one_row_do(monkeypatch, template, limits, seed):
    monkeypatch.setattr(JoinTable, "SLACK", 6)
    monkeypatch.setattr(IdIndex, "MAX_WAITING", 3)
    require_same_as_batches(template, limits, seed, 100)


@pytest.mark.parametrize("as_time", TIMES)
def test_a_steady_stream_takes_the_short_cut(monkeypatch, as_time):
    join, calls = ag.LabelJoin(TEMPLATES["closing windows"], on="id", expire_after=50), []
    receive = JoinTable.receive
    monkeypatch.setattr(JoinTable, "receive", lambda *arguments: calls.append(1) or receive(*arguments))
    for n in range(100):
        join.update_predictions(n / 2, id=n, key="ab"[n % 2], time=as_time(n))
        join.update_labels({"id": n, "y_true": n / 2 + 1})
    assert (set(join.table()["value"]), join.rows) == ({1}, 100)
    assert len(calls) < 8


@pytest.mark.parametrize("names", [("a", "b"), ("y_pred", "b")])
def test_two_models_one_message_at_a_time(names):
    join = ag.LabelJoin(ag.Collection({name: ag.MAE(columns={"y_pred": name}) for name in names}), on="id")
    for n in range(5):
        join.update_labels(0, id=n)
        join.update_predictions({"id": n, names[0]: n, "b": 1})
    assert join.compute() == {names[0]: 2, "b": 1}

"""LabelJoin against a join written with dicts."""

import pickle
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta
from decimal import Decimal

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import aggregators as ag
from aggregators.compose.join.expiry import AgeIndex
from aggregators.compose.join.table import JoinTable
from aggregators.testing import REGISTRY, assert_same, sample_batch

IDS = {
    "small": lambda n: np.arange(n),
    "past float64": lambda n: 2**62 + np.arange(n),
    "past int64": lambda n: np.array([2**70 + i for i in range(n)], object),
    "text": lambda n: np.array([f"id{i}" for i in range(n)]),
}
NESTINGS = {
    "alone": lambda agg: agg,
    "groups": lambda agg: ag.GroupBy(agg, by="key"),
    "windows of groups": lambda agg: ag.Windowed(ag.GroupBy(agg, by="key"), "20s"),
    "groups of windows": lambda agg: ag.GroupBy(ag.Windowed(agg, "20s", "10s"), by="key"),
}


@pytest.fixture(autouse=True)
def frequent_sweeps(monkeypatch):
    monkeypatch.setattr(JoinTable, "SLACK", 2)
    monkeypatch.setattr(AgeIndex, "BLOCK", 4)


def counts(join):
    return {name: count for name, count in join.status().items() if count}


def scatter(template, batch, seed):
    """Send most sides of the rows, some twice, in any order. Compare with one pass over the matched rows."""
    random, size = np.random.default_rng(seed), len(batch["y_true"])
    ids = list(IDS.values())[seed % len(IDS)](size)
    workers = [ag.LabelJoin(template, on="id") for _ in range(2)]
    # One id in three has its sides on different workers.
    home = random.integers(0, 2, size)
    homes = home, home ^ (random.random(size) < 0.3)
    sent = [random.integers(0, size, 2 * size) for _ in range(2)]
    calls = [
        (side, worker, rows)
        for side in (0, 1)
        for worker in (0, 1)
        for rows in np.array_split(sent[side][homes[side][sent[side]] == worker], 2)
    ]
    for call in random.permutation(len(calls)):
        side, worker, rows = calls[call]
        table = {name: column[rows] for name, column in batch.items() if (name == "y_true") == side}
        join = workers[worker]
        (join.update_labels if side else join.update_predictions)(table, id=ids[rows])
        if call % 4 == 0:
            workers[worker] = pickle.loads(pickle.dumps(join))
    total, matched = sum(workers), np.intersect1d(*sent)
    expected = template.fresh()
    expected.update({name: column[matched] for name, column in batch.items()})
    assert_same(total.compute(), expected.compute())
    table = total.table()
    lines = zip(table["rows"], table["waiting"], strict=True)
    only_wait = [not rows and waiting > 0 and template._plan.tree.is_keyed for rows, waiting in lines]
    assert np.delete(table["rows"], np.flatnonzero(only_wait)).tolist() == expected.table()["rows"]
    predicted, labelled = (len(set(each)) for each in sent)
    assert total.status() == {
        "matched": len(matched),
        "waiting_predictions": predicted - len(matched),
        "waiting_labels": labelled - len(matched),
        "repeated": 4 * size - predicted - labelled,
        "expired_predictions": 0,
        "expired_labels": 0,
    }


@pytest.mark.parametrize("example", REGISTRY, ids=str)
def test_every_metric_takes_either_side_first(example):
    batch = sample_batch(example.data, 30)
    expected = example.aggregator.fresh()
    expected.update(batch)
    labels = {"y_true": batch.pop("y_true")}
    for order in 1, -1:
        join = ag.LabelJoin(example.aggregator, on="id")
        for update, table in [(join.update_labels, labels), (join.update_predictions, batch)][::order]:
            update(table, id=np.arange(30))
        assert_same(join.compute(), expected.compute())


@pytest.mark.parametrize("nest", NESTINGS.values(), ids=NESTINGS)
@given(example=st.sampled_from(REGISTRY), rows=st.integers(1, 40), seed=st.integers(0, 2**32))
@settings(max_examples=settings().max_examples // 3)
def test_any_order_repeats_and_workers_give_one_pass(tiny_blocks, nest, example, rows, seed):
    batch, random = sample_batch(example.data, rows, seed), np.random.default_rng(seed)
    batch |= {"key": random.choice(np.array(["a", "b", None]), rows), "time": random.integers(0, 50, rows)}
    if "query" in batch:
        batch["time"] = batch["query"] * 7 % 50
    if seed % 2:
        batch["sample_weight"] = 1 + batch["query"] % 3 if "query" in batch else random.integers(0, 3, rows)
    scatter(nest(example.aggregator), batch, seed)


class DictJoin:
    """The rules of expiry, a message at a time. Only `advance` moves time."""

    def __init__(self, lifetime, keep_last):
        self.lifetime, self.keep_last, self.lines, self.now, self.arrived = lifetime, keep_last, {}, 0, 0
        self.errors = []
        self.counts = dict.fromkeys(["repeated", "expired_predictions", "expired_labels"], 0)

    def receive(self, side, ids, times, now=0):
        for name, time in zip(ids, times, strict=True):
            line = self.lines.get(name)
            if line and side in line["has"]:
                self.counts["repeated"] += 1
            elif not side and time < self.now - self.lifetime:
                self.counts["expired_predictions"] += 1
            elif line:
                line["has"].add(side)
                line["time"] = line["time"] if side else time
                self.errors.append(name)
            else:
                self.lines[name] = {"has": {side}, "time": self.now if side else time, "at": self.arrived}
                self.arrived += 1
        self.now = max(self.now, now)
        for name, line in list(self.lines.items()):
            if line["time"] < self.now - self.lifetime or line["at"] < self.arrived - self.keep_last:
                del self.lines[name]
                self.counts["expired_labels"] += line["has"] == {1}
                self.counts["expired_predictions"] += line["has"] == {0}

    def status(self):
        sides = [line["has"] for line in self.lines.values()]
        waiting = {"waiting_predictions": sides.count({0}), "waiting_labels": sides.count({1})}
        return {"matched": len(self.errors)} | waiting | self.counts


@given(
    by=st.sampled_from([{"expire_after": 30}, {"keep_last": 9}, {"expire_after": 30, "keep_last": 20}]),
    seed=st.integers(0, 2**32),
)
def test_expiry_follows_the_rules(by, seed):
    random = np.random.default_rng(seed)
    join = ag.LabelJoin(ag.MAE(), on="id", **by)
    model = DictJoin(by.get("expire_after", 1e9), by.get("keep_last", 1e9))
    for now in range(0, 120, 3):
        if "expire_after" in by:
            join.advance(now)
            model.receive(0, [], [], now)
        # An id is also its time and its error.
        recent = np.r_[now : now + 3, random.integers(max(0, now - 45), now + 3, random.integers(3))]
        join.update_predictions({"y_pred": recent, "id": recent, "time": recent})
        model.receive(0, recent.tolist(), recent.tolist())
        ids = random.integers(max(0, now - 45), now + 20, random.integers(5))
        join.update_labels(0 * ids, id=ids)
        model.receive(1, ids.tolist(), ids.tolist())
        if random.random() < 0.15:
            assert join.status() == model.status()
            join = ag.from_bytes(join.to_bytes())
    assert join.status() == model.status()
    assert join.compute() == pytest.approx(np.mean(model.errors))
    assert "keep_last" in by or len(set(model.errors)) == len(model.errors)


@pytest.mark.parametrize("by", [{"expire_after": "5m"}, {"keep_last": 300}])
def test_expiry_bounds_the_memory(by):
    join = ag.LabelJoin(ag.MAE(), on="id", **by, max_ids=800)
    for start in range(0, 10_000, 100):
        ids = np.arange(start, start + 100)
        join.update_predictions({"y_pred": ids, "id": ids, "time": ids})
        join.update_labels(ids[::2], id=ids[::2] - 100)
        assert len(join._matcher.table.has) < 2500
    assert join.rows == 4950


def test_a_wild_time_expires_nothing():
    join, start = ag.LabelJoin(ag.MAE(), on="id", expire_after=timedelta(hours=1)), datetime(2025, 1, 1)
    times = [start + timedelta(seconds=n) for n in range(5)] + [datetime(2125, 1, 1)]
    join.update_predictions([1] * 6, id=range(6), time=times)
    join.update_predictions(1, id=6, time="2025-01-01T00:01:00Z")
    join.update_labels([1] * 7, id=range(7))
    assert counts(join) == {"matched": 7}
    with pytest.raises(ValueError, match="mix datetimes and seconds"):
        join.update_predictions(1, id=7, time=5.0)


def test_by_default_too_many_ids_are_refused_and_none_is_lost():
    join = ag.LabelJoin(ag.MAE(), on="id", max_ids=3)
    join.update_predictions([1, 2], id=[1, 2])
    with pytest.raises(ValueError, match=r"more than 3 ids.*expire_after"):
        join.update_labels([1, 1, 1], id=[1, 8, 9])
    join.update_labels([1, 1, 1], id=[1, 2, 9])
    assert counts(join) == {"matched": 2, "waiting_labels": 1}


@pytest.mark.parametrize("settled", [False, True])
@pytest.mark.parametrize(
    ("method", "values", "ids", "message"),
    [
        ("update_predictions", [0.5, 1.5], [7, 8], "'y_pred', row 1: 1.5 is not a probability"),
        ("update_predictions", [0.5, np.nan], [7, 8], "row 1: the value is missing"),
        ("update_predictions", [0.5, 0.6], [7, 7], "row 1: the id 7 already has a different prediction"),
        ("update_predictions", [0.5, 0.6], [7, 1], "row 1: the id 1 already has a different prediction"),
        ("update_predictions", [[0.5, 0.5]], [7], "one shape"),
        ("update_predictions", [0.5, 0.5], [7, None], "'id', row 1: the value is missing"),
        ("update_predictions", [0.5], [2.0**60], "too large for float64"),
        ("update_labels", [0, 1, 2], [1, 7, 8], "'y_true', row 2: 2 does not fit"),
        ("update_labels", [0, 1], [1, 1], "row 1: the id 1 already has a different label"),
        ("update_labels", [0, 1], ["1", 1], "row 1: the id 1 already has a different label"),
    ],
)
def test_bad_messages_are_refused_at_once_and_whole(settled, method, values, ids, message):
    join = ag.LabelJoin(ag.report("binary"), on="id")
    join.update_predictions([0.2, 0.9], id=[1, 2])
    if settled:
        join.update_labels(1, id=2)
    before = join.status()
    with pytest.raises(ValueError, match=message):
        getattr(join, method)(values, id=ids)
    assert join.status() == before
    join.update_labels([0, 1, 1], id=[1, 2, 7])
    join.update_predictions(0.1, id=7)
    assert (join.rows, join.compute()["auc"]) == (3, 0.5)


def test_labels_that_only_wait_are_remembered():
    join = ag.LabelJoin(ag.F1(pos_label="fraud"), on="id")
    join.update_labels(["fraud", "fine"], id=[1, 2])
    other = join.fresh()
    other.update_predictions("ok", id=3)
    with pytest.raises(ValueError, match="two labels"):
        join.update_predictions("ok", id=3)
    with pytest.raises(ValueError, match=r"cannot merge.*two labels"):
        join.merge(other)
    assert counts(join) == {"waiting_labels": 2}


@pytest.mark.parametrize("classes", [None, ["x", "y", "z"]])
def test_classes_may_come_one_row_at_a_time_before_any_prediction(classes):
    join = ag.LabelJoin(ag.LogLoss(classes=classes), on="id")
    for number, label in enumerate(classes or range(3)):
        join.update_labels(label, id=number)
    with pytest.raises(ValueError, match="y_true"):
        join.update_labels(0.5, id=9)
    for number in range(3):
        join.update_predictions([0.5, 0.25, 0.25], id=number)
    assert join.compute() == pytest.approx(-np.log([0.5, 0.25, 0.25]).mean())


def test_a_refusal_by_the_template_leaves_the_rows_waiting():
    join = ag.LabelJoin(ag.GroupBy(ag.MAE(), by="key", max_groups=1), on="id")
    join.update_predictions([1, 2], id=[1, 2], key=["a", "b"])
    with pytest.raises(ValueError, match="groups"):
        join.update_labels([0, 0], id=[1, 2])
    join.update_labels(0, id=2)
    assert (join.compute(), counts(join)) == ({"b": 2}, {"matched": 1, "waiting_predictions": 1})


def test_an_omitted_message_may_be_sent_again_complete():
    join = ag.LabelJoin(ag.MAE(nan_policy="omit"), on="id")
    join.update_predictions([1, Decimal(2), None, 4], id=[1, 2, 3, None])
    join.update_labels([0, np.nan], id=[1, 2])
    join.update_labels(0, id=2)
    assert (join.compute(), join.skipped, counts(join)) == (1.5, 3, {"matched": 2, "skipped": 3})


def test_a_weight_comes_with_either_side():
    join = ag.LabelJoin(ag.MAE(), on="id")
    join.update_predictions([1, 2], id=[1, 2])
    join.update_predictions([3, 4, 5], [3, 4, 5], id=[3, 4, 5])
    join.update_labels([0, 0], id=[1, 3])
    join.update_labels([0, 0], [2, 4], id=[2, 4])
    with pytest.raises(ValueError, match="different weights"):
        join.update_labels(0, 6, id=5)
    assert join.compute() == 30 / 10


def test_weights_may_be_booleans():
    join = ag.LabelJoin(ag.MAE(), on="id")
    join.update_predictions([1, 2, 6], [True, False, True], id=[1, 2, 3])
    join.update_labels([0, 0], id=[1, 2])
    join.update_labels([0], [True], id=[3])
    assert join.compute() == 3.5


@pytest.mark.parametrize(
    ("template", "options"),
    [
        (ag.Windowed(ag.MAE(), 100, time="at"), {"on": "order"}),
        (ag.Windowed(ag.MAE(), 100, columns={"time": "at"}), {"on": "order"}),
        (ag.Windowed(ag.MAE(), 100), {"on": "id", "columns": {"id": "order", "time": "at"}}),
        (ag.MAE(), {"on": "id", "columns": {"id": "order", "time": "at"}}),
        (ag.MAE(), {"on": "order", "time": "at"}),
    ],
)
def test_every_way_to_name_the_id_and_the_time(template, options):
    join = ag.from_bytes(ag.LabelJoin(template, expire_after=10, **options).to_bytes())
    join.update_predictions({"order": [1, 2, 3, 4], "y_pred": [9, 1, 1, 1], "at": [0, 20, 21, 22]})
    join.advance(22)
    join.update_labels({"order": [1, 2], "y_true": [0, 0]})
    assert ag.from_bytes(join.joined.to_bytes()).table()["value"] == [1]
    assert join.status()["expired_predictions"] == 1


def test_rows_leave_out_the_late():
    join = ag.LabelJoin(ag.GroupBy(ag.Windowed(ag.MAE(), 10, lateness=0), "key"), on="id")
    join.update_predictions([1] * 5, id=range(5), time=[1, 2, 3, 12, 4], key="a")
    join.update_labels([1] * 4, id=range(4))
    join.advance(12)
    join.update_labels(1, id=4)
    assert (join.rows, join.joined.rows, join.joined.late) == (4, 4, 1)
    assert counts(join) == {"matched": 5, "late": 1}


def test_tables_with_their_own_names():
    pd, pl = pytest.importorskip("pandas"), pytest.importorskip("polars")
    template = ag.Windowed(ag.GroupBy(ag.MAE(), by="shop"), "1h", time="at", lateness=0)
    join = ag.LabelJoin(template, on="order", columns={"y_true": "paid", "y_pred": "quote"})
    at = pd.to_datetime(["2025-01-01 00:10", "2025-01-01 00:20", "2025-01-01 01:10"], utc=True)
    join.update_predictions(pd.DataFrame({"order": [1, 2, 3], "quote": [1, 2, 3], "at": at, "shop": "a"}))
    join.update_labels(pl.DataFrame({"order": [1, 2, 3], "paid": [0, 0, 0], "shop": "ignored"}))
    assert join.needed_columns(["order", "paid", "other"]) == ["order", "paid"]
    assert join.table()["shop"] == ["a", "a"]
    with pytest.raises(TypeError, match="no lazy table"):
        join.update_labels(pl.LazyFrame({"order": [4], "paid": [0]}))
    join.advance(at[-1])
    assert join.joined.pop_closed().table()["value"] == [1.5]
    assert join.table()["value"] == [3]


def test_a_merge_refuses_ids_counted_twice_and_conflicts():
    ours, twice, differs = (ag.LabelJoin(ag.MAE(), on="id") for _ in range(3))
    for join in ours, twice:
        join.update_predictions([1, 2], id=[1, 2])
        join.update_labels(0, id=1)
    differs.update_predictions([5, 5], id=[3, 2])
    differs.update_labels(0, id=3)
    for other, message in (twice, "counted the id 1"), (ours, "counted the id 1"), (differs, "id 2 already"):
        with pytest.raises(ValueError, match=message):
            ours.merge(other)
    with pytest.raises(ValueError, match="keep_last"):
        ours.merge(ag.LabelJoin(ag.MAE(), on="id", keep_last=5))
    assert (ours.compute(), counts(ours)) == (1, {"matched": 1, "waiting_predictions": 1})


def test_nothing_is_shared_and_reset_forgets():
    join, values, ids = ag.LabelJoin(ag.MAE(), on="id"), np.array([1.0, 2.0]), np.array([1, 2])
    join.update_predictions(values, id=ids)
    values[:], ids[:] = 0, 0
    copy = join.copy()
    copy.update_labels([0, 0], id=[1, 2])
    assert (copy.compute(), copy.bounds(), counts(join)) == (1.5, (1.5, 1.5), {"waiting_predictions": 2})
    assert copy.interval() == copy.joined.interval()
    copy.reset()
    copy.update_labels(1, id="a")
    assert (copy.rows, counts(copy)) == (0, {"waiting_labels": 1})


def test_threads_lose_nothing():
    join, parts = ag.LabelJoin(ag.MAE(), on="id"), np.split(np.arange(600), 30)
    with ThreadPoolExecutor(4) as pool:
        jobs = [
            job
            for ids in parts
            for job in (
                pool.submit(join.update_labels, 0 * ids, id=ids),
                pool.submit(join.update_predictions, ids, id=ids),
                pool.submit(join.compute),
            )
        ]
    for job in jobs:
        job.result()
    assert (join.compute(), counts(join)) == (299.5, {"matched": 600})


def test_misuse_is_named():
    join = ag.LabelJoin(ag.MAE(), on="id")
    for nest in (
        NESTINGS["groups"],
        lambda agg: ag.Collection({"a": agg}),
        lambda agg: ag.LabelJoin(agg, "id"),
    ):
        with pytest.raises(ValueError, match="outermost"):
            nest(join)
    with pytest.raises(ValueError, match="id must be one column"):
        ag.LabelJoin(ag.MAE(), "id", columns={"id": ["shop", "order"]})
    for call, message in [
        (lambda: join.update([1], [1], id=[1]), "update_predictions"),
        (lambda: join.update_labels([1]), r"update_labels\(\) needs 'id'"),
        (lambda: join.update_labels([1], id=[1], y_pred=[1]), "takes no y_pred"),
        (lambda: join.update_labels([1], id=[1], time=[1]), "times go to update_predictions"),
        (lambda: join.update_predictions([1], id=[1], weights=[1]), "takes no weights"),
    ]:
        with pytest.raises(TypeError, match=message):
            call()


@pytest.mark.parametrize(
    "damage",
    [
        {"ids": [{"values": np.array([1, 1])}]},
        {"has": np.zeros((2, 2), bool)},
        {"has_come": np.zeros(2, bool)},
        {"predictions": {("y_pred", "y_pred"): {"values": np.array([1.0, np.nan])}}},
        {"predictions": {}},
    ],
)
def test_damaged_state_is_refused(damage):
    join = ag.LabelJoin(ag.MAE(), on="id")
    join.update_predictions([1, 2], id=[1, 2])
    tree = join._dump()
    tree["table"] |= damage
    with pytest.raises(ValueError, match="damaged"):
        join.fresh()._restore(tree)


def test_id_lists_are_refused_with_their_cause():
    join = ag.LabelJoin(ag.NDCG(), on="id")
    for send, lists in (join.update_predictions, "retrieved"), (join.update_labels, "relevant"):
        message = {"id": [1], lists: [[4, 5]]}
        with pytest.raises(TypeError, match="no id lists, since"):
            send(**message)
        with pytest.raises(TypeError, match="no id lists, since"):
            send(message)
    join.update_predictions({"id": [1], "y_pred": [[0.9, 0.1]], "retrieved": ["an unrelated column"]})
    join.update_labels({"id": [1], "y_true": [[1, 0]], "relevant": ["another"]})
    assert join.compute() == 1


def test_a_row_for_each_item_serves_in_place_of_id_lists():
    join = ag.LabelJoin(ag.NDCG(), on=["query", "item"], expire_after=10, default_label=0)
    join.update_predictions([3, 2, 1], query=["q"] * 3, item=[4, 5, 6], time=0)
    join.update_labels(1, query="q", item=5)
    join.advance(20)
    assert join.compute() == pytest.approx(ag.NDCG().evaluate(relevant={5}, retrieved=[4, 5, 6]))


def test_elementwise_is_refused_with_its_cause_on_either_side():
    with pytest.raises(ValueError, match="one row for each id"):
        ag.LabelJoin(ag.GroupBy(ag.Elementwise(ag.MAE()), "key"), on="id")
    with pytest.raises(ValueError, match="outermost"):
        ag.Elementwise(ag.LabelJoin(ag.MAE(), on="id"))

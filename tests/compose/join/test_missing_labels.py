"""Labels that never come, come twice or come late, and what a join says about them."""

import uuid
from datetime import date

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import cohen_kappa_score, ndcg_score, precision_score

import aggregators as ag
from aggregators.compose import history
from aggregators.testing import assert_same

DAY = 86_400


def counts(join):
    return {name: count for name, count in join.status().items() if count}


def predict(join, ids, time, y_pred=1.0, **keys):
    join.update_predictions(np.full(len(ids), y_pred), id=ids, time=time, **keys)


def test_with_only_positive_labels_precision_is_that_of_the_mature_rows():
    random, size = np.random.default_rng(0), 6000
    truth, scores, times = random.random(size) < 0.16, random.random(size), np.arange(size)
    label_times = np.where(truth, times + random.integers(0, 900, size), -1)
    join = ag.LabelJoin(ag.Precision(threshold=0.5), on="id", expire_after=1000, default_label=0)
    for ids in np.split(times, 30):
        join.update_predictions(scores[ids], id=ids, time=ids)
        join.update_labels(truth[np.isin(label_times, ids)], id=times[np.isin(label_times, ids)])
        if rows := join.rows:
            assert join.compute() == pytest.approx(precision_score(truth[:rows], scores[:rows] > 0.5))
    join.advance(size)
    assert counts(join) == {
        "matched": truth[:5000].sum(),
        "defaulted": (~truth[:5000]).sum(),
        "waiting_predictions": 1000,
    }


class MaturingJoin:
    """The rules of `default_label` and `on_conflict`, a message at a time, with a lifetime of 10."""

    def __init__(self, on_conflict):
        self.on_conflict, self.held, self.errors = on_conflict, ({}, {}), []
        self.counts = {"repeated": 0, "conflicts": 0}

    def receive(self, side, ids, values):
        for name, value in zip(ids, values, strict=True):
            if name in self.held[side]:
                self.counts["repeated" if self.held[side][name] == value else "conflicts"] += 1
            if name not in self.held[side] or self.on_conflict == "last":
                self.held[side][name] = value

    def advance(self, now):
        for name in [name for name in self.held[0] if name < now - 10]:
            self.errors.append(abs(self.held[0].pop(name) - self.held[1].pop(name, -7)))


@given(on_conflict=st.sampled_from(["first", "last"]), seed=st.integers(0, 2**32))
@settings(max_examples=settings().max_examples // 2)
def test_defaults_and_conflicts_follow_the_rules_across_saves_and_workers(on_conflict, seed):
    random, model = np.random.default_rng(seed), MaturingJoin(on_conflict)
    template = ag.LabelJoin(ag.MAE(), on="id", expire_after=10, default_label=-7, on_conflict=on_conflict)
    workers = [template.fresh(), template.fresh()]
    for now in range(0, 40, 4):
        for side in 0, 1:  # an id is also its time
            ids = np.r_[now : now + 4, random.integers(max(0, now - 8), now + 4, 5)][4 * side :]
            values = random.integers(0, 3, len(ids))
            model.receive(side, ids.tolist(), values.tolist())
            for worker, join in enumerate(workers):
                own = ids % 2 == worker
                batch = {"y_true" if side else "y_pred": values[own], "id": ids[own], "time": ids[own]}
                (join.update_labels if side else join.update_predictions)(batch)
        for each in model, *workers:
            each.advance(now + 4)
        workers[0] = ag.from_bytes(workers[0].to_bytes())
    total = sum(workers)
    for each in model, total:
        each.advance(100)
    assert total.compute() == pytest.approx(np.mean(model.errors))
    assert (total.rows, total.status()) == (40, total.status() | model.counts)


def test_a_merge_brings_labels_and_corrections_before_they_mature():
    scorer, labeller, auditor = (
        ag.LabelJoin(ag.MAE(), on="id", expire_after=10, default_label=0, on_conflict="last")
        for _ in range(3)
    )
    scorer.update_predictions([1, 1, 1], id=[1, 2, 3], time=0)
    labeller.update_labels([5, 5], id=[1, 2])
    auditor.update_labels(9, id=2)
    total = scorer + labeller + auditor
    assert (total.rows, counts(total)) == (0, {"waiting_predictions": 3, "conflicts": 1})
    total.advance(11)
    assert (total.compute(), counts(total)) == (13 / 3, {"matched": 2, "defaulted": 1, "conflicts": 1})


def test_a_refused_call_undoes_its_corrections():
    join = ag.LabelJoin(ag.MAE(), on="id", expire_after=10, default_label=0, on_conflict="last", max_ids=2)
    join.update_predictions([1, 1], id=[1, 2], time=0)
    join.update_labels(5, id=1)
    with pytest.raises(ValueError, match="more than 2 ids"):
        join.update_labels([8.5, 8.5], id=[1, 3])
    join.advance(11)
    assert (join.compute(), counts(join)) == (2.5, {"matched": 1, "defaulted": 1})


def test_the_first_label_stands_if_asked():
    join = ag.LabelJoin(ag.MAE(), on="id", on_conflict="first")
    join.update_predictions([1, 1], id=[1, 2])
    join.update_labels([3, 9, 3, 5], id=[1, 1, 1, 2])
    assert (join.compute(), counts(join)) == (3, {"matched": 2, "repeated": 1, "conflicts": 1})


@pytest.mark.parametrize(
    ("agg", "default", "prediction", "label", "value"),
    [
        (ag.Accuracy(), "fine", "fine", "fraud", 0.5),
        (ag.Accuracy(threshold=0.5), False, 0.1, True, 0.5),
        (ag.LogLoss(), 2, [0.25, 0.25, 0.5], 0, np.log(8) / 2),
        (ag.MAE(), [0, 0], [1, 3], [1, 3], 1),
    ],
)
def test_defaults_of_every_type(agg, default, prediction, label, value):
    join = ag.LabelJoin(agg, on="id", expire_after=1, default_label=default)
    join.update_labels(label, id=1)
    join.update_predictions([prediction] * 2, id=[1, 2], time=0)
    join = ag.from_bytes(join.to_bytes())
    join.advance(2)
    assert_same(join.compute(), value)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"default_label": 0}, "needs expire_after"),
        ({"default_label": 0, "expire_after": 5, "keep_last": 5}, "no keep_last"),
        ({"default_label": 0.5, "expire_after": 5}, "default_label does not suit"),
        ({"on_conflict": "last"}, "needs default_label"),
        ({"on_conflict": "latest"}, "one of 'raise', 'first', 'last'"),
    ],
)
def test_options_that_do_not_go_together(options, message):
    with pytest.raises(ValueError, match=message):
        ag.LabelJoin(ag.AUC(), on="id", **options)


def test_groups_past_their_limit_stop_the_stream_but_lose_nothing():
    def join(max_groups):
        return ag.LabelJoin(
            ag.GroupBy(ag.MAE(), "k", max_groups=max_groups), "id", expire_after=1, default_label=0
        )

    small = join(1)
    small.update_predictions([1, 2], id=[1, 2], time=0, k=["a", "b"])
    with pytest.raises(ValueError, match=r"would expire cannot be counted.*groups"):
        small.advance(5)
    larger = join(2).merge(small)
    larger.advance(5)
    assert (small.compute(), larger.compute()) == ({}, {"a": 1, "b": 2})


def test_a_join_at_max_ids_merges_into_one_with_a_higher_limit():
    full = ag.LabelJoin(ag.MAE(), on="id", max_ids=2)
    full.update_predictions([1, 2], id=[1, 2])
    larger = ag.LabelJoin(ag.MAE(), on="id", max_ids=3).merge(ag.from_bytes(full.to_bytes()))
    larger.update_predictions(3, id=3)
    larger.update_labels([0, 0, 0], id=[1, 2, 3])
    assert larger.compute() == 2
    with pytest.raises(ValueError, match="more than 2 ids"):
        full.fresh().merge(larger)


@pytest.mark.parametrize(
    ("sent", "labelled"),
    [
        (uuid.UUID(int=2**127), uuid.UUID(int=2**127)),
        (uuid.UUID(int=2**127), str(uuid.UUID(int=2**127))),
        (uuid.UUID(int=2**127).bytes, uuid.UUID(int=2**127)),
        (b"\xff\x00", b"\xff\x00"),
        (b"order-7", "order-7"),
        (7, "7"),
    ],
)
def test_ids_match_in_any_spelling(sent, labelled):
    join = ag.LabelJoin(ag.MAE(), on="id")
    for number in range(3):  # so that the last ones take the short cut
        join.update_predictions(0.0, id=f"other {number}")
    join.update_predictions(3.0, id=sent)
    join = ag.from_bytes(join.to_bytes())
    join.update_labels([1.0], id=[labelled])
    assert (join.compute(), counts(join)) == (2, {"matched": 1, "waiting_predictions": 3})


def test_ids_of_several_columns():
    join = ag.LabelJoin(ag.GroupBy(ag.MAE(), "shop"), on=["shop", "order"], columns={"order": "number"})
    join.update_predictions({"y_pred": [1, 2, 3], "shop": ["a", "a", "b"], "number": [1, 2, 1]})
    join = join.fresh().merge(ag.from_bytes(join.to_bytes()))
    for shop, order in ("b", 2), ("b", 1), ("a", 2):
        join.update_labels(0, shop=shop, order=order)
    assert join.compute() == {"a": 2, "b": 3}
    assert counts(join) == {"matched": 2, "waiting_predictions": 1, "waiting_labels": 1}


@pytest.mark.parametrize("strays", ["first", "scattered", "bursts"])
@pytest.mark.parametrize("default_label", [None, 5])
def test_predictions_from_the_future_expire_nothing(strays, default_label):
    ids = np.arange(6000)
    wrong = {"first": ids < 3, "scattered": ids % 20 == 0, "bursts": ids % 2000 < 100}[strays]
    times = np.where(wrong, 4e9 + ids, 60.0 * ids)
    join = ag.LabelJoin(ag.MAE(), on="id", expire_after="1d", default_label=default_label)
    for part in np.split(ids, 120):
        predict(join, part, times[part])
        join.update_labels(np.ones(50), id=part - 1000)
    join.update_labels(np.ones(1000), id=ids[-1000:])
    join.advance(5e9)
    assert (join.compute(), join.rows, join.status()["expired_predictions"]) == (0, 6000, 0)


def month(join, country):
    for day in range(30):
        ids = country * 10**6 + day * 200 + np.arange(200)
        predict(join, ids, day * DAY + np.arange(200))
        join.update_labels(np.zeros(200), id=ids)


def test_a_backfill_one_country_after_another_is_refused_and_merges_instead():
    join = ag.LabelJoin(ag.MAE(), on="id", expire_after="10d")
    month(join, country=0)
    with pytest.raises(ValueError, match="for a backfill"):
        month(join, country=1)
    month(other := join.fresh(), country=1)
    assert counts(join + other) == {"matched": 12_000}


def test_a_few_replayed_predictions_are_not_counted_twice():
    join = ag.LabelJoin(ag.MAE(), on="id", expire_after="10d")
    month(join, country=0)
    predict(join, np.arange(50), np.arange(50))
    join.update_labels(np.zeros(50), id=np.arange(50))
    assert counts(join) == {"matched": 6000, "expired_predictions": 50, "waiting_labels": 50}


def test_a_merge_expires_nothing_that_a_lagging_worker_holds():
    ahead, behind = (ag.LabelJoin(ag.MAE(), on="id", expire_after=500) for _ in range(2))
    predict(ahead, 10_000 + np.arange(400), 10_000 + np.arange(400))
    predict(behind, np.arange(400), np.arange(400))
    for total in ahead + behind, behind + ahead:
        predict(total, [400], 400)
        total.update_labels(np.zeros(401), id=np.arange(401))
        assert counts(total) == {"matched": 401, "waiting_predictions": 400}


def test_a_merge_pushes_no_id_out_of_keep_last():
    parts = [ag.LabelJoin(ag.MAE(), on="id", keep_last=1000) for _ in range(4)]
    for part, ids in zip(parts, np.split(np.arange(4000), 4), strict=True):
        part.update_predictions(np.ones(1000), id=ids)
    total = ag.from_bytes(sum(parts).to_bytes())
    later = total.copy()
    total.update_labels(np.zeros(4000), id=np.arange(4000))
    later.update_predictions(np.ones(10), id=-1 - np.arange(10))
    assert counts(total) == {"matched": 4000}
    assert counts(later) == {"waiting_predictions": 3970, "expired_predictions": 40}


@pytest.mark.parametrize("windows_outside", [False, True])
def test_the_table_says_what_waits_and_what_expired_on_each_line(windows_outside):
    agg = ag.GroupBy(ag.Windowed(ag.MAE(), 10), "k", columns={"k": "shop"})
    agg = ag.Windowed(ag.GroupBy(ag.MAE(), "k"), 10, columns={"k": "shop"}) if windows_outside else agg
    join = ag.LabelJoin(agg, on="id", expire_after=15)
    join.update_predictions(
        {"y_pred": [1] * 8, "id": range(8), "shop": list("aaabbbbb"), "time": [1, 2, 3, 4, 21, 22, 23, 24]}
    )
    join.update_labels([0, 0, 0], id=[0, 3, 4])
    join.advance(25)
    table = join.fresh().merge(ag.from_bytes(join.to_bytes())).table()
    lines = zip(
        *(table[name] for name in ("k", "window", "rows", "waiting", "expired", "partial")), strict=True
    )
    assert list(lines) == [("a", 0, 1, 0, 2, False), ("b", 0, 1, 0, 0, False), ("b", 20, 1, 3, 0, True)]


def columns(table, *names):
    return list(zip(*(table[name] for name in names), strict=True))


@pytest.mark.parametrize("windows_outside", [False, True])
def test_a_line_without_counted_rows_still_says_what_waits_and_what_expired(windows_outside):
    agg = ag.GroupBy(ag.Windowed(ag.MAE(), 10), "k")
    agg = ag.Windowed(ag.GroupBy(ag.MAE(), "k"), 10) if windows_outside else agg
    join, names = ag.LabelJoin(agg, on="id", expire_after=15), ("k", "window", "rows", "waiting", "expired")
    predict(join, range(5), [1, 11, 21, 22, 23], k=["b", "c", "a", "a", "b"])
    assert [line[2:] for line in columns(join.table(), *names)].count((0, 1, 0)) == 3
    join.update_labels(3, id=1)
    join.advance(25)
    table = join.table(level=0.9)
    expected = [("a", 20, 0, 2, 0, True), ("b", 0, 0, 0, 1, False), ("b", 20, 0, 1, 0, True)]
    expected.append(("c", 10, 1, 0, 0, False))
    expected.sort(key=lambda line: line[windows_outside])
    assert columns(table, *names, "partial") == expected
    assert_same(table["value"], [2.0 if line[2] else np.nan for line in expected])
    assert len(join.compute()) == 1


@pytest.mark.parametrize(
    "agg",
    [
        ag.GroupBy(ag.report("binary"), "k"),
        ag.GroupBy(ag.Rolling(ag.AUC(), 5), "k"),
        ag.GroupBy(ag.Collection({"last": ag.Rolling(ag.MAE(), 5), "curve": ag.ROCCurve()}), "k"),
        ag.Rolling(ag.GroupBy(ag.MAE(), "k"), 5),
        ag.Decayed(ag.GroupBy(ag.MAE(), "k"), 5),
        ag.Bootstrap(ag.GroupBy(ag.MAE(), "k"), replicates=5),
        ag.GroupBy(ag.Compare(ag.report("binary"), "y_pred", "other", replicates=5), "k"),
        ag.GroupBy(ag.Windowed(ag.MAE(), "1mo", tz="Europe/Berlin", lateness=0), "k"),
    ],
    ids=repr,
)
def test_waiting_groups_have_lines_in_any_nesting_and_spelling(agg):
    join = ag.LabelJoin(agg, on="id")
    batch = {
        "id": range(4),
        "y_pred": [0.5] * 4,
        "other": [0.5] * 4,
        "time": range(4),
        "k": ["7", 7, None, 3],
    }
    join.update_predictions(batch)
    assert sorted(dict(columns(join.table(), "k", "waiting")).values()) == [1, 1, 2]
    join.update_labels(1, id=1)
    lines = dict.fromkeys(columns(join.table(), "k", "rows", "waiting"))
    assert list(lines) == [(3, 0, 1), (7, 1, 1), (None, 0, 1)]


def test_popped_windows_do_not_come_back_for_their_expired_predictions():
    join = ag.LabelJoin(ag.Windowed(ag.MAE(), 10, lateness=0), on="id", expire_after=15)
    predict(join, range(4), [1, 2, 11, 41])
    join.update_labels(0, id=0)
    join.advance(42)
    assert columns(join.table(), "window", "expired", "late") == [(0, 1, 0), (10, 1, 0), (40, 0, 0)]
    join.joined.pop_closed()
    assert columns(join.table(), "window", "expired", "partial") == [(10, 1, False), (40, 0, True)]


@pytest.mark.parametrize("default_label", [None, 0])
def test_a_window_stays_open_while_its_predictions_wait(default_label):
    require_whole_windows(default_label, single=False)


def require_whole_windows(default_label, single):
    windows = ag.Windowed(ag.MAE(), 100, lateness=0)
    join = ag.LabelJoin(windows, on="id", expire_after=800, default_label=default_label)
    archive = join.joined.pop_closed()
    for now in range(0, 2800, 100):
        ids = np.arange(now, now + 100)
        labelled = np.r_[ids[ids % 10 > 0], ids[(ids % 10 == 0) & (ids >= 700)] - 700]  # a tenth are slow
        for part in ids if single else [ids]:
            join.update_predictions(part * 0.0, id=part, time=part)
        for part in labelled if single else [labelled]:
            join.update_labels(part * 0.0, id=part)
        join = ag.from_bytes(join.to_bytes()) if now % 900 == 0 else join
        archive += join.joined.pop_closed()
    assert set(archive.table()["rows"]) == {100}
    assert (archive.rows > 1000, join.status()["late"]) == (True, 0)


def test_the_counts_of_expired_predictions_go_with_their_windows():
    join, sizes = ag.LabelJoin(ag.Windowed(ag.MAE(), 2, lateness=0), on="id", expire_after=10), []
    for ids in np.split(np.arange(60_000), 12):
        predict(join, ids, ids)
        join.update_labels(np.zeros(100), id=ids[-100:])
        join.joined.pop_closed()
        sizes.append(len(join.to_bytes()))
    assert sizes[-1] < 1.5 * sizes[2]


def test_questions_about_the_past_are_put_to_the_counted_rows():
    agg = ag.GroupBy(ag.Windowed(ag.report("regression"), 10), "k")
    join, batch = ag.LabelJoin(agg, on="id"), {"y_pred": [1, 2, 4], "k": ["a", "b", "b"], "time": [1, 2, 12]}
    join.update_predictions(batch, id=[1, 2, 3])
    join.update_labels([0, 0, 0], id=[1, 2, 3])
    agg.update(batch | {"y_true": [0, 0, 0]})
    for ask in (
        lambda each: each.select(k="b").compute(),
        lambda each: each.resample(20).compute(),
        lambda each: each.total().compute(),
        lambda each: each.read_as(ag.MAE()).compute(),
        lambda each: each.evaluate(batch | {"y_true": [1, 1, 1], "id": [7, 8, 9]}),
        lambda each: each.scalars(),
    ):
        assert_same(ask(join), ask(agg))


@pytest.mark.parametrize("single", [False, True])
def test_scores_keep_their_precision(single):
    join = ag.LabelJoin(ag.Recall(threshold=0.3), on="id")
    scores = [np.float32(0.3), np.float32(0.3), 0.31, np.float16(0.3), np.float32(0.3)]
    for number, score in enumerate(scores):
        join.update_predictions(score, id=number)
    join = join.fresh().merge(ag.from_bytes(join.to_bytes()))
    for ids in np.arange(5) if single else [np.arange(5)]:
        join.update_labels(ids * 0 + 1, id=ids)
    assert join.compute() == 1 / 5


def test_named_columns_keep_their_order_while_they_wait():
    pd = pytest.importorskip("pandas")
    join = ag.LabelJoin(ag.MAE(), on="id")
    join.update_predictions({"y_pred": pd.DataFrame({"a": [1], "b": [2]})}, id=[1])
    join = ag.from_bytes(join.to_bytes())
    join.update_predictions({"y_pred": pd.DataFrame({"b": [2], "a": [1]})}, id=[2])
    merged = join.fresh().merge(join)
    merged.update_labels({"y_true": pd.DataFrame({"b": [2, 2], "a": [1, 1]})}, id=[1, 2])
    assert (merged.compute(), merged.rows) == (0, 2)


def test_ordered_categories_keep_their_order_while_they_wait():
    pd = pytest.importorskip("pandas")
    names, true, predicted = ["low", "mid", "high"], [0, 2, 2, 1], [0, 1, 2, 2]
    scorer, labeller = (ag.LabelJoin(ag.CohenKappa(weights="linear"), on="id") for _ in range(2))
    scorer.update_predictions(pd.Categorical.from_codes(predicted, names, ordered=True), id=range(4))
    labeller.update_labels(pd.Categorical.from_codes(true, names, ordered=True), id=range(4))
    total = labeller + ag.from_bytes(scorer.to_bytes())
    assert total.compute() == pytest.approx(cohen_kappa_score(true, predicted, weights="linear"))


def test_after_a_long_burst_of_wrong_times_updates_raise_and_a_merge_brings_the_time_back():
    join = ag.LabelJoin(ag.MAE(), on="id", expire_after="1d")
    predict(join, -1 - np.arange(400), 4e9)
    with pytest.raises(ValueError, match="older than expire_after"):
        predict(join, np.arange(200), np.arange(200))
    predict(recovered := join.fresh(), np.arange(200), np.arange(200))
    predict(recovered.merge(join), np.arange(200, 900), np.arange(200, 900))
    recovered.update_labels(np.zeros(900), id=np.arange(900))
    assert counts(recovered) == {"matched": 900, "waiting_predictions": 400}


def test_a_group_key_may_be_a_date():
    join, days = ag.LabelJoin(ag.GroupBy(ag.MAE(), "day"), on="id"), [date(2025, 3, 1), date(2025, 3, 2)]
    for number in range(4):
        join.update_predictions(number, id=number, day=days[number % 2])
    join = ag.from_bytes(join.to_bytes())
    join.update_labels([0, 0, 0], id=[0, 1, 2])
    assert (join.compute(), join.table()["waiting"]) == (dict.fromkeys(days, 1), [0, 1])


@pytest.mark.parametrize("batch_size", [1, 7])
def test_whole_queries_are_right_if_their_labels_come_in_turn_and_refused_if_mixed(batch_size):
    random, ids = np.random.default_rng(0), np.arange(42)
    grades, scores = random.integers(0, 3, 42), random.random(42)
    in_turn = ag.LabelJoin(ag.NDCG(whole_queries=True), on="id")
    in_turn.update_predictions(scores, id=ids, query=ids // 6)
    mixed = in_turn.copy()

    def send_labels(join, order):
        for rows in order if batch_size == 1 else order.reshape(-1, batch_size):
            join.update_labels(grades[rows], id=rows)

    send_labels(in_turn, ids)
    assert in_turn.compute() == pytest.approx(ndcg_score(grades.reshape(7, 6), scores.reshape(7, 6)))
    with pytest.raises(ValueError, match="whole_queries"):
        send_labels(mixed, ids.reshape(7, 6).T.ravel())
    assert mixed.rows + mixed.status()["waiting_predictions"] == 42


@pytest.mark.parametrize("saved", [False, True])
def test_one_long_batch_of_predictions_waits_for_the_labels_that_follow_it(saved):
    ids = np.arange(3000)
    join = ag.LabelJoin(ag.MAE(), on="id", expire_after=100, default_label=0)
    predict(join, ids, ids)
    join = ag.from_bytes(join.to_bytes()) if saved else join
    for part in np.split(ids[::4], 3):
        join.update_labels(np.ones(len(part)), id=part)
    assert join.rows == 0
    with pytest.raises(ValueError, match="backfill"):
        predict(join, ids + 3000, ids)
    join.update_predictions(1.0, id=3000, time=3000)
    assert join.rows > 2500
    join.advance(3100)
    assert (join.rows, join.compute()) == (3000, 0.75)


@pytest.mark.parametrize(
    "nested",
    [
        ag.Windowed(ag.GroupBy(ag.MAE(), "shop"), 10),
        ag.GroupBy(ag.Windowed(ag.MAE(), 10), "shop"),
        ag.Bootstrap(ag.GroupBy(ag.Windowed(ag.MAE(), 10), "shop")),
    ],
)
def test_a_question_about_the_past_still_shows_which_windows_wait_for_labels(nested):
    join, ids = ag.LabelJoin(nested, on="id"), np.arange(40)
    predict(join, ids, ids, shop="a")
    join.update_labels(np.zeros(39), id=ids[ids != 25])
    for answer in join.select(shop="a"), join.read_as(ag.MAE()):
        assert answer.table()["partial"] == [False, False, True, False]
    assert join.resample(20).table()["partial"] == [False, True]
    assert "partial" not in join.joined.table()
    assert history.rollup(join).table()["partial"] == [False, False, True, False]
    assert (history.total(join).rows, history.total(join, ["shop"]).table()["rows"]) == (39, [39])


@pytest.mark.parametrize("labelled", [[], [2], [1, 2, 4]])
def test_one_label_may_stand_for_many_ids(labelled):
    join = ag.LabelJoin(ag.Precision(threshold=0.5), on="id", expire_after=10, default_label=0)
    predict(join, [1, 2, 3, 4], 0)
    join.update_labels(1, id=labelled)
    with pytest.raises(ValueError, match="one value per row"):
        join.update_labels([1], id=[3, 4])
    join.advance(20)
    assert join.compute() == len(labelled) / 4


@pytest.mark.parametrize("start", [0, np.datetime64("2025-03-01T00:00:00")])
def test_a_decay_keeps_the_groups_whose_rows_have_just_matured(start):
    recent = ag.Decayed(ag.GroupBy(ag.MAE(), "shop"), "1h")
    join = ag.LabelJoin(recent, on="id", expire_after="30d", default_label=0)
    predict(join, [1, 2], start, shop="a")
    join.advance(start + (np.timedelta64(30 * DAY + 1, "s") if start else 30 * DAY + 1))
    assert join.compute() == {"a": 1}


@pytest.mark.parametrize("pause", [0, 10**6])
def test_on_a_slow_stream_a_label_that_comes_just_before_its_prediction_does_not_expire(pause):
    join = ag.LabelJoin(ag.MAE(), on="id", expire_after=50, default_label=0)
    join.update_labels(1, id=np.arange(10))
    for ids in np.split(np.arange(1200), 120):
        join.update_labels(1, id=ids + 10)
        predict(join, ids, ids * 10 + (ids >= 600) * pause)
    assert join.rows > 800
    assert (join.compute(), join.status()["expired_labels"]) == (0, 0)

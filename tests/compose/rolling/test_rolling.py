"""Rolling against a fresh metric on the last rows."""

import contextlib
import pickle
import signal
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

import aggregators as ag
from aggregators.compose.rolling.recent import Recent
from aggregators.compose.rolling.rolling_auc import RollingAUC
from aggregators.testing import REGISTRY, assert_same, check_aggregator, sample_batch

seeds = st.integers(0, 2**32)


def rollable(example):
    """The example, with whole queries if it ranks."""
    agg = example.aggregator
    if "whole_queries" in agg.options():
        agg = type(agg)(**agg.options() | {"whole_queries": True})
    elif getattr(agg, "task", None) == "ranking":
        agg = ag.report("ranking", whole_queries=True)
    return example._replace(aggregator=agg)


EXAMPLES = list(map(rollable, REGISTRY))


@pytest.fixture
def tiny_windows(tiny_blocks, monkeypatch, request):
    if request.node.callspec.params["tiny_blocks"] == "tiny blocks":
        monkeypatch.setattr(Recent, "SLACK", 3)
        monkeypatch.setattr(Recent, "block_size", lambda self: 2)
        monkeypatch.setattr(RollingAUC, "FEW_ROWS", 3)


def part(batch, rows):
    return {name: column[rows] for name, column in batch.items()}


def value(template, batch):
    fresh = template.fresh()
    fresh.update(batch)
    return fresh.compute()


def counts_queries(template):
    return "whole_queries=True" in repr(template)


def last(template, batch, size):
    """The last rows; for a ranking, the rows of the queries that ended last."""
    if counts_queries(template) and "query" in batch:
        return part(batch, np.isin(batch["query"], list(dict.fromkeys(batch["query"][::-1]))[:size]))
    return part(batch, slice(-size, None))


def stream(example, seed, rows=70):
    """Yields batches, some weighted, each with all the rows so far. No query spans two batches."""
    random, batch = np.random.default_rng(seed), sample_batch(example.data, rows, seed)
    edges = [0, *np.sort(random.integers(1, rows, 5)), rows]
    number = np.searchsorted(edges, np.arange(rows), "right")
    batch |= {"key": random.choice(["a", "b", "c"], rows), "time": random.integers(0, 30, rows)}
    weights = 1 + batch["query"] % 3 if "query" in batch else random.integers(0, 3, rows)
    weighted = random.random(8) < 0.3
    whole = batch | {"sample_weight": np.where(weighted[number], weights, 1)}
    if "query" in batch and counts_queries(example.aggregator):
        whole["query"] = batch["query"] = batch["query"] + 1000 * number
        whole["time"] = batch["time"] = batch["query"] * 7 % 30
    for at in range(1, 7):
        rows = slice(edges[at - 1], edges[at])
        sent = batch | {"sample_weight": weights} if weighted[at] else batch
        yield part(sent, rows), part(whole, slice(rows.stop))


def follow(rolling, example, seed, expected):
    for at, (batch, so_far) in enumerate(stream(example, seed)):
        rolling.update(batch)
        if (seed >> at) & 1 or at == 5:
            assert_same(rolling.compute(), expected(so_far))
        if at == seed % 5:
            rolling = pickle.loads(pickle.dumps(rolling)) if seed % 2 else rolling.copy()


@pytest.mark.parametrize("example", EXAMPLES, ids=str)
def test_every_metric_sees_the_last_rows(example, monkeypatch):
    monkeypatch.setattr(Recent, "block_size", lambda self: 2)
    agg = example.aggregator
    follow(ag.Rolling(agg, rows=11), example, 9, lambda rows: value(agg, last(agg, rows, 11)))


INSIDE = {
    "alone": lambda agg: agg,
    "groups": lambda agg: ag.GroupBy(agg, by="key"),
    "windows": lambda agg: ag.Windowed(agg, 10, 5),
}


@pytest.mark.parametrize("nest", INSIDE.values(), ids=INSIDE)
@given(example=st.sampled_from(EXAMPLES), size=st.integers(1, 40), seed=seeds)
@settings(max_examples=settings().max_examples // 3)
def test_around_other_wrappers(tiny_windows, nest, example, size, seed):
    agg = nest(example.aggregator)
    follow(ag.Rolling(agg, size), example, seed, lambda rows: value(agg, last(agg, rows, size)))


OUTSIDE = {
    "groups": (INSIDE["groups"], lambda rows: rows["key"]),
    "windows": (lambda agg: ag.Windowed(agg, 10), lambda rows: rows["time"] // 10 * 10.0),
}


@pytest.mark.parametrize(("nest", "keys"), OUTSIDE.values(), ids=OUTSIDE)
@given(example=st.sampled_from(EXAMPLES), size=st.integers(1, 20), seed=seeds)
@settings(max_examples=settings().max_examples // 3)
def test_inside_other_wrappers(tiny_windows, nest, keys, example, size, seed):
    agg = example.aggregator

    def expected(rows):
        slices = {key: part(rows, keys(rows) == key) for key in np.unique(keys(rows)).tolist()}
        return {key: value(agg, last(agg, each, size)) for key, each in slices.items()}

    follow(nest(ag.Rolling(agg, size)), example, seed, expected)


def pair_share(labels, scores, weights):
    order = np.sign(scores[labels][:, None] - scores[~labels]) / 2 + 0.5
    pairs = np.outer(weights[labels], weights[~labels])
    return (order * pairs).sum() / pairs.sum() if pairs.sum() else np.nan


@given(size=st.integers(1, 90), seed=seeds)
@settings(max_examples=settings().max_examples // 2)
def test_auc_read_at_any_pace(tiny_windows, size, seed):
    random, auc = np.random.default_rng(seed), ag.Rolling(ag.AUC(pos_label="yes"), size)
    labels, scores = random.random(4000) < 0.4, random.integers(0, 32, 4000) / 8
    weights, end = np.ones(4000), 0
    names = np.where(labels, "yes", "no")
    for step in range(150):
        chance = random.random()
        start, end = end, end + (1 if chance < 0.85 else random.integers(1, 6 if chance < 0.98 else 100))
        if chance < 0.75:
            auc.update(names.item(start), scores.item(start))
        elif chance < 0.8:
            auc.update({"y_true": names.item(start), "y_pred": np.float32(scores[start])})
        elif chance < 0.81:
            weights[start] = random.choice([0, 0.3, 1e30])
            auc.update(names.item(start), scores.item(start), weights[start])
        else:
            auc.update(names[start:end], scores[start:end].astype("f4" if step % 2 else "f8"))
        if step % 50 == 49:
            assert auc.rows == end
            auc = auc.copy() if seed % 2 else auc
        if random.random() < 0.9:
            rows = slice(max(0, end - size), end)
            assert_same(auc.compute(), pair_share(labels[rows], scores[rows], weights[rows]))


def test_auc_by_single_rows_calls_no_numpy_and_outlasts_a_full_lane(monkeypatch):
    batch, auc, flushes = sample_batch("binary", 10_000), ag.Rolling(ag.AUC(), 500), []
    flush = auc._accumulator.flush
    monkeypatch.setattr(auc._accumulator, "flush", lambda: flushes.append(1) or flush())
    for label, score in zip(batch["y_true"].tolist(), batch["y_pred"].tolist(), strict=True):
        auc.update(label, score)
        reading = auc.compute()
    assert reading == pytest.approx(roc_auc_score(batch["y_true"][-500:], batch["y_pred"][-500:]), abs=1e-14)
    assert len(flushes) < 20
    assert np.isnan(auc.fresh().compute())
    auc.reset()
    assert np.isnan(auc.compute())


def test_a_partial_auc_read_after_every_row_stays_partial():
    batch, rolling = sample_batch("binary", 40), ag.Rolling(ag.AUC(max_fpr=0.3), 30)
    for row in range(40):
        rolling.update(part(batch, row))
        reading = rolling.compute()
    assert_same(reading, roc_auc_score(batch["y_true"][10:], batch["y_pred"][10:], max_fpr=0.3))


@pytest.mark.parametrize("agg", [ag.AUC(), ag.report("binary"), ag.GroupBy(ag.LogLoss(), by="key")], ids=repr)
def test_keeps_the_rules(agg):
    check_aggregator(ag.Rolling(agg, 50), sample_batch("binary") | {"key": np.arange(200) % 3})


@pytest.mark.parametrize("size", [3, 20_000])
def test_a_row_that_left_leaves_no_trace(size):
    rolling = ag.Rolling(ag.report("regression"), size)
    rolling.update([0.0], [1e150], [1e100])
    for _ in range(3):
        rolling.update(np.zeros(size // 2), np.ones(size // 2))
        result = rolling.compute()
    assert (result["mae"], result["mse"], rolling.table()["rows"]) == (1, 1, [size])


def test_a_long_window_of_sums_is_not_scanned_for_each_read(monkeypatch):
    rolling, scanned = ag.Rolling(ag.MAE(), 200_000), []
    rolling.update(np.zeros(300_000), np.arange(300_000))
    rolling.compute()
    numbered = Recent.numbered
    monkeypatch.setattr(Recent, "numbered", lambda *a: (scanned.append(len(x[0])) or x for x in numbered(*a)))
    rolling.update(0, 300_000)
    assert rolling.compute() == 200_000.5
    assert 0 < sum(scanned) < 10_000


def test_memory_stays_flat():
    alone, groups = ag.Rolling(ag.MAE(), 100), ag.GroupBy(ag.Rolling(ag.MAE(), 100), by="key")
    batch = sample_batch("regression", 10_000) | {"key": np.arange(10_000) % 5}
    for _ in range(10):
        alone.update(batch)
        groups.update(batch)
    for window, most in (
        (alone._accumulator.states.states[0], 300),
        (groups._accumulator.states.states[0].inner.states[0], 40_000),
    ):
        for log in window._logs.values():
            assert len(log.columns[0] if log.columns[0].base is None else log.columns[0].base) < most


def test_omitted_rows_take_no_place_and_weightless_ones_do():
    rolling = ag.Rolling(ag.MAE(nan_policy="omit"), 3)
    rolling.update([0, 0, 0, None, 0], [9, 1, 2, 5, 7], [1, 1, 1, 1, 0])
    assert (rolling.compute(), rolling.rows, rolling.skipped) == (1.5, 4, 1)


def test_too_many_groups_are_refused_by_the_update_and_counted_in_the_window():
    rolling = ag.Rolling(ag.GroupBy(ag.MAE(), by="key", max_groups=2), 4)
    for key in "aabbbbc":
        rolling.update(0, 1, key=key)
    with pytest.raises(ValueError, match="more than 2 groups"):
        rolling.update(0, 1, key="d")
    assert rolling.table() == {"key": ["b", "c"], "rows": [3, 1], "value": [1, 1]}


def test_rankings_of_any_width_and_one_weight_for_a_query():
    rolling = ag.Rolling(ag.NDCG(k=1, whole_queries=True), 3)
    rolling.update([[1, 0], [0, 1]], [[2, 1], [2, 1]])
    rolling.update([[1, 0, 0]] * 2, [[3, 2, 1]] * 2)
    assert rolling.compute() == 2 / 3
    with pytest.raises(ValueError, match="row 1: this differs"):
        rolling.fresh().update([1, 0], [1, 2], [1, 2], query=[5, 5])


def test_a_function_runs_once_for_each_row():
    calls = []
    rolling = ag.Rolling(ag.MeanLoss(lambda true, predicted: calls.append(len(true)) or predicted), 2)
    rolling.update([0, 0, 0], [1, 2, 3])
    assert (rolling.compute(), calls) == (2.5, [3])


def test_beside_other_metrics_with_intervals_and_under_a_join():
    batch = sample_batch("binary")
    recent = ag.AUC()
    recent.update(part(batch, slice(-50, None)))
    both = ag.Collection({"all": ag.AUC(), "recent": ag.Rolling(ag.AUC(), 50)})
    both.update(batch)
    assert_same(both.compute(), {"all": value(ag.AUC(), batch), "recent": recent.compute()})
    assert_same(ag.from_bytes(both.to_bytes()).interval()["recent"], recent.interval())
    resampled = ag.Bootstrap(ag.Rolling(ag.AUC(), 50), seed=0)
    resampled.update(batch)
    assert resampled.interval()[0] < recent.compute() < resampled.interval()[1]
    join = ag.LabelJoin(ag.Rolling(ag.AUC(), 50), on="id")
    join.update_predictions(batch["y_pred"][::-1], id=np.arange(200)[::-1])
    join.update_labels(batch["y_true"], id=np.arange(200))
    assert_same(join.copy().compute(), recent.compute())


def test_around_decay():
    batch, fading = sample_batch("binary") | {"time": np.arange(200)}, ag.Decayed(ag.report("binary"), 20)
    assert_same(value(ag.Rolling(fading, 50), batch), value(fading, part(batch, slice(-50, None))))


def test_advancing_reaches_a_decay_inside():
    rolling = ag.Rolling(ag.Decayed(ag.Sum(), 10), 2)
    rolling.update([1, 4, 4], time=0)
    assert_same(rolling.compute(), 8)
    rolling.advance(20)
    rolling.advance(10)
    assert_same(ag.from_bytes(rolling.copy().to_bytes()).compute(), 2)


def test_threads_lose_nothing():
    batch, auc = sample_batch("binary", 3000), ag.Rolling(ag.AUC(), 3000)

    def feed(rows):
        for label, score in zip(batch["y_true"][rows].tolist(), batch["y_pred"][rows].tolist(), strict=True):
            auc.update(label, score)
            auc.compute()

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(feed, np.split(np.arange(3000), 3)))
    assert_same(auc.compute(), value(ag.AUC(), batch))


def test_what_has_no_meaning_is_refused():
    rolling = ag.Rolling(ag.MAE(), rows=5)
    groups = ag.GroupBy(rolling, by="key")
    assert repr(rolling) == "Rolling(MAE(), rows=5)"
    for call, message in [
        (lambda: rolling + rolling, "no common order"),
        (lambda: groups.merge(groups.fresh()), "no common order"),
        (lambda: ag.LabelJoin(groups, "id").merge(ag.LabelJoin(groups, "id")), "no common order"),
        (groups.rollup, "no common order"),
        (lambda: ag.Rolling(groups, 9), "inside Rolling"),
        (lambda: ag.Decayed(rolling, "1h"), "Rolling"),
        (lambda: ag.Rolling(ag.NDCG(), 5), "whole_queries=True"),
        (lambda: ag.Rolling(ag.MAE(), 0), "rows must be at least 1"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


@pytest.mark.parametrize(
    "damage",
    [
        lambda log: log.update(serials=np.array([0, 2])),
        lambda log: log.update(serials=np.array([2, 1])),
        lambda log: log["columns"].update(
            {name: {"values": np.array([0.0, 1.0])} for name in log["columns"]}
        ),
        lambda log: log["columns"].update(y_pred={"values": np.array([0.5, np.nan])}),
        lambda log: log["columns"].pop("y_pred"),
    ],
)
def test_damaged_state_is_refused(damage):
    rolling = ag.Rolling(ag.AUC(), 2)
    rolling.update([0, 0, 1], [0.1, 0.2, 0.3])
    tree = rolling._dump()
    damage(tree["states"]["states"][0]["data"]["logs"][0])
    with pytest.raises(ValueError, match="damaged"):
        rolling.fresh()._restore(tree)


def test_columns_are_saved_by_name():
    members = ag.MAE(), ag.MAE(columns={"y_pred": "other"})
    saved, renamed = (
        ag.Rolling(ag.Collection(dict(zip(names, members, strict=True))), 5) for names in ("ab", "ba")
    )
    saved.update({"y_true": [0], "y_pred": [1], "other": [2]})
    renamed._restore(saved._dump())
    assert (saved.compute(), renamed.compute()) == ({"a": 1, "b": 2}, {"b": 1, "a": 2})


@pytest.mark.parametrize("raises", [True, False], ids=["Ctrl-C", "a handler that reads"])
def test_auc_by_single_rows_under_real_signals(raises):
    batch, auc, random = sample_batch("binary", 6000), ag.Rolling(ag.AUC(), 200), np.random.default_rng(0)
    labels, scores = batch["y_true"] == 1, batch["y_pred"]
    rows, handled = list(zip(batch["y_true"].tolist(), scores.tolist(), strict=True)), []

    def handler(number, frame):
        handled.append((auc.compute(), auc.rows) if not raises else None)
        if raises:
            raise KeyboardInterrupt

    def expected(end):
        window = slice(max(0, end - 200), end)
        return pair_share(labels[window], scores[window], np.ones(6000)[window])

    previous = signal.signal(signal.SIGALRM, handler)
    try:
        while (start := auc.rows) < len(rows) - 100:
            for row in rows[start : start + 20]:  # long enough for the single-row path to open again
                auc.update(*row)
                auc.compute()
            count = len(handled)
            with contextlib.suppress(KeyboardInterrupt):
                signal.setitimer(signal.ITIMER_REAL, random.uniform(1e-6, 5e-5))
                for row in rows[start + 20 : start + 60]:
                    auc.update(*row)
                    auc.compute()
                while len(handled) == count:
                    auc.compute()
            assert_same(auc.compute(), expected(auc.rows))
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)
    assert len(handled) > 50
    for reading, end in filter(None, handled):
        assert_same(reading, expected(end))

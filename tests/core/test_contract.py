"""Merging, refusing, threads, options and users' own metrics."""

import gc
import subprocess
import sys
import tracemalloc
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from sharding import value

import aggregators as ag
from aggregators.testing import assert_same, check_aggregator


def fed(aggregator, *arguments, **keywords):
    aggregator.update(*arguments, **keywords)
    return aggregator


def scaled_loss(factor):
    return ag.MeanLoss(lambda true, predicted: factor * (true - predicted))


@pytest.mark.parametrize(
    ("ours", "theirs", "message"),
    [
        (ag.MSE(), ag.RMSE(), "RMSE into MSE"),
        (ag.NDCG(3), ag.NDCG(5), "k is 3 on one side and 5"),
        (ag.AUC(), ag.AUC(buffer=ag.Reservoir(9)), "buffer"),
        (ag.report("binary"), ag.report("binary", threshold=0.2), "threshold is 0.5 on one side and 0.2"),
        (ag.GroupBy(ag.F1(), "a"), ag.GroupBy(ag.F1(average="macro"), "a"), "agg.average"),
        (scaled_loss(1), scaled_loss(2), "loss"),
        (fed(ag.AUC(), [0], [0.5]), fed(ag.AUC(), [-1], [0.5]), "pos_label"),
        (fed(ag.MAE(), [0], [1]), fed(ag.MAE(), [[0, 1]], [[0, 1]]), "2 values a row"),
        (
            fed(ag.NDCG(), 1, 1, query="q"),
            fed(ag.NDCG(), 1, 1, 2, query="q"),
            "query 'q' has two different weights",
        ),
    ],
)
def test_merge_names_the_difference(ours, theirs, message):
    rows = ours.rows
    with pytest.raises((ValueError, TypeError), match=message):
        ours.merge(theirs)
    assert ours.rows == rows


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (ag.AUC(), ag.AUC(pos_label=1, nan_policy="omit", columns={"y_true": "label"})),
        (ag.AUC(), ag.AUC(buffer=ag.Exact())),
        (ag.AUC(buffer=ag.Reservoir(9, seed=1)), ag.AUC(buffer=ag.Reservoir(9, seed=2))),
        (ag.report("binary"), ag.report("binary", threshold=0.5, pos_label=1)),
        (scaled_loss(1), scaled_loss(1)),
    ],
)
def test_merge_allows_what_leaves_the_meaning_alone(ours, theirs):
    assert (fed(ours, [0], [0.2]) + fed(theirs, [1], [0.7])).rows == 2


def test_a_refusal_in_one_member_leaves_all_as_they_were():
    members = ag.Collection({"mae": ag.MAE(), "shops": ag.GroupBy(ag.NDCG(), "shop", max_groups=2)})
    before = value(members, [1], [3], shop="a", query=1)
    with pytest.raises(ValueError, match="belongs to the query"):
        members.update([1, 1], [0, 0], [2, 2], shop=["b", "a"], query=1)
    with pytest.raises(ValueError, match="more than 2 groups"):
        members.update([1, 1], [0, 0], shop=["c", "d"], query=1)
    assert members.compute() == before
    assert list(value(members, 1, 1, shop="e", query=1)["shops"]) == ["a", "e"]


def test_the_limit_on_groups_holds_for_single_rows():
    groups = ag.GroupBy(ag.MAE(), "key", max_groups=50)
    for key in [*range(50), 3]:
        groups.update(1.0, 2.0, key=key)
    with pytest.raises(ValueError, match="max_groups"):
        groups.update(1.0, 2.0, key=50)
    assert groups.rows == 51


def test_groups_roll_up_and_flatten():
    groups = ag.GroupBy(ag.report("regression"), ["shop", "new"], columns={"shop": "store"})
    groups.update([0, 0, 0], [1, 2, 6], store=["b", None, "b"], new=[True, True, False])
    assert groups.counts() == {("b", False): 1, ("b", True): 1, (None, True): 1}
    shops = groups.rollup("shop")
    assert {key: shops.table()[key] for key in ("shop", "rows", "mae")} == {
        "shop": ["b", None],
        "rows": [2, 1],
        "mae": [3.5, 2],
    }
    assert (shops.rows, groups.rollup().compute()["mae"]) == (3, 3)


@pytest.mark.parametrize("level", [None, 0.9])
@pytest.mark.parametrize(
    "inner", [ag.MAE(), ag.report("binary"), ag.Compare(ag.MAE(), "y_pred", "other")], ids=repr
)
def test_a_table_without_lines_has_all_its_columns(inner, level):
    empty = ag.GroupBy(ag.Windowed(inner, 60), "shop")
    table = fed(empty.fresh(), {"y_true": 1, "y_pred": 1, "other": 0, "shop": "a", "time": 0}).table(level)
    assert_same(empty.table(level), {name: [] for name in table})
    assert table["rows"] == [1]


def test_many_keys_of_any_size():
    keys = np.random.default_rng(0).integers(-(2**63), 2**63, 5000).repeat(2) >> np.arange(10_000) % 60
    groups = ag.GroupBy(ag.MAE(), "key")
    for part in np.array_split(keys, 7):
        groups.update(part * 0, part * 0, key=part)
    assert groups.counts() == dict(
        zip(*(each.tolist() for each in np.unique(keys, return_counts=True)), strict=True)
    )


def test_threads_lose_no_scalars_batches_or_merges():
    mae, other = ag.MAE(), fed(ag.MAE(), [0], [1])
    jobs = [
        lambda: [mae.update(1.0, 2.0) for _ in range(20_000)],
        lambda: [mae.update(1.0, 2.0) for _ in range(20_000)],
        lambda: [mae.update(1.0, 2.0, 1.0) for _ in range(500)],
        lambda: [mae.update([1, 1], [2, 2]) for _ in range(500)],
        lambda: [(mae.merge(other).compute(), other + mae) for _ in range(50)],
    ]
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(len(jobs)) as pool:
            list(pool.map(lambda job: job(), jobs))
    finally:
        sys.setswitchinterval(interval)
    assert (mae.rows, mae.compute()) == (41_550, 1)


class Huber(ag.RowMean):
    delta: float = 1.0

    def per_row(self, y_true, y_pred):
        error = abs(y_true - y_pred)
        return np.where(error < self.delta, error**2 / 2, self.delta * (error - self.delta / 2))


def test_a_users_metric_merges_and_nests():
    check_aggregator(Huber(delta=2))
    nested = ag.GroupBy(ag.Collection({"one": Huber(), "two": Huber(2)}), "key")
    assert value(nested, [0], [4], key="a") == {"a": {"one": 3.5, "two": 6}}


def test_a_default_that_would_be_ignored_is_refused():
    with pytest.raises(TypeError, match=r"annotate the option F2\.beta"):
        type("F2", (ag.FBeta,), {"beta": 2})


def test_the_checker_catches_a_metric_that_depends_on_the_batch():
    class Centred(ag.RowMean):
        def per_row(self, y_true, y_pred):
            return abs(y_pred - y_true.mean())

    with pytest.raises(AssertionError, match="one pass"):
        check_aggregator(Centred())


def test_a_users_function_fails_in_the_update_that_brought_the_row():
    loss = fed(ag.MeanLoss(lambda true, predicted: [1 / int(each) for each in predicted]), 1.0, 1.0)
    with pytest.raises(ZeroDivisionError):
        loss.update(1.0, 0.0)
    assert loss.compute() == 1


@pytest.mark.parametrize(
    "build",
    [
        lambda: ag.F1(average="mean"),
        lambda: ag.NDCG(k=0),
        lambda: ag.AUC(buffer="sketch"),
        lambda: ag.AUC(classes=["a", "a"]),
        lambda: ag.MAE(nan_policy="drop"),
        lambda: ag.MAE(columns={"y_score": "p"}),
        lambda: ag.report("binary", k=3),
        lambda: ag.report("binary", calibrated=False),
        lambda: ag.report("multilabel", "mlnet"),
        lambda: ag.GroupBy(ag.MAE, "key"),
    ],
)
def test_bad_options_are_refused_at_construction(build):
    with pytest.raises((ValueError, TypeError)):
        build()


def test_repr_shows_the_options_that_were_chosen():
    groups = ag.GroupBy(ag.report("binary", threshold=0.2), by="shop")
    assert repr(groups) == "GroupBy(report('binary', threshold=0.2), 'shop')"
    assert (
        repr(fed(ag.FBeta(2, average="macro"), [1, 2], [1, 2])) == "<FBeta(beta=2, average='macro'): 2 rows>"
    )


def test_a_copy_does_not_keep_the_original_alive():
    original = fed(Huber(), [1], [2])
    copy, reference = original.copy(), weakref.ref(original)
    del original
    assert (reference(), copy.rows) == (None, 1)


def test_every_public_name_is_what_it_says():
    assert len(ag.__all__) > 100
    assert [getattr(ag, name).__name__ for name in ag.__all__] == ag.__all__


def test_the_core_imports_numpy_alone():
    program = "import sys, numpy; old = set(sys.modules)\n"
    program += "from aggregators import AUC; print(*set(sys.modules) - old)"
    modules = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, check=True
    ).stdout.split()
    assert {name.split(".")[0] for name in modules} - sys.stdlib_module_names <= {"aggregators", "numpy"}


def bytes_held(aggregator, batches):
    tracemalloc.start()
    try:
        for batch in batches:
            aggregator.update(batch)
        aggregator.compute()
        gc.collect()
        return tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()


def test_states_keep_only_what_they_need():
    random = np.random.default_rng(0)
    rows = {"y_true": random.integers(0, 2, 100_000), "y_pred": random.random(100_000, np.float32)}
    assert bytes_held(ag.report("anomaly"), [rows]) < 4.5 * 100_000
    assert bytes_held(ag.AUC(), [rows | {"y_pred": rows["y_pred"].round(2)}] * 10) < 50_000
    assert bytes_held(ag.NDCG(), [rows | {"query": np.arange(100_000) % 10}] * 3) < 50_000
    for metric in ag.MAE(), ag.R2(), ag.F1(threshold=0.5):
        assert bytes_held(ag.GroupBy(metric, "key"), [rows | {"key": np.arange(100_000)}]) < 200 * 100_000


@pytest.mark.parametrize("spread", [1, 2**20, 2**55])
def test_keys_that_drift_keep_their_groups(spread):
    groups, batches = (
        ag.GroupBy(ag.MAE(), "key"),
        [np.arange(n, n + 40) * spread for n in (0, 30, -70, 90, 5)],
    )
    for keys in batches:
        groups.update(keys * 0, keys % 7, key=keys)
    assert groups.compute() == {key: key % 7 for key in np.concatenate(batches).tolist()}


def test_members_merge_by_name_in_any_order():
    members, rows = {"ndcg": ag.NDCG(), "dcg": ag.DCG(), "mae": ag.MAE()}, ([[3, 0, 1]], [[0.2, 0.5, 0.1]])
    ours, theirs = (fed(ag.Collection(dict(order(members.items()))), *rows) for order in (list, reversed))
    assert (ours + theirs).compute() == pytest.approx(ours.compute())


@pytest.mark.parametrize("weight", [None, 0.1])
def test_grouped_sums_do_not_drift(weight):
    errors = np.full(2_000_000, 1234.1)
    result = value(ag.GroupBy(ag.MAE(), "key"), errors * 0, errors, weight, key=1)
    assert result[1] == pytest.approx(1234.1, rel=1e-12)


def test_a_large_state_can_be_read_while_python_exits():
    program = (
        "import atexit, numpy as np, aggregators as ag; auc = ag.AUC(); scores = np.arange(400_000);"
        "auc.update(scores >= 200_000, scores); atexit.register(lambda: print(auc.compute()))"
    )
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stdout == "1.0\n"


class Cost(ag.RowMean):
    costs: np.ndarray
    takes_labels = True

    def __post_init__(self):
        self.scaled = self.costs * 2
        super().__post_init__()

    def per_row(self, y_true, y_pred):
        return self.scaled[y_true, y_pred]


def test_a_users_options_keep_their_types():
    cost = Cost(np.array([[0, 1], [5, 0]]))
    check_aggregator(cost, {"y_true": [0, 1, 1], "y_pred": [1, 0, 1]})
    assert value(cost, [0, 1], [1, 0]) == 6


@pytest.mark.parametrize(
    "aggregator",
    [ag.NDCG(whole_queries=True), ag.GroupBy(ag.MAE(), "shop"), ag.report("regression", "mlnet")],
    ids=repr,
)
def test_the_checker_finds_its_own_data(aggregator):
    check_aggregator(aggregator)

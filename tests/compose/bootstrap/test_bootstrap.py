"""Bootstrap: its replicates against brute force, its intervals against closed forms, and its nesting."""

import pickle
import signal

import numpy as np
import pytest
import sharding
from sharding import width

import aggregators as ag
from aggregators.compose.bootstrap.draws import buckets_of, count_table
from aggregators.core.questions import VALUE
from aggregators.stats.numbering import leaves
from aggregators.testing import REGISTRY, assert_same, check_aggregator, sample_batch


def fed(template, *columns, **keywords):
    aggregator = template.fresh()
    aggregator.update(*columns, **keywords)
    return aggregator


def part(batch, rows):
    return {name: column[rows] for name, column in batch.items()}


def scored(rows, seed=0):
    return dict(zip(("y_true", "y_pred"), sharding.scored(rows, seed), strict=True))


@pytest.mark.parametrize("example", [e for e in REGISTRY if type(e.aggregator) is not ag.MaxError], ids=str)
def test_a_replicate_is_the_metric_on_reweighted_rows(example):
    batch = sample_batch(example.data, 60)
    units = batch.get("query", np.arange(60))
    weights = 1 + units % 3
    template = ag.Bootstrap(example.aggregator, replicates=2, unit="user")
    halves = (part(batch | {"user": units, "sample_weight": weights}, slice(at, None, 2)) for at in (0, 1))
    bootstrap = pickle.loads(pickle.dumps(sum(fed(template, half) for half in halves)))
    plain = fed(example.aggregator, batch, sample_weight=weights).compute()
    assert_same(bootstrap.compute(), plain)
    assert [path for path, _ in leaves(bootstrap.interval())] == [path for path, _ in leaves(plain)]

    state, models = bootstrap._accumulator.flush().states[0], bootstrap._accumulator.plan.tree.models
    with np.errstate(all="ignore"):
        replicates = bootstrap._results(
            models, next(state.replicate_states(range(len(state.layout)), 0)), VALUE
        )
    for replicate, counts in zip(replicates, count_table(2, 1024, 0), strict=True):
        times = counts[buckets_of(units, 1024)]
        assert_same(replicate, fed(example.aggregator, batch, sample_weight=weights * times).compute(), 1e-9)


@pytest.mark.parametrize(
    ("metric", "data"),
    [(ag.report("binary"), "binary"), (ag.MedianAE(), "regression"), (ag.NDCG(), "ranking")],
    ids=repr,
)
def test_keeps_the_rules(metric, data):
    check_aggregator(ag.Bootstrap(metric, seed=0), sample_batch(data))


@pytest.mark.parametrize(
    ("metric", "data"),
    [
        (ag.AUC(), "binary"),
        (ag.Recall(threshold=0.5), "binary"),
        (ag.MAE(), "regression"),
        (ag.NDCG(), "ranking"),
        (ag.NDCG(whole_queries=True), "ranking"),
        (ag.NDCG(), "ranking_matrix"),
    ],
    ids=repr,
)
def test_agrees_with_the_closed_form(metric, data):
    batch = sample_batch(data, 2500)
    closed, bootstrap = fed(metric, batch), fed(ag.Bootstrap(metric, 1000, seed=0), batch)
    assert bootstrap.interval() == pytest.approx(closed.interval(), abs=0.1 * width(closed))


def test_a_total_varies_as_a_poisson_count():
    assert width(fed(ag.Bootstrap(ag.NumAnomalies(), 1000, 0), np.ones(90_000))) == pytest.approx(
        3.92 * 300, 0.1
    )


def test_a_seed_repeats_and_reads_change_nothing():
    first, again, other, unseeded = (
        fed(ag.Bootstrap(ag.MAE(), seed=s), scored(300)) for s in (1, 1, 2, None)
    )
    assert first.interval() == again.interval() != other.interval()
    assert unseeded.interval() == unseeded.copy().interval() == ag.from_bytes(unseeded.to_bytes()).interval()
    low, high = first.interval(0.5)
    assert first.interval()[0] < low < first.compute() < high < first.interval()[1]
    before = width(first)
    first.update(scored(5000, seed=1))
    assert width(first) < before / 2


@pytest.mark.parametrize("merged", [False, True])
def test_equal_batches_and_copies_of_a_seeded_template_draw_independently(merged):
    template, rows = ag.Bootstrap(ag.Accuracy(), 1000, seed=0), ([1] * 4, [1, 1, 0, 1])
    total = template.fresh()
    for _ in range(64):
        total.merge(fed(template, *rows)) if merged else total.update(*rows)
        total.compute()
    assert width(total) == pytest.approx(width(fed(ag.Accuracy(), *np.tile(rows, 64))), rel=0.15)


@pytest.mark.parametrize("names", [np.arange(200), np.arange(200).astype(str)], ids=["numbers", "text"])
def test_a_unit_is_one_draw_across_workers_with_any_seeds(names):
    batch = scored(200)
    workers = [
        fed(ag.Bootstrap(ag.MAE(), 1000, seed, unit="user"), batch, user=names) for seed in (None, 1, 2, None)
    ]
    assert width(sum(workers)) == pytest.approx(width(fed(ag.MAE(), batch)), rel=0.12)


def test_ctrl_c_ends_a_long_read_between_replicates():
    replicates_read = []

    class Interrupted(ag.AUC):
        def _formula(self, state):
            if state.slots > 1:
                replicates_read.append(state.slots)
                if len(replicates_read) == 1:
                    signal.raise_signal(signal.SIGINT)
            return super()._formula(state)

    bootstrap = fed(ag.Bootstrap(Interrupted(), 100, 0), scored(20_000))
    with pytest.raises(KeyboardInterrupt):
        bootstrap.interval()
    assert sum(replicates_read) < 50
    assert bootstrap.interval() == fed(ag.Bootstrap(ag.AUC(), 100, 0), scored(20_000)).interval()


def test_a_units_bucket_never_changes():
    assert buckets_of(np.array([1, -7, "ada"], object), 1024).tolist() == [485, 755, 949]
    assert buckets_of(np.array([1, -7]), 1024).tolist() == [485, 755]


@pytest.mark.parametrize("whole", [False, True])
def test_a_query_split_by_units_is_refused(whole):
    split = fed(
        ag.Bootstrap(ag.NDCG(whole_queries=whole), unit="user"), sample_batch("ranking"), user=range(200)
    )
    with pytest.raises(ValueError, match="split"):
        split.interval()


def test_a_constant_factor_in_the_weights_changes_nothing():
    template, batch = (
        ag.Bootstrap(ag.Collection({"auc": ag.AUC(), "mae": ag.MAE()}), 40, unit="user"),
        scored(200),
    )
    heavy, plain = (fed(template, batch, sample_weight=weight, user=range(200)) for weight in (1000, None))
    assert_same(heavy.interval(), plain.interval(), 1e-9)


@pytest.mark.parametrize(
    ("metric", "y_true", "y_pred"),
    [
        (ag.MAE(), [], []),
        (ag.MAE(), [1], [3]),
        (ag.Accuracy(), [1] * 50, [1] * 50),
        (ag.AUC(), np.arange(50) == 30, range(50)),
        (ag.MaxError(), np.zeros(50), range(50)),
        (ag.ROCCurve(), np.arange(50) % 2, range(50)),
        (ag.NMI(), *np.random.default_rng(0).integers(30, size=(2, 900))),  # nearly all of its value is bias
    ],
)
def test_an_interval_that_cannot_be_estimated_is_nan(metric, y_true, y_pred):
    assert np.isnan(fed(ag.Bootstrap(metric, seed=0), y_true, y_pred).interval()).all()


def test_one_unit_gives_nan():
    assert np.isnan(fed(ag.Bootstrap(ag.MAE(), unit="user"), scored(100), user="ada").interval()).all()


def test_few_replicates_do_not_narrow_an_interval():
    widths = [width(fed(ag.Bootstrap(ag.MSE(), 10, seed), scored(500))) for seed in range(30)]
    assert np.mean(widths) > 0.95 * width(fed(ag.MSE(), scored(500)))


def test_arrays_get_a_pair_of_arrays():
    confusion = fed(ag.Bootstrap(ag.ConfusionMatrix(), seed=0), sample_batch("labels"))
    low, high = confusion.interval()
    assert ((low < confusion.compute()) & (confusion.compute() < high)).all()


def test_exact_scores_are_not_kept_for_each_replicate():
    batch = scored(50_000)
    assert len(fed(ag.Bootstrap(ag.AUC()), batch).to_bytes()) < 3.5 * len(fed(ag.AUC(), batch).to_bytes())


@pytest.mark.parametrize("buffer", [ag.Sketch(2048), ag.Reservoir(40, seed=0)], ids=repr)
def test_a_fixed_buffer_stays_fixed_and_widens_the_interval(buffer):
    template = ag.Bootstrap(ag.AUC(buffer=buffer), 20, seed=0)
    small = fed(template, scored(6000))
    large = ag.from_bytes((small + fed(template, scored(24_000, seed=1))).to_bytes())
    exact = fed(ag.AUC(), scored(6000)) + fed(ag.AUC(), scored(24_000, seed=1))
    assert len(large.to_bytes()) < 1.2 * len(small.to_bytes())
    assert large.interval()[0] < exact.interval()[0] < exact.interval()[1] < large.interval()[1]


def test_a_reservoir_leaves_a_sketch_its_bounds():
    members = {"sketch": ag.AUC(buffer=ag.Sketch(1024)), "sample": ag.AUC(buffer=ag.Reservoir(40, 0))}
    low, high = fed(ag.Bootstrap(ag.Collection(members), 10, 0), scored(5000)).interval()["sketch"]
    least, most = fed(members["sketch"], scored(5000)).bounds()
    assert low < least < most < high


SLICERS = {
    "groups": (lambda agg: ag.GroupBy(agg, by="key"), lambda batch, key: batch["key"] == key),
    "windows": (
        lambda agg: ag.Windowed(agg, 4, step=2),
        lambda batch, start: (start <= batch["time"]) & (batch["time"] < start + 4),
    ),
}


@pytest.mark.parametrize("slicer", SLICERS)
@pytest.mark.parametrize("outermost", [False, True])
def test_each_slice_has_the_interval_of_its_rows(slicer, outermost):
    (wrap, rows_of), user = SLICERS[slicer], np.arange(300)
    batch = scored(300) | {"user": user // 2, "key": user % 3, "time": user % 5}
    metrics = ag.Collection({"auc": ag.AUC(), "mae": ag.MAE(), "f1": ag.F1(threshold=0.5)})
    alone = ag.Bootstrap(metrics, 30, unit="user")
    sliced = fed(ag.Bootstrap(wrap(metrics), 30, unit="user") if outermost else wrap(alone), batch)
    assert_same(sliced.compute(), fed(wrap(metrics), batch).compute())
    for key, interval in sliced.interval().items():
        assert_same(interval, fed(alone, part(batch, rows_of(batch, key))).interval(), 1e-9)
    assert sliced.table(0.95)["auc_low"] == [each["auc"][0] for each in sliced.interval().values()]
    assert sliced.fresh().interval() == {}


@pytest.mark.parametrize("outermost", [False, True])
@pytest.mark.parametrize("wrap", [lambda agg: ag.Rolling(agg, 500), lambda agg: ag.Decayed(agg, 200)])
def test_only_recent_rows_narrow_the_interval(wrap, outermost):
    batch = scored(3000) | {"time": np.arange(3000)}
    template = ag.Bootstrap(wrap(ag.MAE()), 1000, 0) if outermost else wrap(ag.Bootstrap(ag.MAE(), 1000, 0))
    closed = fed(wrap(ag.MAE()), batch)
    assert fed(template, batch).interval() == pytest.approx(closed.interval(), abs=0.1 * width(closed))


def test_windows_of_datetimes():
    times = np.datetime64("2026-01-01") + np.arange(200) * np.timedelta64(1, "m")
    hourly = fed(ag.Windowed(ag.Bootstrap(ag.MAE(), seed=0), "1h"), scored(200), time=times)
    assert [low < high for low, high in hourly.interval().values()] == [True] * 4


def test_groups_roll_up():
    template, batch = ag.Bootstrap(ag.AUC(), 30, unit="user"), scored(300) | {"user": np.arange(300) // 3}
    grouped = fed(ag.GroupBy(template, by="key"), batch, key=np.arange(300) % 4)
    assert_same(grouped.rollup().interval(), fed(template, batch).interval())


def test_a_refused_batch_leaves_the_interval():
    bootstrap = fed(ag.Bootstrap(ag.GroupBy(ag.MAE(), "key", max_groups=1), seed=0), scored(50), key=1)
    before = bootstrap.interval()
    with pytest.raises(ValueError, match="groups"):
        bootstrap.update(scored(50), key=np.arange(50) % 2)
    assert bootstrap.interval() == before


def test_bad_options_and_nestings_are_refused():
    with pytest.raises(ValueError, match="replicates"):
        ag.Bootstrap(ag.MAE(), 1)
    with pytest.raises(TypeError, match="unit"):
        ag.Bootstrap(ag.MAE(), unit=["user"])
    with pytest.raises(TypeError, match="already resamples"):
        ag.Bootstrap(ag.GroupBy(ag.Bootstrap(ag.MAE()), by="key"))
    with pytest.raises(ValueError, match="inside Windowed"):
        ag.Bootstrap(ag.Windowed(ag.MAE(), 60, lateness=5))
    with pytest.raises(ValueError, match="unit"):
        ag.Bootstrap(ag.MAE(), unit="user").merge(ag.Bootstrap(ag.MAE()))


@pytest.mark.parametrize(
    "damage",
    [
        lambda state: state["buckets"]["columns"][0]["values"].__setitem__(0, 1024),
        lambda state: state["parts"]["states"][0]["data"].update(tags=np.full(20, 10**6)),
        lambda state: state.update(weight=-state["weight"]),
        lambda state: state.update(copies=[{}]),
    ],
)
def test_a_damaged_dump_is_refused(damage):
    tree = fed(ag.Bootstrap(ag.AUC()), scored(20))._dump()
    damage(tree["states"]["states"][0]["data"])
    with pytest.raises(ValueError, match="damaged"):
        ag.Bootstrap(ag.AUC())._restore(tree)


@pytest.mark.parametrize(
    ("metric", "value"), [(ag.Bias(), 0.01), (ag.Bias(), 0.99), (ag.MAE(), 1.01)], ids=repr
)
def test_an_interval_crosses_0_and_1_where_the_metric_can(metric, value):
    errors = np.random.default_rng(0).normal(size=2000)
    errors = (
        errors - errors.mean() + value if metric.ideal_value == 0 else errors * value / abs(errors).mean()
    )
    resampled = ag.Bootstrap(metric, seed=0)
    for each in (plain := metric.fresh()), resampled:
        each.update(0 * errors, errors)
    for level, sequential in (0.95, True), (0.9999, False):
        assert resampled.interval(level, sequential) == pytest.approx(
            plain.interval(level, sequential), abs=0.02
        )

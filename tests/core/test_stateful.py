"""Random nestings go through random operations, beside a model that just keeps the rows."""

import pickle
from contextlib import nullcontext, suppress

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule, run_state_machine_as_test

import aggregators as ag
from aggregators.testing import REGISTRY, assert_same, sample_batch

WRAPPERS = [
    lambda agg: ag.GroupBy(agg, "shop"),
    lambda agg: ag.GroupBy(agg, ["size", "new"]),
    lambda agg: ag.Windowed(agg, 10),
    lambda agg: ag.Windowed(agg, 15, step=10),
    lambda agg: ag.Decayed(agg, 8),
    lambda agg: ag.Rolling(agg, 7),
    lambda agg: ag.Collection({"inner": agg}),
    lambda agg: ag.Bootstrap(agg, replicates=20, seed=0),
]


def take(rows, index):
    return {name: column[index] for name, column in rows.items()}


def expected(agg, rows, now):
    """What an aggregator should give, with every wrapper worked out by hand.

    `now` is a list of the latest time that has reached a `Decayed`, so only a second pass is right.
    """
    if isinstance(agg, ag.GroupBy):
        names = [agg.by] if isinstance(agg.by, str) else agg.by
        keys = list(zip(*(rows[name].tolist() for name in names), strict=True))
        groups = {key: take(rows, np.array([each == key for each in keys])) for key in sorted(set(keys))}
        return {
            key[0] if len(key) == 1 else key: expected(agg.agg, part, now) for key, part in groups.items()
        }
    if isinstance(agg, ag.Windowed):
        starts = range(-20, 40, agg.step or agg.size)
        inside = {start: (start <= rows["time"]) & (rows["time"] < start + agg.size) for start in starts}
        return {
            start: expected(agg.agg, take(rows, mask), now) for start, mask in inside.items() if mask.any()
        }
    if isinstance(agg, ag.Decayed):
        now[0] = max(now[0], rows["time"].max())
        faded = rows["sample_weight"] * 0.5 ** ((now[0] - rows["time"]) / agg.half_life)
        return expected(agg.agg, rows | {"sample_weight": faded}, now)
    if isinstance(agg, ag.Rolling):
        return expected(agg.agg, take(rows, slice(-7, None)), now)
    if isinstance(agg, ag.Collection):
        return {"inner": expected(agg.metrics["inner"], rows, now)}
    if isinstance(agg, ag.Bootstrap):
        return expected(agg.agg, rows, now)
    one_pass = agg.fresh()
    one_pass.update(rows)
    return one_pass.compute()


workers = st.integers(0, 1)


class Workers(RuleBasedStateMachine):
    @initialize(seed=st.integers(0, 2**32))
    def nest(self, seed):
        self.random = np.random.default_rng(seed)
        self.metric, self.data = REGISTRY[self.random.integers(len(REGISTRY))]
        template = self.metric
        for wrap in self.random.choice(WRAPPERS, self.random.integers(4), replace=False):
            with suppress(ValueError):  # a nesting with no sound meaning
                template = wrap(template)
        self.aggregators, self.kept = [template.fresh(), template.fresh()], [[], []]
        self.reached = [0, 0]

    def batch(self, size, weighted):
        rows = sample_batch(self.data, size, self.random.integers(2**32))
        weights = 1 + rows["query"] % 2 if "query" in rows else self.random.integers(1, 3, size)
        return rows | {
            "sample_weight": weights if weighted or "query" in rows else np.ones(size, int),
            "shop": self.random.choice(["a", "b"], size),
            "size": self.random.integers(0, 2, size) * 2**60,
            "new": self.random.random(size) < 0.2,
            "time": self.random.integers(0, 30, size) if "query" not in rows else rows["query"] * 7 % 30,
        }

    @rule(worker=workers, size=st.sampled_from([1, 3, 40]), weighted=st.booleans(), singly=st.booleans())
    def update(self, worker, size, weighted, singly):
        rows = self.batch(size, weighted)
        self.kept[worker].append(rows)
        reads_labels = self.aggregators[worker].needed_columns(
            ["y_true"]
        )  # a single label marks a single row
        given = {name: c for name, c in rows.items() if name != "sample_weight" or (c != 1).any()}
        for batch in (
            [take(given, row) for row in range(size)]
            if singly and reads_labels and rows["y_true"].ndim == 1
            else [given]
        ):
            self.aggregators[worker].update(batch)

    @rule(worker=workers, column=st.sampled_from(["y_true", "y_pred", "sample_weight"]))
    def bad_update(self, worker, column):
        rows = self.batch(5, weighted=True)
        if self.aggregators[worker].needed_columns([column]):
            rows[column] = rows[column].astype(object)
            rows[column][3] = None
            with pytest.raises(ag.InputError, match="row 3"):
                self.aggregators[worker].update(rows)

    @rule(worker=workers, other=workers)
    def merge(self, worker, other):
        if "Rolling" in repr(self.aggregators[worker]):
            with pytest.raises(ValueError, match="Rolling"):
                self.aggregators[worker].merge(self.aggregators[other])
        elif len(self.kept[other]) < 30:
            self.aggregators[worker].merge(self.aggregators[other])
            self.kept[worker] = self.kept[worker] + self.kept[other]
            self.reached[worker] = max(self.reached[worker], self.reached[other])

    @rule(worker=workers, other=workers, how=st.sampled_from(["copy", "save", "pickle"]))
    def replace(self, worker, other, how):
        source = self.aggregators[other]
        self.aggregators[worker] = {
            "copy": source.copy,
            "save": lambda: ag.from_bytes(source.to_bytes()),
            "pickle": lambda: pickle.loads(pickle.dumps(source)),
        }[how]()
        self.kept[worker] = list(self.kept[other])
        self.reached[worker] = self.reached[other]

    def require(self, aggregator, worker, chosen=lambda rows: slice(None)):
        """The aggregator has the value of the worker's rows, or of the `chosen` ones."""
        if kept := self.kept[worker]:
            rows = {name: np.concatenate([batch[name] for batch in kept]) for name in kept[0]}
            expected(self.aggregators[worker], rows, now := [self.reached[worker]])
            rows = take(rows, chosen(rows))
            assert aggregator.rows == len(rows["time"])
            if len(rows["time"]):
                assert_same(aggregator.compute(), expected(aggregator, rows, now), 1e-9, repr(aggregator))

    @rule(worker=workers)
    def compute(self, worker):
        assert self.aggregators[worker].rows == sum(len(batch["time"]) for batch in self.kept[worker])
        self.require(self.aggregators[worker], worker)

    @rule(worker=workers, question=st.sampled_from(["total", "read_as", "shop", "time", "resample"]))
    def ask(self, worker, question):
        aggregator = self.aggregators[worker]
        nesting = repr(aggregator)
        tumbles = "Windowed" in nesting and "step" not in nesting
        if "Rolling" in nesting:
            return
        if question == "total":
            self.require(aggregator.total(), worker)
        elif question == "read_as" and "Collection" not in nesting:
            self.require(aggregator.read_as(self.metric), worker)
        elif question == "shop" and "shop" in nesting:
            self.require(aggregator.select(shop="a"), worker, lambda rows: rows["shop"] == "a")
        elif question == "time" and tumbles:
            self.require(aggregator.select(start=5), worker, lambda rows: rows["time"] >= 10)
        elif question == "resample" and tumbles:
            self.require(aggregator.resample(20), worker)

    @rule(worker=workers, time=st.integers(0, 40))
    def advance(self, worker, time):
        nesting = repr(self.aggregators[worker])
        if self.kept[worker] and ("Windowed" in nesting or "Decayed" in nesting) and "Rolling" not in nesting:
            self.aggregators[worker].advance(time)
            self.reached[worker] = max(self.reached[worker], time)

    @rule(worker=workers)
    def evaluate(self, worker):
        aggregator, rows = self.aggregators[worker], self.batch(6, weighted=True)
        expected(aggregator, rows, now := [0])
        assert_same(aggregator.evaluate(rows), expected(aggregator, rows, now), 1e-9)
        aggregator.scalars()

    @rule(worker=workers, is_bad=st.booleans())
    def update_from_a_stream(self, worker, is_bad):
        batches = [self.batch(4, weighted=True) for _ in range(3)]
        batches[-1]["sample_weight"][0] *= -1 if is_bad else 1
        tables = [pa.record_batch({name: c.tolist() for name, c in rows.items()}) for rows in batches]
        with pytest.raises(ag.InputError, match="row 8") if is_bad else nullcontext():
            self.aggregators[worker].update(pa.RecordBatchReader.from_batches(tables[0].schema, tables))
        self.kept[worker] = self.kept[worker] + ([] if is_bad else batches)

    def teardown(self):
        for worker in range(len(getattr(self, "kept", ()))):
            self.compute(worker)


@pytest.mark.usefixtures("tiny_blocks")
def test_any_sequence_of_operations_matches_the_model():
    run_state_machine_as_test(
        Workers, settings=settings(max_examples=2 * settings().max_examples, stateful_step_count=15)
    )

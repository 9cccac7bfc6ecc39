"""Named columns meet their classes and outputs by name, or are refused."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sharding import value
from sklearn import metrics

import aggregators as ag
from aggregators.inputs.pairing import class_order, order_like

FRAMES = pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])
PETS = ["cat", "dog"]


def perfect(names, held, classes):
    """Accuracy of scores that are right if each named column holds the class beside it in `held`."""
    table = {"y_true": held} | {name: np.eye(len(held))[at] for at, name in enumerate(names)}
    return value(ag.Accuracy(classes=classes, columns={"y_pred": names}), table)


@pytest.mark.parametrize(
    ("names", "held", "classes"),
    [
        ("p_1 p_-1 p_0", [1, -1, 0], [-1, 0, 1]),
        ("p0 p1 p-1", [0, 1, -1], [-1, 0, 1]),
        ("p_-1 p_-2", [-1, -2], [-2, -1]),
        ("p-2 p-0 p-1", [2, 0, 1], None),
        ("p_1.0 p_0.0", [1, 0], None),
        ("p_1 p_-1", [1, -1], [-1, 1]),
        ("X2 X3 X1", [2, 3, 1], [1, 2, 3]),
        ("X2 X3 X1", ["2", "3", "1"], ["3", "1", "2"]),
        ("p_20 p_10", [20, 10], [10, 20]),
        ("p_spam p_not_spam", ["spam", "not_spam"], ["not_spam", "spam"]),
        ("spam_p notSpam_p", ["spam", "not spam"], ["not spam", "spam"]),
        ("probability(dog) probability(cat)", ["dog", "cat"], PETS),
        ("dog_prob cat_prob", ["dog", "cat"], PETS),
        ("probDog probCat", ["dog", "cat"], PETS),
        ("PROBDOG PROBCAT", ["dog", "cat"], PETS),
        ("dog_score p_cat", ["dog", "cat"], PETS),
        ("cat_model_dog cat_model_cat", ["dog", "cat"], PETS),
        ("p_C p_C# p_C++", ["C", "C#", "C++"], ["C++", "C", "C#"]),
        ("p_a p_A", ["a", "A"], ["A", "a"]),
        ("p_class_1 p_class_2", ["class_1", "class_2"], ["class_2", "class_1"]),
        (".pred_New.York .pred_Boston", ["New York", "Boston"], ["Boston", "New York"]),
        ("p_True p_False", [True, False], None),
        ("yes no", [1, 0], None),
        # Names that say nothing, or that count the columns, leave them in place.
        ("first second", PETS, PETS),
        ("Score.0 Score.1", ["dog", "cat"], ["dog", "cat"]),
        ("V1 V2 V3", [0, 1, 2], [0, 1, 2]),
        ("column_0 column_1", [1, 0], [1, 0]),
        ("pm25 no2 ozone", [0, 1, 2], None),
        ("p_lo p_hi", ["low", "high"], ["low", "high"]),
    ],
)
def test_columns_meet_their_classes(names, held, classes):
    assert perfect(names.split(), held, classes) == 1


@pytest.mark.parametrize(
    ("names", "classes", "message"),
    [
        ("Score.0 Score.1 Score.2", [2, 0, 1], "could be positions"),
        ("Score.0 Score.1", ["b1", "b0"], "could be positions"),
        ("p_1 p_2 p_3", None, "classes="),
        ("X2 X3 X1", ["a", "b", "c"], "another order"),
        ("p_1 p_2 p_4", [4, 3, 1], "another order"),
        ("p_dog p_other", PETS, "another order"),
        ("p_2 other rest", [0, 1, 2], "another order"),
        ("p_hi p_med p_lo", ["low", "medium", "high"], "another order"),
        ("pdog catp", PETS, "another order"),
    ],
)
def test_names_that_could_mean_two_things_are_refused(names, classes, message):
    with pytest.raises(ag.InputError, match=message):
        perfect(names.split(), classes or [1, 2, 1], classes)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    st.lists(st.text("abAB_+", min_size=1, max_size=3), min_size=2, max_size=5, unique=True),
    st.sampled_from(["{}", "p_{}", "prob({})", "{}_a", "b{}b"]),
    st.randoms(),
)
def test_any_pattern_around_the_classes_is_seen_through(classes, pattern, random):
    held = random.sample(classes, len(classes))
    names = tuple(map(pattern.format, held))
    for order in class_order(names, tuple(classes)), order_like(names, tuple(f"{c}_true" for c in classes)):
        assert [held[position] for position in order] == classes


@FRAMES
def test_each_frame_is_read_by_its_own_names(frame):
    accuracy = ag.Accuracy(classes=PETS, nan_policy="omit")
    accuracy.update(PETS, frame({"cat": [0.9, 0.2], "dog": [0.1, 0.8]}))
    accuracy.update([*PETS, None], frame({"dog": [0.1, 0.8, 0.5], "cat": [0.9, 0.2, 0.5]}))
    for _ in range(3):
        accuracy.update("cat", pd.Series({"cat": 0.9, "dog": 0.1}))
        accuracy.update("cat", pd.Series({"dog": 0.1, "cat": 0.9}))
    assert (accuracy.compute(), accuracy.rows) == (1, 10)


@FRAMES
def test_outputs_meet_by_name_and_keep_the_first_order(frame):
    errors = ag.MAE(multioutput="raw_values")
    errors.update(frame({"cat_true": [1], "dog_true": [10]}), frame({"dog_pred": [12], "cat_pred": [1]}))
    errors = ag.from_bytes(errors.to_bytes())
    errors.update(frame({"dog_true": [20], "cat_true": [2]}), frame({"dog_pred": [22], "cat_pred": [2]}))
    assert list(errors.compute()) == [0, 2]


@pytest.mark.parametrize("records", [pl.Series, lambda rows: list(map(pd.Series, rows))])
def test_records_are_read_by_the_names_of_their_fields(records):
    scores = records([{"dog": 0.1, "cat": 0.9}, {"cat": 0.2, "dog": 0.8}])
    assert value(ag.Accuracy(classes=PETS), PETS, scores) == 1


def test_a_frame_without_names_meets_itself_reordered():
    frame = pd.DataFrame([[1.0, 5.0], [2.0, 9.0]])
    assert value(ag.MAE(), frame, frame[[1, 0]]) == 0
    assert value(ag.MAE(), frame.set_axis(["y1", "y2"], axis=1), frame.add_prefix("pred_")) == 0


def test_numbers_that_name_outputs_are_not_taken_for_positions():
    bare = pd.DataFrame([[1.0, 5.0], [2.0, 9.0]])
    for names in ["pm25", "pm10"], ["y2", "y1"]:
        assert value(ag.MAE(), bare.set_axis(names, axis=1), bare) == 0
    assert value(ag.MAE(), bare.set_axis(["pm25", "pm10"], axis=1), bare.add_prefix("pred_")) == 0
    for names, others in (["y1", "y0"], bare.columns), (["lat", "lon"], ["longitude", "latitude"]):
        with pytest.raises(ag.InputError, match="another order"):
            ag.MAE().update(bare.set_axis(names, axis=1), bare.set_axis(others, axis=1))


@pytest.mark.parametrize("bare", [np.asarray, lambda frame: pd.DataFrame(frame.to_numpy())])
@pytest.mark.parametrize("step", [1, -1])
def test_columns_must_keep_their_order_beside_a_matrix_without_names(bare, step):
    frame, errors = pd.DataFrame({"a": [1, 2], "b": [10, 30]}), ag.MAE()
    for _ in range(2):
        errors.update(*(frame, bare(frame))[::step])
    with pytest.raises(ag.InputError, match="another order than before"):
        errors.update(*(frame[["b", "a"]], bare(frame[["b", "a"]]))[::step])
    assert (errors.compute(), errors.rows) == (0, 4)


def test_a_frame_without_names_meets_itself_reordered_in_every_batch():
    frame, errors = pd.DataFrame([[1.0, 5.0], [2.0, 9.0]]), ag.MAE()
    for _ in range(3):
        errors.update(frame, frame[[1, 0]])
    assert errors.compute() == 0


def test_parts_that_counted_columns_in_different_orders_do_not_merge():
    frame, parts = pd.DataFrame({"a": [1, 2], "b": [5, 9]}), [ag.R2() for _ in range(3)]
    for part, columns in zip(
        parts, [frame, frame[["b", "a"]], frame.set_axis(["u", "v"], axis=1)], strict=True
    ):
        part.update(columns, columns + 1)
    with pytest.raises(ValueError, match=r"cannot merge.*order \['a', 'b'\]"):
        parts[0].merge(ag.from_bytes(parts[1].to_bytes()))
    assert parts[0].merge(parts[2]).rows == 4


def test_candidates_of_a_ranking_pair_within_each_batch_only():
    ndcg = ag.NDCG()
    ndcg.update(pd.DataFrame({"a": [1], "b": [0]}), pd.DataFrame({"b": [0.1], "a": [0.9]}))
    other = ndcg.fresh()
    other.update(pd.DataFrame({"b": [1], "a": [0]}), pd.DataFrame({"b": [0.9], "a": [0.1]}))
    assert ndcg.merge(other).compute() == 1


@pytest.mark.parametrize(
    ("name", "labels", "pos_label", "refused"),
    [
        (".pred_No", ["Yes", "Yes"], "Yes", True),
        ("ham_prob", ["ham", "spam"], "spam", True),
        ("p_not_spam", ["not_spam", "spam"], "spam", True),
        ("p_spam", ["spam", "not_spam"], "not_spam", True),
        ("p0", [0, 1], None, True),
        ("probability[0]", [0, 1], None, True),
        ("prob_False", [False, True], None, True),
        ("p_1", [0, 1], 0, True),
        (".pred_Yes", ["No", "Yes"], "Yes", False),
        ("p_not_spam", ["spam", "not_spam"], "not_spam", False),
        ("no_show_prob", ["No", "Yes"], "Yes", False),
        ("score_0", [0, 1], None, False),
        ("probability[1]", [1, 2], 2, False),
    ],
)
def test_a_lone_score_must_not_be_named_after_the_negative_class(name, labels, pos_label, refused):
    by_table = ag.AUC(pos_label=pos_label, columns={"y_pred": name}), [{"y_true": labels, name: [0.2, 0.7]}]
    by_series = ag.LogLoss(pos_label=pos_label), [labels, pd.Series([0.2, 0.7], name=name)]
    for metric, arguments in by_table, by_series:
        if refused:
            with pytest.raises(ag.InputError, match="positive class"):
                metric.update(*arguments)
        else:
            metric.update(*arguments)
        assert metric.rows == (0 if refused else 2)


def test_series_with_one_index_in_two_orders_are_refused():
    true, error = pd.Series([1.0, 2.0, 4.0], [7, 8, 9]), ag.MAE()
    for _ in range(3):
        error.update(true, true)
    for arguments in (true, true[::-1]), (true, true, true[::-1]), ({"y_true": true, "y_pred": true[::-1]},):
        with pytest.raises(ag.InputError, match=r"same index .* in another order"):
            error.update(*arguments)
    assert value(ag.MAE(), true, pd.Series([1.0, 2.0, 4.0])) == 0
    assert value(ag.MAE(), true[1:], true[:-1]) == 1.5


LEVELS = ["low", "mid", "high"]
TRUE, RATED = ["low", "mid", "high", "high", "low", "mid"], ["low", "high", "high", "mid", "mid", "mid"]


def ordered(values, levels=LEVELS):
    return pd.Series(pd.Categorical(values, levels, ordered=True))


@pytest.mark.parametrize(
    "column", [ordered, lambda v: pl.Series(v, dtype=pl.Enum(LEVELS)), lambda v: pa.array(ordered(v))]
)
def test_weighted_kappa_follows_ordered_categories(column):
    kappa = ag.CohenKappa(weights="quadratic")
    kappa.update(column(TRUE[:3]), RATED[:3])
    kappa = kappa.fresh().merge(ag.from_bytes(kappa.to_bytes()))
    kappa.update(TRUE[3:], column(RATED[3:]))
    expected = metrics.cohen_kappa_score(TRUE, RATED, labels=LEVELS, weights="quadratic")
    assert kappa.compute() == pytest.approx(expected)


def test_weighted_kappa_refuses_a_second_order():
    first, second = ag.CohenKappa(weights="linear"), ag.CohenKappa(weights="linear")
    first.update([1, 2, 3], [1, 3, 3])
    second.update(ordered([1, 2, 3], [2, 1, 3]), [1, 3, 3])
    with pytest.raises(ag.InputError, match="classes="):
        first.update(ordered([1], [2, 1, 3]), [1])
    with pytest.raises(ValueError, match="cannot merge"):
        first.merge(second)


def test_further_matrices_of_a_row_mean_meet_the_labels_by_name():
    class Coverage(ag.RowMean):
        def per_row(self, y_true, low, high):
            return (low <= y_true) & (y_true <= high)

    true = pd.DataFrame({"a": [1], "b": [10]})
    coverage = Coverage()
    for _ in range(2):
        coverage.update(y_true=true.to_numpy(), low=true, high=true[["b", "a"]])
    assert coverage.compute() == 1


def test_names_hold_across_the_sides_of_a_join():
    join = ag.LabelJoin(ag.MAE(), on="id")
    join.update_predictions({"y_pred": pd.DataFrame({"a": [1], "b": [10]}), "id": [1]})
    join = ag.from_bytes(join.to_bytes())
    join.update_predictions({"y_pred": pd.DataFrame({"b": [20], "a": [2]}), "id": [2]})
    join.update_labels({"y_true": pd.DataFrame({"b": [10, 20], "a": [1, 2]}), "id": [1, 2]})
    assert (join.compute(), join.rows) == (0, 2)


@pytest.mark.parametrize(
    "metric",
    [
        ag.AUC, ag.AveragePrecision, ag.LogLoss, ag.BrierScore, ag.CalibrationError, ag.KS, ag.ROCCurve,
        lambda **options: ag.F1(threshold=0.5, **options),
        lambda **options: ag.report("binary", **options),
    ],
)  # fmt: skip
def test_every_family_refuses_the_score_of_the_other_label(metric):
    with pytest.raises(ag.InputError, match="score of 'ham'"):
        metric(pos_label="spam").update(["ham", "spam"], pd.Series([0.9, 0.2], name="p_ham"))


def test_id_lists_with_one_index_in_two_orders_are_refused():
    lists = pd.Series([["a"], ["b"]], ["q1", "q2"])
    assert ag.NDCG().evaluate(relevant=lists, retrieved=lists) == 1
    reordered = {"relevant": lists, "retrieved": lists[::-1]}
    for arguments, keywords in ((), reordered), ((reordered,), {}):
        with pytest.raises(ag.InputError, match="reindex"):
            ag.NDCG().update(*arguments, **keywords)

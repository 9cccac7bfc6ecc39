"""Options are fixed, checked from their annotations, and explained."""

import inspect
import re

import pytest

import aggregators as ag
from aggregators._util.options import Configurable

CLASSES = [
    each
    for name in ag.__all__
    if inspect.isclass(each := getattr(ag, name)) and issubclass(each, Configurable)
]


@pytest.mark.parametrize(
    ("agg", "option"),
    [
        (ag.Precision(threshold=0.5), "threshold"),
        (ag.MAE().copy(), "nan_policy"),
        (ag.Windowed(ag.MAE(), "1h"), "size"),
        (ag.GroupBy(ag.F1(), "key").agg, "average"),
        (ag.from_bytes(ag.NDCG().to_bytes()), "k"),
        (ag.Rolling(ag.MAE(), 5), "rows"),
        (ag.LabelJoin(ag.MAE(), on="id"), "on"),
        (ag.Sketch(), "max_bytes"),
    ],
)
def test_an_option_cannot_be_changed(agg, option):
    with pytest.raises(AttributeError, match="options are fixed"):
        setattr(agg, option, 2)
    with pytest.raises(AttributeError, match="options are fixed"):
        delattr(agg, option)


def test_nor_can_a_mapping_among_the_options():
    mappings = ag.MAE(columns={"y_true": "a"}).columns, ag.Collection({"a": ag.MAE()}).metrics
    for mapping in (*mappings, ag.report("binary", threshold=0.2).settings):
        with pytest.raises(TypeError, match="options are fixed"):
            mapping["y_true"] = "b"


@pytest.mark.parametrize("cls", [each for each in CLASSES if each is not ag.Exact])
def test_a_misspelt_option_names_the_class_and_lists_its_options(cls):
    first = next(iter(inspect.signature(cls).parameters))
    with pytest.raises(TypeError, match=rf"{cls.__name__} has no option 'treshold'; it takes {first}"):
        cls(treshold=0.5)


def test_a_wrong_choice_lists_those_of_the_annotation():
    with pytest.raises(ValueError, match="nan_policy of MAE must be one of 'raise', 'omit', not 'drop'"):
        ag.MAE(nan_policy="drop")


@pytest.mark.parametrize("cls", CLASSES)
def test_a_docstring_explains_each_option(cls):
    explained = re.findall(r"\w+", " ".join(re.findall(r"^ +([\w, ]+):", cls.__doc__, re.MULTILINE)))
    assert set(inspect.signature(cls).parameters) - {"columns", "nan_policy"} <= set(explained)

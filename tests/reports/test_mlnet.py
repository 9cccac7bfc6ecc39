"""The ML.NET convention against values that ML.NET itself computed."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sharding import sharded, value

import aggregators as ag

FOLDER = Path(__file__).parents[3] / "shared" / "cases" / "mlnet"
ABSENT = pytest.param(
    None, marks=pytest.mark.skip(reason="ML.NET's prediction files are not beside the checkout")
)
CASES = json.loads((FOLDER / "cases.json").read_text()) if FOLDER.exists() else [ABSENT]


def read(case):
    frame, names = pd.read_csv(FOLDER / case["file"], sep="\t", na_values="?"), case["columns"]
    single = {"label": "Label", "score": "Score", "probability": "Probability", "weight": "Weight"}
    table = {name: frame[names[role]].to_numpy() for role, name in single.items() if role in names}
    if "scores" in names:
        table["Score"] = frame[names["scores"]].to_numpy()
    if "ranked_scores" in names:
        order = frame[names["ranked_classes"]].to_numpy().argsort(axis=1)
        table["Score"] = np.take_along_axis(frame[names["ranked_scores"]].to_numpy(), order, axis=1)
    if "group" in names:  # ML.NET takes each run of adjacent rows as a query
        table["GroupId"] = frame[names["group"]].ne(frame[names["group"]].shift()).cumsum().to_numpy()
    return table


@pytest.mark.parametrize("case", CASES, ids=lambda case: case and case["name"])
@pytest.mark.parametrize("seed", [0, 1])
def test_gives_what_mlnet_computed(case, seed):
    result = sharded(ag.report(case["task"], "mlnet", **case["params"]), seed, **read(case)).compute()
    for name, expected in case["expected"].items():
        tolerance = case["tolerance_by_metric"].get(name, case["tolerance"])
        assert result[name] == pytest.approx(expected, abs=tolerance), name
    if "auprc_range" in case:
        low, high = case["auprc_range"]
        assert low - case["tolerance"] <= result["AUPRC"] <= high + case["tolerance"]


def test_differs_from_the_default_where_mlnet_does():
    binary = value(
        ag.report("binary", "mlnet"), Label=[2, 0, -3], Score=[-1, -2, -3], Probability=[0, 0.5, 0.5]
    )
    assert (binary["AUC"], binary["Positive precision"], binary["Log-loss"]) == (1, 0, np.inf)
    quiet = ag.report("anomaly", "mlnet")
    assert value(quiet, {"Label": [1, 0, 0], "Score": [0.1, 0.5, None]})["DR @K FP"] == 1
    assert (quiet.rows, quiet.skipped) == (2, 1)

"""Users' programs pass a strict type check, and their typos fail it."""

import re
import subprocess
import sys
from pathlib import Path

PROGRAM = """
from typing import Any, assert_type
import aggregators as ag

assert_type(ag.MAE().compute(), float)
assert_type(ag.AUC(buffer=ag.Sketch()).compute(), float)
assert_type(ag.NDCG(k=5).evaluate([[1, 0]], [[0.5, 0.2]]), float)
assert_type((ag.F1(average="macro") + ag.F1(average="macro")).compute(), float)
assert_type(ag.report("binary").compute(), dict[str, Any])
assert_type(ag.report("binary").scalars(), dict[str, float])
assert_type(ag.GroupBy(ag.MAE(), by="shop").compute(), dict[Any, float])
assert_type(ag.Windowed(ag.MAE(), "1h").select(start=0).compute(), dict[Any, float])
assert_type(ag.Decayed(ag.MAE(), "1h").compute(), float)
assert_type(ag.__version__, str)
ag.MAE(multioutput="raw_values").compute()[0]
ag.Recall(average=None).compute()["cat"]

ag.F1(average="marco")  # typo
ag.Precision(treshold=0.5)  # typo
ag.MAE(nan_policy="drop")  # typo
ag.NDCG(ties="best")  # typo
ag.report("binery")  # typo
ag.LabelJoin(ag.MAE(), on="id", on_conflict="newest")  # typo
ag.MEA()  # typo
ag.MAE().comptue()  # typo
ag.MAE().merge(ag.MSE())  # typo
ag.MAE().compute().upper()  # typo
"""


def test_exactly_the_typos_fail_to_type_check(tmp_path):
    (program := tmp_path / "program.py").write_text(PROGRAM)
    command = [sys.executable, "-m", "mypy", "--follow-imports=silent", program]
    output = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True).stdout
    failed = set(map(int, re.findall(r"program\.py:(\d+): error", output)))
    assert failed == {at for at, line in enumerate(PROGRAM.split("\n"), 1) if line.endswith("# typo")}, output

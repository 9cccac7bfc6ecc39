"""The rows and the grouped report that every engine must reproduce."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

import aggregators as ag
from aggregators.testing import assert_same, sample_batch

ROWS = 6000


def predictions(rows=ROWS):
    rng = np.random.default_rng(1)  # with the sample's own seed, a country would have only one label
    return pd.DataFrame(sample_batch("binary", rows)).assign(
        country=rng.choice(["br", "fr", "jp"], rows), sample_weight=rng.uniform(0, 2, rows), id=range(rows)
    )


def grouped_report():
    return ag.GroupBy(ag.report("binary"), by="country")


def assert_one_pass(result, template, *batch, **columns):
    """`result` is what a single process gets from the batch."""
    expected = template.fresh()
    expected.update(*batch, **columns)
    assert (type(result), result.rows, result.skipped) == (type(expected), expected.rows, expected.skipped)
    assert_same(result.compute(), expected.compute())


def documented_code(page, heading):
    """The first block of Python under a heading of a page in docs/."""
    text = (Path(__file__).parents[2] / "docs" / page).read_text()
    return re.search(rf"^#+ {heading}\n.*?^```python\n(.*?)```", text, re.DOTALL | re.MULTILINE)[1]


def run_documented_example(heading, directory, /, **names):
    """Run the code under a heading of docs/distributed.md on files in `directory`. Returns its variables."""
    table = predictions().rename(columns={"y_true": "label", "y_pred": "score"})
    table.assign(shop=table.id % 5).to_parquet(directory / "predictions.parquet")
    code = documented_code("distributed.md", heading)
    exec(re.sub(r'"(\w+\.parquet)"', rf'"{directory.as_posix()}/\1"', code), names)
    return names

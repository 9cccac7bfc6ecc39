"""Worker processes each stream batches into a report; the merged reports equal one pass over all rows."""

from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

import aggregators as ag
from aggregators.testing import assert_same

WORKERS, BATCH_ROWS = 4, 32
TEMPLATE = ag.report("binary", columns={"y_true": "label", "y_pred": "score"})


def evaluate(rows: np.ndarray) -> ag.Report:
    report = TEMPLATE.fresh()
    for start in range(0, len(rows), BATCH_ROWS):
        report.update(rows[start : start + BATCH_ROWS])
    return report


if __name__ == "__main__":
    path = Path(__file__).with_name("predictions.csv")
    rows = np.genfromtxt(path, delimiter=",", names=True, usecols=("label", "score"))
    with ProcessPoolExecutor(WORKERS) as pool:
        merged = sum(pool.map(evaluate, np.array_split(rows, WORKERS)))

    one_pass = TEMPLATE.fresh()
    one_pass.update(rows)
    assert_same(merged.compute(), one_pass.compute())
    print(f"{WORKERS} workers counted {merged.rows} rows: AUC {merged.compute()['auc']:.6f}, as in one pass.")

"""The `aggregators` command against short scripts, each as a whole process: start, read, compute, print.

We compute the whole binary report. The scripts compute the six values that polars-ds has, which are compared.
"""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from unittest import mock

from benchmarks import data
from benchmarks.harness import REPEATS, Race, best_times, print_table, section, timed

ROWS = 20_000_000
MEMORY_LIMIT_MB = 300
HELP_LIMIT_SECONDS = 0.3
ROOT = Path(__file__).parent.parent
COMMAND = [sys.executable, "-m", "aggregators"]
OPTIONS = ["--y-true", "label", "--y-pred", "score", "--format", "json"]
COMPARED = "auc,average_precision,precision,recall,f1,log_loss"

PANDAS = """
import json, sys
import pandas as pd, sklearn
from sklearn import metrics
sklearn.set_config(assume_finite=True, skip_parameter_validation=True)
path = sys.argv[1]
frame = pd.read_csv(path, engine="pyarrow") if path.endswith(".csv") else pd.read_parquet(path)
y, p = frame["label"].to_numpy(), frame["score"].to_numpy()
precision, recall, f1, _ = metrics.precision_recall_fscore_support(y, p > 0.5, average="binary")
print(json.dumps(dict(
    auc=metrics.roc_auc_score(y, p), average_precision=metrics.average_precision_score(y, p),
    precision=precision, recall=recall, f1=f1, log_loss=metrics.log_loss(y, p),
)))
"""

POLARS = """
import json, sys
import polars as pl, polars_ds as pds
path, engine = sys.argv[1:]
query = (
    (pl.scan_csv if path.endswith(".csv") else pl.scan_parquet)(path)
    .select(all=pds.query_binary_metrics("label", "score"), log_loss=pds.query_log_loss("label", "score"))
    .unnest("all")
    .rename({"f": "f1", "avg_precision": "average_precision", "roc_auc": "auc"})
)
print(json.dumps(query.collect(engine=engine).row(0, named=True)))
"""

# A child's peak memory starts from its parent's, so a small process stands between it and the benchmarks.
PEAK = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * (1 if sys.platform == "darwin" else 1024))
"""


@contextmanager
def scratch() -> Iterator[str]:
    """A temporary folder. It also caches bytecode for every side, as an installed package has it."""
    with tempfile.TemporaryDirectory() as folder, mock.patch.dict(os.environ):
        os.environ.update(PYTHONPYCACHEPREFIX=folder, PYTHONDONTWRITEBYTECODE="")
        yield folder


def write_files(folder: str, rows: int) -> dict[str, str]:
    import pyarrow as pa
    import pyarrow.csv
    import pyarrow.parquet

    table = pa.table(data.binary(rows), names=["label", "score"])
    paths = {"CSV": f"{folder}/predictions.csv", "Parquet": f"{folder}/predictions.parquet"}
    pyarrow.csv.write_csv(table, paths["CSV"])
    pyarrow.parquet.write_table(table, paths["Parquet"])
    return paths


def values_of(*command: str) -> dict[str, float]:
    return json.loads(subprocess.check_output(command, cwd=ROOT))


@section("Command line: a binary report, as whole processes")
def whole_processes(scale: float) -> None:
    rows = round(ROWS * scale)

    def lines(paths: dict[str, str]) -> Iterable[list[str]]:
        for name, path in paths.items():
            ours = partial(values_of, *COMMAND, "evaluate", "binary", path, *OPTIONS, "--metrics", COMPARED)
            peers = {"pandas": partial(values_of, sys.executable, "-c", PANDAS, path)}
            for engine in ("in-memory", "streaming"):
                peers[engine] = partial(values_of, sys.executable, "-c", POLARS, path, engine)
            seconds, theirs = best_times(Race(ours, peers))
            pandas, polars = theirs.pop("pandas"), min(theirs.values())
            met = "yes" if pandas >= 5 * seconds and polars > seconds else "no"
            times = [f"{seconds:.2f}", f"{pandas:.2f}", f"{pandas / seconds:.1f}x"]
            yield [name, f"{rows:,}", *times, f"{polars:.2f}", f"{polars / seconds:.2f}x", met]

    header = ["Format", "Rows", "Ours, s", "pandas and scikit-learn, s", "Ratio (floor 5x)"]
    with scratch() as folder:
        print_table(
            [*header, "polars and polars-ds, s", "Ratio (floor 1x)", "Met"], lines(write_files(folder, rows))
        )


def peak_megabytes(path: str, rows: int, copies: int) -> float:
    """The peak resident memory of `--fixed-memory` on a file, or on copies of it sent through a pipe."""
    command = [*COMMAND, "evaluate", "binary", path if copies == 1 else "-", *OPTIONS, "--fixed-memory"]
    pipe = subprocess.PIPE
    with subprocess.Popen(
        [sys.executable, "-c", PEAK, *command], cwd=ROOT, stdin=pipe, stdout=pipe
    ) as process:
        for _ in range(copies if copies > 1 else 0):
            with open(path, "rb") as file:
                process.stdin.writelines(iter(partial(file.read, 1 << 20), b""))
        report, peak = process.communicate()[0].splitlines()
    if sum(map(sum, json.loads(report)["confusion_matrix"])) != rows * copies:
        raise AssertionError("the command did not count every row")
    return int(peak) / 1e6


@section("Command line: peak memory with --fixed-memory")
def fixed_memory(scale: float) -> None:
    rows = round(ROWS * scale)
    with scratch() as folder:
        paths = write_files(folder, rows)
        runs = [("CSV", "CSV", 1), ("Parquet", "Parquet", 1), ("CSV through a pipe", "CSV", 10)]
        peaks = [
            (title, rows * copies, peak_megabytes(paths[name], rows, copies)) for title, name, copies in runs
        ]
    print_table(
        ["Input", "Rows", "Peak resident, MB", "Limit, MB", "Met"],
        [
            [title, f"{total:,}", f"{peak:.0f}", MEMORY_LIMIT_MB, "yes" if peak < MEMORY_LIMIT_MB else "no"]
            for title, total, peak in peaks
        ],
    )


def write_other_forms(folder: str, rows: int) -> dict[str, tuple[int, list[str]]]:
    """The same rows in each form that the command reads: how many rows each has, and its arguments."""
    import numpy as np
    import pandas as pd

    label, score = data.binary(rows)
    ids = np.random.default_rng(0).permutation(rows)
    frame = pd.DataFrame({"id": ids, "label": label, "score": score.round(6), "shop": ids % 10})
    names = np.array(["ham", "spam"])
    few = min(rows, 100_000)  # writing a workbook is slow
    frame.to_csv(f"{folder}/plain.csv", index=False)
    frame[["id", "label"]].sort_values("id").to_csv(f"{folder}/solution.csv", index=False)
    frame.assign(label=names[label], score=names[(score > 0.5) * 1]).to_csv(
        f"{folder}/names.csv", index=False
    )
    quoted = frame.assign(shop='say "hi", ok')
    quoted.to_csv(f"{folder}/spark.csv", index=False, doublequote=False, escapechar="\\")
    frame.to_parquet(f"{folder}/parts", partition_cols=["shop"])
    frame.to_json(f"{folder}/plain.jsonl", orient="records", lines=True)
    frame.to_json(f"{folder}/array.json", orient="records")
    frame[:few].to_excel(f"{folder}/book.xlsx", index=False)
    return {
        "CSV": (rows, ["plain.csv"]),
        "CSV with --save": (rows, ["plain.csv", "--save", "state"]),
        "CSV with --skip-bad-lines": (rows, ["plain.csv", "--skip-bad-lines"]),
        "Predicted labels, as names": (rows, ["names.csv", "--pos-label", "spam"]),
        "--labels, in another order": (rows, ["plain.csv", "--labels", "solution.csv", "--on", "id"]),
        "CSV with a backslash escape in each row": (rows, ["spark.csv"]),
        "Partitioned Parquet, by its key": (rows, ["parts", "--by", "shop"]),
        "JSON Lines": (rows, ["plain.jsonl"]),
        "JSON array": (rows, ["array.json"]),
        "Workbook": (few, ["book.xlsx"]),
    }


@section("Command line: each form of input")
def other_forms(scale: float) -> None:
    def line(folder: str, name: str, rows: int, arguments: list[str]) -> list[object]:
        command = [*COMMAND, "evaluate", "binary", *arguments, *OPTIONS, "--metrics", "rows,accuracy"]
        env = os.environ | {"PYTHONPATH": str(ROOT)}
        run = partial(subprocess.check_output, [sys.executable, "-c", PEAK, *command], cwd=folder, env=env)
        seconds, output = min(timed(run) for _ in range(2))
        report, peak = map(json.loads, output.splitlines())
        if sum(each["rows"] for each in (report if isinstance(report, list) else [report])) != rows:
            raise AssertionError("the command did not count every row")
        return [name, f"{rows:,}", f"{seconds:.2f}", f"{peak / 1e6:.0f}"]

    with scratch() as folder:
        forms = write_other_forms(folder, round(ROWS * scale / 10))
        lines = (line(folder, name, *form) for name, form in forms.items())
        print_table(["Input", "Rows", "Seconds", "Peak resident, MB"], lines)


@section("Command line: --help")
def help_time(scale: float) -> None:
    def line(*arguments: str) -> list[object]:
        run = partial(subprocess.check_output, [*COMMAND, *arguments], cwd=ROOT)
        seconds = min(timed(run)[0] for _ in range(1 + REPEATS))  # the first run compiles
        met = "yes" if seconds < HELP_LIMIT_SECONDS else "no"
        return [" ".join(arguments), f"{seconds:.2f}", HELP_LIMIT_SECONDS, met]

    with scratch():
        print_table(["Arguments", "Seconds", "Limit", "Met"], [line("--help"), line("evaluate", "--help")])

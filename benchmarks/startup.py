"""The cost of `import aggregators`."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.harness import REPEATS, print_table, section

LIMIT_MS = 50

PROGRAM = """
from time import perf_counter
start = perf_counter()
import numpy
middle = perf_counter()
from aggregators import {names}
print(middle - start, perf_counter() - middle)
"""


def import_milliseconds(names: str, cache: str) -> list[float]:
    """Return the time that a new interpreter takes to import NumPy, and then some of our names."""
    command = [sys.executable, "-c", PROGRAM.format(names=names)]
    with_bytecode = os.environ | {
        "PYTHONPYCACHEPREFIX": cache,
        "PYTHONDONTWRITEBYTECODE": "",
    }  # as when installed
    output = subprocess.check_output(command, cwd=Path(__file__).parent.parent, env=with_bytecode)
    return [float(seconds) * 1e3 for seconds in output.split()]


@section("Import time")
def import_time(scale: float) -> None:
    lines = []
    for names in "AUC", "report, GroupBy", "*":  # `import aggregators` alone loads nothing
        with tempfile.TemporaryDirectory() as cache:
            runs = [import_milliseconds(names, cache) for _ in range(1 + REPEATS)]
        numpy, ours = map(min, zip(*runs, strict=True))
        met = "yes" if ours <= LIMIT_MS else "no"
        lines.append([f"`from aggregators import {names}`", f"{numpy:.0f}", f"{ours:.0f}", LIMIT_MS, met])
    print_table(["Statement", "NumPy, ms", "We add, ms", "Limit, ms", "Met"], lines)

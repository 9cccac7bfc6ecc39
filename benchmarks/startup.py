"""The cost of `import aggregators`."""

import subprocess
import sys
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


def import_milliseconds(names: str) -> list[float]:
    """Return the time that a new interpreter takes to import NumPy, and then some of our names."""
    command = [sys.executable, "-c", PROGRAM.format(names=names)]
    output = subprocess.check_output(command, cwd=Path(__file__).parent.parent)
    return [float(seconds) * 1e3 for seconds in output.split()]


@section("Import time")
def import_time(scale: float) -> None:
    lines = []
    for names in "AUC", "report, GroupBy", "*":  # `import aggregators` alone loads nothing
        numpy, ours = map(min, zip(*(import_milliseconds(names) for _ in range(REPEATS)), strict=True))
        met = "yes" if ours <= LIMIT_MS else "no"
        lines.append([f"`from aggregators import {names}`", f"{numpy:.0f}", f"{ours:.0f}", LIMIT_MS, met])
    print_table(["Statement", "NumPy, ms", "We add, ms", "Limit, ms", "Met"], lines)

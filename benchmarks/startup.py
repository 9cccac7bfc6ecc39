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
import aggregators
print(middle - start, perf_counter() - middle)
"""


def import_milliseconds() -> list[float]:
    """Return the time that a new interpreter takes to import NumPy, and then us."""
    output = subprocess.check_output([sys.executable, "-c", PROGRAM], cwd=Path(__file__).parent.parent)
    return [float(seconds) * 1e3 for seconds in output.split()]


@section("Import time")
def import_time(scale: float) -> None:
    numpy, ours = map(min, zip(*(import_milliseconds() for _ in range(REPEATS)), strict=True))
    print_table(
        ["NumPy, ms", "aggregators adds, ms", "Limit, ms", "Met"],
        [[f"{numpy:.1f}", f"{ours:.1f}", LIMIT_MS, "yes" if ours <= LIMIT_MS else "no"]],
    )

"""Memory over a long stream through a windowed, grouped, sketched report."""

import tracemalloc
from collections.abc import Iterator

import numpy as np

import aggregators as ag
from benchmarks import data
from benchmarks.harness import print_table, section

ROWS = 100_000_000
ROWS_PER_HOUR = 1_000_000  # several times what each country's sketch holds exactly
COUNTRIES = 4
STAGES = 10
DISORDER_SECONDS = 300


def stream(rows: int) -> Iterator[data.Batch]:
    """Yield batches of new rows, up to five minutes out of order."""
    rng = np.random.default_rng(0)
    for start in range(0, rows, data.BATCH_ROWS):
        scores = rng.random(data.BATCH_ROWS)
        arrival = (start + np.arange(data.BATCH_ROWS)) * (3600 / ROWS_PER_HOUR)
        yield {
            "y_true": rng.random(data.BATCH_ROWS) < scores,
            "y_pred": scores,
            "country": rng.integers(COUNTRIES, size=data.BATCH_ROWS),
            "time": arrival + DISORDER_SECONDS * rng.random(data.BATCH_ROWS),
        }


@section("Memory over an endless stream")
def flat_memory(scale: float) -> None:
    """The peak counts all that Python and NumPy allocate in each stage, the current batch included."""
    metrics = ag.report("binary", buffer=ag.Sketch())
    monitor = ag.GroupBy(ag.Windowed(metrics, "1h", lateness="10m"), by="country")
    stage_batches = max(1, round(ROWS * scale / STAGES / data.BATCH_ROWS))
    lines, results = [], 0
    tracemalloc.start()
    try:
        for number, batch in enumerate(stream(STAGES * stage_batches * data.BATCH_ROWS), 1):
            monitor.update(batch)
            results += len(monitor.pop_closed().table()["rows"])
            if number % stage_batches == 0:
                held, peak = (f"{size / 1e6:.1f}" for size in tracemalloc.get_traced_memory())
                lines.append([f"{monitor.rows:,}", results, monitor.late, held, peak])
                tracemalloc.reset_peak()
    finally:
        tracemalloc.stop()
    print_table(["Rows so far", "Results handed out", "Late rows", "Held, MB", "Peak in stage, MB"], lines)

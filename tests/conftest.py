import signal

import pytest
from hypothesis import HealthCheck, settings

TINY = {
    "states.pieces.PIECE_CELLS": 16,
    "core.buffers.batches.MAX_CELLS": 40,
    "core.buffers.batches.SMALL_BATCH": 10,
    "states.rows.BLOCK_ROWS": 17,
    "states.scores.runs.SCAN_BLOCK": 5,
    "states.scores.runs.IN_PARALLEL": 30,
    "states.scores.by_class.IN_PARALLEL": 30,
    "_util.chunks.ChunkBuffer.SLACK": 0,
    "states.scores.buffers.ExactStore.FIRST_TIE_CHECK": 30,
    "states.scores.per_cell.PerCell.MAX_WAITING": 50,
}

settings.register_profile(
    "quick",
    max_examples=15,
    deadline=None,
    derandomize=True,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.register_profile("long", settings.get_profile("quick"), max_examples=1000)
settings.load_profile("quick")

# A shell starts background jobs with Ctrl-C ignored, and both the tests and their subprocesses need it.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(params=["usual blocks", "tiny blocks"])
def tiny_blocks(request, monkeypatch):
    """Run a test twice, once with internal sizes so small that a few rows reach the rare paths."""
    if request.param == "tiny blocks":
        for name, size in TINY.items():
            monkeypatch.setattr(f"aggregators.{name}", size)

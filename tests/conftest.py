import pytest
from hypothesis import HealthCheck, settings

TINY = {
    "stage.STAGE_CELLS": 40,
    "stage.SMALL_BATCH": 10,
    "states.rows.BLOCK_ROWS": 17,
    "states.runs.SCAN_BLOCK": 5,
    "states.runs.IN_PARALLEL": 30,
    "states.scores.IN_PARALLEL": 30,
    "states.grouping.Pile.SLACK": 0,
    "states.stores.ExactStore.FIRST_TIE_CHECK": 30,
    "states.stored.Stored.MAX_WAITING": 50,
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


@pytest.fixture(params=["usual blocks", "tiny blocks"])
def tiny_blocks(request, monkeypatch):
    """Run a test twice, once with internal sizes so small that a few rows reach the rare paths."""
    if request.param == "tiny blocks":
        for name, size in TINY.items():
            monkeypatch.setattr(f"aggregators.{name}", size)

"""Steps from format 1 for the states that keep scores."""

from typing import Any

import numpy as np

from aggregators.states.dump_reader import DumpReader
from aggregators.storage.tree import Dump


def upgraded_stores(dump: Dump, state: Any) -> Dump:
    return dump | {"stores": list(map(_with_best_guess, DumpReader(dump).parts("stores")))}


def _with_best_guess(saved: DumpReader) -> Dump:
    """A sketch kept only how low and how high its uncertain rows may be. Halfway is the best guess."""
    if saved.has("negatives"):
        return {side: _with_best_guess(saved.part(side)) for side in ("negatives", "positives")}
    if not saved.has("up"):
        return saved.entries
    down = saved.array("down", "d")
    return saved.entries | {"between": (down + np.roll(saved.array("up", "d", down.shape), -1)) / 2}

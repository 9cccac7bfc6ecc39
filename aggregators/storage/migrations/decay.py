"""Steps from format 1 for `Decayed`."""

from typing import Any

import numpy as np

from aggregators.compose.time.decay import PERIOD, Decay
from aggregators.compose.time.decay_timeline import Timeline
from aggregators.states.dump_reader import DumpReader
from aggregators.storage.tree import Dump


def upgraded_decay(dump: Dump, state: Decay) -> Dump:
    """Cells were keyed by period, and only the latest distinct times were kept, the newest first."""
    saved = DumpReader(dump)
    timeline = Timeline(state.half_life, state.max_strays, saved.value("dated", bool))
    newest, keys = saved.array("newest", "d"), dump["cells"]["keys"]
    periods = DumpReader(keys["columns"][0]).array("values", "i")
    # A row that counted then must not become a stray now, since it shares a cell with older rows.
    strays = _strays_in_format_1(newest, PERIOD * timeline.step_length)
    return {
        "cells": dump["cells"] | {"keys": keys | {"columns": [{"values": periods * PERIOD}]}},
        "timeline": {
            "dated": timeline.dated,
            "reached": float(newest[strays]) if len(newest) else None,
            "times": newest[::-1],
            "steps": np.unique(timeline.step(newest[np.isfinite(newest)])),
        },
    }


def _strays_in_format_1(newest: Any, period: float) -> int:
    """How many of the newest times were set aside. The list held up to `max_strays` + 20 times."""
    for count in range(len(newest) - 20, 0, -1):
        if newest[count - 1] - newest[count] > max(period, newest[count] - newest[count + 19]):
            return count
    return 0

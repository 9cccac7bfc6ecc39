"""Steps from format 1 for `Decayed`."""

from typing import Any

import numpy as np

from aggregators.compose.time.decay import PERIOD, Decay
from aggregators.compose.time.decay_timeline import Timeline
from aggregators.states.dump_reader import DumpReader
from aggregators.storage.migrations.steps import Dump, for_options, for_state


@for_options("Decayed")
def _default_strays(options: dict[str, Any]) -> dict[str, Any]:
    """The default was 0. With today's, the state merges with one that the same program makes today."""
    return {name: value for name, value in options.items() if (name, value) != ("max_strays", 0)}


@for_state("Decay")
def _timeline(dump: Dump, state: Decay) -> Dump:
    """Cells were keyed by period, and only the latest distinct times were kept, the newest first."""
    saved = DumpReader(dump)
    timeline = Timeline(state.half_life, state.max_strays, saved.value("dated", bool))
    newest, keys = saved.array("newest", "d"), dump["cells"]["keys"]
    periods = DumpReader(keys["columns"][0]).array("values", "i")
    # Nothing that counted then may become a stray now, since it shares a cell with the older rows.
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
    """The list held 20 times more than `max_strays`, once the stream had that many."""
    for count in range(len(newest) - 20, 0, -1):
        if newest[count - 1] - newest[count] > max(period, newest[count] - newest[count + 19]):
            return count
    return 0

"""Steps from format 1 for windows and the watermark."""

import numpy as np

from aggregators.compose.time.watermark import FOREVER, NEVER, Watermark
from aggregators.compose.time.windows import Windows, window_limits
from aggregators.states.dump_reader import DumpReader, require
from aggregators.storage.tree import Dump


def upgraded_watermark(clock: Dump) -> Dump:
    """Format 1 kept the time reached, but not the recent times that now move it."""
    return Watermark(now=DumpReader(clock).value("now", int)).dump()


def upgraded_windows(dump: Dump, state: Windows) -> Dump:
    """Format 1 had handed out all windows before `first_kept`, and counted late rows by slot alone."""
    saved, lowest = DumpReader(dump), window_limits(state.grid)[0]
    first_kept = saved.value("first_kept", int)
    require(NEVER <= first_kept <= FOREVER, "a time is out of range")
    return dump | {
        "watermark": upgraded_watermark(saved.part("clock").entries),
        "awaited": FOREVER,
        "handed_out": np.array([lowest, first_kept] if first_kept > lowest else [], np.int64),
        "elsewhere": np.zeros(0, np.int64),
        "late_by_window": state.empty().late_by_window.dump(),
    }

"""Steps from format 1 for windows and the watermark."""

from aggregators.compose.time.watermark import Watermark
from aggregators.states.dump_reader import DumpReader
from aggregators.storage.migrations.steps import Dump


def upgraded_watermark(clock: Dump) -> Dump:
    """Format 1 kept the time reached, but not the recent times that now move it."""
    return Watermark(now=DumpReader(clock).value("now", int)).dump()

"""Steps from format 1 for `LabelJoin`."""

from typing import Any

import numpy as np

from aggregators.compose.join.expiry import ENDLESS
from aggregators.compose.time.watermark import NEVER
from aggregators.states.dump_reader import DumpReader
from aggregators.storage.migrations.format_1 import upgraded_accumulator
from aggregators.storage.migrations.time import upgraded_watermark
from aggregators.storage.tree import Dump


def upgraded_join(dump: Dump, join: Any) -> Dump:
    """Waiting columns were listed by position, and every id had a time and a number, even if unused."""
    joined, table = upgraded_accumulator(dump["matched"], join._plan), DumpReader(dump).part("ledger")
    columns = [
        {
            (source.role, source.name): column.entries
            for source, column in zip(side.stored, saved.parts("columns", len(side.stored)), strict=True)
        }
        for side, saved in zip(join._matcher.sides, table.parts("halves", 2), strict=True)
    ]
    now, times = table.part("clock").value("now", int), table.array("times", "i")
    changed = {
        "defaulted": 0,
        "conflicts": 0,
        "watermark": upgraded_watermark(table.entries["clock"]),
        "horizon": NEVER if now == NEVER else now - (join._lifetime or 0),
        "ids": [{"values": table.entries["ids"]}],
        "times": np.where(times == NEVER, ENDLESS, times),
        "newer_ids": table.count("arrived") - 1 - table.array("arrivals", "i"),
        "predictions": columns[0],
        "labels": columns[1],
    }
    return {
        "joined": joined,
        "table": table.entries | changed,
        "seen": joined.get("seen", []),
        "categories": [],
    }

"""Steps from format 1 for `LabelJoin`."""

from typing import Any

from aggregators.storage.migrations.format_1 import upgraded_accumulator
from aggregators.storage.migrations.steps import Dump, for_aggregator


@for_aggregator("LabelJoin")
def _join(dump: Dump, join: Any) -> Dump:
    return dump | {"matched": upgraded_accumulator(dump["matched"], join._plan)}

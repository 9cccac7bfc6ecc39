"""The one place where older saved formats are brought up to date. No other code knows of them.

`format_1` names the states, which that format listed by position. The other modules have a step for each
state or option that has changed since, which returns what today's code would have saved.
"""

from collections.abc import Callable
from typing import Any

from aggregators.compose.join.label_join import LabelJoin
from aggregators.core.aggregator import Aggregator
from aggregators.reports import Report
from aggregators.storage.migrations.format_1 import Format1Report, upgraded_accumulator
from aggregators.storage.migrations.join import upgraded_join
from aggregators.storage.migrations.options import upgraded_options
from aggregators.storage.tree import Dump


def upgraded(description: Any, dump: Dump, build: Callable[[Any], Aggregator]) -> tuple[Any, Dump]:
    """Today's description and dump for those of format 1. `build` makes an aggregator from a description."""
    sources = build(_described(description, 0, Format1Report))._plan.sources
    saved = list(zip(sources, dump.get("matched", dump).get("widths", ()), strict=False))
    label_width, score_width = (
        max((int(n) for source, n in saved if source.role == role), default=0)
        for role in ("y_true", "y_pred")
    )
    width = 0 if label_width else score_width  # beside a matrix of labels, the scores are not for classes
    old = build(_described(description, width, Format1Report))
    dump = upgraded_join(dump, old) if isinstance(old, LabelJoin) else upgraded_accumulator(dump, old._plan)
    return _described(description, width, Report), dump


def _described(node: Any, width: int, report: type) -> Any:
    """The JSON of classes and options, brought up to date, with this class for the reports."""
    match node:
        case {"$object": ["aggregators", str(name), dict(options)]}:
            options = upgraded_options(name, _described(options, width, report), width)
            return {"$object": ["aggregators", report.__name__ if name == "Report" else name, options]}
        case dict():
            return {key: _described(value, width, report) for key, value in node.items()}
        case list():
            return [_described(value, width, report) for value in node]
    return node

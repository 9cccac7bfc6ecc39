"""What a `diff` could not judge. `worse` is False there, which must not pass for good news."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

from aggregators.compose.diff.lines import Line
from aggregators.core.scalars import key_text
from aggregators.core.tables import Table
from aggregators.stats.estimates import Estimate

_MAX_LISTED = 5


def cautions(
    lines: list[Line], tested: Table, vanished: list[dict[str, Any]], level: float, named: bool
) -> Iterator[str]:
    """The text of each warning. `named` says whether the caller asked for these metrics by name."""
    compared = [
        line for line in lines if not math.isnan(line.before.value) and not math.isnan(line.after.value)
    ]
    if not compared:
        yield "no line could be compared, since none has a value on both sides"
        return
    if vanished:
        yield f"these groups of the baseline now have no rows: {_listed(map(_spelled, vanished))}"
    if lost := [line for line in lines if _chance_of_undefined(line) * len(lines) <= 1 - level]:
        names = (f"{line.name} ({_spelled(line.keys)})" if line.keys else line.name for line in lost)
        yield f"these values have become undefined, so they are not reported as worse: {_listed(names)}"
    directed = [line for line in compared if not math.isnan(line.best_value)]
    verdicts = zip(lines, tested["p_value"], tested["worse"], strict=True)
    judged = {line.name for line, p_value, worse in verdicts if worse or not math.isnan(p_value)}
    if untested := sorted({line.name for line in directed} - judged):
        yield (
            f"diff has no valid test of {', '.join(untested)}, so it is never reported as worse; "
            "a metric that has an interval under Bootstrap has a test if both sides are wrapped in it"
        )
    neutral = sorted({line.name for line in compared if math.isnan(line.best_value)})
    if neutral and (named or not directed):
        yield (
            f"neither direction of {', '.join(neutral)} is better, so it is never reported as worse; "
            "read its p_value, or set lower_is_better on your own metric"
        )


def _chance_of_undefined(line: Line) -> float:
    """If only the current value is NaN: the chance that all rows which define it fell to the baseline."""
    if math.isnan(line.before.value) or not math.isnan(line.after.value):
        return 1
    baseline_share = line.before.rows / max(line.before.rows + line.after.rows, 1)
    return float(baseline_share ** Estimate._make(line.before.estimate).draws)


def _spelled(keys: dict[str, Any]) -> str:
    return ", ".join(f"{name}={key_text(key)!r}" for name, key in keys.items())


def _listed(names: Iterator[str]) -> str:
    distinct = list(dict.fromkeys(names))
    more = len(distinct) - _MAX_LISTED
    return "; ".join(distinct[:_MAX_LISTED]) + (f"; and {more:,} more" if more > 0 else "")

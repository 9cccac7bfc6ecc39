"""What the adapters have in common."""

from collections.abc import Iterable
from typing import Any

from aggregators.core.aggregator import Aggregator


def template_of(agg: Aggregator) -> Aggregator:
    """An empty `agg` to send to workers. One that can't merge raises here, before a job starts."""
    if not isinstance(agg, Aggregator):
        raise TypeError(f"agg must be an aggregator, such as AUC(), not {agg!r:.60}")
    return agg.fresh().merge(agg.fresh())


def columns_read(template: Aggregator, available: Iterable[Any]) -> list[Any]:
    """The columns to fetch. A missing one raises here, where the message can list all that there are."""
    no_rows: dict[Any, list[Any]] = {name: [] for name in available}
    template.fresh().update(no_rows)
    return template.needed_columns(no_rows)


def merged(template: Aggregator, parts: Iterable[Aggregator]) -> Aggregator:
    """Merge into a new aggregator: an engine may cache `parts`, or use them again in a retry."""
    total = template.fresh()
    for part in parts:
        total.merge(part)
    return total

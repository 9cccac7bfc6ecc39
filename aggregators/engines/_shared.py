"""What the adapters have in common."""

from collections.abc import Iterable
from typing import Any

from aggregators._util.threads import single_threaded
from aggregators.compose.history import never_closing
from aggregators.core.aggregator import Aggregator


def require_mergeable(agg: Aggregator) -> None:
    """Raise now, and not after the job has run, for an aggregator whose parts can't be merged."""
    if not isinstance(agg, Aggregator):
        raise TypeError(f"agg must be an aggregator, such as AUC(), not {agg!r:.60}")
    agg.fresh().merge(agg.fresh())


def template_of(agg: Aggregator) -> Aggregator:
    """An empty `agg` to send to workers. Its windows never close, since rows come in no order of time."""
    require_mergeable(agg)
    return never_closing(agg)


def columns_read(template: Aggregator, available: Iterable[Any], keywords: Iterable[str] = ()) -> list[Any]:
    """The columns to fetch. A missing one raises here, where the message can list all that there are."""
    no_rows: dict[Any, list[Any]] = {name: [] for name in available}
    no_keyword_rows: dict[str, Any] = {name: [] for name in keywords}
    template.fresh().update(no_rows, **no_keyword_rows)
    return template.needed_columns(no_rows)


def merged(template: Aggregator, parts: Iterable[Aggregator]) -> Aggregator:
    """Merge into a new aggregator: an engine may cache `parts`, or use them again in a retry."""
    total = template.fresh()
    with single_threaded():
        for part in parts:
            total.merge(part)
    return total

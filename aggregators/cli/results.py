"""An aggregator's values, laid out for printing and for gates."""

from collections.abc import Sequence
from typing import Any

import aggregators as ag
from aggregators.cli import names
from aggregators.cli.errors import Problem, choices, reworded


class Results:
    """The tidy `table`. Its columns are the `keys`, then `rows`, then the values."""

    def __init__(self, agg: ag.Aggregator, level: float | None) -> None:
        self.agg, self.level = agg, level
        try:
            table = agg.table(level)
        except (TypeError, ValueError) as error:
            raise Problem(reworded(str(error))) from None
        self.keys = list(table)[: list(table).index("rows")]
        lines = list(zip(*(map(_sort_key, table[key]) for key in self.keys), strict=True))
        order = sorted(range(len(lines)), key=lines.__getitem__) if self.keys else [0]
        self.table: dict[str, list[Any]] = {
            name: [cells[at] for at in order] for name, cells in table.items()
        }
        self.values = list(table)[len(self.keys) + 1 :]

    def __len__(self) -> int:
        return len(self.table["rows"])

    def find(self, name: str, option: str) -> str:
        """The table's spelling of a value's name."""
        if found := names.find(name, ["rows", *self.values]):
            return found
        remedy = choices(name, self.values)
        if name.endswith(("_low", "_high")) and self.level is None:
            remedy = "add --interval 0.95"
        raise Problem(f"{option}: the report has no value {name!r}; {remedy}")

    def keep(self, metrics: Sequence[str]) -> None:
        """Show only these metrics, each with its interval and its classes."""
        kept = []
        for metric in metrics:
            wanted = names.fold(metric)
            found = [name for name in self.values if wanted in map(names.fold, (name, metric_of(name)))]
            kept += found or ([self.find(metric, "--metrics")] if self.agg.rows else [])
        self.values = [name for name in dict.fromkeys(kept) if name != "rows"]

    def describe(self, line: int) -> str:
        """Which group and window a line is."""
        return ", ".join(f"{key}={key_text(self.table[key][line], '(missing)')}" for key in self.keys)


def metric_of(name: str) -> str:
    """`auc` for `auc_low`, and `class_accuracy` for `class_accuracy[cat]`."""
    return name.removesuffix("_low").removesuffix("_high").partition("[")[0]


def key_text(key: Any, missing: str = "") -> str:
    if key is None:
        return missing
    return key.isoformat().replace("+00:00", "Z") if hasattr(key, "isoformat") else str(key)


def _sort_key(key: Any) -> tuple[int, Any]:
    return (2, 0) if key is None else (1, names.natural(key)) if isinstance(key, str) else (0, key)

"""Results as JSON or CSV."""

import csv
import json
import math
import re
from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any

from aggregators.cli.output.results import Cells, Lines, Path, key_text

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n")


def as_json(
    lines: Lines, left_out: Mapping[str, int], with_rows: bool = False, compares: bool = False
) -> str:
    """One line: an object keyed by metric, or a list of them with their keys and row counts."""
    columns: dict[Path, Cells] = {(name,): cells for name, cells in lines.keys.items()}
    if lines.keys or with_rows:
        columns["rows",] = lines.rows
    for value in lines.values:
        path = tuple(map(str, value.path)) or ("value",)
        columns[path] = value.cells
        # Which key gets the suffix: {"auc": {"a_low": ...}}, but {"class_accuracy_low": {"cat": ...}}.
        at = len(path) - 1 if compares else 0
        columns |= {(*path[:at], f"{path[at]}_{end}", *path[at + 1 :]): c for end, c in value.ends.items()}
    columns |= {(name,): cells for name, cells in _incomplete(lines, left_out).items()}
    records: list[dict[str, Any]] = [{} for _ in lines.rows]
    for (*branches, last), cells in columns.items():
        for record, cell in zip(records, cells, strict=True):
            for branch in branches:
                record = record.setdefault(branch, {})
            record[last] = _strict(cell)
    return json.dumps(records if lines.keys else records[0], allow_nan=False, default=key_text) + "\n"


def _incomplete(lines: Lines, left_out: Mapping[str, int]) -> dict[str, Cells]:
    """What each line lacks, and on every line the counts that belong to no group or window."""
    prefix = "total_" if lines.keys else ""
    totals = {prefix + name: count for name, count in left_out.items() if name not in lines.status}
    return lines.status | {name: [count] * len(lines) for name, count in totals.items()}


def _strict(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_strict, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value


def as_csv(lines: Lines, left_out: Mapping[str, int]) -> str:
    """A header, and a line for each group and window. An undefined value is an empty cell."""
    columns = [*lines.keys.items(), ("rows", lines.rows)]
    columns += [column for value in lines.values for column in value.columns().items()]
    columns += _incomplete(lines, left_out).items()
    texts: list[str] = []
    writer = csv.writer(SimpleNamespace(write=texts.append))  # it quotes CR and LF only if they end its lines
    writer.writerows(zip(*(map(_cell, [name, *cells]) for name, cells in columns), strict=True))
    return "".join(text.removesuffix("\r\n") + "\n" for text in texts)


def _cell(value: Any) -> Any:
    if isinstance(value, float | int):
        return value if value == value else ""
    if isinstance(value, list):
        return json.dumps(_strict(value), default=key_text)
    text = key_text(value)
    # A spreadsheet would run =1+1 as a formula; after an apostrophe it stays text. A plain -5 is harmless.
    runs = text.lstrip(" ").startswith(FORMULA_STARTS) and not re.fullmatch(r"-\d+(\.\d+)?", text)
    return "'" + text if runs else text

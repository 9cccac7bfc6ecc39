"""What to tell the user about a column that is not there, or that holds something else."""

import re
from collections.abc import Sequence

from aggregators.cli.errors import choices, flag, quoted

NO_HEADER = "the file seems to have no header; pass --no-header and the columns' numbers, or add a header"


def no_column(name: str, role: str, header: Sequence[str]) -> str:
    return f"no column {name!r} for {flag(role)}; {_why_absent(name, role, header)}"


def _why_absent(name: str, role: str, header: Sequence[str]) -> str:
    if any("\0" in cell for cell in header):
        return "this is not CSV, JSON or Parquet, unless it needs --encoding utf-16-le"
    if len(header) == 1 and len(header[0].split()) > 1:
        return f"separate the columns of {quoted(header[0])} with commas, tabs or semicolons"
    if any(re.fullmatch(r"\s*-?\d+[.,]\d+\s*", cell) for cell in header):
        return NO_HEADER
    if not any(header):
        return f"give its number, from 1 to {len(header)}"
    if name in map(str, range(1, len(header) + 1)):
        return (
            f"write '#{name}' for the column at that place, and pass --no-header if the first line is a row"
        )
    if fields := [cell for cell in header if cell.startswith(f"{name}.")]:
        return f"name one of its fields, such as {quoted(fields[0])}"
    unnamed = [f"#{number}" for number, cell in enumerate(header, 1) if not cell.strip() and number > 1]
    advice = choices(name, [*header, *unnamed])
    if role == "y_true" and not advice.endswith("?"):
        return f"{advice}; for labels in another file, pass --labels FILE --on ID"
    return advice


def not_numbers(content: str, role: str, task: str) -> str:
    """`content` is what the whole column holds instead."""
    other = f"name another column with {flag(role)}"
    if content.startswith("dates"):
        remedy = f"only --time reads those, so {other}"
    elif content.startswith("amounts"):
        remedy = "remove the currency signs"
    elif role == "y_true" and task in ("binary", "anomaly"):
        remedy = "pass --pos-label to say which is positive"
    elif role == "y_true" and task == "multiclass":
        remedy = "pass --classes to list them, in the scores' order"
    elif role in ("y_pred", "compare") and task in ("binary", "multiclass", "cluster"):
        remedy = "name only the classes' scores, or this column alone if it is spelled as the labels are"
    elif role in ("y_true", "y_pred", "compare"):
        remedy = f"use the binary or multiclass task for labels, or {other}"
    else:
        remedy = other
    return f"the column holds {content}, not numbers; {remedy}"

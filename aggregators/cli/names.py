"""Match the column names that the user typed to those in a file's header."""

import re
import unicodedata
from collections.abc import Sequence

from aggregators.cli.errors import Problem


def fold(name: str) -> str:
    """A name without its letter case, stray spaces, or the `#` that may start a header."""
    return " ".join(unicodedata.normalize("NFKC", name).strip().lstrip("#").casefold().split())


def find(name: str, header: Sequence[str]) -> str | None:
    """The header's spelling of a name."""
    found = [cell for cell in header if cell == name] or [cell for cell in header if fold(cell) == fold(name)]
    if len(found) > 1:
        raise Problem(f"{len(found)} columns are named {name!r}; rename all but one")
    return found[0] if found else None


def split_item(name: str, header: Sequence[str]) -> tuple[str, int | None]:
    """The list column and the position that `probability[1]` stands for, unless a column is called that."""
    match = re.fullmatch(r"(.+)\[(\d{1,9})\]", name)
    return (match[1], int(match[2])) if match and fold(name) not in map(fold, header) else (name, None)


def expand(typed: str, header: Sequence[str]) -> list[str]:
    """The columns that an argument stands for: a name, `a,b,c`, `p_*`, or `Score` for `Score.0`, `Score.1`...

    Names that match nothing are returned as typed, for the caller to report.
    """
    folded = [fold(cell) for cell in header]
    if fold(typed) in folded:
        return [typed]
    if "," in typed:
        return [name for part in typed.split(",") for name in expand(part.strip(), header)]
    wildcard = fold(typed) if "*" in typed else f"{fold(typed)}.*"
    pattern = ".*".join(map(re.escape, wildcard.split("*")))
    found = [cell for cell, plain in zip(header, folded, strict=True) if re.fullmatch(pattern, plain)]
    if "*" not in typed and len(found) < 2:
        return [typed]
    if all(re.search(r"\d\s*$", cell) for cell in found):
        found.sort(key=natural)  # p_10 is class 10 even where the file has it before p_2
    return found or [typed]


def natural(text: str) -> list[tuple[int, str]]:
    """A sort key that puts `2` before `10`."""
    parts = re.split(r"([0-9]+)", text)
    return [(len(part.lstrip("0")), part.lstrip("0")) if i % 2 else (0, part) for i, part in enumerate(parts)]


def composed(text: str) -> str:
    """A key or label without spaces around it, and with its accents stored in one way."""
    return unicodedata.normalize("NFC", text.strip())


def stems(columns: Sequence[str]) -> list[str]:
    """`cat` and `cow` for `is_cat` and `is_cow`."""
    prefixes = [columns[0][: mark.end()] for mark in re.finditer(r"[\W_]", columns[0])] if columns else []
    shared = [prefix for prefix in prefixes if all(column.startswith(prefix) for column in columns)]
    return [column.removeprefix(max(shared, default="")) for column in columns]


def in_class_order(columns: list[str], classes: Sequence[object]) -> list[str]:
    """Columns such as `p_dog` and `p_cat` in the order of their classes, if each is named after one."""
    if len(classes) != len(columns):
        return columns
    by_ending: dict[str, list[str]] = {}
    for column in columns:
        name = fold(column)
        for start in re.finditer(r"^|(?<=[\W_])", name):
            by_ending.setdefault(name[start.end() :], []).append(column)
    named = [by_ending.get(fold(str(label)), []) for label in classes]
    ordered = [found[0] for found in named if len(found) == 1]
    return ordered if sorted(ordered) == sorted(columns) else columns

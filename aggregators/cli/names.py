"""Match the column names that the user typed to those in a file's header."""

import re
import unicodedata
from collections.abc import Collection, Sequence
from itertools import product, takewhile

from aggregators.cli.errors import Problem

BY_NUMBER = re.compile(r"#?([1-9]\d{0,5})(?:-#?([1-9]\d{0,5}))?")
# What tools call the column of predicted labels, as in `.pred_class` beside `.pred_cat` and `.pred_dog`.
PREDICTED_LABEL = re.compile(r"[\W_]*(pred(ict(ed|ion)?)?)?[\W_]*((class|label)([\W_]*(id|name))?)?")


def fold(name: str) -> str:
    """A name without its letter case, stray spaces, or the `#` that may start a header."""
    return " ".join(unicodedata.normalize("NFKC", name).strip().lstrip("#").casefold().split())


def loosely(text: str) -> str:
    """What two keys or labels share if they are probably meant to be one."""
    return fold(text).removesuffix(".0").rstrip(".")


def find(name: str, header: Sequence[str]) -> str | None:
    """The header's spelling of a name. `#3` is the third column, for one that has no name of its own."""
    if re.fullmatch(r"#[1-9]\d{0,5}", name) and name not in header:
        return name if int(name[1:]) <= len(header) else None
    found = [cell for cell in header if cell == name] or [cell for cell in header if fold(cell) == fold(name)]
    if len(found) > 1:
        raise Problem(f"{len(found)} columns are named {name!r}; rename all but one")
    return found[0] if found else None


def position(column: str, header: Sequence[str]) -> int:
    """Where a column that `find` gave is."""
    return header.index(column) if column in header else int(column[1:]) - 1


def split_item(name: str, header: Sequence[str]) -> tuple[str, int | None]:
    """The list column and the position that `probability[1]` stands for, unless a column is called that."""
    match = re.fullmatch(r"(.+)\[(\d{1,9})\]", name)
    return (match[1], int(match[2])) if match and fold(name) not in map(fold, header) else (name, None)


def by_number(typed: str, header: Sequence[str]) -> list[str]:
    """The columns that `2` or `3-5` stand for. Where columns have numbers for names, it must be `#2`."""
    match = BY_NUMBER.fullmatch(typed)
    if not match or typed in header or (typed[0] != "#" and any(fold(cell).isdigit() for cell in header)):
        return []
    first, last = int(match[1]), int(match[2] or match[1])
    cells = enumerate(header[first - 1 : last] if last <= len(header) else (), first)
    return [cell if cell.strip() and header.count(cell) == 1 else f"#{number}" for number, cell in cells]


def expand(typed: str, header: Sequence[str], others: Sequence[str] = ()) -> list[str]:
    """The columns that an argument stands for: a name, a number, `a,b,c`, `p_*`, or `Score` for `Score.0`...

    A wildcard passes over `others`, and a column of predicted labels. Names that match nothing are returned
    as typed, for the caller to report.
    """
    if numbered := by_number(typed, header):
        return numbered
    if fold(typed) in map(fold, header):
        return [typed]
    if "," in typed:
        return [name for part in typed.split(",") for name in expand(part.strip(), header, others)]
    wildcard = fold(typed) if "*" in typed else f"{fold(typed)}.*"
    pattern = re.compile("(.*)".join(map(re.escape, wildcard.split("*"))))
    taken = set(map(fold, others))
    matches = [(cell, pattern.fullmatch(fold(cell))) for cell in header if fold(cell) not in taken]
    found = [cell for cell, match in matches if match]
    if "*" not in typed and len(found) < 2:
        return [typed]
    # One score beside a label may be the confidence in that label, so then nothing is left out.
    for cell, match in matches:
        if match and len(found) > 2 and any(map(PREDICTED_LABEL.fullmatch, (match[0], match[1]))):
            found.remove(cell)
    if all(re.search(r"\d\s*$", cell) for cell in found):
        found.sort(key=natural)  # p_10 is class 10 even where the file has it before p_2
    return found or [typed]


def classes_named_in(columns: Sequence[str], labels: Collection[str]) -> list[str] | None:
    """`cat` and `cow` for `p_cat` and `p_cow`, if each of the labels is among the classes that this gives."""
    before, after = _shared_start(columns), _shared_start([column[::-1] for column in columns])
    for start, end in product(range(before + 1), range(after + 1)):
        classes = [column[start : len(column) - end] for column in columns]
        if all(classes) and set(map(fold, labels)) <= set(map(fold, classes)):
            return sorted(map(composed, classes), key=natural)
    return None


def _shared_start(texts: Sequence[str]) -> int:
    return len(list(takewhile(lambda letters: len(set(letters)) == 1, zip(*texts, strict=False))))


def natural(text: str) -> list[tuple[int, str]]:
    """A sort key that puts `2` before `10`."""
    parts = re.split(r"([0-9]+)", text)
    return [(len(part.lstrip("0")), part.lstrip("0")) if i % 2 else (0, part) for i, part in enumerate(parts)]


def composed(text: str) -> str:
    """A key or label without spaces around it, and with its accents stored in one way."""
    return unicodedata.normalize("NFC", text.strip())

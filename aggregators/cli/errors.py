"""What the command says when it cannot go on."""

import difflib
import re
import sys
from collections.abc import Iterable

KEYWORDS = "threshold|pos_label|logits|classes|top_k|nan_policy|gains|ties|empty|base|step|loss|k|p"
FLAGS = {"calibrated": "--uncalibrated", "use_raw_score": "--threshold-probability"}
SPELLINGS = {
    "calibrated=False": "--uncalibrated",
    "raise max_groups": "raise --max-groups",
    "size=": "--window ",
    "size must": "--window must",
    "is needed; add it to the table, or pass it as a keyword": "is needed; name it with --query",
    " (NaN, None or null)": "",
    ", such as y_pred[:, 1]": "",
    ", if not a function,": "",
    "pass a matrix with": "name several columns, or a list column, with",
    "a multiclass metric or average=": "the multiclass task",
    "; if these are scores, pass threshold=": "; correct it",
    "; for scores pass threshold=": "",
    "for log-odds pass logits=True": "pass --logits for log-odds, or --uncalibrated for other scores",
}


class Problem(Exception):
    """A fault in the arguments or the input, worded as one line for the user."""

    def __init__(self, text: str, *, file: str = "", place: str = "", column: str | None = None) -> None:
        where = ", ".join(filter(None, [file, place, column and f"column {column!r}"]))
        super().__init__(f"{where}: {text}" if where else text)


class BadValue(Exception):
    """A fault at one row of a batch, raised by code that does not know the file or the line."""

    def __init__(self, row: int, problem: str, column: str | None = None) -> None:
        self.row, self.problem, self.column = row, problem, column


def quoted(value: object, width: int = 40) -> str:
    """A value of the user's, short enough for a message."""
    text = str(value)
    return repr(text if len(text) <= width else text[:width] + "...")


def choices(wrong: str, names: Iterable[str], most: int = 20) -> str:
    """The nearest name to a wrong one, or else a list of the right ones."""
    names = [name for name in names if name]
    if close := difflib.get_close_matches(wrong, names, n=1, cutoff=0.75):
        return f"did you mean {quoted(close[0])}?"
    return "there are " + ", ".join(map(quoted, names[:most])) + (", ..." if len(names) > most else "")


def reworded(message: str) -> str:
    """A message of the library's, with its Python keywords spelled as options."""
    for python, shell in SPELLINGS.items():
        message = message.replace(python, shell)
    message = re.sub(rf"^({KEYWORDS})\b(?=,? )", lambda match: flag(match[1]), message)
    return re.sub(
        rf"""\b({KEYWORDS})=(?:True|"(\w+)"|([\w'.-]+))?""",
        lambda match: f"{flag(match[1])} {match[2] or match[3] or ''}".rstrip(),
        message,
    )


def flag(keyword: str) -> str:
    """The option that stands for one of the library's keywords."""
    return FLAGS.get(keyword, "--" + keyword.replace("_", "-"))


def printable(text: str) -> str:
    """Text with line breaks, colour codes and the like spelled out, so that a terminal only shows it."""
    return re.sub("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]", lambda match: ascii(match[0])[1:-1], text)


def say(message: str) -> None:
    """Write one line to standard error."""
    print(f"aggregators: {printable(message)}", file=sys.stderr)

"""What the command says when it cannot go on."""

import difflib
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager

# The library's remedies speak of Python. These are the ones that the command can meet, as it words them.
PHRASES = {
    "calibrated=False": "--uncalibrated",
    "merge this into a GroupBy with a higher max_groups": "raise --max-groups",
    "each of gains": "each of --gains",
    "times step; choose a longer step": "times --step; choose a longer one",
    "by names a column twice": "--by names a column twice",
    "the convention of a multilabel report": "--convention, for the multilabel task,",
    " (NaN, None or null)": "",
    ", such as y_pred[:, 1]": ", as in 'probability[1]' for a list column",
    "pass a matrix with": "name several columns, or a list column, with",
    "use a multiclass metric or average=": "use the multiclass task",
    "use a multilabel metric": "use the multilabel task",
    "the true labels come first, and the predictions second": "check that --y-true names the labels",
    "predicted_labels=True says there are none": "--y-pred holds labels",
}
KEYWORDS = (
    "base|classes|gains|k|lateness|logits|max_groups|max_jump|metric|nan_policy|normalization|p|pos_label|"
    "predicted_labels|size|step|threshold|top_k|tz"
)
FLAGS = {
    "metric": "--metrics",
    "calibrated": "--uncalibrated",
    "use_raw_score": "--threshold-probability",
    "size": "--window",
}
QUOTED = r"""(?<!\w)(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")"""


class Problem(Exception):
    """A fault in the arguments or the input, worded as one line for the user."""

    def __init__(self, text: str, *, file: str = "", place: str = "", column: str | None = None) -> None:
        where = ", ".join(filter(None, [file, place, column and f"column {column!r}"]))
        super().__init__(f"{where}: {text}" if where else text)
        self.place = place


class EmptyFile(Problem):
    """A file without even a header."""


class LateWeights(Problem):
    """The usual column of weights has turned up after rows were counted without it."""


class BadValue(Exception):
    """A fault at one row of a batch, raised by code that does not know the file or the line."""

    def __init__(self, row: int, problem: str, column: str | None = None) -> None:
        self.row, self.problem, self.column = row, problem, column


def quoted(value: object, width: int = 40) -> str:
    """A value of the user's, short enough for a message."""
    text = str(value).removesuffix(".0") if isinstance(value, float) else str(value)
    return repr(text if len(text) <= width else text[:width] + "...")


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def suggestion(wrong: str, names: Iterable[str]) -> str:
    """A question that offers the nearest name to a wrong one, if any is near."""
    close = difflib.get_close_matches(wrong, names, n=1, cutoff=0.75)
    return f"did you mean {quoted(close[0])}?" if close else ""


def choices(wrong: str, names: Iterable[str], most: int = 20) -> str:
    """The nearest name to a wrong one, or else a list of the right ones."""
    names = [name for name in names if name]
    listed = ", ".join(map(quoted, names[:most])) + (", ..." if len(names) > most else "")
    return suggestion(wrong, names) or f"there are {listed}"


def reworded(message: str, particular: Mapping[str, str] | None = None) -> str:
    """A message of the library's, with options for its Python keywords. Values in quotes stay as they are."""
    phrases = {**(particular or {}), **PHRASES}
    subject = rf"^(?P<subject>{KEYWORDS})(?=,? )"
    argument = (
        rf"""\b(?P<keyword>{KEYWORDS})=(?:True|(?P<no>False)|"(?P<word>\w+)"|(?P<value>{QUOTED}|[\w.-]+))?"""
    )

    def spell(match: re.Match[str]) -> str:
        if match["no"]:
            return flag(f"no_{match['keyword']}")
        if keyword := match["subject"] or match["keyword"]:
            return f"{flag(keyword)} {match['word'] or match['value'] or ''}".rstrip()
        return phrases.get(match[0], match[0])

    return re.sub("|".join([*map(re.escape, phrases), subject, argument, QUOTED]), spell, message)


@contextmanager
def library_refusals(file: str = "") -> Iterator[None]:
    """Turn the library's refusal of an option into a `Problem`."""
    try:
        yield
    except (TypeError, ValueError) as error:
        raise Problem(reworded(str(error)), file=file) from None


def flag(keyword: str) -> str:
    """The option that stands for one of the library's keywords."""
    return FLAGS.get(keyword, "--" + keyword.replace("_", "-"))


def printable(text: str) -> str:
    """Text with line breaks, colour codes and the like spelled out, so that a terminal only shows it."""
    return re.sub("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]", lambda match: ascii(match[0])[1:-1], text)


def say(message: str) -> None:
    """Write one line to standard error."""
    print(f"aggregators: {printable(message)}", file=sys.stderr)

"""The one rule that matches named columns to classes or outputs.

Names that point to an order are followed, or refused if they could mean two things. Names that say
nothing leave the columns in the order given.
"""

from __future__ import annotations

import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Sequence
from functools import lru_cache
from typing import Any

from aggregators._util.errors import InputError

Names = tuple[str, ...]
Words = tuple[str, ...]
Order = list[int]  # for each class or output, the position of its column

_NUMBER = re.compile(r"-?[0-9]{1,18}(\.[0-9]+)?")
_WORD = re.compile(r"(?<![^\W_])-[0-9]+|[0-9]+|[^\W\d_]+")
_CAMEL_CASE = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])")
_OPPOSITES = ("false", "true"), ("no", "yes"), ("negative", "positive"), ("neg", "pos")
_PROBABILITY_WORDS = {"p", "pr", "prob", "proba", "probs", "probability", "probabilities", "class"}
_SCORE_WORDS = _PROBABILITY_WORDS | {"pred", "predicted", "prediction", "score", "logit", "confidence"}
_MAX_ABBREVIATED = 100  # columns, since every name is compared with every target
_BY_POSITION = "or pass a plain array, which is read by position"


def unnamed(width: int) -> Names:
    """The names of columns that were given none."""
    return tuple(f"column_{position}" for position in range(width))


@lru_cache(64)
def class_order(names: Names, classes: tuple[Any, ...] | None) -> Order | None:
    """The column of each class (by default 0, 1, ...), or None if the names do not say."""
    listed = classes or tuple(range(len(names)))
    if len(listed) != len(names) or names == unnamed(len(names)):
        return None
    texts = tuple(str(label if isinstance(label, str) else int(label)) for label in listed)
    are_numbers = all(map(_NUMBER.fullmatch, texts))
    is_spelled_out = not are_numbers and all(any(text in name for name in names) for text in texts[:100])
    if not is_spelled_out and (numbers := _numbers(names)):
        wanted = list(map(float, texts)) if are_numbers else _numbers(texts) or []
        return _numbered_order(names, numbers, wanted, classes)
    if sorted(texts) in (["0", "1"], ["-1", "1"]):
        for negative, positive in _OPPOSITES:
            if order := _word_order(names, tuple(positive if text == "1" else negative for text in texts)):
                return order
    return _named_order(names, texts)


@lru_cache(64)
def order_like(names: Names, others: Names) -> Order | None:
    """The column that goes with each of the `others`, or None if the names do not say."""
    if len(names) != len(others):
        return None
    if names == others:
        return list(range(len(names)))
    numbers, wanted = _numbers(names), _numbers(others)
    if not (numbers and wanted):
        return _named_order(names, others)
    if unnamed(len(names)) in (names, others):
        # Such a frame may be the other one before it was reordered, but is more often a model's bare output.
        if set(numbers) != set(wanted) or numbers == wanted:
            return None
        if not all(name.removeprefix("column_").isdigit() for name in names + others):
            raise _only_in_part(names, others)
    if set(numbers) == set(wanted):
        return _positions(wanted, numbers)
    are_related = set(numbers) & set(wanted)  # as in y1, y2 beside pred_0, pred_1; not in pm25, pm10
    if are_related and _positions(sorted(numbers), numbers) != _positions(sorted(wanted), wanted):
        raise _only_in_part(names, others)
    return None


@lru_cache(64)
def require_positive(name: str, pos_label: Any, labels: Collection[Any]) -> None:
    """Refuse a lone column of scores that is named after the negative class, as `p_no` is."""
    positive = 1 if pos_label is None else pos_label
    text = positive if isinstance(positive, str) else str(int(positive))
    others = {str(label if isinstance(label, str) else int(label)) for label in labels if label != positive}
    if text in ("0", "1") and not others - {"0", "1", "-1"}:
        others |= {str(1 - int(text)), *(pair[1 - int(text)] for pair in _OPPOSITES[:3])}
    elif name.endswith("]"):  # `probability[1]` is a position in a list
        return
    others |= {pair[1 - pair.index(text.casefold())] for pair in _OPPOSITES if text.casefold() in pair}
    others |= {f"not {text}", f"non {text}"}
    for other in sorted(others):
        if _words(other) != _words(text) and _is_score_of(name, other) and not _is_score_of(name, text):
            raise InputError(
                f"is named as the score of {other!r}, but the positive class is {positive!r}; "
                "pass the positive class's column, change pos_label=, or rename the column",
                column=name,
            )


def _is_score_of(name: str, label: str) -> bool:
    """Whether a name is like `xgb_prob_cat` or `cat_score`. A number needs more: `score_0` may be a fold."""
    words, own = _words(name), _words(label)
    markers = _SCORE_WORDS
    if _NUMBER.fullmatch(label):
        markers = _PROBABILITY_WORDS | ({"pred"} if name.startswith(".pred_") else set())
    if words == own:
        return markers is _SCORE_WORDS
    if words[: len(own)] == own:
        return markers.issuperset(words[len(own) :])
    return words[-len(own) :] == own and words[-len(own) - 1] in markers


def _numbered_order(names: Names, numbers: list[float], wanted: list[float], classes: Any) -> Order | None:
    """For columns that differ only in a number, which may be their class or their position."""
    are_counted = sorted(numbers) in (list(range(len(names))), list(range(1, len(names) + 1)))
    are_positions = are_counted and numbers == sorted(numbers)
    if all(label < 0 for label in wanted) and all("-" in name for name in names):
        numbers, are_positions = [-abs(number) for number in numbers], False
    if classes is None and sorted(numbers) == [-1, 1]:
        wanted = [-1, 1]
    if set(numbers) == set(wanted):
        if are_positions and numbers != wanted:
            raise InputError(
                f"the numbers in {_shown(names)} could be positions, or the classes {_shown(classes)} in "
                "another order; if they are classes, list classes= in the same order, and if not, rename them"
            )
        return _positions(wanted, numbers)
    if classes is None:
        raise InputError(
            f"the columns {_shown(names)} are numbered otherwise than the default classes 0 to "
            f"{len(names) - 1}; say which class each holds with classes="
        )
    if not are_positions and (are_counted or set(numbers) & set(wanted)):
        raise _only_in_part(names, classes)
    return None


def _named_order(names: Names, targets: Names) -> Order | None:
    if len(set(names)) < len(names) or len(set(targets)) < len(targets):
        return None
    for fold in str, str.casefold:
        ours, theirs = (_middles([fold(_composed(each)) for each in side]) for side in (names, targets))
        if set(ours) == set(theirs) and len(set(ours)) == len(ours):
            return _positions(theirs, ours)
    return _word_order(names, targets)


def _word_order(names: Names, targets: Names) -> Order | None:
    """Match each column to the longest target among its words, so that `p_not_spam` is not `spam`."""
    wanted = {words: at for at, words in enumerate(_distinct_words(targets))}
    longest = max(map(len, wanted))
    exact: dict[int, list[int]] = defaultdict(list)  # for each target, the columns that are nothing but it
    loose: dict[int, list[int]] = defaultdict(list)  # and those that have other words too
    for position, words in enumerate(_distinct_words(names)):
        found = sorted(_phrases(words, longest) & wanted.keys(), key=len, reverse=True)
        if found and not (found[1:] and len(found[1]) == len(found[0])):
            (exact if found[0] == words else loose)[wanted[found[0]]].append(position)
    column_of = {target: columns[0] for target, columns in (loose | exact).items() if len(columns) == 1}
    if len(column_of) == len(names):
        return [column_of[target] for target in range(len(names))]
    if 2 * len(column_of) < len(names):  # then a number in a name, as in NO2, is there by chance
        column_of = {
            target: column
            for target, column in column_of.items()
            if target in exact
            or not targets[target].isdigit()
            or _is_score_of(names[column], targets[target])
        }
    if any(target != column for target, column in column_of.items()) or _are_abbreviated(names, targets):
        raise _only_in_part(names, targets)
    return None


def _are_abbreviated(names: Names, targets: Names) -> bool:
    """Whether the names are the targets in another order, cut short or run together with other words."""
    if len(names) > _MAX_ABBREVIATED:
        return False
    ours, theirs = (list(map("".join, _distinct_words(side))) for side in (names, targets))
    found = [[at for at, name in enumerate(ours) if _resemble(name, target)] for target in theirs]
    return all(found) and any(target not in columns for target, columns in enumerate(found))


def _resemble(first: str, second: str) -> bool:
    short, long = sorted((first, second), key=len)
    return short in long if len(short) > 2 else len(short) == 2 and long.startswith(short)


def _only_in_part(names: Names, targets: Sequence[Any]) -> InputError:
    return InputError(
        f"the names {_shown(names)} point to another order than {_shown(targets)}, but do not match them "
        f"one to one; name each column after its class or output, {_BY_POSITION}"
    )


def _positions(wanted: Sequence[Any], present: Sequence[Any]) -> Order:
    position_of = {each: position for position, each in enumerate(present)}
    return [position_of[each] for each in wanted]


def _middles(names: Sequence[str], keeping: str = "") -> list[str]:
    """What is left of each name without the start and end that all share, apart from letters in `keeping`."""
    start = len(_shared_start(names).rstrip(keeping))
    end = len(_shared_start([name[start:][::-1] for name in names]).rstrip(keeping))
    return [name[start : len(name) - end] for name in names]


def _shared_start(names: Sequence[str]) -> str:
    first, last = min(names), max(names)
    return first[: next((at for at, letter in enumerate(first) if letter != last[at]), len(first))]


def _numbers(names: Names) -> list[float] | None:
    """The number in each name, if they differ in nothing else."""
    middles = _middles([name.strip().casefold() for name in names], keeping="0123456789")
    numbers = [float(middle) for middle in middles if _NUMBER.fullmatch(middle)]
    return numbers if len(set(numbers)) == len(names) else None


def _composed(name: str) -> str:
    return unicodedata.normalize("NFKC", name.strip())


def _words(name: str) -> Words:
    return tuple(_WORD.findall(_CAMEL_CASE.sub(" ", _composed(name)).casefold())) or (name,)


def _distinct_words(names: Names) -> list[Words]:
    """Each name's words, without those that all start or end with."""
    rows = list(map(_words, names))
    for end, rest in (0, slice(1, None)), (-1, slice(-1)):
        while all(len(words) > 1 and words[end] == rows[0][end] for words in rows):
            rows = [words[rest] for words in rows]
    return rows


def _phrases(words: Words, longest: int) -> set[Words]:
    return {words[start : start + length] for length in range(1, longest + 1) for start in range(len(words))}


def _shown(names: Sequence[Any]) -> str:
    return "[" + ", ".join(map(repr, names[:8])) + ", ..." * (len(names) > 8) + "]"

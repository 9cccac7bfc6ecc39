"""Turn a column as stored into numbers, labels or keys."""

import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from aggregators.cli.errors import BadValue, quoted
from aggregators.cli.names import composed

MISSING_NAMES = ["", "?", "na", "n/a", "#n/a", "<na>", "nan", "null", "\\n"]
MISSING = [*MISSING_NAMES, "none", "nat"]  # None is a likely name for a class
BOOLEANS = {"false": "0", "true": "1"}
RESPELLINGS = {
    "^false$": "0",
    "^true$": "1",
    "^\u2212": "-",
    "\u221e$": "inf",
    r"[\s\x{a0}\x{202f}]*%$": "e-2",
}
ROUNDED_ID = "has lost digits, so different ids may have become one; write the column as integers or text"
SPARK_VECTOR = {"type", "size", "indices", "values"}
LIKE_A_NUMBER = r"(?i)^\s*(\[|(true|false)\s*$|[-+\x{2212}]?(inf|[\d.,'\s]*\d[.,]?(e[-+]?\d+)?[\s%]*$))"
CONTENTS = {
    "dates or times": r"\s*\d{1,4}([-/.]\d\d?[-/.]|:)\d",
    "amounts of money": r"\s*-?([$€£¥₹]\s*-?\d|[\d.,\s]+[$€£¥₹])",
}
NOT_IN_A_LIST = "is not a number; a list must have a number for each class or output, in one order"
WHOLE_NUMBER = re.compile(r"^(0|-?[1-9]\d*)(?:\.0+|,00?)$")  # as pandas writes ids that have gaps
SPACES = " '\u00a0\u202f\u2019"  # what sets thousands apart, besides the other mark


def is_text(values: pa.Array) -> bool:
    return bool(values.type == pa.string())


def is_spark_vector(stored: pa.DataType) -> bool:
    return bool(pa.types.is_struct(stored) and {field.name for field in stored} == SPARK_VECTOR)


def plain(column: pa.ChunkedArray) -> pa.Array:
    """One array, with Parquet's several ways of storing text made one."""
    values = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    if pa.types.is_dictionary(values.type):
        values = values.dictionary_decode()
    if is_spark_vector(values.type):
        if (row := first(pc.struct_field(values, "indices").is_valid())) is not None:
            raise BadValue(row, "this vector is sparse; convert the column with Spark's vector_to_array")
        return pc.struct_field(values, "values")
    if pa.types.is_map(values.type):
        raise BadValue(0, "a map cannot be read; store it as a struct, or as a column for each key")
    if values.type == pa.uuid():
        return pa.array([each and str(each) for each in values.to_pylist()], pa.string())
    if values.type in (pa.large_string(), pa.string_view(), pa.binary(), pa.large_binary(), pa.null()):
        return cast(values, pa.string(), lambda row: "these bytes are not text; store the column as strings")
    return values


def cast(values: pa.Array, to: pa.DataType, explain: Callable[[int], str]) -> pa.Array:
    """Cast, or raise for the first row that cannot be."""
    with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
        return values.cast(to)
    good, bad = 0, len(values)
    while bad - good > 1:
        middle = (good + bad) // 2
        try:
            values[good:middle].cast(to)
            good = middle
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
            bad = middle
    raise BadValue(good, explain(good))


def cast_if_clean(values: pa.Array, to: pa.DataType) -> pa.Array | None:
    """The quick way for a column with nothing to mend."""
    with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
        values[:16].cast(to)  # a cast goes on past its failures, and each is slow
        return values.cast(to)
    return None


def first(mask: pa.Array) -> int | None:
    """The first row that is true."""
    row: int = pc.index(mask, True).as_py()
    return None if row < 0 else row


def without(values: pa.Array, spellings: Iterable[str]) -> pa.Array:
    """Text with these spellings as null."""
    missing = pc.is_in(values, pa.array(spellings, pa.string()))
    return pc.if_else(missing, None, values) if missing.true_count else values


def number_or_name(text: str) -> float | str:
    """A rough reading of one value, enough to tell scores from labels."""
    with suppress(ValueError):
        return float(BOOLEANS.get(text.lower(), text))
    is_number = re.fullmatch(r"[-+\u2212]?[\d.,'\s]+%?", text)
    return 0.5 if is_number else text  # which fraction `0,7` or `70%` is does not matter here


def described(values: pa.Array) -> str | None:
    """What a column holds, as in "names, such as 'cat' and 'dog'", if it has no number at all."""
    if not is_text(values):
        return None
    text = pc.unique(values)
    text = text.filter(pc.invert(pc.is_in(pc.ascii_lower(pc.utf8_trim_whitespace(text)), pa.array(MISSING))))
    if not len(text := text.drop_null()) or pc.match_substring_regex(text, LIKE_A_NUMBER).true_count:
        return None
    examples = text[:2].to_pylist()
    content = next((name for name, form in CONTENTS.items() if re.match(form, examples[0])), "names")
    return f"{content}, such as {' and '.join(map(quoted, examples))}"


class Numbers:
    """Reads numbers as one file writes them. The decimal mark is given, or learnt from the values."""

    def __init__(self, mark: str | None, delimiter: str | None) -> None:
        self.mark = mark if delimiter else "."
        self._delimiter = delimiter

    def settle(self, columns: dict[str, pa.Array]) -> None:
        """Learn the decimal mark from these columns of numbers. `0,5` tells; `1,500` does not."""
        if self.mark:
            return
        doubt, likely = None, None
        for name, values in columns.items():
            for mark in ".," if is_text(values) else "":
                marked = pc.match_substring_regex(values, rf"^[^\[]*[{mark}]\d[^.,]*$")
                if not marked.true_count:
                    continue
                grouped = pc.match_substring_regex(values, rf"^\s*[-+]?[1-9]\d{{0,2}}([{mark}]\d{{3}})+\s*$")
                if pc.and_not(marked, grouped).true_count:
                    self.mark = mark
                    return
                if mark == "," or self._delimiter == ";":
                    row = first(marked) or 0
                    cause = f"the {mark!r} in {quoted(values[row])} may mark decimals or thousands"
                    doubt = BadValue(row, f"{cause}; pass --decimal . or --decimal ,", name)
                likely = mark
        if doubt:
            raise doubt
        self.mark = self.mark or likely  # once 1.500 has been read as a fraction, 0,5 must be refused

    def floats(self, values: pa.Array, remedy: str = "correct it, or delete the row") -> pa.Array:
        """Numbers, or a list of numbers in each row."""
        if not is_text(values):
            return values
        if self.mark != "," and (clean := cast_if_clean(values, pa.float64())) is not None:
            return clean
        text = without(pc.ascii_lower(pc.utf8_trim_whitespace(values)), MISSING)
        if pc.starts_with(text, "[").true_count:
            return _lists(text)
        if self.mark == "," and not pc.match_substring(text, ".").true_count:
            text = pc.replace_substring(text, ",", ".")
        elif self.mark == ",":
            text = self._ungrouped(text)
            if (row := first(pc.match_substring(text, "."))) is not None:
                cause = f"{quoted(values[row])} has a decimal point where other numbers have a comma"
                raise BadValue(row, f"{cause}; use one mark throughout")
            text = pc.replace_substring(text, ",", ".")
        if (clean := cast_if_clean(text, pa.float64())) is not None:
            return clean
        for pattern, digits in RESPELLINGS.items():
            text = pc.replace_substring_regex(text, pattern, digits)
        text = self._ungrouped(text, ".")
        return cast(text, pa.float64(), lambda row: f"{quoted(values[row])} is not a number; {remedy}")

    def _ungrouped(self, text: pa.Array, mark: str = ",") -> pa.Array:
        """Without thousands separators, where they are in the right places."""
        separator = f"[{SPACES}{'.' if mark == ',' else ','}]"
        grouped = pc.match_substring_regex(text, rf"^[-+]?[1-9]\d{{0,2}}({separator}\d{{3}})+([{mark}]\d*)?$")
        if not grouped.true_count:
            return text
        return pc.if_else(grouped, pc.replace_substring_regex(text, separator, ""), text)

    def labels(self, values: pa.Array, remedy: str) -> pa.Array:
        """Labels that are numbers: `1`, `1.0` and `TRUE` are all the integer 1."""
        if is_text(values):
            spellings = values.dictionary_encode()  # there are few, so each is read once
            try:
                numbers = self.floats(spellings.dictionary, remedy)
            except BadValue as error:
                raise BadValue(pc.index(spellings.indices, error.row).as_py(), error.problem) from None
            whole = cast_if_clean(spellings.dictionary, pa.int64())  # long ids must not pass through floats
            return (self.labels(numbers, remedy) if whole is None else whole).take(spellings.indices)
        whole = cast_if_clean(values, pa.int64())
        return values if whole is None else whole


def _lists(text: pa.Array) -> pa.Array:
    """Cells such as `[0.2, 0.8]` or `[0.2 0.8]`, as pandas writes lists and arrays."""
    spaced = pc.replace_substring(pc.utf8_trim(text, "[]"), ",", " ")
    lists = pc.utf8_split_whitespace(pc.utf8_trim_whitespace(spaced))
    items = without(pc.utf8_trim(lists.values, '"'), MISSING)
    for spelling, digit in BOOLEANS.items():
        items = pc.replace_substring_regex(items, f"^{spelling}$", digit)
    try:
        numbers = cast(items, pa.float64(), lambda item: f"{quoted(items[item])} {NOT_IN_A_LIST}")
    except BadValue as error:
        raise BadValue(int(np.searchsorted(lists.offsets, error.row, "right")) - 1, error.problem) from None
    return pa.ListArray.from_arrays(lists.offsets, numbers, mask=lists.is_null())


def item(lists: pa.Array, position: int) -> pa.Array:
    """One position of each row's list."""
    if not hasattr(lists, "value_lengths"):
        if lists.null_count == len(lists):
            return lists
        raise BadValue(first(lists.is_valid()) or 0, f"this is not a list; leave out [{position}]")
    if (row := first(pc.less_equal(lists.value_lengths(), position))) is not None:
        raise BadValue(row, f"the list has no item {position}; the first is [0]")
    return pc.list_element(lists, position)


def keys(values: pa.Array) -> pa.Array:
    """Text as written, but for spaces around it, the way its accents are stored, and `7.0` for `7`."""
    if pa.types.is_floating(values.type):  # as pandas stores a column of ids with gaps
        floats = np.asarray(values)
        if (row := first(pa.array(np.isfinite(floats) & (np.spacing(np.abs(floats)) > 1)))) is not None:
            raise BadValue(row, f"{quoted(values[row])} {ROUNDED_ID}")
        text = without(values.cast(pa.string()), ["nan"])
        return _respelled(text, lambda key: repr(float(key)).removesuffix(".0"))
    if not is_text(values):
        cause = f"values of type {values.type} cannot be keys or names; choose another column"
        values = cast(values, pa.string(), lambda row: cause)
    unpadded = pc.ascii_rtrim(values, "\0")  # fixed-width exports pad with NUL
    text = without(pc.utf8_trim_whitespace(unpadded), [""])
    if pc.match_substring_regex(text, r"[.,]0+$|[eE]\+").true_count:
        if (row := first(pc.match_substring_regex(text, r"^\d[.,]\d+E\+[1-9]\d$"))) is not None:
            raise BadValue(row, f"{quoted(text[row])} {ROUNDED_ID}")  # as a spreadsheet shows a long one
        text = pc.replace_substring_regex(text, WHOLE_NUMBER.pattern, r"\1")
        if (powers := pc.match_substring_regex(text, r"^-?\d(\.\d)?e\+(0[1-9]|1[0-4])$")).true_count:
            whole = pc.if_else(powers, text, None).cast(pa.float64()).cast(pa.int64())  # R's 1e+05
            text = pc.coalesce(whole.cast(pa.string()), text)
    return text if pc.all(pc.string_is_ascii(text), min_count=0).as_py() else _respelled(text, composed)


def key_spellings(texts: Sequence[str]) -> list[str]:
    """The key that each of these texts would be in a file."""
    with suppress(BadValue):
        return list(keys(pa.array(texts, pa.string())).fill_null("").to_pylist())
    return list(texts)


def label_names(values: pa.Array, listed: Sequence[str]) -> pa.Array:
    """Labels as text. `Spam` is the listed `spam`, and `1.0` is `1`."""
    exact = set(listed)
    by_case = {name: name for name in BOOLEANS}  # JSON's true may stand beside the text True
    by_case |= {WHOLE_NUMBER.sub(r"\1", name).casefold(): name for name in listed}

    def spell(name: str) -> str | None:
        if name in exact:
            return name
        if name.lower() in MISSING_NAMES:
            return None
        return by_case.get(name.casefold(), name)

    if not is_text(values):
        return _respelled(keys(values), spell)
    distinct = values.dictionary_encode()  # there are few, so each is read once
    return _respelled(keys(distinct.dictionary), spell).take(distinct.indices)


def refuse_other_labels(labels: pa.Array, known: Sequence[float | str], column: str) -> None:
    for label in [] if pa.types.is_nested(labels.type) else labels.unique().drop_null().to_pylist():
        if label not in known:
            cause = f"{quoted(label)} is neither {' nor '.join(map(quoted, known))}"
            raise BadValue(pc.index(labels, label).as_py(), f"{cause}; correct it, or delete the row", column)


def _respelled(values: pa.Array, spell: Callable[[str], str | None]) -> pa.Array:
    """Spell each distinct value once."""
    distinct = values.dictionary_encode()
    return pa.array(list(map(spell, distinct.dictionary.to_pylist())), pa.string()).take(distinct.indices)

"""Where CSV's quoted fields end, whether a quote inside them is doubled or, as Spark writes it, `\\"`."""

import re

import pyarrow as pa
import pyarrow.compute as pc


class Quotes:
    """One file's quoting. It is the standard one until some text shows that it cannot be."""

    def __init__(self, delimiter: str) -> None:
        sep = f"\\x{ord(delimiter):02x}"
        self.backslashes = False
        whole = rf'"(?:[^"\n]|"")*"(?:[^"{sep}\n][^{sep}\n]*)?|[^"{sep}\n][^{sep}\n]*|'
        self._line_left_open = rf'(?m)^(?:(?:{whole}){sep})*"(?:[^"\n]|"")*$'
        # A quote opens a field only at its start. One that spans lines must also close at the field's end,
        # or two stray quotes would silently swallow the rows between them.
        # Repeated groups are atomic, since `(?:...)*+` keeps half of a failed match before Python 3.11.5.
        doubled = rf'"[^"\n]*+(?>""[^"\n]*+)*+"|"[^"]*+(?>""[^"]*+)*+"(?= *[{sep}\n])'
        escaped = rf'"(?>[^"\\]++|\\(?s:.))*+"(?=[{sep}\n])'
        self._all_closed = {
            backslashes: re.compile(rf'(?>[^"]*+(?:(?<=[^{sep}\n])"|{field}))*+[^"]*+')
            for backslashes, field in ((False, doubled), (True, escaped))
        }
        self._escaped_field = re.compile(rf"(?<![^{sep}\n]){escaped}")
        standard = rf'(?:"[^"]*+(?>""[^"]*+)*+" *|[^"{sep}\n][^{sep}\n]*+|)[{sep}\n]'
        self._standard_fields = re.compile(f"(?>{standard})*+")

    def leaves_a_line_open(self, text: str) -> bool:
        # Arrow's regex engine is several times faster than Python's.
        return (
            '"' in text and pc.match_substring_regex(pa.scalar(text.encode()), self._line_left_open).as_py()
        )

    def end_of_rows(self, text: str) -> int:
        """Where the last line end outside quotes is."""
        end = self.end_of_lines(text)
        if self.backslashes or self.leaves_a_line_open(text[:end]):
            while (match := self._all_closed[self.backslashes].match(text, 0, end)) and match.end() < end:
                end = text.rfind("\n", 0, match.end()) + 1
        return end

    def end_of_lines(self, text: str) -> int:
        """Where the last line end is. This is also where backslashes are noticed."""
        end = text.rfind("\n") + 1
        if not self.backslashes and "\\" in text and '\\"' in text:
            # The first field that is not standard must be a whole one in Spark's form.
            standard = self._standard_fields.match(text, 0, end)
            field = standard and self._escaped_field.match(text, standard.end(), end)
            self.backslashes = bool(field and '\\"' in field[0])
        return end

    def standard(self, text: str) -> str:
        """Whole rows with their quotes doubled. Arrow's `escape_char` would also act outside quotes."""
        if not self.backslashes:
            return text
        return self._escaped_field.sub(_doubled, text) if "\\\\" in text else text.replace('\\"', '""')


def _doubled(field: re.Match[str]) -> str:
    parts = field[0][1:-1].split("\\\\")
    return '"' + "\\".join(part.replace('\\"', '""') for part in parts) + '"'

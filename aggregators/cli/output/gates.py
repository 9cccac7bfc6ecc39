"""Conditions such as `auc>=0.8`, which set the exit status."""

import operator
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from aggregators.cli.errors import Problem, counted, say
from aggregators.cli.output.results import Results, key_text

COMPARISONS = {">=": operator.ge, "<=": operator.le, "==": operator.eq, ">": operator.gt, "<": operator.lt}
CONDITION = re.compile(r"\s*(.*?[^<>=\s])\s*([<>=]=|[<>])\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)\s*")
MOST_FAILURES = 20  # shown for each gate


@dataclass(frozen=True)
class Gate:
    name: str
    comparison: str
    limit: float

    @classmethod
    def parse(cls, text: str) -> "Gate":
        if not (match := CONDITION.fullmatch(text)):
            raise Problem(f'--require {text!r} is not a condition; write it like "auc>=0.8", in quotes')
        return cls(match[1], match[2], float(match[3]))

    def check(self, results: Results) -> None:
        """Refuse a name that these results have no number for."""
        if results.agg.rows and any(isinstance(value, list) for value in results.column(self.name)):
            raise Problem(f"--require takes a single number, which {self.name!r} is not")

    def failures(self, results: Results, lines: Sequence[int]) -> Iterator[str]:
        """A message for each of these lines that misses the limit. An undefined value misses it."""
        values = results.column(self.name) if lines else []
        for line in lines:
            defined = values[line] is not None and values[line] == values[line]
            if not (defined and COMPARISONS[self.comparison](values[line], self.limit)):
                keys = results.lines.keys.items()
                group = ", ".join(f"{name}={key_text(cells[line], '(missing)')}" for name, cells in keys)
                found = repr(values[line]) if defined else "undefined"
                yield f"{self}: {self.name} is {found}" + (f" for {group}" if group else "")

    def __str__(self) -> str:
        return f"{self.name}{self.comparison}{self.limit:.12g}"


class Gates:
    """The conditions of a run, which may meet its windows a few at a time, as they close."""

    def __init__(self, conditions: Sequence[str], min_rows: int) -> None:
        self.conditions, self.min_rows = list(map(Gate.parse, conditions)), min_rows
        self._has_failed = self._has_tested = False

    def test(self, results: Results) -> None:
        """Say which lines fail."""
        fewest = max(self.min_rows, 1)
        lines = [line for line, rows in enumerate(results.lines.rows) if rows >= fewest]
        self._has_tested |= bool(lines)
        if self.conditions and results.agg.rows and (small := len(results.lines) - len(lines)):
            say(f"the gates pass over {counted(small, 'line')} with fewer than {counted(fewest, 'row')}")
        for gate in self.conditions:
            gate.check(results)
            failures = gate.failures(results, lines)
            for failure in islice(failures, MOST_FAILURES):
                say(f"failed {failure}")
                self._has_failed = True
            if more := sum(1 for _ in failures):
                say(f"and {more:,} more")

    def verdict(self) -> bool:
        """Whether all passed. A gate that had nothing to test has not."""
        if self._has_tested:
            return not self._has_failed
        cause = f"no line has {self.min_rows:,} rows" if self.min_rows else "there are no rows"
        for gate in self.conditions:
            say(f"failed {gate}: {cause}")
        return not self.conditions

"""Conditions such as `auc>=0.8`, which set the exit status."""

import operator
import re
from collections.abc import Iterator
from dataclasses import dataclass

from aggregators.cli.errors import Problem
from aggregators.cli.results import Results

COMPARISONS = {">=": operator.ge, "<=": operator.le, "==": operator.eq, ">": operator.gt, "<": operator.lt}
CONDITION = re.compile(r"\s*([^<>=]+?)\s*([<>=]=|[<>])\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)\s*")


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

    def failures(self, results: Results) -> Iterator[str]:
        """A line for each group or window that misses the limit. An undefined value misses it."""
        condition = f"{self.name}{self.comparison}{self.limit:.12g}"
        if not results.agg.rows:
            yield f"{condition}: there are no rows"
            return
        for row, value in enumerate(results.table[results.find(self.name, "--require")]):
            defined = value is not None and value == value
            if not (defined and COMPARISONS[self.comparison](value, self.limit)):
                where = f" for {results.describe(row)}" if results.keys else ""
                yield f"{condition}: {self.name} is {f'{value:.12g}' if defined else 'undefined'}{where}"

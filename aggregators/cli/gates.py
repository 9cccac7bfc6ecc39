"""Conditions such as `auc>=0.8`, which set the exit status."""

import operator
import re
from collections.abc import Iterator
from dataclasses import dataclass

from aggregators.cli.errors import Problem
from aggregators.cli.results import Results, key_text

COMPARISONS = {">=": operator.ge, "<=": operator.le, "==": operator.eq, ">": operator.gt, "<": operator.lt}
CONDITION = re.compile(r"\s*(.*?[^<>=\s])\s*([<>=]=|[<>])\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)\s*")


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
        if results.agg.rows and any(isinstance(value, list) for value, _ in results.lookup(self.name)):
            raise Problem(f"--require takes a single number, which {self.name!r} is not")

    def failures(self, results: Results) -> Iterator[str]:
        """A line for each group or window that misses the limit. An undefined value misses it."""
        condition = f"{self.name}{self.comparison}{self.limit:.12g}"
        if not results.agg.rows:
            yield f"{condition}: there are no rows"
            return
        for value, keys in results.lookup(self.name):
            defined = value is not None and value == value
            if not (defined and COMPARISONS[self.comparison](value, self.limit)):
                group = ", ".join(f"{name}={key_text(key, '(missing)')}" for name, key in keys.items())
                found = repr(value) if defined else "undefined"
                yield f"{condition}: {self.name} is {found}" + (f" for {group}" if group else "")

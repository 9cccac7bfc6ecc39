"""The error for bad data."""

from __future__ import annotations

from typing import Any


class InputError(ValueError):
    """Bad data in a batch: the `problem` and its remedy, the `column`, and the first bad `row`, from 0."""

    __module__ = "aggregators"  # as tracebacks name it

    def __init__(self, problem: str, row: int | None = None, column: Any = None) -> None:
        super().__init__(problem)
        self.problem, self.row, self.column = problem, row, column

    def __str__(self) -> str:
        place = [] if self.column is None else [f"column {self.column!r}"]
        place += [] if self.row is None else [f"row {self.row}"]
        return f"{', '.join(place)}: {self.problem}" if place else self.problem

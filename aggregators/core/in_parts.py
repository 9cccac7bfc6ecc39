"""Updates that are too large for one batch, and must still count whole or not at all."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext
from itertools import chain, islice
from typing import TYPE_CHECKING, Any

import numpy as np

from aggregators._util.errors import InputError
from aggregators.inputs.batch import Batch
from aggregators.inputs.binding import ABSENT
from aggregators.inputs.streams import Tables
from aggregators.inputs.times import Time

if TYPE_CHECKING:
    from aggregators.core.accumulator import Accumulator


def count_tables(
    accumulator: Accumulator, tables: Tables, sample_weight: Any, keywords: dict[str, Any]
) -> None:
    """Count the tables of a lazy source."""
    for name, value in ({"sample_weight": sample_weight} | keywords).items():
        if np.ndim(value):
            raise TypeError(f"beside a lazy source, {name} must be one value; make it a column of the source")
    start = 0
    with closing(tables), _stand_in(accumulator) as stand_in:
        for table in tables:
            try:
                stand_in.update(table, ABSENT, sample_weight, keywords)
            except InputError as error:
                error.row = None if error.row is None else start + error.row
                raise
            start += len(table)


def count_elements(accumulator: Accumulator, batches: Iterator[tuple[Batch, int]]) -> None:
    """Count the batches into which `Elementwise` has cut some tensors."""
    first_two = list(islice(batches, 2))
    with _stand_in(accumulator) if len(first_two) > 1 else nullcontext(accumulator) as counting:
        for arrays, size in chain(first_two, batches):
            try:
                counting.accept_complete_rows(arrays, size)
            except InputError as error:
                raise arrays.located(error) from None


@contextmanager
def _stand_in(accumulator: Accumulator) -> Iterator[Accumulator]:
    """Takes any number of batches, which reach the accumulator only if the block ends well."""
    plan = accumulator.blank
    stand_in, reads_times = (
        type(accumulator)(plan),
        any(isinstance(each, Time) for each in plan.reader.memories),
    )
    if reads_times or plan.why_unmergeable or plan.promises_whole_queries:
        stand_in.merge(accumulator)  # the order of rows matters, so they must follow all those before
        yield stand_in
        accumulator.replace_with(stand_in)
    else:
        stand_in.follow(accumulator)
        stand_in.skipped = 0
        yield stand_in
        accumulator.merge(stand_in)

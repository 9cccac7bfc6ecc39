"""What is particular to ML.NET's prediction files."""

import secrets
from collections.abc import Sequence
from itertools import count, takewhile
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from aggregators._util.arrays import Array
from aggregators.cli.errors import BadValue, quoted
from aggregators.cli.names import find

PROBABILITY = "Probability"
ROW_NUMBER = "Instance"  # the first column of the files that ML.NET's evaluators write


def ranked_columns(score: str, header: Sequence[str]) -> list[tuple[str, str]]:
    """The pairs `#1 Score`, `#1 Class`, `#2 Score`... of a file that lists each row's classes best first."""
    pairs = ((f"#{place} {score}", f"#{place} Class") for place in count(1))
    return list(takewhile(lambda pair: all(find(name, header) for name in pair), pairs))


def scores_by_class(ranked: dict[str, tuple[pa.Array, pa.Array]], classes: Sequence[Any] | None) -> Array:
    """A column of scores for each class. `ranked` maps the name of a class column to scores and classes."""
    classes = classes or range(len(ranked))
    remedy = "list them with --classes; the file must rank every class, not only the best few"
    if len(classes) != len(ranked):
        raise BadValue(0, f"there are {len(classes)} classes but {len(ranked)} scores; {remedy}")
    matrix = np.full((len(next(iter(ranked.values()))[0]), len(classes)), np.nan)
    for name, (scores, labels) in ranked.items():
        places = np.asarray(pc.index_in(labels, pa.array(classes)).fill_null(-1))
        known = np.flatnonzero(places >= 0)
        if len(unknown := np.flatnonzero((places < 0) & np.asarray(labels.is_valid()))):
            row = int(unknown[0])
            raise BadValue(row, f"{quoted(labels[row])} is not among the classes; {remedy}", name)
        matrix[known, places[known]] = np.asarray(scores)[known]
    return matrix


class QueryNumbers:
    """Numbers the runs of equal ids through a file, since ML.NET takes each run as a query of its own."""

    def __init__(self) -> None:
        self._last_id = None
        self._last_number = secrets.randbits(62)  # so that runs from other files and saved states stay apart

    def __call__(self, ids: pa.Array) -> pa.Array:
        if not len(known := ids.drop_null()):
            return ids
        before = pa.concat_arrays([pa.array([self._last_id], ids.type), ids[:-1]])
        starts = pc.not_equal(ids, pc.fill_null_forward(before)).fill_null(ids.is_valid())
        numbers = self._last_number + np.asarray(starts).cumsum()
        self._last_id, self._last_number = known[-1].as_py(), int(numbers[-1])
        return pa.array(numbers, mask=np.asarray(ids.is_null()))

"""`--labels FILE --on ID`: predictions and labels from two files, matched by id."""

import os
from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from aggregators._util.arrays import Array
from aggregators.cli import names
from aggregators.cli.errors import Problem, counted, quoted
from aggregators.cli.request import Roles
from aggregators.cli.rows.columns import LABEL_PREFIX, Batch, Columns
from aggregators.cli.rows.feed import explained

EITHER_FILE = "by", "time", "sample_weight", "query"  # these are taken from the labels' file if it has them
ID = "--on"


def typed_for_labels(typed: Roles) -> Roles:
    return {role: typed[role] for role in ("y_true", "on", *EITHER_FILE)}


def typed_for_predictions(typed: Roles, labels: Columns) -> Roles:
    """What is left to find among the predictions, once the labels' file has given what it has."""
    left = {role: each for role, each in typed.items() if role not in labels.roles or role == "on"}
    keys, found = (name for each in typed["by"] for name in each.split(",")), set(labels.roles.get("by", ()))
    if by := [name for name in keys if found.isdisjoint(names.expand(name, labels.header))]:
        left["by"] = by
    return {role: each for role, each in left.items() if role != "y_true"}


def joined_roles(typed: Roles, labels: Roles, predictions: Roles) -> Roles:
    roles = labels | predictions | {"y_true": [LABEL_PREFIX + name for name in labels["y_true"]]}
    if keys := [*labels.get("by", ()), *predictions.get("by", ())]:
        order = ",".join(typed["by"]).split(",")
        roles["by"] = sorted(keys, key=lambda name: order.index(name) if name in order else len(order))
    del roles["on"]
    return roles


def refuse_own_labels(labels: Columns, predictions: Columns) -> None:
    true = set(map(labels.spelling, labels.roles["y_true"]))
    same_file = os.path.realpath(labels.source.name) == os.path.realpath(predictions.source.name)
    if same_file and not true.isdisjoint(map(predictions.spelling, predictions.roles["y_pred"])):
        raise Problem("--labels names the file of predictions, so they would be compared with themselves")


class Rows:
    """The batches of one of the two files, which are kept until every id has been checked."""

    def __init__(self, columns: Columns) -> None:
        self.columns, self.batches = columns, list[Batch]()

    def add(self, batch: Batch) -> None:
        parts = [batch[name] for name in self.columns.roles["on"]]
        self.batches.append(batch | {ID: parts[0] if len(parts) == 1 else _joined(parts)})

    @property
    def ids(self) -> pa.ChunkedArray:
        return pa.chunked_array([batch[ID] for batch in self.batches], pa.string())

    def column(self, name: str) -> pa.Array:
        parts = (pa.table([batch[name]], names=[name]) for batch in self.batches)
        return pa.concat_tables(parts, promote_options="permissive")[0].combine_chunks()


def count_matched(labels: Rows, predictions: Rows, count: Callable[[Batch], None]) -> None:
    """Count each prediction with its label, unless an id is missing, extra or repeated."""
    rows_of_labels = _match(labels, predictions)
    if not len(rows_of_labels):
        return
    roles = labels.columns.roles
    columns = {name: labels.column(name) for role in roles.keys() & EITHER_FILE for name in roles[role]}
    columns |= {LABEL_PREFIX + name: labels.column(name) for name in roles["y_true"]}
    labels.batches.clear()
    ends = np.cumsum([0, *(len(batch[ID]) for batch in predictions.batches)])
    for batch, (start, end) in zip(predictions.batches, pairwise(ends), strict=True):
        matched = {name: column.take(rows_of_labels[start:end]) for name, column in columns.items()}
        files = dict.fromkeys(columns, labels.columns.source.name)
        with explained(predictions.columns, partial(_place, batch[ID]), files):
            count(batch | matched)


def _match(labels: Rows, predictions: Rows) -> Array:
    """For each prediction, the row of its label."""
    ours, theirs = labels.ids, predictions.ids
    for rows, ids in (labels, ours), (predictions, theirs):
        if ids.null_count:
            cause = f"{counted(ids.null_count, 'row')} without an id, such as row {_first(ids.is_null()) + 1}"
            raise Problem(f"{cause}; give each row one", file=rows.columns.source.name)
    numbered = pa.chunked_array([*ours.chunks, *theirs.chunks], pa.string()).dictionary_encode()
    numbers = np.asarray(pa.chunked_array([chunk.indices for chunk in numbered.chunks], pa.int32()))
    if not len(numbers):
        return numbers
    ids = numbered.chunks[-1].dictionary
    labelled, predicted = (np.bincount(each, minlength=len(ids)) for each in np.split(numbers, [len(ours)]))
    one, other = labels.columns.source.name, predictions.columns.source.name
    faults = {
        f"repeated in {one}": labelled > 1,
        f"repeated in {other}": predicted > 1,
        f"missing from {other}": predicted == 0,
        f"not in {one}": labelled == 0,
    }
    found = [
        f"{counted(int(which.sum()), 'id')} {fault}, such as {quoted(ids[which.argmax()])}"
        for fault, which in faults.items()
        if which.any()
    ]
    if found:
        raise Problem(f"{'; '.join(found)}; each id must be once in each file")
    return numbers[len(ours) :]  # ids are numbered in order, and the labels came first


def _joined(parts: Sequence[pa.Array]) -> pa.Array:
    """One id from several columns. Escaping the commas keeps different ids apart."""
    escaped = (pc.replace_substring(pc.replace_substring(part, "\\", "\\\\"), ",", "\\,") for part in parts)
    return pc.binary_join_element_wise(*escaped, ",")


def _first(mask: pa.ChunkedArray) -> int:
    return int(np.asarray(mask).argmax())


def _place(ids: pa.Array, row: int) -> str:
    return f"id {quoted(ids[row])}"

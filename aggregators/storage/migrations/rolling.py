"""The step from format 1 for `Rolling`, which listed its columns in the order of their first reads."""

from typing import Any, TypeGuard

import numpy as np

from aggregators.states.base import nested_states
from aggregators.states.dump_reader import DumpReader, require
from aggregators.states.ranking.means import QueryMeans
from aggregators.storage.tree import Dump


def upgraded_recent(dump: Dump, state: Any) -> Dump:
    logs = [[part.entries for part in log.parts("columns")] for log in DumpReader(dump).parts("logs")]
    require(len({len(log) for log in logs}) < 2, "the window's parts have different columns")
    names = _names(logs, state) if logs else []
    upgraded = []
    for log in logs:
        require(len(log) == len(names), "the window has the wrong number of columns")
        columns = dict(zip(names, log, strict=True))
        numbers = {name: columns.pop(name).get("values") for name in names[:2]}
        upgraded.append(numbers | {"columns": columns})
    return dump | {"logs": upgraded}


def _names(logs: list[list[Dump]], state: Any) -> list[str]:
    """The name of each saved column. A source was saved again for each rule that it was checked by."""
    names = ["serials", "slots", *(each.name for each in state.kept)]
    # Today's checks may differ, so copies are recognised by their values, unless two sources are equal too.
    copies = [any(_equal(logs, at, earlier) for earlier in range(2, at)) for at in range(len(logs[0]))]
    if copies.count(False) == len(distinct := dict.fromkeys(names)):
        in_turn = iter(distinct)
        return ["unused" if is_copy else next(in_turn) for is_copy in copies]
    if ranking := next((each for each in nested_states(state.layout) if _has_ndcg(each)), None):
        names.insert(_second_copy_of_labels(logs, names, state, ranking), "unused")
    return names


def _equal(logs: list[list[Dump]], first: int, second: int) -> bool:
    pairs = [(log[first].get("values"), log[second].get("values", ())) for log in logs]
    return all(one is not None and np.array_equal(one, other) for one, other in pairs)


def _has_ndcg(state: Any) -> TypeGuard[QueryMeans]:
    return isinstance(state, QueryMeans) and any(measure.name == "ndcg" for measure in state.measures)


def _second_copy_of_labels(logs: list[list[Dump]], names: list[str], state: Any, ranking: QueryMeans) -> int:
    """Where NDCG kept the labels again, checked for negative grades: after all that was read before it."""
    positions = {each.column: at for at, each in enumerate(state.kept, 2)}
    labels = positions.get(ranking.gains) or positions[state.steps[ranking.gains].inputs[0]]
    after = labels if ranking.measures[0].name == "ndcg" else max(labels, positions[ranking.weights])
    for at in range(after + 1, min(len(logs[0]), len(names) + 1)):
        if _equal(logs, at, labels):
            return at
    return len(names)

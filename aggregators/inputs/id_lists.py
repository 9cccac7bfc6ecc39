"""`relevant` and `retrieved` ids, as the two matrices of grades and scores that ranking metrics read.

Each query is a row. Its relevant ids come first, and then the other retrieved ones, with grade 0. An id
that was not retrieved has the score -inf, and so has the padding, which therefore counts for nothing.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence, Set, ValuesView
from itertools import chain
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from aggregators._util.arrays import Array
from aggregators._util.errors import InputError
from aggregators._util.grouping import spans, stable_order
from aggregators.inputs.arrays import as_array, as_keys, column_names, is_missing, library_of
from aggregators.inputs.column_types import as_floats
from aggregators.inputs.keys import Id

if TYPE_CHECKING:
    from aggregators.inputs.binding import Source

MAX_PADDING = 1 << 27  # cells in one call
_PADDING_IDS = {-1, -100}  # as FAISS and torch pad


class _Lists(NamedTuple):
    """The lists of several queries, laid end to end. A list that is `missing` has no entries."""

    name: Any
    lengths: Array
    ids: Array
    grades: Array
    missing: Array

    def refuse(self, entry: int, problem: str) -> InputError:
        return InputError(problem, int(self.lengths.cumsum().searchsorted(entry, "right")), self.name)


def list_names(sources: Sequence[Source]) -> list[Any]:
    """The keywords and columns that may hold id lists."""
    return [name for source in sources for name in source.id_lists if name is not None]


def bind_id_lists(
    sources: Sequence[Source], arguments: Mapping[str, Any], table: Any, absent: Any
) -> dict[int, Array]:
    """A matrix for each source of labels or scores, by number, if the call gives id lists; else nothing.

    `arguments` has the keywords, and y_true and y_pred, which may be `absent`. `table` may be None.
    """
    columns = () if table is None else column_names(table) or ()
    ranked = {at: source for at, source in enumerate(sources) if source.id_lists - {None}}

    def find(*names: Any) -> tuple[Any, Any] | None:
        found = [(name, arguments[name]) for name in names if arguments.get(name, absent) is not absent]
        return next(iter(found or [(name, table[name]) for name in names if name in columns]), None)

    labels = [source for source in ranked.values() if source.role == "y_true"]
    keywords = [name for name in ("relevant", "retrieved", *list_names(sources)) if name in arguments]
    if not labels or not (keywords or find(*list_names(labels))):
        true = arguments["y_true"]
        if isinstance(true[0] if isinstance(true, list) and true else true, Set | Mapping):
            raise TypeError("y_true takes grades; pass ids by keyword, as relevant= and retrieved=")
        return {}
    if find("y_true", *labels[0].names):
        if keywords:
            raise TypeError(f"pass y_true and y_pred, or {keywords[0]} and its counterpart, but not both")
        return {}  # a table of labels and scores, which happens to have such a column too
    if len(labels) > 1 or any(len(source.id_lists) > 1 for source in ranked.values()):
        raise TypeError("id lists serve only ranking metrics that read the same lists; update others apart")
    given = {}
    for at, source in ranked.items():
        role = "relevant" if source.role == "y_true" else "retrieved"
        # Where two models are compared, each one's lists come under its own name.
        names = (role, *source.id_lists) if len(ranked) == 2 or role == "relevant" else source.names
        if not (found := find(*names)):
            raise TypeError(f"update() needs {names[-1]!r} too; pass it as a keyword, or in a table")
        given[at] = found
    order = sorted(given, key=lambda at: sources[at].role != "y_true")
    # A frame, or two of its columns, has a query in each row, even if the cells are not lists.
    are_columns = all(library_of(lists) in ("pandas", "polars", "pyarrow") for _, lists in given.values())
    is_frame = are_columns or not isinstance(table, Mapping | None)
    return dict(zip(order, matrices(*(given[at] for at in order), is_frame=is_frame), strict=True))


def matrices(relevant: tuple[Any, Any], *retrieved: tuple[Any, Any], is_frame: bool = False) -> list[Array]:
    """The grades, and the scores of each model, from (name, lists) pairs."""
    cells = [_cells(*each) for each in (relevant, *retrieved)]
    _require_same_index(relevant, retrieved, _holds_lists(cells[0]))
    is_empty_batch = all(not isinstance(each, Set | Mapping) and not len(each) for each in cells)
    if not (is_empty_batch or is_frame or any(map(_holds_lists, cells))):
        cells = [[each] for each in cells]  # a single query
    judged = _flattened(relevant[0], cells[0], is_ranked=False)
    runs = [_flattened(name, each, True) for (name, _), each in zip(retrieved, cells[1:], strict=True)]
    for run in runs:
        if len(run.lengths) != len(judged.lengths):
            problem = f"has {len(run.lengths)} queries, but {judged.name!r} has {len(judged.lengths)}"
            raise InputError(f"{problem}; give both a list for each query", column=run.name)
    query, place = spans(judged.lengths)
    layouts = [_columns(judged, run) for run in runs]
    width = max(2, judged.lengths.max(initial=0), *(column.max(initial=0) + 1 for *_, column in layouts))
    if len(judged.lengths) < 64:  # small calls can wait in one buffer only if their widths agree
        width = 1 << int(width - 1).bit_length()
    entries = sum(len(each.ids) for each in (judged, *runs))
    if len(judged.lengths) * width > 4 * entries + MAX_PADDING:
        problem = f"one query has {width:,} ids, and the others far fewer; pass it in a call of its own"
        raise InputError(problem, column=judged.name)
    grades = np.zeros((len(judged.lengths), width))
    grades[query, place], grades[judged.missing] = judged.grades, np.nan
    result = [grades]
    for run, (query, rank, column) in zip(runs, layouts, strict=True):
        scores = np.full(grades.shape, -np.inf, np.float32)  # exact, as no row has 2**24 columns
        scores[query, column], scores[run.missing] = -rank, np.nan
        result.append(scores)
    return result


def _require_same_index(relevant: tuple[Any, Any], retrieved: Sequence[tuple[Any, Any]], many: bool) -> None:
    """Lists are paired by position, so pandas labels must not say otherwise."""
    name, lists = relevant
    if library_of(lists) != "pandas" or not hasattr(lists, "iloc"):
        return
    if not many and lists.index.dtype.kind not in "iu":
        raise InputError(
            "has labels that may be the ids; pass .to_dict() for grades, or .to_list()", None, name
        )
    for other, run in retrieved if many else ():
        if hasattr(run, "iloc") and not run.index.equals(lists.index):
            raise InputError(f"has another index than {name!r}; align them with .reindex()", column=other)


def _is_list(value: Any) -> bool:
    return hasattr(value, "__len__") and not isinstance(value, str | bytes) and getattr(value, "ndim", 1) > 0


def _cells(name: Any, value: Any) -> Any:
    """A column as a Python container, or as an array of plain values."""
    if isinstance(value, Iterator) or not _is_list(value):
        raise InputError(f"must be a list of ids, or one for each query, not {value!r:.40}", column=name)
    if isinstance(value, Mapping):
        if _is_list(next(iter(value.values()), None)):
            problem = "maps queries to their ids; pass lists, with the queries in one order in both"
            raise InputError(problem, column=name)
        return value
    if isinstance(value, Set | list | tuple):
        return value
    if isinstance(value, ValuesView):
        return list(value)
    if hasattr(value, "toarray"):
        raise InputError("is a sparse matrix; pass each row's ids, as with .tolil().rows", column=name)
    if str(getattr(value, "type", None) or getattr(value, "dtype", "")).lower().startswith("struct"):
        problem = "is a struct, whose fields may not be ids; pass lists of ids, or a map of ids to grades"
        raise InputError(problem, column=name)
    for method in "to_pylist", "to_list":  # Arrow; pandas and polars
        if hasattr(type(value), method):
            return getattr(value, method)()
    if isinstance(value, np.ndarray) and (value.dtype.kind == "O" or hasattr(value, "mask")):
        return value.tolist()
    return as_array(value)


def _holds_lists(cells: Any) -> bool:
    """Whether there is a list for each query, rather than the ids of one."""
    if isinstance(cells, Set | Mapping):
        return False
    if isinstance(cells, np.ndarray):
        return cells.ndim > 1
    return any(map(_is_list, cells))


def _flattened(name: Any, cells: Any, is_ranked: bool) -> _Lists:
    if isinstance(cells, np.ndarray) and cells.ndim == 2:
        lengths, missing = np.full(len(cells), cells.shape[1]), np.zeros(len(cells), bool)
        return _checked(_Lists(name, lengths, cells.ravel(), np.ones(cells.size), missing))
    if isinstance(cells, Set | Mapping):
        raise InputError("is one query's ids, but the other lists are of several queries", column=name)
    usual = {list, tuple} if is_ranked else {list, tuple, set, frozenset, dict}
    missing = np.zeros(len(cells), bool)
    if not set(map(type, cells)) <= usual:
        missing = np.array([not _is_list(cell) and is_missing(cell) for cell in cells], bool)
        cells = [() if missing[at] else _one_list(name, at, cell, is_ranked) for at, cell in enumerate(cells)]
    first = next(chain.from_iterable(cells), None)
    if not is_ranked and isinstance(first, tuple | Mapping):
        cells = [_from_pairs(name, at, cell) for at, cell in enumerate(cells)]
    lengths = np.fromiter(map(len, cells), np.intp, len(cells))
    ids, grades = list(chain.from_iterable(cells)), np.ones(lengths.sum())
    lists = _Lists(name, lengths, np.zeros(0), grades, missing)
    graded = np.array([isinstance(cell, dict) for cell in cells], bool)
    try:
        if graded.any():
            values = list(chain.from_iterable(cell.values() for cell in cells if isinstance(cell, dict)))
            grades[graded.repeat(lengths)] = as_floats(_flat_array(values, as_array))
    except InputError as error:
        raise lists.refuse(np.flatnonzero(graded.repeat(lengths))[error.row or 0], error.problem) from None
    return _checked(lists._replace(ids=_flat_array(ids, as_keys)))


def _from_pairs(name: Any, query: int, cell: Any) -> dict[Any, Any]:
    """A cell of a map column, which Arrow gives as pairs, and polars as records of a key and a value."""
    try:
        pairs = [each if isinstance(each, tuple) else (each["key"], each["value"]) for each in cell]
        grades: dict[Any, Any] = dict(pairs)
    except (TypeError, KeyError, ValueError):
        raise InputError("holds records; for grades, map each id to its grade", query, name) from None
    if len(grades) < len(pairs):
        raise InputError("an id is listed twice in one query; list each id once", query, name)
    return grades


def _flat_array(values: list[Any], convert: Callable[[Any], Array]) -> Array:
    """A vector, even if the values are themselves lists, which are then refused one by one."""
    is_plain = all(issubclass(each, int | float | np.number) for each in set(map(type, values)))
    return convert(values) if is_plain else np.fromiter(values, object, len(values))


def _one_list(name: Any, query: int, cell: Any, is_ranked: bool) -> Any:
    if not _is_list(cell):
        cell = cell.item() if isinstance(cell, np.generic) else cell
        raise InputError(
            f"{cell!r:.40} is not a list of ids; give each query a Python list or array, even of one id",
            query,
            name,
        )
    if is_ranked and isinstance(cell, Set | Mapping):
        raise InputError(f"a {type(cell).__name__} has no order; pass a list of ids, best first", query, name)
    if isinstance(cell, Mapping):
        return dict(cell)
    if isinstance(cell, np.ndarray) and cell.dtype.kind == "f" and cell.itemsize < 8:
        return Id().read(cell).tolist()  # which refuses ids that so few digits may have confused
    cell = _cells(name, cell)
    return cell.tolist() if isinstance(cell, np.ndarray) else cell


def _checked(lists: _Lists) -> _Lists:
    if lists.ids.dtype.kind == "b":
        raise lists.refuse(0, "holds True and False; pass the ids, or pass these as y_true beside scores")
    try:
        ids = Id().read(lists.ids) if len(lists.ids) else np.zeros(0, np.int64)
    except InputError as error:
        raise lists.refuse(error.row or 0, error.problem) from None
    if not _PADDING_IDS.isdisjoint((ids[ids < 0] if ids.dtype.kind == "i" else ids).tolist()):
        entry = next(at for at, each in enumerate(ids.tolist()) if each in _PADDING_IDS)
        problem = "usually marks padding; leave it out, as lists may differ in length"
        raise lists.refuse(entry, f"{ids[entry]} {problem}")
    return lists._replace(ids=ids)


def _equal_pairs(query: Array, ids: Array) -> tuple[Array, Array]:
    """The positions of equal ids of one query: the earlier of each pair, and the later."""

    def pairs(numbers: Array, bound: int) -> tuple[Array, Array]:
        keys = query * bound + numbers
        order = stable_order(keys, (int(query.max(initial=0)) + 1) * bound)
        same = np.flatnonzero(np.diff(keys[order]) == 0)
        return order[same], order[same + 1]

    # The low bits of a hash nearly always tell a query's ids apart, and are far quicker than a dict.
    bound = 1 << max(8, 61 - int(query.max(initial=0)).bit_length() - len(ids).bit_length())
    hashes = np.fromiter(map(hash, ids), np.int64, len(ids)) if ids.dtype.kind == "O" else ids
    earlier, later = pairs(hashes & (bound - 1), bound)
    if (ids[earlier] == ids[later]).all():
        return earlier, later
    numbers: dict[Any, int] = {}
    return pairs(np.fromiter(map(numbers.setdefault, ids.tolist(), range(len(ids))), np.int64), len(ids))


def _columns(judged: _Lists, run: _Lists) -> tuple[Array, Array, Array]:
    """The query, the rank from 0, and the column in the matrices, of each retrieved id."""
    (judged_query, judged_place), (query, rank) = spans(judged.lengths), spans(run.lengths)
    are_numbers = judged.ids.dtype.kind in "bi" and run.ids.dtype.kind in "bi"
    ids = np.concatenate([each.ids.astype(np.int64 if are_numbers else object) for each in (judged, run)])
    earlier, later = _equal_pairs(np.concatenate([judged_query, query]), ids)
    later -= len(judged.ids)
    if (repeats := (later < 0) | (earlier >= len(judged.ids))).any():
        entry = later[repeats].min()
        lists, entry = (judged, entry + len(judged.ids)) if entry < 0 else (run, entry)
        problem = "is listed twice in one query; list each id once, and leave out any padding"
        raise lists.refuse(entry, f"{lists.ids.item(entry)!r} {problem}")
    is_other = np.ones(len(query), bool)
    is_other[later] = False
    others_before = is_other.cumsum() - is_other
    column = judged.lengths[query] + others_before - others_before[np.arange(len(query)) - rank]
    column[later] = judged_place[earlier]
    return query, rank, column

"""Array algorithms that find the best rows of many queries at once."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from aggregators.common import Array, extremes
from aggregators.states.grouping import distinct, spans, stable_order, starts

_BLOCK = 1 << 16  # rows whose query, rounded value and position fit one 64-bit word


class Tiers(NamedTuple):
    """Rows of a query that share a place in its ranking: their number, total gain, and how many have gain."""

    query: Array
    score: Array
    rows: Array
    gain: Array
    relevant: Array


class Gains(NamedTuple):
    """Single rows' gains, for the ideal ranking."""

    query: Array
    gain: Array


def contenders(query: Array, values: Array, k: int, *, ties_matter: bool) -> Array:
    """The positions of all rows that may be among their query's k highest, and of few others."""
    found = [np.zeros(0, np.intp)]
    for start in range(0, len(query), _BLOCK):
        block = slice(start, start + _BLOCK)
        found.append(_block_contenders(query[block], values[block], k, ties_matter) + start)
    return np.concatenate(found)


def _block_contenders(query: Array, values: Array, k: int, ties_matter: bool) -> Array:
    # Sorting words is many times faster than argsort. Rounding only adds ties, and all of those stay.
    least, greatest = extremes(query)
    local = query - least if greatest - least < _BLOCK else distinct(query, greatest + 1)[1]
    rounded = np.float32(0) - values.astype(np.float32)  # descending, and without negative zero
    bits = rounded.view(np.int32)
    words = local << 32
    words += bits ^ ((bits >> 31) & 0x7FFFFFFF)
    words += (1 << 31) - (1 << 47)
    words <<= 16
    words += np.arange(len(words))
    words.sort()
    firsts = starts(words >> 48)
    lengths = np.minimum(np.diff(firsts, append=len(words)), k)
    if ties_matter or (rounded != -values).any():
        lengths = words.searchsorted(words[firsts + lengths - 1] | (_BLOCK - 1), "right") - firsts
    owners, offsets = spans(lengths)
    positions: Array = words[firsts[owners] + offsets] & (_BLOCK - 1)
    return positions


def _ranking(query: Array, values: Array, tie_break: Array | None = None) -> Array:
    """The order by query, then by falling value, then by rising `tie_break`."""
    bound = int(query.max(initial=0)) + 1
    order = stable_order(query, bound)
    if tie_break is not None:
        return np.lexsort([tie_break, -values, query])
    query, values = query[order], values[order]
    # Most queries came in one piece, already ranked: sort only the others again.
    rising = (values[1:] > values[:-1]) & (query[1:] == query[:-1])
    unranked = np.zeros(bound, bool)
    unranked[query[1:][rising]] = True
    rows = np.flatnonzero(unranked[query])
    by_value = rows[(-values[rows]).argsort()]
    order[rows] = order[by_value[stable_order(query[by_value], bound)]]
    return order


def places(query: Array, rows: Array | None = None) -> Array:
    """For ranked entries that stand for `rows` rows each: how many rows of the same query come before."""
    before = np.arange(len(query)) if rows is None else rows.cumsum() - rows
    firsts = starts(query)
    result: Array = before - before[firsts].repeat(np.diff(firsts, append=len(query)))
    return result


def best_tiers(tiers: Tiers, k: int, worst_first: bool) -> Tiers:
    """The tiers that reach the top k, ranked. Tied rows form one tier, or come by rising gain."""
    order = _ranking(tiers.query, tiers.score, tiers.gain if worst_first else None)
    tiers = Tiers(*(column[order] for column in tiers))
    if not worst_first and len(firsts := starts(tiers.query, tiers.score)) < len(order):
        sums = (np.add.reduceat(column, firsts) for column in tiers[2:])
        tiers = Tiers(tiers.query[firsts], tiers.score[firsts], *sums)
    kept = np.flatnonzero(places(tiers.query, tiers.rows) < k)
    return Tiers(*(column[kept] for column in tiers))


def best_gains(gains: Gains, k: int) -> Gains:
    """The k highest gains of each query, ranked."""
    order = _ranking(gains.query, gains.gain)
    kept = order[places(gains.query[order]) < k]
    return Gains(gains.query[kept], gains.gain[kept])

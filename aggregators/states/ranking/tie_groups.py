"""Array algorithms that find the best rows of many queries at once."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from aggregators._util.arrays import Array, extremes
from aggregators._util.grouping import distinct, ordered_bits, stable_order, starts

_BLOCK = 1 << 16  # rows sorted at a time; their queries take at most 17 of a word's 32 bits


class TieGroups(NamedTuple):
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


def _numbered_locally(query: Array) -> tuple[Array, Array]:
    """Some query numbers that include all of these, and each row's position among them."""
    least, greatest = extremes(query)
    if greatest - least < len(query):
        return np.arange(least, greatest + 1), query - least
    return distinct(query, greatest + 1)


def _falling(values: Array, bits: int) -> Array:
    """Integers of so many bits, under 32, that never rise as the values do."""
    codes = ordered_bits(np.negative(values, dtype=np.float32))
    codes >>= 32 - bits
    codes += 1 << (bits - 1)
    return codes


def contenders(query: Array, values: Array, k: int) -> Array:
    """The positions of all rows that may be among their query's k highest, and of few others."""
    found = [np.zeros(0, np.intp)]
    for start in range(0, len(query), _BLOCK):
        numbers, local = _numbered_locally(query[start : start + _BLOCK])
        if len(local) <= k * len(numbers):  # queries this short would lose few rows
            found.append(np.arange(start, start + len(local)))
            continue
        # One quick sort of 32-bit words, each a query and a rounded value, finds every query's k-th value.
        # Rounding only adds ties, and all of those stay.
        query_bits = len(numbers).bit_length()
        words = local.astype(np.uint32)
        words <<= 32 - query_bits
        words |= _falling(values[start : start + _BLOCK], 32 - query_bits).view(np.uint32)
        ranked = np.sort(words)
        edges = ranked.searchsorted(np.arange(len(numbers) + 1, dtype=np.uint32) << (32 - query_bits))
        last = ranked.take(np.minimum(edges[:-1] + min(k, _BLOCK), edges[1:]) - 1)
        found.append(np.flatnonzero(words <= last.take(local)) + start)
    return np.concatenate(found)


def top_gains(query: Array, gains: Array, k: int) -> tuple[Gains, Array, Array]:
    """The gains above 0 that may be among their query's k highest; and queries, with how many each has."""
    numbers, local = _numbered_locally(query)
    least, greatest = extremes(gains)
    if 0 <= least <= greatest < 2**20 and ((whole := gains.astype(np.intp)) == gains).all():
        levels = int(greatest) + 1
        if levels * len(numbers) <= 4 * len(query):  # a few grades: counting them is quicker than sorting
            counts = np.bincount(local * levels + whole, minlength=levels * len(numbers))
            from_top = counts.reshape(-1, levels)[:, :0:-1].cumsum(axis=1)
            kept = np.diff(np.minimum(from_top, k), prepend=0).ravel()
            owner, step = np.divmod(np.arange(len(kept)).repeat(kept), max(1, levels - 1))
            return Gains(numbers[owner], greatest - step), numbers, from_top[:, -1:].sum(axis=1)
    rows = np.flatnonzero(gains > 0)
    top = rows[contenders(query[rows], gains[rows], k)]
    return Gains(query[top], gains[top]), numbers, np.bincount(local[rows], minlength=len(numbers))


def _ranking(query: Array, values: Array, tie_break: Array | None = None) -> Array:
    """The order by query, then by falling value, then by rising `tie_break`."""
    bound = int(query.max(initial=0)) + 1
    if tie_break is not None:
        order = tie_break.argsort()
        return np.asarray(order[_ranking_stably(query[order], values[order], bound)])
    return _ranking_stably(query, values, bound)


def _ranking_stably(query: Array, values: Array, bound: int) -> Array:
    kept_bits = max(1, min(31, 61 - bound.bit_length() - len(query).bit_length()))
    order = stable_order(query << kept_bits | _falling(values, kept_bits), bound << kept_bits)
    query, values = query[order], values[order]
    # Rounding may have tied values that differ: sort those few queries again, exactly.
    rising = (values[1:] > values[:-1]) & (query[1:] == query[:-1])
    unranked = np.zeros(bound, bool)
    unranked[query[1:][rising]] = True
    rows = np.flatnonzero(unranked[query])
    by_value = rows[(-values[rows]).argsort(kind="stable")]
    order[rows] = order[by_value[stable_order(query[by_value], bound)]]
    return order


def places(query: Array, rows: Array | None = None) -> Array:
    """For ranked entries that stand for `rows` rows each: how many rows of the same query come before."""
    before = np.arange(len(query)) if rows is None else rows.cumsum() - rows
    firsts = starts(query)
    result: Array = before - before[firsts].repeat(np.diff(firsts, append=len(query)))
    return result


def best_tiers(tiers: TieGroups, k: int, worst_first: bool) -> TieGroups:
    """The tiers that reach the top k, ranked. Tied rows form one tier, or come by rising gain."""
    order = _ranking(tiers.query, tiers.score, tiers.gain if worst_first else None)
    tiers = TieGroups(*(column[order] for column in tiers))
    if not worst_first and len(firsts := starts(tiers.query, tiers.score)) < len(order):
        sums = (np.add.reduceat(column, firsts) for column in tiers[2:])
        tiers = TieGroups(tiers.query[firsts], tiers.score[firsts], *sums)
    kept = np.flatnonzero(places(tiers.query, tiers.rows) < k)
    return TieGroups(*(column[kept] for column in tiers))


def best_gains(gains: Gains, k: int) -> Gains:
    """The k highest gains of each query, ranked."""
    order = _ranking(gains.query, gains.gain)
    kept = order[places(gains.query[order]) < k]
    return Gains(gains.query[kept], gains.gain[kept])

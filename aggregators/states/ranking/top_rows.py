"""Array algorithms that find the best rows of many queries at once."""

from __future__ import annotations

from typing import NamedTuple, TypeVar

import numpy as np

from aggregators._util.arrays import Array, extremes
from aggregators._util.grouping import starts, totals


class Scored(NamedTuple):
    """Retrieved rows. An entry is `rows` rows with one score, whose gains have one sign and this mean."""

    query: Array
    score: Array
    gain: Array
    rows: Array


class Gains(NamedTuple):
    """The gains of relevant rows, for the ideal ranking."""

    query: Array
    gain: Array


Entries = TypeVar("Entries", Scored, Gains)


def taken(entries: Entries, positions: Array) -> Entries:
    return type(entries)(*(column.take(positions) for column in entries))


def places(query: Array, rows: Array | None = None) -> Array:
    """For ranked entries that stand for `rows` rows each: how many rows of the same query come before."""
    before = np.arange(len(query)) if rows is None else rows.cumsum() - rows
    firsts = starts(query)
    before -= before[firsts].repeat(np.diff(firsts, append=len(query)))
    return before


def _falling(values: Array) -> Array:
    """Unsigned 32-bit integers that never rise as the values do, and are equal where those are."""
    bits = np.add(values, 0, dtype=np.float32).view(np.uint32)  # adding turns -0.0 into 0.0
    bits ^= ((bits >> 31) - 1) >> 1  # only a positive float's bits rise with its value, so invert those
    return bits


def contenders(query: Array, count: int, values: Array, k: int) -> Array:
    """The positions of all rows that may be among their query's k highest, and of few others.

    Queries are numbered below `count`. One quick sort of 32-bit words, each a query and a rounded value,
    finds every query's k-th value. Rounding only adds ties, and all of those stay.
    """
    query_bits = count.bit_length()
    words = query.astype(np.uint32)
    words <<= 32 - query_bits
    words |= _falling(values) >> query_bits
    ranked = np.sort(words)
    edges = ranked.searchsorted(np.arange(count + 1, dtype=np.uint32) << (32 - query_bits))
    last = ranked.take(np.minimum(edges[:-1] + k, edges[1:]) - 1)
    return np.flatnonzero(words <= last.take(query))


def top_gains(query: Array, count: int, gains: Array, k: int) -> tuple[Gains, Array]:
    """The gains above 0 that may be among their query's k highest; and how many each query has in all."""
    least, greatest = extremes(gains)
    levels = int(greatest) + 1 if 0 <= least <= greatest < 2**20 else 0
    if 0 < levels * count <= 2 * len(query) and ((grades := gains.astype(np.intp)) == gains).all():
        grades += query * levels  # a few whole grades: counting them is quicker than sorting
        from_top = np.bincount(grades, minlength=levels * count).reshape(-1, levels)[:, :0:-1].cumsum(axis=1)
        kept = np.diff(np.minimum(from_top, k), prepend=0)
        each_gain = np.tile(np.arange(levels - 1.0, 0, -1), count).repeat(kept.ravel())
        return Gains(np.arange(count).repeat(kept.sum(axis=1)), each_gain), from_top[:, -1:].sum(axis=1)
    relevant = taken(Gains(query, gains), np.flatnonzero(gains > 0))
    top = taken(relevant, contenders(relevant.query, count, relevant.gain, k)) if greatest > 0 else relevant
    return top, np.bincount(relevant.query, minlength=count)


def _ranked(query: Array, values: Array) -> tuple[Array, Array, Array]:
    """The stable order by query and then by falling value; and the queries and the values in that order.

    Sorting 64-bit words of a query, a rounded value and a row number is many times faster than `lexsort`.
    """
    row_bits, query_bits = len(query).bit_length(), int(query.max(initial=0)).bit_length()
    value_bits = min(31, 63 - row_bits - query_bits)
    words = query << value_bits
    words |= _falling(values) >> (32 - value_bits)
    words <<= row_bits
    words |= np.arange(len(query))
    words.sort()
    order = words & ((1 << row_bits) - 1)
    words >>= row_bits
    values = values.take(order)
    # Rounding may have tied values that differ: sort those few rows again, exactly.
    if ((same := words[1:] == words[:-1]) & (values[1:] > values[:-1])).any():
        tied = np.flatnonzero(_both_neighbours(same))
        again = tied[np.lexsort([-values[tied], words[tied]])]
        order[tied], values[tied] = order[again], values[again]
    words >>= value_bits
    return order, words, values


def _both_neighbours(pairs: Array) -> Array:
    """From a flag for each pair of neighbours, whether each entry is in a flagged pair."""
    flags = np.zeros(len(pairs) + 1, bool)
    flags[1:] = pairs
    flags[:-1] |= pairs
    return flags


def is_tied(ranked: Scored) -> Array:
    """Whether each of the ranked entries shares its score with another row of its query."""
    same = (ranked.score[1:] == ranked.score[:-1]) & (ranked.query[1:] == ranked.query[:-1])
    tied: Array = _both_neighbours(same)[: len(ranked.query)] | (ranked.rows > 1)
    return tied


def best_rows(entries: Scored, k: int, worst_first: bool) -> Scored:
    """The entries that reach the top k, ranked. Tied rows come by rising gain, or else stay together."""
    if len(entries.query) > 1.5 * k * (count := int(entries.query.max(initial=0)) + 1):
        entries = taken(entries, contenders(entries.query, count, entries.score, k))
    if worst_first:
        entries = taken(entries, entries.gain.argsort())
    order, query, score = _ranked(entries.query, entries.score)
    single = entries.rows.max(initial=1) == 1
    ranked = Scored(query, score, entries.gain.take(order), entries.rows if single else entries.rows[order])
    # An entry is out if the one k places before it has the same query, and does not tie with it.
    # (Among pooled entries that keeps a few too many, which the measures pass over.)
    beaten = query[k:] == query[:-k]
    if not worst_first and beaten.any() and (beaten & (score[k:] == score[k - 1 : -1])).any():
        return _cut_at_ties(ranked, k)
    return taken(ranked, np.flatnonzero(np.append(np.ones(k, bool), ~beaten))) if beaten.any() else ranked


def _cut_at_ties(ranked: Scored, k: int) -> Scored:
    """The tie groups that start in the top k. If they are large, their rows are pooled."""
    firsts = starts(ranked.query, ranked.score)
    sizes, place = np.diff(firsts, append=len(ranked.query)), places(ranked.query[firsts], None)
    first_of_query = firsts[np.arange(len(firsts)) - place]
    inside = firsts - first_of_query < k
    ranked = taken(ranked, np.flatnonzero(inside.repeat(sizes)))
    sizes = sizes[inside]
    if sizes.max() <= 16:
        return ranked
    cells = 3 * np.arange(len(sizes)).repeat(sizes) + np.sign(ranked.gain).astype(np.intp) + 1
    rows = totals(cells, ranked.rows, 3 * len(sizes))
    filled = np.flatnonzero(rows)
    gain = totals(cells, ranked.gain * ranked.rows, len(rows))[filled] / rows[filled]
    first = (sizes.cumsum() - sizes)[filled // 3]
    return Scored(ranked.query[first], ranked.score[first], gain, rows[filled].astype(np.int64))


def best_gains(gains: Gains, k: int) -> Gains:
    """The k highest gains of each query, ranked."""
    if len(gains.query) > 1.5 * k * (count := int(gains.query.max(initial=0)) + 1):
        gains = top_gains(gains.query, count, gains.gain, k)[0]
    narrow = gains.gain.astype(np.float32)
    if (narrow == gains.gain).all():  # then a word holds the gain itself, and nothing need be gathered
        words = gains.query << 32
        words |= ~narrow.view(np.uint32)
        if (words[1:] < words[:-1]).any():
            words.sort()
        ranked = Gains(words >> 32, (~words.astype(np.uint32)).view(np.float32).astype(np.float64))
    else:
        ranked = Gains(*_ranked(*gains)[1:])
    beaten = ranked.query[k:] == ranked.query[:-k]
    return taken(ranked, np.flatnonzero(np.append(np.ones(k, bool), ~beaten))) if beaten.any() else ranked

"""The randomness of a bootstrap: which bucket a row falls in, and how often a replicate takes each bucket."""

from __future__ import annotations

import functools
import zlib
from typing import Any

import numpy as np

from aggregators._util.arrays import Array
from aggregators.states.keys.codebook import Codebook

_SCRAMBLE = (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)  # the finaliser of SplitMix64


def bucket_count(replicates: int) -> int:
    """Enough buckets that their number blurs an interval less than the number of replicates does."""
    return min(max(1024, 4 * replicates), 8192)


def _fingerprint(unit: Any) -> int:
    return zlib.crc32(unit.encode(errors="surrogatepass")) if isinstance(unit, str) else unit % 2**64


def buckets_of(units: Array, buckets: int) -> Array:
    """A bucket for each id, the same in any batch, process and release, since saved states rely on it."""
    if units.dtype.kind in "bi":
        words = units.astype(np.uint64)
    else:
        codes = (book := Codebook()).encode(units)
        words = np.fromiter(map(_fingerprint, book.values()), np.uint64, len(book)).take(codes)
    for shift, multiplier in _SCRAMBLE:
        words ^= words >> np.uint64(shift)
        words *= np.uint64(multiplier)
    return (words % np.uint64(buckets)).astype(np.intp)


@functools.lru_cache(maxsize=4)
def count_table(replicates: int, buckets: int, seed: int) -> Array:
    """How often each replicate takes each bucket: Poisson(1) counts, given that they sum to `buckets`.

    Free counts would make a total, such as a cell of a confusion matrix, vary with the buckets' size.
    """
    random, table = np.random.default_rng(seed), np.empty((replicates, buckets), np.uint8)
    for counts in table:
        counts[:] = np.bincount(random.integers(buckets, size=buckets), minlength=buckets)
    table.flags.writeable = False
    return table

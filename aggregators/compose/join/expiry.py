"""When the entries of a join table expire: by the predictions' time, or once enough newer ids have come."""

from __future__ import annotations

from typing import Any

import numpy as np

from aggregators._util.arrays import Array
from aggregators._util.errors import InputError
from aggregators.compose.time.watermark import NEVER, Watermark
from aggregators.inputs.times import EARLIEST, LATEST, MIXED_TIMES, as_times, is_dated, microseconds
from aggregators.states.base import Transaction
from aggregators.states.dump_reader import DumpReader, require

ENDLESS = 2**63 - 1  # later than any time, for an entry that is not to expire
# A few predictions that have expired before they come are wrong timestamps or repeats, and are dropped.
# More than this share, by more than this many, are a backfill or a replay, and are refused.
TOO_OLD_SHARE, TOO_OLD_BURST = 0.05, 100


class AgeIndex:
    """A time for each entry, with a lower bound for each block of entries.

    Entries are added roughly in order of time, so a search for the old ones looks into few blocks.
    """

    BLOCK = 1 << 10

    def __init__(self, times: Array | None = None) -> None:
        self.times, self._bounds = np.zeros(0, np.int64), np.zeros(0, np.int64)
        if times is not None:
            self.lengthen(len(times))
            self.set(np.arange(len(times)), times)

    def lengthen(self, entries: int) -> None:
        if (more := -(-entries // self.BLOCK) - len(self._bounds)) > 0:
            self.times = np.concatenate([self.times, np.full(more * self.BLOCK, ENDLESS)])
            self._bounds = np.concatenate([self._bounds, np.full(more, ENDLESS)])

    def set(self, entries: Array, times: Array | int, transaction: Transaction | None = None) -> None:
        if transaction:
            transaction.if_refused(self.set, entries, self.times[entries])
        self.times[entries] = times
        np.minimum.at(self._bounds, entries // self.BLOCK, times)

    def set_one(self, entry: int, time: int) -> None:
        self.times[entry] = time
        if time < self._bounds.item(entry // self.BLOCK):
            self._bounds[entry // self.BLOCK] = time

    def before(self, time: int) -> Array:
        """The entries whose time is earlier than this, in ascending order."""
        blocks = np.flatnonzero(self._bounds < time)
        if not len(blocks):
            return blocks
        times = self.times.reshape(-1, self.BLOCK)[blocks]
        self._bounds[blocks] = times.min(axis=1)
        positions, offsets = np.divmod(np.flatnonzero(times < time), self.BLOCK)
        return np.asarray(blocks[positions] * self.BLOCK + offsets)

    def earliest(self) -> int:
        while len(self._bounds):
            block = self._bounds.argmin()
            least = self.times[block * self.BLOCK : (block + 1) * self.BLOCK].min()
            if least == self._bounds[block]:
                return int(least)
            self._bounds[block] = least
        return ENDLESS


class Expiry:
    """An entry is due once its time is before `horizon`, or `keep_last` newer ids have come.

    Its time is that of its prediction. With only a label, it is the stream's time when the label came, or
    when the watermark started if that was later.

    Times and the `lifetime` are in microseconds.
    """

    def __init__(self, lifetime: int | None, keep_last: int | None, time_name: Any) -> None:
        self.lifetime, self.keep_last, self._time_name = lifetime, keep_last, time_name
        self.watermark, self.horizon = Watermark(lifetime or 0), NEVER
        self.times = AgeIndex()
        self._arrivals, self._arrived = AgeIndex(), 0  # for `keep_last`: ids, numbered as they come
        self._dated: bool | None = None
        self._too_old_excess = 0.0

    def lengthen(self, entries: int) -> None:
        self.times.lengthen(0 if self.lifetime is None else entries)
        self._arrivals.lengthen(0 if self.keep_last is None else entries)

    def undo_if_refused(self, transaction: Transaction) -> None:
        transaction.if_refused(vars(self).update, dict(vars(self)))

    def ticks(self, times: Array) -> Array:
        self._require_one_kind_of_time(is_dated(times))
        return microseconds(times)

    def _require_one_kind_of_time(self, dated: bool | None) -> None:
        if None not in (dated, self._dated) and dated != self._dated:
            raise InputError(MIXED_TIMES, column=self._time_name)
        self._dated = self._dated if dated is None else dated

    def tolerate(self, too_old: Array, size: int) -> None:
        """Note the rows of a batch that are before the horizon, and refuse it if such rows are too common."""
        self._too_old_excess = max(0, self._too_old_excess + len(too_old) - TOO_OLD_SHARE * size)
        if self._too_old_excess > TOO_OLD_BURST:
            (now,) = as_times(np.array([self.horizon + self.watermark.lateness]), bool(self._dated))
            problem = (
                f"too many predictions are older than expire_after at the stream's time, {now}, and would "
                "never be counted; for a backfill, sort by time, or feed each source to a join of its own "
                "and merge them; for a replay, start after the last message that was sent; if wrong "
                "timestamps set that time, send these to a fresh() join and merge this one into it"
            )
            raise InputError(problem, int(too_old[0]), self._time_name)

    @property
    def _now(self) -> int:
        """The time of a label that comes now. The watermark itself lags, and would age the label at once."""
        return ENDLESS if self.watermark.now == NEVER else self.watermark.recent

    @property
    def _reached_horizon(self) -> int:
        return max(self.watermark.now - self.watermark.lateness, NEVER)

    def begin(self, entries: Array, transaction: Transaction) -> None:
        """Start the life of empty entries."""
        if self.lifetime is not None:
            self.times.set(entries, self._now, transaction)
        if self.keep_last is not None:
            self._arrivals.set(entries, self._arrived + np.arange(len(entries)), transaction)
            self._arrived += len(entries)

    def begin_one(self, entry: int) -> None:
        if self.lifetime is not None:
            self.times.set_one(entry, self._now)
        if self.keep_last is not None:
            self._arrivals.set_one(entry, self._arrived)
            self._arrived += 1

    def watermark_after_one(self, time: Any, tick: int) -> Watermark | None:
        """None unless a prediction at this time is sure to be timely, and to make nothing expire."""
        is_timely = is_dated(time) == self._dated and tick >= self.horizon >= self._reached_horizon
        return self.watermark.after_one(tick) if is_timely else None

    def date_one(self, entry: int, tick: int, watermark: Watermark) -> None:
        self.times.set_one(entry, tick)
        self.watermark, self._too_old_excess = watermark, max(0, self._too_old_excess - TOO_OLD_SHARE)

    def move_to(
        self, watermark: Watermark, has: Array, transaction: Transaction, at_most: int = ENDLESS
    ) -> None:
        """Follow a new watermark, but move the horizon no further than `at_most`.

        `has` says which sides each entry has.
        """
        starting, self.watermark = self.watermark.now == NEVER < watermark.now, watermark
        # The horizon does not follow a watermark back: those ids are forgotten.
        self.horizon = max(self.horizon, min(self._reached_horizon, at_most))
        if starting:
            undated = has.any(axis=1) & (self.times.times[: len(has)] == ENDLESS)
            self.times.set(np.flatnonzero(undated), self._now, transaction)

    def merge_times(
        self, other: Expiry, theirs: Array, entries: Array, has: Array, transaction: Transaction
    ) -> None:
        """Give `entries` the times of the other's entries `theirs`, and take the earlier watermark."""
        if self.lifetime is not None:
            self._require_one_kind_of_time(other._dated)
            horizons = [each.horizon for each in (self, other) if not each.watermark.is_blank]
            self.move_to(self.watermark.merged(other.watermark), has, transaction)
            self.horizon, times = min(horizons, default=NEVER), other.times.times[theirs]
            self.times.set(entries, np.where(times == ENDLESS, self._now, times), transaction)

    def merge_arrivals(self, other: Expiry, theirs: Array, entries: Array, transaction: Transaction) -> None:
        """Each id keeps its age, or the lower of its two, so the merge itself pushes none out."""
        if self.keep_last is not None:
            ours = self._arrivals.times[entries]
            arrivals = other._arrivals.times[theirs] - other._arrived + self._arrived
            self._arrivals.set(
                entries, np.where(ours == ENDLESS, arrivals, np.maximum(ours, arrivals)), transaction
            )

    def is_overtaken(self, entry: int) -> bool:
        """Whether `keep_last` newer ids have come."""
        return (
            self.keep_last is not None and self._arrivals.times.item(entry) < self._arrived - self.keep_last
        )

    def due(self) -> Array:
        """The entries that are due; oldest first, unless `keep_last` is set."""
        entries = self.times.before(self.horizon)
        if self.keep_last is not None:
            return np.union1d(entries, self._arrivals.before(self._arrived - self.keep_last))
        return np.asarray(entries[self.times.times[entries].argsort(kind="stable")])

    def drop(self, entries: Array) -> None:
        for index in self.times, self._arrivals:
            if len(index.times):
                index.times[entries] = ENDLESS

    def keep_only(self, entries: Array) -> None:
        if self.lifetime is not None:
            self.times = AgeIndex(self.times.times[entries])
        if self.keep_last is not None:
            self._arrivals = AgeIndex(self._arrivals.times[entries])

    def dump(self, entries: Array) -> dict[str, Any]:
        return {
            "watermark": self.watermark.dump(),
            "horizon": self.horizon,
            "dated": self._dated,
            "times": None if self.lifetime is None else self.times.times[entries],
            "newer_ids": None
            if self.keep_last is None
            else self._arrived - 1 - self._arrivals.times[entries],
        }

    def restore(self, saved: DumpReader, predicted: Array) -> None:
        """`predicted` says which entries have a prediction."""
        self.watermark = self.watermark.restored(saved.part("watermark"))
        self.horizon = saved.value("horizon", int)
        require(
            self.horizon == NEVER or 2 * EARLIEST <= self.horizon <= LATEST, "the horizon is out of range"
        )
        self._dated = saved.value("dated", bool) if saved.has("dated") else None
        if self.lifetime is not None:
            times = saved.array("times", "i", predicted.shape, EARLIEST)
            require((times[predicted] <= LATEST).all(), "a prediction has no time")
            self.times = AgeIndex(times)
        if self.keep_last is not None:
            self._arrivals = AgeIndex(-1 - saved.array("newer_ids", "i", predicted.shape, 0, 2**62))

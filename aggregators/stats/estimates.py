"""How noisy a metric's value is, worked out from its states: what `diff` needs to compare separate rows.

Each function takes a metric's formula and its states. It returns the formula's results with the fields of
an `Estimate` in place of each value.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from aggregators._util import signals
from aggregators._util.arrays import Array
from aggregators._util.grouping import totals
from aggregators.states.base import State
from aggregators.states.dump_reader import DumpReader
from aggregators.states.label_table import LabelTable, Pairs
from aggregators.states.scores.runs import Run
from aggregators.states.scores.values import Values, quantiles
from aggregators.states.sums import Sums
from aggregators.stats.intervals import mean_variance, row_draws
from aggregators.stats.numbering import Numbering

Formula = Callable[..., Any]
Held = TypeVar("Held", bound=State)

_STEP = 1e-5  # of a standard error, for derivatives by finite differences
_MAX_DIRECTIONS = 128  # in which a table of labels is nudged
_MARGIN = 1.25  # the largest of many bins' gaps exceeds the largest of their errors
FAR = 5  # standard errors; about as far out as a test of thousands of lines looks


class Estimate(NamedTuple):
    """The quantity by which a metric is tested: the metric itself, or the mean loss that it is made from."""

    value: Array
    variance: Array
    draws: Array  # how many equal draws it rests on; for AUC, about the rows of the rarer class
    slope: Array  # how far the metric moves when `value` rises by 1
    complete: Array  # 1 if `value` has all of the metric's noise, which an interval needs; else 0
    max_deviation: Array  # of one draw: 1 for a share, infinite for another mean, and NaN for what is no mean


def of_itself(numbering: Numbering, variance: Array, draws: Array, is_share: bool = False) -> list[Any]:
    """For a metric that is tested by its own value, and not by a loss that it is made from."""
    values, ones = numbering.values, np.ones(numbering.size)
    max_deviation = np.where(is_share & (values >= 0) & (values <= 1), 1, np.nan)
    return numbering.shaped(values, variance, draws, ones, ones, max_deviation)


def _restored(state: Held, dump: dict[str, Any]) -> Held:
    changed = state.empty()
    changed.slots = state.slots
    changed.restore(DumpReader(dump))
    return changed


def of_mean(formula: Formula, sums: Sums, *others: State) -> list[Any]:
    """For a function of a mean of rows. With further states, as for R², that mean has part of the noise."""
    numbering, dump = Numbering(formula(sums, *others)), sums.dump()
    variance, draws = mean_variance(sums)

    def moved(shift: Array | float, scale: float = 1) -> Array:
        """How far the metric moves if the mean rises by `shift`, and weights are multiplied by `scale`."""
        changed = dump["sums"] * scale
        changed[1] += np.nan_to_num(shift) * changed[0]
        return numbering.flat(formula(_restored(sums, dump | {"sums": changed}), *others)) - numbering.values

    if numbering.size == draws.size:
        mean, variance, draws = (each.ravel() for each in (sums.mean, variance, draws))
        step = _STEP * np.fmax(np.sqrt(variance), np.abs(mean)) + 1e-300
        _, total, _, cross, second = sums.sums.reshape(5, -1)
        zeros_and_ones = np.isclose(cross, second, rtol=1e-9, atol=0) & (total >= 0)
        slope = moved(step.reshape(sums.mean.shape)) / step
    else:  # several outputs are averaged, and their covariances are not kept: assume the largest
        mean, slope, zeros_and_ones = numbering.values, np.ones(numbering.size), np.zeros(numbering.size)
        variance = np.square(moved(_STEP * np.sqrt(variance)) / _STEP)
        draws = draws[numbering.slot, 0]
    # A total has no test, since two sets of rows differ in it by their sizes alone.
    is_total = (np.abs(moved(0, scale=2)) > 1e-9 * np.abs(numbering.values)) & (not others)
    variance, complete = np.where(is_total, np.nan, variance), np.full(numbering.size, float(not others))
    return numbering.shaped(mean, variance, draws, slope, complete, np.where(zeros_and_ones, 1, np.inf))


def of_table(
    formula: Formula, table: LabelTable, *others: State, filling: Sequence[Formula] = ()
) -> list[Any]:
    """For a smooth function of a table of label pairs, by the delta method.

    `filling` has the formula twice: with 0, and with 1, in place of each ratio 0/0. The truth could be
    anywhere between those two values, so their gap counts as noise.
    """
    numbering, dump = Numbering(formula(table, *others)), table.dump()
    slot, true, predicted, weight, squares = (dump[name] for name in Pairs._fields)

    def plus(slots: Array, rows: Array, columns: Array, weights: Array) -> Array:
        """The metric, with these weights added to these cells of the table."""
        signals.deliver()
        more = {"slot": slots, "true": rows, "predicted": columns, "weight": weights, "squares": weights * 0}
        changed = dump | {name: np.concatenate([dump[name], column]) for name, column in more.items()}
        return numbering.flat(formula(_restored(table, changed), *others))

    # Derivatives come from nudging one cell of each slot at a time. A large table nudges several cells at
    # once, with random signs, so that their cross terms cancel on average.
    turn, direction = np.divmod(np.arange(len(slot)) - slot.searchsorted(slot), _MAX_DIRECTIONS)
    up = (np.random.default_rng(0).random(len(slot)) < 0.5) | (turn == 0)
    pairs, nudge, variance = (slot, true, predicted), _STEP * np.sqrt(squares), 0.0 * numbering.values
    for number in range(direction.max(initial=-1) + 1):
        rise, fall = (np.flatnonzero((direction == number) & (up == side)) for side in (True, False))
        higher = plus(*(column[rise] for column in (*pairs, nudge)))
        lower = plus(*(column[fall] for column in (*pairs, nudge))) if len(fall) else numbering.values
        variance += np.square((higher - lower) / _STEP)

    # A value rests on n draws if one more row of each class moves it by 1 / (n + 1), right against wrong.
    tables = table.slots * (table.outputs or 1)
    total, total_squares = totals(slot, weight, tables), totals(slot, squares, tables)
    slots, labels, mistaken = _one_row_a_class(slot, true, predicted, max(len(table.read()[0]), 1))
    right, wrong = (plus(slots, labels, each, (total_squares / total)[slots]) for each in (labels, mistaken))
    draws = (total * total / total_squares)[:: table.outputs or 1][numbering.slot]
    with_one_more = np.fmax(1, np.abs(numbering.values)) / np.abs(right - wrong)
    count = np.fmin(np.maximum(with_one_more - 1, with_one_more / 2), draws)
    if filling:
        least, most = (numbering.flat(each(table, *others)) for each in filling)
        variance, count = variance + np.square(most - least), np.fmin(count, 1 / (most - least))
    return of_itself(numbering, variance, count, is_share=True)


def _one_row_a_class(slot: Array, true: Array, predicted: Array, classes: int) -> tuple[Array, Array, Array]:
    """The slot and label of a row for each class in each slot, and another class there to mistake it for."""
    if classes == 2:  # a slot may well lack the rare class, and is then all the less sure
        true, predicted = np.zeros_like(true), np.ones_like(true)
    slots, labels = np.divmod(np.unique([slot * classes + true, slot * classes + predicted]), classes)
    first, last = slots.searchsorted(slots), slots.searchsorted(slots, "right") - 1
    following = np.where(np.arange(len(slots)) < last, np.roll(labels, -1), labels[first])
    return slots, labels, np.where(first < last, following, (labels + 1) % classes)


def of_ratio(formula: Formula, below: Sums, above: Sums) -> list[Any]:
    """For one mean over another, tested by their difference. Their covariance is taken to be the worst."""
    (of_below, draws), (of_above, _) = mean_variance(below), mean_variance(above)
    gap, variance = above.mean - below.mean, np.square(np.sqrt(of_below) + np.sqrt(of_above))
    fields = gap, variance, draws, 1 / below.mean, np.zeros_like(gap), np.full_like(gap, np.inf)
    return Numbering(formula(below, above)).shaped(*(field[:, 0] for field in fields))


def of_calibration(formula: Formula, came_true: Sums, chances: Sums) -> list[Any]:
    """For a norm of the gaps in bins. Its noise, bias and all, is about that norm of the bins' own errors."""
    numbering, dump = Numbering(formula(came_true, chances)), came_true.dump()
    spread = np.maximum(*(each.mean * (1 - each.mean) for each in (came_true, chances)))
    errors = np.sqrt(spread / mean_variance(came_true)[1])
    dump["sums"][1] = np.nan_to_num(chances.mean + errors) * came_true.weight
    noise, draws = (
        _MARGIN * numbering.flat(formula(_restored(came_true, dump), chances)),
        row_draws(came_true),
    )
    return of_itself(numbering, noise * noise + numbering.values / draws, draws)


def _quantile_noise(run: Run, share: float) -> tuple[float, float]:
    """A standard error, from the order statistics far out on the side where they spread more; and a count."""
    if not run.draws:
        return math.nan, math.nan
    draws = run.draws
    shares = share + FAR * math.sqrt(share * (1 - share) / draws) * np.array([-1, 0, 1])
    low, high = quantiles(run, shares.clip(0, 1))
    return max(high[1] - low[0], high[2] - low[1]) / FAR, draws * min(share, 1 - share)


def of_quantile(formula: Formula, values: Values, share: float) -> list[Any]:
    """For the quantile at `share` of each output, or their mean."""
    numbering = Numbering(formula(values))
    error, count = np.reshape([_quantile_noise(store.run(), share) for store in values.read()], (-1, 2)).T
    if len(error) > numbering.size:
        error, count = error.reshape(values.slots, -1).max(axis=1), count[:: values.width]
    return of_itself(numbering, error * error, count)

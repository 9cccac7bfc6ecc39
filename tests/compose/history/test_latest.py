"""A dashboard gets each group's latest complete window, or the open one until there is one."""

import numpy as np
import pytest

import aggregators as ag
from aggregators.compose.history.latest import late_by_group, latest_windows, sections_with_partial


def fed(agg, times, keys):
    """Each row's error is its time, so a value tells its window."""
    agg.update(np.zeros(len(times)), times, time=times, key=keys)
    return agg


def latest(agg):
    with agg._reading() as result:
        ((_, section),) = sections_with_partial(result)
        lines = section.take(list(latest_windows(section)))
        key = next(key for key in lines.keys if not key.is_time)
        return dict(zip(key.values, lines.answers(), strict=True))


@pytest.mark.parametrize(
    "nested",
    [
        lambda **options: ag.GroupBy(ag.Windowed(ag.MAE(), 10, **options), "key"),
        lambda **options: ag.Windowed(ag.GroupBy(ag.MAE(), "key"), 10, **options),
    ],
)
def test_the_latest_complete_window_of_each_group(nested):
    times, keys = [1, 11, 21, 2, 22], ["a", "a", "a", "quiet", "new"]
    assert latest(nested()) == {}
    assert latest(fed(nested(), times, keys)) == {"a": 11, "quiet": 2, "new": 22}
    assert latest(fed(nested(), [*times * 5, 4e9], [*keys * 5, "a"])) == {"a": 11, "quiet": 2, "new": 22}
    live = fed(nested(lateness=5), times, keys)
    live.advance(22)
    assert latest(live) == {"a": 1, "quiet": 2, "new": 22}
    live.advance(35)
    assert latest(live) == latest(live.pop_closed()) == {"a": 21, "quiet": 2, "new": 22}


def test_late_rows_by_group_outlast_their_windows():
    live = fed(ag.GroupBy(ag.Windowed(ag.MAE(), 10, lateness=0), "key"), [1, 2], ["a", "b"])
    live.advance(50)
    fed(live, [3, 4], "b").pop_closed()
    assert late_by_group(live) == [({"key": "a"}, 0), ({"key": "b"}, 2)]

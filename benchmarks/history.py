"""What a question to a large archive costs, beside merging only the windows that it selects."""

import numpy as np

import aggregators as ag
from benchmarks import data
from benchmarks.harness import Side, check_agreement, print_table, section, timed

HOUR, DAY, GROUPS = 3600, 86400, 20
ROWS_PER_WINDOW = 50
TURNS = 15  # each side takes milliseconds


@section("One group's week, from 90 days of hours in 20 groups")
def history(scale: float) -> None:
    days = max(7, round(90 * scale))
    rows, start = days * 24 * GROUPS * ROWS_PER_WINDOW, (days - 7) // 2 * DAY
    end, (y_true, y_pred) = start + 7 * DAY, data.binary(rows)
    time, group = np.linspace(0, days * DAY, rows, endpoint=False), data.keys(rows, GROUPS)
    report = ag.report("binary")

    week = ag.Windowed(report, "1h")
    chosen = (start <= time) & (time < end) & (group == 3)
    week.update(y_true[chosen], y_pred[chosen], time=time[chosen])
    hours = [week.select(hour, hour + HOUR).total() for hour in range(start, end, HOUR)]

    def merged() -> dict[str, float]:
        total = report.fresh()
        for hour in hours:
            total.merge(hour)
        return total.scalars()

    def line(title: str, archive: ag.Aggregator) -> list[str]:
        for batch in data.batches(y_true=y_true, y_pred=y_pred, time=time, group=group):
            archive.update(batch)
        sides: list[Side] = [
            lambda: archive.select(start, end, group=3).total().scalars(),
            merged,
            lambda: week.total().scalars(),
        ]
        for side in sides[1:]:
            check_agreement(sides[0](), side(), 1e-9, title)
        ours, by_merge, by_total = np.min([[timed(side)[0] for side in sides] for _ in range(TURNS)], axis=0)
        return [title, f"{ours * 1e3:.1f}", f"{ours / by_merge:.2f}x", f"{ours / by_total:.2f}x"]

    print_table(
        ["Archive", "Question, ms", "Over 168 calls of merge()", "Over total() of that week alone"],
        (
            line("Windows in groups", ag.GroupBy(ag.Windowed(report, "1h"), "group")),
            line("Groups in windows", ag.Windowed(ag.GroupBy(report, "group"), "1h")),
        ),
    )

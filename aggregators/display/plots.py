"""`agg.plot()`: an aggregator's natural picture, on matplotlib."""

from __future__ import annotations

from importlib.util import find_spec
from typing import Any

from aggregators.core.aggregator import Aggregator
from aggregators.core.questions import Interval
from aggregators.display.pictures import natural_chart
from aggregators.display.survey import surveys
from aggregators.display.views import viewing


def require_matplotlib() -> None:
    if not find_spec("matplotlib"):
        raise ImportError("plots need matplotlib, which is in an extra: in a clone, pip install '.[plot]'")


def plot(agg: Aggregator, ax: Any = None, level: float | None = None, *, metric: str | None = None) -> Any:
    """Draw on `ax`, or on a new figure, and return the axes.

    `level`, such as 0.95, adds intervals. `metric` names the member of a report or collection to draw.
    """
    require_matplotlib()
    from matplotlib.axes import Axes

    if not isinstance(ax, Axes | None):
        raise TypeError(f"ax must be one matplotlib Axes, not {ax!r:.60}; pass level= and metric= by keyword")
    with viewing(agg) as views:
        found = surveys(views, None if level is None else Interval(level), metric)
        chart = natural_chart(next((survey for survey in found if survey.asked), found[0]))
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(layout="constrained")[1]
    chart.draw(ax)
    return ax

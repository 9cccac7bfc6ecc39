"""The kinds of picture. Each holds a small amount of finished data, and can draw it on matplotlib axes."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal, NamedTuple

import numpy as np

from aggregators._util.arrays import Array
from aggregators.display import text
from aggregators.display.fonts import literal

GUIDE: dict[str, Any] = {"color": "0.55", "linewidth": 0.9, "linestyle": "--", "zorder": 1}
MAX_MARKED_POINTS = 60
MAX_ANNOTATED_CLASSES = 12
_DET_TICKS = np.array([0.001, 0.01, 0.05, 0.2, 0.5, 0.8, 0.95, 0.99, 0.999])


class Point(NamedTuple):
    """A value to show, and its interval if one is known."""

    value: float
    low: float = math.nan
    high: float = math.nan

    def __str__(self) -> str:
        ends = text.span(self.low, self.high)
        return text.number(self.value) + (f" ({ends})" if ends else "")


class Trace(NamedTuple):
    """One line of a chart, with the ends of each point's interval if there are any."""

    name: str
    x: Any
    y: Array
    ends: Array | None = None


@dataclass
class Chart:
    """`note` says how to read the picture, and what it leaves out."""

    title: str
    note: str

    def draw(self, ax: Any) -> None:
        self.marks(ax)
        ax.set_title(self.title, pad=19 if self.note else None, **literal(self.title))
        if self.note:
            place = {"xycoords": "axes fraction", "xytext": (0, 6), "textcoords": "offset points"}
            look = {"ha": "center", "fontsize": "small", "color": "0.4"}
            ax.annotate(self.note, (0.5, 1), **place, **look, **literal(self.note))

    def marks(self, ax: Any) -> None:
        """Draw all but the title and the note."""
        raise NotImplementedError


def _grid(ax: Any, axis: str = "both") -> None:
    ax.grid(True, axis=axis, color="0.5", alpha=0.18, linewidth=0.7)
    ax.set_axisbelow(True)
    ax.spines[["top", "right"]].set_visible(False)


def _legend(ax: Any, place: str) -> None:
    """Name every line of ours on the axes, those of earlier plots too."""
    ours = [line for line in ax.lines if line.get_gid() == "trace"]
    theirs = [each for each in ax.get_legend_handles_labels()[0] if each not in ours]
    if handles := ours + theirs:
        # Names are filled in afterwards, since matplotlib drops those that start with an underscore.
        blanks = ["-"] * len(handles)
        legend = ax.legend(handles, blanks, loc=place, fontsize="small", edgecolor="none", handlelength=1.3)
        legend.set_in_layout(False)
        for entry, handle in zip(legend.get_texts(), handles, strict=True):
            entry.set(text=handle.get_label(), **literal(handle.get_label()) if handle in ours else {})


def _line(ax: Any, name: str, x: Any, y: Array, **style: Any) -> Any:
    return ax.plot(x, y, **style, **{"label": name, "gid": "trace"} if name else {})[0].get_color()


def _probit(rates: Array) -> Array:
    from statistics import NormalDist

    return np.array(list(map(NormalDist().inv_cdf, np.clip(rates, 1e-9, 1 - 1e-9))))


@dataclass
class Curves(Chart):
    """Curves on the unit square. `chance` is the precision of guessing."""

    kind: Literal["roc", "pr", "det", "reliability"]
    traces: Sequence[Trace]
    chance: float = math.nan

    def marks(self, ax: Any) -> None:
        x_name, y_name, corner = {
            "roc": ("False positive rate", "True positive rate", "lower right"),
            "pr": ("Recall", "Precision", "best"),
            "det": ("False positive rate", "False negative rate", "upper right"),
            "reliability": ("Mean predicted probability", "Observed share", "upper left"),
        }[self.kind]
        for name, x, y, ends in self.traces:
            if self.kind == "det":
                _line(ax, name, _probit(x), _probit(y))
            elif self.kind == "reliability":
                color = _line(ax, name, x, y, marker="o" if len(x) <= MAX_MARKED_POINTS else "", markersize=4)
                if ends is not None:
                    ax.vlines(x, *ends, color=color, linewidth=1, alpha=0.6)
            else:  # steps, so that the area under a precision-recall curve is its average precision
                _line(ax, name, x, y, drawstyle="steps-pre" if self.kind == "pr" else "default")
        limits = (-0.015, 1.015)
        if self.kind == "reliability":  # the probabilities of a rare event all lie near 0
            parts = (part for trace in self.traces for part in trace[1:] if part is not None)
            top = min(1.0, 1.1 * max((np.nanmax(part, initial=0) for part in parts), default=0)) or 1.0
            limits = -0.015 * top, 1.015 * top
        if self.kind == "det":
            limits, names = (-3.2, 3.2), [f"{rate * 100:g}%" for rate in _DET_TICKS]
            for axis in ax.xaxis, ax.yaxis:
                axis.set_ticks(_probit(_DET_TICKS), names, fontsize="small")
        guide = {"pr": (self.chance, self.chance), "det": limits[::-1]}.get(self.kind, limits)
        ax.plot(limits, guide, **GUIDE)
        ax.set(xlabel=x_name, ylabel=y_name, xlim=limits, ylim=limits)
        _grid(ax)
        _legend(ax, corner)


@dataclass
class Matrix(Chart):
    """A confusion matrix. `shares`, from 0 to 1, shade the cells."""

    row_names: Sequence[str]
    column_names: Sequence[str]
    cells: Array
    shares: Array
    axis_names: tuple[str, str] = "Predicted", "True"

    def marks(self, ax: Any) -> None:
        height, width = self.cells.shape
        edges = np.arange(width + 1) - 0.5, np.arange(height + 1) - 0.5
        ax.pcolormesh(*edges, self.shares, cmap="Blues", vmin=0, vmax=1, edgecolors="white", linewidth=0.6)
        if max(height, width) <= MAX_ANNOTATED_CLASSES or width <= 4:
            whole = bool((self.cells == self.cells.round()).all())
            size = "medium" if max(height, width) <= 4 else "small" if width <= 6 else "x-small"
            for (row, column), cell in np.ndenumerate(self.cells):
                shown = text.brief(cell) if width > 4 else text.amount(cell) if whole else text.number(cell)
                color = "white" if self.shares[row, column] > 0.55 else "0.1" if cell else "0.6"
                ax.text(column, row, shown, ha="center", va="center", color=color, fontsize=size)
        size = "medium" if max(height, width) <= MAX_ANNOTATED_CLASSES else "x-small"
        crowded = width * max(map(len, self.column_names)) > 40
        slant = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if crowded else {}
        ax.set_xticks(range(width), self.column_names, fontsize=size, **slant, **literal(*self.column_names))
        ax.set_yticks(range(height), self.row_names, fontsize=size, **literal(*self.row_names))
        ax.set(xlabel=self.axis_names[0], ylabel=self.axis_names[1], ylim=(height - 0.5, -0.5))
        ax.tick_params(length=0)
        ax.spines[:].set_visible(False)
        ax.grid(False)


@dataclass
class Dots(Chart):
    """Named estimates from top to bottom, beside a line at `reference`."""

    names: Sequence[str]
    estimates: Sequence[Point]
    reference: float = math.nan
    x_name: str = ""

    def marks(self, ax: Any) -> None:
        places, (values, lows, highs) = np.arange(len(self.names)), np.array(self.estimates, float).T
        size = "medium" if len(places) <= 12 else "small"
        color = _line(ax, "", values, places, marker="o", linestyle="", markersize=5.5)
        ax.hlines(places, lows, highs, color=color, linewidth=1.6, alpha=0.55)
        beside = ax.get_yaxis_transform()
        for place, value in enumerate(values):
            ax.text(1.02, place, text.number(value), transform=beside, va="center", size=size)
        if math.isfinite(self.reference):
            ax.axvline(self.reference, **GUIDE)
        ax.set_yticks(places, self.names, fontsize=size, **literal(*self.names))
        ax.set_ylim(len(places) - 0.4, -0.6)
        ax.set_xlabel(self.x_name, **literal(self.x_name))
        ax.locator_params(axis="x", nbins=4)
        ax.tick_params(axis="y", length=0)
        _grid(ax)
        ax.spines["left"].set_visible(False)


def _date_axis(ax: Any, zone: Any) -> None:
    import matplotlib.dates
    from matplotlib.ticker import LinearLocator

    dates: Any = matplotlib.dates  # it has no annotations
    traces = (line for line in ax.lines if line.get_transform() is ax.transData)
    times = np.concatenate([dates.date2num(line.get_xdata()) for line in traces])
    first, last = times.min(), times.max()
    ends = dates.date2num([datetime.min, datetime.max.replace(microsecond=0)])
    margin = (last - first) / 25 or 1 / 24  # in days
    ax.set_xlim(np.clip([first - margin, last + margin], *ends))
    if np.min(np.abs(ends - [first, last])) > 25 * margin:
        locator = dates.AutoDateLocator(zone, minticks=3, maxticks=7)
        ax.xaxis.set(major_locator=locator, major_formatter=dates.ConciseDateFormatter(locator, zone))
    else:  # round ticks could fall outside the calendar, as with a stray 9999-12-31
        ax.xaxis.set(major_locator=LinearLocator(3), major_formatter=dates.DateFormatter("%Y-%m-%d", zone))


@dataclass
class Timeline(Chart):
    """Values along an ordered axis, such as time. A NaN breaks the line."""

    x_name: str
    traces: Sequence[Trace]
    reference: float = math.nan

    def marks(self, ax: Any) -> None:
        for name, x, y, ends in self.traces:
            known = np.r_[False, np.isfinite(y), False]
            alone = known[1:-1] & ~(known[:-2] | known[2:])  # these have no line and no band
            marked = known[1:-1] if len(y) * len(self.traces) <= MAX_MARKED_POINTS else alone
            style = {"marker": "o", "markersize": 3.5, "markevery": marked} if marked.any() else {}
            color = _line(ax, name, x, y, linewidth=1.5 if len(y) < 200 else 0.9, **style)
            if ends is not None:
                alpha = 0.16 if len(self.traces) < 3 else 0.07
                ax.fill_between(x, *ends, color=color, alpha=alpha, linewidth=0)
                ax.vlines([x[at] for at in np.flatnonzero(alone)], *ends[:, alone], color=color, alpha=0.4)
        if math.isfinite(self.reference):
            ax.axhline(self.reference, **GUIDE)
        if any(isinstance(start, datetime) for start in self.traces[0].x[:1]):
            _date_axis(ax, self.traces[0].x[0].tzinfo)
        elif np.asarray(self.traces[0].x).dtype.kind == "i":
            ax.locator_params(axis="x", integer=True)
        ax.set_xlabel(self.x_name, **literal(self.x_name))
        _grid(ax)
        _legend(ax, "best")


@dataclass
class Notice(Chart):
    """Words where there is nothing to draw yet."""

    message: str

    def marks(self, ax: Any) -> None:
        ax.text(0.5, 0.5, self.message, transform=ax.transAxes, ha="center", va="center", color="0.4")
        ax.set(xticks=[], yticks=[])

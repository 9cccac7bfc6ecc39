"""A chart as SVG for a page. Its text stays text, so the browser draws any script and can search it."""

from __future__ import annotations

import io
import re
import threading
import warnings
from html import escape
from typing import Any

from aggregators.display.charts import Chart

SIZE = 4.9, 3.3  # inches
COLORS = ["#2263b4", "#e07b18", "#1f9470", "#c2417b", "#7a5bc2", "#6b7280"]
_STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",
    "svg.hashsalt": "aggregators",  # the same page each time
    "font.sans-serif": ["Arial", "Liberation Sans", "Helvetica", "DejaVu Sans"],
    "font.size": 10,
    "axes.titlesize": 11.5,
    "axes.titleweight": "bold",
    "axes.prop_cycle": f"cycler(color={COLORS})",
    "axes.edgecolor": "#aab2bd",
    "axes.labelcolor": "#48525f",
    "text.color": "#1c2430",
    "xtick.color": "#aab2bd",
    "ytick.color": "#aab2bd",
    "xtick.labelcolor": "#48525f",
    "ytick.labelcolor": "#48525f",
}
_settings_lock = threading.Lock()  # matplotlib's settings are global


def _shortened(tag: re.Match[str]) -> str:
    """A tag on one line, with two decimals to each number."""
    return re.sub(r"(\.\d\d)\d+|\s*\n\s*", lambda found: found[1] or " ", tag[0])


def svg(chart: Chart) -> str:
    from matplotlib import style
    from matplotlib.figure import Figure

    out = io.StringIO()
    with _settings_lock, style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure = Figure(SIZE, layout="constrained")
        chart.marks(figure.add_subplot())
        figure.savefig(out, format="svg", metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]))
    size, body = re.search(r'<svg [^>]*(viewBox="[^"]*")[^>]*>(.*)', out.getvalue(), re.DOTALL).groups()  # type: ignore[union-attr]
    body = re.sub(r'<g id="[^"]*"', "<g", body)  # every chart has the same ids
    body = re.sub(r"<[^>]*>", _shortened, body)
    body = re.sub(r">\n *<", "><", body)
    return f'<svg {size} role="img" aria-label="{escape(chart.title)}">{body}'

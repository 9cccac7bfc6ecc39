"""Every metric and report, under every wrapper, gives a plot, a notebook table and a page."""

import io
from xml.etree import ElementTree

import numpy as np
import pytest
from display_cases import WRAPPERS, Document, fed, filled
from matplotlib.figure import Figure

import aggregators as ag
from aggregators.display import html
from aggregators.display.svg import svg
from aggregators.testing import REGISTRY, sample_batch

pytestmark = pytest.mark.filterwarnings("error")

MLNET = [(ag.report(task, "mlnet"), task) for task in ("multiclass", "regression", "cluster", "ranking")]
MLNET += [
    (ag.report("binary", "mlnet", calibrated=False), "binary"),
    (ag.report("anomaly", "mlnet"), "binary"),
]
BUFFERED = [
    (ag.report("binary", buffer=each), "binary") for each in (ag.Sketch(4096), ag.Reservoir(20, seed=0))
]
WHOLE_QUERIES = [(ag.report("ranking", whole_queries=True), "ranking")]


@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_everything_can_be_shown(wrapper, monkeypatch):
    drawn, shown = set(), 0

    def each_kind_once(chart):
        if (kind := (type(chart), chart.note, getattr(chart, "kind", None))) not in drawn:
            drawn.add(kind)
            assert ElementTree.fromstring(svg(chart).replace("xlink:", "")).findall(".//text")
        return ""

    monkeypatch.setattr(html, "svg", each_kind_once)
    for template, data in [*REGISTRY, *MLNET, *BUFFERED, *WHOLE_QUERIES]:
        try:
            agg = filled(WRAPPERS[wrapper](template), data)
        except (TypeError, ValueError):  # a nesting with no meaning, which the library refuses
            continue
        shown += 1
        assert Document(html.page(agg, level=0.9)).tags & {"dl", "table", "figure"}, agg
        assert (table := agg._repr_html_()) is None or Document(table).tables, agg
        ax = Figure().add_subplot()
        if (
            "ConfusionMatrix" in repr(template)
            and ("GroupBy" in repr(agg) or "Windowed" in repr(agg))
            and wrapper != "collection"
        ):
            with pytest.raises(TypeError, match="no single number"):
                agg.plot(ax)
        elif not agg.plot(ax, 0.9).has_data():
            assert ax.texts[0].get_text() == "Undefined in every window.", agg
            assert np.isnan(list(agg.table().values())[-1]).all(), agg
    assert shown > 0.75 * len(REGISTRY)


def by_time(metric, *columns, **keywords):
    return fed(ag.Windowed(metric, 1), *columns, **keywords)


EXTREMES = {
    "infinite scores": lambda: fed(ag.report("anomaly"), [0, 1, 0, 1], [-np.inf, np.inf, 0, np.inf]),
    "infinite values": lambda: fed(ag.GroupBy(ag.BestThreshold(), "k"), [1, 1, 0], [1, 2, 0], k=[0, 1, 1]),
    "only undefined values": lambda: by_time(ag.AUC(), [1, 1], [0.1, 0.2], time=[0, 1]),
    "undefined at a date": lambda: by_time(ag.AUC(), [1], [0.1], time=np.array(["2026-01-01"], "M8[s]")),
    "one window": lambda: by_time(ag.MAE(), [1], [2], time=np.array(["2026-01-01"], "M8[s]")),
    "far dates": lambda: by_time(
        ag.MAE(), [1, 1], [2, 3], time=np.array(["0001-01-02", "9999-12-30"], "M8[s]")
    ),
    "huge errors": lambda: fed(ag.GroupBy(ag.MAE(), "k"), [0, 0], [1e100, 1e-300], k=[0, 1]),
    "no weight": lambda: fed(ag.GroupBy(ag.report("binary"), "k"), [0, 1], [0.2, 0.6], [0, 0], k=[0, 1]),
    "no weight at thresholds": lambda: fed(ag.MetricAtThresholds(), [0, 1], [0.2, 0.6], [0, 0]),
    "no weight in bins": lambda: fed(ag.CalibrationCurve(strategy="quantile"), [0, 1], [0.2, 0.6], [0, 0]),
    "one row": lambda: fed(ag.Compare(ag.report("binary"), "a", "b"), [1], a=[0.3], b=[0.6]),
    "wide keys": lambda: fed(
        ag.GroupBy(ag.MAE(), list("abcdefgh")), [0], [1], **{k: ["W" * 999] for k in "abcdefgh"}
    ),
    "wide legend": lambda: fed(
        ag.GroupBy(ag.Windowed(ag.MAE(), 1), list("abcd")),
        [0],
        [1],
        time=[0],
        **{k: ["W" * 999] for k in "abcd"},
    ),
    "deep ranking": lambda: fed(ag.report("ranking", k=300), sample_batch("ranking")),
    "windows of windows": lambda: fed(
        ag.Windowed(ag.Windowed(ag.MAE(), 1), 4), [0] * 9, [1] * 9, time=range(9)
    ),
}


@pytest.mark.parametrize("case", EXTREMES)
def test_extreme_results_are_drawn_quietly(case):
    agg = EXTREMES[case]()
    assert "<figure>" in html.page(agg, level=0.95)
    agg.plot(Figure(layout="constrained").add_subplot(), 0.95).figure.savefig(io.BytesIO())

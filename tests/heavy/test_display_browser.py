"""The page in headless Chromium, opened from a file."""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from display_cases import AWKWARD, WRAPPERS, fed, filled
from playwright.sync_api import sync_playwright

import aggregators as ag
from aggregators.display.html import page

EXAMPLE = Path(__file__).parents[2] / "examples" / "predictions.csv"
QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
CLIPPED_TEXT = """[...document.querySelectorAll("svg text")].filter(text => {
    const inner = text.getBoundingClientRect(), outer = text.closest("svg").getBoundingClientRect();
    return inner.left < outer.left - 2 || inner.right > outer.right + 2;
}).map(text => text.textContent)"""


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium")
    assert chromium, "these tests need Chromium on the PATH"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET)


@pytest.fixture
def show(browser, tmp_path):
    """Open a page offline, and check that it loads nothing else, logs nothing and fits the window."""
    context = browser.new_context(offline=True)

    def opened(html, width=1200):
        file, tab, events = tmp_path / "page.html", context.new_page(), []
        file.write_text(html, encoding="utf-8")
        tab.set_viewport_size({"width": width, "height": 800})
        tab.on("request", lambda request: events.append(request.url))
        tab.on("console", lambda message: events.append(message.text))
        tab.goto(file.as_uri())
        assert events == [file.as_uri()]
        assert tab.evaluate("document.documentElement.scrollWidth") <= width
        assert tab.evaluate(CLIPPED_TEXT) == []
        return tab

    yield opened
    context.close()


def test_the_commands_page(show, tmp_path):
    options = ["--y-true", "label", "--y-pred", "score", "--by", "segment", "--html", tmp_path / "out.html"]
    subprocess.run([sys.executable, "-m", "aggregators", "evaluate", "binary", EXAMPLE, *options], check=True)
    tab = show((tmp_path / "out.html").read_text("utf-8"))
    assert tab.locator("dd").first.inner_text() == "0.838"
    assert tab.locator("tbody th").all_inner_texts() == ["under 40", "60 and over", "40 to 49", "50 to 59"]
    assert tab.get_by_role("img", name="ROC curve").bounding_box()["width"] > 400


@pytest.mark.parametrize("wrapper", ["sliding groups", "bootstrapped groups", "compared slices"])
def test_fits_wide_and_narrow_windows(show, wrapper):
    html = page(filled(WRAPPERS[wrapper](ag.report("binary")), "binary"), level=0.95)
    for width in 1400, 700, 340:
        boxes = [chart.bounding_box() for chart in show(html, width).locator("svg").all()]
        assert len(boxes) >= 6
        assert all(box["width"] > 280 and box["height"] > 180 for box in boxes)


def test_users_text_stays_text(show):
    keys = np.array([*AWKWARD, "W" * 500], object)
    agg = ag.GroupBy(ag.Collection({"accuracy": ag.Accuracy(), "matrix": ag.ConfusionMatrix()}), "<u>")
    tab = show(page(fed(agg, keys, keys, **{"<u>": keys}), title=AWKWARD[0]), width=340)
    assert tab.title() == tab.locator("h1").inner_text() == AWKWARD[0]
    assert tab.locator("script, img, u").count() == 0
    assert set(tab.locator("tbody th").all_inner_texts()) >= set(AWKWARD) - {AWKWARD[4]}
    assert set(tab.locator("svg text").all_text_contents()) >= {
        "$a_$ and $\\b$",
        "_hidden",
        "日本語",
        "R&D &amp;",
    }

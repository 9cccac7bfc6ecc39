"""Write docs/report.png: part of the example file's HTML report. It needs Chromium, Playwright and pandas."""

import io
import shutil
from pathlib import Path

import pandas as pd
from PIL import Image
from playwright.sync_api import sync_playwright

import aggregators as ag
from aggregators.display.html import page

ROOT = Path(__file__).parents[1]
OFFLINE = ["--disable-background-networking", "--disable-component-update"]
SHORTEN = """
    const figures = document.querySelectorAll("figure");
    figures[0].parentNode.replaceChildren(figures[0], figures[4]);
    document.querySelectorAll("h2, h2 + .charts, footer, .tiles + p, .tiles > :nth-child(n + 7)")
        .forEach(each => each.remove());
    document.querySelector("main").style.padding = "20px 24px 10px";
"""


def main() -> None:
    report = ag.GroupBy(ag.report("binary", columns={"y_true": "label", "y_pred": "score"}), by="segment")
    report.update(pd.read_csv(ROOT / "examples" / "predictions.csv"))
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=OFFLINE)
        tab = browser.new_page(viewport={"width": 1010, "height": 400}, device_scale_factor=1.5)
        tab.set_content(page(report, title="predictions.csv", level=0.95))
        tab.evaluate(SHORTEN)
        picture = Image.open(io.BytesIO(tab.screenshot(full_page=True)))
    picture.convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE).save(
        ROOT / "docs" / "report.png", optimize=True
    )


if __name__ == "__main__":
    main()

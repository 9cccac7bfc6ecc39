"""Filled aggregators of every shape, and a reader of HTML, for the display tests."""

from html.parser import HTMLParser

import numpy as np

import aggregators as ag
from aggregators.testing import sample_batch

AWKWARD = [
    "<script>document.title='x'</script>",
    '"><img src=x>',
    "$a_$ and $\\b$",
    "_hidden",
    "nul\0 bell\a\nline",
    "日本語",
    "مرحبا",
    "R&D &amp;",
]

WRAPPERS = {
    "plain": lambda agg: agg.fresh(),
    "groups": lambda agg: ag.GroupBy(agg, "key"),
    "windows": lambda agg: ag.Windowed(agg, 60),
    "sliding groups": lambda agg: ag.GroupBy(ag.Windowed(agg, 60, 25), "key"),
    "windows of groups": lambda agg: ag.Windowed(ag.GroupBy(agg, "key"), 60),
    "decayed": lambda agg: ag.Decayed(ag.GroupBy(agg, "key"), 100),
    "rolling": lambda agg: ag.Rolling(agg, 50),
    "rolling groups": lambda agg: ag.GroupBy(
        ag.Collection({"recent": ag.Rolling(agg, 20), "all": agg}), "key"
    ),
    "bootstrap": lambda agg: ag.Bootstrap(agg, 8, 0),
    "bootstrapped groups": lambda agg: ag.Bootstrap(ag.GroupBy(agg, "key"), 8, 0),
    "compared": lambda agg: ag.Compare(agg, "y_pred", "old", replicates=8),
    "compared slices": lambda agg: ag.Compare(
        ag.GroupBy(ag.Windowed(agg, 100), "key"), "y_pred", "old", replicates=8
    ),
    "collection": lambda agg: ag.Collection({"all": agg, "sliced": ag.GroupBy(agg, "key")}),
    "join": lambda agg: ag.LabelJoin(ag.GroupBy(agg, "key"), on="id"),
}


def fed(agg, *arguments, **columns):
    agg.update(*arguments, **columns)
    return agg


def columns_for(data, rows=120):
    batch = sample_batch(data, rows)
    basis = batch.get("query", np.arange(rows))
    old = np.where(
        (basis % 4 == 0).reshape(-1, *[1] * (batch["y_pred"].ndim - 1)),
        batch["y_pred"][::-1],
        batch["y_pred"],
    )
    return batch | {"key": basis % 3, "time": basis * 37.0 % 200, "old": old, "id": np.arange(rows)}


def filled(agg, data):
    batch = columns_for(data)
    if isinstance(agg, ag.LabelJoin):
        agg.update_predictions(batch)
        agg.update_labels(batch)
        return agg
    return fed(agg, batch)


class Document(HTMLParser):
    """The tags of a page, all its text, and its tables as lists of rows of cells."""

    def __init__(self, html):
        super().__init__()
        self.tags, self.text, self.tables, self._in_cell = set(), "", [], False
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        if tag == "table":
            self.tables.append([])
        elif tag == "tr":
            self.tables[-1].append([])
        elif tag in ("td", "th"):
            self._in_cell = True
            self.tables[-1][-1].append("")

    def handle_endtag(self, tag):
        self._in_cell &= tag not in ("td", "th")

    def handle_data(self, data):
        self.text += data
        if self._in_cell:
            self.tables[-1][-1][-1] += data

    def column(self, heading, table=0):
        headings, *lines = self.tables[table]
        return [line[headings.index(heading)] for line in lines]

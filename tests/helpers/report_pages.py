"""What the tests of the report share: a small search, and a reader of pages."""

import base64
from html.parser import HTMLParser

import numpy as np

MARKUP = "<img src=x onerror=alert(1)><b>&amp;$\\frac{{ 7*7 }}"
QUICK = {"toys": 0, "max_order": 3}


def search(order=0, slope=0.5, level=400, bins=12, name="shape"):
    """Return a peak on a flat template, with data that a line of this slope describes."""
    x = (np.arange(bins) + 0.5) / bins
    peak = np.exp(-0.5 * ((x - 0.5) / 0.06) ** 2) * 3 * level**0.5
    counts = np.random.default_rng(3).poisson(level * (1 + slope * (x - 0.5)) + peak)
    polynomial = {"name": name, "type": "bernstein", "data": {"order": order}}
    strength = {"name": "mu", "type": "normfactor", "data": None}
    samples = [
        {"name": "background", "data": [level] * bins, "modifiers": [polynomial]},
        {"name": "signal", "data": peak.tolist(), "modifiers": [strength]},
    ]
    return {
        "version": "1.0.0",
        "channels": [{"name": "spectrum", "samples": samples}],
        "observations": [{"name": "spectrum", "data": counts.tolist()}],
        "measurements": [{"name": "search", "config": {"poi": "mu", "parameters": []}}],
    }


def verdicts(report):
    return {one.check: one.verdict for one in report.summary.verdicts}


class Page(HTMLParser):
    """A page's `tags` with their attributes, its `text`, and its decoded `images`."""

    def __init__(self, source):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(source)
        sources = [attributes["src"] for tag, attributes in self.tags if tag == "img"]
        self.images = [base64.b64decode(one.partition(",")[2]) for one in sources]
        self.sections = [attributes["id"] for tag, attributes in self.tags if tag == "section"]

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))

    def handle_data(self, data):
        self.text += data

"""The look of the figures. It holds inside `styled` alone: matplotlib's settings stay as found."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from functools import wraps
from typing import Any

import matplotlib.style
import mplhep
from matplotlib.figure import Figure

from bernhf.keywords import P, public
from bernhf.plot.labels import labels_of, using_labels

FONTS = ["TeX Gyre Heros", "DejaVu Sans"]  # the second has the glyphs that the first lacks
SMALL = 9.5
#: Between these powers of ten, an axis has its numbers written out.
PLAIN_POWERS = (-5, 6)

# M. Petroff's ten colours for colour-blind readers (arXiv:2107.02270), with red kept for signals.
RED, BLUE, ORANGE = "#bd1f01", "#3f90da", "#ffa90e"
COLOURS = (
    BLUE,
    ORANGE,
    "#94a4a2",
    "#832db6",
    "#92dadd",
    "#a96b59",
    "#b9ac70",
    "#e76300",
    "#717581",
)
GREEN, YELLOW = "#74c476", "#ffe066"
MARKERS = "os^Dv<>P"
GREY, PALE = "0.45", "0.92"

#: Keywords of a thin line to guide the eye, and of the hatched band of a model's uncertainty.
GUIDE: Mapping[str, Any] = {"color": GREY, "linewidth": 0.8, "linestyle": (0, (4, 3))}
HATCHED: Mapping[str, Any] = {
    "facecolor": "none",
    "edgecolor": "0.25",
    "hatch": "/////",
    "linewidth": 0,
}

# mplhep's sizes are for a figure ten inches wide; these are for a column of a paper.
_SIZES = {
    "font.family": FONTS,
    "font.size": 11,
    "mathtext.fontset": "stixsans",
    "mathtext.default": matplotlib.rcParamsDefault["mathtext.default"],  # with upright digits
    "axes.labelsize": 12,
    "axes.titlesize": 11,
    "axes.titlelocation": "left",
    "axes.linewidth": 1,
    "axes.axisbelow": False,
    "axes.unicode_minus": True,
    "axes.formatter.use_mathtext": True,
    "axes.formatter.useoffset": False,
    "axes.formatter.limits": PLAIN_POWERS,
    # Close to where the layout will put the panels, so that what fits can be judged beforehand.
    "figure.subplot.left": 0.11,
    "figure.subplot.right": 0.99,
    "figure.subplot.top": 0.94,
    "figure.subplot.bottom": 0.12,
    "legend.frameon": True,
    "legend.framealpha": 1,
    "legend.edgecolor": "none",
    "legend.borderpad": 0.25,
    "legend.borderaxespad": 0.8,
    "legend.fontsize": SMALL,
    "legend.labelspacing": 0.3,
    "legend.columnspacing": 1.2,
    "legend.handletextpad": 0.5,
    "lines.linewidth": 1.5,
    "lines.markersize": 4,
    "hatch.linewidth": 0.6,
    "savefig.dpi": 200,
    "pdf.fonttype": 42,  # journals refuse Type 3 fonts
    "svg.hashsalt": "bernhf",
    "agg.path.chunksize": 10_000,
    **{
        f"{axis}tick.{key}": size
        for axis in "xy"
        for key, size in {
            "labelsize": 10.5,
            "major.size": 6,
            "minor.size": 3,
            "major.pad": 4,
        }.items()
    },
}


_STYLED = ContextVar("styled", default=False)


@contextmanager
def styled() -> Iterator[None]:
    """Apply the style, whatever the caller's settings are. It also works as a decorator."""
    if _STYLED.get():
        yield
        return
    with matplotlib.style.context(["default", mplhep.style.CMS, _SIZES]):
        outside = _STYLED.set(True)
        try:
            yield
        finally:
            _STYLED.reset(outside)


def drawing(function: Callable[P, Figure]) -> Callable[P, Figure]:
    """Make a function that draws a result public. It draws in the style, with that one's labels."""

    @wraps(function)
    def draw(*args: P.args, **keywords: P.kwargs) -> Figure:
        with styled(), using_labels(labels_of(args[0] if args else keywords.get("result"))):
            return function(*args, **keywords)

    return public(draw)

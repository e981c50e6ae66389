"""CLs against the POI."""

from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bernhf.arrays import Floats
from bernhf.infer.hypotests.hypotest import LimitResult
from bernhf.infer.toy_mc.formulae_or_toys import describe_method
from bernhf.plot.canvas import Target, figure_of, legend, panels, titles
from bernhf.plot.style import GREEN, RED, YELLOW, drawing
from bernhf.plot.text import SIGMA, number, percent, shown

CLS = r"$\mathrm{CL_s}$"
_BEYOND = 1e6


def draw_bands(fill: Callable[..., Any], places: Any, band: Any, **look: Any) -> None:
    """Draw the green and yellow bands of five expected values, with `fill_between` or its twin.

    An upper edge that does not exist is taken far beyond all others: the caller sets the axis.
    """
    band = np.array(band, dtype=float)
    beyond = _BEYOND * np.nanmax(np.append(band, 0))
    band = np.where(np.isnan(band) & ~np.isnan(band[0]), beyond, band)
    for size, colour in ((1, GREEN), (2, YELLOW)):
        look |= {"color": colour, "linewidth": 0, "zorder": 1.5 - size / 10}
        fill(places, band[2 - size], band[2 + size], label=f"Expected ±{size}{SIGMA}", **look)


def draw_band_rows(ax: Axes, band: Floats) -> None:
    """Draw five expected values, (5, rows), across each row of a panel."""
    steps = np.arange(band.shape[1])[:, None] + [-0.4, 0.4, np.nan]
    draw_bands(ax.fill_betweenx, steps.ravel(), list(band.repeat(3, axis=1)))
    ax.plot(band[2].repeat(3), steps.ravel(), color="black", linewidth=1.2, label="Expected")


def _with_limit(kind: str, limit: float | None) -> str:
    return f"{kind}: no limit" if limit is None else f"{kind}: limit {number(limit)}"


@drawing
def cls_bands(result: LimitResult, *, log: bool = False, ax: Target = None) -> Figure:
    """Draw the observed CLs against the POI, over the expected one and its bands.

    Parameters
    ----------
    result
        The result of `bernhf.limit`.
    log
        Make the scale of CLs logarithmic.
    ax
        Axes to draw on; by default a new figure.

    Returns
    -------
    Figure
        The figure that was drawn on.

    Examples
    --------
    >>> w = bernhf.load("workspaces/peak_search.json")
    >>> result = bernhf.limit(w)
    >>> figure = bernhf.plot.cls_bands(result)
    """
    (one,), tests = panels(ax), result.curve(40)
    rows = [[test.test_poi, test.CLs_obs, *test.CLs_exp] for test in tests]
    x, observed, *band = np.array([[0, *[1] * 6], *rows]).T
    label = _with_limit("Observed", result.observed)
    one.plot(x, observed, color="black", marker="o" if result.tested else "", label=label)
    one.plot(x, band[2], "--", color="black", label=_with_limit("Expected", result.expected[2]))
    draw_bands(one.fill_between, x, band)
    one.axhline(1 - result.cl, color=RED, linewidth=1, label=f"{percent(result.cl)} CL")
    reach = 1.5 * max(value for value in (result.observed, *result.expected) if value is not None)
    one.set(xlim=(0, min(x[-1], reach)), xlabel=shown(result.poi), ylabel=CLS)
    one.set(yscale="log" if log else "linear", ylim=((1 - result.cl) / 100 if log else 0, 1))
    titles(one, "", describe_method(result.method, result.toys).capitalize())
    legend(one)
    one.set_yticks([tick for tick in one.get_yticks() if one.get_ylim()[0] <= tick <= 1.001])
    return figure_of(one)

"""Profile likelihoods: scans and contours."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bernhf.infer.profiling.scans import ContourResult, ScanResult
from bernhf.plot.canvas import Target, figure_of, legend, panels, titles
from bernhf.plot.style import BLUE, GREY, GUIDE, RED, SMALL, drawing
from bernhf.plot.text import SIGMA, literal, number, percent

DELTA_TWICE_NLL = r"$-2\,\Delta\ln L$"


def sigma_levels(ax: Axes, top: float) -> None:
    """Mark the rises of 1, 4 and 9 that are below `top`, and not crowded."""
    for n in (1, 2, 3):
        if top / 40 < n**2 <= top:
            ax.axhline(n**2, **GUIDE)
            beside = ax.get_yaxis_transform()
            ax.text(
                1.01, n**2, f"{n}{SIGMA}", transform=beside, color=GREY, size=SMALL, va="center"
            )


@drawing
def scan(result: ScanResult, *, ax: Target = None) -> Figure:
    """Draw the rise of -2 ln L against a parameter. The curve has a gap outside the domain.

    Parameters
    ----------
    result
        The result of `bernhf.scan`.
    ax
        Axes to draw on; by default a new figure.

    Returns
    -------
    Figure
        The figure that was drawn on.

    Examples
    --------
    >>> w = bernhf.load("workspaces/peak_search.json")
    >>> result = bernhf.scan(w)
    >>> figure = bernhf.plot.scan(result)
    """
    (one,), order = panels(ax), np.argsort(result.values)
    x, delta = np.array(result.values)[order], np.array(result.delta, dtype=float)[order]
    one.plot(x, delta, color="black", marker="o" if len(x) < 15 else "", label="Profile likelihood")
    if x[0] <= result.best <= x[-1]:
        best = f"Best fit: {number(result.best, 5)}"
        one.plot(result.best, 0, "o", color=RED, clip_on=False, zorder=3, label=best)
    top = 1.03 * np.nanmax(np.append(delta, 1))
    sigma_levels(one, top)
    one.margins(x=0)
    one.set(ylim=(0, top), xlabel=literal(result.parameter), ylabel=DELTA_TWICE_NLL)
    legend(one)
    return figure_of(one)


@drawing
def contour(result: ContourResult, *, ax: Target = None) -> Figure:
    """Draw contours of two parameters. Dots mark where a bound or the domain's edge cut one.

    Parameters
    ----------
    result
        The result of `bernhf.contour`.
    ax
        Axes to draw on; by default a new figure.

    Returns
    -------
    Figure
        The figure that was drawn on.

    Examples
    --------
    >>> w = bernhf.load("workspaces/peak_search.json")
    >>> result = bernhf.contour(w, "mu", "shape[1]", points=8)
    >>> figure = bernhf.plot.contour(result)
    """
    (one,) = panels(ax, size=(5.6, 5.0))
    one.plot(*result.best, "+", color="black", markersize=9, mew=1.5, zorder=3, label="Best fit")
    dashes = ("-", "--", ":", "-.")
    for i, line in enumerate(sorted(result.contours, key=lambda line: line.cl)):
        points = np.array([*line.points, line.points[0]], dtype=float)
        closed = np.isfinite(points).all()
        points[~np.isfinite(points)] = np.nan
        label = f"{percent(line.cl)} CL" + ("" if closed else " (does not close)")
        one.plot(*points.T, color="black", linestyle=dashes[i % 4], linewidth=1.2, label=label)
        if closed:
            one.fill(*points.T, color=BLUE, alpha=0.25, linewidth=0)
    cut = [p for c in result.contours for p, at in zip(c.points, c.clipped, strict=True) if at]
    if cut:
        one.plot(*np.transpose(cut), ".", color=RED, label="At a bound or edge")
    one.margins(0.08)
    one.set(xlabel=literal(result.parameters[0]), ylabel=literal(result.parameters[1]))
    titles(one, "", "Joint coverage" if result.joint else "Coverage of each parameter alone")
    legend(one)
    return figure_of(one)

"""Profile likelihoods: scans and contours."""

from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import PathPatch
from matplotlib.path import Path

from bernhf.arrays import Floats
from bernhf.infer.profiling.contours import ContourResult
from bernhf.infer.profiling.scans import ScanResult
from bernhf.plot.canvas import Target, figure_of, legend, panels, titles
from bernhf.plot.presentation import Reference, reference_points
from bernhf.plot.style import BLUE, GREY, GUIDE, ORANGE, RED, SMALL, drawing
from bernhf.plot.text import SIGMA, number, percent, shown, with_mathematics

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
    one.set(ylim=(0, top), xlabel=shown(result.parameter), ylabel=DELTA_TWICE_NLL)
    legend(one)
    return figure_of(one)


def _region(lines: list[Floats]) -> Path:
    """Return the inside of some closed lines. One that lies in another is a hole in it."""
    paths = [Path(line, closed=True) for line in lines]
    turned = []
    for line, path in zip(lines, paths, strict=True):
        is_hole = sum(other.contains_path(path) for other in paths if other is not path) % 2
        x, y = line.T
        is_clockwise = x[:-1] @ y[1:] < x[1:] @ y[:-1]
        turned.append(path if is_clockwise == is_hole else Path(line[::-1], closed=True))
    return Path.make_compound_path(*turned)


@drawing
def contour(
    result: ContourResult, *, reference: Reference | None = None, ax: Target = None
) -> Figure:
    """Draw contours of two parameters. Dots mark where a bound or the domain's edge cut one.

    Parameters
    ----------
    result
        The result of `bernhf.contour`.
    reference
        A point to mark, such as (1, 1), or {label: point}.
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
    dashes, gap = ("-", "--", ":", "-."), np.full((1, 2), np.nan)
    for i, cl in enumerate(sorted({line.cl for line in result.contours})):
        lines = [np.array([*c.points, c.points[0]], float) for c in result.contours if c.cl == cl]
        closed = [line for line in lines if np.isfinite(line).all()]
        points = np.vstack([part for line in lines for part in (gap, line)][1:])
        points[~np.isfinite(points)] = np.nan
        label = f"{percent(cl)} CL" + ("" if len(closed) == len(lines) else " (does not close)")
        one.plot(*points.T, color="black", linestyle=dashes[i % 4], linewidth=1.2, label=label)
        if closed:
            one.add_patch(PathPatch(_region(closed), color=BLUE, alpha=0.25, linewidth=0))
    for (label, at), marker in zip(reference_points(reference).items(), cycle("D*s^")):
        look: dict[str, Any] = {"color": ORANGE, "markeredgecolor": "black", "markeredgewidth": 0.6}
        one.plot(at[0], at[-1], marker, markersize=7, label=with_mathematics(label), **look)
    cut = [p for c in result.contours for p, at in zip(c.points, c.clipped, strict=True) if at]
    if cut:
        one.plot(*np.transpose(cut), ".", color=RED, label="At a bound or edge")
    one.margins(0.08)
    one.set(xlabel=shown(result.parameters[0]), ylabel=shown(result.parameters[1]))
    titles(one, "", "Joint coverage" if result.joint else "Coverage of each parameter alone")
    legend(one)
    return figure_of(one)

"""Drawing counts with their bars, and pulls."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from bernhf.arrays import Bools, Floats
from bernhf.plot.binning import DENSE, Bins, fill, plain_log_ticks
from bernhf.plot.canvas import points
from bernhf.plot.observed import Observed


def draw_counts(ax: Axes, bins: Bins, observed: Observed, label: str) -> Any:
    """Draw data with Poisson bars.

    Among dense bins the empty ones are left out, as their bars would merge into a wall.
    """
    counts = observed.sums
    shown = np.abs(counts) > 0 if len(counts) > DENSE else ~np.isnan(counts)
    heights, lower, upper = (part / bins.widths for part in (counts, *observed.bars))
    return draw_points(ax, bins, heights, lower, upper, shown, label)


def draw_points(
    ax: Axes, bins: Bins, heights: Floats, lower: Floats, upper: Floats, shown: Bools, label: str
) -> Any:
    """Draw a point with a bar in each bin that is shown. The more bins, the finer the marks."""
    room = points(ax)[0] / len(shown)
    heights, lower, upper = heights[shown], lower[shown], upper[shown]
    x, uneven = bins.centres[shown], bins.is_uneven
    return ax.errorbar(
        x,
        heights,
        [(heights - lower).clip(0), upper - heights],
        [x - bins.edges[:-1][shown], bins.edges[1:][shown] - x] if uneven else None,
        fmt="o",
        color="black",
        ecolor=(0, 0, 0, float(np.clip(room, 0.3, 1))),
        markersize=float(np.clip(1.8 * room**0.5, 1, 4)),
        markeredgewidth=0,
        elinewidth=float(np.clip(0.4 * room**0.5, 0.2, 1)),
        zorder=2.3,
        label=label,
        rasterized=len(shown) > DENSE,
    )


def draw_pulls(ax: Axes, bins: Bins, pulls: Floats, reach: float, colour: str) -> None:
    """Draw pulls as bars between -reach and reach. A triangle marks each that goes further."""
    edge = 0.3 * (len(pulls) > 300)  # or bars narrower than a pixel would fade
    fill(ax, bins, 0, pulls.clip(-reach, reach), color=colour, linewidth=edge, label="Pull")
    for sign, marker in ((1, "^"), (-1, "v")):
        if len(x := bins.centres[sign * pulls > reach]):
            ax.plot(x, np.full(len(x), sign * 0.85 * reach), marker, color="black", markersize=3)
    ax.axhline(0, color="black", linewidth=0.6)
    ax.set_ylim(-reach, reach)
    ax.yaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 3, 5, 10], symmetric=True))
    tick = max(t for t in ax.get_yticks() if t < 0.87 * reach)
    ax.set_yticks([-tick, 0, tick])
    ax.tick_params(axis="y", which="minor", length=0)


def pull_reach(pulls: Floats) -> float:
    """Return a range that holds the finite pulls, and at least three sigma."""
    return max(3.5, 1.15 * np.abs(pulls[np.isfinite(pulls)]).max(initial=0))


def scale_counts(
    ax: Axes, bins: Bins, observed: Observed, model: Floats, ceiling: Floats, log: bool | None
) -> None:
    """Fit the vertical axis to data and model, and to all else that is drawn, up to `ceiling`.

    By default it is logarithmic if they span two decades.
    """
    counts = observed.sums
    shown = ~np.isnan(counts)
    lowest = np.where(counts > 0, np.fmin(counts, model), model)
    lowest = lowest.clip(0.1 * np.minimum(observed.weights, 1))
    highest = np.fmax(observed.bars[1], ceiling)
    lowest, highest, model = ((part / bins.widths)[shown] for part in (lowest, highest, model))
    top = highest.max() if shown.any() else 1.0
    if log is None:
        is_positive = shown.any() and not (counts < 0).any()
        log = bool(is_positive and top > 100 * np.quantile(lowest.clip(highest / 4), 0.15))
    if log:
        ax.set_yscale("log")
        ax.set_ylim(0.3 * lowest.min(initial=top), 1.3 * top)
        plain_log_ticks(ax.yaxis, *ax.get_ylim())
    else:
        ends = (np.where(counts < 0, observed.bars[0], counts) / bins.widths)[shown]
        ax.set_ylim(1.1 * np.fmin(model, ends).min(initial=0), 1.03 * top)
    ax.set_ylabel(bins.y_title)

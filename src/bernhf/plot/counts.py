"""Counts with Poisson bars, and their pulls against a model."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from scipy.special import gammaincinv, ndtr, xlogy

from bernhf.arrays import Bools, Floats
from bernhf.plot.binning import DENSE, Bins, fill, plain_log_ticks
from bernhf.plot.canvas import points

#: The variance of each bin over its size, which is 1 unless the data are weighted.
Weights = Floats | float
_ONE_COUNT = 1 - 1e-9  # less rounding


def poisson_interval(counts: Floats) -> tuple[Floats, Floats]:
    """Return Garwood's central 68.27% interval for the mean."""
    lower = gammaincinv(np.where(counts == 0, 1, counts), ndtr(-1))
    return np.where(counts == 0, 0, lower), gammaincinv(counts + 1, ndtr(1))


@np.errstate(all="ignore")
def error_bars(counts: Floats, weights: Weights) -> tuple[Floats, Floats]:
    """Return the ends of the bars: Garwood's for effective counts, or +- sqrt(sum w^2).

    Weights of both signs can cancel to less than one effective count, and that is no Poisson count.
    """
    lower, upper = poisson_interval(counts / weights)
    cancelled = (weights != 1) & (counts != 0) & (counts / weights < _ONE_COUNT)
    error = np.sqrt(np.abs(counts) * weights)
    return (
        np.where(cancelled, counts - error, lower * weights),
        np.where(cancelled, counts + error, upper * weights),
    )


@np.errstate(all="ignore")
def poisson_pulls(counts: Floats, expected: Floats, weights: Weights = 1.0) -> Floats:
    """Return sign(n - v) sqrt(2 (v - n + n ln(n/v))), which is infinite if n > 0 = v.

    It tends to (n - v)/sqrt(v), and its squares add up to the deviance of the counts.
    """
    counts, expected = counts / weights, expected.clip(0) / weights
    deviance = 2 * (expected - counts + xlogy(counts, counts) - xlogy(counts, expected))
    pulls = np.sign(counts - expected) * np.sqrt(deviance.clip(0))
    return np.where(counts < 0, (counts - expected) / np.sqrt(-counts), pulls)


def draw_counts(ax: Axes, bins: Bins, counts: Floats, weights: Weights, label: str) -> Any:
    """Draw data with Poisson bars.

    Among dense bins the empty ones are left out, as their bars would merge into a wall.
    """
    shown = np.abs(counts) > 0 if len(counts) > DENSE else ~np.isnan(counts)
    heights, lower, upper = (part / bins.widths for part in (counts, *error_bars(counts, weights)))
    return draw_points(ax, bins, heights, lower, upper, shown, label)


def draw_points(
    ax: Axes, bins: Bins, heights: Floats, lower: Floats, upper: Floats, shown: Bools, label: str
) -> Any:
    """Draw a point with a bar in each bin that is shown. The more bins, the finer the marks."""
    room = points(ax)[0] / len(shown)
    heights, lower, upper = heights[shown], lower[shown], upper[shown]
    x, uneven = bins.centres[shown], np.ndim(bins.widths) > 0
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
    ax: Axes,
    bins: Bins,
    counts: Floats,
    model: Floats,
    ceiling: Floats,
    log: bool | None,
    weights: Weights = 1.0,
) -> None:
    """Fit the vertical axis to data and model, and to all else that is drawn, up to `ceiling`.

    By default it is logarithmic if they span two decades.
    """
    shown = ~np.isnan(counts)
    lowest = np.where(counts > 0, np.fmin(counts, model), model)
    lowest = lowest.clip(0.1 * np.minimum(weights, 1))
    highest = np.fmax(error_bars(counts, weights)[1], ceiling)
    lowest, highest, model = ((part / bins.widths)[shown] for part in (lowest, highest, model))
    top = highest.max() if shown.any() else 1.0
    if log is None:
        log = bool(shown.any() and top > 100 * np.quantile(lowest.clip(highest / 4), 0.15))
    if log:
        ax.set_yscale("log")
        ax.set_ylim(0.3 * lowest.min(initial=top), 1.3 * top)
        plain_log_ticks(ax.yaxis, *ax.get_ylim())
    else:
        ax.set_ylim(1.1 * np.fmin(model, (counts / bins.widths)[shown]).min(initial=0), 1.03 * top)
    ax.set_ylabel(bins.y_title)

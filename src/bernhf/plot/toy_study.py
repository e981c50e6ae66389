"""The estimators and their pulls in toys."""

from collections.abc import Sequence

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.special import ndtr

from bernhf.arrays import Floats
from bernhf.errors import InputError
from bernhf.infer.estimation.toy_study import ToysResult
from bernhf.plot.canvas import Target, choose, few_ticks, figure_of, legend, panels, titles
from bernhf.plot.nuisances import PER_PAGE, Pull, draw_pull_rows
from bernhf.plot.style import BLUE, RED, drawing
from bernhf.plot.text import measured, number, shown

MOST_PANELS = 9
_PULL = "(fit \N{MINUS SIGN} truth) / error"


def _panels(result: ToysResult, names: Sequence[str] | None, ax: Target) -> list[tuple[Axes, str]]:
    known = sorted(result.parameters, key=lambda name: name != result.poi)
    chosen = [choose("parameter", name, known) for name in names or known[:MOST_PANELS]]
    axes = panels(ax, len(chosen), (5.5, 4.2) if len(chosen) == 1 else (3.6, 3.2))
    if not names and len(chosen) < len(known):
        titles(axes[0], f"{len(chosen)} of {len(known)} parameters")
    return list(zip(axes, chosen, strict=True))


def _draw(ax: Axes, sample: Floats, centre: float, width: float | None, law: str) -> None:
    """Draw a histogram against a Gaussian. The end bins take any far outliers, and say so."""
    sample = np.ma.masked_invalid(sample).compressed()
    low, high = np.quantile(sample, [0.002, 0.998]) if len(sample) else (centre, centre)
    pad = 0.15 * (high - low) or width or 1.0
    low, high = min(low, centre) - pad, max(high, centre) + pad
    edges = np.linspace(low, high, int(np.clip(len(sample) ** 0.5, 10, 40)) + 1)
    counts = np.histogram(sample.clip(low, high), edges)[0]
    label = f"{len(sample)} toys"
    if len(sample) > 1:
        spread = sample.std(ddof=1)
        label = f"Mean {measured(sample.mean(), spread / len(sample) ** 0.5)}"
        label += f"\nWidth {number(spread)}"
    if outside := int(((sample < low) | (sample > high)).sum()):
        titles(ax, ax.get_title("left"), f"{outside} in end bins")
    handles: list[Artist] = [
        ax.stairs(counts, edges, fill=True, color=BLUE, alpha=0.6, label=label)
    ]
    top = max(counts.max(), 1)
    if width:
        x, step = np.linspace(low, high, 201), edges[1] - edges[0]
        curve = (
            len(sample) * np.diff(ndtr((x - centre + [[-step / 2], [step / 2]]) / width), axis=0)[0]
        )
        handles += ax.plot(x, curve, color="black", linewidth=1.2, label=law)
        top = max(top, curve.max())
    ax.plot([centre] * 2, [0, 1.03 * top], color=RED, linewidth=1)
    ax.set(xlim=(low, high), ylim=(0, 1.05 * top), ylabel="Toys / bin")
    few_ticks(ax.xaxis, 5)
    legend(ax, handles)


@drawing
def estimators(
    result: ToysResult, names: Sequence[str] | None = None, *, ax: Target = None
) -> Figure:
    """Draw fitted values against a Gaussian at the truth (red) as wide as the Cramer-Rao bound.

    Parameters
    ----------
    result
        The result of `bernhf.toys`.
    names
        The parameters; by default the POI and the first others, nine in all.
    ax
        Axes for each parameter; by default a new figure.

    Returns
    -------
    Figure
        The figure that was drawn on.

    Examples
    --------
    >>> w = bernhf.load("workspaces/peak_search.json")
    >>> result = bernhf.toys(w, toys=50)
    >>> figure = bernhf.plot.estimators(result)
    """
    for one, name in _panels(result, names, ax):
        summary = result.parameters[name]
        _draw(
            one,
            result.values[name],
            summary.truth,
            summary.bound,
            f"Cramér-Rao: {number(summary.bound)}",
        )
        one.set_xlabel(shown(name, 32))
    return figure_of(one)


@drawing
def toy_pulls(
    result: ToysResult, names: Sequence[str] | None = None, *, ax: Target = None
) -> Figure:
    """Draw (fit - truth)/error against a unit Gaussian.

    Parameters
    ----------
    result
        The result of `bernhf.toys`.
    names
        The parameters; by default the POI and the first others, nine in all.
    ax
        Axes for each parameter; by default a new figure.

    Returns
    -------
    Figure
        The figure that was drawn on.

    Examples
    --------
    >>> w = bernhf.load("workspaces/peak_search.json")
    >>> result = bernhf.toys(w, toys=50)
    >>> figure = bernhf.plot.toy_pulls(result)
    """
    if not result.errors:
        raise InputError("these toys have no errors, and so no pulls: run them with errors=True")
    for one, name in _panels(result, names, ax):
        sample = np.ma.divide(
            result.values[name] - result.parameters[name].truth, result.errors[name]
        )
        _draw(one, sample, 0, 1, "Unit Gaussian")
        one.set_xlabel(f"Pull of {shown(name, 26)}")
    return figure_of(one)


def pull_moments(result: ToysResult) -> list[Pull]:
    """Return the mean and width of each parameter's pull, where it has them."""
    return [
        Pull(name, summary.pull_mean, summary.pull_width)
        for name, summary in result.parameters.items()
        if summary.pull_mean is not None and summary.pull_width is not None
    ]


@drawing
def toy_summary(result: ToysResult, *, ax: Target = None) -> Figure:
    """Draw the mean and width of every pull, or of the hundred that are furthest from 0 and 1.

    Parameters
    ----------
    result
        The result of `bernhf.toys`.
    ax
        Axes to draw on; by default a new figure.

    Returns
    -------
    Figure
        The figure that was drawn on.

    Examples
    --------
    >>> w = bernhf.load("workspaces/peak_search.json")
    >>> result = bernhf.toys(w, toys=50)
    >>> figure = bernhf.plot.toy_summary(result)
    """
    if not (rows := pull_moments(result)):
        raise InputError("these toys have no pulls: run at least two, with errors=True")
    title = f"Worst {PER_PAGE} of {len(rows)}" if len(rows) > PER_PAGE else ""
    if title:
        rows.sort(key=lambda row: -abs(row.shift) - abs(1 - row.error))
    return draw_pull_rows(rows[:PER_PAGE], "Pull: mean and width", title, ax)

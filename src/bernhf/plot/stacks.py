"""Data over the stacked samples, with the model's uncertainty and a panel of pulls."""

from collections.abc import Sequence
from math import ceil
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bernhf.arrays import Floats
from bernhf.errors import InputError, Problem
from bernhf.infer.estimation.mle import FitResult
from bernhf.infer.estimation.postfit_yields import Prediction, YieldsResult, fitted_yields
from bernhf.plot import binning
from bernhf.plot.binning import Bins, fill
from bernhf.plot.canvas import Target, choose, figure_of, given_axes, legend, sheet, titles
from bernhf.plot.counts import draw_counts, draw_pulls, poisson_pulls, pull_reach, scale_counts
from bernhf.plot.samples import Layer, layers
from bernhf.plot.style import HATCHED, drawing
from bernhf.studies.order_selection.result import SelectionResult

#: A result that holds one fit. Of an order selection, that is the one that results use.
Fitted = FitResult | YieldsResult | SelectionResult

_PULL_SHARE = 1 / 3.6  # of the upper panel's height
SLICES_PER_PAGE = 6


def fit_of(result: Fitted) -> FitResult:
    """Return the fit that a result holds."""
    if isinstance(result, SelectionResult):
        if (order_row := result.in_use or result.chosen) is None:
            raise InputError("no order was selected: draw one of `result.ladder[i].fit`")
        return order_row.fit
    if not isinstance(result, FitResult | YieldsResult):
        raise InputError(f"this figure needs the result of a fit, not a {type(result).__name__}")
    return result if isinstance(result, FitResult) else result.fit


def yields_of(result: Fitted) -> YieldsResult:
    """Return the yields that go with a result."""
    return result if isinstance(result, YieldsResult) else fitted_yields(fit_of(result))


def data_label(fit: FitResult) -> str:
    """Say what was fitted."""
    return "Asimov data" if fit.fitter.settings.asimov else "Data"


def stage_of(yields: YieldsResult, channel: str, prefit: bool) -> Prediction:
    """Return a channel's yields before or after the fit."""
    return yields.channels[channel].prefit if prefit else yields.channels[channel].postfit


def stage_label(fit: FitResult, prefit: bool) -> str:
    """Say which yields are drawn, and whether to trust them."""
    return "Pre-fit" if prefit else "Post-fit" if fit.valid else "Post-fit, NOT VALID"


def _draw_layers(ax: Axes, bins: Bins, stack: list[Layer]) -> list[Any]:
    """Pile up what is positive. What is negative is then cut from the top, and cross-hatched."""
    level, handles = np.zeros(len(bins.order)), {}
    for sign in (1, -1):
        for i, (label, colour, values) in enumerate(stack):
            step = sign * (sign * values / bins.widths).clip(0)
            if np.nansum(np.abs(step)) > 0:
                cut = {"facecolor": "white", "edgecolor": colour, "hatch": "xxxxxx"}
                look = {"facecolor": colour} if sign > 0 else cut
                drawn = fill(ax, bins, level, level + step, label=label, linewidth=0, **look)
                if i not in handles or np.nansum(values) < 0:
                    drawn.set_label(label if sign > 0 else f"{label} (negative)")
                    handles[i] = drawn
                level = level + np.nan_to_num(step)
    return [handles[i] for i in sorted(handles, reverse=True)]


def _draw_pull_panel(
    ax: Axes, bins: Bins, counts: Floats, weights: Floats, total: Floats, error: Floats
) -> None:
    """The band is the pull that data would have at the edges of the model's own band."""
    pulls = poisson_pulls(counts, total, weights)
    reach = pull_reach(pulls)
    draw_pulls(ax, bins, pulls, reach, "0.6")
    band = (poisson_pulls((total + s * error).clip(0), total, weights) for s in (-1, 1))
    low, high = (edge.clip(-reach, reach) for edge in band)
    fill(ax, bins, low, high, label="Uncertainty", **HATCHED)
    ax.set_ylabel("Pull", loc="center")


def draw_stack(
    axes: Sequence[Axes],
    yields: YieldsResult,
    bins: Bins,
    prefit: bool,
    log: bool | None,
    pulls: bool = True,
) -> None:
    """Draw data over the samples in the first panel. Frame any other, and give it the `pulls`."""
    ax, names = axes[0], bins.channels
    stages = [stage_of(yields, name, prefit) for name in names]
    counts = bins.gather([yields.channels[name].observed for name in names])
    weights = bins.gather([yields.count_weights[name] for name in names])
    total = bins.gather([stage.total.values for stage in stages])
    error = bins.gather([stage.total.errors for stage in stages])
    masks = binning.frame(bins, axes, np.isnan(counts))
    stack = layers(yields, bins, stages)
    piled = sum(layer.values.clip(0) for layer in stack)
    scale_counts(
        ax, bins, counts, total, np.fmax(piled, total + error.clip(max=total)), log, weights
    )
    handles = _draw_layers(ax, bins, stack)
    thin = float(np.clip(200 / len(total), 0.1, 0.8))
    binning.outline(ax, bins, total / bins.widths, color="0.15", linewidth=thin, label="Total")
    if (error > 0).any():
        low, high = ((total + sign * error) / bins.widths for sign in (-1, 1))
        handles.append(fill(ax, bins, low, high, label="Uncertainty", **HATCHED))
    data = draw_counts(ax, bins, counts, weights, data_label(yields.fit))
    legend(ax, [data, *handles, *masks])
    titles(ax, bins.title, stage_label(yields.fit, prefit))
    for lower in axes[1:] if pulls else ():
        _draw_pull_panel(lower, bins, counts, weights, total, error)


def _named(result: Fitted, names: Sequence[str] | None) -> tuple[YieldsResult, list[str]]:
    yields = yields_of(result)
    known = list(yields.channels)
    return yields, [choose("channel", name, known) for name in names or known]


def _pair(figure: Figure, cell: Any, lower: float = _PULL_SHARE) -> list[Axes]:
    grid = cell.subgridspec(2, 1, height_ratios=(1, lower), hspace=0)
    axes = [figure.add_subplot(grid[row]) for row in range(2)]
    figure.align_ylabels(axes)
    return axes


def _pairs(figure: Figure, rows: int, columns: int, count: int) -> list[Axes]:
    grid = figure.add_gridspec(rows, columns)
    return [one for i in range(count) for one in _pair(figure, grid[i])]


def _draw_stacks(
    ax: Target, yields: YieldsResult, shown: list[Bins], prefit: bool, log: bool | None
) -> Figure:
    """Draw a stack on each pair of axes."""
    axes = given_axes(ax, 2 * len(shown))
    for i, bins in enumerate(shown):
        draw_stack(axes[2 * i : 2 * i + 2], yields, bins, prefit, log)
    return figure_of(axes[0])


def stack_axes(
    ax: Target, width: float = 6.0, labels: float = 0, lower: float = _PULL_SHARE
) -> list[Axes]:
    """Return the axes of one stack. A new figure has `labels` inches more below it."""
    if ax is not None:
        return given_axes(ax, 1, 2)
    figure = sheet((width, 5.4 + labels))
    return _pair(figure, figure.add_gridspec(bottom=(0.6 + labels) / (5.4 + labels))[0], lower)


@drawing
def spectrum(
    result: Fitted,
    channel: str | None = None,
    *,
    prefit: bool = False,
    log: bool | None = None,
    ax: Target = None,
) -> Figure:
    """Draw one channel: data over the stacked samples, and the pulls.

    Uneven bins are divided by their widths, and two axes are unrolled into slices.

    Parameters
    ----------
    result
        A fit, its yields, or a selection, whose fit at the order in use is drawn.
    channel
        The channel; by default the first.
    prefit
        Draw the model before the fit.
    log
        Make the vertical scale logarithmic; by default it suits the counts.
    ax
        A pair of axes, or one to leave out the pulls; by default a new figure.

    Returns
    -------
    Figure
        The figure that was drawn on.

    Examples
    --------
    >>> w = bernhf.load("workspaces/peak_search.json")
    >>> result = bernhf.fit(w)
    >>> figure = bernhf.plot.spectrum(result)
    """
    yields = yields_of(result)
    name = choose("channel", channel, list(yields.channels))
    own = yields.channels[name]
    axes = stack_axes(ax, 9.5 if len(own.edges) == 2 or len(own.observed) > 300 else 6.0)
    draw_stack(axes, yields, binning.arrange(yields, [name]), prefit, log)
    return figure_of(axes[0])


@drawing
def channels(
    result: Fitted,
    names: Sequence[str] | None = None,
    *,
    prefit: bool = False,
    log: bool | None = None,
    ax: Target = None,
) -> Figure:
    """Draw a `spectrum` for each of some channels.

    Parameters
    ----------
    result
        A fit, its yields, or a selection, whose fit at the order in use is drawn.
    names
        The channels; by default all.
    prefit
        Draw the model before the fit.
    log
        Make the vertical scale logarithmic; by default it suits the counts.
    ax
        A pair of axes for each channel; by default a new figure.

    Returns
    -------
    Figure
        The figure that was drawn on.

    Examples
    --------
    >>> w = bernhf.load("workspaces/multi_channel.json")
    >>> result = bernhf.fit(w)
    >>> figure = bernhf.plot.channels(result)
    """
    yields, names = _named(result, names)
    if ax is None:
        wide = len(names) == 1 or any(len(yields.channels[name].edges) == 2 for name in names)
        rows, columns = (len(names), 1) if wide else (ceil(len(names) / 2), 2)
        ax = _pairs(sheet((10, 4.5 * rows)), rows, columns, len(names))
    return _draw_stacks(ax, yields, [binning.arrange(yields, [n]) for n in names], prefit, log)


@drawing
def slices(
    result: Fitted,
    channel: str | None = None,
    *,
    page: int = 1,
    prefit: bool = False,
    log: bool | None = None,
    ax: Target = None,
) -> Figure:
    """Draw a `spectrum` for each slice of a two-axis channel, along the axis with more bins.

    Parameters
    ----------
    result
        A fit, its yields, or a selection, whose fit at the order in use is drawn.
    channel
        The channel; by default the first that has two axes.
    page
        Which six slices to draw, from 1.
    prefit
        Draw the model before the fit.
    log
        Make the vertical scale logarithmic; by default it suits the counts.
    ax
        A pair of axes for each slice; by default a new figure.

    Returns
    -------
    Figure
        The figure that was drawn on.

    Examples
    --------
    >>> w = bernhf.load("workspaces/transfer_factor.json")
    >>> figure = bernhf.plot.slices(bernhf.fit(w))
    """
    yields = yields_of(result)
    planes = binning.two_axis_channels(yields)
    every = binning.sliced(yields, choose("two-axis channel", channel, planes))
    pages = ceil(len(every) / SLICES_PER_PAGE)
    if not 1 <= page <= pages:
        raise InputError(Problem("page", f"is {page}", f"Give 1 to {pages}."))
    shown = every[(page - 1) * SLICES_PER_PAGE : page * SLICES_PER_PAGE]
    if ax is None:
        rows = ceil(len(shown) / 3)
        columns = ceil(len(shown) / rows)
        ax = _pairs(sheet((4.4 * columns, 4.2 * rows)), rows, columns, len(shown))
    return _draw_stacks(ax, yields, shown, prefit, log)


@drawing
def overview(
    result: Fitted,
    names: Sequence[str] | None = None,
    *,
    prefit: bool = False,
    log: bool | None = None,
    ax: Target = None,
) -> Figure:
    """Draw the bins of some channels side by side, in the way of `spectrum`.

    Parameters
    ----------
    result
        A fit, its yields, or a selection, whose fit at the order in use is drawn.
    names
        The channels; by default all.
    prefit
        Draw the model before the fit.
    log
        Make the vertical scale logarithmic; by default it suits the counts.
    ax
        As for `spectrum`.

    Returns
    -------
    Figure
        The figure that was drawn on.

    Examples
    --------
    >>> w = bernhf.load("workspaces/multi_channel.json")
    >>> result = bernhf.fit(w)
    >>> figure = bernhf.plot.overview(result)
    """
    yields, names = _named(result, names)
    longest = min(max(map(len, names)), 48)
    axes = stack_axes(ax, float(np.clip(5 + 0.5 * len(names), 6, 11)), 0.072 * longest)
    draw_stack(axes, yields, binning.arrange(yields, names), prefit, log)
    return figure_of(axes[0])

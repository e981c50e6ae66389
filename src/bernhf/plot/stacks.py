"""Data over the model, above a panel of their ratio or their pulls."""

from collections.abc import Sequence
from math import ceil
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bernhf.errors import InputError, Problem
from bernhf.plot import binning
from bernhf.plot.binning import Bins
from bernhf.plot.canvas import Target, choose, figure_of, given_axes, sheet, titles
from bernhf.plot.display import Display, Fitted, data_label, display_of, stage_label
from bernhf.plot.panels import draw_spectrum
from bernhf.plot.samples import spectrum_in
from bernhf.plot.style import drawing
from bernhf.plot.text import shown, visible_length
from bernhf.spec.geometry import axis_variables

#: The height of a lower panel, as a share of the upper one's. A difference needs more room.
_LOWER_SHARE, _DIFFERENCE_SHARE = 1 / 3.6, 0.45
SLICES_PER_PAGE = 6


def draw_stack(
    axes: Sequence[Axes],
    display: Display,
    bins: Bins,
    prefit: bool,
    log: bool | None,
    lower_panel: str | None,
) -> Figure:
    """Draw data over the samples in the first panel, and the `lower_panel` in any other."""
    draw_spectrum(
        axes, spectrum_in(display, bins, prefit), data_label(display.fit), log, lower_panel
    )
    says_nothing = len(display.channels) == 1 and bins.title == "spectrum"  # as `build` names it
    titles(axes[0], "" if says_nothing else bins.title, stage_label(display.fit, prefit))
    return figure_of(axes[0])


def _named(display: Display, names: Sequence[str] | None) -> list[str]:
    known = list(display.channels)
    return [choose("channel", name, known) for name in names or known]


def _pair(figure: Figure, cell: Any, lower_panel: str | None) -> list[Axes]:
    share = _DIFFERENCE_SHARE if lower_panel == "difference" else _LOWER_SHARE
    grid = cell.subgridspec(2, 1, height_ratios=(1, share), hspace=0)
    axes = [figure.add_subplot(grid[row]) for row in range(2)]
    figure.align_ylabels(axes)
    return axes


def _pairs(
    figure: Figure, rows: int, columns: int, count: int, lower_panel: str | None
) -> list[Axes]:
    grid = figure.add_gridspec(rows, columns)
    return [one for i in range(count) for one in _pair(figure, grid[i], lower_panel)]


def _draw_stacks(
    ax: Target,
    display: Display,
    panels: list[Bins],
    prefit: bool,
    log: bool | None,
    lower_panel: str | None,
) -> Figure:
    """Draw a stack on each pair of axes."""
    axes = given_axes(ax, 2 * len(panels))
    for i, bins in enumerate(panels):
        draw_stack(axes[2 * i : 2 * i + 2], display, bins, prefit, log, lower_panel)
    return figure_of(axes[0])


def stack_axes(
    ax: Target, lower_panel: str | None, width: float = 6.0, labels: float = 0
) -> list[Axes]:
    """Return the axes of one stack. A new figure has `labels` inches more below it."""
    if ax is not None:
        return given_axes(ax, 1, 2)
    figure = sheet((width, 5.4 + labels))
    cell = figure.add_gridspec(bottom=(0.6 + labels) / (5.4 + labels))[0]
    return _pair(figure, cell, lower_panel)


@drawing
def spectrum(
    result: Fitted,
    channel: str | None = None,
    *,
    prefit: bool = False,
    log: bool | None = None,
    lower_panel: str | None = None,
    rebin: int | None = None,
    event_bins: int | None = None,
    ax: Target = None,
) -> Figure:
    """Draw one channel: data over the model, and below it their ratio or their pulls.

    Signals are on top of the backgrounds, and formulas are smooth curves. Uneven bins are divided
    by their widths, and two axes are unrolled into slices.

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
    lower_panel
        "ratio", "pull", or "difference" from the background. By default templates get the ratio.
    rebin
        Merge this many bins for display; by default as many as leave the figure readable.
    event_bins
        The number of bins in which events are shown; by default enough to resolve the signal.
    ax
        A pair of axes, or one to leave out the lower panel; by default a new figure.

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
    display = display_of(result, rebin, event_bins)
    bins = binning.arrange(display, [choose("channel", channel, list(display.channels))])
    axes = stack_axes(ax, lower_panel, 9.5 if bins.groups or len(bins.order) > 300 else 6.0)
    return draw_stack(axes, display, bins, prefit, log, lower_panel)


@drawing
def channels(
    result: Fitted,
    names: Sequence[str] | None = None,
    *,
    prefit: bool = False,
    log: bool | None = None,
    lower_panel: str | None = None,
    rebin: int | None = None,
    event_bins: int | None = None,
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
    lower_panel
        "ratio", "pull", or "difference" from the background. By default templates get the ratio.
    rebin
        Merge this many bins for display; by default as many as leave the figure readable.
    event_bins
        The number of bins in which events are shown; by default enough to resolve the signal.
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
    display = display_of(result, rebin, event_bins)
    panels = [binning.arrange(display, [name]) for name in _named(display, names)]
    if ax is None:
        wide = len(panels) == 1 or any(bins.groups for bins in panels)
        rows, columns = (len(panels), 1) if wide else (ceil(len(panels) / 2), 2)
        ax = _pairs(sheet((10, 4.5 * rows)), rows, columns, len(panels), lower_panel)
    return _draw_stacks(ax, display, panels, prefit, log, lower_panel)


@drawing
def slices(
    result: Fitted,
    channel: str | None = None,
    *,
    page: int = 1,
    prefit: bool = False,
    log: bool | None = None,
    lower_panel: str | None = None,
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
    lower_panel
        "ratio", "pull", or "difference" from the background. By default templates get the ratio.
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
    display = display_of(result)
    name = choose("two-axis channel", channel, list(display.projections))
    every = binning.sliced(display.counted[name])
    pages = ceil(len(every) / SLICES_PER_PAGE)
    if not 1 <= page <= pages:
        raise InputError(Problem("page", f"is {page}", f"Give 1 to {pages}."))
    panels = every[(page - 1) * SLICES_PER_PAGE : page * SLICES_PER_PAGE]
    if ax is None:
        rows = ceil(len(panels) / 3)
        columns = ceil(len(panels) / rows)
        ax = _pairs(sheet((4.6 * columns, 4.4 * rows)), rows, columns, len(panels), lower_panel)
    return _draw_stacks(ax, display, panels, prefit, log, lower_panel)


@drawing
def projection(
    result: Fitted,
    channel: str | None = None,
    axis: str | None = None,
    *,
    prefit: bool = False,
    log: bool | None = None,
    lower_panel: str | None = None,
    ax: Target = None,
) -> Figure:
    """Draw a `spectrum` of a two-axis channel along one axis, summed over the other.

    The errors keep the correlations of the bins. A sum that has a blinded bin is masked.

    Parameters
    ----------
    result
        A fit, its yields, or a selection, whose fit at the order in use is drawn.
    channel
        The channel; by default the first that has two axes.
    axis
        The name of the axis to keep; by default the one with more bins.
    prefit
        Draw the model before the fit.
    log
        Make the vertical scale logarithmic; by default it suits the counts.
    lower_panel
        "ratio", "pull", or "difference" from the background. By default templates get the ratio.
    ax
        A pair of axes, or one to leave out the lower panel; by default a new figure.

    Returns
    -------
    Figure
        The figure that was drawn on.

    Examples
    --------
    >>> w = bernhf.load("workspaces/transfer_factor.json")
    >>> figure = bernhf.plot.projection(bernhf.fit(w), "pass", "m")
    """
    display = display_of(result)
    name = choose("two-axis channel", channel, list(display.projections))
    names = [variables[0] for variables in axis_variables(display.channels[name].spec)]
    longer = 1 - binning.by_slice(display.counted[name])[0]
    kept = longer if axis is None else names.index(choose("axis", axis, names))
    bins = binning.projected(display.projections[name][kept])
    return draw_stack(stack_axes(ax, lower_panel), display, bins, prefit, log, lower_panel)


@drawing
def overview(
    result: Fitted,
    names: Sequence[str] | None = None,
    *,
    prefit: bool = False,
    log: bool | None = None,
    lower_panel: str | None = None,
    rebin: int | None = None,
    event_bins: int | None = None,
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
    lower_panel
        "ratio", "pull", or "difference" from the background. By default templates get the ratio.
    rebin
        Merge this many bins for display; by default as many as leave the figure readable.
    event_bins
        The number of bins in which events are shown; by default enough to resolve the signal.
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
    display = display_of(result, rebin, event_bins)
    names = _named(display, names)
    longest = max(visible_length(shown(name)) for name in names)
    width = float(np.clip(5 + 0.5 * len(names), 6, 11))
    axes = stack_axes(ax, lower_panel, width, 0.072 * longest)
    return draw_stack(axes, display, binning.arrange(display, names), prefit, log, lower_panel)

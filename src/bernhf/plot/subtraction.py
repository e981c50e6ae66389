"""Spectra over a panel of the data less the fitted background: one channel, or a weighted sum."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bernhf.arrays import Floats
from bernhf.errors import InputError, Problem
from bernhf.infer.estimation.weighted_sum import (
    Components,
    categories,
    category_weights,
    components,
)
from bernhf.plot import binning
from bernhf.plot.binning import Bins, fill, outline
from bernhf.plot.canvas import Target, choose, few_ticks, figure_of, legend, titles
from bernhf.plot.counts import Weights, draw_points, error_bars, scale_counts
from bernhf.plot.stacks import (
    Fitted,
    data_label,
    draw_stack,
    stack_axes,
    stage_label,
    yields_of,
)
from bernhf.plot.style import BLUE, HATCHED, RED, drawing
from bernhf.plot.text import MINUS, SIGMA

_LOWER_SHARE = 0.45  # of the upper panel's height


def _bars(parts: Components, empty_weight: Weights) -> tuple[Floats, Floats]:
    """Return the ends of the data's bars: Garwood's, for the count that has the same precision."""
    with np.errstate(invalid="ignore"):
        weights = np.where(parts.data != 0, parts.variance / np.abs(parts.data), empty_weight)
    return error_bars(parts.data, weights)


def _draw_difference(
    ax: Axes, bins: Bins, parts: Components, bars: tuple[Floats, Floats], steep: bool
) -> None:
    """On a `steep` spectrum the first bins would hide the rest, so each is divided by its error."""
    data, background = parts.data, parts.background
    unit = np.where(data > background, data - bars[0], bars[1] - data) if steep else bins.widths
    band = parts.background_error / unit
    fill(ax, bins, -band, band, label="Background uncertainty", **HATCHED)
    ax.axhline(0, color=BLUE, linestyle="--", linewidth=1.2)
    outline(ax, bins, parts.signal / unit, color=RED, label="Signal")
    heights, lower, upper = ((part - background) / unit for part in (data, *bars))
    draw_points(ax, bins, heights, lower, upper, ~np.isnan(data), "Data less background")
    difference = f"Data {MINUS} bkg."
    ax.set_ylabel(f"({difference}) / {SIGMA}" if steep else difference, loc="center", fontsize=10.5)
    few_ticks(ax.yaxis)


def _in_drawn_order(parts: Components, bins: Bins) -> Components:
    return Components(**{name: values[bins.order] for name, values in vars(parts).items()})


@drawing
def subtracted(
    result: Fitted, channel: str | None = None, *, log: bool | None = None, ax: Target = None
) -> Figure:
    """Draw a `spectrum` over a panel of the data less the fitted background, with the signal.

    Under a logarithmic spectrum, the difference is divided by the data's error.

    Parameters
    ----------
    result
        A fit, its yields, or a selection, whose fit at the order in use is drawn.
    channel
        The channel; by default the first.
    log
        Make the vertical scale logarithmic; by default it suits the counts.
    ax
        A pair of axes; by default a new figure.

    Returns
    -------
    Figure
        The figure that was drawn on.

    Examples
    --------
    >>> result = bernhf.fit(bernhf.load("workspaces/peak_search.json"))
    >>> figure = bernhf.plot.subtracted(result)
    """
    yields = yields_of(result)
    name = choose("channel", channel, list(yields.channels))
    bins, axes = binning.arrange(yields, [name]), stack_axes(ax, lower=_LOWER_SHARE)
    draw_stack(axes, yields, bins, prefit=False, log=log, pulls=False)
    parts = _in_drawn_order(components(yields.fit, {name: 1.0}), bins)
    bars = _bars(parts, bins.gather([yields.count_weights[name]]))
    for lower in axes[1:]:
        _draw_difference(lower, bins, parts, bars, axes[0].get_yscale() == "log")
    return figure_of(axes[0])


@drawing
def weighted_sum(
    result: Fitted,
    names: Sequence[str] | None = None,
    *,
    log: bool | None = None,
    ax: Target = None,
) -> Figure:
    """Draw the sum of categories weighted by S/(S+B), over a panel with the background subtracted.

    S and B are counted in the narrowest window that holds 68.3% of a category's signal, with the
    POI at its starting value. The weights leave the total signal as it is. Binned categories are
    added in the edges that they share, and a bin that any of them masks is left out.

    Parameters
    ----------
    result
        A fit, its yields, or a selection, whose fit at the order in use is drawn.
    names
        The categories, binned or unbinned; by default all that have signal, on one common axis.
    log
        Make the vertical scale logarithmic; by default it suits the counts.
    ax
        A pair of axes, or one to leave out the lower panel; by default a new figure.

    Returns
    -------
    Figure
        The figure that was drawn on.

    Examples
    --------
    >>> result = bernhf.fit(bernhf.load("workspaces/unbinned_peak.json"))
    >>> figure = bernhf.plot.weighted_sum(result)
    """
    yields = yields_of(result)
    fit, known = yields.fit, categories(yields.fit.model)
    if not known:
        raise InputError(Problem("", "this result has no channel with one axis and a signal"))
    names = list(dict.fromkeys(choose("category", name, known) for name in names or known))
    weights, edges = category_weights(fit, names)
    parts = components(fit, weights, edges)
    bins = binning.on_axis(names[0], binning.channel_spec(yields, names[0]), edges)
    bins = replace(bins, y_title=bins.y_title.replace("Events", "S/(S+B) weighted events"))
    axes = stack_axes(ax, lower=_LOWER_SHARE)
    upper, masked = axes[0], np.isnan(parts.data)
    masks = binning.frame(bins, axes, masked)
    counts = yields.count_weights
    heaviest = max(weight * float(np.median(counts[name])) for name, weight in weights.items())
    bars, total = _bars(parts, heaviest), parts.signal + parts.background
    scale_counts(upper, bins, parts.data, total, np.fmax(total, bars[1]), log)
    heights, ends = parts.data / bins.widths, (bars[0] / bins.widths, bars[1] / bins.widths)
    data = draw_points(upper, bins, heights, *ends, ~masked, data_label(fit))
    low, high = ((parts.background + s * parts.background_error) / bins.widths for s in (-1, 1))
    handles = [
        data,
        outline(upper, bins, total / bins.widths, color=RED, label="Signal + background"),
        outline(
            upper, bins, parts.background / bins.widths, color=BLUE, ls="--", label="Background"
        ),
        fill(upper, bins, low, high, label="Background uncertainty", **HATCHED),
    ]
    legend(upper, [*handles, *masks])
    count = "1 category" if len(names) == 1 else f"{len(names)} categories"
    titles(upper, count, stage_label(fit, prefit=False))
    for lower in axes[1:]:
        _draw_difference(lower, bins, parts, bars, upper.get_yscale() == "log")
    return figure_of(upper)

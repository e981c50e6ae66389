"""Spectra over a panel of the data less the fitted background: one channel, or a weighted sum."""

from collections.abc import Sequence

from matplotlib.figure import Figure

from bernhf.errors import InputError, Problem
from bernhf.plot.canvas import Target, choose, figure_of, titles
from bernhf.plot.categories import categories, weighted_spectrum
from bernhf.plot.display import Fitted, data_label, display_of, stage_label
from bernhf.plot.panels import draw_spectrum
from bernhf.plot.stacks import projection, spectrum, stack_axes
from bernhf.plot.style import drawing


@drawing
def subtracted(
    result: Fitted,
    channel: str | None = None,
    *,
    log: bool | None = None,
    rebin: int | None = None,
    event_bins: int | None = None,
    ax: Target = None,
) -> Figure:
    """Draw a `spectrum` over a panel of the data less the fitted background, with the signal.

    The bands are one and two errors of the background. Under a logarithmic spectrum, all is divided
    by the data's error. A channel with two axes is summed over the one with fewer bins.

    Parameters
    ----------
    result
        A fit, its yields, or a selection, whose fit at the order in use is drawn.
    channel
        The channel; by default the first.
    log
        Make the vertical scale logarithmic; by default it suits the counts.
    rebin
        Merge this many bins for display; by default as many as leave the figure readable.
    event_bins
        The number of bins in which events are shown; by default enough to resolve the signal.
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
    display = display_of(result, rebin, event_bins)
    name = choose("channel", channel, list(display.channels))
    draw = projection if name in display.projections else spectrum
    return draw(display, name, log=log, lower_panel="difference", ax=ax)


@drawing
def weighted_sum(
    result: Fitted,
    names: Sequence[str] | None = None,
    *,
    log: bool | None = None,
    rebin: int | None = None,
    event_bins: int | None = None,
    ax: Target = None,
) -> Figure:
    """Draw the sum of categories weighted by S/(S+B), over a panel with the background subtracted.

    S and B are counted in the narrowest window that holds 68.3% of a category's signal, with the
    strengths at their starts. The weights leave the total signal as it is. Binned categories are
    added in the edges that they share, and a bin that any of them masks is left out.

    Parameters
    ----------
    result
        A fit, its yields, or a selection, whose fit at the order in use is drawn.
    names
        The categories, binned or unbinned; by default all that have signal, on one common axis.
    log
        Make the vertical scale logarithmic; by default it suits the counts.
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
    >>> result = bernhf.fit(bernhf.load("workspaces/unbinned_peak.json"))
    >>> figure = bernhf.plot.weighted_sum(result)
    """
    display = display_of(result, rebin, event_bins)
    if not (known := categories(display)):
        raise InputError(Problem("", "this result has no channel with one axis and a signal"))
    names = list(dict.fromkeys(choose("category", name, known) for name in names or known))
    added, axes = weighted_spectrum(display, names), stack_axes(ax, "difference")
    draw_spectrum(axes, added, data_label(display.fit), log, "difference")
    titles(axes[0], added.bins.title, stage_label(display.fit, prefit=False))
    return figure_of(axes[0])

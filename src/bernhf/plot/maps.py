"""Values over two axes, in colour."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm, Normalize
from matplotlib.figure import Figure

from bernhf.arrays import Floats
from bernhf.plot.canvas import Target, choose, colour_bar, figure_of, panels, titles
from bernhf.plot.counts import pull_reach
from bernhf.plot.display import Fitted, data_label, display_of, stage_label
from bernhf.plot.style import drawing
from bernhf.plot.text import axis_title, shown


def draw_map(
    ax: Axes, spec: Any, edges: Sequence[Any], values: Floats, label: str, **look: Any
) -> None:
    """Colour the cells of a channel's two axes. `values` is in C order, and NaN stays grey."""
    cells = np.ma.masked_invalid(values.reshape(len(edges[0]) - 1, -1).T)
    ax.set_facecolor("0.7")
    colour_bar(ax, ax.pcolormesh(*edges, cells, rasterized=cells.size > 400, **look), label)
    ax.set(xlabel=axis_title(spec, 0), ylabel=axis_title(spec, 1))


@drawing
def pull_map(
    result: Fitted, channel: str | None = None, *, prefit: bool = False, ax: Target = None
) -> Figure:
    """Draw the data, the model and the pulls of a channel with two axes, on three panels.

    Parameters
    ----------
    result
        A fit, its yields, or a selection, whose fit at the order in use is drawn.
    channel
        The channel; by default the first that has two axes.
    prefit
        Draw the model before the fit.
    ax
        Three axes to draw on; by default a new figure.

    Returns
    -------
    Figure
        The figure that was drawn on.

    Examples
    --------
    >>> w = bernhf.load("workspaces/transfer_factor.json")
    >>> result = bernhf.fit(w)
    >>> figure = bernhf.plot.pull_map(result)
    """
    display = display_of(result)
    name = choose("two-axis channel", channel, list(display.projections))
    counted = display.counted[name]
    spec, edges, counts = counted.channel.spec, counted.edges, counted.observed.sums
    total = display.total(counted, prefit)
    pulls, both = counted.observed.pulls(total), np.append(counts, total)
    top, reach = np.nanmax(np.append(both, 1)), pull_reach(pulls)
    least = max(np.nanmin(np.append(both, top)), 0.5)
    norm = LogNorm(least, top, clip=True) if top > 100 * least else Normalize(0, top)
    axes = panels(ax, 3, (4.0, 3.5))
    draw_map(axes[0], spec, edges, counts, "Events / bin", norm=norm)
    draw_map(axes[1], spec, edges, total, "Events / bin", norm=norm)
    look = {"cmap": "RdBu_r", "vmin": -reach, "vmax": reach}
    draw_map(axes[2], spec, edges, pulls.clip(-reach, reach), "Pull", **look)
    words = (data_label(display.fit), stage_label(display.fit, prefit), "Pull")
    for one, word in zip(axes, words, strict=True):
        titles(one, shown(name, 20), word)
    return figure_of(axes[0])

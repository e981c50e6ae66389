"""Signal absorption: what each model costs in sensitivity."""

import numpy as np
from matplotlib.figure import Figure

from bernhf.plot.canvas import (
    MOST_ROWS,
    Target,
    few_ticks,
    figure_of,
    legend_above,
    model_rows,
    named_rows,
    panels,
)
from bernhf.plot.limits import draw_band_rows
from bernhf.plot.style import BLUE, drawing
from bernhf.plot.text import percent, shown
from bernhf.studies.reviewing.signal_absorption import AbsorptionResult


@drawing
def absorption(result: AbsorptionResult, *, ax: Target = None) -> Figure:
    """Draw each model's expected limit, and the share of the signal's information that it takes.

    Parameters
    ----------
    result
        The result of `bernhf.absorption`.
    ax
        A pair of axes to draw on; by default a new figure.

    Returns
    -------
    Figure
        The figure that was drawn on.

    Examples
    --------
    >>> w = bernhf.load("workspaces/peak_search.json")
    >>> result = bernhf.absorption(w, reviewed=2, models=[2, 3])
    >>> figure = bernhf.plot.absorption(result)
    """
    count = len(result.rows)
    left, right = panels(ax, 2, (4.4, 1.5 + 0.3 * min(max(count, 4), MOST_ROWS)))
    band = np.array([row.expected_limit or [np.nan] * 5 for row in result.rows], dtype=float).T
    draw_band_rows(left, band)
    left.set_xlim(0, 1.05 * np.nanmax(np.append(band, 0)) or 1)
    left.set_xlabel(f"{percent(result.cl)} CL limit on {shown(result.poi, 24)}")
    model_rows(left, [row.model for row in result.rows], result.reviewed)
    legend_above(left, 3)
    shares = 100 * np.array([row.absorbed for row in result.rows], dtype=float)
    right.barh(range(count), shares, 0.65, color=BLUE, zorder=1.5)
    named_rows(right, [""] * count)
    right.set(xlim=(0, 100), xlabel="Information absorbed [%]")
    few_ticks(right.xaxis, 5)
    return figure_of(left)

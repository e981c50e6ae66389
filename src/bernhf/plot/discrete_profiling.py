"""The envelope of several models' profile likelihoods."""

import numpy as np
from matplotlib.figure import Figure
from scipy.special import chdtri

from bernhf.plot.canvas import Target, figure_of, legend, panels, titles
from bernhf.plot.profiles import DELTA_TWICE_NLL, sigma_levels
from bernhf.plot.style import COLOURS, drawing
from bernhf.plot.text import literal, number, percent, shown
from bernhf.studies.reviewing.discrete_profiling import EnvelopeResult


@drawing
def envelope(result: EnvelopeResult, *, ax: Target = None) -> Figure:
    """Draw the envelope, its interval, and the penalised curves of the nine lowest models.

    Parameters
    ----------
    result
        The result of `bernhf.envelope`.
    ax
        Axes to draw on; by default a new figure.

    Returns
    -------
    Figure
        The figure that was drawn on.

    Examples
    --------
    >>> w = bernhf.load("workspaces/peak_search.json")
    >>> result = bernhf.envelope(w, models=[2, 3])
    >>> figure = bernhf.plot.envelope(result)
    """
    (one,) = panels(ax, size=(6.5, 5.0))
    delta = np.array(result.delta, dtype=float)
    top = 1.03 * np.nanmax(np.append(delta, 4))
    one.plot(result.values, delta, color="black", linewidth=2.6, label="Envelope")
    curves = {m.name: np.array(m.delta, dtype=float) for m in result.models}
    lowest = sorted(result.models, key=lambda model: model.minimum)
    drawn = [m.name for m in lowest if (curves[m.name] < top).any()][: len(COLOURS)]
    for name, colour in zip((name for name in curves if name in drawn), COLOURS, strict=False):
        curve, label = (
            curves[name],
            literal(result.short_name(name), 32) + (" (best)" if name == result.best else ""),
        )
        one.plot(result.values, curve, color=colour, linewidth=1.2, label=label)
    ends = result.interval.lower, result.interval.upper
    scanned = min(result.values), max(result.values)
    span = [edge if end is None else end for end, edge in zip(ends, scanned, strict=True)]
    label = f"{percent(result.cl)} CL: {number(ends[0])} to {number(ends[1])}"
    one.fill_between(span, 0, chdtri(1, 1 - result.cl), color="0.5", alpha=0.25, lw=0, label=label)
    sigma_levels(one, top)
    one.margins(x=0)
    one.set(ylim=(0, top), xlabel=shown(result.poi), ylabel=f"{DELTA_TWICE_NLL} + penalty")
    hidden = len(result.models) - len(drawn)
    aside = f"{hidden} higher not shown" if hidden else ""
    titles(one, f"With {result.penalty_in_words}", aside)
    legend(one)
    return figure_of(one)

"""The coverage study."""

from itertools import cycle
from math import ceil

import numpy as np
from matplotlib.figure import Figure

from bernhf.plot.canvas import Target, figure_of, legend_above, named_rows, panels
from bernhf.plot.style import BLUE, GREY, MARKERS, ORANGE, RED, drawing
from bernhf.plot.text import cell_label, percent
from bernhf.studies.reviewing.coverage_study import CoverageResult
from bernhf.studies.reviewing.verdicts import Verdict


@drawing
def coverage(result: CoverageResult, *, ax: Target = None) -> Figure:
    """Draw each method's coverage, with its toy error, for each truth and injection.

    Parameters
    ----------
    result
        The result of `bernhf.coverage`.
    ax
        Axes to draw on; by default a new figure.

    Returns
    -------
    Figure
        The figure that was drawn on.

    Examples
    --------
    >>> w = bernhf.load("workspaces/peak_search.json")
    >>> result = bernhf.coverage(w, truths=[3], injections=[0], toys=20)
    >>> figure = bernhf.plot.coverage(result)
    """
    places = list(dict.fromkeys((cell.truth, cell.injected) for cell in result.cells))
    methods = list(dict.fromkeys(cell.method for cell in result.cells))
    (one,) = panels(ax, size=(7.0, 1.5 + 0.42 * min(max(len(places), 3), 25)))
    for i, (method, colour) in enumerate(zip(methods, cycle((BLUE, ORANGE, GREY)), strict=False)):
        cells = [cell for cell in result.cells if cell.method == method]
        x, error = np.array([(cell.coverage, cell.error) for cell in cells], dtype=float).T
        y = [
            places.index((c.truth, c.injected)) + 0.25 * (i - len(methods) / 2 + 0.5) for c in cells
        ]
        label = method.capitalize() + (" (judged)" if method == result.method else "")
        one.errorbar(x, y, xerr=error, fmt=MARKERS[i], color=colour, markersize=5, label=label)
    one.axvline(result.cl, color=RED, linewidth=1, label=f"Nominal, {percent(result.cl)}")
    judged = {(c.truth, c.injected): c.verdict for c in result.cells if c.method == result.method}
    marks = {
        place: f": {v}" for place, v in judged.items() if v in (Verdict.FAIL, Verdict.NOT_TESTED)
    }
    labels = [cell_label(result.poi, *place) + marks.get(place, "") for place in places]
    named_rows(one, labels, every=ceil(len(places) / 60))
    one.set(xlabel=f"Coverage in up to {result.toys} toys", ylabel="Truth")
    legend_above(one, 2)
    return figure_of(one)

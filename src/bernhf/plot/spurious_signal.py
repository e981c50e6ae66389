"""The spurious-signal test: the signal that each model fakes."""

from itertools import cycle
from math import ceil

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bernhf.plot.canvas import (
    MOST_ROWS,
    Target,
    choose,
    figure_of,
    legend,
    legend_above,
    model_rows,
    panels,
    titles,
)
from bernhf.plot.style import BLUE, COLOURS, GREEN, GUIDE, MARKERS, ORANGE, SMALL, drawing
from bernhf.plot.text import literal, shown
from bernhf.studies.reviewing.spurious_signal import SpuriousResult


def _draw_curves(ax: Axes, result: SpuriousResult, model: str) -> None:
    curves = [curve for curve in result.curves if curve.model == model]
    x = np.array(result.values or range(len(result.signals)), dtype=float)
    order, joined = np.argsort(x), result.values is not None and len(x) > 1
    for curve, colour, marker in zip(curves, cycle(COLOURS), cycle(MARKERS), strict=False):
        label = f"Truth: {literal(curve.truth, 28)}" + ("" if curve.tested else " (not tested)")
        fitted = np.array(curve.fitted, dtype=float)[order]
        marker = marker if len(x) < 40 or not joined else ""
        ax.plot(x[order], fitted, "-" if joined else "", marker=marker, color=colour, label=label)
    errors = np.array([curve.error for curve in curves], dtype=float).reshape(-1, len(x))
    allowed = result.max_to_error * np.fmin.reduce(errors, initial=np.nan)[order]
    x = x[order] if joined else (x[order][:, None] + [-0.5, 0.5]).ravel()
    allowed = allowed if joined else allowed.repeat(2)
    label = f"±{result.max_to_error:g} of the error"
    ax.fill_between(x, -allowed, allowed, color=GREEN, alpha=0.4, linewidth=0, label=label)
    ax.set(xlim=(x[0], x[-1]), ylim=ax.get_ylim(), ylabel=f"Spurious {shown(result.poi, 24)}")
    share = result.max_to_expected * result.expected
    label = f"±{result.max_to_expected:g} of the expected"
    if share < 3 * np.abs(ax.get_ylim()).max():  # further out, it would flatten the rest
        ax.hlines([-share, share], x[0], x[-1], label=label, **GUIDE)
        ax.set_ylim(min(ax.get_ylim()[0], -1.1 * share), max(ax.get_ylim()[1], 1.1 * share))
    ax.axhline(0, color="black", linewidth=0.6)
    if joined:
        ax.set_xlabel(shown(result.parameter or "Signal"))
    else:
        every = ceil(len(result.signals) / 25)
        names = [literal(name, 24) for name in result.signals]
        places = result.values or range(len(names))
        ax.set_xticks(
            places[::every], names[::every], rotation=90 if len(names) > 3 else 0, size=SMALL
        )
        ax.tick_params(axis="x", which="minor", length=0)
    titles(ax, literal(model, 32), result.model(model).verdict)
    legend(ax)


def _draw_margins(ax: Axes, result: SpuriousResult) -> None:
    tests = (
        ("to_error", result.max_to_error, "error", "o", BLUE),
        ("to_expected", result.max_to_expected, "expected", "D", ORANGE),
    )
    top = 2.0
    for (key, cut, word, marker, colour), shift in zip(tests, (-0.12, 0.12), strict=True):
        if cut > 0:
            sizes = np.array([getattr(model, key) for model in result.models], dtype=float) / cut
            rows, label = np.arange(len(sizes)) + shift, f"{cut:g} of the {word}"
            ax.plot(sizes, rows, marker, color=colour, markersize=5, clip_on=False, label=label)
            top = np.nanmax(np.append(1.4 * sizes, top))
    ax.axvspan(0, 1, color=GREEN, alpha=0.4, linewidth=0)
    if top > 10:
        ax.set_xscale("symlog", linthresh=1)
        ax.xaxis.set_major_formatter("{x:g}")
    ax.set(xlim=(0, top), xlabel="Largest |S| / threshold")
    verdicts = [f": {model.verdict}" for model in result.models]
    model_rows(ax, [model.name for model in result.models], result.reviewed, verdicts)
    legend_above(ax, 2)


@drawing
def spurious(result: SpuriousResult, model: str | None = None, *, ax: Target = None) -> Figure:
    """Draw the signal that a model fakes at each hypothesis.

    Beside it is every model's worst case over each of the two thresholds; either one passes it.

    Parameters
    ----------
    result
        The result of `bernhf.spurious`.
    model
        The name of the model; by default the reviewed one.
    ax
        A pair of axes to draw on; by default a new figure.

    Returns
    -------
    Figure
        The figure that was drawn on.

    Examples
    --------
    >>> w = bernhf.load("workspaces/peak_search.json")
    >>> result = bernhf.spurious(w, reviewed=2, truths=[4])
    >>> figure = bernhf.plot.spurious(result)
    """
    name = choose("model", model or result.reviewed, [one.name for one in result.models])
    left, right = panels(ax, 2, (5.3, max(4.6, 1 + 0.2 * min(len(result.models), MOST_ROWS))))
    _draw_curves(left, result, name)
    _draw_margins(right, result)
    return figure_of(left)

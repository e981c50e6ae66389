"""The review's studies: spurious signal, coverage and absorption."""

from itertools import cycle
from math import ceil

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bernhf.plot.canvas import (
    Target,
    choose,
    few_ticks,
    figure_of,
    legend,
    legend_above,
    named_rows,
    panels,
    titles,
)
from bernhf.plot.limits import draw_band_rows
from bernhf.plot.style import BLUE, COLOURS, GREEN, GREY, GUIDE, MARKERS, ORANGE, RED, SMALL, styled
from bernhf.plot.text import literal, number, percent
from bernhf.studies.outcomes import (
    FAIL,
    NOT_TESTED,
    AbsorptionResult,
    CoverageResult,
    SpuriousResult,
)

_MOST_ROWS = 40


def _model_rows(ax: Axes, names: list[str], reviewed: str, notes: list[str] | None = None) -> None:
    """Name a row for each model, the reviewed one in bold."""
    every = ceil(len(names) / _MOST_ROWS)
    labels = [literal(n, 32) + note for n, note in zip(names, notes or cycle([""]), strict=False)]
    named_rows(ax, labels, every=every)
    for name, label in zip(names[::every], ax.get_yticklabels(), strict=True):
        label.set_fontweight("bold" if name == reviewed else "normal")


def _draw_fakes(ax: Axes, result: SpuriousResult, model: str) -> None:
    curves = [curve for curve in result.curves if curve.model == model]
    x = np.array(result.values or range(len(result.signals)), dtype=float)
    order, joined = np.argsort(x), result.values is not None and len(x) > 1
    for curve, colour, marker in zip(curves, cycle(COLOURS), cycle(MARKERS), strict=False):
        label = f"Truth: {literal(curve.truth, 28)}" + " (not tested)" * (not curve.tested)
        fitted = np.array(curve.fitted, dtype=float)[order]
        marker = marker if len(x) < 40 or not joined else ""
        ax.plot(x[order], fitted, "-" * joined, marker=marker, color=colour, label=label)
    errors = np.array([curve.error for curve in curves], dtype=float).reshape(-1, len(x))
    allowed = result.max_to_error * np.fmin.reduce(errors, initial=np.nan)[order]
    x = x[order] if joined else (x[order][:, None] + [-0.5, 0.5]).ravel()
    allowed = allowed if joined else allowed.repeat(2)
    label = f"±{result.max_to_error:g} of the error"
    ax.fill_between(x, -allowed, allowed, color=GREEN, alpha=0.4, linewidth=0, label=label)
    ax.set(xlim=(x[0], x[-1]), ylim=ax.get_ylim(), ylabel=f"Spurious {literal(result.poi, 24)}")
    share, label = (
        result.max_to_expected * result.expected,
        f"±{result.max_to_expected:g} of the expected",
    )
    if share < 3 * np.abs(ax.get_ylim()).max():  # further out, it would flatten the rest
        ax.hlines([-share, share], x[0], x[-1], label=label, **GUIDE)
        ax.set_ylim(min(ax.get_ylim()[0], -1.1 * share), max(ax.get_ylim()[1], 1.1 * share))
    ax.axhline(0, color="black", linewidth=0.6)
    if joined:
        ax.set_xlabel(literal(result.parameter or "Signal"))
    else:
        every = ceil(len(result.signals) / 25)
        names = [literal(name, 24) for name in result.signals]
        places = result.values or range(len(names))
        ax.set_xticks(places[::every], names[::every], rotation=90 * (len(names) > 3), size=SMALL)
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
    _model_rows(ax, [model.name for model in result.models], result.reviewed, verdicts)
    legend_above(ax, 2)


@styled()
def spurious(result: SpuriousResult, model: str | None = None, *, ax: Target = None) -> Figure:
    """Draw the signal that a model, by default the reviewed one, fakes at each hypothesis.

    Beside it is every model's worst case over each of the two thresholds; either one passes it.
    """
    name = choose("model", model or result.reviewed, [one.name for one in result.models])
    left, right = panels(ax, 2, (5.3, max(4.6, 1 + 0.2 * min(len(result.models), _MOST_ROWS))))
    _draw_fakes(left, result, name)
    _draw_margins(right, result)
    return figure_of(left)


def cell_label(poi: str, truth: str, *injected: float) -> str:
    """Name a truth and the signal, or the range of signals, that is injected into it."""
    span = " to ".join(dict.fromkeys(map(number, (min(injected), max(injected)))))
    return f"{literal(truth, 28)}, {literal(poi, 16)} = {span}"


@styled()
def coverage(result: CoverageResult, *, ax: Target = None) -> Figure:
    """Draw each method's coverage, with its toy error, for each truth and injection."""
    places = list(dict.fromkeys((cell.truth, cell.injected) for cell in result.cells))
    methods = list(dict.fromkeys(cell.method for cell in result.cells))
    (one,) = panels(ax, size=(7.0, 1.5 + 0.42 * min(max(len(places), 3), 25)))
    for i, (method, colour) in enumerate(zip(methods, cycle((BLUE, ORANGE, GREY)), strict=False)):
        own = [cell for cell in result.cells if cell.method == method]
        x, error = np.array([(cell.coverage, cell.error) for cell in own], dtype=float).T
        y = [places.index((c.truth, c.injected)) + 0.25 * (i - len(methods) / 2 + 0.5) for c in own]
        label = method.capitalize() + " (judged)" * (method == result.method)
        one.errorbar(x, y, xerr=error, fmt=MARKERS[i], color=colour, markersize=5, label=label)
    one.axvline(result.cl, color=RED, linewidth=1, label=f"Nominal, {percent(result.cl)}")
    judged = {(c.truth, c.injected): c.verdict for c in result.cells if c.method == result.method}
    marks = {place: f": {v}" for place, v in judged.items() if v in (FAIL, NOT_TESTED)}
    labels = [cell_label(result.poi, *place) + marks.get(place, "") for place in places]
    named_rows(one, labels, every=ceil(len(places) / 60))
    one.set(xlabel=f"Coverage in {result.toys} toys", ylabel="Truth")
    legend_above(one, 2)
    return figure_of(one)


@styled()
def absorption(result: AbsorptionResult, *, ax: Target = None) -> Figure:
    """Draw each model's expected limit, and the share of the signal's information that it takes."""
    count = len(result.rows)
    left, right = panels(ax, 2, (4.4, 1.5 + 0.3 * min(max(count, 4), _MOST_ROWS)))
    band = np.array([row.expected_limit or [np.nan] * 5 for row in result.rows]).T
    draw_band_rows(left, band)
    left.set_xlim(0, 1.05 * np.nanmax(np.append(band, 0)) or 1)
    left.set_xlabel(f"{percent(result.cl)} CL limit on {literal(result.poi, 24)}")
    _model_rows(left, [row.model for row in result.rows], result.reviewed)
    legend_above(left, 3)
    shares = 100 * np.array([row.absorbed for row in result.rows], dtype=float)
    right.barh(range(count), shares, 0.65, color=BLUE, zorder=1.5)
    named_rows(right, [""] * count)
    right.set(xlim=(0, 100), xlabel="Information absorbed [%]")
    few_ticks(right.xaxis, 5)
    return figure_of(left)

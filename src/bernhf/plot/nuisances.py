"""Nuisance parameters: pulls, impacts and correlations."""

import re
from collections import Counter
from collections.abc import Sequence
from math import ceil
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bernhf.errors import InputError, ResultError
from bernhf.infer.estimation.mle import FitResult
from bernhf.infer.profiling.impacts import Impact, RankingResult
from bernhf.model.measured import measured_parameters
from bernhf.options import Count
from bernhf.plot.canvas import (
    Target,
    annotate_cells,
    choose,
    colour_bar,
    few_ticks,
    figure_of,
    legend_above,
    named_rows,
    panels,
    titles,
)
from bernhf.plot.display import Fitted, fit_of
from bernhf.plot.style import BLUE, GREEN, GUIDE, ORANGE, SMALL, YELLOW, drawing
from bernhf.plot.text import MINUS, SIGMA, measured, shown, visible_length

#: The rows of one column of pulls, and of one figure.
_COLUMN, PER_PAGE = 50, 100
_PULL = r"$(\hat\theta - \theta_0)\,/\,\Delta\theta$"


class Pull(NamedTuple):
    """A shift and its error, in units of the error that was expected. The error may be NaN."""

    name: str
    shift: float
    error: float


def constrained_pulls(result: Fitted | RankingResult) -> list[Pull]:
    """Return the pulls of the free, constrained parameters."""
    if isinstance(result, RankingResult):
        known = (one for one in result.impacts if one.pull is not None)
        return [Pull(one.name, one.pull or 0.0, one.constraint or np.nan) for one in known]
    fit = fit_of(result)
    index, (centre, width) = fit.model.parameters.constrained, fit.priors
    shifts, errors = (fit.best.values - centre) / width, fit.error_vector / width
    rows = zip(index, shifts[index], errors[index], strict=True)
    return [Pull(fit.names[i], shift, error) for i, shift, error in rows if not fit.fitter.fixed[i]]


def draw_pull_rows(rows: Sequence[Pull], label: str, title: str, ax: Target) -> Figure:
    """Draw pulls over bands of one and two, in columns unless the caller gives one panel."""
    columns = 1 if ax is not None else ceil(len(rows) / _COLUMN)
    slots = ceil(len(rows) / columns)
    longest = max(visible_length(shown(row.name)) for row in rows)
    axes = panels(ax, columns, (3.0 + 0.075 * max(longest, 20), 1.1 + 0.19 * max(slots, 4)))
    reach = max(2.6, *(1.05 * abs(row.shift) + np.nan_to_num(min(row.error, 2)) for row in rows))
    for i, one in enumerate(axes):
        names, shifts, errors = zip(*rows[i * slots : (i + 1) * slots], strict=True)
        for size, colour in ((2, YELLOW), (1, GREEN)):
            one.axvspan(-size, size, color=colour, linewidth=0)
        one.axvline(0, **GUIDE)
        one.errorbar(shifts, range(len(names)), xerr=errors, fmt="o", color="black", elinewidth=1)
        named_rows(one, [shown(name) for name in names], slots)
        one.set(xlim=(-reach, reach), xlabel=label)
    titles(axes[-1], "", title)
    return figure_of(axes[0])


@drawing
def pulls(result: Fitted | RankingResult, *, page: int = 1, ax: Target = None) -> Figure:
    """Draw each constrained parameter's shift and error, in units of its pre-fit error.

    Parameters
    ----------
    result
        A fit, its yields, a selection or a ranking.
    page
        Which hundred to draw. Over 100 are sorted by how far they are pulled or constrained.
    ax
        Axes to draw on; by default a new figure.

    Returns
    -------
    Figure
        The figure that was drawn on.

    Examples
    --------
    >>> w = bernhf.load("workspaces/multi_channel.json")
    >>> result = bernhf.fit(w)
    >>> figure = bernhf.plot.pulls(result)
    """
    if not (rows := constrained_pulls(result)):
        raise InputError("this result has no constrained parameter to draw")
    page = Count(1, ceil(len(rows) / PER_PAGE))("page", page)
    title = ""
    if len(rows) > PER_PAGE:
        rows.sort(key=lambda row: -abs(row.shift) - np.nan_to_num(abs(1 - row.error)))
        first = (page - 1) * PER_PAGE
        title = f"{first + 1} to {min(first + PER_PAGE, len(rows))} of {len(rows)}, largest first"
        rows = rows[first : first + PER_PAGE]
    return draw_pull_rows(rows, _PULL, title, ax)


def _without_bins(impacts: list[Impact]) -> list[tuple[str, Impact]]:
    """Label the impacts. Of a modifier that has a parameter in each bin, keep only the largest."""
    owners = [re.sub(r"\[\d+\]$", "", one.name) for one in impacts]
    counts, kept = Counter(owners), {}
    for owner, one in zip(owners, impacts, strict=True):
        if owner not in kept:
            several = f"{shown(owner, 32)} (largest of {counts[owner]} bins)"
            kept[owner] = several if counts[owner] > 1 else shown(one.name), one
    return list(kept.values())


def _draw_impacts(ax: Axes, impacts: list[Impact], poi: str) -> None:
    reach = 0.0
    for stage, words in (("prefit", "Pre-fit"), ("postfit", "Post-fit")):
        for side, sign, colour in (("up", "+", BLUE), ("down", MINUS, ORANGE)):
            shifts = [getattr(one, f"{stage}_{side}") for one in impacts]
            if rows := [row for row, shift in enumerate(shifts) if shift is not None]:
                look: dict[str, Any] = {"color": colour, "height": 0.56, "alpha": 0.85}
                if stage == "prefit":
                    look = {"fill": False, "edgecolor": colour, "height": 0.76}
                label = f"{words}, {sign}1{SIGMA}"
                ax.barh(rows, [shifts[row] for row in rows], label=label, zorder=1.5, **look)
                reach = max(reach, *(abs(shifts[row]) for row in rows))
    ax.axvline(0, color="black", linewidth=0.6)
    ax.set_xlim(-1.1 * (reach or 1), 1.1 * (reach or 1))
    ax.set_xlabel(f"Impact on {shown(poi, 24)}")
    few_ticks(ax.xaxis, 6)
    legend_above(ax, 2)


@drawing
def ranking(
    result: RankingResult, *, top: int = 20, per_bin: bool = False, ax: Target = None
) -> Figure:
    """Draw the largest impacts on the POI, and beside them the pulls.

    Parameters
    ----------
    result
        The result of `bernhf.ranking`.
    top
        How many parameters to show.
    per_bin
        Show every bin's parameter. By default a modifier that has one in each bin gets one row.
    ax
        A pair of axes to draw on; by default a new figure.

    Returns
    -------
    Figure
        The figure that was drawn on.

    Examples
    --------
    >>> w = bernhf.load("workspaces/multi_channel.json")
    >>> result = bernhf.ranking(w)
    >>> figure = bernhf.plot.ranking(result)
    """
    every = (
        [(shown(one.name), one) for one in result.impacts]
        if per_bin
        else _without_bins(result.impacts)
    )
    if not (rows := every[: Count(1, 500)("top", top)]):
        raise InputError("this ranking has no nuisance parameter to draw")
    labels, impacts = [label for label, _ in rows], [one for _, one in rows]
    longest = max(map(visible_length, labels))
    left, right = panels(ax, 2, (3.2 + 0.04 * longest, 1.6 + 0.27 * max(len(rows), 3)))
    if ax is None:
        left.get_gridspec().set_width_ratios((1.7, 1))  # type: ignore[union-attr]
    _draw_impacts(left, impacts, result.poi)
    named_rows(left, labels)
    named_rows(right, [""] * len(rows))
    shifts, errors = np.array([(one.pull, one.constraint) for one in impacts], dtype=float).T
    right.errorbar(shifts, range(len(rows)), xerr=errors, fmt="o", color="black", elinewidth=1)
    for row, one in enumerate(impacts):
        if one.pull is None:
            words = "polynomial" if one.value is None else measured(one.value, one.error)
            box = {"facecolor": "white", "edgecolor": "none", "pad": 1}
            right.text(0, row, words, ha="center", va="center", fontsize=SMALL, bbox=box)
    for x in (-1, 1):
        right.axvline(x, **GUIDE)
    reach = np.nanmax(np.append(1.05 * (np.abs(shifts) + errors), 2.2))
    right.set(xlim=(-reach, reach), xlabel=_PULL)
    some = f"\nLargest {len(rows)} of {len(every)}" if len(rows) < len(every) else ""
    titles(right, "", f"{shown(result.poi, 16)} = {measured(result.value, result.error)}{some}")
    return figure_of(left)


@drawing
def error_groups(result: RankingResult, *, ax: Target = None) -> Figure:
    """Draw the POI's error by group. The shares need not add up to the total.

    Parameters
    ----------
    result
        The result of `bernhf.ranking`.
    ax
        Axes to draw on; by default a new figure.

    Returns
    -------
    Figure
        The figure that was drawn on.

    Examples
    --------
    >>> w = bernhf.load("workspaces/multi_channel.json")
    >>> result = bernhf.ranking(w)
    >>> figure = bernhf.plot.error_groups(result)
    """
    labels = ["Total", "Statistical", "Systematic", *map(shown, result.groups)]
    errors = [result.error, result.statistical, result.systematic, *result.groups.values()]
    (one,) = panels(ax, size=(6.5, 1.0 + 0.3 * len(labels)))
    colours = ["0.3", "0.6", "0.6", *[BLUE] * len(result.groups)]
    bars = one.barh(range(len(labels)), errors, 0.65, color=colours, zorder=1.5)
    one.bar_label(bars, fmt="%.3g", padding=3, fontsize=SMALL)
    named_rows(one, labels)
    one.set(xlim=(0, 1.18 * max(errors)), xlabel=f"Error on {shown(result.poi)}")
    return figure_of(one)


def correlated(fit: FitResult) -> list[str]:
    """Return the parameters whose correlations can be drawn: global, and with an error."""
    errors = fit.error_vector[: fit.model.parameters.n_global]
    return [fit.names[i] for i in np.flatnonzero(np.isfinite(errors))]


@drawing
def correlations(
    result: Fitted, names: Sequence[str] | None = None, *, top: int = 25, ax: Target = None
) -> Figure:
    """Draw the correlations of fitted parameters.

    Parameters
    ----------
    result
        A fit, its yields, or a selection, whose fit at the order in use is drawn.
    names
        The parameters; by default the measured ones, and those most correlated with them.
    top
        How many the default takes.
    ax
        Axes to draw on; by default a new figure.

    Returns
    -------
    Figure
        The figure that was drawn on.

    Examples
    --------
    >>> w = bernhf.load("workspaces/peak_search.json")
    >>> result = bernhf.fit(w)
    >>> figure = bernhf.plot.correlations(result)
    """
    fit = fit_of(result)
    top = Count(2, 500)("top", top)
    if len(usable := correlated(fit)) < 2:
        raise ResultError("there is nothing to draw: fewer than two parameters have errors")
    free, _, matrix = fit.correlations()
    place, matrix = {name: i for i, name in enumerate(free)}, np.ma.filled(matrix, 0)
    if names is None:
        first = [name for name in measured_parameters(fit.model).names if name in usable][:top]
        off_diagonal = np.abs(matrix - np.diag(matrix.diagonal()))
        strength = off_diagonal[:, [place[name] for name in first] or slice(None)].max(axis=1)
        others = sorted(set(usable) - set(first), key=lambda n: (-strength[place[n]], place[n]))
        # The coefficients of polynomials have brackets, and come last.
        names = first + sorted(others[: top - len(first)], key=lambda n: ("[" in n, place[n]))
    index = [place[choose("parameter", name, usable)] for name in names]
    matrix, labels = matrix[np.ix_(index, index)], [shown(name, 36) for name in names]
    cell = 0.6 if len(index) <= 8 else 0.27
    side = max(2.6, cell * len(index)) + 0.068 * max(map(visible_length, labels))
    (one,) = panels(ax, size=(side + 1.2, side + 0.5))
    image = one.imshow(matrix, cmap="RdBu_r", vmin=-1, vmax=1, aspect="auto", interpolation="none")
    colour_bar(one, image, "Correlation [%]").set_ticks(
        np.linspace(-1, 1, 5), labels=[f"{MINUS}100", f"{MINUS}50", "0", "50", "100"]
    )
    if len(index) <= 30:
        whole = np.rint(100 * matrix).astype(int)
        texts = [
            [str(v).replace("-", MINUS) if abs(v) >= 5 or cell > 0.5 else "" for v in row]
            for row in whole
        ]
        annotate_cells(one, texts, np.abs(matrix) > 0.6, 11 if cell > 0.5 else 7.5)
    one.set_xticks(range(len(index)), labels, rotation=90, fontsize=SMALL)
    one.set_yticks(range(len(index)), labels, fontsize=SMALL)
    one.tick_params(which="both", length=0)
    titles(one, "", f"{len(index)} of {len(usable)} parameters" if len(index) < len(usable) else "")
    return figure_of(one)

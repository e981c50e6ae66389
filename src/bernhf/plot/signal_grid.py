"""A signal grid: its exclusion contour, or its points one by one."""

from collections.abc import Mapping
from math import ceil
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.tri import Triangulation
from scipy.special import ndtri

from bernhf.arrays import Floats
from bernhf.errors import InputError, Problem
from bernhf.plot.binning import log_x_axis, looks_logarithmic, plain_log_ticks
from bernhf.plot.canvas import (
    Target,
    choose,
    figure_of,
    legend,
    legend_above,
    named_rows,
    panels,
    titles,
)
from bernhf.plot.limits import CLS, draw_band_rows, draw_bands
from bernhf.plot.style import GREY, RED, YELLOW, drawing
from bernhf.plot.text import SIGMA, literal, percent, shown
from bernhf.studies.sweeps.signal_grid.result import GridPoint, GridResult

_MOST_NAMES = 60
_FLOOR = 1e-6  # of a CLs axis


def _columns(result: GridResult, points: list[GridPoint]) -> dict[str, list[Any]]:
    return {label: [p.values[i] for p in points] for i, label in enumerate(result.labels)}


def _varying(columns: Mapping[str, list[Any]]) -> list[str]:
    """Return the numeric labels that vary: those with the most values, two at most, in order."""
    numeric = [k for k, v in columns.items() if not any(isinstance(one, str) for one in v)]
    most = sorted(numeric, key=lambda label: -len(set(columns[label])))[:2]
    return [label for label in numeric if label in most and len(set(columns[label])) > 1]


def _slice(result: GridResult, where: Mapping[str, Any]) -> list[GridPoint]:
    wanted = {result.labels.index(choose("label", k, result.labels)): v for k, v in where.items()}
    return [p for p in result.results.values() if all(p.values[i] == v for i, v in wanted.items())]


def _numbers(points: list[GridPoint]) -> Floats:
    """Return the observed value and the five expected ones, (6, points), with NaN for None."""
    return np.array([[p.observed, *p.expected] for p in points], dtype=float).reshape(-1, 6).T


def _mesh(x: Floats, y: Floats) -> Triangulation | None:
    """Triangulate in coordinates of equal spread, or the units would choose the triangles."""
    if len(x) < 3 or not (np.ptp(x) and np.ptp(y)):
        return None
    scaled = np.array([(x - x.mean()) / np.ptp(x), (y - y.mean()) / np.ptp(y)])
    if np.linalg.matrix_rank(scaled, 1e-9) < 2:
        return None
    return Triangulation(x, y, Triangulation(*scaled).triangles)


def planes(result: GridResult) -> list[dict[str, Any]]:
    """Return a `where` for each plane of the grid. There are none if any plane has no area."""
    columns = _columns(result, list(result.results.values()))
    if len(axes := _varying(columns)) < 2:
        return []
    others = [label for label in columns if label not in axes and len(set(columns[label])) > 1]
    values = dict.fromkeys(zip(*(columns[label] for label in others), strict=True)) or [()]
    slices = [dict(zip(others, value, strict=True)) for value in values]
    for where in slices:
        in_slice = _columns(result, _slice(result, where))
        if _mesh(*np.array([in_slice[label] for label in axes], dtype=float)) is None:
            return []
    return slices


def _margins(result: GridResult, numbers: Floats) -> Floats:
    """Return what is interpolated, which is positive where a point is excluded.

    That is ln(tested POI / limit), or the Gaussian significance of CLs, cut at 5, less that of the
    level. Both are close to linear in masses, as CLs itself is not.
    """
    if result.limits:
        return -np.log(numbers.clip(1e-300) / result.test_poi)
    return -ndtri(numbers).clip(-5, 5) - ndtri(result.cl)


def _draw_level(ax: Axes, x: Floats, y: Floats, margin: Floats, filled: bool, **look: Any) -> None:
    known = np.isfinite(margin)
    if (mesh := _mesh(x[known], y[known])) is None or margin[known].max() <= 0:
        return
    if filled:
        ax.tricontourf(mesh, margin[known], [0, margin[known].max() + 1], **look)
    elif margin[known].min() < 0:
        ax.tricontour(mesh, margin[known], [0], **look)


def _draw_points(ax: Axes, x: Floats, y: Floats, margin: Floats) -> list[Any]:
    kinds: dict[str, tuple[Any, dict[str, Any]]] = {
        "Excluded point": (margin > 0, {"marker": "o", "color": RED}),
        "Allowed point": (margin <= 0, {"marker": "o", "color": GREY, "markerfacecolor": "none"}),
        "Failed point": (np.isnan(margin), {"marker": "x", "color": "black", "markersize": 6}),
    }
    small: dict[str, Any] = {
        "linestyle": "",
        "markersize": 3.5 if len(x) < 300 else 1.5,
        "markeredgewidth": 0.7,
    }
    return [
        ax.plot(x[which], y[which], label=label, **small | look)[0]
        for label, (which, look) in kinds.items()
        if which.any()
    ]


@drawing
def exclusion(
    result: GridResult,
    x: str | None = None,
    y: str | None = None,
    *,
    where: Mapping[str, Any] | None = None,
    ax: Target = None,
) -> Figure:
    """Draw the observed and expected exclusion contours over two of the grid's labels.

    They are linear within triangles of points, and end where the grid does. A grid of limits
    excludes where the limit is below `test_poi`.

    Parameters
    ----------
    result
        The result of `bernhf.grid`.
    x, y
        The labels along the two axes; by default the first two that vary.
    where
        The values of any further labels.
    ax
        Axes to draw on; by default a new figure.

    Returns
    -------
    Figure
        The figure that was drawn on.

    Examples
    --------
    >>> w = bernhf.load("workspaces/peak_search.json")
    >>> points = {f"p{a}_{b}": ((a, b), w) for a in (1, 2) for b in (1, 2)}
    >>> patchset = bernhf.PatchSet.create(w, points, ["m1", "m2"])
    >>> result = bernhf.grid(w, patchset)
    >>> figure = bernhf.plot.exclusion(result)
    """
    points = _slice(result, where or {})
    columns = _columns(result, points)
    free = [label for label in _varying(columns) if label not in (x, y)]
    names = [
        choose("label", n, result.labels) if n else free.pop(0) if free else "" for n in (x, y)
    ]
    if any(isinstance(value, str) for name in names for value in columns.get(name, [""])):
        cause = "an exclusion contour needs two numeric labels that vary"
        raise InputError(Problem("grid", cause, "Draw this one with signal_points."))
    xs, ys = np.array([columns[name] for name in names], dtype=float)
    if len(set(zip(xs, ys, strict=True))) < len(points) or _mesh(xs, ys) is None:
        remedy = "Pick a plane with where={label: value}, or draw it with signal_points."
        raise InputError(Problem("grid", "its points do not form one plane", remedy))
    (one,), (observed, *band) = panels(ax, size=(6.5, 5.4)), _margins(result, _numbers(points))
    _draw_level(one, xs, ys, band[1], True, colors=YELLOW)
    _draw_level(one, xs, ys, band[3], True, colors="white")
    _draw_level(one, xs, ys, band[2], False, colors="black", linestyles="--", label="Expected")
    _draw_level(one, xs, ys, observed, False, colors=RED, linewidths=2, label="Observed")
    handles = [
        Line2D([], [], color=RED, linewidth=2, label="Observed"),
        Line2D([], [], color="black", linestyle="--", label="Expected"),
        Patch(color=YELLOW, label=f"Expected ±1{SIGMA}"),
        *_draw_points(one, xs, ys, observed),
    ]
    one.use_sticky_edges = False
    one.margins(0.04)
    one.set(xlabel=shown(names[0]), ylabel=shown(names[1]))
    plane = ", ".join(f"{label} = {value}" for label, value in (where or {}).items())
    titles(one, literal(plane, 36), f"Exclusion at {percent(result.cl)} CL")
    legend(one, handles)
    return figure_of(one)


def _draw_along(ax: Axes, x: Floats, numbers: Floats) -> None:
    x, (observed, *band) = np.sort(x), numbers[:, np.argsort(x)]
    ax.plot(x, observed, color="black", marker="o" if len(x) < 60 else "", label="Observed")
    ax.plot(x, band[2], "--", color="black", label="Expected")
    draw_bands(ax.fill_between, x, band)
    if looks_logarithmic(x):
        log_x_axis(ax, x[0], x[-1])
    ax.set_xlim(x[0], x[-1])


def _draw_by_name(ax: Axes, result: GridResult, numbers: Floats, least: float) -> None:
    ax.plot(numbers[0], range(len(result.results)), "o", color="black", zorder=3, label="Observed")
    if len(below := np.flatnonzero(numbers[0] < least)):
        ax.plot(np.full(len(below), 1.3 * least), below, "<", color="black")
    draw_band_rows(ax, numbers[1:])
    labels = [literal(n) + (" (failed)" if p.failure else "") for n, p in result.results.items()]
    named_rows(ax, labels, every=ceil(len(labels) / _MOST_NAMES))


@drawing
def signal_points(result: GridResult, *, ax: Target = None) -> Figure:
    """Draw CLs, or the limit, against the one label that varies, or else in a row per point.

    Parameters
    ----------
    result
        The result of `bernhf.grid`.
    ax
        Axes to draw on; by default a new figure.

    Returns
    -------
    Figure
        The figure that was drawn on.

    Examples
    --------
    >>> w = bernhf.load("workspaces/peak_search.json")
    >>> points = {f"p{a}_{b}": ((a, b), w) for a in (1, 2) for b in (1, 2)}
    >>> patchset = bernhf.PatchSet.create(w, points, ["m1", "m2"])
    >>> result = bernhf.grid(w, patchset)
    >>> figure = bernhf.plot.signal_points(result)
    """
    points = list(result.results.values())
    columns, numbers = _columns(result, points), _numbers(points)
    numbers = numbers.clip(1e-300)
    title = f"{percent(result.cl)} CL upper limit" if result.limits else CLS
    level = result.test_poi if result.limits else 1 - result.cl
    line: dict[str, Any] = {"color": RED, "linewidth": 1}
    low, high = np.nanmin(np.append(numbers, level)), np.nanmax(np.append(numbers, level))
    span = (low / 1.5, 1.5 * high) if result.limits else (max(low / 1.5, _FLOOR), 1.2)
    along = _varying(columns)
    if len(along) == 1 and len(set(columns[along[0]])) == len(points):
        (one,) = panels(ax)
        _draw_along(one, np.array(columns[along[0]], dtype=float), numbers)
        one.set(yscale="log", ylim=span, xlabel=shown(along[0]), ylabel=title)
        one.axhline(level, **line)
    else:
        (one,) = panels(ax, size=(7.0, 1.4 + 0.22 * min(max(len(points), 3), _MOST_NAMES)))
        _draw_by_name(one, result, numbers, span[0])
        one.set(xscale="log", xlim=span, xlabel=title)
        one.axvline(level, **line)
    plain_log_ticks(one.yaxis if one.get_yscale() == "log" else one.xaxis, *span)
    legend_above(one, 2)
    return figure_of(one)

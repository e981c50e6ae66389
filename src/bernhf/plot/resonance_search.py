"""A search's limits and local p0 against the mass. A point that failed leaves a gap."""

from collections.abc import Callable, Mapping
from itertools import pairwise
from math import ceil
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.special import ndtr

from bernhf.arrays import Floats, Ints
from bernhf.errors import InputError, Problem
from bernhf.plot.binning import log_x_axis, looks_logarithmic, plain_log_ticks
from bernhf.plot.canvas import Target, figure_of, legend, panels
from bernhf.plot.limits import draw_bands
from bernhf.plot.style import GUIDE, RED, SMALL, drawing
from bernhf.plot.text import MINUS, SIGMA, literal, number, percent, shown, with_mathematics
from bernhf.studies.sweeps.resonance_search import SearchResult

#: A positive quantity: one number, or its value at some masses.
Curve = float | Mapping[float, float]

_MOST_MARKERS = 60
_MOST_NAMES = 30
_MOST_SIGMA_LINES = 8
_MOST_RANGES = 2  # in a line of the legend
_SMALLEST_P0 = 1e-320  # below any axis, so that a p0 which underflows runs off it
_LOG_SPAN = 20  # limits that differ by more than this factor get a logarithmic axis


def _masses(result: SearchResult) -> Floats | None:
    """Return the scanned values, if each is one number."""
    values = [point.value for point in result.points]
    return None if any(isinstance(v, str | tuple) for v in values) else np.array(values, float)


def _frame(ax: Axes, result: SearchResult) -> Floats:
    """Set up the horizontal axis, and return where the points are on it."""
    if (x := _masses(result)) is None:
        x = np.arange(len(result.points), dtype=float)
        every = ceil(len(x) / _MOST_NAMES)
        names = [literal(point.name, 20) for point in result.points[::every]]
        ax.set_xticks(x[::every], names, rotation=90, fontsize=SMALL)
        ax.tick_params(axis="x", which="minor", length=0)
    elif looks_logarithmic(x):
        log_x_axis(ax, x[0], x[-1])
    if len(x) > 1:
        ax.set_xlim(x[0], x[-1])
    unit = f" [{shown(result.unit)}]" if result.unit else ""
    ax.set_xlabel(shown(result.parameter) + unit)
    return x


def curve_table(name: str, curve: Curve) -> tuple[Floats, Floats]:
    """Return a curve's masses in rising order, and its values. A constant holds at any mass."""
    rows = (
        list(curve.items()) if isinstance(curve, Mapping) else [(-np.inf, curve), (np.inf, curve)]
    )
    try:
        table = np.array(rows, dtype=float).reshape(-1, 2)
    except (TypeError, ValueError):
        raise InputError(Problem(name, "is neither a number nor masses with numbers")) from None
    masses, values = table[table[:, 0].argsort()].T
    if not (len(values) and np.isfinite(values).all() and (values > 0).all()):
        raise InputError(Problem(name, "needs finite values above 0"))
    return masses, values


def _at(name: str, curve: Curve, x: Floats) -> Floats:
    """Interpolate a curve's logarithm. Beyond its ends it is NaN."""
    masses, values = curve_table(name, curve)
    if not isinstance(curve, Mapping):
        return np.full(len(x), values[0])
    return np.exp(np.interp(x, masses, np.log(values), left=np.nan, right=np.nan))


def _scaled_limits(result: SearchResult, x: Floats, scale: Curve) -> Floats:
    """Return the observed limit and the five expected ones, (6, points), with NaN for none."""
    factors = _at("scale", scale, x)
    if np.isnan(factors).any():
        cause = f"does not reach {result.parameter} = {x[np.isnan(factors)][0]:g}"
        raise InputError(Problem("scale", cause, "Extend its table over the whole scan."))
    return np.array([[p.observed, *p.expected] for p in result.points], dtype=float).T * factors


def _theory_nodes(x: Floats, theory: Curve) -> Floats:
    """Return the points of the scan, and those of the theory's table that lie among them."""
    masses, _ = curve_table("theory", theory)
    return np.union1d(x, masses[(x[0] < masses) & (masses < x[-1])])


def excluded_ranges(x: Floats, limit: Floats, theory: Curve) -> list[tuple[float, float]]:
    """Return the ranges where the limit is below the theory, with both linear in their logarithms.

    A range ends at a gap, and where the scan or the theory does.
    """
    nodes = _theory_nodes(x, theory)
    with np.errstate(divide="ignore"):
        excess = np.log(_at("theory", theory, nodes)) - np.interp(nodes, x, np.log(limit))
    ranges: list[tuple[float, float]] = []
    for (low, at_low), (high, at_high) in pairwise(zip(nodes, excess, strict=True)):
        if not np.isfinite(at_low + at_high) or max(at_low, at_high) <= 0:
            continue
        if min(at_low, at_high) < 0:
            crossing = low + (high - low) * at_low / (at_low - at_high)
            low, high = (crossing, high) if at_low < 0 else (low, crossing)
        if ranges and ranges[-1][1] == low:
            low = ranges.pop()[0]
        ranges.append((float(low), float(high)))
    return ranges


def _exclusion_words(ranges: list[tuple[float, float]], unit: str) -> str:
    if not ranges:
        return "excludes no range"
    if len(ranges) > _MOST_RANGES:
        return f"excludes {len(ranges)} ranges, up to {number(ranges[-1][1], 4)} {unit}".strip()
    spans = ", ".join(f"{number(a, 4)}\N{EN DASH}{number(b, 4)}" for a, b in ranges)
    return f"excludes {spans} {unit}".strip()


def _alone(values: Floats) -> Ints:
    """Return which points have no neighbour to be joined to."""
    known = np.pad(np.isfinite(values), 1)
    return np.flatnonzero(known[1:-1] & ~known[:-2] & ~known[2:])


def _draw_curve(ax: Axes, x: Floats, values: Floats, label: str) -> None:
    marked = None if len(x) <= _MOST_MARKERS else _alone(values).tolist()
    ax.plot(x, values, "o-", color="black", markersize=3, markevery=marked, label=label, zorder=2.2)


@drawing
def mass_limits(
    result: SearchResult,
    *,
    scale: Curve = 1.0,
    theory: Curve | None = None,
    limit_label: str | None = None,
    log: bool | None = None,
    ax: Target = None,
) -> Figure:
    """Draw the upper limit against the mass, over the expected one and its bands.

    Parameters
    ----------
    result
        The result of `bernhf.search`.
    scale
        What a POI of 1 is in your units, such as a cross-section: a number, or {mass: value}.
        Tables are interpolated in the logarithm of their values.
    theory
        A prediction in those units, likewise. The legend gives the masses that are excluded.
    limit_label
        What the limit is on, with its unit; by default the POI. Mathematics stands between $ signs.
    log
        Make the vertical scale logarithmic; by default it suits the limits.
    ax
        Axes to draw on; by default a new figure.

    Returns
    -------
    Figure
        The figure that was drawn on.

    Examples
    --------
    >>> result = bernhf.search(bernhf.load("workspaces/peak_search.json"), "mean=110:150:5", toys=0)
    >>> figure = bernhf.plot.mass_limits(result, scale=2.5, theory={100: 9, 160: 0.5})
    """
    if _masses(result) is None and (isinstance(scale, Mapping) or theory is not None):
        raise InputError(Problem("search", "a scale by mass or a theory needs numeric points"))
    (one,) = panels(ax)
    x = _frame(one, result)
    limits = _scaled_limits(result, x, scale)
    observed, *band = limits
    words = {"Observed": observed, "Expected": band[2]}
    labels = {kind: kind for kind in words}
    if theory is not None:
        for kind, limit in words.items():
            ranges = excluded_ranges(x, limit, theory)
            labels[kind] += f": {_exclusion_words(ranges, shown(result.unit))}"
    if not result.asimov:
        _draw_curve(one, x, observed, labels["Observed"])
    one.plot(x, band[2], "--", color="black", label=labels["Expected"])
    draw_bands(one.fill_between, x, band)
    if len(alone := _alone(band[2])):
        draw_bands(_as_bars(one), x[alone], [side[alone] for side in band])
        one.plot(x[alone], band[2][alone], "_", color="black", markersize=8)

    drawn = limits[np.isfinite(limits) & (limits > 0)]
    low, high = (drawn.min(), drawn.max()) if drawn.size else (0.1, 1.0)
    if theory is not None:
        nodes = _theory_nodes(x, theory)
        predicted = _at("theory", theory, nodes)
        if np.isnan(predicted).all():
            cause = f"has no value from {x[0]:g} to {x[-1]:g}"
            raise InputError(Problem("theory", cause, "Give its masses in the scan's unit."))
        fine = np.union1d(nodes, np.linspace(x[0], x[-1], 200))
        one.plot(fine, _at("theory", theory, fine), color=RED, label="Theory")
        low, high = min(low, np.nanmax(predicted)), max(high, np.nanmin(predicted))
    if high > _LOG_SPAN * low if log is None else log:
        one.set(yscale="log", ylim=(low / 1.6, 1.3 * high))
    else:
        one.set_ylim(0, 1.05 * high)
    rescaled = isinstance(scale, Mapping) or scale != 1
    quantity = shown(result.poi) + (" \N{MULTIPLICATION SIGN} scale" if rescaled else "")
    quantity = with_mathematics(limit_label) if limit_label else quantity
    one.set_ylabel(f"{percent(result.cl)} CL limit on {quantity}")
    legend(one)
    if one.get_yscale() == "log":
        plain_log_ticks(one.yaxis, *one.get_ylim())
    return figure_of(one)


def _as_bars(ax: Axes) -> Callable[..., None]:
    """Return a stand-in for `fill_between` that shows a band at single points."""

    def draw(x: Floats, low: Floats, high: Floats, **look: Any) -> None:
        ax.vlines(x, low, high, color=look["color"], zorder=look["zorder"], linewidth=8)

    return draw


def _draw_sigma_lines(ax: Axes, lowest: float) -> None:
    sigmas = [z for z in range(1, 38) if ndtr(-z) > lowest]
    every = ceil(len(sigmas) / _MOST_SIGMA_LINES)
    for z in sigmas[every - 1 :: every]:
        ax.axhline(ndtr(-z), **{**GUIDE, "color": RED}, zorder=1, label=f"_{z} sigma")
        across = ax.get_yaxis_transform()
        ax.text(1.01, ndtr(-z), f"{z}{SIGMA}", transform=across, color=RED, va="center")


@drawing
def local_p0(result: SearchResult, *, ax: Target = None) -> Figure:
    """Draw the local p0 against the mass, with the largest excess and its global significance.

    Parameters
    ----------
    result
        The result of `bernhf.search`.
    ax
        Axes to draw on; by default a new figure.

    Returns
    -------
    Figure
        The figure that was drawn on.

    Examples
    --------
    >>> result = bernhf.search(bernhf.load("workspaces/peak_search.json"), "mean=110:150:5", toys=0)
    >>> figure = bernhf.plot.local_p0(result)
    """
    (one,) = panels(ax)
    x = _frame(one, result)
    p0 = np.array([point.p0 for point in result.points], dtype=float).clip(_SMALLEST_P0)
    _draw_curve(one, x, p0, "Expected, with a signal" if result.asimov else "Observed")
    depth = np.log10(np.nanmin(np.append(p0, ndtr(-3))))
    lowest = 10 ** max(1.35 * depth, -307)  # the legend goes below the curve
    one.set(yscale="log", ylim=(lowest, 1), ylabel="Local $p_0$")
    _draw_sigma_lines(one, 10 ** (1.03 * depth))
    if (best := result.best) and (overall := result.global_):
        place = literal(best.name, 36).replace(
            literal(result.parameter), shown(result.parameter), 1
        )
        place = f"{place} {shown(result.unit)}".strip()
        local, everywhere = (f"{z:.1f}".replace("-", MINUS) for z in (best.z, overall.z))
        words = (
            f"Largest excess, at {place}\nlocal {local}\N{GREEK SMALL LETTER SIGMA}, "
            f"global {everywhere}\N{GREEK SMALL LETTER SIGMA} (p = {number(overall.p0, 2)})"
        )
        at = result.points.index(best)
        one.plot(x[at], p0[at], "o", color=RED, markersize=8, fillstyle="none", label=words)
    one.legend(loc="lower right")
    return figure_of(one)

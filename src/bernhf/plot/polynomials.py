"""A fitted polynomial s(x) with its band, and its basis."""

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bernhf import bernstein
from bernhf.arrays import Floats
from bernhf.errors import ResultError
from bernhf.infer.estimation.mle import FitResult
from bernhf.model.polynomials import Factor
from bernhf.plot.binning import log_x_axis, looks_logarithmic
from bernhf.plot.canvas import Target, choose, figure_of, legend, panels, titles
from bernhf.plot.display import Fitted, fit_of
from bernhf.plot.maps import draw_map
from bernhf.plot.style import BLUE, COLOURS, GUIDE, RED, drawing
from bernhf.plot.text import SIGMA, axis_title, shown


def polynomial_names(fit: FitResult) -> list[str]:
    """Return the polynomials that have coefficients."""
    return list(dict.fromkeys(factor.name for factor in fit.model.factors))


def _uses(fit: FitResult, name: str | None, channel: str | None = None) -> list[Factor]:
    """Return a polynomial's factors. A normalized one differs between samples: take the first."""
    name = choose("polynomial", name, polynomial_names(fit))
    uses = [factor for factor in fit.model.factors if factor.name == name]
    if channel is not None:
        choose("channel", channel, [use.sample.channel.name for use in uses])
        uses = [use for use in uses if use.sample.channel.name == channel]
    return uses if uses[0].mean is None else uses[:1]


def _evaluate(fit: FitResult, factor: Factor, design: Floats) -> tuple[Floats, Floats | None]:
    """Return s and its error at the points of a design. On a flat direction there is no error."""
    at = factor.coefficients
    values = factor.offset + fit.best.values[at] @ design
    values = np.exp(values) if factor.exponential else values
    if (np.isnan(fit.error_vector[at]) & ~fit.fitter.fixed[at]).any():
        return values, None
    errors = np.linalg.norm(fit.covariance_operator.modes[0, at].T @ design, axis=0)
    return values, errors * values if factor.exponential else errors


def _title(factor: Factor) -> str:
    orders = factor.orders[0] if len(factor.orders) == 1 else list(factor.orders)
    return f"{shown(factor.name, 24)}, order {orders}"


def _reach(uses: list[Factor]) -> tuple[float, float]:
    """Return the range in which the model evaluates s. Beyond the outer bin centres it is wild."""
    places: list[float] = []
    for channel in (use.sample.channel for use in uses):
        (edges,) = channel.edges
        places += list(edges if len(edges) == 2 else (edges[1:] + edges[:-1]) / 2)
    return min(places), max(places)


def _draw_curve(ax: Axes, fit: FitResult, uses: list[Factor]) -> None:
    factor, (low, high) = uses[0], _reach(uses)
    log = looks_logarithmic(factor.sample.channel.edges[0]) and low > 0
    x = np.geomspace(low, high, 301) if log else np.linspace(low, high, 301)
    if log:
        log_x_axis(ax, low, high)
    values, errors = _evaluate(fit, factor, factor.at_points(x))
    label = "Fit" if errors is not None else "Fit (no band: its coefficients have no errors)"
    ax.plot(x, values, color="black", label=label)
    for size, alpha in ((1, 0.5), (2, 0.22)):
        if errors is not None and errors.any():
            band = values - size * errors, values + size * errors
            ax.fill_between(x, *band, color=BLUE, alpha=alpha, lw=0, label=f"±{size}{SIGMA}")
    ax.set(xlim=x[[0, -1]], xlabel=axis_title(factor.sample.channel.spec), ylabel="$s(x)$")
    ax.set_ylim(ax.get_ylim())
    ax.axhline(1, **GUIDE)
    if values.min() < 0:
        ax.axhline(0, color=RED, linewidth=0.8)
    legend(ax)
    owner = f"{shown(factor.sample.name, 16)} in {shown(factor.sample.channel.name, 16)}"
    titles(ax, _title(factor), "" if factor.mean is None else owner)


def _draw_surface(axes: list[Axes], fit: FitResult, factor: Factor) -> None:
    channel = factor.sample.channel
    values, errors = _evaluate(fit, factor, factor.at_bins())
    outside = np.array(channel.spec.get("kinematic_mask", False))  # where s is never used
    values = np.where(outside, np.nan, values)
    draw_map(axes[0], channel.spec, channel.edges, values, "$s(x, y)$")
    sizes = np.full_like(values, np.nan) if errors is None else errors + 0 * values
    draw_map(axes[1], channel.spec, channel.edges, sizes, "Error on $s(x, y)$", cmap="cividis")
    titles(axes[0], _title(factor), shown(channel.name, 20))
    titles(axes[1], "Its coefficients have no errors" if errors is None else "")


@drawing
def polynomial(
    result: Fitted, name: str | None = None, *, channel: str | None = None, ax: Target = None
) -> Figure:
    """Draw a fitted polynomial, with bands of one and two errors.

    On two axes there are two panels: its value at the bin centres, and its error.

    Parameters
    ----------
    result
        A fit, its yields, or a selection, whose fit at the order in use is drawn.
    name
        The polynomial; by default the first.
    channel
        The channel whose bins to use; by default the first that has the polynomial.
    ax
        Axes for each panel; by default a new figure.

    Returns
    -------
    Figure
        The figure that was drawn on.

    Examples
    --------
    >>> w = bernhf.load("workspaces/peak_search.json")
    >>> result = bernhf.fit(w)
    >>> figure = bernhf.plot.polynomial(result)
    """
    fit = fit_of(result)
    if not fit.converged:
        raise ResultError(*fit.failures)
    uses = _uses(fit, name, channel)
    if len(uses[0].orders) == 1:
        axes = panels(ax)
        _draw_curve(axes[0], fit, uses)
    else:
        axes = panels(ax, 2, (5.0, 4.0))
        _draw_surface(axes, fit, uses[0])
    return figure_of(axes[0])


@drawing
def basis(result: Fitted, name: str | None = None, *, ax: Target = None) -> Figure:
    """Draw the Bernstein basis of a polynomial over its domain, with one panel per axis.

    Parameters
    ----------
    result
        A fit, its yields, or a selection, whose fit at the order in use is drawn.
    name
        The polynomial; by default the first.
    ax
        Axes for each of the polynomial's axes; by default a new figure.

    Returns
    -------
    Figure
        The figure that was drawn on.

    Examples
    --------
    >>> w = bernhf.load("workspaces/peak_search.json")
    >>> result = bernhf.fit(w)
    >>> figure = bernhf.plot.basis(result)
    """
    factor = _uses(fit_of(result), name)[0]
    axes = panels(ax, len(factor.orders), (6.0 if len(factor.orders) == 1 else 5.0, 4.0))
    unit = np.linspace(0, 1, 201)
    for i, (one, order, (lo, hi)) in enumerate(
        zip(axes, factor.orders, factor.domain, strict=True)
    ):
        few = order < len(COLOURS)
        for k, curve in enumerate(bernstein.basis(order, unit)):
            colour = COLOURS[k] if few else colormaps["viridis"](0.9 * k / order)
            label = f"$k = {k}$" if few or k in (0, order // 2, order) else None
            one.plot(lo + (hi - lo) * unit, curve, color=colour, label=label)
        one.set(xlim=(lo, hi), ylim=(0, 1.03), ylabel=f"$b_{{k,{order}}}({'xy'[i]})$")
        spec, coordinates = factor.sample.channel.spec, factor.coordinates
        one.set_xlabel(shown(coordinates[i], 60) if coordinates else axis_title(spec, i))
        legend(one)
        titles(one, _title(factor), "Bernstein basis")
    return figure_of(axes[0])

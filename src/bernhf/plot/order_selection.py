"""Order selection: the fit at each order, and each step's statistic in toys."""

from math import ceil
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.special import betaincinv, chdtrc, chdtri, fdtrc

from bernhf.errors import InputError, ResultError
from bernhf.plot import binning
from bernhf.plot.canvas import Target, choose, figure_of, given_axes, legend, panels, sheet, titles
from bernhf.plot.counts import draw_counts, draw_pulls, scale_counts
from bernhf.plot.display import Display, data_label
from bernhf.plot.style import BLUE, COLOURS, RED, SMALL, drawing
from bernhf.plot.text import literal, number
from bernhf.studies.order_selection.result import OrderRow, SelectionResult

_MOST = 9
_WIDTH, _ROW = 10.5, 2.9


def _nearest(result: SelectionResult, order_rows: list[OrderRow]) -> list[OrderRow]:
    """If there are too many to draw, keep the first, the used, and those around the selected."""
    centre = next(
        (i for i, order_row in enumerate(order_rows) if order_row is result.chosen), len(order_rows)
    )
    needed = {0, *(i for i, order_row in enumerate(order_rows) if order_row is result.in_use)}
    kept = sorted(range(len(order_rows)), key=lambda i: (i not in needed, abs(i - centre)))[:_MOST]
    return [order_rows[i] for i in sorted(kept)]


def _ladder(result: SelectionResult) -> list[OrderRow]:
    """Return the ladder, and the model in use if the margin takes it beyond."""
    if result.in_use is None or any(order_row is result.in_use for order_row in result.ladder):
        return result.ladder
    return [*result.ladder, result.in_use]


def _roles(result: SelectionResult, order_row: OrderRow) -> str:
    roles = {"selected": result.chosen, "used": result.in_use}
    return ", ".join(role for role, holder in roles.items() if order_row is holder)


def fitted_rows(result: SelectionResult) -> list[OrderRow]:
    """Return the orders whose fits are drawn."""
    return _nearest(result, [order_row for order_row in _ladder(result) if order_row.fit.converged])


def toy_rows(result: SelectionResult) -> list[OrderRow]:
    """Return the orders whose toys are drawn."""
    return _nearest(result, [r for r in result.ladder if r.toy_q is not None and len(r.toy_q)])


def corrected_channels(result: SelectionResult) -> list[str]:
    """Return the channels that have one of the polynomials."""
    return [
        channel["name"]
        for channel in result.ladder[0].fit.model.workspace["channels"]
        if any(m["name"] in result.modifiers for s in channel["samples"] for m in s["modifiers"])
    ]


def _name(result: SelectionResult, order_row: OrderRow) -> str:
    if result.categories:
        return "Selected orders" if order_row is result.chosen else "With the margin"
    if order_row.order is None:
        return "No polynomial"
    words = literal(result.label(order_row.order), 40)
    return words if isinstance(order_row.order, dict) else f"Order {words}"


def _verdict(result: SelectionResult) -> str:
    if result.chosen is None:
        return "No order selected"
    return "Selected order NOT usable" if result.failures else f"{result.rule} rule"


def _p_value(result: SelectionResult, order_row: OrderRow) -> str:
    """Return the p-value of the next step. It is only a bound if no toy reached the data."""
    if order_row.toys:
        return f"p {'=' if order_row.toys.above else '≤'} {number(order_row.p_toys, 2)} (toys)"
    p = order_row.criterion if result.rule == "f-test" else order_row.p
    return "" if p is None else f"p = {number(p, 2)}" if p else f"p < {number(1e-300)}"


def _caption(ax: Axes, result: SelectionResult, order_row: OrderRow) -> None:
    weight = "bold" if _roles(result, order_row) else "normal"
    look: dict[str, Any] = {"fontsize": SMALL, "pad": 2.5, "fontweight": weight}
    numbers = f"deviance {order_row.deviance:.1f} / {order_row.dof}"
    if result.rule in ("aic", "bic") and order_row.criterion is not None:
        numbers += f", {result.rule.upper()} {order_row.criterion:.1f}"
    elif p := _p_value(result, order_row):
        numbers += f", next step {p}"
    ax.set_title(_name(result, order_row), loc="left", **look)
    ax.set_title(numbers, loc="right", **look)


def _draw_orders(
    axes: list[Axes], result: SelectionResult, channel: str | None, log: bool | None
) -> None:
    (ax, *strips), order_rows = axes, fitted_rows(result)
    display = Display(order_rows[-1].fit)
    known = list(display.channels)
    names = corrected_channels(result) if channel is None else [choose("channel", channel, known)]
    bins = binning.arrange(display, names)
    observed, masked = bins.observed, np.isnan(bins.observed.sums)
    totals = [bins.gather(display.totals_of(row.fit, bins.counted)) for row in order_rows]
    masks = binning.frame(bins, [ax], masked)
    scale_counts(ax, bins, observed, totals[-1], np.max(totals, axis=0), log)
    red = result.in_use or result.chosen
    colours = [
        RED if order_row is red else c for order_row, c in zip(order_rows, COLOURS, strict=False)
    ]
    handles = [draw_counts(ax, bins, observed, data_label(order_rows[0].fit))]
    for order_row, total, colour in zip(order_rows, totals, colours, strict=True):
        look, label = {"color": colour, "linewidth": 1, "zorder": 2}, _name(result, order_row)
        if roles := _roles(result, order_row):
            look, label = look | {"linewidth": 1.8, "zorder": 2.1}, f"{label} ({roles})"
        handles.append(binning.outline(ax, bins, total / bins.widths, label=label, **look))
    legend(ax, handles + masks)
    count = len(_ladder(result))
    some = f", {len(order_rows)} of {count} models" if len(order_rows) < count else ""
    titles(ax, bins.title + some, _verdict(result))
    if strips:
        binning.frame(bins, strips, masked)
        strips[len(strips) // 2].set_ylabel("Pull", loc="center")
    for strip, order_row, total, colour in zip(strips, order_rows, totals, colours, strict=False):
        pulls = observed.pulls(total)
        draw_pulls(strip, bins, pulls, 4.5, colour)
        strip.tick_params(axis="y", labelsize=8, length=3)
        strip.tick_params(axis="x", which="both", top=False)
        _caption(strip, result, order_row)


def _order_axes(figure: Figure, cell: Any, result: SelectionResult) -> list[Axes]:
    if not (count := len(fitted_rows(result))):
        raise ResultError("there is nothing to draw: every fit failed")
    grid = cell.subgridspec(count, 2, width_ratios=(1.15, 1), hspace=0)
    return [figure.add_subplot(grid[:, 0]), *(figure.add_subplot(grid[i, 1]) for i in range(count))]


def _height(result: SelectionResult) -> float:
    return max(4.6, 0.7 + 0.64 * len(fitted_rows(result)))


@drawing
def orders(
    result: SelectionResult,
    channel: str | None = None,
    *,
    log: bool | None = None,
    ax: Target = None,
) -> Figure:
    """Draw the data with the fit at each order, and beside them each order's pulls.

    Parameters
    ----------
    result
        The result of `bernhf.select_order`.
    channel
        One channel; by default those that have the polynomial stand side by side.
    log
        Make the vertical scale logarithmic; by default it suits the counts.
    ax
        The main panel alone, or that and one for each order; by default a new figure.

    Returns
    -------
    Figure
        The figure that was drawn on.

    Examples
    --------
    >>> w = bernhf.load("workspaces/peak_search.json")
    >>> result = bernhf.select_order(w, max_order=3, margin=0)
    >>> figure = bernhf.plot.orders(result)
    """
    if channel is not None:
        owners = (one for one in result.categories.values() if channel in corrected_channels(one))
        result = next(owners, result)
    if ax is None:
        figure = sheet((_WIDTH, _height(result)))
        ax = _order_axes(figure, figure.add_gridspec()[0], result)
    axes = given_axes(ax, 1, 1 + len(fitted_rows(result)))
    _draw_orders(axes, result, channel, log)
    return figure_of(axes[0])


def _draw_toys(ax: Axes, result: SelectionResult, order_row: OrderRow) -> None:
    """The large-sample law is integrated over each bin, as it diverges at 0 for one degree."""
    toys = np.asarray(order_row.toy_q).clip(0)
    gained, observed = order_row.q_dof or 1, order_row.q or 0.0
    left, f_test = max(order_row.dof - gained, 1), result.rule == "f-test"
    if f_test:
        with np.errstate(divide="ignore"):
            observed = (
                left / gained * (1 / betaincinv(left / 2, gained / 2, order_row.criterion) - 1)
            )
    top = max(toys[np.isfinite(toys)].max(initial=0), chdtri(gained, 0.005) / gained**f_test)
    top = 1.08 * (max(top, observed) if observed < 2 * top else top)
    edges = np.linspace(0, top, 26)
    tails = fdtrc(gained, left, edges) if f_test else chdtrc(gained, edges)
    counts = np.histogram(toys.clip(max=top), edges)[0]
    ax.stairs(counts, edges, fill=True, color=BLUE, alpha=0.6, label=f"{len(toys)} toys")
    law = f"$F({gained}, {left})$" if f_test else rf"$\chi^2({gained})$"
    ax.stairs(-len(toys) * np.diff(tails), edges, baseline=None, color="black", label=law)
    seen = f"Observed: {number(round(observed, 3))}"
    if observed < top:
        ax.plot([observed] * 2, [0.3, len(toys)], color=RED, label=seen)
    else:
        ax.plot(0.96 * top, len(toys) ** 0.5, ">", color=RED, markersize=7, label=seen)
    ax.set(xlim=(-0.01 * top, top), yscale="log", ylim=(0.3, len(toys)), ylabel="Toys / bin")
    ax.set_xlabel(f"${'F' if f_test else 'q'}$ of the next step")
    ax.legend(loc="upper right", framealpha=0.85)
    ax.set_ylim(top=len(toys) * (len(toys) / 0.3) ** 0.35)
    ax.set_title(_name(result, order_row), loc="left", fontsize=SMALL)
    ax.set_title(_p_value(result, order_row), loc="right", fontsize=SMALL)


@drawing
def toy_q(result: SelectionResult, *, ax: Target = None) -> Figure:
    """Draw each step's q in toys against chi-square, or its F against the F distribution.

    Parameters
    ----------
    result
        A result of `bernhf.select_order` for which toys were drawn.
    ax
        Axes for each step; by default a new figure.

    Returns
    -------
    Figure
        The figure that was drawn on.

    Examples
    --------
    >>> w = bernhf.load("workspaces/peak_search.json")
    >>> result = bernhf.select_order(w, max_order=2, margin=0, toys=50)
    >>> figure = bernhf.plot.toy_q(result)
    """
    if not (order_rows := toy_rows(result)):
        raise InputError("this selection drew no toys: run it with toys=N")
    axes = panels(ax, len(order_rows), (_WIDTH / 3, _ROW) if len(order_rows) > 1 else (5.5, 4.2))
    for one, order_row in zip(axes, order_rows, strict=True):
        _draw_toys(one, result, order_row)
    return figure_of(axes[0])


@drawing
def selection(result: SelectionResult) -> Figure:
    """Draw `orders` and, if toys were drawn, `toy_q` below it.

    Parameters
    ----------
    result
        The result of `bernhf.select_order`.

    Returns
    -------
    Figure
        The figure that was drawn on.

    Examples
    --------
    >>> w = bernhf.load("workspaces/peak_search.json")
    >>> result = bernhf.select_order(w, max_order=3, margin=0)
    >>> figure = bernhf.plot.selection(result)
    """
    if not (count := len(toy_rows(result))):
        return orders(result)
    rows = ceil(count / 3)
    heights = _height(result), _ROW * rows
    figure = sheet((_WIDTH, sum(heights)))
    whole = figure.add_gridspec(2, 1, height_ratios=heights)
    orders(result, ax=_order_axes(figure, whole[0], result))
    lower = whole[1].subgridspec(rows, ceil(count / rows))
    return toy_q(result, ax=[figure.add_subplot(lower[i]) for i in range(count)])

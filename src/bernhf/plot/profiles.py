"""Profile likelihoods: scans, contours and the envelope."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.special import chdtri

from bernhf.infer.scans import ContourResult, ScanResult
from bernhf.plot.canvas import Target, figure_of, legend, panels, titles
from bernhf.plot.style import BLUE, COLOURS, GREY, GUIDE, RED, SMALL, styled
from bernhf.plot.text import SIGMA, literal, number, percent
from bernhf.studies.outcomes import EnvelopeResult

RISE = r"$-2\,\Delta\ln L$"


def _sigma_levels(ax: Axes, top: float) -> None:
    """Mark the rises of 1, 4 and 9 that are below `top`, and not crowded."""
    for n in (1, 2, 3):
        if top / 40 < n**2 <= top:
            ax.axhline(n**2, **GUIDE)
            beside = ax.get_yaxis_transform()
            ax.text(
                1.01, n**2, f"{n}{SIGMA}", transform=beside, color=GREY, size=SMALL, va="center"
            )


@styled()
def scan(result: ScanResult, *, ax: Target = None) -> Figure:
    """Draw the rise of -2 ln L against a parameter. The curve has a gap outside the domain."""
    (one,), order = panels(ax), np.argsort(result.values)
    x, rise = np.array(result.values)[order], np.array(result.delta, dtype=float)[order]
    one.plot(x, rise, color="black", marker="o" if len(x) < 15 else "", label="Profile likelihood")
    if x[0] <= result.best <= x[-1]:
        best = f"Best fit: {number(result.best, 5)}"
        one.plot(result.best, 0, "o", color=RED, clip_on=False, zorder=3, label=best)
    top = 1.03 * np.nanmax(np.append(rise, 1))
    _sigma_levels(one, top)
    one.margins(x=0)
    one.set(ylim=(0, top), xlabel=literal(result.parameter), ylabel=RISE)
    legend(one)
    return figure_of(one)


@styled()
def contour(result: ContourResult, *, ax: Target = None) -> Figure:
    """Draw contours of two parameters. Dots mark where a bound or the domain's edge cut one."""
    (one,) = panels(ax, size=(5.6, 5.0))
    one.plot(*result.best, "+", color="black", markersize=9, mew=1.5, zorder=3, label="Best fit")
    dashes = ("-", "--", ":", "-.")
    for i, line in enumerate(sorted(result.contours, key=lambda line: line.cl)):
        points = np.array([*line.points, line.points[0]], dtype=float)
        closed = np.isfinite(points).all()
        points[~np.isfinite(points)] = np.nan
        label = f"{percent(line.cl)} CL" + " (does not close)" * (not closed)
        one.plot(*points.T, color="black", linestyle=dashes[i % 4], linewidth=1.2, label=label)
        if closed:
            one.fill(*points.T, color=BLUE, alpha=0.25, linewidth=0)
    cut = [p for c in result.contours for p, at in zip(c.points, c.clipped, strict=True) if at]
    if cut:
        one.plot(*np.transpose(cut), ".", color=RED, label="At a bound or edge")
    one.margins(0.08)
    one.set(xlabel=literal(result.parameters[0]), ylabel=literal(result.parameters[1]))
    titles(one, "", "Joint coverage" if result.joint else "Coverage of each parameter alone")
    legend(one)
    return figure_of(one)


@styled()
def envelope(result: EnvelopeResult, *, ax: Target = None) -> Figure:
    """Draw the envelope, its interval, and the penalised curves of the nine lowest models."""
    (one,) = panels(ax, size=(6.5, 5.0))
    rise = np.array(result.delta, dtype=float)
    top = 1.03 * np.nanmax(np.append(rise, 4))
    one.plot(result.values, rise, color="black", linewidth=2.6, label="Envelope")
    curves = {m.name: np.array(m.delta, dtype=float) for m in result.models}
    lowest = sorted(result.models, key=lambda model: model.minimum)
    shown = [m.name for m in lowest if (curves[m.name] < top).any()][: len(COLOURS)]
    for name, colour in zip((name for name in curves if name in shown), COLOURS, strict=False):
        curve, label = curves[name], literal(name, 32) + " (best)" * (name == result.best)
        one.plot(result.values, curve, color=colour, linewidth=1.2, label=label)
    ends = result.interval.lower, result.interval.upper
    scanned = min(result.values), max(result.values)
    span = [edge if end is None else end for end, edge in zip(ends, scanned, strict=True)]
    label = f"{percent(result.cl)} CL: {number(ends[0])} to {number(ends[1])}"
    one.fill_between(span, 0, chdtri(1, 1 - result.cl), color="0.5", alpha=0.25, lw=0, label=label)
    _sigma_levels(one, top)
    one.margins(x=0)
    one.set(ylim=(0, top), xlabel=literal(result.poi), ylabel=f"{RISE} + penalty")
    hidden = len(result.models) - len(shown)
    titles(
        one,
        f"Penalty {result.penalty:g} per parameter",
        f"{hidden} higher not shown" * bool(hidden),
    )
    legend(one)
    return figure_of(one)

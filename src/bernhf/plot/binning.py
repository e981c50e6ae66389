"""Where bins go on the horizontal axis.

A channel with one axis is drawn on that axis. Two axes are unrolled into slices, and several
channels stand side by side; then every bin has width 1, and the groups are labelled.
"""

from collections.abc import Sequence
from dataclasses import astuple, dataclass, replace
from itertools import pairwise
from math import ceil
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter

from bernhf.arrays import Bools, Floats, Ints
from bernhf.errors import InputError, Problem
from bernhf.plot.canvas import points
from bernhf.plot.display import Counted, Display
from bernhf.plot.observed import Observed
from bernhf.plot.style import GUIDE, PALE, SMALL
from bernhf.plot.text import axis_title, number, shown, visible_length
from bernhf.spec.size_limits import MAX_DRAWN_BINS

#: More bins than this are narrower than a line, and are kept as pixels in vector files.
DENSE = 1000
_MOST_LABELS = 80
_SMALLER_UNITS = {"TeV": "GeV", "GeV": "MeV", "MeV": "keV"}


@dataclass(frozen=True)
class Bins:
    """Bins as drawn. `order` picks them from those of the `counted` channels, laid end to end.

    Counts are divided by `widths`. `groups` has the label and the number of bins of each slice or
    channel.
    """

    counted: Sequence[Counted]
    edges: Floats
    order: Ints
    title: str
    x_title: str
    y_title: str = "Events / bin"
    widths: Floats | float = 1.0
    is_uneven: bool = False
    groups: Sequence[tuple[str, int]] = ()
    log: bool = False

    @property
    def centres(self) -> Floats:
        """The middle of each bin, as it appears."""
        low, high = self.edges[:-1], self.edges[1:]
        return np.sqrt(low * high) if self.log else (low + high) / 2

    @property
    def observed(self) -> Observed:
        """The data in the drawn bins."""
        parts = (astuple(one.observed) for one in self.counted)
        return Observed(*map(self.gather, zip(*parts, strict=True)))

    def gather(self, per_channel: Sequence[Floats]) -> Floats:
        """Return one value per drawn bin."""
        return np.concatenate(per_channel)[self.order]


def looks_logarithmic(edges: Floats) -> bool:
    """Say whether bins span a decade, and are more even on a logarithmic axis."""
    if len(edges) < 3 or edges[0] <= 0 or edges[-1] < 10 * edges[0]:
        return False
    return bool(np.log(np.diff(np.log(edges))).std() < np.log(np.diff(edges)).std())


def _width_in(width: float, unit: str) -> str:
    """Write a bin's width, with 4 MeV for 0.004 GeV."""
    if width < 0.1 and (smaller := _SMALLER_UNITS.get(unit[:3])):
        return f"{number(1000 * width)} {smaller}{unit[3:]}"
    return f"{number(width)} {unit}".strip()


def on_axis(counted: Counted, edges: Floats, axis: int = 0) -> Bins:
    """Lay out bins along one axis of a channel.

    Bins of nearly one width, as those that fit between masks, are scaled to the usual one. So are
    merged bins with a shorter one at the end.
    """
    spec, widths = counted.channel.spec, np.diff(edges)
    unit, usual = shown(spec["axes"][axis].get("unit", "")), float(np.median(widths))
    bins = Bins(
        [counted], edges, np.arange(len(widths)), shown(spec["name"], 40), axis_title(spec, axis)
    )
    differs = np.abs(widths - usual) > 1e-3 * usual
    if (
        not differs.any()
        or counted.channel.unbinned
        or (len(widths) > 5 and not differs[:-1].any())
    ):
        per = _width_in(usual, unit)
        y_title = f"Events / {'bin' if per == '1' else per}"
        return replace(bins, y_title=y_title, widths=widths / usual if differs.any() else 1.0)
    y_title, log = f"Events / {unit or 'bin width'}", looks_logarithmic(edges)
    return replace(bins, y_title=y_title, widths=widths, is_uneven=True, log=log)


def by_slice(counted: Counted) -> tuple[int, Ints]:
    """Return the axis with fewer bins, and the bins of each slice of it: (slices, bins)."""
    first, second = (len(edges) - 1 for edges in counted.edges)
    order = np.arange(first * second).reshape(first, second)
    return (1, order.T) if second <= first else (0, order)


def _span_title(counted: Counted, axis: int, low: float, high: float) -> str:
    spec = counted.channel.spec
    stated = spec["axes"][axis]
    variable, unit = shown(stated.get("name") or "xy"[axis], 16), shown(stated.get("unit", ""), 12)
    span = f"{number(low, 4)} ≤ {variable} < {number(high, 4)} {unit}"
    return f"{shown(spec['name'], 16)}, {span}".strip()


def sliced(counted: Counted) -> list[Bins]:
    """Lay out each slice of a two-axis channel along the other axis."""
    outer, orders = by_slice(counted)
    along = on_axis(counted, counted.edges[1 - outer], 1 - outer)
    return [
        replace(along, order=order, title=_span_title(counted, outer, *ends))
        for ends, order in zip(pairwise(counted.edges[outer]), orders, strict=True)
    ]


def projected(counted: Counted) -> Bins:
    """Lay out a two-axis channel that has been summed over one axis."""
    (axis,), (edges,) = counted.axes, counted.edges
    title = _span_title(counted, 1 - axis, *counted.channel.edges[1 - axis][[0, -1]])
    return replace(on_axis(counted, edges, axis), title=title)


def _unrolled(counted: Counted) -> Bins:
    (outer, order), spec = by_slice(counted), counted.channel.spec
    groups = [
        (f"{number(a, 4)}\N{EN DASH}{number(b, 4)}", len(order.T))
        for a, b in pairwise(counted.edges[outer])
    ]
    x_title = f"Bins of {axis_title(spec, 1 - outer)}, in slices of {axis_title(spec, outer)}"
    edges, title = np.arange(order.size + 1.0), shown(spec["name"], 40)
    return Bins([counted], edges, order.ravel(), title, x_title, groups=groups)


def arrange(display: Display, names: Sequence[str]) -> Bins:
    """Lay out the bins of some channels."""
    counted = [display.counted[name] for name in names]
    sizes = [len(one.masked) for one in counted]
    if sum(sizes) > MAX_DRAWN_BINS:
        cause = f"there are {sum(sizes):,} bins to draw, over the limit of {MAX_DRAWN_BINS:,}"
        raise InputError(Problem("figure", cause, "Merge bins, or draw one channel."))
    steps, order = np.arange(sum(sizes) + 1.0), np.arange(sum(sizes))
    if len(names) > 1:
        groups = [(shown(name), size) for name, size in zip(names, sizes, strict=True)]
        return Bins(counted, steps, order, f"{len(names)} channels", "", groups=groups)
    (only,) = counted
    if "axes" not in only.channel.spec:
        return Bins(counted, steps - 0.5, order, shown(names[0], 40), "Bin")
    return _unrolled(only) if len(only.edges) == 2 else on_axis(only, only.edges[0])


def plain_log_ticks(axis: Any, low: float, high: float) -> None:
    """Number a short logarithmic axis 1, 2, 5, 10, and not only at the decades."""
    if high < 100 * low:
        axis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        axis.set_major_formatter(FuncFormatter(lambda value, _: number(value)))
        axis.set_minor_formatter(NullFormatter())


def log_x_axis(ax: Axes, low: float, high: float) -> None:
    """Make logarithmic a horizontal axis that runs from `low` to `high`."""
    ax.set_xscale("log")
    plain_log_ticks(ax.xaxis, low, high)


def _label_groups(ax: Axes, bins: Bins) -> None:
    labels, sizes = zip(*bins.groups, strict=True)
    ends = np.cumsum(sizes)
    middles = ends - np.array(sizes) / 2
    room = points(ax)[0] / ends[-1]  # per bin
    level = all(0.55 * SMALL * visible_length(label) < room * size for label, size in bins.groups)
    size = float(np.clip(room * np.median(sizes) / 1.1, 6.5, SMALL))
    named = [0]
    for i in range(1, len(labels)):
        if (middles[i] - middles[named[-1]]) * room >= 0.9 * size:
            named.append(i)
    texts = [labels[i] for i in named]
    ax.set_xticks(middles[named], texts, fontsize=size, rotation=0 if level else 90)


def frame(bins: Bins, axes: Sequence[Axes], masked: Bools) -> list[Any]:
    """Set up a column of panels over the bins. Return the legend's entry for masks, if any."""
    covers = []
    for ax in axes:
        ax.set_xscale("log" if bins.log else "linear")
        ax.set_xlim(bins.edges[0], bins.edges[-1])
        ax.tick_params(labelbottom=ax is axes[-1])
        across = ax.get_xaxis_transform()
        if bins.log:
            plain_log_ticks(ax.xaxis, bins.edges[0], bins.edges[-1])
        if bins.groups or bins.x_title == "Bin":
            ax.tick_params(axis="x", which="both" if bins.groups else "minor", length=0)
            ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        if bins.groups:
            ends = np.cumsum([size for _, size in bins.groups])[:-1]
            every = ceil(len(bins.groups) / _MOST_LABELS)
            look = {**GUIDE, "linewidth": 0.8 if len(ends) < 16 else 0.3}
            ax.vlines(ends[every - 1 :: every], 0, 1, transform=across, zorder=1.5, **look)
        if masked.any():
            cover = np.where(masked, 1.0, np.nan)
            shade = {"transform": across, "color": PALE, "linewidth": 0}
            covers = [fill(ax, bins, 0 * cover, cover, label="Masked", **shade)]
    if bins.groups:
        _label_groups(axes[-1], bins)
    axes[-1].set_xlabel(bins.x_title)
    return covers


def fill(ax: Axes, bins: Bins, low: Any, high: Floats, **look: Any) -> Any:
    """Fill each bin between two heights, and leave a gap where one is NaN."""
    low, look["rasterized"] = np.broadcast_to(low, high.shape), len(high) > DENSE
    return ax.fill_between(bins.edges.repeat(2)[1:-1], low.repeat(2), high.repeat(2), **look)


def outline(ax: Axes, bins: Bins, heights: Floats, **look: Any) -> Any:
    """Draw a histogram as a line."""
    return ax.plot(bins.edges.repeat(2)[1:-1], heights.repeat(2), **look)[0]

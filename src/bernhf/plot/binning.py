"""Where bins go on the horizontal axis.

A channel with one axis is drawn on that axis. Two axes are unrolled into slices, and several
channels stand side by side; then every bin has width 1, and the groups are labelled.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from math import ceil
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter

from bernhf.arrays import Floats, Ints
from bernhf.errors import InputError, Problem
from bernhf.infer.estimation.postfit_yields import YieldsResult
from bernhf.plot.canvas import points
from bernhf.plot.style import GUIDE, PALE, SMALL
from bernhf.plot.text import axis_title, literal, number
from bernhf.spec.size_limits import MAX_DRAWN_BINS

Numbers = Sequence[float | None] | Floats

#: More bins than this are narrower than a line, and are kept as pixels in vector files.
DENSE = 1000
_MOST_LABELS = 80


@dataclass(frozen=True)
class Bins:
    """Bins as drawn. `order` picks them from those of the `channels`, laid end to end.

    Counts are divided by `widths`. `groups` has the label and the number of bins of each slice or
    channel.
    """

    channels: Sequence[str]
    edges: Floats
    order: Ints
    x_title: str
    y_title: str = "Events / bin"
    widths: Floats | float = 1.0
    groups: Sequence[tuple[str, int]] = ()
    log: bool = False
    slice_title: str = ""

    @property
    def centres(self) -> Floats:
        """The middle of each bin, as it appears."""
        low, high = self.edges[:-1], self.edges[1:]
        return np.sqrt(low * high) if self.log else (low + high) / 2

    @property
    def title(self) -> str:
        """The slice, the channel, or how many channels there are."""
        if self.slice_title:
            return self.slice_title
        several = len(self.channels) > 1
        return f"{len(self.channels)} channels" if several else literal(self.channels[0], 40)

    def gather(self, per_channel: Sequence[Numbers]) -> Floats:
        """Return one value per drawn bin, with NaN for None."""
        return np.concatenate([np.array(one, dtype=float) for one in per_channel])[self.order]


def channel_spec(yields: YieldsResult, name: str) -> Any:
    """Return a channel as the workspace states it."""
    return next(c.spec for c in yields.fit.model.layout.channels if c.name == name)


def two_axis_channels(yields: YieldsResult) -> list[str]:
    """Return the names of the channels that have two axes."""
    return [name for name, own in yields.channels.items() if len(own.edges) == 2]


def looks_logarithmic(edges: Floats) -> bool:
    """Say whether bins span a decade, and are more even on a logarithmic axis."""
    if len(edges) < 3 or edges[0] <= 0 or edges[-1] < 10 * edges[0]:
        return False
    return bool(np.log(np.diff(np.log(edges))).std() < np.log(np.diff(edges)).std())


def on_axis(name: str, spec: Any, edges: Floats, axis: int = 0) -> Bins:
    """Lay out bins along one axis of a channel."""
    widths, order = np.diff(edges), np.arange(len(edges) - 1)
    unit = literal(spec["axes"][axis].get("unit", ""))
    if np.ptp(widths) <= 1e-3 * widths.min():
        per = f"{number(widths[0])} {unit}".strip()
        per = "bin" if per == "1" else per
        return Bins([name], edges, order, axis_title(spec, axis), f"Events / {per}")
    per, log = unit or "bin width", looks_logarithmic(edges)
    return Bins([name], edges, order, axis_title(spec, axis), f"Events / {per}", widths, log=log)


def _by_slice(edges: list[list[float]]) -> tuple[int, Ints]:
    """Return the axis with fewer bins, and the bins of each slice of it: (slices, bins)."""
    order = np.arange((len(edges[0]) - 1) * (len(edges[1]) - 1)).reshape(len(edges[0]) - 1, -1)
    outer = int(len(edges[1]) <= len(edges[0]))
    return outer, order.T if outer else order


def sliced(yields: YieldsResult, name: str) -> list[Bins]:
    """Lay out each slice of a two-axis channel along the other axis."""
    spec, edges = channel_spec(yields, name), yields.channels[name].edges
    outer, orders = _by_slice(edges)
    along = on_axis(name, spec, np.array(edges[1 - outer]), 1 - outer)
    axis = spec["axes"][outer]
    variable, unit = literal(axis.get("name") or "xy"[outer], 16), literal(axis.get("unit", ""), 12)
    spans = (f"{number(a, 4)} ≤ {variable} < {number(b, 4)}" for a, b in pairwise(edges[outer]))
    return [
        replace(along, order=order, slice_title=f"{literal(name, 16)}, {span} {unit}".strip())
        for span, order in zip(spans, orders, strict=True)
    ]


def _unrolled(name: str, spec: Any, edges: list[list[float]]) -> Bins:
    outer, order = _by_slice(edges)
    groups = [
        (f"{number(a, 4)}\N{EN DASH}{number(b, 4)}", len(order.T))
        for a, b in pairwise(edges[outer])
    ]
    title = f"Bins of {axis_title(spec, 1 - outer)}, in slices of {axis_title(spec, outer)}"
    return Bins([name], np.arange(order.size + 1.0), order.ravel(), title, groups=groups)


def arrange(yields: YieldsResult, names: Sequence[str]) -> Bins:
    """Lay out the bins of some channels."""
    sizes = [len(yields.channels[name].observed) for name in names]
    if sum(sizes) > MAX_DRAWN_BINS:
        cause = f"there are {sum(sizes):,} bins to draw, over the limit of {MAX_DRAWN_BINS:,}"
        raise InputError(Problem("figure", cause, "Merge bins, or draw one channel."))
    steps, order = np.arange(sum(sizes) + 1.0), np.arange(sum(sizes))
    if len(names) > 1:
        groups = [(literal(name), size) for name, size in zip(names, sizes, strict=True)]
        return Bins(names, steps, order, "", groups=groups)
    spec, edges = channel_spec(yields, names[0]), yields.channels[names[0]].edges
    if "axes" not in spec:
        return Bins(names, steps - 0.5, order, "Bin")
    if len(edges) == 2:
        return _unrolled(names[0], spec, edges)
    return on_axis(names[0], spec, np.array(edges[0]))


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
    level = all(0.55 * SMALL * len(label) < room * size for label, size in bins.groups)
    size = float(np.clip(room * np.median(sizes) / 1.1, 6.5, SMALL))
    shown = [0]
    for i in range(1, len(labels)):
        if (middles[i] - middles[shown[-1]]) * room >= 0.9 * size:
            shown.append(i)
    texts = [labels[i] for i in shown]
    ax.set_xticks(middles[shown], texts, fontsize=size, rotation=0 if level else 90)


def frame(bins: Bins, axes: Sequence[Axes], masked: Floats) -> list[Any]:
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

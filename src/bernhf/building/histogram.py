"""What every reader returns, and exact changes of binning."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Self

import numpy as np

from bernhf.arrays import Bools, Floats, Ints
from bernhf.spec.problems import input_error

MAX_BINS = 1_000_000
LARGEST = 1e100  # so that sums, squares and products of inputs stay finite

Window = tuple[tuple[float, float], ...]  # (lo, hi) on each of the leading axes


@dataclass(frozen=True)
class Axis:
    """Rising bin edges, and what they measure."""

    edges: Floats
    name: str = ""
    unit: str = ""

    def __post_init__(self) -> None:
        check_bin_count(len(self.edges) - 1)
        if not (np.all(np.abs(self.edges) < LARGEST) and np.all(self.widths > 0)):
            raise input_error("the bin edges must be finite and rising")

    def __str__(self) -> str:
        return f"{len(self.widths)} bins from {self.edges[0]:.10g} to {self.edges[-1]:.10g}"

    @property
    def widths(self) -> Floats:
        return np.diff(self.edges)

    @property
    def slack(self) -> Floats:
        """How far each edge may move by rounding and still be the same edge."""
        widths = np.pad(self.widths, 1, mode="edge")
        return 1e-3 * np.minimum(widths[:-1], widths[1:])

    def inside(self, lo: float, hi: float) -> Ints:
        """Return the indices of the edges of the bins that lie wholly in a range."""
        kept = np.flatnonzero((self.edges >= lo - self.slack) & (self.edges <= hi + self.slack))
        if len(kept) < 2:
            raise input_error(f"the range {lo:g}:{hi:g} holds none of the {self}", "Widen it.")
        return kept

    def every(self, step: int) -> Ints:
        """Return the indices of the edges that remain when bins are merged `step` at a time."""
        if extra := len(self.widths) % step:
            remedy = f"Choose a range that leaves out {extra} of them, or give the edges as bins."
            raise input_error(f"the {self} cannot be merged in groups of {step}", remedy)
        return np.arange(0, len(self.edges), step)

    def find(self, edges: Floats) -> Ints:
        """Return the index of each of some edges."""
        found = np.searchsorted((self.edges[:-1] + self.edges[1:]) / 2, edges)
        for i in np.flatnonzero(np.abs(self.edges[found] - edges) > self.slack[found])[:1]:
            remedy = f"Bins cannot be split; the nearest edge is {self.edges[found[i]]:.10g}."
            raise input_error(f"{edges[i]:.10g} is not an edge of the {self}", remedy)
        return found


@dataclass(frozen=True)
class Histogram:
    """Contents with one dimension per axis. `label` is the source's own word for them."""

    axes: tuple[Axis, ...]
    values: Floats
    variances: Floats
    label: str = ""

    def __post_init__(self) -> None:
        check_bin_count(self.values.size)
        if not self.values.shape == self.variances.shape == tuple(len(a.widths) for a in self.axes):
            raise input_error(f"contents of shape {self.values.shape} do not fit {self.binning}")
        good = (np.abs(self.values) < LARGEST) & (self.variances >= 0) & (self.variances < LARGEST)
        for i in np.flatnonzero(~good)[:1]:
            cause = "its content or variance is not a finite number of a sensible size"
            raise input_error(cause, "Mend the histogram.", self.bin_name(i))

    @property
    def binning(self) -> str:
        return " by ".join(map(str, self.axes))

    @property
    def volumes(self) -> Floats:
        """The width or area of each bin."""
        return reduce(np.multiply.outer, [axis.widths for axis in self.axes])

    def bin_name(self, flat: int | np.integer) -> str:
        """Name a bin by its edges."""
        index = zip(self.axes, np.unravel_index(flat, self.values.shape), strict=True)
        return "bin " + " by ".join(f"{a.edges[i]:g}:{a.edges[i + 1]:g}" for a, i in index)

    def scaled(self, factor: float | Floats) -> Self:
        with np.errstate(all="ignore"):
            values, variances = self.values * factor, self.variances * np.square(factor)
        return replace(self, values=values, variances=variances)

    def __add__(self, other: "Histogram") -> Self:
        other.check_binning(self, "the first term")
        variances = self.variances + other.variances
        return replace(self, values=self.values + other.values, variances=variances)

    def merged(self, kept: Sequence[Ints]) -> Self:
        """Keep only the edges with these indices, on each of the leading axes."""
        axes, both = list(self.axes), np.stack([self.values, self.variances])
        for i, edges in enumerate(kept):
            axes[i] = replace(axes[i], edges=axes[i].edges[edges])
            both = np.add.reduceat(both.take(np.arange(edges[-1]), i + 1), edges[:-1], i + 1)
        return replace(self, axes=tuple(axes), values=both[0], variances=both[1])

    def overlaps(self, window: Window) -> Bools:
        """Mark the bins that reach into a window."""
        sides = [np.ones(len(axis.widths), dtype=bool) for axis in self.axes]
        for side, axis, (lo, hi) in zip(sides, self.axes, window, strict=False):
            side &= ((axis.edges - axis.slack)[1:] > lo) & ((axis.edges + axis.slack)[:-1] < hi)
        return reduce(np.logical_and.outer, sides)

    def check_binning(self, other: "Histogram", whose: str) -> None:
        """Refuse a binning that is not that of another histogram."""
        remedy = "Give both the same binning, or choose edges that both have with range or bins."
        if self.values.shape != other.values.shape:
            cause = f"the binnings differ: {self.binning} here, {other.binning} in {whose}"
            raise input_error(cause, remedy)
        for mine, theirs in zip(self.axes, other.axes, strict=True):
            for i in np.flatnonzero(np.abs(mine.edges - theirs.edges) > theirs.slack)[:1]:
                edges = f"{mine.edges[i]:.10g} here and {theirs.edges[i]:.10g} in {whose}"
                raise input_error(f"the binnings differ: edge {i} is {edges}", remedy)
            # GeV/c^2 is GeV
            if len({axis.unit.lower().partition("/c")[0] for axis in (mine, theirs)} - {""}) > 1:
                units = f"{mine.unit!r} here and {theirs.unit!r} in {whose}"
                raise input_error(f"the axis is in {units}", "Use one unit, spelt one way.")


@dataclass(frozen=True)
class EventList:
    """One number per event, and its weight."""

    values: Floats
    weights: Floats
    name: str = ""
    unit: str = ""

    def scaled(self, factor: float) -> Self:
        return replace(self, weights=self.weights * factor)

    def __add__(self, other: "EventList") -> Self:
        values = np.concatenate([self.values, other.values])
        return replace(self, values=values, weights=np.concatenate([self.weights, other.weights]))

    def binned(self, edges: Floats) -> Histogram:
        """Fill a histogram. As in NumPy, the last bin includes its upper edge."""
        axis = Axis(edges, self.name, self.unit)
        inside = (self.values >= edges[0]) & (self.values <= edges[-1])
        index = np.searchsorted(edges[1:-1], self.values[inside], side="right")
        weights = np.clip(self.weights[inside], -LARGEST, LARGEST)
        sums = (np.bincount(index, weights**k, len(edges) - 1).astype(float) for k in (1, 2))
        return Histogram((axis,), next(sums), next(sums))


def check_bin_count(*bins: int) -> None:
    """Refuse a histogram with no bins, or too many."""
    if not 0 < (total := math.prod(bins)) <= MAX_BINS:
        raise input_error(f"there are {max(total, 0):,} bins", f"Use from 1 to {MAX_BINS:,}.")

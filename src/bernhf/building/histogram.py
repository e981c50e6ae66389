"""What every reader returns, and exact changes of binning."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from itertools import pairwise
from typing import Any, Self

import numpy as np

from bernhf.arrays import Bools, Floats, Ints
from bernhf.spec.problems import input_error, quote

MAX_BINS = 1_000_000
LARGEST = 1e100  # so that sums, squares and products of inputs stay finite

Window = tuple[tuple[float, float], ...]  # (lo, hi) on each of the leading axes
Origins = tuple[tuple[str, str], ...]  # what gave an uncertainty, and what became of it


@dataclass(frozen=True)
class Axis:
    """Rising bin edges, and what they measure. An open bin has an infinite end."""

    edges: Floats
    name: str = ""
    unit: str = ""
    labels: tuple[str, ...] = ()  # the bins' names, if they have names in place of edges

    def __post_init__(self) -> None:
        check_bin_count(len(self.edges) - 1)
        is_sensible = (np.abs(self.edges) < LARGEST) | np.isinf(self.edges)
        if not (is_sensible.all() and np.all(self.edges[1:] > self.edges[:-1])):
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
        return 1e-3 * np.nan_to_num(np.minimum(widths[:-1], widths[1:]), posinf=0)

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
        finite = np.clip(self.edges, -LARGEST, LARGEST)
        nearest = np.searchsorted((finite[:-1] + finite[1:]) / 2, edges)
        for i in np.flatnonzero(np.abs(self.edges[nearest] - edges) > self.slack[nearest])[:1]:
            remedy = f"Bins cannot be split; the nearest edge is {self.edges[nearest[i]]:.10g}."
            raise input_error(f"{edges[i]:.10g} is not an edge of the {self}", remedy)
        return nearest

    def closed(self, edges: Floats) -> Self:
        """End each open bin where some edges end, if they reach into it."""
        closed = self.edges.copy()
        if np.isinf(closed[0]) and edges[0] < closed[1] - self.slack[1]:
            closed[0] = edges[0]
        if np.isinf(closed[-1]) and edges[-1] > closed[-2] + self.slack[-2]:
            closed[-1] = edges[-1]
        return replace(self, edges=closed)

    def keeping(self, kept: Ints) -> Self:
        """Keep only the edges with these indices."""
        labels = ["+".join(self.labels[a:b]) for a, b in pairwise(kept)] if self.labels else []
        return replace(self, edges=self.edges[kept], labels=tuple(labels))


def named_axis(labels: Sequence[str], name: str) -> Axis:
    """Return bins centred on 1, 2, 3 and so on, as HEPData lays out named bins."""
    return Axis(np.linspace(0.5, len(labels) + 0.5, len(labels) + 1), name, labels=tuple(labels))


@dataclass(frozen=True)
class Histogram:
    """Contents with one dimension per axis. `label` is the source's own word for them.

    `errors` are shifts, up and then down, that are not in `variances`. A reader keeps them by their
    labels; after `labelled_errors`, only the correlated ones remain, by their parameters.
    `missing` marks bins for which the source has no value, and `outside` sums what no bin holds.
    """

    axes: tuple[Axis, ...]
    values: Floats
    variances: Floats
    label: str = ""
    errors: Mapping[str, Floats] = field(default_factory=dict)
    missing: Bools | None = None
    outside: float = 0.0
    origins: Origins = ()

    def __post_init__(self) -> None:
        check_bin_count(self.values.size)
        if not self.values.shape == self.variances.shape == tuple(len(a.widths) for a in self.axes):
            raise input_error(f"contents of shape {self.values.shape} do not fit {self.binning}")
        good = (np.abs(self.values) < LARGEST) & (self.variances >= 0) & (self.variances < LARGEST)
        for shifts in self.errors.values():
            good &= (np.abs(shifts) < LARGEST).all(axis=0)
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
        return "bin " + " by ".join(
            quote(a.labels[i]) if a.labels else f"{a.edges[i]:g}:{a.edges[i + 1]:g}"
            for a, i in index
        )

    def scaled(self, factor: float | Floats) -> Self:
        with np.errstate(all="ignore"):
            values, variances = self.values * factor, self.variances * np.square(factor)
            errors = {key: shifts * factor for key, shifts in self.errors.items()}
        outside = self.outside * factor if isinstance(factor, int | float) else 0.0
        return replace(self, values=values, variances=variances, errors=errors, outside=outside)

    def __add__(self, other: "Histogram") -> Self:
        other = other.in_order_of(self)
        other.check_binning(self, "the first term")
        errors = dict(self.errors)
        for key, shifts in other.errors.items():
            errors[key] = errors.get(key, 0) + shifts
        return replace(
            self,
            values=self.values + other.values,
            variances=self.variances + other.variances,
            errors=errors,
            missing=self._missing | other._missing,
            outside=self.outside + other.outside,
            origins=tuple(dict.fromkeys(self.origins + other.origins)),
        )

    @property
    def _missing(self) -> Bools:
        return np.zeros(self.values.shape, dtype=bool) if self.missing is None else self.missing

    def _with_axis(self, i: int, axis: Axis, change: Callable[..., Any]) -> Self:
        """Replace an axis, and apply `change(array, axis=...)` to everything that has bins."""
        dimension = i - len(self.axes)
        return replace(
            self,
            axes=(*self.axes[:i], axis, *self.axes[i + 1 :]),
            values=change(self.values, axis=dimension),
            variances=change(self.variances, axis=dimension),
            errors={key: change(shifts, axis=dimension) for key, shifts in self.errors.items()},
            missing=change(self._missing, axis=dimension) > 0,
        )

    def merged(self, kept: Sequence[Ints]) -> Self:
        """Keep only the edges with these indices, on each of the leading axes."""
        done = self
        for i, edges in enumerate(kept):
            done = done._with_axis(i, self.axes[i].keeping(edges), partial(_summed, edges))
        return done

    def in_order_of(self, other: "Histogram") -> Self:
        """Put named bins in the order of another histogram's, if both have the same names."""
        done = self
        for i, (mine, theirs) in enumerate(zip(self.axes, other.axes, strict=False)):
            place = {label: j for j, label in enumerate(mine.labels)}
            if mine.labels != theirs.labels and sorted(place) == sorted(theirs.labels):
                order = [place[label] for label in theirs.labels]
                axis = replace(mine, labels=theirs.labels)
                done = done._with_axis(i, axis, partial(np.take, indices=order))
        return done

    def check_complete(self, masks: Sequence[Window] = ()) -> None:
        """Refuse an open bin, and a bin outside the `masks` for which the source has no value."""
        for axis in (axis for axis in self.axes if np.isinf(axis.edges).any()):
            i = 0 if np.isinf(axis.edges[0]) else -2
            finite = axis.edges[np.isfinite(axis.edges)]
            span = f", as with --range {finite[0]:g}:{finite[-1]:g}" if len(finite) > 1 else ""
            raise input_error(
                f"the bin {axis.edges[i]:g}:{axis.edges[i + 1]:g} is open",
                f"Leave it out{span}. To keep it, list the edges with --bins, and give it an end.",
            )
        hidden = np.any([self.overlaps(window) for window in masks], axis=0)
        for flat in np.flatnonzero(self._missing & ~hidden)[:1]:
            remedy = (
                "Choose a range that leaves it out, or write 0 there if it is empty. "
                "If the data are blinded there, give --mask."
            )
            raise input_error("the source has no count for it", remedy, self.bin_name(flat))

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
            for here, there in zip(mine.labels, theirs.labels, strict=False):
                if here != there:
                    cause = f"a bin is {quote(here)} here and {quote(there)} in {whose}"
                    raise input_error(cause, "Give both the same named bins.")
            with np.errstate(invalid="ignore"):  # two open ends agree
                distances = np.abs(mine.edges - theirs.edges)
            for i in np.flatnonzero(distances > theirs.slack)[:1]:
                edges = f"{mine.edges[i]:.10g} here and {theirs.edges[i]:.10g} in {whose}"
                raise input_error(f"the binnings differ: edge {i} is {edges}", remedy)
            _check_units(mine.unit, theirs.unit, whose)


def _summed(edges: Ints, array: Any, axis: int) -> Any:
    return np.add.reduceat(array.take(np.arange(edges[-1]), axis), edges[:-1], axis)


def plain_unit(unit: str) -> str:
    """Spell a unit so that it can be compared: GeV/c^2 is gev."""
    return unit.lower().partition("/c")[0]


def _check_units(mine: str, theirs: str, whose: str) -> None:
    if len({plain_unit(mine), plain_unit(theirs)} - {""}) > 1:
        units = f"{mine!r} here and {theirs!r} in {whose}"
        raise input_error(f"the axis is in {units}", "Use one unit, spelt one way.")


@dataclass(frozen=True)
class EventList:
    """One number per event, and its weight. `weight_columns` lie beside them, and are not used."""

    values: Floats
    weights: Floats
    name: str = ""
    unit: str = ""
    weight_columns: tuple[str, ...] = ()

    def scaled(self, factor: float) -> Self:
        return replace(self, weights=self.weights * factor)

    def __add__(self, other: "EventList") -> Self:
        _check_units(other.unit, self.unit, "the first file")
        return replace(
            self,
            values=np.concatenate([self.values, other.values]),
            weights=np.concatenate([self.weights, other.weights]),
            weight_columns=tuple(dict.fromkeys(self.weight_columns + other.weight_columns)),
        )

    def binned(self, edges: Floats) -> Histogram:
        """Fill a histogram. As in NumPy, the last bin includes its upper edge."""
        axis = Axis(edges, self.name, self.unit)
        inside = (self.values >= edges[0]) & (self.values <= edges[-1])
        index = np.searchsorted(edges[1:-1], self.values[inside], side="right")
        weights = np.clip(self.weights[inside], -LARGEST, LARGEST)
        sums = (np.bincount(index, weights**k, len(edges) - 1).astype(float) for k in (1, 2))
        origin = "counts" if np.all(self.weights == self.weights[:1]) else "weights"
        return Histogram((axis,), next(sums), next(sums), origins=((origin, "independent"),))


def check_bin_count(*bins: int) -> None:
    """Refuse a histogram with no bins, or too many."""
    if not 0 < (total := math.prod(bins)) <= MAX_BINS:
        raise input_error(f"there are {max(total, 0):,} bins", f"Use from 1 to {MAX_BINS:,}.")

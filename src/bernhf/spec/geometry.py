"""A channel's axes and bins, and the polynomials that live on them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np

from bernhf.arrays import Bools, Floats
from bernhf.bernstein import basis_at_centres, basis_at_points
from bernhf.shapes.evaluation import evaluate
from bernhf.shapes.expression import parse

Json = Mapping[str, Any]


@dataclass(frozen=True)
class Polynomial:
    """A `bernstein` modifier. `orders` has one entry per axis, and is None if it is off."""

    name: str
    orders: tuple[int, ...] | None
    n_axes: int
    normalized: bool
    min_order: int | None
    exponential: bool = False

    @property
    def neutral(self) -> float:
        """The value of every coefficient at which the factor is 1, and so their default start."""
        return 0.0 if self.normalized or self.exponential else 1.0


def is_unbinned(channel: Json) -> bool:
    """Say whether a channel holds events rather than bins."""
    return any("range" in axis for axis in channel.get("axes", ()))


def blinded_bins(channel: Json) -> Bools:
    """Mark the bins that are masked, and not for their kinematics. Without a mask it is empty."""
    if is_unbinned(channel):
        return np.empty(0, dtype=bool)
    masked = np.array(channel.get("mask", ()), dtype=bool)
    return masked & ~np.array(channel.get("kinematic_mask", False), dtype=bool)


def masked_ranges(channel: Json) -> list[tuple[float, float]]:
    """Return the masked ranges of an unbinned channel: in order, merged, and cut to its axis."""
    if not is_unbinned(channel):
        return []
    start, end = axis_ranges(channel)[0]
    merged: list[tuple[float, float]] = []
    for lo, hi in sorted(channel.get("mask", ())):
        lo, hi = max(float(lo), start), min(float(hi), end)
        if merged and lo <= merged[-1][1]:
            merged[-1] = (merged[-1][0], max(hi, merged[-1][1]))
        else:
            merged.append((lo, hi))
    return merged


def in_masked_ranges(channel: Json, points: Floats) -> Bools:
    """Mark the masked points. Like a bin, a range holds its upper end only if the axis ends too."""
    ends = np.ravel(masked_ranges(channel))
    if len(ends) and ends[-1] == axis_ranges(channel)[0][1]:
        ends[-1] = np.nextafter(ends[-1], np.inf)
    return np.searchsorted(ends, points, side="right") % 2 == 1


def is_blinded(channel: Json) -> bool:
    """Say whether a channel has blinded bins, or masked ranges."""
    return "mask" in channel and (is_unbinned(channel) or bool(blinded_bins(channel).any()))


def bin_count(channel: Json) -> int:
    """Return the number of bins, masked ones included. An unbinned channel has none."""
    if is_unbinned(channel):
        return 0
    if "axes" in channel:
        return prod(len(axis["edges"]) - 1 for axis in channel["axes"])
    return next((len(sample["data"]) for sample in channel["samples"] if "data" in sample), 0)


def axis_edges(channel: Json) -> list[Floats]:
    """Return the edges of each axis: equal bins on [0, 1] by default, [lo, hi] if unbinned."""
    if "axes" not in channel:
        return [np.linspace(0, 1, bin_count(channel) + 1)]
    return [np.array(_points(axis), dtype=float) for axis in channel["axes"]]


def axis_ranges(channel: Json) -> tuple[tuple[float, float], ...]:
    """Return the (lo, hi) of each axis."""
    axes = [_points(axis) for axis in channel.get("axes", ())] or [[0, 1]]
    return tuple((float(points[0]), float(points[-1])) for points in axes)


def _points(axis: Json) -> list[float]:
    return axis["edges"] if "edges" in axis else axis["range"]


def axis_variables(channel: Json) -> list[tuple[str, ...]]:
    """Return what an expression may call each axis: its name, and x or y unless that is taken."""
    names = [axis.get("name") for axis in channel.get("axes", [{}])]
    return [
        (*([name] if name else []), *([] if letter in names else [letter]))
        for name, letter in zip(names, "xy", strict=False)
    ]


@np.errstate(all="ignore")
def coordinates_at(
    channel: Json, coordinates: Sequence[str], points: Sequence[Floats]
) -> list[Floats]:
    """Return each of a polynomial's `coordinates` at some points, given axis by axis."""
    pairs = zip(axis_variables(channel), points, strict=True)
    values = {name: own for names, own in pairs for name in names}
    return [evaluate(parse(text), values).value + 0 * points[0] for text in coordinates]


def points_in_bins(edges: Sequence[Floats], positions: Sequence[float] = ()) -> list[Floats]:
    """Return one point in each bin, in C order, as its value on each axis.

    `positions` are shares of a bin's width, one for each axis. The default is the centre.
    """
    shares = [*positions, *[0.5] * len(edges)]
    along = (
        (1 - share) * axis[:-1] + share * axis[1:]
        for axis, share in zip(edges, shares, strict=False)
    )
    return [values.ravel() for values in np.meshgrid(*along, indexing="ij")]


def coordinates_in_use(channel: Json, modifier: Json) -> tuple[list[Floats], Bools]:
    """Return the `coordinates` in every bin, or all over a range, and which are unmasked."""
    edges = axis_edges(channel)
    if is_unbinned(channel):
        points, mask = [np.linspace(edges[0][0], edges[0][1], 1025)], ()
    else:
        points = points_in_bins(edges, modifier["data"].get("bin_position", ()))
        mask = channel.get("mask", ())
    sound = len(mask) == len(points[0]) and set(map(type, mask)) == {bool}
    hidden = np.array(mask if sound else [False] * len(points[0]))
    kept = ~hidden | hidden.all()  # a channel that is wholly masked still needs a domain
    return coordinates_at(channel, modifier["data"]["coordinates"], points), kept


def basis_in_bins(channel: Json, modifier: Json) -> Floats:
    """Return a polynomial's basis in all bins, (coefficients, bins): by default at the centres."""
    orders = polynomial_of(channel, modifier).orders or ()
    domain = polynomial_domain(channel, modifier)
    if "coordinates" not in modifier["data"]:
        if not (positions := modifier["data"].get("bin_position")):
            return basis_at_centres(orders, axis_edges(channel), domain)
        return basis_at_points(orders, points_in_bins(axis_edges(channel), positions), domain)
    # In a masked bin a coordinate may have no value at all.
    pairs = zip(coordinates_in_use(channel, modifier)[0], domain, strict=True)
    points = [np.where(np.isfinite(own), own, lo) for own, (lo, _) in pairs]
    return basis_at_points(orders, points, domain)


def polynomial_domain(channel: Json, modifier: Json) -> tuple[tuple[float, float], ...]:
    """Return the (lo, hi) of each variable that a `bernstein` modifier maps to [0, 1]."""
    domain = modifier["data"].get("domain")
    if domain is None and "coordinates" in modifier["data"]:
        values, kept = coordinates_in_use(channel, modifier)
        return tuple((float(own[kept].min()), float(own[kept].max())) for own in values)
    if domain is None:
        return axis_ranges(channel)
    intervals = domain if isinstance(domain[0], list | tuple) else [domain]
    return tuple((float(lo), float(hi)) for lo, hi in intervals)


def polynomial_of(channel: Json, modifier: Json) -> Polynomial:
    """Describe a `bernstein` modifier as it stands in one channel."""
    order = modifier["data"]["order"]
    orders = (
        None if order is None else tuple(map(int, order if isinstance(order, list) else [order]))
    )
    n_axes = len(channel.get("axes", ())) or 1
    normalized, least = modifier["data"].get("normalized", False), modifier["data"].get("min_order")
    least = None if least is None else int(least)
    exponential = modifier["data"].get("exponential", False)
    return Polynomial(modifier["name"], orders, n_axes, normalized, least, exponential)

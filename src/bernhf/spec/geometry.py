"""A channel's axes and bins, and the polynomials that live on them."""

from collections.abc import Mapping
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np

from bernhf.arrays import Floats

Json = Mapping[str, Any]


@dataclass(frozen=True)
class Polynomial:
    """A `bernstein` modifier. `orders` has one entry per axis, and is None if it is off."""

    name: str
    orders: tuple[int, ...] | None
    n_axes: int
    normalized: bool
    min_order: int | None


def is_unbinned(channel: Json) -> bool:
    """Say whether a channel holds events rather than bins."""
    return any("range" in axis for axis in channel.get("axes", ()))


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


def polynomial_domain(channel: Json, modifier: Json) -> tuple[tuple[float, float], ...]:
    """Return the (lo, hi) of each axis that a `bernstein` modifier maps to [0, 1]."""
    domain = modifier["data"].get("domain")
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
    return Polynomial(modifier["name"], orders, n_axes, normalized, least)

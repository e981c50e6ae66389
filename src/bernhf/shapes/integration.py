"""Integrals of shapes over bins: in closed form where a shape has one, and else by quadrature.

Edges are (..., bins + 1), and arguments are numbers, or (..., 1) columns, or jets of those. So
one call serves many samples and many points of a batch. Bins of no width are allowed, as padding.
"""

from collections.abc import Mapping
from functools import cache
from typing import Any

import numpy as np
from numpy.polynomial import legendre
from numpy.typing import ArrayLike

from bernhf.arrays import Floats
from bernhf.shapes.autodiff import Jet, exp, lift, log, plain
from bernhf.shapes.closed_forms import Integrals
from bernhf.shapes.formulas import SHAPES
from bernhf.shapes.quadrature import local_origin, measured_from, quadrature_with_kinks, rule
from bernhf.shapes.shape import Shape

#: The relative error of a bin's integral that a short rule must promise.
_PRECISION = 1e-13
#: A short rule has four nodes in each bin if there are this many bins. With fewer it has six, and
#: the bins are cut into at least `_FEWEST_PIECES` in all.
_MANY_BINS, _FEWEST_PIECES = 160, 48


@cache
def _roughness(nodes: int) -> Floats:
    """Return the matrix that takes values at the nodes to two numbers that must be below 1.

    They are the last two Legendre terms, over what they may be if, by falling on at the same rate,
    the first term that the rule cannot integrate is to be within `_PRECISION`.
    """
    to_terms = np.linalg.inv(legendre.legvander(2 * rule(nodes)[0] - 1, nodes - 1))
    degrees = np.array([nodes - 2, nodes - 1])
    return to_terms[degrees].T / _PRECISION ** (degrees / (2 * nodes))


def _is_smooth(log_density: Floats, nodes: int) -> bool:
    """Say whether a short rule integrates a density on every piece. Its last axis is the nodes."""
    pieces = log_density.reshape(-1, nodes)
    return bool(np.abs(np.exp(pieces - pieces[:, :1]) @ _roughness(nodes)).max() < 1)


def _by_short_rule(shape: Shape, arguments: Mapping[str, Any], edges: Floats) -> Integrals | None:
    """Integrate with a few nodes in each bin and no knots, if the density is smooth enough."""
    bins = edges.shape[-1] - 1
    nodes, parts = (4, 1) if bins >= _MANY_BINS else (6, -(-_FEWEST_PIECES // bins))
    points, weights = rule(nodes, parts)
    widths = edges[..., 1:] - edges[..., :-1]
    x = (edges[..., :-1, None] + widths[..., None] * points).reshape(*edges.shape[:-1], -1)
    numbers = {key: plain(value) for key, value in arguments.items()}
    if shape.log_terms and not all(_is_smooth(t, nodes) for t in shape.log_terms(x, **numbers)):
        return None
    log_density = lift(shape.log_density(x, **arguments))
    if not _is_smooth(log_density.value, nodes):
        return None
    top = log_density.value.max(axis=-1, keepdims=True)

    def by_bin(part: Floats) -> Floats:
        return (part.reshape(-1, len(weights)) @ weights).reshape(*part.shape[:-1], bins) * widths

    return Integrals(exp(log_density - top).map(by_bin), lambda: top)


def _between_knots(shape: Shape, arguments: Mapping[str, Any], edges: Floats) -> Integrals:
    """Integrate with the full rule on pieces that follow the shape's features."""
    columns = (np.shape(plain(value))[:-1] for value in arguments.values())
    leading = np.broadcast_shapes(edges.shape[:-1], *columns)

    def in_rows(part: Any) -> Any:
        if np.ndim(part) == 0:
            return part
        return np.broadcast_to(part, (*leading, part.shape[-1])).reshape(-1, part.shape[-1])

    flat = {key: lift(value).map(in_rows) for key, value in arguments.items()}
    x, weight, first = quadrature_with_kinks(shape, flat, in_rows(edges))
    log_density = lift(shape.log_density(x, **flat))
    top = log_density.value.max(axis=1, keepdims=True)
    starts = (first + log_density.value.shape[1] * np.arange(len(first))[:, None]).ravel()
    terms = exp(log_density - top) * weight
    bins = terms.map(lambda part: np.add.reduceat(part.ravel(), starts).reshape(*leading, -1))
    return Integrals(bins, lambda: top.reshape(*leading, 1))


def integrals(shape: Shape, arguments: Mapping[str, Any], edges: Floats) -> Integrals:
    """Return the integral of a shape's bare density over each bin."""
    if shape.integrals:
        exact = shape.integrals(edges, **arguments)
    else:
        exact = None if shape.kinks else _by_short_rule(shape, arguments, edges)
    return exact or _between_knots(shape, arguments, edges)


def _total(part: Floats) -> Floats:
    return np.add.reduce(part, axis=-1, keepdims=True)


def log_norm(shape: Shape, arguments: Mapping[str, Any], ends: Floats) -> Jet:
    """Return ln of the integral of a shape's bare density between two ends, (..., 1)."""
    bins, log_unit = integrals(shape, arguments, ends)
    return log(bins) + log_unit()


def shares(shape: Shape, arguments: Mapping[str, Any], edges: Floats, centres: bool = False) -> Jet:
    """Return the share of the density in each bin, (..., bins).

    With `centres` it is the normalised density at a bin's centre times the bin's width instead.
    """
    if centres:
        middles, widths = (edges[..., 1:] + edges[..., :-1]) / 2, np.diff(edges)
        norm = log_norm(shape, arguments, edges[..., [0, -1]])
        return exp(lift(shape.log_density(middles, **arguments)) - norm) * widths
    bins = integrals(shape, arguments, edges).bins
    return bins / bins.map(_total)


def fractions(
    shape: Shape, arguments: Mapping[str, Any], edges: Floats, centres: bool = False
) -> Jet:
    """Return one sample's `shares`, (batch, bins), on an axis that may be far from 0."""
    if origin := local_origin([shape], edges[0], edges[-1]):
        arguments, edges = measured_from(origin, shape, arguments), edges - origin
    return shares(shape, arguments, edges[None], centres)


def bin_fractions(kind: str, parameters: Mapping[str, float], edges: ArrayLike) -> Floats:
    """Return the share in each bin of a shape whose parameters are all numbers."""
    numbers = {key: np.float64(value) for key, value in parameters.items()}
    with np.errstate(all="ignore"):
        return fractions(SHAPES[kind], numbers, np.asarray(edges, dtype=float)).value[0]

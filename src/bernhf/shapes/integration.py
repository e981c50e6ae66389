"""Integrals of shapes over bins: in closed form where a shape has one, and else by quadrature.

Edges are (..., bins + 1), and arguments are numbers, or (..., 1) columns, or jets of those. So
one call serves many samples and many points of a batch. Bins of no width are allowed, as padding.
"""

from collections.abc import Mapping
from functools import cache, lru_cache, partial
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial import legendre
from numpy.typing import ArrayLike

from bernhf.arrays import Floats, Ints
from bernhf.shapes.autodiff import Jet, exp, lift, log, over, plain, proportions
from bernhf.shapes.closed_forms import Integrals
from bernhf.shapes.formulas import SHAPES
from bernhf.shapes.quadrature import (
    local_origin,
    measured_from,
    quadrature,
    quadrature_with_kinks,
    rule,
)
from bernhf.shapes.shape import Shape

#: The relative error of a bin's integral that a plain rule must promise.
_PRECISION = 1e-13
#: The rules that are tried before knots are looked for, each as (nodes, fewest pieces of the axis).
#: They are listed after the least number of bins for which they serve.
_PLAIN_RULES = {160: [(4, 1), (16, 1)], 8: [(6, 48), (16, 16)], 1: [(16, 8), (16, 32)]}
#: Rules for up to this many edges are kept.
_MOST_REMEMBERED_EDGES = 20_000


@cache
def _roughness(nodes: int) -> Floats:
    """Return the matrix that takes values at the nodes to two numbers that must be below 1.

    They are the last two Legendre terms, over what they may be if, by falling on at the same rate,
    the first term that the rule cannot integrate is to be within `_PRECISION`.
    """
    to_terms = np.linalg.inv(legendre.legvander(2 * rule(nodes)[0] - 1, nodes - 1))
    degrees = np.array([nodes - 2, nodes - 1])
    return to_terms[degrees].T / _PRECISION ** (degrees / (2 * nodes))


class _Rule(NamedTuple):
    """Nodes and weights, (..., nodes), and the first node of each bin, counted through all rows."""

    x: Floats
    weights: Floats
    starts: Ints


@lru_cache(maxsize=32)
def _plain_rule(
    edges: bytes, layout: tuple[int, ...], kinks: tuple[float, ...], nodes: int, pieces: int
) -> _Rule:
    """Return a rule whose pieces are the bins, cut at some kinks, and evenly if they are few."""
    rows = np.frombuffer(edges).reshape(-1, layout[-1])
    parts = -(-pieces // (layout[-1] - 1))
    even = rows[:, :-1, None] + np.diff(rows)[:, :, None] * np.arange(1, parts) / parts
    x, weights, first = quadrature(
        rows, [even.reshape(len(rows), -1), np.array(kinks)], len(rows), nodes
    )
    starts = (first + x.shape[1] * np.arange(len(rows))[:, None]).ravel()
    return _Rule(x.reshape(*layout[:-1], -1), weights.reshape(*layout[:-1], -1), starts)


def _scaled_density(shape: Shape, x: Any, arguments: Mapping[str, Any]) -> tuple[Jet, Any, Any]:
    """Return the density over e^top, which is of a usual size; `top`; `log_terms`, if known."""
    if shape.density and not isinstance(x, Jet) and (direct := shape.density(x, **arguments)):
        return direct.density, 0.0, direct.log_terms
    log_density = lift(shape.log_density(x, **arguments))
    top = log_density.value.max(axis=-1, keepdims=True)
    return exp(log_density - top), top, None


def _by_plain_rule(
    shape: Shape, arguments: Mapping[str, Any], edges: Floats, points: Floats | None = None
) -> tuple[Integrals, Jet] | None:
    """Integrate with no knots, if the density is smooth enough for that.

    Also return the density at some `points`, in the integrals' unit, since that costs little more.
    """
    make = _plain_rule if edges.size <= _MOST_REMEMBERED_EDGES else _plain_rule.__wrapped__
    rules = next(rules for least, rules in _PLAIN_RULES.items() if edges.shape[-1] > least)
    for nodes, pieces in () if shape.kinks or shape.integrals else rules:
        x, weights, starts = make(edges.tobytes(), edges.shape, shape.fixed_kinks, nodes, pieces)
        count, everywhere = x.shape[-1], x if points is None else np.concatenate([x, points], -1)
        density, top, log_terms = _scaled_density(shape, everywhere, arguments)
        if log_terms is None and shape.log_terms:
            log_terms = shape.log_terms(x, **{key: plain(v) for key, v in arguments.items()})
        logs = (term[..., :count].reshape(-1, nodes) for term in log_terms or ())
        values = density.value[..., :count].reshape(-1, nodes)
        relative = np.concatenate([values / values[:, :1], *(np.exp(t - t[:, :1]) for t in logs)])
        if np.abs(relative @ _roughness(nodes)).max() < 1:
            bins = density.map(partial(_by_bin, weights, starts))
            return Integrals(bins, partial(lift, top)), density.map(
                itemgetter((..., slice(count, None)))
            )
    return None


def _by_bin(weights: Floats, starts: Ints, part: Floats) -> Floats:
    """Sum the first points of some part of a jet, which are a rule's nodes, in each bin."""
    count = weights.shape[-1]
    if len(starts) * count == weights.size:  # each row is one bin
        return np.vecdot(part[..., :count], weights)[..., None]
    terms = part[..., :count] * weights
    sums = np.add.reduceat(terms.reshape(-1, weights.size), starts, axis=1)
    return sums.reshape(*terms.shape[:-1], -1)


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
    density, top, _ = _scaled_density(shape, x, flat)
    starts = (first + density.value.shape[1] * np.arange(len(first))[:, None]).ravel()
    terms = density * weight
    bins = terms.map(lambda part: np.add.reduceat(part.ravel(), starts).reshape(*leading, -1))
    return Integrals(bins, lambda: top.reshape(*leading, 1) if np.ndim(top) else top)


def integrals(shape: Shape, arguments: Mapping[str, Any], edges: Floats) -> Integrals:
    """Return the integral of a shape's bare density over each bin."""
    if shape.integrals and (exact := shape.integrals(edges, **arguments)):
        return exact
    smooth = _by_plain_rule(shape, arguments, edges)
    return smooth[0] if smooth else _between_knots(shape, arguments, edges)


def log_norm(shape: Shape, arguments: Mapping[str, Any], ends: Floats) -> Jet:
    """Return ln of the integral of a shape's bare density between two ends, (..., 1)."""
    bins, log_unit = integrals(shape, arguments, ends)
    return log(bins) + log_unit()


def normalised(shape: Shape, x: Floats, arguments: Mapping[str, Any], log_norm: Jet) -> Jet:
    """Return a shape's density at some points, given ln of its bare density's integral."""
    if shape.density and (direct := shape.density(x, **arguments)):
        return direct.density * exp(-log_norm)
    return exp(lift(shape.log_density(x, **arguments)) - log_norm)


def at_centres(shape: Shape, arguments: Mapping[str, Any], edges: Floats) -> Jet:
    """Return the normalised density at the centre of each bin."""
    ends, middles = edges[..., [0, -1]], (edges[..., 1:] + edges[..., :-1]) / 2
    if smooth := _by_plain_rule(shape, arguments, ends, middles):
        return over(smooth[1], smooth[0].bins)
    return normalised(shape, middles, arguments, log_norm(shape, arguments, ends))


def shares(shape: Shape, arguments: Mapping[str, Any], edges: Floats, centres: bool = False) -> Jet:
    """Return the share of the density in each bin, (..., bins).

    With `centres` it is the normalised density at a bin's centre times the bin's width instead.
    """
    if centres:
        return at_centres(shape, arguments, edges) * np.diff(edges)
    return proportions(integrals(shape, arguments, edges).bins)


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

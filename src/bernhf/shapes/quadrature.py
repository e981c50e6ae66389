"""Integrals of shapes, by Gauss-Legendre rules on pieces that follow the shape's features."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bernhf.arrays import Floats, Ints
from bernhf.shapes.autodiff import Jet, exp, lift
from bernhf.shapes.formulas import SHAPES
from bernhf.shapes.shape import Shape

NODES = 16
_DISTANT = 100.0  # an axis this many times its length from 0 loses two digits
_POINTS, _WEIGHTS = np.polynomial.legendre.leggauss(NODES)
_POINTS, _WEIGHTS = (_POINTS + 1) / 2, _WEIGHTS / 2


def knots(shape: Shape, lo: float, hi: float, parameters: Mapping[str, Any]) -> list[Floats]:
    """Return a shape's knots, for parameters that are numbers, columns or jets."""
    return shape.knots(lo, hi, **{key: lift(value).value for key, value in parameters.items()})


def local_origin(shapes: Iterable[Shape], lo: float, hi: float) -> float:
    """Return the point to measure x from: on a distant axis, x itself has too few digits left."""
    distant = abs(lo) > _DISTANT * (hi - lo)
    return lo if distant and not any(s.positive_axis or s.free_form for s in shapes) else 0.0


def measured_from(origin: float, shape: Shape, parameters: Mapping[str, Any]) -> Mapping[str, Any]:
    """Return the parameters of the same shape on an axis that has its 0 at `origin`."""
    if origin and shape.location:
        return {**parameters, shape.location: parameters[shape.location] - origin}
    return parameters


def quadrature(edges: Floats, cuts: Sequence[Floats], batch: int) -> tuple[Floats, Floats, Ints]:
    """Return nodes and weights, (batch, nodes), and the first node of each bin, (batch, bins)."""
    points, at = np.empty((batch, len(edges) + sum(cut.shape[-1] for cut in cuts))), 1
    for cut in cuts:
        points[:, at : (at := at + cut.shape[-1])] = cut
    points[:, 0], points[:, at:] = edges[0], edges[1:]
    points = np.fmin(np.fmax(points, edges[0]), edges[-1])
    first = np.zeros((batch, len(edges) - 1), dtype=np.intp)
    if len(edges) > 2:
        first[:, 1:] = NODES * points.argsort(axis=1, kind="stable").argsort(axis=1)[:, at:-1]
    points.sort(axis=1)
    widths = (points[:, 1:] - points[:, :-1])[:, :, None]
    nodes = points[:, :-1, None] + widths * _POINTS
    return nodes.reshape(batch, -1), (widths * _WEIGHTS).reshape(batch, -1), first


def fractions(shape: Shape, parameters: Mapping[str, Any], edges: Floats, batch: int = 1) -> Jet:
    """Return the share of the density in each bin, (batch, bins).

    Parameters are numbers, or (batch, 1) columns, or jets of those.
    """
    if origin := local_origin([shape], edges[0], edges[-1]):
        parameters, edges = measured_from(origin, shape, parameters), edges - origin
    x, weight, first = quadrature(edges, knots(shape, edges[0], edges[-1], parameters), batch)
    log_density = lift(shape.log_density(x, **parameters))
    density = exp(log_density - log_density.value.max(axis=1, keepdims=True))
    starts = (first + x.shape[1] * np.arange(batch)[:, None]).ravel()
    bins = density.map(lambda y: np.add.reduceat((y * weight).ravel(), starts).reshape(batch, -1))
    return bins / bins.map(lambda y: y.sum(axis=1, keepdims=True))


def bin_fractions(kind: str, parameters: Mapping[str, float], edges: ArrayLike) -> Floats:
    """Return the share in each bin of a shape whose parameters are all numbers."""
    numbers = {key: np.float64(value) for key, value in parameters.items()}
    with np.errstate(all="ignore"):
        return fractions(SHAPES[kind], numbers, np.asarray(edges, dtype=float)).value[0]

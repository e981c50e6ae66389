"""Gauss-Legendre rules, on pieces that follow a shape's features."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cache, partial
from typing import Any

import numpy as np

from bernhf.arrays import Floats, Ints
from bernhf.shapes.autodiff import Jet, plain
from bernhf.shapes.shape import Shape

NODES = 16
_DISTANT = 100.0  # an axis this many times its length from 0 loses two digits


@cache
def rule(nodes: int) -> tuple[Floats, Floats]:
    """Return points and weights on [0, 1]."""
    points, weights = np.polynomial.legendre.leggauss(nodes)
    return (points + 1) / 2, weights / 2


def knots(shape: Shape, lo: Any, hi: Any, arguments: Mapping[str, Any]) -> list[Floats]:
    """Return a shape's knots, for ends and arguments that are numbers or columns, or for jets."""
    return shape.knots(lo, hi, **{key: plain(value) for key, value in arguments.items()})


def local_origin(shapes: Iterable[Shape], lo: float, hi: float) -> float:
    """Return the point to measure x from: on a distant axis, x itself has too few digits left."""
    distant = abs(lo) > _DISTANT * (hi - lo)
    return lo if distant and not any(s.positive_axis or s.free_form for s in shapes) else 0.0


def measured_from(origin: Any, shape: Shape, arguments: Mapping[str, Any]) -> Mapping[str, Any]:
    """Return the arguments of the same shape on an axis that has its 0 at `origin`."""
    if shape.location and np.any(origin):
        return {**arguments, shape.location: arguments[shape.location] - origin}
    return arguments


def _ends_of_pieces(edges: Floats, cuts: Sequence[Floats], batch: int) -> tuple[Floats, Ints, Ints]:
    """Return the first edge, the cuts and the other edges; their order; each bin's first piece."""
    ends, at = np.empty((batch, edges.shape[-1] + sum(cut.shape[-1] for cut in cuts))), 1
    for cut in cuts:
        ends[:, at : (at := at + cut.shape[-1])] = cut
    ends[:, :1], ends[:, at:] = edges[..., :1], edges[..., 1:]
    ends = np.fmin(np.fmax(ends, edges[..., :1]), edges[..., -1:])
    order = ends.argsort(axis=1, kind="stable")
    first = np.zeros((batch, edges.shape[-1] - 1), dtype=np.intp)
    if edges.shape[-1] > 2:
        first[:, 1:] = order.argsort(axis=1)[:, at:-1]
    return ends, order, first


def _nodes(order: Ints, nodes: int, ends: Floats) -> Floats:
    ends = np.take_along_axis(ends, order, axis=1)
    return (ends[:, :-1, None] + np.diff(ends)[:, :, None] * rule(nodes)[0]).reshape(len(ends), -1)


def _weights(order: Ints, nodes: int, ends: Floats) -> Floats:
    widths = np.diff(np.take_along_axis(ends, order, axis=1))
    return (widths[:, :, None] * rule(nodes)[1]).reshape(len(ends), -1)


def quadrature(
    edges: Floats, cuts: Sequence[Floats], batch: int, nodes: int = NODES
) -> tuple[Floats, Floats, Ints]:
    """Return nodes and weights, (batch, nodes), and the first node of each bin, (batch, bins).

    The edges and each array of cuts are the same for the whole batch, or have a row for each.
    """
    ends, order, first = _ends_of_pieces(edges, cuts, batch)
    return _nodes(order, nodes, ends), _weights(order, nodes, ends), nodes * first


def quadrature_with_kinks(
    shape: Shape, arguments: Mapping[str, Any], edges: Floats
) -> tuple[Any, Any, Ints]:
    """Return one shape's `quadrature` for (rows, edges). If its kinks move, so does the rule."""
    lo, hi = edges[:, :1], edges[:, -1:]
    cuts = knots(shape, lo, hi, arguments)
    if not shape.kinks or not (moving := shape.kinks(**arguments)).first:
        return quadrature(edges, cuts, len(edges))
    ends, order, first = _ends_of_pieces(edges, cuts, len(edges))
    inside = (moving.value > lo) & (moving.value < hi)
    # Whatever lies exactly on a kink moves with it, but for the edges of bins.
    on_kink = (ends[:, :, None] == moving.value[:, None]) & inside[:, None]
    on_kink &= on_kink.cumsum(axis=2) == 1
    on_kink[:, 1 - edges.shape[1] :] = False
    slopes = moving.map(lambda part: np.matvec(on_kink, np.broadcast_to(part, inside.shape)))
    jet = Jet(ends, slopes.first, slopes.second)
    return (
        jet.map(partial(_nodes, order, NODES)),
        jet.map(partial(_weights, order, NODES)),
        NODES * first,
    )

"""How far an argument of a free-form shape, or a parameter of a function, can move in one step."""

from collections.abc import Mapping

import numpy as np

from bernhf.arrays import Floats
from bernhf.shapes.autodiff import Jet, lift
from bernhf.shapes.quadrature import knots, quadrature
from bernhf.shapes.quantities import Sensitivities
from bernhf.shapes.shape import Shape

#: A derivative that varies by less than this share of its size only scales the whole density.
_CONSTANT = 1e-9
#: Near a turning point, such as c = 0 in c**2, no change is linear. A scale is then at least this
#: share of the change that one event could tell from the bend, so that a fit can leave the point.
_AT_A_TURNING_POINT = 0.1


def weighted_nodes(
    shape: Shape, arguments: Mapping[str, float], lo: float, hi: float, pieces: int = 1
) -> tuple[Floats, Floats]:
    """Return quadrature nodes in rising order, and the density's weight at each, up to a factor."""
    edges = np.linspace(lo, hi, pieces + 1)
    x, weight, _ = quadrature(edges, knots(shape, lo, hi, arguments), 1)
    log_density = lift(shape.log_density(x[0], **arguments)).value
    return x[0], weight[0] * np.exp(log_density - log_density.max())


def argument_scales(
    shape: Shape, starts: Mapping[str, float], lo: float, hi: float
) -> dict[str, float]:
    """Return for each argument a change over which the density stays roughly linear in it.

    For a free form that is the change which one event could just tell, or less if ln(density)
    bends sooner. It is infinite for an argument that has no effect at the start.
    """
    if not shape.free_form:
        return shape.scales(starts, lo, hi)
    x, weight = weighted_nodes(shape, starts, lo, hi)
    weight /= weight.sum()

    def spread(derivative: Floats) -> np.float64:
        values = np.where(weight > 0, derivative, 0)
        deviation = np.sqrt(weight @ (values - weight @ values) ** 2)
        return np.float64(deviation if deviation > _CONSTANT * (weight @ np.abs(values)) else 0)

    scales = {}
    for key, start in starts.items():
        log = shape.log_density(x, **{**starts, key: Jet.variable(0, start)})
        slope, bend = spread(log.first.get(0, 0.0)), spread(log.second.get((0, 0), 0.0))
        linear = np.fmax(2 * slope / bend, _AT_A_TURNING_POINT * bend**-0.5)
        scales[key] = float(min(1 / slope, linear) if slope else bend**-0.5)
    return scales


def function_scales(function: Sensitivities) -> Floats:
    """Return the change in each parameter that would about double a function, or infinity."""
    size = abs(function.value) or np.inf
    return np.fmin(size / np.abs(function.slopes), np.sqrt(2 * size / np.abs(function.bends)))

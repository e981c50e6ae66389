"""Fixed Gauss-Legendre rules, for the integrals that have no closed form.

Our own rules follow the parameters, which one that is written out cannot do. So it is made to
hold at many trial points: each parameter far from its start, and a peak all along its axis.
"""

from collections.abc import Callable, Sequence
from functools import cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from bernhf.arrays import Floats
from bernhf.model.formula import Formula
from bernhf.model.polynomials import Factor
from bernhf.shapes.autodiff import lift
from bernhf.shapes.quadrature import knots
from bernhf.shapes.quantities import value_of

#: The error allowed on a piece, as a share of that piece's integral and of the whole.
_OF_THE_PIECE, _OF_THE_WHOLE = 1e-10, 1e-15
_ORDERS = (3, 4, 6, 8, 12, 16)
#: Only a kink that moves with a parameter asks for more cuts.
_MOST_CUTS = 300
#: The trial values of a parameter, in its scales from the start, and the most for a position.
_STEPS = (-3, -1, 1, 3)
_MOST_POSITIONS = 100
_LARGEST_TRIALS = 1000

_legendre = cache(np.polynomial.legendre.leggauss)


class Piece(NamedTuple):
    """The nodes and weights on a part of one bin."""

    bin: int
    x: Floats
    weight: Floats


def _trial_points(formula: Formula) -> Floats:
    """Return (trials, global parameters), beginning with the start."""
    parameters = formula.parameters
    start = parameters.start[: parameters.n_global]
    lo, *_, hi = formula.sample.channel.edges[0]
    points, positions = [start], []
    for i in formula.indices:
        scale, bounds = parameters.scale[i], (parameters.lower[i], parameters.upper[i])
        values = start[i] + scale * np.array(_STEPS)
        is_peaked = formula.shape.location or formula.shape.free_form
        if is_peaked and lo <= start[i] <= hi and scale < (hi - lo) / 4:
            along = np.linspace(lo, hi, min(int((hi - lo) / scale), _MOST_POSITIONS))
            positions.append((i, along))
        if is_peaked and start[i] > 0 and parameters.sigma[i] == 0:  # it may be a width
            values = np.maximum(values, start[i] / 3)
        points += [np.where(np.arange(len(start)) == i, x, start) for x in values.clip(*bounds)]
    nearby = list(points)
    for i, along in positions:
        chosen = along.clip(parameters.lower[i], parameters.upper[i])
        bases = nearby[: _LARGEST_TRIALS // len(along)]
        points += [np.where(np.arange(len(start)) == i, x, base) for base in bases for x in chosen]
    return np.array(points)


def _integrand(formula: Formula, factors: Sequence[Factor]) -> Callable[[Floats], Floats]:
    """Return the function from x to the density at each valid trial point, (trials, x)."""
    points = _trial_points(formula)
    lo, *_, hi = formula.sample.channel.edges[0]

    def log_density(points: Floats, x: Floats) -> Floats:
        values = {formula.parameters.names[i]: points[:, i, None] for i in formula.indices}
        arguments = {key: value_of(given, values).value for key, given in formula.given.items()}
        logs = lift(formula.shape.log_density(x[None], **arguments)).value
        return np.broadcast_to(logs, (len(points), len(x)))

    top = log_density(points, np.linspace(lo, hi, 1001)).max(axis=1, keepdims=True)
    valid = np.isfinite(top[:, 0])
    points, top = points[valid], top[valid]
    if factors:  # each polynomial gets coefficients that swing as widely as they can
        points, top = points.repeat(2, axis=0), top.repeat(2, axis=0)

    def integrand(x: Floats) -> Floats:
        density = np.exp(log_density(points, x) - top)
        for factor in factors:
            coefficients = points[:, factor.coefficients].copy()
            coefficients[1::2] += _STEPS[-1] * (-1) ** np.arange(coefficients.shape[1])
            s = factor.offset + coefficients @ factor.at_points(x)
            density = density * (np.exp(s) if factor.exponential else s)
        return density

    return integrand


def _nodes(lo: float, hi: float, order: int) -> tuple[Floats, Floats]:
    x, weight = _legendre(order)
    return lo + (hi - lo) * (x + 1) / 2, (hi - lo) * weight / 2


def fixed_rule(
    formula: Formula, factors: Sequence[Factor], edges: Floats
) -> tuple[list[Piece], float]:
    """Return the pieces of each bin, and the largest error at a trial, as a share of the whole."""
    integrand, cuts = _integrand(formula, factors), edges
    if formula.shape.location or formula.shape.free_form:  # a narrow peak could hide
        arguments = formula.arguments_at(formula.parameters.start)
        features = knots(formula.shape, edges[0], edges[-1], arguments)
        cuts = np.union1d(edges, np.hstack([k.ravel() for k in features]).clip(*edges[[0, -1]]))
    waiting = list(pairwise(cuts))
    whole = sum(np.abs(integrand(x)) @ w for x, w in (_nodes(*ends, 16) for ends in waiting))
    pieces, missed = [], np.zeros_like(whole)
    for lo, hi in waiting:  # which grows, widest first
        halves = [(lo, (lo + hi) / 2), ((lo + hi) / 2, hi)]
        x, weight = np.hstack([_nodes(*ends, _ORDERS[-1]) for ends in halves])
        values = integrand(x)
        allowed = _OF_THE_PIECE * (np.abs(values) @ weight) + _OF_THE_WHOLE * whole
        exact = values @ weight
        for order in _ORDERS:
            x, weight = _nodes(lo, hi, order)
            error = np.abs(integrand(x) @ weight - exact)
            if not (rough := (error > allowed).any()):
                break
        if rough and len(waiting) < len(cuts) + 2 * _MOST_CUTS:
            waiting += halves
        else:
            pieces.append(Piece(int(np.searchsorted(edges, lo, side="right")) - 1, x, weight))
            missed += error
    return pieces, float(np.nanmax(missed / whole))

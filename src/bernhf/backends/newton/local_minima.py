"""A cheap look for a second, lower minimum.

A systematic whose two variations move the yields the same way gives -ln L two dips. The Poisson
terms are convex in the yields, so with the residuals r of a minimum,

    -ln L(x) >= constant + sum r nu(x) + constraints(x),

and a lower minimum can lie only where the right side falls. Along one systematic that side is
A even_shift(alpha) + alpha^2 / 2 plus a linear term, and A comes from one pass over the entries.
"""

import numpy as np

from bernhf.arrays import NO_YIELD, Bools, Floats, Ints
from bernhf.backends.newton.kinks import minimise
from bernhf.backends.newton.state import Box
from bernhf.backends.protocol import Minima
from bernhf.model.binned.histosys import even_shift
from bernhf.model.data import take
from bernhf.model.likelihood import Likelihood, PreparedData

_GRID = np.linspace(-2.5, 2.5, 41)
_EVEN = even_shift(_GRID)
_MOST = 4  # starts per problem and round
_HIGHEST = 3.0  # a start this far above the minimum, in -ln L, is not followed
_ROUNDS = 20


def lowest_dip(
    likelihood: Likelihood,
    box: Box,
    tolerance: float,
    observed: PreparedData,
    fixed: Bools,
    minima: Minima,
) -> None:
    """Replace minima, in place, by lower ones in neighbouring dips."""
    live = np.flatnonzero(minima.converged)
    for _ in range(_ROUNDS):
        if not len(live):
            return
        seen = take(observed, live)
        owner, starts = _other_dips(likelihood, seen, minima.values[live], fixed[live])
        if not len(owner := live[owner]):
            return
        starts = np.where(fixed[owner], starts, starts.clip(*box))
        rise = likelihood.at(starts, take(observed, owner)).value - minima.deviance[owner] / 2
        order = np.lexsort((rise, owner))
        place = np.arange(len(order)) - np.searchsorted(owner[order], owner[order])
        if not len(chosen := order[(place < _MOST) & (rise[order] < _HIGHEST)]):
            return
        owner = owner[chosen]
        seen = take(observed, owner)
        dips = minimise(likelihood, box, tolerance, seen, starts[chosen], fixed[owner], warm=True)
        before = minima.deviance.copy()
        for k, i in enumerate(owner):
            if dips.converged[k] and dips.deviance[k] < minima.deviance[i] - 1e-6:
                minima.values[i], minima.deviance[i] = dips.values[k], dips.deviance[k]
        live = np.flatnonzero(minima.deviance < before)


def _other_dips(
    likelihood: Likelihood, observed: PreparedData, x: Floats, fixed: Bools
) -> tuple[Ints, Floats]:
    """Return starts near other minima than x, and the member of the batch that each belongs to."""
    state = likelihood.cells.at(x, values_only=True)
    residual = 1 - observed.counts[:, : likelihood.n_bins] / np.maximum(state.rates, NO_YIELD)
    strengths = likelihood.cells.one_sidedness(state, residual)
    # A second dip needs negative curvature. These limits come from the extremes of even_shift's.
    bistable = (strengths < -0.02) | (strengths > 0.1)
    owner, index = np.nonzero(bistable & ~fixed[:, : strengths.shape[1]])
    if not len(owner):
        return owner, x[:0]
    alpha, strength = x[owner, index, None], strengths[owner, index, None]
    slope = (even_shift(alpha + 1e-6) - even_shift(alpha - 1e-6)) / 2e-6
    floor = (
        strength * (_EVEN - even_shift(alpha) - slope * (_GRID - alpha)) + (_GRID - alpha) ** 2 / 2
    )
    floor[(_GRID * alpha > 0) & (strength < 0)] = 0  # that side is this dip
    mirror = -np.copysign(np.maximum(np.abs(alpha), 0.1), alpha)
    starts = x[owner]
    starts[np.arange(len(owner)), index] = np.where(
        strength < 0, mirror, _GRID[floor.argmin(axis=1), None]
    )[:, 0]
    promising = floor.min(axis=1) < -1e-4
    return owner[promising], starts[promising]

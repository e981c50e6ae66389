"""A cheap look for a second, lower minimum.

A systematic whose two variations move the yields the same way gives -ln L two dips. The Poisson
terms are convex in the yields, so with the residuals r of a minimum,

    -ln L(x) >= constant + sum r nu(x) + constraints(x),

and a lower minimum can lie only where the right side falls. Along one systematic that side is
A even_shift(alpha) + alpha^2 / 2 plus a linear term, and A comes from one pass over the entries.
"""

import numpy as np

from bernhf.arrays import Bools, Floats
from bernhf.model.likelihood import Likelihood, Observed
from bernhf.model.parts import even_shift

_GRID = np.linspace(-2.5, 2.5, 41)
_EVEN = even_shift(_GRID)
_MOST = 3


def other_dips(likelihood: Likelihood, observed: Observed, x: Floats, fixed: Bools) -> Floats:
    """Return starts, (dips, parameters), near other minima than x, (1, parameters)."""
    cells = likelihood.cells
    state = cells.at(x)
    counts = observed.counts[:, : likelihood.n_bins]
    strength = cells.one_sidedness(state, 1 - counts / np.maximum(state.rates, 1e-80))[0]
    (suspects,) = np.nonzero(((strength < -0.02) | (strength > 0.1)) & ~fixed[: len(strength)])
    if not len(suspects):
        return x[:0]
    alpha = x[0, suspects, None]
    slope = (even_shift(alpha + 1e-6) - even_shift(alpha - 1e-6)) / 2e-6
    bend = _EVEN - even_shift(alpha) - slope * (_GRID - alpha)
    floor = strength[suspects, None] * bend + (_GRID - alpha) ** 2 / 2
    floor[(_GRID * alpha > 0) & (strength[suspects, None] < 0)] = 0  # that is this dip
    best, depth = floor.argmin(axis=1), floor.min(axis=1)
    chosen = np.flatnonzero(depth < -1e-4)
    starts = x.repeat(len(chosen), axis=0)
    mirrored = -alpha[chosen, 0]
    starts[np.arange(len(chosen)), suspects[chosen]] = np.where(
        strength[suspects[chosen]] < 0,
        np.copysign(np.maximum(np.abs(mirrored), 0.1), mirrored),
        _GRID[best[chosen]],
    )
    if len(starts):
        rise = likelihood.at(starts, observed).value
        starts = starts[np.argsort(rise)[:_MOST]]
    return starts

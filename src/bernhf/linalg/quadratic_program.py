"""A small, dense quadratic program over the weights of a mixture."""

import numpy as np

from bernhf.arrays import Floats

#: As shares of the largest terms: a ridge for vectors that repeat, and a slope that is round-off.
_RIDGE, _ROUND_OFF = 1e-13, 1e-12


def lowest_mixture(products: Floats, costs: Floats, n_mixed: int) -> Floats:
    """Minimise z P z / 2 + costs z over z >= 0, where the first `n_mixed` weights add up to 1.

    P is positive semi-definite. Weights are freed one at a time, steepest first, as in Wolfe's
    method for the shortest vector in a convex hull.
    """
    size, mixed = len(costs), 1.0 * (np.arange(len(costs)) < n_mixed)
    lengths = np.sqrt(products.diagonal())
    products = products + np.diag(_RIDGE * lengths**2 + np.finfo(float).tiny ** 0.5)
    weights = np.zeros(size)
    weights[(products.diagonal() / 2 + costs)[:n_mixed].argmin()] = 1
    free = weights > 0
    for _ in range(10 * size):
        slopes = products @ weights + costs
        slopes -= mixed * (weights @ (slopes * mixed))
        falling = ~free & (slopes < -_ROUND_OFF * lengths * (weights @ lengths))
        if not falling.any():
            break
        entering = int(np.where(falling, slopes, 0).argmin())
        free[entering] = True
        while True:
            aim = np.zeros(size)
            aim[free] = _unconstrained(products[free][:, free], costs[free], mixed[free])
            if not (negative := aim < 0).any():
                weights = aim
                break
            shares = weights[negative] / (weights - aim)[negative]
            weights = (weights + shares.min() * (aim - weights)).clip(0)
            leaving = np.flatnonzero(negative)[shares.argmin()]
            weights[leaving], free[leaving] = 0, False
        if not free[entering]:  # round-off stops all progress
            break
    return weights


def _unconstrained(products: Floats, costs: Floats, mixed: Floats) -> Floats:
    """Return the minimum with weights of either sign."""
    system = np.zeros((len(costs) + 1, len(costs) + 1))
    system[:-1, :-1], system[-1, :-1], system[:-1, -1] = products, mixed, mixed
    return np.linalg.solve(system, np.append(-costs, 1))[:-1]

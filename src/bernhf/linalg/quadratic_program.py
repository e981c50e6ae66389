"""A small, dense quadratic program over the weights of a mixture."""

import numpy as np

from bernhf.arrays import NO_YIELD, Bools, Floats

#: As shares of the largest terms: a ridge for vectors that repeat, and a slope that is round-off.
_RIDGE, _ROUND_OFF = 1e-13, 1e-12


def lowest_mixture(products: Floats, costs: Floats, n_mixed: int, likely: Bools) -> Floats:
    """Minimise z P z / 2 + costs z over z >= 0, where the first `n_mixed` weights add up to 1.

    P is positive semi-definite. The search starts from the `likely` ones among those first weights.
    Others are freed one at a time, steepest first, as in Wolfe's method for the shortest vector in
    a convex hull.
    """
    size, mixed = len(costs), np.where(np.arange(len(costs)) < n_mixed, 1.0, 0.0)
    lengths = np.sqrt(products.diagonal())
    products = products + np.diag(_RIDGE * lengths**2 + NO_YIELD)
    free = np.append(likely, np.zeros(size - n_mixed, dtype=bool))
    weights, entering = free / free.sum(), None
    for _ in range(10 * size):
        while True:
            aim = np.zeros(size)
            aim[free] = _unconstrained(products[free][:, free], costs[free], mixed[free])
            if not (negative := aim < 0).any():
                break
            shares = weights[negative] / (weights - aim)[negative]
            weights = (weights + shares.min() * (aim - weights)).clip(0)
            leaving = np.flatnonzero(negative)[shares.argmin()]
            weights[leaving], free[leaving] = 0, False
        weights, slopes = aim, products @ aim + costs
        slopes -= mixed * (weights @ (slopes * mixed))
        falling = ~free & (slopes < -_ROUND_OFF * lengths * (weights @ lengths))
        undone = entering is not None and not free[entering]  # round-off stops all progress
        if undone or not falling.any():
            break
        entering = int(np.where(falling, slopes, 0).argmin())
        free[entering] = True
    return weights


def _unconstrained(products: Floats, costs: Floats, mixed: Floats) -> Floats:
    """Return the minimum with weights of either sign."""
    system = np.zeros((len(costs) + 1, len(costs) + 1))
    system[:-1, :-1], system[-1, :-1], system[:-1, -1] = products, mixed, mixed
    return np.linalg.solve(system, np.append(-costs, 1))[:-1]

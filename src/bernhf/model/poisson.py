"""Poisson terms of a likelihood, and Poisson draws."""

import numpy as np
from scipy.special import gammaln, xlogy

from bernhf.arrays import NO_YIELD, TINY, Floats
from bernhf.errors import ResultError


def poisson_terms(rates: Floats, counts: Floats, inverse: Floats) -> Floats:
    """Return nu - n - n ln(nu/n), in a form that keeps its digits at any count.

    `inverse` is 1/n, or 0 where n is 0.
    """
    excess = rates - counts
    relative = excess * inverse
    logs = np.log1p(relative)
    if relative.size and not np.minimum.reduce(relative, axis=None) > -0.999:
        np.log(np.where(rates > NO_YIELD, rates, 0) * inverse, out=logs, where=relative < -0.5)
    logs *= counts
    excess -= logs
    return excess


def reciprocal(counts: Floats) -> Floats:
    """Return 1/n, or 0 where n is 0."""
    return np.divide(1, counts, out=np.zeros(counts.shape), where=counts > TINY)


def poisson_constant(counts: Floats) -> Floats:
    """Return -ln Poisson(n; n), summed over the last axis."""
    large = np.maximum(counts, 1e3)
    stirling = np.log(2 * np.pi * large) / 2 + 1 / (12 * large) - 1 / (360 * large**3)
    direct = gammaln(counts + 1) + counts - xlogy(counts, counts)
    return np.where(counts > 1e3, stirling, direct).sum(axis=-1)


def poisson_counts(
    means: Floats, size: int, rng: np.random.Generator, most: float = 1e18
) -> Floats:
    """Draw (size, means) counts."""
    if not (means <= most).all():
        raise ResultError(f"no toys can be drawn: a mean of {means.max():.3g} is over {most:.0e}")
    return rng.poisson(means, (size, len(means))).astype(float)

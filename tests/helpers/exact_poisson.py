"""Exact results for one Poisson count with a known background, from SciPy alone."""

import numpy as np
from scipy import optimize, stats
from scipy.special import xlogy


def cls(signal, background, observed):
    with_signal, without = stats.poisson.logcdf(observed, [signal + background, background])
    return np.exp(with_signal - without)


def limit(background, observed, alpha=0.05):
    return optimize.brentq(lambda s: cls(s, background, observed) - alpha, 0, 3 * observed + 30)


def band(background):
    counts = stats.poisson.ppf(stats.norm.cdf([-2, -1, 0, 1, 2]), background)
    return [limit(background, count) for count in counts]


def z(background, observed):
    return max(stats.norm.isf(stats.poisson.sf(observed - 1, background)), 0)


def feldman_cousins(background, observed, cl):
    """Build the belt, by adding counts in the order of their likelihood ratio."""
    top = max(observed - background, 0) + 5 * np.sqrt(observed + 1) + 3
    signals = np.linspace(0, top, 4001)[:, None]
    n = np.arange(background + top + 10 * np.sqrt(background + top))
    mean, best = signals + background, np.maximum(n, background)
    with np.errstate(invalid="ignore"):
        ratio = xlogy(n, mean) - mean - xlogy(n, best) + best
    ahead = ratio > ratio[:, [observed]] + 1e-12
    accepted = signals[(stats.poisson.pmf(n, mean) * ahead).sum(axis=1) < cl]
    return float(accepted.min()), float(accepted.max())

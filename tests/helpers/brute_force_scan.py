"""The highest q0 of each toy over a scan, by plain NumPy fits at every point."""

import numpy as np
from scipy.special import comb, ndtr, xlogy


def bernstein_design(template, order):
    x, k = (np.arange(len(template)) + 0.5) / len(template), np.arange(order + 1)[:, None]
    return template * comb(order, k) * x**k * (1 - x) ** (order - k)


def gaussian_peak(edges, mean, sigma):
    shares = np.diff(ndtr((np.asarray(edges) - mean) / sigma))
    return shares / shares.sum()


def linear_fit(counts, design, start):
    """Fit yields = parameters @ design to (toys, bins) counts. Return parameters and ln L."""
    values = np.tile(start, (len(counts), 1)).astype(float)
    for _ in range(12):
        rates = values @ design
        hessian = np.einsum("tb,ib,jb->tij", counts / rates**2, design, design, optimize=True)
        values += np.linalg.solve(hessian, ((counts / rates - 1) @ design.T)[..., None])[..., 0]
    rates = values @ design
    return values, (xlogy(counts, rates) - rates).sum(axis=1)


def scan_q0(counts, design, peaks):
    """Return q0, (toys, peaks), for a background that is linear in free parameters."""
    _, null = linear_fit(counts, design, np.ones(len(design)))
    out = []
    for peak in peaks:
        start = np.append(np.ones(len(design)), 0)
        values, best = linear_fit(counts, np.vstack([design, peak]), start)
        out.append(np.where(values[:, -1] > 0, 2 * (best - null), 0))
    return np.transpose(out)


def known_background_q0(counts, background, peaks):
    """The same with nothing free but the signal, which bisection finds at any count."""
    out = []
    for peak in peaks:
        low, high = np.zeros((len(counts), 1)), np.full((len(counts), 1), counts.sum(1).max() + 1.0)
        for _ in range(30):
            size = (low + high) / 2
            rises = (counts * peak / (background + size * peak)).sum(1, keepdims=True) > 1
            low, high = np.where(rises, size, low), np.where(rises, high, size)
        out.append(2 * (xlogy(counts, 1 + low * peak / background).sum(axis=1) - low[:, 0]))
    return np.transpose(out)

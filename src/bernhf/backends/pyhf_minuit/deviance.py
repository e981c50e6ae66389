"""The deviance, -2 ln L against the saturated model, as a function of the expected data."""

from dataclasses import dataclass

import numpy as np

from bernhf.arrays import Floats


@dataclass(frozen=True)
class Deviance:
    """A sum over terms: ((e - n) / sigma)^2 where sigma > 0, else 2 (e - n - n ln(e / n))."""

    observed: Floats
    sigmas: Floats

    def terms(self, expected: Floats) -> tuple[Floats, Floats, Floats]:
        """Return each term, with its slope and curvature in the expected value e.

        It is infinite where there are counts and e <= 0. With no counts it is 2 e, whatever e.
        """
        n, normal = self.observed, self.sigmas > 0
        excess = expected - n
        with np.errstate(all="ignore"):
            ratio = np.where(n > 0, n / expected, 0)
            log = np.where(np.abs(excess) < n / 2, np.log1p(excess / n), -np.log(ratio))
            poisson = np.where(expected > 0, excess - n * log, np.inf)
            weight = 1 / self.sigmas**2
            value = np.where(normal, weight * excess**2, 2 * np.where(n > 0, poisson, excess))
            slope = 2 * np.where(normal, weight * excess, np.where(n > 0, excess / expected, 1))
            curvature = 2 * np.where(normal, weight, np.where(n > 0, ratio / expected, 0))
        return value, slope, curvature

    def continued(self, expected: Floats, floor: Floats) -> tuple[Floats, Floats, Floats]:
        """Return `terms`, each continued as a parabola below its `floor`, so that it is finite."""
        inside = np.maximum(expected, floor)
        value, slope, curvature = self.terms(inside)
        below = expected - inside
        return value + below * (slope + below * curvature / 2), slope + below * curvature, curvature

    def __call__(self, expected: Floats) -> float:
        """Return the deviance, which is infinite if a Poisson rate is negative."""
        if not np.isfinite(expected).all() or (expected[self.sigmas == 0] < 0).any():
            return np.inf
        return float(self.terms(expected)[0].sum())

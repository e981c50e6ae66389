"""Observed counts, their Poisson bars, and their pulls against a model."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.special import gammaincinv, ndtr, xlogy

from bernhf.arrays import Floats

_ONE_COUNT = 1 - 1e-9  # less rounding


def poisson_interval(counts: Floats) -> tuple[Floats, Floats]:
    """Return Garwood's central 68.27% interval for the mean."""
    lower = gammaincinv(np.where(counts == 0, 1, counts), ndtr(-1))
    return np.where(counts == 0, 0, lower), gammaincinv(counts + 1, ndtr(1))


@dataclass(frozen=True)
class Observed:
    """Sums of weights, NaN where masked.

    With its `pedestal`, each is a Poisson count times one of the `weights`. Unweighted data have
    weights of 1, and only a channel with negative sums has a pedestal.
    """

    sums: Floats
    weights: Floats
    pedestal: Floats

    @property
    def variances(self) -> Floats:
        """The sums of squared weights."""
        return np.abs(self.sums + self.pedestal) * self.weights

    @classmethod
    @np.errstate(all="ignore")
    def added(
        cls, sums: Floats, variances: Floats, pedestal: Floats, usual_weight: Floats | float
    ) -> Self:
        """Describe sums of bins. An empty one has the `usual_weight`."""
        sizes = np.abs(sums + pedestal)
        return cls(sums, np.where(sizes > 0, variances / sizes, usual_weight), pedestal)

    def merged(self, add_up: Callable[[Floats], Floats]) -> Self:
        """Add up bins. A sum of no bins is masked."""
        sizes = add_up(np.ones_like(self.sums))
        sums = np.where(sizes > 0, add_up(self.sums), np.nan)
        usual = add_up(self.weights) / sizes.clip(1)
        return self.added(sums, add_up(self.variances), add_up(self.pedestal), usual)

    @cached_property
    @np.errstate(all="ignore")
    def bars(self) -> tuple[Floats, Floats]:
        """The ends of the bars: Garwood's for effective counts, or +- sqrt(sum w^2).

        Weights of both signs can cancel to under one effective count: that is no Poisson count.
        """
        counts = (self.sums + self.pedestal) / self.weights
        lower, upper = (end * self.weights - self.pedestal for end in poisson_interval(counts))
        cancelled = (self.weights != 1) & (counts != 0) & (counts < _ONE_COUNT)
        error = np.sqrt(self.variances)
        return (
            np.where(cancelled, self.sums - error, lower),
            np.where(cancelled, self.sums + error, upper),
        )

    @np.errstate(all="ignore")
    def pulls(self, expected: Floats) -> Floats:
        """Return sign(n - v) sqrt(2 (v - n + n ln(n/v))), which is infinite if n > 0 = v.

        It tends to (n - v)/sqrt(v), and its squares add up to the deviance of the counts.
        """
        counts = (self.sums + self.pedestal) / self.weights
        expected = (expected + self.pedestal).clip(0) / self.weights
        deviance = 2 * (expected - counts + xlogy(counts, counts) - xlogy(counts, expected))
        pulls = np.sign(counts - expected) * np.sqrt(deviance.clip(0))
        return np.where(counts < 0, (counts - expected) / np.sqrt(-counts), pulls)

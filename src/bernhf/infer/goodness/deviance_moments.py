"""The distribution of a fit's deviance, from the exact Poisson cumulants of each bin's term.

Chi-square takes each bin to add 1 to the mean and 2 to the variance. A bin with the yield nu adds
about 1 + 1/(6 nu) to the mean, and nearly nothing if it is nearly empty.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc, gammaln, xlogy

from bernhf.arrays import Floats

#: The mean, variance and third cumulant of chi-square with one degree of freedom.
_CHI_SQUARE = np.array([1.0, 2.0, 8.0])
#: The yields between which cumulants are tabulated. Above, their excess falls as 1/nu.
_LOWEST, _HIGHEST = 1e-12, 100.0


@cache
def _table() -> tuple[Floats, Floats]:
    """Return ln nu on a grid, and the three cumulants there, (3, grid)."""
    rates = np.append(np.geomspace(_LOWEST, 0.009, 200), np.geomspace(0.01, _HIGHEST, 400))[:, None]
    counts = np.arange(2 * _HIGHEST)
    chance = np.exp(xlogy(counts, rates) - rates - gammaln(counts + 1))
    terms = 2 * (rates - counts + xlogy(counts, counts / rates))
    mean = (chance * terms).sum(axis=1)
    deviation = terms - mean[:, None]
    central = [np.vecdot(chance * deviation, part) for part in (deviation, deviation * deviation)]
    return np.log(rates[:, 0]), np.array([mean, *central])


def excess_cumulants(rates: Floats) -> Floats:
    """Return by how much the cumulants of some bins' summed deviance exceed chi-square's."""
    grid, table = _table()
    logs, decay = np.log(rates.clip(_LOWEST)), _HIGHEST / rates.clip(_HIGHEST)
    return np.array([np.interp(logs, grid, row) @ decay for row in table - _CHI_SQUARE[:, None]])


class Moments(NamedTuple):
    """The first three cumulants of a deviance."""

    mean: float
    variance: float
    third: float

    @classmethod
    def of(cls, rates: Floats, dof: float) -> "Moments":
        """Take each fitted parameter to remove a chi-square term, and a constraint to add one."""
        return cls(*(dof * _CHI_SQUARE + excess_cumulants(rates)).tolist())

    @property
    def usable(self) -> bool:
        """Whether the fit leaves a distribution of chi-square's kind."""
        return min(self) > 0

    def p(self, deviance: float) -> float:
        """Return the tail of the shifted and scaled chi-square that has these cumulants."""
        scale = self.third / (4 * self.variance)
        dof = self.variance / (2 * scale**2)
        return float(chdtrc(dof, max(dof + (deviance - self.mean) / scale, 0)))

"""Linear propagation of a covariance to yields, and to sums of yields over bins.

A mode is one column of a square root of the covariance: a one-sigma move of the parameters that is
independent of the other modes. A yield's variance is the sum of its squared slopes along them.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from bernhf.arrays import Floats
from bernhf.infer.curvature.covariance import Covariance
from bernhf.infer.curvature.settings import CELLS_AT_ONCE, DIFFERENCE_STEP
from bernhf.model import Model

#: Takes points, (batch, parameters), to some arrays of yields, each (batch, ..., bins).
Yields = Callable[[Floats], list[Floats]]
#: For each of those arrays a dense or sparse matrix, (bins, sums), or None to keep the bins.
Sums = Sequence[Any] | None


class Modes(NamedTuple):
    """Two arrays of (parameters, modes).

    Each of the `per_bin` modes moves the per-bin parameters of all bins at once. Those are
    independent from bin to bin, so in a sum over bins they add in quadrature.
    """

    shared: Floats
    per_bin: Floats

    @classmethod
    def of(cls, covariance: Covariance) -> "Modes":
        """Return the modes of one dataset's covariance."""
        return cls(covariance.modes[0], covariance.local_modes())

    @classmethod
    def along(cls, directions: Floats) -> "Modes":
        """Return modes that are all shared."""
        return cls(directions, directions[:, :0])


def _slopes(
    model: Model, yields_at: Yields, values: Floats, modes: Floats
) -> Iterator[list[Floats]]:
    """Yield the slopes along the modes, each (modes, ..., bins), a few modes at a time."""
    modes = modes[:, np.abs(modes).max(axis=0, initial=0) > 1e-30]
    size = max(1, CELLS_AT_ONCE // (model.layout.n_cells + 10**4))
    for first in range(0, modes.shape[1], size):
        step = DIFFERENCE_STEP * modes[:, first : first + size].T
        pairs = zip(yields_at(values + step), yields_at(values - step), strict=True)
        yield [(up - down) / (2 * DIFFERENCE_STEP) for up, down in pairs]


def summed(yields: Floats, matrix: Any) -> Floats:
    """Apply one entry of `Sums` to the last axis."""
    if matrix is None:
        return yields
    rows = yields.reshape(int(np.prod(yields.shape[:-1])), yields.shape[-1])
    return (rows @ matrix).reshape(*yields.shape[:-1], matrix.shape[1])


def variances(
    model: Model, yields_at: Yields, values: Floats, modes: Modes, sums: Sums = None
) -> list[Floats]:
    """Return the variance that some modes give to each yield, or to each sum of yields."""
    central = yields_at(values[None])
    matrices = sums or [None] * len(central)
    totals = [np.zeros(summed(*pair).shape[1:]) for pair in zip(central, matrices, strict=True)]
    for slopes in _slopes(model, yields_at, values, modes.shared):
        for total, slope, matrix in zip(totals, slopes, matrices, strict=True):
            total += (summed(slope, matrix) ** 2).sum(axis=0)
    for slopes in _slopes(model, yields_at, values, modes.per_bin):
        for total, slope, matrix in zip(totals, slopes, matrices, strict=True):
            total += summed((slope**2).sum(axis=0), None if matrix is None else matrix * matrix)
    return totals

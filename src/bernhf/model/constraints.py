"""The constraint terms: what auxiliary measurements say of the parameters.

    Gaussian     Normal(aux; x, sigma)
    two-sided    the same, with another width where x is below aux
    correlated   Normal(aux; x, covariance), for a polynomial's coefficients
    Poisson      Poisson(aux; x tau)

Each kind is a class with the methods of `Kind`, which works on all its parameters at once.
`Constraints` adds the kinds up, so nothing else needs to know which kinds a model has.
"""

from typing import Any, Protocol

import numpy as np

from bernhf.arrays import Bools, Floats, Ints
from bernhf.linalg.arrowhead import Arrow
from bernhf.linalg.columns import Columns
from bernhf.model.parameters import Parameters
from bernhf.model.poisson import poisson_constant, poisson_counts, poisson_terms, reciprocal

_ROOT_TWO_PI = np.sqrt(2 * np.pi)
#: A Poisson term's derivatives divide by the parameter, which may be on its bound of 0.
_ABOVE_ZERO = 1e-90


class Kind(Protocol):
    """The constraints of one kind. `x` and `aux` are (batch, its `members`)."""

    members: Ints

    def value(self, x: Floats, aux: Floats) -> Floats:
        """Return -ln L against the best that these terms can reach, (batch,)."""

    def gradient(self, x: Floats, aux: Floats) -> Floats:
        """Return the first derivatives."""

    def curvature(self, x: Floats, aux: Floats) -> Floats:
        """Return the diagonal of the second derivatives."""

    def constant(self, aux: Floats) -> Any:
        """Return what `value` leaves out of -ln L."""

    def draw(self, mean: Floats, normal: Floats, rng: np.random.Generator) -> Floats:
        """Return random auxiliary data about `mean`, given unit normal numbers of that shape."""


class Gaussian:
    """Independent normal terms."""

    def __init__(self, parameters: Parameters, members: Ints) -> None:
        self.members, self._sigma = members, parameters.sigma[members]
        self._precision = self._sigma**-2.0

    def value(self, x: Floats, aux: Floats) -> Floats:
        return (x - aux) ** 2 @ self._precision / 2

    def gradient(self, x: Floats, aux: Floats) -> Floats:
        return (x - aux) * self._precision

    def curvature(self, x: Floats, aux: Floats) -> Floats:
        return self._precision

    def constant(self, aux: Floats) -> Any:
        return np.log(self._sigma * _ROOT_TWO_PI).sum()

    def draw(self, mean: Floats, normal: Floats, rng: np.random.Generator) -> Floats:
        return mean + self._sigma * normal


class TwoSided:
    """Two halves of normal densities that meet at their peak."""

    def __init__(self, parameters: Parameters, members: Ints) -> None:
        self.members = members
        self._above, self._below = parameters.sigma[members], parameters.sigma_below[members]

    def value(self, x: Floats, aux: Floats) -> Floats:
        return ((x - aux) ** 2 * self.curvature(x, aux)).sum(axis=1) / 2

    def gradient(self, x: Floats, aux: Floats) -> Floats:
        return (x - aux) * self.curvature(x, aux)

    def curvature(self, x: Floats, aux: Floats) -> Floats:
        return np.where(x < aux, self._below, self._above) ** -2.0

    def constant(self, aux: Floats) -> Any:
        return np.log((self._above + self._below) / 2 * _ROOT_TWO_PI).sum()

    def draw(self, mean: Floats, normal: Floats, rng: np.random.Generator) -> Floats:
        x_is_below = rng.random(normal.shape) < self._below / (self._below + self._above)
        return mean + np.abs(normal) * np.where(x_is_below, self._below, -self._above)


class Correlated:
    """One multivariate normal term, given the Cholesky factor of its covariance."""

    def __init__(self, members: Ints, cholesky: Floats) -> None:
        self.members, self._cholesky = members, cholesky
        self._whitening = np.linalg.inv(cholesky)
        self.precision = self._whitening.T @ self._whitening

    def value(self, x: Floats, aux: Floats) -> Floats:
        return (((x - aux) @ self._whitening.T) ** 2).sum(axis=1) / 2

    def gradient(self, x: Floats, aux: Floats) -> Floats:
        return (x - aux) @ self._whitening.T @ self._whitening

    def curvature(self, x: Floats, aux: Floats) -> Floats:
        return self.precision.diagonal()

    def constant(self, aux: Floats) -> Any:
        return np.log(self._cholesky.diagonal() * _ROOT_TWO_PI).sum()

    def draw(self, mean: Floats, normal: Floats, rng: np.random.Generator) -> Floats:
        return mean + normal @ self._cholesky.T


class Poisson:
    """Counts with the means x tau."""

    def __init__(self, parameters: Parameters, members: Ints) -> None:
        self.members, self._tau = members, parameters.tau[members]

    def value(self, x: Floats, aux: Floats) -> Floats:
        return poisson_terms(x * self._tau, aux, reciprocal(aux)).sum(axis=1)

    def gradient(self, x: Floats, aux: Floats) -> Floats:
        return self._tau - aux / np.maximum(x, _ABOVE_ZERO)

    def curvature(self, x: Floats, aux: Floats) -> Floats:
        return aux / np.maximum(x, _ABOVE_ZERO) ** 2

    def constant(self, aux: Floats) -> Any:
        return poisson_constant(aux)

    def draw(self, mean: Floats, normal: Floats, rng: np.random.Generator) -> Floats:
        return poisson_counts(mean[0].clip(0), len(normal), rng)


def _kinds(parameters: Parameters) -> list[Kind]:
    correlated = [Correlated(*block) for block in parameters.correlated]
    two_sided, gaussian = parameters.sigma_below > 0, parameters.sigma > 0
    for block in correlated:
        gaussian[block.members] = False
    kinds: list[Kind] = [
        Gaussian(parameters, np.flatnonzero(gaussian & ~two_sided)),
        Poisson(parameters, np.flatnonzero(parameters.tau > 0)),
        TwoSided(parameters, np.flatnonzero(two_sided)),
        *correlated,
    ]
    return [kind for kind in kinds if len(kind.members)]


def _quickest(indices: Ints) -> Any:
    """Return rising indices as a slice if they are consecutive, since that copies nothing."""
    is_run = indices[-1] - indices[0] + 1 == len(indices)
    return slice(indices[0], indices[-1] + 1) if is_run else indices


class Constraints:
    """All constraint terms. `aux` is (batch, constrained parameters), and `x` has all of them."""

    def __init__(self, parameters: Parameters) -> None:
        self.index = parameters.constrained
        self.size = len(parameters)
        #: Which constraints are Poisson terms.
        self.counted: Bools = parameters.tau[self.index] > 0
        self._per_unit = np.where(self.counted, parameters.tau[self.index], 1)
        self._kinds = _kinds(parameters)
        self._in_x = [_quickest(kind.members) for kind in self._kinds]
        self._in_aux = [_quickest(np.searchsorted(self.index, k.members)) for k in self._kinds]

    def prepare(self, aux: Floats) -> tuple[Floats, ...]:
        """Return the auxiliary data of each kind."""
        return tuple(aux[:, place] for place in self._in_aux)

    def value(self, x: Floats, prepared: tuple[Floats, ...]) -> Floats:
        """Return -ln L against the best that these terms can reach, (batch,)."""
        out: Any = 0 if self._kinds else np.zeros(len(x))
        for kind, place, aux in zip(self._kinds, self._in_x, prepared, strict=True):
            out = out + kind.value(x[:, place], aux)
        return out

    def gradient(self, x: Floats, prepared: tuple[Floats, ...]) -> Floats:
        """Return (batch, parameters)."""
        out = np.zeros(x.shape)
        for kind, place, aux in zip(self._kinds, self._in_x, prepared, strict=True):
            out[:, place] = kind.gradient(x[:, place], aux)
        return out

    def curvature(self, x: Floats, prepared: tuple[Floats, ...]) -> Floats:
        """Return the diagonal of the second derivatives, (batch, parameters)."""
        out = np.zeros(x.shape)
        for kind, place, aux in zip(self._kinds, self._in_x, prepared, strict=True):
            out[:, place] = kind.curvature(x[:, place], aux)
        return out

    def add_curvature(
        self, matrix: Arrow, columns: Columns, x: Floats, prepared: tuple[Floats, ...]
    ) -> None:
        """Add all second derivatives to a batch of matrices over these columns, in place."""
        matrix.add_diagonal(self.curvature(x, prepared))
        for kind in self._kinds:
            if isinstance(kind, Correlated):
                span = columns.span(_quickest(kind.members))
                group = (columns.home[kind.members[0]],) if columns.grouped else ()
                off_diagonal = kind.precision - np.diag(kind.precision.diagonal())
                matrix.dense[:, *group, span, span] += off_diagonal

    def constant(self, aux: Floats) -> Floats:
        """Return what `value` leaves out of -ln L."""
        pairs = zip(self._kinds, self.prepare(aux), strict=True)
        return sum((kind.constant(part) for kind, part in pairs), np.zeros(len(aux)))

    def expected(self, x: Floats) -> Floats:
        """Return the auxiliary data that agree with x."""
        return x[:, self.index] * self._per_unit

    def centres(self, aux: Floats) -> Floats:
        """Return the value that each constrained parameter's auxiliary datum prefers."""
        return aux / self._per_unit

    def draw(self, x: Floats, size: int, rng: np.random.Generator) -> Floats:
        """Return `size` random sets of auxiliary data at one point x, (1, parameters)."""
        mean, aux = self.expected(x), rng.standard_normal((size, len(self.index)))
        for kind, place in zip(self._kinds, self._in_aux, strict=True):
            aux[:, place] = kind.draw(mean[:, place], aux[:, place], rng)
        return aux

"""The constraint terms, Normal(aux; x, sigma) and Poisson(aux; x tau)."""

import numpy as np

from bernhf.arrays import Floats
from bernhf.model.parameters import Parameters
from bernhf.model.poisson import poisson_constant, poisson_counts, poisson_terms, reciprocal


class Constraints:
    """All constraint terms. `aux` is (batch, constrained parameters)."""

    def __init__(self, parameters: Parameters) -> None:
        self.index = parameters.constrained
        self.size = len(parameters)
        sigma, tau = parameters.sigma[self.index], parameters.tau[self.index]
        #: Which constraints are Poisson terms.
        self.counted = tau > 0
        self._poisson = np.flatnonzero(tau > 0)
        self._counted, self._tau = self.index[self._poisson], tau[self._poisson]
        self._sigma = sigma
        self._precision = reciprocal(parameters.sigma) ** 2

    def prepare(self, aux: Floats) -> tuple[Floats, Floats, Floats]:
        """Return the Gaussian centres over all parameters, the Poisson counts and 1/counts."""
        centres = np.zeros((len(aux), self.size))
        centres[:, self.index] = aux
        counts = aux[:, self._poisson]
        return centres, counts, reciprocal(counts)

    def value(self, x: Floats, prepared: tuple[Floats, Floats, Floats]) -> Floats:
        """Return -ln L against the best that these terms can reach, (batch,)."""
        centres, counts, inverse = prepared
        out = (x - centres) ** 2 @ self._precision / 2
        if len(self._tau):
            out += poisson_terms(x[:, self._counted] * self._tau, counts, inverse).sum(axis=1)
        return out

    def gradient(self, x: Floats, prepared: tuple[Floats, Floats, Floats]) -> Floats:
        """Return (batch, parameters)."""
        out = (x - prepared[0]) * self._precision
        if len(self._tau):
            out[:, self._counted] = self._tau - prepared[1] / np.maximum(x[:, self._counted], 1e-90)
        return out

    def curvature(self, x: Floats, prepared: tuple[Floats, Floats, Floats]) -> Floats:
        """Return the diagonal of the second derivatives, (batch or 1, parameters)."""
        if not len(self._tau):
            return self._precision[None]
        out = self._precision[None].repeat(len(x), axis=0)
        out[:, self._counted] = prepared[1] / np.maximum(x[:, self._counted], 1e-90) ** 2
        return out

    def constant(self, aux: Floats) -> Floats:
        """Return what `value` leaves out of -ln L."""
        sigma = self._sigma[self._sigma > 0]
        return poisson_constant(aux[:, self._poisson]) + np.log(sigma * np.sqrt(2 * np.pi)).sum()

    def expected(self, x: Floats) -> Floats:
        """Return the mean auxiliary data at x."""
        aux = x[:, self.index]
        aux[:, self._poisson] *= self._tau
        return aux

    def draw(self, x: Floats, size: int, rng: np.random.Generator) -> Floats:
        """Return random auxiliary data at one point x, (1, parameters)."""
        mean = self.expected(x)
        aux = mean + self._sigma * rng.standard_normal((size, len(self.index)))
        aux[:, self._poisson] = poisson_counts(mean[0, self._poisson].clip(0), size, rng)
        return aux

"""The polynomials on binned samples, as factors on the cells' yields."""

from collections import Counter

import numpy as np

from bernhf.arrays import Floats
from bernhf.model.polynomials import Factor


class PolynomialPart:
    """At most one polynomial on each cell; cells without one have the value 1.

    Either all of them are `exponential`, or none.
    """

    def __init__(self, factors: list[Factor], n_cells: int) -> None:
        first = min(factor.coefficients.start for factor in factors)
        self.span = slice(first, max(factor.coefficients.stop for factor in factors))
        self.design = np.zeros((self.span.stop - first, n_cells))
        self.exponential = factors[0].exponential
        self._offset = np.full(n_cells, 0.0 if self.exponential else 1.0)
        for factor in factors:
            rows = slice(factor.coefficients.start - first, factor.coefficients.stop - first)
            self.design[rows, factor.sample.cells] = factor.at_bins()[:, factor.sample.channel.kept]
            self._offset[factor.sample.cells] = factor.offset
        member, self.cell = np.nonzero(self.design)
        self.parameter = member + first
        self._slopes = self.design[member, self.cell][None]

    def at(self, x: Floats) -> Floats:
        """Return the factor in each cell."""
        s = x[:, self.span] @ self.design + self._offset
        return np.exp(s) if self.exponential else s

    def first_derivatives(self, value: Floats) -> Floats:
        """Return the derivative in each entry, given the factor in each cell."""
        return self._slopes * value.take(self.cell, axis=1) if self.exponential else self._slopes


def polynomial_parts(factors: list[Factor], n_cells: int) -> list[PolynomialPart]:
    """Deal the polynomials of binned samples into as few parts as possible."""
    seen: Counter[tuple[int, bool]] = Counter()
    dealt: dict[tuple[int, bool], list[Factor]] = {}
    for factor in factors:
        if not factor.sample.channel.unbinned:
            own = factor.sample.index, factor.exponential
            dealt.setdefault((seen[own], factor.exponential), []).append(factor)
            seen[own] += 1
    return [PolynomialPart(part, n_cells) for part in dealt.values()]

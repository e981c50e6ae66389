"""The polynomials on binned samples, as factors on the cells' yields."""

from collections import Counter

import numpy as np

from bernhf.arrays import Floats
from bernhf.model.polynomials import Factor


class PolynomialPart:
    """At most one polynomial on each cell; cells without one have the value 1."""

    def __init__(self, factors: list[Factor], n_cells: int) -> None:
        first = min(factor.coefficients.start for factor in factors)
        self.span = slice(first, max(factor.coefficients.stop for factor in factors))
        self.design = np.zeros((self.span.stop - first, n_cells))
        self._offset = np.ones(n_cells)
        for factor in factors:
            rows = slice(factor.coefficients.start - first, factor.coefficients.stop - first)
            self.design[rows, factor.sample.cells] = factor.at_bins()[:, factor.sample.channel.kept]
            self._offset[factor.sample.cells] = factor.offset
        member, self.cell = np.nonzero(self.design)
        self.parameter = member + first
        self.derivatives = self.design[member, self.cell][None]

    def at(self, x: Floats) -> Floats:
        """Return s in each cell."""
        return x[:, self.span] @ self.design + self._offset


def polynomial_parts(factors: list[Factor], n_cells: int) -> list[PolynomialPart]:
    """Deal the polynomials of binned samples into as few parts as possible."""
    seen: Counter[int] = Counter()
    dealt: dict[int, list[Factor]] = {}
    for factor in factors:
        if not factor.sample.channel.unbinned:
            dealt.setdefault(seen[factor.sample.index], []).append(factor)
            seen[factor.sample.index] += 1
    return [PolynomialPart(part, n_cells) for part in dealt.values()]

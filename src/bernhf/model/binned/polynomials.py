"""The polynomials on binned samples, as factors on the cells' yields."""

from collections import Counter
from functools import cached_property

import numpy as np

from bernhf.arrays import Floats, Ints
from bernhf.linalg.columns import Columns, Members
from bernhf.model.polynomials import Factor


class PolynomialPart:
    """At most one plain polynomial on each cell, or any number of `exponential` ones.

    Cells without one have the value 1. Exponents are added first, since large ones may cancel.
    """

    def __init__(self, factors: list[Factor], columns: Columns, cells: Members) -> None:
        spans = [columns.span(factor.coefficients) for factor in factors]
        first, n_cells = min(span.start for span in spans), len(cells.group)
        #: The columns of the Jacobian that `design` has a line for.
        self.span = slice(first, max(span.stop for span in spans))
        self.design = np.zeros((self.span.stop - first, n_cells))
        self.exponential = factors[0].exponential
        self._offset = np.full(n_cells, 0.0 if self.exponential else 1.0)
        for factor, span in zip(factors, spans, strict=True):
            lines = slice(span.start - first, span.stop - first)
            in_bins = factor.at_bins()[:, factor.sample.channel.kept]
            self.design[lines, factor.sample.cells] = in_bins
            if not self.exponential:
                self._offset[factor.sample.cells] = factor.offset
        self._columns, self._cells = columns, cells
        self._coefficients, self._matrix = self.span, self.design
        if columns.grouped:
            padded = np.pad(self.design.T, [(0, 0), (first, 0)])
            self._coefficients = slice(columns.n_global)
            self._matrix = columns.by_parameter(padded, cells).T

    @cached_property
    def _entries(self) -> tuple[Ints, ...]:
        return np.nonzero(self.design)

    @property
    def cell(self) -> Ints:
        """The cell of each entry."""
        return self._entries[1]

    @cached_property
    def parameter(self) -> Ints:
        """The coefficient of each entry."""
        line, cell = self._entries
        return self._columns.parameter[self._cells.group[cell], self.span.start + line]

    @cached_property
    def _slopes(self) -> Floats:
        return self.design[self._entries][None]

    def at(self, x: Floats) -> Floats:
        """Return the factor in each cell."""
        s = x[:, self._coefficients] @ self._matrix + self._offset
        return np.exp(s) if self.exponential else s

    def first_derivatives(self, value: Floats) -> Floats:
        """Return the derivative in each entry, given the factor in each cell."""
        return self._slopes * value.take(self.cell, axis=1) if self.exponential else self._slopes


def polynomial_parts(
    factors: list[Factor], columns: Columns, cells: Members
) -> list[PolynomialPart]:
    """Deal the polynomials of binned samples into as few parts as possible."""
    seen: Counter[int] = Counter()
    dealt: dict[int, list[Factor]] = {}
    for factor in (factor for factor in factors if not factor.sample.channel.unbinned):
        seen[factor.sample.index] += not factor.exponential
        dealt.setdefault(0 if factor.exponential else seen[factor.sample.index], []).append(factor)
    return [PolynomialPart(part, columns, cells) for part in dealt.values()]

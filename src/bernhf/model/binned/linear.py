"""Binned models whose yields are linear in the parameters: rates = offset + x @ design.

A template times a polynomial, plus a signal times its strength, is one. Its Jacobian is constant,
so the Hessians of a whole batch of toys are one matrix product.
"""

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from bernhf.arrays import Floats
from bernhf.linalg.arrowhead import Arrow
from bernhf.model.binned.yields import Cells
from bernhf.model.layout import Layout

_LARGEST_TABLE = 2**18


class LinearState(NamedTuple):
    """The rates, (batch, rows)."""

    rates: Floats


def is_linear(layout: Layout, cells: Cells) -> bool:
    """Say whether no sample has two factors, or any modifier that is not linear.

    The yields are then linear in all but the parameters of formulas.
    """
    if cells.per_bin or cells.base.histosys.size or cells.scalars.size > cells.scalars.n_linear:
        return False
    if cells.functions or any(part.exponential for part in cells.polynomials):
        return False
    kinds = ("normfactor", "lumi", "bernstein")
    counts = Counter(sample.index for kind in kinds for sample, _ in layout.uses[kind])
    return all(count == 1 for count in counts.values())


class LinearCells:
    """The same interface as `Cells`, with the formulas' parameters `held` at values by index."""

    linear = True

    def __init__(self, cells: Cells, held: Mapping[int, float]) -> None:
        self.n_global = n = cells.n_global
        origin = np.zeros((1, n))
        origin[0, list(held)] = list(held.values())
        state = cells.at(origin)
        self._offset = np.where(np.abs(state.rates) < 1e-80, 0, state.rates)
        _, jacobian = cells.hessian(state, cells.first_derivatives(state), state.rates, None)
        self._jacobian = jacobian[0].copy()
        self._jacobian[:, list(held)] = 0
        self._design = np.ascontiguousarray(self._jacobian.T)
        self._squares = None
        if cells.n_rows * n * n <= _LARGEST_TABLE:
            self._squares = (self._design[:, None] * self._design).reshape(n * n, cells.n_rows)

    def at(self, x: Floats) -> LinearState:
        """Evaluate at x, (batch, parameters)."""
        rates = x @ self._design
        rates += self._offset
        return LinearState(rates)

    def first_derivatives(self, state: LinearState) -> None:
        """The derivatives are constants."""

    def gradient(self, state: LinearState, derivatives: None, residual: Floats) -> Floats:
        """Return sum r d(rate), (batch, parameters)."""
        return residual @ self._jacobian

    def change(self, derivatives: None, jacobian: None, step: Floats) -> Floats:
        """Return the change of the rates."""
        return step @ self._design

    def hessian(
        self, state: LinearState, derivatives: None, weight: Floats, residual: Floats | None
    ) -> tuple[Arrow, None]:
        """Return the second derivatives."""
        if self._squares is None:
            return Arrow((self._design * weight[:, None]) @ self._jacobian), None
        flat = self._squares @ weight.T
        dense = flat.reshape(self.n_global, self.n_global, len(weight)).transpose(2, 0, 1)
        return Arrow(dense), None

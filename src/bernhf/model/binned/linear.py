"""Binned models whose yields are linear in the parameters: rates = offset + x @ design.

A template times a polynomial, plus a signal times its strength, is one. Its Jacobian is constant,
so the Hessians of a whole batch of toys are one matrix product.
"""

from collections import Counter
from collections.abc import Collection, Mapping
from typing import NamedTuple

import numpy as np

from bernhf.arrays import Floats
from bernhf.linalg.arrowhead import Arrow
from bernhf.linalg.scatter import scatter
from bernhf.model.binned.yields import Cells
from bernhf.model.layout import Layout

_LARGEST_TABLE = 2**18


class LinearState(NamedTuple):
    """The rates, (batch, rows)."""

    rates: Floats


def is_linear(layout: Layout, cells: Cells) -> bool:
    """Say whether no sample has two factors, or any modifier that is not linear.

    The yields are then linear in all but the parameters of formulas and functions.
    """
    if cells.per_bin or cells.base.templates.size or cells.scalars.size > cells.scalars.n_linear:
        return False
    if any(part.exponential for part in cells.polynomials):
        return False
    if any(index < cells.scalars.size for index in cells.in_expressions):
        return False
    kinds = ("normfactor", "lumi", "bernstein")
    counts = Counter(sample.index for kind in kinds for sample, _ in layout.uses[kind])
    return all(count == 1 for count in counts.values())


def _jacobian(cells: Cells, origin: Floats) -> Floats:
    """Return (1, rows, columns). A sample's one factor multiplies what it has without it."""
    scalars, point = cells.scalars, origin.copy()
    point[:, : scalars.size] = 1
    state = cells.at(point)
    unscaled = state.outer * state.base.value * (state.parts[1] if cells.functions else 1)
    column = np.full(scalars.n_samples, -1)
    column[scalars.sample] = cells.columns.column[scalars.parameter]
    scaled = np.flatnonzero(column[cells.sample] >= 0)
    places = cells.row[scaled] * cells.columns.width + column[cells.sample[scaled]]
    out = scatter(unscaled[:, scaled], places, cells.n_rows * cells.columns.width)
    out = out.reshape(1, cells.n_rows, cells.columns.width)
    for part in cells.polynomials:
        for k, design in enumerate(part.design, part.span.start):
            out[:, :, k] += scatter(unscaled * design, cells.row, cells.n_rows)
    return out


class LinearCells:
    """The same interface as `Cells`, with those of `in_expressions` `held` at values by index."""

    def __init__(self, cells: Cells, held: Mapping[int, float]) -> None:
        self._cells, columns, rows = cells, cells.columns, cells.categories.rows
        origin = np.zeros((1, cells.n_global))
        origin[0, list(held)] = list(held.values())
        offset = cells.at(origin).rates
        self._offset = np.where(np.abs(offset) < 1e-80, 0, offset)
        jacobian = _jacobian(cells, origin)
        #: (1, groups, their rows, columns)
        self._by_group = rows.split(jacobian)
        self._jacobian = columns.by_parameter(jacobian[0], rows)
        self._design, self._squares = self._jacobian.T, None
        if not columns.grouped and cells.n_rows * columns.width**2 <= _LARGEST_TABLE:
            self._design = np.ascontiguousarray(self._design)
            squares = self._design[:, None] * self._design
            self._squares = squares.reshape(columns.width**2, cells.n_rows)

    def at(self, x: Floats, held: Collection[int] = ()) -> LinearState:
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
            weights = self._cells.categories.rows.split(weight[:, :, None])
            return self._cells.matrix(self._by_group.mT @ (self._by_group * weights)), None
        flat, n = self._squares @ weight.T, self._cells.n_global
        return Arrow(flat.reshape(n, n, len(weight)).transpose(2, 0, 1)), None
